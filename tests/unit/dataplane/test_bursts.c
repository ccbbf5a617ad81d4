/* The steps that the switch takes once for a whole burst, each at its limits. */
#include "dataplane/policy.h"
#include "tests/rig/wires.h"

#define BYTE_TICKS (8 * TICKS_PER_NS / 10) /* at 10G */

static struct rte_mbuf *frame_of(struct frame_spec spec)
{
    uint8_t bytes[LONGEST_TEST_FRAME];

    return wires_numbered_frame(bytes, build_frame(bytes, &spec), spec.psn);
}

static void assert_checksum_is_as_recomputed(unsigned port, struct rte_mbuf *frame, uint32_t psn)
{
    uint8_t ip[20];

    memcpy(ip, frame_data(frame) + 14, sizeof(ip));
    seal_ipv4(ip);
    assert_int_equal(word_at(frame_data(frame) + 24), word_at(ip + 10));
}

static void send_every_ipv4_checksum(unsigned code_point)
{
    struct rte_mbuf *frames[BURST];
    uint8_t bytes[60];

    rig.observe = assert_checksum_is_as_recomputed;
    for (unsigned checksum = 0; checksum <= 0xffff; checksum++) {
        build_frame(bytes,
                    &(struct frame_spec){
                        .to = 1, .length = 60, .ttl = 2 + checksum % 254, .dscp = LOSSLESS_DSCP});
        bytes[15] = (uint8_t)((bytes[15] & ~3) | code_point);
        seal_ipv4(bytes + 14);

        /* The identification field makes up the difference to the wanted checksum. */
        store_be16(bytes + 18, (uint16_t)((word_at(bytes + 24) + 0xffff - checksum) % 0xffff));
        store_be16(bytes + 24, (uint16_t)checksum);
        frames[checksum % BURST] = wires_frame(bytes, sizeof(bytes), NULL);
        if (checksum % BURST == BURST - 1) {
            rig_receive(0, frames, BURST, BURST);
            rig_run(US);
        }
    }
    assert_int_equal(rig.peers[1].record_count, 0x10000);
}

static void every_ipv4_checksum_survives_the_ttl_decrement(void **state)
{
    rig_routed(2, "[port p1]\nspeed = 400G");
    send_every_ipv4_checksum(0);
}

static uint32_t mark_all(const struct policy_call *call, const struct departure *departure)
{
    return UINT32_MAX;
}

static const struct policy marking = {
    .schema = {.kind = POLICY_MARKING, .name = "all", .help = "marks every frame"},
    .mark = mark_all,
};
POLICY_REGISTER(marking);

static void every_ipv4_checksum_survives_a_mark(void **state)
{
    for (unsigned code_point = 1; code_point <= 2; code_point++) {
        rig_routed(2, "[port p1]\nspeed = 400G\n[ecn]\npolicy = all");
        send_every_ipv4_checksum(code_point);
        assert_int_equal(rig_queue(1, 3).marked, 0x10000);
    }
}

static void a_flooded_frame_is_not_overtaken_once_its_host_is_learnt(void **state)
{
    for (unsigned workers = 1; workers <= 2; workers++) {
        rig_bridged(3, "[switch]\ncores = 1-%u", workers);
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 100, 0);
        struct rte_mbuf *reply =
            frame_of((struct frame_spec){.from = 1, .length = 100, .bridged = true});
        struct rte_mbuf *frames[8];

        for (unsigned i = 0; i < ARRAY_SIZE(frames); i++)
            frames[i] = wires_next_frame(flow);
        rig_receive(0, frames, 4, BURST);
        rig_receive(1, &reply, 1, BURST);
        rig_receive(0, frames + 4, 4, BURST);
        rig_drain(); /* the rig checks the order */
        assert_int_equal(rig.peers[1].record_count, 8);
        assert_int_equal(rig.peers[2].record_count, 4);
    }
}

/*
 * Priorities 0 and 1 are lossy, and 3 and 4 lossless. Each frame takes one cell. Of a group's 8
 * frames, priority 0 has room for all, 1 for 3, 3 for 2 and the rest in headroom, and 4 for 5.
 */
static void several_groups_of_a_burst_go_over_their_limits(void **state)
{
    static const unsigned priorities[] = {4, 1, 0, 3};
    static const unsigned admitted[PRIORITIES] = {[0] = 8, [1] = 3, [3] = 8, [4] = 5};

    for (unsigned workers = 1; workers <= 2; workers++) {
        struct flow *flows[2 * ARRAY_SIZE(priorities)];
        struct rte_mbuf *frames[BURST];

        rig_routed(3, "[switch]\ncores = 1-%u\n[port p1]\nblocked = yes\n[port p2]\nblocked = yes",
                   workers);

        /* No setting gives limits of so few cells, since software adds headroom of its own. */
        struct buffer_profile *profile = (struct buffer_profile *)rig_plan();
        struct port_profile *limits = &profile->ports[0];
        memset(limits->software_headroom, 0, sizeof(limits->software_headroom));
        limits->groups[0] = (struct pg_profile){.reserved = 8};
        limits->groups[1] = (struct pg_profile){.reserved = 3};
        limits->groups[3] = (struct pg_profile){.reserved = 2, .headroom = 6};
        limits->groups[4] = (struct pg_profile){.reserved = 1, .headroom = 4};

        for (unsigned i = 0; i < ARRAY_SIZE(flows); i++)
            flows[i] = rig_simple_flow(0, 1 + i / 4, 8 * priorities[i % 4], 100, 0);
        for (unsigned i = 0; i < BURST; i++)
            frames[i] = wires_next_frame(flows[i % ARRAY_SIZE(flows)]);
        rig_receive(0, frames, BURST, BURST);
        rig_run(US);
        assert_int_equal(rig_drops(DROP_INGRESS_LIMIT), 5);
        assert_int_equal(rig_drops(DROP_HEADROOM), 3);
        assert_int_equal(rig_cells(0, 3).headroom, 6);
        assert_int_equal(rig_cells(0, 4).headroom, 4);
        assert_int_equal(rig.sw->ports[0].pausing, 1 << 3 | 1 << 4);

        /* Each group's first frames are the ones that were admitted. */
        rig_drain();
        for (unsigned i = 0; i < ARRAY_SIZE(flows); i++) {
            unsigned count = (admitted[priorities[i % 4]] + (i < 4)) / 2;

            assert_int_equal(flows[i]->delivered, count);
            assert_int_equal(flows[i]->next_psn[flows[i]->frame.to], count);
        }
    }
}

/* A bridged frame for host 2, which is not IP so that it can have any length. */
static void receive_for_host_2(unsigned port, unsigned length)
{
    const uint8_t bytes[1024] = {2, 0, 0, 0, 2, 2, 2, 0, 0, 0, (uint8_t)port, 2, 0x88, 0xb5};
    struct rte_mbuf *frame = wires_frame(bytes, length, NULL);

    rig_receive(port, &frame, 1, 1);
}

struct queue_filling {
    unsigned count;
    unsigned short_frame; /* the number, from 1, of one that needs padding */
    unsigned other_port;  /* likewise of one from another ingress port */
};

/* Fills a queue of p2, and first polls `early` before its last frame is due to start. */
static void assert_shaped_exactly(struct queue_filling filling, tick_t early)
{
    const struct peer *peer = &rig.peers[2];
    tick_t last_start = 0, end;

    rig_bridged(3, "[switch]\nstall = 5ms");
    rig_inject_frame((struct frame_spec){.from = 2, .to = 9});
    rig_run(MS);
    end = rig.now;
    for (unsigned n = 1; n <= filling.count; n++) {
        unsigned length = n == filling.short_frame ? 20 : 60 + 29 * (n - 1);

        receive_for_host_2(n == filling.other_port, length);
        last_start = end;
        end += (max_u64(length, 60) + 24) * BYTE_TICKS;
    }
    rig.now = last_start - early;
    rig_run(0);
    assert_int_equal(peer->record_count, filling.count - (early > 0));
    assert_int_equal(peer->tx_bursts, div_round_up(peer->record_count, BURST));

    receive_for_host_2(0, 100);
    rig_run(100 * US);
    assert_int_equal(peer->records[filling.count - 1].at, last_start);
    assert_int_equal(peer->records[filling.count].at, end);
    for (unsigned port = 0; port < 2; port++)
        assert_int_equal(rig_cells(port, 0).reserved + rig_cells(port, 0).shared, 0);
}

static void a_whole_queue_leaves_at_once_and_is_charged_as_frame_by_frame(void **state)
{
    static const struct queue_filling fillings[] = {
        {.count = 2},          {.count = BURST},      {.count = BURST + 1},
        {8, .short_frame = 1}, {8, .short_frame = 4}, {8, .short_frame = 8},
        {8, .other_port = 1},  {8, .other_port = 4},  {8, .other_port = 8},
    };

    for (size_t i = 0; i < ARRAY_SIZE(fillings); i++) {
        assert_shaped_exactly(fillings[i], 0);
        assert_shaped_exactly(fillings[i], 1);
    }
}

static void the_shaper_makes_up_time_only_from_when_its_queue_filled(void **state)
{
    const tick_t frame_time = 1024 * BYTE_TICKS;
    struct rte_mbuf *frames[BURST];

    rig_routed(2, "[switch]\nstall = 5ms");
    for (unsigned late = 0; late < 4; late++) {
        rig_run(MS);

        size_t before = rig.peers[1].record_count;
        for (unsigned i = 0; i < BURST; i++)
            frames[i] =
                frame_of((struct frame_spec){.to = 1, .length = 1000, .dscp = LOSSLESS_DSCP});
        rig_receive(0, frames, BURST, BURST);
        rig.now += late * frame_time;
        rig_run(0);
        assert_int_equal(rig.peers[1].record_count - before, 1 + late);
    }
}

/* A path policy that never moves a QP, and notes how many frames it is told have passed. */
static struct {
    uint32_t interval_frames;
    unsigned count;
    uint64_t frames_since[BURST];
} reviews;

static void note_reviews(const struct policy_call *call, struct placement *placements,
                         unsigned count)
{
    for (struct placement *each = placements; each < placements + count; each++) {
        assert_in_range(reviews.count, 0, ARRAY_SIZE(reviews.frames_since) - 1);
        reviews.frames_since[reviews.count++] = each->since_bytes / (each->frame_bytes + 24);
        each->review_frames = reviews.interval_frames;
    }
}

static const struct policy counting = {
    .schema = {.kind = POLICY_PATH, .name = "counting", .help = "notes each review"},
    .place = note_reviews,
};
POLICY_REGISTER(counting);

static void later_frames_of_a_burst_count_towards_the_next_review(void **state)
{
    static const uint32_t intervals[] = {1, 8, BURST - 1, BURST, BURST + 1, 40, 100};

    for (size_t i = 0; i < ARRAY_SIZE(intervals); i++) {
        /* A QP is reviewed at most once in a burst. */
        const uint64_t period = max_u64(intervals[i], BURST);

        rig_routed(3, "[paths]\npolicy = counting\n[routes]\n10.0.9.0/24 = 10.0.1.2, 10.0.2.2");
        struct flow *flow = rig_simple_flow(0, 9, LOSSLESS_DSCP, 100, 0);

        reviews.interval_frames = intervals[i];
        reviews.count = 0;
        for (unsigned n = 0; n < 20; n++)
            rig_inject_burst(flow, BURST);
        assert_int_equal(reviews.count, div_round_up(flow->sent, period));
        for (unsigned n = 1; n < reviews.count; n++)
            assert_int_equal(reviews.frames_since[n], period);
    }
}

static void spraying_uses_every_path_even_for_full_bursts(void **state)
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
        RIG_TEST(every_ipv4_checksum_survives_the_ttl_decrement),
        RIG_TEST(every_ipv4_checksum_survives_a_mark),
        RIG_TEST(a_flooded_frame_is_not_overtaken_once_its_host_is_learnt),
        RIG_TEST(several_groups_of_a_burst_go_over_their_limits),
        RIG_TEST(a_whole_queue_leaves_at_once_and_is_charged_as_frame_by_frame),
        RIG_TEST(the_shaper_makes_up_time_only_from_when_its_queue_filled),
        RIG_TEST(later_frames_of_a_burst_count_towards_the_next_review),
        RIG_TEST(spraying_uses_every_path_even_for_full_bursts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
