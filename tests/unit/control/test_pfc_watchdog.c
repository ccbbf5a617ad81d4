/* The PFC watchdog. Where a test follows one of SONiC's pfcwd tests, it is named. */
#include "tests/rig/rig.h"

#define DETECTION (100 * MS)
#define RESTORATION (200 * MS)
#define POLL (10 * MS)

static void start(unsigned ports, const char *action)
{
    rig_routed(ports, "[watchdog]\naction = %s\ndetection = 100ms\n[priority 3]\nalpha = 1/256",
               action);
}

/* Light enough that seconds pass quickly, and enough to fill a paused group in 3 ms. */
static struct flow *trickle(unsigned from, unsigned to, unsigned dscp)
{
    struct flow *flow = rig_simple_flow(from, to, dscp, 4000, ENDLESS);

    flow->percent = 1;
    return flow;
}

static const struct pfc_storm *storm_of(unsigned port, unsigned priority)
{
    return &rig.watchdog.storms[port][priority];
}

/* Runs until the storm's state is `active`, and returns how long that took. */
static tick_t time_until(unsigned port, bool active)
{
    tick_t start = rig.now;

    while (storm_of(port, 3)->active != active) {
        assert_in_range(rig.now - start, 0, TICKS_PER_S);
        rig_run(MS / 2);
    }
    return rig.now - start;
}

/* basic. */
static void a_long_storm_drops_and_a_short_one_does_not(void **state)
{
    start(2, "drop");
    struct flow *flow = trickle(0, 1, LOSSLESS_DSCP);

    rig_storm(1, 1 << 3, DETECTION / 2);
    rig_run(3 * DETECTION);
    assert_int_equal(rig_all_drops(), 0);

    rig_storm(1, 1 << 3, DETECTION + 2 * POLL);
    rig_run(DETECTION + RESTORATION + 4 * POLL);
    uint64_t lost = rig_drops(DROP_WATCHDOG);
    assert_true(lost > 600);
    assert_int_equal(storm_of(1, 3)->restored, 1);

    rig_run(DETECTION);
    rig_drain();
    assert_int_equal(flow->delivered, flow->sent - lost);
}

/* burst. */
static void repeated_short_storms_never_trigger(void **state)
{
    start(2, "drop");
    trickle(0, 1, LOSSLESS_DSCP);
    for (unsigned round = 0; round < 20; round++) {
        rig_storm(1, 1 << 3, 75 * MS); /* the pause runs on for 3 ms, and no poll sees the gap */
        rig_run(round ? 80 * MS : 85 * MS);
    }
    assert_int_equal(storm_of(1, 3)->detected, 0);
    assert_int_equal(rig_all_drops(), 0);
}

/* no traffic, runtime traffic. */
static void an_empty_a_busy_or_a_blocked_queue_never_triggers(void **state)
{
    start(4, "drop");
    rig_set("port p2 speed=50M");
    rig_set("port p3 blocked=yes");
    rig_storm(1, 1 << 3, 5 * DETECTION);
    rig_storm(3, 1 << 3, 5 * DETECTION);
    trickle(0, 2, LOSSLESS_DSCP);
    trickle(1, 3, LOSSLESS_DSCP);
    rig_run(4 * DETECTION);
    for (unsigned port = 0; port < 4; port++)
        assert_int_equal(storm_of(port, 3)->detected, 0);
}

/* actions. */
static void each_action_does_what_it_says(void **state)
{
    const char *actions[] = {"drop", "forward", "alert", "off"};

    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        start(2, actions[i]);
        rig_storm(1, 1 << 3, TICKS_PER_S);
        struct flow *towards = trickle(0, 1, LOSSLESS_DSCP);
        rig_run(DETECTION + 3 * POLL);
        assert_int_equal(storm_of(1, 3)->detected, i < 3);

        struct flow *from = trickle(1, 0, LOSSLESS_DSCP);
        struct flow *other = trickle(0, 1, 32);
        size_t pauses = rig.peers[0].pfc_count;
        rig_run(DETECTION);
        assert_int_equal(towards->delivered > 0, i == 1);
        assert_int_equal(from->delivered > 0, i != 0);
        assert_true(other->delivered + 1 >= other->sent);
        assert_int_equal(rig.peers[0].pfc_count > pauses, i >= 2);
        assert_int_equal(rig_drops(DROP_WATCHDOG) > 0, i == 0);
        assert_int_equal(rig_all_drops(), rig_drops(DROP_WATCHDOG));
    }
}

/* many-to-one, all-to-all. */
static void flows_that_avoid_the_stormed_port_lose_nothing(void **state)
{
    start(4, "drop");
    for (unsigned from = 0; from < 4; from++)
        for (unsigned to = 0; to < 4; to++)
            if (from != to)
                trickle(from, to, LOSSLESS_DSCP);
    rig_storm(3, 1 << 3, 2 * DETECTION);
    rig_run(3 * DETECTION);
    rig_drain();
    for (const struct flow *flow = rig.flows; flow < rig.flows + rig.flow_count; flow++)
        assert_int_equal(flow->delivered < flow->sent,
                         flow->frame.from == 3 || flow->frame.to == 3);
}

/* timer accuracy. */
static void detection_and_restoration_are_within_a_poll(void **state)
{
    start(2, "drop");
    trickle(0, 1, LOSSLESS_DSCP);
    for (unsigned round = 0; round < 6; round++) {
        rig_run(1700 * US * round);
        rig_storm(1, 1 << 3, TICKS_PER_S);
        assert_in_range(time_until(1, true), DETECTION, DETECTION + POLL + MS);
        rig.peers[1].storm.until = 0;
        rig_pause(1, 1 << 3, 0xffff);
        assert_in_range(time_until(1, false), RESTORATION, RESTORATION + POLL);
    }
}

static void a_lasting_storm_is_one_storm_and_xon_does_not_prolong_it(void **state)
{
    start(2, "drop");
    trickle(0, 1, LOSSLESS_DSCP);
    trickle(0, 1, 32);
    rig_storm(1, 1 << 3 | 1 << 4, 100 * RESTORATION);
    rig_run(10 * RESTORATION);
    for (unsigned priority = 3; priority <= 4; priority++) {
        assert_int_equal(storm_of(1, priority)->detected, 1);
        assert_int_equal(storm_of(1, priority)->restored, 0);
    }
    rig.peers[1].storm.quanta = 0;
    assert_in_range(time_until(1, false), RESTORATION - 2 * MS, RESTORATION + POLL);
    assert_false(storm_of(1, 4)->active);
}

static void a_flush_frees_everything_and_resumes_the_peer_unprompted(void **state)
{
    for (unsigned round = 0; round < 4; round++) {
        bool by_link = round % 2;

        rig_routed(2, "[watchdog]\naction = drop\ndetection = 100ms\n[switch]\ncores = %s",
                   round / 2 ? "0,0" : "0");
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 200, ENDLESS);
        rig_storm(1, 1 << 3, DETECTION + 2 * POLL);
        rig_run(5 * MS);
        flow->count = 0;
        assert_true(rig_cells(0, 3).headroom > 0);

        uint64_t held = rig.live;
        if (by_link)
            rig_link(1, false);
        rig_run(DETECTION + 2 * POLL);
        assert_int_equal(rig_drops(by_link ? DROP_LINK_DOWN : DROP_WATCHDOG), held);
        assert_int_equal(pool_stats_read(rig.sw).shared[CELLS] + rig_cells(0, 3).headroom, 0);
        assert_false(rig_is_pausing(0, 3));

        rig_link(1, true);
        rig_run(RESTORATION + POLL);
        flow->count = 100;
        rig_run(MS);
        assert_int_equal(flow->delivered, flow->sent - held);
    }
}

static void switching_the_watchdog_off_ends_its_action(void **state)
{
    start(2, "drop");
    trickle(0, 1, LOSSLESS_DSCP);
    rig_storm(1, 1 << 3, TICKS_PER_S);
    time_until(1, true);
    rig_set("watchdog action=off");

    uint64_t lost = rig_all_drops();
    rig_run(DETECTION);
    assert_int_equal(rig_all_drops(), lost);
    assert_true(rig_is_pausing(0, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_long_storm_drops_and_a_short_one_does_not),
        RIG_TEST(repeated_short_storms_never_trigger),
        RIG_TEST(an_empty_a_busy_or_a_blocked_queue_never_triggers),
        RIG_TEST(each_action_does_what_it_says),
        RIG_TEST(flows_that_avoid_the_stormed_port_lose_nothing),
        RIG_TEST(detection_and_restoration_are_within_a_poll),
        RIG_TEST(a_lasting_storm_is_one_storm_and_xon_does_not_prolong_it),
        RIG_TEST(a_flush_frees_everything_and_resumes_the_peer_unprompted),
        RIG_TEST(switching_the_watchdog_off_ends_its_action),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
