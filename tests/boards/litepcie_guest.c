// The only process of a virtual machine. It loads the driver, fills upload buffers with write(), which uses the
// kernel's own pointers, and looks for those bytes in what mmap() gives.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config.h"

#define REQUIRE(condition) if (!(condition)) return "failed: " #condition

static uint32_t sent[DMA_BUFFER_TOTAL_SIZE / 2 / sizeof(uint32_t)];  // write() fills at most half of the ring

static const char *check(void) {
    mkdir("/sys", 0700);
    mkdir("/dev", 0700);
    REQUIRE(mount("", "/sys", "sysfs", 0, NULL) == 0 && mount("", "/dev", "devtmpfs", 0, NULL) == 0);
    REQUIRE(syscall(SYS_finit_module, open("/litepcie.ko", O_RDONLY), "", 0) == 0);
    // QEMU's e1000e stands in for the card: the driver asks only for revision 0, a memory BAR and MSI.
    REQUIRE(dprintf(open("/sys/bus/pci/drivers/litepcie/new_id", O_WRONLY), "8086 10d3") > 0);
    int card = open("/dev/litepcie0", O_RDWR);
    REQUIRE(card >= 0);

    for (size_t n = 0; n < sizeof sent / sizeof *sent; n++) sent[n] = n + 1;
    REQUIRE(write(card, sent, sizeof sent) == sizeof sent);
    size_t ring = DMA_BUFFER_TOTAL_SIZE;
    char *upload = mmap(NULL, ring, PROT_READ | PROT_WRITE, MAP_SHARED, card, 0);
    char *download = mmap(NULL, ring, PROT_READ | PROT_WRITE, MAP_SHARED, card, ring);
    REQUIRE(upload != MAP_FAILED && download != MAP_FAILED);
    REQUIRE(memcmp(upload, sent, sizeof sent) == 0);
    memset(download, 0xFF, ring);
    REQUIRE(memcmp(upload, sent, sizeof sent) == 0);
    REQUIRE(munmap(upload, ring) == 0 && munmap(download, ring) == 0 && close(card) == 0);
    return "passed";
}

int main(void) {
    printf("guest %s\n", check());
    fflush(stdout);
    sleep(1);  // for the serial port to drain
    return reboot(RB_AUTOBOOT);
}
