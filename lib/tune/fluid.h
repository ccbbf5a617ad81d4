/*
 * A fluid model of one congested port. Traffic is a fluid, so a prediction takes about a
 * millisecond; each QP's rate follows DCQCN's equations, as in the host model. Predictions are
 * deterministic and keep no state, so any thread may call.
 */
#pragma once

#include "lib/host/dcqcn.h"
#include "lib/tune/score.h"
#include "lib/tune/watermarks.h"

/* The senders' NICs. Any field may be SETTING_AUTO. */
struct fluid_hosts {
    struct dcqcn_settings dcqcn;
    tick_t cnp_interval;
};

struct fluid_link {
    uint64_t speed_bps;
    tick_t delay;        /* of a cable, one way */
    uint64_t pool_bytes; /* that the switch shares out */
    uint64_t frame_bytes;
    unsigned qps;           /* that send through it as fast as they may */
    unsigned ingress_ports; /* the most ports that they can come in by */
    struct fluid_hosts hosts;
};

/* The host model's defaults. */
struct fluid_hosts fluid_default_hosts(void);

/* In the steady state. Throughput counts the frames' bytes, headers included. */
struct tune_metrics fluid_predict(const struct fluid_link *link, const struct watermarks *marks);

/* The queue length at which evenly loaded ingress ports pause their peers. */
double fluid_pause_bytes(const struct fluid_link *link, double alpha);

/* For metrics_change_between: a cable's round trip, and a few frames. */
double fluid_base_ns(const struct fluid_link *link);
