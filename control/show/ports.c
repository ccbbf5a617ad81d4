/* `show` for ports, and for what each has per priority. */
#include "control/show/show.h"

#include "dataplane/qos/buffer.h"
#include "dataplane/qos/pfc.h"

static json_t *addresses_of(const struct interface_config *l3)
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
    if (!show->config->ports[port].enabled)
        return "disabled";
    return show->tables->ports[port].up ? "up" : "down";
}

static void describe_port(const struct show_context *show, unsigned port, json_t *row)
{
    const struct port_config *given = &show->config->ports[port];
    const struct port_profile *plan = &show->tables->profile->ports[port];
    const struct device_info *device = device_info(show->daemon->pollers.devices[port]);
    struct port_stats totals = ports_totals(show->daemon, port);

    put_text(row, "name", given->name);
    put_text(row, "device", given->interface ? given->interface : given->device);
    put_text(row, "driver", device->driver);
    put_flag(row, "nic", device->nic);
    put_count(row, "ring_packets", device->ring_frames);
    put_flag(row, "ring_overflows", device->ring_overflows);
    put_text(row, "link", link_state(show, port));
    put_flag(row, "blocked", given->blocked);
    put_optional(row, "speed_bps", plan->speed_bps);
    put_count(row, "wire_speed_bps", plan->wire_bps);
    put_count(row, "mtu", given->mtu);
    put_text(row, "mac", mac_text(&given->l3.mac).text);
    put(row, "addresses", addresses_of(&given->l3));
    put_optional(row, "vlan", given->vlan);
    put(row, "trunk", trunk_of(given));
    put_count(row, "worker", given->worker);
    put_count(row, "rx_packets", totals.in.frames);
    put_count(row, "rx_bytes", totals.in.bytes);
    put_count(row, "tx_packets", totals.sent_frames);
    put_count(row, "tx_bytes", totals.sent_bytes);
    put_count(row, "dropped_packets", totals.dropped);
    put_count(row, "consumed_packets", totals.in.consumed);
    put_count(row, "flooded_packets", totals.in.flooded);
    put_count(row, "unlearnt_packets", totals.in.unlearnt);
    put_count(row, "tx_pfc_packets", totals.out.pfc_frames);
    put_count(row, "rx_global_pause_packets", totals.in.pauses);
    put_count(row, "tx_global_pause_packets", ports_device_counters(show->daemon, port).tx.link);
}

json_t *show_ports(const struct show_context *show)
{
    json_t *rows = json_array();

    for (unsigned port = show->first_port; port < show->end_port; port++)
        describe_port(show, port, add_row(rows));
    return rows;
}

json_t *show_drops(const struct show_context *show)
{
    json_t *rows = json_array();

    for (unsigned port = show->first_port; port < show->end_port; port++) {
        struct port_stats totals = ports_totals(show->daemon, port);

        for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
            if (!totals.drops[reason])
                continue;

            json_t *row = add_row(rows);
            put_text(row, "port", show->config->ports[port].name);
            put_text(row, "reason", drop_labels[reason].name);
            put_count(row, "packets", totals.drops[reason]);
            put_text(row, "meaning", drop_labels[reason].meaning);
        }
    }
    return rows;
}

json_t *show_warnings(const struct show_context *show)
{
    json_t *rows = json_array();

    for (unsigned port = show->first_port; port < show->end_port; port++) {
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            FOR_EACH_BIT (warning,
                          host_warnings_active(&show->daemon->host_warnings, port, priority)) {
                json_t *row = add_row(rows);

                put_text(row, "port", show->config->ports[port].name);
                put_count(row, "priority", priority);
                put_text(row, "warning", host_warning_labels[warning].name);
                put_text(row, "meaning", host_warning_labels[warning].text);
            }
        }
    }
    return rows;
}

/* One priority of one port; or, for the buffer, its group for flooded frames. */
struct port_priority {
    const struct show_context *show;
    unsigned port;
    unsigned priority;
    bool lossless;
    const struct port *state;
    const struct port_stats *totals;
};

static struct port_priority port_priority_of(const struct show_context *show, unsigned port,
                                             unsigned priority, const struct port_stats *totals)
{
    bool lossless = show->tables->profile->ports[port].lossless >> priority & 1;

    return (struct port_priority){show, port, priority, lossless, &show->sw->ports[port], totals};
}

static bool is_lossless(const struct port_priority *item)
{
    return item->lossless;
}

/* A null `wanted` takes every row. */
static json_t *priority_rows(const struct show_context *show, unsigned count,
                             bool (*wanted)(const struct port_priority *item),
                             void (*describe)(const struct port_priority *item, json_t *row))
{
    json_t *rows = json_array();

    for (unsigned port = show->first_port; port < show->end_port; port++) {
        struct port_stats totals = ports_totals(show->daemon, port);

        for (unsigned priority = 0; priority < count; priority++) {
            struct port_priority item = port_priority_of(show, port, priority, &totals);

            if (wanted && !wanted(&item))
                continue;

            json_t *row = add_row(rows);
            put_text(row, "port", show->config->ports[port].name);
            put(row, "priority", priority < PRIORITIES ? json_integer(priority) : json_null());
            if (wanted != is_lossless)
                put_flag(row, "lossless", item.lossless);
            describe(&item, row);
        }
    }
    return rows;
}

static bool is_paused(const struct port_priority *item)
{
    return item->lossless && READ_ONCE(item->state->obeyed[item->priority].until) > item->show->now;
}

static void describe_queue(const struct port_priority *item, json_t *row)
{
    const struct queue *queue = &item->state->queues[item->priority];
    const struct queue_counters *counters = &item->totals->out.queues[item->priority];
    const struct show_context *show = item->show;
    const struct ramp *ecn = &show->config->ports[item->port].priorities[item->priority].ecn;

    put_flag(row, "paused", is_paused(item));
    put_count(row, "queued_packets", READ_ONCE(queue->frames));
    put_count(row, "queued_bytes", READ_ONCE(queue->bytes));
    put_count(row, "peak_bytes", counters->peak_bytes);
    put_count(row, "mean_bytes",
              (uint64_t)queue_stats_mean(show->sw, item->port, item->priority, show->now));
    put(row, "byte_seconds",
        json_real(queue_stats_area(show->sw, item->port, item->priority, show->now) / TICKS_PER_S));
    put_count(row, "tx_packets", counters->frames);
    put_count(row, "tx_bytes", counters->bytes);
    put_count(row, "marked_packets", counters->marked);
    put_count(row, "dropped_packets", counters->dropped);
    put(row, "ecn_min_bytes",
        ecn->enabled ? json_integer((json_int_t)ecn->min_bytes) : json_null());
    put(row, "ecn_max_bytes",
        ecn->enabled ? json_integer((json_int_t)ecn->max_bytes) : json_null());
}

json_t *show_queues(const struct show_context *show)
{
    return priority_rows(show, PRIORITIES, NULL, describe_queue);
}

static void describe_pfc(const struct port_priority *item, json_t *row)
{
    const struct queue_counters *counters = &item->totals->out.queues[item->priority];
    tick_t now = item->show->now;

    put_flag(row, "pausing", READ_ONCE(item->state->pausing) >> item->priority & 1);
    put_flag(row, "paused", is_paused(item));
    put_count(row, "tx_xoff", counters->xoff_sent);
    put_count(row, "tx_xon", counters->xon_sent);
    put_count(row, "tx_lapses", counters->lapses);
    put_count(row, "rx_xoff", counters->xoff_received);
    put_count(row, "rx_xon", counters->xon_received);
    put_time(row, "tx_paused_ns", pause_elapsed(&item->state->imposed[item->priority], now));
    put_time(row, "rx_paused_ns", pause_elapsed(&item->state->obeyed[item->priority], now));
}

json_t *show_pfc(const struct show_context *show)
{
    return priority_rows(show, PRIORITIES, NULL, describe_pfc);
}

static void describe_storm(const struct port_priority *item, json_t *row)
{
    const struct pfc_storm *storm =
        &item->show->daemon->watchdog.storms[item->port][item->priority];
    bool off = item->show->config->watchdog.action == STORM_OFF;

    put_text(row, "state", off ? "off" : storm->active ? "stormed" : "operational");
    put_count(row, "detected", storm->detected);
    put_count(row, "restored", storm->restored);
}

json_t *show_watchdog(const struct show_context *show)
{
    return priority_rows(show, PRIORITIES, is_lossless, describe_storm);
}

/* Only a policy with no state can be asked from outside its worker. */
static json_t *shared_limit(const struct port_priority *item, uint64_t used_cells)
{
    const struct tables *tables = item->show->tables;
    const struct policy *policy = tables_policy(tables, POLICY_BUFFER);
    uint64_t used = pool_stats_read(item->show->sw).shared[CELLS];
    uint32_t free = (uint32_t)sub_floor(tables->profile->shared[CELLS], used);

    if (policy->state_bytes)
        return json_null();

    struct share share = policy->share(
        &(struct policy_call){.settings = tables->config->policies[POLICY_BUFFER].settings,
                              .tables = tables,
                              .random = &(struct random){0},
                              .now = item->show->now},
        &(struct claimant){.port = item->port,
                           .group = item->priority,
                           .alpha = tables->profile->ports[item->port].groups[item->priority].alpha,
                           .used_cells = used_cells,
                           .free_cells = free});
    uint64_t limit = min_u64(share_limit(share, free), used_cells + free);
    return json_integer((json_int_t)limit * tables->profile->cell_bytes);
}

static void describe_group(const struct port_priority *item, json_t *row)
{
    const struct buffer_profile *plan = item->show->tables->profile;
    const struct port_profile *port = &plan->ports[item->port];
    const struct pg_profile *limits = &port->groups[item->priority];
    const struct pg_counters *counters = &item->totals->in.groups[item->priority];
    struct pg_stats use = pg_stats_read(item->show->sw, item->port, item->priority);
    const struct occupancy *descriptors = &use.held[DESCRIPTORS];
    uint64_t lanes = item->show->config->ports[item->port].rx_queues;
    uint64_t cell = plan->cell_bytes;

    put_count(row, "rx_packets", counters->frames);
    put_count(row, "roce_samples", counters->roce_samples);
    put_count(row, "held_packets",
              descriptors->reserved + descriptors->shared + descriptors->headroom);
    put_count(row, "reserved_bytes", lanes * limits->reserved * cell);
    put_count(row, "reserved_used_bytes", use.held[CELLS].reserved * cell);
    put_count(row, "shared_used_bytes", use.held[CELLS].shared * cell);
    put(row, "shared_limit_bytes", shared_limit(item, use.held[CELLS].shared));
    put_count(row, "shared_peak_bytes", use.shared_peak_cells * cell);
    put_count(row, "headroom_bytes", limits->headroom * cell);
    put_count(row, "needed_headroom_bytes",
              item->lossless ? port->needed_headroom_cells * cell : 0);
    put_count(row, "software_headroom_bytes",
              item->lossless ? lanes * port->software_headroom[CELLS] * cell : 0);
    put_count(row, "headroom_used_bytes", use.held[CELLS].headroom * cell);
    put_count(row, "headroom_peak_bytes", use.headroom_peak_cells * cell);
    put_count(row, "dropped_packets", counters->dropped);
}

json_t *show_buffer(const struct show_context *show)
{
    const struct buffer_profile *plan = show->tables->profile;
    struct pool_stats pool = pool_stats_read(show->sw);
    uint64_t cell = plan->cell_bytes;
    json_t *row = json_object();

    put_text(row, "policy", show->config->policies[POLICY_BUFFER].schema->name);
    put_count(row, "size_bytes", plan->size_cells * cell);
    put_count(row, "cell_bytes", cell);
    put_count(row, "shared_bytes", plan->shared[CELLS] * cell);
    put_count(row, "used_bytes", pool.shared[CELLS] * cell);
    put_count(row, "peak_bytes", pool.shared_peak[CELLS] * cell);
    put_count(row, "descriptors", plan->shared[DESCRIPTORS]);
    put_count(row, "used_descriptors", pool.shared[DESCRIPTORS]);
    put_count(row, "peak_descriptors", pool.shared_peak[DESCRIPTORS]);
    put_optional(row, "shared_headroom_bytes", plan->shared_headroom_cells * cell);
    put_count(row, "headroom_used_bytes", pool.headroom_cells * cell);
    put_count(row, "headroom_peak_bytes", pool.headroom_peak_cells * cell);
    put(row, "groups", priority_rows(show, FLOOD_GROUP + 1, NULL, describe_group));
    return row;
}

json_t *group_row(const struct show_context *show, unsigned port, unsigned priority)
{
    struct port_stats totals = ports_totals(show->daemon, port);
    struct port_priority item = port_priority_of(show, port, priority, &totals);
    json_t *row = json_object();

    describe_group(&item, row);
    return row;
}

static bool is_busy(const struct port_priority *item)
{
    const struct queue_counters *queue = &item->totals->out.queues[item->priority];

    return item->totals->in.groups[item->priority].frames || queue->frames || queue->dropped ||
           queue->xoff_sent || queue->xoff_received || is_paused(item) ||
           READ_ONCE(item->state->queues[item->priority].frames) ||
           READ_ONCE(item->state->pausing) >> item->priority & 1;
}

static void describe_all(const struct port_priority *item, json_t *row)
{
    json_t *queue = json_object(), *pfc = json_object(), *group = json_object();

    describe_queue(item, queue);
    describe_pfc(item, pfc);
    describe_storm(item, pfc);
    describe_group(item, group);
    put(row, "queue", queue);
    put(row, "pfc", pfc);
    put(row, "group", group);
}

json_t *busy_priority_rows(const struct show_context *show)
{
    return priority_rows(show, PRIORITIES, is_busy, describe_all);
}
