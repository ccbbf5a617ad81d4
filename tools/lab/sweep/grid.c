#include "tools/lab/sweep/grid.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/ini.h"
#include "lib/text.h"
#include "lib/units.h"

size_t grid_combinations(const struct grid *grid)
{
    size_t count = 1;

    for (size_t i = 0; i < grid->dimension_count; i++)
        count *= grid->steps[i];
    return count;
}

static int check_size(const struct grid *grid, struct error *error)
{
    if (grid_combinations(grid) * max_u64(1, grid->seed_count) > GRID_MAX_RUNS)
        return error_set(error, EINVAL, "a sweep has at most %d runs", GRID_MAX_RUNS);
    return 0;
}

/* Cuts the value at `*at`, and moves on past its comma, or to null after the last. */
static int cut_value(char **at, const char **value, struct error *error)
{
    char *start = *at + strspn(*at, " \t");
    char *close = *start == '[' ? strchr(start, ']') : NULL;
    char *end = strchrnul(close ? close : start, ',');

    if (*start == '[' && (!close || text_skip_blanks(close + 1) != end))
        return error_set(error, EINVAL, "a value that starts with [ must end with ]");
    *at = *end ? end + 1 : NULL;
    *(close ? close : end) = '\0';
    *value = text_trim(start + (close != NULL));
    if (!**value && !close)
        return error_set(error, EINVAL, "a value is missing; [] stands for the default");
    if (strchr(*value, '"') && strchr(*value, '\''))
        return error_set(error, EINVAL, "a value cannot hold both kinds of quote");
    return 0;
}

static int split_values(const char *text, json_t *values, struct error *error)
{
    char *copy = strdup(text ? text : "");
    int result = copy ? 0 : error_no_memory(error);

    for (char *at = copy; at && !result;) {
        const char *value = NULL;

        result = cut_value(&at, &value, error);
        if (!result && json_array_append_new(values, json_string(value)))
            result = error_no_memory(error);
    }
    free(copy);
    return result;
}

static int add_key(struct grid *grid, const char *section, const struct ini_entry *entry,
                   struct error *error)
{
    for (size_t i = 0; i < grid->key_count; i++) {
        if (!strcasecmp(grid->keys[i].section, section) &&
            !strcasecmp(grid->keys[i].key, entry->key))
            return error_set(error, EINVAL, "it is varied twice");
    }
    if (grid->key_count == GRID_MAX_KEYS)
        return error_set(error, EINVAL, "a sweep varies at most %d keys", GRID_MAX_KEYS);

    struct grid_key *key = &grid->keys[grid->key_count++];
    *key = (struct grid_key){strdup(section), strdup(entry->key), json_array(),
                             grid->dimension_count - 1};
    if (!key->section || !key->key)
        return error_no_memory(error);

    int result = split_values(entry->value, key->values, error);
    size_t count = json_array_size(key->values), *steps = &grid->steps[key->dimension];
    if (!result && count > 1 && *steps > 1 && count != *steps)
        return error_set(error, EINVAL,
                         "%zu values, where the keys that step with it have %zu; for every "
                         "combination, give it a --vary of its own",
                         count, *steps);
    *steps = max_u64(*steps, count);
    return result;
}

int grid_vary(struct grid *grid, const char *text, bool along, struct error *error)
{
    struct ini ini = {0};

    if (along && !grid->dimension_count)
        return error_set(error, EINVAL, "it must follow a --vary");
    if (!along && grid->dimension_count == GRID_MAX_KEYS)
        return error_set(error, EINVAL, "a sweep varies at most %d keys", GRID_MAX_KEYS);
    if (!along)
        grid->steps[grid->dimension_count++] = 1;

    int result = ini_add(&ini, &(struct ini_source){.words = &text, .word_count = 1}, NULL, error);
    for (size_t i = 0; !result && i < ini.sections[0]->entry_count; i++) {
        const struct ini_entry *entry = &ini.sections[0]->entries[i];

        result = add_key(grid, ini.sections[0]->name, entry, error);
        if (result)
            error_prefix(error, "%s", entry->key);
    }
    ini_free(&ini);
    return result ? result : check_size(grid, error);
}

static int add_seed(struct grid *grid, uint64_t seed, struct error *error)
{
    for (size_t i = 0; i < grid->seed_count; i++) {
        if (grid->seeds[i] == seed)
            return error_set(error, EINVAL, "seed %s is given twice", count_text(seed).text);
    }
    grid->seeds[grid->seed_count++] = seed;
    return check_size(grid, error);
}

static int add_seeds(struct grid *grid, char *item, bool is_count, struct error *error)
{
    char *dash = *item ? strchr(item + 1, '-') : NULL;
    uint64_t first = 1, last = 0;

    if (dash)
        *dash = '\0';
    if ((!is_count && count_parse(item, &first, error)) ||
        count_parse(dash ? dash + 1 : item, &last, error))
        return -EINVAL;
    if (last < first)
        return error_set(error, EINVAL, "there is no seed from %s to %s", count_text(first).text,
                         count_text(last).text);

    int result;
    do
        result = add_seed(grid, first, error);
    while (!result && first++ < last);
    return result;
}

int grid_seeds(struct grid *grid, const char *text, struct error *error)
{
    char *copy = strdup(text), *rest = copy;

    free(grid->seeds);
    grid->seeds = calloc(GRID_MAX_RUNS + 1, sizeof(*grid->seeds));
    grid->seed_count = 0;

    int result = copy && grid->seeds ? 0 : error_no_memory(error);
    while (rest && !result)
        result = add_seeds(grid, strsep(&rest, ","), !strpbrk(text, ",-"), error);
    free(copy);
    return result;
}

void grid_free(struct grid *grid)
{
    for (size_t i = 0; i < grid->key_count; i++) {
        free(grid->keys[i].section);
        free(grid->keys[i].key);
        json_decref(grid->keys[i].values);
    }
    free(grid->seeds);
}

static const char *value_in(const struct grid *grid, const struct grid_key *key, size_t combination)
{
    for (size_t later = key->dimension + 1; later < grid->dimension_count; later++)
        combination /= grid->steps[later];
    return json_string_value(
        json_array_get(key->values, combination % json_array_size(key->values)));
}

json_t *grid_settings(const struct grid *grid, size_t combination)
{
    json_t *settings = json_object();

    for (const struct grid_key *key = grid->keys; key < grid->keys + grid->key_count; key++) {
        json_t *name = json_sprintf("%s %s", key->section, key->key);

        json_object_set_new(settings, json_string_value(name),
                            json_string(value_in(grid, key, combination)));
        json_decref(name);
    }
    return settings;
}

static bool needs_section(const struct grid *grid, const struct grid_key *key)
{
    for (size_t i = 0; i < grid->key_count; i++) {
        if (&grid->keys[i] != key && !strcasecmp(grid->keys[i].key, key->key))
            return true;
    }
    return false;
}

json_t *grid_name(const struct grid *grid, size_t combination)
{
    json_t *name = json_string(grid->key_count ? "" : "run");

    for (size_t i = 0; name && i < grid->key_count; i++) {
        const struct grid_key *key = &grid->keys[i];
        const char *value = value_in(grid, key, combination);
        bool qualified = needs_section(grid, key);
        json_t *longer = json_sprintf("%s%s%s%s%s=%s", json_string_value(name), i ? " " : "",
                                      qualified ? key->section : "", qualified ? " " : "", key->key,
                                      *value ? value : "default");

        json_decref(name);
        name = longer;
    }
    return name;
}

/* A section's keys share one --set, since one of them may be valid only with the others. */
json_t *grid_set_words(const struct grid *grid, size_t combination)
{
    json_t *words = json_array(), *text = NULL;
    int failed = 0;

    for (size_t i = 0; i < grid->key_count && !failed; i++) {
        const struct grid_key *key = &grid->keys[i];
        const char *value = value_in(grid, key, combination);
        const char *quote = strchr(value, '"') ? "'" : strpbrk(value, "='") ? "\"" : "";
        json_t *longer = json_sprintf("%s %s=%s%s%s", text ? json_string_value(text) : key->section,
                                      key->key, quote, value, quote);

        json_decref(text);
        text = longer;
        if (text && i + 1 < grid->key_count && !strcasecmp(key[1].section, key->section))
            continue;
        failed = json_array_append_new(words, json_string("--set"));
        failed |= json_array_append_new(words, text);
        text = NULL;
    }
    if (!failed)
        return words;
    json_decref(words);
    return NULL;
}
