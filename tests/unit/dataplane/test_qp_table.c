/* The QP table, and policies plugged in from outside the switch. */
#include "dataplane/l3/nexthop.h"
#include "tests/rig/rig.h"

static struct qp_view entry(uint32_t n)
{
    struct qp_view view = {0};

    assert_true(qp_table_read(&sw_worker(rig.sw, 0)->qps, n, rig.sw->tables->clears, &view));
    return view;
}

static void a_qp_counts_frames_marks_cnps_and_naks(void **state)
{
    const struct {
        unsigned opcode, syndrome;
    } signals[] = {{0x81, 0},    {0x81, 0},    {0x80, 0},    {0x11, 0x1f}, {0x11, 0x20},
                   {0x11, 0x60}, {0x11, 0x62}, {0xb1, 0x60}, {0x04, 0x60}};

    for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
        rig_routed(2, "[switch]\ncores = 0,0\n[priority 3]\necn_min = 0\necn_max = 0");
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 200, 0);

        flow->frame.ipv6 = ipv6;
        flow->frame.qp = 0xabcdef;
        rig_inject_burst(flow, 10);
        rig_drain();
        for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
            flow->frame.opcode = signals[i].opcode;
            flow->frame.syndrome = signals[i].syndrome;
            rig_inject_frame(flow->frame);
        }

        struct qp_view qp = entry(0);
        assert_string_equal(ip_text(&qp.source).text, ipv6 ? "fd00::2" : "10.0.0.2");
        assert_string_equal(ip_text(&qp.destination).text, ipv6 ? "fd00:1::2" : "10.0.1.2");
        assert_int_equal(qp.number, 0xabcdef);
        assert_int_equal(qp.priority, 3);
        assert_int_equal(qp.egress, 1);
        assert_int_equal(qp.frames, 19);
        assert_int_equal(qp.bytes, 19 * 200);
        assert_int_equal(qp.marks, 9);
        assert_int_equal(qp.cnps, 2);
        assert_int_equal(qp.naks, 3);

        rig_clear();
        assert_int_equal(entry(0).frames + entry(0).marks, 0);
        rig_inject(flow, 1);
        assert_int_equal(entry(0).frames, 1);
        assert_int_equal(entry(0).bytes + entry(0).marks + entry(0).cnps + entry(0).naks, 200);
    }
}

static void each_part_of_the_key_makes_another_qp(void **state)
{
    const struct frame_spec specs[] = {
        {.to = 1},
        {.to = 2},
        {.from = 2, .to = 1},
        {.to = 1, .qp = 1},
        {.to = 1, .dscp = 48},
        {.to = 1, .ipv6 = true},
        {.to = 1, .tagged = true, .tag = 7},
    };

    rig_bridged(3, "[port p0]\nvlan = 1\ntrunk = 7");
    for (size_t i = 0; i < 2 * ARRAY_SIZE(specs); i++)
        rig_inject_frame(specs[i % ARRAY_SIZE(specs)]);
    rig_inject_frame((struct frame_spec){.to = 1, .qp = 5, .udp_port = 53});
    assert_int_equal(sw_worker(rig.sw, 0)->qps.live, ARRAY_SIZE(specs));
    assert_int_equal(entry(6).vlan, 7);
    assert_int_equal(entry(6).frames, 2);
}

static void idle_qps_age_out_and_busy_ones_stay(void **state)
{
    const struct worker *worker;

    rig_routed(2, "[qps]\nageing = 100ms");
    worker = sw_worker(rig.sw, 0);
    rig_simple_flow(0, 1, 0, 4000, ENDLESS)->percent = 1;
    for (unsigned qp = 1000; qp < 1500; qp++)
        rig_inject_frame((struct frame_spec){.to = 1, .qp = qp});
    rig_run(90 * MS);
    assert_int_equal(worker->qps.live, 501);
    rig_run(60 * MS);
    assert_int_equal(worker->qps.live, 1);
    assert_int_equal(worker->counters.qps_aged, 500);
    assert_int_equal(worker->counters.qps_created, 501);
}

/* Few distinct hashes make long probe chains that wrap around the index. */
static void the_index_agrees_with_a_plain_array(void **state)
{
    struct qp *known[100] = {0};
    struct random random = {1};
    struct qp_table qps;

    assert_true(qp_table_init(&qps, 64, false));
    for (unsigned step = 0; step < 200000; step++) {
        uint64_t n = random_below(&random, ARRAY_SIZE(known));
        struct qp_key key = {.addresses = n, .rest = 1};
        uint32_t hash = (uint32_t)(120 + n % 23);

        assert_ptr_equal(qp_table_find(&qps, key, NULL, hash), known[n]);
        if (!known[n]) {
            bool full = qps.live == 64;

            known[n] = qp_table_add(&qps, key, NULL, hash);
            assert_int_equal(!known[n], full);
        } else if (random_below(&random, 2)) {
            qp_table_remove(&qps, known[n]);
            known[n] = NULL;
        }
    }
    qp_table_release(&qps);
}

/* A policy with a setting and state: it deals QPs out in turn, or answers nonsense. */
static const struct setting deal_settings[] = {
    {.key = "nonsense", .type = SETTING_BOOL, .fallback = "no", .flags = SETTING_LIVE, .help = "-"},
    {0},
};

static size_t deal_state_bytes(unsigned ports)
{
    return sizeof(unsigned);
}

static void deal(const struct policy_call *call, struct placement *placements, unsigned count)
{
    static const struct hop stranger = {.id = 2};
    unsigned *turn = call->state;

    for (struct placement *each = placements; each < placements + count; each++)
        each->hop = *(const bool *)call->settings
                        ? &stranger
                        : each->route->members[(*turn)++ % each->route->member_count].hop;
}

static const struct policy dealer = {
    .schema = {.kind = POLICY_PATH,
               .name = "deal",
               .help = "-",
               .settings = deal_settings,
               .settings_size = sizeof(bool)},
    .state_bytes = deal_state_bytes,
    .place = deal,
};
POLICY_REGISTER(dealer);

static void a_policy_is_chosen_by_name_and_cannot_lose_frames(void **state)
{
    rig_routed(4, "[routes]\n10.0.99.0/24 = 10.0.1.2, 10.0.2.2, 10.0.3.2");
    rig_set("paths policy=deal");
    for (unsigned qp = 0; qp < 30; qp++) {
        rig_inject_burst(rig_simple_flow(0, 99, 0, 100, 0), 2);
        rig_set("priority 0 weight=%u", 1 + qp); /* its state outlives a change */
        rig_run(US);
        assert_int_equal(rig.peers[1 + qp % 3].record_count, 2 * (qp / 3 + 1));
    }
    rig_set("policy deal nonsense=yes");
    rig_inject(rig_simple_flow(0, 99, 0, 100, 0), 1);
    assert_int_equal(rig.flows[30].delivered, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_qp_counts_frames_marks_cnps_and_naks),
        RIG_TEST(each_part_of_the_key_makes_another_qp),
        RIG_TEST(idle_qps_age_out_and_busy_ones_stay),
        RIG_TEST(the_index_agrees_with_a_plain_array),
        RIG_TEST(a_policy_is_chosen_by_name_and_cannot_lose_frames),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
