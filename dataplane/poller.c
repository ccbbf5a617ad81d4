#include "dataplane/poller.h"

#include <rte_errno.h>
#include <rte_mbuf_dyn.h>

#include "dataplane/state.h"

/*
 * While full bursts keep coming, a worker reads on until a queue holds a burst, or up to this.
 * Small frames for many queues then share each queue's fixed cost of sending.
 */
#define BYTES_BETWEEN_POLLS 16384

#define SHORT_NAP (30 * TICKS_PER_US)
#define LONG_NAP (250 * TICKS_PER_US)
#define SHORT_NAPS_FOR (20 * TICKS_PER_MS) /* after the last work */

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    const struct pollers *pollers = context;
    const struct frame_meta *meta = meta_of(frames[0]);

    (void)worker;
    return device_tx_burst_by_priority(
        pollers->devices[port], meta->group == CONTROL_GROUP ? DEVICE_CONTROL : meta->priority,
        frames, (uint16_t)count);
}

static struct rte_mbuf *allocate(void *context, unsigned length)
{
    const struct pollers *pollers = context;
    struct rte_mbuf *frame = rte_pktmbuf_alloc(pollers->pool);

    if (frame)
        frame->pkt_len = frame->data_len = (uint16_t)length;
    return frame;
}

static struct rte_mbuf *copy(void *context, const struct rte_mbuf *frame)
{
    const struct pollers *pollers = context;

    return rte_pktmbuf_copy(frame, pollers->pool, 0, UINT32_MAX);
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

struct poller_input {
    struct device *device;
    unsigned port;
    uint16_t queue;
    bool is_busy; /* its last burst was full */
};

static bool must_send(const struct worker *worker)
{
    return worker->wants_poll || worker->bytes_since_poll >= BYTES_BETWEEN_POLLS;
}

static bool read_input(struct worker *worker, struct poller_input *input, tick_t now)
{
    struct rte_mbuf *frames[BURST];
    unsigned received = 0;

    /* Vector drivers read nothing unless they may read several, so wait for room for all. */
    if (worker_room(worker, input->port) >= BURST)
        received = device_rx_burst(input->device, input->queue, frames, BURST);
    if (received)
        worker_receive(worker, input->port, frames, received, now);
    return input->is_busy = received == BURST;
}

/* Sends what the last round read. Then reads every input, and the busy ones again if it may. */
static void run_round(struct worker *worker, struct poller_input *inputs, unsigned count,
                      tick_t now)
{
    struct poller_input *const end = inputs + count;
    bool any_busy = false;

    worker_poll(worker, now);
    for (struct poller_input *input = inputs; input < end; input++) {
        if (must_send(worker)) {
            now = eal_now();
            worker_poll(worker, now);
        }
        any_busy |= read_input(worker, input, now);
    }
    while (any_busy) {
        any_busy = false;
        for (struct poller_input *input = inputs; input < end && !must_send(worker); input++)
            any_busy |= input->is_busy && read_input(worker, input, now);
    }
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
    const struct pollers *all = poller->all;
    struct worker *worker = sw_worker(all->sw, poller->index);
    struct poller_input inputs[MAX_PORTS];
    unsigned count = 0;
    tick_t now = eal_now(), worked_at = now;

    worker_poll(worker, now);
    for (unsigned port = 0; port < worker->port_count; port++) {
        int queue = sw_rx_queue(worker->tables->config, poller->index, port);

        if (queue >= 0)
            inputs[count++] =
                (struct poller_input){all->devices[port], port, (uint16_t)queue, false};
    }

    while (!READ_ONCE(all->stopping)) {
        uint64_t before = worker->progress;
        tick_t started = now;

        run_round(worker, inputs, count, now);

        bool busy = worker->progress != before;
        if (busy)
            worked_at = now;
        else if (worker->tables->config->idle == IDLE_SLEEP)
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
