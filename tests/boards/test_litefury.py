"""The generated project, as far as it can be checked without Vivado."""

import json
import re
import struct
import subprocess

import pytest

from stereofg.backends.device import pcie_format
from stereofg.backends.device.litepcie import IOCTLS
from stereofg.parameters import StereoParameters
from stereofg_boards.litefury import CONFIG, DEVICE, TOP, write_project
from stereofg_hdl.device import DeviceConfig
from stereofg_hdl.yosys import run_yosys

STRUCTURES = {
    "REG": ("reg", "addr val is_write"),
    "DMA": ("dma", "loopback_enable"),
    "DMA_WRITER": ("dma_writer", "enable hw_count sw_count"),
    "DMA_READER": ("dma_reader", "enable hw_count sw_count"),
    "MMAP_DMA_INFO": (
        "mmap_dma_info",
        " ".join(f"dma_{way}_buf_{field}" for way in ("tx", "rx") for field in ("offset", "size", "count")),
    ),
    "LOCK": (
        "lock",
        " ".join(f"dma_{way}_{field}" for field in ("request", "release", "status") for way in ("reader", "writer")),
    ),
    "MMAP_DMA_WRITER_UPDATE": ("mmap_dma_update", "sw_count"),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    out = tmp_path_factory.mktemp("project") / "a folder"
    write_project(out, DeviceConfig(stereo=StereoParameters(disparities=4), max_width=16, word_bits=128))
    return out


def evaluate_in_c(project, folder, expressions):
    """The values that a C compiler finds under the project's own driver headers."""
    prints = "".join(f'printf("%llu\\n", (unsigned long long)({expression}));\n' for expression in expressions)
    headers = "".join(f"#include <{name}.h>\n" for name in ("stddef", "stdint", "stdio", "sys/ioctl", "litepcie"))
    (folder / "probe.c").write_text(f"{headers}int main(void) {{\n{prints}}}\n")
    subprocess.run(["cc", "-I", project / "driver/kernel", "probe.c", "-o", "probe"], cwd=folder, check=True)
    return [int(line) for line in subprocess.check_output([folder / "probe"]).split()]


def kept_nets(gateware):
    """The names that synthesis must not merge away."""
    return set(re.findall(r'dont_touch = "true" \*\)\s*(?:wire|reg)\s+(\w+)', (gateware / f"{TOP}.v").read_text()))


def test_the_host_agrees_with_the_driver_headers(project, tmp_path):
    expected = {
        "DMA_BUFFER_SIZE": pcie_format.BUFFER_BYTES,
        "DMA_BUFFER_COUNT": pcie_format.RING_BUFFERS,
        "DMA_BUFFER_PER_IRQ": pcie_format.BUFFERS_PER_INTERRUPT,
        "CSR_PCIE_DMA0_READER_ENABLE_ADDR - PCIE_DMA_READER_ENABLE_OFFSET - CSR_PCIE_DMA0_BASE": 0,
        "CSR_PCIE_DMA0_LOOPBACK_ENABLE_ADDR - PCIE_DMA_LOOPBACK_ENABLE_OFFSET - CSR_PCIE_DMA0_BASE": 0,
        **{f"CSR_LINK_{name.upper()}_ADDR": address for name, address in pcie_format.REGISTERS.items()},
    }
    for name, ioctl in IOCTLS.items():
        expected[f"LITEPCIE_IOCTL_{name}"] = ioctl.code
        structure, fields = STRUCTURES[name]
        codes = "".join(code * int(count or 1) for count, code in re.findall(r"(\d*)(\D)", ioctl.layout))
        for number, field in enumerate(fields.split()):
            offset = struct.calcsize(f"{codes[:number]}0{codes[number]}")
            expected[f"offsetof(struct litepcie_ioctl_{structure}, {field})"] = offset
    assert dict(zip(expected, evaluate_in_c(project, tmp_path, expected), strict=True)) == expected


def test_the_project_can_be_moved_and_every_port_has_a_pin(project):
    gateware = project / "gateware"
    script = (gateware / f"{TOP}.tcl").read_text()
    sources = re.findall(r"read_(?:verilog|xdc) \{?([^}\n]+)", script)
    assert sorted(sources) == [f"{TOP}.v", f"{TOP}.xdc", f"{DEVICE}.v"]
    assert all((gateware / source).is_file() for source in sources)
    assert "-part xc7a100t-fgg484-2" in script and "write_bitstream" in script

    header = re.search(rf"^module {TOP} \((.*?)\);", (gateware / f"{TOP}.v").read_text(), re.S | re.M)[1]
    ports = re.findall(r"wire\s+(?:\[(\d+):0\])?\s*(\w+)", header)
    bits = [f"{name}[{bit}]" if top else name for top, name in ports for bit in range(int(top or 0) + 1)]
    placed = re.findall(r"set_property LOC (\w+) \[get_ports \{(.*?)\}", (gateware / f"{TOP}.xdc").read_text())
    assert sorted(port for _, port in placed) == sorted(bits)
    assert len({pin for pin, _ in placed}) == len(bits) == 22


def test_the_top_level_connects_every_port_of_the_device(project):
    gateware = project / "gateware"
    declared = re.search(rf"^module {DEVICE}\((.*?)\);", (gateware / f"{DEVICE}.v").read_text(), re.S | re.M)[1]
    instance = re.search(rf"^{DEVICE} \w+\((.*?)\n\);", (gateware / f"{TOP}.v").read_text(), re.S | re.M)[1]
    assert sorted(re.findall(r"^\s*\.(\w+)", instance, re.M)) == sorted(re.findall(r"\w+", declared))


def test_clock_groups_are_set_once_the_pcie_core_has_defined_its_clocks(project):
    """Vivado reads the .xdc before the core's own constraints, and drops a group whose clock it does not know."""
    gateware = project / "gateware"
    assert "set_clock_groups" not in (gateware / f"{TOP}.xdc").read_text()
    linked = re.search(r"^synth_design(.*)^place_design", (gateware / f"{TOP}.tcl").read_text(), re.S | re.M)[1]
    commands = re.findall(r"^set_clock_groups -asynchronous (.*)", linked, re.M)
    groups = [[set(nets.split()) for nets in re.findall(r"-group \[clocks_of \{(.*?)\}", line)] for line in commands]
    link_clocks = {"pcie_clk", "clk125_clk", "clk250_clk", "userclk1_clk", "userclk2_clk"}
    assert groups == [[{"sys_clk"}, link_clocks], [{"clk125_clk"}, {"clk250_clk"}], [{"sys_clk"}, {"stereo_clk"}]]
    assert {"sys_clk", "stereo_clk", *link_clocks} <= kept_nets(gateware)


def test_the_select_input_of_the_clock_multiplexer_is_a_false_path(project):
    gateware = project / "gateware"
    (select,) = re.findall(r"\.S0\s*\(\((\w+)", (gateware / f"{TOP}.v").read_text())
    assert f"set_false_path -through [get_nets {select}]" in (gateware / f"{TOP}.xdc").read_text()
    assert select in kept_nets(gateware)


def test_a_design_that_misses_timing_leaves_no_bitstream(project):
    script = (project / f"gateware/{TOP}.tcl").read_text()
    assert script.index("route_design") < script.index("a clock misses timing") < script.index("write_bitstream")


@pytest.mark.full
def test_the_device_synthesizes_for_7_series_and_leaves_room_for_litepcie(tmp_path):
    write_project(tmp_path, CONFIG)
    synthesis = f"synth_xilinx -flatten -noiopad -noclkbuf -top {DEVICE}; check -assert"
    run_yosys(f"read_verilog {DEVICE}.v; {synthesis}; tee -o cells.json stat -json", tmp_path / "gateware")
    cells = json.loads((tmp_path / "gateware/cells.json").read_text())["design"]["num_cells_by_type"]
    print(cells)
    assert not [kind for kind in cells if kind.startswith("$") and kind != "$scopeinfo"]
    assert 0 < sum(count for kind, count in cells.items() if kind.startswith("LUT")) < 0.6 * 63_400
    assert 0 < cells.get("RAMB36E1", 0) + cells.get("RAMB18E1", 0) / 2 < 0.8 * 135
    assert 0 < cells["DSP48E1"] <= 240
