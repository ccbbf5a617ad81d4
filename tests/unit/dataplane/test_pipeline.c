/* The short way must do exactly what the long way does, whatever is in a burst. */
#include "tests/rig/wires.h"

#define PORTS 4
#define BURSTS 150
#define SEEDS 40

struct outcome {
    uint64_t digests[PORTS];
    struct ingress_counters in;
    uint64_t sent, notifications;
    uint64_t qps[5];
};

static unsigned roll(struct random *random, unsigned below)
{
    return (unsigned)random_below(random, below);
}

/* Mostly like `usual`, and now and then different in one way, or damaged in one bit. */
static struct rte_mbuf *draw_frame(struct random *random, struct frame_spec spec, unsigned oddness)
{
    static const unsigned opcodes[] = {0x11, 0x81, 0xfe, 0x06};
    uint8_t bytes[LONGEST_TEST_FRAME];
    unsigned oddity = roll(random, oddness);

    spec.to = 1 + roll(random, PORTS - 1);
    spec.qp = roll(random, 12);
    spec.length = 100 + roll(random, 900);
    spec.ecn = roll(random, 4);
    spec.ipv6 ^= oddity == 0;
    spec.dscp ^= oddity == 1 ? 1U << roll(random, 6) : 0;
    spec.ttl = oddity == 2 ? 1 + roll(random, 2) : 2 + roll(random, 254);
    spec.tagged = oddity == 3;
    spec.opcode = oddity == 4 ? opcodes[roll(random, ARRAY_SIZE(opcodes))] : 0x07;
    spec.syndrome = roll(random, 2) * 0x60;
    spec.udp_port = oddity == 5 ? 4790 : 0;
    spec.length += oddity == 6 ? 1000 * roll(random, 4) : 0;

    unsigned length = build_frame(bytes, &spec);
    if (oddity >= 7 && oddity <= 12)
        bytes[roll(random, spec.ipv6 ? 74 : 54)] ^= (uint8_t)(1U << roll(random, 8));
    if (oddity >= 8 && oddity <= 12 && !spec.ipv6)
        seal_ipv4(bytes + 14);
    return wires_frame(bytes, oddity == 13 ? 14 + roll(random, length - 14) : length, NULL);
}

static struct outcome run(unsigned seed, unsigned at_once)
{
    struct random random = {seed};
    struct outcome outcome = {0};

    rig_routed(PORTS,
               "[qps]\ncapacity = %u\n[port p0]\nmtu = 3000\n[port p2]\nmtu = 1500\n"
               "[priority 4]\ndscp = 24, 27, 30",
               seed % 2 ? 64 : 4096);
    for (unsigned n = 0; n < BURSTS; n++) {
        const struct frame_spec usual = {.ipv6 = seed % 4 < 2,
                                         .dscp = n % 8 ? LOSSLESS_DSCP : LOSSY_DSCP};
        struct rte_mbuf *frames[BURST];

        for (unsigned i = 0; i < BURST; i++)
            frames[i] = draw_frame(&random, usual, n % 3 ? 100 : 2000);
        rig.live += BURST;
        for (unsigned i = 0; i < BURST; i += at_once)
            worker_receive(sw_worker(rig.sw, 0), 0, frames + i, at_once, rig.now);
        rig.due[0] = rig.now;
        rig_run(100 * US);
    }
    for (unsigned port = 0; port < PORTS; port++)
        outcome.digests[port] = rig.peers[port].digest;
    outcome.in = port_stats_read(rig.sw, 0).in;
    outcome.sent = frame_stats_read(rig.sw).sent;

    const struct worker *worker = sw_worker(rig.sw, 0);
    outcome.notifications = worker->counters.notifications;
    for (const struct qp *qp = worker->qps.entries; qp < worker->qps.entries + worker->qps.touched;
         qp++) {
        const uint64_t fields[] = {qp->frames, qp->bytes, qp->cnps + (qp->naks << 32),
                                   qp->last_seen, qp->review_in};

        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            outcome.qps[i] = mix64(outcome.qps[i] + fields[i]);
    }
    rig_stop();
    return outcome;
}

static void a_burst_ends_as_its_frames_would_one_by_one(void **state)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct outcome singly = run(seed, 1), together = run(seed, BURST);

        assert_in_range(singly.sent, BURSTS * BURST * 9 / 10, BURSTS * BURST - 1);
        assert_memory_equal(&singly, &together, sizeof(singly));
    }
}

static void a_qp_that_is_due_for_a_look_gets_it(void **state)
{
    rig_routed(3, "[paths]\npolicy = spray\n[routes]\n10.0.9.0/24 = 10.0.1.2, 10.0.2.2");

    struct flow *flow = rig_simple_flow(0, 9, LOSSLESS_DSCP, 100, 0);
    for (unsigned n = 0; n < 20; n++) {
        rig_inject_burst(flow, BURST);
        rig_run(100 * US);
    }
    assert_true(rig_queue(1, 3).frames && rig_queue(2, 3).frames);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_burst_ends_as_its_frames_would_one_by_one),
        RIG_TEST(a_qp_that_is_due_for_a_look_gets_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
