/* A plot's axis: a range that holds the data, round ticks, and a unit that keeps them short. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define AXIS_MAX_TICKS 16

enum axis_unit {
    UNIT_NONE,
    UNIT_WHOLE, /* ticks only at whole numbers */
    UNIT_SHARE, /* 0 to 1, shown as a percentage */
    UNIT_NS,
    UNIT_BYTES,
    UNIT_BPS,
};

struct axis_spec {
    const char *label;
    enum axis_unit unit;
    bool log;   /* unless the data span less than a factor of three */
    bool tight; /* spans only the data; otherwise it runs from zero to a tick */
};

struct axis_tick {
    double value;
    char text[24];
};

struct axis {
    bool log;
    double low, high;
    char title[96]; /* the label and the unit */
    struct axis_tick ticks[AXIS_MAX_TICKS];
    size_t tick_count;
};

/* `least` and `most` may be equal, reversed or not finite. */
struct axis axis_make(const struct axis_spec *spec, double least, double most);

/* The value's position, clamped, from 0 at the low end to 1 at the high end. */
double axis_place(const struct axis *axis, double value);

/* Formats a single value with its unit. */
struct axis_tick value_label(enum axis_unit unit, double value);
