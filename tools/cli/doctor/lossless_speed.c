/*
 * The highest speed at which each port is lossless, from the measured polling gaps, its ring and
 * its peer's headroom.
 */
#include <inttypes.h>
#include <string.h>

#include "lib/net/pfc.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/cli/doctor/context.h"

#define ANY_SPEED UINT64_C(1600000000000) /* the highest `speed` */
#define SHOWN_DIGITS_BELOW 1000

/* A pause is renewed after a quarter of its time. */
#define PAUSE_SLACK_BYTES ((uint64_t)PFC_MAX_QUANTA * 3 / 4 * PFC_QUANTUM_BYTES)

/* Estimates of the time that a frame takes from the wire to a worker, and another back. */
#define NIC_LATENCY (4 * TICKS_PER_US)
#define KERNEL_LATENCY (100 * TICKS_PER_US)
#define FRAMES_AFTER_XOFF 2
#define CONNECTX_LEAST_BPS UINT64_C(40000000000) /* a slower link gets the headroom of this one */

struct phrase {
    char text[256];
};

struct speed_limit {
    uint64_t bps;
    struct phrase cause, fix;
};

struct port_facts {
    const struct doctor_context *doctor;
    const json_t *row;
    const char *name;
    uint64_t wire_bps, frame_bytes;
    bool physical;
};

/* The speed at which `bytes` last `time`, rounded down to three digits. */
static uint64_t speed_of(uint64_t bytes, tick_t time)
{
    double exact = (double)bytes * 8 * TICKS_PER_S / (double)max_u64(time, 1);
    uint64_t bps = exact < (double)ANY_SPEED ? (uint64_t)exact : ANY_SPEED, unit = 1;

    while (bps / unit >= SHOWN_DIGITS_BELOW)
        unit *= 10;
    return bps / unit * unit;
}

static bool has(const struct port_facts *port, const char *key, const char *value)
{
    return doctor_port_has(port->doctor, port->name, key, value);
}

/* Returns whether `bps` is the new limit, whose cause and fix the caller then writes. */
static bool lower(struct speed_limit *limit, uint64_t bps)
{
    if (bps >= limit->bps)
        return false;
    *limit = (struct speed_limit){.bps = bps};
    return true;
}

static void limit_by_stalls(const struct port_facts *port, struct speed_limit *limit)
{
    tick_t gap = port_longest_gap(port->doctor, port->row), hold = port_ring_hold(port->row);
    uint64_t ring = json_get_count(port->row, "ring_packets");

    if (lower(limit, speed_of(ring * port->frame_bytes, sub_floor(gap, hold)))) {
        APPEND(&limit->cause, "its ring of %" PRIu64 " frames must last a stall of %s", ring,
               rough_time(gap).text);
        APPEND(&limit->fix, "isolate the worker's CPU, raise ring, or run the link at %s or less",
               speed_text(limit->bps).text);
    }
    if (gap > hold && !has(port, "pfc_send", "backpressure") &&
        lower(limit, speed_of(PAUSE_SLACK_BYTES, gap))) {
        APPEND(&limit->cause, "its pauses must outlast a stall of %s", rough_time(gap).text);
        APPEND(&limit->fix, "isolate the worker's CPU, or run the link at %s or less",
               speed_text(limit->bps).text);
    }
}

static struct speed_limit receive_limit(const struct port_facts *port)
{
    struct speed_limit limit = {.bps = ANY_SPEED};
    uint64_t headroom_bps = json_get_count(port->row, "headroom_speed_bps");
    bool overflows = json_get_bool(port->row, "ring_overflows");

    if (has(port, "pfc_send", "off"))
        return (struct speed_limit){
            0, {"it has pfc_send = off"}, {"set pfc_send = frames or backpressure"}};
    if (has(port, "pfc_send", "frames") && json_get_bool(port->row, "drops_pfc"))
        return (struct speed_limit){0, {"its Linux driver drops our pauses"}, {FIX_DROPPED_PFC}};
    if (has(port, "pfc_send", "backpressure") && overflows && !port_ring_hold(port->row))
        return (struct speed_limit){0,
                                    {"under backpressure its full ring drops frames"},
                                    {"set pfc_send = frames, or follow the warnings that the "
                                     "switch logged at its start"}};
    if (overflows)
        limit_by_stalls(port, &limit);
    if (headroom_bps && headroom_bps < port->wire_bps && lower(&limit, headroom_bps)) {
        APPEND(&limit.cause, "its headroom was sized for that speed");
        APPEND(&limit.fix, "restart the switch while the link is up");
    }
    return limit;
}

static tick_t time_setting(const struct port_facts *port, const char *section, const char *name,
                           const char *key)
{
    struct error unused;
    tick_t time = 0;

    time_parse(doctor_setting(port->doctor, section, name, key), &time, &unused);
    return time;
}

/* Returns whether `peer_headroom` gave it. Else it is what Linux's mlx5 keeps for 7 m of cable. */
static bool peer_headroom(const struct port_facts *port, uint64_t link_bps, uint64_t *bytes)
{
    const double bytes_per_gigabit = 301 + 2.16 * 7, mtus = 2.72;
    struct error unused;

    *bytes = (uint64_t)(bytes_per_gigabit * (double)max_u64(link_bps, CONNECTX_LEAST_BPS) / 1e9 +
                        mtus * (double)json_get_count(port->row, "mtu"));
    return !bytes_parse(doctor_setting(port->doctor, "port", port->name, "peer_headroom"), bytes,
                        &unused);
}

/* What still leaves a port once its peer has sent XOFF. */
struct xoff_response {
    tick_t time;
    uint64_t frames;
};

static struct xoff_response xoff_response_of(const struct port_facts *port)
{
    struct xoff_response response = {2 * time_setting(port, "port", port->name, "delay"),
                                     FRAMES_AFTER_XOFF};
    tick_t backlog = json_get_count(port->row, "tx_backlog_ns") * TICKS_PER_NS;

    if (has(port, "pfc_obey", "nic"))
        return response;
    response.time += backlog + (json_get_bool(port->row, "nic") ? NIC_LATENCY : KERNEL_LATENCY);
    if (!backlog)
        response.frames += json_get_count(port->row, "tx_ring_packets");
    return response;
}

/* Limits the link's speed; or, on a link that is faster than that, the shaper's. */
static struct speed_limit send_limit(const struct port_facts *port)
{
    struct speed_limit limit = {.bps = ANY_SPEED};
    struct xoff_response response = xoff_response_of(port);
    uint64_t frame_bytes = response.frames * port->frame_bytes, headroom, least_headroom;
    bool given = peer_headroom(port, port->wire_bps, &headroom);

    if (has(port, "pfc_obey", "off"))
        return (struct speed_limit){0, {"it has pfc_obey = off"}, {"set pfc_obey = software"}};
    /* A virtual link ends in software, whose headroom covers a ring. */
    if (!port->physical && !given)
        return limit;
    limit.bps = speed_of(sub_floor(headroom, frame_bytes), response.time);
    APPEND(&limit.cause,
           "after an XOFF it sends for about %s and %" PRIu64 " frames more, and %s takes %" PRIu64
           " bytes",
           rough_time(response.time).text, response.frames, given ? "its peer" : "a ConnectX",
           headroom);
    if (limit.bps >= port->wire_bps)
        return limit;

    /* After a gap, the shaper makes up the lost time at the link's speed. */
    tick_t gap = min_u64(port_longest_gap(port->doctor, port->row),
                         time_setting(port, "switch", NULL, "stall"));
    peer_headroom(port, 0, &least_headroom);
    uint64_t link_bps = speed_of(sub_floor(least_headroom, frame_bytes), response.time);

    limit.bps = speed_of(sub_floor(headroom, frame_bytes), response.time + gap);
    if (limit.bps)
        APPEND(&limit.cause, "; it also makes up a stall of %s at the link's speed",
               rough_time(gap).text);
    if (link_bps)
        APPEND(&limit.fix, "run the link at %s or less, or set speed = %s; ",
               speed_text(link_bps).text, speed_text(limit.bps).text);
    if (!has(port, "pfc_obey", "nic"))
        APPEND(&limit.fix, "a NIC through DPDK with pfc_obey = nic stops sooner; ");
    APPEND(&limit.fix, "if the peer takes more, set peer_headroom");
    return limit;
}

/* `running` says what runs at `bps`. Returns whether that is above the limit. */
static bool warn_if_above(const struct finding_topic *topic, const struct speed_limit *limit,
                          const char *running, uint64_t bps)
{
    if (bps <= limit->bps)
        return false;
    if (limit->bps)
        finding(topic, FINDING_WARNING, "%s at %s, and it is lossless only up to %s: %s", running,
                speed_text(bps).text, speed_text(limit->bps).text, limit->cause.text);
    else
        finding(topic, FINDING_WARNING, "it is lossless at no speed: %s", limit->cause.text);
    finding_fix(topic, "%s", limit->fix.text);
    finding_count(topic, "lossless_bps", limit->bps);
    return true;
}

static void check_port(struct doctor_context *doctor, const json_t *row, bool lacks_headroom)
{
    uint64_t link_bps = json_get_count(row, "link_speed_bps");
    uint64_t shaped_bps = json_get_count(row, "speed_bps");
    const struct port_facts port = {
        .doctor = doctor,
        .row = row,
        .name = json_get_text(row, "name"),
        .wire_bps = max_u64(link_bps, json_get_count(row, "wire_speed_bps")),
        .frame_bytes = wire_bytes(mtu_frame_bytes((uint32_t)json_get_count(row, "mtu"))),
        .physical = link_bps || json_get_bool(row, "nic"),
    };
    const struct finding_topic topic = {doctor, "speed", port.name};
    const struct speed_limit in = receive_limit(&port), out = send_limit(&port);
    const struct speed_limit *lowest = in.bps < out.bps ? &in : &out;
    bool above = warn_if_above(&topic, &in, "its link runs", port.wire_bps);

    if (warn_if_above(&topic, &out, "it sends", shaped_bps ? shaped_bps : port.wire_bps) || above)
        return;
    if (lacks_headroom) {
        finding(&topic, FINDING_SKIPPED, "it has less headroom than it needs");
        return;
    }
    if (lowest->bps == ANY_SPEED)
        finding(&topic, FINDING_OK, "neither its stalls nor its peer limit its lossless speed");
    else
        finding(&topic, FINDING_OK, "it is lossless up to %s: %s", speed_text(lowest->bps).text,
                lowest->cause.text);
    finding_count(&topic, "lossless_bps", lowest->bps);
}

void check_lossless_speeds(struct doctor_context *doctor)
{
    const json_t *port, *group;
    size_t index, at;

    json_array_foreach (doctor->ports, index, port) {
        bool lossless = false, lacks_headroom = false;

        json_array_foreach (json_object_get(doctor->buffer, "groups"), at, group) {
            if (strcmp(json_get_text(group, "port"), json_get_text(port, "name")) != 0)
                continue;
            lossless |= json_get_bool(group, "lossless");
            lacks_headroom |= json_get_count(group, "headroom_bytes") <
                              json_get_count(group, "needed_headroom_bytes");
        }
        if (lossless && strcmp(json_get_text(port, "link"), "disabled") != 0)
            check_port(doctor, port, lacks_headroom);
    }
}
