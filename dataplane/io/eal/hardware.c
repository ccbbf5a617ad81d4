#include "dataplane/io/eal/hardware.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/io/eal/sysfile.h"

#define GIB (UINT64_C(1) << 30)
#define OTHER_HEAP_BYTES (64 << 20) /* rings, the pool's index, and what alignment wastes */

/* `file` counts pages, in the folder of each size, such as hugepages-2048kB. */
static uint64_t hugepage_bytes(const char *file)
{
    char pattern[PATH_MAX];
    uint64_t bytes = 0, pages;
    glob_t sizes;

    snprintf(pattern, sizeof(pattern), "/sys/kernel/mm/hugepages/hugepages-*/%s", file);
    if (glob(pattern, 0, NULL, &sizes) != 0)
        return 0;
    for (size_t i = 0; i < sizes.gl_pathc; i++)
        if (sysfile_read(sizes.gl_pathv[i], "", &pages))
            bytes += pages * 1024 * strtoull(strrchr(sizes.gl_pathv[i], '-') + 1, NULL, 10);
    globfree(&sizes);
    return bytes;
}

bool hardware_has_hugepages(void)
{
    return hugepage_bytes("free_hugepages") > 0;
}

struct hugepage_command hardware_hugepage_command(uint64_t bytes)
{
    uint64_t reserved = hugepage_bytes("nr_hugepages");
    uint64_t used = sub_floor(reserved, hugepage_bytes("free_hugepages"));
    struct hugepage_command command;

    /* Whole gibibytes suit either page size. --setup would first take away others' pages. */
    snprintf(
        command.text, sizeof(command.text), "dpdk-hugepages.py --%s %" PRIu64 "G",
        reserved ? "reserve" : "setup",
        div_round_up(max_u64(used + bytes + bytes / 64 + OTHER_HEAP_BYTES, reserved + 1), GIB));
    return command;
}

static bool suits_dpdk(const char *driver)
{
    /* The last three share the NIC with their kernel driver. */
    static const char *const drivers[] = {"vfio-pci",  "igb_uio",   "uio_pci_generic",
                                          "mlx5_core", "mlx4_core", "mana"};

    for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
        if (strcmp(driver, drivers[i]) == 0)
            return true;
    return false;
}

int hardware_check_pci(const struct devargs *devargs, struct error *error)
{
    char path[PATH_MAX];
    char target[PATH_MAX] = "";

    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s", devargs->name);
    if (access(path, F_OK) != 0)
        return error_set(error, ENODEV, "there is no PCI device %s (dpdk-devbind.py -s lists them)",
                         devargs->name);

    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/driver", devargs->name);
    const char *driver = readlink(path, target, sizeof(target) - 1) > 0 ? basename(target) : NULL;
    if (driver && suits_dpdk(driver))
        return 0;

    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/iommu_group", devargs->name);
    if (access(path, F_OK) != 0)
        return error_set(error, ENODEV,
                         "%s is bound to %s, and has no IOMMU, which VFIO needs: turn that on, or "
                         "run 'modprobe uio_pci_generic' and 'dpdk-devbind.py -b uio_pci_generic "
                         "%s', which lets the NIC write to any memory, or name its Linux "
                         "interface instead",
                         devargs->name, driver ? driver : "no driver", devargs->name);
    return error_set(error, ENODEV,
                     "%s is bound to %s, and DPDK needs VFIO: run 'modprobe vfio-pci' and "
                     "'dpdk-devbind.py -b vfio-pci %s', or name its Linux interface instead",
                     devargs->name, driver ? driver : "no driver", devargs->name);
}

void hardware_warn_roce_enabled(const struct device *device, const char *address)
{
    device_notify(device,
                  "the NIC keeps UDP 4791 while its RoCE is on; unless that is off, run 'devlink "
                  "dev param set pci/%s name enable_roce value false cmode driverinit' and "
                  "'devlink dev reload pci/%s'",
                  address, address);
}
