/*
 * The daemon's reader knows nothing of roles or kinds of port, so each switch gets the keys that
 * are for it written out again, under the name of their file and on their own lines. Errors then
 * point at what the user wrote.
 */
#include "tools/lab/switches.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "dataplane/policy.h"
#include "lib/text.h"
#include "lib/units.h"

#define LEAST_MTU 1500

struct rule {
    const struct section_scope *scope;
    const struct ini_entry *entry;
};

/* A source in the making. */
struct layer {
    const char *file; /* null for words */
    char *text;
    size_t length;
};

struct layers {
    struct layer *each;
    size_t count, capacity;
    bool failed;
};

static int compare_rules(const void *a, const void *b)
{
    uint64_t ranks[2][4];

    for (size_t i = 0; i < 2; i++) {
        const struct rule *rule = i ? b : a;

        ranks[i][0] = rule->scope->ports.level;
        ranks[i][1] = rule->scope->nodes.level;
        ranks[i][2] = rule->entry->place.layer;
        ranks[i][3] = rule->entry->place.line;
    }
    for (size_t i = 0; i < ARRAY_SIZE(ranks[0]); i++)
        if (ranks[0][i] != ranks[1][i])
            return ranks[0][i] < ranks[1][i] ? -1 : 1;
    return 0;
}

/* Keys that tie a real switch to its machine, so that its file can be tried as it is. */
static bool is_ignored(const struct ini_entry *entry)
{
    if (entry->section->kind == SECTION_PORT)
        return !strcmp(entry->key, "interface") || !strcmp(entry->key, "device");
    return entry->section->kind == SECTION_SWITCH &&
           (!strcmp(entry->key, "name") || !strcmp(entry->key, "stall"));
}

int switch_rules_init(struct switch_rules *rules, const struct ini *ini,
                      const struct fabric *fabric, bool is_change, struct error *error)
{
    size_t entries = 1;

    for (size_t i = 0; i < ini->section_count; i++)
        entries += ini->sections[i]->entry_count;
    *rules = (struct switch_rules){.ini = ini,
                                   .fabric = fabric,
                                   .scopes =
                                       calloc(ini->section_count + 1, sizeof(struct section_scope)),
                                   .rules = calloc(entries, sizeof(struct rule))};
    if (!rules->scopes || !rules->rules)
        return error_no_memory(error);
    for (size_t i = 0; i < ini->section_count; i++) {
        const struct ini_section *section = ini->sections[i];

        if (!section_is_for_switches(section))
            continue;
        if (scope_of(fabric, section, &rules->scopes[i], error))
            return ini_locate(ini, section->place, error);
        for (size_t n = 0; n < section->entry_count; n++)
            if (!is_ignored(&section->entries[n]) && (section->entries[n].value || is_change))
                rules->rules[rules->rule_count++] =
                    (struct rule){&rules->scopes[i], &section->entries[n]};
    }
    qsort(rules->rules, rules->rule_count, sizeof(struct rule), compare_rules);
    return 0;
}

void switch_rules_release(struct switch_rules *rules)
{
    free(rules->scopes);
    free(rules->rules);
}

/* Null, and noted in `failed`, if memory ran out. Close it before opening the next. */
static FILE *open_layer(struct layers *layers, const char *file)
{
    if (layers->count == layers->capacity) {
        size_t capacity = 2 * layers->capacity + 16;
        struct layer *each = reallocarray(layers->each, capacity, sizeof(*each));

        layers->failed |= !each;
        if (!each)
            return NULL;
        layers->each = each;
        layers->capacity = capacity;
    }

    struct layer *layer = &layers->each[layers->count];
    *layer = (struct layer){.file = file};

    FILE *out = open_memstream(&layer->text, &layer->length);
    layers->count += out != NULL;
    layers->failed |= !out;
    return out;
}

static void close_layer(struct layers *layers, FILE *out)
{
    layers->failed |= ferror(out);
    layers->failed |= fclose(out) || !layers->each[layers->count - 1].text;
}

static void release_layers(struct layers *layers)
{
    for (size_t i = 0; i < layers->count; i++)
        free(layers->each[i].text);
    free(layers->each);
}

static void add_derived(struct layers *layers, const struct fabric *fabric,
                        const struct fabric_node *node, uint32_t packet_bytes)
{
    FILE *out = open_layer(layers, "the fabric");

    if (!out)
        return;
    fprintf(out, "[switch]\nname = %s\nstall = 0\n", node->name.text);
    fputs("[forecast]\nkey_file = /dev/null\n", out); /* no datagram is sent, so none is signed */
    for (const uint32_t *end = node->ends; end < node->ends + node->port_count; end++) {
        const struct fabric_link *link = &fabric->links[*end / 2];
        struct ip_prefix own = fabric_address(fabric, *end),
                         peer = fabric_address(fabric, *end ^ 1);
        struct mac_address mac = fabric_mac(*end), peer_mac = fabric_mac(*end ^ 1);
        struct unit_text speed = speed_text(link->speed_bps);

        fprintf(out, "[port %s]\naddress = %s\nmac = %s\n", fabric_port_name(fabric, *end).text,
                prefix_text(&own).text, mac_text(&mac).text);
        fprintf(out, "wire_speed = %s\ndelay = %s\nmtu = %" PRIu64 "\n", speed.text,
                time_text(link->delay).text, max_u64(packet_bytes, LEAST_MTU));
        fprintf(out, "[neighbors]\n%s = %s\n", ip_text(&peer.address).text,
                mac_text(&peer_mac).text);
    }
    close_layer(layers, out);
}

static struct ini_name header_of(const struct section_scope *scope, const char *port)
{
    struct ini_name name = {""};

    if (port)
        return section_text(scope->section->kind, port, scope->priority);
    APPEND(&name, "%s", scope->bare_name);
    return name;
}

/* Rules of one layer, in its order. A header had a line of its own, so there is room for it. */
static void add_rules(struct layers *layers, const struct ini *ini, const struct rule *first,
                      const struct rule *end, const char *port)
{
    uint32_t file = first->entry->place.file, line = 1;
    FILE *out = open_layer(layers, file ? ini->files[file - 1] : NULL);

    if (!out)
        return;
    for (const struct rule *rule = first; rule < end; rule++) {
        const struct ini_entry *entry = rule->entry;
        const char *value = entry->value ? entry->value : "";
        const char *quote = ini_quote_for(value);
        bool needs_header = rule == first || rule->scope != rule[-1].scope;

        for (; file && line + needs_header < entry->place.line; line++)
            fputc('\n', out);
        if (needs_header)
            fprintf(out, file ? "[%s]\n" : "%s ", header_of(rule->scope, port).text);
        fprintf(out, "%s=%s%s%s%s%c", entry->key, quote, value, quote,
                entry->maybe_cut ? ";cut" : "", file ? '\n' : ' ');
        line = entry->place.line + 1;
    }
    close_layer(layers, out);
}

static bool same_selector(const struct selector *a, const struct selector *b)
{
    return a->level == b->level && a->value == b->value && a->cable == b->cable;
}

static bool go_together(const struct rule *a, const struct rule *b)
{
    return a->entry->place.layer == b->entry->place.layer &&
           section_is_for_ports(a->scope->section) == section_is_for_ports(b->scope->section) &&
           same_selector(&a->scope->nodes, &b->scope->nodes) &&
           same_selector(&a->scope->ports, &b->scope->ports);
}

static void add_scenario(struct layers *layers, const struct switch_rules *rules, uint32_t id)
{
    const struct fabric *fabric = rules->fabric;
    const struct fabric_node *node = &fabric->nodes[id];
    const struct rule *last = rules->rules + rules->rule_count;

    for (const struct rule *first = rules->rules, *end = first; first < last; first = end) {
        while (end < last && go_together(first, end))
            end++;
        if (!selects_node(fabric, &first->scope->nodes, id))
            continue;
        if (!section_is_for_ports(first->scope->section)) {
            add_rules(layers, rules->ini, first, end, NULL);
            continue;
        }
        for (uint32_t port = 0; port < node->port_count; port++)
            if (selects_port(fabric, &first->scope->ports, node->ends[port]))
                add_rules(layers, rules->ini, first, end,
                          fabric_port_name(fabric, node->ends[port]).text);
    }
}

/* What a real port may do, but one on a modelled cable may not. */
static int check_ports(const struct config *config, uint32_t packet_bytes, struct error *error)
{
    for (const struct port_config *port = config->ports; port < config->ports + config->port_count;
         port++) {
        struct ini_name section = section_text(SECTION_PORT, port->name, 0);

        if (port->speed_bps == SETTING_NONE)
            return config_blame(config, section.text, "speed", error,
                                "[%s] speed: a port in the lab is no faster than its link",
                                section.text);
        if (port->pfc_send == PFC_SEND_BACKPRESSURE)
            return config_blame(config, section.text, "pfc_send", error,
                                "[%s] pfc_send: a cable has no backpressure", section.text);
        if (port->mtu < packet_bytes)
            return config_blame(config, section.text, "mtu", error,
                                "[%s] mtu: with their path_mtu, hosts send packets of %u bytes",
                                section.text, packet_bytes);
    }
    return 0;
}

/* Frees `*config` on failure, and says which switch failed. */
static int conclude(int result, const struct fabric_node *node, uint32_t packet_bytes,
                    struct config **config, struct error *error)
{
    struct buffer_profile *plan = NULL;

    if (!result && *config)
        result = check_ports(*config, packet_bytes, error);
    if (!result && *config)
        result = buffer_profile_make(*config, NULL, &plan, error);
    free(plan);
    if (result) {
        APPEND(error, " (on %s)", node->name.text);
        config_free(*config);
        *config = NULL;
    }
    return result;
}

static int build_layers(const struct layers *layers, const char *routes, struct config **config,
                        struct error *error)
{
    struct ini_source *sources = calloc(layers->count + 1, sizeof(*sources));
    size_t count = 0;

    if (!sources || layers->failed) {
        free(sources);
        return error_no_memory(error);
    }
    for (const struct layer *layer = layers->each; count < layers->count; layer++)
        sources[count++] =
            layer->file
                ? (struct ini_source){.name = layer->file, .text = layer->text}
                : (struct ini_source){.words = (const char *const *)&layer->text, .word_count = 1};
    if (strchr(routes, '='))
        sources[count++] = (struct ini_source){.words = &routes, .word_count = 1};

    int result = config_build(sources, count, policy_catalog(), config, error);
    free(sources);
    return result;
}

int switch_config_build(const struct switch_rules *rules, uint32_t node, const char *routes,
                        uint32_t packet_bytes, struct config **config, struct error *error)
{
    struct layers layers = {0};

    *config = NULL;
    add_derived(&layers, rules->fabric, &rules->fabric->nodes[node], packet_bytes);
    add_scenario(&layers, rules, node);

    int result = build_layers(&layers, routes, config, error);
    release_layers(&layers);
    return conclude(result, &rules->fabric->nodes[node], packet_bytes, config, error);
}

/* Makes each layer's change in turn. `*config` starts null, and is the caller's to free. */
static int change_by(const struct layers *layers, const struct config *base, struct config **config,
                     struct error *error)
{
    int result = layers->failed ? error_no_memory(error) : 0;

    for (size_t i = 0; i < layers->count && !result; i++) {
        struct config *next = NULL;

        result = config_change(*config ? *config : base, (const char *const *)&layers->each[i].text,
                               1, true, &next, error);
        config_free(*config);
        *config = next;
    }
    return result;
}

int switch_config_change(const struct switch_rules *rules, uint32_t node, const struct config *base,
                         struct config **config, struct error *error)
{
    struct layers layers = {0};

    *config = NULL;
    add_scenario(&layers, rules, node);

    int result = change_by(&layers, base, config, error);
    release_layers(&layers);
    return conclude(result, &rules->fabric->nodes[node], 0, config, error);
}

int switch_config_reroute(const struct config *base, const char *routes, struct config **config,
                          struct error *error)
{
    struct layers layers = {0};
    FILE *out = open_layer(&layers, NULL);

    if (out) {
        fputs("routes", out);
        for (size_t i = 0; i < base->route_count; i++)
            fprintf(out, " %s=", prefix_text(&base->routes[i].prefix).text);
        close_layer(&layers, out);
    }
    if ((out = open_layer(&layers, NULL))) {
        fputs(routes, out);
        close_layer(&layers, out);
    }
    *config = NULL;

    int result = change_by(&layers, base, config, error);
    release_layers(&layers);
    return result;
}
