/* Creates and destroys a switch. */
#include "dataplane/switch.h"

#include <stdlib.h>

#include "dataplane/pages.h"
#include "dataplane/plan/reservation.h"
#include "dataplane/worker.h"

static void *allocate_lines(size_t count, size_t bytes)
{
    void *memory = aligned_alloc(CACHE_LINE, count * bytes);

    return memory ? memset(memory, 0, count * bytes) : NULL;
}

/* Hashes the name and addresses, which differ between the switches of a fabric even if unnamed. */
static uint64_t fingerprint(const struct config *config)
{
    uint64_t seed = mix_bytes(0, config->name, strlen(config->name));

    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        const struct interface_config *l3 = nth_interface(config, n);

        seed = mix_bytes(seed, &l3->mac, sizeof(l3->mac));
        seed = mix_bytes(seed, l3->addresses, l3->address_count * sizeof(l3->addresses[0]));
    }
    return seed;
}

static bool allocate(struct sw *sw, const struct config *config)
{
    sw->ports = allocate_lines(sw->port_capacity, sizeof(*sw->ports));
    sw->workers = allocate_lines(sw->worker_count, sizeof(*sw->workers));
    sw->owners = calloc(sw->port_capacity, sizeof(*sw->owners));
    sw->facts = calloc(sw->port_capacity, sizeof(*sw->facts));
    sw->links = calloc(sw->port_capacity, sizeof(*sw->links));
    sw->policy_states = calloc(policy_catalog()->count, sizeof(void *));
    sw->reservations = pages_map(sizeof(*sw->reservations), sw->options.resident);
    if (!sw->reservations || !sw->ports || !sw->workers || !sw->owners || !sw->facts ||
        !sw->links || !sw->policy_states || !fdb_init(&sw->fdb, sw->options.resident))
        return false;

    for (unsigned port = 0; port < config->port_count; port++) {
        sw->links[port] = true;
        if (sw->options.facts)
            sw->facts[port] = sw->options.facts[port];
    }
    sw->options.facts = NULL; /* the array belongs to the caller */
    for (unsigned worker = 0; worker < sw->worker_count; worker++)
        if (!worker_init(&sw->workers[worker], sw, config, worker))
            return false;
    return true;
}

int sw_create(struct config *config, const struct sw_options *options, struct sw **sw,
              struct error *error)
{
    struct sw *made = calloc(1, sizeof(*made));

    if (!made)
        return error_no_memory(error);
    made->options = *options;
    made->port_capacity = options->may_add_ports ? MAX_PORTS : config->port_count;
    made->worker_count = config->worker_count;
    made->hash_seed =
        config->hash_seed == SETTING_AUTO ? fingerprint(config) : mix64(config->hash_seed);
    /* The seed makes the id differ after a restart, so that echoes from before it are ignored. */
    made->identity = mix64(fingerprint(config) + options->seed) | 1;

    int result = allocate(made, config) ? sw_apply(made, config, error) : error_no_memory(error);
    if (result)
        sw_destroy(made);
    else
        *sw = made;
    return result;
}

void sw_destroy(struct sw *sw)
{
    if (!sw)
        return;
    for (unsigned port = 0; sw->ports && port < sw->port_count; port++) {
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            struct fifo_cursor cursor = fifo_cursor(&sw->ports[port].queues[priority].fifo);

            for (struct rte_mbuf *frame; (frame = fifo_next(&cursor));)
                sw->options.io.free(sw->options.io.context, frame);
        }
        cable_release(&sw->ports[port].cable, &sw->options.io);
    }
    for (unsigned worker = 0; sw->workers && worker < sw->worker_count; worker++)
        worker_release(&sw->workers[worker]);
    for (size_t n = 0; sw->policy_states && n < policy_catalog()->count; n++)
        free(sw->policy_states[n]);
    tables_release(sw);
    fdb_release(&sw->fdb);
    pages_unmap(sw->reservations, sizeof(*sw->reservations));
    free(sw->policy_states);
    free(sw->links);
    free(sw->facts);
    free(sw->owners);
    free(sw->workers);
    free(sw->ports);
    free(sw);
}

const struct config *sw_config(const struct sw *sw)
{
    return sw->tables->config;
}

struct worker *sw_worker(const struct sw *sw, unsigned index)
{
    return &sw->workers[index];
}

tick_t sw_maintain(struct sw *sw, tick_t now)
{
    tick_t step = sw_config(sw)->bridge.ageing / FDB_AGEING_STEPS;

    tables_reclaim(sw);
    if (now >= sw->fdb_aged_at + step) {
        fdb_age(&sw->fdb);
        sw->fdb_aged_at = now;
    }
    return sw->fdb_aged_at + step;
}
