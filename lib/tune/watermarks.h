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
    bool ecn; /* false turns marking off; true leaves each port's `ecn` as its user set it */
};

/* The watermarks' keys, which are those of [priority N]. */
extern const struct setting watermark_table[];

/* SONiC's most common: 1 MiB, 2 MiB and 5 %. */
extern const struct watermarks sonic_watermarks;

/* Whether setting `marks` writes this key of watermark_table. */
bool watermarks_write(const struct watermarks *marks, const struct setting *setting);

/* A whole fabric's watermarks. Groups outside `changed` are untuned, so zero is the start. */
struct tune_setting {
    uint64_t changed;
    struct watermarks groups[TUNE_MAX_GROUPS];
};

bool settings_equal(const struct tune_setting *a, const struct tune_setting *b);

struct watermarks_text {
    char text[320];
};

/* As `set` takes them: "ecn_min=5KB ecn_max=..." */
struct watermarks_text watermarks_words(const struct watermarks *marks);

/* For a line of progress: "5KB to 2MB at 20%, alpha 1/256" */
struct watermarks_text watermarks_brief(const struct watermarks *marks);

/* As lines of a file. */
struct watermarks_text watermarks_lines(const struct watermarks *marks);

bool watermarks_equal(const struct watermarks *a, const struct watermarks *b);

/* Adds a key for each to `object`, and returns that. `auto` is null. */
json_t *watermarks_to_json(const struct watermarks *marks, json_t *object);
bool watermarks_from_json(json_t *object, struct watermarks *marks);
