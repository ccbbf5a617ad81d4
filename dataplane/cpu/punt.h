/*
 * Frames from the workers to control. Each class has its own mailbox, and its own rate on each
 * port, so that a flood of one class, or on one port, leaves the others their way.
 */
#pragma once

#include "dataplane/cpu/msg_ring.h"
#include "dataplane/l3/kernel_routes.h"
#include "dataplane/switch.h"

enum punt_class {
    PUNT_LINK,     /* for a link-local MAC, such as LLDP's */
    PUNT_NEIGHBOR, /* ARP and ND */
    PUNT_RESOLVE,  /* no frame: the `struct path` of a neighbour whose MAC is wanted */
    PUNT_ROUTING,  /* BGP, OSPF, BFD and VRRP */
    PUNT_LOCAL,    /* anything else for one of the switch's addresses */
    PUNT_GROUP,    /* any other broadcast or multicast */
    PUNT_ERROR,    /* a copy of a dropped frame, whose sender the kernel tells why */
    PUNT_CLASSES,
};

/* One for each worker. */
struct punt_rings {
    struct msg_ring boxes[PUNT_CLASSES];
    tick_t paid_until[MAX_PORTS][PUNT_CLASSES];
};

struct arrival;

/* For workers. Those that return false end the frame's way. */

/* A frame for the switch itself. */
bool punt_local(struct arrival *arrival, struct rte_mbuf *frame);
bool punt_link_local(struct arrival *arrival, struct rte_mbuf *frame);

/* Shows a bridged broadcast or multicast to its VLAN's router. True if that took it. */
bool punt_copy(struct arrival *arrival, struct rte_mbuf *frame);

/* Drops a frame that was to be routed and is still as it came, and has its sender told. */
bool punt_error(struct arrival *arrival, struct rte_mbuf *frame, enum drop_reason reason);

void punt_resolve(struct arrival *arrival, const struct path *path);

/*
 * For control: hands over the letters that have come, up to a bound for each class, and says how
 * many. A letter's `kind` is its class. Frames have no VLAN tag.
 */
unsigned punt_collect(struct sw *sw, void (*take)(void *context, const struct msg *msg),
                      void *context);

/* ARP, or one of the five messages of ND. */
bool is_discovery(const uint8_t *frame, uint32_t length, const struct headers *headers);
