/*
 * The rig's switch as a leaf with a planner, and the far leaves that answer it. Hosts 0 and 1 are
 * its own, and hosts 8 to 15 lie behind its uplinks p2 and p3.
 */
#pragma once

#include "control/forecast/planner.h"
#include "tests/fuzz/bursts.h"

extern struct planner planner;

void leaf_start(void);
void leaf_run(tick_t duration);

/*
 * Echoes the signals that the switch has sent since the last call. The echoes of those whose kind
 * has its bit in `kinds` are flipped by `flips` first, from the magic on.
 */
void leaf_answer(uint8_t kinds, struct bytes flips);

/* Drains the switch, and checks its books. */
void leaf_stop(void);

/* Writes a signal from host 8 to host 0, with zeros for its fields, and returns its length. */
unsigned signal_frame(uint8_t *frame, bool ipv6, uint8_t kind, bool echo);
