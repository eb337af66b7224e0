"""LitePCIe's kernel driver and tools, copied from its package and mended for today's kernels."""

import shutil
from importlib.resources import as_file, files
from pathlib import Path

from litex.soc.integration import export
from litex.soc.integration.soc_core import SoCCore

_UDEV_RULE = '# Lets the user at the console open the card.\nSUBSYSTEM=="litepcie", TAG+="uaccess"\n'
# The card has no UART, and that driver does not compile from Linux 6.10 on. The script loads it, and opens the card to
# every user; the README tells of the script.
_LEFT_OUT = ("liteuart.c", "litex.h", "init.sh", "README", "__*")
_MAKEFILE = """\
KERNEL_PATH ?= /lib/modules/$(shell uname -r)/build

obj-m := litepcie.o
litepcie-objs := main.o

modules clean:
\t$(MAKE) -C $(KERNEL_PATH) M=$(CURDIR) $@
"""
# LitePCIe takes a buffer to be contiguous and in the kernel's linear map. Behind an IOMMU it is neither.
_MMAP_LOOP = """\
\tfor (i = 0; i < DMA_BUFFER_COUNT; i++) {
\t\tchar *buffer = (char *)(is_tx ? chan->dma.reader_addr[i] : chan->dma.writer_addr[i]);
\t\tunsigned long start = vma->vm_start + i * DMA_BUFFER_SIZE, offset;

\t\t/* Behind an IOMMU, a coherent buffer is scattered pages with an address in the vmalloc range. */
\t\tfor (offset = 0; offset < DMA_BUFFER_SIZE; offset += PAGE_SIZE) {
\t\t\tchar *page = buffer + offset;

\t\t\tpfn = is_vmalloc_addr(page) ? vmalloc_to_pfn(page) : page_to_pfn(virt_to_page(page));
\t\t\tif (remap_pfn_range(vma, start + offset, pfn, PAGE_SIZE, vma->vm_page_prot)) {
\t\t\t\tdev_err(&s->dev->dev, "cannot map DMA buffer %d\\n", i);
\t\t\t\treturn -EAGAIN;
\t\t\t}
\t\t}
\t}
"""


def write_driver(folder: Path, card: SoCCore) -> None:
    """Write kernel/ and user/, which `make` builds for the registers of `card`, and a udev rule."""
    # LitePCIe's own function for this needs distutils, which Python 3.12 lacks.
    with as_file(files("litepcie") / "software") as software:
        shutil.copytree(software, folder, ignore=shutil.ignore_patterns(*_LEFT_OUT))
    kernel = {
        "Makefile": _MAKEFILE,
        "main.c": _mend_mmap((folder / "kernel/main.c").read_text()),
        "csr.h": export.get_csr_header(card.csr_regions, card.constants, with_access_functions=False),
        "soc.h": export.get_soc_header(card.constants, with_access_functions=False),
        "mem.h": export.get_mem_header(card.mem_regions),
    }
    for name, text in kernel.items():
        (folder / "kernel" / name).write_text(text)
    (folder / "70-stereofg-pcie.rules").write_text(_UDEV_RULE)


def _mend_mmap(source: str) -> str:
    """`source` with `_MMAP_LOOP` in the place of the one loop of `litepcie_mmap`."""
    start = source.index("\tfor (", source.index("static int litepcie_mmap("))
    return source[:start] + _MMAP_LOOP + source[source.index("\n\treturn 0;", start) :]
