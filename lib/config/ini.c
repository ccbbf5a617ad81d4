#include "lib/config/ini.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/ini_layer.h"
#include "lib/text.h"

#define FIRST_INDEX_SIZE 8

typedef const char *name_at(const void *items, size_t position);

static const char *section_name_at(const void *sections, size_t position)
{
    return ((struct ini_section *const *)sections)[position]->name;
}

static const char *key_at(const void *entries, size_t position)
{
    return ((const struct ini_entry *)entries)[position].key;
}

/* The slot that holds `name`, or the empty one where it would go. */
static uint32_t *index_slot(const struct ini_index *index, const void *items, name_at *name_of,
                            const char *name)
{
    size_t at = text_hash(0, name) % index->size;

    while (index->slots[at] && strcasecmp(name_of(items, index->slots[at] - 1), name) != 0)
        at = (at + 1) % index->size;
    return &index->slots[at];
}

static uint32_t index_find(const struct ini_index *index, const void *items, name_at *name_of,
                           const char *name)
{
    return index->size ? *index_slot(index, items, name_of, name) : 0;
}

/*
 * Makes room for one more item, in the array and in its index, which stays at most half full.
 * Returns the array, or null with nothing changed.
 */
static void *make_room(struct ini_index *index, void *items, size_t count, size_t item_bytes,
                       name_at *name_of)
{
    if (count < index->size / 2)
        return items;

    size_t size = max_u64(FIRST_INDEX_SIZE, 2 * index->size);
    uint32_t *slots = calloc(size, sizeof(*slots));
    items = slots ? reallocarray(items, size / 2, item_bytes) : NULL;
    if (!items) {
        free(slots);
        return NULL;
    }
    free(index->slots);
    *index = (struct ini_index){slots, size};
    for (size_t i = 0; i < count; i++)
        *index_slot(index, items, name_of, name_of(items, i)) = (uint32_t)i + 1;
    return items;
}

static struct ini_section *section_new(const char *name, int kind, struct ini_place place)
{
    size_t name_bytes = strlen(name) + 1;
    struct ini_section *section = malloc(sizeof(*section) + name_bytes);

    if (section) {
        *section = (struct ini_section){.kind = kind, .place = place, .holders = 1};
        section->name = memcpy(section + 1, name, name_bytes);
    }
    return section;
}

static void section_release(struct ini_section *section)
{
    assert(section->holders > 0);
    if (atomic_fetch_sub(&section->holders, 1) > 1)
        return;
    for (size_t i = 0; i < section->entry_count; i++)
        free(section->entries[i].key);
    free(section->entries);
    free(section->index.slots);
    free(section);
}

/* Adds or replaces an entry, with its own copy of the key and the value in one allocation. */
static bool section_put(struct ini_section *section, struct ini_entry entry)
{
    assert(section->holders == 1); /* a shared section is copied before it changes */

    struct ini_entry *entries = make_room(&section->index, section->entries, section->entry_count,
                                          sizeof(*entries), key_at);
    if (!entries)
        return false;
    section->entries = entries;

    size_t key_bytes = strlen(entry.key) + 1;
    size_t value_bytes = entry.value ? strlen(entry.value) + 1 : 0;
    char *strings = malloc(key_bytes + value_bytes);
    if (!strings)
        return false;
    entry.section = section;
    entry.key = memcpy(strings, entry.key, key_bytes);
    if (entry.value)
        entry.value = memcpy(strings + key_bytes, entry.value, value_bytes);

    uint32_t *slot = index_slot(&section->index, entries, key_at, entry.key);
    if (*slot)
        free(entries[*slot - 1].key);
    else
        *slot = (uint32_t)++section->entry_count;
    entries[*slot - 1] = entry;
    return true;
}

/* Copies a shared section before a change. Removed keys are left out, so they do not pile up. */
static bool section_unshare(struct ini_section **section)
{
    struct ini_section *shared = *section;
    struct ini_section *own = section_new(shared->name, shared->kind, shared->place);

    if (!own)
        return false;
    for (const struct ini_entry *entry = NULL; (entry = ini_next(shared, entry));) {
        if (!section_put(own, *entry)) {
            section_release(own);
            return false;
        }
    }
    section_release(shared);
    *section = own;
    return true;
}

static bool append_section(struct ini *ini, struct ini_section *section)
{
    struct ini_section **sections = make_room(&ini->index, ini->sections, ini->section_count,
                                              sizeof(struct ini_section *), section_name_at);
    if (!sections)
        return false;
    ini->sections = sections;
    sections[ini->section_count] = section;
    *index_slot(&ini->index, sections, section_name_at, section->name) =
        (uint32_t)++ini->section_count;
    return true;
}

static bool append_file(struct ini *ini, const char *name)
{
    char **files = reallocarray(ini->files, ini->file_count + 1, sizeof(*files));

    if (!files)
        return false;
    ini->files = files;
    files[ini->file_count] = strdup(name);
    return files[ini->file_count++] != NULL;
}

/* Copies `text` with one space between its words and none around them. */
static bool copy_name(struct ini_name *name, const char *text)
{
    size_t length = 0;

    for (text = text_skip_blanks(text); *text; text++) {
        if (isblank((unsigned char)*text) && (!text[1] || isblank((unsigned char)text[1])))
            continue;
        if (length == INI_MAX_NAME_BYTES)
            return false;
        name->text[length++] = (char)(*text == '\t' ? ' ' : *text);
    }
    name->text[length] = '\0';
    return true;
}

static int read_name(struct ini_name *name, const char *text, const char *what, struct error *error)
{
    if (!copy_name(name, text))
        return error_set(error, EINVAL, "the %s's name is longer than %d bytes", what,
                         INI_MAX_NAME_BYTES);
    return name->text[0] ? 0 : error_set(error, EINVAL, "the %s has no name", what);
}

int ini_layer_enter(struct ini_layer *layer, const char *section, struct error *error)
{
    const struct ini_rules *rules = layer->rules;
    struct ini *ini = layer->ini;
    struct ini_name name;
    int kind = read_name(&name, section, "section", error);

    if (!kind && rules && rules->name_section)
        kind = rules->name_section(rules->context, &name, error);
    if (kind < 0)
        return kind;

    uint32_t found = index_find(&ini->index, ini->sections, section_name_at, name.text);
    if (found) {
        struct ini_section **known = &ini->sections[found - 1];

        if (atomic_load(&(*known)->holders) > 1 && !section_unshare(known))
            return error_no_memory(error);
        layer->section = *known;
        return 0;
    }
    if (ini->section_count == INI_MAX_SECTIONS)
        return error_set(error, EINVAL, "there are more than %d sections", INI_MAX_SECTIONS);
    layer->section = section_new(name.text, kind, layer->place);
    if (layer->section && append_section(ini, layer->section))
        return 0;
    free(layer->section);
    return error_no_memory(error);
}

static const struct ini_entry *find_even_removed(const struct ini_section *section, const char *key)
{
    uint32_t found = section ? index_find(&section->index, section->entries, key_at, key) : 0;

    return found ? &section->entries[found - 1] : NULL;
}

static int check_entry(const struct ini_layer *layer, const struct ini_entry *earlier,
                       const char *value, struct error *error)
{
    if (earlier && earlier->place.layer == layer->place.layer)
        return layer->place.file ? error_set(error, EINVAL, "is set twice, on lines %u and %u",
                                             earlier->place.line, layer->place.line)
                                 : error_set(error, EINVAL, "is set twice");
    if (!earlier && layer->section->entry_count == INI_MAX_KEYS)
        return error_set(error, EINVAL, "the section has more than %d keys", INI_MAX_KEYS);
    if (strlen(value) > INI_MAX_VALUE_BYTES)
        return error_set(error, EINVAL, "the value is longer than %d bytes", INI_MAX_VALUE_BYTES);
    if (!ini_quote_for(value))
        return error_set(error, EINVAL, "a value that needs quotes cannot hold both ' and \"");
    return 0;
}

int ini_layer_set(struct ini_layer *layer, const char *key, const char *value, bool maybe_cut,
                  struct error *error)
{
    const struct ini_rules *rules = layer->rules;
    struct ini_name name;
    int result = read_name(&name, key, "key", error);

    if (!result && !layer->section)
        return error_set(error, EINVAL, "'%.60s' comes before any [section]", name.text);
    if (!result && rules && rules->name_key)
        result = rules->name_key(rules->context, layer->section, &name, error);
    if (result)
        return result;

    const struct ini_entry *earlier = find_even_removed(layer->section, name.text);
    if (check_entry(layer, earlier, value, error)) {
        error_prefix(error, "[%s] %s", layer->section->name, name.text);
        return -EINVAL;
    }
    bool removes = !*value && (earlier || !layer->place.file);
    struct ini_entry entry = {.key = name.text,
                              .value = removes ? NULL : value,
                              .place = layer->place,
                              .maybe_cut = maybe_cut};
    return section_put(layer->section, entry) ? 0 : error_no_memory(error);
}

int ini_layer_add(struct ini_layer *layer, const struct ini_item *item, struct error *error)
{
    layer->place.line = item->line;

    int result = item->value ? text_check_printable(item->value, strlen(item->value), error) : 0;
    if (!result)
        result = item->value ? ini_layer_set(layer, item->name, item->value, item->maybe_cut, error)
                             : ini_layer_enter(layer, item->name, error);
    return result == -EINVAL ? ini_locate(layer->ini, layer->place, error) : result;
}

int ini_add(struct ini *ini, const struct ini_source *source, const struct ini_rules *rules,
            struct error *error)
{
    struct ini_layer layer = {.ini = ini, .rules = rules, .place.layer = ++ini->layer_count};
    int result = 0;

    if (!source->items && (source->words || !source->name))
        return ini_read_words(&layer, source, error);
    if (source->name) {
        if (!append_file(ini, source->name))
            return error_no_memory(error);
        layer.place.file = ini->file_count;
    }
    if (!source->items)
        return ini_read_file(&layer, source, error);
    for (size_t i = 0; i < source->item_count && !result; i++)
        result = ini_layer_add(&layer, &source->items[i], error);
    return result;
}

int ini_copy(struct ini *to, const struct ini *from, struct error *error)
{
    *to = (struct ini){.layer_count = from->layer_count};
    for (uint32_t i = 0; i < from->file_count; i++) {
        if (!append_file(to, from->files[i]))
            return error_no_memory(error);
    }
    if (!from->section_count)
        return 0;
    to->index.slots = calloc(from->index.size, sizeof(*to->index.slots));
    to->sections = calloc(from->index.size / 2, sizeof(struct ini_section *));
    if (!to->index.slots || !to->sections)
        return error_no_memory(error);
    to->index.size = from->index.size;
    memcpy(to->index.slots, from->index.slots, from->index.size * sizeof(*to->index.slots));
    for (; to->section_count < from->section_count; to->section_count++) {
        to->sections[to->section_count] = from->sections[to->section_count];
        atomic_fetch_add(&to->sections[to->section_count]->holders, 1);
    }
    return 0;
}

int ini_share(struct ini *ini, struct ini_section *section, struct error *error)
{
    uint32_t found = index_find(&ini->index, ini->sections, section_name_at, section->name);

    if (!found && !append_section(ini, section))
        return error_no_memory(error);
    atomic_fetch_add(&section->holders, 1);
    if (found) {
        section_release(ini->sections[found - 1]);
        ini->sections[found - 1] = section;
    }
    return 0;
}

void ini_remove_section(struct ini *ini, const char *name)
{
    uint32_t found = index_find(&ini->index, ini->sections, section_name_at, name);

    if (!found)
        return;
    section_release(ini->sections[found - 1]);
    memmove(&ini->sections[found - 1], &ini->sections[found],
            (ini->section_count-- - found) * sizeof(struct ini_section *));
    memset(ini->index.slots, 0, ini->index.size * sizeof(*ini->index.slots));
    for (size_t i = 0; i < ini->section_count; i++)
        *index_slot(&ini->index, ini->sections, section_name_at, ini->sections[i]->name) =
            (uint32_t)i + 1;
}

void ini_free(struct ini *ini)
{
    for (size_t i = 0; i < ini->section_count; i++)
        section_release(ini->sections[i]);
    for (uint32_t i = 0; i < ini->file_count; i++)
        free(ini->files[i]);
    free(ini->sections);
    free(ini->index.slots);
    free(ini->files);
    *ini = (struct ini){0};
}

const struct ini_section *ini_section(const struct ini *ini, const char *name)
{
    uint32_t found = index_find(&ini->index, ini->sections, section_name_at, name);

    return found ? ini->sections[found - 1] : NULL;
}

const struct ini_entry *ini_find(const struct ini_section *section, const char *key)
{
    const struct ini_entry *entry = find_even_removed(section, key);

    return entry && entry->value ? entry : NULL;
}

const struct ini_entry *ini_next(const struct ini_section *section, const struct ini_entry *after)
{
    if (!section)
        return NULL;
    for (size_t i = after ? (size_t)(after - section->entries) + 1 : 0; i < section->entry_count;
         i++) {
        if (section->entries[i].value)
            return &section->entries[i];
    }
    return NULL;
}

const struct ini_entry *ini_later(const struct ini_entry *a, const struct ini_entry *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a->place.layer != b->place.layer)
        return a->place.layer > b->place.layer ? a : b;
    return a->place.line > b->place.line ? a : b;
}

int ini_locate(const struct ini *ini, struct ini_place place, struct error *error)
{
    if (place.file && !ini->hide_places)
        error_prefix(error, "%s:%u", ini->files[place.file - 1], place.line);
    return -EINVAL;
}

int ini_blame(const struct ini *ini, const struct ini_entry *entry, struct error *error)
{
    if (!entry)
        return -EINVAL;
    error_prefix(error, "[%s] %s", entry->section->name, entry->key);
    return ini_locate(ini, entry->place, error);
}

int ini_refuse(const struct ini *ini, const struct ini_entry *entry, struct error *error,
               const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    va_end(arguments);
    return ini_blame(ini, entry, error);
}

int ini_check_whole(const struct ini_entry *entry, struct error *error)
{
    if (!entry->maybe_cut)
        return 0;
    return error_set(error, EINVAL,
                     "the ; or # after '%.60s' is ambiguous: put a space before a comment, "
                     "commas in a list, and quotes around text that holds one",
                     entry->value);
}

const char *ini_quote_for(const char *value)
{
    size_t length = strlen(value);

    if (!length || (!strpbrk(value, ";#") && !strchr(" \t\"'", value[0]) &&
                    !text_is_curly_quote(value) && !strchr(" \t\\", value[length - 1])))
        return "";
    if (!strchr(value, '"'))
        return "\"";
    return strchr(value, '\'') ? NULL : "'";
}
