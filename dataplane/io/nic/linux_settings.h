/* What `devlink` and `dcb` show of a NIC that Linux drives. Failures are negative errnos. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/net/wire.h"

/* A PCI device's boolean parameter: 1 or 0. One that is set for the next reload reads as set. */
int linux_devlink_flag(const char *address, const char *parameter);

struct linux_dcb {
    uint8_t pfc;    /* a mask of priorities */
    uint64_t dscps; /* a mask of those that have an entry */
    uint8_t dscp_priority[DSCP_VALUES];
};

int linux_dcb_get(const char *interface, struct linux_dcb *dcb);
