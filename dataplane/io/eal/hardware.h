/*
 * What a physical NIC needs of the machine, checked before DPDK gives a vaguer answer. For the
 * control thread.
 */
#pragma once

#include "dataplane/io/driver.h"

bool hardware_has_hugepages(void);

struct hugepage_command {
    char text[64];
};

/* The command that leaves enough hugepages free for a pool of so many bytes. */
struct hugepage_command hardware_hugepage_command(uint64_t bytes);

/* Checks that the PCI device exists, and is bound to a kernel driver that DPDK can work with. */
int hardware_check_pci(const struct devargs *devargs, struct error *error);

/* Gives the commands that stop an mlx5 NIC at this PCI address from taking RoCE for itself. */
void hardware_warn_roce_enabled(const struct device *device, const char *address);
