/*
 * Punts frames from the workers to control, with control-plane policing (CoPP). Each class has its
 * own ring, and a token bucket on each port, so that a flood of one class or on one port does not
 * starve the others. Each worker writes its own rings, and control reads them.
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
    PUNT_ERROR,    /* a dropped frame, for which the kernel sends an ICMP error */
    PUNT_TOO_LONG, /* no frame: a `struct too_long_packet`, with as much of `packet` as there is */
    PUNT_CLASSES,
};

struct too_long_packet {
    uint32_t mtu;
    uint8_t packet[1232]; /* from the IP header: the most that an ICMPv6 error quotes */
};

/* One for each worker. */
struct punt_rings {
    struct msg_ring rings[PUNT_CLASSES];
    /* Token buckets, each as the time at which it is full again. */
    tick_t bucket_full_at[MAX_PORTS][PUNT_CLASSES];
};

/* For workers. */

/* Takes a frame for the switch itself. */
void punt_frame(struct worker *worker, struct rte_mbuf *frame);

/* Copies a bridged broadcast or multicast to its VLAN's router. False if no copy was sent. */
bool punt_copy(struct worker *worker, struct rte_mbuf *frame);

/* Drops a frame that has not been rewritten, and has the kernel send its source an ICMP error. */
void punt_error(struct worker *worker, struct rte_mbuf *frame, enum drop_reason reason);

/* Drops a routed frame that is over an MTU, and has control tell its source. */
void punt_too_long(struct worker *worker, struct rte_mbuf *frame, uint32_t mtu);

/* Asks the kernel to resolve a neighbour, for a frame from `port`. */
void punt_resolve(struct worker *worker, unsigned port, const struct path *path);

/*
 * For control: calls `take` for waiting messages, up to a limit for each ring, and returns their
 * number. A message's `kind` is its punt_class. Frames have no VLAN tag.
 */
unsigned punt_collect(struct sw *sw, void (*take)(void *context, const struct msg *msg),
                      void *context);

/* Whether the frame is ARP, or one of the five messages of IPv6 neighbour discovery. */
bool is_discovery(const uint8_t *frame, uint32_t length, const struct headers *headers);
