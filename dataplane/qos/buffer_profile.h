/*
 * The buffer profile: the speeds, limits in cells, headroom and mbuf count that follow from a
 * configuration and its devices. Control makes it and publishes it by RCU with the tables, and any
 * thread may then read it. Making a profile opens no device, so it also serves to check a file.
 */
#pragma once

#include "dataplane/counters.h"
#include "lib/config/config.h"

/* A frame takes cells of the modelled chip's buffer, and one descriptor: an mbuf. */
enum resource {
    CELLS,
    DESCRIPTORS,
    RESOURCES,
};

#define ALPHA_SHIFT 16
#define MEGABIT UINT64_C(1000000)

/* Probes, markers and echoes that one worker may have queued, outside the buffer. */
#define OAM_RESERVE_FRAMES 512

/* What is known of a port's device. All is 0 for a link in virtual time. */
struct port_device_info {
    uint64_t link_bps;     /* a physical link's speed */
    uint32_t ring_frames;  /* in each of its rings */
    bool ring_holds_peer;  /* a ring in shared memory, which holds the sender when it is full */
    bool drops_pfc;        /* its driver drops the PFC frames that the switch sends */
    uint64_t assumed_bps;  /* stands in for `link_bps` on a link that cannot say */
    uint64_t nominal_bps;  /* what such a link reports all the same; its peer may count by that */
    uint64_t headroom_bps; /* if set, the highest `link_bps` for which headroom has room */
};

/* Limits of one priority group on one rxq, and of that priority's egress queue. */
struct pg_profile {
    uint64_t alpha; /* with ALPHA_SHIFT fractional bits */
    uint64_t queue_alpha;
    uint32_t reserved; /* these four count cells, and as many descriptors */
    uint32_t headroom;
    uint32_t xon;
    uint32_t xon_offset;
};

struct port_profile {
    uint64_t speed_bps; /* 0 if unlimited */
    uint64_t wire_bps;  /* times pauses */
    pace_t pace;
    pace_t wire_pace;
    pace_t
        renew_pace; /* the fastest at which the peer may count a pause, which times its renewal */
    tick_t tx_backlog;    /* the most wire time that the device may hold unsent; 0 for no bound */
    uint32_t ring_frames; /* these two as in struct port_device_info */
    bool ring_holds_peer;
    bool wire_known; /* from the link, from `wire_speed` or in virtual time; else it is assumed */
    bool at_wire_speed; /* the shaper fills the wire */
    uint8_t lossless;   /* masks of priorities */
    uint8_t strict;
    uint32_t needed_headroom_cells;
    uint32_t software_headroom[RESOURCES]; /* for each lossless group, outside the chip's buffer */
    struct pg_profile groups[GROUPS];
    uint64_t link_bps;     /* a physical link's speed, else 0 */
    uint64_t headroom_bps; /* what headroom is sized for: `wire_bps`, if there was room */
    tick_t cable_delay;    /* the longest that its emulated cable holds a frame */
    uint32_t cable_frames; /* the most frames that it can hold */
};

struct buffer_profile {
    uint32_t cell_bytes;
    uint64_t cell_inverse; /* for cells_of */
    uint64_t size_cells;
    uint32_t shared[RESOURCES];
    uint32_t shared_headroom_cells; /* 0 if headroom is private */
    uint64_t descriptors;           /* the most frames that the switch can hold */
    struct port_profile ports[];
};

/* `devices` has an entry for each port, or is null. Free the profile with free(). */
int buffer_profile_make(const struct config *config, const struct port_device_info *devices,
                        struct buffer_profile **profile, struct error *error);

/* Warns of settings that are allowed, for experiments, but can drop lossless frames. */
void buffer_profile_warn(const struct buffer_profile *profile, const struct config *config,
                         const struct notifier *notifier);

/* The part of those warnings that depends on one port's link. */
void buffer_profile_warn_of_link(const struct buffer_profile *profile, const struct config *config,
                                 unsigned port, const struct notifier *notifier);

/* The wire speed to assume for a link that cannot say: the port's shaped speed, or else 10G. */
uint64_t buffer_profile_assumed_bps(const struct port_config *config);

/* The port's shaped speed, or else its link's. */
static inline uint64_t port_bps(const struct port_profile *profile)
{
    return profile->speed_bps ? profile->speed_bps : profile->wire_bps;
}

/* The cells that a frame takes. Exact for any frame under 64 KiB. */
static inline uint64_t cells_by_inverse(uint64_t cell_inverse, uint64_t frame_bytes)
{
    return (frame_bytes * cell_inverse + ((UINT64_C(1) << 32) - cell_inverse)) >> 32;
}

static inline uint16_t cells_of(const struct buffer_profile *profile, uint32_t frame_bytes)
{
    return (uint16_t)cells_by_inverse(profile->cell_inverse, frame_bytes);
}
