"""`stereofg export`. The benches called export-* run these modules under cocotbext-axi."""

import gc
import re

import pytest
from click.testing import CliRunner

from stereofg_boards.export import export
from stereofg_hdl.yosys import run_yosys


def test_both_cores_stand_alone_and_fit_in_one_design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stereo = CliRunner().invoke(export, "stereo --disparities 4 --max-width 20 --name depth --out rtl/d.v")
    similarity = CliRunner().invoke(export, "similarity --lanes 4 --max-width 20")
    assert stereo.output == "Wrote module depth to rtl/d.v\n"
    assert similarity.output == "Wrote module stereofg_similarity to stereofg_similarity.v\n"
    run_yosys("read_verilog rtl/d.v stereofg_similarity.v; hierarchy -check", tmp_path)

    text = (tmp_path / "rtl/d.v").read_text()
    ports = re.search(r"^module depth\((.*?)\);", text, re.M)[1].split(", ")
    streams = [
        f"{name}_t{wire}" for name in ("s_axis", "s_axis_settings", "m_axis") for wire in ("data", "valid", "ready")
    ]
    assert sorted(ports) == sorted(["aclk", "aresetn", "m_axis_tlast", "m_axis_tuser", *streams])
    assert re.search(r"^// +\[40:30\] +disparities +default 4$", text, re.M)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("stereo --lanes 4", "--lanes does not apply"),
        ("similarity --disparities 4", "--disparities does not apply"),
        ("similarity --lanes 5", "number of lanes"),
        ("stereo --max-width 0", "max_width must be"),
        ("stereo --disparities 0", "disparities must be"),
        ("similarity --video", "--video does not apply"),
        ("stereo --skew 2", "add --video"),
        ("stereo --video --lanes 4", "--lanes does not apply"),
        ("stereo --video --calibration-size 8x8", "add --calibration"),
        ("stereo --video --size 8x8 --max-width 8", "leave out --max-width"),
        ("stereo --video --size 8x5000", "height must be a whole number from 1 to 4096"),
        ("stereo --video --size 8x8 --skew 65", "skew must be"),
        ("stereo --video --size 8x8 --mesh-step 0", "unknown mesh step 0"),
        ("stereo --video --size 8x8 --vertical-offset 2.5 --lines 3", "needs 4 lines of buffer, and the build has 3"),
        ("stereo --video --size 8x8 --name 'a;b'", "cannot name a Verilog module"),
        ("stereo --name 'a;b'", "cannot name a Verilog module"),
    ],
)
@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_a_bad_option_leaves_the_old_file(tmp_path, arguments, cause):
    (out := tmp_path / "core.v").write_text("old")
    result = CliRunner().invoke(export, f"{arguments} --out {out}")
    assert cause in str(result.exception)
    assert out.read_text() == "old"
    assert list(tmp_path.iterdir()) == [out]
    del result
    gc.collect()  # a design that was half made warns as it is freed
