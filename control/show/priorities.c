/* `show` for what each port has per priority: its queue, PFC, watchdog and priority group. */
#include "control/pfc_watchdog.h"
#include "control/show/show.h"
#include "dataplane/stats/buffer.h"
#include "dataplane/stats/queues.h"

/* One priority of one port; or, for the buffer, its priority group for flooded frames. */
struct port_priority {
    const struct show_context *show;
    unsigned port;
    unsigned priority;
    bool lossless;
    const struct port_stats *stats;
    struct queue_stats queue; /* zero for the flooded frames' group, which has none */
};

static struct port_priority port_priority_of(const struct show_context *show, unsigned port,
                                             unsigned priority, const struct port_stats *stats)
{
    bool lossless = show->tables->profile->ports[port].lossless >> priority & 1;
    struct port_priority item = {show, port, priority, lossless, .stats = stats};

    if (priority < PRIORITIES)
        item.queue = queue_stats_read(show->sw, port, priority, show->now);
    return item;
}

static bool is_lossless(const struct port_priority *item)
{
    return item->lossless;
}

/* A table with a row for each port and priority. */
struct priority_table {
    void (*describe)(const struct port_priority *item, json_t *row);
    bool (*wanted)(const struct port_priority *item); /* null takes every row */
    bool with_flood_pg;
    bool without_lossless_column;
};

static json_t *priority_rows(const struct show_context *show, struct priority_table table)
{
    unsigned count = table.with_flood_pg ? FLOOD_GROUP + 1 : PRIORITIES;
    json_t *rows = json_array();

    FOR_EACH_SHOWN_PORT (port, show) {
        struct port_stats stats = ports_read_stats(show->daemon, port);

        for (unsigned priority = 0; priority < count; priority++) {
            struct port_priority item = port_priority_of(show, port, priority, &stats);

            if (table.wanted && !table.wanted(&item))
                continue;

            json_t *row = add_row(rows);
            put_text(row, "port", show->config->ports[port].name);
            put(row, "priority", priority < PRIORITIES ? json_integer(priority) : json_null());
            if (!table.without_lossless_column)
                put_flag(row, "lossless", item.lossless);
            table.describe(&item, row);
        }
    }
    return rows;
}

static bool is_paused(const struct port_priority *item)
{
    return item->lossless && item->queue.obeyed.until > item->show->now;
}

static void describe_queue(const struct port_priority *item, json_t *row)
{
    const struct queue_counters *counters = &item->stats->out.queues[item->priority];
    const struct show_context *show = item->show;
    const struct ramp *ecn = &show->config->ports[item->port].priorities[item->priority].ecn;

    put_flag(row, "paused", is_paused(item));
    put_count(row, "queued_packets", item->queue.frames);
    put_count(row, "queued_bytes", item->queue.bytes);
    put_count(row, "peak_bytes", counters->peak_bytes);
    put_count(row, "mean_bytes",
              (uint64_t)queue_stats_mean(show->sw, item->port, item->priority, show->now));
    put(row, "byte_seconds", json_real(item->queue.byte_ticks / TICKS_PER_S));
    put_count(row, "tx_packets", counters->frames);
    put_count(row, "tx_bytes", counters->bytes);
    put_count(row, "marked_packets", counters->marked);
    put_count(row, "dropped_packets", counters->dropped);
    put(row, "ecn_min_bytes",
        ecn->enabled ? json_integer((json_int_t)ecn->min_bytes) : json_null());
    put(row, "ecn_max_bytes",
        ecn->enabled ? json_integer((json_int_t)ecn->max_bytes) : json_null());
}

static json_t *show_queues(const struct show_context *show)
{
    return priority_rows(show, (struct priority_table){.describe = describe_queue});
}
SHOW_REGISTER(COMMAND_SHOW_QUEUES, show_queues);

static void describe_pfc(const struct port_priority *item, json_t *row)
{
    const struct queue_counters *counters = &item->stats->out.queues[item->priority];

    put_flag(row, "pausing", item->queue.pausing);
    put_flag(row, "paused", is_paused(item));
    put_count(row, "tx_xoff", counters->xoff_sent);
    put_count(row, "tx_xon", counters->xon_sent);
    put_count(row, "tx_lapses", counters->lapses);
    put_count(row, "rx_xoff", counters->xoff_received);
    put_count(row, "rx_xon", counters->xon_received);
    put_time(row, "tx_paused_ns", item->queue.imposed.elapsed);
    put_time(row, "rx_paused_ns", item->queue.obeyed.elapsed);
}

static json_t *show_pfc(const struct show_context *show)
{
    return priority_rows(show, (struct priority_table){.describe = describe_pfc});
}
SHOW_REGISTER(COMMAND_SHOW_PFC, show_pfc);

static void describe_storm(const struct port_priority *item, json_t *row)
{
    const struct pfc_storm *storm =
        &pfc_watchdog_of(item->show->loop)->storms[item->port][item->priority];
    bool off = item->show->config->watchdog.action == STORM_OFF;

    put_text(row, "state", off ? "off" : storm->active ? "stormed" : "operational");
    put_count(row, "detected", storm->detected);
    put_count(row, "restored", storm->restored);
}

static json_t *show_watchdog(const struct show_context *show)
{
    return priority_rows(show, (struct priority_table){describe_storm, is_lossless,
                                                       .without_lossless_column = true});
}
SHOW_REGISTER(COMMAND_SHOW_WATCHDOG, show_watchdog);

static json_t *shared_limit(const struct port_priority *item, uint64_t used_cells)
{
    const struct show_context *show = item->show;
    int64_t cells = pg_shared_limit(show->sw, item->port, item->priority, used_cells, show->now);

    return cells < 0 ? json_null() : json_integer(cells * show->tables->profile->cell_bytes);
}

static void describe_pg(const struct port_priority *item, json_t *row)
{
    const struct buffer_profile *profile = item->show->tables->profile;
    const struct port_profile *port = &profile->ports[item->port];
    const struct pg_profile *limits = &port->groups[item->priority];
    const struct pg_counters *counters = &item->stats->in.groups[item->priority];
    struct pg_stats use = pg_stats_read(item->show->sw, item->port, item->priority);
    const struct occupancy *descriptors = &use.held[DESCRIPTORS];
    uint64_t rxq_count = item->show->config->ports[item->port].rx_queues;
    uint64_t cell = profile->cell_bytes;

    put_count(row, "rx_packets", counters->frames);
    put_count(row, "roce_samples", counters->roce_samples);
    put_count(row, "held_packets",
              descriptors->reserved + descriptors->shared + descriptors->headroom);
    put_count(row, "reserved_bytes", rxq_count * limits->reserved * cell);
    put_count(row, "reserved_used_bytes", use.held[CELLS].reserved * cell);
    put_count(row, "shared_used_bytes", use.held[CELLS].shared * cell);
    put(row, "shared_limit_bytes", shared_limit(item, use.held[CELLS].shared));
    put_count(row, "shared_peak_bytes", use.shared_peak_cells * cell);
    put_count(row, "headroom_bytes", limits->headroom * cell);
    put_count(row, "needed_headroom_bytes",
              item->lossless ? port->needed_headroom_cells * cell : 0);
    put_count(row, "software_headroom_bytes",
              item->lossless ? rxq_count * port->software_headroom[CELLS] * cell : 0);
    put_count(row, "headroom_used_bytes", use.held[CELLS].headroom * cell);
    put_count(row, "headroom_peak_bytes", use.headroom_peak_cells * cell);
    put_count(row, "dropped_packets", counters->dropped);
}

static json_t *show_buffer(const struct show_context *show)
{
    const struct buffer_profile *profile = show->tables->profile;
    struct pool_stats pool = pool_stats_read(show->sw);
    uint64_t cell = profile->cell_bytes;
    json_t *row = json_object();

    put_text(row, "policy", show->config->policies[POLICY_BUFFER].schema->name);
    put_count(row, "size_bytes", profile->size_cells * cell);
    put_count(row, "cell_bytes", cell);
    put_count(row, "shared_bytes", profile->shared[CELLS] * cell);
    put_count(row, "used_bytes", pool.shared[CELLS] * cell);
    put_count(row, "peak_bytes", pool.shared_peak[CELLS] * cell);
    put_count(row, "descriptors", profile->shared[DESCRIPTORS]);
    put_count(row, "used_descriptors", pool.shared[DESCRIPTORS]);
    put_count(row, "peak_descriptors", pool.shared_peak[DESCRIPTORS]);
    put_optional(row, "shared_headroom_bytes", profile->shared_headroom_cells * cell);
    put_count(row, "headroom_used_bytes", pool.headroom_cells * cell);
    put_count(row, "headroom_peak_bytes", pool.headroom_peak_cells * cell);
    put(row, "groups",
        priority_rows(show, (struct priority_table){describe_pg, .with_flood_pg = true}));
    return row;
}
SHOW_REGISTER(COMMAND_SHOW_BUFFER, show_buffer);

json_t *pg_row(const struct show_context *show, unsigned port, unsigned priority)
{
    struct port_stats stats = ports_read_stats(show->daemon, port);
    struct port_priority item = port_priority_of(show, port, priority, &stats);
    json_t *row = json_object();

    describe_pg(&item, row);
    return row;
}

static bool is_busy(const struct port_priority *item)
{
    const struct queue_counters *queue = &item->stats->out.queues[item->priority];

    return item->stats->in.groups[item->priority].frames || queue->frames || queue->dropped ||
           queue->xoff_sent || queue->xoff_received || is_paused(item) || item->queue.frames ||
           item->queue.pausing;
}

static void describe_all(const struct port_priority *item, json_t *row)
{
    json_t *queue = json_object(), *pfc = json_object(), *pg = json_object();

    describe_queue(item, queue);
    describe_pfc(item, pfc);
    describe_storm(item, pfc);
    describe_pg(item, pg);
    put(row, "queue", queue);
    put(row, "pfc", pfc);
    put(row, "group", pg);
}

json_t *busy_priority_rows(const struct show_context *show)
{
    return priority_rows(show, (struct priority_table){describe_all, .wanted = is_busy});
}
