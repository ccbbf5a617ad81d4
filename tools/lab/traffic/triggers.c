#include "tools/lab/traffic/triggers.h"

#include <stdlib.h>

#include "lib/util.h"

static void reset(struct triggers *triggers)
{
    triggers->started_count = triggers->taken = 0;
    for (uint32_t i = 0; i < triggers->count; i++) {
        triggers->each[i].activations = 0;
        triggers->each[i].next_flow = NO_TRIGGER;
    }
    for (uint32_t flow = triggers->flow_count; flow--;) {
        uint32_t index = triggers->flows[flow].triggers[TRIGGER_STARTS];

        if (index == NO_TRIGGER)
            continue;
        triggers->flows[flow].next_flow = triggers->each[index].next_flow;
        triggers->each[index].next_flow = flow;
    }
}

void triggers_activate(struct triggers *triggers, uint32_t flow, enum trigger_use use, tick_t now)
{
    if (!triggers->count || triggers->flows[flow].triggers[use] == NO_TRIGGER)
        return;

    struct trigger *trigger = &triggers->each[triggers->flows[flow].triggers[use]];
    if (++trigger->activations < trigger->count && trigger->kind == TRIGGER_BARRIER)
        return;
    while (trigger->next_flow != NO_TRIGGER) {
        triggers->started[triggers->started_count++] =
            (struct started_flow){now, trigger->next_flow};
        trigger->next_flow = triggers->flows[trigger->next_flow].next_flow;
        if (trigger->kind == TRIGGER_MULTISHOT)
            return;
    }
}

static void end_flow(struct triggers *triggers, uint32_t flow)
{
    triggers_activate(triggers, flow, TRIGGER_ON_RECEIVED, 0);
    triggers_activate(triggers, flow, TRIGGER_ON_SENT, 0);
}

/* Which flows start does not depend on the order in which others end, so one trial finds them. */
int triggers_prepare(struct triggers *triggers, uint32_t *unstarted, struct error *error)
{
    triggers->started = calloc((size_t)triggers->flow_count + 1, sizeof(*triggers->started));
    if (!triggers->started)
        return error_no_memory(error);
    reset(triggers);
    for (uint32_t flow = 0; flow < triggers->flow_count; flow++)
        if (triggers->flows[flow].triggers[TRIGGER_STARTS] == NO_TRIGGER)
            end_flow(triggers, flow);
    while (triggers_next_time(triggers) != TICK_NEVER)
        end_flow(triggers, triggers_take(triggers));
    *unstarted = NO_TRIGGER;
    for (uint32_t i = 0; i < triggers->count; i++)
        *unstarted = (uint32_t)min_u64(*unstarted, triggers->each[i].next_flow);
    reset(triggers);
    return 0;
}

void triggers_release(struct triggers *triggers)
{
    free(triggers->each);
    free(triggers->flows);
    free(triggers->started);
}
