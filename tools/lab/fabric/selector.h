/*
 * Selectors, by which a scenario names nodes: `all`, a role (leaf), a name (leaf2) or a number
 * (34). A port is named by the node that it faces, with `.N` for one of several cables.
 */
#pragma once

#include "tools/lab/fabric/fabric.h"

/* A more specific level overrides a more general one. */
enum selector_level {
    SELECT_ALL,
    SELECT_ROLE,
    SELECT_NODE,
    SELECT_CABLE,
    SELECTOR_LEVELS,
};

/* A zeroed selector selects every node. */
struct selector {
    enum selector_level level;
    uint32_t value; /* the role or the node */
    uint16_t cable;
};

/* Whether `word` has the form of a selector, in whatever fabric. */
bool selector_is_plausible(const char *word);

int selector_parse(const struct fabric *fabric, const char *word, struct selector *selector,
                   struct error *error);

bool selects_node(const struct fabric *fabric, const struct selector *selector, uint32_t node);

/* Whether the selector names the port at `end`. */
bool selects_port(const struct fabric *fabric, const struct selector *selector, uint32_t end);

/* Two selectors, in either order: "leaf0 spine". Fails if they name nodes that no link joins. */
int link_selector_parse(const struct fabric *fabric, const char *text, struct selector pair[2],
                        struct error *error);

bool selects_link(const struct fabric *fabric, const struct selector pair[2], uint32_t link);

/* Copies the first word of `text`, and returns what follows it and its blanks. */
const char *first_word(const char *text, struct ini_name *word);
