#include <math.h>

#include "lib/text.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/watch/top.h"
#include "tools/common/json.h"

enum sum {
    COPY,
    PER_SECOND,
    BITS_PER_SECOND,
    PERCENT, /* of nanoseconds */
    MEAN,    /* of an integral over seconds */
};

/* `key` is made from `source`, in the sample's row or in its `part`. A list ends with a null key.
 */
struct figure {
    const char *key;
    enum sum sum;
    const char *source; /* null for the same as `key` */
    const char *part;
};

static const struct figure switch_figures[] = {
    {.key = "name"},       {.key = "uptime_ns"},
    {.key = "pool_bytes"}, {.key = "pool_used_bytes"},
    {.key = "active_qps"}, {0},
};

static const struct figure port_figures[] = {
    {.key = "name"},
    {.key = "link"},
    {.key = "blocked"},
    {.key = "speed_bps"},
    {"rx_bps", BITS_PER_SECOND, .source = "rx_bytes"},
    {"tx_bps", BITS_PER_SECOND, .source = "tx_bytes"},
    {"rx_packets_per_s", PER_SECOND, .source = "rx_packets"},
    {"tx_packets_per_s", PER_SECOND, .source = "tx_packets"},
    {"drops_per_s", PER_SECOND, .source = "dropped_packets"},
    {.key = "dropped_packets"},
    {0},
};

static const struct figure queue_figures[] = {
    {.key = "port"},
    {.key = "priority"},
    {"queued_bytes", .part = "queue"},
    {"mean_bytes", MEAN, "byte_seconds", "queue"},
    {"ecn_min_bytes", .part = "queue"},
    {"ecn_max_bytes", .part = "queue"},
    {"tx_bps", BITS_PER_SECOND, "tx_bytes", "queue"},
    {"marks_per_s", PER_SECOND, "marked_packets", "queue"},
    {"drops_per_s", PER_SECOND, "dropped_packets", "queue"},
    {"rx_xoff_per_s", PER_SECOND, "rx_xoff", "pfc"},
    {"paused_percent", PERCENT, "rx_paused_ns", "pfc"},
    {"watchdog", COPY, "state", "pfc"},
    {0},
};

static const struct figure group_figures[] = {
    {.key = "port"},
    {.key = "priority"},
    {.key = "lossless"},
    {"shared_used_bytes", .part = "group"},
    {"shared_limit_bytes", .part = "group"},
    {"headroom_used_bytes", .part = "group"},
    {"drops_per_s", PER_SECOND, "dropped_packets", "group"},
    {"tx_xoff_per_s", PER_SECOND, "tx_xoff", "pfc"},
    {"pausing_percent", PERCENT, "tx_paused_ns", "pfc"},
    {0},
};

static const struct figure drop_figures[] = {
    {.key = "port"},
    {.key = "reason"},
    {"drops_per_s", PER_SECOND, .source = "packets"},
    {.key = "packets"},
    {0},
};

static json_t *source_of(const json_t *row, const struct figure *figure)
{
    return json_object_get(figure->part ? json_object_get(row, figure->part) : row,
                           figure->source ? figure->source : figure->key);
}

/* A null `before` counts as all zeros. */
static json_t *make_row(const struct figure *figures, const json_t *before, const json_t *now,
                        double seconds)
{
    json_t *row = json_object();

    for (const struct figure *figure = figures; figure->key; figure++) {
        json_t *value = source_of(now, figure);
        double rate =
            fmax(json_number_value(value) - json_number_value(source_of(before, figure)), 0) /
            seconds;

        if (figure->sum == COPY)
            value = value ? json_incref(value) : json_null();
        else if (figure->sum == PERCENT)
            value = json_real(fmin(rate / 1e7, 100));
        else /* rounded up, so that one drop in a long window shows */
            value = json_integer((json_int_t)fmin(
                figure->sum == MEAN ? rate : ceil(figure->sum == PER_SECOND ? rate : 8 * rate),
                0x1p62));
        json_object_set_new(row, figure->key, value);
    }
    return row;
}

static struct ini_name name_of(const json_t *row)
{
    struct ini_name name = {""};

    APPEND(&name, "%s %s %s %.0f", json_get_text(row, "name"), json_get_text(row, "port"),
           json_get_text(row, "reason"), json_get_number(row, "priority"));
    return name;
}

static json_t *make_rows(const struct figure *figures, const json_t *before, const json_t *now,
                         const char *table, double seconds)
{
    json_t *rows = json_array(), *earlier = json_object(), *row;
    size_t index;

    json_array_foreach (json_object_get(before, table), index, row)
        json_object_set(earlier, name_of(row).text, row);
    json_array_foreach (json_object_get(now, table), index, row)
        json_array_append_new(
            rows, make_row(figures, json_object_get(earlier, name_of(row).text), row, seconds));
    json_decref(earlier);
    return rows;
}

json_t *top_rates(const json_t *before, const json_t *now, double most_ns, size_t qps)
{
    double counted_ns = json_get_number(now, "counted_ns");
    double window_ns = counted_ns - json_get_number(before, "counted_ns");

    if (!(counted_ns > most_ns && window_ns > 0)) {
        before = NULL;
        window_ns = counted_ns;
    }
    window_ns = fmin(fmax(window_ns, TOP_SHORTEST_WINDOW_NS), 0x1p62);

    double seconds = window_ns / 1e9;
    json_t *rates = make_row(switch_figures, NULL, now, seconds), *fastest = json_array();
    for (size_t n = 0; n < qps; n++)
        json_array_append(fastest, json_array_get(json_object_get(now, "qps"), n));
    json_object_set_new(rates, "window_ns", json_integer((json_int_t)window_ns));
    json_object_set_new(rates, "ports", make_rows(port_figures, before, now, "ports", seconds));
    json_object_set_new(rates, "queues",
                        make_rows(queue_figures, before, now, "priorities", seconds));
    json_object_set_new(rates, "groups",
                        make_rows(group_figures, before, now, "priorities", seconds));
    json_object_set_new(rates, "drops", make_rows(drop_figures, before, now, "drops", seconds));
    json_object_set_new(rates, "qps", fastest);
    return rates;
}

void top_rates_merge(json_t *merged, const char *name, json_t *rates)
{
    json_t *own = json_object(), *value;
    const char *key;

    json_object_foreach (rates, key, value) {
        if (json_is_array(value))
            merge_rows(merged, key, name, value);
        else
            json_object_set(own, key, value);
    }
    json_object_set_new(own, "name", ipc_text(name));
    json_array_append_new(json_object_get(merged, "switches"), own);
}
