/*
 * A training job: iterations of phases. Each rank computes at its own pace and enters a collective
 * when it is ready; all leave it together, at its last ACK. So collectives never overlap, and the
 * sum of their bounds is a bound.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "tools/lab/traffic/min_time.h"
#include "tools/lab/traffic/phases.h"
#include "tools/lab/traffic/placement.h"

#define MAX_CONNECTIONS (1 << 24)
#define MAX_ANNOUNCED 8 /* collectives at a time */

/* Pieces of the current collective. A channel's number is rank x qps + QP. */
struct job_channel {
    uint32_t sent;
    uint32_t received;
};

struct training_job {
    struct traffic_source source;
    struct rank_placement placement;
    struct job_shape shape;
    uint64_t iteration_goal;
    double jitter;
    bool barrier;

    struct host_list ranks;
    struct phase *phases;
    uint32_t phase_count;
    uint32_t peer_count; /* peers that a rank has QPs to: the next, also the previous, or all */

    struct traffic_iteration *iterations;
    tick_t communication_sum;
    uint32_t phase;
    tick_t phase_start;
    uint64_t pieces_left; /* to complete in this collective */
    tick_t *ready;        /* when each rank has finished what comes before it */
    struct job_channel *channels;
    struct min_time next_times; /* when each channel sends next */
    uint32_t begun, announced;  /* collectives begun: now, and at the last forecast */
};

#define FIELD(name) offsetof(struct training_job, name)

static const char *const placement_names[] = {"packed", "spread", "random", NULL};

static const struct setting settings[] = {
    SOURCE_TEXT("phases", "What an iteration does: compute 1ms, all_reduce 8MB"),
    {"iterations", SETTING_COUNT, FIELD(iteration_goal), "1", "1", "1000000",
     .help = "How often the phases run"},
    {"ranks", SETTING_COUNT, FIELD(placement.ranks), "auto", "2", "65536",
     .flags = SETTING_TAKES_AUTO, .help = "auto is every host that is listed, or else free"},
    SOURCE_TEXT("hosts", "The hosts to choose from; by default all"),
    {"placement", SETTING_CHOICE, FIELD(placement.kind), "packed", .choices = placement_names,
     .help = "packed: as listed, or leaf after leaf; spread: a leaf each in turn; or by the seed"},
    {"share_hosts", SETTING_BOOL, FIELD(placement.share_hosts), "no",
     .help = "Neither avoid other jobs' hosts nor keep them from its own"},
    {"qps", SETTING_COUNT, FIELD(shape.qps), "1", "1", "256", .help = "QPs to each peer"},
    {"chunks", SETTING_COUNT, FIELD(shape.chunks), "1", "1", "4096",
     .help = "Pieces in a step of a ring or pipeline, each passed on as it arrives"},
    {"jitter", SETTING_PROBABILITY, FIELD(jitter), "0%",
     .help = "Each rank computes for up to this much more or less"},
    {"barrier", SETTING_BOOL, FIELD(barrier), "no",
     .help = "No rank starts a collective until all have computed"},
    SOURCE_START,
    SOURCE_PRIORITY,
    SOURCE_FORECAST,
    {0},
};

static struct channel_sends sends_of(const struct training_job *job, uint32_t rank)
{
    return phase_sends(&job->phases[job->phase], &job->shape, rank);
}

static void schedule_channel(struct training_job *job, uint32_t number, tick_t now)
{
    const struct job_channel *channel = &job->channels[number];
    uint32_t rank = (uint32_t)(number / job->shape.qps);
    struct channel_sends sends = sends_of(job, rank);
    bool has_piece = channel->sent < min_u64(sends.pieces, sends.own_pieces + channel->received);

    min_time_set(&job->next_times, number, has_piece ? max_u64(now, job->ready[rank]) : TICK_NEVER);
}

static tick_t first_ready(const struct training_job *job)
{
    tick_t first = TICK_NEVER;

    for (uint32_t rank = 0; rank < job->ranks.count; rank++)
        first = min_u64(first, job->ready[rank]);
    return first;
}

static tick_t last_ready(const struct training_job *job)
{
    tick_t last = 0;

    for (uint32_t rank = 0; rank < job->ranks.count; rank++)
        last = max_u64(last, job->ready[rank]);
    return last;
}

static void set_all_ready(struct training_job *job, tick_t time)
{
    for (uint32_t rank = 0; rank < job->ranks.count; rank++)
        job->ready[rank] = time;
}

static void compute(struct training_job *job, tick_t ticks)
{
    for (uint32_t rank = 0; rank < job->ranks.count; rank++) {
        double stretch = 1 + job->jitter * (2 * random_unit(&job->source.random) - 1);

        job->ready[rank] += (tick_t)llround((double)ticks * stretch);
    }
}

static void begin_collective(struct training_job *job)
{
    if (job->barrier)
        set_all_ready(job, last_ready(job));
    for (uint32_t number = 0; number < job->next_times.item_count; number++) {
        job->channels[number] = (struct job_channel){0};
        job->pieces_left += sends_of(job, (uint32_t)(number / job->shape.qps)).pieces;
        schedule_channel(job, number, 0);
    }
    job->begun++;
    job->phase_start = min_time_first(&job->next_times).time;
}

static void end_iteration(struct training_job *job)
{
    struct traffic_group *group = &job->source.group;
    struct traffic_iteration *iteration = &job->iterations[group->iteration_count++];

    iteration->end = last_ready(job);
    job->communication_sum += iteration->communication;
    group->communication = job->communication_sum / group->iteration_count;
}

/* Advances from `phase` to the next collective. A compute phase only adds to the ranks' times. */
static void run_to_collective(struct training_job *job)
{
    const struct traffic_group *group = &job->source.group;

    for (;; job->phase++) {
        if (job->phase == job->phase_count) {
            end_iteration(job);
            job->phase = 0;
        }
        if (group->iteration_count == job->iteration_goal)
            return;
        if (job->phase == 0)
            job->iterations[group->iteration_count].start = first_ready(job);
        if (job->phases[job->phase].kind != PHASE_COMPUTE)
            break;
        compute(job, job->phases[job->phase].amount);
    }
    begin_collective(job);
}

static void count_collective(struct training_job *job, const struct phase *phase)
{
    for (uint32_t rank = 0; rank < job->ranks.count; rank++) {
        struct channel_sends sends = phase_sends(phase, &job->shape, rank);
        double pieces = (double)sends.pieces * (double)(job->shape.qps * job->iteration_goal);

        job->source.transfer_count += pieces;
        job->source.total_bytes += pieces * (double)sends.piece_bytes;
        job->peer_count = (uint32_t)max_u64(job->peer_count, sends.first_hop > 1 ? 2 : sends.peers);
    }
}

static int count_work(struct training_job *job, const struct source_setup *setup,
                      struct error *error)
{
    double compute_ticks = 0;

    for (uint32_t i = 0; i < job->phase_count; i++) {
        if (job->phases[i].kind == PHASE_COMPUTE)
            compute_ticks += (double)job->phases[i].amount * (double)job->iteration_goal;
        else
            count_collective(job, &job->phases[i]);
    }
    if (!job->peer_count)
        return setup_refuse(setup, "phases", error, "no phase sends anything");

    uint64_t connections = job->shape.ranks * job->peer_count * job->shape.qps;
    if (connections > MAX_CONNECTIONS)
        return setup_refuse(setup, NULL, error, "the job needs more than %d connections",
                            MAX_CONNECTIONS);
    job->source.connection_count = (uint32_t)connections;
    return source_check_size(setup, job->source.transfer_count, compute_ticks, error);
}

static int find_bound(struct training_job *job, const struct source_setup *setup,
                      struct error *error)
{
    double sum = 0;

    for (uint32_t i = 0; i < job->phase_count; i++) {
        double ticks = 0;

        if (job->phases[i].kind != PHASE_COMPUTE &&
            phase_bound(&job->phases[i], &job->shape, job->ranks.hosts, setup->spec, &ticks, error))
            return -ENOMEM;
        job->phases[i].least =
            job->phases[i].kind == PHASE_COMPUTE ? job->phases[i].amount : (tick_t)ticks;
        sum += ticks;
    }
    if (source_check_size(setup, 0, sum * (double)job->iteration_goal, error))
        return -EINVAL;
    job->source.group.bound = (tick_t)sum;
    return 0;
}

static int start_job(struct training_job *job, struct error *error)
{
    struct traffic_group *group = &job->source.group;
    uint32_t channel_count = (uint32_t)(job->shape.ranks * job->shape.qps);

    job->iterations = calloc(job->iteration_goal, sizeof(*job->iterations));
    job->ready = calloc(job->ranks.count, sizeof(*job->ready));
    job->channels = calloc(channel_count, sizeof(*job->channels));
    if (!job->iterations || !job->ready || !job->channels ||
        min_time_init(&job->next_times, channel_count, error))
        return error_no_memory(error);
    group->is_job = true;
    group->rank_hosts = job->ranks.hosts;
    group->rank_count = job->ranks.count;
    group->iterations = job->iterations;
    set_all_ready(job, job->source.start);
    run_to_collective(job);
    return 0;
}

static int prepare(struct traffic_source *source, struct source_setup *setup, struct error *error)
{
    struct training_job *job = (struct training_job *)source;

    if (setup_require(setup, "phases", error))
        return -EINVAL;

    int result = phases_parse(setup_value(setup, "phases"), &job->phases, &job->phase_count, error);
    if (result == -EINVAL)
        return setup_locate_error(setup, "phases", error);
    if (!result)
        result = place_ranks(&job->placement, source, setup, &job->ranks, error);
    job->shape.ranks = job->ranks.count;
    if (!result)
        result = count_work(job, setup, error);
    if (!result)
        result = find_bound(job, setup, error);
    return result ? result : start_job(job, error);
}

static void release(struct traffic_source *source)
{
    struct training_job *job = (struct training_job *)source;

    free(job->ranks.hosts);
    free(job->phases);
    free(job->iterations);
    free(job->ready);
    free(job->channels);
    min_time_free(&job->next_times);
}

static tick_t next_time(const struct traffic_source *source)
{
    return min_time_first(&((const struct training_job *)source)->next_times).time;
}

static void pop(struct traffic_source *source, struct transfer *transfer)
{
    struct training_job *job = (struct training_job *)source;
    struct min_time_entry due = min_time_first(&job->next_times);
    uint32_t qps = (uint32_t)job->shape.qps;
    uint32_t rank = due.item / qps;
    uint32_t qp = due.item % qps;
    struct channel_sends sends = sends_of(job, rank);
    uint32_t hop = sends.first_hop + job->channels[due.item].sent++ % sends.peers;
    uint32_t peer = (rank + hop) % job->ranks.count;
    uint32_t peer_slot = (uint32_t)min_u64(hop, job->peer_count) - 1;

    transfer->source = job->ranks.hosts[rank];
    transfer->destination = job->ranks.hosts[peer];
    transfer->bytes = sends.piece_bytes;
    transfer->connection =
        source->first_connection + (rank * job->peer_count + peer_slot) * qps + qp;
    transfer->cookie = peer * qps + qp; /* the channel that it feeds */
    schedule_channel(job, due.item, due.time);
}

/* A QP delivers in order, so a count says which pieces have come. */
static void delivered(struct traffic_source *source, const struct transfer *transfer, tick_t now)
{
    struct training_job *job = (struct training_job *)source;

    job->channels[transfer->cookie].received++;
    schedule_channel(job, (uint32_t)transfer->cookie, now);
}

static void completed(struct traffic_source *source, tick_t now)
{
    struct training_job *job = (struct training_job *)source;

    if (--job->pieces_left)
        return;
    job->iterations[source->group.iteration_count].communication += now - job->phase_start;
    /* The end of a pipeline sends nothing, so it may still be computing. */
    set_all_ready(job, max_u64(now, last_ready(job)));
    job->phase++;
    run_to_collective(job);
}

static tick_t next_forecast_time(const struct traffic_source *source)
{
    const struct training_job *job = (const struct training_job *)source;

    return job->announced == job->begun ? TICK_NEVER : 0;
}

static void announce_collective(const struct training_job *job, const struct phase *phase,
                                uint64_t number, int64_t start,
                                const struct traffic_forecast_sink *sink)
{
    uint32_t ranks = job->ranks.count;

    for (uint32_t rank = 0; rank < ranks; rank++) {
        struct channel_sends sends = phase_sends(phase, &job->shape, rank);

        for (uint32_t i = 0; sends.pieces && i < sends.peers; i++) {
            uint32_t peer = (rank + sends.first_hop + i) % ranks;
            const struct traffic_forecast announcement = {
                .job = job->source.group.name,
                .id = (number * ranks + rank) * ranks + peer,
                .revision = job->begun,
                .source = job->ranks.hosts[rank],
                .destination = job->ranks.hosts[peer],
                .bytes = sends.piece_bytes * job->shape.qps * (sends.pieces / sends.peers),
                .start = start,
                .duration = phase->least,
                .priority = (uint8_t)job->source.priority,
                .confidence = 100,
            };

            sink->receive(sink->context, &announcement);
        }
    }
}

/* Forecasts the next collective and an iteration after it, assuming that each takes its bound. */
static void announce(struct traffic_source *source, tick_t now,
                     const struct traffic_forecast_sink *sink)
{
    struct training_job *job = (struct training_job *)source;
    uint64_t first = (uint64_t)source->group.iteration_count * job->phase_count + job->phase;
    uint64_t end = min_u64(first + job->phase_count + 1, job->iteration_goal * job->phase_count);
    tick_t start = job->phase_start;

    job->announced = job->begun;
    for (uint64_t n = first, listed = 0; n < end && listed < MAX_ANNOUNCED; n++) {
        const struct phase *phase = &job->phases[n % job->phase_count];

        if (phase->kind != PHASE_COMPUTE)
            announce_collective(job, phase, job->begun + listed++, (int64_t)(start - now), sink);
        start += phase->least;
    }
}

const struct traffic_source_type job_source = {
    .kind = "job",
    .size = sizeof(struct training_job),
    .settings = settings,
    .prepare = prepare,
    .release = release,
    .next_time = next_time,
    .pop = pop,
    .delivered = delivered,
    .completed = completed,
    .next_forecast_time = next_forecast_time,
    .announce = announce,
};
