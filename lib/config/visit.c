/* Walks a configuration, to show, compare or save it, and for completion. */
#include <assert.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/config/parts.h"
#include "lib/config/pins.h"
#include "lib/config/schema.h"
#include "lib/config/store.h"
#include "lib/text.h"

/* A part of a listing, in rows. An entry of a table is one, and each next hop one more. */
#define PART_ROWS 1000
#define SECTION_ROWS 25

/* The items of a listing are numbered: first the sections, then the entries of the tables. */
struct walk_part {
    uint32_t at;   /* the next item that the walk comes to */
    uint32_t next; /* the first that is not yet listed */
    size_t rows_left;
};

/* One section that has settings, whether or not any source wrote it. */
struct walk_section {
    const char *name;
    const struct setting *settings;
    const void *values;
    const void *inherited; /* for a port's priority, the values that it overrides; else null */
    const void *earlier;   /* the section's values in `walk.earlier` */
    bool is_port;
};

struct config_walk {
    const struct store *store;
    const struct store *earlier; /* to compare with, or null */
    void (*at_section)(const struct config_walk *walk, const struct walk_section *current);
    void (*visit_value)(void *context, const char *section, const char *key, const char *value,
                        bool is_default);
    void (*visit_key)(void *context, const char *section, const struct setting *setting);
    void (*visit_difference)(void *context, const struct config_difference *difference);
    void *context;
    struct walk_part *part; /* null for all at once */
};

/* Whether the walk's next item belongs to this part. */
static bool takes_item(const struct config_walk *walk, size_t rows)
{
    struct walk_part *part = walk->part;

    if (!part)
        return true;
    if (part->at++ < part->next || !part->rows_left)
        return false;
    part->next = part->at;
    part->rows_left = sub_floor(part->rows_left, rows);
    return true;
}

/* Moves past the entries of a table that earlier parts have listed, and returns how many. */
static size_t skip_listed(const struct config_walk *walk, size_t count)
{
    size_t listed = min_u64(sub_floor(walk->part->next, walk->part->at), count);

    walk->part->at += (uint32_t)listed;
    return listed;
}

static void enter_section(const struct config_walk *walk, enum section_kind kind, const char *name,
                          unsigned number, const void *values, const void *earlier)
{
    if (!takes_item(walk, SECTION_ROWS))
        return;

    struct ini_name section = section_text(kind, name, number);
    bool overrides = kind == SECTION_PORT_PRIORITY;

    walk->at_section(walk,
                     &(struct walk_section){section.text, section_schemas[kind].settings, values,
                                            overrides ? &walk->store->priorities[number] : NULL,
                                            earlier, kind == SECTION_PORT});
}

static const struct vlan_config *find_vlan(const struct store *store, unsigned id)
{
    for (unsigned i = 0; i < store->config.vlan_count; i++) {
        if (store->vlans[i].id == id)
            return &store->vlans[i];
    }
    return NULL;
}

/* One of the two may be null. */
static void walk_port(const struct config_walk *walk, const struct port_config *port,
                      const struct port_config *earlier, unsigned priorities)
{
    const char *name = port ? port->name : earlier->name;

    /* A port's name points into its section, so the same pointer means that both share that. */
    if (!walk->earlier || !port || !earlier || port->name != earlier->name ||
        memcmp(&port->l3.mac, &earlier->l3.mac, sizeof(port->l3.mac)) != 0)
        enter_section(walk, SECTION_PORT, name, 0, port, earlier);
    FOR_EACH_BIT (priority, priorities)
        enter_section(walk, SECTION_PORT_PRIORITY, name, priority,
                      port ? &port->priorities[priority] : NULL,
                      earlier ? &earlier->priorities[priority] : NULL);
}

/* Only a port or a VLAN can be missing from one of the two. Its values are then null. */
static void walk_sections(const struct config_walk *walk)
{
    const struct store *store = walk->store;
    const struct store *earlier = walk->earlier ? walk->earlier : store;
    /* A comparison tells only of the keys that a port's priority sets itself. */
    unsigned priorities = walk->earlier ? store->overridden | earlier->overridden : UINT8_MAX;

    for (enum section_kind kind = 0; kind < SINGLE_SECTIONS; kind++)
        enter_section(walk, kind, NULL, 0, store, earlier);
    for (size_t i = 0; i < store->catalog->count; i++) {
        const struct policy_schema *policy = store->catalog->policies[i];
        struct ini_name section = section_text(SECTION_POLICY, policy->name, 0);

        if (takes_item(walk, SECTION_ROWS))
            walk->at_section(walk, &(struct walk_section){section.text, policy->settings,
                                                          store->policy_settings[i], NULL,
                                                          earlier->policy_settings[i], false});
    }
    for (unsigned i = 0; i < PRIORITIES; i++)
        enter_section(walk, SECTION_PRIORITY, NULL, i, &store->priorities[i],
                      &earlier->priorities[i]);
    for (unsigned i = 0; i < earlier->config.port_count; i++) {
        const struct port_config *port = &earlier->ports[i];

        if (!port->is_vacant && !port_named(&store->config, port->name, i))
            walk_port(walk, NULL, port, priorities);
    }
    for (unsigned i = 0; i < store->config.port_count; i++) {
        const struct port_config *port = &store->ports[i];

        if (!port->is_vacant)
            walk_port(walk, port, port_named(&earlier->config, port->name, i), priorities);
    }
    if (walk->earlier && store->config.vlan_count == earlier->config.vlan_count &&
        memcmp(store->vlans, earlier->vlans, store->config.vlan_count * sizeof(*store->vlans)) == 0)
        return;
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

    for (size_t i = skip_listed(walk, config->route_count); i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];

        if (!takes_item(walk, 1 + route->next_hop_count))
            return;
        hops.text[0] = '\0';
        for (unsigned hop = 0; hop < route->next_hop_count; hop++)
            APPEND(&hops, "%s%s", hop ? ", " : "",
                   zoned_text(&route->next_hops[hop], next_hop_zone(route, hop)).text);
        walk->visit_value(walk->context, "routes", prefix_text(&route->prefix).text,
                          route->next_hop_count ? hops.text : "drop", false);
    }
    for (size_t i = skip_listed(walk, config->neighbor_count);
         i < config->neighbor_count && takes_item(walk, 1); i++)
        walk->visit_value(walk->context, "neighbors",
                          zoned_text(&config->neighbors[i].address, config->neighbors[i].zone).text,
                          mac_text(&config->neighbors[i].mac).text, false);
    for (size_t i = skip_listed(walk, config->pin_count);
         i < config->pin_count && takes_item(walk, 1); i++) {
        const struct pin *pin = &config->pins[i];

        walk->visit_value(walk->context, "pins", pin_key(pin).text,
                          pin->next_hop.version ? ip_text(&pin->next_hop).text
                                                : config->ports[pin->port].name,
                          false);
    }
}

bool config_visit_part(const struct config *config, struct config_cursor *cursor,
                       void (*visit)(void *context, const char *section, const char *key,
                                     const char *value, bool is_default),
                       void *context)
{
    struct walk_part part = {.next = cursor->next, .rows_left = PART_ROWS};
    struct config_walk walk = {store_of(config), .at_section = visit_values, .visit_value = visit,
                               .context = context, .part = &part};

    walk_sections(&walk);
    visit_tables(&walk);
    cursor->next = part.next;
    return part.at > part.next;
}

void config_visit(const struct config *config,
                  void (*visit)(void *context, const char *section, const char *key,
                                const char *value, bool is_default),
                  void *context)
{
    for (struct config_cursor cursor = {0}; config_visit_part(config, &cursor, visit, context);)
        continue;
}

static void compare_values(const struct config_walk *walk, const struct walk_section *current)
{
    const struct ini_section *section = ini_section(&walk->store->ini, current->name);
    const struct ini_section *earlier = ini_section(&walk->earlier->ini, current->name);
    struct setting_text buffers[2];

    if (current->inherited && !section && !earlier)
        return;
    for (const struct setting *setting = current->settings; setting && setting->key; setting++) {
        const struct ini_entry *was = ini_find(earlier, setting->key);
        const struct ini_entry *is = ini_find(section, setting->key);
        bool comes_or_goes = current->is_port && (!current->values || !current->earlier);

        if ((current->inherited || comes_or_goes) && !was && !is)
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

static size_t write_header(const struct ini_section *section, struct config_cursor *cursor,
                           FILE *out)
{
    if (cursor->has_header)
        return 0;
    cursor->has_header = true;
    fprintf(out, "\n[%s]\n", section->name);
    return strlen(section->name);
}

/* Goes on from the cursor's entry, and adds to `bytes`. False if the part ends in the section. */
static bool write_section(const struct store *store, const struct ini_section *section,
                          struct config_cursor *cursor, size_t *bytes, FILE *out)
{
    struct setting_text buffer;

    if (section->kind == SECTION_PORT) /* whose header alone makes a port */
        *bytes += write_header(section, cursor, out);
    for (; cursor->entry < section->entry_count; cursor->entry++) {
        const struct ini_entry *entry = &section->entries[cursor->entry];

        if (*bytes >= CONFIG_PART_BYTES)
            return false;

        const char *value = entry->value ? value_to_write(store, entry, &buffer) : "";
        const char *quote = ini_quote_for(value); /* never null, for a value that was taken */
        assert(quote);
        if (!*value)
            continue;
        *bytes += write_header(section, cursor, out) + strlen(entry->key) + strlen(" = \n") +
                  strlen(value);
        fprintf(out, "%s = %s%s%s\n", entry->key, quote, value, quote);
    }
    cursor->entry = 0;
    cursor->has_header = false;
    return true;
}

bool config_write_part(const struct config *config, struct config_cursor *cursor, FILE *out)
{
    const struct store *store = store_of(config);
    size_t bytes = 0;

    if (!cursor->kind && !cursor->next && !cursor->entry)
        fprintf(out, "; The settings of %s. Keys that are not here have their defaults.\n",
                config->name);
    for (; cursor->kind < SECTION_KINDS; cursor->kind++, cursor->next = 0) {
        for (; cursor->next < store->ini.section_count; cursor->next++) {
            const struct ini_section *section = store->ini.sections[cursor->next];

            if (section->kind == cursor->kind &&
                !write_section(store, section, cursor, &bytes, out))
                return true;
        }
    }
    return false;
}

void config_write(const struct config *config, FILE *out)
{
    for (struct config_cursor cursor = {0}; config_write_part(config, &cursor, out);)
        continue;
}

static void visit_live_keys(const struct config_walk *walk, const struct walk_section *current)
{
    for (const struct setting *setting = current->settings; setting && setting->key; setting++) {
        if (setting->flags & SETTING_LIVE)
            walk->visit_key(walk->context, current->name, setting);
    }
}

bool config_visit_live_keys_part(const struct config *config, struct config_cursor *cursor,
                                 void (*visit)(void *context, const char *section,
                                               const struct setting *setting),
                                 void *context)
{
    struct walk_part part = {.next = cursor->next, .rows_left = PART_ROWS};

    walk_sections(&(struct config_walk){store_of(config), .at_section = visit_live_keys,
                                        .visit_key = visit, .context = context, .part = &part});
    cursor->next = part.next;
    return part.at > part.next;
}

void config_visit_live_keys(const struct config *config,
                            void (*visit)(void *context, const char *section,
                                          const struct setting *setting),
                            void *context)
{
    for (struct config_cursor cursor = {0};
         config_visit_live_keys_part(config, &cursor, visit, context);)
        continue;
}
