#include "tools/common/axis.h"

#include <math.h>
#include <stdio.h>

#define MAX_STEPS 8
#define TOLERANCE 1e-9 /* tolerance for rounding errors, when comparing a value with a tick */
#define SMALLEST 1e-9
#define LARGEST 1e30

struct multiple {
    double size;
    const char *name;
};

/* The largest multiple of the unit that is no more than `value`. Flow sizes go by thousands. */
static struct multiple multiple_for(enum axis_unit unit, bool decimal, double value)
{
    static const char *const names[][6] = {
        [UNIT_NONE] = {""},
        [UNIT_WHOLE] = {""},
        [UNIT_NS] = {"ns", "µs", "ms", "s"},
        [UNIT_BYTES] = {"B", "KiB", "MiB", "GiB", "TiB"},
        [UNIT_BPS] = {"b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"},
    };
    static const char *const decimal_bytes[6] = {"B", "KB", "MB", "GB", "TB"};
    const char *const *name = unit == UNIT_BYTES && decimal ? decimal_bytes : names[unit];
    double step = unit == UNIT_BYTES && !decimal ? 1024 : 1000, size = 1;

    if (unit == UNIT_SHARE)
        return (struct multiple){0.01, "%"};
    for (; name[1] && value >= size * step * (1 - TOLERANCE); name++)
        size *= step;
    return (struct multiple){size, *name};
}

static struct axis_tick label_in(struct multiple multiple, double value, int digits)
{
    struct axis_tick tick = {.value = value};
    double shown = value / multiple.size;

    if (shown >= 999 && shown < 1e9) {
        shown = digits < 6 ? round(shown) : shown;
        digits = 9;
    }
    snprintf(tick.text, sizeof(tick.text), "%.*g%s%s", digits, shown, *multiple.name ? " " : "",
             multiple.name);
    return tick;
}

struct axis_tick value_label(enum axis_unit unit, double value)
{
    return label_in(multiple_for(unit, false, value), value, 3);
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double least)
{
    double power = pow(10, floor(log10(least))), lead = least / power - TOLERANCE;

    return power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
}

static void make_linear(struct axis *axis, const struct axis_spec *spec, double least, double most)
{
    if (most <= SMALLEST)
        most = 1;
    if (!spec->tight || least >= most)
        least = 0;

    /* 1.2 ms reads better as 1200 us than in fifths of a millisecond. */
    struct multiple multiple = multiple_for(spec->unit, false, most / 2);
    double step = round_step(fmax(most - least, most * 1e-4) / multiple.size / MAX_STEPS);

    if (spec->unit == UNIT_WHOLE || (spec->unit == UNIT_BYTES && multiple.size == 1))
        step = fmax(step, 1);
    step *= multiple.size;
    axis->low = least;
    axis->high = spec->tight ? most : step * fmax(1, ceil(most / step - TOLERANCE));

    double first = ceil(least / step - TOLERANCE) + 0.0; /* adding zero turns -0 into 0 */
    for (size_t i = 0; i < AXIS_MAX_TICKS; i++) {
        double value = (first + (double)i) * step;

        if (value <= axis->high * (1 + TOLERANCE))
            axis->ticks[axis->tick_count++] =
                label_in((struct multiple){multiple.size, ""}, value, 6);
    }
    snprintf(axis->title, sizeof(axis->title), *multiple.name ? "%s (%s)" : "%s", spec->label,
             multiple.name);
}

/* The nth round value of a log scale, where value 0 is 1. A narrow range gets more per decade. */
static double log_tick(int index, double decades)
{
    static const double leads[][7] = {{1, 1.5, 2, 3, 5, 7}, {1, 2, 5}, {1}};
    static const int counts[] = {6, 3, 1};
    int kind = decades <= 1 ? 0 : decades <= 2.5 ? 1 : 2;
    int decade = (int)floor((double)index / counts[kind]);

    return leads[kind][index - decade * counts[kind]] *
           pow(10, decade * ceil(decades / 8 + TOLERANCE));
}

static void make_log(struct axis *axis, const struct axis_spec *spec, double least, double most)
{
    double decades = log10(most / least);
    int first = 0;
    while (log_tick(first, decades) > least * (1 + TOLERANCE))
        first--;
    while (log_tick(first + 1, decades) <= least * (1 + TOLERANCE))
        first++;

    int last = first + 1;
    while (log_tick(last, decades) < most * (1 - TOLERANCE))
        last++;
    axis->low = log_tick(first, decades);
    axis->high = log_tick(last, decades);
    for (int i = first; i <= last && axis->tick_count < AXIS_MAX_TICKS; i++) {
        double value = log_tick(i, decades);

        axis->ticks[axis->tick_count++] = label_in(multiple_for(spec->unit, true, value), value, 6);
    }
    snprintf(axis->title, sizeof(axis->title), "%s (log scale)", spec->label);
}

/* A linear axis in place of a log one, which has too few round values within a factor of three. */
static void make_narrow(struct axis *axis, const struct axis_spec *spec, double least, double most)
{
    double step = round_step(fmax(most - least, most / 10) / MAX_STEPS);
    double first = floor(least / step + TOLERANCE), last = ceil(most / step - TOLERANCE);

    if (last - first < 4) {
        first -= least > 1 ? 2 : 0; /* no slowdown is below 1 */
        last = fmax(last + 1, first + 4);
    }
    axis->log = false;
    axis->low = first * step;
    axis->high = last * step;
    for (; axis->tick_count <= (size_t)(last - first); axis->tick_count++) {
        double value = (first + (double)axis->tick_count) * step;

        axis->ticks[axis->tick_count] = label_in(multiple_for(spec->unit, true, value), value, 6);
    }
    snprintf(axis->title, sizeof(axis->title), "%s", spec->label);
}

struct axis axis_make(const struct axis_spec *spec, double least, double most)
{
    struct axis axis = {.log = spec->log};

    least = isfinite(least) ? fmin(fmax(least, 0), LARGEST) : 0;
    most = isfinite(most) ? fmin(fmax(most, 0), LARGEST) : 0;
    if (spec->log && least <= SMALLEST)
        least = 1;
    if (spec->log && most < 3 * least)
        make_narrow(&axis, spec, least, fmax(least, most));
    else if (spec->log)
        make_log(&axis, spec, least, most);
    else
        make_linear(&axis, spec, least, spec->unit == UNIT_SHARE ? 1 : most);
    return axis;
}

double axis_place(const struct axis *axis, double value)
{
    value = fmin(fmax(value, axis->low), axis->high);
    if (axis->log)
        return log(value / axis->low) / log(axis->high / axis->low);
    return (value - axis->low) / (axis->high - axis->low);
}
