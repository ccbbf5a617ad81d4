/* `show paths`: each route's next hops, once for each far leaf that is known behind that route. */
#include <inttypes.h>
#include <stdlib.h>

#include "control/show/qp_snapshot.h"
#include "dataplane/paths/paths.h"

/* A QP on its way by a route, or a leaf that is probed by one. */
struct route_use {
    const struct route *route;
    uint64_t leaf_id; /* 0 if no leaf is known */
    const struct far_leaf *leaf;
    const struct member *member; /* the QP's, or null */
};

static int compare_uses(const void *a, const void *b)
{
    const struct route_use *x = a, *y = b;

    if (x->route != y->route)
        return x->route < y->route ? -1 : 1;
    return (x->leaf_id > y->leaf_id) - (x->leaf_id < y->leaf_id);
}

static size_t add_leaves(const struct show_context *show, const struct far_leaves *leaves,
                         struct route_use *uses)
{
    size_t count = 0;

    for (uint32_t n = 0; n < READ_ONCE(leaves->count); n++) {
        const struct far_leaf *leaf = &leaves->leaves[n];
        struct ip_address host = leaf_host(leaf);
        uint64_t id = READ_ONCE(leaf->id);
        const struct route *route =
            id ? fib_lookup(show->tables->fib, host.version, host.bytes) : NULL;

        if (route)
            uses[count++] = (struct route_use){route, id, leaf, NULL};
    }
    return count;
}

/* Sorted, or null if memory ran out. */
static struct route_use *list_uses(const struct show_context *show, size_t *count)
{
    const struct sw *sw = show->sw;
    size_t qp_count;
    struct qp_snapshot *qps = qp_snapshot_all(show, &qp_count);
    struct route_use *uses =
        qps ? calloc(qp_count + (size_t)sw->worker_count * MAX_LEAVES, sizeof(*uses)) : NULL;

    *count = 0;
    for (size_t i = 0; uses && i < qp_count; i++) {
        const struct far_leaf *leaf =
            far_leaves_lookup(&sw->workers[qps[i].worker].paths->leaves, &qps[i].qp.destination);

        if (qps[i].member)
            uses[(*count)++] = (struct route_use){qps[i].route, leaf ? READ_ONCE(leaf->id) : 0,
                                                  leaf, qps[i].member};
    }
    for (unsigned worker = 0; uses && worker < sw->worker_count; worker++)
        *count += add_leaves(show, &sw->workers[worker].paths->leaves, uses + *count);
    free(qps);
    if (uses)
        qsort(uses, *count, sizeof(*uses), compare_uses);
    return uses;
}

static const char *state_of(const struct tables *tables, const struct path *path,
                            const struct hop *hop, const struct far_leaf *leaf)
{
    static const char *const names[] = {[PATH_STATE_UP] = "up",
                                        [PATH_STATE_DRAINED] = "drained",
                                        [PATH_STATE_DEAD] = "dead",
                                        [PATH_STATE_DOWN] = "down"};

    if (hop)
        return names[path_state_of(tables, leaf, hop)];
    return path->interface != NO_INTERFACE && !interface_is_up(tables, path->interface)
               ? "down"
               : "unresolved";
}

static json_t *count_if(bool known, uint64_t count)
{
    return known ? json_integer((json_int_t)count) : json_null();
}

static void put_probes(const struct show_context *show, json_t *row, const struct route_use *use,
                       const struct hop *hop)
{
    static const struct far_path unknown;
    const struct far_leaf *leaf = use->leaf_id ? use->leaf : NULL;
    const struct far_path *far = hop ? leaf_path(leaf, hop->id) : NULL;
    bool measured = far && READ_ONCE(far->measured);
    char id[sizeof("0123456789abcdef")];

    if (!far)
        far = &unknown;
    snprintf(id, sizeof(id), "%016" PRIx64, use->leaf_id);
    put_text(row, "leaf", leaf ? id : NULL);
    put(row, "round_trip_ns",
        count_if(leaf, leaf ? READ_ONCE(leaf->round_trip) / TICKS_PER_NS : 0));
    put(row, "delay_ns",
        count_if(measured, measured ? leaf_delay(leaf, far, show->now) / TICKS_PER_NS : 0));
    put(row, "last_link_bps", count_if(measured, READ_ONCE(far->last_link_bps)));
    put(row, "load_percent",
        count_if(measured, (READ_ONCE(far->load) * 100 + SHARE_ONE / 2) / SHARE_ONE));
    put(row, "loss_percent",
        count_if(far != &unknown, (READ_ONCE(far->loss) * 100 + SHARE_ONE / 2) / SHARE_ONE));
    put(row, "paused", measured ? json_boolean(READ_ONCE(far->pausing)) : json_null());
}

/* The uses from `first` to `end` have one route and one leaf. */
static void add_rows(const struct show_context *show, const struct route_use *first,
                     const struct route_use *end, json_t *rows)
{
    const struct route *route = first->route;

    for (const struct path *path = route->paths; path < route->paths + route->path_count; path++) {
        const struct hop *hop = fib_hop(show->tables->fib, &path->gateway, path->interface);
        json_t *row = add_row(rows);
        uint64_t qps = 0;

        for (const struct route_use *use = first; use < end; use++)
            qps += use->member && use->member->hop == hop;
        put_text(row, "prefix", prefix_text(&route->prefix).text);
        put_text(row, "next_hop", ip_text(&path->gateway).text);
        put_interface(show, row, path->interface);
        put_count(row, "weight", path->extra_weight + 1U);
        put_text(row, "state", state_of(show->tables, path, hop, first->leaf));
        put_count(row, "qps", qps);
        put_probes(show, row, first, hop);
    }
}

json_t *show_paths(const struct show_context *show)
{
    size_t count;
    struct route_use *uses = list_uses(show, &count);

    if (!uses)
        return NULL;

    json_t *rows = json_array();
    const struct route_use *use = uses, *last = uses + count;
    struct route_range range = next_routes(show);
    while (use < last && use->route < range.first)
        use++;
    for (const struct route *route = range.first; route < range.end; route++) {
        const struct route_use unused = {.route = route};
        bool listed = route->kind == ROUTE_GATEWAY;

        if (listed && (use == last || use->route != route))
            add_rows(show, &unused, &unused + 1, rows);
        while (use < last && use->route == route) {
            const struct route_use *first = use;

            while (use < last && !compare_uses(first, use))
                use++;
            if (listed)
                add_rows(show, first, use, rows);
        }
    }
    free(uses);
    return rows;
}
