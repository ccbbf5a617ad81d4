/* The VLAN bridge's forwarding decision (IEEE 802.1Q). */
#pragma once

#include "dataplane/l2/mac.h"
#include "dataplane/state.h"

/* The one port that frames for this MAC go to, or -1 if they are flooded. */
static inline int bridge_find_port(const struct sw *sw, const struct config *config,
                                   const uint8_t *mac, unsigned vlan)
{
    int port = is_group_mac(mac) ? -1 : fdb_find(&sw->fdb, mac, vlan);

    return port >= 0 && carries_vlan(&config->ports[port], vlan) ? port : -1;
}
