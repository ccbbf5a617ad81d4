/*
 * A model of an incast into one port, frame by frame. Its QPs start together at line rate, run the
 * host model's DCQCN, and end with their transfers. A frame takes about 30 ns to model. Predictions
 * are deterministic and keep no state, so any thread may call.
 */
#pragma once

#include "lib/host/dcqcn.h"
#include "lib/tune/score.h"
#include "lib/tune/watermarks.h"

#define MODEL_MAX_QPS 256     /* a larger fan-in is modelled as this one */
#define MODEL_HEADER_BYTES 58 /* of a data frame over IPv4 */

/* The senders' NICs. Any field of `dcqcn`, and `cnp_interval`, may be SETTING_AUTO. */
struct model_hosts {
    struct dcqcn_settings dcqcn;
    tick_t cnp_interval;
    uint64_t ack_interval; /* in frames */
};

struct model_link {
    uint64_t speed_bps;
    tick_t delay;        /* of a cable, one way */
    uint64_t pool_bytes; /* that the switch shares out */
    uint64_t frame_bytes;
    unsigned qps;           /* that send through it as fast as they may */
    unsigned ingress_ports; /* the most ports that they can come in by */
    struct model_hosts hosts;
    uint64_t transfer_bytes; /* of each QP */
    uint64_t max_frames;     /* of a prediction, for which the transfers are cut short */
};

/*
 * From the first frame to the last. Throughput counts the frames' bytes, headers included. `seed`
 * decides which frames are marked.
 */
struct tune_metrics model_predict(const struct model_link *link, const struct watermarks *marks,
                                  uint64_t seed);

/* The queue length at which the ingress ports of the link's QPs pause their peers. */
double model_pause_bytes(const struct model_link *link, double alpha);

/* The longest that the queue can get, with every ingress port sending to it. */
double model_longest_queue_bytes(const struct model_link *link, double alpha);

/* For metrics_change_between: a cable's round trip, and a few frames. */
double model_base_ns(const struct model_link *link);
