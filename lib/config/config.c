#include "lib/config/config.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>

#include "lib/config/change.h"
#include "lib/config/schema.h"
#include "lib/config/store.h"
#include "lib/text.h"

static int resolve(struct store *store, const struct store *base, struct error *error)
{
    static int (*const steps[])(struct store *, struct error *) = {
        resolve_switch, resolve_policies, resolve_priorities,
        resolve_ports,  resolve_vlans,    resolve_pins,
    };

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        int result = steps[i](store, error);

        if (result)
            return result;
    }
    return resolve_routing(store, base, error);
}

/* Lays `sources` over `base`, which may be null. */
static int build(const struct store *base, const struct ini_source *sources, size_t count,
                 const struct policy_catalog *catalog, struct config **config, struct error *error)
{
    struct ini_rules rules = schema_rules(catalog);
    struct store *store = calloc(1, sizeof(*store));

    if (!store)
        return error_no_memory(error);
    store->catalog = catalog;
    store->holders = 1;

    int result = base ? ini_copy(&store->ini, &base->ini, error) : 0;
    /* The base was sound, so any fault lies in the change and not in a file. */
    store->ini.hide_places = base != NULL;
    for (size_t i = 0; i < count && !result; i++)
        result = ini_add(&store->ini, &sources[i], &rules, error);
    if (!result)
        result = resolve(store, base, error);
    store->ini.hide_places = false;
    if (result)
        config_free(&store->config);
    else
        *config = &store->config;
    return result;
}

int config_build(const struct ini_source *sources, size_t count,
                 const struct policy_catalog *catalog, struct config **config, struct error *error)
{
    return build(NULL, sources, count, catalog, config, error);
}

int config_load(const char *const *paths, size_t count, const struct policy_catalog *catalog,
                struct config **config, struct error *error)
{
    struct ini_source *sources = calloc(max_u64(count, 1), sizeof(*sources));

    if (!sources)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        sources[i].name = paths[i];

    int result = config_build(sources, count, catalog, config, error);
    free(sources);
    return result;
}

int config_parse(const char *name, const char *text, const struct policy_catalog *catalog,
                 struct config **config, struct error *error)
{
    return config_build(&(struct ini_source){.name = name, .text = text}, 1, catalog, config,
                        error);
}

static int change(const struct config *base, const struct ini_source *sources, size_t count,
                  bool live, struct config **config, struct error *error)
{
    struct config *changed = NULL;
    int result = build(store_of(base), sources, count, store_of(base)->catalog, &changed, error);

    if (!result && live)
        result = config_check_live(base, changed, error);
    if (result)
        config_free(changed);
    else
        *config = changed;
    return result;
}

int config_change(const struct config *base, const char *const *words, size_t count, bool live,
                  struct config **config, struct error *error)
{
    return change(base, &(struct ini_source){.words = words, .word_count = count}, 1, live, config,
                  error);
}

int config_change_all(const struct config *base, const struct ini_source *changes, size_t count,
                      struct config **config, struct error *error)
{
    return change(base, changes, count, true, config, error);
}

const char *config_written(const struct config *config, const char *section, const char *key)
{
    const struct ini_entry *entry = store_entry(store_of(config), section, key);

    return entry ? entry->value : NULL;
}

static void name_fixed_keys(const char *section, const struct setting *settings,
                            const void *running, const void *next, const struct notifier *causes)
{
    for (const struct setting *setting = settings; setting && setting->key; setting++) {
        if (!(setting->flags & SETTING_LIVE) && !setting_equal(setting, running, next))
            notify(causes, "[%s] %s", section, setting->key);
    }
}

static const struct port_config *port_named(const struct config *config, const char *name)
{
    for (unsigned i = 0; i < config->port_count; i++) {
        if (strcasecmp(config->ports[i].name, name) == 0)
            return &config->ports[i];
    }
    return NULL;
}

int config_find_port(const struct config *config, const char *name, unsigned *port,
                     struct error *error)
{
    const struct port_config *found = port_named(config, name);

    if (!found)
        return error_set(error, EINVAL, "there is no port '%.64s'; `show ports` lists them", name);
    *port = (unsigned)(found - config->ports);
    return 0;
}

static bool has_own_worker(const struct config *config, const char *section)
{
    const char *worker = config_written(config, section, "worker");

    return worker && strcasecmp(worker, "auto") != 0;
}

static void name_ports(const struct config *running, const struct config *next,
                       const struct notifier *causes)
{
    const struct port_config *previous = next->ports;

    for (unsigned i = 0; i < running->port_count; i++) {
        struct port_config port = running->ports[i];
        const struct port_config *kept = port_named(next, port.name);
        struct ini_name section = section_text(SECTION_PORT, port.name, 0);

        if (!kept || kept < previous)
            notify(causes, "removing or moving [%s]", section.text);
        if (!kept)
            continue;
        previous = kept;
        /* `auto` follows `cores` and the order of the ports, which are named themselves. */
        if (!has_own_worker(running, section.text) && !has_own_worker(next, section.text))
            port.worker = kept->worker;
        name_fixed_keys(section.text, section_schemas[SECTION_PORT].settings, &port, kept, causes);
    }
    for (unsigned i = 0; i < next->port_count; i++) {
        if (!port_named(running, next->ports[i].name))
            notify(causes, "adding [port %s]", next->ports[i].name);
    }
}

struct restarts {
    struct error *error;
    const struct notifier *overflow;
    unsigned unlisted;
};

static void list_restart(void *context, const char *cause)
{
    const size_t ending_bytes = 100;
    struct restarts *restarts = context;
    struct error *error = restarts->error;

    if (strlen(error->text) + strlen(cause) + ending_bytes < sizeof(error->text)) {
        APPEND(error, "%s%s", *error->text ? ", " : "", cause);
    } else {
        notify(restarts->overflow, "%s needs a restart too", cause);
        restarts->unlisted++;
    }
}

/* Every key of a VLAN or a priority is live, as are routes, neighbours and pins. */
int config_check_restarts(const struct config *running, const struct config *next,
                          const struct notifier *overflow, struct error *error)
{
    const struct store *before = store_of(running);
    const struct store *after = store_of(next);
    struct restarts restarts = {.error = error, .overflow = overflow};
    const struct notifier causes = {list_restart, &restarts};

    assert(before->catalog->count == after->catalog->count);
    error->text[0] = '\0';
    for (size_t i = 0; i < SINGLE_SECTIONS; i++)
        name_fixed_keys(section_schemas[i].pattern, section_schemas[i].settings, before, after,
                        &causes);
    for (size_t i = 0; i < before->catalog->count; i++) {
        const struct policy_schema *policy = before->catalog->policies[i];

        name_fixed_keys(section_text(SECTION_POLICY, policy->name, 0).text, policy->settings,
                        before->policy_settings[i], after->policy_settings[i], &causes);
    }
    name_ports(running, next, &causes);
    if (!*error->text)
        return 0;
    if (restarts.unlisted)
        APPEND(error, " and %u more", restarts.unlisted);
    APPEND(error, ": cannot change while the switch runs; it needs a restart");
    return -EINVAL;
}

/* In a command, a port that is not known is more likely mistyped than new. */
int config_check_live(const struct config *running, const struct config *next, struct error *error)
{
    for (unsigned i = 0; i < next->port_count; i++) {
        if (!port_named(running, next->ports[i].name)) {
            store_no_such_port(store_of(running), next->ports[i].name, error);
            APPEND(error, " (a new port needs a restart)");
            return -EINVAL;
        }
    }
    return config_check_restarts(running, next, &(struct notifier){0}, error);
}

struct config *config_hold(const struct config *config)
{
    struct store *store = (struct store *)config;

    atomic_fetch_add(&store->holders, 1);
    return &store->config;
}

void config_free(struct config *config)
{
    struct store *store = (struct store *)config;

    if (!store || atomic_fetch_sub(&store->holders, 1) > 1)
        return;
    for (size_t i = 0; store->policy_settings && i < store->catalog->count; i++)
        free(store->policy_settings[i]);
    free(store->policy_settings);
    free(store->default_socket);
    free(store->ports);
    free(store->vlans);
    free(store->pins);
    free(store->connected);
    shared_table_release(store->routes);
    shared_table_release(store->neighbors);
    ini_free(&store->ini);
    free(store);
}

/* A port's priority that does not set a key has it from [priority N], or else by default. */
static struct ini_place place_of(const struct ini *ini, const struct section_id *id,
                                 const char *key)
{
    const enum section_kind inherited[] = {id->kind, SECTION_PRIORITY, SECTION_PORT};
    size_t count = id->kind == SECTION_PORT_PRIORITY ? ARRAY_SIZE(inherited) : 1;
    struct ini_place header = {0};

    for (size_t i = 0; i < count; i++) {
        const struct ini_section *section =
            ini_section(ini, section_text(inherited[i], id->name.text, id->number).text);
        const struct ini_entry *entry = key ? ini_find(section, key) : NULL;

        if (entry)
            return entry->place;
        if (section && !header.file)
            header = section->place;
    }
    return header;
}

int config_blame(const struct config *config, const char *section, const char *key,
                 struct error *error, const char *format, ...)
{
    const struct ini *ini = &store_of(config)->ini;
    struct error message;
    struct section_id id;
    va_list arguments;

    /* Written aside, since an argument may be the text of `error`. */
    va_start(arguments, format);
    vsnprintf(message.text, sizeof(message.text), format, arguments);
    va_end(arguments);

    bool is_known = section_parse(section, &id, error) == 0;
    *error = message;
    return is_known ? ini_locate(ini, place_of(ini, &id, key), error) : -EINVAL;
}
