import os
import subprocess
import sys

import pytest


@pytest.fixture
def scaled(tmp_path):
    """Run a kernel in a new process, and give its result and whether it came from the cache."""
    (tmp_path / "factor.py").write_text("FACTOR = 2\n")
    (tmp_path / "scaling.py").write_text(
        "from stereofg._jit.compiling import kernel\n"
        "from factor import FACTOR\n@kernel\ndef scale(x): return FACTOR * x\n"
    )

    def run(**environment):
        script = "from scaling import scale; print(scale(5), len(scale.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True).split()

    return run


def test_a_kernel_is_compiled_again_when_a_module_beside_it_changes(scaled, tmp_path):
    assert [scaled(), scaled()] == [["10", "0"], ["10", "1"]]
    (tmp_path / "factor.py").write_text("FACTOR = 3\n")
    assert scaled() == ["15", "0"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_emptied_cache_file_is_made_again(scaled, tmp_path, suffix):
    scaled()
    (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    file.write_bytes(b"")
    assert [scaled(), scaled()] == [["10", "0"], ["10", "1"]]


def test_a_kernel_runs_where_no_folder_can_be_written(scaled, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file, since root may write to any folder
    assert scaled(HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="") == ["10", "0"]
