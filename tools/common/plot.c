#include "tools/common/plot.h"

#include <math.h>
#include <string.h>

#include "lib/text.h"
#include "tools/common/escape.h"

/* Sizes in pixels. Text cannot be measured here, so CHARACTER_WIDTH is a generous estimate. */
#define WIDTH 640
#define EDGE 16
#define RIGHT (WIDTH - 28)
#define TOP 44
#define LINES_LEFT 66
#define LINES_HEIGHT 230
#define AXIS_HEIGHT 50
#define ROW_HEIGHT 19
#define KEY_WIDTH 30
#define CHARACTER_WIDTH 7.0

#define LEGEND_CHARACTERS 76
#define LABEL_CHARACTERS 26 /* a longer name goes above its row, not beside it */
#define MAX_MARKERS 48
#define SHADES 10

/* Okabe and Ito's palette, with grey for its black and a darker yellow on white. */
static const char style[] =
    "<style>.plot{--paper:#fff;--ink:#1f2328;--soft:#59636e;--grid:#e4e7eb;"
    "--c0:#0072b2;--c1:#d55e00;--c2:#009e73;--c3:#cc79a7;--c4:#e69f00;--c5:#56b4e9;--c6:#555;"
    "--c7:#9a8f00;font:12px system-ui,sans-serif}"
    "@media(prefers-color-scheme:dark){.plot{--paper:#161b22;--ink:#e6edf3;--soft:#9ba6b2;"
    "--grid:#2b323b;--c0:#3f9fe0;--c1:#f07b2a;--c2:#1fbf92;--c5:#a5dcfa;--c6:#bbb;--c7:#f0e442}}"
    ".plot text{fill:var(--ink)}.plot .soft{fill:var(--soft)}"
    ".plot .title{font-size:15px;font-weight:600}.plot .paper{fill:var(--paper)}"
    ".plot .grid{stroke:var(--grid)}.plot .rule{stroke:var(--soft)}"
    ".plot .whisker{stroke:var(--ink)}.plot .track{fill:var(--grid);opacity:.45}"
    ".plot .line{fill:none;stroke:currentColor;stroke-width:1.7;stroke-linejoin:round}"
    ".plot .dashed{stroke-dasharray:5 4}.plot .solid{fill:currentColor}"
    ".plot .area{fill:currentColor;opacity:.22}</style>\n";

/* SVG paths centred on the current point, so that lines differ in more than colour. */
static const char *const markers[] = {
    "m-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0z",
    "m-3-3h6v6h-6z",
    "m0-4.2l4 7h-8z",
    "m0-4.2l4.2 4.2l-4.2 4.2l-4.2-4.2z",
};

struct plot_area {
    FILE *out;
    double left, bottom;
    bool names_above;
    struct axis x, y;
};

struct value_range {
    double least, most;
};

struct label {
    char text[1024];
};

static size_t count_characters(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static const char *skip_characters(const char *text, size_t count)
{
    for (; *text && count; count--) {
        do
            text++;
        while ((*text & 0xc0) == 0x80);
    }
    return text;
}

/* Cuts out the middle, since long names tend to differ at their ends. */
static struct label shorten(const char *text, size_t limit)
{
    size_t count = count_characters(text);
    struct label label = {""};

    if (count <= limit)
        APPEND(&label, "%s", text);
    else
        APPEND(&label, "%.*s…%s", (int)(skip_characters(text, limit / 3) - text), text,
               skip_characters(text, count - (limit - limit / 3 - 1)));
    return label;
}

static double text_width(const char *text)
{
    return CHARACTER_WIDTH * (double)count_characters(text);
}

static void draw_text(FILE *out, double x, double y, const char *attributes, const char *text)
{
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    html_text(out, text);
    fputs("</text>\n", out);
}

static void open_svg(FILE *out, const struct plot_head *head, double height)
{
    fprintf(out,
            "<svg id=\"%s\" xmlns=\"http://www.w3.org/2000/svg\" class=\"plot\" role=\"img\" "
            "width=\"%d\" height=\"%.0f\" viewBox=\"0 0 %d %.0f\" aria-label=\"",
            head->id, WIDTH, height, WIDTH, height);
    html_text(out, head->title);
    fprintf(out, "\">\n%s<rect class=\"paper\" width=\"100%%\" height=\"100%%\" rx=\"8\"/>\n",
            style);
    draw_text(out, EDGE, 26, "class=\"title\"", head->title);
}

static void open_color(FILE *out, unsigned color)
{
    fprintf(out, "<g style=\"color:var(--c%u)\">", color % PLOT_COLORS);
}

static double x_at(const struct plot_area *area, double value)
{
    return area->left + axis_place(&area->x, value) * (RIGHT - area->left);
}

static double y_at(const struct plot_area *area, double value)
{
    return area->bottom - axis_place(&area->y, value) * (area->bottom - TOP);
}

static void draw_x_axis(const struct plot_area *area)
{
    for (size_t i = 0; i < area->x.tick_count; i++) {
        double x = x_at(area, area->x.ticks[i].value);

        fprintf(area->out, "<path class=\"grid\" d=\"M%.1f %dV%.1f\"/>", x, TOP, area->bottom + 4);
        draw_text(area->out, x, area->bottom + 18, "class=\"soft\" text-anchor=\"middle\"",
                  area->x.ticks[i].text);
    }
    fprintf(area->out, "<path class=\"rule\" d=\"M%.1f %.1fH%d\"/>", area->left, area->bottom,
            RIGHT);
    draw_text(area->out, (area->left + RIGHT) / 2, area->bottom + 37, "text-anchor=\"middle\"",
              area->x.title);
}

static void draw_y_axis(const struct plot_area *area)
{
    for (size_t i = 0; i < area->y.tick_count; i++) {
        double y = y_at(area, area->y.ticks[i].value);

        fprintf(area->out, "<path class=\"grid\" d=\"M%.1f %.1fH%d\"/>", area->left - 4, y, RIGHT);
        draw_text(area->out, area->left - 8, y + 4, "class=\"soft\" text-anchor=\"end\"",
                  area->y.ticks[i].text);
    }
    draw_text(area->out, -(TOP + area->bottom) / 2, EDGE + 6,
              "transform=\"rotate(-90)\" text-anchor=\"middle\"", area->y.title);
}

static bool is_stepped(const struct plot_line *line)
{
    return line->style == LINE_STEPS || line->style == LINE_AREA;
}

static bool has_markers(const struct plot_line *line)
{
    return line->style == LINE_POINTS && line->rows.count <= MAX_MARKERS;
}

static void widen(struct value_range *range, struct sheet_range rows, unsigned column)
{
    for (size_t row = 0; row < rows.count; row++) {
        range->least = fmin(range->least, rows_value(rows, row, column));
        range->most = fmax(range->most, rows_value(rows, row, column));
    }
}

static void fit_axes(struct plot_area *area, const struct line_plot *plot)
{
    struct value_range x = {INFINITY, 0}, y = {INFINITY, 0};

    for (const struct plot_line *line = plot->lines; line < plot->lines + plot->line_count;
         line++) {
        widen(&x, line->rows, line->x);
        widen(&x, line->rows, line->x + is_stepped(line));
        widen(&y, line->rows, line->y);
    }
    area->x = axis_make(&plot->x, x.least, x.most);
    area->y = axis_make(&plot->y, y.least, y.most);
}

static const char *class_of(const struct plot_line *line)
{
    return line->style == LINE_AREA ? "area" : line->style == LINE_DASHED ? "line dashed" : "line";
}

static void draw_marker(FILE *out, const struct plot_line *line, double x, double y)
{
    fprintf(out, "<path class=\"solid\" d=\"M%.1f %.1f%s\"/>", x, y,
            markers[line->color % ARRAY_SIZE(markers)]);
}

/* An interval is drawn as a level segment if it is wide enough to see, else as its midpoint. */
static void trace_row(const struct plot_area *area, const struct plot_line *line, size_t row,
                      bool *started)
{
    double x = x_at(area, rows_value(line->rows, row, line->x));
    double end = x_at(area, rows_value(line->rows, row, line->x + is_stepped(line)));
    double y = rows_value(line->rows, row, line->y);
    bool level = end - x > 4;

    if (isnan(y))
        return;
    fprintf(area->out, "%c%.1f %.1f", *started ? 'L' : 'M', level ? x : (x + end) / 2,
            y_at(area, y));
    if (level)
        fprintf(area->out, "H%.1f", end);
    *started = true;
}

static void draw_line(const struct plot_area *area, const struct plot_line *line)
{
    bool started = false;

    open_color(area->out, line->color);
    fprintf(area->out, "<path class=\"%s\" d=\"", class_of(line));
    for (size_t row = 0; row < line->rows.count; row++)
        trace_row(area, line, row, &started);
    if (started && line->style == LINE_AREA)
        fprintf(area->out, "V%.1fH%.1fz", area->bottom,
                x_at(area, rows_value(line->rows, 0, line->x)));
    else if (started && line->rows.count == 1 && !is_stepped(line))
        fputs("m-12 0h24", area->out);
    fputs("\"/>", area->out);
    for (size_t row = 0; has_markers(line) && row < line->rows.count; row++) {
        double y = rows_value(line->rows, row, line->y);

        if (!isnan(y))
            draw_marker(area->out, line, x_at(area, rows_value(line->rows, row, line->x)),
                        y_at(area, y));
    }
    fputs("</g>\n", area->out);
}

static void draw_key(FILE *out, const struct plot_line *line, double x, double y, const char *text)
{
    open_color(out, line->color);
    fprintf(out, "<path class=\"%s\" d=\"M%.1f %.1f%s\"/>", class_of(line), x, y - 4,
            line->style == LINE_AREA ? "m0-5h23v10h-23z" : "h23");
    if (has_markers(line))
        draw_marker(out, line, x + 11.5, y - 4);
    fputs("</g>", out);
    draw_text(out, x + KEY_WIDTH, y, "", text);
}

/* Returns its height. With no `out` it only measures. */
static double draw_legend(FILE *out, const struct line_plot *plot, double top)
{
    double x = INFINITY, height = 0;

    for (const struct plot_line *line = plot->lines; line < plot->lines + plot->line_count;
         line++) {
        if (!line->name)
            continue;

        struct label label = shorten(line->name, LEGEND_CHARACTERS - (line->detail ? 16 : 0));
        if (line->detail)
            APPEND(&label, ", %s", line->detail);

        double width = KEY_WIDTH + text_width(label.text);
        if (x + width > WIDTH) {
            x = LINES_LEFT;
            height += ROW_HEIGHT;
        }
        if (out)
            draw_key(out, line, x, top + height - 9, label.text);
        x += width + 14;
    }
    return height;
}

void plot_add(struct line_plot *plot, struct plot_line line)
{
    if (line.rows.count && plot->line_count < PLOT_MAX_LINES)
        plot->lines[plot->line_count++] = line;
}

void plot_lines(FILE *out, const struct line_plot *plot)
{
    struct plot_area area = {.out = out, .left = LINES_LEFT, .bottom = TOP + LINES_HEIGHT};
    double legend_top = area.bottom + AXIS_HEIGHT;

    fit_axes(&area, plot);
    open_svg(out, &plot->head, legend_top + draw_legend(NULL, plot, 0) + 4);
    draw_y_axis(&area);
    draw_x_axis(&area);
    /* The first line matters most, so it goes on top. */
    for (size_t i = plot->line_count; i--;)
        draw_line(&area, &plot->lines[i]);
    draw_legend(out, plot, legend_top);
    fputs("</svg>\n", out);
}

static void fit_name(struct plot_area *area, const char *name)
{
    area->names_above |= count_characters(name) > LABEL_CHARACTERS;
    area->left = area->names_above ? EDGE + 8 : fmax(area->left, EDGE + 8 + text_width(name));
}

static double row_top(const struct plot_area *area, size_t index)
{
    return TOP + ROW_HEIGHT * (double)index * (1 + area->names_above);
}

/* Returns the top of what is drawn in the row. */
static double name_row(const struct plot_area *area, size_t index, const char *name)
{
    double top = row_top(area, index);

    if (area->names_above)
        draw_text(area->out, area->left + 4, top + 15, "", shorten(name, LEGEND_CHARACTERS).text);
    else
        draw_text(area->out, area->left - 8, top + 13, "text-anchor=\"end\"", name);
    return row_top(area, index + 1) - ROW_HEIGHT + 2;
}

static int shade_of(const struct line_plot *plot, const struct plot_line *line, size_t row)
{
    double share = rows_value(line->rows, row, line->y);

    return share > 0 ? (int)fmax(plot->shades_any_share, round(fmin(share, 1) * SHADES)) : 0;
}

static void draw_cell(FILE *out, double x, double top, double width, int shade)
{
    fprintf(out, "<path opacity=\"%.2g\" d=\"M%.0f %.0fH%.0fv%dH%.0fz\"/>", (double)shade / SHADES,
            x, top, x + width, ROW_HEIGHT - 4, x);
}

static void draw_strip(const struct plot_area *area, const struct line_plot *plot,
                       const struct plot_line *line, double top)
{
    fprintf(area->out, "<path class=\"track\" d=\"M%.1f %.0fH%dv%dH%.1fz\"/>", area->left, top,
            RIGHT, ROW_HEIGHT - 4, area->left);
    open_color(area->out, line->color);
    fputs("<g class=\"solid\" shape-rendering=\"crispEdges\">", area->out);
    for (size_t first = 0, next; first < line->rows.count; first = next) {
        int shade = shade_of(plot, line, first);

        for (next = first + 1; next < line->rows.count && shade_of(plot, line, next) == shade;)
            next++;

        double x = x_at(area, rows_value(line->rows, first, line->x));
        double end = x_at(area, rows_value(line->rows, next - 1, line->x + 1));
        if (shade)
            draw_cell(area->out, x, top, end - x, shade);
    }
    fputs("</g></g>\n", area->out);
}

static void draw_shade_key(const struct plot_area *area, const struct line_plot *plot)
{
    double top = area->bottom + AXIS_HEIGHT - 2, x = RIGHT - 42 - SHADES * 14;
    struct label label = {""};

    APPEND(&label, "%s: 0", plot->y.label);
    draw_text(area->out, x - 6, top + 12, "class=\"soft\" text-anchor=\"end\"", label.text);
    draw_text(area->out, RIGHT, top + 12, "class=\"soft\" text-anchor=\"end\"", "100 %");
    open_color(area->out, plot->lines[0].color);
    fputs("<g class=\"solid\">", area->out);
    for (int shade = 1; shade <= SHADES; shade++)
        draw_cell(area->out, x + 14 * (shade - 1), top, 14, shade);
    fputs("</g></g>\n", area->out);
}

void plot_strips(FILE *out, const struct line_plot *plot)
{
    struct plot_area area = {.out = out, .left = LINES_LEFT};

    for (size_t i = 0; i < plot->line_count; i++)
        fit_name(&area, plot->lines[i].name);
    area.bottom = row_top(&area, plot->line_count);
    fit_axes(&area, plot);
    open_svg(out, &plot->head, area.bottom + AXIS_HEIGHT + ROW_HEIGHT + 4);
    draw_x_axis(&area);
    for (size_t i = 0; i < plot->line_count; i++)
        draw_strip(&area, plot, &plot->lines[i], name_row(&area, i, plot->lines[i].name));
    draw_shade_key(&area, plot);
    fputs("</svg>\n", out);
}

static void draw_bar(const struct plot_area *area, const struct bar *bar, enum axis_unit unit,
                     double top)
{
    double end = x_at(area, fmax(bar->value, bar->most));

    if (isnan(bar->value)) {
        draw_text(area->out, area->left + 6, top + 11, "class=\"soft\"", "none");
        return;
    }
    open_color(area->out, bar->color);
    fprintf(area->out, "<path class=\"solid\" d=\"M%.1f %.0fH%.1fv%dH%.1fz\"/></g>", area->left,
            top, x_at(area, bar->value), ROW_HEIGHT - 5, area->left);
    if (bar->least < bar->most)
        fprintf(area->out, "<path class=\"whisker\" d=\"M%.1f %.0fv8m0-4H%.1fm0-4v8\"/>",
                x_at(area, bar->least), top + 3, end);
    draw_text(area->out, end + 6, top + 11, "", value_label(unit, bar->value).text);
}

void plot_bars(FILE *out, const struct plot_head *head, const struct axis_spec *spec,
               const struct bar *bars, size_t count)
{
    struct plot_area area = {.out = out, .left = LINES_LEFT};
    double most = 0;

    for (size_t i = 0; i < count; i++) {
        fit_name(&area, bars[i].name);
        most = fmax(most, fmax(bars[i].value, bars[i].most));
    }
    area.bottom = row_top(&area, count);
    area.x = axis_make(spec, 0, most);
    area.x.high = fmax(area.x.high, most * (1 + 64 / (RIGHT - area.left))); /* room for labels */
    open_svg(out, head, area.bottom + AXIS_HEIGHT);
    draw_x_axis(&area);
    for (size_t i = 0; i < count; i++)
        draw_bar(&area, &bars[i], spec->unit, name_row(&area, i, bars[i].name));
    fputs("</svg>\n", out);
}
