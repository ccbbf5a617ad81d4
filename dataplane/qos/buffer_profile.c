#include "dataplane/qos/buffer_profile.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "dataplane/frame.h"
#include "lib/net/pfc.h"
#include "lib/units.h"

#define GIGABIT UINT64_C(1000000000)
#define NOMINAL_BPS (10 * GIGABIT) /* what virtual devices report */
#define MEBIBYTE (UINT64_C(1) << 20)
#define AUTO_SHARED_BYTES (8 * MEBIBYTE)
#define AUTO_SHARED_BYTES_PER_PORT MEBIBYTE
#define AUTO_DESCRIPTORS 16384
#define AUTO_BYTES_PER_DESCRIPTOR 1024 /* RoCE's data frames are longer, so cells run out first */
#define MAX_DESCRIPTORS (UINT64_C(1) << 28)
#define FLOOD_ALPHA 1.0
#define AUTO_TX_BACKLOG (20 * TICKS_PER_US)
#define OBEYING_TX_BACKLOG (2 * TICKS_PER_US) /* where software obeys PFC */
#define OBEYING_TX_BACKLOG_BYTES 6144         /* if these last longer */

/*
 * The shaper stays this share below a physical link. Their clocks may each be 100 ppm off, and a
 * faster shaper would build a queue in the device.
 */
#define LINK_MARGIN_DIVISOR 1000

/* The bytes that a peer may still send after XOFF reaches it, by SONiC's table. */
static uint64_t standard_response_bytes(uint64_t wire_bps)
{
    static const struct {
        uint64_t gigabits, quanta;
    } limits[] = {{1, 2},    {10, 67},   {25, 80},   {40, 118},
                  {50, 147}, {100, 394}, {200, 453}, {400, 905}};
    size_t i = 0;

    while (i + 1 < ARRAY_SIZE(limits) && wire_bps > limits[i].gigabits * GIGABIT)
        i++;
    return limits[i].quanta * PFC_QUANTUM_BYTES;
}

/* The most cells that so many bytes on the wire can take: the worst frame just starts a cell. */
static uint64_t worst_cells(const struct buffer_profile *profile, uint64_t bytes,
                            uint32_t longest_frame)
{
    uint64_t worst = 0;

    for (uint32_t length = 1; length <= longest_frame; length += profile->cell_bytes)
        worst = max_u64(worst, div_round_up(bytes * cells_of(profile, length), wire_bytes(length)));
    return worst;
}

static uint32_t clamp32(uint64_t value)
{
    return (uint32_t)min_u64(value, INT32_MAX);
}

static bool has_own_speed(const struct port_config *config)
{
    return config->speed_bps != SETTING_AUTO && config->speed_bps != SETTING_NONE;
}

uint64_t buffer_profile_assumed_bps(const struct port_config *config)
{
    return has_own_speed(config) ? config->speed_bps : NOMINAL_BPS;
}

static void profile_wire(struct port_profile *port, const struct port_config *config,
                         const struct port_device_info *device)
{
    bool is_given = config->wire_speed_bps != SETTING_AUTO;

    port->link_bps = device->link_bps;
    port->wire_known = is_given || device->link_bps || !device->assumed_bps;
    port->wire_bps = is_given              ? config->wire_speed_bps
                     : device->link_bps    ? device->link_bps
                     : device->assumed_bps ? device->assumed_bps
                                           : buffer_profile_assumed_bps(config);
    port->headroom_bps = is_given || !device->headroom_bps
                             ? port->wire_bps
                             : min_u64(port->wire_bps, device->headroom_bps);
    port->wire_pace = pace_of(port->wire_bps);
    port->renew_pace = pace_of(max_u64(port->wire_bps, port->wire_known ? 0 : device->nominal_bps));
}

static void profile_shaper(struct port_profile *port, const struct port_config *config)
{
    uint64_t full_bps =
        port->wire_bps - (port->link_bps ? port->wire_bps / LINK_MARGIN_DIVISOR : 0);

    if (config->speed_bps == SETTING_AUTO)
        port->speed_bps = port->wire_known ? full_bps : NOMINAL_BPS;
    else
        port->speed_bps = port->link_bps ? min_u64(config->speed_bps, full_bps) : config->speed_bps;
    port->at_wire_speed = port->speed_bps == full_bps;
    port->pace = pace_of(port->speed_bps);
}

static void profile_rings(struct port_profile *port, const struct port_config *config,
                          const struct port_device_info *device)
{
    port->ring_frames = device->ring_frames;
    port->ring_holds_peer = device->ring_holds_peer;
    if (config->tx_backlog != SETTING_AUTO)
        port->tx_backlog = config->tx_backlog;
    else if (!port->ring_frames || !port->wire_known || port->ring_holds_peer)
        port->tx_backlog = 0;
    else if (config->pfc_obey != PFC_OBEY_SOFTWARE)
        port->tx_backlog = AUTO_TX_BACKLOG;
    else
        port->tx_backlog =
            max_u64(OBEYING_TX_BACKLOG, pace_ticks(port->wire_pace, OBEYING_TX_BACKLOG_BYTES));
}

/* An emulated cable holds the shortest frames at the port's speed, and what a stall lets build up.
 */
static void profile_cable(struct port_profile *port, const struct port_config *config, tick_t stall)
{
    uint64_t bps = port->speed_bps ? port->speed_bps : port->headroom_bps;

    port->cable_delay = config->emulate_delay + config->emulate_jitter;
    if (port_emulates_cable(config))
        port->cable_frames =
            clamp32(2 * (uint64_t)BURST +
                    div_round_up(bytes_in(port->cable_delay + stall, bps), wire_bytes(0)));
}

static void profile_headroom(const struct buffer_profile *profile, struct port_profile *port,
                             const struct port_config *config, tick_t stall)
{
    uint32_t longest = mtu_frame_bytes((uint32_t)config->mtu);
    uint64_t longest_cells = cells_of(profile, longest);
    uint64_t response = config->peer_response == SETTING_AUTO
                            ? standard_response_bytes(port->headroom_bps)
                            : bytes_in(config->peer_response, port->headroom_bps);

    /*
     * XOFF waits for our frame in progress and an earlier PFC frame, takes its own time, and
     * crosses the cable. The peer reacts and finishes its frame, which crosses the cable too.
     * The frame that caused the XOFF is in headroom as well.
     */
    uint64_t in_flight = 2 * ((uint64_t)wire_bytes(longest) + wire_bytes(PFC_FRAME_BYTES)) +
                         bytes_in(2 * (config->delay + port->cable_delay), port->headroom_bps) +
                         response;
    port->needed_headroom_cells = clamp32(worst_cells(profile, in_flight, longest) + longest_cells);

    /* Our receive ring and the peer's transmit ring; or, if we stop reading, one burst. */
    bool stops_reading = config->pfc_send == PFC_SEND_BACKPRESSURE;
    uint64_t frames = stops_reading ? BURST : 2 * (uint64_t)port->ring_frames;
    uint64_t stalled = stops_reading ? 0 : bytes_in(stall, port->headroom_bps);
    port->software_headroom[CELLS] =
        clamp32(frames * longest_cells + worst_cells(profile, stalled, longest));
    port->software_headroom[DESCRIPTORS] = clamp32(frames + div_round_up(stalled, wire_bytes(0)));
}

static uint64_t fixed_alpha(double alpha)
{
    return (uint64_t)llround(ldexp(alpha, ALPHA_SHIFT));
}

static void profile_groups(const struct buffer_profile *profile, struct port_profile *port,
                           const struct port_config *config)
{
    uint64_t cell = profile->cell_bytes;
    uint64_t longest_cells = cells_of(profile, mtu_frame_bytes((uint32_t)config->mtu));

    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const struct priority_config *given = &config->priorities[priority];
        struct pg_profile *group = &port->groups[priority];

        group->alpha = fixed_alpha(given->alpha);
        group->queue_alpha = fixed_alpha(given->queue_alpha);
        group->reserved = clamp32(div_round_up(given->reserved_bytes, cell * config->rx_queues));
        port->strict |= (uint8_t)(given->strict << priority);
        if (!given->lossless)
            continue;
        port->lossless |= (uint8_t)(1U << priority);
        group->headroom = given->headroom_bytes == SETTING_AUTO
                              ? port->needed_headroom_cells
                              : clamp32(div_round_up(given->headroom_bytes, cell));
        group->xon = clamp32(given->xon_bytes / cell);
        group->xon_offset = clamp32(given->xon_offset_bytes == SETTING_AUTO
                                        ? 2 * longest_cells
                                        : div_round_up(given->xon_offset_bytes, cell));
    }
    port->groups[FLOOD_GROUP].alpha = fixed_alpha(FLOOD_ALPHA);
}

/* The buffer that the ports reserve, outside the shared pool. */
struct buffer_demand {
    uint64_t reserved_cells;
    uint64_t headroom_cells;
    uint64_t descriptors;
    uint64_t longest_frame_cells;
};

static struct buffer_demand add_up_demand(const struct buffer_profile *profile,
                                          const struct config *config)
{
    struct buffer_demand demand = {0};

    for (unsigned i = 0; i < config->port_count; i++) {
        const struct port_profile *port = &profile->ports[i];
        uint64_t queues = config->ports[i].rx_queues;

        demand.descriptors += port->cable_frames;
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            const struct pg_profile *group = &port->groups[priority];

            demand.reserved_cells += queues * group->reserved;
            demand.headroom_cells += group->headroom;
            demand.descriptors += queues * ((uint64_t)group->reserved + group->headroom);
            if (port->lossless >> priority & 1)
                demand.descriptors += queues * port->software_headroom[DESCRIPTORS];
        }
        demand.longest_frame_cells =
            max_u64(demand.longest_frame_cells,
                    cells_of(profile, mtu_frame_bytes((uint32_t)config->ports[i].mtu)));
    }
    return demand;
}

static int profile_pool(struct buffer_profile *profile, const struct config *config,
                        struct error *error)
{
    struct buffer_demand demand = add_up_demand(profile, config);
    uint64_t cell = profile->cell_bytes;

    profile->shared_headroom_cells =
        clamp32(div_round_up(config->buffer.shared_headroom_bytes, cell));
    if (profile->shared_headroom_cells)
        demand.headroom_cells = profile->shared_headroom_cells;

    uint64_t claimed = demand.reserved_cells + demand.headroom_cells;
    uint64_t auto_bytes =
        max_u64(AUTO_SHARED_BYTES, config->port_count * AUTO_SHARED_BYTES_PER_PORT);
    profile->size_cells = config->buffer.size_bytes == SETTING_AUTO
                              ? claimed + auto_bytes / cell
                              : config->buffer.size_bytes / cell;
    if (profile->size_cells < claimed + demand.longest_frame_cells)
        return config_blame(config, "buffer", "size", error,
                            "a buffer of %" PRIu64 " bytes is too small: reservations take %" PRIu64
                            " and headroom %" PRIu64 ", so it needs at least %" PRIu64,
                            config->buffer.size_bytes, demand.reserved_cells * cell,
                            demand.headroom_cells * cell,
                            (claimed + demand.longest_frame_cells) * cell);

    uint64_t shared = profile->size_cells - claimed;
    uint64_t descriptors = config->buffer.descriptors;
    if (descriptors == SETTING_AUTO)
        descriptors = max_u64(AUTO_DESCRIPTORS, shared * cell / AUTO_BYTES_PER_DESCRIPTOR);
    profile->shared[CELLS] = clamp32(shared);
    profile->shared[DESCRIPTORS] = clamp32(min_u64(descriptors, shared));

    /* A worker sees the others' use a burst late, and each frame of that may be flooded. */
    uint64_t overshoot = (uint64_t)(config->worker_count - 1) * BURST * config->port_count;
    profile->descriptors = profile->shared[DESCRIPTORS] + demand.descriptors + overshoot +
                           (uint64_t)config->worker_count * OAM_RESERVE_FRAMES;
    if (profile->descriptors > MAX_DESCRIPTORS)
        return config_blame(config, "switch", "stall", error,
                            "the buffer and its headroom need %" PRIu64
                            " descriptors, and the limit is %" PRIu64
                            "; lower stall, or the ports' speed, delay or headroom",
                            profile->descriptors, MAX_DESCRIPTORS);
    return 0;
}

int buffer_profile_make(const struct config *config, const struct port_device_info *devices,
                        struct buffer_profile **profile, struct error *error)
{
    struct buffer_profile *made =
        calloc(1, sizeof(*made) + config->port_count * sizeof(made->ports[0]));

    if (!made)
        return error_no_memory(error);
    made->cell_bytes = (uint32_t)config->buffer.cell_bytes;
    made->cell_inverse = div_round_up(UINT64_C(1) << 32, made->cell_bytes);
    for (unsigned i = 0; i < config->port_count; i++) {
        struct port_device_info known = devices ? devices[i] : (struct port_device_info){0};

        profile_wire(&made->ports[i], &config->ports[i], &known);
        profile_shaper(&made->ports[i], &config->ports[i]);
        profile_rings(&made->ports[i], &config->ports[i], &known);
        profile_cable(&made->ports[i], &config->ports[i], config->stall);
        profile_headroom(made, &made->ports[i], &config->ports[i], config->stall);
        profile_groups(made, &made->ports[i], &config->ports[i]);
    }

    int result = profile_pool(made, config, error);
    if (result)
        free(made);
    else
        *profile = made;
    return result;
}

void buffer_profile_warn_of_link(const struct buffer_profile *profile, const struct config *config,
                                 unsigned port, const struct notifier *notifier)
{
    const struct port_profile *planned = &profile->ports[port];
    const struct port_config *given = &config->ports[port];
    uint64_t cell = profile->cell_bytes;

    if (planned->link_bps && planned->link_bps != planned->wire_bps)
        notify(
            notifier,
            "port %s has wire_speed = %s, so pauses are timed for that and not for its link's %s",
            given->name, speed_text(planned->wire_bps).text, speed_text(planned->link_bps).text);
    if (planned->link_bps && has_own_speed(given) && given->speed_bps > planned->wire_bps)
        notify(notifier, "port %s has speed = %s, and is held to its link's %s", given->name,
               speed_text(given->speed_bps).text, speed_text(planned->wire_bps).text);
    FOR_EACH_BIT (priority, planned->lossless)
        if (planned->groups[priority].headroom < planned->needed_headroom_cells)
            notify(notifier,
                   "port %s priority %u has %" PRIu64 " bytes of headroom and needs %" PRIu64
                   " to be lossless",
                   given->name, (unsigned)priority, planned->groups[priority].headroom * cell,
                   planned->needed_headroom_cells * cell);
}

void buffer_profile_warn(const struct buffer_profile *profile, const struct config *config,
                         const struct notifier *notifier)
{
    uint64_t cell = profile->cell_bytes;
    uint64_t most_needed = 0;

    for (unsigned i = 0; i < config->port_count; i++) {
        const struct port_profile *port = &profile->ports[i];
        const struct port_config *given = &config->ports[i];

        if (port->lossless && given->pfc_send == PFC_SEND_OFF)
            notify(notifier, "port %s has pfc_send = off, so its lossless priorities can drop",
                   given->name);
        if (port->lossless && given->pfc_send != PFC_SEND_BACKPRESSURE &&
            given->emulate_jitter > pfc_duration(port->wire_pace, PFC_MAX_QUANTA / 2))
            notify(notifier,
                   "port %s has an emulate_jitter of over half a pause (%s), so its pauses can run "
                   "out, and its lossless priorities drop",
                   given->name, time_text(pfc_duration(port->wire_pace, PFC_MAX_QUANTA)).text);
        buffer_profile_warn_of_link(profile, config, i, notifier);
        if (port->lossless)
            most_needed = max_u64(most_needed, port->needed_headroom_cells);
    }
    if (profile->shared_headroom_cells && profile->shared_headroom_cells < most_needed)
        notify(notifier,
               "shared_headroom is %" PRIu64 " bytes, and one paused priority alone needs %" PRIu64,
               profile->shared_headroom_cells * cell, most_needed * cell);
}
