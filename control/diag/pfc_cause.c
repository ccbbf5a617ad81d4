#include "control/diag/pfc_cause.h"

#include "dataplane/stats/buffer.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"
#include <math.h>

#define MIN_PAUSE_SHARE 0.1
#define FULL_SHARE 0.8 /* of a port's speed, in frames' own bytes */
#define MIN_LENGTH_DIVISOR 16

/* How long before a pause began its frames may have come, if their queue has drained since. */
#define FILLING_TIME (100 * TICKS_PER_MS)

struct pfc_cause_search {
    const struct qp_rates *rates;
    const struct sw *sw;
    const struct watchdog *watchdog;
    unsigned port, priority;
    struct pfc_causes *causes;
    struct portset holding; /* egress ports whose queues may hold frames of QPs from `port` */
    struct portset reached; /* those to which such QPs have sent while it was pausing */
};

static const struct queue_rate *rate_of(const struct pfc_cause_search *search, unsigned port)
{
    return &search->rates->queues[port][search->priority];
}

static struct queue_stats queue_of(const struct pfc_cause_search *search, unsigned port)
{
    return queue_stats_read(search->sw, port, search->priority, search->rates->at);
}

/*
 * The larger of the current and the mean length, since an oscillating queue may be empty at this
 * instant.
 */
static double length_of(const struct pfc_cause_search *search, unsigned port)
{
    return fmax((double)queue_of(search, port).bytes, rate_of(search, port)->mean_bytes);
}

/* Whether the queue drains so slowly that frames from before the rate window may still be in it. */
static bool is_stuck(const struct pfc_cause_search *search, unsigned port)
{
    return rate_of(search, port)->bps / 8 * (double)search->rates->window / TICKS_PER_S <
           length_of(search, port);
}

static void add_load(struct ingress_load *sender, const struct qp_rate *qp)
{
    sender->qps++;
    sender->bps += qp->bps;
}

static bool has_egress(const struct pfc_cause_search *search, const struct qp_rate *qp)
{
    return qp->priority == search->priority && qp->egress < sw_port_count(search->sw);
}

/* Whether the QP has sent since the oldest frame that this port's queue may hold came. */
static bool has_sent_since_queued(const struct pfc_cause_search *search, const struct qp_rate *qp,
                                  unsigned port)
{
    return qp->bps > 0 ||
           qp->last_seen >= search->watchdog->storms[port][search->priority].queued_since;
}

/* The pauses' total is counted back from the last one's end, so this allows for all of them. */
static bool has_sent_during_pauses(const struct pfc_cause_search *search, const struct qp_rate *qp)
{
    const struct pause_stats pauses = queue_of(search, search->port).imposed;

    return qp->last_seen + pauses.total + FILLING_TIME >= pauses.until;
}

static bool may_be_queued(const struct pfc_cause_search *search, const struct qp_rate *qp)
{
    return qp->bps > 0 ||
           (is_stuck(search, qp->egress) && has_sent_since_queued(search, qp, qp->egress));
}

static void trace_qp(void *context, const struct qp_rate *qp)
{
    struct pfc_cause_search *search = context;

    if (!has_egress(search, qp) || qp->ingress != search->port)
        return;
    if (may_be_queued(search, qp))
        portset_add(&search->holding, qp->egress);
    if (has_sent_during_pauses(search, qp))
        portset_add(&search->reached, qp->egress);
}

static void attribute_qp(void *context, const struct qp_rate *qp)
{
    const struct pfc_cause_search *search = context;
    struct pfc_causes *causes = search->causes;

    if (!has_egress(search, qp))
        return;
    for (struct congested_queue *queue = causes->queues; queue < causes->queues + causes->count;
         queue++) {
        if (queue->port != qp->egress)
            continue;
        if (queue->cause == PFC_CAUSE_DRAINED ? has_sent_during_pauses(search, qp)
                                              : may_be_queued(search, qp)) {
            add_load(&queue->senders[qp->ingress], qp);
            qp_ranking_offer(&queue->qps, PFC_CAUSES_MAX_QPS, qp);
        }
        return;
    }
    if (qp->ingress == search->port && causes->count && !causes->more &&
        causes->queues->cause != PFC_CAUSE_DRAINED &&
        has_sent_since_queued(search, qp, causes->queues->port))
        qp_ranking_offer(&causes->victims, PFC_CAUSES_MAX_QPS, qp);
}

static enum pfc_cause classify_queue(const struct pfc_cause_search *search,
                                     const struct congested_queue *queue)
{
    const struct tables *tables = sw_tables(search->sw);
    const struct queue_rate *rate = rate_of(search, queue->port);
    double speed = (double)tables->profile->ports[queue->port].speed_bps, all = 0, ingress_bps = 0;

    if (tables->config->ports[queue->port].blocked)
        return PFC_CAUSE_BLOCKED;
    /* A storm lasts while any XOFF comes, but a queue that moves by itself is only being paused. */
    if (search->watchdog->storms[queue->port][search->priority].active &&
        (rate->bps <= 0 || tables->config->watchdog.action != STORM_ALERT))
        return PFC_CAUSE_STORM;
    if (rate->paused_share >= MIN_PAUSE_SHARE)
        return PFC_CAUSE_PAUSED;
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        all += search->rates->queues[queue->port][priority].bps;
    for (unsigned port = 0; port < sw_port_count(search->sw); port++) {
        uint64_t port_bps = tables->profile->ports[port].speed_bps;

        if (queue->senders[port].bps > 0)
            ingress_bps += port_bps ? (double)port_bps : INFINITY;
    }
    if (speed > 0 && rate->bps > 0 && (ingress_bps > speed || rate->bps >= FULL_SHARE * speed))
        return PFC_CAUSE_OVERSUBSCRIBED;
    return speed > 0 && all >= FULL_SHARE * speed ? PFC_CAUSE_OTHER_PRIORITIES : PFC_CAUSE_DEVICE;
}

/*
 * Adds the longest queues to the causes. A queue must exceed 1/MIN_LENGTH_DIVISOR of the longest
 * queue and of `held`, the ingress port's bytes. Returns whether there is any cause.
 */
static bool take_longest(struct pfc_cause_search *search, double *lengths, double held,
                         enum pfc_cause cause)
{
    struct pfc_causes *causes = search->causes;

    for (double least = held / MIN_LENGTH_DIVISOR;;) {
        unsigned longest = 0;

        for (unsigned port = 1; port < sw_port_count(search->sw); port++)
            longest = lengths[port] > lengths[longest] ? port : longest;
        if (lengths[longest] <= least)
            return causes->count;
        least = fmax(least, lengths[longest] / MIN_LENGTH_DIVISOR);
        lengths[longest] = 0;
        if (causes->count == PFC_CAUSES_MAX_QUEUES)
            causes->more++;
        else
            causes->queues[causes->count++] = (struct congested_queue){
                .port = longest,
                .cause = cause,
                .traced = portset_has(
                    cause == PFC_CAUSE_DRAINED ? &search->reached : &search->holding, longest)};
    }
}

static void find_queues(struct pfc_cause_search *search)
{
    const struct sw *sw = search->sw;
    struct pg_stats pg = pg_stats_read(sw, search->port, search->priority);
    double cell = sw_tables(sw)->profile->cell_bytes, lengths[MAX_PORTS] = {0};
    bool pausing = queue_of(search, search->port).pausing;
    double held = cell * (pg.held[CELLS].shared + pg.held[CELLS].headroom);

    if (pausing || rate_of(search, search->port)->pausing_share > 0) {
        for (unsigned port = 0; port < sw_port_count(sw); port++)
            if (portset_has(&search->holding, port))
                lengths[port] = length_of(search, port);
        if (take_longest(search, lengths, held, PFC_CAUSES))
            return;

        /*
         * Frames that are not RoCE, or that found the QP table full, have no QP that leads to their
         * queue.
         */
        for (unsigned port = 0; port < sw_port_count(sw); port++)
            lengths[port] = held > 0 ? length_of(search, port) : 0;
        if (take_longest(search, lengths, held, PFC_CAUSES) || pausing)
            return;
    }
    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        uint64_t peak = queue_of(search, port).counters.peak_bytes;

        lengths[port] = portset_has(&search->reached, port) ? (double)peak : 0;
    }
    take_longest(search, lengths, cell * pg.shared_peak_cells, PFC_CAUSE_DRAINED);
}

static void classify_queues(struct pfc_cause_search *search)
{
    struct pfc_causes *causes = search->causes;

    qp_rates_visit(search->rates, attribute_qp, search);
    for (unsigned n = 0; n < causes->count; n++)
        if (causes->queues[n].cause != PFC_CAUSE_DRAINED)
            causes->queues[n].cause = classify_queue(search, &causes->queues[n]);
}

void pfc_causes_of_pausing(const struct qp_rates *rates, const struct watchdog *watchdog,
                           unsigned port, unsigned priority, struct pfc_causes *causes)
{
    struct pfc_cause_search search = {rates, rates->sw, watchdog, port, priority, .causes = causes};

    *causes = (struct pfc_causes){0};
    qp_rates_visit(rates, trace_qp, &search);
    find_queues(&search);
    classify_queues(&search);
}

void pfc_causes_of_queue(const struct qp_rates *rates, const struct watchdog *watchdog,
                         unsigned port, unsigned priority, struct pfc_causes *causes)
{
    struct pfc_cause_search search = {rates,   rates->sw, watchdog,
                                      NO_PORT, priority,  .causes = causes};

    *causes = (struct pfc_causes){.count = 1, .queues = {{.port = port, .traced = true}}};
    classify_queues(&search);
}
