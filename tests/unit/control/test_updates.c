/* Changes that need a new FIB, among other commands; and commands that are refused. */
#include "tests/unit/control/command_fixture.h"

#include <errno.h>
#include <unistd.h>

#include "control/config/apply.h"
#include "control/tune/tuning.h"
#include "dataplane/stats/switch_info.h"

static const struct ip_prefix added = {{4, {10, 9}}, 16};
static unsigned resumes;

static void count_resume(void *context)
{
    resumes++;
}

static int setup(void **state)
{
    rig_routed(2, "[buffer]\nsize = 8MiB");
    start_loop((struct control_loop_options){.resume = count_resume, .builds_on_threads = true});
    resumes = 0;
    return 0;
}

/* A build is published only when the loop is polled, however soon its thread is done. */
static struct config_update *begin_set(const char *words)
{
    struct config_patch patch = {0};

    config_patch_source(&patch, &(struct ini_source){.words = &words, .word_count = 1});
    return config_update_patch(&rig_loop, &patch, rig.now);
}

static void finish_builds(void)
{
    while (control_loop_poll(&rig_loop, CONTROL_TIMER_SLOW_PATH, rig.now) != TICK_NEVER)
        usleep(100);
}

static int result_of(struct config_update *update)
{
    assert_non_null(config_update_outcome(update));

    int result = config_update_outcome(update)->result;
    config_update_release(update);
    return result;
}

static const struct port_config *port(unsigned n)
{
    return &sw_config(rig.sw)->ports[n];
}

static uint64_t ecn_min(void)
{
    return port(0)->priorities[3].ecn.min_bytes;
}

static void a_setting_is_applied_while_a_route_is_being_built_and_both_stay(void **state)
{
    const struct fib *fib = sw_tables(rig.sw)->fib;
    struct config_update *route = begin_set("routes 10.9.0.0/16=drop");

    assert_null(config_update_outcome(route));
    assert_int_equal(result_of(begin_set("priority 3 ecn_min=7KB")), 0);
    assert_int_equal(result_of(begin_set("port p1 priority 4 ecn_min=9KB")), 0);
    assert_ptr_equal(sw_tables(rig.sw)->fib, fib);
    assert_int_equal(resumes, 0);
    finish_builds();
    assert_int_equal(resumes, 1);
    assert_int_equal(config_update_outcome(route)->changes.count, 1);
    assert_int_equal(result_of(route), 0);
    assert_non_null(fib_route(sw_tables(rig.sw)->fib, &added));
    assert_int_equal(ecn_min(), 7000);
    assert_int_equal(port(1)->priorities[4].ecn.min_bytes, 9000);
    run("set port p1 priority 4 ecn_min=8KB");
}

static void a_build_starts_over_if_its_section_has_changed(void **state)
{
    struct config_update *address = begin_set("port p0 address=10.9.0.1/16");

    run("drain p0");
    finish_builds();
    assert_int_equal(result_of(address), 0);
    assert_true(port(0)->drain);
    assert_int_equal(fib_route(sw_tables(rig.sw)->fib, &added)->kind, ROUTE_CONNECTED);
}

static void builds_see_those_before_them_even_if_their_clients_have_gone(void **state)
{
    config_update_release(begin_set("routes 10.9.0.0/16=drop"));

    struct config_update *clash = begin_set("port p0 address=10.9.0.1/16");
    finish_builds();
    assert_non_null(strstr(config_update_outcome(clash)->error.text, "both a route and"));
    assert_int_equal(result_of(clash), -EINVAL);
    assert_int_equal(fib_route(sw_tables(rig.sw)->fib, &added)->kind, ROUTE_DISCARD);
}

static void the_loop_may_stop_in_the_middle_of_a_build(void **state)
{
    struct config_update *held = begin_set("routes 10.9.0.0/16=drop");

    config_update_release(begin_set("routes 10.8.0.0/16=drop"));
    control_loop_stop(&rig_loop);
    config_update_release(held);
    assert_null(fib_route(sw_tables(rig.sw)->fib, &added));
}

static void begin_trial(const char *watermarks)
{
    char line[256];

    run("tune lease do=begin owner=1");
    snprintf(line, sizeof(line), "tune lease do=try owner=1 %s %s",
             tuning_of(&rig_loop)->target.sampler.groups->groups[0].name.text, watermarks);
    run(line);
}

static bool is_on_trial(void)
{
    const struct tuning *tuning = tuning_of(&rig_loop);

    return tuning_is_running(tuning, rig.now) && tuning->target.state == LEASE_HELD;
}

static void a_set_ends_a_trial_only_if_it_is_accepted(void **state)
{
    uint64_t good = ecn_min();

    begin_trial("ecn_min=20KB");

    const struct config *trial = sw_config(rig.sw);
    refused("set priority 3 headroom=1GiB", EINVAL, "too small");
    assert_true(is_on_trial());
    assert_ptr_equal(sw_config(rig.sw), trial);
    run("set priority 3 headroom=200KB");
    assert_false(is_on_trial());
    assert_int_equal(ecn_min(), good);
    assert_int_equal(port(0)->priorities[3].headroom_bytes, 200000);
}

static void a_trial_that_begins_during_a_build_is_kept_or_undone_whole(void **state)
{
    uint64_t good = ecn_min();
    struct config_update *update = begin_set("routes 10.9.0.0/16=drop");

    begin_trial("ecn_min=20KB");
    finish_builds();
    assert_int_equal(result_of(update), 0);
    assert_true(is_on_trial() && ecn_min() == 20000);

    update = begin_set("port p1 mac=02:00:00:00:00:77 speed=1G");
    finish_builds();
    assert_int_equal(result_of(update), 0);
    assert_true(!is_on_trial() && ecn_min() == good && port(1)->l3.mac.bytes[5] == 0x77);
}

static void a_refused_restore_leaves_the_tuner_running(void **state)
{
    run("set priority 3 headroom=1MB");
    begin_trial("headroom=auto");
    run("tune lease do=keep owner=1");
    run("set priority 0 reserved=3500KB");
    assert_true(tuning_is_running(tuning_of(&rig_loop), rig.now));
    refused("tune restore", EINVAL, "too small");
    assert_true(tuning_is_running(tuning_of(&rig_loop), rig.now));
}

static void a_refused_start_keeps_what_restore_needs(void **state)
{
    uint64_t original = ecn_min();

    begin_trial("ecn_min=20KB");
    run("tune lease do=keep owner=1");
    run("set priority 3 lossless=no");
    run("set priority 4 lossless=no");
    refused("tune start", ENOENT, "no priority is lossless");
    run("tune restore");
    assert_int_equal(ecn_min(), original);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_setting_is_applied_while_a_route_is_being_built_and_both_stay),
        TEST(a_build_starts_over_if_its_section_has_changed),
        TEST(builds_see_those_before_them_even_if_their_clients_have_gone),
        TEST(the_loop_may_stop_in_the_middle_of_a_build),
        TEST(a_set_ends_a_trial_only_if_it_is_accepted),
        TEST(a_trial_that_begins_during_a_build_is_kept_or_undone_whole),
        TEST(a_refused_restore_leaves_the_tuner_running),
        TEST(a_refused_start_keeps_what_restore_needs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
