/*
 * ns-3's topology files: the counts, the switches' ids, and then a line for each link. SimAI's also
 * have NVSwitches, which join the GPUs of a server and are no nodes of the fabric.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/units.h"
#include "tools/lab/fabric/build.h"
#include "tools/lab/traffic/tokens.h"

#define LINK_FORM "A B RATE DELAY ERROR_RATE"
#define LINK_WORDS 5

enum node_kind {
    NODE_HOST,
    NODE_SWITCH,
    NODE_NVSWITCH,
};

struct topology_reader {
    struct tokens *tokens;
    struct fabric *fabric;
    uint64_t nodes, nvswitches, switches, links; /* as the first line counts them */
    struct listed_node {
        enum node_kind kind;
        uint32_t number; /* in the fabric; of an NVSwitch, its server's, or 0 */
    } *listed;           /* by id */
    uint32_t servers;
    bool has_warned;
};

/* Where the first line has each count after the nodes'. */
struct header_form {
    size_t nvswitches, switches, links;
};

/* Forks that count the leaves put that third, and some add two speeds, which the links repeat. */
static int find_form(const struct tokens *tokens, struct header_form *form, struct error *error)
{
    const bool names_gpu = tokens->count == 6 && isalpha((unsigned char)tokens->words[5][0]);

    *form = (struct header_form){.switches = 1, .links = tokens->count == 3 ? 2 : 3};
    if (names_gpu)
        *form = (struct header_form){2, 3, 4};
    if (tokens->count != 4 && tokens->count != 6)
        return tokens_expect(tokens, 3, "NODES SWITCHES LINKS", error);
    if (!names_gpu)
        tokens_warn(tokens, "this is read as NODES SWITCHES LEAVES LINKS%s",
                    tokens->count == 6 ? ", and two speeds that are ignored" : "");
    return 0;
}

static int read_counts(struct topology_reader *reader, struct error *error)
{
    const struct tokens *tokens = reader->tokens;
    struct header_form form;

    if (find_form(tokens, &form, error) ||
        tokens_whole(tokens, 0, "the number of nodes", 0, UINT32_MAX, &reader->nodes, error) ||
        tokens_whole(tokens, form.switches, "the number of switches", 0, reader->nodes,
                     &reader->switches, error) ||
        (form.nvswitches &&
         tokens_whole(tokens, form.nvswitches, "the number of NVSwitches", 0,
                      min_u64(reader->nodes - reader->switches, FABRIC_MAX_HOSTS),
                      &reader->nvswitches, error)) ||
        tokens_whole(tokens, form.links, "the number of links", 0, UINT32_MAX, &reader->links,
                     error))
        return -EINVAL;

    int result =
        fabric_allocate(reader->fabric, reader->nodes - reader->switches - reader->nvswitches,
                        reader->switches, reader->links, error);
    if (result)
        return result == -EINVAL ? tokens_locate(tokens, error) : result;
    reader->listed = calloc(reader->nodes, sizeof(*reader->listed));
    return reader->listed ? 0 : error_no_memory(error);
}

/* The ids may run over several lines. Those of NVSwitches come first. */
static int read_switches(struct topology_reader *reader, struct error *error)
{
    struct tokens *tokens = reader->tokens;
    const uint64_t count = reader->nvswitches + reader->switches;

    for (uint64_t left = count; left;) {
        int result = tokens_need(tokens, "the last switch's id", error);

        if (result)
            return result;
        if (tokens->count > left)
            return tokens_refuse(tokens, error,
                                 "the first line counts %" PRIu64 " switches, so %" PRIu64
                                 " more ids belong here, not %zu words",
                                 count, left, tokens->count);
        for (size_t i = 0; i < tokens->count; i++, left--) {
            uint64_t id;

            if (tokens_whole(tokens, i, "a switch's id", 0, reader->nodes - 1, &id, error))
                return -EINVAL;
            if (reader->listed[id].kind != NODE_HOST)
                return tokens_refuse(tokens, error, "switch %" PRIu64 " is listed twice", id);
            reader->listed[id].kind = left > reader->switches ? NODE_NVSWITCH : NODE_SWITCH;
        }
    }
    return 0;
}

/* A host's number must stay its id, which flow files and results use. */
static int number_nodes(struct topology_reader *reader, struct error *error)
{
    for (uint32_t id = 0, count = 0; id < reader->nodes; id++) {
        struct listed_node *listed = &reader->listed[id];

        if (listed->kind == NODE_NVSWITCH)
            continue;
        if (listed->kind == NODE_HOST && count != id)
            return tokens_refuse(reader->tokens, error,
                                 "GPU %u has a higher id than an NVSwitch, but GPUs come first",
                                 id);
        listed->number = count++;
        reader->fabric->nodes[listed->number] = (struct fabric_node){
            .role = listed->kind == NODE_HOST ? ROLE_HOST : ROLE_LEAF, .id = id};
    }
    return 0;
}

/* ns-3 takes a bare rate as bits a second, and has units of bytes and of powers of 1024. */
static bool respell_rate(const char *word, struct unit_text *text)
{
    static const char prefixes[] = "KMG";
    char *unit;
    double bps = strtod(word, &unit);
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    const bool is_binary = prefix && unit[1] == 'i';

    for (const char *each = prefixes; prefix && each <= prefix; each++)
        bps *= is_binary ? 1024 : 1000;
    unit += (prefix != NULL) + is_binary;
    if (!strcmp(unit, "Bps") || !strcmp(unit, "B/s"))
        bps *= 8;
    else if (is_binary ? strcmp(unit, "b/s") != 0 : prefix || *unit)
        return false;
    snprintf(text->text, sizeof(text->text), "%.15gbps", bps);
    return unit != word && bps > 0;
}

/* And a bare time as seconds. */
static bool respell_delay(const char *word, struct unit_text *text)
{
    char *unit;
    double value = strtod(word, &unit);

    if (*unit && strcmp(unit, "ps"))
        return false;
    snprintf(text->text, sizeof(text->text), "%.15gs", *unit ? value / 1e12 : value);
    return unit != word && value > 0;
}

static int read_speed_and_delay(struct topology_reader *reader, bool is_in_server,
                                struct fabric_link *link, struct error *error)
{
    static const struct {
        const char *key, *what;
        bool (*respell)(const char *word, struct unit_text *text);
    } columns[] = {{"speed", "the rate", respell_rate}, {"delay", "the delay", respell_delay}};

    for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
        struct setting setting = *setting_find(link_setting_table, columns[i].key);
        const char *word = reader->tokens->words[2 + i];
        struct unit_text text;
        const bool is_odd = columns[i].respell(word, &text);

        if (is_in_server && setting.type == SETTING_SPEED)
            setting.max = FABRIC_MAX_SERVER_SPEED;
        if (setting_parse(&setting, is_odd ? text.text : word, link, error)) {
            if (is_odd)
                error_prefix(error, "'%.60s', as ns-3 reads it", word);
            error_prefix(error, "%s", columns[i].what);
            return tokens_locate(reader->tokens, error);
        }
        if (is_odd && !reader->has_warned)
            tokens_warn(reader->tokens, "%s '%.60s' is read as %s, as in ns-3", columns[i].what,
                        word, i ? time_text(link->delay).text : speed_text(link->speed_bps).text);
        reader->has_warned |= is_odd;
    }
    return 0;
}

/* A GPU's links to its server's NVSwitches add up. */
static int join_server(struct topology_reader *reader, struct listed_node *ends[2],
                       const struct fabric_link *link, struct error *error)
{
    struct listed_node *nvswitch = ends[ends[1]->kind == NODE_NVSWITCH];
    const struct listed_node *gpu = ends[ends[1]->kind != NODE_NVSWITCH];

    if (gpu->kind != NODE_HOST)
        return error_set(error, EINVAL, "an NVSwitch can be linked only to GPUs");

    struct fabric_server *server = &reader->fabric->nodes[gpu->number].server;
    if (!server->number)
        server->number = nvswitch->number ? nvswitch->number : ++reader->servers;
    if (nvswitch->number && nvswitch->number != server->number)
        return error_set(error, EINVAL, "GPU %u is linked to the NVSwitches of two servers",
                         gpu->number);
    nvswitch->number = server->number;
    server->speed_bps += link->speed_bps;
    server->delay = 2 * link->delay;
    return 0;
}

static int read_link(struct topology_reader *reader, struct error *error)
{
    struct tokens *tokens = reader->tokens;
    struct fabric_link link = {0};
    struct listed_node *ends[2];

    tokens_attach_units(tokens);
    if (tokens_expect(tokens, LINK_WORDS, LINK_FORM, error))
        return -EINVAL;
    for (size_t i = 0; i < 2; i++) {
        uint64_t id;

        if (tokens_whole(tokens, i, "a node's id", 0, reader->nodes - 1, &id, error))
            return -EINVAL;
        ends[i] = &reader->listed[id];
        link.ends[i].node = ends[i]->number;
    }

    const bool is_in_server = ends[0]->kind == NODE_NVSWITCH || ends[1]->kind == NODE_NVSWITCH;
    if (read_speed_and_delay(reader, is_in_server, &link, error) ||
        tokens_real(tokens, 4, "the error rate", &link.error_rate, error))
        return -EINVAL;
    if (link.error_rate > 1)
        return tokens_refuse(tokens, error,
                             "the error rate is a share of frames, at most 1, not %s",
                             tokens->words[4]);

    int result = is_in_server ? join_server(reader, ends, &link, error)
                              : fabric_join(reader->fabric, &link, error);
    return result ? tokens_locate(tokens, error) : 0;
}

/* ns-3 stops at the count. Notes may follow, but one more link may mean that the count is wrong. */
static int warn_of_more_links(struct tokens *tokens, uint64_t count, struct error *error)
{
    uint64_t id;
    int result;

    /* A note too may begin with a number, but not with two. */
    do
        result = tokens_skip_notes(tokens, error);
    while (result > 0 &&
           (tokens->count < 2 || tokens_whole(tokens, 1, "", 0, UINT32_MAX, &id, error)));
    if (result > 0)
        tokens_warn_surplus(tokens, count, "links");
    return result < 0 ? result : 0;
}

static int read_all(struct topology_reader *reader, struct error *error)
{
    struct tokens *tokens = reader->tokens;
    const uint32_t first_line = tokens->line;
    int result = read_counts(reader, error);

    if (result || !reader->listed)
        return result;
    result = read_switches(reader, error);
    if (!result)
        result = number_nodes(reader, error);
    for (uint64_t link = 1; link <= reader->links && !result; link++) {
        char missing[64];

        snprintf(missing, sizeof(missing), "link %" PRIu64 " of %" PRIu64, link, reader->links);
        result = tokens_need(tokens, missing, error);
        if (!result)
            result = read_link(reader, error);
    }
    if (!result)
        result = warn_of_more_links(tokens, reader->links, error);
    if (result)
        return result;
    tokens->line = first_line;
    result = fabric_finish(reader->fabric, true, error);
    return result == -EINVAL ? tokens_locate(tokens, error) : result;
}

int topology_read(struct fabric *fabric, const char *path, const struct notifier *warnings,
                  struct error *error)
{
    struct tokens tokens;
    struct topology_reader reader = {&tokens, .fabric = fabric};
    int result = tokens_open(&tokens, path, error);

    tokens.warnings = *warnings;
    if (!result)
        result = tokens_need(&tokens, "its counts of nodes, switches and links", error);
    if (!result)
        result = htsim_begins_with(tokens.words[0]) ? htsim_read(fabric, &tokens, error)
                                                    : read_all(&reader, error);
    free(reader.listed);
    tokens_close(&tokens);
    return result;
}
