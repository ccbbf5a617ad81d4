#include "tools/cli/why/trees.h"

#include <stdlib.h>
#include <string.h>

#include "lib/net/wire.h"
#include "tools/cli/why/text.h"
#include "tools/common/json.h"

enum visit {
    UNVISITED,
    ON_PATH,
    VISITED,
};

/* One port, in the priority that is being followed. */
struct node {
    const json_t *why;
    struct node *peer;     /* the port at the link's other end, if its switch was asked */
    const json_t *pausing; /* its pause of the peer, or null */
    const json_t *queue;   /* its egress queue, if that holds frames back; or null */
    bool is_asked;
    bool is_in_tree;
    enum visit visit;
    struct node *from; /* on the path: the pausing port that it holds up */
};

struct pause_graph {
    struct node *nodes, *end;
    json_int_t priority;
    bool takes_all;
    bool has_asked; /* the tree or cycle that is being listed has such a port */
    json_t *trees, *cycles;
};

static bool same_text(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static struct node *egress_of(const struct pause_graph *graph, const struct node *ingress,
                              const json_t *queue)
{
    for (struct node *node = graph->nodes; node < graph->end; node++)
        if (same_text(node->why, queue, "port") && same_text(node->why, ingress->why, "switch"))
            return node;
    return NULL;
}

/* A port knows its peer's MAC from its PFC frames, or as its only neighbour. */
static void find_peers(struct pause_graph *graph)
{
    for (struct node *node = graph->nodes; node < graph->end; node++) {
        for (struct node *other = graph->nodes; other < graph->end; other++) {
            if (other == node || !same_text(json_object_get(node->why, "peer"), other->why, "mac"))
                continue;
            node->peer = other;
            other->peer = node;
        }
    }
}

/* The port's row for the priority, if that pause ran in the window. */
static const json_t *active_pause(const struct pause_graph *graph, const struct node *node,
                                  const char *direction)
{
    const json_t *pause;
    size_t index;

    json_array_foreach (json_object_get(node->why, direction), index, pause)
        if (json_integer_value(json_object_get(pause, "priority")) == graph->priority &&
            (is_set(pause, "now") || is_set(pause, "percent")))
            return pause;
    return NULL;
}

static bool has_cause(const json_t *queue, const char *cause)
{
    return !strcmp(json_get_text(queue, "cause"), cause);
}

/* The egress port of the nth queue that holds a pausing port's frames; null if that has drained. */
static struct node *nth_egress(const struct pause_graph *graph, const struct node *node, size_t n)
{
    const json_t *queue = json_array_get(json_object_get(node->pausing, "queues"), n);

    return has_cause(queue, "drained") ? NULL : egress_of(graph, node, queue);
}

static size_t queue_count(const struct node *node)
{
    return json_array_size(json_object_get(node->pausing, "queues"));
}

static void choose_priority(struct pause_graph *graph, unsigned priority)
{
    graph->priority = priority;
    for (struct node *node = graph->nodes; node < graph->end; node++) {
        node->pausing = active_pause(graph, node, "pausing");
        node->queue = json_object_get(active_pause(graph, node, "paused"), "queue");
        node->visit = UNVISITED;
    }
    for (struct node *node = graph->nodes; node < graph->end; node++) {
        for (size_t n = 0; n < queue_count(node); n++) {
            struct node *egress = nth_egress(graph, node, n);

            if (egress)
                egress->queue = json_array_get(json_object_get(node->pausing, "queues"), n);
        }
    }
}

/* The pausing port that holds this port's queue back, or null. Backpressure shows as `device`. */
static struct node *downstream_of(const struct node *node)
{
    bool waits_for_peer = has_cause(node->queue, "paused") || has_cause(node->queue, "storm") ||
                          has_cause(node->queue, "device");

    return waits_for_peer && node->peer && node->peer->pausing ? node->peer : NULL;
}

static json_t *port_row(struct pause_graph *graph, const struct node *node)
{
    json_t *row = json_pick(node->why, (const char *const[]){"switch", "port", NULL});
    json_t *peer = json_copy(json_object_get(node->why, "peer"));

    if (node->peer)
        json_object_update_new(
            peer, json_pick(node->peer->why, (const char *const[]){"switch", "port", NULL}));
    json_object_set_new(row, "peer", peer);
    graph->has_asked |= node->is_asked;
    return row;
}

/* NOLINTBEGIN(misc-no-recursion): each port is entered once */
static void add_upstream(struct pause_graph *graph, const struct node *egress, json_int_t depth,
                         json_t *pauses);

static void add_pause(struct pause_graph *graph, struct node *node, json_int_t depth,
                      json_t *pauses)
{
    json_t *row = port_row(graph, node);

    node->is_in_tree = true;
    json_object_set_new(row, "depth", json_integer(depth));
    json_object_set(row, "percent", json_object_get(node->pausing, "percent"));
    json_object_set(row, "victim_count", json_object_get(node->pausing, "victim_count"));
    json_array_append_new(pauses, row);
    if (node->peer && downstream_of(node->peer)) {
        graph->has_asked |= node->peer->is_asked;
        add_upstream(graph, node->peer, depth + 1, pauses);
    }
}

/* Adds the pauses that a port's queue causes, each followed by those that it causes in turn. */
static void add_upstream(struct pause_graph *graph, const struct node *egress, json_int_t depth,
                         json_t *pauses)
{
    for (struct node *node = graph->nodes; node < graph->end; node++)
        for (size_t n = 0; !node->is_in_tree && n < queue_count(node); n++)
            if (nth_egress(graph, node, n) == egress)
                add_pause(graph, node, depth, pauses);
}
/* NOLINTEND(misc-no-recursion) */

static json_t *begin_finding(struct pause_graph *graph)
{
    graph->has_asked = graph->takes_all;
    for (struct node *node = graph->nodes; node < graph->end; node++)
        node->is_in_tree = false;
    return json_pack("{sI s[]}", "priority", graph->priority, "pauses");
}

static void end_finding(const struct pause_graph *graph, json_t *finding, json_t *list)
{
    if (graph->has_asked)
        json_array_append(list, finding);
    json_decref(finding);
}

/* The root is the port's queue; or without `at_queue`, a pause that no queue explains. */
static void add_tree(struct pause_graph *graph, struct node *root, bool at_queue)
{
    json_t *tree = begin_finding(graph), *pauses = json_object_get(tree, "pauses");

    json_object_update_new(tree, port_row(graph, root));
    if (at_queue) {
        json_object_set(tree, "cause", json_object_get(root->queue, "cause"));
        json_object_set(tree, "queue", (json_t *)root->queue);
        add_upstream(graph, root, 0, pauses);
    } else {
        json_object_set_new(tree, "cause",
                            json_string(is_set(root->pausing, "forced") ? "forced" : "unknown"));
        add_pause(graph, root, 0, pauses);
    }
    end_finding(graph, tree, graph->trees);
}

static void find_trees(struct pause_graph *graph)
{
    for (struct node *node = graph->nodes; node < graph->end; node++) {
        bool is_explained = false;

        for (size_t n = 0; n < queue_count(node); n++)
            is_explained |= nth_egress(graph, node, n) != NULL;
        if (node->pausing && (is_set(node->pausing, "forced") || !is_explained))
            add_tree(graph, node, false);
        if (node->queue && !downstream_of(node))
            add_tree(graph, node, true);
    }
}

/* The path leads from the pausing port `first` to `last`, whose queue `first` holds back. */
static void add_cycle(struct pause_graph *graph, struct node *first, struct node *last)
{
    json_t *cycle = begin_finding(graph), *links = json_array();
    bool is_stuck = true;

    for (struct node *node = last, *next = first;; next = node, node = node->from) {
        json_t *row = port_row(graph, next->peer);

        node->is_in_tree = true;
        graph->has_asked |= node->is_asked;
        is_stuck &= !is_set(next->peer->queue, "tx_bps");
        json_object_set(row, "ingress", json_object_get(node->why, "port"));
        json_array_insert_new(links, 0, row);
        if (node == first)
            break;
    }
    for (struct node *node = last; node != first->from; node = node->from)
        add_upstream(graph, node->peer, 0, json_object_get(cycle, "pauses"));
    json_object_set_new(cycle, "deadlock", json_boolean(is_stuck));
    json_object_set_new(cycle, "links", links);
    end_finding(graph, cycle, graph->cycles);
}

/* NOLINTNEXTLINE(misc-no-recursion): each port is entered once */
static void find_cycles(struct pause_graph *graph, struct node *node, struct node *from)
{
    node->visit = ON_PATH;
    node->from = from;
    for (size_t n = 0; n < queue_count(node); n++) {
        const struct node *egress = nth_egress(graph, node, n);
        struct node *next = egress ? downstream_of(egress) : NULL;

        if (next && next->peer == egress && next->visit == ON_PATH)
            add_cycle(graph, next, node);
        else if (next && next->peer == egress && next->visit == UNVISITED)
            find_cycles(graph, next, node);
    }
    node->visit = VISITED;
}

json_t *pause_trees_find(const json_t *ports, const json_t *asked)
{
    const size_t count = json_array_size(ports);
    struct pause_graph graph = {.nodes = calloc(count + 1, sizeof(struct node)),
                                .takes_all = !asked};

    if (!graph.nodes)
        return NULL;
    graph.end = graph.nodes + count;
    graph.trees = json_array();
    graph.cycles = json_array();
    for (size_t i = 0; i < count; i++) {
        graph.nodes[i].why = json_array_get(ports, i);
        for (size_t n = 0; n < json_array_size(asked); n++)
            graph.nodes[i].is_asked |= json_array_get(asked, n) == graph.nodes[i].why;
    }
    find_peers(&graph);
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        choose_priority(&graph, priority);
        find_trees(&graph);
        for (struct node *node = graph.nodes; node < graph.end; node++)
            if (node->visit == UNVISITED)
                find_cycles(&graph, node, NULL);
    }
    free(graph.nodes);
    return json_pack("{so so}", "trees", graph.trees, "cycles", graph.cycles);
}
