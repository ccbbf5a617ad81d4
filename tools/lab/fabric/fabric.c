/* Joins nodes with links, and derives the nodes' roles, names and addresses. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lib/config/config.h"
#include "tools/lab/fabric/build.h"

#define HOST_NETWORK 0x0a000000  /* 10.0.0.0/8 */
#define CABLE_NETWORK 0xac100000 /* 172.16.0.0/12 */
#define SUBNET_BITS 2
#define LEAST_BLOCK_BITS 8
#define UNREACHED UINT32_MAX

const char *const role_names[ROLES] = {"host", "leaf", "spine", "core"};

int fabric_allocate(struct fabric *fabric, uint64_t hosts, uint64_t switches, uint64_t links,
                    struct error *error)
{
    if (hosts > FABRIC_MAX_HOSTS || switches > FABRIC_MAX_SWITCHES || links > FABRIC_MAX_LINKS)
        return error_set(error, EINVAL,
                         "the fabric has %" PRIu64 " hosts, %" PRIu64 " switches and %" PRIu64
                         " links; the limits are %d, %d and %d",
                         hosts, switches, links, FABRIC_MAX_HOSTS, FABRIC_MAX_SWITCHES,
                         FABRIC_MAX_LINKS);
    if (hosts < 2 || !switches || !links)
        return error_set(error, EINVAL, "a fabric needs at least two hosts, a switch and links");
    fabric->node_count = (uint32_t)(hosts + switches);
    fabric->nodes = calloc(fabric->node_count, sizeof(*fabric->nodes));
    fabric->links = calloc(links, sizeof(*fabric->links));
    fabric->all_ends = calloc(2 * links, sizeof(*fabric->all_ends));
    fabric->hosts = calloc(hosts, sizeof(*fabric->hosts));
    fabric->switches = calloc(switches, sizeof(*fabric->switches));
    if (!fabric->nodes || !fabric->links || !fabric->all_ends || !fabric->hosts ||
        !fabric->switches)
        return error_no_memory(error);
    for (uint32_t node = 0; node < fabric->node_count; node++)
        fabric->nodes[node].id = node;
    return 0;
}

void fabric_release(struct fabric *fabric)
{
    free(fabric->nodes);
    free(fabric->links);
    free(fabric->all_ends);
    free(fabric->hosts);
    free(fabric->switches);
    *fabric = (struct fabric){0};
}

int fabric_join(struct fabric *fabric, const struct fabric_link *link, struct error *error)
{
    struct fabric_link *added = &fabric->links[fabric->link_count];
    uint32_t a = link->ends[0].node, b = link->ends[1].node;

    if (a == b)
        return error_set(error, EINVAL, "the link joins node %u to itself", fabric->nodes[a].id);
    if (fabric->nodes[a].role == ROLE_HOST && fabric->nodes[b].role == ROLE_HOST)
        return error_set(error, EINVAL, "the link joins hosts %u and %u, with no switch between", a,
                         b);
    *added = *link;
    for (struct fabric_end *end = added->ends; end < added->ends + 2; end++) {
        struct fabric_node *node = &fabric->nodes[end->node];

        if (node->role == ROLE_HOST && node->port_count)
            return error_set(error, EINVAL,
                             "host %u has a second link, but a host has one port: the lab does not "
                             "model dual-homed hosts",
                             node->id);
        if (node->port_count == MAX_PORTS)
            return error_set(error, EINVAL, "switch %u has more than %d ports", node->id,
                             MAX_PORTS);
        end->port = (uint16_t)node->port_count++;
    }
    fabric->link_count++;
    return 0;
}

static void index_ends(struct fabric *fabric)
{
    uint32_t *next = fabric->all_ends;

    for (struct fabric_node *node = fabric->nodes; node < fabric->nodes + fabric->node_count;
         node++) {
        node->ends = next;
        next += node->port_count;
    }
    for (uint32_t end = 0; end < 2 * fabric->link_count; end++) {
        ptrdiff_t first = fabric_node_at(fabric, end)->ends - fabric->all_ends;

        fabric->all_ends[first + fabric_end(fabric, end)->port] = end;
    }
}

static void number_cables(struct fabric *fabric, const struct fabric_node *node)
{
    for (uint32_t port = 0; port < node->port_count; port++) {
        uint32_t peer = fabric_end(fabric, node->ends[port] ^ 1)->node;
        uint16_t place = 0, count = 0;

        for (uint32_t other = 0; other < node->port_count; other++) {
            count += fabric_end(fabric, node->ends[other] ^ 1)->node == peer;
            if (other == port)
                place = count;
        }
        fabric->links[node->ends[port] / 2].cable = count > 1 ? place : 0;
    }
}

/* Hops from the nearest of the first `count` nodes in `queue`, which has room for all nodes. */
static void measure(const struct fabric *fabric, uint32_t *queue, uint32_t count, uint32_t *hops)
{
    memset(hops, 0xff, fabric->node_count * sizeof(*hops));
    for (uint32_t i = 0; i < count; i++)
        hops[queue[i]] = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct fabric_node *node = &fabric->nodes[queue[i]];

        for (uint32_t port = 0; port < node->port_count; port++) {
            uint32_t peer = fabric_end(fabric, node->ends[port] ^ 1)->node;

            if (hops[peer] == UNREACHED) {
                hops[peer] = hops[queue[i]] + 1;
                queue[count++] = peer;
            }
        }
    }
}

void fabric_count_hops(const struct fabric *fabric, uint32_t *scratch, uint32_t *hops)
{
    memcpy(scratch, fabric->hosts, fabric->host_count * sizeof(*scratch));
    measure(fabric, scratch, fabric->host_count, hops);
}

static int give_roles(struct fabric *fabric, uint32_t *queue, uint32_t *hops, struct error *error)
{
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        if (!fabric->nodes[node].port_count)
            return error_set(error, EINVAL, "node %u has no link", fabric->nodes[node].id);
        if (fabric->nodes[node].role == ROLE_HOST)
            fabric->hosts[fabric->host_count++] = node;
    }
    queue[0] = fabric->hosts[0];
    measure(fabric, queue, 1, hops);
    for (uint32_t node = 0; node < fabric->node_count; node++)
        if (hops[node] == UNREACHED)
            return error_set(error, EINVAL, "no path joins node %u to node %u",
                             fabric->nodes[node].id, queue[0]);

    fabric_count_hops(fabric, queue, hops);
    for (uint32_t node = 0; node < fabric->node_count; node++)
        fabric->nodes[node].role = (enum role)min_u64(hops[node], ROLE_CORE);
    return 0;
}

static void give_names(struct fabric *fabric, enum role role, bool name_by_id)
{
    uint32_t count = 0;

    for (uint32_t id = 0; id < fabric->node_count; id++) {
        struct fabric_node *node = &fabric->nodes[id];

        if (node->role != role)
            continue;
        if (!node->name.text[0])
            snprintf(node->name.text, sizeof(node->name.text), "%s%u", role_names[role],
                     name_by_id ? node->id : count);
        node->index = role == ROLE_HOST ? count : fabric->switch_count;
        count++;
        if (role != ROLE_HOST) {
            fabric->switches[fabric->switch_count++] = id;
            number_cables(fabric, node);
        }
        fabric->leaf_count += role == ROLE_LEAF;
        while (role == ROLE_LEAF &&
               node->port_count << SUBNET_BITS > 1U << fabric->leaf_address_bits)
            fabric->leaf_address_bits++;
    }
}

int fabric_finish(struct fabric *fabric, bool name_by_id, struct error *error)
{
    uint32_t *scratch = calloc(2 * (size_t)fabric->node_count, sizeof(*scratch));

    if (!scratch)
        return error_no_memory(error);
    index_ends(fabric);

    int result = give_roles(fabric, scratch, scratch + fabric->node_count, error);
    free(scratch);
    fabric->leaf_address_bits = LEAST_BLOCK_BITS;
    for (enum role role = 0; role < ROLES && !result; role++)
        give_names(fabric, role, name_by_id);
    return result;
}

struct fabric_name fabric_port_name(const struct fabric *fabric, uint32_t end)
{
    struct fabric_name name = fabric_node_at(fabric, end ^ 1)->name;
    size_t length = strlen(name.text);

    if (fabric->links[end / 2].cable)
        snprintf(name.text + length, sizeof(name.text) - length, ".%u",
                 fabric->links[end / 2].cable);
    return name;
}

/* An IPv6 fabric has the same numbers, in the last four bytes of fd00::/96. */
static struct ip_prefix prefix_of(const struct fabric *fabric, uint32_t number, unsigned host_bits)
{
    struct ip_prefix prefix = {{4, {0}}, (uint8_t)(32 - host_bits)};

    if (fabric->ipv6)
        prefix = (struct ip_prefix){{6, {0xfd}}, (uint8_t)(128 - host_bits)};
    store_be32(prefix.address.bytes + (fabric->ipv6 ? 12 : 0), number);
    return prefix;
}

struct ip_prefix fabric_leaf_prefix(const struct fabric *fabric, uint32_t first, unsigned bits)
{
    return prefix_of(fabric, HOST_NETWORK + (first << fabric->leaf_address_bits),
                     fabric->leaf_address_bits + bits);
}

struct ip_prefix fabric_address(const struct fabric *fabric, uint32_t end)
{
    bool at_host = fabric_node_at(fabric, end)->role == ROLE_HOST;
    uint32_t at_leaf = end ^ at_host;
    uint32_t number = CABLE_NETWORK + (end / 2 << SUBNET_BITS) + 1 + end % 2;

    if (fabric_node_at(fabric, at_leaf ^ 1)->role == ROLE_HOST)
        number = HOST_NETWORK +
                 (fabric_node_at(fabric, at_leaf)->index << fabric->leaf_address_bits) +
                 ((uint32_t)fabric_end(fabric, at_leaf)->port << SUBNET_BITS) + 1 + at_host;
    return prefix_of(fabric, number, SUBNET_BITS);
}

struct mac_address fabric_mac(uint32_t end)
{
    struct mac_address mac = {{0x02}};

    store_be32(mac.bytes + 2, end + 1);
    return mac;
}
