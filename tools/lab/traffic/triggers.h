/* htsim's triggers, by which the end of one flow starts others. Flows are numbered from 0. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"
#include "lib/tick.h"

#define NO_TRIGGER UINT32_MAX

enum trigger_kind {
    TRIGGER_ONESHOT,   /* starts all its flows when it is first activated */
    TRIGGER_MULTISHOT, /* starts the next of its flows each time */
    TRIGGER_BARRIER,   /* starts all its flows when it has been activated `count` times */
};

enum trigger_use {
    TRIGGER_STARTS,
    TRIGGER_ON_RECEIVED,
    TRIGGER_ON_SENT,
    TRIGGER_USES,
};

struct trigger {
    uint64_t id;
    enum trigger_kind kind;
    uint32_t count, line;
    uint32_t activations;
    uint32_t next_flow; /* the first that it has not started, or NO_TRIGGER */
};

struct triggered_flow {
    uint32_t triggers[TRIGGER_USES]; /* indexes, or NO_TRIGGER */
    uint32_t next_flow;              /* with the same trigger */
};

struct started_flow {
    tick_t at;
    uint32_t flow;
};

/* Starts zeroed. The reader fills `each` and `flows`, but for their `next_flow`. */
struct triggers {
    struct trigger *each;
    struct triggered_flow *flows;
    uint32_t count, flow_count;
    struct started_flow *started; /* in order; those from `taken` on are due */
    uint32_t started_count, taken;
};

/* `unstarted` gets the first flow that no trigger would ever start, or NO_TRIGGER. */
int triggers_prepare(struct triggers *triggers, uint32_t *unstarted, struct error *error);
void triggers_release(struct triggers *triggers);

void triggers_activate(struct triggers *triggers, uint32_t flow, enum trigger_use use, tick_t now);

static inline tick_t triggers_next_time(const struct triggers *triggers)
{
    return triggers->taken < triggers->started_count ? triggers->started[triggers->taken].at
                                                     : TICK_NEVER;
}

static inline uint32_t triggers_take(struct triggers *triggers)
{
    return triggers->started[triggers->taken++].flow;
}
