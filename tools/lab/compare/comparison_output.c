/* Writes a comparison's files, and prints it. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/common/escape.h"
#include "tools/common/files.h"
#include "tools/common/table.h"
#include "tools/lab/compare/comparison.h"

#define OUTPUTS 3

struct comparison_output {
    const struct comparison *comparison;
    json_t *json;
};

static int write_page(FILE *out, const void *context)
{
    const struct comparison_output *subject = context;

    return compare_page_write(out, subject->comparison, subject->json);
}

/* A run's plain members, with each varied setting as one of them. */
static json_t *flatten(json_t *run)
{
    json_t *flat = json_object(), *value;
    const char *key;

    json_object_foreach (run, key, value) {
        if (!strcmp(key, "settings"))
            json_object_update(flat, value);
        else if (!json_is_object(value) && !json_is_array(value))
            json_object_set(flat, key, value);
    }
    return flat;
}

static void write_record(FILE *out, json_t *columns, const json_t *row)
{
    const char *key, *separator = "";
    json_t *unused;

    json_object_foreach (columns, key, unused) {
        const json_t *value = json_object_get(row, key);

        fputs(separator, out);
        separator = ",";
        if (json_is_integer(value))
            fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        else if (json_is_real(value))
            fprintf(out, "%.12g", json_real_value(value));
        else
            csv_text(out, row ? json_string_value(value) : key);
    }
    fputc('\n', out);
}

static int write_table(FILE *out, const void *json)
{
    json_t *runs = json_object_get(json, "runs"), *columns = flatten(json_array_get(runs, 0)), *run;
    size_t index;

    write_record(out, columns, NULL);
    json_array_foreach (runs, index, run) {
        json_t *flat = flatten(run);

        write_record(out, columns, flat);
        json_decref(flat);
    }
    json_decref(columns);
    return 0;
}

static void list_outputs(const struct comparison_output *subject,
                         struct output_file outputs[OUTPUTS])
{
    outputs[0] = (struct output_file){COMPARISON_PAGE, write_page, subject};
    outputs[1] = (struct output_file){COMPARISON_TABLE, write_table, subject->json};
    outputs[2] = (struct output_file){"compare.json", json_output, subject->json};
}

int comparison_prepare(const char *folder, struct error *error)
{
    struct comparison_output none = {0};
    struct output_file outputs[OUTPUTS];

    list_outputs(&none, outputs);
    return files_prepare(folder, outputs, OUTPUTS, error);
}

int comparison_remove(const char *folder, struct error *error)
{
    struct comparison_output none = {0};
    struct output_file outputs[OUTPUTS];

    list_outputs(&none, outputs);
    return files_remove(folder, outputs, OUTPUTS, error);
}

static int write_page_alone(struct output_file page, const char *path, struct error *error)
{
    const char *slash = strrchr(path, '/');
    char *folder = slash ? strndup(path, max_u64(1, (size_t)(slash - path))) : strdup(".");

    page.name = slash ? slash + 1 : path;

    int result = folder ? files_write(folder, &page, 1, error) : error_no_memory(error);
    free(folder);
    return result;
}

int comparison_write(const struct comparison *comparison, const char *out, struct error *error)
{
    struct comparison_output subject = {comparison, comparison_json(comparison)};
    const char *extension = strrchr(out, '.');
    struct output_file outputs[OUTPUTS];

    if (!subject.json)
        return error_no_memory(error);
    list_outputs(&subject, outputs);

    int result = extension && !strcasecmp(extension, ".html")
                     ? write_page_alone(outputs[0], out, error)
                     : files_write(out, outputs, OUTPUTS, error);
    json_decref(subject.json);
    return result;
}

int comparison_print(const struct comparison *comparison, bool json, struct error *error)
{
    json_t *whole = comparison_json(comparison), *tables = comparison_tables(whole);
    int result = 0;

    if (!whole || !tables || (json && json_output(stdout, whole)))
        result = error_no_memory(error);
    else if (!json)
        result = tables_print(tables, NULL, error);
    json_decref(tables);
    json_decref(whole);
    return result ? result : stdout_flush(error);
}
