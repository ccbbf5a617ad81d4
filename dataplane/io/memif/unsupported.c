/* Refuses memif ports. Built in place of memif.c with a DPDK that memif.c was not tested on. */
#include <errno.h>

#include <rte_version.h>

#include "dataplane/io/driver.h"

static void close_nothing(struct device *device)
{
    (void)device;
}

static int refuse_memif(struct device *device, struct devargs *devargs, struct error *error)
{
    (void)devargs;
    device->ops.close = close_nothing;
    return error_set(error, ENOTSUP,
                     "memif ports need DPDK 22.11 to 24.11, and this was built with %d.%02d; use "
                     "a veth or a vhost port",
                     RTE_VER_YEAR, RTE_VER_MONTH);
}

const struct device_driver memif_driver = {sizeof(struct device), refuse_memif};
