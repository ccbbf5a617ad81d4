#include "tests/rig/overtaking.h"

#include <stdlib.h>

#include "dataplane/l3/nexthop.h"
#include "dataplane/paths/qp_path.h"
#include "tests/rig/outages.h"
#include "tests/rig/witness.h"

enum loss_kind {
    LOSS_FORCED,     /* it was moved with no fence */
    LOSS_FORGOTTEN,  /* its entry aged out with no marker's echo */
    LOSS_UNANSWERED, /* the same, since its path or its far leaf did not answer */
    LOSS_NONE,
};

/* A QP's loss of its path at one switch, without proof that the path was empty. */
struct path_loss {
    struct path_loss *next;
    enum loss_kind kind;
    uint32_t end;
    tick_t at;
};

/* By switch and host: when the switch last took it that the host has no far leaf. */
static tick_t no_leaf_at[MOST_NODES][MOST_NODES];

/* The linker puts the first of each pair in the place of the switch's function. */
__typeof__(far_leaves_find) __wrap_far_leaves_find, __real_far_leaves_find;
__typeof__(qp_take_path) __wrap_qp_take_path, __real_qp_take_path;
__typeof__(qp_table_remove) __wrap_qp_table_remove, __real_qp_table_remove;

static const struct worker *worker_of(const struct qp *qp)
{
    for (uint32_t n = 0;; n++) {
        const struct sw *sw = fabric_nth_switch(n);

        for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++)
            if ((uintptr_t)qp - (uintptr_t)each->qps.entries < each->qps.capacity * sizeof(*qp))
                return each;
    }
}

static void note_loss(const struct worker *worker, const struct qp *qp, enum loss_kind kind)
{
    struct followed_qp *followed = followed_qp_find(qp->key);
    struct path_loss *loss = malloc(sizeof(*loss));

    *loss = (struct path_loss){followed->losses, kind, fabric_port_end(worker->sw, qp->egress),
                               worker->now};
    followed->losses = loss;
}

static void assert_silence_has_cause(const struct worker *worker, const struct ip_address *host)
{
    if (!witness.has_silenced && !outages_have_begun())
        fail_msg("at %.3fus: %s hears nothing from the leaf of %s, though nothing has failed",
                 (double)worker->now / US, sw_config(worker->sw)->name, ip_text(host).text);
}

static tick_t *no_leaf_of(uint32_t end, uint32_t host)
{
    return &no_leaf_at[fabric_end(fabric.network->fabric, end)->node][host];
}

struct far_leaf *__wrap_far_leaves_find(struct worker *worker, const struct route *route,
                                        const struct flow_hdr *flow_hdr, bool in_transit,
                                        bool *no_leaf)
{
    struct far_leaf *leaf = __real_far_leaves_find(worker, route, flow_hdr, in_transit, no_leaf);

    if (*no_leaf) {
        assert_silence_has_cause(worker, &flow_hdr->destination);
        *no_leaf_of(fabric_port_end(worker->sw, 0), fabric_host_at(&flow_hdr->destination)) =
            worker->now;
    }
    return leaf;
}

static bool has_dead_path(const struct worker *worker, const struct qp *qp)
{
    const struct ip_address host = qp_flow_hdr(qp).destination;
    const struct far_path *path =
        leaf_path(far_leaves_lookup(&worker->paths->leaves, &host), qp->hop_id);

    if (path && path->dead)
        assert_silence_has_cause(worker, &host);
    return path && path->dead;
}

void __wrap_qp_take_path(struct qp *qp, const struct hop *hop, enum path_reason reason)
{
    if ((reason == PATH_DEAD || reason == PATH_WITHDRAWN) && qp->hop_id && qp->hop_id != hop->id) {
        const struct worker *worker = worker_of(qp);
        const struct followed_qp *followed = followed_qp_find(qp->key);
        uint32_t end = fabric_port_end(worker->sw, qp->egress);

        if (!outages_withdrew(end, followed->destination, worker->now, worker->now) &&
            !has_dead_path(worker, qp))
            fail_msg("at %.3fus: %s forced QP %u off %s, which has not failed",
                     (double)worker->now / US, sw_config(worker->sw)->name,
                     (unsigned)(qp->key.rest & BTH_24_BITS),
                     fabric_port_name(fabric.network->fabric, end).text);
        note_loss(worker, qp, LOSS_FORCED);
        witness.counts.forced_moves++;
    }
    __real_qp_take_path(qp, hop, reason);
}

void __wrap_qp_table_remove(struct qp_table *qps, struct qp *qp)
{
    if (qp->path.flow_saved && qp->hop_id && !qp->path.flushed) {
        const struct worker *worker = worker_of(qp);
        uint32_t host = followed_qp_find(qp->key)->destination;
        bool no_leaf = *no_leaf_of(fabric_port_end(worker->sw, 0), host) == worker->now;

        note_loss(worker, qp,
                  no_leaf || has_dead_path(worker, qp) ? LOSS_UNANSWERED : LOSS_FORGOTTEN);
    }
    __real_qp_table_remove(qps, qp);
}

/* A switch that holds no entry for the QP cannot count its move, so the port must have failed. */
static enum loss_kind loss_at(const struct followed_qp *qp, const struct visit *visit)
{
    tick_t aged_at = visit->came_at + sw_config(fabric_nth_switch(0))->qps.ageing;
    bool has_no_entry = visit->untracked;

    if (visit->untracked && *no_leaf_of(visit->end, qp->destination) >= aged_at)
        return LOSS_UNANSWERED;
    for (const struct path_loss *loss = qp->losses; loss; loss = loss->next) {
        if (loss->end != visit->end || loss->at < visit->came_at)
            continue;
        if (loss->kind != LOSS_FORGOTTEN)
            return loss->kind;
        has_no_entry = true;
    }
    return has_no_entry && outages_withdrew(visit->end, qp->destination, visit->came_at,
                                            fabric.network->switch_now)
               ? LOSS_FORGOTTEN
               : LOSS_NONE;
}

/* From the switch at which the two ways parted. At a later one, a marker may have passed it. */
static bool count_loss(const struct passport *passport, unsigned fork)
{
    uint64_t *const counts[] = {[LOSS_FORCED] = &witness.counts.overtaken_by_force,
                                [LOSS_FORGOTTEN] = &witness.counts.overtaken_with_no_entry,
                                [LOSS_UNANSWERED] = &witness.counts.overtaken_with_no_answer};

    for (unsigned hop = fork; hop + 1 < passport->hops; hop++) {
        enum loss_kind kind = loss_at(passport->qp, &passport->visits[hop]);

        if (kind != LOSS_NONE)
            return ++*counts[kind];
    }
    return false;
}

void overtaking_judge(const struct passport *passport)
{
    const struct fabric *shape = fabric.network->fabric;
    struct stream *stream = passport->stream;
    unsigned hop = 0;

    if (passport->serial > stream->newest) {
        stream->newest = passport->serial;
        for (; hop < passport->hops; hop++)
            stream->ends[hop] = passport->visits[hop].end;
        return;
    }
    assert_int_not_equal(passport->serial, stream->newest);
    while (hop + 1 < passport->hops && passport->visits[hop].end == stream->ends[hop])
        hop++;

    const struct visit *fork = &passport->visits[hop];
    if (passport->was_held_back)
        witness.counts.overtaken_by_fault++;
    else if (fork->end == stream->ends[hop] || !count_loss(passport, hop))
        fail_msg("at %.3fus: frame %u of QP %u came to %s at %.3fus%s and went to %s, and frame %u "
                 "passed it by %s",
                 (double)fabric.network->switch_now / US, (unsigned)passport->serial,
                 (unsigned)(passport->qp->key.rest & BTH_24_BITS),
                 fabric_node_at(shape, fork->end)->name.text, (double)fork->came_at / US,
                 fork->untracked ? ", found the table full" : "",
                 fabric_port_name(shape, fork->end).text, (unsigned)stream->newest,
                 fabric_port_name(shape, stream->ends[hop]).text);
}

void overtaking_release(void)
{
    struct followed_qp *qp;

    memset(no_leaf_at, 0, sizeof(no_leaf_at));
    for (unsigned n = 0; (qp = followed_qp_nth(n)); n++) {
        for (struct path_loss *next; qp->losses; qp->losses = next) {
            next = qp->losses->next;
            free(qp->losses);
        }
    }
}
