/* An RDMA device's GIDs, from sysfs. Any thread may call. */
#pragma once

#include "lib/net/address.h"

/* As in libibverbs, $SYSFS_PATH may name another. */
const char *sysfs_root(void);

/* Returns 1 and the address for a GID of RoCEv2, else 0 or a negative errno. */
int gid_read(const char *device, unsigned port, unsigned index, struct ip_address *address,
             struct error *error);
