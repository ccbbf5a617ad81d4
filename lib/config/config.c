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

/* A change that removes no section keeps their order, and adds any new ones after them. */
bool store_shares_kind(const struct store *store, enum section_kind kind)
{
    const struct ini *ini = &store->ini;

    if (!store->base || store->removes_ports ||
        (store->running && store->running != &store->base->config))
        return false;
    for (size_t i = 0; i < ini->section_count; i++) {
        if (ini->sections[i]->kind == (int)kind &&
            (i >= store->base->ini.section_count ||
             ini->sections[i] != store->base->ini.sections[i]))
            return false;
    }
    return true;
}

/* Whether the section, which may be another store's, is about a port that this one lacks. */
static bool lacks_port_of(const struct store *store, const struct ini_section *section)
{
    struct section_id id;
    struct error ignored;

    return (section->kind == SECTION_PORT || section->kind == SECTION_PORT_PRIORITY) &&
           !section_parse(section->name, &id, &ignored) &&
           !ini_section(&store->ini, section_text(SECTION_PORT, id.name.text, 0).text);
}

static bool adds_override_without_port(const struct store *store)
{
    for (size_t i = store->base->ini.section_count; i < store->ini.section_count; i++)
        if (lacks_port_of(store, store->ini.sections[i]))
            return true;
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
    for (unsigned i = 0; i < store->config.port_count; i++)
        if (store->ports[i].is_vacant)
            store->ports[i].name = store->ports[i].vacant_name;
    if (store_shares_kind(store, SECTION_PRIORITY) &&
        store_shares_kind(store, SECTION_PORT_PRIORITY))
        return 0;
    for (unsigned i = 0; i < store->config.port_count; i++) {
        if (!store->ports[i].is_vacant && resolve_port_priorities(store, &store->ports[i], error))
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
    store->running = NULL;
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
        store->running = kind == CHANGE_ANY ? NULL : base;
        result = add_sources(store, sources, count, error);
    }
    if (!result && kind != CHANGE_ANY)
        store_remove_detached_ports(store);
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

    if (!result) {
        store->ini.layer_count = max_u64(store->ini.layer_count, newer->layer_count);
        store->running = changed;
    }
    for (size_t i = 0; i < newer->section_count && !result; i++) {
        struct ini_section *section = newer->sections[i];
        const struct ini_section *was = i < original->section_count ? original->sections[i] : NULL;

        if (section != was && !lacks_port_of(store, section))
            result = ini_section(&store->ini, section->name) == was
                         ? ini_share(&store->ini, section, error)
                         : -EWOULDBLOCK;
    }
    return finish(store, result, config, error);
}

int config_keep_indexes(const struct config *running, const struct config *loaded,
                        struct config **config, struct error *error)
{
    struct store *store;
    int result = begin(store_of(loaded), store_of(loaded)->catalog, &store, error);

    if (!result) {
        store->ini.hide_places = false;
        store->running = running;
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

const struct port_config *port_named(const struct config *config, const char *name,
                                     unsigned likely_index)
{
    for (unsigned n = 0; n < config->port_count; n++) {
        const struct port_config *port = &config->ports[(likely_index + n) % config->port_count];

        if (!port->is_vacant && strcasecmp(port->name, name) == 0)
            return port;
    }
    return NULL;
}

unsigned config_count_ports(const struct config *config)
{
    unsigned count = 0;

    for (unsigned port = 0; port < config->port_count; port++)
        count += !config->ports[port].is_vacant;
    return count;
}

bool config_same_ports(const struct config *a, const struct config *b)
{
    for (unsigned port = 0; port < a->port_count; port++)
        if (config_has_port(a, port) != config_has_port(b, port))
            return false;
    return a->port_count == b->port_count;
}

int config_find_port(const struct config *config, const char *name, unsigned *port,
                     struct error *error)
{
    const struct port_config *found = port_named(config, name, 0);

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
    for (unsigned i = 0; i < running->port_count; i++) {
        const struct port_config *kept =
            running->ports[i].is_vacant ? NULL : port_named(next, running->ports[i].name, i);

        if (!kept || kept->name == running->ports[i].name) /* in a section that both share */
            continue;

        struct port_config port = running->ports[i];
        struct ini_name section = section_text(SECTION_PORT, port.name, 0);
        /* `auto` follows `cores`, which is named itself. */
        if (!has_own_worker(next, section.text))
            port.worker = kept->worker;
        name_fixed_keys(section.text, section_schemas[SECTION_PORT].settings, &port, kept, causes);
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
        const struct port_config *port = &next->ports[i];

        if (!port->is_vacant && !port->interface && !port->device &&
            !port_named(running, port->name, i)) {
            store_no_such_port(store_of(running), port->name, error);
            APPEND(error, " (a new port needs an interface or a device)");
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
