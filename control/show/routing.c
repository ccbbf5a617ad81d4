/* `show` for routes, neighbours, and the kernel that gives some of them. */
#include "control/kernel/slow_path.h"
#include "control/show/show.h"
#include "dataplane/stats/workers.h"
#include "lib/api/ipc.h"

void put_interface(const struct show_context *show, json_t *row, unsigned interface)
{
    const struct config *config = show->config;

    put_text(row, "port", interface < config->port_count ? config->ports[interface].name : NULL);
    put_optional(row, "vlan", interface_vlan(interface));
}

static void put_origin(json_t *row, bool learnt)
{
    put_text(row, "origin", learnt ? "kernel" : "config");
}

/* The cursor holds a prefix, since the table may be replaced between two parts. */
struct route_range next_routes(const struct show_context *show)
{
    const struct fib *fib = show->tables->fib;
    const struct route *last = fib->routes + fib->route_count;
    struct reply_cursor *cursor = show->cursor;
    struct route_range range = {fib->routes, NULL};

    _Static_assert(sizeof(struct ip_prefix) <= sizeof(cursor->position), "a prefix must fit");
    for (size_t count = fib->route_count; count; count /= 2)
        if (memcmp(&range.first[count / 2].prefix, cursor->position, sizeof(struct ip_prefix)) < 0)
            range.first += count - count / 2;
    range.end = range.first;
    for (unsigned entries = 0; range.end < last && entries < ROWS_PER_PART; range.end++)
        entries += 1U + range.end->path_count;
    cursor->more = range.end < last;
    if (cursor->more)
        memcpy(cursor->position, &range.end->prefix, sizeof(struct ip_prefix));
    return range;
}

/* The port or VLAN of each next hop, which a link-local one's address does not tell. */
static json_t *interface_name(const struct show_context *show, unsigned interface)
{
    if (interface_vlan(interface))
        return json_sprintf("vlan%u", interface_vlan(interface));
    return interface == NO_INTERFACE ? json_null() : ipc_text(show->config->ports[interface].name);
}

static bool wants_route(const struct show_context *show, const struct route *route)
{
    const struct ip_address *destination = &show->filter.destination.address;
    const struct ip_prefix *within = &show->filter.within;
    bool has_port = !show->has_port;

    for (unsigned n = 0; n < route->path_count; n++)
        has_port |= route->paths[n].interface == show->first_port;
    return has_port && hosts_have(within, &route->prefix.address) &&
           route->prefix.length >= within->length &&
           (!destination->version ||
            route == fib_lookup(show->tables->fib, destination->version, destination->bytes));
}

static json_t *show_routes(const struct show_context *show)
{
    static const char *const kinds[] = {
        [ROUTE_LOCAL] = "local",         [ROUTE_GATEWAY] = "static",
        [ROUTE_DISCARD] = "drop",        [ROUTE_UNREACHABLE] = "unreachable",
        [ROUTE_CONNECTED] = "connected", [ROUTE_UNROUTABLE] = NULL,
        [ROUTE_BROADCAST] = NULL,
    };
    struct route_range range = next_routes(show);
    json_t *rows = json_array();

    for (const struct route *route = range.first; route < range.end; route++) {
        bool gateways = route->kind == ROUTE_GATEWAY;

        if (!kinds[route->kind] || !wants_route(show, route))
            continue;

        json_t *row = add_row(rows);
        json_t *next_hops = json_array(), *interfaces = json_array();
        for (unsigned n = 0; gateways && n < route->path_count; n++) {
            json_array_append_new(next_hops, json_string(ip_text(&route->paths[n].gateway).text));
            json_array_append_new(interfaces, interface_name(show, route->paths[n].interface));
        }
        put_text(row, "prefix", prefix_text(&route->prefix).text);
        put_text(row, "kind", gateways && route->learnt ? "kernel" : kinds[route->kind]);
        put(row, "next_hops", next_hops);
        put_interface(show, row,
                      route->path_count && !gateways ? route->paths[0].interface : NO_INTERFACE);
        put_origin(row, route->learnt);
        put(row, "via", interfaces);
        put_optional(row, "mtu", route->mtu);
    }
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_ROUTES, show_routes);

static void add_neighbor(const struct show_context *show, json_t *rows,
                         struct kernel_neighbor neighbor, bool learnt)
{
    json_t *row = add_row(rows);

    put_text(row, "address", ip_text(&neighbor.address).text);
    put_text(row, "mac", mac_text(&neighbor.mac).text);
    put_interface(show, row, neighbor.interface);
    put_origin(row, learnt);
}

/* The next neighbour to list, by its key, since the tables may be replaced between two parts. */
struct neighbor_position {
    bool is_learnt; /* the configured ones come first */
    struct ip_address address;
    uint16_t interface;
};

/* Returns whether any are left. */
static bool add_configured(const struct show_context *show, json_t *rows,
                           struct neighbor_position *at)
{
    const struct config *config = show->config;
    const struct neighbor_config *given = config->neighbors, *end = given + config->neighbor_count;

    for (size_t count = config->neighbor_count; count; count /= 2)
        if (ip_compare(&given[count / 2].address, &at->address) < 0)
            given += count - count / 2;
    for (unsigned n = 0; given < end && n < ROWS_PER_PART; given++, n++) {
        uint16_t interface = interface_in_zone(config, &given->address, given->zone);

        add_neighbor(show, rows, (struct kernel_neighbor){given->address, interface, given->mac},
                     false);
    }
    *at = given < end ? (struct neighbor_position){.address = given->address}
                      : (struct neighbor_position){.is_learnt = true};
    return given < end;
}

/* Likewise. */
static bool add_learnt(const struct show_context *show, json_t *rows, struct neighbor_position *at)
{
    const struct fib *fib = show->tables->fib;
    const struct hop first = {.address = at->address, .port = at->interface};
    const struct hop *hop = fib->hops, *end = hop + fib->hop_count;

    for (size_t count = fib->hop_count; count; count /= 2)
        if (hop_compare(&hop[count / 2], &first) < 0)
            hop += count - count / 2;
    for (; hop < end && json_array_size(rows) < ROWS_PER_PART; hop++) {
        struct kernel_neighbor neighbor = {hop->address, interface_of(hop->port, hop->vlan), {{0}}};

        memcpy(&neighbor.mac, hop->macs + ETH_DESTINATION, sizeof(neighbor.mac));
        if (hop->learnt)
            add_neighbor(show, rows, neighbor, true);
    }
    if (hop < end)
        *at = (struct neighbor_position){true, hop->address, interface_of(hop->port, hop->vlan)};
    return hop < end;
}

static json_t *show_neighbors(const struct show_context *show)
{
    struct neighbor_position at;
    json_t *rows = json_array();

    READ_POSITION(show, &at);
    show->cursor->more =
        (!at.is_learnt && add_configured(show, rows, &at)) || add_learnt(show, rows, &at);
    WRITE_POSITION(show, &at);
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_NEIGHBORS, show_neighbors);

static void describe_tap(const struct show_context *show, const struct tap *tap, json_t *row)
{
    put_text(row, "name", tap->name);
    put_interface(show, row, tap->interface);
    put_flag(row, "carrier", tap->settings.carrier);
    put_count(row, "mtu", tap->settings.mtu);
    put_count(row, "to_kernel_packets", tap->to_kernel);
    put_count(row, "from_kernel_packets", tap->from_kernel);
    put_count(row, "withheld_packets", tap->withheld);
    put_count(row, "lost_packets", tap->lost);
}

static json_t *show_kernel(const struct show_context *show)
{
    const struct slow_path *slow = slow_path_of(show->loop);
    const struct netlink *netlink = &slow->netlink;
    json_t *row = json_object(), *taps = json_array();

    for (unsigned interface = 0; interface < INTERFACES; interface++)
        if (slow->taps.of[interface])
            describe_tap(show, slow->taps.of[interface], add_row(taps));
    put_flag(row, "running", slow->running);
    put_text(row, "netns", slow->running ? show->config->netns : NULL);
    put_flag(row, "in_step", slow_path_is_in_step(slow));
    put_count(row, "routes", slow->kernel_route_count);
    put_count(row, "overruns", netlink->overruns);
    put_count(row, "resyncs", netlink->resyncs);
    put_count(row, "held_packets", worker_stats_total(show->sw).neigh_queued_frames);
    put(row, "taps", taps);
    return row;
}
SHOW_REGISTER(COMMAND_SHOW_KERNEL, show_kernel);
