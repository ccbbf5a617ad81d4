#include "dataplane/poller.h"

#include <rte_errno.h>
#include <rte_mbuf_dyn.h>

#include "dataplane/io/eal/frame_stack.h"
#include "dataplane/round.h"
#include "dataplane/state.h"

#define SHORT_NAP (30 * TICKS_PER_US)
#define LONG_NAP (250 * TICKS_PER_US)
#define SHORT_NAPS_FOR (20 * TICKS_PER_MS) /* after the last work */

static struct device *device_of(const struct pollers *pollers, unsigned port)
{
    return __atomic_load_n(&pollers->devices[port], __ATOMIC_ACQUIRE);
}

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    const struct pollers *pollers = context;
    const struct frame_meta *meta = meta_of(frames[0]);

    (void)worker;
    return device_tx_burst_by_priority(
        device_of(pollers, port), meta->group == CONTROL_GROUP ? DEVICE_CONTROL : meta->priority,
        frames, (uint16_t)count);
}

static struct rte_mbuf *allocate(void *context, unsigned length)
{
    const struct pollers *pollers = context;
    struct rte_mbuf *frame = rte_pktmbuf_alloc(__atomic_load_n(&pollers->pool, __ATOMIC_ACQUIRE));

    if (frame)
        frame->pkt_len = frame->data_len = (uint16_t)length;
    return frame;
}

static struct rte_mbuf *copy(void *context, const struct rte_mbuf *frame)
{
    (void)context;
    return rte_pktmbuf_copy(frame, frame->pool, 0, UINT32_MAX);
}

static void release(void *context, struct rte_mbuf *frame)
{
    (void)context;
    rte_pktmbuf_free(frame);
}

struct sw_io pollers_io(struct pollers *pollers)
{
    return (struct sw_io){pollers, transmit, allocate, copy, release};
}

int pollers_register_meta(struct error *error)
{
    static const struct rte_mbuf_dynfield meta = {
        .name = "rocesw_frame_meta",
        .size = sizeof(struct frame_meta),
        .align = _Alignof(struct frame_meta),
    };

    if (rte_mbuf_dynfield_register_offset(&meta, FRAME_META_OFFSET) < 0)
        return error_set(error, rte_errno, "a driver has taken the mbufs' dynamic fields: %s",
                         rte_strerror(rte_errno));
    return 0;
}

static unsigned receive(void *context, unsigned port, unsigned queue, struct rte_mbuf **frames)
{
    const struct pollers *pollers = context;

    return device_rx_burst(device_of(pollers, port), (uint16_t)queue, frames, BURST);
}

static tick_t read_clock(void *context)
{
    (void)context;
    return eal_now();
}

static void count_gap(struct poller *poller, const struct tables *tables, tick_t gap, bool busy)
{
    if (UNLIKELY(poller->clears != tables->clears)) {
        poller->clears = tables->clears;
        WRITE_ONCE(poller->busy, 0);
        WRITE_ONCE(poller->longest_gap, 0);
        WRITE_ONCE(poller->stalls, 0);
    }
    if (busy)
        STAT_ADD(poller->busy, gap);
    STAT_MAX(poller->longest_gap, gap);
    if (UNLIKELY(gap > tables->config->stall))
        STAT_ADD(poller->stalls, 1);
}

static void run(void *argument)
{
    struct poller *poller = argument;
    struct pollers *all = poller->all;
    struct worker *worker = sw_worker(all->sw, poller->index);
    struct round round;
    tick_t now = eal_now(), worked_at = now;

    frame_stack_set_worker(poller->index);
    round_init(&round, worker, &(struct round_io){all, receive, read_clock}, now);
    while (!READ_ONCE(all->stopping)) {
        tick_t started = now;
        bool busy = round_run(&round, now);

        if (busy)
            worked_at = now;
        else if (worker->tables->config->idle == IDLE_SLEEP && now >= worker->awake_until)
            eal_sleep(now - worked_at < SHORT_NAPS_FOR ? SHORT_NAP : LONG_NAP);
        now = max_u64(now, eal_now()); /* an unpinned thread may move to a CPU that lags */
        count_gap(poller, worker->tables, now - started, busy);
    }
}

int pollers_start(struct pollers *pollers, struct sw *sw, struct error *error)
{
    const struct config *config = sw_config(sw);

    pollers->sw = sw;
    for (unsigned index = 0; index < config->worker_count; index++) {
        struct poller *poller = &pollers->each[index];
        char name[24];

        snprintf(name, sizeof(name), "worker%u", index);
        poller->all = pollers;
        poller->index = index;

        int result =
            eal_thread_start(&poller->thread, name, config->worker_cpus[index], run, poller, error);
        if (result)
            return result;
        poller->started = true;
    }
    return 0;
}

void pollers_stop(struct pollers *pollers)
{
    WRITE_ONCE(pollers->stopping, true);
    for (struct poller *poller = pollers->each; poller < pollers->each + MAX_WORKERS; poller++) {
        if (poller->started)
            pthread_join(poller->thread, NULL);
        poller->started = false;
    }
}
