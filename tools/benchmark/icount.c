/*
 * rocesw-icount CONFIG BURSTS STEPS PCAP [PCAP]
 *
 * Runs a switch on a virtual clock with no devices, so that its instructions can be counted. A step
 * is the time that port 1 takes for a burst. In each, port 0 gets BURSTS of them from the first
 * file unless it is paused, and port 1 likewise from the second.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/state.h"
#include "dataplane/stats/stats.h"
#include "tools/benchmark/frame_loop.h"

#define POOL_FRAMES 65536
#define MAX_INPUTS 2

struct icount_pool {
    struct icount_buffer {
        struct rte_mbuf frame;
        uint8_t data[2 * LOOP_FRAME_BYTES];
    } buffers[POOL_FRAMES];
    struct rte_mbuf *spare[POOL_FRAMES];
    unsigned spare_count;
};

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    struct icount_pool *pool = context;

    (void)worker;
    (void)port;
    memcpy(pool->spare + pool->spare_count, frames, count * sizeof(*frames));
    pool->spare_count += count;
    return count;
}

static struct rte_mbuf *allocate(void *context, unsigned length)
{
    struct icount_pool *pool = context;

    if (!pool->spare_count) {
        fputs("rocesw-icount: the switch holds more frames than there are\n", stderr);
        exit(EXIT_FAILED);
    }

    struct rte_mbuf *frame = pool->spare[--pool->spare_count];
    frame->data_off = CACHE_LINE;
    frame->pkt_len = frame->data_len = (uint16_t)length;
    return frame;
}

/* Two bridged ports never need one. */
static struct rte_mbuf *copy(void *context, const struct rte_mbuf *frame)
{
    (void)context;
    (void)frame;
    return NULL;
}

static void release(void *context, struct rte_mbuf *frame)
{
    transmit(context, 0, 0, &frame, 1);
}

static void run(struct sw *sw, struct icount_pool *pool, struct frame_loop *loops, unsigned inputs,
                unsigned long bursts, unsigned long steps)
{
    tick_t step =
        pace_ticks(sw->tables->profile->ports[1].pace, (uint64_t)BURST * wire_bytes(loops->length));
    struct worker *worker = sw_worker(sw, 0);
    struct rte_mbuf *frames[BURST];

    for (tick_t now = step; now <= steps * step; now += step) {
        worker_poll(worker, now);
        for (unsigned port = 0; port < inputs; port++) {
            for (unsigned long n = 0; n < bursts && !sw->ports[port].pausing; n++) {
                if (worker_room(worker, port) < BURST)
                    break;
                for (unsigned i = 0; i < BURST; i++)
                    frame_loop_fill(&loops[port], frames[i] = allocate(pool, 0));
                worker_receive(worker, port, frames, BURST, now);
            }
        }
    }
}

static void report(const struct sw *sw)
{
    struct frame_stats totals = frame_stats_read(sw);
    uint64_t marked = 0, pauses = 0;

    for (unsigned n = 0; n < sw->port_count * PRIORITIES; n++) {
        marked += sw->ports[n / PRIORITIES].counters.queues[n % PRIORITIES].marked;
        pauses += sw->ports[n / PRIORITIES].counters.queues[n % PRIORITIES].xoff_sent;
    }
    printf("{\"sent\": %" PRIu64 ", \"dropped\": %" PRIu64 ", \"marked\": %" PRIu64
           ", \"pauses\": %" PRIu64 "}\n",
           totals.sent - totals.generated, totals.dropped, marked, pauses);
}

int main(int argc, char **argv)
{
    static struct icount_pool pool;
    static struct frame_loop loops[MAX_INPUTS];
    const struct sw_options options = {.io = {&pool, transmit, allocate, copy, release}};
    struct error error = {"usage: rocesw-icount CONFIG BURSTS STEPS PCAP [PCAP]"};
    struct config *config = NULL;
    struct sw *sw = NULL;

    if (argc < 5 || argc > 4 + MAX_INPUTS || frame_loop_load(&loops[0], argv[4], &error) ||
        (argc > 5 && frame_loop_load(&loops[1], argv[5], &error)) ||
        config_load((const char *const *)&argv[1], 1, policy_catalog(), &config, &error) ||
        config->port_count < 2 || sw_create(config, &options, &sw, &error)) {
        fprintf(stderr, "%s\n", error.text);
        config_free(config);
        return EXIT_USAGE;
    }
    for (struct icount_buffer *each = pool.buffers; each < pool.buffers + POOL_FRAMES; each++) {
        each->frame.buf_addr = each->data;
        release(&pool, &each->frame);
    }
    run(sw, &pool, loops, (unsigned)argc - 4, strtoul(argv[2], NULL, 10),
        strtoul(argv[3], NULL, 10));
    report(sw);
    sw_destroy(sw);
    return 0;
}
