/* Samples of a port's counters, and the suggested fixes that the link tests share. */
#pragma once

#include "lib/net/wire.h"
#include "tools/cli/doctor/context.h"

struct priority_sample {
    uint64_t offered;      /* frames from the peer that reached the buffer */
    uint64_t roce_samples; /* grows at each QP's first data after any `pause` */
    uint64_t sent, queued;
    uint64_t xoffs_sent, xoffs_received;
    uint64_t lapses; /* of our own pauses */
    uint64_t obeyed_ns;
    bool lossless;
};

struct port_sample {
    tick_t at;
    uint64_t received, dropped; /* both include frames that the device lost */
    uint64_t missed;
    uint64_t link_pauses_sent, link_pauses_received;
    struct priority_sample priorities[PRIORITIES];
};

struct port_sample sample_port(struct doctor_context *doctor, const char *port);

/* Only `sent` and `queued`, in a single call. */
struct priority_sample sample_queue(struct doctor_context *doctor, const char *port,
                                    unsigned priority);

/* mlx5 drops once its ring has been full for this long, however it is set up. */
#define MLX5_LONGEST_HOLD (100 * TICKS_PER_MS)

/* `port` is a row of `ports`. */
bool port_is_mlx5(const json_t *port);

/* Suggests a fix for a port that receives other frames, and none of UDP port 4791. */
void fix_roce_not_delivered(const struct finding_topic *topic, const json_t *port);

/* Reports a port whose settings or driver are known to keep it from pausing its peer. */
bool can_pause(const struct finding_topic *topic, const json_t *port);

/* Suggests a fix for a port that has received PFC and has not stopped. */
void fix_pause_ignored(const struct finding_topic *topic, unsigned priority);
