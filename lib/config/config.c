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

/* A change keeps the order of the sections, and adds any new ones after them. */
bool store_shares_kind(const struct store *store, enum section_kind kind)
{
    const struct ini *ini = &store->ini;

    for (size_t i = 0; store->base && i < ini->section_count; i++) {
        if (ini->sections[i]->kind == (int)kind &&
            (i >= store->base->ini.section_count ||
             ini->sections[i] != store->base->ini.sections[i]))
            return false;
    }
    return store->base;
}

static bool adds_override_without_port(const struct store *store)
{
    for (size_t i = store->base->ini.section_count; i < store->ini.section_count; i++) {
        const struct ini_section *section = store->ini.sections[i];
        struct section_id id;
        struct error ignored;

        if (section->kind == SECTION_PORT_PRIORITY &&
            !section_parse(section->name, &id, &ignored) &&
            !ini_section(&store->ini, section_text(SECTION_PORT, id.name.text, 0).text))
            return true;
    }
    return false;
}

/* Ports that a change has left alone are copied, but for what they inherit from [priority N]. */
static int resolve_or_copy_ports(struct store *store, struct error *error)
{
    const struct store *base = store->base;

    if (!store_shares_kind(store, SECTION_SWITCH) || !store_shares_kind(store, SECTION_PORT) ||
        adds_override_without_port(store))
        return resolve_ports(store, error);

    size_t bytes = base->config.port_count * sizeof(*store->ports);
    store->config.ports = store->ports = malloc(bytes);
    if (!store->ports)
        return error_no_memory(error);
    memcpy(store->ports, base->ports, bytes);
    store->config.port_count = base->config.port_count;
    if (store_shares_kind(store, SECTION_PRIORITY) &&
        store_shares_kind(store, SECTION_PORT_PRIORITY))
        return 0;
    for (unsigned i = 0; i < store->config.port_count; i++) {
        if (resolve_port_priorities(store, &store->ports[i], error))
            return -EINVAL;
    }
    return 0;
}

static int resolve_or_copy_vlans(struct store *store, struct error *error)
{
    const struct store *base = store->base;

    if (!store_shares_kind(store, SECTION_SWITCH) || !store_shares_kind(store, SECTION_VLAN))
        return resolve_vlans(store, error);
    store->config.vlans = store->vlans = calloc(base->config.vlan_count + 1, sizeof(*store->vlans));
    if (!store->vlans)
        return error_no_memory(error);
    store->config.vlan_count = base->config.vlan_count;
    memcpy(store->vlans, base->vlans, base->config.vlan_count * sizeof(*store->vlans));
    return 0;
}

/* Starts a store with the sections of `base`, which may be null. Call `finish` even on failure. */
static int begin(const struct store *base, const struct policy_catalog *catalog,
                 struct store **store, struct error *error)
{
    *store = calloc(1, sizeof(**store));
    if (!*store)
        return error_no_memory(error);
    (*store)->catalog = catalog;
    (*store)->holders = 1;
    (*store)->base = base;

    int result = base ? ini_copy(&(*store)->ini, &base->ini, error) : 0;
    /* The base was sound, so any fault lies in the change and not in a file. */
    (*store)->ini.hide_places = base != NULL;
    return result;
}

/* Resolves the store, unless `result` is a failure already. */
static int finish(struct store *store, int result, struct config **config, struct error *error)
{
    static int (*const steps[])(struct store *, struct error *) = {
        resolve_switch,        resolve_policies, resolve_priorities, resolve_or_copy_ports,
        resolve_or_copy_vlans, resolve_pins,     resolve_routing,
    };

    for (size_t i = 0; i < ARRAY_SIZE(steps) && !result; i++)
        result = steps[i](store, error);
    if (result) {
        config_free((struct config *)store);
        return result;
    }
    store->ini.hide_places = false;
    store->base = NULL;
    *config = &store->config;
    return 0;
}

/* As the schema's rule, but refuses to enter a table, which would copy it. */
static int name_settings_section(const void *catalog, struct ini_name *name, struct error *error)
{
    int kind = schema_rules(catalog).name_section(catalog, name, error);

    return kind == SECTION_ROUTES || kind == SECTION_NEIGHBORS ? -EWOULDBLOCK : kind;
}

static int add_sources(struct store *store, const struct ini_source *sources, size_t count,
                       struct error *error)
{
    struct ini_rules rules = schema_rules(store->catalog);
    int result = 0;

    if (store->settings_only)
        rules.name_section = name_settings_section;
    for (size_t i = 0; i < count && !result; i++)
        result = ini_add(&store->ini, &sources[i], &rules, error);
    return result;
}

int config_build(const struct ini_source *sources, size_t count,
                 const struct policy_catalog *catalog, struct config **config, struct error *error)
{
    struct store *store;
    int result = begin(NULL, catalog, &store, error);

    if (!result)
        result = add_sources(store, sources, count, error);
    return finish(store, result, config, error);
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

enum change_kind {
    CHANGE_ANY,
    CHANGE_LIVE,
    CHANGE_LIVE_SETTINGS,
};

static int change(const struct config *base, const struct ini_source *sources, size_t count,
                  enum change_kind kind, struct config **config, struct error *error)
{
    struct config *changed = NULL;
    struct store *store;
    int result = begin(store_of(base), store_of(base)->catalog, &store, error);

    if (!result) {
        store->settings_only = kind == CHANGE_LIVE_SETTINGS;
        result = add_sources(store, sources, count, error);
    }
    result = finish(store, result, &changed, error);
    if (!result && kind != CHANGE_ANY)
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
    return change(base, &(struct ini_source){.words = words, .word_count = count}, 1,
                  live ? CHANGE_LIVE : CHANGE_ANY, config, error);
}

int config_change_all(const struct config *base, const struct ini_source *changes, size_t count,
                      struct config **config, struct error *error)
{
    return change(base, changes, count, CHANGE_LIVE, config, error);
}

int config_change_settings(const struct config *base, const struct ini_source *changes,
                           size_t count, struct config **config, struct error *error)
{
    return change(base, changes, count, CHANGE_LIVE_SETTINGS, config, error);
}

int config_merge(const struct config *base, const struct config *changed,
                 const struct config *current, struct config **config, struct error *error)
{
    const struct ini *original = &store_of(base)->ini, *newer = &store_of(current)->ini;
    struct store *store;
    int result = begin(store_of(changed), store_of(changed)->catalog, &store, error);

    if (!result)
        store->ini.layer_count = max_u64(store->ini.layer_count, newer->layer_count);
    for (size_t i = 0; i < newer->section_count && !result; i++) {
        struct ini_section *section = newer->sections[i];
        const struct ini_section *was = i < original->section_count ? original->sections[i] : NULL;

        if (section != was)
            result = ini_section(&store->ini, section->name) == was
                         ? ini_share(&store->ini, section, error)
                         : -EWOULDBLOCK;
    }
    return finish(store, result, config, error);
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

/* As port_named, for a port that most likely has this index. */
static const struct port_config *port_at(const struct config *config, unsigned index,
                                         const char *name)
{
    if (index < config->port_count && strcasecmp(config->ports[index].name, name) == 0)
        return &config->ports[index];
    return port_named(config, name);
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
        const struct port_config *kept = port_at(next, i, port.name);
        struct ini_name section = section_text(SECTION_PORT, port.name, 0);

        if (!kept || kept < previous)
            notify(causes, "removing or moving [%s]", section.text);
        if (!kept)
            continue;
        previous = kept;
        if (kept->name == port.name) /* it points into a section that both share */
            continue;
        /* `auto` follows `cores` and the order of the ports, which are named themselves. */
        if (!has_own_worker(running, section.text) && !has_own_worker(next, section.text))
            port.worker = kept->worker;
        name_fixed_keys(section.text, section_schemas[SECTION_PORT].settings, &port, kept, causes);
    }
    for (unsigned i = 0; i < next->port_count; i++) {
        if (!port_at(running, i, next->ports[i].name))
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
        if (!port_at(running, i, next->ports[i].name)) {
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
