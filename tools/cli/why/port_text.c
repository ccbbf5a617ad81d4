/* One port's findings, as sentences. */
#include <stdlib.h>
#include <string.h>

#include "lib/config/ini.h"
#include "lib/text.h"
#include "tools/cli/why/text.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"

#define MOST_SENDERS 8
#define CROWDED_SHARE 0.75 /* of the pool */

bool is_set(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);

    return json_is_true(value) || json_number_value(value) > 0 || json_array_size(value);
}

void say(const json_t *row, const char *text)
{
    for (const char *open; (open = strchr(text, '{')); text = strchr(open, '}') + 1) {
        struct ini_name key = {""};

        printf("%.*s", (int)(open - text), text);
        APPEND(&key, "%.*s", (int)strcspn(open + 1, "}"), open + 1);

        json_t *value = json_object_get(row, key.text);
        char *shown = cell_text(key.text, value);
        if (json_is_real(value))
            printf(json_real_value(value) < 10 ? "%.2g" : "%.0f", json_real_value(value));
        else if (shown)
            fputs(shown, stdout);
        free(shown);
    }
    fputs(text, stdout);
}

static void say_qps(const json_t *qps, double count)
{
    const json_t *qp;
    size_t index;

    json_array_foreach (qps, index, qp) {
        say(qp, "    {source} > {destination} QP {qp}, from {ingress} to {port}: ");
        say(qp, is_set(qp, "rate_bps") ? "{rate_bps}\n" : "silent now, after {sent_bytes}\n");
    }
    if (count > (double)index)
        printf("    and %.0f more\n", count - (double)index);
}

void say_senders(const json_t *queue)
{
    const json_t *senders = json_object_get(queue, "senders");
    size_t count = json_array_size(senders);

    for (size_t n = 0; n < count && n < MOST_SENDERS; n++) {
        const json_t *sender = json_array_get(senders, n);

        fputs(!n ? "  It is fed by " : n + 1 < count ? ", " : " and ", stdout);
        say(sender, is_set(sender, "rate_bps") ? "{port} at {rate_bps}" : "{port} (silent now)");
    }
    if (count > MOST_SENDERS)
        printf(" and %zu more", count - MOST_SENDERS);
    if (count)
        puts(".");
    if (is_set(queue, "qps"))
        puts("  The QPs most responsible:");
    say_qps(json_object_get(queue, "qps"), json_get_number(queue, "qp_count"));
}

void say_cause(const json_t *queue)
{
    static const char *const causes[][2] = {
        {"blocked", "{port} is blocked; `unblock {port}` lets it send."},
        {"storm", "{port}'s peer holds it in a pause storm. The cause is downstream."},
        {"paused", "{port}'s peer had it paused {paused_percent}% of the time. The cause is "
                   "downstream."},
        {"other_priorities", "Other priorities fill {port}'s {speed_bps}, and leave it {tx_bps}."},
        {"oversubscribed",
         "{port} is oversubscribed: it sends {tx_bps}, on a link of {speed_bps}."},
        {"device", "{port} sends only {tx_bps}: its device, or its worker, takes no more."},
    };

    for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
        if (!strcmp(json_get_text(queue, "cause"), causes[i][0])) {
            fputs("  ", stdout);
            say(queue, causes[i][1]);
            putchar('\n');
        }
    }
}

static void say_queue(const json_t *queue)
{
    if (!strcmp(json_get_text(queue, "cause"), "drained"))
        say(queue, "  Its QPs lead to the queue of {port}, which reached {peak_bytes} and now "
                   "holds {queued_bytes}.\n");
    else if (is_set(queue, "traced"))
        say(queue, "  Its frames wait in the queue of {port}, which holds {queued_bytes}.\n");
    else
        say(queue, "  No QP shows where its frames go; they may be in the queue of {port}, which "
                   "holds {queued_bytes}.\n");
    say_cause(queue);
    say_senders(queue);
}

static void say_when(const json_t *why, const json_t *pause, const char *now, const char *before)
{
    say(why, json_object_get(why, "switch") ? "{switch} {port} " : "{port} ");
    say(pause, is_set(pause, "now") ? now : before);
    say(pause, " on priority {priority}");
    if (!is_set(pause, "now"))
        say(pause, " until {ended_ns} ago");
    if (is_set(pause, "percent")) {
        say(pause, ", for {percent}%");
        say(why, " of the last {window_ns}");
    }
    puts(".");
}

static void say_pausing(const json_t *why, const json_t *pause)
{
    const json_t *group = json_object_get(pause, "group"), *queue;
    size_t index;

    say_when(why, pause, "is pausing its peer", "was pausing its peer");
    if (is_set(pause, "forced"))
        puts("  A command forces this pause: `pause`, or `fault storm`.");
    if (is_set(pause, "driver_drops_pfc"))
        puts("  The peer is not paused: this port's Linux driver drops our PFC frames.");
    if (is_set(pause, "lapses"))
        say(pause, "  Pauses that ran out here before they were renewed, and let the peer send: "
                   "{lapses}.\n");
    say(group, "  It holds {shared_used_bytes} of the shared buffer");
    if (json_is_integer(json_object_get(group, "shared_limit_bytes")))
        say(group, " against a limit of {shared_limit_bytes}");
    say(group, ", and {headroom_used_bytes} of headroom.\n");
    if (json_get_number(why, "pool_used_bytes") >
        CROWDED_SHARE * json_get_number(why, "pool_bytes"))
        say(why, "  The shared buffer is nearly full: {pool_used_bytes} of {pool_bytes}.\n");
    if (is_set(why, "faulted_packets"))
        say(why, "  Injected faults hold {faulted_packets} frames in the buffer: `show faults`.\n");
    json_array_foreach (json_object_get(pause, "queues"), index, queue)
        say_queue(queue);
    if (is_set(pause, "more_queues"))
        say(pause, "  Shorter queues that hold its frames too: {more_queues}.\n");
    if (!index && !is_set(pause, "forced"))
        puts(is_set(group, "held_packets")
                 ? "  No queue holds them for long. Frames also wait for neighbours, and while "
                   "their QP moves."
                 : "  No queue holds its frames now.");
    if (is_set(pause, "victims"))
        puts("  The pause also stops these QPs, whose own way is clear:");
    say_qps(json_object_get(pause, "victims"), json_get_number(pause, "victim_count"));
}

static void say_paused(const json_t *why, const json_t *pause)
{
    const json_t *queue = json_object_get(pause, "queue");

    say_when(why, pause, "is paused by its peer", "was paused by its peer");
    if (!json_object_get(why, "switch"))
        puts("  The cause is downstream: ask the switch or host at the other end of the link.");
    if (!strcmp(json_get_text(queue, "cause"), "storm"))
        puts("  The watchdog has found a pause storm.");
    say(queue, "  Its queue holds {queued_bytes}.\n");
    say_senders(queue);
}

void say_port(const json_t *why)
{
    const json_t *pause;
    size_t index;

    json_array_foreach (json_object_get(why, "pausing"), index, pause)
        say_pausing(why, pause);
    if (!index) {
        say(why, json_object_get(why, "switch") ? "{switch} " : "");
        say(why, "{port} is not pausing its peer, and has not in the last {lately_ns}.\n");
        if (strcmp(json_get_text(why, "link"), "up"))
            say(why, "  Its link is {link}.\n");
        if (!is_set(why, "lossless"))
            puts("  It has no lossless priority, so it drops rather than pauses.");
        else if (!is_set(why, "sends_pfc"))
            puts("  It has pfc_send = off, so it never does.");
    }
    json_array_foreach (json_object_get(why, "paused"), index, pause)
        say_paused(why, pause);
    if (!index)
        puts("Its peer is not pausing it.");
}
