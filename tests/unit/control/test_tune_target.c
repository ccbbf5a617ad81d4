/* A switch's side of tuning: what it measures, and the trials that it rolls back by itself. */
#include "tests/rig/rig.h"

#include "control/tune/target.h"

#define START "[priority 3]\necn_min = 100KB\necn_max = 400KB\n"
#define HOSTS_3 "host/10G/3"

static struct tune_target target;
static struct tune_sample sample;
static const struct control_loop no_forecasts;

static void begin(unsigned ports, const char *settings)
{
    struct error error;

    rig_routed(ports, START "%s", settings);

    const struct sampler_source source = {
        .sw = rig.sw, .watchdog = &rig.watchdog, .loop = &no_forecasts};
    assert_int_equal(tune_target_begin(&target, &source, rig.now, &(struct notifier){0}, &error),
                     0);
    tune_target_sample(&target, rig.now, TICK_NEVER, &sample);
}

static int teardown(void **state)
{
    tune_target_release(&target);
    return rig_teardown(state);
}

static void try(uint64_t ecn_min_bytes, uint64_t headroom_bytes, tick_t until)
{
    int group = sample_find(&sample, HOSTS_3);
    struct tune_setting setting = {0};
    struct error error;

    assert_in_range(group, 0, TUNE_MAX_GROUPS - 1);
    setting.changed = UINT64_C(1) << (unsigned)group % TUNE_MAX_GROUPS;
    setting.groups[group] = (struct watermarks){ecn_min_bytes, 400000,         0.5, 1.0 / 64,
                                                SETTING_AUTO,  headroom_bytes, true};
    assert_int_equal(tune_target_try(&target, &sample, &setting, until, &error), 0);
}

static void run(tick_t duration)
{
    for (tick_t end = rig.now + duration; rig.now < end; tune_target_poll(&target, rig.now))
        rig_run(MS / 10);
}

static uint64_t ecn_min_of(unsigned port)
{
    return sw_config(rig.sw)->ports[port].priorities[3].ecn.min_bytes;
}

static const struct tune_record *take(void)
{
    tune_target_sample(&target, rig.now, TICK_NEVER, &sample);
    return &sample.records[sample_find(&sample, HOSTS_3)];
}

static void a_record_has_the_queue_the_rate_and_the_fan_in(void **state)
{
    begin(5, "alpha = 1/64\n[port p4]\nspeed = 1G");
    assert_int_equal(sample.count, 4); /* two speeds, and two lossless priorities */
    for (unsigned from = 0; from < 3; from++)
        rig_simple_flow(from, 3, LOSSLESS_DSCP, 4000, ENDLESS);
    run(5 * MS);
    take();
    run(10 * MS);

    const struct tune_record *record = take();
    struct tune_metrics measure = record_metrics(record);
    uint64_t queued = rig.sw->ports[3].queues[3].bytes;
    assert_near((uint64_t)measure.throughput_bps, 10e9 * 4000 / 4024, 1);
    assert_near((uint64_t)measure.queue_bytes, queued, 10);
    assert_in_range(record_percentile_bytes(record, 0.5), queued * 9 / 10, 2 * queued);
    assert_near((uint64_t)(100 * record_fan_in(record)), 300, 1);
    assert_true(record->marks && record->pauses && !record->drops);
    for (unsigned i = 0; i < sample.count; i++)
        assert_int_equal(record_is_congested(&sample.records[i], &sample.groups[i]),
                         &sample.records[i] == record);
}

static void silence_does_not_dilute_a_record(void **state)
{
    begin(3, "");
    for (unsigned phase = 0; phase < 3; phase++) {
        rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 2000);
        run(30 * MS);
    }
    assert_near((uint64_t)record_metrics(take()).throughput_bps, 10e9, 5);
}

/* Hosts 0 and 1 congest port 2. With `bystander`, host 0 also sends a little to port 3. */
static struct tune_metrics measure_incast(bool bystander)
{
    begin(4, "alpha = 1/64");
    rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, ENDLESS);
    rig_simple_flow(1, 2, LOSSLESS_DSCP, 4000, ENDLESS);
    if (bystander)
        rig_simple_flow(0, 3, LOSSLESS_DSCP, 4000, ENDLESS)->percent = 10;
    run(5 * MS);
    take();
    run(10 * MS);
    return record_metrics(take());
}

static void only_qps_with_a_short_queue_of_their_own_are_bystanders(void **state)
{
    struct tune_metrics alone = measure_incast(false);

    /* Two senders are paused for half the time, of three ports in use. */
    assert_near((uint64_t)(1000 * alone.paused), 333, 15);
    assert_true(alone.bystanders_paused == 0);
    teardown(state);
    assert_near((uint64_t)(1000 * measure_incast(true).bystanders_paused), 400, 20);
}

static void steps_are_learnt_beside_other_traffic_and_belong_to_their_trial(void **state)
{
    begin(4, "");
    rig_simple_flow(1, 3, LOSSLESS_DSCP, 4000, ENDLESS)->percent = 5;

    struct flow *job = rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 0);
    for (tick_t compute = 20 * MS; compute <= 40 * MS; compute += 20 * MS) {
        uint64_t steps = 0;

        try(20000, SETTING_AUTO, TICK_NEVER);
        for (unsigned i = 0; i < 8; i++) {
            job->count = 1000;
            run(compute);
            take();
            steps += sample.steps;
            if (sample.steps)
                assert_near((uint64_t)sample_metrics(&sample).step_ns,
                            (double)compute / TICKS_PER_NS, 1);
        }
        assert_true(steps >= 3 && sample.timed_pairs == 1);
    }
}

static void a_burst_that_began_under_the_trial_before_starts_no_step(void **state)
{
    begin(3, "");

    struct flow *job = rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 0);
    try(20000, SETTING_AUTO, TICK_NEVER);
    for (unsigned i = 0; i < 10; i++) {
        job->count = 2000;
        run(3 * MS);
        if (i == 6)
            try(30000, SETTING_AUTO, TICK_NEVER);
        run(17 * MS);
        take();
        if (i >= 5)
            assert_int_equal(sample.steps, i == 5 || i == 9);
    }
}

static void a_trial_may_turn_marking_off_but_never_on(void **state)
{
    struct tune_setting setting = {0};
    struct error error;

    begin(2, "[port p1 priority 3]\necn = no");
    for (unsigned ecn = 0; ecn < 2; ecn++) {
        setting.changed = 1;
        setting.groups[0] = sonic_watermarks;
        setting.groups[0].ecn = ecn;
        assert_int_equal(tune_target_try(&target, &sample, &setting, TICK_NEVER, &error), 0);
        assert_int_equal(sw_config(rig.sw)->ports[0].priorities[3].ecn.enabled, ecn);
        assert_false(sw_config(rig.sw)->ports[1].priorities[3].ecn.enabled);
    }
}

static void a_trial_that_nobody_renews_lapses_to_the_last_good_setting(void **state)
{
    struct error error;

    begin(2, "[port p1 priority 3]\necn_min = 200KB");
    try(10000, SETTING_AUTO, TICK_NEVER);
    assert_int_equal(tune_target_keep(&target, &error), 0);
    try(20000, SETTING_AUTO, rig.now + 5 * MS);
    run(4 * MS);
    assert_true(ecn_min_of(0) == 20000 && ecn_min_of(1) == 20000);
    run(2 * MS);
    assert_true(ecn_min_of(0) == 10000 && ecn_min_of(1) == 10000);
    assert_int_equal(target.state, LEASE_EXPIRED);
    assert_int_not_equal(tune_target_keep(&target, &error), 0);

    assert_int_equal(tune_target_restore(&target, &error), 0);
    assert_true(ecn_min_of(0) == 100000 && ecn_min_of(1) == 200000);
}

static void a_trial_that_drops_or_storms_is_rolled_back_at_once(void **state)
{
    begin(3, "[watchdog]\ndetection = 100ms");
    try(20000, SETTING_AUTO, TICK_NEVER);
    rig.peers[0].ignores_pfc = rig.peers[1].ignores_pfc = true;
    rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 3000);
    rig_simple_flow(1, 2, LOSSLESS_DSCP, 4000, 3000);
    while (!rig_all_drops()) {
        assert_int_equal(target.state, LEASE_HELD);
        assert_in_range(rig.now, 0, TICKS_PER_S);
        run(MS / 10);
    }
    assert_true(target.state == LEASE_ABORTED && ecn_min_of(2) == 100000);

    run(50 * MS);
    try(30000, SETTING_AUTO, TICK_NEVER);
    rig_storm(2, 1 << 3, 200 * MS);
    rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 2);
    run(130 * MS);
    assert_true(target.state == LEASE_ABORTED && ecn_min_of(2) == 100000);
}

static void a_trial_never_has_less_headroom_than_losslessness_needs(void **state)
{
    begin(3, "");
    try(20000, 1000, TICK_NEVER);
    assert_true(rig_plan()->ports[0].groups[3].headroom >=
                rig_plan()->ports[0].needed_headroom_cells);
}

#define TEST(test) cmocka_unit_test_teardown(test, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_record_has_the_queue_the_rate_and_the_fan_in),
        TEST(silence_does_not_dilute_a_record),
        TEST(only_qps_with_a_short_queue_of_their_own_are_bystanders),
        TEST(steps_are_learnt_beside_other_traffic_and_belong_to_their_trial),
        TEST(a_burst_that_began_under_the_trial_before_starts_no_step),
        TEST(a_trial_may_turn_marking_off_but_never_on),
        TEST(a_trial_that_nobody_renews_lapses_to_the_last_good_setting),
        TEST(a_trial_that_drops_or_storms_is_rolled_back_at_once),
        TEST(a_trial_never_has_less_headroom_than_losslessness_needs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
