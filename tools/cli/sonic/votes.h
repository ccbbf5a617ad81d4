/*
 * Finds the commonest choice among a switch's ports. A choice is a set of settings that go
 * together, as {section: {key: value}}.
 */
#pragma once

#include <jansson.h>

#include "lib/error.h"

/* Starts zeroed. */
struct votes {
    json_t *candidates; /* [[choice, ports]...] */
};

/* Takes the choice. An empty one is no vote. */
void votes_add(struct votes *votes, json_t *choice, size_t ports);

/* Lays the commonest over `settings`, says so if there were others, and empties `votes`. */
void votes_decide(struct votes *votes, const char *subject, json_t *settings,
                  const struct notifier *notes);
