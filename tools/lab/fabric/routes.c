#include "tools/lab/fabric/routes.h"

#include <errno.h>
#include <stdlib.h>

#include "dataplane/portset.h"

#define UNREACHABLE UINT16_MAX

static struct path_quality extend(const struct routes *routes, struct path_quality path,
                                  uint32_t end)
{
    const struct fabric_link *link = &routes->fabric->links[end / 2];

    return (struct path_quality){path.round_trip + 2 * link->delay +
                                     pace_ticks(pace_of(link->speed_bps), routes->frame_bytes),
                                 min_u64(path.speed_bps, link->speed_bps)};
}

/* A breadth-first search from one leaf. `best`, by switch, may be null. */
static void search(struct routes *routes, uint32_t leaf, struct path_quality *best)
{
    const struct fabric *fabric = routes->fabric;
    uint16_t *hops = &routes->hops[(size_t)leaf * fabric->switch_count];
    uint16_t queue[FABRIC_MAX_SWITCHES];
    uint32_t count = 1;

    memset(hops, 0xff, fabric->switch_count * sizeof(*hops));
    hops[leaf] = 0;
    queue[0] = (uint16_t)leaf;
    for (uint32_t i = 0; i < count; i++) {
        const struct fabric_node *node = &fabric->nodes[fabric->switches[queue[i]]];

        for (const uint32_t *end = node->ends; end < node->ends + node->port_count; end++) {
            const struct fabric_node *peer = fabric_node_at(fabric, *end ^ 1);

            if (peer->role == ROLE_HOST || routes->failures[*end / 2] ||
                hops[peer->index] <= hops[node->index])
                continue;
            if (hops[peer->index] == UNREACHABLE)
                queue[count++] = (uint16_t)peer->index;
            hops[peer->index] = hops[node->index] + 1;
            if (!best)
                continue;

            struct path_quality via = extend(routes, best[node->index], *end);
            best[peer->index].round_trip = min_u64(best[peer->index].round_trip, via.round_trip);
            best[peer->index].speed_bps = max_u64(best[peer->index].speed_bps, via.speed_bps);
        }
    }
}

static tick_t bound_round_trip(const struct routes *routes)
{
    const struct fabric *fabric = routes->fabric;
    uint64_t most_hops = 0;
    tick_t slowest = 0;

    for (size_t i = 0; i < (size_t)fabric->leaf_count * fabric->switch_count; i++)
        most_hops = max_u64(most_hops, routes->hops[i]);
    for (uint32_t link = 0; link < fabric->link_count; link++)
        slowest = max_u64(slowest, extend(routes, (struct path_quality){0}, 2 * link).round_trip);
    return (most_hops + 2) * slowest;
}

int routes_init(struct routes *routes, const struct fabric *fabric, uint32_t frame_bytes,
                struct error *error)
{
    size_t leaves = fabric->leaf_count;
    struct path_quality *best = calloc(fabric->switch_count, sizeof(*best));

    *routes = (struct routes){
        .fabric = fabric,
        .frame_bytes = frame_bytes,
        .failures = calloc(fabric->link_count, sizeof(*routes->failures)),
        .hops = calloc(leaves * fabric->switch_count, sizeof(*routes->hops)),
        .qualities = calloc(leaves * leaves, sizeof(*routes->qualities)),
    };
    if (!best || !routes->failures || !routes->hops || !routes->qualities) {
        free(best);
        return error_no_memory(error);
    }
    for (uint32_t leaf = 0; leaf < leaves; leaf++) {
        for (uint32_t i = 0; i < fabric->switch_count; i++)
            best[i] = (struct path_quality){TICK_NEVER, 0};
        best[leaf] = (struct path_quality){0, UINT64_MAX};
        search(routes, leaf, best);
        memcpy(&routes->qualities[leaf * leaves], best, leaves * sizeof(*best));
    }
    free(best);
    routes->longest_round_trip = bound_round_trip(routes);
    return 0;
}

void routes_release(struct routes *routes)
{
    free(routes->failures);
    free(routes->hops);
    free(routes->qualities);
}

void routes_update(struct routes *routes)
{
    for (uint32_t leaf = 0; leaf < routes->fabric->leaf_count; leaf++)
        search(routes, leaf, NULL);
}

struct path_quality routes_quality(const struct routes *routes, uint32_t source,
                                   uint32_t destination)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t from = fabric->nodes[source].ends[0], to = fabric->nodes[destination].ends[0];
    struct path_quality path =
        routes->qualities[(size_t)fabric_node_at(fabric, from ^ 1)->index * fabric->leaf_count +
                          fabric_node_at(fabric, to ^ 1)->index];

    return extend(routes, extend(routes, path, from), to);
}

/* The ports that lead one hop nearer to a leaf, up to the most that a route may have. */
static struct portset ports_toward(const struct routes *routes, const struct fabric_node *node,
                                   uint32_t leaf)
{
    const uint16_t *hops = &routes->hops[(size_t)leaf * routes->fabric->switch_count];
    struct portset ports = {0};

    for (unsigned port = 0, count = 0; port < node->port_count && count < MAX_NEXT_HOPS; port++) {
        const struct fabric_node *peer = fabric_node_at(routes->fabric, node->ends[port] ^ 1);

        if (peer->role != ROLE_HOST && !routes->failures[node->ends[port] / 2] &&
            hops[peer->index] < hops[node->index]) {
            portset_add(&ports, port);
            count++;
        }
    }
    return ports;
}

static void add_route(const struct fabric *fabric, const struct fabric_node *node,
                      struct ip_prefix prefix, const struct portset *ports,
                      struct config_patch *patch)
{
    struct ip_address hops[MAX_NEXT_HOPS];
    struct route_config route = {prefix, .next_hops = hops};

    FOR_EACH_PORT (port, ports, node->port_count)
        hops[route.next_hop_count++] = fabric_address(fabric, node->ends[port] ^ 1).address;
    config_patch_route(patch, &route);
}

/*
 * Whether one route can serve 2^`bits` leaves from `first`, and by which ports; null if none is
 * needed. The switch's own block may lie inside, since its connected subnets are longer.
 */
static bool agree(const struct fabric *fabric, const struct fabric_node *node,
                  const struct portset *toward, uint32_t first, unsigned bits,
                  const struct portset **ports)
{
    *ports = NULL;
    for (uint32_t leaf = first; leaf < min_u64(first + (1U << bits), fabric->leaf_count); leaf++) {
        if (leaf == node->index)
            continue;
        if (*ports && memcmp(*ports, &toward[leaf], sizeof(**ports)))
            return false;
        *ports = &toward[leaf];
    }
    return true;
}

unsigned routes_add_to_patch(const struct routes *routes, uint32_t node, struct config_patch *patch)
{
    const struct fabric *fabric = routes->fabric;
    const struct fabric_node *own = &fabric->nodes[node];
    struct portset *toward = calloc(fabric->leaf_count, sizeof(*toward));
    unsigned count = 0;

    patch->failed |= !toward;
    if (!toward)
        return 0;
    for (uint32_t leaf = 0; leaf < fabric->leaf_count; leaf++)
        toward[leaf] = ports_toward(routes, own, leaf);
    config_patch_layer(patch, NULL);
    config_patch_section(patch, "routes");
    for (uint32_t first = 0; first < fabric->leaf_count;) {
        unsigned bits = (unsigned)__builtin_ctz(first | FABRIC_MAX_SWITCHES);
        const struct portset *ports;

        while (!agree(fabric, own, toward, first, bits, &ports))
            bits--;
        if (ports) {
            add_route(fabric, own, fabric_leaf_prefix(fabric, first, bits), ports, patch);
            count++;
        }
        first += 1U << bits;
    }
    free(toward);
    return count;
}
