#include "lib/forecast/receiver.h"

#define WINDOW 64
#define BURST (500 * TICKS_PER_MS) /* the rate limiter's burst, as time at the rate */
#define MIN_STEP_NS 1000000        /* less may be the time between reading the two clocks */
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

const char *datagram_verdict_name(enum datagram_verdict verdict)
{
    static const char *const names[DATAGRAM_VERDICTS] = {
        [DATAGRAM_ACCEPTED] = "accepted",
        [DATAGRAM_MALFORMED] = "malformed",
        [DATAGRAM_OTHER_VERSION] = "other_version",
        [DATAGRAM_FORGED] = "forged",
        [DATAGRAM_STALE] = "stale",
        [DATAGRAM_EARLY] = "early",
        [DATAGRAM_REPLAYED] = "replayed",
        [DATAGRAM_LIMITED] = "limited",
    };

    return names[verdict];
}

void receiver_start(struct receiver *receiver, uint64_t clock_ns, tick_t now, uint64_t skew_ns)
{
    receiver->epoch_ns = clock_ns - now / TICKS_PER_NS;
    receiver->skew_ns = skew_ns;
    for (size_t i = 0; i < ARRAY_SIZE(receiver->buckets); i++)
        receiver->buckets[i].floor_ns = clock_ns + skew_ns;
}

static void step_back(uint64_t *time_ns, uint64_t step_ns, uint64_t latest_ns)
{
    if (*time_ns > latest_ns)
        *time_ns = min_u64(sub_floor(*time_ns, step_ns), latest_ns);
}

/*
 * After the wall clock has been set back, a floor that lies ahead of every clock that may be taken
 * would refuse all senders. Only those floors move, so that the others still keep replays out.
 */
static void follow_wall_clock(struct receiver *receiver, uint64_t clock_ns, tick_t now)
{
    uint64_t epoch_ns = clock_ns - now / TICKS_PER_NS, latest_ns = clock_ns + receiver->skew_ns;
    int64_t step_ns = (int64_t)(receiver->epoch_ns - epoch_ns);

    if (step_ns > 0 && step_ns < MIN_STEP_NS)
        return;
    receiver->epoch_ns = epoch_ns;
    for (size_t i = 0; step_ns > 0 && i < ARRAY_SIZE(receiver->buckets); i++) {
        struct sender_bucket *bucket = &receiver->buckets[i];

        step_back(&bucket->floor_ns, (uint64_t)step_ns, latest_ns);
        for (unsigned way = 0; way < RECEIVER_WAYS; way++) {
            step_back(&bucket->senders[way].floor_ns, (uint64_t)step_ns, latest_ns);
            step_back(&bucket->senders[way].newest_ns, (uint64_t)step_ns, latest_ns);
        }
    }
}

/* Null for a sender that is unknown, and whose datagram is too old to tell from a replay. */
static struct replay_window *find_sender(struct receiver *receiver,
                                         const struct datagram_header *header)
{
    struct sender_bucket *bucket =
        &receiver->buckets[header->sender * GOLDEN_RATIO >> (64 - RECEIVER_BUCKET_BITS)];
    struct replay_window *oldest = bucket->senders;

    for (struct replay_window *one = bucket->senders; one < bucket->senders + RECEIVER_WAYS;
         one++) {
        if (one->seen && one->id == header->sender)
            return header->clock_ns > one->floor_ns ? one : NULL;
        if (one->newest_ns < oldest->newest_ns)
            oldest = one;
    }
    if (header->clock_ns <= bucket->floor_ns)
        return NULL;

    uint64_t floor_ns = bucket->floor_ns;
    bucket->floor_ns = max_u64(floor_ns, oldest->newest_ns);
    *oldest = (struct replay_window){.id = header->sender, .floor_ns = floor_ns};
    return oldest;
}

/* False if the sequence number has been seen, or is too far behind to tell. */
static bool record_sequence(struct replay_window *sender, const struct datagram_header *header)
{
    if (header->sequence > sender->sequence) {
        uint64_t ahead = header->sequence - sender->sequence;

        sender->seen = ahead < WINDOW ? sender->seen << ahead : 0;
        sender->sequence = header->sequence;
    }

    uint64_t behind = sender->sequence - header->sequence;
    if (behind >= WINDOW || sender->seen >> behind & 1)
        return false;
    sender->seen |= UINT64_C(1) << behind;
    sender->newest_ns = max_u64(sender->newest_ns, header->clock_ns);
    return true;
}

static bool charge_rate_limit(struct receiver *receiver, const struct record_counts *counts,
                              tick_t now)
{
    uint64_t records = max_u64(1, counts->forecasts + counts->qps + counts->unknown);

    if (receiver->paid_until >= now + BURST)
        return false;
    receiver->paid_until =
        max_u64(receiver->paid_until, now) + records * TICKS_PER_S / receiver->rate;
    return true;
}

static enum datagram_verdict check_datagram(struct receiver *receiver, const uint8_t *bytes,
                                            size_t length, uint64_t clock_ns, tick_t now)
{
    struct datagram_header header;
    struct record_counts counts = {0};
    enum datagram_verdict verdict = datagram_open(bytes, length, &receiver->key, &header);

    if (verdict != DATAGRAM_ACCEPTED)
        return verdict;
    if (!datagram_read(bytes, length, NULL, &counts))
        return DATAGRAM_MALFORMED;
    if (sub_floor(header.clock_ns, clock_ns) > receiver->skew_ns)
        return DATAGRAM_EARLY;
    if (sub_floor(clock_ns, header.clock_ns) > receiver->max_age_ns)
        return DATAGRAM_STALE;

    struct replay_window *sender = find_sender(receiver, &header);
    if (!sender)
        return DATAGRAM_STALE;
    if (!record_sequence(sender, &header))
        return DATAGRAM_REPLAYED;
    /* The rate limit comes last, so that forged and replayed datagrams use none of it. */
    return charge_rate_limit(receiver, &counts, now) ? DATAGRAM_ACCEPTED : DATAGRAM_LIMITED;
}

enum datagram_verdict receiver_process(struct receiver *receiver, const uint8_t *bytes,
                                       size_t length, uint64_t clock_ns, tick_t now)
{
    follow_wall_clock(receiver, clock_ns, now);

    enum datagram_verdict verdict = check_datagram(receiver, bytes, length, clock_ns, now);

    receiver->counters.datagrams[verdict]++;
    if (verdict == DATAGRAM_ACCEPTED)
        datagram_read(bytes, length, &receiver->sink, &receiver->counters.records);
    return verdict;
}
