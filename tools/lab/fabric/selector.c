#include "tools/lab/fabric/selector.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"

#define DIGITS "0123456789"

const char *first_word(const char *text, struct ini_name *word)
{
    text = text_skip_blanks(text);

    size_t length = strcspn(text, " \t");
    word->text[0] = '\0';
    APPEND(word, "%.*s", (int)length, text);
    return text_skip_blanks(text + length);
}

/* The role that `word` starts with, or ROLES. `rest` gets what follows it. */
static enum role role_in(const char *word, const char **rest)
{
    enum role role = 0;

    while (role < ROLES && strncasecmp(word, role_names[role], strlen(role_names[role])))
        role++;
    *rest = word + (role < ROLES ? strlen(role_names[role]) : 0);
    return role;
}

bool selector_is_plausible(const char *word)
{
    const char *rest;

    role_in(word, &rest);
    return !strcasecmp(word, "all") || (*word && !rest[strspn(rest, DIGITS ".")]);
}

static int no_such_node(const struct fabric *fabric, const char *word, struct error *error)
{
    error_set(error, EINVAL, "there is no node '%.60s'; name all, a role, or one of", word);
    for (enum role role = 0; role < ROLES; role++) {
        const struct fabric_node *first = NULL, *last = NULL;

        for (uint32_t node = 0; node < fabric->node_count; node++) {
            if (fabric->nodes[node].role == role) {
                last = &fabric->nodes[node];
                first = first ? first : last;
            }
        }
        if (first)
            APPEND(error, "%s %s", role ? "," : "", first->name.text);
        if (first != last)
            APPEND(error, " to %s", last->name.text);
    }
    if (fabric->is_ideal)
        APPEND(error, ". The ideal fabric merges spines, and cores, into the first of each set");
    return -EINVAL;
}

/* The node with this name or number, or node_count. */
static uint32_t find_node(const struct fabric *fabric, const char *word, size_t length)
{
    uint32_t node = 0;

    if (length && strspn(word, DIGITS) == length) {
        const uint64_t id = strtoull(word, NULL, 10);

        while (node < fabric->node_count && fabric->nodes[node].id != id)
            node++;
        return node;
    }
    while (node < fabric->node_count && (strlen(fabric->nodes[node].name.text) != length ||
                                         strncasecmp(fabric->nodes[node].name.text, word, length)))
        node++;
    return node;
}

int selector_parse(const struct fabric *fabric, const char *word, struct selector *selector,
                   struct error *error)
{
    const char *rest;
    enum role role = role_in(word, &rest);
    const char *dot = word + strcspn(word, ".");

    *selector = (struct selector){0};
    if (!strcasecmp(word, "all"))
        return 0;
    if (role < ROLES && !*rest) {
        *selector = (struct selector){.level = SELECT_ROLE, .value = role};
        return 0;
    }
    selector->level = *dot ? SELECT_CABLE : SELECT_NODE;
    selector->value = find_node(fabric, word, (size_t)(dot - word));
    if (*dot && !dot[1 + strspn(dot + 1, DIGITS)])
        selector->cable = (uint16_t)min_u64(strtoull(dot + 1, NULL, 10), UINT16_MAX);
    if (selector->value == fabric->node_count || (*dot && !selector->cable))
        return no_such_node(fabric, word, error);
    return 0;
}

bool selects_node(const struct fabric *fabric, const struct selector *selector, uint32_t node)
{
    return selector->level == SELECT_ALL ||
           selector->value == (selector->level == SELECT_ROLE ? fabric->nodes[node].role : node);
}

bool selects_port(const struct fabric *fabric, const struct selector *selector, uint32_t end)
{
    return selects_node(fabric, selector, fabric_end(fabric, end ^ 1)->node) &&
           (!selector->cable || selector->cable == fabric->links[end / 2].cable);
}

bool selects_link(const struct fabric *fabric, const struct selector pair[2], uint32_t link)
{
    for (uint32_t end = 2 * link; end < 2 * link + 2; end++)
        if (selects_port(fabric, &pair[0], end) && selects_port(fabric, &pair[1], end ^ 1))
            return true;
    return false;
}

int link_selector_parse(const struct fabric *fabric, const char *text, struct selector pair[2],
                        struct error *error)
{
    struct ini_name words[2];
    const char *rest = first_word(first_word(text, &words[0]), &words[1]);

    if (*rest || !words[1].text[0])
        return error_set(error, EINVAL,
                         "a link is named by its two ends, such as leaf0 spine1, not '%.60s'",
                         text);
    if (selector_parse(fabric, words[0].text, &pair[0], error) ||
        selector_parse(fabric, words[1].text, &pair[1], error))
        return -EINVAL;
    for (uint32_t link = 0; link < fabric->link_count; link++)
        if (selects_link(fabric, pair, link))
            return 0;
    return error_set(error, EINVAL, "no link joins %s and %s", words[0].text, words[1].text);
}
