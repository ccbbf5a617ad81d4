/* Classification, scheduling and shaping. Where a test follows one of SONiC's, it is named. */
#include "tests/rig/rig.h"

static void assert_goes_to(struct frame_spec spec, unsigned priority)
{
    rig_clear();
    rig_inject_frame(spec);
    assert_int_equal(rig_queue(1, priority).frames, 1);
    assert_int_equal(port_stats_read(rig.sw, 0).in.groups[priority].frames, 1);
}

/* Dscp to queue and PG. */
static void each_dscp_moves_its_priority_s_counters(void **state)
{
    rig_routed(2, "[priority 2]\ndscp = 5, 46");
    for (unsigned dscp = 0; dscp < 64; dscp++)
        for (unsigned ipv6 = 0; ipv6 < 2; ipv6++)
            assert_goes_to((struct frame_spec){.to = 1, .dscp = dscp, .ecn = ECT0, .ipv6 = ipv6},
                           dscp == 5 || dscp == 46 ? 2 : dscp / 8);
}

/* Dot1p to queue and PG. */
static void each_pcp_moves_its_priority_s_counters(void **state)
{
    rig_routed(2, "[port p0]\ntrust = pcp\ndefault_priority = 5\n[priority 3]\npcp = 1");
    for (unsigned pcp = 0; pcp < 8; pcp++)
        assert_goes_to((struct frame_spec){.to = 1, .dscp = 56, .tagged = true, .tag = pcp << 13},
                       pcp == 1 ? 3 : pcp);
    assert_goes_to((struct frame_spec){.to = 1, .dscp = 56}, 5);
}

/* Preloads four queues with frames of different lengths, and checks each one's share of the start.
 */
static void assert_shares(const unsigned weights[4])
{
    const unsigned lengths[] = {1500, 64, 4000, 700};
    uint64_t total = 0, weight = weights[0] + weights[1] + weights[2] + weights[3];
    struct flow *flows[4];

    rig_set("port p1 blocked=yes");
    for (unsigned i = 0; i < 4; i++) {
        rig_set("priority %u weight=%u", i, weights[i]);
        flows[i] = rig_simple_flow(0, 1, i * 8, lengths[i], 0);
        rig_inject(flows[i], 600000 / (lengths[i] + 24));
    }
    rig_set("port p1 blocked=no");
    rig_run(800 * US);
    for (unsigned i = 0; i < 4; i++)
        total += flows[i]->delivered_wire_bytes;
    for (unsigned i = 0; i < 4; i++)
        assert_near(flows[i]->delivered_wire_bytes, (double)total * weights[i] / (double)weight, 5);
    rig_drain();
    assert_int_equal(rig_all_drops(), 0);
}

/* Dwrr, DwrrWeightChange. */
static void queues_share_by_weight_also_after_a_change(void **state)
{
    rig_routed(2, "[buffer]\nsize = 64MiB");
    assert_shares((unsigned[]){14, 14, 14, 15});
    assert_shares((unsigned[]){8, 30, 20, 8});
    assert_shares((unsigned[]){2, 1, 1, 1});
}

static void strict_queues_go_first_from_the_top(void **state)
{
    const unsigned dscps[] = {0, 48, 56};

    rig_routed(2, "[port p1]\nblocked = yes");
    for (unsigned i = 0; i < 3; i++)
        rig_inject(rig_simple_flow(0, 1, dscps[i], 500, 0), 50);
    rig_drain();
    for (unsigned n = 0; n < 150; n++)
        assert_ptr_equal(rig.peers[1].records[n].flow, &rig.flows[2 - n / 50]);
}

static uint64_t wire_bytes_sent(unsigned port)
{
    struct port_stats totals = port_stats_read(rig.sw, port);

    return totals.sent_bytes + 24 * totals.sent_frames;
}

static void the_shaper_holds_its_rate_for_any_sizes_and_queues(void **state)
{
    const unsigned sizes[][2] = {{64, 0}, {4170, 0}, {64, 4170}};

    for (unsigned round = 0; round < 12; round++) {
        rig_routed(2, "[switch]\nstall = 100us\n[port p1]\nspeed = 3.3G\nwire_speed = 10G");
        rig.lag = round / 6 * 50 * US; /* a worker that polls late makes the time up */
        for (unsigned queue = 0; queue < (round % 2 ? 8 : 1); queue++)
            rig_simple_flow(0, 1, queue * 8, sizes[round / 2 % 3][0], ENDLESS)->max_length =
                sizes[round / 2 % 3][1];
        rig_run(200 * US);
        uint64_t before = wire_bytes_sent(1);
        rig_run(8 * MS);
        assert_near(wire_bytes_sent(1) - before, 3.3e9 / 8 * 0.008, 1);
    }
}

static void no_burst_makes_up_for_idleness_a_pause_or_a_block(void **state)
{
    const tick_t frame_time = (tick_t)1024 * 80; /* 1000 bytes at 10G */

    rig_routed(2, "[switch]\nstall = 5ms");
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, 0);
    const struct peer *peer = &rig.peers[1];

    rig_run(10 * MS);
    rig_inject_burst(flow, BURST);
    rig_run(5 * US);
    rig_pause(1, 1 << 3, 20000);
    rig_run(1030 * US);
    rig_set("port p1 blocked=yes");
    rig_run(MS);
    rig_drain();
    assert_int_equal(peer->record_count, BURST);
    for (size_t i = 1; i < peer->record_count; i++)
        assert_true(peer->records[i].at - peer->records[i - 1].at >= frame_time);
}

static void an_unlimited_port_sends_at_once(void **state)
{
    rig_routed(2, "[port p1]\nspeed = unlimited");
    rig_inject_burst(rig_simple_flow(0, 1, 0, 4000, 0), BURST);
    assert_int_equal(rig.flows[0].delivered, BURST);
}

static void frames_that_the_device_refuses_stay_queued_and_charged(void **state)
{
    rig_routed(3, "[port p2]\nspeed = unlimited\nblocked = yes");
    struct flow *flows[] = {rig_simple_flow(0, 2, LOSSLESS_DSCP, 250, 0),
                            rig_simple_flow(1, 2, LOSSLESS_DSCP, 250, 0)};

    for (unsigned i = 0; i < 8; i++)
        rig_inject(flows[i % 2], 5);
    rig.peers[2].accepts = 13;
    rig_set("port p2 blocked=no");
    rig_run(MS);
    assert_int_equal(frame_stats_read(rig.sw).queued, 27);
    assert_int_equal(rig_cells(0, 3).reserved + rig_cells(0, 3).shared, 12);
    assert_int_equal(rig_cells(1, 3).reserved + rig_cells(1, 3).shared, 15);

    /* They were offered once, but a pause still holds them. */
    rig_pause(2, 1 << 3, 0xffff);
    rig.peers[2].accepts = ENDLESS;
    rig_run(MS);
    assert_int_equal(frame_stats_read(rig.sw).queued, 27);
    rig_drain();
    assert_int_equal(flows[0]->delivered + flows[1]->delivered, 40);
}

static void a_priority_that_the_nic_holds_does_not_hold_the_others(void **state)
{
    rig_routed(3, "[port p2]\npfc_obey = nic\n[priority 3]\nalpha = 1/64");
    struct flow *held = rig_simple_flow(0, 2, LOSSLESS_DSCP, 1000, ENDLESS);
    struct flow *other = rig_simple_flow(1, 2, LOSSY_DSCP, 1000, ENDLESS);

    rig.peers[2].refuses = 1 << 3;
    rig_run(2 * MS);
    assert_int_equal(held->delivered, 0);
    assert_true(rig_is_pausing(0, 3));
    assert_near(other->delivered_wire_bytes, 2500000, 1);
}

static void a_full_ring_between_workers_stops_reading(void **state)
{
    rig_routed(2, "[switch]\ncores = 0,0\nstall = 2ms");
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 60, 6000);

    rig.lag = 2 * MS;
    rig.due[0] = 450 * US; /* the reader finds thousands of frames while the owner is away */
    rig.due[1] = MS;
    rig_run(460 * US);
    assert_int_equal(worker_room(sw_worker(rig.sw, 0), 0), 0);
    assert_in_range(frame_stats_read(rig.sw).queued, 2000, 2048);
    rig_drain();
    assert_int_equal(flow->delivered, 6000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_dscp_moves_its_priority_s_counters),
        RIG_TEST(each_pcp_moves_its_priority_s_counters),
        RIG_TEST(queues_share_by_weight_also_after_a_change),
        RIG_TEST(strict_queues_go_first_from_the_top),
        RIG_TEST(the_shaper_holds_its_rate_for_any_sizes_and_queues),
        RIG_TEST(no_burst_makes_up_for_idleness_a_pause_or_a_block),
        RIG_TEST(an_unlimited_port_sends_at_once),
        RIG_TEST(frames_that_the_device_refuses_stay_queued_and_charged),
        RIG_TEST(a_priority_that_the_nic_holds_does_not_hold_the_others),
        RIG_TEST(a_full_ring_between_workers_stops_reading),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
