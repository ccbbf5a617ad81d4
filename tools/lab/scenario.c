#include "tools/lab/scenario.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "dataplane/policy.h"
#include "lib/host/host.h"
#include "lib/text.h"
#include "tools/lab/engine/host_buffer.h"
#include "tools/lab/fabric/build.h"
#include "tools/lab/traffic/traffic.h"

#define RUN(field) offsetof(struct run_settings, field)
#define EVENT(field) offsetof(struct event_settings, field)
#define FORECASTER(field) offsetof(struct forecaster_settings, field)
#define IO(field) offsetof(struct io_settings, field)
#define HOST_BUFFER(field) offsetof(struct host_buffer_settings, field)
#define LATEST "1000000s"

/* clang-format off */
const struct setting run_setting_table[] = {
    {"seed", SETTING_COUNT, RUN(seed), "1",
     .help = "Seeds traffic, QP numbers and so ECMP, marking, link errors and the order of workers"},
    {"duration", SETTING_TIME, RUN(duration), "unlimited", "1ns", LATEST,
     .flags = SETTING_TAKES_UNLIMITED,
     .help = "End the run at this time, even with flows under way"},
    {"patience", SETTING_TIME, RUN(patience), "auto", "1us", LATEST, .flags = SETTING_TAKES_AUTO,
     .help = "How long nothing may be delivered before the run ends with a diagnosis"},
    {"capture_from", SETTING_TIME, RUN(capture_from), "0", "0", LATEST,
     .help = "When captures begin"},
    {"capture_frames", SETTING_COUNT, RUN(capture_frames), "100000", "1",
     .flags = SETTING_TAKES_UNLIMITED, .help = "The most frames in each capture"},
    {0},
};

const struct setting event_setting_table[] = {
    {"at", SETTING_TIME, EVENT(at), "0", "0", LATEST,
     .help = "When it happens"},
    {"until", SETTING_TIME, EVENT(until), "none", "1ns", LATEST, .flags = SETTING_TAKES_NONE,
     .help = "When a failure or a storm ends"},
    {"fail", SETTING_TEXT, EVENT(fail),
     .help = "The links that fail, by their two ends: `leaf0 spine1`"},
    {"set", SETTING_TEXT, EVENT(set),
     .help = "A live change of switches: `leaf priority 3 ecn_min=50KB`"},
    {"storm", SETTING_TEXT, EVENT(storm),
     .help = "The host that pauses its switch without a break"},
    {"priority", SETTING_COUNT, EVENT(priority), "3", "0", "7",
     .help = "The priority that the storm pauses"},
    {0},
};

const struct setting forecaster_setting_table[] = {
    {"size_error", SETTING_PROBABILITY, FORECASTER(size_error), "0%",
     .help = "Each forecast's bytes are this much too many or too few"},
    {"time_error", SETTING_PROBABILITY, FORECASTER(time_error), "0%",
     .help = "Its time until the start, and its duration, are this much too long or too short"},
    {"loss", SETTING_PROBABILITY, FORECASTER(loss), "0%",
     .help = "The odds that it does not reach a leaf, drawn for each leaf"},
    {"untimed", SETTING_BOOL, FORECASTER(untimed), "no", .help = "Forecasts say only who sends to whom: each pair of hosts as if it sent all the time"},
    {0},
};

static const struct setting io_setting_table[] = {
    {"polled", SETTING_BOOL, IO(polled), "no",
     .help = "Switches poll rings as the daemon does. The other keys need this"},
    {"rx_ring", SETTING_COUNT, IO(rx_ring), "1024", "32", "32768",
     .help = "Frames in each receive ring; one that finds it full is lost"},
    {"tx_ring", SETTING_COUNT, IO(tx_ring), "64", "1", "32768",
     .help = "Frames in each transmit ring"},
    {"poll_interval", SETTING_TIME, IO(poll_interval), "1us", "10ns", "1ms",
     .help = "The longest time between two rounds of polling, apart from gaps"},
    {"gap", SETTING_TIME, IO(gap), "0", "0", "100ms",
     .help = "The longest gap, in which a switch's workers do not run"},
    {"gap_interval", SETTING_TIME, IO(gap_interval), "1ms", "1us", "3600s",
     .help = "The mean time from the end of one gap to the next"},
    {0},
};

const struct setting host_buffer_setting_table[] = {
    {"xoff", SETTING_BYTES, HOST_BUFFER(xoff_bytes), "none", "1", "1GiB", .flags = SETTING_TAKES_NONE,
     .help = "The host sends XOFF once this much waits in its receive buffer; with `none` it has no such buffer"},
    {"headroom", SETTING_BYTES, HOST_BUFFER(headroom_bytes), "auto", "0", "1GiB", .flags = SETTING_TAKES_AUTO,
     .help = "What it can take after that; `auto` is a ConnectX's allowance for a cable of 7 m"},
    {"drain", SETTING_SPEED, HOST_BUFFER(drain_bps), "auto", "1M", "1600G", .flags = SETTING_TAKES_AUTO,
     .help = "The speed at which the buffer drains, as over PCIe; `auto` is the link's"},
    {0},
};

/* In the order of enum lab_section. */
static const struct lab_schema {
    const char *word;
    const char *pattern;
    const struct setting *settings;
} lab_schemas[] = {
    {"run", "run", run_setting_table},
    {"fabric", "fabric", fabric_setting_table},
    {"link", "link A B", link_setting_table},
    {"event", "event NAME", event_setting_table},
    {"forecaster", "forecaster", forecaster_setting_table},
    {"io", "io", io_setting_table},
    {"host_buffer", "host_buffer", host_buffer_setting_table},
    {"nic", "nic", nic_setting_table},
    {"dcqcn", "dcqcn", dcqcn_setting_table},
};
/* clang-format on */

static const char *without_nodes(const char *name)
{
    struct ini_name word;
    const char *rest = first_word(name, &word);

    return *rest && selector_is_plausible(word.text) ? rest : name;
}

/* Improves on the daemon's complaint about a section that it does not know. */
static void suggest_section(const char *name, const char *word, struct error *error)
{
    struct nearest_word nearest = {.word = word};
    struct ini_name second;

    first_word(first_word(name, &second), &second);
    for (size_t i = 0; i < ARRAY_SIZE(lab_schemas); i++)
        nearest_offer(&nearest, lab_schemas[i].word);
    nearest_offer(&nearest, "traffic");
    nearest_offer(&nearest, "job");
    for (enum role role = 0; role < ROLES && second.text[0]; role++)
        nearest_offer(&nearest, role_names[role]);
    if (!strstr(error->text, "; the sections are"))
        return;
    error_set(error, EINVAL, "unknown section [%.80s]", name);
    if (!nearest_suggest(&nearest, error))
        APPEND(error, "; there are [run], [fabric], [link A B], [event NAME], [traffic NAME], "
                      "[job NAME], [forecaster], [io], [host_buffer], [nic], [dcqcn] and the "
                      "sections of roceswd");
}

/* `name` has no nodes in front. Rewrites it in its one spelling, and returns its kind. */
static int name_bare_section(struct ini_name *name, struct error *error)
{
    struct ini_rules daemon = schema_rules(policy_catalog());
    struct ini_name word;
    const char *rest = first_word(name->text, &word);

    if (traffic_owns_section(name->text))
        return LAB_TRAFFIC;
    for (size_t i = 0; i < ARRAY_SIZE(lab_schemas); i++) {
        if (strcasecmp(word.text, lab_schemas[i].word))
            continue;
        if (*rest && !strchr(lab_schemas[i].pattern, ' '))
            return error_set(error, EINVAL, "unknown section [%.80s]; did you mean [%s]?",
                             name->text, lab_schemas[i].pattern);
        return LAB_RUN + (int)i;
    }

    int kind = daemon.name_section(daemon.context, name, error);
    if (kind < 0)
        suggest_section(name->text, word.text, error);
    if (kind == SECTION_VLAN || kind == SECTION_ROUTES || kind == SECTION_NEIGHBORS)
        return error_set(error, EINVAL, "the lab derives addresses and routes, and takes no [%s]",
                         name->text);
    return kind;
}

static int name_section(const void *context, struct ini_name *name, struct error *error)
{
    struct ini_name bare = {""};
    size_t nodes_length = (size_t)(without_nodes(name->text) - name->text);

    (void)context;
    APPEND(&bare, "%s", name->text + nodes_length);

    int kind = name_bare_section(&bare, error);
    if (nodes_length && kind >= LAB_RUN && kind != LAB_HOST_BUFFER && kind != LAB_NIC &&
        kind != LAB_DCQCN)
        return error_set(error, EINVAL, "[%s] is not a section of single nodes", bare.text);
    name->text[strncasecmp(name->text, "all ", nodes_length) ? nodes_length : 0] = '\0';
    APPEND(name, "%s", bare.text);
    return kind;
}

static int name_key(const void *context, const struct ini_section *section, struct ini_name *key,
                    struct error *error)
{
    static const char *const derived[] = {"address", "mac", "vlan", "trunk", "wire_speed"};

    (void)context;
    if (section->kind == LAB_TRAFFIC)
        return 0;
    if (!section_is_for_switches(section)) {
        const struct setting *settings = lab_schemas[section->kind - LAB_RUN].settings;

        return setting_find(settings, key->text)
                   ? 0
                   : setting_unknown(settings, section->name, key->text, error);
    }
    for (size_t i = 0; i < ARRAY_SIZE(derived) && section->kind == SECTION_PORT; i++)
        if (!strcasecmp(key->text, derived[i]))
            return error_set(error, EINVAL, "[%s] %s: the lab derives this from the fabric",
                             section->name, derived[i]);

    struct ini_rules daemon = schema_rules(policy_catalog());
    const struct ini_section bare = {.name = section->name +
                                             (without_nodes(section->name) - section->name),
                                     .kind = section->kind};
    return daemon.name_key(daemon.context, &bare, key, error);
}

int scenario_add(struct ini *ini, const struct ini_source *source, struct error *error)
{
    static const struct ini_rules rules = {name_section, name_key, NULL};

    return ini_add(ini, source, &rules, error);
}

int scenario_read_io(const struct ini *ini, struct io_settings *io, struct error *error)
{
    const struct ini_section *section = ini_section(ini, "io");

    if (settings_load(io_setting_table, ini, section, io, error))
        return -EINVAL;

    /* An explicit `polled = no` turns off a scenario's other keys, as a sweep needs. */
    const struct ini_entry *first = section ? ini_next(section, NULL) : NULL;
    return first && !ini_find(section, "polled")
               ? ini_refuse(ini, first, error, "needs polled = yes")
               : 0;
}

static int check_nodes(const struct fabric *fabric, const struct section_scope *scope,
                       const char *word, struct error *error)
{
    const struct selector *nodes = &scope->nodes;
    bool names_hosts =
        (nodes->level == SELECT_ROLE ? nodes->value : fabric->nodes[nodes->value].role) ==
        ROLE_HOST;

    if (nodes->level == SELECT_CABLE)
        return error_set(error, EINVAL, "'%s' is the name of a port, not of a node", word);
    if (nodes->level != SELECT_ALL && names_hosts == section_is_for_switches(scope->section))
        return error_set(error, EINVAL, "[%s] is for %s, which '%s' is not", scope->bare_name,
                         names_hosts ? "switches" : "hosts", word);
    return 0;
}

/* A role may be absent, so that one file can serve many fabrics. */
static int find_ports(const struct fabric *fabric, struct section_scope *scope,
                      const char *nodes_word, struct error *error)
{
    struct section_id id;

    if (section_parse(scope->bare_name, &id, error) ||
        selector_parse(fabric, id.name.text, &scope->ports, error))
        return -EINVAL;
    scope->priority = id.number;
    if (scope->ports.level < SELECT_NODE)
        return 0;
    for (uint32_t end = 0; end < 2 * fabric->link_count; end++)
        if (fabric_node_at(fabric, end)->role != ROLE_HOST &&
            selects_node(fabric, &scope->nodes, fabric_end(fabric, end)->node) &&
            selects_port(fabric, &scope->ports, end))
            return 0;
    return error_set(error, EINVAL, "no port of %s faces %s",
                     scope->nodes.level ? nodes_word : "any switch", id.name.text);
}

int scope_of(const struct fabric *fabric, const struct ini_section *section,
             struct section_scope *scope, struct error *error)
{
    struct ini_name word = {"all"};

    *scope = (struct section_scope){.section = section, .bare_name = without_nodes(section->name)};
    if (scope->bare_name != section->name)
        first_word(section->name, &word);
    if (selector_parse(fabric, word.text, &scope->nodes, error) ||
        check_nodes(fabric, scope, word.text, error))
        return -EINVAL;
    return section_is_for_ports(section) ? find_ports(fabric, scope, word.text, error) : 0;
}

char *scenario_text(const struct ini *ini)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    for (size_t i = 0; out && i < ini->section_count; i++) {
        fprintf(out, "%s[%s]\n", i ? "\n" : "", ini->sections[i]->name);
        for (const struct ini_entry *entry = NULL; (entry = ini_next(ini->sections[i], entry));) {
            const char *quote = ini_quote_for(entry->value);

            fprintf(out, "%s = %s%s%s\n", entry->key, quote, entry->value, quote);
        }
    }
    if (out)
        fclose(out);
    return text;
}

void scenario_print_reference(FILE *out)
{
    for (int kind = LAB_RUN; kind <= LAB_HOST_BUFFER; kind++) {
        const struct lab_schema *schema = &lab_schemas[kind - LAB_RUN];

        fprintf(out, "%s### `[%s]`\n\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n",
                kind == LAB_RUN ? "" : "\n", schema->pattern);
        for (const struct setting *setting = schema->settings; setting->key; setting++) {
            struct setting_text takes;

            setting_describe(setting, &takes);
            fprintf(out, "| `%s` | %s | %s | %s |\n", setting->key, takes.text,
                    setting->fallback ? setting->fallback : "", setting->help);
        }
    }
}

void scenario_patch_seed(struct config_patch *patch, uint64_t seed)
{
    config_patch_layer(patch, NULL);
    config_patch_own_section(patch, "run", run_setting_table);
    config_patch_set(patch, "seed", VALUE_COUNT(seed));
}
