/* A worker's entry points: adopting new tables, receiving bursts, and polling timers and ports. */
#include "dataplane/worker.h"

#include <stdlib.h>

#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/inspect/faults.h"
#include "dataplane/inspect/recorder.h"
#include "dataplane/l3/neigh_drain.h"
#include "dataplane/pages.h"
#include "dataplane/paths/fence_drain.h"
#include "dataplane/paths/oam_rx.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/pipeline/pipeline.h"
#include "dataplane/plan/announce.h"
#include "dataplane/plan/demand.h"
#include "dataplane/plan/request.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/egress.h"
#include "dataplane/qos/enqueue.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qos/pfc.h"
#include "dataplane/qp/qp_ageing.h"
#include "dataplane/stats/stats.h"

#define HANDOFF_BURSTS_PER_POLL 8

int sw_rx_queue(const struct config *config, unsigned worker, unsigned port)
{
    const struct port_config *given = &config->ports[port];
    uint64_t queue = (worker + config->worker_count - given->worker) % config->worker_count;

    return queue < given->rx_queues ? (int)queue : -1;
}

static bool make_slow_path(struct worker *worker)
{
    bool resident = worker->sw->options.resident;

    worker->punts = pages_map(sizeof(*worker->punts), resident);
    worker->cpu_tx = pages_map(sizeof(*worker->cpu_tx), resident);
    worker->neigh_queues = pages_map(sizeof(*worker->neigh_queues), resident);
    return worker->punts && worker->cpu_tx && worker->neigh_queues;
}

bool worker_init(struct worker *worker, struct sw *sw, const struct config *config, unsigned index)
{
    worker->sw = sw;
    worker->index = index;
    worker->random.state = mix64(sw->options.seed + index * GOLDEN_RATIO_64);
    worker->sweep_at = worker->fences_at = worker->probes_at = TICK_NEVER;
    worker->announce_at = worker->plan_at = worker->yield_at = TICK_NEVER;
    worker->paths = pages_map(sizeof(*worker->paths), sw->options.resident);
    worker->rxqs = calloc(sw->port_capacity, sizeof(struct rxq *));
    worker->wake_at = calloc(sw->port_capacity, sizeof(*worker->wake_at));
    if (!worker->paths || !worker->rxqs || !worker->wake_at)
        return false;
    return qp_table_init(&worker->qps, (uint32_t)config->qps.capacity, sw->options.resident) &&
           (sw->worker_count == 1 || handoff_init(worker)) &&
           (!sw->options.has_slow_path || make_slow_path(worker));
}

bool worker_prepare_port(struct worker *worker, const struct config *config, unsigned port)
{
    free(worker->rxqs[port]); /* of a change that then failed */
    worker->rxqs[port] = NULL;
    if (sw_rx_queue(config, worker->index, port) < 0)
        return true;
    worker->rxqs[port] = aligned_alloc(CACHE_LINE, sizeof(struct rxq));
    if (worker->rxqs[port])
        memset(worker->rxqs[port], 0, sizeof(struct rxq));
    return worker->rxqs[port];
}

void worker_release(struct worker *worker)
{
    if (!worker->sw)
        return;
    faults_release(worker);
    handoff_release(worker);
    neigh_queue_release(worker);
    if (worker->paths)
        fences_release(worker);
    pages_unmap(worker->paths, sizeof(*worker->paths));
    pages_unmap(worker->punts, sizeof(*worker->punts));
    pages_unmap(worker->cpu_tx, sizeof(*worker->cpu_tx));
    pages_unmap(worker->neigh_queues, sizeof(*worker->neigh_queues));
    qp_table_release(&worker->qps);
    for (unsigned port = 0; worker->rxqs && port < worker->sw->port_capacity; port++)
        free(worker->rxqs[port]);
    free(worker->rxqs);
    free(worker->wake_at);
}

/* Peaks restart from the present occupancy, and paused times from what is left of each pause. */
static void clear_port(struct port *port, tick_t now)
{
    counters_clear(&port->counters, sizeof(port->counters));
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        struct queue *queue = &port->queues[priority];
        struct pause_timer *timers[] = {&port->obeyed[priority], &port->imposed[priority]};
        double zero = 0;

        WRITE_ONCE(port->counters.queues[priority].peak_bytes, queue->bytes);
        WRITE_ONCE(queue->changed_at, now);
        __atomic_store(&queue->byte_ticks, &zero, __ATOMIC_RELAXED);
        for (size_t i = 0; i < ARRAY_SIZE(timers); i++)
            WRITE_ONCE(timers[i]->total, sub_floor(timers[i]->until, now));
    }
}

static void clear_rxq(struct rxq *rxq)
{
    counters_clear(&rxq->counters, sizeof(rxq->counters));
    for (struct priority_group *group = rxq->groups; group < rxq->groups + GROUPS; group++) {
        WRITE_ONCE(group->shared_peak_cells, group->held[CELLS].shared);
        WRITE_ONCE(group->headroom_peak_cells, group->held[CELLS].headroom);
    }
}

static void clear_own_part(struct worker *worker, unsigned port)
{
    if (worker->rxqs[port])
        clear_rxq(worker->rxqs[port]);
    if (worker->sw->owners[port] == worker->index)
        clear_port(&worker->sw->ports[port], worker->now);
}

static void clear_counters(struct worker *worker)
{
    WRITE_ONCE(worker->carried, worker_unaccounted(worker));
    for (unsigned port = 0; port < worker->port_count; port++)
        clear_own_part(worker, port);
    counters_clear(&worker->removed_ports, sizeof(worker->removed_ports));
    counters_clear(&worker->counters, sizeof(worker->counters));
    faults_clear_counters(worker);
    for (int r = 0; r < RESOURCES; r++)
        WRITE_ONCE(worker->shared_peak[r], 0);
    WRITE_ONCE(worker->headroom_peak_cells, 0);
    WRITE_ONCE(worker->cleared_at, worker->now);
}

/* For an index that is new to the worker. */
static void add_port(struct worker *worker, unsigned port)
{
    const struct sw *sw = worker->sw;

    if (worker->rxqs[port] && !worker->rxqs[worker->oam_port])
        worker->oam_port = port;
    if (sw->owners[port] == worker->index && worker->tables->config->ports[port].rx_queues > 1)
        portset_add(&worker->multi_rxq_ports, port);
    if (worker->handoffs)
        worker->handoffs[sw->owners[port]].ports_owned++;
    WRITE_ONCE(worker->port_count, port + 1);
}

static void follow_port(struct worker *worker, unsigned port, const struct port_status *was)
{
    const struct port_status *status = &worker->tables->ports[port];
    bool came_up = status->up && status->up_generation != was->up_generation;
    bool went_down = was->up && (!status->up || came_up);

    if (status->added_generation != was->added_generation) {
        worker_keep_totals(worker, port);
        clear_own_part(worker, port);
    }
    if (went_down && worker->rxqs[port] && !worker->tables->config->ports[port].l3.address_count)
        fdb_forget_port(&worker->sw->fdb, port);
    if (came_up && worker->rxqs[port])
        buffer_link_up(worker, port);
    if (worker->sw->owners[port] != worker->index)
        return;
    if (went_down) {
        pfc_link_down(worker, port);
        cable_link_down(worker, port);
    }
    if (came_up)
        pfc_link_up(worker, port);
}

/* Switches to the tables that control has published, and lets it free the old ones. */
static NOINLINE void adopt_tables(struct worker *worker, const struct tables *tables)
{
    const struct tables *old = worker->tables;

    assert(!old || old->generation == worker->generation); /* so control has not freed it */
    worker->tables = tables;
    while (worker->port_count < tables->config->port_count)
        add_port(worker, worker->port_count);
    worker_update_instrumented(worker);
    if (old)
        faults_retire(worker, &old->instruments);
    if (!old || old->clears != tables->clears)
        clear_counters(worker);
    for (unsigned port = 0; port < worker->port_count; port++) {
        if (old)
            follow_port(worker, port, &old->ports[port]);
        if (worker->sw->owners[port] == worker->index)
            worker_wake(worker, port);
    }
    worker->freed = true;
    paths_review_all(worker);
    if (tables->forecast_table)
        worker->announce_at = 0;
    if (tables->forecast_table || worker->yield_at != TICK_NEVER)
        worker->yield_at = 0;
    if (worker->neigh_queues)
        worker->neigh_queues->due = 0;
    if (worker->qps.live && old && old->config->qps.ageing != tables->config->qps.ageing)
        worker->sweep_at = 0;
    worker->progress++;
    __atomic_store_n(&worker->generation, tables->generation, __ATOMIC_RELEASE);
}

static ALWAYS_INLINE void adopt_newest(struct worker *worker)
{
    const struct tables *newest = __atomic_load_n(&worker->sw->tables, __ATOMIC_ACQUIRE);

    if (UNLIKELY(newest != worker->tables))
        adopt_tables(worker, newest);
}

static ALWAYS_INLINE void begin_call(struct worker *worker, tick_t now, bool is_poll)
{
    worker->now = now;
    adopt_newest(worker);
    if (worker->handoffs)
        buffer_sync(worker, is_poll);
}

void worker_receive(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count,
                    tick_t now)
{
    begin_call(worker, now, false);
    pipeline_receive(worker, port, frames, count);
    if (worker->handoffs)
        buffer_publish(worker);
}

unsigned worker_room(struct worker *worker, unsigned port)
{
    /* A worker has no tables before its first poll. */
    if (worker->tables &&
        UNLIKELY(worker->rxqs[port]->pausing | worker->tables->ports[port].forced_pause) &&
        pfc_stops_reading(worker, port))
        return 0;
    return worker->handoffs ? handoff_room(worker) : BURST;
}

static void deliver_handoffs(struct worker *worker, struct rte_mbuf **frames, unsigned count)
{
    unsigned data = 0;

    adopt_newest(worker); /* the sender's tables may have a port that ours lack */
    for (unsigned i = 0; i < count; i++) {
        const struct frame_meta *meta = meta_of(frames[i]);

        if (LIKELY(meta->group != CONTROL_GROUP))
            frames[data++] = frames[i];
        else if (meta->ip_version)
            oam_rx_deliver(worker, frames[i]);
        else
            pfc_receive(worker, meta->egress, frames[i]);
    }
    enqueue_frames(worker, frames, data);
    worker->progress += count;
}

/* Enqueuing never waits, so the rings drain even while ports are paused. */
static void take_handoffs(struct worker *worker)
{
    for (unsigned sender = 0; sender < worker->sw->worker_count; sender++) {
        struct rte_mbuf *frames[BURST];
        unsigned count = BURST;

        for (unsigned n = 0; count == BURST && n < HANDOFF_BURSTS_PER_POLL; n++)
            if ((count = handoff_receive(worker, sender, frames)))
                deliver_handoffs(worker, frames, count);
    }
}

static ALWAYS_INLINE tick_t serve_ports(struct worker *worker)
{
    tick_t next = TICK_NEVER;

    FOR_EACH_PORT (port, &worker->waiting, worker->port_count) {
        if (worker->wake_at[port] <= worker->now) {
            worker->wake_at[port] = egress_serve(worker, port);
            if (worker->wake_at[port] == TICK_NEVER)
                portset_remove(&worker->waiting, port);
        }
        next = min_u64(next, worker->wake_at[port]);
    }
    return next;
}

static ALWAYS_INLINE tick_t serve_slow_path(struct worker *worker)
{
    const struct neigh_queues *neigh_queues = worker->neigh_queues;

    if (!neigh_queues)
        return TICK_NEVER;
    if (UNLIKELY(msg_ring_peek(worker->cpu_tx)))
        cpu_tx_poll(worker);
    if (UNLIKELY(neigh_queues->count && neigh_queues->due <= worker->now))
        neigh_queues_drain(worker);
    return neigh_queues->count ? neigh_queues->due : TICK_NEVER;
}

static ALWAYS_INLINE tick_t qps_due(const struct worker *worker)
{
    return min_u64(min_u64(min_u64(worker->sweep_at, worker->announce_at), worker->plan_at),
                   min_u64(min_u64(worker->probes_at, worker->fences_at), worker->yield_at));
}

static void serve_qps(struct worker *worker)
{
    if (worker->sweep_at <= worker->now)
        qp_ageing_sweep(worker);
    if (worker->announce_at <= worker->now)
        plan_announce(worker);
    if (worker->yield_at <= worker->now)
        forecast_pause_yielding(worker);
    if (worker->plan_at <= worker->now)
        requests_serve(worker);
    if (worker->probes_at <= worker->now)
        far_leaves_probe(worker);
    if (worker->fences_at <= worker->now)
        fences_serve(worker);
}

tick_t worker_poll(struct worker *worker, tick_t now)
{
    begin_call(worker, now, true);
    if (worker->handoffs) {
        take_handoffs(worker);
        demand_sync(worker);
        FOR_EACH_PORT (port, &worker->multi_rxq_ports, worker->port_count)
            if (pfc_is_outdated(worker, port))
                worker_wake(worker, port);
    }

    tick_t slow = serve_slow_path(worker);
    if (UNLIKELY(qps_due(worker) <= now))
        serve_qps(worker);
    if (UNLIKELY(worker->instrumented)) {
        slow = min_u64(slow, faults_serve(worker));
        slow = min_u64(slow, flight_recorder_poll(worker));
    }

    tick_t next = serve_ports(worker);
    if (worker->freed) {
        uint64_t before = worker->progress;

        buffer_resume(worker);
        if (worker->progress != before) /* XON leaves now */
            next = serve_ports(worker);
    }
    if (UNLIKELY(worker->instrumented))
        next = min_u64(next, cables_serve(worker));
    if (worker->handoffs)
        buffer_publish(worker);
    worker->bytes_since_poll = 0;
    worker->wants_poll = false;
    return min_u64(min_u64(next, slow), qps_due(worker));
}

uint64_t worker_progress(const struct worker *worker)
{
    return worker->progress;
}
