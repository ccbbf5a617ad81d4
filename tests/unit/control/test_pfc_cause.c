/* QPs' present rates, and the causes that are found for a pause. */
#include "tests/rig/rig.h"

#include "control/diag/pfc_cause.h"

#define WINDOW QP_RATES_MIN_WINDOW
#define PRIORITY 3
#define FRAME_BYTES 4096
#define SLOW                                                                                       \
    "[port p0]\nspeed = 1G\n[port p1]\nspeed = 1G\n[port p2]\nspeed = 1G\n"                        \
    "[port p3]\nspeed = 1G\n[buffer]\nsize = 4MiB\n"

static struct qp_rates *rates;
static struct pfc_causes causes;

static void start(const char *settings)
{
    struct error error;

    rig_routed(4, SLOW "%s", settings);
    assert_int_equal(qp_rates_create(rig.sw, &rates, &error), 0);
}

static int finish(void **state)
{
    qp_rates_free(rates);
    return rig_teardown(state);
}

static struct flow *send_at(unsigned from, unsigned to, unsigned percent)
{
    struct flow *flow = rig_simple_flow(from, to, LOSSLESS_DSCP, FRAME_BYTES, ENDLESS);

    flow->percent = percent;
    return flow;
}

static void run_and_update_rates(tick_t duration)
{
    rig_run(duration);
    for (struct qp_cursor cursor = {0}; !qp_rates_update(rates, &cursor, rig.now);)
        ;
}

/* The first window lets the queues fill. */
static const struct congested_queue *ask(unsigned port)
{
    run_and_update_rates(2 * WINDOW);
    run_and_update_rates(WINDOW);
    pfc_causes_of_pausing(rates, &rig.watchdog, port, PRIORITY, &causes);
    return causes.queues;
}

static void assert_one_cause(const struct congested_queue *queue, unsigned port,
                             enum pfc_cause cause)
{
    assert_int_equal(causes.count, 1);
    assert_int_equal(queue->port, port);
    assert_int_equal(queue->cause, cause);
}

static void rates_follow_the_last_window_through_a_clear(void **state)
{
    start("");

    struct flow *flow = send_at(0, 1, 80);
    run_and_update_rates(WINDOW);
    assert_near((uint64_t)rates->qps[0]->bps, 800e6, 2);
    flow->percent = 20;
    run_and_update_rates(WINDOW);
    assert_near((uint64_t)rates->qps[0]->bps, 200e6, 2);
    run_and_update_rates(US); /* another client, at once */
    assert_near((uint64_t)rates->qps[0]->bps, 200e6, 2);

    rig_run(WINDOW);
    rig_clear();
    run_and_update_rates(6 * WINDOW); /* by now it has counted more than before the clear */
    assert_near((uint64_t)rates->qps[0]->bps, 200e6, 2);
    assert_near((uint64_t)rates->queues[1][PRIORITY].bps, 200e6, 2);
}

static void an_incast_blames_its_senders_by_rate(void **state)
{
    start("");
    send_at(0, 3, 10);
    send_at(1, 3, 100);
    send_at(2, 3, 30);

    const struct congested_queue *queue = ask(1);
    assert_one_cause(queue, 3, PFC_CAUSE_OVERSUBSCRIBED);
    assert_true(queue->traced);
    assert_int_equal(queue->qps.count, 3);
    assert_int_equal(queue->qps.best[0]->ingress, 1);
    assert_int_equal(queue->qps.best[2]->ingress, 0);
    assert_near((uint64_t)queue->senders[2].bps, 300e6, 3);
    assert_int_equal(causes.victims.count, 0);
}

static void a_blocked_port_is_blamed_and_a_clear_way_is_a_victim(void **state)
{
    start("");
    rig_set("port p3 blocked=yes");
    send_at(0, 3, 40);
    send_at(0, 2, 40);

    const struct congested_queue *queue = ask(0);
    assert_one_cause(queue, 3, PFC_CAUSE_BLOCKED);
    assert_int_equal(queue->qps.count, 1);
    assert_int_equal(causes.victims.count, 1);
    assert_int_equal(causes.victims.best[0]->egress, 2);
}

static void a_long_queue_that_holds_none_of_its_frames_is_not_blamed(void **state)
{
    start("");
    rig_simple_flow(0, 2, LOSSLESS_DSCP, FRAME_BYTES, 1);
    rig_set("port p3 blocked=yes");
    send_at(0, 3, 100);
    send_at(1, 2, 100);
    send_at(3, 2, 100);
    assert_one_cause(ask(0), 3, PFC_CAUSE_BLOCKED);
    assert_one_cause(ask(1), 2, PFC_CAUSE_OVERSUBSCRIBED);
    assert_int_equal(causes.queues->qps.count, 2);
}

static void a_pause_from_downstream_is_told_from_a_storm(void **state)
{
    start("[watchdog]\naction = alert\ndetection = 300ms\npoll = 100ms\n");
    send_at(0, 3, 100);
    rig_storm(3, 1 << PRIORITY, 1000 * MS);
    assert_one_cause(ask(0), 3, PFC_CAUSE_PAUSED);
    rig_run(300 * MS);
    assert_one_cause(ask(0), 3, PFC_CAUSE_STORM);

    pfc_causes_of_queue(rates, &rig.watchdog, 3, PRIORITY, &causes);
    assert_one_cause(causes.queues, 3, PFC_CAUSE_STORM);
    assert_int_equal(causes.queues->senders[0].qps, 1);
}

static void a_strict_priority_is_told_from_a_stuck_device(void **state)
{
    start("[priority 1]\nstrict = yes\n");

    struct flow *strict = rig_simple_flow(1, 3, LOSSY_DSCP, FRAME_BYTES, ENDLESS);
    send_at(0, 3, 100);
    assert_one_cause(ask(0), 3, PFC_CAUSE_OTHER_PRIORITIES);
    strict->count = 0;
    rig.peers[3].refuses = 1 << PRIORITY;
    assert_one_cause(ask(0), 3, PFC_CAUSE_DEVICE);
}

static void a_pause_that_is_over_points_to_the_queue_that_was_long(void **state)
{
    start("");
    rig_simple_flow(0, 3, LOSSLESS_DSCP, FRAME_BYTES, 500);
    rig_simple_flow(1, 3, LOSSLESS_DSCP, FRAME_BYTES, 500);
    rig_simple_flow(0, 2, LOSSLESS_DSCP, FRAME_BYTES, 5);
    assert_one_cause(ask(0), 3, PFC_CAUSE_DRAINED);
    assert_true(rig_queue(0, PRIORITY).xoff_sent);
    assert_int_equal(causes.queues->qps.count, 2);
    ask(2);
    assert_int_equal(causes.count, 0);
}

static void qps_past_a_full_table_leave_a_guess_that_says_so(void **state)
{
    start("[qps]\ncapacity = 1\n");
    rig_inject(rig_simple_flow(1, 2, LOSSLESS_DSCP, FRAME_BYTES, 0), 1);
    rig_set("port p3 blocked=yes");
    send_at(0, 3, 100);
    assert_one_cause(ask(0), 3, PFC_CAUSE_BLOCKED);
    assert_false(causes.queues->traced);
}

int main(void)
{
#define TEST(test) cmocka_unit_test_teardown(test, finish)
    const struct CMUnitTest tests[] = {
        TEST(rates_follow_the_last_window_through_a_clear),
        TEST(an_incast_blames_its_senders_by_rate),
        TEST(a_blocked_port_is_blamed_and_a_clear_way_is_a_victim),
        TEST(a_long_queue_that_holds_none_of_its_frames_is_not_blamed),
        TEST(a_pause_from_downstream_is_told_from_a_storm),
        TEST(a_strict_priority_is_told_from_a_stuck_device),
        TEST(a_pause_that_is_over_points_to_the_queue_that_was_long),
        TEST(qps_past_a_full_table_leave_a_guess_that_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
