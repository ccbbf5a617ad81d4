/*
 * The path selection stage: fills a placement for each QP, calls the policy, and applies its
 * answer.
 */
#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/paths/qp_path.h"
#include "dataplane/paths/untracked.h"
#include "dataplane/pipeline/stages.h"
#include "dataplane/plan/follow.h"
#include "dataplane/plan/grant.h"

#define ACKNOWLEDGEMENT_BYTES 100 /* a QP with a smaller mean frame carries only ACKs */
#define RETH_LENGTH 12
#define RETH_BYTES 16
#define OPCODE_WRITE_FIRST 0x06
#define REVIEW_BYTES 32768
#define SHORT_FRAME_BYTES 1024
#define SHORT_REVIEW_FRAMES 1024
#define REVIEW_TO_MOVE_FRAMES 16 /* review interval while a required move is pending */
#define MOST_SKIPS 15
/* No review is skipped before a QP has sent this much, so short transfers are planned promptly. */
#define SKIPPING_QP_BYTES (128 << 20)
#define SKIPPED_REVIEW_FRAMES 64 /* reviews that are further apart cost little */

static bool is_unfinished(unsigned opcode)
{
    /* A bit for each operation that is the first or a middle frame of its message. */
    const uint32_t unfinished =
        1 << 0x00 | 1 << 0x01 | 1 << 0x06 | 1 << 0x07 | 1 << 0x0d | 1 << 0x0e;

    return opcode != OPCODE_CNP && unfinished >> (opcode & ~OPCODE_TRANSPORT_MASK) & 1;
}

/*
 * Returns the length in frames of the WRITE that this frame starts; 1 if it ends a message; else 0.
 */
static uint32_t announced_frames(const struct rte_mbuf *frame, const struct headers *headers)
{
    const uint32_t reth = headers->l4 + UDP_BYTES + BTH_BYTES, payload = reth + RETH_BYTES;
    const uint8_t *data = frame_data(frame);
    unsigned opcode = data[headers->l4 + UDP_BYTES + BTH_OPCODE];
    uint64_t bytes = sub_floor((uint64_t)headers->l3 + headers->ip_bytes, payload + ICRC_BYTES);

    if (!is_unfinished(opcode))
        return 1;
    if ((opcode & ~OPCODE_UC) != OPCODE_WRITE_FIRST || frame->data_len < payload || !bytes)
        return 0;
    return (uint32_t)div_round_up(load_be32(data + reth + RETH_LENGTH), bytes);
}

/* Sets what the QP has sent since its last review, and what is left of its message. */
static void measure_progress(struct placement *placement, const struct rte_mbuf *frame,
                             const struct headers *headers, tick_t now)
{
    struct qp *qp = placement->qp;
    uint32_t passed = qp->path.review_interval - qp->review_in,
             announced = announced_frames(frame, headers);

    placement->ends_write = announced == 1 && qp->path.frames_left > 1;
    qp->path.frames_left =
        announced ? announced : (uint32_t)sub_floor(qp->path.frames_left, passed);
    placement->frame_bytes = frame->pkt_len;
    placement->message_bytes = (uint64_t)qp->path.frames_left * wire_bytes(frame->pkt_len);
    placement->starts_message = announced > 1;
    placement->since_bytes = (uint64_t)passed * wire_bytes(frame->pkt_len);
    placement->since_ticks = now - qp->path.reviewed_at;
    qp->path.reviewed_at = now;
}

/* It keeps the QP's progress as measure_progress does, so that the next review finds the same. */
NOINLINE bool review_can_wait(const struct rx_burst *burst, const struct rx_frame *frame)
{
    struct qp *qp = frame->qp;
    struct qp_path *path = &qp->path;
    const uint32_t interval = path->review_interval;
    const bool is_near_end = path->frames_left > 1 &&
                             (path->frames_left <= 2 * interval || !is_unfinished(frame->opcode));

    if (!path->skips_left || is_near_end || (frame->opcode & ~OPCODE_UC) == OPCODE_WRITE_FIRST ||
        !plan_skip_review(burst->worker, qp))
        return false;
    path->skips_left--;
    path->frames_left = (uint32_t)sub_floor(path->frames_left, interval);
    path->reviewed_at = burst->worker->now;
    qp->review_in = interval;
    return true;
}

/*
 * Sets placement->leaf. Under a policy that does not probe, it searches only when order depends on
 * the far leaf. False while a search is under way that may yet succeed.
 */
static bool find_leaf(struct worker *worker, struct placement *placement,
                      const struct flow_hdr *flow_hdr, bool has_data)
{
    const struct tables *tables = worker->tables;
    const struct hop *current = placement->current;
    bool must_move = current && (hop_is_drained(tables, current) ||
                                 (placement->pinned && placement->pinned != current));
    bool no_leaf = true;

    if (must_move || tables_policy(tables, POLICY_PATH)->probes)
        placement->leaf =
            far_leaves_find(worker, placement->route, flow_hdr, placement->in_transit, &no_leaf);
    if (placement->leaf && (must_move || has_data))
        far_leaves_use(worker, placement->leaf, flow_hdr, placement->in_transit,
                       !current || (placement->starts_message && !placement->was_booked));
    placement->round_trip = placement->leaf ? placement->leaf->round_trip : 0;
    return placement->leaf || no_leaf;
}

static void fill_placement(const struct rx_burst *burst, const struct rx_frame *frame,
                           struct placement *placement)
{
    const struct tables *tables = burst->tables;
    const struct route *route = frame->route;
    struct worker *worker = burst->worker;
    struct qp *qp = frame->qp;
    const uint8_t *data = frame->data;
    const struct headers headers = frame_headers(frame->mbuf);
    const struct flow_hdr flow_hdr = qp_save_flow(worker, frame->mbuf, &headers);
    uint64_t flow_hash = flow_hash_of(worker->sw->hash_seed, data, &headers);

    *placement = (struct placement){
        .qp = qp,
        .route = route,
        .flow_hash = flow_hash,
        .priority = flow_hdr.priority,
        .ingress_bps = tables->profile->ports[burst->port].wire_bps,
        .in_transit = qp->path.in_transit,
        .current = route_live_member(tables, route, qp->hop_id),
        .moves = qp->path.moves,
        .settled_ticks = worker->now - qp->path.moved_at,
        .failed_moves = qp->path.failures,
        .sent_bytes = qp->bytes,
        .was_booked = qp->path.was_booked,
        .pinned = pinned_hop(tables, route, &flow_hdr),
    };
    measure_progress(placement, frame->mbuf, &headers, worker->now);

    const struct policy *policy = tables_policy(tables, POLICY_PATH);
    const bool has_only_acks = qp->bytes < ACKNOWLEDGEMENT_BYTES * qp->frames;
    const bool is_planned = READ_ONCE(worker->sw->reservations->active_count) && !policy->unordered;

    bool search_done = find_leaf(worker, placement, &flow_hdr,
                                 opcode_carries_data(data[headers.l4 + UDP_BYTES + BTH_OPCODE]));
    if (!qp->hop_id && worker->overflow_until &&
        (placement->current = untracked_earlier_hop(worker, route, frame->mbuf)))
        qp_take_path(qp, placement->current, PATH_HASHED);
    if (placement->current &&
        path_state_of(tables, placement->leaf, placement->current) == PATH_STATE_DEAD)
        placement->current = NULL;
    placement->likely_leaf = placement->leaf || placement->current || search_done
                                 ? placement->leaf
                                 : far_leaves_guess(&worker->paths->leaves, &flow_hdr.destination);
    if (is_planned && !has_only_acks)
        plan_describe(worker, placement);
    if (is_planned && has_only_acks && !placement->in_transit)
        placement->way_back = grant_return_hop(worker, route, &flow_hdr);
    placement->may_book =
        (placement->leaf || !search_done) && !placement->in_transit && !placement->pinned;
    placement->may_move =
        placement->leaf && placement->current && burst->source != RX_FROM_NEIGH_QUEUE;
    placement->hop = placement->current ? placement->current
                                        : route_hashed_hop(tables, route, flow_hash, AVOID_DRAINED);
}

/* Returns the policy's choice, unless a pin, a drain or a failed path overrides it. */
static const struct hop *validate_choice(const struct policy_call *call,
                                         const struct placement *placement,
                                         enum path_reason *reason)
{
    const struct tables *tables = call->tables;
    const struct hop *hop =
        placement->hop ? route_live_member(tables, placement->route, placement->hop->id) : NULL;
    enum path_state least = best_path_state(tables, placement);

    if (placement->pinned && path_state_of(tables, placement->leaf, placement->pinned) == least) {
        *reason = PATH_PINNED;
        return placement->pinned;
    }
    if (placement->current && path_state_of(tables, placement->leaf, placement->current) != least)
        *reason = PATH_DRAINED;
    if (hop && path_state_of(tables, placement->leaf, hop) == least)
        return hop;

    struct path_view views[MAX_NEXT_HOPS];
    unsigned count = path_views(call, placement, views);
    return count ? views[placement->flow_hash % count].hop : placement->route->members[0].hop;
}

/* A QP that is leaving a failed path, or is pinned, has no reservation. */
static bool follows_plan(const struct policy_call *call, const struct placement *placement,
                         enum path_reason reason)
{
    if ((!placement->current && placement->qp->hop_id) || placement->pinned ||
        reason == PATH_DRAINED)
        return false;
    if (placement->in_transit)
        return placement->booked && tables_policy(call->tables, POLICY_PATH)->probes;
    return placement->may_book && (placement->book || placement->planned);
}

/* By its mean frame, since this one may be a marker. A young QP's mean says little. */
static uint64_t transit_review_frames(const struct qp *qp)
{
    const uint64_t mean_bytes = qp->bytes / max_u64(qp->frames, 1);

    return mean_bytes < SHORT_FRAME_BYTES ? min_u64(qp->frames + 1, SHORT_REVIEW_FRAMES)
                                          : 1 + REVIEW_BYTES / mean_bytes;
}

static void apply_answer(const struct policy_call *call, const struct placement *placement,
                         const struct policy *policy, enum rx_source source)
{
    struct worker *worker = call->worker;
    struct qp *qp = placement->qp;
    enum path_reason reason = !placement->current   ? PATH_PLACED
                              : placement->way_back ? PATH_BOOKED
                                                    : PATH_CONGESTED;
    const struct hop *hop = validate_choice(call, placement, &reason);
    uint64_t review_in = placement->review_frames ? placement->review_frames : UINT32_MAX;

    if (!placement->current && qp->hop_id && qp->hop_id != hop->id) {
        STAT_ADD(worker->counters.forced_moves, 1);
        reason = route_live_member(call->tables, placement->route, qp->hop_id) ? PATH_DEAD
                                                                               : PATH_WITHDRAWN;
    }
    if (follows_plan(call, placement, reason)) {
        const struct plan_answer answer = plan_follow(worker, placement, hop);

        hop = answer.hop;
        reason = answer.reason ? answer.reason : reason;
        if (answer.holds && source != RX_FROM_NEIGH_QUEUE)
            fence_await_grant(worker, qp, hop, reason);
    }
    if (placement->in_transit && policy->probes) /* its reservation is not the policy's */
        review_in = min_u64(review_in, transit_review_frames(qp));

    const bool is_kept = hop == placement->current;
    if (placement->current && !is_kept && !policy->unordered) {
        if (reason != PATH_CONGESTED)
            review_in = min_u64(review_in,
                                (uint64_t)REVIEW_TO_MOVE_FRAMES << min_u64(qp->path.failures, 8));
        if (placement->may_move)
            fence_start(worker, qp, hop, reason);
        hop = placement->current;
    }
    qp->path.is_booked = placement->booked;
    qp->path.skips_left = placement->is_steady && is_kept && qp->bytes >= SKIPPING_QP_BYTES &&
                                  review_in <= SKIPPED_REVIEW_FRAMES && !placement->ends_write
                              ? MOST_SKIPS
                              : 0;
    qp_take_path(qp, hop, reason);
    qp->review_in = qp->path.review_interval = (uint32_t)review_in;
    qp->placing = false;
    /* If a new move starts while a fence drains, this frame still takes the old path. */
    qp->hop = qp->path.fence && source == RX_FROM_PORT ? NULL : hop;
}

/* A QP is reviewed once in a burst. Its later frames there count towards its next review. */
static void count_towards_review(struct qp *qp)
{
    if (qp->review_in > 1)
        qp->review_in--;
    else
        qp->path.review_interval++;
}

void select_burst(struct rx_burst *burst)
{
    const struct policy *policy = tables_policy(burst->tables, POLICY_PATH);
    const struct policy_call call = policy_call_for(burst->worker, POLICY_PATH);
    const bool has_waited = burst->source != RX_FROM_PORT;
    struct placement placements[BURST];
    unsigned count = 0;

    FOR_EACH_BIT (i, burst->needs_path)
        if (burst->frames[i].route)
            fill_placement(burst, &burst->frames[i], &placements[count++]);
    burst->worker->paths->has_had_choice = true;

    policy->place(&call, placements, count);
    for (unsigned i = 0; i < count; i++)
        apply_answer(&call, &placements[i], policy, burst->source);

    FOR_EACH_BIT (i, burst->needs_path) {
        struct rx_frame *frame = &burst->frames[i];
        struct qp *qp = frame->qp;

        if (!frame->route && qp->path.only_cnps) {
            const struct headers headers = frame_headers(frame->mbuf);

            qp_save_flow(burst->worker, frame->mbuf, &headers);
        }
        if (!qp->hop) {
            rx_leave(burst, frame, VERDICT_WAIT_FENCE);
            continue;
        }
        if (!frame->route)
            count_towards_review(qp);
        frame->hop = qp->hop;
        if (has_waited) /* others may wait behind it, which new frames must not overtake */
            qp->hop = NULL;
    }
}
