#include "tests/rig/stuck_queues.h"

#include <stdlib.h>

#include "lib/net/pfc.h"
#include "tests/rig/passport.h"
#include "tests/rig/witness.h"

#define MOST_STUCK 256

struct watched_queue {
    uint32_t departures;
    bool was_paused;
    tick_t explained_at, deadlocked_at; /* by the look at that time; 0 for never */
};

/* One look. Its queues are numbered from 0, and `waits[a][b]` says that a waits for b. */
struct wait_graph {
    unsigned count;
    struct stuck_queue {
        uint32_t end;
        unsigned priority;
    } queues[MOST_STUCK];
    bool waits[MOST_STUCK][MOST_STUCK];
    bool by_detour[MOST_STUCK][MOST_STUCK];
};

static struct {
    struct timer timer;
    struct watched_queue (*queues)[PRIORITIES]; /* by end */
    tick_t looked_at;
    bool is_deadlocked;
} watch;

static const struct station *station_at(uint32_t end)
{
    return &fabric.network->stations[fabric_end(fabric.network->fabric, end)->node];
}

/* Null for a host. */
static const struct port *port_at(uint32_t end)
{
    const struct sw *sw = station_at(end)->sw;

    return sw ? &sw->ports[fabric_end(fabric.network->fabric, end)->port] : NULL;
}

static struct fifo_cursor frames_of(struct stuck_queue queue)
{
    static const struct frame_fifo none;

    return fifo_cursor(port_at(queue.end) ? &port_at(queue.end)->queues[queue.priority].fifo
                                          : &none);
}

/* A NIC that obeys pauses holds the queue by refusing its frames. */
static bool is_paused(uint32_t end, unsigned priority, tick_t now)
{
    const struct port *port = port_at(end);
    const struct port_config *config =
        &sw_config(station_at(end)->sw)->ports[fabric_end(fabric.network->fabric, end)->port];

    return config->pfc_obey == PFC_OBEY_NIC
               ? now - port->last_xoff[priority] <
                     pfc_duration(fabric.network->wires[end].pace, PFC_MAX_QUANTA)
               : port->obeyed[priority].until > now;
}

static bool is_stuck(uint32_t end, unsigned priority, tick_t now)
{
    struct watched_queue *watched = &watch.queues[end][priority], before = *watched;
    const struct port *port = port_at(end);

    if (port) {
        watched->departures = port->queues[priority].departures;
        watched->was_paused = port->queues[priority].frames && is_paused(end, priority, now);
    } else {
        watched->was_paused = host_paused(station_at(end)->host, now) >> priority & 1;
    }
    return watched->was_paused && before.was_paused && watched->departures == before.departures;
}

/* A queue waits for each queue of the next switch that holds a frame which came from it. */
static void add_waits(struct wait_graph *graph, unsigned awaited)
{
    const struct stuck_queue queue = graph->queues[awaited];
    struct fifo_cursor cursor = frames_of(queue);

    for (struct rte_mbuf *frame; (frame = fifo_next(&cursor));) {
        const struct passport *passport = passport_of(frame);
        uint32_t from = station_at(queue.end)->ends[meta_of(frame)->ingress] ^ 1;

        for (unsigned n = 0; meta_of(frame)->group == queue.priority && n < graph->count; n++) {
            if (graph->queues[n].end != from || graph->queues[n].priority != queue.priority)
                continue;
            graph->waits[n][awaited] = true;
            graph->by_detour[n][awaited] |= passport && passport->took_detour;
        }
    }
}

static void build(struct wait_graph *graph, tick_t now)
{
    for (uint32_t end = 0; end < 2 * fabric.network->fabric->link_count; end++) {
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            if (!is_stuck(end, priority, now))
                continue;
            assert_in_range(graph->count, 0, MOST_STUCK - 1);
            graph->queues[graph->count++] = (struct stuck_queue){end, priority};
        }
    }
    for (unsigned n = 0; n < graph->count; n++)
        add_waits(graph, n);
    for (unsigned via = 0; via < graph->count; via++)
        for (unsigned from = 0; from < graph->count; from++)
            for (unsigned to = 0; graph->waits[from][via] && to < graph->count; to++)
                graph->waits[from][to] |= graph->waits[via][to];
}

static bool closes_cycle(const struct wait_graph *graph, unsigned n)
{
    for (unsigned next = 0; next < graph->count; next++)
        if (graph->by_detour[n][next] && graph->waits[next][n])
            return true;
    return false;
}

/* Whether the next switch holds the queue's frames for a port that sends all that `speed` allows.
 */
static bool waits_for_shaper(struct stuck_queue queue, tick_t now)
{
    const struct sw *sw = station_at(queue.end ^ 1)->sw;
    unsigned ingress = fabric_end(fabric.network->fabric, queue.end ^ 1)->port;

    for (unsigned port = 0; port < sw->port_count; port++) {
        const struct port_profile *profile = &sw->tables->profile->ports[port];
        uint32_t end = fabric_port_end(sw, port);

        if (port_bps(profile) == profile->wire_bps || is_paused(end, queue.priority, now) ||
            sw->ports[port].free_at + sw_config(sw)->stall < now)
            continue;

        struct fifo_cursor cursor = frames_of((struct stuck_queue){end, queue.priority});
        for (struct rte_mbuf *frame; (frame = fifo_next(&cursor));)
            if (meta_of(frame)->ingress == ingress && meta_of(frame)->group == queue.priority)
                return true;
    }
    return false;
}

static void explain(struct stuck_queue queue, bool by_deadlock, tick_t now)
{
    watch.queues[queue.end][queue.priority].explained_at = now;
    if (!by_deadlock)
        return;
    watch.queues[queue.end][queue.priority].deadlocked_at = now;

    struct fifo_cursor cursor = frames_of(queue);
    for (struct rte_mbuf *frame; (frame = fifo_next(&cursor));)
        if (passport_of(frame))
            passport_of(frame)->qp->deadlocked_at = now;
}

static void look(void *context)
{
    struct wait_graph *graph = calloc(1, sizeof(*graph));
    tick_t now = network_now(fabric.network);
    bool was_deadlocked = watch.is_deadlocked;

    build(graph, now);
    watch.looked_at = now;
    watch.is_deadlocked = false;
    for (unsigned cause = 0; cause < graph->count; cause++) {
        bool is_deadlock = closes_cycle(graph, cause);

        watch.is_deadlocked |= is_deadlock;
        if (!is_deadlock && port_at(graph->queues[cause].end ^ 1) &&
            !waits_for_shaper(graph->queues[cause], now))
            continue;
        for (unsigned n = 0; n < graph->count; n++)
            if (n == cause || graph->waits[n][cause])
                explain(graph->queues[n], is_deadlock, now);
    }
    witness.counts.deadlocks += watch.is_deadlocked && !was_deadlocked;
    free(graph);
    timer_set(fabric.network, &watch.timer, now + STUCK_LOOK_INTERVAL);
}

bool stuck_with_cause(uint32_t end, unsigned priority, tick_t since)
{
    return watch.queues[end][priority].explained_at > since;
}

bool stuck_in_deadlock(void)
{
    return watch.is_deadlocked;
}

static bool host_is_deadlocked(uint32_t host, unsigned priority)
{
    return watch.queues[fabric.network->fabric->nodes[host].ends[0]][priority].deadlocked_at ==
           watch.looked_at;
}

bool flow_is_deadlocked(const struct flow_result *flow, unsigned priority)
{
    const struct followed_qp *qp;

    if (!watch.is_deadlocked)
        return false;
    for (unsigned n = 0; (qp = followed_qp_nth(n)); n++)
        if (qp->deadlocked_at == watch.looked_at && qp->source_port == flow->source_port &&
            ((qp->source == flow->source && qp->destination == flow->destination) ||
             (qp->source == flow->destination && qp->destination == flow->source)))
            return true;
    /* A receiver that is paused cannot acknowledge. */
    return host_is_deadlocked(flow->source, priority) ||
           host_is_deadlocked(flow->destination, priority);
}

void stuck_queues_open(void)
{
    watch.queues = calloc(2 * (size_t)fabric.network->fabric->link_count, sizeof(*watch.queues));
    watch.is_deadlocked = false;
    timer_init(&watch.timer, look, NULL);
    timer_set(fabric.network, &watch.timer, STUCK_LOOK_INTERVAL);
}

void stuck_queues_close(void)
{
    free(watch.queues);
    watch.queues = NULL;
}
