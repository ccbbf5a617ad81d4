/* `show` for whole ports: their links, drops and warnings. */
#include "control/diag/host_warnings.h"
#include "control/ports/hotplug.h"
#include "control/show/show.h"

json_t *address_list(const struct interface_config *l3)
{
    json_t *addresses = json_array();

    for (unsigned i = 0; i < l3->address_count; i++)
        json_array_append_new(addresses, json_string(prefix_text(&l3->addresses[i]).text));
    return addresses;
}

static json_t *trunk_of(const struct port_config *port)
{
    json_t *vlans = json_array();

    for (size_t word = 0; word < ARRAY_SIZE(port->trunk); word++)
        FOR_EACH_BIT (bit, port->trunk[word])
            json_array_append_new(vlans, json_integer((json_int_t)word * 64 + (json_int_t)bit));
    return vlans;
}

const char *link_state(const struct show_context *show, unsigned port)
{
    if (!show->tables->ports[port].is_enabled)
        return "disabled";
    return show->tables->ports[port].up ? "up" : "down";
}

static void describe_port(const struct show_context *show, unsigned port, json_t *row)
{
    const struct port_config *given = &show->config->ports[port];
    const struct port_profile *profile = &show->tables->profile->ports[port];
    const struct device_info *device = device_info(show->daemon->pollers.devices[port]);
    struct port_stats stats = ports_read_stats(show->daemon, port);

    put_text(row, "name", given->name);
    put_text(row, "device", given->interface ? given->interface : given->device);
    put_text(row, "driver", device->driver);
    put_flag(row, "nic", device->nic);
    put_count(row, "ring_packets", device->ring_frames);
    put_flag(row, "ring_overflows", device->ring_overflows);
    put_optional(row, "ring_hold_ns", device->ring_hold / TICKS_PER_NS);
    put_optional(row, "tx_ring_packets", device->tx_ring_frames);
    put_optional(row, "tx_backlog_ns", profile->tx_backlog / TICKS_PER_NS);
    put_flag(row, "drops_pfc", device->drops_pfc);
    put_text(row, "link", link_state(show, port));
    put_text(row, "link_cause",
             fib_is_shut_down(show->tables->fib, port) ? "its tap is shut down"
                                                       : hotplug_absence(show->loop, port));
    put_flag(row, "blocked", given->blocked);
    put_flag(row, "drain", given->drain);
    put_optional(row, "speed_bps", profile->speed_bps);
    put_count(row, "wire_speed_bps", profile->wire_bps);
    put_flag(row, "wire_speed_known", profile->wire_known);
    put_optional(row, "link_speed_bps", profile->link_bps);
    put_count(row, "headroom_speed_bps", profile->headroom_bps);
    put_count(row, "mtu", given->mtu);
    put_text(row, "mac", mac_text(&fib_interface(show->tables->fib, port)->mac).text);
    put(row, "addresses", address_list(&given->l3));
    put_optional(row, "vlan", given->vlan);
    put(row, "trunk", trunk_of(given));
    put_count(row, "worker", given->worker);
    put_count(row, "rx_packets", stats.in.frames);
    put_count(row, "rx_bytes", stats.in.bytes);
    put_count(row, "tx_packets", stats.sent_frames);
    put_count(row, "tx_bytes", stats.sent_bytes);
    put_count(row, "dropped_packets", stats.dropped);
    put_count(row, "consumed_packets", stats.in.consumed);
    put_count(row, "flooded_packets", stats.in.flooded);
    put_count(row, "unlearnt_packets", stats.in.unlearnt);
    put_count(row, "tx_pfc_packets", stats.out.pfc_frames);
    put_count(row, "rx_global_pause_packets", stats.in.pauses);
    put_count(row, "tx_global_pause_packets", ports_device_counters(show->daemon, port).tx.link);
}

json_t *show_ports(const struct show_context *show)
{
    json_t *rows = json_array();

    FOR_EACH_SHOWN_PORT (port, show)
        describe_port(show, port, add_row(rows));
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_PORTS, show_ports);

json_t *show_drops(const struct show_context *show)
{
    json_t *rows = json_array();

    FOR_EACH_SHOWN_PORT (port, show) {
        struct port_stats stats = ports_read_stats(show->daemon, port);

        for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
            if (!stats.drops[reason])
                continue;

            json_t *row = add_row(rows);
            put_text(row, "port", show->config->ports[port].name);
            put_text(row, "reason", drop_labels[reason].name);
            put_count(row, "packets", stats.drops[reason]);
            put_text(row, "meaning", drop_labels[reason].meaning);
        }
    }
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_DROPS, show_drops);

static json_t *show_warnings(const struct show_context *show)
{
    json_t *rows = json_array();

    FOR_EACH_SHOWN_PORT (port, show) {
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            FOR_EACH_BIT (warning,
                          host_warnings_active(host_warnings_of(show->loop), port, priority)) {
                json_t *row = add_row(rows);

                put_text(row, "port", show->config->ports[port].name);
                put(row, "priority",
                    warning == HOST_WARNING_BRIDGED_LOOP ? json_null() : json_integer(priority));
                put_text(row, "warning", host_warning_labels[warning].name);
                put_text(row, "meaning", host_warning_text(show->sw, port, warning));
            }
        }
    }
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_WARNINGS, show_warnings);
