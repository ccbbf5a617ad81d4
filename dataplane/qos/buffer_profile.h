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

/* What is known of a port's device. Both are 0 for a link in virtual time. */
struct port_device_info {
    uint64_t link_bps;    /* a physical NIC's speed */
    uint32_t ring_frames; /* in each of its rings */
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
    uint64_t wire_bps;
    pace_t pace;
    pace_t wire_pace;
    uint8_t lossless; /* masks of priorities */
    uint8_t strict;
    uint32_t needed_headroom_cells;
    uint32_t software_headroom[RESOURCES]; /* for each lossless group, outside the chip's buffer */
    struct pg_profile groups[GROUPS];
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
