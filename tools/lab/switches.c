/*
 * The daemon's configuration knows nothing of roles or kinds of port. So each switch gets a patch
 * with the keys that select it, under the name of their file and with their own line numbers.
 * Errors then point at what the user wrote.
 */
#include "tools/lab/switches.h"

#include <errno.h>
#include <stdlib.h>

#include "dataplane/policy.h"
#include "lib/config/patch.h"
#include "lib/text.h"

#define MIN_MTU 1500

struct rule {
    const struct section_scope *scope;
    const struct ini_entry *entry;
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

/* The lab ignores keys that tie a real switch to its machine, so that its file runs unedited. */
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

static void add_derived(struct config_patch *patch, const struct switch_rules *rules,
                        const struct fabric_node *node, uint32_t packet_bytes)
{
    const struct fabric *fabric = rules->fabric;

    config_patch_layer(patch, "the fabric");
    config_patch_section(patch, "switch");
    config_patch_set(patch, "name", VALUE_NAME(node->name.text));
    config_patch_set(patch, "stall", VALUE_TIME(rules->stall));
    config_patch_section(patch, "forecast");
    config_patch_set(patch, "key_file", VALUE_TEXT("/dev/null")); /* the lab signs no datagram */
    for (const uint32_t *end = node->ends; end < node->ends + node->port_count; end++) {
        const struct fabric_link *link = &fabric->links[*end / 2];
        struct interface_config l3 = {fabric_mac(*end), 1, {fabric_address(fabric, *end)}};
        struct ip_prefix peer = fabric_address(fabric, *end ^ 1);
        struct mac_address peer_mac = fabric_mac(*end ^ 1);

        config_patch_section(
            patch, section_text(SECTION_PORT, fabric_port_name(fabric, *end).text, 0).text);
        config_patch_set(patch, "address", VALUE_ADDRESSES(l3));
        config_patch_set(patch, "mac", VALUE_MAC(l3.mac));
        config_patch_set(patch, "wire_speed", VALUE_SPEED(link->speed_bps));
        config_patch_set(patch, "delay", VALUE_TIME(link->delay));
        config_patch_set(patch, "mtu", VALUE_COUNT(max_u64(packet_bytes, MIN_MTU)));
        config_patch_neighbor(patch, &peer.address, &peer_mac);
    }
}

static struct ini_name header_of(const struct section_scope *scope, const char *port)
{
    struct ini_name name = {""};

    if (port)
        return section_text(scope->section->kind, port, scope->priority);
    APPEND(&name, "%s", scope->bare_name);
    return name;
}

/* Copies the rules of one layer. A section counts as starting on the line before its first key. */
static void add_rules(struct config_patch *patch, const struct ini *ini, const struct rule *first,
                      const struct rule *end, const char *port)
{
    uint32_t file = first->entry->place.file;

    config_patch_layer(patch, file ? ini->files[file - 1] : NULL);
    for (const struct rule *rule = first; rule < end; rule++) {
        if (rule == first || rule->scope != rule[-1].scope) {
            patch->line = rule->entry->place.line - 1;
            config_patch_section(patch, header_of(rule->scope, port).text);
        }
        config_patch_copy(patch, rule->entry);
    }
}

static bool same_selector(const struct selector *a, const struct selector *b)
{
    return a->level == b->level && a->value == b->value && a->cable == b->cable;
}

static bool share_a_layer(const struct rule *a, const struct rule *b)
{
    return a->entry->place.layer == b->entry->place.layer &&
           section_is_for_ports(a->scope->section) == section_is_for_ports(b->scope->section) &&
           same_selector(&a->scope->nodes, &b->scope->nodes) &&
           same_selector(&a->scope->ports, &b->scope->ports);
}

static void add_scenario(struct config_patch *patch, const struct switch_rules *rules, uint32_t id)
{
    const struct fabric *fabric = rules->fabric;
    const struct fabric_node *node = &fabric->nodes[id];
    const struct rule *last = rules->rules + rules->rule_count;

    for (const struct rule *first = rules->rules, *end = first; first < last; first = end) {
        while (end < last && share_a_layer(first, end))
            end++;
        if (!selects_node(fabric, &first->scope->nodes, id))
            continue;
        if (!section_is_for_ports(first->scope->section)) {
            add_rules(patch, rules->ini, first, end, NULL);
            continue;
        }
        for (uint32_t port = 0; port < node->port_count; port++)
            if (selects_port(fabric, &first->scope->ports, node->ends[port]))
                add_rules(patch, rules->ini, first, end,
                          fabric_port_name(fabric, node->ends[port]).text);
    }
}

/* Refuses settings that a real port may have, but a port on a simulated link may not. */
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

/* Runs the lab's own checks. On any failure, frees `*config` and names the switch in the error. */
static int check_switch(int result, const struct fabric_node *node, uint32_t packet_bytes,
                        struct config **config, struct error *error)
{
    struct buffer_profile *profile = NULL;

    if (!result && *config)
        result = check_ports(*config, packet_bytes, error);
    if (!result && *config)
        result = buffer_profile_make(*config, NULL, &profile, error);
    free(profile);
    if (result) {
        APPEND(error, " (on %s)", node->name.text);
        config_free(*config);
        *config = NULL;
    }
    return result;
}

/* Applies each layer as a `set` of its own, and releases the patch. With none, `config` is null. */
static int apply_layers(struct config_patch *patch, const struct config *base,
                        struct config **config, struct error *error)
{
    int result = patch->failed ? error_no_memory(error) : 0;

    *config = NULL;
    for (size_t i = 0; i < patch->count && !result; i++) {
        struct config *next = NULL;

        result = config_change_all(*config ? *config : base, &patch->layers[i], 1, &next, error);
        config_free(*config);
        *config = next;
    }
    config_patch_release(patch);
    return result;
}

/*
 * A pooled link sends one frame at a time, so frames that its parts would carry at once wait in its
 * queue. They are no sign of congestion, and its ECN thresholds rise by one for each further part.
 */
static int allow_for_pools(const struct fabric *fabric, const struct fabric_node *node,
                           uint32_t packet_bytes, struct config **config, struct error *error)
{
    struct config_patch patch = {0};
    struct config *raised = NULL;

    for (uint32_t port = 0; port < node->port_count; port++) {
        const struct port_config *own = &(*config)->ports[port];
        uint64_t bytes =
            fabric->links[node->ends[port] / 2].pooled * (uint64_t)(packet_bytes + ETH_BYTES);

        if (bytes && !patch.count)
            config_patch_layer(&patch, NULL);
        for (unsigned priority = 0; bytes && priority < PRIORITIES; priority++) {
            const struct ramp *ecn = &own->priorities[priority].ecn;

            config_patch_section(&patch,
                                 section_text(SECTION_PORT_PRIORITY, own->name, priority).text);
            config_patch_set(&patch, "ecn_min", VALUE_BYTES(ecn->min_bytes + bytes));
            config_patch_set(&patch, "ecn_max", VALUE_BYTES(ecn->max_bytes + bytes));
        }
    }

    int result = apply_layers(&patch, *config, &raised, error);
    if (raised) {
        config_free(*config);
        *config = raised;
    }
    return result;
}

int switch_config_build(const struct switch_rules *rules, uint32_t node,
                        const struct routes *routes, uint32_t packet_bytes, struct config **config,
                        struct error *error)
{
    struct config_patch patch = {0};

    *config = NULL;
    add_derived(&patch, rules, &rules->fabric->nodes[node], packet_bytes);
    add_scenario(&patch, rules, node);
    routes_add_to_patch(routes, node, &patch);

    int result = config_patch_build(&patch, policy_catalog(), config, error);
    config_patch_release(&patch);
    if (!result)
        result = allow_for_pools(rules->fabric, &rules->fabric->nodes[node], packet_bytes, config,
                                 error);
    return check_switch(result, &rules->fabric->nodes[node], packet_bytes, config, error);
}

int switch_config_change(const struct switch_rules *rules, uint32_t node, const struct config *base,
                         struct config **config, struct error *error)
{
    struct config_patch patch = {0};

    add_scenario(&patch, rules, node);
    return check_switch(apply_layers(&patch, base, config, error), &rules->fabric->nodes[node], 0,
                        config, error);
}

int switch_config_reroute(const struct config *base, const struct routes *routes, uint32_t node,
                          struct config **config, struct error *error)
{
    struct config_patch patch = {0};

    config_patch_layer(&patch, NULL);
    config_patch_section(&patch, "routes");
    for (size_t i = 0; i < base->route_count; i++)
        config_patch_restore(&patch, prefix_text(&base->routes[i].prefix).text, NULL);
    /* The only leaf of a fabric has no routes, whatever fails. */
    if (!routes_add_to_patch(routes, node, &patch) && !patch.failed)
        config_patch_release(&patch);
    return apply_layers(&patch, base, config, error);
}
