#include "tools/common/sheet.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/escape.h"

static bool make_room(struct sheet *sheet)
{
    if (sheet->row_count < sheet->capacity)
        return true;

    size_t capacity = max_u64(64, 2 * sheet->capacity);
    void *names = reallocarray(sheet->names, capacity, sizeof(*sheet->names));
    if (!names)
        return false;
    sheet->names = names;

    void *rows = reallocarray(sheet->rows, capacity, sizeof(*sheet->rows));
    if (!rows)
        return false;
    sheet->rows = rows;
    sheet->capacity = capacity;
    return true;
}

void sheet_add(struct sheet *sheet, const char *name, const double row[SHEET_MAX_COLUMNS])
{
    char *copy = make_room(sheet) ? strdup(name ? name : "") : NULL;

    if (!copy) {
        sheet->failed = true;
        return;
    }
    sheet->names[sheet->row_count] = copy;
    memcpy(sheet->rows[sheet->row_count++], row, sizeof(*sheet->rows));
}

void sheet_free(struct sheet *sheet)
{
    for (size_t i = 0; i < sheet->row_count; i++)
        free(sheet->names[i]);
    free(sheet->names);
    free(sheet->rows);
    *sheet = (struct sheet){.schema = sheet->schema};
}

struct sheet_range sheet_rows(const struct sheet *sheet)
{
    return (struct sheet_range){sheet, 0, sheet->row_count};
}

bool rows_next_name(struct sheet_range *rows)
{
    const struct sheet *sheet = rows->sheet;

    rows->first += rows->count;
    rows->count = 0;
    while (rows->first + rows->count < sheet->row_count &&
           !strcmp(sheet->names[rows->first + rows->count], rows_name(*rows)))
        rows->count++;
    return rows->count;
}

const char *rows_name(struct sheet_range rows)
{
    return rows.sheet->names[rows.first];
}

double rows_value(struct sheet_range rows, size_t row, unsigned column)
{
    return rows.sheet->rows[rows.first + row][column];
}

double rows_sum(struct sheet_range rows, unsigned column)
{
    double sum = 0;

    for (size_t row = 0; row < rows.count; row++)
        sum += rows_value(rows, row, column);
    return sum;
}

static void write_number(FILE *out, double value)
{
    if (!isfinite(value))
        return;
    if (fabs(value) < 1e18 && (value == rint(value) || fabs(value) >= 1e5))
        fprintf(out, "%lld", llrint(value));
    else
        fprintf(out, "%.6g", value);
}

void sheet_write(FILE *out, const struct sheet *sheet)
{
    const struct sheet_schema *schema = sheet->schema;

    if (schema->name_column)
        fputs(schema->name_column, out);
    for (size_t column = 0; schema->columns[column]; column++)
        fprintf(out, "%s%s", column || schema->name_column ? "," : "", schema->columns[column]);
    fputc('\n', out);

    for (size_t row = 0; row < sheet->row_count; row++) {
        if (schema->name_column)
            csv_text(out, sheet->names[row]);
        for (size_t column = 0; schema->columns[column]; column++) {
            if (column || schema->name_column)
                fputc(',', out);
            write_number(out, sheet->rows[row][column]);
        }
        fputc('\n', out);
    }
}
