#include "tests/rig/threads.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "dataplane/inspect/filter.h"
#include "dataplane/policy.h"
#include "lib/net/pfc.h"
#include "tests/rig/frames.h"

#define WORKERS 3
#define POLLERS (THREADED_SWITCHES * WORKERS)
#define RX_QUEUES 2
#define HOSTS 4
#define QPS 4 /* from each host to each other; even ones are IPv4 */
#define CABLE_FRAMES 65536
#define FRAME_BYTES 1000
#define FRAME_HEADROOM 4
#define MESSAGE_FRAMES 256
#define LOSSLESS_DSCP 26
#define TURN (8 * TICKS_PER_US)
#define MOST_AHEAD (80 * TICKS_PER_US)
#define WAIT_NS 20000

/* From the owner of a port to one reader at its far end. */
struct rig_cable {
    uint32_t written, read;
    struct rte_mbuf *frames[CABLE_FRAMES];
};

struct poller {
    pthread_t thread;
    bool started;
    unsigned side;
    struct worker *worker;
    struct random random;
    tick_t now;
    struct threaded_counts counts;
};

struct test_frame {
    struct rte_mbuf mbuf;
    struct frame_spec spec; /* of length 0 if a switch made it */
    uint8_t room[];
};

struct sw *threaded[THREADED_SWITCHES];

static struct bench {
    struct poller pollers[POLLERS];                                        /* switch after switch */
    struct rig_cable cables[THREADED_SWITCHES][THREADED_PORTS][RX_QUEUES]; /* by who receives */
    uint32_t next_sent[HOSTS][HOSTS][QPS], next_heard[HOSTS][HOSTS][QPS];
    bool paused[HOSTS];
    bool silent, stopping;
    tick_t control_now;
    uint64_t live; /* hosts' frames */
} *bench;

static struct rte_mbuf *allocate(void *context, unsigned length)
{
    struct test_frame *frame = aligned_alloc(
        CACHE_LINE,
        div_round_up(sizeof(*frame) + FRAME_HEADROOM + length, CACHE_LINE) * CACHE_LINE);

    memset(frame, 0, sizeof(*frame));
    frame->mbuf.buf_addr = frame->room;
    frame->mbuf.data_off = FRAME_HEADROOM;
    frame->mbuf.pkt_len = frame->mbuf.data_len = (uint16_t)length;
    return &frame->mbuf;
}

static void release(void *context, struct rte_mbuf *frame)
{
    if (((struct test_frame *)frame)->spec.length)
        __atomic_fetch_sub(&bench->live, 1, __ATOMIC_RELAXED);
    free(frame);
}

/* Each QP sends WRITEs that are long enough to book a path. */
static unsigned build_write(uint8_t *data, struct frame_spec spec)
{
    spec.opcode = spec.psn % MESSAGE_FRAMES ? 0x07 : 0x06;
    build_frame(data, &spec);
    store_be32(data + (spec.ipv6 ? 86 : 66), MESSAGE_FRAMES * FRAME_BYTES);
    return spec.ipv6 ? 54 : 34; /* where the part that no switch may change begins */
}

static struct rte_mbuf *next_frame(struct poller *poller, unsigned from, unsigned queue)
{
    unsigned to = (from + 1 + (unsigned)random_below(&poller->random, HOSTS - 1)) % HOSTS;
    unsigned qp =
        queue * QPS / RX_QUEUES + (unsigned)random_below(&poller->random, QPS / RX_QUEUES);
    struct test_frame *frame = (struct test_frame *)allocate(NULL, FRAME_BYTES);

    frame->spec = (struct frame_spec){.from = from,
                                      .to = to,
                                      .length = FRAME_BYTES,
                                      .dscp = LOSSLESS_DSCP,
                                      .ecn = ECT0,
                                      .qp = qp,
                                      .psn = bench->next_sent[from][to][qp]++,
                                      .ipv6 = qp % 2};
    build_write(frame_data(&frame->mbuf), frame->spec);
    __atomic_fetch_add(&bench->live, 1, __ATOMIC_RELAXED);
    poller->counts.sent++;
    return &frame->mbuf;
}

static void hear(struct threaded_counts *counts, unsigned host, const struct test_frame *frame)
{
    const struct frame_spec *spec = &frame->spec;
    const uint8_t *data = frame_data(&frame->mbuf);
    uint8_t original[FRAME_BYTES];

    if (!spec->length) {
        struct pfc_message message = {0};

        pfc_decode(data, frame->mbuf.data_len, &message);
        WRITE_ONCE(bench->paused[host], message.quanta[3] != 0);
        counts->pauses += message.quanta[3] != 0;
        return;
    }

    uint32_t *expected = &bench->next_heard[spec->from][host][spec->qp];
    unsigned fixed = build_write(original, *spec);
    counts->delivered++;
    counts->marked += ecn_of(data) == CE;
    counts->changed +=
        spec->to != host || memcmp(original + fixed, data + fixed, FRAME_BYTES - fixed);
    counts->out_of_order += spec->psn < *expected;
    *expected = spec->psn + 1;
}

/* As RSS would: a QP and its markers keep to one queue. */
static void send_across(unsigned side, unsigned port, struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    uint32_t qp = headers.roce ? bth_field(frame_data(frame), &headers, BTH_QP_WORD) : 0;
    struct rig_cable *cable = &bench->cables[!side][port][qp % RX_QUEUES];

    if (cable->written - __atomic_load_n(&cable->read, __ATOMIC_ACQUIRE) == CABLE_FRAMES)
        abort();
    cable->frames[cable->written % CABLE_FRAMES] = frame;
    __atomic_store_n(&cable->written, cable->written + 1, __ATOMIC_RELEASE);
}

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    struct poller *poller = (struct poller *)context + worker;

    for (unsigned i = 0; i < count; i++) {
        if (port >= HOSTS / THREADED_SWITCHES) {
            send_across(poller->side, port, frames[i]);
            continue;
        }
        hear(&poller->counts, 2 * poller->side + port, (struct test_frame *)frames[i]);
        release(context, frames[i]);
    }
    return count;
}

/* Returns whether more may be waiting. */
static bool read_port(struct poller *poller, unsigned port, unsigned queue)
{
    struct rig_cable *cable = &bench->cables[poller->side][port][queue];
    unsigned host = 2 * poller->side + port, room = worker_room(poller->worker, port), count = 0;
    struct rte_mbuf *frames[BURST];

    if (port >= HOSTS / THREADED_SWITCHES) {
        uint32_t written = __atomic_load_n(&cable->written, __ATOMIC_ACQUIRE);

        for (; count < room && cable->read + count != written; count++)
            frames[count] = cable->frames[(cable->read + count) % CABLE_FRAMES];
        __atomic_store_n(&cable->read, cable->read + count, __ATOMIC_RELEASE);
    } else if (!READ_ONCE(bench->silent) && !READ_ONCE(bench->paused[host])) {
        for (uint64_t due = random_below(&poller->random, 9); count < min_u64(due, room); count++)
            frames[count] = next_frame(poller, host, queue);
    }
    if (count)
        worker_receive(poller->worker, port, frames, count, poller->now);
    return count == BURST;
}

static void wait_until_others_near(tick_t now)
{
    for (unsigned n = 0; n <= POLLERS; n++) {
        const tick_t *other = n < POLLERS ? &bench->pollers[n].now : &bench->control_now;

        while (now > READ_ONCE(*other) + MOST_AHEAD && !READ_ONCE(bench->stopping))
            nanosleep(&(struct timespec){.tv_nsec = WAIT_NS}, NULL);
    }
}

static void *run_worker(void *argument)
{
    struct poller *poller = argument;
    struct worker *worker = poller->worker;

    while (!READ_ONCE(bench->stopping)) {
        worker_poll(worker, poller->now);
        for (unsigned port = 0; port < THREADED_PORTS; port++) {
            int queue = sw_rx_queue(worker->tables->config, worker->index, port);

            while (queue >= 0 && read_port(poller, port, (unsigned)queue))
                worker_poll(worker, poller->now);
        }
        STAT_ADD(poller->now, TURN);
        wait_until_others_near(poller->now);
    }
    return NULL;
}

/* Host N is on subnet N, and cable N on subnet 8 + N. */
static void describe(FILE *out, unsigned side)
{
    fprintf(out, "[switch]\nname = s%u\ncores = 0-%u\nstall = 400us\n", side, WORKERS - 1);
    fputs("[paths]\ndead_after = 60s\n", out);
    for (unsigned port = 0; port < THREADED_PORTS; port++) {
        bool up = port >= HOSTS / THREADED_SWITCHES;
        unsigned net = up ? 6 + port : 2 * side + port, own = up ? 1 + side : 1;

        fprintf(out, "[port %s%u]\nspeed = 10G\nmtu = 1500\n", up ? "up" : "p",
                up ? port - 2 : net);
        fprintf(out, "rx_queues = %u\nmac = 02:00:00:00:%02x:%02x\n", RX_QUEUES, net, own);
        fprintf(out, "address = 10.0.%u.%u/24, fd00:%u::%u/64\n[neighbors]\n", net, own, net, own);
        fprintf(out, "10.0.%u.%u = 02:00:00:00:%02x:%02x\n", net, 3 - own, net, 3 - own);
        fprintf(out, "fd00:%u::%u = 02:00:00:00:%02x:%02x\n", net, 3 - own, net, 3 - own);
    }
    fprintf(out, "[routes]\n10.0.0.0/8 = 10.0.8.%u, 10.0.9.%u\n", 2 - side, 2 - side);
    fprintf(out, "fd00::/16 = fd00:8::%u, fd00:9::%u\n", 2 - side, 2 - side);
}

static void make_switch(unsigned side, const char *settings)
{
    char base[2048];
    const struct ini_source sources[] = {{.name = "base", .text = base},
                                         {.name = "test", .text = settings}};
    const struct sw_options options = {
        .io = {&bench->pollers[side * WORKERS], transmit, allocate, NULL, release},
        .seed = side,
        .has_slow_path = true};
    FILE *out = fmemopen(base, sizeof(base), "w");
    struct config *config = NULL;
    struct error error;

    describe(out, side);
    fclose(out);
    if (config_build(sources, ARRAY_SIZE(sources), policy_catalog(), &config, &error) ||
        sw_create(config, &options, &threaded[side], &error))
        fail_msg("%s", error.text);
}

void threads_start(const char *settings)
{
    bench = calloc(1, sizeof(*bench));
    for (unsigned side = 0; side < THREADED_SWITCHES; side++)
        make_switch(side, settings);
    for (unsigned n = 0; n < POLLERS; n++) {
        struct poller *poller = &bench->pollers[n];

        poller->side = n / WORKERS;
        poller->worker = sw_worker(threaded[poller->side], n % WORKERS);
        poller->random.state = mix64(n);
        poller->started = !pthread_create(&poller->thread, NULL, run_worker, poller);
        assert_true(poller->started);
    }
}

tick_t threads_advance(tick_t duration)
{
    for (tick_t end = bench->control_now + duration; bench->control_now < end;) {
        STAT_ADD(bench->control_now, TURN);
        wait_until_others_near(bench->control_now);
    }
    return bench->control_now;
}

static void stop(void)
{
    WRITE_ONCE(bench->stopping, true);
    for (struct poller *poller = bench->pollers; poller < bench->pollers + POLLERS; poller++) {
        if (poller->started)
            pthread_join(poller->thread, NULL);
        poller->started = false;
    }
}

struct threaded_counts threads_drain(void)
{
    struct threaded_counts sum = {0};

    WRITE_ONCE(bench->silent, true);
    for (unsigned waited = 0; !waited || READ_ONCE(bench->live); waited++) {
        assert_in_range(waited, 0, 1000);
        threads_advance(4 * MOST_AHEAD);
    }
    threads_advance(4 * MOST_AHEAD); /* for the last charges to return */
    stop();
    for (struct poller *poller = bench->pollers; poller < bench->pollers + POLLERS; poller++)
        counters_add(&sum, &poller->counts, sizeof(sum));
    return sum;
}

int threads_teardown(void **state)
{
    stop();
    for (unsigned side = 0; side < THREADED_SWITCHES; side++) {
        sw_destroy(threaded[side]);
        threaded[side] = NULL;
        for (unsigned n = 0; n < THREADED_PORTS * RX_QUEUES; n++) {
            struct rig_cable *cable = &bench->cables[side][n / RX_QUEUES][n % RX_QUEUES];

            while (cable->read != cable->written)
                free(cable->frames[cable->read++ % CABLE_FRAMES]);
        }
    }
    free(bench);
    return 0;
}
