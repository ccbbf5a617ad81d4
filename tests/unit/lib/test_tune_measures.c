/* What the tuner makes of its measurements: scores, intervals, merged samples and steps. */
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

#include "lib/tune/interval.h"
#include "lib/tune/sample.h"
#include "lib/tune/search/space.h"
#include "lib/tune/step_timer.h"

#define MS TICKS_PER_MS
#define MB UINT64_C(1000000)

static struct metrics_change change_to(const struct objective *objective, unsigned workloads,
                                       const struct tune_metrics *trial)
{
    const struct tune_metrics start[] = {{1e9, 1e4, 1e5, .step_ns = 1e6},
                                         {1e9, 1e4, 1e5, .tail = 0}};

    return metrics_change_between(objective, workloads, start, trial, 0);
}

static void one_workload_s_gain_does_not_pay_for_another_s_loss(void **state)
{
    struct objective objective = objective_defaults(OBJECTIVE_QUEUE, PRESET_BALANCED);
    struct tune_metrics trial[] = {{2e9, 1e4, 1e5, .tail = 0}, {0.99e9, 1e4, 1.05e5, .tail = 0}};
    struct metrics_change change = change_to(&objective, 2, trial);

    assert_float_equal(score_of(&objective, &change), 50 * log(2 * 0.99), 0.01);
    objective.queue_limit = 1;
    assert_true(score_of(&objective, &change) < 0 && first_past_limit(&objective, &change) == 1);
    objective.queue_limit = 0;
    trial[1].throughput_bps = 0.95e9;
    change = change_to(&objective, 2, trial);
    assert_true(score_of(&objective, &change) < 0 && first_past_limit(&objective, &change) == 1);
}

static void bystanders_and_steps_cost_what_the_manual_says(void **state)
{
    struct objective queue = objective_defaults(OBJECTIVE_QUEUE, PRESET_BALANCED);
    struct objective step = objective_defaults(OBJECTIVE_STEP, PRESET_BALANCED);
    const struct tune_metrics trial = {1e9, 1e4, 1e5, 0.1, 0.2, .step_ns = 0.9e6};
    struct metrics_change change = change_to(&queue, 1, &trial);

    assert_float_equal(score_of(&queue, &change), -15 - 10, 0.01);
    change = change_to(&step, 1, &trial);
    assert_float_equal(score_of(&step, &change), -100 * log(0.9) - 0.05 - 0.1, 0.01);
}

static void an_interval_holds_the_true_score_as_often_as_it_claims(void **state)
{
    const struct objective objective = {.throughput_weight = 1};
    struct random random = {1};

    for (unsigned count = 2; count <= 8; count += 3) {
        unsigned misses[2] = {0};

        for (unsigned i = 0; i < 4000; i++) {
            struct metrics_change repeats[8];

            for (unsigned n = 0; n < count; n++)
                repeats[n] = (struct metrics_change){1, {{0.1 + 0.05 * random_normal(&random)}}};

            struct score_interval interval =
                interval_of(&objective, repeats, count, (struct score_noise){0}, i % 2);
            misses[i % 2] += interval.low > 10 || interval.high < 10;
        }
        assert_in_range(misses[CONFIDENCE_95], 70, 130);
        assert_in_range(misses[CONFIDENCE_99], 8, 35);
    }
}

/* Hosts A and B on two leaves send to one on the second, A's QP through either of two spines. */
static void a_byte_counts_once_however_many_switches_it_crosses(void **state)
{
    static const uint64_t bytes[][2] = {
        {62 * MB, 0}, {20 * MB, 0}, {41 * MB, 0}, {60 * MB, 40 * MB}};
    static struct tune_sample total, part, received;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
        part = (struct tune_sample){.count = 1, .watched_count = 1 + (bytes[i][1] > 0)};
        part.groups[0] = (struct tune_group){{"all"},
                                             .speed_bps = 1,
                                             .longest_frame_bytes = 1,
                                             .pool_bytes = 1,
                                             .start = sonic_watermarks};
        part.records[0] =
            (struct tune_record){.bytes = bytes[i][0] + bytes[i][1], .on = TICKS_PER_S};
        for (unsigned qp = 0; qp < 2; qp++)
            part.watched[qp] = (struct watched_qp){10 + qp, bytes[i][qp], bytes[i][qp]};

        json_t *sent = sample_to_json(&part);
        assert_int_equal(sample_from_json(sent, &received, &error), 0);
        assert_int_equal(sample_merge(&total, &received, &error), 0);
        json_decref(sent);
    }
    assert_float_equal(sample_metrics(&total).throughput_bps / 8e6, 101, 0.01);
}

static void a_sample_of_the_first_release_still_reads(void **state)
{
    static struct tune_sample sample;
    struct error error;
    json_t *sent = json_loads(
        "{\"lease\":\"held\",\"disturbed\":false,\"window_ns\":5,\"groups\":[{\"group\":\"g\","
        "\"priority\":3,\"ports\":2,\"speed_bps\":9,\"delay_ns\":1,\"longest_frame_bytes\":9,"
        "\"pool_bytes\":9,\"inlets\":1,\"needed_headroom_bytes\":9,\"fixed_size\":false,"
        "\"fragile\":false,\"ecn_min_bytes\":1,\"ecn_max_bytes\":2,\"ecn_probability\":0.1,"
        "\"alpha\":1.0,\"tx_bytes\":1000,\"marks\":0,\"pauses\":0,\"drops\":0,\"storms\":0,"
        "\"paused_ns\":0,\"on_ns\":1000,\"area\":0,\"longest_area\":0,\"qps_area\":0,"
        "\"counted_area\":0,\"frame_bytes\":9,\"headroom_peak_bytes\":0}]}",
        0, NULL);

    assert_int_equal(sample_from_json(sent, &sample, &error), 0);
    assert_true(sample.groups[0].start.ecn);
    assert_float_equal(sample_metrics(&sample).throughput_bps / 1e9, 8, 1e-6);
    json_decref(sent);
}

/* A pair of hosts, read each millisecond. */
static struct {
    struct step_timer timer;
    struct pair_reading reading;
    unsigned steps;
    tick_t shortest, longest;
} pair;

static void pass(unsigned ms, uint64_t bytes)
{
    struct timed_step step;

    for (unsigned i = 0; i < ms; i++) {
        pair.reading.now += MS;
        pair.reading.min_silence = MS;
        pair.reading.bytes += bytes / ms;
        pair.reading.last_at = bytes ? pair.reading.now : pair.reading.last_at;
        if (step_timer_add(&pair.timer, &pair.reading, &step)) {
            pair.shortest = pair.steps++ ? min_u64(pair.shortest, step.duration) : step.duration;
            pair.longest = max_u64(pair.steps > 1 ? pair.longest : 0, step.duration);
        }
    }
}

/* Runs a job for six steps to be learnt, and then checks that ten more take `ms` each. */
static void assert_steps(void (*run_step)(void), unsigned ms)
{
    for (unsigned i = 0; i < 16; i++) {
        pair.steps = i == 6 ? 0 : pair.steps;
        run_step();
    }
    assert_in_range(pair.steps, 9, 10);
    assert_true(pair.shortest == ms * MS && pair.longest == ms * MS);
}

static int forget_pair(void **state)
{
    memset(&pair, 0, sizeof(pair));
    return 0;
}

static void two_phases(void)
{
    pass(10, 50 * MB);
    pass(20, 0);
    pass(4, 20 * MB);
    pass(30, 0);
}

static void slowed_and_stalled(void)
{
    pass(20, 30 * MB);
    pass(2, 0);
    pass(25, 20 * MB);
    pass(20, 0);
    pass(10, 20 * MB);
    pass(30, 0);
}

static void equal_buckets(void)
{
    for (unsigned i = 0; i < 6; i++) {
        pass(5, 25 * MB);
        pass(3, 0);
    }
    pass(60, 0);
}

static void a_step_is_timed_whatever_its_bursts_and_when_the_job_changes(void **state)
{
    assert_steps(two_phases, 64);
    assert_steps(slowed_and_stalled, 107);
    pass(5000, 0); /* a checkpoint */
    assert_steps(two_phases, 64);
    for (unsigned i = 0; i < 8; i++)
        equal_buckets();
    assert_steps(equal_buckets, 108);
}

static void equal_buckets_are_not_taken_for_steps(void **state)
{
    assert_steps(equal_buckets, 108);
}

static void traffic_that_does_not_recur_has_next_to_no_steps(void **state)
{
    struct random random = {2};

    pass(2000, 2000 * MB);
    assert_int_equal(pair.steps, 0);
    for (unsigned i = 0; i < 500; i++) {
        pass(5, MB << random_below(&random, 8));
        pass(2U << random_below(&random, 6), 0);
    }
    assert_in_range(pair.steps, 0, 5);
}

#define PAIR_TEST(test) cmocka_unit_test_setup(test, forget_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_workload_s_gain_does_not_pay_for_another_s_loss),
        cmocka_unit_test(bystanders_and_steps_cost_what_the_manual_says),
        cmocka_unit_test(an_interval_holds_the_true_score_as_often_as_it_claims),
        cmocka_unit_test(a_byte_counts_once_however_many_switches_it_crosses),
        cmocka_unit_test(a_sample_of_the_first_release_still_reads),
        PAIR_TEST(a_step_is_timed_whatever_its_bursts_and_when_the_job_changes),
        PAIR_TEST(equal_buckets_are_not_taken_for_steps),
        PAIR_TEST(traffic_that_does_not_recur_has_next_to_no_steps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
