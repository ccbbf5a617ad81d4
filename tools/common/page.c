#include "tools/common/page.h"

#include <stdlib.h>
#include <string.h>

#include "tools/common/cell.h"
#include "tools/common/escape.h"

const struct axis_spec time_axis = {"Time", UNIT_NS, .tight = true};
const struct axis_spec size_axis = {"Flow size", UNIT_BYTES, .log = true};
const struct axis_spec slowdown_axis = {"Slowdown", UNIT_NONE, .log = true};
const struct axis_spec queue_axis = {.label = "Queue", .unit = UNIT_BYTES};
const struct axis_spec iteration_axis = {"Iteration", UNIT_WHOLE, .tight = true};
const struct axis_spec flow_share_axis = {.label = "Flows at or below", .unit = UNIT_SHARE};
const struct axis_spec communication_axis = {.label = "Communication", .unit = UNIT_NS};
const struct axis_spec paused_axis = {.label = "Paused links"};
const struct axis_spec use_axis = {.label = "Use", .unit = UNIT_SHARE};

static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1f2328;--soft:#59636e;"
    "--line:#d8dce1;--alarm:#d55e00}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#0d1117;--card:#161b22;--ink:#e6edf3;"
    "--soft:#9ba6b2;--line:#30363d;--alarm:#f07b2a}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--page);"
    "max-width:1300px;margin:0 auto;padding:16px 20px 40px}\n"
    "h1{font-size:26px;margin:8px 0 2px;overflow-wrap:anywhere}\n"
    "h2{font-size:19px;margin:28px 0 10px;overflow-wrap:anywhere}\n"
    "h2::first-letter{text-transform:uppercase}\n"
    "p,figcaption,dt,th,footer{color:var(--soft)}p{margin:4px 0 12px}\n"
    "figure,pre,.tiles div,.table{background:var(--card);border:1px solid var(--line);"
    "border-radius:8px;margin:0}\n"
    ".figures{display:grid;gap:14px;grid-template-columns:repeat(auto-fill,minmax(min(480px,100%),"
    "1fr))}\n"
    "figure{display:flex;flex-direction:column}figure svg{width:100%;height:auto}\n"
    "figcaption{font-size:13px;padding:2px 16px 12px;margin-top:auto}\n"
    ".tiles{display:grid;gap:8px;grid-template-columns:repeat(auto-fill,minmax(150px,1fr))}\n"
    ".tiles div{padding:8px 12px}dt{font-size:13px}dd{margin:0;font-size:19px;font-weight:600}\n"
    ".table{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:14px;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:5px 12px;text-align:right}td{white-space:nowrap;border-top:1px solid "
    "var(--line)}th{font-weight:500;vertical-align:bottom}\n"
    "th:first-child,td:first-child{text-align:left}\n"
    "pre{padding:10px 14px;margin:8px 0;font-size:13px;white-space:pre-wrap;"
    "overflow-wrap:anywhere}\n"
    ".alarm{border-left:5px solid var(--alarm)}summary{cursor:pointer}.name{margin:12px 0 0}\n"
    "footer{margin-top:28px;font-size:13px}\n";

void page_element(FILE *out, const char *tag, const char *text)
{
    fprintf(out, "<%s>", tag);
    html_text(out, text);
    fprintf(out, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

void page_open(FILE *out, const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n",
          out);
    page_element(out, "title", title);
    fprintf(out, "<style>\n%s</style>\n</head>\n<body>\n", style);
    page_element(out, "h1", title);
}

void page_close_with(FILE *out, const char *footer)
{
    page_element(out, "footer", footer);
    fputs("</body>\n</html>\n", out);
}

void page_close(FILE *out)
{
    page_close_with(out, "rocesw-lab " ROCESW_VERSION ". All times are virtual.");
}

void page_open_section(FILE *out, const char *heading)
{
    page_element(out, "h2", heading);
    fputs("<div class=\"figures\">\n", out);
}

void page_close_section(FILE *out)
{
    fputs("</div>\n", out);
}

void page_open_figure(FILE *out)
{
    fputs("<figure>\n", out);
}

void page_close_figure(FILE *out, const char *caption, const char *file)
{
    fputs("<figcaption>", out);
    html_text(out, caption);
    fprintf(out, " Data:&#160;<code>%s</code></figcaption>\n</figure>\n", file);
}

void page_lines(FILE *out, const struct line_plot *plot, const char *caption)
{
    if (!plot->line_count)
        return;
    page_open_figure(out);
    plot_lines(out, plot);
    page_close_figure(out, caption, plot->lines[0].rows.sheet->schema->file);
}

static void write_label(FILE *out, const char *tag, const char *key)
{
    char *label = cell_label(key);

    for (char *at = label; at && (at = strchr(at, '_'));)
        *at = ' ';
    page_element(out, tag, label);
    free(label);
}

static void write_value(FILE *out, const char *tag, const char *key, json_t *value)
{
    char *text = cell_text(key, value);

    page_element(out, tag, text);
    free(text);
}

void page_tiles(FILE *out, json_t *object)
{
    const char *key;
    json_t *value;

    fputs("<dl class=\"tiles\">\n", out);
    json_object_foreach (object, key, value) {
        if (json_is_array(value))
            continue;
        fputs("<div>", out);
        write_label(out, "dt", key);
        write_value(out, "dd", key, value);
        fputs("</div>\n", out);
    }
    fputs("</dl>\n", out);
}

/* The first row names the columns. */
static void write_table(FILE *out, json_t *rows)
{
    json_t *first = json_array_get(rows, 0), *row, *unused;
    const char *key;
    size_t index;

    fputs("<div class=\"table\"><table>\n<tr>", out);
    json_object_foreach (first, key, unused)
        write_label(out, "th", key);
    json_array_foreach (rows, index, row) {
        fputs("</tr>\n<tr>", out);
        json_object_foreach (first, key, unused)
            write_value(out, "td", key, json_object_get(row, key));
    }
    fputs("</tr>\n</table></div>\n", out);
}

void page_tables(FILE *out, json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (!json_array_size(value))
            continue;
        page_element(out, "h2", key);
        write_table(out, value);
    }
}

json_t *page_detach_table(json_t *object, const char *title)
{
    json_t *held = json_pack("{sO*}", title, json_object_get(object, title));

    json_object_del(object, title);
    return held;
}

void page_command(FILE *out, const json_t *summary)
{
    char *command = command_text(json_object_get(summary, "arguments"));

    page_element(out, "pre", command);
    free(command);
}
