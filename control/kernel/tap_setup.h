/*
 * The system calls that make, change and remove one tap. The kernel may take a second over one, to
 * go through its routes, so they use nothing of the switch's and any thread may make them.
 */
#pragma once

#include <net/if.h>

#include "control/kernel/netlink.h"
#include "lib/config/codecs.h"

struct tap_settings {
    bool carrier;
    uint32_t mtu;
    struct interface_config l3;
};

struct tap_change {
    uint16_t interface;
    bool removes;
    char port_name[MAX_NAME_BYTES + 1]; /* empty for a VLAN */
    struct tap_settings was, wanted;

    /* Of the tap. With an `fd` of -1 a new one is made, and the change fills these in. */
    int fd;
    uint32_t index;
    char name[IF_NAMESIZE];

    int result; /* after a failure, the caller closes `fd` unless it is -1 */
};

/* Nothing else may use the netlink sockets meanwhile. */
void tap_change_run(struct tap_change *change, const struct netns *netns, struct netlink *netlink);
