/*
 * Plots as SVG. Each carries its own style, light and dark, and starts and ends on a line of its
 * own, so that it can be cut out of a page and used alone.
 */
#pragma once

#include "tools/common/axis.h"
#include "tools/common/sheet.h"

#define PLOT_COLORS 8 /* as many as stay apart for colour-blind readers */
#define PLOT_MAX_LINES 24

struct plot_head {
    const char *id;
    const char *title;
};

enum line_style {
    LINE_PLAIN,
    LINE_POINTS, /* with a marker at each, if there are few */
    LINE_DASHED,
    LINE_STEPS, /* each row holds from its x to the value in the column after x */
    LINE_AREA,  /* steps, filled faintly */
};

struct plot_line {
    const char *name, *detail; /* for the legend; either may be null */
    struct sheet_range rows;
    unsigned x, y; /* columns */
    unsigned color;
    enum line_style style;
};

struct line_plot {
    struct plot_head head;
    struct axis_spec x, y;
    struct plot_line lines[PLOT_MAX_LINES];
    size_t line_count;
    bool shades_any_share; /* strips shade every share above zero, however small */
};

/* Ignores a line with no rows, or beyond the limit. */
void plot_add(struct line_plot *plot, struct plot_line line);
void plot_lines(FILE *out, const struct line_plot *plot);

/* A strip for each line, shaded by its y, a share. The lines' x is time, as for LINE_STEPS. */
void plot_strips(FILE *out, const struct line_plot *plot);

struct bar {
    const char *name;
    double value;
    double least, most; /* a whisker, unless they are equal */
    unsigned color;
};

void plot_bars(FILE *out, const struct plot_head *head, const struct axis_spec *spec,
               const struct bar *bars, size_t count);
