/*
 * Control's side of RCU: build new tables aside, publish them, and free the old after a grace
 * period.
 */
#include "dataplane/tables.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/forecast/table.h"
#include "dataplane/inspect/faults.h"
#include "dataplane/worker.h"
#include "lib/config/change.h"

static void config_tables_free(void *argument)
{
    struct config_tables *derived = argument;

    config_free(derived->config);
    free(derived->profile);
    free(derived);
}

static void release_fib(void *fib)
{
    fib_free(fib);
}

static void release_kernel_routes(void *kernel)
{
    kernel_routes_free(kernel);
}

static void dispose(const struct sw *sw, void (*release)(void *), void *table, size_t entries)
{
    if (sw->options.dispose)
        sw->options.dispose(release, table, entries);
    else
        release(table);
}

/* Frees these tables and all older ones, and drops their references. */
static void free_from(const struct sw *sw, struct tables *tables)
{
    while (tables) {
        struct tables *older = tables->older;
        assert(tables->setup->users && tables->fib->users);
        assert(!tables->forecast_table || tables->forecast_table->users);

        if (--tables->setup->users == 0)
            dispose(sw, config_tables_free, tables->setup, config_table_entries(tables->config));
        if (--tables->fib->users == 0)
            dispose(sw, release_fib, tables->fib, fib_entries(tables->fib));
        if (tables->forecast_table && --tables->forecast_table->users == 0)
            free(tables->forecast_table);
        instruments_release(&tables->instruments);
        free(tables);
        tables = older;
    }
}

static uint32_t oldest_in_use(const struct sw *sw)
{
    uint64_t oldest = sw->tables->generation;

    for (unsigned worker = 0; worker < sw->worker_count; worker++)
        oldest =
            min_u64(oldest, __atomic_load_n(&sw->workers[worker].generation, __ATOMIC_ACQUIRE));
    return (uint32_t)oldest;
}

bool sw_settled(const struct sw *sw)
{
    return oldest_in_use(sw) == sw->tables->generation;
}

void tables_reclaim(struct sw *sw)
{
    uint32_t oldest = oldest_in_use(sw);
    struct tables *kept = sw->tables;

    while (kept->older && kept->generation > oldest)
        kept = kept->older;
    free_from(sw, kept->older);
    kept->older = NULL;
}

void tables_release(struct sw *sw)
{
    sw->options.dispose = NULL;
    free_from(sw, sw->tables);
    sw->tables = NULL;
    kernel_routes_free(sw->kernel);
    sw->kernel = NULL;
}

static size_t tables_bytes(const struct sw *sw)
{
    return sizeof(struct tables) + sw->port_capacity * sizeof(struct port_status);
}

/* A new switch's tables, which have no configuration yet. */
static struct tables *first_tables(const struct sw *sw)
{
    struct tables *tables = calloc(1, tables_bytes(sw));

    if (tables)
        tables->generation = tables->clears = 1;
    return tables;
}

/* A copy of the current tables, to be changed and then published or freed. */
static struct tables *copy_tables(const struct sw *sw)
{
    struct tables *tables = malloc(tables_bytes(sw));

    if (!tables)
        return NULL;
    memcpy(tables, sw->tables, tables_bytes(sw));
    tables->generation++;
    tables->older = sw->tables;
    return tables;
}

static void add_vlans(uint64_t *vlans, const struct port_config *port)
{
    for (size_t word = 0; word < ARRAY_SIZE(port->trunk); word++)
        vlans[word] |= port->trunk[word];
    if (port->vlan < VLAN_IDS)
        vlans[port->vlan / 64] |= UINT64_C(1) << port->vlan % 64;
}

static void publish(struct sw *sw, struct tables *tables)
{
    assert(tables->older == sw->tables); /* nothing was published since it was copied */
    tables->fdb = &sw->fdb;
    tables->has_cables = false;
    memset(tables->vlans_up, 0, sizeof(tables->vlans_up));
    for (unsigned port = 0; port < sw->port_count; port++) {
        struct port_status *status = &tables->ports[port];
        const struct port_config *given = &tables->config->ports[port];
        bool is_enabled = given->enabled && !fib_is_shut_down(tables->fib, port);
        bool up = sw->links[port] && is_enabled;

        if (up && !status->up)
            status->up_generation = tables->generation;
        status->up = up;
        status->is_enabled = is_enabled;
        /* The link's state is left out: frames may come before control has seen it come up. */
        status->rx_discards = is_enabled ? status->storm_drop : UINT8_MAX;
        tables->has_cables |= port_emulates_cable(given);
        status->forced_pause = status->asked_pause | faults_storms(&tables->instruments, port);
        if (up && !given->l3.address_count)
            add_vlans(tables->vlans_up, given);
    }
    instruments_hold(&tables->instruments);
    tables->setup->users++;
    if (!tables->fib->users++)
        tables->fib->generation = tables->generation;
    if (tables->forecast_table)
        tables->forecast_table->users++;
    __atomic_store_n(&sw->tables, tables, __ATOMIC_RELEASE);
    tables_reclaim(sw);
}

static bool give_policy_state(struct sw *sw, struct tables *tables, enum policy_kind kind)
{
    const struct policy *policy = tables_policy(tables, kind);
    const struct policy_catalog *catalog = policy_catalog();
    size_t bytes = policy->state_bytes ? policy->state_bytes(sw->port_capacity) : 0;
    size_t stride = div_round_up(bytes, CACHE_LINE) * CACHE_LINE;
    size_t n = 0;

    while (catalog->policies[n] != &policy->schema)
        n++;
    if (stride && !sw->policy_states[n]) {
        sw->policy_states[n] = aligned_alloc(CACHE_LINE, stride * sw->worker_count);
        if (!sw->policy_states[n])
            return false;
        memset(sw->policy_states[n], 0, stride * sw->worker_count);
    }
    tables->policy_states[kind] = sw->policy_states[n];
    tables->policy_strides[kind] = stride;
    return true;
}

/* The caller frees `*profile`, even after a failure. */
static int make_profile(const struct sw *sw, const struct config *config,
                        struct buffer_profile **profile, struct error *error)
{
    if (config->port_count > sw->port_capacity)
        return error_set(error, EINVAL, "this switch has no room for another port");

    int result = buffer_profile_make(config, sw->facts, profile, error);
    if (!result && sw->options.descriptors && (*profile)->descriptors > sw->options.descriptors)
        return error_set(error, EINVAL,
                         "that needs memory for %" PRIu64
                         " frames and the switch started with %" PRIu64
                         "; put it in the file and restart",
                         (*profile)->descriptors, sw->options.descriptors);
    return result;
}

int sw_check(const struct sw *sw, const struct config *config, struct error *error)
{
    struct buffer_profile *profile = NULL;
    int result = make_profile(sw, config, &profile, error);

    free(profile);
    return result;
}

/* No worker looks at an index before it has tables with a port there. */
static bool add_ports(struct sw *sw, struct tables *tables, const struct config *config)
{
    assert(config->port_count >= sw->port_count);
    for (unsigned port = sw->port_count; port < config->port_count; port++) {
        sw->owners[port] = (uint8_t)config->ports[port].worker;
        for (unsigned worker = 0; worker < sw->worker_count; worker++)
            if (!worker_prepare_port(&sw->workers[worker], config, port))
                return false;
    }
    for (unsigned port = 0; port < config->port_count; port++) {
        bool was_there = sw->tables && config_has_port(sw->tables->config, port);

        if (was_there == config_has_port(config, port))
            continue;
        tables->ports_generation = tables->generation;
        if (!was_there)
            tables->ports[port] = (struct port_status){.added_generation = tables->generation};
    }
    sw->port_count = config->port_count;
    return true;
}

static int fill_config_tables(struct sw *sw, struct tables *tables, struct config_tables *derived,
                              const struct config *config, struct error *error)
{
    int result = make_profile(sw, config, &derived->profile, error);

    if (result)
        return result;
    tables->setup = derived;
    tables->config = config;
    tables->profile = derived->profile;
    for (int kind = 0; kind < POLICY_KINDS; kind++)
        if (!give_policy_state(sw, tables, kind))
            return error_no_memory(error);
    return add_ports(sw, tables, config) ? 0 : error_no_memory(error);
}

int sw_apply_with_fib(struct sw *sw, struct config *config, struct fib *fib, struct error *error)
{
    struct tables *tables = sw->tables ? copy_tables(sw) : first_tables(sw);
    struct config_tables *derived = calloc(1, sizeof(*derived));
    int result =
        tables && derived ? fill_config_tables(sw, tables, derived, config, error) : -ENOMEM;

    if (result) {
        if (derived)
            config_tables_free(derived);
        free(tables);
        return result == -ENOMEM ? error_no_memory(error) : result;
    }
    derived->config = config;
    tables->fib = fib;
    publish(sw, tables);
    return 0;
}

int sw_apply(struct sw *sw, struct config *config, struct error *error)
{
    struct fib *previous = sw->tables ? sw->tables->fib : NULL, *fib = NULL;

    if (previous && fib_inputs_equal(sw->tables->config, config))
        return sw_apply_with_fib(sw, config, previous, error);

    int result = fib_build(config, sw->kernel, previous, &fib, error);
    if (!result)
        result = sw_apply_with_fib(sw, config, fib, error);
    if (result)
        fib_free(fib);
    return result;
}

int sw_set_device(struct sw *sw, unsigned port, const struct port_device_info *device,
                  struct error *error)
{
    const struct port_device_info before = sw->facts[port];
    struct config *config = config_hold(sw->tables->config);

    sw->facts[port] = *device;

    int result = sw_apply_with_fib(sw, config, sw->tables->fib, error);
    if (result) {
        sw->facts[port] = before;
        config_free(config);
    }
    return result;
}

void sw_expect_port(struct sw *sw, unsigned port, const struct port_device_info *device)
{
    assert(port < sw->port_capacity && !config_has_port(sw->tables->config, port));
    sw->facts[port] = *device;
    sw->links[port] = false;
}

void sw_set_descriptors(struct sw *sw, uint64_t descriptors)
{
    sw->options.descriptors = descriptors;
}

int sw_begin_grace_period(struct sw *sw, struct error *error)
{
    return sw_set_forecast_table(sw, sw->tables->forecast_table, error);
}

int sw_set_kernel_routes_with_fib(struct sw *sw, struct kernel_routes *kernel, struct fib *fib,
                                  struct error *error)
{
    if (!sw->options.has_slow_path)
        return error_set(error, EINVAL, "this switch has no slow path");

    struct tables *tables = copy_tables(sw);
    if (!tables)
        return error_no_memory(error);
    if (sw->kernel)
        dispose(sw, release_kernel_routes, sw->kernel, kernel_routes_entries(sw->kernel));
    sw->kernel = kernel;
    tables->fib = fib;
    publish(sw, tables);
    return 0;
}

int sw_set_kernel_routes(struct sw *sw, struct kernel_routes *kernel, struct error *error)
{
    struct fib *fib = NULL;
    int result = fib_build(sw->tables->config, kernel, sw->tables->fib, &fib, error);

    if (!result)
        result = sw_set_kernel_routes_with_fib(sw, kernel, fib, error);
    if (result)
        fib_free(fib);
    return result;
}

int sw_set_forecast_table(struct sw *sw, struct forecast_table *forecast_table, struct error *error)
{
    struct tables *tables = copy_tables(sw);

    if (!tables)
        return error_no_memory(error);
    tables->forecast_table = forecast_table;
    publish(sw, tables);
    return 0;
}

int sw_set_link(struct sw *sw, unsigned port, bool up, struct error *error)
{
    if (sw->links[port] == up)
        return 0;

    struct tables *tables = copy_tables(sw);
    if (!tables)
        return error_no_memory(error);
    sw->links[port] = up;
    publish(sw, tables);
    return 0;
}

int sw_set_storms(struct sw *sw, unsigned port, uint8_t drop, uint8_t forward, struct error *error)
{
    const struct port_status *status = &sw->tables->ports[port];

    if (status->storm_drop == drop && status->storm_forward == forward)
        return 0;

    struct tables *tables = copy_tables(sw);
    if (!tables)
        return error_no_memory(error);
    tables->ports[port].storm_drop = drop;
    tables->ports[port].storm_forward = forward;
    publish(sw, tables);
    return 0;
}

int sw_force_pause(struct sw *sw, unsigned port, uint8_t priorities, struct error *error)
{
    struct tables *tables = copy_tables(sw);

    if (!tables)
        return error_no_memory(error);
    tables->ports[port].asked_pause = priorities;
    publish(sw, tables);
    return 0;
}

int sw_attach(struct sw *sw, struct instrument *instrument, struct error *error)
{
    struct tables *tables = copy_tables(sw);
    int result =
        tables ? instruments_add(&tables->instruments, instrument, error) : error_no_memory(error);

    if (result)
        free(tables);
    else
        publish(sw, tables);
    return result;
}

int sw_detach(struct sw *sw, struct instrument *instrument, struct error *error)
{
    struct tables *tables = copy_tables(sw);

    if (!tables)
        return error_no_memory(error);
    instruments_remove(&tables->instruments, instrument);
    publish(sw, tables);
    return 0;
}

int sw_clear_counters(struct sw *sw, struct error *error)
{
    struct tables *tables = copy_tables(sw);

    if (!tables)
        return error_no_memory(error);
    tables->clears++;
    publish(sw, tables);
    return 0;
}
