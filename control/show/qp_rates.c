#include "control/show/qp_rates.h"

#include <assert.h>
#include <stdlib.h>

#include "dataplane/stats/qps.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"

#define ENTRIES_PER_STEP 8192

int qp_rates_create(const struct sw *sw, struct qp_rates **rates, struct error *error)
{
    struct qp_rates *made = calloc(1, sizeof(*made));

    if (!made)
        return error_no_memory(error);
    made->sw = sw;
    made->queues = calloc(sw_port_capacity(sw) + 1, sizeof(*made->queues));

    bool whole = made->queues;
    for (unsigned worker = 0; worker < sw_worker_count(sw); worker++) {
        made->qps[worker] =
            calloc(qp_table_stats_read(sw, worker).capacity, sizeof(struct qp_rate));
        whole = whole && made->qps[worker];
    }
    if (!whole) {
        qp_rates_free(made);
        return error_no_memory(error);
    }
    *rates = made;
    return 0;
}

void qp_rates_free(struct qp_rates *rates)
{
    if (!rates)
        return;
    for (unsigned worker = 0; worker < MAX_WORKERS; worker++)
        free(rates->qps[worker]);
    free(rates->queues);
    free(rates);
}

static uint64_t identity_of(const struct qp_view *qp)
{
    uint64_t hash = qp_key_rest(qp->number, qp->priority, qp->source.version, qp->vlan);

    hash = mix_bytes(mix64(hash), qp->source.bytes, sizeof(qp->source.bytes));
    hash = mix_bytes(hash, qp->destination.bytes, sizeof(qp->destination.bytes));
    return hash | 1;
}

static double per_second(uint64_t count, tick_t window)
{
    return (double)count * TICKS_PER_S / (double)window;
}

static void update_qp_rate(struct qp_rates *rates, struct qp_cursor cursor, tick_t now)
{
    struct qp_rate *rate = &rates->qps[cursor.worker][cursor.entry];
    tick_t cleared_at = qp_table_stats_read(rates->sw, cursor.worker).cleared_at;
    struct qp_view qp;

    if (cursor.entry >= rates->seen[cursor.worker]) {
        rates->seen[cursor.worker] = cursor.entry + 1;
        rate->at = rates->at;
    }
    if (!qp_stats_read(rates->sw, cursor, &qp)) {
        *rate = (struct qp_rate){.at = now};
        return;
    }

    /* A new or cleared QP's counters have all accrued since the last update. */
    uint64_t identity = identity_of(&qp);
    if (identity != rate->identity || cleared_at > rate->at || qp.bytes < rate->bytes)
        *rate = (struct qp_rate){.identity = identity, .at = max_u64(rate->at, cleared_at)};
    rate->worker = (uint8_t)cursor.worker;
    rate->entry = cursor.entry;
    rate->last_seen = qp.last_seen;
    rate->ingress = (uint8_t)qp.ingress;
    rate->egress = (uint16_t)qp.egress;
    rate->priority = (uint8_t)qp.priority;

    tick_t window = sub_floor(now, rate->at);
    if (window < QP_RATES_MIN_WINDOW)
        return;
    rate->bps = (float)per_second(8 * (qp.bytes - rate->bytes), window);
    rate->marks_per_s = (float)per_second(sub_floor(qp.marks, rate->marks), window);
    rate->bytes = qp.bytes;
    rate->marks = qp.marks;
    rate->at = now;
}

static double share_of(tick_t part, tick_t window)
{
    return (double)min_u64(part, window) / (double)window;
}

static void update_queue_rate(struct qp_rates *rates, unsigned port, unsigned priority, tick_t now)
{
    struct queue_stats queue = queue_stats_read(rates->sw, port, priority, now);
    struct queue_rate *rate = &rates->queues[port][priority];
    tick_t window = max_u64(sub_floor(now, max_u64(rates->at, queue.cleared_at)), 1);
    struct queue_sample last = queue.cleared_at > rates->at ? (struct queue_sample){0} : rate->last;
    struct queue_sample sample = {queue.counters.bytes, queue.byte_ticks, queue.obeyed.elapsed,
                                  queue.imposed.elapsed};
    double area = sample.byte_ticks - last.byte_ticks;

    *rate = (struct queue_rate){
        .bps = per_second(8 * sub_floor(sample.bytes, last.bytes), window),
        .mean_bytes = area > 0 ? area / (double)window : 0,
        .paused_share = share_of(sub_floor(sample.paused, last.paused), window),
        .pausing_share = share_of(sub_floor(sample.pausing, last.pausing), window),
        .last = sample,
    };
    rates->window = window;
}

bool qp_rates_update(struct qp_rates *rates, struct qp_cursor *cursor, tick_t now)
{
    for (unsigned step = 0; qp_cursor_find(rates->sw, cursor); step++, cursor->entry++) {
        if (step == ENTRIES_PER_STEP)
            return false;
        update_qp_rate(rates, *cursor, now);
    }
    if (sub_floor(now, rates->at) < QP_RATES_MIN_WINDOW)
        return true;
    for (unsigned port = 0; port < sw_port_count(rates->sw); port++)
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            update_queue_rate(rates, port, priority, now);
    rates->at = now;
    return true;
}

void qp_rates_visit(const struct qp_rates *rates,
                    void (*visit)(void *context, const struct qp_rate *qp), void *context)
{
    for (unsigned worker = 0; worker < sw_worker_count(rates->sw); worker++)
        for (uint32_t entry = 0; entry < rates->seen[worker]; entry++)
            if (rates->qps[worker][entry].identity)
                visit(context, &rates->qps[worker][entry]);
}

bool qp_rates_read(const struct qp_rates *rates, const struct qp_rate *rate, struct qp_view *view)
{
    return qp_stats_read(rates->sw, (struct qp_cursor){rate->worker, rate->entry}, view) &&
           identity_of(view) == rate->identity;
}

static bool outranks(const struct qp_rate *qp, const struct qp_rate *other)
{
    return qp->bps != other->bps ? qp->bps > other->bps : qp->bytes > other->bytes;
}

void qp_ranking_offer(struct qp_ranking *ranking, unsigned most, const struct qp_rate *qp)
{
    unsigned at = ranking->count;

    assert(most <= QP_RANKING_MAX && ranking->count <= most);
    ranking->offered++;
    for (; at && outranks(qp, ranking->best[at - 1]); at--)
        if (at < most)
            ranking->best[at] = ranking->best[at - 1];
    if (at < most) {
        ranking->best[at] = qp;
        ranking->count += ranking->count < most;
    }
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    return qp_rates_create(loop->sw, state, error);
}

static void stop_job(void *state)
{
    qp_rates_free(*(struct qp_rates **)state);
}

static const struct control_job qp_rates_job = {
    .order = 230,
    .state_bytes = sizeof(struct qp_rates *),
    .start = start_job,
    .stop = stop_job,
};
CONTROL_JOB_REGISTER(qp_rates_job);

struct qp_rates *qp_rates_of(const struct control_loop *loop)
{
    return *(struct qp_rates **)control_loop_state(loop, &qp_rates_job);
}
