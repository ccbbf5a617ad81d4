/* ns-3's topology files: the counts, the switches' ids, and then a line for each link. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "tools/lab/fabric/build.h"
#include "tools/lab/traffic/tokens.h"

#define LINK_FORM "A B RATE DELAY ERROR_RATE"
#define LINK_WORDS 5

struct counts {
    uint64_t nodes, switches, links;
};

static int next_line(struct tokens *tokens, const char *missing, struct error *error)
{
    int result = tokens_next(tokens, error);

    if (!result)
        return tokens_refuse(tokens, error, "the file ends before %s", missing);
    return result < 0 ? result : 0;
}

static int read_counts(struct tokens *tokens, struct fabric *fabric, struct counts *counts,
                       struct error *error)
{
    int result = next_line(tokens, "its counts of nodes, switches and links", error);

    if (result)
        return result;
    if (tokens_expect(tokens, 3, "NODES SWITCHES LINKS", error) ||
        tokens_whole(tokens, 0, "the number of nodes", 0, UINT32_MAX, &counts->nodes, error) ||
        tokens_whole(tokens, 1, "the number of switches", 0, counts->nodes, &counts->switches,
                     error) ||
        tokens_whole(tokens, 2, "the number of links", 0, UINT32_MAX, &counts->links, error))
        return -EINVAL;
    result = fabric_allocate(fabric, counts->nodes - counts->switches, counts->switches,
                             counts->links, error);
    return result == -EINVAL ? tokens_locate(tokens, error) : result;
}

/* The ids may run over several lines. */
static int read_switches(struct tokens *tokens, struct fabric *fabric, uint64_t count,
                         struct error *error)
{
    for (uint64_t left = count; left; left -= tokens->count) {
        int result = next_line(tokens, "the last switch's id", error);

        if (result)
            return result;
        if (tokens->count > left)
            return tokens_refuse(tokens, error,
                                 "the first line counts %" PRIu64 " switches, so %" PRIu64
                                 " more ids belong here, not %zu words",
                                 count, left, tokens->count);
        for (size_t i = 0; i < tokens->count; i++) {
            uint64_t id;

            if (tokens_whole(tokens, i, "a switch's id", 0, fabric->node_count - 1, &id, error))
                return -EINVAL;
            if (fabric->nodes[id].role != ROLE_HOST)
                return tokens_refuse(tokens, error, "switch %" PRIu64 " is listed twice", id);
            fabric->nodes[id].role = ROLE_LEAF;
        }
    }
    return 0;
}

static int read_link(struct tokens *tokens, struct fabric *fabric, struct error *error)
{
    static const struct {
        const char *key, *what;
    } columns[] = {{"speed", "the rate"}, {"delay", "the delay"}};
    struct fabric_link link = {0};

    tokens_attach_units(tokens);
    if (tokens_expect(tokens, LINK_WORDS, LINK_FORM, error))
        return -EINVAL;
    for (size_t i = 0; i < 2; i++) {
        uint64_t id;

        if (tokens_whole(tokens, i, "a node's id", 0, fabric->node_count - 1, &id, error))
            return -EINVAL;
        link.ends[i].node = (uint32_t)id;
    }
    for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
        if (setting_parse(setting_find(link_setting_table, columns[i].key), tokens->words[2 + i],
                          &link, error)) {
            error_prefix(error, "%s", columns[i].what);
            return tokens_locate(tokens, error);
        }
    }
    if (tokens_real(tokens, 4, "the error rate", &link.error_rate, error))
        return -EINVAL;
    if (link.error_rate > 1)
        return tokens_refuse(tokens, error,
                             "the error rate is a share of frames, at most 1, not %s",
                             tokens->words[4]);
    return fabric_join(fabric, &link, error) ? tokens_locate(tokens, error) : 0;
}

/* Notes may follow the links, but one more link means that the count is wrong. */
static int check_no_more_links(struct tokens *tokens, uint64_t count, struct error *error)
{
    uint64_t id;
    int result;

    /* A note too may begin with a number, but not with two. */
    do
        result = tokens_skip_notes(tokens, error);
    while (result > 0 &&
           (tokens->count < 2 || tokens_whole(tokens, 1, "", 0, UINT32_MAX, &id, error)));
    if (result <= 0)
        return result;
    return tokens_refuse(tokens, error,
                         "the first line counts %" PRIu64 " links, and this is one more", count);
}

static int read_all(struct tokens *tokens, struct fabric *fabric, struct error *error)
{
    struct counts counts = {0};
    int result = read_counts(tokens, fabric, &counts, error);
    uint32_t first_line = tokens->line;

    if (!result)
        result = read_switches(tokens, fabric, counts.switches, error);
    while (!result && fabric->link_count < counts.links) {
        char missing[64];

        snprintf(missing, sizeof(missing), "link %u of %" PRIu64, fabric->link_count + 1,
                 counts.links);
        result = next_line(tokens, missing, error);
        if (!result)
            result = read_link(tokens, fabric, error);
    }
    if (!result)
        result = check_no_more_links(tokens, counts.links, error);
    if (result)
        return result;
    result = fabric_finish(fabric, true, error);
    if (result == -EINVAL)
        error_prefix(error, "%s:%u", tokens->path, first_line);
    return result;
}

int topology_read(struct fabric *fabric, const char *path, struct error *error)
{
    struct tokens tokens;
    int result = tokens_open(&tokens, path, error);

    if (!result)
        result = read_all(&tokens, fabric, error);
    tokens_close(&tokens);
    return result;
}
