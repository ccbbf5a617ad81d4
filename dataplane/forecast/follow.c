/*
 * Places QPs on the paths of the forecasts' plan. The plan is only a hint: a QP that finds a long
 * queue on its planned path goes off plan, and the policy then places it. Moves on and off the plan
 * are fenced.
 */
#include <math.h>

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/paths.h"
#include "dataplane/pipeline/rx_burst.h"

#define REVIEW_BYTES 32768
#define SHORT_REVIEW_FRAMES 1024
#define LEAST_QUEUE_BYTES 65536
#define MOST_QUEUE_BYTES 262144
#define SETTLING_ROUND_TRIPS 4 /* after a move, while other QPs may still be leaving the path */
#define MOST_DEVIATIONS 2      /* for one QP, in one edition of the plan */
#define IDLE_DIVISOR 64        /* a QP under 1/64 of its port's speed counts as idle */
#define TCP_OFFSET 12

static const struct pair_entry *pair_of(const struct forecast_table *forecast_table,
                                        const struct qp *qp)
{
    const struct pair_entry *pair = forecast_table_pair(forecast_table, qp->key.addresses,
                                                        (uint32_t)qp->key.rest & BTH_24_BITS);

    return pair->hop_id ? pair : forecast_table_pair(forecast_table, qp->key.addresses, 0);
}

static bool is_congested(const struct policy_call *call, const struct placement *placement)
{
    const struct hop *hop = placement->current;
    const struct far_path *far = leaf_path(placement->leaf, hop->id);
    const struct ramp *ecn =
        &call->tables->config->ports[hop->port].priorities[placement->priority].ecn;
    uint64_t bytes = min_u64(max_u64(ecn->min_bytes, LEAST_QUEUE_BYTES), MOST_QUEUE_BYTES);
    tick_t delay = uplink_delay(call->worker, hop->port, placement->priority) +
                   (far ? leaf_delay(placement->leaf, far, call->now) : 0);

    return placement->settled_ticks > SETTLING_ROUND_TRIPS * placement->round_trip &&
           delay > pace_ticks(pace_of(port_bps(&call->tables->profile->ports[hop->port])), bytes) +
                       call->tables->config->stall;
}

static bool was_idle(const struct placement *placement)
{
    return bytes_in(placement->since_ticks, placement->ingress_bps) >
           IDLE_DIVISOR * (placement->since_bytes + placement->frame_bytes);
}

/* Answers the placement from the plan. False if the policy must answer it. */
static bool place_by_plan(const struct policy_call *call, struct placement *placement)
{
    const struct forecast_table *forecast_table = call->tables->forecast_table;
    const struct pair_entry *pair = pair_of(forecast_table, placement->qp);
    const struct hop *hop = pair->hop_id && !placement->in_transit
                                ? route_live_member(call->tables, placement->route, pair->hop_id)
                                : NULL;
    struct qp_path *path = &placement->qp->path;

    if (!hop || path_state_of(call->tables, placement->leaf, hop) != PATH_STATE_UP)
        return false;
    if (path->edition != (uint16_t)forecast_table->edition) {
        path->edition = (uint16_t)forecast_table->edition;
        path->deviations = 0;
        path->off_plan = false;
    }
    if (path->off_plan && path->deviations < MOST_DEVIATIONS && was_idle(placement))
        path->off_plan = false;
    if (!path->off_plan && placement->current == hop && !was_idle(placement) &&
        is_congested(call, placement)) {
        path->off_plan = true;
        path->deviations++;
        STAT_ADD(call->worker->counters.deviations, 1);
    }
    if (path->off_plan ||
        (placement->current && placement->current != hop && !pair->lasting && !was_idle(placement)))
        return false;
    STAT_ADD(call->worker->counters.planned, !placement->current);
    placement->hop = hop;
    placement->planned = true;
    placement->review_frames = placement->frame_bytes < SHORT_REVIEW_FRAMES
                                   ? SHORT_REVIEW_FRAMES
                                   : 1 + REVIEW_BYTES / placement->frame_bytes;
    return true;
}

unsigned forecast_place(const struct policy_call *call, struct placement *placements,
                        unsigned count)
{
    const struct policy *policy = tables_policy(call->tables, POLICY_PATH);

    if (!policy->probes || policy->unordered)
        return count;
    for (unsigned i = count; i-- > 0;) {
        if (place_by_plan(call, &placements[i])) {
            struct placement planned = placements[i];

            placements[i] = placements[--count];
            placements[count] = planned;
        }
    }
    return count;
}

void forecast_add_load(const struct forecast_table *forecast_table,
                       const struct placement *placement, struct path_view *view)
{
    const uint8_t *far =
        placement->leaf ? forecast_table_far_reserved(forecast_table, placement->leaf->id) : NULL;
    unsigned port = view->hop->port;

    view->near.load = fmax(view->near.load, (double)forecast_table->reserved[port] / RESERVED_ONE);
    if (far)
        view->far.load = fmax(view->far.load, (double)far[port] / RESERVED_ONE);
}

static uint64_t payload_of(const struct rte_mbuf *frame)
{
    const uint8_t *data = frame_data(frame);
    struct headers headers;

    if (parse_headers(data, frame->data_len, frame->pkt_len, &headers) != PARSE_OK ||
        !headers.has_ports)
        return 0;

    const uint8_t *l4 = data + headers.l4;
    uint64_t bytes = (uint64_t)headers.l3 + headers.ip_bytes - headers.l4;
    if (headers.roce)
        return opcode_carries_data(l4[UDP_BYTES + BTH_OPCODE])
                   ? bytes - UDP_BYTES - BTH_BYTES - ICRC_BYTES
                   : 0;
    if (headers.protocol == PROTOCOL_TCP && frame->data_len > headers.l4 + TCP_OFFSET)
        return sub_floor(bytes, (uint64_t)(l4[TCP_OFFSET] >> 4) * 4);
    return 0;
}

static void count_pair_bytes(struct pair_counter *counter, uint64_t bytes, tick_t gap, tick_t now)
{
    if (!counter->bytes || now - counter->last_at > gap) {
        for (unsigned i = PAIR_COUNTER_BURSTS - 1; i > 0; i--)
            WRITE_ONCE(counter->began_at[i], counter->began_at[i - 1]);
        WRITE_ONCE(counter->began_at[0], now);
    }
    WRITE_ONCE(counter->last_at, now);
    STAT_ADD(counter->bytes, bytes);
}

void forecast_count_bytes(struct rx_burst *burst)
{
    const struct forecast_table *forecast_table = burst->tables->forecast_table;
    struct worker *worker = burst->worker;

    FOR_EACH_FRAME (frame, burst, VERDICT_ROUTE, VERDICT_WAIT_FENCE) {
        const struct frame_meta *meta = meta_of(frame->mbuf);

        if (!meta->ip_version)
            continue;

        const struct pair_entry *pair = forecast_table_pair(
            forecast_table, address_pair(frame_data(frame->mbuf) + meta->l3, meta->ip_version), 0);
        uint64_t bytes = pair->tally ? payload_of(frame->mbuf) : 0;
        if (bytes)
            count_pair_bytes(&worker->paths->forecast.tallies[pair->tally - 1], bytes, pair->gap,
                             worker->now);
    }
}
