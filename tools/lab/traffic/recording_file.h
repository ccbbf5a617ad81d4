/* Reads what the PyTorch package recorded. docs/pytorch.md gives the format. */
#pragma once

#include "lib/forecast/forecast.h"

enum recording_verb {
    VERB_FORECAST,
    VERB_WITHDRAW,
    VERB_TRANSFER,
    VERBS,
};

struct recording_entry {
    enum recording_verb verb;
    uint32_t line;
    char job[FORECAST_JOB_BYTES];
    struct ip_address ends[2];
    int64_t at_ns, id, revision, bytes, priority, start_ns, duration_ns, confidence;

    /* For the caller. */
    tick_t at;
    uint32_t ranks[2];
};

/* In the file's order. `priority` is for lines with none. Free `*entries`, even if it fails. */
int recording_read(const char *path, uint64_t priority, struct recording_entry **entries,
                   size_t *count, struct error *error);
