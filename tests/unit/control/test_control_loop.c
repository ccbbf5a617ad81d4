/* The control loop: its jobs, the wait for the workers, and a change that meets a tuner. */
#include "tests/unit/control/command_fixture.h"

#include <errno.h>

#include "control/config/apply.h"
#include "control/forecast/job.h"
#include "control/tune/tuning.h"
#include "lib/text.h"

/* What the two jobs below were asked, in order. */
static struct {
    char text[256];
} calls;
static bool late_job_fails;

static void assert_calls(const char *expected)
{
    assert_string_equal(calls.text, expected);
    calls.text[0] = '\0';
}

static void note(const char *name, const char *call)
{
    APPEND(&calls, "%s.%s ", name, call);
}

static int start_early(struct control_loop *loop, void *name, tick_t now, struct error *cause)
{
    note(memcpy(name, "a", 2), "start");
    return 0;
}

static int start_late(struct control_loop *loop, void *name, tick_t now, struct error *cause)
{
    note(memcpy(name, "b", 2), "start");
    return late_job_fails ? error_set(cause, EIO, "refused") : 0;
}

static void stop_job(void *name)
{
    note(name, "stop");
}

static tick_t poll_job(struct control_loop *loop, void *name, tick_t now)
{
    note(name, "poll");
    return now + (strcmp(name, "a") ? 7 : 5);
}

static void before_clear(void *name, tick_t now)
{
    APPEND(&calls, "%s.before%u ", (char *)name, rig.sw->tables->clears);
}

static void clear_job(void *name, tick_t now)
{
    APPEND(&calls, "%s.after%u ", (char *)name, rig.sw->tables->clears);
}

static void reconfigure_job(void *name, const struct notifier *warnings)
{
    note(name, "reconfigure");
}

static const struct control_job late_job = {
    .order = 2,
    .timer = CONTROL_TIMER_TRIAL,
    .state_bytes = 2,
    .start = start_late,
    .stop = stop_job,
    .poll = poll_job,
    .clear = clear_job,
    .reconfigure = reconfigure_job,
};
CONTROL_JOB_REGISTER(late_job);

static const struct control_job early_job = {
    .order = 1,
    .timer = CONTROL_TIMER_TRIAL,
    .runs_in_lab = true,
    .state_bytes = 2,
    .start = start_early,
    .stop = stop_job,
    .poll = poll_job,
    .before_clear = before_clear,
};
CONTROL_JOB_REGISTER(early_job);

static int setup(void **state)
{
    rig_routed(2, "[buffer]\nsize = 8MiB");
    calls.text[0] = '\0';
    late_job_fails = false;
    return 0;
}

static void jobs_run_in_their_order_and_stop_in_reverse(void **state)
{
    start_loop((struct control_loop_options){0});
    assert_calls("a.start b.start ");
    assert_string_equal(control_loop_state(&rig_loop, &late_job), "b");
    assert_int_equal(control_loop_poll(&rig_loop, CONTROL_TIMER_TRIAL, rig.now), rig.now + 5);
    assert_calls("a.poll b.poll ");
    control_loop_poll(&rig_loop, CONTROL_TIMER_PERIODIC, rig.now);
    assert_calls("");
    run("clear");
    assert_calls("a.before1 b.after2 ");
    run("block p0");
    assert_calls("b.reconfigure ");
    refused("set buffer size=1", EINVAL, "size");
    assert_calls("");
    control_loop_stop(&rig_loop);
    assert_calls("b.stop a.stop ");
}

static void a_job_that_fails_to_start_is_stopped_too(void **state)
{
    late_job_fails = true;
    assert_int_equal(
        control_loop_start(&rig_loop, rig.sw, &(struct control_loop_options){0}, 0, &error), -EIO);
    assert_int_equal(rig_loop.started, 2);
    control_loop_stop(&rig_loop);
    assert_calls("a.start b.start b.stop a.stop ");
}

static void the_lab_runs_only_its_own_jobs(void **state)
{
    start_loop((struct control_loop_options){.is_lab = true});
    control_loop_poll(&rig_loop, CONTROL_TIMER_TRIAL, rig.now);
    assert_calls("a.start a.poll ");
}

/* A clock on which each reading is 100 ms after the last. */
static tick_t clock_now;

static tick_t read_clock(void)
{
    return clock_now += 100 * MS;
}

static void a_change_that_the_workers_do_not_take_up_succeeds_with_a_warning(void **state)
{
    start_loop((struct control_loop_options){.clock = read_clock});
    run("block p0");
    assert_int_equal(json_array_size(last_warnings), 1);
    assert_non_null(strstr(json_string_value(json_array_get(last_warnings, 0)),
                           "a worker has not taken it up in 500ms"));
    assert_true(sw_config(rig.sw)->ports[0].blocked);
    assert_true(control_loop_wait_for_workers(&rig_loop, 0));
    run("clear macs"); /* which publishes no tables, so no worker is late */
    assert_int_equal(json_array_size(last_warnings), 0);
}

static unsigned planner_wakes;

static void count_wake(void *context, enum control_timer timer, tick_t at)
{
    planner_wakes += timer == CONTROL_TIMER_PLANNER;
}

static bool always(const struct control_loop *loop, tick_t now)
{
    return true;
}

static void the_planner_is_woken_once_and_holds_off_as_its_driver_asks(void **state)
{
    const struct forecast withdrawal = {.kind = FORECAST_WITHDRAW_JOB, .job = "job"};

    start_loop((struct control_loop_options){.wake = count_wake,
                                             .clock = read_clock,
                                             .planner_holdoff_factor = 4,
                                             .spare_watermarks = always});
    assert_int_equal(control_loop_poll(&rig_loop, CONTROL_TIMER_PLANNER, rig.now), TICK_NEVER);
    planner_submit(&rig_loop, &withdrawal, rig.now, &error);
    planner_submit(&rig_loop, &withdrawal, rig.now, &error);
    assert_int_equal(planner_wakes, 1);

    clock_now = rig.now;
    control_loop_poll(&rig_loop, CONTROL_TIMER_PLANNER, rig.now);
    assert_int_equal(planner_of(&rig_loop)->holdoff_until, rig.now + 500 * MS);
    assert_true(planner_of(&rig_loop)->spare_watermarks);
}

static void try_ecn_min(const char *value)
{
    char line[256];

    snprintf(line, sizeof(line), "tune lease do=try owner=1 for=50ms %s ecn_min=%s",
             tuning_of(&rig_loop)->target.sampler.groups->groups[0].name.text, value);
    run(line);
}

static uint64_t ecn_min_in(const struct config *config)
{
    return config->ports[0].priorities[3].ecn.min_bytes;
}

static int reload_with(struct config *loaded)
{
    struct config_update *update = config_update_replace(&rig_loop, loaded, rig.now);
    int result = config_update_outcome(update)->result;

    config_update_release(update);
    return result;
}

static void a_trial_is_not_saved_and_does_not_undo_a_reload(void **state)
{
    struct config *good, *next;

    run("tune lease do=begin owner=1");
    try_ecn_min("10KB");
    run("tune lease do=keep owner=1");
    try_ecn_min("20KB");
    assert_int_equal(tuning_last_good(tuning_of(&rig_loop), &good, &error), 0);
    assert_true(ecn_min_in(good) == 10000 && ecn_min_in(sw_config(rig.sw)) == 20000);

    const char *too_much = "priority 3 ecn_min=5KB headroom=4GiB", *fine = "priority 3 ecn_min=5KB";
    assert_int_equal(config_change(good, &too_much, 1, true, &next, &error), 0);
    assert_int_equal(reload_with(next), -EINVAL);
    assert_true(tuning_is_running(tuning_of(&rig_loop), rig.now));
    assert_int_equal(config_change(good, &fine, 1, true, &next, &error), 0);
    assert_int_equal(reload_with(next), 0);
    assert_false(tuning_is_running(tuning_of(&rig_loop), rig.now));
    rig_run(100 * MS);
    control_loop_poll(&rig_loop, CONTROL_TIMER_PERIODIC, rig.now);
    assert_int_equal(ecn_min_in(sw_config(rig.sw)), 5000);
    config_free(good);
}

static const struct timeline *forecasts_of(const struct control_loop *loop)
{
    return &planner_of(loop)->timeline;
}

static void run_jobs(tick_t duration)
{
    for (tick_t end = rig.now + duration; rig.now < end; rig_run(MS)) {
        control_loop_poll(&rig_loop, CONTROL_TIMER_PERIODIC, rig.now);
        control_loop_poll(&rig_loop, CONTROL_TIMER_PLANNER, rig.now);
    }
}

/* Host 0's job is forecast, and takes 30 ms a step. Host 1 has a period of its own, of 10 ms. */
static void a_tuner_times_the_steps_of_forecast_hosts_alone(void **state)
{
    struct flow *job = rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 0);
    struct flow *other = rig_simple_flow(1, 0, LOSSLESS_DSCP, 4000, 0);
    struct forecast forecast = {.kind = FORECAST_TRANSFER,
                                .job = "job",
                                .priority = 3,
                                .confidence = 100,
                                .bytes = 4000000};

    assert_int_equal(ip_parse("10.0.0.2", &forecast.source, &error), 0);
    assert_int_equal(ip_parse("10.0.1.2", &forecast.destination, &error), 0);
    start_loop((struct control_loop_options){.forecasts = forecasts_of});
    run("tune lease do=begin owner=1");
    run("tune lease do=try owner=1");
    for (unsigned i = 0; i < 30; i++) {
        if (i % 3 == 0) {
            forecast.id++;
            assert_int_equal(planner_submit(&rig_loop, &forecast, rig.now, &error), 0);
            run_jobs(MS);
            job->count = 1000;
        }
        other->count = 500;
        run_jobs((i % 3 ? 10 : 9) * MS);
        if (i == 1)
            run("tune lease do=sample owner=1");
    }

    json_t *sample = json_object_get(run("tune lease do=sample owner=1"), "tune");
    json_int_t steps = json_integer_value(json_object_get(sample, "steps"));
    assert_in_range(steps, 4, 9);
    assert_near((uint64_t)json_integer_value(json_object_get(sample, "steps_ns")), steps * 30000000,
                1);
}

#define LOOP_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOOP_TEST(jobs_run_in_their_order_and_stop_in_reverse),
        LOOP_TEST(a_job_that_fails_to_start_is_stopped_too),
        LOOP_TEST(the_lab_runs_only_its_own_jobs),
        LOOP_TEST(a_change_that_the_workers_do_not_take_up_succeeds_with_a_warning),
        LOOP_TEST(the_planner_is_woken_once_and_holds_off_as_its_driver_asks),
        LOOP_TEST(a_trial_is_not_saved_and_does_not_undo_a_reload),
        LOOP_TEST(a_tuner_times_the_steps_of_forecast_hosts_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
