/*
 * Finds a bridged loop by a MAC that keeps moving to a port, and then limits the rate at which that
 * port's frames are flooded, so that those which go round die out. Each receive queue has one.
 */
#pragma once

#include "dataplane/switch.h"

#define LOOP_GUARD_MACS 8

struct loop_guard {
    struct {
        uint64_t key; /* the MAC's word and its VLAN */
        tick_t since;
        unsigned moves;
    } recent[LOOP_GUARD_MACS];
    tick_t limited_until;
    tick_t next_flood_at;
};

void loop_guard_note_move(struct worker *worker, unsigned port, uint64_t key);

/* Whether a frame from this port may be flooded now. If so, it is counted against the rate. */
bool loop_guard_allows_flood(struct worker *worker, unsigned port);
