/* Emulated cables: their delay, jitter and loss, and what they do to rates and headroom. */
#include "tests/rig/rig.h"

#define LONG_CABLE "emulate_delay = 10ms\nspeed = 1G\n"

static void a_long_cable_delays_at_full_rate_and_charges_nothing(void **state)
{
    rig_routed(2, "[port p0]\nspeed = 1G\n[port p1]\n" LONG_CABLE);

    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1082, ENDLESS);
    rig_run(10 * MS);
    assert_int_equal(flow->delivered, 0);
    rig_run(40 * MS);
    assert_near(flow->delivered_wire_bytes, 40 * 125000, 1);
    assert_in_range(rig.peers[1].records[0].at, 10 * MS, 10 * MS + 50 * US);
    assert_in_range(rig_queue(1, 3).peak_bytes, 0, 4 * 1082);
    assert_int_equal(rig.peers[0].pfc_count + rig_all_drops(), 0);
    rig_drain();
    assert_int_equal(flow->delivered, flow->sent);
}

/* The rig fails a test in which frames leave out of order. */
static void jitter_keeps_order_through_changes(void **state)
{
    rig_routed(2, "[port p1]\nemulate_delay = 1ms\nemulate_jitter = 500us\n");

    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1082, 0);
    tick_t least = TICK_NEVER, most = 0;
    for (size_t n = 0; n < 100; n++) {
        tick_t sent_at = rig.now;

        rig_inject(flow, 1);
        rig_run(2 * MS);
        least = min_u64(least, rig.peers[1].records[n].at - sent_at);
        most = max_u64(most, rig.peers[1].records[n].at - sent_at);
    }
    assert_in_range(most - least, 400 * US, 1010 * US);
    assert_in_range(least, 500 * US, 1100 * US);

    flow->count = 5000;
    rig_run(MS);
    rig_set("port p1 emulate_delay=100us emulate_jitter=50us");
    rig_run(MS);
    rig_set("port p1 emulate_delay=0 emulate_jitter=0");
    rig_run(5 * MS);
    assert_int_equal(flow->delivered, 5100);
}

static void each_lost_frame_is_counted(void **state)
{
    rig_routed(2, "[port p1]\nemulate_loss = 5%%\n");

    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 200, 20000);
    rig_run(10 * MS);
    assert_near(rig_drops(DROP_EMULATED_LOSS), 1000, 12);
    assert_int_equal(flow->delivered + rig_drops(DROP_EMULATED_LOSS), 20000);
}

static void frames_on_their_way_go_with_the_link(void **state)
{
    rig_routed(2, "[port p1]\n" LONG_CABLE);

    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 200, 50);
    rig_run(5 * MS);
    rig_link(1, false);
    rig_run(10 * MS);
    assert_int_equal(flow->delivered, 0);
    assert_int_equal(rig_drops(DROP_LINK_DOWN), 50);
}

/* The senders' half of the round trip is their reaction. */
static uint64_t drops_of_an_incast(const char *headroom)
{
    rig_routed(3,
               "[buffer]\nsize = 64MiB\n[watchdog]\naction = off\n[priority 3]\nalpha = 1/256\n%s\n"
               "[port p0]\n" LONG_CABLE "[port p1]\n" LONG_CABLE "[port p2]\nspeed = 100M\n",
               headroom);
    for (unsigned port = 0; port < 2; port++) {
        rig.peers[port].reaction = 10 * MS;
        rig_simple_flow(port, 2, LOSSLESS_DSCP, 1082, ENDLESS);
    }
    rig_run(400 * MS);
    assert_in_range(rig.peers[0].pfcs[0].at, 10 * MS, 20 * MS);

    uint64_t drops = rig_drops(DROP_HEADROOM);
    rig_stop();
    return drops;
}

static void automatic_headroom_allows_for_the_delay(void **state)
{
    assert_int_equal(drops_of_an_incast(""), 0);
    assert_true(drops_of_an_incast("headroom = 100KB") > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_long_cable_delays_at_full_rate_and_charges_nothing),
        RIG_TEST(jitter_keeps_order_through_changes),
        RIG_TEST(each_lost_frame_is_counted),
        RIG_TEST(frames_on_their_way_go_with_the_link),
        RIG_TEST(automatic_headroom_allows_for_the_delay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
