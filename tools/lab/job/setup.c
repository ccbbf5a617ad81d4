/* Reads a [job] section, places its ranks, and sizes its state. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/lab/job/job.h"
#include "tools/lab/job/workload.h"
#include "tools/lab/traffic/tokens.h"

#define MAX_CONNECTIONS (1 << 24)
#define MAX_ENTRIES (1 << 26) /* of overlapping collectives, over all ranks */
#define NCCL_MESSAGE_BYTES (1 << 20)
#define TREE_PEERS 6 /* on other servers: in each of two trees, a parent and two children */

#define FIELD(name) offsetof(struct training_job, name)
#define AUTO .flags = SETTING_TAKES_AUTO

static const char *const placement_names[] = {"packed", "spread", "random", NULL};

/* clang-format off */
static const struct setting settings[] = {
    SOURCE_TEXT("phases", "What an iteration does: compute 1ms, all_reduce 8MB"),
    SOURCE_TEXT("workload", "An AICB or SimAI workload file, in place of phases"),
    {"scale", SETTING_RATIO, FIELD(scale), "1", "0.000001", "1",
     .help = "Multiplies the bytes and the times of all phases"},
    {"iterations", SETTING_COUNT, FIELD(iteration_goal), "1", "1", "1000000",
     .help = "How often the phases run"},
    {"ranks", SETTING_COUNT, FIELD(placement.ranks), "auto", "2", "65536", AUTO,
     .help = "auto is every host that is listed, or else free"},
    SOURCE_TEXT("hosts", "The hosts to choose from; by default all"),
    {"placement", SETTING_CHOICE, FIELD(placement.kind), "packed", .choices = placement_names,
     .help = "packed: as listed, or leaf after leaf; spread: a leaf each in turn; or by the seed"},
    {"share_hosts", SETTING_BOOL, FIELD(placement.share_hosts), "no",
     .help = "Neither avoid other jobs' hosts nor keep them from its own"},
    {"tensor", SETTING_COUNT, FIELD(parallelism.tensor), "auto", "1", "65536", AUTO,
     .help = "Ranks in a tensor group; auto is the workload's, or 1"},
    {"pipeline", SETTING_COUNT, FIELD(parallelism.pipeline), "auto", "1", "65536", AUTO,
     .help = "Pipeline stages; auto is the workload's, or 1"},
    {"expert", SETTING_COUNT, FIELD(parallelism.expert), "auto", "1", "65536", AUTO,
     .help = "Ranks in an expert group; auto is the workload's, or 1"},
    {"channels", SETTING_COUNT, FIELD(shape.channels), "auto", "1", "64", AUTO,
     .help = "Rings or pairs of trees in a collective; auto is one for each NIC of a server"},
    {"qps", SETTING_COUNT, FIELD(shape.qps), "1", "1", "256",
     .help = "QPs to each peer, in each channel"},
    {"chunks", SETTING_COUNT, FIELD(shape.chunks), "auto", "1", "4096", AUTO,
     .help = "Pieces in a step of a ring, tree or pipeline, each passed on as it arrives"},
    {"message", SETTING_BYTES, FIELD(source.message_bytes), "auto", "64", "2GiB",
     .flags = SETTING_TAKES_AUTO | SETTING_TAKES_UNLIMITED,
     .help = "The longest WRITE; auto is 1MiB for a workload, and otherwise unlimited"},
    {"skew", SETTING_RATIO, FIELD(shape.skew), "0", "0", "10",
     .help = "The exponent of Zipf's law for the receivers' shares of an all-to-all"},
    {"jitter", SETTING_PROBABILITY, FIELD(jitter), "0%",
     .help = "Each rank computes for up to this much more or less"},
    {"slow_rank", SETTING_COUNT, FIELD(slow_rank), "0", "0", "65535",
     .help = "The rank that `slowdown` is for"},
    {"slowdown", SETTING_RATIO, FIELD(slowdown), "1", "1", "1000",
     .help = "That rank computes for so many times as long"},
    {"barrier", SETTING_BOOL, FIELD(barrier), "no",
     .help = "No rank starts a collective until all its members have computed"},
    SOURCE_START,
    SOURCE_PRIORITY,
    SOURCE_FORECAST,
    {0},
};
/* clang-format on */

static void resolve(uint64_t *value, uint64_t automatic)
{
    if (*value == SETTING_AUTO)
        *value = automatic;
}

static int read_workload(struct workload *workload, const struct source_setup *setup,
                         struct error *error)
{
    struct tokens tokens = {0};
    char *path = NULL;
    int result = setup_path(setup, "workload", &path, error);

    if (!result && (result = tokens_open(&tokens, path, error)) && result != -ENOMEM)
        result = setup_locate_error(setup, "workload", error);
    tokens.warnings = setup->spec->warnings;
    if (!result)
        result = workload_read(workload, &tokens, error);
    tokens_close(&tokens);
    free(path);
    return result;
}

/* SimAI runs a workload on any number of GPUs by leaving out its pipeline, so that may shrink. */
static int divide_ranks(struct training_job *job, const struct parallelism *stated,
                        const struct source_setup *setup, struct error *error)
{
    struct parallelism *sizes = &job->parallelism;
    const uint64_t ranks = job->hosts.count;
    uint64_t stages = stated->pipeline;

    resolve(&sizes->tensor, stated->tensor ? stated->tensor : ranks);
    resolve(&sizes->expert, stated->expert);
    while (stages > 1 && ranks % (sizes->tensor * sizes->expert * stages))
        stages--;
    resolve(&sizes->pipeline, stages);
    if (ranks % (sizes->tensor * sizes->expert * sizes->pipeline))
        return setup_refuse(setup, "ranks", error,
                            "%" PRIu64
                            " ranks are no multiple of tensor x pipeline x expert, which is "
                            "%" PRIu64 " x %" PRIu64 " x %" PRIu64 "; each is a key of the job",
                            ranks, sizes->tensor, sizes->pipeline, sizes->expert);
    if (sizes->pipeline != stated->pipeline && !setup_value(setup, "pipeline"))
        notify(&setup->spec->warnings,
               "warning: job %s: %" PRIu64 " ranks run %" PRIu64 " of the workload's %" PRIu64
               " pipeline stages",
               job->source.group.name, ranks, sizes->pipeline, stated->pipeline);
    if (job->slow_rank >= ranks)
        return setup_refuse(setup, "slow_rank", error, "the ranks are 0 to %" PRIu64, ranks - 1);
    return 0;
}

static int read_phases(struct training_job *job, struct source_setup *setup, const char *key,
                       struct error *error)
{
    const bool is_workload = !strcmp(key, "workload");
    struct workload workload = {.parallelism = {!is_workload, 1, 1}};
    int result = is_workload ? read_workload(&workload, setup, error)
                             : phases_parse(&job->phases, setup_value(setup, key), error);

    if (result == -EINVAL && !is_workload)
        result = setup_locate_error(setup, key, error);
    if (!result)
        result = place_ranks(&job->placement, &job->source, setup, &job->hosts, error);
    if (!result)
        result = divide_ranks(job, &workload.parallelism, setup, error);
    if (!result) {
        const uint32_t stages = (uint32_t)job->parallelism.pipeline;

        if (is_workload)
            result = workload_phases(&workload, stages > 1, &job->phases, error);
        if (!result)
            result = phases_check_stages(&job->phases, stages, error);
        if (result == -EINVAL)
            setup_locate_error(setup, key, error);
    }
    free(workload.layers);
    resolve(&job->source.message_bytes, is_workload ? NCCL_MESSAGE_BYTES : SETTING_NONE);
    job->shape.slices_rings = is_workload;
    job->shape.skew_seed = mix64(job->source.random.state);
    for (struct phase *phase = job->phases.each; phase < job->phases.each + job->phases.count;
         phase++)
        phase->amount = max_u64((uint64_t)llround((double)phase->amount * job->scale),
                                phase_is_collective(phase));
    return result;
}

/* What a group's phases need. */
struct group_use {
    unsigned kinds; /* a bit for each */
    uint32_t depth;
};

static struct group_use use_of(const struct phases *phases, enum parallel_group group)
{
    struct group_use use = {0};
    uint32_t overlapping = 0;

    for (const struct phase *phase = phases->each; phase < phases->each + phases->count; phase++) {
        if (phase->kind == PHASE_WAIT)
            overlapping = 0;
        if (!phase_is_collective(phase) || phase->group != group)
            continue;
        use.kinds |= 1U << phase->kind;
        use.depth = (uint32_t)max_u64(use.depth, overlapping + 1);
        overlapping = phase->overlaps ? overlapping + 1 : 0;
    }
    return use;
}

static void size_group(struct training_job *job, struct job_group *group, struct group_use use)
{
    const struct communicators *layout = &group->layout;
    const bool has_tree = use.kinds >> PHASE_TREE_ALL_REDUCE & 1;
    const bool has_channels = use.kinds & ((1U << PHASE_ALL_TO_ALL) - 1);

    group->channels = 1;
    for (uint32_t n = 0; has_channels && n < layout->ranks / layout->size; n++)
        group->channels = (uint32_t)max_u64(group->channels, channels_of(layout, &job->shape, n));
    group->edges = has_tree ? TREE_LANES : 1;
    group->depth = use.depth;
    group->slots_by_hop = use.kinds >> PHASE_ALL_TO_ALL & 1;
    group->peer_slots = group->slots_by_hop
                            ? layout->size - 1
                            : has_channels + has_tree * TREE_PEERS +
                                  (uint32_t)__builtin_popcount(use.kinds >> PHASE_PIPELINE);
    group->popularity_sum = popularity_sum_of(layout, &job->shape);
}

static int allocate_group(struct job_group *group, struct error *error)
{
    const size_t ranks = group->layout.ranks;

    group->slot_peers =
        calloc(group->slots_by_hop ? 1 : ranks * group->channels * group->peer_slots,
               sizeof(*group->slot_peers));
    group->entries = calloc(ranks * group->depth, sizeof(*group->entries));
    group->members = calloc(ranks, sizeof(*group->members));
    group->communicators = calloc(ranks / group->layout.size, sizeof(*group->communicators));
    return group->slot_peers && group->entries && group->members && group->communicators
               ? 0
               : error_no_memory(error);
}

/* Adds the group's lanes and connections to the job's, if any phase makes it send. */
static int add_group(struct training_job *job, enum parallel_group number, uint32_t *lane_count,
                     const struct source_setup *setup, struct error *error)
{
    struct job_group *group = &job->groups[number];
    struct traffic_source *source = &job->source;
    const struct group_use use = use_of(&job->phases, number);

    group->layout = communicators_of(number, job->hosts.count, &job->parallelism);

    const uint32_t peers =
        number >= PARALLEL_SEND ? (uint32_t)job->parallelism.pipeline : group->layout.size;
    if (!use.kinds || peers == 1)
        return 0;
    if (communicators_place(&group->layout, setup->spec, job->hosts.hosts, error))
        return -ENOMEM;
    size_group(job, group, use);

    const uint64_t stripes = (uint64_t)job->hosts.count * group->channels * job->shape.qps;
    if (source->connection_count + stripes * group->peer_slots > MAX_CONNECTIONS)
        return setup_refuse(setup, NULL, error, "the job needs more than %d connections",
                            MAX_CONNECTIONS);
    if ((uint64_t)job->hosts.count * group->depth > MAX_ENTRIES)
        return setup_refuse(
            setup, NULL, error,
            "%u collectives of the %s group overlap, which is too many for its ranks", group->depth,
            parallel_group_names[number]);
    group->first_lane = *lane_count;
    *lane_count += group->lane_count = (uint32_t)stripes * group->edges;
    group->first_connection = source->connection_count;
    source->connection_count += (uint32_t)stripes * group->peer_slots;
    group->bytes = &job->group_bytes[source->group.parallel_count++];
    *group->bytes = (struct parallel_bytes){parallel_group_names[number], .ranks = peers};
    return allocate_group(group, error);
}

static int allocate_job(struct training_job *job, uint32_t lane_count, struct error *error)
{
    struct traffic_group *group = &job->source.group;

    job->iterations = calloc(job->iteration_goal, sizeof(*job->iterations));
    job->ranks_done = calloc(job->iteration_goal, sizeof(*job->ranks_done));
    job->ranks = calloc(job->hosts.count, sizeof(*job->ranks));
    job->lanes = calloc(lane_count, sizeof(*job->lanes));
    if (!job->iterations || !job->ranks_done || !job->ranks || !job->lanes ||
        min_time_init(&job->next_times, lane_count, error))
        return error_no_memory(error);
    group->is_job = true;
    group->rank_hosts = job->hosts.hosts;
    group->rank_count = job->hosts.count;
    group->iterations = job->iterations;
    group->parallel = job->group_bytes;
    job_start(job);
    return 0;
}

static int prepare(struct traffic_source *source, struct source_setup *setup, struct error *error)
{
    struct training_job *job = (struct training_job *)source;
    const char *key = setup_value(setup, "workload") ? "workload" : "phases";
    uint32_t lane_count = 0;

    if (!setup_value(setup, key))
        return setup_refuse(setup, NULL, error, "needs `phases` or `workload`");
    if (setup_value(setup, "workload") && setup_value(setup, "phases"))
        return setup_refuse(setup, "phases", error, "a job has phases or a workload, not both");

    int result = read_phases(job, setup, key, error);
    for (enum parallel_group group = 0; group < PARALLEL_GROUPS && !result; group++)
        result = add_group(job, group, &lane_count, setup, error);
    if (result)
        return result;
    if (!lane_count)
        return setup_refuse(setup, key, error, "no phase sends anything");
    result = job_measure(job, setup, error);
    return result ? result : allocate_job(job, lane_count, error);
}

static void release(struct traffic_source *source)
{
    struct training_job *job = (struct training_job *)source;

    for (struct job_group *group = job->groups; group < job->groups + PARALLEL_GROUPS; group++) {
        communicators_release(&group->layout);
        free(group->slot_peers);
        free(group->entries);
        free(group->members);
        free(group->communicators);
    }
    free(job->hosts.hosts);
    free(job->phases.each);
    free(job->iterations);
    free(job->ranks_done);
    free(job->ranks);
    free(job->lanes);
    min_time_free(&job->next_times);
}

const struct traffic_source_type job_source = {
    .kind = "job",
    .size = sizeof(struct training_job),
    .settings = settings,
    .prepare = prepare,
    .release = release,
    .next_time = job_next_time,
    .pop = job_pop,
    .delivered = job_delivered,
    .completed = job_completed,
    .next_forecast_time = job_next_forecast_time,
    .announce = job_announce,
};
