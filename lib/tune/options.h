/*
 * A tuner's options: the KEY=VALUE words of `tune start`, and the lab's flags. They are plain
 * values, and any thread may parse them.
 */
#pragma once

#include "lib/tune/model/incast.h"

enum tune_method {
    METHOD_ANNEAL,
    METHOD_GRID,
    METHOD_RANDOM,
};

extern const char *const method_names[];
extern const char *const preset_names[];
extern const char *const objective_names[];

struct nic_name {
    char text[24];
};

/* Each key is explained in options.c. */
struct tune_options {
    unsigned method; /* enum tune_method */
    uint64_t trials;
    uint64_t seed;
    unsigned preset; /* enum preset */
    struct objective objective;
    bool stop_early;
    bool model;
    bool compression;
    bool continuous;
    tick_t window;
    tick_t patience;
    uint64_t qps;
    uint64_t speed_bps;
    tick_t delay;
    uint64_t pool_bytes;
    uint64_t path_mtu;
    uint64_t transfer_bytes;
    unsigned nic; /* enum nic_model */
    struct model_hosts hosts;

    /* These have no key. */
    unsigned workloads;
    uint64_t model_frames; /* of each prediction that guides a search */
    struct nic_name nic_name;
};

/* Classes of option, and the classes that each command takes. */
enum option_use {
    OPTIONS_SCORE = 1 << 0,
    OPTIONS_SEARCH = 1 << 1,
    OPTIONS_LIVE = 1 << 2,
    OPTIONS_HOSTS = 1 << 3,
    OPTIONS_LINK = 1 << 4,
    OPTIONS_OF_START = OPTIONS_SCORE | OPTIONS_SEARCH | OPTIONS_LIVE | OPTIONS_HOSTS,
    OPTIONS_OF_SUGGEST = OPTIONS_SCORE | OPTIONS_HOSTS | OPTIONS_LINK,
    OPTIONS_OF_LAB = OPTIONS_SCORE | OPTIONS_SEARCH,
};

/* Fails with -EINVAL. Weights that are not given are the preset's. */
int tune_options_parse(const char *const *words, size_t count, unsigned uses, unsigned workloads,
                       struct tune_options *options, struct error *error);

/* Calls `visit` for each key, but for the `dcqcn_` ones, for help and completion. */
void tune_options_visit(unsigned uses, void (*visit)(void *context, const struct setting *setting),
                        void *context);
