/* Reliable delivery between hosts, and the honesty of their counts of loss and reordering. */
#include <inttypes.h>

#include "tests/unit/lib/host_rig.h"

static void lone_flow_ends_when_arithmetic_says(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow flow;

    rig_connect(rig, &flow, 0, 1);
    rig_post(rig, &flow, (struct host_message){HOST_SEND, .bytes = 1000000});
    rig_run(rig, TICK_NEVER);
    assert_int_equal(flow.completed_at, (1000 * 1082 + 86) * 8 * TICKS_PER_NS + 2 * rig->delay);
    assert_int_equal(rig_counters(rig, 0).qps.acks_received, 1000 / 8);
    rig_free(rig);
}

/* Sends PSNs 0 to 3, of which the receiver gets those in `order`; then lets both ends finish. */
static struct host_qp_counters deliver_in_order(uint8_t version, const char *order)
{
    struct rig *rig = rig_create(rig_spec(version), 2);
    struct frame frames[4];
    struct flow flow;

    rig_connect(rig, &flow, 0, 1);
    rig_write(rig, &flow, 4000);
    for (unsigned i = 0; i < 4; i++)
        frames[i] = rig_take(rig, 0);
    for (; *order; order++) {
        if (*order == ' ')
            rig_run(rig, TICK_NEVER);
        else
            rig_give(rig, 1, &frames[*order - '0']);
    }
    rig_run(rig, TICK_NEVER);
    assert_int_equal(flow.completed, 1);
    assert_int_equal(flow.received_bytes, 4000);

    struct host_qp_counters counters = rig_counters(rig, 1).qps;
    counters.data_sent = rig_counters(rig, 0).qps.data_sent;
    counters.timeouts = rig_counters(rig, 0).qps.timeouts;
    rig_free(rig);
    return counters;
}

static void loss_is_told_from_reordering(void **state)
{
    for (uint8_t version = 4; version <= 6; version += 2) {
        struct host_qp_counters lost = deliver_in_order(version, "023");
        struct host_qp_counters swapped = deliver_in_order(version, "0213");
        struct host_qp_counters late = deliver_in_order(version, "023 1");
        struct host_qp_counters tail = deliver_in_order(version, "012");

        assert_int_equal(lost.data_sent, 7);
        assert_int_equal(lost.data_received, 6);
        assert_int_equal(lost.reordered, 0);
        assert_int_equal(lost.out_of_sequence, 2);
        assert_int_equal(lost.naks_sent, 1);
        assert_int_equal(lost.timeouts, 0);
        assert_int_equal(swapped.data_sent, swapped.data_received);
        assert_int_equal(swapped.reordered, 1);
        /* An original that comes even after its own retransmission was not lost. */
        assert_int_equal(late.data_sent, late.data_received);
        assert_int_equal(late.reordered, 1);
        assert_int_equal(late.duplicates, 1);
        assert_int_equal(tail.timeouts, 1);
        assert_int_equal(tail.duplicates, 3);
        assert_int_equal(tail.reordered, 0);
    }
}

static void lost_retransmission_is_naked_again_if_set(void **state)
{
    for (unsigned repeat = 0; repeat < 2; repeat++) {
        struct host_spec spec = rig_spec(4);
        struct flow flow;

        spec.nic.repeat_nak = repeat;

        struct rig *rig = rig_create(spec, 2);
        rig_connect(rig, &flow, 0, 1);
        rig_write(rig, &flow, 2000);
        for (unsigned pass = 0; pass < 2; pass++) {
            rig_take(rig, 0);

            struct frame frame = rig_take(rig, 0);
            rig_give(rig, 1, &frame);
            if (!pass) {
                frame = rig_take(rig, 1);
                rig_give(rig, 0, &frame);
            }
        }
        rig_run(rig, TICK_NEVER);
        assert_int_equal(flow.completed, 1);
        assert_int_equal(rig_counters(rig, 0).qps.timeouts, !repeat);
        rig_free(rig);
    }
}

static void any_order_asks_only_for_the_frames_that_stay_missing(void **state)
{
    struct host_spec spec = rig_spec(4);
    struct frame frames[100];
    struct flow flow;

    spec.nic.any_order = true;
    spec.nic.nak_delay = MS;

    struct rig *rig = rig_create(spec, 2);
    rig_connect(rig, &flow, 0, 1);
    rig_post(rig, &flow, (struct host_message){.bytes = 10000, .repeats = 39});
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
        frames[i] = rig_take(rig, 0);
    for (size_t i = ARRAY_SIZE(frames); i--;) /* backwards, and less four */
        if (i != 70 && (i < 19 || i > 21))
            rig_give(rig, 1, &frames[i]);
    assert_int_equal(flow.received, 1);
    rig_give(rig, 1, &frames[50]);
    rig_run(rig, TICK_NEVER);

    const struct host_qp_counters sender = rig_counters(rig, 0).qps;
    assert_int_equal(flow.completed, 40);
    assert_int_equal(flow.received_bytes, 400000);
    assert_int_equal(sender.retransmitted, 4);
    assert_int_equal(sender.naks_received, 2);
    assert_int_equal(sender.timeouts, 0);
    assert_int_equal(rig_counters(rig, 1).qps.duplicates, 1);
    rig_free(rig);
}

static void qp_fails_when_its_retries_run_out(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow flow;

    rig->loss = 1;
    rig_connect(rig, &flow, 0, 1);
    rig_write(rig, &flow, 10);
    rig_run(rig, TICK_NEVER);
    assert_int_equal(flow.failures, 1);
    assert_int_equal(host_qp_state(flow.qps[0]), HOST_QP_FAILED);
    assert_int_equal(rig_counters(rig, 0).qps.data_sent, 8);
    assert_int_equal(rig->now, 8 * 500 * MS);
    rig_free(rig);
}

static void window_bounds_what_is_in_flight(void **state)
{
    struct host_spec spec = rig_spec(4);
    struct flow flow;

    spec.nic.window_frames = 3;

    struct rig *rig = rig_create(spec, 2);
    rig->delay = MS;
    rig_connect(rig, &flow, 0, 1);
    rig_write(rig, &flow, 10000);
    rig_run(rig, 3 * MS);
    assert_int_equal(rig_counters(rig, 0).qps.data_sent, 6);
    rig_run(rig, TICK_NEVER);
    assert_int_equal(flow.completed, 1);
    assert_int_equal(rig_counters(rig, 0).qps.retransmitted, 0);
    rig_free(rig);
}

static void stopped_qp_sends_nothing_more(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct flow flow;

    rig_connect(rig, &flow, 0, 1);
    rig_post(rig, &flow, (struct host_message){.bytes = 1000000, .repeats = HOST_MAX_REPEATS});
    rig_run(rig, 100 * US);
    rig_take(rig, 0); /* lost, so a NAK follows */
    rig_run(rig, rig->now + 10 * US);
    assert_int_equal(host_qp_state(flow.qps[0]), HOST_QP_BUSY);
    host_qp_stop(flow.qps[0]);
    rig_run(rig, TICK_NEVER);
    assert_int_equal(host_qp_state(flow.qps[0]), HOST_QP_STOPPED);
    assert_int_equal(rig_counters(rig, 0).qps.naks_received, 1);
    assert_int_equal(rig_counters(rig, 0).qps.data_sent, 14);
    assert_int_equal(rig_counters(rig, 1).qps.delivered_bytes, 12000);
    assert_int_equal(flow.completed, 0);
    rig_free(rig);
}

/* Each flow closes both its QPs from its callback, though a second message is acknowledged too. */
static void short_flows_come_and_go(void **state)
{
    static struct flow flows[3000];
    struct host_spec spec = rig_spec(4);
    uint32_t last_number = 0;

    spec.headers_only = true;

    struct rig *rig = rig_create(spec, 2);
    for (size_t i = 0; i < ARRAY_SIZE(flows); i++) {
        rig_connect(rig, &flows[i], 0, 1);
        assert_true(host_qp_number(flows[i].qps[0]) > last_number);
        last_number = host_qp_number(flows[i].qps[0]);
        flows[i].close_when_complete = true;
        rig_post(rig, &flows[i], (struct host_message){.bytes = 1 + i * 7 % 5000, .repeats = 1});
        rig_run(rig, rig->now + (i % 200 < 100 ? US : 60 * US));
    }
    rig_run(rig, TICK_NEVER);
    for (size_t i = 0; i < ARRAY_SIZE(flows); i++)
        assert_int_equal(flows[i].completed, 1);
    assert_int_equal(rig_counters(rig, 0).qps.data_sent, rig_counters(rig, 1).qps.data_received);
    rig_free(rig);
}

static struct rig *random_rig(uint64_t seed)
{
    struct random random = {seed};
    struct host_spec spec = rig_spec(seed & 1 ? 6 : 4);

    spec.headers_only = seed % 5;
    spec.nic.path_mtu = 64 + random_below(&random, 2000);
    spec.nic.ack_interval = 1 + random_below(&random, 20);
    spec.nic.window_frames = random_below(&random, 2) * random_below(&random, 50);
    spec.nic.repeat_nak = random_below(&random, 2);
    spec.nic.ack_timeout = 20 * MS;
    spec.nic.retries = 60;
    spec.nic.any_order = seed & 8;
    spec.nic.nak_delay = seed & 16 ? 0 : 2 * MS;

    struct rig *rig = rig_create(spec, 3);
    rig->random = random;
    rig->delay = (1 + random_below(&random, 100)) * US;
    rig->loss = seed & 2 ? 0.03 : 0;
    rig->swaps = seed & 4 ? 0.05 : 0;
    return rig;
}

/* Host 0 sends to 1 and 2, which get nothing else, so each swap of data is within one QP. */
static bool random_run_holds(uint64_t seed)
{
    struct rig *rig = random_rig(seed);
    struct random *random = &rig->random;
    struct flow flows[2];
    uint64_t posted_bytes = 0;
    uint64_t posted = 0;

    for (unsigned i = 0; i < 2; i++)
        rig_connect_by(rig, &flows[i], 0, 1 + i,
                       (struct host_path){.dscp = (uint8_t)(24 + 8 * i), .send_psn = 0xffffe0});
    for (uint64_t step = 0; step < 30; step++) {
        struct host_message message = {random_below(random, 2), random_below(random, 20000),
                                       random_below(random, 3), step};

        rig_post(rig, &flows[random_below(random, 2)], message);
        posted += message.repeats + 1;
        posted_bytes += (message.repeats + 1) * message.bytes;
        rig_pause(rig, random_below(random, 3), 3 + random_below(random, 2),
                  (uint16_t)(random_below(random, 2) * random_below(random, 2000)));
        rig_run(rig, rig->now + random_below(random, 500 * US));
    }
    rig_run(rig, TICK_NEVER);

    struct host_qp_counters sent = rig_counters(rig, 0).qps;
    struct host_qp_counters one = rig_counters(rig, 1).qps;
    struct host_qp_counters two = rig_counters(rig, 2).qps;
    bool holds = flows[0].completed + flows[1].completed == posted &&
                 flows[0].received + flows[1].received == posted &&
                 flows[0].received_bytes + flows[1].received_bytes == posted_bytes &&
                 sent.data_sent - one.data_received - two.data_received == rig->lost_data &&
                 one.reordered + two.reordered == rig->swapped_data &&
                 (seed & 6 || !sent.retransmitted) &&
                 (!(seed & 8) || one.out_of_sequence + two.out_of_sequence == 0);
    rig_free(rig);
    return holds;
}

static void everything_arrives_once_and_counts_are_exact(void **state)
{
    for (uint64_t seed = 0; seed < 400; seed++)
        if (!random_run_holds(seed))
            fail_msg("seed %" PRIu64, seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lone_flow_ends_when_arithmetic_says),
        cmocka_unit_test(loss_is_told_from_reordering),
        cmocka_unit_test(lost_retransmission_is_naked_again_if_set),
        cmocka_unit_test(any_order_asks_only_for_the_frames_that_stay_missing),
        cmocka_unit_test(qp_fails_when_its_retries_run_out),
        cmocka_unit_test(window_bounds_what_is_in_flight),
        cmocka_unit_test(stopped_qp_sends_nothing_more),
        cmocka_unit_test(short_flows_come_and_go),
        cmocka_unit_test(everything_arrives_once_and_counts_are_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
