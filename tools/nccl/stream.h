/*
 * The transfers from one rank to one peer, and the prediction of its next ones. A transfer is all
 * that one task sends there, over all channels. The step is the lag at which their sizes and gaps
 * have repeated for longest. For one thread, which passes in the time. A stream starts zeroed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STREAM_LONGEST_STEP 512 /* in transfers */
#define STREAM_HISTORY 1024     /* the rest is for those that NCCL has queued */
#define STREAM_MOST_AHEAD 64

struct stream_transfer {
    uint64_t task;
    uint64_t bytes;
    uint64_t began_ns, ended_ns;
    uint32_t open_ops;
};

/* With no bytes, it withdraws the forecast of that number. */
struct stream_forecast {
    uint64_t number;
    uint64_t bytes;
    uint64_t start_ns, duration_ns;
};

struct stream {
    uint64_t begun, ended; /* counts of transfers, and so the next of each by number */
    unsigned step;         /* in transfers, or 0 */
    float confidence;      /* from 0 to 1: how well that step has predicted of late */
    float scores[STREAM_LONGEST_STEP + 1];
    struct stream_forecast told[STREAM_MOST_AHEAD];
    struct stream_transfer history[STREAM_HISTORY];
};

/* Returns the task's transfer, which stays in place until the operation has ended. Null if too many
 * are queued. */
struct stream_transfer *stream_begin_op(struct stream *stream, uint64_t task);
void stream_end_op(struct stream_transfer *transfer, uint64_t bytes, uint64_t began_ns,
                   uint64_t ended_ns);

/* Learns from the transfers that are over. Returns how many forecasts are new or have changed. */
unsigned stream_forecast(struct stream *stream, uint64_t now_ns,
                         struct stream_forecast out[STREAM_MOST_AHEAD]);
