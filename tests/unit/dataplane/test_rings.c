/* Losslessness on devices with rings, under workers that poll late or not at all. */
#include "tests/rig/rig.h"

#define GIGABIT UINT64_C(1000000000)
#define FRAME 4170
#define RING 256
#define PRIORITY_3 (1U << 3)
#define NO_ECN "[priority 3]\necn = no\n"

static const struct port_device_info nic = {.link_bps = 10 * GIGABIT, .ring_frames = RING};
static const struct port_device_info memif = {
    .ring_frames = RING, .ring_holds_peer = true, .assumed_bps = 10 * GIGABIT};

static void stall(tick_t duration)
{
    rig_run(1);
    rig.stalled_until = rig.now + duration;
    rig_run(duration);
}

/* What the device has been handed and has not yet sent. */
static tick_t backlog(unsigned port)
{
    return sub_floor(rig.peers[port].hears_at, rig.now);
}

static tick_t frame_time(uint64_t bps)
{
    return (uint64_t)(FRAME + 24) * 8 * TICKS_PER_S / bps;
}

/* Leaves `count` frames in p1's queue, which has just begun to send. */
static struct flow *fill_queue(unsigned dscp, unsigned count)
{
    struct flow *flow = rig_simple_flow(0, 1, dscp, FRAME, count);

    rig_set("port p1 blocked=yes");
    rig_run(20 * MS);
    rig_set("port p1 blocked=no");
    rig_run(10 * US);
    return flow;
}

static void a_full_wire_makes_up_no_time(void **state)
{
    static const char *const speeds[] = {"auto", "10G", "unlimited"};

    for (size_t i = 0; i < ARRAY_SIZE(speeds); i++) {
        rig_polled(nic, 2, "[switch]\nstall = 500us\n[port p1]\nspeed = %s\n", speeds[i]);
        struct flow *flow = fill_queue(LOSSLESS_DSCP, 200);

        stall(200 * US);
        uint64_t before = flow->delivered;
        for (unsigned step = 0; step < 100; step++) {
            rig_run(US);
            assert_in_range(backlog(1), 0,
                            rig_plan()->ports[1].tx_backlog + frame_time(10 * GIGABIT));
        }
        assert_near(flow->delivered - before, 100.0 * US / (double)frame_time(10 * GIGABIT), 10);
        rig_drain();
    }
}

static void a_shaped_port_makes_up_time_at_the_wires_speed(void **state)
{
    rig_polled(nic, 2, "[switch]\nstall = 500us\n[port p1]\nspeed = 2G\n");
    struct flow *flow = fill_queue(LOSSLESS_DSCP, 200);

    stall(490 * US);
    for (unsigned step = 0; step < 500; step++) {
        rig_run(US);
        assert_in_range(backlog(1), 0, rig_plan()->ports[1].tx_backlog + frame_time(10 * GIGABIT));
    }
    assert_near(flow->delivered, MS / (double)frame_time(2 * GIGABIT), 3);
    rig_drain();
}

static void an_xoff_behind_unread_data_is_obeyed_before_anything_is_sent(void **state)
{
    rig_polled(memif, 3, "[switch]\nstall = 500us\n[port p1]\nspeed = 1G\n");
    struct flow *flow = fill_queue(LOSSLESS_DSCP, 200);
    uint64_t before = flow->delivered;

    rig_simple_flow(1, 2, LOSSLESS_DSCP, 1000, 200);
    rig.stalled_until = rig.now + 400 * US;
    rig_run(300 * US);
    rig_storm(1, PRIORITY_3, 2 * MS);
    rig_run(MS);
    assert_int_equal(flow->delivered, before);
    rig_drain();
}

/* Fills the headroom of `port` through lapses, so that it is no longer read. */
static void lapse_until_unread(unsigned port)
{
    for (unsigned n = 0; worker_room(sw_worker(rig.sw, 0), port); n++) {
        assert_true(n < 20);
        rig_run(MS);
        stall(4 * MS);
    }
}

static void a_port_that_is_not_read_holds_its_lossless_frames(void **state)
{
    rig_polled(memif, 3, NO_ECN "[port p2]\nspeed = 100M\n");
    struct flow *cause = rig_simple_flow(1, 2, LOSSLESS_DSCP, FRAME, ENDLESS);

    lapse_until_unread(1);
    cause->count = 0;
    struct flow *lossless = rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, 10);
    struct flow *lossy = rig_simple_flow(0, 1, LOSSY_DSCP, FRAME, 10);
    rig_run(200 * US);
    assert_int_equal(worker_room(sw_worker(rig.sw, 0), 1), 0);
    assert_int_equal(lossy->delivered, 10);
    assert_int_equal(lossless->delivered, 0);
    rig_set("port p2 speed=10G");
    rig_run(10 * MS);
    assert_int_equal(lossless->delivered, 10);
    assert_int_equal(rig_all_drops(), 0);
    rig_drain();
}

static void two_unread_ports_do_not_wait_for_each_other_for_ever(void **state)
{
    rig_polled(memif, 2,
               NO_ECN "[port p0]\npfc_send = backpressure\nblocked = yes\n"
                      "[port p1]\npfc_send = backpressure\nblocked = yes\n");
    struct flow *flows[] = {rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, 2000),
                            rig_simple_flow(1, 0, LOSSLESS_DSCP, FRAME, 2000)};

    rig_run(7 * MS);
    rig_set("port p0 blocked=no");
    rig_set("port p1 blocked=no");
    stall(MS);
    rig_run(20 * MS);
    assert_int_equal(flows[0]->delivered + flows[1]->delivered, 4000);
    rig_drain();
}

static void a_peer_that_cannot_get_our_xoff_is_not_dropped(void **state)
{
    for (unsigned accepts = 0; accepts < 2; accepts++) {
        rig_polled(memif, 3, NO_ECN "[port p1]\nblocked = yes\n");
        /* Its ring takes nothing, or takes the XOFF behind data that it has not read. */
        rig.peers[0].ignores_pfc = true;
        if (accepts)
            rig.peers[0].refuses = UINT8_MAX;
        else
            rig.peers[0].accepts = 0;
        rig_simple_flow(2, 0, LOSSLESS_DSCP, FRAME, accepts);
        rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, 3000);
        rig_run(12 * MS);
        assert_int_equal(worker_room(sw_worker(rig.sw, 0), 0), 0);
        assert_int_equal(rig_all_drops(), 0);
        rig_drain();
    }
}

static void a_peer_on_a_faster_link_than_assumed_stays_paused(void **state)
{
    static const uint64_t real_speeds[] = {10 * GIGABIT, 100 * GIGABIT, 400 * GIGABIT};

    for (size_t i = 0; i < ARRAY_SIZE(real_speeds); i++) {
        rig_polled((struct port_device_info){.ring_frames = 32, .assumed_bps = GIGABIT}, 2,
                   NO_ECN "alpha = 1/64\n[port p0]\nspeed = 1G\n[port p1]\nblocked = yes\n");
        rig.peers[0].pause_bps = real_speeds[i];
        rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, ENDLESS);
        rig_run(300 * MS);
        assert_int_equal(rig_all_drops(), 0);
        rig_drain();
    }
}

static void a_peer_that_stays_paused_gets_no_extra_xoff(void **state)
{
    rig_polled(memif, 2, NO_ECN "alpha = 1/64\n[port p1]\nblocked = yes\n");
    rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, ENDLESS);
    rig_run(100 * MS);
    assert_near(rig.peers[0].pfc_count, 100.0 * MS / (839 * US), 2);
    rig_drain();
}

static void a_link_that_returns_to_a_full_group_loses_nothing(void **state)
{
    rig_routed(2, NO_ECN "alpha = 1/64\n[port p0]\ndelay = 20us\n[port p1]\nblocked = yes\n");
    rig_simple_flow(0, 1, LOSSLESS_DSCP, FRAME, ENDLESS);
    for (unsigned flap = 0; flap < 20; flap++) {
        rig_run(MS);
        rig_link(0, false);
        rig_run(US);
        rig.peers[0].paused_until[3] = 0;
        rig_link(0, true);
    }
    rig_run(MS);
    assert_int_equal(rig_drops(DROP_HEADROOM), 0);
    assert_true(rig_is_pausing(0, 3));
    rig_drain();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_full_wire_makes_up_no_time),
        RIG_TEST(a_shaped_port_makes_up_time_at_the_wires_speed),
        RIG_TEST(an_xoff_behind_unread_data_is_obeyed_before_anything_is_sent),
        RIG_TEST(a_port_that_is_not_read_holds_its_lossless_frames),
        RIG_TEST(two_unread_ports_do_not_wait_for_each_other_for_ever),
        RIG_TEST(a_peer_that_cannot_get_our_xoff_is_not_dropped),
        RIG_TEST(a_peer_on_a_faster_link_than_assumed_stays_paused),
        RIG_TEST(a_peer_that_stays_paused_gets_no_extra_xoff),
        RIG_TEST(a_link_that_returns_to_a_full_group_loses_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
