#include "tools/lab/report/report_data.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/text.h"

#define MAX_SUMMARY_BYTES (64 << 20)

int report_data_make(const struct results *results, struct report_data *data, struct error *error)
{
    struct slowdown_ranking ranking;

    report_data_init(data);
    if (!ranking_make(results, &ranking) && !sheets_fill(results, &ranking, data->sheets))
        data->summary = summary_make(results, &ranking);
    free(ranking.flows);
    return data->summary ? 0 : error_no_memory(error);
}

static int parse_summary(const struct text *text, const char *path, json_t **summary,
                         struct error *error)
{
    static const char *const required[] = {"flows", "completed", "drops", "reordered", "pauses"};
    json_error_t cause;

    *summary = json_loadb(text->bytes, text->length, JSON_REJECT_DUPLICATES, &cause);
    if (!*summary)
        return error_set(error, EINVAL, "%.700s:%d: %s", path, cause.line, cause.text);
    for (size_t i = 0; i < ARRAY_SIZE(required); i++) {
        if (!(json_get_number(*summary, required[i]) >= 0))
            return error_set(error, EINVAL, "%.700s: not a run's summary: it has no count of '%s'",
                             path, required[i]);
    }
    return 0;
}

static int load_summary(const char *path, json_t **summary, struct error *error)
{
    struct text text = {0};
    int result = text_load(path, MAX_SUMMARY_BYTES, &text, error);

    /* Only a file that an editor has given a byte order mark needs this. */
    if (!result && (unsigned char)text.bytes[0] >= 0x80 && (result = text_normalize(&text, error)))
        error_prefix(error, "%s", path);
    if (!result)
        result = parse_summary(&text, path, summary, error);
    free(text.bytes);
    return result;
}

int report_data_load(const char *folder, bool for_plots, struct report_data *data,
                     struct error *error)
{
    static const enum sheet_id plotted[] = {SHEET_SIZES, SHEET_CDF, SHEET_FABRIC, SHEET_LINKS,
                                            SHEET_ITERATIONS};
    char path[PATH_MAX + NAME_MAX];
    struct stat status;

    report_data_init(data);
    if (stat(folder, &status))
        return error_set(error, errno, "%.700s: %s", folder, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return error_set(error, ENOTDIR, "%.700s is a file; name the folder of a run", folder);

    snprintf(path, sizeof(path), "%s/%s", folder, SUMMARY_FILE);
    if (stat(path, &status) && errno == ENOENT)
        return error_set(error, ENOENT, "%.700s is not the folder of a run: it has no %s", folder,
                         SUMMARY_FILE);

    int result = load_summary(path, &data->summary, error);
    for (size_t i = 0; for_plots && i < ARRAY_SIZE(plotted) && !result; i++) {
        snprintf(path, sizeof(path), "%s/%s", folder, sheet_schemas[plotted[i]].file);
        result = sheet_read(&data->sheets[plotted[i]], path, error);
    }
    return result;
}

/* Adds a list's rows under `title`, if there are `least` or more. Null `keys` keeps them all. */
static void show_rows(json_t *shown, const char *title, const json_t *rows, size_t least,
                      const char *const *keys)
{
    json_t *list = json_array(), *row, *value;
    const char *key;
    size_t index;

    json_array_foreach (rows, index, row) {
        json_t *picked = keys ? json_pick(row, keys) : json_incref(row), *cells = json_object();

        json_object_foreach (picked, key, value) {
            if (strcmp(key, "use"))
                json_object_set(cells, key, value);
            else
                json_object_set_new(cells, "use%", json_real(round(json_real_value(value) * 100)));
        }
        json_array_append_new(list, cells);
        json_decref(picked);
    }
    if (json_array_size(list) >= least)
        json_object_set(shown, title, list);
    json_decref(list);
}

static bool is_listed(const char *key, const char *const *keys)
{
    while (*keys && strcmp(*keys, key))
        keys++;
    return *keys;
}

static bool is_worth_showing(const char *key, const json_t *value)
{
    static const char *const hidden[] = {
        "title",        "version",         "seed",        "hosts", "switches", "diagnosis",
        "simulated_ns", "delivered_bytes", "data_frames", NULL};
    static const char *const even_if_zero[] = {
        "flows", "completed", "mean_queue_bytes", "drops", "reordered", "pauses", "marks", NULL};

    if (is_listed(key, hidden))
        return false;
    return json_is_string(value) || json_number_value(value) || is_listed(key, even_if_zero);
}

json_t *summary_tables(const json_t *summary)
{
    static const char *const traffic_keys[] = {"name",          "flows",        "completed",
                                               "mean_slowdown", "p99_slowdown", "mean_fct_ns",
                                               "end_ns",        "goodput_bps",  NULL};
    json_t *shown = json_object(), *reasons = json_array(), *value;
    const char *key;

    json_object_foreach ((json_t *)summary, key, value) {
        if (is_worth_showing(key, value))
            json_object_set(shown, key, value);
    }
    json_object_foreach (json_object_get(summary, "drop_reasons"), key, value)
        json_array_append_new(reasons, json_pack("{ss sO}", "reason", key, "drops", value));
    show_rows(shown, "drops by reason", reasons, 1, NULL);
    json_decref(reasons);
    show_rows(shown, "traffic", json_object_get(summary, "traffic"), 2, traffic_keys);
    show_rows(shown, "jobs", json_object_get(summary, "jobs"), 1, NULL);
    show_rows(shown, LINKS_TITLE, json_object_get(summary, "busiest_links"), 1, NULL);
    return shown;
}
