#include "tools/cli/sonic/config_db.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/config/codecs.h"
#include "lib/text.h"

#define MAX_FILE_BYTES (64 << 20)

/* Null if memory ran out. */
static json_t *member(json_t *object, const char *key, size_t length)
{
    if (!json_object_getn(object, key, length))
        json_object_setn_new(object, key, length, json_object());
    return json_object_getn(object, key, length);
}

/* CONFIG_DB holds text, though a file may have a number or a list in its place. */
static json_t *as_text(json_t *value)
{
    struct setting_text text = {""};
    json_t *item;
    size_t index;

    if (json_is_string(value))
        return json_incref(value);
    json_array_foreach (value, index, item)
        APPEND(&text, "%s%s", index ? "," : "",
               json_is_string(item) ? json_string_value(item) : "?");
    if (json_is_array(value))
        return json_string(text.text);

    char *dumped = json_dumps(value, JSON_ENCODE_ANY);
    json_t *made = json_string(dumped);
    free(dumped);
    return made;
}

static int add_entry(json_t *table, const char *key, json_t *fields, struct error *error)
{
    json_t *entry = member(table, key, strlen(key)), *value;
    const char *field;

    if (json_is_object(json_object_get(fields, "value"))) /* as a dump of Redis has it */
        fields = json_object_get(fields, "value");
    json_object_foreach (fields, field, value)
        if (json_object_set_new(entry, field, as_text(value)))
            return error_no_memory(error);
    return 0;
}

/* A member is a whole TABLE, or one entry as TABLE|KEY. */
static int add_member(struct config_db *db, const char *name, json_t *value, struct error *error)
{
    const char *bar = strchrnul(name, '|'), *key;
    json_t *table = member(db->tables, name, (size_t)(bar - name)), *fields;
    int result = 0;

    if (!json_is_object(value))
        return error_set(error, EINVAL, "%.100s is not an object, as CONFIG_DB's tables are", name);
    if (*bar)
        return add_entry(table, bar + 1, value, error);
    json_object_foreach (value, key, fields)
        result = result ? result : add_entry(table, key, fields, error);
    return result;
}

static int add_file(struct config_db *db, const char *path, struct error *error)
{
    struct text text = {0};
    json_error_t fault;
    const char *name;
    json_t *value;

    if (text_read(path, (struct text_limits){MAX_FILE_BYTES, MAX_FILE_BYTES}, &text, error))
        return -EINVAL;

    json_t *file = json_loadb(text.bytes, text.length, 0, &fault);
    int result = 0;
    free(text.bytes);
    if (!file)
        return error_set(error, EINVAL, "%s:%d:%d: %s", path, fault.line, fault.column, fault.text);
    if (!json_is_object(file))
        result = error_set(error, EINVAL, "it is a list, and CONFIG_DB is an object of tables");
    json_object_foreach (file, name, value)
        result = result ? result : add_member(db, name, value, error);
    json_decref(file);
    if (result)
        error_prefix(error, "%s", path);
    return result;
}

int db_load(struct config_db *db, const char *const *paths, size_t count, struct error *error)
{
    *db = (struct config_db){json_object(), json_object(), 0, error};
    for (size_t i = 0; !db->result && i < count; i++)
        db->result = add_file(db, paths[i], error);
    return db->result;
}

void db_release(struct config_db *db)
{
    json_decref(db->tables);
    json_decref(db->read);
}

struct db_entry db_find(const struct config_db *db, const char *table, const char *key)
{
    return (struct db_entry){table, key, json_object_get(json_object_get(db->tables, table), key)};
}

void db_refuse(struct config_db *db, struct db_entry entry, const char *format, ...)
{
    va_list arguments;

    if (db->result)
        return;
    va_start(arguments, format);
    vsnprintf(db->error->text, sizeof(db->error->text), format, arguments);
    va_end(arguments);
    error_prefix(db->error, "%s|%.100s", entry.table, entry.key);
    db->result = -EINVAL;
}

const char *db_text(struct config_db *db, struct db_entry entry, const char *field)
{
    const char *text = db->result ? NULL : json_string_value(json_object_get(entry.fields, field));

    if (text)
        json_object_set_new(member(db->read, entry.table, strlen(entry.table)), field, json_true());
    return text;
}

bool db_number(struct config_db *db, struct db_entry entry, const char *field, int64_t least,
               int64_t most, int64_t *number)
{
    const char *text = db_text(db, entry, field);
    char *end;

    if (!text)
        return false;

    int64_t value = strtoll(text, &end, 10);
    if (end == text || *text_skip_blanks(end) || value < least || value > most)
        db_refuse(db, entry, "%s is '%.60s', and not a number from %" PRId64 " to %" PRId64, field,
                  text, least, most);
    else
        *number = value;
    return !db->result;
}

uint64_t db_numbers(struct config_db *db, struct db_entry entry, const char *text)
{
    uint64_t numbers = 0;
    struct error cause;

    if (*text_skip_blanks(text) && dscp_codec.parse(text, &numbers, &cause))
        db_refuse(db, entry, "'%.60s' is not a list of numbers, such as 3,4 or 0-2", text);
    return numbers;
}

struct db_entry db_follow(struct config_db *db, struct db_entry entry, const char *field,
                          const char *table, const struct notifier *notes)
{
    const char *name = db_text(db, entry, field);
    json_t *entries = json_object_get(db->tables, table);
    struct ini_name bare = {""};

    if (!name || !*name || !strcmp(name, "NULL"))
        return (struct db_entry){table, "", NULL};
    name = *name == '[' && strchr(name, '|') ? strchr(name, '|') + 1 : name;
    APPEND(&bare, "%.*s", (int)strcspn(name, "]"), name);

    void *found = json_object_iter_at(entries, bare.text);
    if (!found)
        notify(notes, "%s|%s is used but is in none of the files, so it is left out", table,
               bare.text);
    return (struct db_entry){table, found ? json_object_iter_key(found) : "",
                             json_object_iter_value(found)};
}

static void list_unread_fields(const char *table, json_t *entries, const json_t *read,
                               const struct notifier *notes)
{
    json_t *unread = json_object(), *fields, *value;
    struct error names = {""};
    const char *key, *field;

    json_object_foreach (entries, key, fields) {
        json_object_foreach (fields, field, value) {
            if (json_object_get(read, field) || json_object_get(unread, field))
                continue;
            APPEND(&names, "%s%s", *names.text ? ", " : "", field);
            json_object_set_new(unread, field, json_true());
        }
    }
    if (*names.text)
        notify(notes, "no equivalent in %s: %s", table, names.text);
    json_decref(unread);
}

void db_list_unread(const struct config_db *db, const struct notifier *notes)
{
    const char *table;
    json_t *entries;

    json_object_foreach (db->tables, table, entries) {
        const json_t *read = json_object_get(db->read, table);

        if (read)
            list_unread_fields(table, entries, read, notes);
        else
            notify(notes, "no equivalent: %s", table);
    }
}
