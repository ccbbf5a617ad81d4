/*
 * The thresholds that the tuner sets for one priority of a port or a port group, as plain values.
 */
#pragma once

#include <jansson.h>

#include "lib/config/setting.h"

#define TUNE_MAX_GROUPS 64

struct watermarks {
    uint64_t ecn_min_bytes;
    uint64_t ecn_max_bytes;
    double ecn_probability;
    double alpha;
    uint64_t xon_offset_bytes; /* or SETTING_AUTO */
    uint64_t headroom_bytes;   /* or SETTING_AUTO */
};

/* The watermarks' keys, which are those of [priority N]. */
extern const struct setting watermark_table[];

/* A whole fabric's watermarks. Groups outside `changed` are untuned, so zero is the start. */
struct tune_setting {
    uint64_t changed;
    struct watermarks groups[TUNE_MAX_GROUPS];
};

struct watermarks_text {
    char text[320];
};

/* As `set` takes them: "ecn_min=5KB ecn_max=..." */
struct watermarks_text watermarks_words(const struct watermarks *marks);

/* As lines of a file. */
struct watermarks_text watermarks_lines(const struct watermarks *marks);

bool watermarks_equal(const struct watermarks *a, const struct watermarks *b);

/* Adds a key for each to `object`, and returns that. `auto` is null. */
json_t *watermarks_to_json(const struct watermarks *marks, json_t *object);
bool watermarks_from_json(json_t *object, struct watermarks *marks);
