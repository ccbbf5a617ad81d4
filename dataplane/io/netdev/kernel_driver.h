/* What a NIC's Linux driver is known to do with PFC frames and RoCE. For the control thread. */
#pragma once

#include "dataplane/io/driver.h"

/*
 * Warns of it, and sets `drops_pfc` in the info of the device, which is being opened. `fd` is any
 * socket in the interface's namespace.
 */
void kernel_driver_check(struct device *device, int fd);
