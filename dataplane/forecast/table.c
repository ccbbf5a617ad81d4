#include "dataplane/forecast/table.h"

#include <stdlib.h>

struct forecast_table *forecast_table_make(size_t pairs, size_t leaves, size_t queries,
                                           size_t ports)
{
    size_t slots = 2;

    while (slots < 2 * pairs)
        slots *= 2;

    size_t bytes = sizeof(struct forecast_table) + slots * sizeof(struct pair_entry) +
                   leaves * (sizeof(uint64_t) + ports) + queries * sizeof(struct topology_query);
    struct forecast_table *made = calloc(1, bytes);
    if (!made)
        return NULL;
    made->bytes = bytes;
    made->pairs = (struct pair_entry *)(made + 1);
    made->leaves = (uint64_t *)(made->pairs + slots);
    made->queries = (struct topology_query *)(made->leaves + leaves);
    made->far_reserved = (uint8_t *)(made->queries + queries);
    made->pair_mask = (uint32_t)slots - 1;
    made->leaf_count = (uint32_t)leaves;
    made->query_count = (uint32_t)queries;
    made->port_count = (uint32_t)ports;
    return made;
}

bool forecast_table_equal(const struct forecast_table *a, const struct forecast_table *b)
{
    const size_t skipped = offsetof(struct forecast_table, edition);

    if (!a || !b)
        return a == b;
    return a->bytes == b->bytes &&
           !memcmp((const char *)a + skipped, (const char *)b + skipped, a->bytes - skipped);
}

uint8_t *forecast_table_far_reserved(const struct forecast_table *forecast_table, uint64_t leaf)
{
    const uint64_t *found = bsearch(&leaf, forecast_table->leaves, forecast_table->leaf_count,
                                    sizeof(leaf), compare_words);

    return found ? forecast_table->far_reserved +
                       (found - forecast_table->leaves) * forecast_table->port_count
                 : NULL;
}

uint64_t pair_entry_key(const struct ip_address *source, const struct ip_address *destination)
{
    uint8_t ip[IPV6_BYTES] = {0};
    size_t bytes = source->version == 4 ? 4 : sizeof(source->bytes);
    uint8_t *pair = ip + (source->version == 4 ? IPV4_SOURCE : IPV6_SOURCE);

    memcpy(pair, source->bytes, bytes);
    memcpy(pair + bytes, destination->bytes, bytes);
    return address_pair(ip, source->version);
}
