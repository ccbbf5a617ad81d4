/*
 * SONiC's CONFIG_DB, from files. It notes which fields are read, so that the others can be listed.
 * After the first fault every read gives nothing, and `result` and `error` say why.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

struct config_db {
    json_t *tables; /* {TABLE: {key: {field: value}}} */
    json_t *read;   /* {TABLE: {field: true}} */
    int result;
    struct error *error;
};

/* An entry that is not there has null `fields`. */
struct db_entry {
    const char *table, *key;
    json_t *fields;
};

/* Later files override earlier ones, field by field. Release it even after a failure. */
int db_load(struct config_db *db, const char *const *paths, size_t count, struct error *error);
void db_release(struct config_db *db);

struct db_entry db_find(const struct config_db *db, const char *table, const char *key);

/* Null if the field is absent. */
const char *db_text(struct config_db *db, struct db_entry entry, const char *field);

/* False if the field is absent. One that is no whole number from `least` to `most` is a fault. */
bool db_number(struct config_db *db, struct db_entry entry, const char *field, int64_t least,
               int64_t most, int64_t *number);

/* A list such as "0-2,5", as a bit for each number below 64. Anything else is a fault. */
uint64_t db_numbers(struct config_db *db, struct db_entry entry, const char *text);

/* The entry of `table` that a field names, as NAME or [TABLE|NAME]. Warns if there is none. */
struct db_entry db_follow(struct config_db *db, struct db_entry entry, const char *field,
                          const char *table, const struct notifier *notes);

void db_refuse(struct config_db *db, struct db_entry entry, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Names the tables and fields that were never read. */
void db_list_unread(const struct config_db *db, const struct notifier *notes);
