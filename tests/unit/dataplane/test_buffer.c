/* The shared buffer. Where a test follows one of SONiC's QoS tests, it is named. */
#include <errno.h>

#include "tests/rig/rig.h"

/*
 * A pool that can be worked out by hand: no reservations, 50 cells of headroom for priority 3,
 * and a 250-byte frame that takes one cell. Frames go to the last port, which is blocked.
 */
#define FRAME 250
#define HEADROOM 50
#define POOL 1000

static void start_with(unsigned ports, unsigned headroom_cells, const char *buffer)
{
    rig_routed(ports,
               "[buffer]\nsize = %u\n%s\n"
               "[priority 0]\nreserved=0\n[priority 1]\nreserved=0\n[priority 2]\nreserved=0\n"
               "[priority 3]\nreserved=0\nalpha=1\nheadroom=%u\nxon_offset=5120\n"
               "[priority 4]\nreserved=0\nlossless=no\n[priority 5]\nreserved=0\n"
               "[priority 6]\nreserved=0\n[priority 7]\nreserved=0\n",
               (POOL + headroom_cells) * 256, buffer, HEADROOM * 256);
    rig_set("port p%u blocked=yes", ports - 1);
    assert_int_equal(rig_plan()->shared[CELLS], POOL);
}

static void start(unsigned ports)
{
    start_with(ports, ports * HEADROOM, "");
}

static struct flow *flow_to_last(unsigned from, unsigned dscp)
{
    return rig_simple_flow(from, rig.sw->port_count - 1, dscp, FRAME, 0);
}

/* Returns how many frames that took, counting the one that caused the pause. */
static unsigned fill_until_paused(struct flow *flow)
{
    unsigned frames = 0;

    for (; !rig_is_pausing(flow->frame.from, 3); frames++) {
        assert_in_range(frames, 0, 2 * POOL);
        rig_inject(flow, 1);
    }
    return frames;
}

/* Lets exactly so many frames out of a port. */
static void release(unsigned port, unsigned frames)
{
    rig.peers[port].accepts = frames;
    rig_set("port p%u blocked=no", port);
    rig_run((frames + 10) * US);
    assert_int_equal(rig.peers[port].accepts, 0);
}

/* PfcXoffLimit, PGDrop. With alpha 1 the limit is half the pool. */
static void xoff_comes_at_the_limit_and_drops_only_past_headroom(void **state)
{
    start(2);
    struct flow *flow = flow_to_last(0, LOSSLESS_DSCP);

    rig_inject(flow, POOL / 2);
    assert_int_equal(rig.peers[0].pfc_count, 0);
    rig_inject(flow, 1);
    assert_true(rig_is_pausing(0, 3));
    rig_inject(flow, HEADROOM - 1);
    assert_int_equal(rig_all_drops(), 0);

    rig_inject(flow, 17);
    assert_int_equal(rig_drops(DROP_HEADROOM), 17);
    assert_int_equal(port_stats_read(rig.sw, 0).in.groups[3].dropped, 17);
    assert_int_equal(port_stats_read(rig.sw, 1).dropped, 0);
    rig_drain();
    assert_int_equal(flow->delivered, POOL / 2 + HEADROOM);
}

/* PfcXonLimit, XonHysteresis. Use u resumes once u <= (POOL - u) - 20, that is at 490. */
static void xon_waits_for_free_headroom_and_the_offset(void **state)
{
    start(4);
    rig_set("port p1 blocked=yes");
    rig_set("port p2 blocked=yes");
    rig_inject(rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, 0), 30);
    rig_inject(rig_simple_flow(0, 2, LOSSLESS_DSCP, FRAME, 0), 9);
    rig_inject(flow_to_last(0, LOSSLESS_DSCP), 530 - 39);

    release(1, 30);
    assert_int_equal(rig_cells(0, 3).headroom, 0);
    assert_true(rig_is_pausing(0, 3));
    release(2, 9);
    assert_true(rig_is_pausing(0, 3));
    release(3, 1);
    assert_int_equal(rig_cells(0, 3).shared, 490);
    assert_false(rig_is_pausing(0, 3));
    assert_int_equal(rig_all_drops(), 0);
}

static void xon_is_a_floor_under_the_offset(void **state)
{
    start(2);
    rig_set("priority 3 xon=25600 xon_offset=1MB");
    fill_until_paused(flow_to_last(0, LOSSLESS_DSCP));
    release(1, 400);
    assert_true(rig_is_pausing(0, 3));
    release(1, 1);
    assert_int_equal(rig_cells(0, 3).shared, 100);
    assert_false(rig_is_pausing(0, 3));
}

/* SharedReservationSize: each group gets half of what the others left. */
static void each_group_pauses_at_the_predicted_count(void **state)
{
    const unsigned expected[] = {500, 250, 125, 63, 31};

    start(6);
    for (unsigned port = 0; port < ARRAY_SIZE(expected); port++)
        assert_int_equal(fill_until_paused(flow_to_last(port, LOSSLESS_DSCP)), expected[port] + 1);
    assert_int_equal(rig_all_drops(), 0);
}

static void saturated_groups_settle_at_their_fair_share(void **state)
{
    start(5);
    rig_set("priority 3 alpha=1/2");
    for (unsigned port = 0; port < 4; port++)
        flow_to_last(port, LOSSLESS_DSCP)->count = ENDLESS;
    rig_run(MS);
    for (unsigned port = 0; port < 4; port++) /* alpha B / (1 + N alpha) */
        assert_near(rig_cells(port, 3).shared, POOL / 6.0, 2);
    assert_int_equal(rig_all_drops(), 0);
}

/* HeadroomPoolSize, PfcStormWithSharedHeadroomOccupancy. */
static void shared_headroom_fills_before_any_drop_and_then_empties(void **state)
{
    struct flow *flows[4];

    start_with(5, 120, "shared_headroom = 30720");
    for (unsigned port = 0; port < 4; port++) {
        flows[port] = flow_to_last(port, LOSSLESS_DSCP);
        fill_until_paused(flows[port]);
    }
    for (unsigned port = 0; port < 4; port++)
        rig_inject(flows[port], 29);
    assert_int_equal(pool_stats_read(rig.sw).headroom_cells, 120);
    assert_int_equal(rig_all_drops(), 0);
    rig_inject(flows[2], 1);
    assert_int_equal(rig_drops(DROP_HEADROOM), 1);
    assert_int_equal(pool_stats_read(rig.sw).headroom_peak_cells, 120);

    rig_storm(4, 1 << 3, 10 * MS);
    rig_run(MS);
    rig_set("port p4 blocked=no");
    rig_run(8 * MS);
    assert_true(rig_is_pausing(0, 3));
    rig_run(10 * MS);

    size_t sent = rig.peers[0].pfc_count;
    rig_run(20 * MS);
    assert_int_equal(rig.peers[0].pfc_count, sent);
    for (unsigned port = 0; port < 4; port++)
        assert_false(rig_is_pausing(port, 3));
}

/* LossyQueue. A frame is charged before its queue is asked: it fits while n <= (POOL - n) / 4. */
static void a_lossy_queue_drops_at_its_limit_and_never_pauses(void **state)
{
    start(2);
    rig_set("priority 1 queue_alpha=1/4");
    struct flow *flow = flow_to_last(0, LOSSY_DSCP);

    rig_inject(flow, 200);
    assert_int_equal(rig_all_drops(), 0);
    rig_inject(flow, 300);
    assert_int_equal(rig_drops(DROP_QUEUE_LIMIT), 300);
    assert_int_equal(rig_queue(1, 1).dropped, 300);

    rig_set("priority 1 queue_alpha=8 alpha=1");
    rig_inject(flow, 310);
    assert_int_equal(rig_drops(DROP_INGRESS_LIMIT), 10);
    assert_int_equal(rig.peers[0].pfc_count, 0);
}

/* PgMinThreshold. */
static void a_reservation_is_honoured_when_the_pool_is_gone(void **state)
{
    start(4);
    rig_set("buffer policy=static");
    rig_set("port p1 priority 2 reserved=10240");
    rig_set("port p3 priority 2 reserved=10240");
    rig_inject(flow_to_last(0, LOSSLESS_DSCP), POOL - 80);
    assert_int_equal(rig_all_drops(), 0);

    rig_inject(flow_to_last(2, 16), 5);
    assert_int_equal(port_stats_read(rig.sw, 2).dropped, 5);
    rig_inject(flow_to_last(1, 16), 45);
    assert_int_equal(rig_cells(1, 2).reserved, 40);
    assert_int_equal(port_stats_read(rig.sw, 1).dropped, 5);
}

/* The five watermark tests. */
static void peaks_follow_the_fill_and_stop_at_the_limits(void **state)
{
    start_with(2, 80, "shared_headroom = 20480");
    struct flow *flow = flow_to_last(0, LOSSLESS_DSCP);

    for (unsigned sent = 20; sent <= 600; sent += 20) {
        uint64_t shared = min_u64(sent, POOL / 2), headroom = min_u64(sent - shared, HEADROOM);

        rig_inject(flow, 20);
        assert_int_equal(pg_stats_read(rig.sw, 0, 3).shared_peak_cells, shared);
        assert_int_equal(pg_stats_read(rig.sw, 0, 3).headroom_peak_cells, headroom);
        assert_int_equal(pool_stats_read(rig.sw).shared_peak[CELLS], shared);
        assert_int_equal(pool_stats_read(rig.sw).headroom_peak_cells, headroom);
        assert_int_equal(rig_queue(1, 3).peak_bytes, (shared + headroom) * FRAME);
    }
    release(1, 450);
    assert_int_equal(rig_queue(1, 3).peak_bytes, 550 * FRAME);
    rig_clear();
    assert_int_equal(rig_queue(1, 3).peak_bytes, 100 * FRAME);
    assert_int_equal(pg_stats_read(rig.sw, 0, 3).shared_peak_cells, 100);
    assert_int_equal(pg_stats_read(rig.sw, 0, 3).headroom_peak_cells, 0);
    assert_int_equal(pool_stats_read(rig.sw).shared_peak[CELLS], 100);
    rig_run(MS);
    assert_near((uint64_t)queue_stats_mean(rig.sw, 1, 3, rig.now), 100 * FRAME, 0.1);
}

static void a_burst_is_charged_as_its_frames_would_be(void **state)
{
    struct occupancy held[2];

    for (unsigned burst = 1; burst <= BURST; burst += BURST - 1) {
        start(2);
        rig_set("priority 3 alpha=4 reserved=2000");
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 60, 0);

        flow->max_length = 1500;
        for (unsigned sent = 0; sent < 8 * BURST; sent += burst) {
            rig.random.state = sent / BURST * 1000 + sent % BURST * GOLDEN_RATIO_64;
            rig_inject_burst(flow, burst);
        }
        held[burst > 1] = rig_cells(0, 3);
    }
    assert_true(held[0].headroom > 0);
    assert_memory_equal(&held[0], &held[1], sizeof(held[0]));
}

static void frames_take_whole_cells_of_any_size(void **state)
{
    const unsigned cells[] = {64, 96, 208, 256, 4096};

    for (size_t i = 0; i < ARRAY_SIZE(cells); i++) {
        rig_routed(1, "[buffer]\ncell = %u", cells[i]);
        for (unsigned length = 1; length < 10000; length++)
            assert_int_equal(cells_of(rig_plan(), length), (length + cells[i] - 1) / cells[i]);
    }
}

static void reservations_past_the_buffer_are_refused_and_scant_headroom_is_warned_of(void **state)
{
    struct error error;

    rig_routed(2, "[buffer]\nsize = 1MiB");
    assert_int_equal(rig.warnings, 0);
    assert_int_equal(rig_try_set("priority 0 reserved=600KB", &error), -EINVAL);
    assert_non_null(strstr(error.text, "needs at least"));
    assert_int_equal(sw_config(rig.sw)->ports[0].priorities[0].reserved_bytes, 2048);

    rig_routed(2, "[port p1 priority 4]\nheadroom = 0");
    assert_int_equal(rig.warnings, 1);
}

static void lossless_frames_are_never_dropped_at_egress(void **state)
{
    rig_routed(
        6, "[buffer]\nsize = 2MiB\n[priority 3]\nalpha=8\nwred=yes\nwred_min=1KB\nwred_max=2KB\n"
           "queue_alpha=1/128\n[priority 4]\nqueue_alpha=1/128\n[port p5]\nblocked=yes");
    for (unsigned port = 0; port < 5; port++) {
        rig_simple_flow(port, 5, LOSSLESS_DSCP, 1000, ENDLESS)->frame.ecn = NOT_ECT;
        rig_simple_flow(port, 5, 32, 300, ENDLESS);
        rig_simple_flow(port, 5, LOSSY_DSCP, 4000, ENDLESS);
    }
    rig_run(3 * MS);
    rig_drain();
    for (unsigned i = 0; i < rig.flow_count; i++)
        assert_int_equal(rig.flows[i].delivered == rig.flows[i].sent, i % 3 != 2);
    assert_int_equal(rig_all_drops(), rig_drops(DROP_QUEUE_LIMIT) + rig_drops(DROP_INGRESS_LIMIT));
}

static void shrinking_a_limit_below_its_use_loses_nothing(void **state)
{
    rig_routed(2, "[port p1]\nblocked=yes\n[priority 3]\nreserved=100KB");
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, ENDLESS);

    rig_run(400 * US);
    assert_false(rig_is_pausing(0, 3));
    rig_set("priority 3 alpha=1/256 reserved=0");
    rig_run(100 * US);
    assert_true(rig_is_pausing(0, 3));
    rig_drain();
    assert_int_equal(flow->delivered, flow->sent);
}

/* The rig fails if the switch ever holds more frames than its plan says. */
static void short_frames_run_out_of_descriptors_and_pause_in_time(void **state)
{
    rig_routed(4, "[buffer]\ndescriptors = 600\n[priority 3]\nalpha=64\n[priority 4]\nalpha=64");
    rig.memory = rig_plan()->descriptors + 1;
    rig_storm(3, 1 << 3 | 1 << 4, 20 * MS);
    rig_run(10 * US);
    for (unsigned port = 0; port < 3; port++) {
        rig_simple_flow(port, 3, LOSSLESS_DSCP, 60, ENDLESS);
        rig_simple_flow(port, 3, 32, 60, ENDLESS);
    }
    rig_run(10 * MS);
    assert_in_range(pool_stats_read(rig.sw).shared[DESCRIPTORS], 590, 600);
    assert_true(rig_is_pausing(1, 3) && rig_is_pausing(1, 4));
    assert_true(rig.peers[1].pfc_count > 10);

    rig.peers[3].storm.quanta = 0;
    rig_run(rig.peers[3].storm.period);
    assert_true(rig.flows[0].delivered > 0);
    rig_drain();
    assert_int_equal(rig_all_drops(), 0);
}

static void a_change_that_needs_more_memory_than_there_is_is_refused(void **state)
{
    struct error error;

    rig_routed(2, " ");
    rig.sw->options.descriptors = rig_plan()->descriptors + 100;
    assert_int_equal(rig_try_set("priority 3 headroom=1MB", &error), -EINVAL);
    assert_non_null(strstr(error.text, "restart"));
    assert_int_equal(rig_plan()->ports[0].groups[3].headroom,
                     rig_plan()->ports[0].needed_headroom_cells);
}

static void the_static_policy_gives_a_fixed_share(void **state)
{
    start(3);
    rig_set("policy static limit=76800");
    rig_set("buffer policy=static");
    assert_int_equal(fill_until_paused(flow_to_last(0, LOSSLESS_DSCP)), 301);
    assert_int_equal(fill_until_paused(flow_to_last(1, LOSSLESS_DSCP)), 301);
}

static void a_priority_can_stop_and_start_being_lossless(void **state)
{
    rig_routed(2, "[port p1]\nblocked=yes\n[priority 3]\nalpha=1/64");
    rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, ENDLESS);
    rig_run(MS);
    assert_true(rig_is_pausing(0, 3));
    rig_set("priority 3 lossless=no");
    assert_false(rig_is_pausing(0, 3));
    assert_int_equal(rig_cells(0, 3).headroom, 0);
    rig_run(MS);
    rig_set("priority 3 lossless=yes");
    rig_run(MS);
    assert_true(rig_is_pausing(0, 3));
    assert_int_equal(rig_drops(DROP_HEADROOM), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(xoff_comes_at_the_limit_and_drops_only_past_headroom),
        RIG_TEST(xon_waits_for_free_headroom_and_the_offset),
        RIG_TEST(xon_is_a_floor_under_the_offset),
        RIG_TEST(each_group_pauses_at_the_predicted_count),
        RIG_TEST(saturated_groups_settle_at_their_fair_share),
        RIG_TEST(shared_headroom_fills_before_any_drop_and_then_empties),
        RIG_TEST(a_lossy_queue_drops_at_its_limit_and_never_pauses),
        RIG_TEST(a_reservation_is_honoured_when_the_pool_is_gone),
        RIG_TEST(peaks_follow_the_fill_and_stop_at_the_limits),
        RIG_TEST(a_burst_is_charged_as_its_frames_would_be),
        RIG_TEST(frames_take_whole_cells_of_any_size),
        RIG_TEST(reservations_past_the_buffer_are_refused_and_scant_headroom_is_warned_of),
        RIG_TEST(lossless_frames_are_never_dropped_at_egress),
        RIG_TEST(shrinking_a_limit_below_its_use_loses_nothing),
        RIG_TEST(short_frames_run_out_of_descriptors_and_pause_in_time),
        RIG_TEST(a_change_that_needs_more_memory_than_there_is_is_refused),
        RIG_TEST(the_static_policy_gives_a_fixed_share),
        RIG_TEST(a_priority_can_stop_and_start_being_lossless),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
