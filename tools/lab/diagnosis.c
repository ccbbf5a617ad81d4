#include "tools/lab/diagnosis.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/stats/ports.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"
#include "lib/net/pfc.h"
#include "tools/lab/hosts.h"

#define MIN_PATIENCE (2 * TICKS_PER_MS)
#define CHECKS_PER_PATIENCE 4
#define MAX_LISTED 5

/*
 * A count that grows while the run makes progress. Timeouts count too, since a QP delivers or fails
 * after a bounded number of them.
 */
static uint64_t count_progress(const struct flows *flows)
{
    const struct network *network = flows->network;
    uint64_t progress = flows->count + flows->failed;

    for (uint32_t i = 0; i < network->fabric->host_count; i++) {
        struct host_counters counters;

        host_read_counters(network->stations[network->fabric->hosts[i]].host, network_now(network),
                           &counters);
        progress +=
            counters.qps.delivered_bytes + counters.qps.timeouts + counters.qps.acks_received;
    }
    return progress;
}

static bool has_lost_frames(const struct network *network)
{
    const struct fabric *fabric = network->fabric;

    for (uint32_t end = 0; end < 2 * fabric->link_count; end++)
        if (network->losses[end].down || network->losses[end].errors ||
            network->losses[end].ring_full || network->losses[end].host_buffer)
            return true;
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        if (frame_stats_read(network->stations[fabric->switches[i]].sw).dropped)
            return true;
    /* A host discards a frame that has overtaken another. */
    for (uint32_t i = 0; i < fabric->host_count; i++) {
        struct host_counters counters;

        host_read_counters(network->stations[fabric->hosts[i]].host, network_now(network),
                           &counters);
        if (counters.qps.out_of_sequence)
            return true;
    }
    return false;
}

/* The longest stall that one switch can cause and then end, by pauses and by its watchdog. */
static tick_t longest_switch_stall(const struct sw *sw)
{
    const struct config *config = sw_config(sw);
    tick_t longest = 0;

    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        const struct port_profile *profile = &sw_tables(sw)->profile->ports[port];

        longest = max_u64(longest, 2 * pfc_duration(profile->wire_pace, PFC_MAX_QUANTA) +
                                       pace_ticks(profile->pace, 8 * config->ports[port].mtu));
    }
    if (config->watchdog.action == STORM_DROP || config->watchdog.action == STORM_FORWARD)
        longest +=
            config->watchdog.detection + config->watchdog.restoration + 2 * config->watchdog.poll;
    return longest + config->stall;
}

/* The longest stall of a host: two frames at its minimum rate, and its retransmission timeout. */
static tick_t longest_host_stall(const struct host_spec *spec, bool after_loss)
{
    return pace_ticks(pace_of(spec->dcqcn.min_bps), 2 * (uint64_t)full_frame_wire_bytes(spec)) +
           spec->nic.pfc_delay + (after_loss ? spec->nic.ack_timeout : 0);
}

static tick_t patience_of(const struct stall_detector *detector, bool after_loss)
{
    const struct network *network = detector->flows->network;
    tick_t switches = 0, hosts = 0;

    if (detector->patience != SETTING_AUTO)
        return detector->patience;
    for (uint32_t node = 0; node < network->fabric->node_count; node++) {
        const struct station *station = &network->stations[node];

        if (station->sw)
            switches = max_u64(switches, longest_switch_stall(station->sw));
        else
            hosts = max_u64(hosts, longest_host_stall(host_spec(station->host), after_loss));
    }
    return MIN_PATIENCE + switches + hosts + detector->flows->routes->longest_round_trip;
}

static void check_progress(void *context)
{
    struct stall_detector *detector = context;
    struct network *network = detector->flows->network;
    uint64_t progress = count_progress(detector->flows);
    tick_t now = network_now(network);
    tick_t awaited = flows_next_time(detector->flows);
    tick_t patience =
        patience_of(detector, progress == detector->progress_count && has_lost_frames(network));

    if (progress != detector->progress_count)
        detector->last_progress_at = now;
    detector->progress_count = progress;
    if (awaited == TICK_NEVER &&
        now >= max_u64(detector->last_progress_at, detector->last_event_at) + patience) {
        detector->gave_up = true;
        network->halted = true;
        return;
    }
    timer_set(network, &detector->timer,
              max_u64(now + patience / CHECKS_PER_PATIENCE,
                      awaited == TICK_NEVER ? detector->last_event_at : awaited));
}

void stall_detector_start(struct stall_detector *detector, struct flows *flows, tick_t patience,
                          tick_t last_event_at)
{
    *detector = (struct stall_detector){
        .flows = flows, .patience = patience, .last_event_at = last_event_at};
    timer_init(&detector->timer, check_progress, detector);
    timer_set(flows->network, &detector->timer, 0);
}

/* A queue's number is its link end x PRIORITIES + its priority. */
static bool is_paused_with_frames(const struct network *network, uint32_t queue)
{
    const struct fabric_end *end = fabric_end(network->fabric, queue / PRIORITIES);
    const struct sw *sw = network->stations[end->node].sw;
    unsigned priority = queue % PRIORITIES;

    if (!sw)
        return false;

    struct queue_stats stats = queue_stats_read(sw, end->port, priority, network_now(network));
    return stats.frames && stats.obeyed.until > network_now(network) &&
           !(sw_tables(sw)->ports[end->port].storm_forward >> priority & 1);
}

/* Whether `next`, at the far switch, holds frames that came from `queue` and so keep it paused. */
static bool waits_for(const struct network *network, uint32_t queue, uint32_t next)
{
    const struct fabric_end *far = fabric_end(network->fabric, queue / PRIORITIES ^ 1);
    unsigned port = fabric_end(network->fabric, next / PRIORITIES)->port;

    return queue_holds_frame_from(network->stations[far->node].sw, port, next % PRIORITIES,
                                  far->port);
}

/* The next paused queue that `queue` waits for, from the far node's `*port` on; or UINT32_MAX. */
static uint32_t next_awaited(const struct network *network, uint32_t queue, uint32_t *port)
{
    const struct fabric_node *far = fabric_node_at(network->fabric, queue / PRIORITIES ^ 1);

    while (*port < far->port_count) {
        uint32_t next = far->ends[(*port)++] * PRIORITIES + queue % PRIORITIES;

        if (is_paused_with_frames(network, next) && waits_for(network, queue, next))
            return next;
    }
    return UINT32_MAX;
}

struct pause_graph_node {
    uint32_t next_port;
    uint32_t child, parent;
    bool seen, open;
};

/* A depth-first search. Returns a queue on a cycle, which `child` leads round; or UINT32_MAX. */
static uint32_t find_cycle(const struct network *network, struct pause_graph_node *visits,
                           uint32_t root)
{
    visits[root] = (struct pause_graph_node){.parent = UINT32_MAX, .seen = true, .open = true};
    for (uint32_t at = root; at != UINT32_MAX;) {
        uint32_t next = visits[at].child = next_awaited(network, at, &visits[at].next_port);

        if (next == UINT32_MAX) {
            visits[at].open = false;
            at = visits[at].parent;
        } else if (visits[next].open) {
            return next;
        } else if (!visits[next].seen) {
            visits[next] = (struct pause_graph_node){.parent = at, .seen = true, .open = true};
            at = next;
        }
    }
    return UINT32_MAX;
}

static bool print_deadlock(const struct network *network, FILE *out)
{
    const struct fabric *fabric = network->fabric;
    uint32_t queues = 2 * fabric->link_count * PRIORITIES, start = UINT32_MAX;
    struct pause_graph_node *visits = calloc(queues, sizeof(*visits));

    for (uint32_t queue = 0; visits && queue < queues && start == UINT32_MAX; queue++)
        if (!visits[queue].seen && is_paused_with_frames(network, queue))
            start = find_cycle(network, visits, queue);
    if (start != UINT32_MAX) {
        uint32_t queue = start;

        fprintf(out, "PFC deadlock on priority %u: each switch is paused by the next in %s",
                start % PRIORITIES, fabric_node_at(fabric, start / PRIORITIES)->name.text);
        do {
            fprintf(out, " > %s", fabric_port_name(fabric, queue / PRIORITIES).text);
            queue = visits[queue].child;
        } while (queue != start);
        fputc('\n', out);
    }
    free(visits);
    return start != UINT32_MAX;
}

/*
 * Prints a fault at one end of a link that could start a chain of pauses or losses. False if there
 * is none.
 */
static bool print_cause(const struct network *network, uint32_t end, FILE *out)
{
    const struct fabric *fabric = network->fabric;
    const struct fabric_end *own = fabric_end(fabric, end);
    const struct sw *sw = network->stations[own->node].sw;
    const char *name = fabric->nodes[own->node].name.text;
    struct fabric_name peer = fabric_port_name(fabric, end);
    uint64_t errors = network->losses[end].errors;
    uint64_t overflows = network->losses[end].ring_full + network->losses[end].host_buffer;

    if (network->cuts[end / 2])
        return end % 2 == 0 &&
               fprintf(out, "the link between %s and %s is down\n", name, peer.text);
    if (errors)
        return fprintf(out, "errors cost %" PRIu64 " frames from %s to %s\n", errors, name,
                       peer.text);
    if (overflows)
        return fprintf(out, "%s had no room for %" PRIu64 " frames from %s\n", peer.text, overflows,
                       name);
    if (!sw)
        return false;

    const struct port_config *config = &sw_config(sw)->ports[own->port];
    if (!config->enabled || config->blocked)
        return fprintf(out, "port %s of %s is %s\n", peer.text, name,
                       config->enabled ? "blocked" : "not enabled");
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        if (fabric_node_at(fabric, end ^ 1)->role == ROLE_HOST &&
            is_paused_with_frames(network, end * PRIORITIES + priority))
            return fprintf(out, "pause storm: %s keeps priority %u of %s paused\n", peer.text,
                           priority, name);

    struct port_stats totals = port_stats_read(sw, own->port);
    unsigned worst = 0;
    for (unsigned reason = 0; reason < DROP_REASONS; reason++)
        worst = totals.drops[reason] > totals.drops[worst] ? reason : worst;
    return totals.dropped && fprintf(out, "port %s of %s dropped %" PRIu64 " frames, most for %s\n",
                                     peer.text, name, totals.dropped, drop_labels[worst].name);
}

static void print_flows(const struct flows *flows, FILE *out)
{
    const struct fabric_node *nodes = flows->network->fabric->nodes;
    unsigned listed = 0;

    for (const struct lab_connection *each = LIST_FIRST(&flows->connections);
         each && listed < MAX_LISTED; each = LIST_NEXT(each, link)) {
        const struct flow_result *flow = connection_oldest(each);

        if (!flow)
            continue;
        listed++;
        fprintf(out, "%s to %s delivered %" PRIu64 " of %" PRIu64 " bytes%s\n",
                nodes[flow->source].name.text, nodes[flow->destination].name.text,
                flow->delivered_bytes, flow->bytes,
                host_qp_state(each->qps[0]) == HOST_QP_FAILED ? " and ran out of retries" : "");
    }
}

enum outcome diagnose_outcome(const struct stall_detector *detector, char **text)
{
    const struct flows *flows = detector->flows;
    const struct network *network = flows->network;
    size_t length;
    FILE *out = open_memstream(text, &length);

    if (!out) {
        *text = NULL;
        return OUTCOME_STOPPED;
    }
    fprintf(out, "%" PRIu64 " of %zu flows stopped, and the run ended at %.3fms\n",
            flows->moving + flows->failed, flows->count,
            (double)network_now(network) / TICKS_PER_MS);

    bool is_deadlock = print_deadlock(network, out);
    for (uint32_t end = 0, listed = 0; end < 2 * network->fabric->link_count && listed < MAX_LISTED;
         end++)
        listed += print_cause(network, end, out);
    print_flows(flows, out);
    if (!fclose(out) && *text)
        (*text)[length - 1] = '\0';
    return is_deadlock ? OUTCOME_DEADLOCK : OUTCOME_STOPPED;
}
