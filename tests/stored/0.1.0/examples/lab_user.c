/*
 * Calls every function of lab.h, and prints every field of the results as "KEY VALUE" lines.
 *
 *   lab_user SCENARIO CAPTURE-FOLDER
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/lab/lab.h"

#define NUMBER(value) printf("%s %.17g\n", #value, (double)(value))
#define TEXT(value) printf("%s %s\n", #value, (value) ? (value) : "")

static struct error error;

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "lab_user: %s\n", error.text);
        exit(EXIT_FAILED);
    }
}

static void say(void *context, const char *text)
{
    fprintf(context, "notice %s\n", text);
}

static const char *outcome_name(enum outcome outcome)
{
    switch (outcome) {
    case OUTCOME_FINISHED:
        return "finished";
    case OUTCOME_TIME_LIMIT:
        return "time_limit";
    case OUTCOME_STOPPED:
        return "stopped";
    case OUTCOME_DEADLOCK:
        return "deadlock";
    case OUTCOME_INTERRUPTED:
        return "interrupted";
    default:
        return "other";
    }
}

static void print_flow(const struct flow_result *flow)
{
    NUMBER(flow->source);
    NUMBER(flow->destination);
    NUMBER(flow->source_port);
    NUMBER(flow->destination_port);
    NUMBER(flow->group);
    NUMBER(flow->bytes);
    NUMBER(flow->delivered_bytes);
    NUMBER(flow->start);
    NUMBER(flow->duration);
    NUMBER(flow->ideal);
}

static void print_link(const struct link_result *link, size_t bin_count)
{
    TEXT(link->name);
    NUMBER(link->speed_bps);
    NUMBER(link->bytes);
    NUMBER(link->use);
    NUMBER(link->mean_queue_bytes);
    NUMBER(link->peak_queue_bytes);
    NUMBER(link->pauses);
    NUMBER(link->paused);
    NUMBER(link->marks);
    NUMBER(link->drops);
    if (link->bins && bin_count) {
        const struct link_bin *bin = &link->bins[bin_count / 2];

        NUMBER(bin->queue_bytes);
        NUMBER(bin->peak_bytes);
        NUMBER(bin->paused);
        NUMBER(bin->use);
    }
}

static void print_job(const struct job_result *job)
{
    TEXT(job->name);
    for (size_t i = 0; i < job->iteration_count; i++) {
        const struct iteration_result *iteration = &job->iterations[i];

        NUMBER(iteration->start);
        NUMBER(iteration->duration);
        NUMBER(iteration->communication);
        NUMBER(iteration->bound);
    }
}

static void print_totals(const struct result_totals *totals)
{
    NUMBER(totals->data_frames);
    NUMBER(totals->reordered);
    NUMBER(totals->naks);
    NUMBER(totals->timeouts);
    NUMBER(totals->retransmitted);
    NUMBER(totals->pauses);
    NUMBER(totals->paused);
    NUMBER(totals->marks);
    NUMBER(totals->cnps);
}

static void print_counts(const char *kind, const struct named_count *counts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf("%s.%s %" PRIu64 "\n", kind, counts[i].name, counts[i].count);
}

static void print_results(const struct results *results)
{
    TEXT(results->title);
    NUMBER(results->seed);
    for (size_t i = 0; i < results->argument_count; i++)
        TEXT(results->arguments[i]);
    NUMBER(results->configuration[0] != 0);
    printf("outcome %s\n", outcome_name(results->outcome));
    TEXT(results->diagnosis);
    NUMBER(results->end);
    NUMBER(results->epoch);
    NUMBER(results->host_count);
    NUMBER(results->switch_count);
    NUMBER(results->bin_width);
    for (size_t i = 0; i < results->group_count; i++)
        TEXT(results->groups[i]);
    for (size_t i = 0; i < results->flow_count; i++)
        print_flow(&results->flows[i]);
    print_totals(&results->totals);
    print_counts("drop", results->drops, results->drop_count);
    print_counts("extra", results->extras, results->extra_count);
    for (size_t i = 0; i < results->link_count; i++)
        print_link(&results->links[i], results->bin_count);
    for (size_t i = 0; i < results->job_count; i++)
        print_job(&results->jobs[i]);
}

/* The scenario's file, read through ini.h alone. */
static void print_shape(const struct ini_source *file)
{
    struct ini ini = {0};

    check(ini_add(&ini, file, NULL, &error));
    const struct ini_entry *shape = ini_find(ini_section(&ini, "fabric"), "shape");
    TEXT(shape->value);
    ini_free(&ini);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_USAGE;

    const char *const words[] = {"forecast", "enabled=yes"};
    const struct ini_source sources[] = {
        {.name = argv[1]},
        {.name = "overrides", .text = "[run]\nseed = 7\n"},
        {.words = words, .word_count = 2},
    };
    const struct lab_request request = {
        .sources = sources,
        .source_count = 3,
        .topology_path = NULL,
        .flows_path = NULL,
        .notifier = {.say = say, .context = stdout},
    };
    struct results results;
    struct lab *lab;

    print_shape(&sources[0]);
    check(lab_open(&request, &lab, &error));
    check(lab_capture(lab, argv[2], &error));
    check(lab_advance(lab, TICK_NEVER, 100, &error));

    struct network *network = lab_network(lab);
    const struct watchdog *watchdog = lab_watchdog(lab, 0);
    const struct planner *planner = lab_planner(lab, 0);
    tick_t now = lab_now(lab);

    NUMBER(network && watchdog && planner);
    NUMBER(lab_seed(lab));
    NUMBER(lab_is_over(lab));
    check(lab_advance(lab, now + 1, UINT64_MAX, &error));
    check(lab_set(lab, "priority 3 ecn_min=1KB ecn_max=2KB", &error));
    if (lab_set(lab, "priority 3 no_such_key=1", &error) < 0)
        printf("refusal %s\n", error.text);
    while (!lab_is_over(lab))
        check(lab_advance(lab, TICK_NEVER, UINT64_MAX, &error));
    NUMBER(lab_progress(lab));

    check(lab_finish(lab, &results, &error));
    results.title = "mine";
    results.arguments = (const char *const *)argv + 1;
    results.argument_count = 1;
    print_results(&results);
    lab_close(lab);
    return 0;
}
