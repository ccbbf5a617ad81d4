/* Injected faults hit exactly the frames that they are meant for, and the books still balance. */
#include "tests/rig/rig.h"

#include <errno.h>

#include "dataplane/inspect/faults.h"

static struct fault *faults[MAX_FAULTS + 1];
static unsigned fault_total;

static struct fault *inject(struct fault_spec spec)
{
    struct fault *fault = faults[fault_total++] = fault_new(rig.sw, &spec);

    rig_attach(&fault->instrument);
    return fault;
}

static int teardown(void **state)
{
    int result = rig_teardown(state);

    while (fault_total)
        instrument_release(&faults[--fault_total]->instrument);
    return result;
}

static struct flow *flow_of(unsigned from, unsigned to, uint32_t qp, uint64_t count)
{
    struct flow *flow = rig_simple_flow(from, to, LOSSLESS_DSCP, 1000, count);

    flow->frame.qp = qp;
    return flow;
}

static struct portset only(unsigned port)
{
    struct portset set = {0};

    portset_add(&set, port);
    return set;
}

static void assert_psns(unsigned port, const uint32_t *psns, size_t count)
{
    assert_int_equal(rig.peers[port].record_count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(rig.peers[port].records[i].psn, psns[i]);
}
#define ASSERT_PSNS(port, ...)                                                                     \
    assert_psns(port, (uint32_t[]){__VA_ARGS__}, ARRAY_SIZE(((uint32_t[]){__VA_ARGS__})))

static void a_drop_takes_the_named_psns_of_the_named_qp(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_DROP);

    rig_routed(3, "%s", "");
    spec.choice.qp = (struct number_range){7, 7};
    spec.choice.psn = (struct number_range){2, 3};

    struct fault *fault = inject(spec);
    struct flow *meant = flow_of(0, 1, 7, 0), *other = flow_of(0, 2, 8, 0);
    rig_inject_burst(meant, 6);
    rig_inject_burst(other, 6);
    rig_drain();
    ASSERT_PSNS(1, 0, 1, 4, 5);
    assert_int_equal(other->delivered, 6);
    assert_int_equal(fault_totals(fault).hit, 2);
    assert_int_equal(rig_drops(DROP_INJECTED), 2);
    assert_int_equal(rig_all_drops(), 2);

    rig_clear();
    assert_int_equal(fault_totals(fault).hit, 0);
}

static void ports_priorities_and_addresses_narrow_a_fault(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_DROP);
    struct error error;

    rig_routed(4, "%s", "");
    spec.ports = only(1);
    spec.from = only(0);
    spec.from_any = false;
    spec.priorities = 1 << 3;
    assert_int_equal(prefix_parse("10.0.0.0/16", &spec.choice.source, &error), 0);
    inject(spec);

    struct flow *spared[] = {flow_of(0, 2, 1, 10), flow_of(3, 1, 2, 10), flow_of(0, 1, 3, 10),
                             flow_of(0, 1, 4, 10), flow_of(0, 1, 5, 10)};
    struct flow *meant = flow_of(0, 1, 6, 10);
    spared[2]->frame.dscp = LOSSY_DSCP;
    spared[3]->frame.ipv6 = true;
    spared[4]->frame.udp_port = 53;
    rig_run(MS);
    assert_int_equal(meant->delivered, 0);
    for (size_t i = 0; i < ARRAY_SIZE(spared); i++)
        assert_int_equal(spared[i]->delivered, 10);
}

static void every_and_count_bound_the_hits(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_DROP);

    rig_routed(2, "%s", "");
    spec.every = 3;
    spec.count = 2;

    struct fault *fault = inject(spec);
    rig_inject(flow_of(0, 1, 1, 0), 10);
    rig_drain();
    ASSERT_PSNS(1, 0, 1, 3, 4, 6, 7, 8, 9);
    assert_true(fault_is_spent(fault));
}

static uint64_t survivors(uint64_t seed)
{
    struct fault_spec spec = fault_spec_of(FAULT_DROP);
    uint64_t digest = 0;

    rig_routed(2, "%s", "");
    spec.probability = 0.1;
    spec.seed = seed;
    inject(spec);
    flow_of(0, 1, 1, 5000);
    rig_run(10 * MS);
    assert_near(rig_drops(DROP_INJECTED), 500, 15);
    for (size_t i = 0; i < rig.peers[1].record_count; i++)
        digest = mix64(digest + rig.peers[1].records[i].psn + 1);
    teardown(NULL);
    return digest;
}

static void a_seed_decides_which_frames_are_hit(void **state)
{
    uint64_t first = survivors(1);

    assert_int_equal(survivors(1), first);
    assert_int_not_equal(survivors(2), first);
}

static void a_mark_is_the_faults_own_and_needs_ect(void **state)
{
    rig_routed(2, "%s", "");

    struct fault *fault = inject(fault_spec_of(FAULT_MARK));
    struct flow *four = flow_of(0, 1, 1, 5), *six = flow_of(0, 1, 2, 5),
                *plain = flow_of(0, 1, 3, 5);
    six->frame.ipv6 = true;
    plain->frame.ecn = NOT_ECT;
    rig_run(MS);
    assert_int_equal(four->marked + six->marked, 10);
    assert_int_equal(plain->marked, 0);
    assert_int_equal(fault_totals(fault).matched, 15);
    assert_int_equal(fault_totals(fault).hit, 10);
    assert_int_equal(rig_queue(1, 3).marked, 0);
}

static void a_delay_keeps_order_even_for_frames_that_it_spares(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_DELAY);

    rig_routed(2, "%s", "");
    spec.time = 300 * US;
    spec.choice.psn = (struct number_range){1, 1};

    struct fault *fault = inject(spec);
    tick_t began = rig.now;
    rig_inject(flow_of(0, 1, 1, 0), 4);
    rig_run(299 * US);
    ASSERT_PSNS(1, 0);
    assert_int_equal(fault_waiting(fault), 3);
    assert_int_equal(frame_stats_read(rig.sw).queued, 3);
    rig_run(10 * US);
    ASSERT_PSNS(1, 0, 1, 2, 3);
    assert_int_equal(rig.peers[1].records[1].at - began, 300 * US);
    assert_int_equal(fault_totals(fault).hit, 1);
}

static void delayed_frames_pause_their_sender_and_go_on_in_order_at_the_end(void **state)
{
    for (unsigned workers = 1; workers <= 2; workers++) {
        struct fault_spec spec = fault_spec_of(FAULT_DELAY);

        rig_routed(2, "[switch]\ncores = 1-%u\n[priority 3]\nalpha = 1/64", workers);
        spec.time = TICKS_PER_S;

        struct fault *first = inject(spec), *second = inject(spec);
        struct flow *flow = flow_of(0, 1, 1, 3000);
        rig_run(5 * MS);
        assert_true(rig_is_pausing(0, 3));
        rig_detach(&first->instrument);
        rig_run(MS);
        assert_int_equal(flow->delivered, 0);
        assert_int_equal(fault_waiting(second), flow->sent);
        rig_detach(&second->instrument);
        rig_run(10 * MS);
        assert_int_equal(flow->delivered, 3000);
        teardown(NULL);
    }
}

static void a_reordered_frame_is_passed_by_its_own_qp(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_REORDER);

    rig_routed(3, "%s", "");
    rig.allows_faults = true;
    spec.time = MS;
    spec.distance = 2;
    spec.count = 1;
    inject(spec);

    struct flow *flow = flow_of(0, 1, 1, 0);
    rig_inject(flow, 1);
    rig_inject_burst(flow_of(0, 2, 2, 0), 5);
    rig_inject_burst(flow, 4);
    rig_run(100 * US);
    ASSERT_PSNS(1, 1, 2, 0, 3, 4);
    ASSERT_PSNS(2, 0, 1, 2, 3, 4);
}

static void a_reordered_frame_waits_only_so_long(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_REORDER);

    rig_routed(2, "%s", "");
    rig.allows_faults = true;
    spec.time = MS;
    spec.distance = 1000;

    struct fault *fault = inject(spec);
    struct flow *flow = flow_of(0, 1, 1, 0);
    rig_inject(flow, REORDER_FRAMES + 3);
    rig_run(990 * US);
    assert_int_equal(flow->delivered, 3);
    assert_int_equal(fault_totals(fault).hit, REORDER_FRAMES);
    rig_run(100 * US);
    assert_int_equal(flow->delivered, REORDER_FRAMES + 3);
}

static void corruption_flips_one_bit_behind_the_bth(void **state)
{
    uint8_t whole[78];

    rig_routed(2, "%s", "");
    rig.allows_faults = true;

    const struct frame_spec spec = {.to = 1, .length = sizeof(whole), .dscp = LOSSLESS_DSCP};
    rig_inject_frame(spec);
    rig_run(10 * US);
    memcpy(whole, rig.peers[1].last, sizeof(whole));
    inject(fault_spec_of(FAULT_CORRUPT));
    for (unsigned n = 0; n < 300; n++) {
        unsigned flipped = 0;

        rig_inject_frame(spec);
        rig_run(10 * US);
        assert_memory_equal(whole, rig.peers[1].last, 14 + 20 + 8 + 12);
        for (size_t at = 0; at < sizeof(whole); at++)
            flipped += (unsigned)__builtin_popcount(whole[at] ^ rig.peers[1].last[at]);
        assert_int_equal(flipped, 1);
    }
}

static void a_storm_holds_the_peer_until_it_is_removed(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_STORM);

    rig_routed(2, "%s", "");
    spec.ports = only(0);
    spec.priorities = 1 << 3;

    struct fault *fault = inject(spec);
    rig_run(100 * US);

    struct flow *held = flow_of(0, 1, 1, 10), *back = flow_of(1, 0, 2, 10);
    rig_run(20 * MS);
    assert_int_equal(held->sent, 0);
    assert_int_equal(back->delivered, 10);
    assert_true(rig.peers[0].pfc_count > 10);
    assert_int_equal(fault_totals(fault).hit, rig.peers[0].pfc_count);
    rig_detach(&fault->instrument);
    rig_run(100 * US);
    assert_int_equal(held->delivered, 10);
}

static void there_is_a_limit_and_waiting_frames_are_freed_with_the_switch(void **state)
{
    struct fault_spec spec = fault_spec_of(FAULT_DELAY);
    struct error error;

    rig_routed(2, "%s", "");
    spec.time = TICKS_PER_S;
    for (unsigned n = 0; n < MAX_FAULTS; n++)
        inject(spec);
    faults[fault_total++] = fault_new(rig.sw, &spec);
    assert_int_equal(sw_attach(rig.sw, &faults[MAX_FAULTS]->instrument, &error), -EBUSY);
    rig_inject(flow_of(0, 1, 1, 0), 5);
    assert_int_equal(rig.live, 5);
    rig_stop(); /* which fails if any is left */
}

int main(void)
{
#define TEST(test) cmocka_unit_test_teardown(test, teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_drop_takes_the_named_psns_of_the_named_qp),
        TEST(ports_priorities_and_addresses_narrow_a_fault),
        TEST(every_and_count_bound_the_hits),
        TEST(a_seed_decides_which_frames_are_hit),
        TEST(a_mark_is_the_faults_own_and_needs_ect),
        TEST(a_delay_keeps_order_even_for_frames_that_it_spares),
        TEST(delayed_frames_pause_their_sender_and_go_on_in_order_at_the_end),
        TEST(a_reordered_frame_is_passed_by_its_own_qp),
        TEST(a_reordered_frame_waits_only_so_long),
        TEST(corruption_flips_one_bit_behind_the_bth),
        TEST(a_storm_holds_the_peer_until_it_is_removed),
        TEST(there_is_a_limit_and_waiting_frames_are_freed_with_the_switch),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
