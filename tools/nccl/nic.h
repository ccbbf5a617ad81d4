/* Finds the address from which this process sends. For one thread, but for nic_find_gpu. */
#pragma once

#include "lib/net/address.h"

struct gpu {
    int ordinal;
    char bus_id[32]; /* or empty */
};

/* The calling thread's GPU, if the process has loaded CUDA's driver. */
struct gpu nic_find_gpu(void);

/*
 * $ROCESW_ADDRESS; else the RoCE NIC nearest to the GPU on the PCI bus; else $NCCL_SOCKET_IFNAME.
 * Fails with -ENOENT or -EINVAL.
 */
int nic_find_address(const struct gpu *gpu, struct ip_address *address, struct error *error);
