#include "control/forecast/turns.h"

#include "dataplane/stats/forecast.h"
#include "dataplane/stats/switch_info.h"
#include "lib/forecast/bursts.h"

#define TRUST_TO_TAKE_TURNS 0.7
#define DECISIONS_IN_A_TRANSFER 32
#define DECISIONS_IN_A_LEAD 8 /* at most, in the time by which a path is reserved ahead */
#define TIE_DIVISOR 8      /* leaves see a job's progress differently, by up to this part of it */
#define STALLED_DIVISOR 4  /* a job under this part of its rate is held up somewhere else */
#define MOST_WAIT_FACTOR 3 /* of its own transfers' time */

/* The transfers that one job's hosts are sending to other leaves. */
struct contender {
    struct job_record *job;
    uint64_t wanted_mbps;
    uint64_t sent_bytes;    /* since the last decision */
    tick_t time, time_left; /* at full speed, of the longest */
    bool is_ranked;
};

static bool crosses_uplinks(const struct timeline_transfer *transfer)
{
    return transfer->fans[0] && transfer->pair->counter && transfer->pair->ends[0]->local &&
           !transfer->pair->ends[1]->local;
}

/* Reads each pair's counter once. */
static uint64_t sample_pairs(const struct sw *sw, struct job_record *job)
{
    const struct timeline_transfer *each;
    uint64_t sent_bytes = 0;

    TAILQ_FOREACH (each, &job->open, in_job) {
        struct host_pair *pair = each->pair;

        if (!crosses_uplinks(each))
            continue;

        const struct pair_counter counted = pair_counter_read(sw, pair->counter - 1);
        sent_bytes += sub_floor(counted.bytes, max_u64(pair->sampled_bytes, pair->accounted.bytes));
        pair->sampled_bytes = counted.bytes;
        pair->unassigned_bytes = counted.bytes - pair->accounted.bytes;
        pair->priority = counted.priority;
    }
    return sent_bytes;
}

static struct contender contender_of(const struct sw *sw, struct job_record *job)
{
    struct contender contender = {job, .sent_bytes = sample_pairs(sw, job)};
    struct timeline_transfer *each;

    TAILQ_FOREACH (each, &job->open, in_job) {
        struct host_pair *pair = each->pair;
        const uint64_t bytes = each->prediction.bytes;

        each->is_under_way = false;
        if (!crosses_uplinks(each))
            continue;

        const uint64_t sent = min_u64(pair->unassigned_bytes, bytes);
        pair->unassigned_bytes -= sent;
        /* Headers that were counted as payload do not begin the next transfer. */
        each->has_begun = sent > bytes / 1024;
        if (sent == bytes || !each->has_begun)
            continue;

        const tick_t time = transfer_time(each);
        each->is_under_way = true;
        contender.wanted_mbps += transfer_mbps(each);
        contender.time = max_u64(contender.time, time);
        contender.time_left = max_u64(
            contender.time_left, (tick_t)((double)time * (double)(bytes - sent) / (double)bytes));
    }
    return contender;
}

/* Near ties go by the job's key, so that all leaves agree. */
static struct contender *next_in_turn(struct contender *all, size_t count)
{
    struct contender *least = NULL, *first = NULL;

    for (struct contender *each = all; each < all + count; each++)
        if (!each->is_ranked && (!least || each->time_left < least->time_left))
            least = each;
    for (struct contender *each = all; least && each < all + count; each++)
        if (!each->is_ranked && each->time_left <= least->time_left + least->time / TIE_DIVISOR &&
            (!first || each->job->key < first->job->key))
            first = each;
    return first;
}

/* A host that a running job sends from or to never yields, since its ACKs would wait too. */
static void name_yielding_ports(struct turns *turns, const struct sw *sw,
                                const struct contender *all, size_t count)
{
    const struct timeline_transfer *each;

    memset(turns->yielding, 0, sizeof(turns->yielding));
    for (unsigned runs = 0; runs < 2; runs++) {
        for (const struct contender *contender = all; contender < all + count; contender++) {
            if (contender->job->yields == runs)
                continue;
            TAILQ_FOREACH (each, &contender->job->open, in_job) {
                struct known_host *const *ends = each->pair->ends;
                const unsigned port = host_port(sw, &ends[!ends[0]->local]->address);

                if (port != NO_PORT && runs)
                    turns->yielding[port] = 0;
                else if (port != NO_PORT && each->is_under_way)
                    turns->yielding[port] |=
                        host_pausable_priorities(sw, port) & 1U << each->pair->priority;
            }
        }
    }
}

static uint64_t uplinks_of(const struct sw *sw, const struct job_record *job, tick_t *least_time)
{
    const struct timeline_transfer *each = TAILQ_FIRST(&job->open);

    while (!each->is_under_way)
        each = TAILQ_NEXT(each, in_job);
    *least_time = plan_lead_time(sw, &each->pair->ends[0]->address);
    return uplinks_towards(sw, &each->pair->ends[1]->address).mbps;
}

/* Returns what the jobs that do not yield are using. */
static uint64_t share_out(const struct sw *sw, struct contender *all, size_t count, tick_t elapsed)
{
    uint64_t used_mbps = 0;

    for (struct contender *each; (each = next_in_turn(all, count)); each->is_ranked = true) {
        struct job_record *job = each->job;
        const uint64_t sent_mbps = each->sent_bytes * 8 * TICKS_PER_US / max_u64(elapsed, 1);
        const bool was_yielding = job->yields;
        tick_t least_time;
        const uint64_t capacity_mbps = uplinks_of(sw, job, &least_time);

        job->waited += was_yielding ? elapsed : 0;
        job->waited_in_all += was_yielding ? elapsed : 0;
        job->yields = sw_config(sw)->listener.take_turns && used_mbps &&
                      used_mbps + each->wanted_mbps > capacity_mbps + capacity_mbps / 16 &&
                      each->time >= least_time && job->waited < MOST_WAIT_FACTOR * each->time &&
                      trust_of(&job->record) >= TRUST_TO_TAKE_TURNS;
        if (!job->yields)
            job->used_mbps = was_yielding || sent_mbps >= each->wanted_mbps / STALLED_DIVISOR
                                 ? each->wanted_mbps
                                 : sent_mbps;
        used_mbps += job->used_mbps;
    }
    return used_mbps;
}

/* Nothing need be decided until one job is about to send, and another might. */
static tick_t next_decision(const struct sw *sw, const struct timeline *timeline, tick_t now)
{
    tick_t first = TICK_NEVER, second = TICK_NEVER, interval = TICK_NEVER;
    const struct timeline_transfer *each;

    for (uint32_t i = 0; i < timeline->job_count; i++) {
        tick_t start = TICK_NEVER;

        TAILQ_FOREACH (each, &timeline->jobs[i]->open, in_job) {
            if (!crosses_uplinks(each))
                continue;
            const tick_t lead = plan_lead_time(sw, &each->pair->ends[0]->address);
            start =
                min_u64(start, each->is_under_way ? now : sub_floor(each->prediction.start, lead));
            interval = min_u64(interval, max_u64(transfer_time(each) / DECISIONS_IN_A_TRANSFER,
                                                 lead / DECISIONS_IN_A_LEAD));
        }
        second = min_u64(second, max_u64(first, start));
        first = min_u64(first, start);
    }
    return second == TICK_NEVER ? TICK_NEVER : max_u64(first, now + interval);
}

tick_t turns_decide(struct turns *turns, const struct sw *sw, struct timeline *timeline, tick_t now)
{
    struct contender all[TIMELINE_JOBS];
    size_t count = 0;

    if (now < turns->due)
        return turns->due = min_u64(turns->due, next_decision(sw, timeline, now));
    for (uint32_t i = 0; i < timeline->job_count; i++) {
        struct job_record *job = timeline->jobs[i];

        all[count] = contender_of(sw, job);
        job->used_mbps = 0;
        if (all[count].wanted_mbps) {
            count++;
        } else {
            job->yields = false;
            job->waited = 0;
        }
    }
    turns->used_mbps = share_out(sw, all, count, now - turns->decided_at);
    name_yielding_ports(turns, sw, all, count);
    turns->decided_at = now;
    return turns->due = next_decision(sw, timeline, now);
}
