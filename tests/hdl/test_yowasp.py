import logging

import pytest

from stereofg.errors import DeviceError
from stereofg_hdl.yosys import run_yosys


def test_a_failing_tool_gives_its_error(tmp_path):
    with pytest.raises(DeviceError, match=r"^yosys failed: ERROR: No such command: misspelt"):
        run_yosys("misspelt", tmp_path)


def test_the_wait_on_first_use_is_explained(tmp_path, monkeypatch, caplog):
    """The real runtime and an empty cache, with the smallest WebAssembly program in the place of Yosys."""
    (package := tmp_path / "yowasp_yosys").mkdir()
    (package / "tool.wat").write_text('(module (func (export "_start")))')
    (package / "__init__.py").write_text(
        "from yowasp_runtime import run_wasm\n"
        "def run_yosys(argv): return run_wasm(__package__, 'tool.wat', argv=['yowasp-yosys'])\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("YOWASP_CACHE_DIR", str(tmp_path / "cache"))
    with caplog.at_level(logging.INFO, "stereofg.tools"):
        run_yosys("", tmp_path)
        run_yosys("", tmp_path)
    assert caplog.messages == ["Compiling yosys for this machine. This happens once, and can take two minutes."]
