/* When a host sends: rates, arbitration, PFC and catching up. */
#include "tests/unit/lib/host_rig.h"

#define FRAME_TICKS (8656 * TICKS_PER_NS)
#define QUANTUM_TICKS (512 * TICKS_PER_NS)

static void send_much(struct rig *rig, struct flow *flow, uint8_t dscp, uint64_t max_bps)
{
    rig_connect_by(rig, flow, 0, 1, (struct host_path){.dscp = dscp, .max_bps = max_bps});
    rig_post(rig, flow, (struct host_message){HOST_SEND, .bytes = 1000000000});
}

static uint64_t sent(const struct flow *flow)
{
    return host_qp_counters(flow->qps[0])->data_sent;
}

/* How many frames a poller that wakes at `now` may send at once. */
static unsigned burst_at(struct rig *rig, tick_t now)
{
    struct frame frame;
    unsigned count = 0;

    rig->now = now;
    while (host_transmit(rig->hosts[0], frame.bytes, now))
        count++;
    return count;
}

static void qps_share_the_line_and_keep_their_rates(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow flows[8];

    send_much(rig, &flows[0], DATA_DSCP, GBPS / 20);
    for (uint8_t i = 1; i < 8; i++)
        send_much(rig, &flows[i], i < 3 ? 0 : DATA_DSCP, 0);
    rig_run(rig, 10000 * FRAME_TICKS);
    assert_int_equal(rig_counters(rig, 0).qps.data_sent, 10000);
    assert_in_range(sent(&flows[0]), 370, 500); /* each of its gaps is followed by a wait in line */
    for (unsigned i = 2; i < 8; i++)
        assert_in_range(sent(&flows[i]), sent(&flows[1]) - 1, sent(&flows[1]) + 1);
    rig_free(rig);

    rig = rig_create(rig_spec(4), 2);
    send_much(rig, &flows[0], DATA_DSCP, GBPS / 4);
    rig_run(rig, 10000 * FRAME_TICKS);
    assert_int_equal(sent(&flows[0]), 2500);
    rig_free(rig);
}

static void pause_stops_one_priority_for_its_quanta(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow paused;
    struct flow other;

    send_much(rig, &paused, DATA_DSCP, 0);
    send_much(rig, &other, 0, GBPS / 1000);
    rig_pause(rig, 0, DATA_PRIORITY, 100);
    rig_run(rig, 50 * QUANTUM_TICKS);
    rig_pause_as(rig, 0, DATA_PRIORITY, 1000, TYPE_PFC_TUNNEL);
    rig_run(rig, 1050 * QUANTUM_TICKS);
    assert_int_equal(sent(&paused), 0);
    assert_int_equal(sent(&other), 1);
    rig_run(rig, rig->now + 1);
    assert_int_equal(sent(&paused), 1);

    rig_pause(rig, 0, DATA_PRIORITY, PFC_MAX_QUANTA);
    rig_run(rig, rig->now + MS);
    assert_int_equal(host_paused(rig->hosts[0], rig->now), 1 << DATA_PRIORITY);
    rig_pause(rig, 0, DATA_PRIORITY, 0);
    rig_run(rig, rig->now + 1);
    assert_int_equal(sent(&paused), 2);

    struct host_pause_counters counters = rig_counters(rig, 0).priorities[DATA_PRIORITY];
    assert_int_equal(counters.pauses, 3);
    assert_int_equal(counters.resumes, 1);
    assert_int_equal(counters.paused, 1050 * QUANTUM_TICKS + MS);
    rig_free(rig);
}

/* Frames sent by `end`, when a pause worth 50 frames at 1G comes before any. */
static uint64_t sent_despite_pause(struct host_spec spec, tick_t end)
{
    struct rig *rig = rig_create(spec, 2);
    struct flow flow;

    send_much(rig, &flow, DATA_DSCP, 0);
    rig_pause(rig, 0, DATA_PRIORITY, 50 * FRAME_TICKS / QUANTUM_TICKS);
    rig_run(rig, end);
    assert_int_equal(rig_counters(rig, 0).priorities[DATA_PRIORITY].pauses, 1);

    uint64_t count = sent(&flow);
    rig_free(rig);
    return count;
}

static void pause_can_be_ignored_delayed_or_timed_by_the_wire(void **state)
{
    struct host_spec deaf = rig_spec(4);
    struct host_spec slow = rig_spec(4);
    struct host_spec shaped = rig_spec(4);

    deaf.nic.obey_pfc = false;
    slow.nic.pfc_delay = 10 * FRAME_TICKS;
    shaped.wire_bps = 10 * GBPS;
    assert_int_equal(sent_despite_pause(rig_spec(4), 100 * FRAME_TICKS), 51);
    assert_int_equal(sent_despite_pause(deaf, 100 * FRAME_TICKS), 100);
    assert_int_equal(sent_despite_pause(slow, 55 * FRAME_TICKS), 10);
    assert_int_equal(sent_despite_pause(slow, 100 * FRAME_TICKS), 51);
    assert_int_equal(sent_despite_pause(shaped, 100 * FRAME_TICKS), 96);
}

static void acks_wait_out_a_pause_of_their_own_priority(void **state)
{
    for (unsigned apart = 0; apart < 2; apart++) {
        struct host_spec spec = rig_spec(4);
        struct flow flow;

        spec.nic.ack_dscp = apart ? 56 : SETTING_AUTO;

        struct rig *rig = rig_create(spec, 2);
        rig_connect(rig, &flow, 0, 1);
        rig_write(rig, &flow, 50000);
        rig_pause(rig, 1, DATA_PRIORITY, PFC_MAX_QUANTA);
        rig_run(rig, TICK_NEVER);
        assert_int_equal(flow.completed, 1);
        assert_int_equal(flow.completed_at < MS, apart);
        rig_free(rig);
    }
}

static void catching_up_is_bounded_and_never_follows_idle_or_pause(void **state)
{
    struct host_spec spec = rig_spec(4);
    struct flow flow;

    spec.catch_up = 20 * FRAME_TICKS;

    struct rig *rig = rig_create(spec, 2);
    rig->now = 10 * MS;
    send_much(rig, &flow, DATA_DSCP, 0);
    assert_int_equal(burst_at(rig, rig->now), 1);
    assert_int_equal(burst_at(rig, rig->now + 5 * FRAME_TICKS), 5);
    assert_int_equal(burst_at(rig, rig->now + 10 * MS), 21);
    rig_pause(rig, 0, DATA_PRIORITY, PFC_MAX_QUANTA);
    assert_int_equal(burst_at(rig, rig->now + MS), 0);
    rig_pause(rig, 0, DATA_PRIORITY, 0);
    assert_int_equal(burst_at(rig, rig->now), 1);
    rig_pause(rig, 0, DATA_PRIORITY, 100);
    assert_int_equal(burst_at(rig, rig->now + 10 * MS), 1);
    rig_free(rig);

    rig = rig_create(rig_spec(4), 2);
    send_much(rig, &flow, DATA_DSCP, 0);
    assert_int_equal(burst_at(rig, 10 * MS), 1);
    rig_free(rig);
}

static void pauses_and_stalls_do_not_count_towards_a_timeout(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow flow;

    rig_connect(rig, &flow, 0, 1);
    rig_write(rig, &flow, 10);
    rig_take(rig, 0);
    for (unsigned refresh = 0; refresh < 100; refresh++) {
        rig_pause(rig, 0, DATA_PRIORITY, PFC_MAX_QUANTA);
        rig_run(rig, rig->now + 20 * MS);
    }
    rig_pause(rig, 0, DATA_PRIORITY, 0);
    host_discount_stall(rig->hosts[0], 3000 * MS);
    assert_int_equal(burst_at(rig, 5000 * MS), 0);
    rig_take(rig, 0);
    assert_int_equal(rig->now, 5500 * MS);
    assert_int_equal(rig_counters(rig, 0).qps.timeouts, 1);
    rig_free(rig);
}

static void slow_qp_does_not_time_out_between_ack_requests(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow flow;

    send_much(rig, &flow, DATA_DSCP, HOST_MIN_BPS);
    rig_run(rig, 5000 * MS);
    assert_int_equal(sent(&flow), 58);
    assert_int_equal(rig_counters(rig, 0).qps.timeouts, 0);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qps_share_the_line_and_keep_their_rates),
        cmocka_unit_test(pause_stops_one_priority_for_its_quanta),
        cmocka_unit_test(pause_can_be_ignored_delayed_or_timed_by_the_wire),
        cmocka_unit_test(acks_wait_out_a_pause_of_their_own_priority),
        cmocka_unit_test(catching_up_is_bounded_and_never_follows_idle_or_pause),
        cmocka_unit_test(pauses_and_stalls_do_not_count_towards_a_timeout),
        cmocka_unit_test(slow_qp_does_not_time_out_between_ack_requests),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
