/* The keys of `top` and `metrics`, which only the CLI reads. The tables are constant. */
#pragma once

#include "lib/config/setting.h"
#include "lib/tick.h"

struct top_keys {
    tick_t interval;
    uint64_t count, qps;
    const char *port;
};

struct metrics_keys {
    const char *file;
};

extern const struct setting top_settings[], metrics_settings[];
