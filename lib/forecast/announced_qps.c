#include "lib/forecast/announced_qps.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

static int compare_qps(const void *left, const void *right)
{
    const struct forecast_qp *a = left, *b = right;
    int order = ip_compare(&a->local, &b->local);

    return order ? order : compare_u64(a->local_qp, b->local_qp);
}

static void remove_qp(struct announced_qps *qps, struct announced_qp *entry)
{
    tdelete(entry, &qps->tree, compare_qps);
    TAILQ_REMOVE(&qps->list, entry, link);
    qps->count--;
    free(entry);
}

int announced_qps_apply(struct announced_qps *qps, const struct forecast_qp *qp, tick_t now,
                        struct error *error)
{
    struct announced_qp **found = tfind(qp, &qps->tree, compare_qps);
    tick_t first_at = now;

    if (found && (*found)->qp.peer_qp == qp->peer_qp && !ip_compare(&(*found)->qp.peer, &qp->peer))
        first_at = (*found)->first_at;
    if (found)
        remove_qp(qps, *found);
    if (qp->closed)
        return 0;
    if (qps->count == MAX_ANNOUNCED_QPS)
        return error_set(error, ENOSPC, "a switch holds at most %d announced QPs",
                         MAX_ANNOUNCED_QPS);

    struct announced_qp *entry = malloc(sizeof(*entry));
    if (entry)
        *entry = (struct announced_qp){.qp = *qp, .first_at = first_at, .heard_at = now};
    if (!entry || !tsearch(entry, &qps->tree, compare_qps)) {
        free(entry);
        return error_no_memory(error);
    }
    if (!qps->count++)
        TAILQ_INIT(&qps->list);
    TAILQ_INSERT_TAIL(&qps->list, entry, link);
    return 0;
}

tick_t announced_qps_expire(struct announced_qps *qps, tick_t now)
{
    for (struct announced_qp *each = TAILQ_FIRST(&qps->list), *next; each; each = next) {
        if (each->heard_at + ANNOUNCED_QP_LIFETIME > now)
            return each->heard_at + ANNOUNCED_QP_LIFETIME;
        next = TAILQ_NEXT(each, link);
        remove_qp(qps, each);
    }
    return TICK_NEVER;
}

void announced_qps_release(struct announced_qps *qps)
{
    announced_qps_expire(qps, TICK_NEVER);
}
