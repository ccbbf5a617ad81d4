/* Resolves the sections that have a single instance, and the policies. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "lib/config/schema.h"
#include "lib/config/store.h"
#include "lib/units.h"

static int resolve_socket(struct store *store, struct error *error)
{
    const size_t max_bytes = sizeof((struct sockaddr_un){0}.sun_path) - 1;
    struct config *config = &store->config;

    if (!config->socket) {
        if (asprintf(&store->default_socket, "/run/rocesw/%s.sock", config->name) < 0) {
            store->default_socket = NULL;
            return error_no_memory(error);
        }
        config->socket = store->default_socket;
    }
    if (strlen(config->socket) > max_bytes)
        return ini_refuse(&store->ini, store_entry(store, "switch", "socket"), error,
                          "the path has %zu bytes, and a socket's may have %zu",
                          strlen(config->socket), max_bytes);
    return 0;
}

static int resolve_watchdog(struct store *store, struct error *error)
{
    struct config *config = &store->config;

    if (config->watchdog.restoration == SETTING_AUTO)
        config->watchdog.restoration = 2 * config->watchdog.detection;
    if (config->watchdog.poll <= config->watchdog.detection)
        return 0;
    return ini_refuse(&store->ini,
                      ini_later(store_entry(store, "watchdog", "poll"),
                                store_entry(store, "watchdog", "detection")),
                      error, "poll (%s) is above detection (%s)",
                      time_text(config->watchdog.poll).text,
                      time_text(config->watchdog.detection).text);
}

int resolve_switch(struct store *store, struct error *error)
{
    for (size_t i = 0; i < SINGLE_SECTIONS; i++) {
        const struct section_schema *schema = &section_schemas[i];

        if (settings_load(schema->settings, &store->ini, ini_section(&store->ini, schema->pattern),
                          store, error))
            return -EINVAL;
    }
    if (store->config.listener.enabled && !store->config.listener.key_file)
        return ini_refuse(&store->ini, store_entry(store, "forecast", "enabled"), error,
                          "listening for forecasts needs a key_file");

    int result = resolve_socket(store, error);
    return result ? result : resolve_watchdog(store, error);
}

static int load_policy(struct store *store, size_t index, struct error *error)
{
    const struct policy_schema *policy = store->catalog->policies[index];
    struct ini_name section = section_text(SECTION_POLICY, policy->name, 0);

    if (catalog_find(store->catalog, policy->name) != policy)
        return error_set(error, EINVAL, "two policies are named '%s'", policy->name);

    void *settings = calloc(1, max_u64(policy->settings_size, 1));
    if (!settings)
        return error_no_memory(error);
    store->policy_settings[index] = settings;
    if (catalog_find(store->catalog, store->policy_names[policy->kind]) == policy)
        store->config.policies[policy->kind] = (struct policy_choice){policy, settings};
    return settings_load(policy->settings, &store->ini, ini_section(&store->ini, section.text),
                         settings, error);
}

static int check_choice(struct store *store, enum policy_kind kind, struct error *error)
{
    const struct policy_schema *chosen = store->config.policies[kind].schema;
    const char *section = section_schemas[policy_sections[kind]].pattern;
    const struct ini_entry *entry = store_entry(store, section, "policy");

    if (chosen) {
        store->policy_names[kind] = chosen->name;
        return 0;
    }
    catalog_unknown(store->catalog, kind, store->policy_names[kind], error);
    if (!entry)
        error_prefix(error, "the default of [%s] policy", section);
    return ini_blame(&store->ini, entry, error);
}

int resolve_policies(struct store *store, struct error *error)
{
    int result = 0;

    store->policy_settings = calloc(store->catalog->count + 1, sizeof(void *));
    if (!store->policy_settings)
        return error_no_memory(error);
    for (size_t i = 0; i < store->catalog->count && !result; i++)
        result = load_policy(store, i, error);
    for (enum policy_kind kind = 0; kind < POLICY_KINDS && !result; kind++)
        result = check_choice(store, kind, error);
    return result;
}
