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

/* For workers. */

/* Takes a frame for the switch itself. */
void punt_frame(struct worker *worker, struct rte_mbuf *frame);

/* Copies a bridged broadcast or multicast to its VLAN's router. False if no copy was sent. */
bool punt_copy(struct worker *worker, struct rte_mbuf *frame);

/* Drops a frame that has not been rewritten, and has the kernel send its source an ICMP error. */
void punt_error(struct worker *worker, struct rte_mbuf *frame, enum drop_reason reason);

/* Asks the kernel to resolve a neighbour, for a frame from `port`. */
void punt_resolve(struct worker *worker, unsigned port, const struct path *path);

/*
 * For control: hands over the letters that have come, up to a bound for each class, and says how
 * many. A letter's `kind` is its class. Frames have no VLAN tag.
 */
unsigned punt_collect(struct sw *sw, void (*take)(void *context, const struct msg *msg),
                      void *context);

/* ARP, or one of the five messages of ND. */
bool is_discovery(const uint8_t *frame, uint32_t length, const struct headers *headers);
