#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "tools/cli/watch/top.h"
#include "tools/common/cell.h"
#include "tools/common/json.h"

#define GAUGE_CELLS 16
#define GAUGE_SPAN 1.25 /* times the upper watermark */
#define MOST_COLUMNS 12
#define FIGURE_WIDTH 6 /* at least, so that columns keep their places */
#define HEAVY 1e6      /* the weight of a frame or a percent, where a bit weighs 1 */

struct top_line {
    char text[1024];
};

enum column_format {
    FORM_FIGURE,
    FORM_NAME,
    FORM_SMALL,
    FORM_PERCENT,
    FORM_GAUGE,
};

struct column {
    const char *heading, *key;
    enum column_format form;
    unsigned hide_order;    /* a narrow window hides the highest first */
    double weight;          /* in the sum that ranks rows by how busy they are */
    const char *low, *high; /* a gauge's watermarks */
};

#define NAME(...) {__VA_ARGS__, .form = FORM_NAME}
#define SWITCH NAME("SWITCH", "switch") /* shown if the rows have it */
#define PRIORITY {"PRI", "priority", .form = FORM_SMALL}

static const struct section {
    const char *table;
    bool shows_idle;
    struct column columns[MOST_COLUMNS + 1];
} sections[] = {
    {"ports",
     true,
     {SWITCH,
      NAME("PORT", "name"),
      NAME("LINK", "link", .hide_order = 1),
      {"SPEED", "speed_bps", .hide_order = 3},
      {"RX", "rx_bps", .weight = 1},
      {"TX", "tx_bps", .weight = 1},
      {"RX PKT/S", "rx_packets_per_s", .hide_order = 4},
      {"TX PKT/S", "tx_packets_per_s", .hide_order = 4},
      {"DROPS/S", "drops_per_s", .weight = HEAVY},
      {"DROPPED", "dropped_packets", .hide_order = 2}}},
    {"queues",
     false,
     {SWITCH,
      NAME("EGRESS", "port"),
      PRIORITY,
      {"QUEUE", "queued_bytes", .weight = HEAVY},
      {"MEAN", "mean_bytes", .hide_order = 5, .weight = HEAVY},
      {"AGAINST ECN", "queued_bytes", FORM_GAUGE, 2, .low = "ecn_min_bytes", "ecn_max_bytes"},
      {"MIN", "ecn_min_bytes", .hide_order = 3},
      {"MAX", "ecn_max_bytes", .hide_order = 3},
      {"TX", "tx_bps", .hide_order = 4, .weight = 1},
      {"MARKS/S", "marks_per_s", .hide_order = 1},
      {"DROPS/S", "drops_per_s", .hide_order = 6, .weight = HEAVY},
      {"PAUSED", "paused_percent", FORM_PERCENT, .weight = HEAVY * HEAVY}}},
    {"groups",
     false,
     {SWITCH,
      NAME("INGRESS", "port"),
      PRIORITY,
      {"HELD", "shared_used_bytes", .weight = HEAVY},
      {"AGAINST LIMIT", "shared_used_bytes", FORM_GAUGE, 2, .high = "shared_limit_bytes"},
      {"LIMIT", "shared_limit_bytes", .hide_order = 1},
      {"HEADROOM", "headroom_used_bytes", .hide_order = 4},
      {"XOFF/S", "tx_xoff_per_s", .hide_order = 3, .weight = HEAVY},
      {"DROPS/S", "drops_per_s", .hide_order = 5, .weight = HEAVY},
      {"PAUSING", "pausing_percent", FORM_PERCENT, .weight = HEAVY * HEAVY}}},
    {"drops",
     false,
     {SWITCH,
      NAME("DROPS AT", "port"),
      NAME("REASON", "reason"),
      {"DROPS/S", "drops_per_s", .weight = 1},
      {"DROPPED", "packets", .hide_order = 1}}},
    {"qps",
     false,
     {SWITCH,
      NAME("SOURCE", "source"),
      NAME("DESTINATION", "destination"),
      {"QP", "qp", .hide_order = 1},
      {"PRI", "priority", FORM_SMALL, .hide_order = 4},
      NAME("IN", "ingress", .hide_order = 3),
      NAME("OUT", "port", .hide_order = 3),
      {"RATE", "rate_bps", .weight = 1},
      {"MARKS/S", "marks_per_s", .hide_order = 2}}},
};

struct top_page {
    FILE *out;
    struct screen_size window;
    const char *line_end;
    unsigned lines;
};

static void put_line(struct top_page *page, const struct top_line *line)
{
    size_t length = min_u64(strlen(line->text), page->window.columns);

    while (length && ((line->text[length] & 0xc0) == 0x80 || line->text[length - 1] == ' '))
        length--;
    if (page->lines++ < page->window.rows)
        fprintf(page->out, "%.*s%s", (int)length, line->text, page->line_end);
}

static double number_at(const json_t *row, const char *key)
{
    return key ? json_number_value(json_object_get(row, key)) : 0;
}

/* [####|###   |  ], with a bar at each watermark. */
static void draw_gauge(struct top_line *cell, const struct column *column, const json_t *row)
{
    double high = number_at(row, column->high), step = high * GAUGE_SPAN / GAUGE_CELLS;
    double low = number_at(row, column->low);

    if (high <= 0)
        return;
    APPEND(cell, "[");
    for (int n = 0; n < GAUGE_CELLS; n++)
        APPEND(cell, "%c",
               n == floor(high / step) || (low > 0 && n == floor(low / step)) ? '|'
               : number_at(row, column->key) > (n + 0.25) * step              ? '#'
                                                                              : ' ');
    APPEND(cell, "]");
}

static void append_value(struct top_line *line, const json_t *row, const char *key)
{
    char *text = cell_text(key, json_object_get(row, key));

    APPEND(line, "%s", text ? text : "");
    free(text);
}

static struct top_line cell_of(const struct column *column, const json_t *row)
{
    struct top_line cell = {""};

    if (!row)
        APPEND(&cell, "%s", column->heading);
    else if (column->form == FORM_GAUGE)
        draw_gauge(&cell, column, row);
    else if (column->form == FORM_PERCENT && !strcmp(json_get_text(row, "watchdog"), "stormed"))
        APPEND(&cell, "storm");
    else if (column->form == FORM_PERCENT)
        APPEND(&cell, "%.0f%%", ceil(number_at(row, column->key) - 0.01) + 0.0);
    else if (!strcmp(column->key, "link") && json_is_true(json_object_get(row, "blocked")))
        APPEND(&cell, "blocked");
    else
        append_value(&cell, row, column->key);
    return cell;
}

/* Sets the width of each column, or 0 for one that there is no room for. */
static void fit_columns(const struct section *section, const json_t *rows, size_t room,
                        size_t widths[MOST_COLUMNS])
{
    const struct column *columns = section->columns;
    size_t count = 0, total = 0;

    for (; columns[count].key; count++) {
        bool is_rate = strstr(columns[count].key, "_bps");

        if (!count && !json_object_get(json_array_get(rows, 0), columns[count].key))
            continue;
        widths[count] = columns[count].form == FORM_FIGURE ? FIGURE_WIDTH + 2 * is_rate : 0;
        for (size_t n = 0; n <= json_array_size(rows); n++) /* the extra index is the heading */
            widths[count] = max_u64(widths[count],
                                    strlen(cell_of(&columns[count], json_array_get(rows, n)).text));
        total += widths[count] + 2;
    }
    for (unsigned hide_order = MOST_COLUMNS; hide_order; hide_order--) {
        bool too_wide = total - 2 > room;

        for (size_t n = 0; too_wide && n < count; n++) {
            if (columns[n].hide_order == hide_order) {
                total -= widths[n] + 2;
                widths[n] = 0;
            }
        }
    }
}

static void draw_row(struct top_page *page, const struct section *section, const size_t *widths,
                     const json_t *row)
{
    struct top_line line = {""};

    for (size_t n = 0; section->columns[n].key; n++) {
        const struct column *column = &section->columns[n];
        bool left = column->form == FORM_NAME || column->form == FORM_GAUGE;

        if (!widths[n])
            continue;
        if (*line.text && strlen(line.text) + widths[n] > page->window.columns)
            break; /* a truncated number would mislead */
        APPEND(&line, "%*s  ", left ? -(int)widths[n] : (int)widths[n], cell_of(column, row).text);
    }
    put_line(page, &line);
}

static double weight_of(const struct section *section, const json_t *row)
{
    double weight = 0;

    for (const struct column *column = section->columns; column->key; column++)
        weight += column->weight * number_at(row, column->key);
    return weight;
}

/* Keeps the `most` busiest rows, in their order. */
static void keep_busiest(const struct section *section, json_t *rows, size_t most)
{
    size_t count = json_array_size(rows);
    double *weights = calloc(count + 1, sizeof(*weights));

    for (size_t n = 0; weights && n < count; n++)
        weights[n] = weight_of(section, json_array_get(rows, n));
    for (size_t n = count; weights && count > most && n--;) {
        size_t busier = 0;

        for (size_t other = 0; other < count; other++)
            busier += weights[other] > weights[n] || (weights[other] == weights[n] && other < n);
        if (busier >= most)
            json_array_remove(rows, n);
    }
    free(weights);
}

static void draw_section(struct top_page *page, const struct section *section, json_t *rows,
                         size_t most)
{
    size_t widths[MOST_COLUMNS] = {0}, hidden = json_array_size(rows) - most;
    struct top_line note = {""};

    keep_busiest(section, rows, most);
    fit_columns(section, rows, page->window.columns, widths);
    if (hidden)
        APPEND(&note, "(the busiest %zu of %zu %s)", most, most + hidden, section->table);
    put_line(page, &note);
    draw_row(page, section, widths, NULL);
    for (size_t n = 0; n < json_array_size(rows); n++)
        draw_row(page, section, widths, json_array_get(rows, n));
}

static void draw_title(struct top_page *page, const json_t *rates)
{
    static const char *const parts[][2] = {
        {"", "name"},           {": up ", "uptime_ns"},          {", buffer ", "pool_used_bytes"},
        {" of ", "pool_bytes"}, {", active QPs ", "active_qps"}, {", over ", "window_ns"},
    };
    struct top_line line = {""};
    const json_t *switches = json_object_get(rates, "switches");

    for (size_t i = 0; !switches && i < ARRAY_SIZE(parts); i++) {
        APPEND(&line, "%s", parts[i][0]);
        append_value(&line, rates, parts[i][1]);
    }
    if (switches)
        APPEND(&line, "switches: %zu", json_array_size(switches));
    if (json_array_size(json_object_get(rates, "silent"))) {
        APPEND(&line, "; no answer from ");
        append_value(&line, rates, "silent");
    }
    put_line(page, &line);
}

void top_draw(FILE *out, const json_t *rates, struct screen_size window, bool all,
              const char *line_end)
{
    struct top_page page = {out, window, line_end, 0};
    size_t shown[ARRAY_SIZE(sections)] = {0}, left = sub_floor(window.rows, 1), index;
    json_t *rows[ARRAY_SIZE(sections)], *row;

    for (size_t s = 0; s < ARRAY_SIZE(sections); s++) {
        rows[s] = json_array();
        json_array_foreach (json_object_get(rates, sections[s].table), index, row)
            if (all || sections[s].shows_idle || weight_of(&sections[s], row) > 0)
                json_array_append(rows[s], row);
    }
    /*
     * The sections get one row each in turn. A section's first row also needs a gap and a heading.
     */
    for (size_t before = 0; left != before;) {
        before = left;
        for (size_t s = 0; s < ARRAY_SIZE(sections); s++) {
            size_t cost = shown[s] ? 1 : 3;

            if (shown[s] < json_array_size(rows[s]) && cost <= left) {
                shown[s]++;
                left -= cost;
            }
        }
    }
    draw_title(&page, rates);
    for (size_t s = 0; s < ARRAY_SIZE(sections); s++) {
        if (shown[s])
            draw_section(&page, &sections[s], rows[s], shown[s]);
        json_decref(rows[s]);
    }
}
