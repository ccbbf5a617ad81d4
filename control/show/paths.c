/* `show paths`: each route's next hops, once for each far leaf that is known behind that route. */
#include <inttypes.h>
#include <stdlib.h>

#include "control/show/qp_snapshot.h"
#include "dataplane/stats/paths.h"
#include "dataplane/stats/switch_info.h"

/* A QP that uses a route, or a remote leaf that is probed over it. */
struct route_use {
    const struct route *route;
    struct far_leaf_stats leaf;
    const struct member *member; /* the QP's, or null */
    bool is_reserved;            /* the QP is there for a reservation */
};

static int compare_uses(const void *a, const void *b)
{
    const struct route_use *x = a, *y = b;

    if (x->route != y->route)
        return x->route < y->route ? -1 : 1;
    return compare_u64(x->leaf.id, y->leaf.id);
}

static size_t add_leaves(const struct show_context *show, unsigned worker, struct route_use *uses)
{
    struct far_leaf_stats leaves[MAX_LEAVES];
    size_t leaf_count = far_leaf_stats_read_all(show->sw, worker, leaves), count = 0;

    for (const struct far_leaf_stats *leaf = leaves; leaf < leaves + leaf_count; leaf++) {
        const struct route *route =
            fib_lookup(show->tables->fib, leaf->host.version, leaf->host.bytes);

        if (route)
            uses[count++] = (struct route_use){route, *leaf, NULL, false};
    }
    return count;
}

/* Those of the range at least, sorted; or null if memory ran out. */
static struct route_use *list_uses(const struct show_context *show, struct route_range range,
                                   size_t *count)
{
    const struct sw *sw = show->sw;
    size_t qp_count;
    struct qp_snapshot *qps = qp_snapshot_all(show, &qp_count);
    struct route_use *uses =
        qps ? calloc(qp_count + (size_t)sw_worker_count(sw) * MAX_LEAVES, sizeof(*uses)) : NULL;

    *count = 0;
    for (size_t i = 0; uses && i < qp_count; i++)
        if (qps[i].member && qps[i].route >= range.first && qps[i].route < range.end)
            uses[(*count)++] = (struct route_use){
                qps[i].route, far_leaf_stats_of_host(sw, qps[i].worker, &qps[i].qp.destination),
                qps[i].member, qps[i].qp.reason == PATH_BOOKED || qps[i].qp.reason == PATH_PLANNED};
    for (unsigned worker = 0; uses && worker < sw_worker_count(sw); worker++)
        *count += add_leaves(show, worker, uses + *count);
    free(qps);
    if (uses)
        qsort(uses, *count, sizeof(*uses), compare_uses);
    return uses;
}

/* `hop` is null while the path's gateway has no MAC address. */
static struct path_stats read_path(const struct show_context *show, const struct path *path,
                                   const struct hop *hop, const struct far_leaf_stats *leaf)
{
    if (hop)
        return path_stats_read(show->sw, leaf, hop, show->now);

    bool is_down =
        path->interface != NO_INTERFACE && !interface_is_up(show->tables, path->interface);
    return (struct path_stats){.state = is_down ? "down" : "unresolved"};
}

static json_t *count_if(bool known, uint64_t count)
{
    return known ? json_integer((json_int_t)count) : json_null();
}

static uint64_t percent_of(uint32_t share)
{
    return (share * UINT64_C(100) + SHARE_ONE / 2) / SHARE_ONE;
}

static void put_probes(json_t *row, const struct far_leaf_stats *leaf,
                       const struct path_stats *path)
{
    char id[sizeof("0123456789abcdef")];

    snprintf(id, sizeof(id), "%016" PRIx64, leaf->id);
    put_text(row, "leaf", leaf->id ? id : NULL);
    put(row, "round_trip_ns", count_if(leaf->id, leaf->round_trip / TICKS_PER_NS));
    put(row, "delay_ns", count_if(path->measured, path->delay / TICKS_PER_NS));
    put(row, "last_link_bps", count_if(path->measured, path->last_link_bps));
    put(row, "load_percent", count_if(path->measured, percent_of(path->load)));
    put(row, "loss_percent", count_if(path->probed, percent_of(path->loss)));
    put(row, "paused", path->measured ? json_boolean(path->pausing) : json_null());
}

/* The uses from `first` to `end` have one route and one leaf. */
static void add_rows(const struct show_context *show, const struct route_use *first,
                     const struct route_use *end, json_t *rows)
{
    const struct route *route = first->route;

    for (const struct path *path = route->paths; path < route->paths + route->path_count; path++) {
        const struct hop *hop = fib_hop(show->tables->fib, &path->gateway, path->interface);
        struct path_stats stats = read_path(show, path, hop, &first->leaf);
        json_t *row = add_row(rows);
        uint64_t qps = 0, reserved_qps = 0;

        for (const struct route_use *use = first; use < end; use++) {
            qps += use->member && use->member->hop == hop;
            reserved_qps += use->member && use->member->hop == hop && use->is_reserved;
        }
        put_text(row, "prefix", prefix_text(&route->prefix).text);
        put_text(row, "next_hop", ip_text(&path->gateway).text);
        put_interface(show, row, path->interface);
        put_count(row, "weight", path->extra_weight + 1U);
        put_text(row, "state", stats.state);
        put_count(row, "qps", qps);
        put_probes(row, &first->leaf, &stats);
        put_count(row, "booked_qps", reserved_qps);
        put_count(row, "booked_percent", percent_of(stats.reserved));
    }
}

static json_t *show_paths(const struct show_context *show)
{
    size_t count;
    struct route_range range = next_routes(show);
    struct route_use *uses = list_uses(show, range, &count);

    if (!uses)
        return NULL;

    json_t *rows = json_array();
    const struct route_use *use = uses, *last = uses + count;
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
SHOW_REGISTER(COMMAND_SHOW_PATHS, show_paths);
