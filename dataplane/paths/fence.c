#include "dataplane/l3/route.h"
#include "dataplane/paths/paths.h"
#include "dataplane/qos/buffer.h"
#include "dataplane/qos/handoff.h"

#define MARKERS_PER_MOVE 3
#define FRAMES_PER_POLL 256 /* more than a worker reads between two polls */
#define ROOM_DIVISOR 16     /* of ecn_min */
#define RING_RETRY TICKS_PER_US

/* A QP's way as it now is. Each part may be null. */
struct qp_route {
    struct flow_hdr flow_hdr;
    const struct route *route;
    const struct hop *hop;
    struct far_leaf *leaf;
    bool hopeless;
    bool dead;
};

static struct qp_route way_of(struct worker *worker, const struct qp *qp)
{
    struct qp_route way = {.flow_hdr = qp_flow_hdr(qp)};
    const struct ip_address *to = &way.flow_hdr.destination;

    way.route = fib_lookup(worker->tables->fib, to->version, to->bytes);
    way.hop = way.route ? route_live_member(worker->tables, way.route, qp->hop_id) : NULL;
    if (way.hop) {
        way.leaf =
            far_leaves_find(worker, way.route, &way.flow_hdr, qp->path.in_transit, &way.hopeless);

        const struct far_path *path = leaf_path(way.leaf, qp->hop_id);
        way.dead = path && path->dead;
    }
    return way;
}

static void send_marker(struct worker *worker, const struct qp *qp, const struct qp_route *way)
{
    oam_send(worker, way->hop, &way->flow_hdr,
             &(struct oam_msg){.kind = OAM_MARKER,
                               .retrace = qp->path.in_transit,
                               .worker = (uint8_t)worker->index,
                               .origin = worker->sw->identity,
                               .subject = (uint32_t)(qp - worker->qps.entries),
                               .number = qp->path.marker,
                               .sent_at = worker->now});
}

/* An echo counts only if no frame of its QP has left since the number was given out. */
static void new_marker_number(struct worker *worker, struct qp *qp)
{
    struct fences *fences = &worker->paths->fences;

    if (!++fences->last_number)
        fences->last_number++;
    qp->path.marker = fences->last_number;
}

static struct fence *fence_of(struct worker *worker, const struct qp *qp)
{
    return qp->path.fence ? &worker->paths->fences.each[qp->path.fence - 1] : NULL;
}

static bool shut(struct worker *worker, struct qp *qp, uint32_t to_hop_id, enum path_reason reason)
{
    struct fences *fences = &worker->paths->fences;

    if (!qp->path.fence) {
        if (fences->used == UINT64_MAX)
            return false;

        unsigned slot = (unsigned)__builtin_ctzll(~fences->used);
        fences->used |= UINT64_C(1) << slot;
        fences->each[slot].head = NULL;
        WRITE_ONCE(qp->path.fence, (uint8_t)(slot + 1));
    }

    /* The marker goes at the next poll, behind any of the QP's frames that are in this burst. */
    struct fence *fence = fence_of(worker, qp);
    *fence = (struct fence){qp, fence->head, fence->tail, .to_hop_id = to_hop_id, .reason = reason};
    fence->cleared = fence->unsent = !qp->hop_id;
    qp->hop = NULL;
    worker->fences_at = 0;
    new_marker_number(worker, qp);
    return true;
}

bool fence_start(struct worker *worker, struct qp *qp, const struct hop *to,
                 enum path_reason reason)
{
    return shut(worker, qp, to->id, reason);
}

bool fence_keep(struct worker *worker, struct qp *qp)
{
    struct fence *fence = fence_of(worker, qp);

    if ((!fence || fence->open) && !shut(worker, qp, qp->hop_id, PATH_BOOKED))
        return false;
    worker->paths->fences.each[qp->path.fence - 1].kept = true;
    return true;
}

void fence_resolve(struct worker *worker, struct qp *qp, const struct hop *to)
{
    struct fence *fence = fence_of(worker, qp);

    if (fence && !fence->open && fence->kept) {
        fence->kept = false;
        fence->to_hop_id = to ? to->id : qp->hop_id;
        fence->due = fence->markers ? fence->due : 0;
        worker->fences_at = 0;
    } else if (to && to->id != qp->hop_id && (!fence || fence->open)) {
        shut(worker, qp, to->id, PATH_BOOKED);
    }
}

void fence_admit(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct fences *fences = &arrival->worker->paths->fences;
    struct fence *fence = &fences->each[frame_qp(frame)->path.fence - 1];

    if (!buffer_admit(arrival->worker, arrival->port, &frame, 1))
        return;
    meta_of(frame)->next = NULL;
    *(fence->head ? &meta_of(fence->tail)->next : &fence->head) = frame;
    fence->tail = frame;
    STAT_ADD(fences->frames, 1);
    if (fence->open) {
        fence->owed++;
        arrival->worker->fences_at = 0;
    }
}

static void open_fence(struct worker *worker, struct fence *fence)
{
    fence->open = true;
    fence->way_out = NULL;
    fence->qp->path.marker = 0;
    fence->qp->path.moved_at = worker->now;
    fence->due = worker->now;
    worker->fences_at = 0;
}

static void give_up(struct worker *worker, struct fence *fence)
{
    STAT_ADD(worker->counters.moves_given_up, 1);
    fence->qp->path.failures += fence->qp->path.failures < UINT8_MAX;
    open_fence(worker, fence);
}

void fence_rx_echo(struct worker *worker, const struct oam_msg *echo)
{
    if (echo->subject >= worker->qps.touched)
        return;

    struct qp *qp = &worker->qps.entries[echo->subject];
    if (!qp->key.rest || !echo->number || qp->path.marker != echo->number)
        return;
    if (!qp->path.fence) {
        qp->path.flushed = true;
        return;
    }

    /* Where the last hop is the bottleneck, another path would only spread its pauses. */
    struct fence *fence = &worker->paths->fences.each[qp->path.fence - 1];
    if (fence->reason == PATH_CONGESTED && echo->congested)
        give_up(worker, fence);
    else
        fence->cleared = true;
    worker->fences_at = 0;
}

static void finish_move(struct worker *worker, struct fence *fence, const struct qp_route *way)
{
    const struct hop *to = route_live_member(worker->tables, way->route, fence->to_hop_id);
    struct qp *qp = fence->qp;

    if (!to) {
        give_up(worker, fence);
        return;
    }
    if (fence->unsent)
        WRITE_ONCE(qp->hop_id, 0);
    STAT_ADD(worker->counters.moves, qp->hop_id && qp->hop_id != to->id);
    qp->path.failures = 0;
    qp_take_path(qp, to, fence->reason);
    open_fence(worker, fence);
}

/*
 * Twice what a marker takes that is only queued. One that is paused may well take longer, so a move
 * that the operator wants gets more time whenever it has failed.
 */
static tick_t marker_timeout(const struct worker *worker, const struct fence *fence,
                             const struct qp_route *way)
{
    const struct far_path *path = leaf_path(way->leaf, way->hop->id);
    tick_t expected = way->leaf->round_trip +
                      uplink_delay(worker, way->hop->port, way->flow_hdr.priority) +
                      (path ? path->delay : 0) + worker->tables->config->stall;

    return 2 * expected << (fence->reason == PATH_CONGESTED ? 0
                                                            : min_u64(fence->qp->path.failures, 2));
}

static void await_echo(struct worker *worker, struct fence *fence)
{
    struct qp_route way = way_of(worker, fence->qp);

    if (!way.hop || way.dead) {
        /* Nothing more will come out of that path. The first frame to go finds another. */
        open_fence(worker, fence);
    } else if (!fence->kept && (fence->cleared || fence->to_hop_id == way.hop->id)) {
        finish_move(worker, fence, &way);
    } else if (fence->cleared || (fence->kept && !way.leaf)) {
        fence->due = TICK_NEVER;
    } else if (fence->due <= worker->now && (!way.leaf || fence->markers == MARKERS_PER_MOVE)) {
        give_up(worker, fence);
    } else if (fence->due <= worker->now) {
        send_marker(worker, fence->qp, &way);
        fence->due = worker->now + marker_timeout(worker, fence, &way);
        fence->markers++;
    }
}

static struct rte_mbuf *take_first(struct fences *fences, struct fence *fence)
{
    struct rte_mbuf *frame = fence->head;

    fence->head = meta_of(frame)->next;
    WRITE_ONCE(fences->frames, fences->frames - 1);
    return frame;
}

static bool route_unfenced(struct arrival *arrival, struct rte_mbuf *frame)
{
    struct worker *worker = arrival->worker;
    const struct frame_meta *meta = meta_of(frame);
    struct qp *qp = frame_qp(frame);
    struct fence *fence = &worker->paths->fences.each[qp->path.fence - 1];

    /* Its silence, and so its ageing, starts only now. */
    WRITE_ONCE(qp->last_seen, worker->now);
    qp->expiring = qp->path.flushed = false;
    if (fence->way_out && fence->generation == worker->qp_generation && --qp->review_in)
        return route_via(arrival, frame, frame_data(frame), meta->l3, meta->ip_version,
                         fence->way_out);

    arrival->unfenced = true;
    if (!route_look_up(arrival, frame) ||
        (arrival->placement_count && !route_place(arrival, &frame, 1)))
        return false;

    struct ip_address destination = route_destination(frame);
    const struct route *route =
        fib_lookup(worker->tables->fib, destination.version, destination.bytes);
    arrival->placement_count = 0;
    fence->way_out =
        meta->egress == EGRESS_HELD ? NULL : route_live_member(worker->tables, route, qp->hop_id);
    fence->leaf = far_leaves_lookup(&worker->paths->leaves, &destination);
    fence->generation = worker->qp_generation;
    return true;
}

/* What the QP's path could take at once, and stay well short of being marked. */
static uint64_t idle_room(const struct worker *worker, const struct fence *fence)
{
    const struct qp *qp = fence->qp;
    unsigned port = qp->egress, priority = qp_key_priority(qp->key);

    if (port == QP_NO_EGRESS)
        return UINT64_MAX;

    const struct far_path *far = leaf_path(fence->leaf, qp->hop_id);
    uint64_t queued = READ_ONCE(worker->sw->ports[port].queues[priority].bytes) +
                      (far ? bytes_in(far->delay, far->last_link_bps) : 0);
    return sub_floor(worker->tables->config->ports[port].priorities[priority].ecn.min_bytes /
                         ROOM_DIVISOR,
                     queued);
}

/*
 * One leaves for each that comes, so the QP is only delayed. More do while its path is idle, and
 * when none come they leave at half the speed of their port.
 */
static void let_frames_go(struct worker *worker, struct fence *fence, unsigned *budget)
{
    const struct tables *tables = worker->tables;
    uint64_t room = idle_room(worker, fence);
    tick_t now = worker->now;

    fence->due = max_u64(fence->due, sub_floor(now, tables->config->stall));
    for (; fence->head && fence->open && (room || fence->owed || fence->due <= now); --*budget) {
        uint32_t bytes = wire_bytes(fence->head->pkt_len);

        if (!*budget || (worker->handoffs && !handoff_room(worker))) {
            fence->due = *budget ? now + RING_RETRY : now;
            return;
        }
        fence->due = min_u64(fence->due, now) +
                     pace_ticks(tables->profile->ports[meta_of(fence->head)->ingress].wire_pace,
                                2 * (uint64_t)bytes);
        room = sub_floor(room, bytes);
        fence->owed -= fence->owed > 0;
        neigh_queue_let_go(worker, take_first(&worker->paths->fences, fence), route_unfenced);
    }
}

void fences_serve(struct worker *worker)
{
    struct fences *fences = &worker->paths->fences;
    unsigned budget = FRAMES_PER_POLL;
    tick_t due = worker->paths->reservations.used ? reservations_serve(worker) : TICK_NEVER;

    FOR_EACH_BIT (slot, fences->used) {
        struct fence *fence = &fences->each[slot];

        if (fence->open)
            let_frames_go(worker, fence, &budget);
        if (!fence->open)
            await_echo(worker, fence);
        if (fence->open && !fence->head) {
            WRITE_ONCE(fence->qp->path.fence, 0);
            fences->used &= ~(UINT64_C(1) << slot);
        } else {
            due = min_u64(due, fence->due);
        }
    }
    worker->fences_at = max_u64(due, worker->now);
}

/*
 * Last markers are repeated at most as often as their leaf may be probed. Otherwise the echoes for
 * many QPs could fill a slow link, come late, and so be asked for ever more.
 */
static bool may_repeat(const struct worker *worker, struct far_leaf *leaf)
{
    tick_t paid_until = max_u64(leaf->repeats_paid_until,
                                sub_floor(worker->now, worker->tables->config->qps.ageing));

    if (paid_until > worker->now)
        return false;
    leaf->repeats_paid_until = paid_until + leaf->interval;
    return true;
}

bool qp_may_expire(struct worker *worker, struct qp *qp)
{
    if (qp->path.fence || qp->path.reservation)
        return false;

    /* A switch that has never sought a path does not start for this. */
    bool seeks =
        worker->paths->leaves.sought ||
        (qp->path.reason != PATH_NO_CHOICE && tables_policy(worker->tables, POLICY_PATH)->probes);
    if (qp->path.flushed || !qp->path.noted || !seeks)
        return true;

    /*
     * In transit it outlasts its leaf's entry, whose markers keep it alive unless we pause them.
     * They may also be held up or lost, so where it had a choice it then sends its own.
     */
    if (qp->path.in_transit) {
        if (worker->rxqs[qp->path.ingress]->pausing >> qp_key_priority(qp->key) & 1)
            qp->path.moved_at = worker->now;
        if (worker->now - max_u64(qp->last_seen, qp->path.moved_at) <
            2 * worker->tables->config->qps.ageing)
            return false;
        if (qp->path.reason == PATH_NO_CHOICE)
            return true;
    }

    struct qp_route way = way_of(worker, qp);
    if (!way.hop || way.hop->vlan || way.dead || way.hopeless)
        return true;
    if (way.leaf && !uplink_is_paused(worker, way.hop->port, way.flow_hdr.priority) &&
        (!qp->path.marker || may_repeat(worker, way.leaf))) {
        if (!qp->path.marker)
            new_marker_number(worker, qp);
        send_marker(worker, qp, &way);
    }
    return false;
}

void fences_release(struct worker *worker)
{
    struct fences *fences = &worker->paths->fences;

    FOR_EACH_BIT (slot, fences->used)
        while (fences->each[slot].head)
            worker_free(worker, take_first(fences, &fences->each[slot]));
}
