#include "lib/forecast/timeline.h"

#include <assert.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/random.h"

#define MIN_HISTORY 1024 /* transfers of a job; or twice the most that it has had open */

static int compare_transfers(const void *left, const void *right)
{
    const struct timeline_transfer *a = left, *b = right;

    return a->job != b->job ? strcmp(a->job->name, b->job->name) : compare_u64(a->id, b->id);
}

static int compare_hosts(const void *a, const void *b)
{
    return ip_compare(&((const struct known_host *)a)->address,
                      &((const struct known_host *)b)->address);
}

static int compare_pairs(const void *left, const void *right)
{
    const struct host_pair *a = left, *b = right;
    size_t end = a->ends[0] == b->ends[0];

    return compare_hosts(a->ends[end], b->ends[end]);
}

/* The tree's item that equals `like`, or else a copy of that which is added; or null. */
static void *find_or_add(void **tree, const void *like, size_t bytes,
                         int (*compare)(const void *, const void *))
{
    void **found = tfind(like, tree, compare);

    if (found)
        return *found;

    void *made = malloc(bytes);
    if (made && tsearch(memcpy(made, like, bytes), tree, compare))
        return made;
    free(made);
    return NULL;
}

uint64_t address_key(const struct ip_address *address)
{
    return mix_bytes(address->version, address->bytes, address->version == 4 ? 4 : 16);
}

static struct known_host *hold_host(struct timeline *timeline, const struct ip_address *address)
{
    struct known_host *host =
        find_or_add(&timeline->host_tree, &(struct known_host){.address = *address}, sizeof(*host),
                    compare_hosts);

    if (host && !host->users++) {
        host->key = address_key(address);
        TAILQ_INSERT_TAIL(&timeline->hosts, host, link);
        timeline->host_count++;
    }
    return host;
}

static void drop_host(struct timeline *timeline, struct known_host *host)
{
    if (!host || --host->users)
        return;
    tdelete(host, &timeline->host_tree, compare_hosts);
    TAILQ_REMOVE(&timeline->hosts, host, link);
    timeline->host_count--;
    free(host);
}

static struct host_pair *hold_pair(struct timeline *timeline, const struct forecast *forecast)
{
    struct host_pair like = {.ends = {hold_host(timeline, &forecast->source),
                                      hold_host(timeline, &forecast->destination)}};
    struct host_pair *pair = like.ends[0] && like.ends[1] ? find_or_add(&timeline->pair_tree, &like,
                                                                        sizeof(like), compare_pairs)
                                                          : NULL;

    if (pair && !pair->users++) {
        pair->key = mix64(mix64(like.ends[0]->key) + like.ends[1]->key);
        TAILQ_INSERT_TAIL(&timeline->pairs, pair, link);
        return pair;
    }
    drop_host(timeline, like.ends[0]);
    drop_host(timeline, like.ends[1]);
    return pair;
}

static void drop_pair(struct timeline *timeline, struct host_pair *pair)
{
    if (!pair || --pair->users)
        return;
    if (pair->counter)
        timeline->counters_used[(pair->counter - 1) / 64] ^= UINT64_C(1)
                                                             << (pair->counter - 1) % 64;
    tdelete(pair, &timeline->pair_tree, compare_pairs);
    TAILQ_REMOVE(&timeline->pairs, pair, link);
    drop_host(timeline, pair->ends[0]);
    drop_host(timeline, pair->ends[1]);
    free(pair);
}

bool timeline_assign_counter(struct timeline *timeline, struct host_pair *pair)
{
    assert(!pair->counter); /* its old one would never be freed */
    for (uint32_t word = 0; word < ARRAY_SIZE(timeline->counters_used); word++) {
        FOR_EACH_BIT (bit, ~timeline->counters_used[word]) {
            timeline->counters_used[word] |= UINT64_C(1) << bit;
            pair->counter = word * 64 + (uint32_t)bit + 1;
            return true;
        }
    }
    return false;
}

static void unlist(struct timeline *timeline, struct timeline_transfer *transfer)
{
    struct job_record *job = transfer->job;

    if (transfer->state == TRANSFER_OPEN) {
        assert(job->open_count && timeline->open_count >= job->open_count);
        TAILQ_REMOVE(&job->open, transfer, in_job);
        job->open_count--;
        timeline->open_count--;
        return;
    }
    assert(job->past_count && timeline->past_count >= job->past_count);
    TAILQ_REMOVE(&job->past, transfer, in_job);
    TAILQ_REMOVE(&timeline->past, transfer, in_past);
    job->past_count--;
    timeline->past_count--;
}

static void erase(struct timeline *timeline, struct timeline_transfer *transfer)
{
    unlist(timeline, transfer);
    tdelete(transfer, &timeline->transfer_tree, compare_transfers);
    drop_pair(timeline, transfer->pair);
    free(transfer);
}

static void enlist(struct timeline *timeline, struct timeline_transfer *transfer,
                   enum transfer_state state)
{
    struct job_record *job = transfer->job;

    transfer->state = state;
    if (state == TRANSFER_OPEN) {
        TAILQ_INSERT_TAIL(&job->open, transfer, in_job);
        job->open_count++;
        job->most_open = (uint32_t)max_u64(job->most_open, job->open_count);
        timeline->open_count++;
        return;
    }
    TAILQ_INSERT_TAIL(&job->past, transfer, in_job);
    TAILQ_INSERT_TAIL(&timeline->past, transfer, in_past);
    timeline->past_count++;
    if (++job->past_count > max_u64(MIN_HISTORY, 2 * job->most_open))
        erase(timeline, TAILQ_FIRST(&job->past));
}

void timeline_close(struct timeline *timeline, struct timeline_transfer *transfer)
{
    assert(transfer->state == TRANSFER_OPEN);
    unlist(timeline, transfer);
    enlist(timeline, transfer, TRANSFER_CLOSED);
}

static void empty_list(struct timeline *timeline, struct transfer_list *list)
{
    for (struct timeline_transfer *each = TAILQ_FIRST(list), *next; each; each = next) {
        next = TAILQ_NEXT(each, in_job);
        erase(timeline, each);
    }
}

static void remove_job(struct timeline *timeline, uint32_t place)
{
    struct job_record **at = &timeline->jobs[place];

    empty_list(timeline, &(*at)->open);
    empty_list(timeline, &(*at)->past);
    free(*at);
    memmove(at, at + 1, (--timeline->job_count - place) * sizeof(*at));
}

void timeline_expire(struct timeline *timeline, tick_t before)
{
    for (uint32_t i = timeline->job_count; i-- > 0;)
        if (!timeline->jobs[i]->open_count && timeline->jobs[i]->heard_at < before)
            remove_job(timeline, i);
}

void timeline_init(struct timeline *timeline)
{
    *timeline = (struct timeline){0};
    TAILQ_INIT(&timeline->past);
    TAILQ_INIT(&timeline->hosts);
    TAILQ_INIT(&timeline->pairs);
}

void timeline_release(struct timeline *timeline)
{
    while (timeline->job_count)
        remove_job(timeline, timeline->job_count - 1);
    assert(!timeline->open_count && !timeline->past_count && !timeline->host_count);
}

static int compare_name(const void *name, const void *job)
{
    return strcmp(name, (*(struct job_record *const *)job)->name);
}

static struct job_record *find_job(const struct timeline *timeline, const char *name)
{
    struct job_record **found =
        bsearch(name, timeline->jobs, timeline->job_count, sizeof(*found), compare_name);

    return found ? *found : NULL;
}

static int too_many_jobs(struct error *error)
{
    return error_set(error, ENOSPC, "a switch holds forecasts of at most %d jobs", TIMELINE_JOBS);
}

static int too_many_transfers(struct error *error)
{
    return error_set(error, ENOSPC, "a switch holds at most %d transfers to come",
                     TIMELINE_TRANSFERS);
}

static bool remove_idlest_job(struct timeline *timeline)
{
    uint32_t idlest = TIMELINE_JOBS;

    for (uint32_t i = 0; i < timeline->job_count; i++)
        if (!timeline->jobs[i]->open_count &&
            (idlest == TIMELINE_JOBS ||
             timeline->jobs[i]->heard_at < timeline->jobs[idlest]->heard_at))
            idlest = i;
    if (idlest < TIMELINE_JOBS)
        remove_job(timeline, idlest);
    return idlest < TIMELINE_JOBS;
}

static int add_job(struct timeline *timeline, const char *name, struct job_record **made,
                   struct error *error)
{
    if (timeline->job_count == TIMELINE_JOBS && !remove_idlest_job(timeline))
        return too_many_jobs(error);

    struct job_record *job = calloc(1, sizeof(*job));
    if (!job)
        return error_no_memory(error);
    memcpy(job->name, name, strnlen(name, sizeof(job->name) - 1));
    job->key = mix_bytes(0, job->name, strlen(job->name));
    TAILQ_INIT(&job->open);
    TAILQ_INIT(&job->past);

    uint32_t place = timeline->job_count++;
    for (; place && strcmp(timeline->jobs[place - 1]->name, name) > 0; place--)
        timeline->jobs[place] = timeline->jobs[place - 1];
    *made = timeline->jobs[place] = job;
    return 0;
}

static struct timeline_transfer *find_transfer(const struct timeline *timeline,
                                               struct job_record *job, uint64_t id)
{
    struct timeline_transfer **found =
        job ? tfind(&(struct timeline_transfer){.job = job, .id = id}, &timeline->transfer_tree,
                    compare_transfers)
            : NULL;

    return found ? *found : NULL;
}

static struct prediction prediction_of(const struct forecast *forecast, tick_t now,
                                       uint64_t usual_bps)
{
    unsigned __int128 ticks = (unsigned __int128)forecast->bytes * 8 * TICKS_PER_S / usual_bps + 1;

    return (struct prediction){
        .bytes = forecast->bytes,
        .announced_at = now,
        .start = forecast->start < 0 ? sub_floor(now, (tick_t)-forecast->start)
                                     : now + (tick_t)forecast->start,
        .duration = forecast->duration          ? forecast->duration
                    : ticks < FORECAST_MAX_TIME ? (tick_t)ticks
                                                : FORECAST_MAX_TIME,
    };
}

/* Returns the transfer, new or `known`, in the tree and in no list. Null if memory ran out. */
static struct timeline_transfer *take_out(struct timeline *timeline, struct job_record *job,
                                          uint64_t id, struct timeline_transfer *known)
{
    if (known) {
        unlist(timeline, known);
        return known;
    }
    if (timeline->open_count + timeline->past_count == TIMELINE_TRANSFERS)
        erase(timeline, TAILQ_FIRST(&timeline->past));
    return find_or_add(&timeline->transfer_tree, &(struct timeline_transfer){.job = job, .id = id},
                       sizeof(*known), compare_transfers);
}

static int store(struct timeline *timeline, struct job_record *job, struct timeline_transfer *known,
                 const struct forecast *forecast, struct prediction prediction, struct error *error)
{
    bool announces = forecast->kind == FORECAST_TRANSFER;
    bool was_open = known && known->state == TRANSFER_OPEN;
    struct host_pair *pair = announces ? hold_pair(timeline, forecast) : NULL;
    struct timeline_transfer *transfer =
        pair || !announces ? take_out(timeline, job, forecast->id, known) : NULL;

    if (!transfer) {
        drop_pair(timeline, pair);
        return error_no_memory(error);
    }
    if (was_open)
        prediction.announced_at = transfer->prediction.announced_at;
    drop_pair(timeline, transfer->pair);
    *transfer = (struct timeline_transfer){.job = job,
                                           .id = forecast->id,
                                           .pair = pair,
                                           .prediction = prediction,
                                           .revision = forecast->revision,
                                           .qp = forecast->qp,
                                           .priority = forecast->priority,
                                           .confidence = forecast->confidence};
    job->announced += announces && !was_open;
    job->revised += announces && was_open;
    job->withdrawn += !announces && was_open;
    enlist(timeline, transfer, announces ? TRANSFER_OPEN : TRANSFER_WITHDRAWN);
    return 0;
}

int timeline_apply(struct timeline *timeline, const struct forecast *forecast, tick_t now,
                   uint64_t usual_bps, struct error *error)
{
    struct job_record *job = find_job(timeline, forecast->job);

    if (!job && forecast->kind != FORECAST_TRANSFER)
        return 0;
    if (forecast->kind == FORECAST_WITHDRAW_JOB) {
        job->withdrawn += job->open_count;
        empty_list(timeline, &job->open);
        empty_list(timeline, &job->past);
        return 0;
    }

    struct timeline_transfer *known = find_transfer(timeline, job, forecast->id);
    struct prediction prediction = prediction_of(forecast, now, usual_bps);
    if (known && forecast->revision < known->revision)
        return 0;
    /* A closed transfer's id may be used again, but a late withdrawal or revision is ignored. */
    if (known && known->state == TRANSFER_CLOSED &&
        (forecast->kind == FORECAST_WITHDRAW || forecast->start < 0))
        return 0;
    if (!known && timeline->open_count == TIMELINE_TRANSFERS)
        return forecast->kind == FORECAST_WITHDRAW ? 0 : too_many_transfers(error);

    int result = job ? 0 : add_job(timeline, forecast->job, &job, error);
    if (result)
        return result;
    job->heard_at = now;
    return store(timeline, job, known, forecast, prediction, error);
}

int timeline_check_room(const struct timeline *timeline, const struct forecast *forecasts,
                        size_t count, struct error *error)
{
    const char *names[TIMELINE_JOBS]; /* of jobs that have nothing open yet */
    size_t name_count = 0, busy_jobs = 0, open = timeline->open_count;

    for (uint32_t i = 0; i < timeline->job_count; i++)
        busy_jobs += timeline->jobs[i]->open_count > 0;
    for (const struct forecast *each = forecasts; each < forecasts + count; each++) {
        struct job_record *job = find_job(timeline, each->job);
        const struct timeline_transfer *known = find_transfer(timeline, job, each->id);
        size_t n = 0;

        if (each->kind != FORECAST_TRANSFER || (known && known->state == TRANSFER_OPEN))
            continue;
        if (++open > TIMELINE_TRANSFERS)
            return too_many_transfers(error);
        while (n < name_count && strcmp(names[n], each->job))
            n++;
        if (n < name_count || (job && job->open_count))
            continue;
        if (busy_jobs + name_count == TIMELINE_JOBS)
            return too_many_jobs(error);
        names[name_count++] = each->job;
    }
    return 0;
}
