/* A table of numbers, perhaps with a name before each row: what a CSV file holds and a plot draws.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "lib/error.h"

#define SHEET_MAX_COLUMNS 16
#define SHEET_MAX_FILE_BYTES (256 << 20)

struct sheet_schema {
    const char *file;
    const char *name_column;                    /* null if rows have no name */
    const char *columns[SHEET_MAX_COLUMNS + 1]; /* ends with null */
};

/* Starts as {.schema = SCHEMA}. NAN is an empty cell. */
struct sheet {
    const struct sheet_schema *schema;
    size_t row_count, capacity;
    char **names;
    double (*rows)[SHEET_MAX_COLUMNS];
    bool failed; /* memory ran out, and rows are missing */
};

/* A range of consecutive rows. */
struct sheet_range {
    const struct sheet *sheet;
    size_t first, count;
};

void sheet_add(struct sheet *sheet, const char *name, const double row[SHEET_MAX_COLUMNS]);
#define SHEET_ADD(sheet, name, ...) sheet_add(sheet, name, (double[SHEET_MAX_COLUMNS]){__VA_ARGS__})
void sheet_free(struct sheet *sheet);

struct sheet_range sheet_rows(const struct sheet *sheet);

/* Steps to the next stretch of rows that share a name. Start from {.sheet = SHEET}. */
bool rows_next_name(struct sheet_range *rows);
const char *rows_name(struct sheet_range rows);
double rows_value(struct sheet_range rows, size_t row, unsigned column);
double rows_sum(struct sheet_range rows, unsigned column);

void sheet_write(FILE *out, const struct sheet *sheet);

/* Finds the schema's columns by their headings, and ignores others. Errors say PATH:LINE. */
int sheet_read(struct sheet *sheet, const char *path, struct error *error);
