/* A file that lists flows, in ns-3's form or as htsim's connection matrix. */
#pragma once

#include "tools/lab/traffic/source.h"
#include "tools/lab/traffic/tokens.h"
#include "tools/lab/traffic/triggers.h"

#define FLOW_FILE_MAX_START_S 1000000

enum start_unit {
    START_IN_US,
    START_IN_PS,
};

struct flow_file_entry {
    tick_t start; /* TICK_NEVER if a trigger starts it */
    uint64_t bytes;
    uint32_t source;
    uint32_t destination;
    uint32_t number; /* its place in the file, from 0 */
    uint16_t port;
    uint8_t priority;
};

struct flow_file {
    struct traffic_source source;
    unsigned start_unit;           /* of a matrix */
    struct flow_file_entry *flows; /* in the order of their starts, once all are read */
    size_t count;
    size_t taken; /* of those that have a start */
    /* Only for a matrix, by a flow's number. */
    uint32_t *places;      /* in `flows` */
    uint32_t *connections; /* or TRAFFIC_FRESH_QP */
    struct triggers triggers;
};

int flow_file_add(struct flow_file *file, struct flow_file_entry flow, struct error *error);

/* Whether a file that begins with this word is a matrix. */
bool matrix_begins_with(const char *word);

/* `tokens` is at the first line. */
int matrix_read(struct flow_file *file, const struct source_setup *setup, struct tokens *tokens,
                struct error *error);
