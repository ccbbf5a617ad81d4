#include "tools/common/table.h"

#include <ctype.h>
#include <libsmartcols.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/cell.h"

/* libsmartcols holds a table whole, so a longer list is printed as several. */
#define PAGE_ROWS 10000

struct printer {
    const struct command_view *view; /* or null */
    bool started;
    bool failed;
};

static void start_paragraph(struct printer *printer)
{
    if (printer->started)
        putchar('\n');
    printer->started = true;
}

static struct libscols_table *new_table(void)
{
    struct libscols_table *table = scols_new_table();

    /* Cutting cells to fit a terminal would show wrong numbers. */
    if (table)
        scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
    return table;
}

static void finish_table(struct printer *printer, struct libscols_table *table)
{
    if (table && !printer->failed && scols_table_get_nlines(table)) {
        start_paragraph(printer);
        printer->failed = scols_print_table(table) && !ferror(stdout);
    }
    scols_unref_table(table);
}

/* Frees `text`. */
static void set_cell(struct printer *printer, struct libscols_line *line, size_t column, char *text)
{
    if (!line || !text || scols_line_set_data(line, column, text))
        printer->failed = true;
    free(text);
}

static bool is_table(json_t *value)
{
    json_t *row;
    size_t index;

    json_array_foreach (value, index, row) {
        if (!json_is_object(row))
            return false;
    }
    return json_array_size(value);
}

static bool is_idle(json_t *row, const char *const *activity)
{
    bool known = false;

    for (; activity && *activity; activity++) {
        json_t *value = json_object_get(row, *activity);

        if (json_is_true(value) || json_number_value(value) != 0)
            return false;
        known |= value != NULL;
    }
    return known;
}

/* The keys that the rows have, in order, each with whether it holds numbers. */
static json_t *find_columns(json_t *rows, const char *const *wanted)
{
    json_t *columns = json_object(), *row, *value;
    const char *key;
    size_t index;

    json_array_foreach (rows, index, row) {
        json_object_foreach (row, key, value) {
            if (json_is_number(value) || !json_object_get(columns, key))
                json_object_set_new(columns, key, json_boolean(json_is_number(value)));
        }
    }
    if (!wanted)
        return columns;

    json_t *chosen = json_object();
    bool any = false;

    /* Every view shows which switch a row is from. */
    json_object_set(chosen, "switch", json_object_get(columns, "switch"));
    for (; *wanted; wanted++)
        any |= !json_object_set(chosen, *wanted, json_object_get(columns, *wanted));
    json_decref(any ? columns : chosen);
    return any ? chosen : columns;
}

static struct libscols_table *new_page(struct printer *printer, json_t *columns)
{
    struct libscols_table *table = new_table();
    json_t *is_number;
    const char *key;

    json_object_foreach (columns, key, is_number) {
        char *heading = cell_label(key);

        /* Beside `pending`, `pending_bytes` keeps its unit. */
        if (heading && strcmp(heading, key) && json_object_get(columns, heading)) {
            free(heading);
            heading = strdup(key);
        }
        for (char *at = heading; at && *at; at++)
            *at = (char)toupper((unsigned char)*at);
        if (!table || !heading ||
            !scols_table_new_column(table, heading, 0, json_is_true(is_number) * SCOLS_FL_RIGHT))
            printer->failed = true;
        free(heading);
    }
    return table;
}

static void add_row(struct printer *printer, struct libscols_table *table, json_t *columns,
                    json_t *row)
{
    struct libscols_line *line = scols_table_new_line(table, NULL);
    size_t column = 0;
    const char *key;
    json_t *unused;

    json_object_foreach (columns, key, unused)
        set_cell(printer, line, column++, cell_text(key, json_object_get(row, key)));
}

static void print_note(struct printer *printer, const char *before, const char *key,
                       const char *after)
{
    start_paragraph(printer);
    fputs(before, stdout);
    print_escaped(stdout, key, strlen(key));
    puts(after);
}

static void print_rows(struct printer *printer, const char *key, json_t *rows)
{
    struct command_view view = {0};
    struct libscols_table *page = NULL;
    size_t index, shown = 0;
    json_t *row;

    if (printer->view && printer->view->table && !strcmp(printer->view->table, key))
        view = *printer->view;

    json_t *columns = find_columns(rows, view.columns);
    printer->failed |= !columns;
    json_array_foreach (rows, index, row) {
        if (is_idle(row, view.activity))
            continue;
        if (shown++ % PAGE_ROWS == 0) {
            finish_table(printer, page);
            page = new_page(printer, columns);
        }
        if (printer->failed || ferror(stdout))
            break;
        add_row(printer, page, columns, row);
    }
    finish_table(printer, page);
    json_decref(columns);

    size_t hidden = json_array_size(rows) - shown;
    if (!hidden)
        return;
    if (!shown)
        start_paragraph(printer);
    printf("(%zu idle row%s hidden; --all shows every row)\n", hidden, hidden == 1 ? "" : "s");
}

/* Whether a value is printed below the keys and values. An empty list among them is a `-`. */
static bool stands_alone(json_t *object, json_t *value)
{
    if (json_is_object(value) || is_table(value))
        return true;
    return json_is_array(value) && !json_array_size(value) && json_object_size(object) == 1;
}

static void print_pairs(struct printer *printer, json_t *object)
{
    struct libscols_table *table = new_table();
    const char *key;
    json_t *value;

    printer->failed |= !table || scols_table_enable_noheadings(table, 1) ||
                       !scols_table_new_column(table, "KEY", 0, 0) ||
                       !scols_table_new_column(table, "VALUE", 0, 0);
    json_object_foreach (object, key, value) {
        if (printer->failed || stands_alone(object, value))
            continue;

        struct libscols_line *line = scols_table_new_line(table, NULL);
        set_cell(printer, line, 0, cell_label(key));
        set_cell(printer, line, 1, cell_text(key, value));
    }
    finish_table(printer, table);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson's parser bounds the depth */
static void print_object(struct printer *printer, json_t *object)
{
    const char *key;
    json_t *value;

    print_pairs(printer, object);
    json_object_foreach (object, key, value) {
        if (!stands_alone(object, value))
            continue;
        if (!json_array_size(value) && !json_object_size(value)) {
            print_note(printer, "no ", key, "");
            continue;
        }
        if (json_object_size(object) > 1) {
            print_note(printer, "", key, ":");
            printer->started = false; /* no gap under a title */
        }
        if (json_is_object(value))
            print_object(printer, value);
        else
            print_rows(printer, key, value);
    }
}

int tables_print(json_t *result, const struct command_view *view, struct error *error)
{
    struct printer printer = {.view = view};

    print_object(&printer, result);
    return printer.failed ? error_no_memory(error) : 0;
}
