/* Sending and obeying PFC. Where a test follows one of SONiC's, it is named. */
#include "dataplane/qos/pfc.h"
#include "tests/rig/rig.h"

static void assert_whole(const struct flow *flow)
{
    assert_true(flow->sent > 0);
    assert_int_equal(flow->delivered, flow->sent);
}

static struct flow *load(unsigned from, unsigned to, unsigned dscp, unsigned percent)
{
    struct flow *flow = rig_simple_flow(from, to, dscp, 1024, ENDLESS);

    flow->percent = percent;
    return flow;
}

/* 10 Gb/s for a millisecond, on the wire. */
#define BYTES_PER_MS 1250000

/* pause lossless. */
static void a_paused_priority_stops_and_the_rest_flows(void **state)
{
    rig_routed(2, " ");
    rig_storm(1, 1 << 3, 30 * MS);
    rig_run(10 * US);
    struct flow *test = load(0, 1, LOSSLESS_DSCP, 45);
    struct flow *background = load(0, 1, LOSSY_DSCP, 45);

    rig_run(20 * MS);
    assert_int_equal(test->delivered, 0);
    assert_in_range(test->sent * 1024, 500000, rig_plan()->size_cells * 256);
    assert_near(background->delivered_wire_bytes, 20 * BYTES_PER_MS * 0.45, 1);
    rig_drain();
    assert_whole(test);
    assert_whole(background);
}

/* Whether a frame, sent to port 1 just before traffic, holds that traffic. */
static bool holds(const uint8_t *frame, unsigned dscp)
{
    struct flow *flow = rig_simple_flow(0, 1, dscp, 1024, 10);

    rig_inject_raw(1, frame, 60);
    rig_run(MS);
    assert_int_equal(rig.peers[0].record_count, 0);
    assert_int_equal(rig_all_drops(), 0);
    return flow->delivered == 0;
}

/* pause lossy, global pause, unset enable vector, zero source MAC. */
static void only_pfc_for_a_lossless_priority_has_an_effect(void **state)
{
    uint8_t frame[60];

    rig_bridged(2, " ");
    build_pfc(frame, 1, 1 << 1, 0xffff);
    assert_false(holds(frame, LOSSY_DSCP));

    build_pfc(frame, 1, 0xffff, 0);
    frame[14] = 0; /* 802.3x, with the longest time */
    assert_false(holds(frame, LOSSLESS_DSCP));
    assert_int_equal(port_stats_read(rig.sw, 1).in.pauses, 1);

    build_pfc(frame, 1, 0, 0xffff);
    assert_false(holds(frame, LOSSLESS_DSCP));
    assert_int_equal(rig_queue(1, 3).xoff_received + rig_queue(1, 3).xon_received, 0);

    build_pfc(frame, 1, 1 << 3, 0xffff);
    memset(frame + 6, 0, 6);
    assert_true(holds(frame, LOSSLESS_DSCP));
    assert_int_equal(rig_queue(1, 3).xoff_received, 1);

    rig_bridged(2, "[port p1]\npfc_obey = off");
    assert_false(holds(frame, LOSSLESS_DSCP));
}

static void a_pause_lasts_its_quanta_and_a_new_time_replaces_it(void **state)
{
    const struct pause_timer *timer;

    /* Quanta follow the wire, not the shaper: 1000 of them are 51.2 us at 10G. */
    rig_routed(2, "[port p1]\nspeed = 1G\nwire_speed = 10G");
    timer = &rig.sw->ports[1].obeyed[3];
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 100, 0);

    rig_pause(1, 1 << 3, 0xffff);
    rig_inject(flow, 1);
    rig_run(100 * US);
    assert_int_equal(pause_elapsed(timer, rig.now), 100 * US);
    rig_pause(1, 1 << 3, 1000);
    rig_pause(1, 1 << 4, 0); /* a clear bit changes nothing */
    rig_run(MS);
    assert_int_equal(rig.peers[1].records[0].at, 151200 * TICKS_PER_NS);
    assert_int_equal(pause_elapsed(timer, rig.now), 151200 * TICKS_PER_NS);

    rig_pause(1, 1 << 3, 0xffff);
    rig_inject(flow, 1);
    rig_run(10 * US);
    rig_pause(1, 1 << 3, 0);
    assert_int_equal(flow->delivered, 2);
    rig_run(MS);
    assert_int_equal(pause_elapsed(timer, rig.now), 161200 * TICKS_PER_NS);
}

/* PFC counters. */
static void pfc_frames_are_counted_by_priority_and_not_as_data(void **state)
{
    rig_bridged(3, " ");
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        for (unsigned n = 0; n <= priority; n++)
            rig_pause(1, 1U << priority, 0xffff);
        rig_pause(1, 1U << priority, 0);
    }
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        assert_int_equal(rig_queue(1, priority).xoff_received, priority + 1);
        assert_int_equal(rig_queue(1, priority).xon_received, 1);
        assert_int_equal(port_stats_read(rig.sw, 1).in.groups[priority].frames, 0);
    }
    assert_int_equal(frame_stats_read(rig.sw).consumed, 36 + 8);
    assert_int_equal(frame_stats_read(rig.sw).sent, 0);
    assert_int_equal(rig_all_drops(), 0);
}

/* A 4-to-1 incast into a blocked port, while full frames delay XOFF on its way back. */
static uint64_t incast_losses(const char *speed, const char *headroom, unsigned length,
                              unsigned reaction_us)
{
    rig_routed(9, "[priority 3]\nalpha = 1/128\nheadroom = %s\n[port p4]\nblocked = yes", headroom);
    for (unsigned port = 0; port < 9; port++)
        rig_set("port p%u speed=%s delay=2us peer_response=5us", port, speed);
    for (unsigned port = 0; port < 4; port++) {
        rig.peers[port].reaction = reaction_us * US;
        rig_simple_flow(port, 4, LOSSLESS_DSCP, length, ENDLESS);
        rig_simple_flow(5 + port, port, LOSSY_DSCP, 4214, 200);
    }
    rig_run(300 * US);
    assert_true(rig_is_pausing(0, 3));
    assert_int_equal(rig_all_drops(), rig_drops(DROP_HEADROOM));
    return rig_all_drops();
}

/* headroom response. */
static void automatic_headroom_covers_exactly_the_stated_delays(void **state)
{
    const unsigned lengths[] = {60, 256, 257, 513, 4214};
    const char *speeds[] = {"10G", "100G"};

    for (size_t s = 0; s < ARRAY_SIZE(speeds); s++) {
        for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
            assert_int_equal(incast_losses(speeds[s], "auto", lengths[i], 5), 0);
            assert_true(incast_losses(speeds[s], "5KB", lengths[i], 5) > 0);
        }
    }
    assert_true(incast_losses("100G", "auto", 60, 6) > 0);
    assert_true(incast_losses("100G", "auto", 4214, 50) > 0);
}

/* valid PFC frame. */
static void a_steady_pause_is_refreshed_before_it_lapses(void **state)
{
    rig_routed(2, "[port p1]\nblocked = yes");
    struct flow *flow = load(0, 1, LOSSLESS_DSCP, 0);
    const struct peer *peer = &rig.peers[0];

    rig_run(2 * MS);
    uint64_t sent = flow->sent;
    rig_run(50 * MS);
    assert_int_equal(flow->sent, sent);
    assert_in_range(peer->pfc_count, 30, 100);
    for (const struct pfc_record *pfc = peer->pfcs; pfc < peer->pfcs + peer->pfc_count; pfc++) {
        assert_int_equal(pfc->type, 0x8808);
        assert_int_equal(pfc->enabled, 1 << 3);
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            assert_int_equal(pfc->quanta[priority] != 0, priority == 3);
    }
    assert_int_equal(rig_queue(0, 3).xoff_sent, peer->pfc_count);
    assert_near(pause_elapsed(&rig.sw->ports[0].imposed[3], rig.now), rig.now - peer->pfcs[0].at,
                0.1);
    rig_drain();
    assert_int_equal(rig_queue(0, 3).xon_sent, 1);
}

static void a_pause_that_lapses_in_a_stall_loses_nothing(void **state)
{
    rig_routed(2, "[port p0]\ndelay = 50us\n[port p1]\nblocked = yes");
    struct flow *flow = load(0, 1, LOSSLESS_DSCP, 0);

    rig_run(2 * MS);
    rig.lag = 5 * MS;
    rig.due[0] = rig.now + rig.lag;
    flow->count = BURST; /* what the first read after the stall takes */
    rig_run(5 * MS);
    assert_int_equal(rig_queue(0, 3).lapses, 1);

    rig.due[0] = rig.now + rig.lag;
    flow->count = 2000;
    rig_run(5 * MS);
    assert_int_equal(worker_room(sw_worker(rig.sw, 0), 0), 0);
    rig_drain();
    assert_whole(flow);
}

static void a_pause_that_ends_with_its_link_loses_nothing(void **state)
{
    rig_routed(2,
               "[buffer]\ndescriptors = 1000\n[port p0]\ndelay = 50us\n[port p1]\nblocked = yes");
    struct flow *flow = load(0, 1, LOSSLESS_DSCP, 0);

    /* Until the pool's descriptors, and then the headroom, have been used up. */
    for (unsigned flaps = 0; flaps < 200; flaps++) {
        rig_run(2 * MS);
        rig_link(0, false);
        rig.peers[0].paused_until[3] = 0;
        rig_link(0, true);
        if (!worker_room(sw_worker(rig.sw, 0), 0))
            break;
    }
    assert_int_equal(worker_room(sw_worker(rig.sw, 0), 0), 0);
    rig_drain();
    assert_whole(flow);
}

static void only_lossless_priorities_are_ever_paused(void **state)
{
    unsigned seen = 0;

    rig_routed(2, "[buffer]\nsize=1MB\n[priority 1]\nlossless=yes\n[priority 4]\nlossless=no\n"
                  "[port p1]\nspeed=1G");
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        load(0, 1, priority * 8, 0);
    rig_run(10 * MS);
    rig_drain();
    for (size_t i = 0; i < rig.peers[0].pfc_count; i++)
        seen |= rig.peers[0].pfcs[i].enabled;
    assert_int_equal(seen, 1 << 1 | 1 << 3);
}

/* tx drop counter. */
static void pfc_that_cannot_be_sent_is_no_drop_and_goes_later(void **state)
{
    rig_routed(2, "[port p1]\nblocked = yes\n[priority 3]\nalpha = 1/256");
    rig.peers[0].accepts = 0;
    rig_link(0, false);
    rig_inject(rig_simple_flow(0, 1, LOSSLESS_DSCP, 1024, 0), 40);
    rig_run(10 * MS);
    assert_int_equal(rig_all_drops(), 0);
    assert_int_equal(rig_queue(0, 3).xoff_sent, 0);

    rig.peers[0].accepts = ENDLESS;
    rig_link(0, true);
    assert_true(rig_is_pausing(0, 3));
}

static void a_pause_that_a_dead_link_took_is_sent_again_as_it_returns(void **state)
{
    rig_routed(2, "[port p1]\nblocked = yes\n[priority 3]\nalpha = 1/256");
    rig_inject(rig_simple_flow(0, 1, LOSSLESS_DSCP, 1024, 0), 40);
    rig_link(0, false);
    rig_run(10 * US);

    uint64_t unheard = rig_queue(0, 3).xoff_sent;
    rig_link(0, true);
    assert_int_equal(rig_queue(0, 3).xoff_sent, unheard + 1);
}

/* many-to-one oversubscription: loads of the lossless and the lossy flow of each of two senders. */
static void under_oversubscription_only_lossy_flows_lose(void **state)
{
    const unsigned mixes[][4] = {
        {25, 30, 25, 30}, {40, 15, 40, 15}, {15, 40, 15, 40}, {20, 40, 30, 15}};
    uint64_t lossy_drops = 0;

    for (size_t mix = 0; mix < ARRAY_SIZE(mixes); mix++) {
        rig_routed(3, "[buffer]\nsize = 700KB");
        for (size_t port = 0; port < 2; port++) {
            load((unsigned)port, 2, LOSSLESS_DSCP, mixes[mix][2 * port]);
            load((unsigned)port, 2, LOSSY_DSCP, mixes[mix][2 * port + 1]);
        }
        rig_run(10 * MS);
        assert_near(port_stats_read(rig.sw, 2).sent_frames * 1048, 10 * BYTES_PER_MS, 1);
        rig_drain();
        assert_whole(&rig.flows[0]);
        assert_whole(&rig.flows[2]);
        lossy_drops += rig_all_drops();
    }
    assert_true(lossy_drops > 0);
}

/* external and throttling storms. */
static void a_throttling_storm_slows_lossless_flows_without_loss(void **state)
{
    rig_routed(3, "[priority 3]\nalpha = 1/64");
    struct flow *flows[] = {load(0, 2, LOSSLESS_DSCP, 40), load(1, 2, LOSSLESS_DSCP, 40)};

    rig_storm(2, 1 << 3, 10 * MS);
    rig.peers[2].storm.quanta = 1465; /* 75 us in each 100 */
    rig.peers[2].storm.period = 100 * US;
    rig_run(10 * MS);
    assert_near(flows[0]->delivered_wire_bytes + flows[1]->delivered_wire_bytes,
                10 * BYTES_PER_MS / 4.0, 3);
    rig_storm(2, 1 << 3, 10 * MS);
    rig_run(10 * MS);
    rig_drain();
    assert_whole(flows[0]);
    assert_whole(flows[1]);
}

/* mixed speed. The second time, the sender is faster than its own port's shaper. */
static void a_fast_sender_is_paused_for_a_slow_port(void **state)
{
    for (unsigned shaped = 0; shaped < 2; shaped++) {
        rig_routed(2, "[port p0]\nspeed = %s\nwire_speed = 100G\n[port p1]\nspeed = 1G",
                   shaped ? "100M" : "100G");
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 257, 10000);

        rig_simple_flow(1, 0, LOSSY_DSCP, 4000, 100);
        rig_run(30 * MS);
        assert_true(rig_queue(0, 3).xoff_sent > 10);
        assert_int_equal(flow->delivered, 10000);
    }
}

/* RoCEv2 incast, on one worker and across three with a port's reading spread. */
static void an_incast_loses_nothing_and_splits_by_weight(void **state)
{
    const char *workers[] = {"", "[switch]\ncores = 0,0,0\n[port p0]\nrx_queues = 3"};

    for (size_t i = 0; i < ARRAY_SIZE(workers); i++) {
        uint64_t bytes[2] = {0};

        rig_routed(
            9, "[priority 3]\nweight = 30\nalpha=1/64\n[priority 4]\nweight = 10\nalpha=1/64\n%s",
            workers[i]);
        for (unsigned port = 0; port < 8; port++)
            for (unsigned qp = 0; qp < 3; qp++)
                load(port, 8, port % 2 ? 32 : LOSSLESS_DSCP, 0);
        rig_run(8 * MS);
        for (unsigned n = 0; n < rig.flow_count; n++)
            bytes[n / 3 % 2] += rig.flows[n].delivered_wire_bytes;
        assert_near(bytes[0], 8 * BYTES_PER_MS * 0.75, 1);
        assert_near(bytes[1], 8 * BYTES_PER_MS * 0.25, 1);
        /* Three readers of a port share its limit. */
        assert_near(pg_stats_read(rig.sw, 0, 3).shared_peak_cells,
                    pg_stats_read(rig.sw, 2, 3).shared_peak_cells, 10);
        rig_drain();
        for (unsigned port = 0; port < 8; port++)
            assert_true(rig.peers[port].pfc_count > 0);
        assert_int_equal(rig_all_drops(), 0);
    }
}

static void tunnelled_pfc_is_sent_and_obeyed(void **state)
{
    uint8_t frame[60];

    rig_routed(2, "[port p0]\npfc_send = tunnel\n[priority 3]\nalpha = 1/256");
    build_pfc(frame, 1, 1 << 3, 0xffff);
    frame[13] = 0xb5;
    assert_true(holds(frame, LOSSLESS_DSCP));
    load(0, 1, LOSSLESS_DSCP, 0);
    rig_run(MS);
    assert_true(rig_is_pausing(0, 3));
    assert_int_equal(rig.peers[0].pfcs[0].type, 0x88b5);
}

static void backpressure_holds_a_peer_that_ignores_pfc(void **state)
{
    const char *modes[] = {"backpressure", "off"};

    for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
        rig_routed(2,
                   "[port p0]\npfc_send = %s\n[port p1]\nspeed = 2G\n[priority 3]\nalpha = 1/128",
                   modes[i]);
        rig.peers[0].ignores_pfc = true;
        rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 500);
        rig_run(10 * MS);
        assert_int_equal(rig.peers[0].pfc_count, 0);
        assert_int_equal(rig.flows[0].delivered == 500, i == 0);
        assert_int_equal(rig.warnings, i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_paused_priority_stops_and_the_rest_flows),
        RIG_TEST(only_pfc_for_a_lossless_priority_has_an_effect),
        RIG_TEST(a_pause_lasts_its_quanta_and_a_new_time_replaces_it),
        RIG_TEST(pfc_frames_are_counted_by_priority_and_not_as_data),
        RIG_TEST(automatic_headroom_covers_exactly_the_stated_delays),
        RIG_TEST(a_steady_pause_is_refreshed_before_it_lapses),
        RIG_TEST(a_pause_that_lapses_in_a_stall_loses_nothing),
        RIG_TEST(a_pause_that_ends_with_its_link_loses_nothing),
        RIG_TEST(only_lossless_priorities_are_ever_paused),
        RIG_TEST(pfc_that_cannot_be_sent_is_no_drop_and_goes_later),
        RIG_TEST(a_pause_that_a_dead_link_took_is_sent_again_as_it_returns),
        RIG_TEST(under_oversubscription_only_lossy_flows_lose),
        RIG_TEST(a_throttling_storm_slows_lossless_flows_without_loss),
        RIG_TEST(a_fast_sender_is_paused_for_a_slow_port),
        RIG_TEST(an_incast_loses_nothing_and_splits_by_weight),
        RIG_TEST(tunnelled_pfc_is_sent_and_obeyed),
        RIG_TEST(backpressure_holds_a_peer_that_ignores_pfc),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
