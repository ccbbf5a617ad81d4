/* Walks a configuration, to show, compare or save it, and for completion. */
#include <assert.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/config/pins.h"
#include "lib/config/schema.h"
#include "lib/config/store.h"
#include "lib/text.h"

/* One section that has settings, whether or not any source wrote it. */
struct walk_section {
    const char *name;
    const struct setting *settings;
    const void *values;
    const void *inherited; /* for a port's priority, the values that it overrides; else null */
    const void *earlier;   /* the section's values in `walk.earlier` */
};

struct config_walk {
    const struct store *store;
    const struct store *earlier; /* to compare with; it has the same ports. Or null */
    void (*at_section)(const struct config_walk *walk, const struct walk_section *current);
    void (*visit_value)(void *context, const char *section, const char *key, const char *value,
                        bool is_default);
    void (*visit_key)(void *context, const char *section, const struct setting *setting);
    void (*visit_difference)(void *context, const struct config_difference *difference);
    void *context;
};

static void enter_section(const struct config_walk *walk, enum section_kind kind, const char *name,
                          unsigned number, const void *values, const void *earlier)
{
    struct ini_name section = section_text(kind, name, number);
    bool overrides = kind == SECTION_PORT_PRIORITY;

    walk->at_section(
        walk, &(struct walk_section){section.text, section_schemas[kind].settings, values,
                                     overrides ? &walk->store->priorities[number] : NULL, earlier});
}

static const struct vlan_config *find_vlan(const struct store *store, unsigned id)
{
    for (unsigned i = 0; i < store->config.vlan_count; i++) {
        if (store->vlans[i].id == id)
            return &store->vlans[i];
    }
    return NULL;
}

/* Only a VLAN can be missing from one of the two. Its values are then null. */
static void walk_sections(const struct config_walk *walk)
{
    const struct store *store = walk->store;
    const struct store *earlier = walk->earlier ? walk->earlier : store;

    assert(earlier->config.port_count >= store->config.port_count);
    for (enum section_kind kind = 0; kind < SINGLE_SECTIONS; kind++)
        enter_section(walk, kind, NULL, 0, store, earlier);
    for (size_t i = 0; i < store->catalog->count; i++) {
        const struct policy_schema *policy = store->catalog->policies[i];
        struct ini_name section = section_text(SECTION_POLICY, policy->name, 0);

        walk->at_section(walk, &(struct walk_section){section.text, policy->settings,
                                                      store->policy_settings[i], NULL,
                                                      earlier->policy_settings[i]});
    }
    for (unsigned i = 0; i < PRIORITIES; i++)
        enter_section(walk, SECTION_PRIORITY, NULL, i, &store->priorities[i],
                      &earlier->priorities[i]);
    for (unsigned i = 0; i < store->config.port_count; i++) {
        const struct port_config *port = &store->ports[i];

        enter_section(walk, SECTION_PORT, port->name, 0, port, &earlier->ports[i]);
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            enter_section(walk, SECTION_PORT_PRIORITY, port->name, priority,
                          &port->priorities[priority], &earlier->ports[i].priorities[priority]);
    }
    for (unsigned i = 0; i < store->config.vlan_count; i++)
        enter_section(walk, SECTION_VLAN, NULL, store->vlans[i].id, &store->vlans[i],
                      find_vlan(earlier, store->vlans[i].id));
    for (unsigned i = 0; i < earlier->config.vlan_count; i++) {
        if (!find_vlan(store, earlier->vlans[i].id))
            enter_section(walk, SECTION_VLAN, NULL, earlier->vlans[i].id, NULL, &earlier->vlans[i]);
    }
}

/*
 * Some `auto` values are resolved to a number by now, but must still be shown and saved as `auto`.
 */
static bool is_auto(const struct setting *setting, const struct ini_entry *entry)
{
    const char *written = entry ? entry->value : setting->fallback;

    return (setting->flags & SETTING_TAKES_AUTO) && written && strcasecmp(written, "auto") == 0;
}

/*
 * The setting's value as text, or null if it has none. A port's priority never shows `auto` by
 * default, since it may inherit another value.
 */
static const char *value_in_force(const struct walk_section *current, const struct setting *setting,
                                  const struct ini_entry *entry, const void *values,
                                  struct setting_text *buffer)
{
    if (!values)
        return NULL;
    setting_format(setting, values, buffer);
    if (!buffer->text[0])
        return NULL;
    return !current->inherited && is_auto(setting, entry) ? "auto" : buffer->text;
}

static void visit_values(const struct config_walk *walk, const struct walk_section *current)
{
    const struct ini_section *section = ini_section(&walk->store->ini, current->name);
    struct setting_text buffer;

    if (current->inherited && !ini_next(section, NULL))
        return;
    for (const struct setting *setting = current->settings; setting && setting->key; setting++) {
        const struct ini_entry *entry = ini_find(section, setting->key);

        /* A port that overrides `lossless` differs in the defaults that follow it, too. */
        if (current->inherited && !entry &&
            setting_equal(setting, current->values, current->inherited))
            continue;

        const char *value = value_in_force(current, setting, entry, current->values, &buffer);
        if (value)
            walk->visit_value(walk->context, current->name, setting->key, value, !entry);
    }
}

static void visit_tables(const struct config_walk *walk)
{
    const struct config *config = &walk->store->config;
    struct setting_text hops;

    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];

        hops.text[0] = '\0';
        for (unsigned hop = 0; hop < route->next_hop_count; hop++)
            APPEND(&hops, "%s%s", hop ? ", " : "", ip_text(&route->next_hops[hop]).text);
        walk->visit_value(walk->context, "routes", prefix_text(&route->prefix).text,
                          route->next_hop_count ? hops.text : "drop", false);
    }
    for (size_t i = 0; i < config->neighbor_count; i++)
        walk->visit_value(walk->context, "neighbors", ip_text(&config->neighbors[i].address).text,
                          mac_text(&config->neighbors[i].mac).text, false);
    for (size_t i = 0; i < config->pin_count; i++) {
        const struct pin *pin = &config->pins[i];

        walk->visit_value(walk->context, "pins", pin_key(pin).text,
                          pin->next_hop.version ? ip_text(&pin->next_hop).text
                                                : config->ports[pin->port].name,
                          false);
    }
}

void config_visit(const struct config *config,
                  void (*visit)(void *context, const char *section, const char *key,
                                const char *value, bool is_default),
                  void *context)
{
    struct config_walk walk = {store_of(config), .at_section = visit_values, .visit_value = visit,
                               .context = context};

    walk_sections(&walk);
    visit_tables(&walk);
}

static void compare_values(const struct config_walk *walk, const struct walk_section *current)
{
    const struct ini_section *section = ini_section(&walk->store->ini, current->name);
    const struct ini_section *earlier = ini_section(&walk->earlier->ini, current->name);
    struct setting_text buffers[2];

    for (const struct setting *setting = current->settings; setting && setting->key; setting++) {
        const struct ini_entry *was = ini_find(earlier, setting->key);
        const struct ini_entry *is = ini_find(section, setting->key);

        if (current->inherited && !was && !is)
            continue;

        const char *before = value_in_force(current, setting, was, current->earlier, &buffers[0]);
        const char *after = value_in_force(current, setting, is, current->values, &buffers[1]);
        if (before && after ? strcmp(before, after) != 0 : before != after)
            walk->visit_difference(walk->context, &(struct config_difference){
                                                      current->name, setting->key, before, after});
    }
}

/* Whether two list items are the same address, or the same port name. */
static bool same_item(const char *a, const char *b)
{
    struct mac_address macs[2];
    struct ip_address ips[2];
    struct error ignored;

    if (!ip_parse(a, &ips[0], &ignored) && !ip_parse(b, &ips[1], &ignored))
        return ip_compare(&ips[0], &ips[1]) == 0;
    if (!mac_codec.parse(a, &macs[0], &ignored) && !mac_codec.parse(b, &macs[1], &ignored))
        return memcmp(&macs[0], &macs[1], sizeof(*macs)) == 0;
    return strcasecmp(a, b) == 0;
}

static bool same_list(const char *a, const char *b)
{
    struct ini_name one, other;

    if (strcmp(a, b) == 0)
        return true;
    while (list_next(&a, &one)) {
        if (!list_next(&b, &other) || !same_item(one.text, other.text))
            return false;
    }
    return !list_next(&b, &other);
}

/* As ini_find. Tables mostly keep their order, so it first tries the entry after the last found. */
static const struct ini_entry *find_next(const struct ini_section *section, const char *key,
                                         const struct ini_entry **last)
{
    const struct ini_entry *entry = ini_next(section, *last);

    if (!entry || strcmp(entry->key, key) != 0)
        entry = ini_find(section, key);
    if (entry)
        *last = entry;
    return entry;
}

/* Routes, neighbours or pins. The schema has given each key one spelling. */
static void compare_table(const struct config_walk *walk, const char *name)
{
    const struct ini_section *section = ini_section(&walk->store->ini, name);
    const struct ini_section *earlier = ini_section(&walk->earlier->ini, name);

    if (section == earlier)
        return;
    for (const struct ini_entry *was = NULL, *last = NULL; (was = ini_next(earlier, was));) {
        const struct ini_entry *is = find_next(section, was->key, &last);

        if (!is || !same_list(was->value, is->value))
            walk->visit_difference(
                walk->context,
                &(struct config_difference){name, was->key, was->value, is ? is->value : NULL});
    }
    for (const struct ini_entry *is = NULL, *last = NULL; (is = ini_next(section, is));) {
        if (!find_next(earlier, is->key, &last))
            walk->visit_difference(walk->context,
                                   &(struct config_difference){name, is->key, NULL, is->value});
    }
}

void config_compare(const struct config *before, const struct config *after,
                    void (*visit)(void *context, const struct config_difference *difference),
                    void *context)
{
    struct config_walk walk = {store_of(after), store_of(before), compare_values,
                               .visit_difference = visit, .context = context};

    walk_sections(&walk);
    for (enum section_kind kind = SECTION_ROUTES; kind <= SECTION_PINS; kind++)
        compare_table(&walk, section_schemas[kind].pattern);
}

static bool is_written_in(const struct ini *part, const struct ini *whole)
{
    for (size_t i = 0; i < part->section_count; i++) {
        const struct ini_section *section = ini_section(whole, part->sections[i]->name);
        const struct ini_entry *last = NULL;

        for (const struct ini_entry *entry = NULL; (entry = ini_next(part->sections[i], entry));) {
            const struct ini_entry *same = find_next(section, entry->key, &last);

            if (!same || strcmp(same->value, entry->value) != 0)
                return false;
        }
    }
    return true;
}

/*
 * The maps are compared too, since they depend on the order of the layers that list a code point.
 */
bool config_reads_alike(const struct config *a, const struct config *b)
{
    return memcmp(a->dscp_priority, b->dscp_priority, sizeof(a->dscp_priority)) == 0 &&
           memcmp(a->pcp_priority, b->pcp_priority, sizeof(a->pcp_priority)) == 0 &&
           is_written_in(&store_of(a)->ini, &store_of(b)->ini) &&
           is_written_in(&store_of(b)->ini, &store_of(a)->ini);
}

/* One file may list a code point only once, so a list leaves out those that a later one took. */
static const char *value_to_write(const struct store *store, const struct ini_entry *entry,
                                  struct setting_text *buffer)
{
    const struct setting *setting =
        setting_find(section_schemas[entry->section->kind].settings, entry->key);
    struct priority_section listed = {0};
    struct section_id id;
    struct error ignored;

    if (!setting || (setting->codec != &dscp_codec && setting->codec != &pcp_codec) ||
        section_parse(entry->section->name, &id, &ignored) ||
        setting_parse(setting, entry->value, &listed, &ignored))
        return entry->value;

    const struct priority_section *held = &store->priorities[id.number];
    if (!(listed.dscp & ~held->dscp) && !(listed.pcp & ~held->pcp))
        return entry->value;
    listed.dscp &= held->dscp;
    listed.pcp &= held->pcp;
    setting_format(setting, &listed, buffer);
    return buffer->text;
}

static void write_section(const struct store *store, const struct ini_section *section, FILE *out)
{
    bool has_header = section->kind == SECTION_PORT; /* which alone makes a port */
    struct setting_text buffer;

    if (has_header)
        fprintf(out, "\n[%s]\n", section->name);
    for (const struct ini_entry *entry = NULL; (entry = ini_next(section, entry));) {
        const char *value = value_to_write(store, entry, &buffer);
        const char *quote = ini_quote_for(value); /* never null, for a value that was taken */

        assert(quote);
        if (!*value)
            continue;
        if (!has_header)
            fprintf(out, "\n[%s]\n", section->name);
        has_header = true;
        fprintf(out, "%s = %s%s%s\n", entry->key, quote, value, quote);
    }
}

void config_write(const struct config *config, FILE *out)
{
    const struct store *store = store_of(config);

    fprintf(out, "; The settings of %s. Keys that are not here have their defaults.\n",
            config->name);
    for (int kind = 0; kind < SECTION_KINDS; kind++) {
        for (size_t i = 0; i < store->ini.section_count; i++) {
            if (store->ini.sections[i]->kind == kind)
                write_section(store, store->ini.sections[i], out);
        }
    }
}

static void visit_live_keys(const struct config_walk *walk, const struct walk_section *current)
{
    for (const struct setting *setting = current->settings; setting && setting->key; setting++) {
        if (setting->flags & SETTING_LIVE)
            walk->visit_key(walk->context, current->name, setting);
    }
}

void config_visit_live_keys(const struct config *config,
                            void (*visit)(void *context, const char *section,
                                          const struct setting *setting),
                            void *context)
{
    walk_sections(&(struct config_walk){store_of(config), .at_section = visit_live_keys,
                                        .visit_key = visit, .context = context});
}
