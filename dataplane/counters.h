/*
 * Counters and drop reasons. Each counter has one writer, which uses WRITE_ONCE, STAT_ADD and
 * STAT_MAX. Any other thread reads it with READ_ONCE. On x86 these are plain loads and stores.
 */
#pragma once

#include "lib/net/wire.h"
#include "lib/util.h"

#define READ_ONCE(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define WRITE_ONCE(word, value) __atomic_store_n(&(word), (value), __ATOMIC_RELAXED)
#define STAT_ADD(word, amount) WRITE_ONCE(word, (word) + (amount))
#define STAT_MAX(peak, value)                                                                      \
    do {                                                                                           \
        if (UNLIKELY((value) > (peak)))                                                            \
            WRITE_ONCE(peak, value);                                                               \
    } while (0)

enum drop_reason {
    DROP_TRUNCATED,
    DROP_MALFORMED,
    DROP_TOO_LONG,
    DROP_BAD_SOURCE,
    DROP_VLAN,
    DROP_SAME_PORT,
    DROP_NO_PORT,
    DROP_OTHER_MAC,
    DROP_CHECKSUM,
    DROP_TTL,
    DROP_NO_ROUTE,
    DROP_DISCARD_ROUTE,
    DROP_NO_NEIGHBOR,
    DROP_MTU,
    DROP_NO_MEMORY,
    DROP_HEADROOM,
    DROP_INGRESS_LIMIT,
    DROP_FLOOD_LIMIT,
    DROP_QUEUE_LIMIT,
    DROP_WRED,
    DROP_WATCHDOG,
    DROP_LINK_DOWN,
    DROP_HOLD_LIMIT,
    DROP_CONTROL_LIMIT,
    DROP_CPU_TX_LIMIT,
    DROP_STRAY_OAM,
    DROP_INJECTED,
    DROP_MARTIAN_SOURCE,
    DROP_EMULATED_LOSS,
    /* The device's own losses, which the daemon adds. */
    DROP_DEVICE_RX_FULL,
    DROP_DEVICE_RX_ERROR,
    DROP_DEVICE_TX_ERROR,
    DROP_REASONS,
    DROP_NONE = DROP_REASONS,
};

struct drop_label {
    const char *name;
    const char *meaning;
};

extern const struct drop_label drop_labels[DROP_REASONS];

/* Priority groups: one for each priority, one for flooded frames, and two for the switch's own. */
#define FLOOD_GROUP PRIORITIES
#define CPU_TX_GROUP (PRIORITIES + 1) /* the reserve of cpu/cpu_tx.h */
#define OAM_GROUP (PRIORITIES + 2)    /* the reserve of paths/oam.h */
#define GROUPS (PRIORITIES + 3)

/* What a priority group holds of one resource. */
struct occupancy {
    uint32_t reserved;
    uint32_t shared;
    uint32_t headroom;
};

/* The structs below hold only uint64_t, so that they can be cleared and summed word by word. */

struct pg_counters {
    uint64_t frames; /* offered to the buffer, admitted or not */
    uint64_t dropped;
    /* A QP's first frame in each qp_generation is sampled, if it carries data. */
    uint64_t roce_samples;
    uint64_t no_ect_samples;
};

struct ingress_counters {
    uint64_t frames;
    uint64_t bytes;
    uint64_t consumed; /* MAC control, link-local, or addressed to the switch */
    uint64_t flooded;
    uint64_t copies;    /* made for flooding */
    uint64_t cpu_tx;    /* made by control, to leave by this port */
    uint64_t pauses;    /* 802.3x frames, which are ignored */
    uint64_t oam_msgs;  /* hellos, probes and pings that were answered */
    uint64_t mac_flaps; /* times that a MAC was found to keep moving to this port */
    uint64_t unlearnt;  /* frames whose source MAC found no room in the FDB */
    struct pg_counters groups[GROUPS];
    uint64_t drops[DROP_REASONS];
};

struct queue_counters {
    uint64_t frames;
    uint64_t bytes;
    uint64_t marked;
    uint64_t dropped;
    uint64_t peak_bytes;
    uint64_t xoff_sent, xon_sent;
    uint64_t xoff_received, xon_received;
    uint64_t lapses; /* pauses that ran out before they were renewed */
};

struct egress_counters {
    uint64_t pfc_frames;
    uint64_t into_cable, into_cable_bytes;     /* an emulated one; these do not count as sent */
    uint64_t out_of_cable, out_of_cable_bytes; /* and taken by the device */
    struct queue_counters queues[PRIORITIES];
    uint64_t drops[DROP_REASONS];
};

struct frame_totals {
    uint64_t received, generated, sent, consumed, dropped;
};

struct worker_counters {
    uint64_t handed_over;
    uint64_t qps_created;
    uint64_t qps_aged;
    uint64_t untracked_frames; /* RoCE frames that found the QP table full */
    uint64_t forced_moves;
    uint64_t moves; /* fenced moves that completed */
    uint64_t moves_given_up;
    uint64_t planned;    /* QPs that started on the path of a forecast's plan */
    uint64_t deviations; /* times that a QP left its planned path */
    uint64_t incasts;    /* times that a queue took the watermarks of a forecast incast */
    uint64_t oam_sent;
    uint64_t oam_bytes;
    uint64_t notifications; /* CNPs, and ACKs with BECN */
};

/* For the counters' writer. */
void counters_clear(void *counters, size_t bytes);

/* For any thread: adds `counters` to `total`, a struct of the same type. */
void counters_add(void *total, const void *counters, size_t bytes);
