/* Builds a Clos fabric. Hosts are numbered first, then leaves, spines and cores. */
#include "tools/lab/fabric/build.h"

/* Joins a switch to `count` switches above it, from `first`. */
static int join_upward(struct fabric *fabric, const struct clos_tier *tier, uint32_t node,
                       uint32_t first, uint32_t count, struct error *error)
{
    struct fabric_link link = {
        .ends = {{.node = node}}, .speed_bps = tier->speed_bps, .delay = tier->delay};
    int result = 0;

    for (uint32_t i = 0; i < count * tier->cables && !result; i++) {
        link.ends[1].node = first + i / tier->cables;
        result = fabric_join(fabric, &link, error);
    }
    return result;
}

/* On rails, each leaf has the same GPU of `hosts_per_leaf` servers. */
static uint32_t leaf_of(const struct clos *clos, uint32_t host)
{
    return host / clos->rails / clos->hosts_per_leaf * clos->rails + host % clos->rails;
}

int clos_build(struct fabric *fabric, const struct clos *clos, struct error *error)
{
    const uint32_t leaves = clos->pods * clos->leaves, spines = clos->pods * clos->spines;
    const uint32_t first_spine = clos->hosts + leaves, first_core = first_spine + spines;
    int result = fabric_allocate(
        fabric, clos->hosts, (uint64_t)leaves + spines + (uint64_t)clos->spines * clos->cores,
        clos->hosts + (uint64_t)leaves * clos->spines * clos->tiers[1].cables +
            (uint64_t)spines * clos->cores * clos->tiers[2].cables,
        error);

    for (uint32_t node = clos->hosts; !result && node < fabric->node_count; node++)
        fabric->nodes[node].role = ROLE_LEAF;
    for (uint32_t host = 0; host < clos->hosts && !result; host++)
        result =
            join_upward(fabric, &clos->tiers[0], host, clos->hosts + leaf_of(clos, host), 1, error);
    for (uint32_t leaf = 0; leaf < leaves && !result; leaf++)
        result = join_upward(fabric, &clos->tiers[1], clos->hosts + leaf,
                             first_spine + leaf / clos->leaves * clos->spines, clos->spines, error);
    for (uint32_t spine = 0; spine < spines && !result; spine++)
        result = join_upward(fabric, &clos->tiers[2], first_spine + spine,
                             first_core + spine % clos->spines * clos->cores, clos->cores, error);
    return result ? result : fabric_finish(fabric, false, error);
}
