#include "dataplane/io/eal/hardware.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/io/eal/sysfile.h"

bool hardware_has_hugepages(void)
{
    glob_t sizes;
    uint64_t free_pages = 0;

    if (glob("/sys/kernel/mm/hugepages/*/free_hugepages", 0, NULL, &sizes) != 0)
        return false;
    for (size_t i = 0; i < sizes.gl_pathc && !free_pages; i++)
        sysfile_read(sizes.gl_pathv[i], "", &free_pages);
    globfree(&sizes);
    return free_pages > 0;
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
