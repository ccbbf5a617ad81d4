/* The faults that an operator has injected: those that are active, and the latest that were. */
#pragma once

#include <jansson.h>

#include "dataplane/inspect/faults.h"
#include "lib/api/commands.h"

#define MAX_LISTED_FAULTS 64

struct injected_faults {
    struct sw *sw;
    uint64_t last_id;
    unsigned count;
    struct injected_fault {
        uint64_t id;
        struct fault *fault;
        bool active;
        tick_t ends_at;
        json_t *keys; /* as they were given */
    } each[MAX_LISTED_FAULTS];
};

/* These add to `result`. */
int injected_faults_add(struct injected_faults *injected, const struct command_call *call,
                        tick_t now, json_t *result, struct error *error);
int injected_faults_show(const struct injected_faults *injected, tick_t now, json_t *result,
                         struct error *error);

int injected_faults_remove(struct injected_faults *injected, const struct command_call *call,
                           struct error *error);
tick_t injected_faults_poll(struct injected_faults *injected, tick_t now);

/* Forgets those that have ended. */
void injected_faults_clear(struct injected_faults *injected);
void injected_faults_release(struct injected_faults *injected);
