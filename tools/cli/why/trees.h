/*
 * Follows pauses across switches. A queue that cannot send makes ports of its switch pause their
 * peers, whose queues then cannot send. Each such tree has a root, unless its pauses form a cycle.
 */
#pragma once

#include <jansson.h>

/*
 * `ports` has each port's reply to `why`, with its "switch". Returns {"trees", "cycles"}, as
 * docs/watching.md has them: all, or only those that reach the ports of `asked`, which may be null.
 */
json_t *pause_trees_find(const json_t *ports, const json_t *asked);
