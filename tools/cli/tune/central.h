/*
 * The central tuner, which tunes several switches as one over their sockets. Each switch rolls back
 * by itself if its lease expires.
 */
#pragma once

#include "lib/tune/tuner.h"
#include "tools/cli/options.h"

struct central_tuner {
    const struct client_options *options;
    const struct notifier *warnings;
    uint64_t owner;
    size_t claimed; /* how many switches, from the first, are leased */
    struct tune_sample part;
};

/* At least 1: with no --socket there is the default switch. */
size_t central_switch_count(const struct client_options *options);

/* Sends a command to the nth switch. The caller frees `*body`, the value of the reply's `tune`. */
int central_call(const struct client_options *options, size_t n, const char *const *words,
                 size_t count, const struct notifier *warnings, json_t **body, struct error *error);

/* Takes a lease on every switch. Call central_end whether or not this fails. */
int central_begin(struct central_tuner *central, struct error *error);
struct tuner_ops central_tuner_ops(struct central_tuner *central);

/* Leaves the tuner's status on each switch, for its `tune status`. A switch may refuse it. */
void central_report(struct central_tuner *central, json_t *status);

/*
 * Ends the leases, leaving the last good setting. Returns the status of each switch that answered.
 */
json_t *central_end(struct central_tuner *central);

/* The nth switch's port groups, each with the counters of one port. It takes no lease. */
int central_look(struct central_tuner *central, size_t n, struct tune_sample *sample,
                 struct error *error);
