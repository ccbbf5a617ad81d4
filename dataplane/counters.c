#include "dataplane/counters.h"

const struct drop_label drop_labels[DROP_REASONS] = {
    [DROP_TRUNCATED] =
        {"truncated",
         "too short for its Ethernet header, or to be routed and shorter than IP says"},
    [DROP_MALFORMED] = {"malformed",
                        "to be routed, with an impossible IP header; or tagged MAC control"},
    [DROP_TOO_LONG] = {"too_long", "longer than the receiving port's MTU"},
    [DROP_BAD_SOURCE] = {"bad_source", "its source MAC is a group address or zero"},
    [DROP_VLAN] = {"vlan", "the port does not carry its VLAN"},
    [DROP_SAME_PORT] = {"same_port", "its destination is on the port that it came from"},
    [DROP_NO_PORT] = {"no_port", "to be flooded, and no other port of its VLAN is up"},
    [DROP_OTHER_MAC] = {"other_mac", "on a routed port, and not sent to that port's MAC"},
    [DROP_CHECKSUM] = {"checksum", "to be routed, with a wrong IPv4 header checksum"},
    [DROP_TTL] = {"ttl", "its TTL or hop limit ran out"},
    [DROP_NO_ROUTE] = {"no_route", "no route to its destination"},
    [DROP_DISCARD_ROUTE] = {"discard_route", "its route is `drop`, a blackhole, or not by a port"},
    [DROP_NO_NEIGHBOR] = {"no_neighbor", "its next hop's MAC is not known"},
    [DROP_MTU] = {"mtu", "longer than the outgoing port's MTU"},
    [DROP_NO_MEMORY] = {"no_memory",
                        "no buffer for a frame that the switch makes, or no room for a tag"},
    [DROP_HEADROOM] = {"headroom", "lossless, and more came than headroom holds"},
    [DROP_INGRESS_LIMIT] = {"ingress_limit", "lossy, and over its priority group's share"},
    [DROP_FLOOD_LIMIT] =
        {"flood_limit",
         "flooded, and over the port's share for such frames, or its rate in a loop"},
    [DROP_QUEUE_LIMIT] = {"queue_limit", "lossy, and over its egress queue's share"},
    [DROP_WRED] = {"wred", "lossy, and chosen by WRED"},
    [DROP_WATCHDOG] = {"watchdog", "its priority is in a pause storm on this port"},
    [DROP_LINK_DOWN] = {"link_down", "the link is down or the port disabled"},
    [DROP_HOLD_LIMIT] = {"hold_limit", "too many frames already wait for their next hop's MAC"},
    [DROP_CONTROL_LIMIT] = {"control_limit", "for the switch itself, and over its class's rate"},
    [DROP_CPU_TX_LIMIT] = {"own_limit", "from the switch itself, and the port's reserve was full"},
    [DROP_STRAY_OAM] = {"stray_signal", "a probe, marker or echo on a port that is not `fabric`"},
    [DROP_INJECTED] = {"injected", "dropped by `fault drop`"},
    [DROP_MARTIAN_SOURCE] = {"martian_source",
                             "to be routed, from an address that no router may forward"},
    [DROP_EMULATED_LOSS] = {"emulated_loss", "lost by the port's `emulate_loss`"},
    [DROP_DEVICE_RX_FULL] = {"device_rx_full", "the device's receive ring was full"},
    [DROP_DEVICE_RX_ERROR] = {"device_rx_error", "the device could not receive it"},
    [DROP_DEVICE_TX_ERROR] = {"device_tx_error", "the device took it and could not send it"},
};

void counters_clear(void *counters, size_t bytes)
{
    uint64_t *words = counters;

    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        WRITE_ONCE(words[i], 0);
}

void counters_add(void *total, const void *counters, size_t bytes)
{
    uint64_t *sums = total;
    const uint64_t *words = counters;

    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        sums[i] += READ_ONCE(words[i]);
}
