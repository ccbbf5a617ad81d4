/*
 * Runs a training job. Every rank goes through the same phases at its own pace, and is taken ahead
 * of the clock until it must wait. A collective begins when all its members have entered it and
 * their last one has ended. Each sends from the time of its entry; all leave at the last ACK.
 */
#include "tools/lab/job/job.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* A lane on one QP, and the collective that runs on it. */
struct running_lane {
    struct job_group *group;
    struct communicator *communicator;
    struct lane_id id;
    uint32_t qp;
};

static uint32_t lane_number(const struct training_job *job, const struct job_group *group,
                            struct lane_id id, uint32_t qp)
{
    return group->first_lane +
           ((id.rank * group->channels + id.channel) * (uint32_t)job->shape.qps + qp) *
               group->edges +
           id.edge;
}

static struct running_lane lane_numbered(struct training_job *job, uint32_t number)
{
    struct job_group *group = job->groups;

    while (number - group->first_lane >= group->lane_count)
        group++;

    const uint32_t own = number - group->first_lane, qps = (uint32_t)job->shape.qps;
    const uint32_t stripe = own / group->edges / qps, rank = stripe / group->channels;
    return (struct running_lane){group,
                                 &group->communicators[communicator_of(&group->layout, rank)],
                                 {rank, stripe % group->channels, own % group->edges},
                                 own / group->edges % qps};
}

static struct collective running_on(const struct training_job *job,
                                    const struct communicator *communicator)
{
    return collective_of(job, &job->phases.each[communicator->phase % job->phases.count]);
}

/* Returns when the lane sends next. A QP delivers in order, so a count says what has come. */
static tick_t schedule_lane(struct training_job *job, const struct running_lane *lane,
                            const struct lane_plan *plan, tick_t now)
{
    const uint32_t number = lane_number(job, lane->group, lane->id, lane->qp);
    uint64_t pieces = plan->pieces;

    for (uint32_t i = 0; i < plan->input_count; i++)
        pieces = min_u64(
            pieces,
            (uint64_t)plan->own_pieces +
                job->lanes[lane_number(job, lane->group, plan->inputs[i], lane->qp)].delivered);

    tick_t at = job->lanes[number].sent < pieces
                    ? max_u64(now, lane->group->members[lane->id.rank].ready)
                    : TICK_NEVER;
    min_time_set(&job->next_times, number, at);
    return at;
}

static tick_t last_entry(const struct communicator *communicator)
{
    const struct job_group *group = communicator->group;
    tick_t last = 0;

    for (uint32_t i = 0; i < group->layout.size; i++)
        last = max_u64(last,
                       group->members[member_rank(&group->layout, communicator->number, i)].ready);
    return last;
}

static void start_lanes(struct training_job *job, struct communicator *communicator, uint32_t rank,
                        tick_t now)
{
    const struct collective collective = running_on(job, communicator);
    struct running_lane lane = {.group = communicator->group, communicator};

    for (uint32_t n = 0; n < lane.group->channels * lane.group->edges; n++) {
        lane.id = nth_lane(lane.group, rank, n);

        const struct lane_plan plan = collective_lane(&collective, lane.id);
        communicator->pieces_left += plan.pieces * job->shape.qps;
        for (lane.qp = 0; plan.pieces && lane.qp < job->shape.qps; lane.qp++)
            communicator->start =
                min_u64(communicator->start, schedule_lane(job, &lane, &plan, now));
    }
}

static void begin_if_ready(struct training_job *job, struct communicator *communicator, tick_t now)
{
    struct job_group *group = communicator->group;
    const struct communicators *layout = &group->layout;
    const uint32_t rank_lanes = group->lane_count / layout->ranks;

    if (communicator->pieces_left || communicator->present < layout->size)
        return;
    communicator->present = 0;
    for (uint32_t i = 0; i < layout->size; i++) {
        const uint32_t rank = member_rank(layout, communicator->number, i);
        const struct collective_entry *entry =
            &group->entries[rank * group->depth + communicator->begun % group->depth];

        communicator->phase = entry->phase;
        communicator->present += group->members[rank].entered > communicator->begun + 1;
        group->members[rank].ready = entry->at;
        memset(&job->lanes[group->first_lane + rank * rank_lanes], 0,
               rank_lanes * sizeof(*job->lanes));
    }
    communicator->begun++;
    communicator->start = TICK_NEVER;
    communicator->has_sent = false;
    if (job->barrier)
        now = max_u64(now, last_entry(communicator));
    for (uint32_t i = 0; i < layout->size; i++)
        start_lanes(job, communicator, member_rank(layout, communicator->number, i), now);
    assert(communicator->pieces_left);
    job_plan_forecast(job, communicator);
}

static void enter(struct training_job *job, uint32_t number, const struct phase *phase, tick_t now)
{
    struct job_group *group = &job->groups[phase->group];
    struct communicator *communicator =
        &group->communicators[communicator_of(&group->layout, number)];
    struct job_member *member = &group->members[number];
    struct job_rank *rank = &job->ranks[number];
    const struct collective collective = collective_of(job, phase);

    if (phase->group >= PARALLEL_SEND &&
        !collective_lane(&collective, (struct lane_id){.rank = number}).pieces)
        return;
    assert(member->entered - communicator->begun < group->depth);
    group->entries[number * group->depth + member->entered % group->depth] =
        (struct collective_entry){(uint64_t)rank->iteration * job->phases.count + rank->phase,
                                  rank->ready};
    communicator->present += member->entered++ == communicator->begun;
    rank->overlapping += phase->overlaps;
    rank->is_in_collective = !phase->overlaps;
    begin_if_ready(job, communicator, now);
}

static void compute(struct training_job *job, uint32_t rank, tick_t ticks)
{
    double stretch = 1 + job->jitter * (2 * random_unit(&job->source.random) - 1);

    if (rank == job->slow_rank)
        stretch *= job->slowdown;
    job->ranks[rank].ready += (tick_t)llround((double)ticks * stretch);
}

/* False while the send that it needs has not come. The first stage receives nothing. */
static bool receive(struct training_job *job, uint32_t rank, bool is_back)
{
    const uint32_t stage_ranks = job->groups[PARALLEL_SEND].layout.stride;
    uint32_t *arrived = &job->ranks[rank].arrived[is_back];

    if (is_back ? rank + stage_ranks >= job->hosts.count : rank < stage_ranks)
        return true;
    if (!*arrived)
        return false;
    --*arrived;
    return true;
}

static void count_communication(struct training_job *job, tick_t now)
{
    job->iterations[job->source.group.iteration_count].communication += now - job->sending_since;
    job->sending_since = now;
}

static void end_iteration(struct training_job *job, struct job_rank *rank, tick_t now)
{
    struct traffic_group *group = &job->source.group;
    struct traffic_iteration *iteration = &job->iterations[rank->iteration];

    iteration->end = max_u64(iteration->end, rank->ready);
    if (++job->ranks_done[rank->iteration] == job->hosts.count) {
        if (job->sending)
            count_communication(job, now);
        job->communication_sum += iteration->communication;
        group->communication = job->communication_sum / ++group->iteration_count;
    }
    rank->phase = 0;
    if (++rank->iteration < job->iteration_goal)
        iteration[1].start = min_u64(iteration[1].start, rank->ready);
}

/* Takes a rank through one phase, unless it must wait. */
static bool step(struct training_job *job, uint32_t number, tick_t now)
{
    struct job_rank *rank = &job->ranks[number];
    const struct phase *phase = &job->phases.each[rank->phase];
    const bool is_at_end = rank->phase == job->phases.count;

    if (rank->is_in_collective || rank->iteration == job->iteration_goal ||
        (rank->overlapping && (is_at_end || phase->kind == PHASE_WAIT)))
        return false;
    rank->ready = max_u64(rank->ready, now);
    if (is_at_end) {
        end_iteration(job, rank, now);
        return true;
    }
    if (phase->kind == PHASE_COMPUTE)
        compute(job, number, phase->amount);
    else if (phase_sends(job, phase))
        enter(job, number, phase, now);
    else if ((phase->kind == PHASE_RECEIVE || phase->kind == PHASE_RECEIVE_BACK) &&
             !receive(job, number, phase->kind == PHASE_RECEIVE_BACK))
        return false;
    rank->phase++;
    return true;
}

/* Takes `count` ranks, `stride` apart, as far as they can go, a phase at a time. */
static void advance(struct training_job *job, uint32_t first, uint32_t count, uint32_t stride,
                    tick_t now)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (uint32_t i = 0; i < count; i++)
            has_moved |= step(job, first + i * stride, now);
    }
}

void job_start(struct training_job *job)
{
    for (uint64_t i = 0; i < job->iteration_goal; i++)
        job->iterations[i].start = i ? TICK_NEVER : job->source.start;
    for (struct job_group *group = job->groups; group < job->groups + PARALLEL_GROUPS; group++) {
        for (uint32_t n = 0; group->lane_count && n < job->hosts.count / group->layout.size; n++) {
            group->communicators[n] = (struct communicator){.group = group, n};
            job_plan_forecast(job, &group->communicators[n]);
        }
    }
    advance(job, 0, job->hosts.count, 1, job->source.start);
}

tick_t job_next_time(const struct traffic_source *source)
{
    return min_time_first(&((const struct training_job *)source)->next_times).time;
}

/* A NIC has one connection to a peer for each group, channel and QP, whatever the collective. */
static uint32_t connection_of(const struct training_job *job, const struct running_lane *lane,
                              uint32_t nic, uint32_t peer)
{
    const struct job_group *group = lane->group;
    const uint32_t first = (nic * group->channels + lane->id.channel) * group->peer_slots;
    uint32_t slot = 0;

    if (group->slots_by_hop) {
        slot = (member_index(&group->layout, peer) + group->peer_slots -
                member_index(&group->layout, nic)) %
               group->layout.size;
    } else {
        while (group->slot_peers[first + slot] && group->slot_peers[first + slot] != peer + 1)
            slot++;
        group->slot_peers[first + slot] = peer + 1;
    }
    assert(slot < group->peer_slots);
    return job->source.first_connection + group->first_connection +
           (first + slot) * (uint32_t)job->shape.qps + lane->qp;
}

void job_pop(struct traffic_source *source, struct transfer *transfer)
{
    struct training_job *job = (struct training_job *)source;
    const struct min_time_entry due = min_time_first(&job->next_times);
    const struct running_lane lane = lane_numbered(job, due.item);
    const struct collective collective = running_on(job, lane.communicator);
    const struct lane_plan plan = collective_lane(&collective, lane.id);
    const struct piece piece = collective_piece(&collective, &plan, job->lanes[due.item].sent++);

    transfer->source = job->hosts.hosts[plan.nic];
    transfer->destination = job->hosts.hosts[piece.peer];
    transfer->bytes = piece.bytes;
    transfer->cookie = due.item;
    if (!ranks_share_server(job, plan.nic, piece.peer))
        transfer->connection = connection_of(job, &lane, plan.nic, piece.peer);
    if (!lane.communicator->has_sent && !job->sending++)
        job->sending_since = due.time;
    lane.communicator->has_sent = true;
    schedule_lane(job, &lane, &plan, due.time);
}

void job_delivered(struct traffic_source *source, const struct transfer *transfer, tick_t now)
{
    struct training_job *job = (struct training_job *)source;
    struct running_lane lane = lane_numbered(job, (uint32_t)transfer->cookie);
    const struct collective collective = running_on(job, lane.communicator);

    job->lanes[transfer->cookie].delivered++;
    lane.group->bytes->bytes += transfer->bytes;
    if (transfer->connection != TRAFFIC_FRESH_QP)
        lane.group->bytes->fabric_bytes += transfer->bytes;
    if (collective.phase->kind == PHASE_ALL_TO_ALL || collective.phase->group >= PARALLEL_SEND)
        return;
    lane.id.rank = collective_lane(&collective, lane.id).peer;
    for (lane.id.edge = 0; lane.id.edge < lane.group->edges; lane.id.edge++) {
        const struct lane_plan plan = collective_lane(&collective, lane.id);

        if (plan.input_count)
            schedule_lane(job, &lane, &plan, now);
    }
}

void job_completed(struct traffic_source *source, const struct transfer *transfer, tick_t now)
{
    struct training_job *job = (struct training_job *)source;
    const struct running_lane lane = lane_numbered(job, (uint32_t)transfer->cookie);
    struct communicator *communicator = lane.communicator;
    const struct communicators *layout = &lane.group->layout;

    if (--communicator->pieces_left)
        return;
    if (!--job->sending)
        count_communication(job, now);

    const struct collective collective = running_on(job, communicator);
    /* The end of a pipeline sends nothing, so it may still be computing. */
    const tick_t end = max_u64(now, last_entry(communicator));
    for (uint32_t i = 0; i < layout->size; i++) {
        struct job_rank *rank = &job->ranks[member_rank(layout, communicator->number, i)];

        if (collective.phase->overlaps) {
            rank->overlapping--;
        } else {
            rank->is_in_collective = false;
            rank->ready = end;
        }
    }
    begin_if_ready(job, communicator, now);
    advance(job, member_rank(layout, communicator->number, 0), layout->size, layout->stride, now);
    if (collective.phase->group >= PARALLEL_SEND) {
        uint32_t peer = collective_lane(&collective, lane.id).peer;

        job->ranks[peer].arrived[collective.phase->group == PARALLEL_SEND_BACK]++;
        advance(job, peer, 1, 1, now);
    }
}
