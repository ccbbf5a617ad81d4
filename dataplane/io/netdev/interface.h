/*
 * Sets up a Linux interface as a switch's port, and later restores it. The port's device owns the
 * struct, and only the control thread may call, but for its sender.
 */
#pragma once

#include "dataplane/io/driver.h"
#include "dataplane/io/netdev/link.h"
#include "dataplane/io/netdev/sender.h"
#include "lib/tick.h"

#define INTERFACE_SYSCTLS 2

/* A setting's old value, if we changed it. */
struct saved_setting {
    bool changed;
    uint32_t value;
};

struct linux_interface {
    struct linux_sender sender;
    struct linux_link link; /* as we found it */
    bool opened;
    int fd; /* a packet socket that receives nothing */
    /* Set these before claiming it. */
    bool shared;            /* the kernel goes on using its addresses */
    bool needs_inline_tags; /* its reader sees no VLAN tag that is reported beside the frame */
    bool carrier, was_up;
    bool has_speed; /* it has been read since the link came up */
    tick_t next_carrier_poll;
    struct device_stats nic_losses, nic_losses_at_start; /* as Linux has counted them */
    tick_t next_loss_poll;
    struct saved_setting flags, mtu, sysctls[INTERFACE_SYSCTLS];
    uint32_t features_off; /* a bit for each that we turned off */
};

/* Finds the interface, and changes nothing. Release it even after a failure. */
int interface_open(struct linux_interface *interface, const char *name, struct error *error);

/*
 * Brings it up, promiscuous, with the device's MTU, and with the kernel silent unless `shared`.
 * Opens its sender, and puts its speed into the device's info.
 */
int interface_claim(struct linux_interface *interface, struct device *device, struct error *error);
void interface_release(struct linux_interface *interface);

/* Warns of a veth peer's MTU and offloads. Returns true if it warned of its checksums. */
bool interface_check_peer(const struct linux_interface *interface, const struct device *device);

/* As device_poll_link. */
bool interface_poll_link(struct linux_interface *interface, struct device *device);

/* As device_is_gone. */
bool interface_is_gone(const struct linux_interface *interface);

/* Call once the port's sockets receive. What the NIC has lost until then is not the port's. */
void interface_start_counting(struct linux_interface *interface);

/*
 * Adds the frames that the NIC lost before they reached a socket, or after they left one.
 * `unclaimed` frames have been received since the start, although Linux counts them as dropped.
 */
void interface_add_losses(struct linux_interface *interface, uint64_t unclaimed,
                          struct device_stats *stats);
