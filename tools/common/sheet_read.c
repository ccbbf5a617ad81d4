/* Reads CSV as in RFC 4180, and as spreadsheets save it. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "tools/common/escape.h"
#include "tools/common/sheet.h"

#define MAX_FIELDS 256
#define MAX_MAGNITUDE 1e30 /* far beyond any measure, and safe to scale and add */

struct csv_reader {
    char *at;
    size_t line; /* where the last record began */
    size_t next_line;
    char *fields[MAX_FIELDS];
    size_t field_count;
};

/* Unquotes one field in place, and returns the character that ended it. */
static int cut_field(struct csv_reader *reader, struct error *error)
{
    char *to = reader->at;
    bool quoted = false;

    if (reader->field_count == MAX_FIELDS)
        return error_set(error, EINVAL, "more than %d columns", MAX_FIELDS);
    reader->fields[reader->field_count++] = to;
    for (; *reader->at && (quoted || !strchr(",\n", *reader->at)); reader->at++) {
        reader->next_line += *reader->at == '\n';
        if (*reader->at != '"')
            *to++ = *reader->at;
        else if (quoted && reader->at[1] == '"')
            *to++ = *reader->at++;
        else
            quoted = !quoted;
    }
    if (quoted)
        return error_set(error, EINVAL, "a quote is not closed");

    int end = (unsigned char)*reader->at;
    reader->at += end != '\0';
    reader->next_line += end == '\n';
    *to = '\0';
    return end;
}

static int read_record(struct csv_reader *reader, struct error *error)
{
    int end;

    reader->line = reader->next_line;
    reader->field_count = 0;
    do
        end = cut_field(reader, error);
    while (end == ',');
    for (; *reader->at == '\n'; reader->at++)
        reader->next_line++;
    return end < 0 ? end : 0;
}

static int find_heading(struct csv_reader *reader, const char *heading, size_t *field,
                        struct error *error)
{
    for (*field = 0; *field < reader->field_count; ++*field) {
        if (!strcasecmp(text_trim(reader->fields[*field]), heading))
            return 0;
    }
    return error_set(error, EINVAL, "there is no column '%s'", heading);
}

static int read_number(char *field, const char *heading, double *value, struct error *error)
{
    const char *text = text_trim(field);
    char *end;

    *value = *text ? strtod(text, &end) : NAN;
    if (*text && (*end || !(fabs(*value) <= MAX_MAGNITUDE)))
        return error_set(error, EINVAL, "%s: '%.40s' is not a number in range", heading, text);
    return 0;
}

static int read_rows(struct csv_reader *reader, struct sheet *sheet, struct error *error)
{
    const struct sheet_schema *schema = sheet->schema;
    size_t name_field = 0, fields[SHEET_MAX_COLUMNS] = {0};
    int result = read_record(reader, error);
    size_t width = reader->field_count;

    if (!result && schema->name_column)
        result = find_heading(reader, schema->name_column, &name_field, error);
    for (size_t i = 0; !result && schema->columns[i]; i++)
        result = find_heading(reader, schema->columns[i], &fields[i], error);

    while (!result && *reader->at) {
        double row[SHEET_MAX_COLUMNS] = {0};

        result = read_record(reader, error);
        if (!result && reader->field_count != width)
            result = error_set(error, EINVAL, "%zu fields, under %zu headings", reader->field_count,
                               width);
        for (size_t i = 0; !result && schema->columns[i]; i++)
            result = read_number(reader->fields[fields[i]], schema->columns[i], &row[i], error);
        if (!result)
            sheet_add(sheet, schema->name_column ? csv_unguarded(reader->fields[name_field]) : NULL,
                      row);
    }
    return !result && sheet->failed ? error_no_memory(error) : result;
}

int sheet_read(struct sheet *sheet, const char *path, struct error *error)
{
    struct text text = {0};
    int result = text_load(path, SHEET_MAX_FILE_BYTES, &text, error);

    if (!result) {
        result = text_normalize(&text, error);

        struct csv_reader reader = {.at = text.bytes, .line = 1, .next_line = 1};
        if (!result && strlen(text.bytes) != text.length)
            result = error_set(error, EINVAL, "the file holds a NUL byte, so it is not CSV");
        if (!result)
            result = read_rows(&reader, sheet, error);
        if (result)
            error_prefix(error, "%s:%zu", path, reader.line);
    }
    free(text.bytes);
    return result;
}
