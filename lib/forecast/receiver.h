/*
 * Decides which datagrams a switch takes: authentic, well formed, fresh, not seen before, and
 * within the rate. Its memory is fixed. It is handed both clocks, and is for one thread.
 */
#pragma once

#include "lib/forecast/datagram.h"

#define RECEIVER_BUCKET_BITS 10
#define RECEIVER_WAYS 8

struct replay_window {
    uint64_t id;
    uint64_t sequence;  /* the highest taken */
    uint64_t seen;      /* bit n stands for `sequence` - n; 0 if the entry is free */
    uint64_t newest_ns; /* the latest clock taken */
    uint64_t floor_ns;  /* the bucket's when this entry was made */
};

/*
 * A full bucket evicts the sender that was heard longest ago, and raises its floor to that sender's
 * newest clock. A new sender's clock must be past the floor, so eviction never lets a replay in.
 */
struct sender_bucket {
    uint64_t floor_ns;
    struct replay_window senders[RECEIVER_WAYS];
};

struct receiver_counters {
    uint64_t datagrams[DATAGRAM_VERDICTS];
    struct record_counts records; /* of those accepted */
};

struct receiver {
    /* For the caller to set, and to change at will. */
    struct datagram_key key;
    struct forecast_sink sink;
    uint64_t rate; /* records a second */
    uint64_t max_age_ns;
    struct receiver_counters counters;

    uint64_t skew_ns;
    uint64_t epoch_ns; /* what the wall clock read at tick 0, as of the last step that was seen */
    tick_t paid_until;
    struct sender_bucket buckets[1 << RECEIVER_BUCKET_BITS];
};

/*
 * Prepares a zeroed receiver. It accepts clocks up to `skew_ns` ahead of its own. So it refuses
 * clocks up to `clock_ns` + `skew_ns`, since the switch may have accepted those before a restart.
 */
void receiver_start(struct receiver *receiver, uint64_t clock_ns, tick_t now, uint64_t skew_ns);

/* Hands the sink all of the datagram's records, or none. `clock_ns` is datagram_clock_ns. */
enum datagram_verdict receiver_process(struct receiver *receiver, const uint8_t *bytes,
                                       size_t length, uint64_t clock_ns, tick_t now);

const char *datagram_verdict_name(enum datagram_verdict verdict);
