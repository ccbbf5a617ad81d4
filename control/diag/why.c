/* `why`: for each priority on which a port pauses or is paused, the counters and the cause. */
#include <stdlib.h>

#include "control/diag/pfc_cause.h"
#include "control/lldp/job.h"
#include "control/pfc_watchdog.h"
#include "control/show/qp_rates.h"
#include "control/show/show.h"
#include "dataplane/stats/buffer.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"
#include "dataplane/stats/workers.h"

#define RECENT_PAUSE_WINDOW (60 * TICKS_PER_S)

static const char *const cause_names[PFC_CAUSES] = {
    [PFC_CAUSE_BLOCKED] = "blocked",
    [PFC_CAUSE_STORM] = "storm",
    [PFC_CAUSE_PAUSED] = "paused",
    [PFC_CAUSE_OTHER_PRIORITIES] = "other_priorities",
    [PFC_CAUSE_OVERSUBSCRIBED] = "oversubscribed",
    [PFC_CAUSE_DEVICE] = "device",
    [PFC_CAUSE_DRAINED] = "drained",
};

/* The fastest first. */
static json_t *sender_rows(const struct show_context *show, const struct congested_queue *queue)
{
    json_t *rows = json_array();

    for (unsigned port = 0; port < show->config->port_count; port++) {
        uint64_t bps = (uint64_t)queue->senders[port].bps;
        size_t at = 0;

        if (!queue->senders[port].qps)
            continue;

        json_t *row = json_object();
        put_text(row, "port", show->config->ports[port].name);
        put_count(row, "rate_bps", bps);
        put_count(row, "qps", queue->senders[port].qps);
        while (at < json_array_size(rows) &&
               json_integer_value(json_object_get(json_array_get(rows, at), "rate_bps")) >=
                   (json_int_t)bps)
            at++;
        json_array_insert_new(rows, at, row);
    }
    return rows;
}

static json_t *queue_row(const struct show_context *show, const struct congested_queue *queue,
                         unsigned priority)
{
    const struct queue_rate *rate = &qp_rates_of(show->loop)->queues[queue->port][priority];
    struct queue_stats stats = queue_stats_read(show->sw, queue->port, priority, show->now);
    json_t *row = json_object();

    put_text(row, "port", show->config->ports[queue->port].name);
    put_text(row, "cause", cause_names[queue->cause]);
    put_flag(row, "traced", queue->traced);
    put_count(row, "queued_bytes", stats.bytes);
    put_count(row, "mean_bytes", (uint64_t)rate->mean_bytes);
    put_count(row, "peak_bytes", stats.counters.peak_bytes);
    put_count(row, "tx_bps", (uint64_t)rate->bps);
    put_optional(row, "speed_bps", show->tables->profile->ports[queue->port].speed_bps);
    put(row, "paused_percent", json_real(100 * rate->paused_share));
    put(row, "senders", sender_rows(show, queue));
    put_count(row, "qp_count", queue->qps.offered);
    put(row, "qps", ranking_rows(show, &queue->qps));
    return row;
}

/* Adds a row for a pause that is active or ended recently. Otherwise returns null. */
static json_t *add_pause(const struct show_context *show, json_t *rows, unsigned priority,
                         const struct pause_stats *timer, bool runs, double share)
{
    tick_t until = timer->until, ago = sub_floor(show->now, until);

    runs |= until > show->now;
    if (!runs && (!timer->total || ago > RECENT_PAUSE_WINDOW))
        return NULL;

    json_t *row = add_row(rows);
    put_count(row, "priority", priority);
    put_flag(row, "now", runs);
    put_time(row, "ended_ns", runs ? 0 : ago);
    put(row, "percent", json_real(100 * share));
    return row;
}

static void explain_pausing(const struct show_context *show, unsigned priority,
                            struct pfc_causes *causes, json_t *row)
{
    unsigned port = show->first_port;
    json_t *queues = json_array();

    pfc_causes_of_pausing(qp_rates_of(show->loop), pfc_watchdog_of(show->loop), port, priority,
                          causes);
    for (unsigned n = 0; n < causes->count; n++)
        json_array_append_new(queues, queue_row(show, &causes->queues[n], priority));
    put_flag(row, "forced", show->tables->ports[port].forced_pause >> priority & 1);
    put_count(row, "lapses", queue_stats_read(show->sw, port, priority, show->now).counters.lapses);
    put_flag(row, "driver_drops_pfc", sw_info_read(show->sw).devices[port].drops_pfc);
    put(row, "group", pg_row(show, port, priority));
    put(row, "queues", queues);
    put_count(row, "more_queues", causes->more);
    put_count(row, "victim_count", causes->victims.offered);
    put(row, "victims", ranking_rows(show, &causes->victims));
}

static void add_priority(const struct show_context *show, unsigned priority,
                         struct pfc_causes *causes, json_t *why)
{
    unsigned port = show->first_port;
    struct queue_stats queue = queue_stats_read(show->sw, port, priority, show->now);
    const struct queue_rate *rate = &qp_rates_of(show->loop)->queues[port][priority];
    json_t *row = add_pause(show, json_object_get(why, "pausing"), priority, &queue.imposed,
                            queue.pausing, rate->pausing_share);

    if (row)
        explain_pausing(show, priority, causes, row);
    row = add_pause(show, json_object_get(why, "paused"), priority, &queue.obeyed, false,
                    rate->paused_share);
    if (row) {
        pfc_causes_of_queue(qp_rates_of(show->loop), pfc_watchdog_of(show->loop), port, priority,
                            causes);
        put(row, "queue", queue_row(show, causes->queues, priority));
    }
}

/* The neighbour on a port that has this MAC; or with null, any of them if all have one MAC. */
static const struct hop *find_neighbor(const struct show_context *show,
                                       const struct mac_address *mac)
{
    const struct fib *fib = show->tables->fib;
    const struct hop *found = NULL;

    for (const struct hop *hop = fib->hops; hop < fib->hops + fib->hop_count; hop++) {
        if ((mac && memcmp(hop->macs, mac, sizeof(*mac)) != 0) ||
            hop_known_port(show->tables, hop) != show->first_port)
            continue;
        if (found && memcmp(hop->macs, found->macs, sizeof(*mac)) != 0)
            return NULL;
        found = found ? found : hop;
    }
    return found;
}

/* What is at the link's other end, by its PFC frames, the neighbours and LLDP. */
static json_t *peer_row(const struct show_context *show)
{
    struct mac_address mac;
    bool has_paused = port_pausing_peer(show->sw, show->first_port, &mac);
    const struct hop *hop = has_paused ? find_neighbor(show, &mac) : NULL;
    json_t *lldp = lldp_rows(lldp_of(show->loop), show->config, show->first_port,
                             show->first_port + 1, show->now);
    json_t *row = json_object();

    if (!hop)
        hop = find_neighbor(show, NULL);
    if (hop && !has_paused)
        memcpy(&mac, hop->macs, sizeof(mac));
    put_text(row, "name", json_string_value(json_object_get(json_array_get(lldp, 0), "neighbor")));
    put_text(row, "address", hop ? ip_text(&hop->address).text : NULL);
    put_text(row, "mac", hop || has_paused ? mac_text(&mac).text : NULL);
    json_decref(lldp);
    return row;
}

static json_t *explain_port(const struct show_context *show)
{
    const struct port_config *port = &show->config->ports[show->first_port];
    const struct buffer_profile *profile = show->tables->profile;
    struct pfc_causes *causes = malloc(sizeof(*causes));
    json_t *why = causes ? json_object() : NULL, *lossless = json_array();

    FOR_EACH_BIT (priority, profile->ports[show->first_port].lossless)
        json_array_append_new(lossless, json_integer((json_int_t)priority));
    put_text(why, "port", port->name);
    put_text(why, "mac", mac_text(&port->l3.mac).text);
    put(why, "peer", peer_row(show));
    put_text(why, "link", link_state(show, show->first_port));
    put(why, "lossless", lossless);
    put_flag(why, "sends_pfc", port->pfc_send != PFC_SEND_OFF);
    put_time(why, "window_ns", qp_rates_of(show->loop)->window);
    put_time(why, "lately_ns", RECENT_PAUSE_WINDOW);
    put_count(why, "pool_bytes", (uint64_t)profile->shared[CELLS] * profile->cell_bytes);
    put_count(why, "pool_used_bytes",
              (uint64_t)pool_stats_read(show->sw).shared[CELLS] * profile->cell_bytes);
    put_count(why, "faulted_packets", worker_stats_total(show->sw).faulted_frames);
    put(why, "pausing", json_array());
    put(why, "paused", json_array());
    for (unsigned priority = 0; why && priority < PRIORITIES; priority++)
        add_priority(show, priority, causes, why);
    free(causes);
    return why;
}

/* The first parts update the rates. Without a port, each of the rest explains one. */
static json_t *show_why(const struct show_context *show)
{
    struct {
        struct qp_cursor rates; /* first, where show_update_rates keeps it */
        unsigned next_port;
    } at;
    struct show_context part = *show;

    READ_POSITION(show, &at);
    if (!at.next_port && !show_update_rates(show))
        return json_object();
    if (show->has_port)
        return explain_port(show);

    json_t *ports = json_array();
    part.first_port = show_next_port(show, at.next_port);
    if (part.first_port < show->end_port)
        json_array_append_new(ports, explain_port(&part));
    at.next_port = part.first_port + 1;
    show->cursor->more = at.next_port < show->end_port;
    WRITE_POSITION(show, &at);
    return json_pack("{ss so}", "name", show->config->name, "ports", ports);
}
SHOW_REGISTER(COMMAND_WHY, show_why);
