/*
 * Sets up a Linux interface as a switch's port, and later restores it. The port's device owns the
 * struct, and only the control thread may call.
 */
#pragma once

#include "dataplane/io/driver.h"
#include "dataplane/io/netdev/link.h"
#include "lib/tick.h"

#define INTERFACE_SYSCTLS 2

/* A setting's old value, if we changed it. */
struct saved_setting {
    bool changed;
    uint32_t value;
};

struct linux_interface {
    struct linux_link link; /* as we found it */
    bool opened;
    int fd; /* a packet socket that receives nothing */
    /* Set these before claiming it. */
    bool shared;            /* the kernel goes on using its addresses */
    bool needs_inline_tags; /* its reader sees no VLAN tag that is reported beside the frame */
    bool carrier;
    tick_t next_carrier_poll;
    struct saved_setting flags, mtu, sysctls[INTERFACE_SYSCTLS];
    uint32_t features_off; /* a bit for each that we turned off */
};

/* Finds the interface, and changes nothing. Release it even after a failure. */
int interface_open(struct linux_interface *interface, const char *name, struct error *error);

/* Brings it up, promiscuous, with the device's MTU, and with the kernel silent unless `shared`. */
int interface_claim(struct linux_interface *interface, const struct device *device,
                    struct error *error);
void interface_release(struct linux_interface *interface);

/* Warns of a veth peer's MTU and offloads. Returns true if it warned of its checksums. */
bool interface_check_peer(const struct linux_interface *interface, const struct device *device);

bool interface_has_carrier(struct linux_interface *interface);
