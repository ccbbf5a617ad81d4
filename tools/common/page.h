/* The parts of an HTML page that needs no other file, no network and no script. */
#pragma once

#include <jansson.h>

#include "tools/common/plot.h"

void page_open(FILE *out, const char *title);
void page_close(FILE *out); /* with the lab's footer */
void page_close_with(FILE *out, const char *footer);

/* <TAG>text</TAG>, where `tag` may go on with attributes. */
void page_element(FILE *out, const char *tag, const char *text);

/* A heading, and the grid that the figures after it fall into. */
void page_open_section(FILE *out, const char *heading);
void page_close_section(FILE *out);

/* A figure is opened, drawn by plot.h, and closed with its caption and the file that it shows. */
void page_open_figure(FILE *out);
void page_close_figure(FILE *out, const char *caption, const char *file);

/* Opens, draws and closes a figure. Writes nothing if the plot has no lines. */
void page_lines(FILE *out, const struct line_plot *plot, const char *caption);

/* An object's plain values as tiles, and its lists of objects as tables under their keys. */
void page_tiles(FILE *out, json_t *object);
void page_tables(FILE *out, json_t *object);

/* Moves one table into an object of its own, so that it can be shown further down. */
json_t *page_detach_table(json_t *object, const char *title);

/* The command that repeats the run with this summary. */
void page_command(FILE *out, const json_t *summary);

/* Axes that a run's page and a comparison's share. */
extern const struct axis_spec time_axis, size_axis, slowdown_axis, queue_axis, iteration_axis,
    flow_share_axis, communication_axis, paused_axis, use_axis;
