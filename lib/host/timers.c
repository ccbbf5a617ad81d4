/*
 * ACK timeouts. Each priority has a clock that stands still while it is paused or the caller is
 * stalled, since neither is a sign of loss.
 */
#include "lib/host/internal.h"

/* How far the priority's clock is behind the real one. */
static tick_t lag(const struct host *host, unsigned priority, tick_t now)
{
    return host->stalled + host_pfc_paused_ticks(&host->pfc, priority, now);
}

/* When the first timer of a txq that has one, and is not paused, is due. */
static tick_t first_due(const struct host *host, unsigned priority)
{
    return TAILQ_FIRST(&host->txqs[priority].timers)->requester.timer_due + lag(host, priority, 0);
}

void ack_timer_stop(struct host_qp *qp)
{
    struct host *host = qp->host;
    struct host_qp_list *timers = &host->txqs[qp->priority].timers;

    if (!qp->requester.timing)
        return;
    qp->requester.timing = false;
    TAILQ_REMOVE(timers, qp, requester.timer_link);
    if (TAILQ_EMPTY(timers))
        host->txqs_with_timers &= (uint8_t)~(1U << qp->priority);
    if (!host->txqs_with_timers)
        host->timer_at = TICK_NEVER;
}

void ack_timer_restart(struct host_qp *qp, tick_t now)
{
    struct host *host = qp->host;
    tick_t due = now + host->spec.nic.ack_timeout;

    ack_timer_stop(qp);
    qp->requester.timing = true;
    qp->requester.timer_due = due - lag(host, qp->priority, now);
    TAILQ_INSERT_TAIL(&host->txqs[qp->priority].timers, qp, requester.timer_link);
    host->txqs_with_timers |= (uint8_t)(1U << qp->priority);
    host->timer_at = min_u64(host->timer_at, due);
}

void ack_timers_update(struct host *host)
{
    host->timer_at = TICK_NEVER;
    FOR_EACH_BIT (priority, host->txqs_with_timers & ~host->pfc.paused)
        host->timer_at = min_u64(host->timer_at, first_due(host, priority));
}

void ack_timers_run(struct host *host, tick_t now)
{
    FOR_EACH_BIT (priority, host->txqs_with_timers & ~host->pfc.paused) {
        struct host_qp_list *timers = &host->txqs[priority].timers;

        while (!TAILQ_EMPTY(timers) && first_due(host, priority) <= now)
            requester_time_out(TAILQ_FIRST(timers), now);
    }
    ack_timers_update(host);
}

void host_discount_stall(struct host *host, tick_t ticks)
{
    host->stalled += ticks;
    ack_timers_update(host);
}
