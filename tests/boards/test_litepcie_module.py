"""The project's kernel driver, compiled for Debian's newest kernel and run in it under QEMU."""

import shutil
import subprocess
from pathlib import Path

import pytest

from stereofg.parameters import StereoParameters
from stereofg_boards.litefury import write_project
from stereofg_hdl.device import DeviceConfig

pytestmark = pytest.mark.full

LINUX = Path(__file__).parents[2] / ".tools/linux"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The driver's folder, after `make`."""
    if not LINUX.is_dir():
        pytest.skip("no kernel: `make linux` unpacks one, on Debian for x86-64")
    project = tmp_path_factory.mktemp("project")
    write_project(project, DeviceConfig(stereo=StereoParameters(disparities=4), max_width=16, word_bits=128))
    (headers,) = LINUX.glob("usr/src/*-amd64")
    subprocess.run(["make", f"KERNEL_PATH={headers}"], cwd=project / "driver/kernel", check=True)
    return project / "driver/kernel"


def test_make_builds_the_one_module(built):
    assert [module.name for module in built.glob("*.ko")] == ["litepcie.ko"]


@pytest.mark.parametrize(
    ("iommu", "domain"), [("intel_iommu=on", "Translated"), ("intel_iommu=on iommu=pt", "Passthrough")]
)
def test_mmap_gives_the_dma_buffers(built, iommu, domain, tmp_path):
    guest = Path(__file__).with_name("litepcie_guest.c")
    subprocess.run(["cc", "-static", "-I", built, guest, "-o", tmp_path / "init"], check=True)
    shutil.copy(built / "litepcie.ko", tmp_path)
    archive = ["cpio", "--create", "--format=newc", "--file=initrd"]
    subprocess.run(archive, input=b"init\nlitepcie.ko\n", cwd=tmp_path, check=True)

    (kernel,) = LINUX.glob("boot/vmlinuz-*")
    machine = ["-machine", "q35", "-m", "512", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"]
    devices = ["-device", "intel-iommu", "-device", "e1000e,romfile="]
    boot = ["-kernel", kernel, "-initrd", tmp_path / "initrd", "-append", f"console=ttyS0 panic=-1 {iommu}"]
    console = subprocess.check_output(
        ["qemu-system-x86_64", *machine, *devices, *boot], stdin=subprocess.DEVNULL, errors="replace", timeout=600
    )
    assert f"Default domain type: {domain}" in console and "DMAR: IOMMU enabled" in console
    assert "guest passed" in console, console[-3000:]
    assert "Call Trace" not in console
