#include "dataplane/forecast/table.h"

#include <stdlib.h>

struct forecast_table *forecast_table_make(size_t pairs, size_t streams)
{
    size_t slots = 2;

    while (slots < 2 * pairs)
        slots *= 2;

    size_t bytes = sizeof(struct forecast_table) + slots * sizeof(struct pair_entry) +
                   streams * sizeof(struct announced_stream);
    struct forecast_table *made = calloc(1, bytes);
    if (!made)
        return NULL;
    made->bytes = bytes;
    made->pairs = (struct pair_entry *)(made + 1);
    made->streams = (struct announced_stream *)(made->pairs + slots);
    made->pair_mask = (uint32_t)slots - 1;
    return made;
}

bool forecast_table_equal(const struct forecast_table *a, const struct forecast_table *b)
{
    const size_t skipped = offsetof(struct forecast_table, pair_mask);

    if (!a || !b)
        return a == b;
    return a->bytes == b->bytes &&
           !memcmp((const char *)a + skipped, (const char *)b + skipped, a->bytes - skipped);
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
