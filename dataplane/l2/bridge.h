/* The VLAN bridge (IEEE 802.1Q). A function that returns false has ended the frame's way. */
#pragma once

#include "dataplane/rx/rx_burst.h"

/* Puts a frame from a bridged port in its VLAN, and learns its source. */
bool bridge_accept(struct arrival *arrival, struct rte_mbuf *frame, uint16_t tag);

/* Finds the frame's port in its VLAN and tags it for that port, or marks it to be flooded. */
bool bridge_forward(struct arrival *arrival, struct rte_mbuf *frame);

/* Sends a copy to each port of its VLAN, under lossy limits. */
void bridge_flood(struct arrival *arrival, struct rte_mbuf *frame);

/* Makes the frame ready to leave by `egress`. A tag that is bridged keeps its PCP and DEI. */
bool bridge_set_egress(struct arrival *arrival, struct rte_mbuf *frame, unsigned egress);

void bridge_untag(struct rte_mbuf *frame);

static inline bool is_group_mac(const uint8_t *mac)
{
    return mac[0] & 1;
}

/* 01:80:c2:00:00:00 to :0f are for one link only: STP, LACP, LLDP. */
static inline bool is_link_local_mac(const uint8_t *mac)
{
    return load_be32(mac) == 0x0180c200 && load_be16(mac + 4) < 0x10;
}

/* The one port that frames for this MAC go to, or -1 if they are flooded. */
static inline int bridge_find_port(const struct sw *sw, const struct config *config,
                                   const uint8_t *mac, unsigned vlan)
{
    int port = is_group_mac(mac) ? -1 : fdb_find(&sw->fdb, mac, vlan);

    return port >= 0 && carries_vlan(&config->ports[port], vlan) ? port : -1;
}

static inline bool same_mac(const uint8_t *a, const struct mac_address *b)
{
    return !memcmp(a, b->bytes, sizeof(b->bytes));
}
