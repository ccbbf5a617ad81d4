/* Checks polling gaps against what headroom and the rings can absorb, and reports losses so far. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/net/wire.h"
#include "lib/units.h"
#include "tools/cli/doctor/context.h"

#define SPIN_TIME (300 * TICKS_PER_MS)
/* The default and the limits of the settings, as in lib/config/schema.c. */
#define DEFAULT_STALL (500 * TICKS_PER_US)
#define LONGEST_STALL (100 * TICKS_PER_MS)
#define LARGEST_RING 16384

static void judge_gap(const struct finding_topic *topic, const char *who, tick_t gap,
                      tick_t allowed)
{
    finding(topic, gap > allowed ? FINDING_WARNING : FINDING_OK,
            "%s stalled for up to %s, and headroom allows for %s", who, rough_time(gap).text,
            time_text(allowed).text);
    if (gap > allowed && gap > LONGEST_STALL)
        finding_fix(topic, "isolate the workers' CPUs; no headroom covers so long a stall");
    else if (gap > allowed)
        finding_fix(topic, "isolate the workers' CPUs, or set stall = %s in [switch]",
                    rough_time(gap).text);
}

static tick_t longest_gap_of_a_spin(void)
{
    tick_t last = clock_now(), end = last + SPIN_TIME, longest = 0;

    while (last < end) {
        tick_t now = clock_now();

        longest = max_u64(longest, now - last);
        last = now;
    }
    return longest;
}

static void check_ring(struct doctor_context *doctor, const json_t *port)
{
    const struct finding_topic topic = {doctor, "ring", json_get_text(port, "name")};
    uint64_t ring = json_get_count(port, "ring_packets"), enough = max_u64(ring, 1);
    tick_t frame_time =
        pace_ticks(pace_of(json_get_count(port, "wire_speed_bps")),
                   wire_bytes(mtu_frame_bytes((uint32_t)json_get_count(port, "mtu"))));
    tick_t gap = port_longest_gap(doctor, port), hold = port_ring_hold(port);

    if (!json_get_bool(port, "ring_overflows")) {
        finding(&topic, FINDING_OK, "a full ring holds the peer through any stall");
        return;
    }
    finding(&topic, gap > hold + ring * frame_time ? FINDING_WARNING : FINDING_OK,
            "it lasts %s with the longest frames, and went unread for up to %s",
            rough_time(hold + ring * frame_time).text, rough_time(gap).text);
    while (enough <= LARGEST_RING && hold + enough * frame_time < gap)
        enough *= 2;
    if (enough > LARGEST_RING)
        finding_fix(&topic, "isolate the worker's CPU or slow the link; no ring lasts so long");
    else if (enough > ring)
        finding_fix(&topic, "isolate the worker's CPU, or set ring = %" PRIu64 " in [port %s]",
                    enough, topic.subject);
}

/* Under backpressure, headroom does not depend on stalls. */
static bool any_port_sends_pauses(const struct doctor_context *doctor)
{
    const json_t *port;
    size_t index;

    json_array_foreach (doctor->ports, index, port) {
        if (!doctor_port_has(doctor, json_get_text(port, "name"), "pfc_send", "backpressure"))
            return true;
    }
    return false;
}

void check_stalls(struct doctor_context *doctor)
{
    tick_t allowed = DEFAULT_STALL;
    struct error unused;
    const json_t *row;
    size_t index;

    if (!doctor->ports)
        judge_gap(&(struct finding_topic){doctor, "stalls", "machine"},
                  "a thread that spun for 300ms", longest_gap_of_a_spin(), allowed);
    time_parse(doctor_setting(doctor, "switch", NULL, "stall"), &allowed, &unused);
    json_array_foreach (doctor->workers, index, row) {
        char subject[32];
        const struct finding_topic topic = {doctor, "stalls", subject};
        tick_t gap = json_get_count(row, "longest_gap_ns") * TICKS_PER_NS;

        snprintf(subject, sizeof(subject), "worker %zu", index);
        if (any_port_sends_pauses(doctor))
            judge_gap(&topic, "it has", gap, allowed);
        else
            finding(&topic, FINDING_OK,
                    "it has stalled for up to %s; backpressure needs no headroom for that",
                    rough_time(gap).text);
    }
    json_array_foreach (doctor->ports, index, row)
        check_ring(doctor, row);
}

static void check_headroom(struct doctor_context *doctor)
{
    const json_t *group;
    size_t index;

    json_array_foreach (json_object_get(doctor->buffer, "groups"), index, group) {
        const struct finding_topic topic = {doctor, "headroom", json_get_text(group, "port")};
        uint64_t needed = json_get_count(group, "needed_headroom_bytes");

        if (json_get_count(group, "headroom_bytes") >= needed)
            continue;
        finding(&topic, FINDING_WARNING,
                "priority %" PRIu64 " has %" PRIu64 " bytes, and needs %" PRIu64 " to be lossless",
                json_get_count(group, "priority"), json_get_count(group, "headroom_bytes"), needed);
        finding_fix(&topic, "run 'rocesw set port %s priority %" PRIu64 " headroom=auto'",
                    topic.subject, json_get_count(group, "priority"));
    }
}

static void check_drops(struct doctor_context *doctor)
{
    json_t *drops = doctor_show(doctor, "drops", NULL), *row;
    bool any = false;
    size_t index;

    json_array_foreach (drops, index, row) {
        const struct finding_topic topic = {doctor, "losses", json_get_text(row, "port")};
        bool in_ring = !strcmp(json_get_text(row, "reason"), "device_rx_full");

        if (!in_ring && strcmp(json_get_text(row, "reason"), "headroom") != 0)
            continue;
        any = true;
        finding(&topic, FINDING_FAILED, "%" PRIu64 " frames overran its %s",
                json_get_count(row, "packets"), in_ring ? "receive ring" : "headroom");
        finding_fix(&topic, "mend any stall above, and test the peer with 'rocesw doctor host %s'",
                    topic.subject);
    }
    if (!any)
        finding(&(struct finding_topic){doctor, "losses", "switch"}, FINDING_OK,
                "no frame has overrun a ring or headroom");
    json_decref(drops);
}

/* Reports the switch's warnings about hosts, whose form is "PROBLEM; FIX". */
static void check_hosts(struct doctor_context *doctor)
{
    json_t *warnings = doctor_show(doctor, "warnings", NULL), *row;
    size_t index;

    json_array_foreach (warnings, index, row) {
        const struct finding_topic topic = {doctor, "host", json_get_text(row, "port")};
        const char *meaning = json_get_text(row, "meaning"), *fix = strstr(meaning, "; ");

        finding(&topic, FINDING_WARNING, "priority %" PRIu64 ": %.*s",
                json_get_count(row, "priority"), (int)strcspn(meaning, ";"), meaning);
        if (fix)
            finding_fix(&topic, "%s", fix + strlen("; "));
    }
    json_decref(warnings);
}

void check_losses(struct doctor_context *doctor)
{
    check_headroom(doctor);
    check_drops(doctor);
    check_hosts(doctor);
}
