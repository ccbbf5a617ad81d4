#include "tests/rig/outages.h"

#define MOST_CHANGES 256
#define UNREACHABLE UINT8_MAX

struct distances {
    uint8_t hops[MOST_NODES];
};

static struct {
    struct link_change {
        tick_t at, routed_at;
        uint32_t link;
        int cuts;
    } changes[MOST_CHANGES];
    unsigned count;
    struct distances intact[MOST_NODES]; /* by host */
} outages;

/* The linker puts the first of these in the place of the lab's function. */
__typeof__(network_set_link) __wrap_network_set_link, __real_network_set_link;

static void change_link(uint32_t link, bool up, tick_t routed_at)
{
    assert_in_range(outages.count, 0, MOST_CHANGES - 1);
    outages.changes[outages.count++] =
        (struct link_change){network_now(fabric.network), routed_at, link, up ? -1 : 1};
    __real_network_set_link(fabric.network, link, up);
}

void __wrap_network_set_link(struct network *network, uint32_t link, bool up)
{
    change_link(link, up, network_now(network) + network->fabric->reconvergence);
}

void outages_cut_all(void)
{
    for (uint32_t link = 0; link < fabric.network->fabric->link_count; link++)
        change_link(link, false, TICK_NEVER);
}

bool outages_have_begun(void)
{
    return outages.count;
}

/* Whether the routes lack a link just before `at`. They never lack a host's. */
static bool is_withdrawn(uint32_t link, tick_t at)
{
    const struct fabric *shape = fabric.network->fabric;
    int cuts = 0;

    for (const struct link_change *each = outages.changes; each < outages.changes + outages.count;
         each++)
        cuts += each->link == link && each->routed_at < at ? each->cuts : 0;
    return cuts && fabric_node_at(shape, 2 * link)->role != ROLE_HOST &&
           fabric_node_at(shape, 2 * link + 1)->role != ROLE_HOST;
}

static struct distances distances_to(uint32_t host, tick_t at)
{
    const struct fabric *shape = fabric.network->fabric;
    uint32_t queue[MOST_NODES] = {host}, count = 1;
    struct distances found;

    memset(found.hops, UNREACHABLE, sizeof(found.hops));
    found.hops[host] = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct fabric_node *node = &shape->nodes[queue[i]];

        for (const uint32_t *end = node->ends; end < node->ends + node->port_count; end++) {
            uint32_t peer = fabric_end(shape, *end ^ 1)->node;

            if (found.hops[peer] == UNREACHABLE && !is_withdrawn(*end / 2, at)) {
                found.hops[peer] = found.hops[queue[i]] + 1;
                queue[count++] = peer;
            }
        }
    }
    return found;
}

static bool leads_nearer(const struct distances *distances, uint32_t end)
{
    const struct fabric *shape = fabric.network->fabric;

    return distances->hops[fabric_end(shape, end ^ 1)->node] <
           distances->hops[fabric_end(shape, end)->node];
}

static bool is_next_hop(uint32_t end, uint32_t host, tick_t at)
{
    const struct distances distances = distances_to(host, at);

    return !is_withdrawn(end / 2, at) && leads_nearer(&distances, end);
}

/* Whether is_next_hop gives `answer` at the span's start, or after any change of routes in it. */
static bool ever_answers(bool answer, uint32_t end, uint32_t host, tick_t from, tick_t until)
{
    for (const struct link_change *each = outages.changes; each < outages.changes + outages.count;
         each++)
        if (each->routed_at >= from && each->routed_at <= until &&
            is_next_hop(end, host, each->routed_at + 1) == answer)
            return true;
    return is_next_hop(end, host, from) == answer;
}

bool outages_is_detour(uint32_t end, uint32_t host)
{
    return !leads_nearer(&outages.intact[host], end);
}

bool outages_offered(uint32_t end, uint32_t host, tick_t from, tick_t until)
{
    return ever_answers(true, end, host, from, until);
}

bool outages_keep(uint32_t end, uint32_t host, tick_t now)
{
    return !ever_answers(false, end, host, now, now);
}

bool outages_withdrew(uint32_t end, uint32_t host, tick_t from, tick_t until)
{
    for (const struct link_change *each = outages.changes; each < outages.changes + outages.count;
         each++)
        if (each->link == end / 2 && each->at >= from && each->at <= until)
            return true;

    int cuts = 0;
    for (const struct link_change *each = outages.changes; each < outages.changes + outages.count;
         each++)
        cuts += each->link == end / 2 && each->at < from ? each->cuts : 0;
    return cuts || ever_answers(false, end, host, from, until);
}

void outages_open(void)
{
    const struct fabric *shape = fabric.network->fabric;

    assert_in_range(shape->node_count, 0, MOST_NODES);
    outages.count = 0;
    for (const uint32_t *host = shape->hosts; host < shape->hosts + shape->host_count; host++)
        outages.intact[*host] = distances_to(*host, 0);
}
