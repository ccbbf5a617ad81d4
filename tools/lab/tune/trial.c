#include "tools/lab/tune/trial.h"

#include <math.h>
#include <stdlib.h>

#include "lib/text.h"
#include "tools/lab/controller.h"
#include "tools/lab/engine/network.h"
#include "tools/lab/report/report_data.h"
#include "tools/lab/scenario.h"

/*
 * The poll interval grows with the run's time, so a long run needs few more polls than a short one.
 */
#define MIN_POLL_INTERVAL (20 * TICKS_PER_US)
#define POLL_INTERVAL_DIVISOR 12

/* The tuner runs outside the switches, so this job watches a trial in place of the tuning job. */
static tick_t poll_target(struct control_loop *loop, void *state, tick_t now)
{
    struct tune_target *target = *(struct tune_target **)state;

    (void)loop;
    /* A whole run is one window of the sampler, so QPs are counted all through it. */
    sampler_count_qps(&target->sampler, now, 0);
    return tune_target_poll(target, now);
}

static const struct control_job trial_job = {
    .order = 310,
    .timer = CONTROL_TIMER_TRIAL,
    .runs_in_lab = true,
    .state_bytes = sizeof(struct tune_target *),
    .poll = poll_target,
};
CONTROL_JOB_REGISTER(trial_job);

static void name_role(void *context, unsigned port, struct group_name *role)
{
    const struct lab_trial_switch *each = context;
    const struct fabric *fabric = each->lab_trial->network->fabric;
    const struct fabric_node *node = &fabric->nodes[each->node];
    uint32_t end = node->ends[port];

    if (each->lab_trial->each_port)
        APPEND(role, "%s>%s", node->name.text, fabric_port_name(fabric, end).text);
    else
        APPEND(role, "%s>%s", role_names[node->role],
               role_names[fabric_node_at(fabric, end ^ 1)->role]);
}

static int open_lab(struct lab_trial *lab_trial, const struct trial_request *request,
                    struct error *error)
{
    struct lab_request scenario = *request->scenario;
    struct config_patch patch = {0};

    for (size_t i = 0; i < scenario.source_count; i++)
        config_patch_source(&patch, &scenario.sources[i]);
    scenario_patch_seed(&patch, request->seed);
    if (request->fragment)
        config_patch_source(&patch,
                            &(struct ini_source){.name = "best.ini", .text = request->fragment});
    scenario.sources = patch.layers;
    scenario.source_count = patch.count;
    scenario.notifier = (struct notifier){0};

    int result =
        patch.failed ? error_no_memory(error) : lab_open(&scenario, &lab_trial->lab, error);
    config_patch_release(&patch);
    return result;
}

int lab_trial_open(struct lab_trial *lab_trial, const struct trial_request *request,
                   struct error *error)
{
    *lab_trial = (struct lab_trial){.each_port = request->each_port};

    int result = open_lab(lab_trial, request, error);
    if (result)
        return result;
    lab_trial->network = lab_network(lab_trial->lab);

    const struct fabric *fabric = lab_trial->network->fabric;
    lab_trial->switches = calloc(fabric->switch_count, sizeof(*lab_trial->switches));
    if (!lab_trial->switches)
        return error_no_memory(error);
    lab_trial->count = fabric->switch_count;
    for (uint32_t i = 0; i < lab_trial->count && !result; i++) {
        struct lab_trial_switch *each = &lab_trial->switches[i];
        struct tune_target **watched =
            control_loop_state(lab_control_loop(lab_trial->lab, i), &trial_job);
        const struct sampler_source source = {
            .sw = lab_trial->network->stations[fabric->switches[i]].sw,
            .watchdog = lab_watchdog(lab_trial->lab, i),
            .name_role = name_role,
            .context = each,
        };

        *watched = &each->target;
        each->lab_trial = lab_trial;
        each->node = fabric->switches[i];
        result = tune_target_begin(&each->target, &source, 0,
                                   i ? &(struct notifier){0} : &request->warnings, error);
    }
    return result;
}

void lab_trial_close(struct lab_trial *lab_trial)
{
    for (uint32_t i = 0; i < lab_trial->count; i++)
        tune_target_release(&lab_trial->switches[i].target);
    free(lab_trial->switches);
    lab_close(lab_trial->lab);
}

int lab_trial_apply(struct lab_trial *lab_trial, const struct tune_sample *names,
                    const struct tune_setting *setting, struct error *error)
{
    int result = 0;

    for (uint32_t i = 0; i < lab_trial->count && !result; i++) {
        result = tune_target_try(&lab_trial->switches[i].target, names, setting, TICK_NEVER, error);
        network_wake(lab_trial->network, lab_trial->switches[i].node);
    }
    return result;
}

/* False once a switch has rolled back. */
static bool poll_switches(struct lab_trial *lab_trial)
{
    tick_t now = lab_now(lab_trial->lab);
    bool held = true;

    for (uint32_t i = 0; i < lab_trial->count; i++) {
        control_loop_poll(lab_control_loop(lab_trial->lab, i), CONTROL_TIMER_TRIAL, now);
        held = held && lab_trial->switches[i].target.state != LEASE_ABORTED;
    }
    return held;
}

static int take_samples(struct lab_trial *lab_trial, struct tune_sample *total, struct error *error)
{
    struct tune_sample part;
    int result = 0;

    for (uint32_t i = 0; i < lab_trial->count && !result; i++) {
        tune_target_sample(&lab_trial->switches[i].target, lab_now(lab_trial->lab), TICK_NEVER,
                           &part);
        result = sample_merge(total, &part, error);
    }
    return result;
}

static int take_results(struct lab_trial *lab_trial, struct trial_outcome *outcome,
                        struct error *error)
{
    struct results results;
    struct slowdown_ranking ranking = {0};
    int result = lab_finish(lab_trial->lab, &results, error);

    if (result)
        return result;

    json_t *summary = ranking_make(&results, &ranking) ? NULL : summary_make(&results, &ranking);
    free(ranking.flows);
    if (!summary)
        return error_no_memory(error);

    struct tune_record total = sample_total(&outcome->sample);
    struct tune_metrics measure = record_metrics(&total);
    measure.throughput_bps = json_get_number(summary, "goodput_bps");
    measure.queue_bytes = json_get_number(summary, "mean_queue_bytes");
    measure.step_ns = fmax(json_get_number(summary, "iteration_ns"), 0);
    measure.tail = fmax(json_get_number(summary, "p99_slowdown"), 0);
    outcome->figures = (struct run_figures){
        .measure = measure,
        .drops = total.drops,
        .end = results.end,
        .stopped = results.outcome == OUTCOME_STOPPED || results.outcome == OUTCOME_DEADLOCK,
        .mean_fct_ns = json_get_number(summary, "mean_fct_ns"),
        .mean_slowdown = json_get_number(summary, "mean_slowdown"),
        .communication_ns = json_get_number(summary, "communication_ns"),
    };
    json_decref(summary);
    return 0;
}

int lab_trial_run(struct lab_trial *lab_trial, tick_t limit, struct trial_outcome *outcome,
                  struct error *error)
{
    int result = 0;

    memset(outcome, 0, sizeof(*outcome));
    for (tick_t until = MIN_POLL_INTERVAL;
         !result && !lab_is_over(lab_trial->lab) && lab_now(lab_trial->lab) < limit;
         until += max_u64(MIN_POLL_INTERVAL, until / POLL_INTERVAL_DIVISOR)) {
        result = lab_advance(lab_trial->lab, until, UINT64_MAX, error);
        if (!poll_switches(lab_trial))
            break;
    }
    if (!result)
        result = take_samples(lab_trial, &outcome->sample, error);
    return result ? result : take_results(lab_trial, outcome, error);
}
