/* Pause trees and cycles, as sentences. */
#include <stdio.h>
#include <string.h>

#include "tools/cli/why/text.h"
#include "tools/common/json.h"

static bool has_text(const json_t *row, const char *key)
{
    return *json_get_text(row, key);
}

/* By all that is known of it. */
static void say_peer(const json_t *row)
{
    const json_t *peer = json_object_get(row, "peer");

    if (has_text(peer, "switch"))
        say(peer, "{switch} {port}");
    else if (has_text(peer, "name"))
        say(peer, has_text(peer, "address") ? "{name} ({address})" : "{name}");
    else if (has_text(peer, "address"))
        say(peer, "{address}");
    else
        say(peer, has_text(peer, "mac") ? "{mac}" : "its peer");
}

static void say_pauses(const json_t *finding)
{
    const json_t *pause;
    size_t index;

    if (is_set(finding, "pauses"))
        puts("  The pauses that follow from it:");
    json_array_foreach (json_object_get(finding, "pauses"), index, pause) {
        printf("%*s", 4 + 2 * (int)json_get_count(pause, "depth"), "");
        say(pause, "{switch} {port} pauses ");
        say_peer(pause);
        say(pause, ", {percent}% of the time");
        say(pause, is_set(pause, "victim_count")
                       ? "; QPs that it stops on a clear way: {victim_count}\n"
                       : "\n");
    }
}

static void say_tree(const json_t *tree)
{
    const json_t *queue = json_object_get(tree, "queue");
    const char *cause = json_get_text(tree, "cause");

    say(tree, "Priority {priority}: the root is ");
    if (!strcmp(cause, "paused") || !strcmp(cause, "storm")) {
        say_peer(tree);
        say(tree, ", behind {switch} {port}.\n");
        say(queue, !strcmp(cause, "storm")
                       ? "  It holds that port in a pause storm."
                       : "  It had that port paused {paused_percent}% of the time.");
        say(queue, " The queue holds {queued_bytes}, and sends {tx_bps}.\n");
    } else if (queue) {
        say(tree, "the queue of {switch} {port}, towards ");
        say_peer(tree);
        say(queue, ", which holds {queued_bytes}.\n");
        say_cause(queue);
    } else {
        say(tree,
            !strcmp(cause, "forced")
                ? "{switch} {port}, where a command forces a pause: `pause`, or `fault storm`.\n"
                : "{switch} {port}, whose frames no queue holds now.\n");
    }
    say_senders(queue);
    say_pauses(tree);
}

static void say_cycle(const json_t *cycle)
{
    const json_t *link;
    size_t index;

    say(cycle,
        is_set(cycle, "deadlock")
            ? "Priority {priority} is in a deadlock. No queue of this cycle sends:\n"
            : "Priority {priority} has a cycle of pauses, which still moves and may deadlock:\n");
    json_array_foreach (json_object_get(cycle, "links"), index, link) {
        say(link, "    {switch}: frames from {ingress} wait for {port}, which is paused by ");
        say_peer(link);
        putchar('\n');
    }
    say_pauses(cycle);
}

void say_trees(const json_t *found)
{
    const json_t *each;
    size_t index;

    json_array_foreach (json_object_get(found, "cycles"), index, each)
        say_cycle(each);
    json_array_foreach (json_object_get(found, "trees"), index, each)
        say_tree(each);
}
