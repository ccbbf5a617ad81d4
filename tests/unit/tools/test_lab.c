/* The lab's timer wheel and routes, and a run as a library. */
#include <errno.h>
#include <stdlib.h>

#include "dataplane/stats/stats.h"
#include "tests/unit/unit.h"
#include "tools/lab/engine/network.h"
#include "tools/lab/lab.h"

#define EVENTS 200

static const char incast[] = "[fabric]\nshape = leaf-spine\nhosts_per_leaf = 4\n"
                             "[traffic]\npattern = incast\nbytes = 1MB\n";

/* By a plain search: the earliest, and of those the one that was added first. */
static struct sim_event *first_of(struct sim_event *events)
{
    struct sim_event *first = events;

    for (struct sim_event *each = events; each < events + EVENTS; each++)
        if (each->at < first->at || (each->at == first->at && each->subject < first->subject))
            first = each;
    return first;
}

/* Of any magnitude up to `bits`, and often 0. */
static tick_t some_time(struct random *random, unsigned bits)
{
    return random_below(random, UINT64_C(1) << random_below(random, bits));
}

static void the_wheel_keeps_the_order_of_time_and_then_of_adding(void **state)
{
    struct timer_wheel *wheel = malloc(sizeof(*wheel));
    struct sim_event events[EVENTS];
    struct random random = {1};

    for (unsigned bits = 2; bits <= 50; bits += 4) {
        tick_t now = 0;

        timer_wheel_init(wheel);
        for (size_t i = 0; i < EVENTS; i++)
            events[i] = (struct sim_event){.at = TICK_NEVER};
        for (uint32_t step = 0; step < 10000; step++) {
            struct sim_event *event = &events[random_below(&random, EVENTS)];
            tick_t at = random_below(&random, 8) ? now + some_time(&random, bits) : TICK_NEVER;

            if (at != event->at)
                event->subject = step;
            timer_wheel_move(wheel, event, at);
            if (step % 2)
                continue;

            struct sim_event *first = first_of(events);
            tick_t limit = now + 1 + some_time(&random, bits);
            assert_true(timer_wheel_lower_bound(wheel) <= first->at);
            assert_ptr_equal(timer_wheel_pop(wheel, limit), first->at < limit ? first : NULL);
            now = min_u64(first->at, limit);
            if (first->at < limit)
                first->at = TICK_NEVER;
        }
    }
    free(wheel);
}

static struct lab *open_lab(const char *text)
{
    const struct ini_source source = {.name = "test.ini", .text = text};
    struct error error;
    struct lab *lab = NULL;

    if (lab_open(&(struct lab_request){.sources = &source, .source_count = 1}, &lab, &error))
        fail_msg("%s", error.text);
    return lab;
}

static void a_fat_tree_has_few_routes(void **state)
{
    static const size_t most[ROLES] = {[ROLE_LEAF] = 1, [ROLE_SPINE] = 4 + 3, [ROLE_CORE] = 8};
    struct lab *lab = open_lab("[fabric]\nshape = fat-tree\nk = 8\n[traffic]\npattern = incast\n");
    const struct network *network = lab_network(lab);

    assert_int_equal(network->fabric->host_count, 128);
    assert_int_equal(network->fabric->switch_count, 80);
    for (uint32_t node = 128; node < network->fabric->node_count; node++)
        assert_int_equal(sw_config(network->stations[node].sw)->route_count,
                         most[network->fabric->nodes[node].role]);
    lab_close(lab);
}

static void runs_in_one_process_do_not_touch_each_other(void **state)
{
    struct lab *labs[] = {open_lab(incast), open_lab(incast), open_lab(incast)};
    struct results results[ARRAY_SIZE(labs)];
    struct error error;

    assert_int_equal(lab_advance(labs[0], TICK_NEVER, UINT64_MAX, &error), 0);
    while (!lab_is_over(labs[1]) || !lab_is_over(labs[2])) {
        assert_int_equal(lab_advance(labs[1], TICK_NEVER, 100, &error), 0);
        assert_int_equal(lab_advance(labs[2], TICK_NEVER, 37, &error), 0);
    }
    for (size_t i = 0; i < ARRAY_SIZE(labs); i++) {
        assert_int_equal(lab_finish(labs[i], &results[i], &error), 0);
        assert_int_equal(results[i].outcome, OUTCOME_FINISHED);
        assert_int_equal(results[i].flow_count, 7);
        for (size_t flow = 0; flow < 7; flow++)
            assert_int_equal(results[i].flows[flow].duration, results[0].flows[flow].duration);
    }
    for (size_t i = 0; i < ARRAY_SIZE(labs); i++)
        lab_close(labs[i]);
}

/* With windows of one tick, every event is taken in the order of time. */
static void windows_give_what_the_order_of_time_gives(void **state)
{
    static const char text[] = "[fabric]\nshape = fat-tree\nhosts_per_leaf = 3\n"
                               "[link leaf0 spine]\nspeed = 37G\ndelay = 1.7us\n"
                               "[priority 3]\nalpha = 1/128\necn_min = 10KB\n"
                               "[traffic]\npattern = poisson\nbytes = 99KB\nduration = 100us\n";
    struct lab *labs[] = {open_lab(text), open_lab(text)};
    struct results results[ARRAY_SIZE(labs)];
    struct error error;

    lab_network(labs[1])->lookahead = 1;
    for (size_t i = 0; i < ARRAY_SIZE(labs); i++) {
        assert_int_equal(lab_advance(labs[i], TICK_NEVER, UINT64_MAX, &error), 0);
        assert_int_equal(lab_finish(labs[i], &results[i], &error), 0);
    }
    assert_true(results[0].totals.pauses && results[0].totals.marks && results[0].flow_count > 100);
    for (size_t flow = 0; flow < results[0].flow_count; flow++)
        assert_int_equal(results[0].flows[flow].duration, results[1].flows[flow].duration);
    lab_close(labs[0]);
    lab_close(labs[1]);
}

static void a_caller_can_pause_a_run_and_change_it(void **state)
{
    struct lab *lab = open_lab(incast);
    const struct sw *leaf = lab_network(lab)->stations[9].sw;
    struct error error;

    assert_int_equal(lab_advance(lab, 50 * TICKS_PER_US, UINT64_MAX, &error), 0);
    assert_int_equal(lab_now(lab), 50 * TICKS_PER_US);
    assert_int_equal(lab_set(lab, "port host7 blocked=yes", &error), 0);

    uint64_t sent = port_stats_read(leaf, 3).sent_frames;
    assert_in_range(sent, 145, 146); /* 334 ns each, from 1.3 us on */
    assert_int_equal(lab_advance(lab, 100 * TICKS_PER_US, UINT64_MAX, &error), 0);
    assert_int_equal(port_stats_read(leaf, 3).sent_frames, sent);
    lab_close(lab); /* with frames on wires and in queues */
}

static void results_stay_as_they_are_while_the_fabric_runs_on(void **state)
{
    struct lab *lab = open_lab(incast);
    struct results results;
    struct error error;

    assert_int_equal(lab_advance(lab, 50 * TICKS_PER_US, UINT64_MAX, &error), 0);
    assert_int_equal(lab_finish(lab, &results, &error), 0);

    const struct link_bin first = results.links[0].bins[results.bin_count - 1];
    while (lab_now(lab) < 600 * TICKS_PER_US) {
        lab_network(lab)->halted = false;
        network_run(lab_network(lab), lab_network(lab)->events + 1000);
    }
    assert_memory_equal(&first, &results.links[0].bins[results.bin_count - 1], sizeof(first));
    lab_close(lab);
}

static void a_change_that_one_switch_refuses_reaches_none(void **state)
{
    struct lab *lab = open_lab(incast);
    const struct sw *leaf = lab_network(lab)->stations[8].sw;
    struct error error;

    assert_int_equal(lab_set(lab, "spine1 priority 3 ecn_max=150KB", &error), 0);
    assert_int_equal(lab_set(lab, "priority 3 ecn_min=200KB", &error), -EINVAL);
    assert_non_null(strstr(error.text, "(on spine1)"));
    assert_int_equal(sw_config(leaf)->ports[0].priorities[3].ecn.min_bytes, 100000);
    lab_close(lab);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_wheel_keeps_the_order_of_time_and_then_of_adding),
        cmocka_unit_test(a_fat_tree_has_few_routes),
        cmocka_unit_test(runs_in_one_process_do_not_touch_each_other),
        cmocka_unit_test(windows_give_what_the_order_of_time_gives),
        cmocka_unit_test(a_caller_can_pause_a_run_and_change_it),
        cmocka_unit_test(results_stay_as_they_are_while_the_fabric_runs_on),
        cmocka_unit_test(a_change_that_one_switch_refuses_reaches_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
