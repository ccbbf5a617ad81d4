/* Several switches as one plant, over their sockets. Each rolls back by itself if we are lost. */
#pragma once

#include "lib/tune/tuner.h"
#include "tools/cli/options.h"

struct central_tuner {
    const struct client_options *options;
    const struct notifier *warnings;
    uint64_t owner;
    size_t claimed; /* the first so many switches */
    struct tune_sample part;
};

/* At least 1: with no --socket it is the usual one. */
size_t central_switch_count(const struct client_options *options);

/* Sends a command to the nth. The caller frees `*body`, the value of the reply's `tune`. */
int central_call(const struct client_options *options, size_t n, const char *const *words,
                 size_t count, const struct notifier *warnings, json_t **body, struct error *error);

/* Claims every switch. End it whether or not this fails. */
int central_begin(struct central_tuner *central, struct error *error);
struct tuner_ops central_plant(struct central_tuner *central);

/* Lets them go, on the last good setting. Returns the status of each that answered, or null. */
json_t *central_end(struct central_tuner *central);

/* Their groups and fan-ins now, with no claim. */
int central_sample(struct central_tuner *central, struct tune_sample *sample, struct error *error);
