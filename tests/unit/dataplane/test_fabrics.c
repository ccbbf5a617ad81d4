/*
 * Guarantees 1 to 4 in random fabrics, under random traffic, failures, changes and faults. The
 * witness judges each frame, and this file how a run ends. A failure prints its scenario and its
 * steps.
 */
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/stats/stats.h"
#include "tests/rig/outages.h"
#include "tests/rig/random_fabric.h"
#include "tests/rig/seeds.h"
#include "tests/rig/stuck_queues.h"

#define USUAL_SEEDS 120
#define STEPS 40
#define MOST_EVENTS 10000000 /* a usual run has 30,000 */

/* What all runs together have met. */
static struct {
    struct worker_counters workers;
    uint64_t pauses, marks, retransmitted, exhausted_pools;
} met;

/* A lossless flow may be left unfinished only by a deadlock that holds that flow. */
static void judge_flows(const struct results *results)
{
    for (const struct flow_result *flow = results->flows;
         flow < results->flows + results->flow_count; flow++) {
        const char *name = results->groups[flow->group];

        if (flow->duration == TICK_NEVER && !strstr(name, "lossy") &&
            !flow_is_deadlocked(flow, drawn.priorities[name[strlen(name) - 1] - '0']))
            fail_msg("a flow of %s from node %u to node %u never ends: %s", name, flow->source,
                     flow->destination, results->diagnosis ? results->diagnosis : "nor stops");
    }
    if (results->outcome == OUTCOME_DEADLOCK && !stuck_in_deadlock())
        fail_msg("no failure explains this: %s", results->diagnosis);
}

/*
 * Two things may never end, and are drained by cutting every link. Ways round a failed link can go
 * down and up again, and so close a cycle of pauses. And lossy QPs can go back N for ever.
 */
static void finish_traffic(void)
{
    struct error error;

    assert_int_equal(lab_advance(fabric.lab, TICK_NEVER, MOST_EVENTS, &error), 0);
    assert_int_equal(lab_finish(fabric.lab, &fabric.results, &error), 0);
    if (fabric.results.outcome == OUTCOME_DEADLOCK)
        fabric_run_on(2 * STUCK_LOOK_INTERVAL + US);
    judge_flows(&fabric.results);
    if (stuck_in_deadlock() || !lab_is_over(fabric.lab))
        outages_cut_all();
}

static bool is_empty(const struct sw *sw)
{
    struct pool_stats pool = pool_stats_read(sw);
    uint64_t used = pool.shared[CELLS] | pool.shared[DESCRIPTORS] | pool.headroom_cells;

    for (unsigned port = 0; port < sw->port_count; port++) {
        used |= sw->ports[port].pausing | sw->ports[port].backlog;
        for (unsigned group = 0; group < GROUPS; group++) {
            struct occupancy cells = pg_stats_read(sw, port, group).held[CELLS];

            used |= cells.reserved | cells.shared | cells.headroom;
        }
        for (const struct queue *queue = sw->ports[port].queues;
             queue < sw->ports[port].queues + PRIORITIES; queue++)
            used |= queue->bytes | queue->cells;
    }
    return !used;
}

/* Null if every switch holds no frame, and every occupancy is zero. */
static const struct sw *undrained_switch(void)
{
    witness_audit();
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
        if (frame_stats_read(fabric_nth_switch(n)).queued || !is_empty(fabric_nth_switch(n)))
            return fabric_nth_switch(n);
    return NULL;
}

/* Probes never end, but there are moments with none queued. Lost markers would be sent for ever. */
static void drain(void)
{
    fabric.loss = 0;
    fabric_run_on(sub_floor(drawn.last_event, lab_now(fabric.lab)) + US);
    for (tick_t wait = US; undrained_switch(); wait += wait / 2) {
        if (wait > TICKS_PER_S)
            fail_msg("%s never drains", sw_config(undrained_switch())->name);
        fabric_run_on(wait);
    }
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        const struct sw *sw = fabric_nth_switch(n);

        met.exhausted_pools +=
            pool_stats_read(sw).shared_peak[CELLS] > sw->tables->profile->shared[CELLS] * 0.9;
    }
}

static void play(void)
{
    random_fabric_open();
    for (unsigned step = 0; step < STEPS && !lab_is_over(fabric.lab); step++) {
        random_fabric_step();
        fabric_run(random_below(&drawn.dice, 2 * US * drawn.span_us / STEPS));
        if (!random_below(&drawn.dice, 8))
            witness_audit();
    }
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
        random_fabric_mend(fabric_nth_switch(n));
    finish_traffic();
    drain();

    struct worker_counters counted = fabric_counters();
    counters_add(&met.workers, &counted, sizeof(counted));
    met.pauses += fabric.results.totals.pauses;
    met.marks += fabric.results.totals.marks;
    met.retransmitted += fabric.results.totals.retransmitted;
    witness_close();
}

static void assert_all_was_met(uint64_t seeds)
{
    const uint64_t *drops = witness.counts.drops;
    const struct named_count counts[] = {
        {"frames delivered", witness.counts.delivered},
        {"pauses", met.pauses},
        {"pauses of a switch that was pausing too", witness.counts.pauses_both_ways},
        {"frames refused by a full transmit ring", witness.counts.refused},
        {"marks", met.marks},
        {"pools nearly full", met.exhausted_pools},
        {"frames passed between workers", met.workers.handed_over},
        {"moves", met.workers.moves},
        {"moves given up", met.workers.moves_given_up},
        {"forced moves", met.workers.forced_moves},
        {"QPs on a forecast's path", met.workers.planned},
        {"QPs forgotten", met.workers.qps_aged},
        {"frames that found a table full", met.workers.untracked_frames},
        {"frames overtaken at a forced move", witness.counts.overtaken_by_force},
        {"frames overtaken in a fault", witness.counts.overtaken_by_fault},
        {"frames corrupted", witness.counts.corrupted},
        {"frames sent again", met.retransmitted},
        {"drops at a dead link", drops[DROP_LINK_DOWN]},
        {"drops by the watchdog", drops[DROP_WATCHDOG]},
        {"drops by a fault", drops[DROP_INJECTED]},
        {"lossy drops", drops[DROP_INGRESS_LIMIT] + drops[DROP_QUEUE_LIMIT] + drops[DROP_WRED]},
    };

    print_message("%" PRIu64 " runs, with %" PRIu64 " deadlocks round a failed link\n", seeds,
                  witness.counts.deadlocks);
    print_message("%12" PRIu64 " frames overtaken on a failed path, with no entry for their QP\n"
                  "%12" PRIu64 " frames overtaken after their QP aged out, with no leaf to ask\n",
                  witness.counts.overtaken_with_no_entry, witness.counts.overtaken_with_no_answer);
    for (const struct named_count *each = counts; each < counts + ARRAY_SIZE(counts); each++) {
        print_message("%12" PRIu64 " %s\n", each->count, each->name);
        assert_true(each->count || seeds < USUAL_SEEDS);
    }
    if (seeds >= USUAL_SEEDS)
        fabric_assert_all_burst_sizes();
}

static void random_fabrics_hold_the_guarantees(void **state)
{
    while (next_seed(USUAL_SEEDS))
        play();
    assert_all_was_met(seed_count(USUAL_SEEDS));
}

static int tell_the_story(void **state)
{
    if (current_seed)
        fprintf(stderr, "%s\n%s", drawn.scenario.text, drawn.steps.text);
    tell_failed_seed();
    witness_close();
    return fabric_close(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(random_fabrics_hold_the_guarantees, tell_the_story),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
