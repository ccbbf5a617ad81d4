#include "lib/forecast/patterns.h"

#include <stdlib.h>

#include "lib/random.h"

#define MIN_BYTES 16384 /* a few frames are gone before they can collide */
#define MIN_CONFIDENCE 50
#define LONG_BYTES (4 << 20)
#define HORIZON (60 * TICKS_PER_S)
#define COMING_PATTERNS (MAX_PATTERNS - 2)
#define SIMILAR_BYTES_FACTOR 3 /* between the bytes of two similar patterns */
#define SILENT_PERIODS 4       /* after which a job has ended */

struct pattern_member {
    uint64_t key;
    struct timeline_transfer *transfer;
};

/* Transfers that start together; or, merged from such bursts, a pattern. */
struct transfer_set {
    struct pattern_member *members; /* by key, each once */
    size_t count;
    uint32_t fan; /* the highest */
    tick_t start, over_at;
    bool coming, recurs;
    uint64_t digest;
};

struct pattern_search {
    struct pattern_member *members, *scratch;
    size_t member_count;
    struct transfer_set *bursts;
    size_t burst_count;
    struct transfer_set patterns[MAX_PATTERNS];
    size_t pattern_count;
};

uint64_t stream_key(const struct timeline_transfer *transfer)
{
    return mix64(transfer->pair->key + transfer->qp) + transfer->job->key;
}

uint32_t pair_mbps(const struct host_pair *pair, uint32_t fan)
{
    return fan ? (uint32_t)min_u64(pair->ends[0]->mbps, pair->ends[1]->mbps) / fan : 0;
}

tick_t transfer_time(const struct timeline_transfer *transfer)
{
    uint32_t mbps = pair_mbps(transfer->pair, transfer_fan(transfer));
    uint64_t us = mbps ? transfer->prediction.bytes * 8 / mbps : 0;

    return max_u64(transfer->prediction.duration,
                   min_u64(us, FORECAST_MAX_TIME / TICKS_PER_US) * TICKS_PER_US);
}

static int by_key(const void *a, const void *b)
{
    return compare_u64(((const struct pattern_member *)a)->key,
                       ((const struct pattern_member *)b)->key);
}

static int by_start(const void *left, const void *right)
{
    const struct pattern_member *a = left, *b = right;
    int order = compare_u64(a->transfer->prediction.start, b->transfer->prediction.start);

    return order ? order : by_key(a, b);
}

static uint32_t fan_of(const struct pattern_member *member)
{
    struct known_host *const *ends = member->transfer->pair->ends;

    return (uint32_t)max_u64(ends[0]->fans[0], ends[1]->fans[1]);
}

/* Counts each host's streams for fan_of, and returns the highest count. */
static uint32_t count_fans(const struct pattern_member *members, size_t count)
{
    uint64_t most = 0;

    for (size_t i = 0; i < 2 * count; i++)
        members[i / 2].transfer->pair->ends[i % 2]->fans[i % 2] = 0;
    for (size_t i = 0; i < 2 * count; i++)
        most = max_u64(most, ++members[i / 2].transfer->pair->ends[i % 2]->fans[i % 2]);
    return (uint32_t)most;
}

static void gather(struct pattern_search *search, struct transfer_list *list, tick_t now,
                   tick_t *next)
{
    struct timeline_transfer *each;

    TAILQ_FOREACH (each, list, in_job) {
        each->fans[0] = each->fans[1] = 0;
        if (!each->pair || each->prediction.bytes < MIN_BYTES || each->confidence < MIN_CONFIDENCE)
            continue;
        if (each->prediction.start > now + HORIZON)
            *next = min_u64(*next, each->prediction.start - HORIZON);
        else
            search->members[search->member_count++] =
                (struct pattern_member){stream_key(each), each};
    }
}

static void make_burst(struct pattern_search *search, struct pattern_member *members, size_t count)
{
    struct transfer_set *burst = &search->bursts[search->burst_count++];

    *burst =
        (struct transfer_set){.members = members, .start = members->transfer->prediction.start};
    qsort(members, count, sizeof(*members), by_key);
    for (size_t i = 0; i < count; i++) {
        const struct prediction *prediction = &members[i].transfer->prediction;
        struct pattern_member member = members[i];

        burst->over_at = max_u64(burst->over_at, prediction->start + 2 * prediction->duration);
        if (burst->count && members[burst->count - 1].key == member.key)
            continue;
        members[i] = members[burst->count];
        members[burst->count++] = member;
    }
    burst->fan = count_fans(members, burst->count);
    for (size_t i = 0; i < 2 * count; i++) {
        struct timeline_transfer *transfer = members[i / 2].transfer;

        transfer->fans[i % 2] = transfer->pair->ends[i % 2]->fans[i % 2];
    }
}

/* A burst is a transfer and all that start before it is half done. */
static void find_bursts(struct pattern_search *search)
{
    struct pattern_member *members = search->members;

    qsort(members, search->member_count, sizeof(*members), by_start);
    for (size_t first = 0, end = 0; first < search->member_count; first = end) {
        const struct prediction *prediction = &members[first].transfer->prediction;

        while (end < search->member_count && members[end].transfer->prediction.start <=
                                                 prediction->start + prediction->duration / 2)
            end++;
        make_burst(search, members + first, end - first);
    }
}

/* Merges two sorted sets into `both`, and returns its size. */
static size_t union_of(const struct transfer_set *a, const struct transfer_set *b,
                       struct pattern_member *both)
{
    size_t count = 0;

    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        int order = i == a->count ? 1 : j == b->count ? -1 : by_key(&a->members[i], &b->members[j]);

        both[count++] = order <= 0 ? a->members[i] : b->members[j];
        i += order <= 0;
        j += order >= 0;
    }
    return count;
}

static bool set_members(struct transfer_set *pattern, const struct pattern_member *members,
                        size_t count)
{
    struct pattern_member *copy = reallocarray(pattern->members, count + 1, sizeof(*copy));

    if (!copy)
        return false;
    pattern->members = copy;
    pattern->count = count;
    for (size_t i = 0; i < count; i++)
        copy[i] = members[i];
    return true;
}

/*
 * A burst joins a pattern if hosts could send both at once at about the speed of either. This
 * reunites the parts of one collective, however they were timed. A past burst joins only a pattern
 * that it repeats.
 */
static bool merge_burst(struct pattern_search *search, const struct transfer_set *burst)
{
    struct transfer_set *pattern = search->patterns;

    for (; pattern < search->patterns + search->pattern_count; pattern++) {
        size_t count = union_of(pattern, burst, search->scratch);
        size_t shared = pattern->count + burst->count - count;
        bool repeats = 2 * shared >= min_u64(pattern->count, burst->count);
        uint32_t fan = repeats || burst->coming ? count_fans(search->scratch, count) : UINT32_MAX;

        if (2 * (uint64_t)fan <= 3 * min_u64(pattern->fan, burst->fan)) {
            pattern->fan = fan;
            pattern->recurs |= repeats;
            return set_members(pattern, search->scratch, count);
        }
    }
    if (search->pattern_count >= (burst->coming ? COMING_PATTERNS : MAX_PATTERNS))
        return true;
    search->pattern_count++;
    *pattern = (struct transfer_set){.fan = burst->fan, .coming = burst->coming};
    return set_members(pattern, burst->members, burst->count);
}

/* Patterns are limited, so bursts to come are merged first, soonest first, and then past ones. */
static bool find_patterns(struct pattern_search *search, tick_t now, tick_t *next)
{
    struct transfer_set *bursts = search->bursts;
    tick_t period = 0, over_at = 0;

    for (size_t i = 0; i < search->burst_count; i++) {
        period = max_u64(period, i ? bursts[i].start - bursts[i - 1].start : 0);
        over_at = max_u64(over_at, bursts[i].over_at);
        bursts[i].coming = bursts[i].over_at > now;
        if (bursts[i].coming && !merge_burst(search, &bursts[i]))
            return false;
        if (bursts[i].coming)
            *next = min_u64(*next, bursts[i].over_at);
    }

    tick_t ended_at = over_at + min_u64(SILENT_PERIODS * period, HORIZON);
    if (now >= ended_at)
        return true;
    *next = min_u64(*next, ended_at);
    for (size_t i = search->burst_count; i-- > 0;)
        if (!bursts[i].coming && !merge_burst(search, &bursts[i]))
            return false;
    return true;
}

/* Whether `whole` has all the streams of `part`, with about as many bytes. */
static bool is_part_of(const struct transfer_set *part, const struct transfer_set *whole)
{
    double own = 0, theirs = 0;

    for (const struct pattern_member *each = part->members; each < part->members + part->count;
         each++) {
        const struct pattern_member *same =
            bsearch(each, whole->members, whole->count, sizeof(*each), by_key);

        if (!same)
            return false;
        own += (double)each->transfer->prediction.bytes;
        theirs += (double)same->transfer->prediction.bytes;
    }
    return own <= SIMILAR_BYTES_FACTOR * theirs && theirs <= SIMILAR_BYTES_FACTOR * own;
}

/* A pattern that does not recur is ignored once it is over, or if it is part of one that recurs. */
static bool is_relevant(const struct pattern_search *search, const struct transfer_set *pattern)
{
    for (size_t i = 0; !pattern->recurs && i < search->pattern_count; i++)
        if (search->patterns[i].recurs && is_part_of(pattern, &search->patterns[i]))
            return false;
    return pattern->recurs || pattern->coming;
}

static int by_digest(const void *a, const void *b)
{
    return compare_u64(((const struct transfer_set *)b)->digest,
                       ((const struct transfer_set *)a)->digest);
}

/* Puts the relevant patterns first, in an order that does not depend on the time. Counts them. */
static size_t rank_patterns(struct pattern_search *search)
{
    size_t count = 0;

    for (size_t n = 0; n < search->pattern_count; n++) {
        struct transfer_set *pattern = &search->patterns[n];

        if (!is_relevant(search, pattern))
            continue;
        for (size_t i = 0; i < pattern->count; i++)
            pattern->digest = mix64(pattern->digest + pattern->members[i].key) | 1;
        count++;
    }
    qsort(search->patterns, search->pattern_count, sizeof(*search->patterns), by_digest);
    return count;
}

static bool add_streams(struct pattern_search *search, struct job_record *job,
                        struct forecast_streams *streams)
{
    size_t pattern_count = rank_patterns(search);
    struct transfer_set all = {.members = search->members};

    for (size_t n = 0; n < pattern_count; n++) {
        all.count = union_of(&all, &search->patterns[n], search->scratch);
        for (size_t i = 0; i < all.count; i++)
            all.members[i] = search->scratch[i];
    }

    struct forecast_stream *each =
        reallocarray(streams->each, streams->count + all.count + 1, sizeof(*each));
    if (!each)
        return false;
    streams->each = each;
    each += streams->count;
    streams->count += all.count;
    for (size_t i = 0; i < all.count; i++) {
        const struct timeline_transfer *transfer = all.members[i].transfer;

        each[i] =
            (struct forecast_stream){job, transfer->pair, all.members[i].key, .qp = transfer->qp};
    }
    for (size_t n = 0; n < pattern_count; n++) {
        const struct transfer_set *pattern = &search->patterns[n];

        count_fans(pattern->members, pattern->count);
        for (size_t i = 0, at = 0; i < all.count && at < pattern->count; i++) {
            const struct pattern_member *member = &pattern->members[at];

            if (each[i].key != member->key)
                continue;
            each[i].fans[n] = fan_of(member);
            each[i].lasting |= pattern->recurs || member->transfer->prediction.bytes >= LONG_BYTES;
            at++;
        }
    }
    return true;
}

bool patterns_find(struct job_record *job, tick_t now, struct forecast_streams *streams,
                   tick_t *next)
{
    size_t most = (size_t)job->open_count + job->past_count + 1;
    struct pattern_search search = {.members = calloc(most, sizeof(struct pattern_member)),
                                    .scratch = calloc(most, sizeof(struct pattern_member)),
                                    .bursts = calloc(most, sizeof(struct transfer_set))};
    bool done = search.members && search.scratch && search.bursts;

    if (done) {
        gather(&search, &job->open, now, next);
        gather(&search, &job->past, now, next);
        find_bursts(&search);
        done = find_patterns(&search, now, next) && add_streams(&search, job, streams);
    }
    for (size_t n = 0; n < search.pattern_count; n++)
        free(search.patterns[n].members);
    free(search.members);
    free(search.scratch);
    free(search.bursts);
    return done;
}
