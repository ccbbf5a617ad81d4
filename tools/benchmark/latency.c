/*
 * rocesw-latency PCAP CPU DEVICE DEVICE
 *
 * Finds the rate at which frames get from the one port to the other, then sends them evenly at half
 * of that, and prints how long they took. Each carries the time at which it was sent.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/frame.h"
#include "dataplane/io/eal/eal.h"
#include "tools/benchmark/frame_loop.h"

#define WINDOW_FRAMES 512 /* in flight, so that no ring overflows */
#define STAMP_AT 64
#define MOST_SAMPLES (1 << 24)
#define PHASE TICKS_PER_S            /* so a count is a rate */
#define GIVE_UP (100 * TICKS_PER_MS) /* on frames in flight */
#define LINK_PATIENCE (30 * TICKS_PER_S)

struct latency_test {
    struct frame_loop loop;
    struct device *ports[2];
    struct rte_mempool *pool;
    uint64_t full_pps, lost;
    tick_t samples[MOST_SAMPLES];
    size_t count;
    atomic_bool done;
};

static unsigned send_some(struct latency_test *test, uint64_t wanted, tick_t now)
{
    struct rte_mbuf *frames[BURST];
    uint16_t count = (uint16_t)min_u64(wanted, BURST);

    if (!count || rte_pktmbuf_alloc_bulk(test->pool, frames, count))
        return 0;
    for (uint16_t i = 0; i < count; i++)
        memcpy(frame_loop_fill(&test->loop, frames[i]) + STAMP_AT, &now, sizeof(now));

    uint16_t sent = device_tx_burst(test->ports[0], frames, count);
    rte_pktmbuf_free_bulk(frames + sent, count - sent);
    return sent;
}

/* A switch's own frames have another length. */
static unsigned receive_some(struct latency_test *test)
{
    struct rte_mbuf *frames[BURST];
    uint16_t count = device_rx_burst(test->ports[1], 0, frames, BURST);
    tick_t now = count ? eal_now() : 0;
    unsigned ours = 0;

    for (uint16_t i = 0; i < count; i++) {
        const uint8_t *data = frame_data(frames[i]);

        if (frames[i]->pkt_len != test->loop.length)
            continue;
        ours++;
        if (test->count < MOST_SAMPLES)
            test->samples[test->count++] = now - load64(data + STAMP_AT);
    }
    rte_pktmbuf_free_bulk(frames, count);
    return ours;
}

/* Returns how many came through. With a `gap` of 0 it sends as fast as they do. */
static uint64_t run_phase(struct latency_test *test, tick_t gap)
{
    tick_t began = eal_now(), heard_at = began;
    uint64_t sent = 0, received = 0;

    test->count = test->lost = 0;
    for (tick_t now = began; now - began < PHASE || received + test->lost < sent; now = eal_now()) {
        uint64_t room = sub_floor(WINDOW_FRAMES + received + test->lost, sent);
        unsigned more = receive_some(test);

        if (now - began < PHASE)
            sent += send_some(test, gap ? min_u64(room, (now - began) / gap - sent) : room, now);
        received += more;
        if (more || now - heard_at > GIVE_UP) {
            test->lost = more ? test->lost : sub_floor(sent, received);
            heard_at = now;
        }
    }
    return received;
}

static void measure(void *argument)
{
    struct latency_test *test = argument;

    run_phase(test, 0); /* fills the switch's tables and caches */
    test->full_pps = run_phase(test, 0);
    if (test->full_pps)
        run_phase(test, 2 * TICKS_PER_S / test->full_pps);
    test->done = true;
}

static bool links_are_up(const struct latency_test *test)
{
    bool first = device_poll_link(test->ports[0]), second = device_poll_link(test->ports[1]);

    eal_sleep(10 * TICKS_PER_MS);
    return first && second;
}

static int run(struct latency_test *test, char **words, struct error *error)
{
    const struct device_spec specs[] = {
        {"out", .device = words[2], .mtu = 1500, .ring_frames = 1024, .rx_queues = 1},
        {"in", .device = words[3], .mtu = 1500, .ring_frames = 1024, .rx_queues = 1},
    };
    const struct notifier unheard = {0};
    pthread_t thread;

    if (frame_loop_load(&test->loop, words[0], error) ||
        eal_start(specs, ARRAY_SIZE(specs), NULL, &unheard, error) ||
        device_open(&specs[0], &unheard, &test->ports[0], error) ||
        device_open(&specs[1], &unheard, &test->ports[1], error) ||
        eal_mempool_create(16 * WINDOW_FRAMES, device_info(test->ports[1])->data_room, 1,
                           &test->pool, error) ||
        device_start(test->ports[0], test->pool, error) ||
        device_start(test->ports[1], test->pool, error))
        return -EINVAL;
    while (!links_are_up(test))
        if (eal_now() > LINK_PATIENCE)
            return error_set(error, ETIMEDOUT, "a link stayed down");
    if (eal_thread_start(&thread, "latency", (int)strtol(words[1], NULL, 10), measure, test, error))
        return -EINVAL;
    while (!test->done)
        eal_sleep(PHASE / 2);
    pthread_join(thread, NULL);
    return test->count ? 0 : error_set(error, EIO, "no frame came through");
}

static uint64_t percentile_ns(const struct latency_test *test, unsigned per_thousand)
{
    return test->samples[(test->count - 1) * per_thousand / 1000] / TICKS_PER_NS;
}

int main(int argc, char **argv)
{
    static struct latency_test test;
    struct error error = {"usage: rocesw-latency PCAP CPU DEVICE DEVICE"};
    int result = argc == 5 ? run(&test, argv + 1, &error) : -EINVAL;

    if (result) {
        fprintf(stderr, "%s\n", error.text);
    } else {
        qsort(test.samples, test.count, sizeof(test.samples[0]), compare_words);
        printf("{\"load_pps\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"p50_ns\": %" PRIu64
               ", \"p99_ns\": %" PRIu64 ", \"p999_ns\": %" PRIu64 "}\n",
               test.full_pps / 2, test.lost, percentile_ns(&test, 500), percentile_ns(&test, 990),
               percentile_ns(&test, 999));
    }
    device_close(test.ports[0]);
    device_close(test.ports[1]);
    eal_mempool_free(test.pool);
    eal_stop();
    return result ? EXIT_FAILED : 0;
}
