/* The live tuner on a virtual clock, against a mock switch that answers from the model. */
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/tune/model/nics.h"
#include "lib/tune/search/space.h"
#include "lib/tune/tuner.h"

#define MS TICKS_PER_MS
#define SPEED_BPS UINT64_C(100000000000)
#define NOISY_SEARCHES 60
#define LONGEST (3600 * TICKS_PER_S)

static struct fake {
    /* For the test to set. */
    unsigned qps;
    enum nic_model nic;
    uint64_t transfer_bytes;
    double noise;        /* of throughput; the queue has ten times as much */
    double load;         /* scales the throughput */
    double start_noise;  /* unless 0, the start carries a sixth less, by this much in each trial */
    bool indifferent;    /* every setting gives what the start does */
    tick_t phase;        /* traffic is on and off for so long in turn, unless 0 */
    uint64_t step_bytes; /* of a job that sends them again and again, unless 0 */
    double safe_alpha;   /* a smaller one drops */

    struct tuner *tuner;
    struct random random;
    tick_t now, sampled_at;
    struct watermarks good, in_force;
    enum lease_state lease;
    unsigned tries, harms;
    struct tune_metrics predicted;
    struct watermarks predicted_for;
    unsigned predicted_qps;
} fake;

static struct tune_metrics predict(const struct watermarks *marks)
{
    const struct model_link link = {
        SPEED_BPS,           TICKS_PER_US,        16 << 20, 4154, fake.qps, 32,
        nic_hosts(fake.nic), fake.transfer_bytes, 1 << 20};

    if (fake.predicted_qps != fake.qps || !watermarks_equal(marks, &fake.predicted_for))
        fake.predicted = model_predict(&link, marks, 1);
    fake.predicted_for = *marks;
    fake.predicted_qps = fake.qps;
    return fake.predicted;
}

static struct tune_record record_of(tick_t length)
{
    struct tune_metrics measure = predict(fake.indifferent ? &sonic_watermarks : &fake.in_force);
    double bps = measure.throughput_bps * fake.load * exp(fake.noise * random_normal(&fake.random));
    double queue = measure.queue_bytes * exp(10 * fake.noise * random_normal(&fake.random));
    struct tune_record record = {
        .bytes = bytes_in(length, (uint64_t)bps),
        .marks = 1,
        .paused = (tick_t)(measure.paused * (double)length),
        .on = length,
        .area = queue * (double)length,
        .longest_area = queue * (double)length,
        .qps_area = fake.qps,
        .counted_area = 1,
        .frame_bytes = 4154,
        .qp_bytes = fake.transfer_bytes,
        .busiest_bytes = bytes_in(length, (uint64_t)bps),
    };

    record.histogram[queue_bucket((uint64_t)queue)] = length;
    return record;
}

static int sample(void *context, tick_t term, struct tune_sample *taken, struct error *error)
{
    *taken = (struct tune_sample){.count = 1, .length = fake.now - fake.sampled_at};
    taken->groups[0] = (struct tune_group){
        {"host/100G/3"},        .priority = 3,         .ports = 33,
        .speed_bps = SPEED_BPS, .delay = TICKS_PER_US, .longest_frame_bytes = 4218,
        .pool_bytes = 16 << 20, .ingress_ports = 32,   .start = sonic_watermarks};
    fake.sampled_at = fake.now;
    if (fake.qps && !(fake.phase && fake.now / fake.phase % 2))
        taken->records[0] = record_of(taken->length);
    if (fake.lease == LEASE_HELD && fake.in_force.alpha < fake.safe_alpha) {
        taken->records[0].drops = 1;
        fake.lease = LEASE_ABORTED;
        fake.in_force = fake.good;
        fake.harms++;
    }
    if (fake.step_bytes && taken->length) {
        taken->steps = taken->timed_pairs = 1;
        taken->step_time = taken->length * fake.step_bytes / taken->records[0].bytes;
    }
    taken->lease = fake.lease;
    return 0;
}

static int try(void *context, tick_t term, const struct tune_sample *names,
               const struct tune_setting *setting, struct error *error)
{
    fake.in_force = setting->changed ? setting->groups[0] : sonic_watermarks;
    if (fake.start_noise)
        fake.load =
            setting->changed ? 1 : exp(fake.start_noise * random_normal(&fake.random)) / 1.2;
    fake.lease = LEASE_HELD;
    fake.tries++;
    return 0;
}

static int keep(void *context, struct error *error)
{
    assert_int_equal(fake.lease, LEASE_HELD);
    fake.good = fake.in_force;
    fake.lease = LEASE_NONE;
    return 0;
}

static int revert(void *context, struct error *error)
{
    fake.in_force = fake.good;
    fake.lease = LEASE_NONE;
    return 0;
}

static void start_with(const char *trials, unsigned seed, const char *word)
{
    const struct tuner_ops ops = {NULL, sample, try, keep, revert};
    char seed_word[32];
    const char *words[] = {trials, seed_word, word};
    struct tune_options options;
    struct error error;

    snprintf(seed_word, sizeof(seed_word), "seed=%u", seed);
    tuner_free(fake.tuner);
    fake = (struct fake){.qps = 16,
                         .transfer_bytes = 16000000,
                         .noise = 0.003,
                         .load = 1,
                         .random = {seed},
                         .good = sonic_watermarks,
                         .in_force = sonic_watermarks};
    assert_int_equal(tune_options_parse(words, word ? 3 : 2, OPTIONS_OF_START, 1, &options, &error),
                     0);
    assert_int_equal(tuner_new(&options, &ops, &(struct notifier){0}, &fake.tuner, &error), 0);
}

static void start(unsigned seed, const char *word)
{
    start_with("trials=30", seed, word);
}

static int teardown(void **state)
{
    tuner_free(fake.tuner);
    fake.tuner = NULL;
    return 0;
}

static bool is_in(const char *state)
{
    json_t *status = tuner_to_json(fake.tuner, false);
    bool same = !strcmp(json_string_value(json_object_get(status, "state")), state);

    json_decref(status);
    return same;
}

static uint64_t figure(const char *key)
{
    json_t *status = tuner_to_json(fake.tuner, false);
    json_int_t value = json_integer_value(json_object_get(status, key));

    json_decref(status);
    return (uint64_t)value;
}

static void step(void)
{
    assert_true(tuner_is_running(fake.tuner) && fake.now < LONGEST);

    tick_t due = tuner_poll(fake.tuner, fake.now);
    fake.now = due == TICK_NEVER ? fake.now : due;
}

static void run_for(tick_t duration)
{
    for (tick_t end = fake.now + duration; fake.now < end;)
        step();
}

static void run_until(const char *state)
{
    while (!is_in(state))
        step();
}

static void assert_tuned(void)
{
    struct tune_metrics before = predict(&sonic_watermarks), after = predict(&fake.good);

    assert_int_equal(fake.lease, LEASE_NONE);
    assert_true(watermarks_equal(&fake.in_force, &fake.good));
    assert_true(after.queue_bytes < before.queue_bytes / 2);
    assert_true(after.throughput_bps > 0.98 * before.throughput_bps);
}

static void it_waits_for_congestion_and_then_halves_the_queue(void **state)
{
    start(1, NULL);
    fake.qps = 0;
    run_for(TICKS_PER_S);
    assert_true(is_in("waiting") && !fake.tries);
    fake.qps = 16;
    run_until("done");
    assert_in_range(figure("trials"), 15, 30);
    assert_tuned();
}

static void silences_between_phases_are_not_scored(void **state)
{
    start(2, NULL);
    fake.phase = 70 * MS;
    run_until("done");
    assert_tuned();
}

static void a_fall_in_load_is_not_blamed_on_a_trial(void **state)
{
    start(3, "model=no");
    fake.indifferent = true;
    while (fake.tries < 10)
        step();
    fake.load = 0.7;
    run_until("done");

    json_t *status = tuner_to_json(fake.tuner, true), *trial;
    unsigned voided = 0;
    size_t i;
    json_array_foreach (json_object_get(status, "history"), i, trial) {
        voided += json_is_null(json_object_get(trial, "score"));
        assert_true(fabs(json_number_value(json_object_get(trial, "score"))) < 3);
    }
    json_decref(status);
    assert_in_range(voided, 1, 7);
}

static bool says(const char *key, const char *words)
{
    json_t *status = tuner_to_json(fake.tuner, false);
    const char *text = json_string_value(json_object_get(status, key));
    bool found = text && strstr(text, words);

    json_decref(status);
    return found;
}

static void noise_does_not_pass_for_a_gain(void **state)
{
    unsigned fooled = 0, explained = 0;

    for (unsigned seed = 1; seed <= NOISY_SEARCHES; seed++) {
        start(seed, seed % 2 ? "floor=0" : "model=no");
        fake.indifferent = true;
        fake.noise = 0.005 * (1 + seed % 4);
        run_until("done");
        fooled += !watermarks_equal(&fake.good, &sonic_watermarks);
        explained += says("reason", "no setting proved better than the start");
    }
    assert_in_range(fooled, 0, 1);
    assert_int_equal(fooled + explained, NOISY_SEARCHES);
}

/* Every setting gains alike. */
static void search_from_a_noisy_start(unsigned seed, double noise)
{
    start_with("trials=20", seed, "model=no");
    fake.indifferent = true;
    fake.start_noise = noise;
    fake.load = 1 / 1.2;
    run_until("done");
}

static void a_large_gain_is_proven_although_the_start_is_noisy(void **state)
{
    const unsigned searches = 4 * NOISY_SEARCHES;
    unsigned proven = 0;

    for (unsigned seed = 1; seed <= searches; seed++) {
        search_from_a_noisy_start(seed, 0.035);
        proven += !watermarks_equal(&fake.good, &sonic_watermarks);
    }
    assert_in_range(proven, searches * 95 / 100, searches);
}

/* The trials of a kind; with `like`, only those of its setting. */
static unsigned count_trials(json_t *history, const char *kind, json_t *like)
{
    unsigned count = 0;
    json_t *trial;
    size_t i;

    json_array_foreach (history, i, trial)
        count += !strcmp(json_string_value(json_object_get(trial, "kind")), kind) &&
                 (!like || json_equal(json_object_get(trial, "watermarks"),
                                      json_object_get(like, "watermarks")));
    return count;
}

static void noise_adds_a_round_and_the_last_repeat_is_never_a_first(void **state)
{
    unsigned added = 0;

    for (unsigned seed = 1; seed <= 10; seed++) {
        unsigned references[2];

        for (unsigned is_noisy = 0; is_noisy < 2; is_noisy++) {
            search_from_a_noisy_start(seed, is_noisy ? 0.035 : 0.001);

            json_t *status = tuner_to_json(fake.tuner, true);
            json_t *history = json_object_get(status, "history");
            json_t *last = json_array_get(history, json_array_size(history) - 2);
            assert_in_range(count_trials(history, "again", last), 2, 5);
            references[is_noisy] = count_trials(history, "reference", NULL);
            json_decref(status);
        }
        assert_int_equal(references[0], 5);
        added += references[1] - references[0];
    }
    assert_in_range(added, 6, 10);
}

static void it_stops_once_trials_are_unlikely_to_pay_and_never_later_than_it_said(void **state)
{
    start(7, "trials=200");
    while (figure("trials") < 3)
        step();
    assert_true(says("trying", "alpha"));

    tick_t promised = fake.now + figure("time_left_ns") * TICKS_PER_NS;
    assert_in_range(promised, 100 * fake.now / 3, 300 * fake.now / 3);
    run_until("done");
    assert_in_range(figure("trials"), 15, 100);
    assert_true(fake.now < promised);
    assert_tuned();
}

static void for_the_step_it_keeps_slow_nics_from_being_marked(void **state)
{
    start(8, "objective=step");
    fake.nic = NIC_CONNECTX;
    fake.step_bytes = 100000000;
    run_until("done");
    assert_true(predict(&sonic_watermarks).throughput_bps < 50e9);
    assert_true(predict(&fake.good).throughput_bps > 97e9);
    assert_true(says("model_warning", "nic=connectx would fit"));

    start(8, "objective=step");
    run_until("failed");
    assert_true(says("reason", "no transfers recur"));
    assert_true(fake.lease == LEASE_NONE && fake.tries == 1);
}

static void a_trial_that_drops_never_becomes_the_good_one(void **state)
{
    start(4, NULL);
    fake.safe_alpha = 0.1;
    while (tuner_is_running(fake.tuner)) {
        step();
        assert_true(fake.good.alpha >= fake.safe_alpha);
    }
    assert_in_range(fake.harms, 1, 4);
    assert_int_equal(figure("rolled_back"), fake.harms);
    assert_true(predict(&fake.good).queue_bytes < predict(&sonic_watermarks).queue_bytes);
}

static void stopping_in_a_trial_restores_the_last_good_setting(void **state)
{
    start(5, NULL);
    while (watermarks_equal(&fake.good, &sonic_watermarks) ||
           watermarks_equal(&fake.in_force, &fake.good))
        step();
    tuner_stop(fake.tuner, "the test");
    assert_true(is_in("stopped"));
    assert_tuned();
}

static void continuous_tuning_rests_follows_the_traffic_and_remembers(void **state)
{
    start(6, "continuous=yes");
    run_until("resting");
    assert_tuned();

    const struct watermarks for_many = fake.good;
    unsigned tries = fake.tries;
    run_for(10 * TICKS_PER_S);
    assert_int_equal(fake.tries, tries);

    fake.qps = 5;
    run_until("searching");
    run_until("resting");
    assert_tuned();
    assert_false(watermarks_equal(&fake.good, &for_many));

    run_for(TICKS_PER_S);
    tries = fake.tries;
    fake.qps = 16;
    run_for(10 * TICKS_PER_S);
    assert_true(is_in("resting") && watermarks_equal(&fake.good, &for_many));
    assert_int_equal(fake.tries, tries + 1);
    assert_int_equal(figure("tunings"), 2);
    assert_int_equal(figure("recalls"), 1);
}

#define TEST(test) cmocka_unit_test_teardown(test, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_waits_for_congestion_and_then_halves_the_queue),
        TEST(silences_between_phases_are_not_scored),
        TEST(a_fall_in_load_is_not_blamed_on_a_trial),
        TEST(noise_does_not_pass_for_a_gain),
        TEST(a_large_gain_is_proven_although_the_start_is_noisy),
        TEST(noise_adds_a_round_and_the_last_repeat_is_never_a_first),
        TEST(it_stops_once_trials_are_unlikely_to_pay_and_never_later_than_it_said),
        TEST(for_the_step_it_keeps_slow_nics_from_being_marked),
        TEST(a_trial_that_drops_never_becomes_the_good_one),
        TEST(stopping_in_a_trial_restores_the_last_good_setting),
        TEST(continuous_tuning_rests_follows_the_traffic_and_remembers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
