/* The commands that attach instruments to a switch. For the control thread. */
#pragma once

#include "control/inspect/faults.h"
#include "control/inspect/sessions.h"

struct inspect {
    struct injected_faults injected;
    struct inspect_sessions sessions;
};

void inspect_init(struct inspect *inspect, struct sw *sw);

/* For when the workers have stopped. Takes a zeroed one. */
void inspect_release(struct inspect *inspect);

/* Ends what has run its course, and returns when that is next due. */
tick_t inspect_poll(struct inspect *inspect, tick_t now);

bool inspect_handles(enum command_id id);

/* The caller frees `*result`. */
int inspect_command(struct inspect *inspect, const struct command_call *call, tick_t now,
                    json_t **result, struct error *error);
