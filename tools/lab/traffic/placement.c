#include "tools/lab/traffic/placement.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lib/text.h"

struct ranked_host {
    uint64_t order;
    uint32_t host;
};

static int compare_ranked(const void *a, const void *b)
{
    uint64_t first = ((const struct ranked_host *)a)->order;
    uint64_t second = ((const struct ranked_host *)b)->order;

    return (first > second) - (first < second);
}

static void sort_hosts(struct ranked_host *ranked, struct host_list *list)
{
    qsort(ranked, list->count, sizeof(*ranked), compare_ranked);
    for (uint32_t i = 0; i < list->count; i++)
        list->hosts[i] = ranked[i].host;
}

/* Orders the hosts leaf after leaf or, to spread them, one from each leaf in turn. */
static int order_by_leaf(const struct traffic_spec *spec, bool spread, struct host_list *list,
                         struct error *error)
{
    struct ranked_host *ranked = calloc(spec->host_count, sizeof(*ranked));
    uint32_t *seen = calloc(spec->leaf_count, sizeof(*seen));
    int result = ranked && seen ? 0 : error_no_memory(error);

    if (ranked && seen) {
        for (uint32_t i = 0; i < list->count; i++) {
            uint64_t leaf = spec->hosts[list->hosts[i]].leaf;
            uint64_t turn = seen[leaf]++;

            ranked[i].order = spread ? turn << 32 | leaf : leaf << 32 | turn;
            ranked[i].host = list->hosts[i];
        }
        sort_hosts(ranked, list);
    }
    free(ranked);
    free(seen);
    return result;
}

/* Brings each server's hosts together, in their own order, at the place of the first of them. */
static int gather_servers(const struct traffic_spec *spec, struct host_list *list,
                          struct error *error)
{
    struct ranked_host *ranked = calloc(spec->host_count, sizeof(*ranked));
    uint32_t *places =
        calloc((size_t)spec->host_count + 1, sizeof(*places)); /* by server, from 1 */
    int result = ranked && places ? 0 : error_no_memory(error);

    for (uint32_t i = 0; ranked && places && i < list->count; i++) {
        const uint32_t host = list->hosts[i], server = spec->hosts[host].server;

        if (!server || !places[server])
            places[server] = i + 1;
        ranked[i] = (struct ranked_host){(uint64_t)places[server] << 32 | host, host};
    }
    if (ranked && places)
        sort_hosts(ranked, list);
    free(ranked);
    free(places);
    return result;
}

/* Removes the hosts that other jobs hold. Returns the name of one such job, or null. */
static const char *drop_taken(const struct source_setup *setup, struct host_list *list)
{
    const char *holder = NULL;
    uint32_t kept = 0;

    for (uint32_t i = 0; i < list->count; i++) {
        if (setup->job_of_host[list->hosts[i]])
            holder = setup->job_of_host[list->hosts[i]];
        else
            list->hosts[kept++] = list->hosts[i];
    }
    list->count = kept;
    return holder;
}

static int refuse_shortage(const struct source_setup *setup, uint64_t ranks, uint32_t free_hosts,
                           const char *holder, struct error *error)
{
    error_set(error, EINVAL, "%" PRIu64 " ranks need a host each, and %" PRIu32 " %s free", ranks,
              free_hosts, free_hosts == 1 ? "is" : "are");
    if (holder)
        APPEND(error, ": job '%s' has others; to use them too, set share_hosts = yes", holder);
    return setup_locate_error(setup, setup_value(setup, "hosts") ? "hosts" : "ranks", error);
}

int place_ranks(const struct rank_placement *placement, struct traffic_source *source,
                struct source_setup *setup, struct host_list *list, struct error *error)
{
    bool is_listed = setup_value(setup, "hosts") != NULL;
    int result = setup_hosts(setup, "hosts", list, error);

    if (result)
        return result;

    uint32_t listed = list->count;
    const char *holder = placement->share_hosts ? NULL : drop_taken(setup, list);
    uint64_t ranks = placement->ranks;
    if (ranks == SETTING_AUTO)
        ranks = max_u64(2, is_listed ? listed : list->count);
    if (ranks > list->count)
        return refuse_shortage(setup, ranks, list->count, holder, error);

    if (placement->kind == PLACEMENT_RANDOM) {
        for (uint32_t rank = 0; rank < ranks; rank++)
            host_list_draw(list, rank, &source->random);
    } else if (placement->kind == PLACEMENT_SPREAD || !is_listed) {
        result = order_by_leaf(setup->spec, placement->kind == PLACEMENT_SPREAD, list, error);
    }
    if (!result && (placement->kind != PLACEMENT_PACKED || !is_listed))
        result = gather_servers(setup->spec, list, error);
    list->count = (uint32_t)ranks;
    for (uint32_t rank = 0; rank < ranks && !placement->share_hosts; rank++)
        setup->job_of_host[list->hosts[rank]] = source->group.name;
    return result;
}
