#include "lib/config/patch.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/config/change.h"
#include "lib/config/schema.h"
#include "lib/text.h"

static void add_layer(struct config_patch *patch, const struct ini_source *source)
{
    struct ini_source *layers = reallocarray(patch->layers, patch->count + 1, sizeof(*layers));

    patch->failed |= !layers;
    if (!layers)
        return;
    patch->layers = layers;
    layers[patch->count++] = *source;
}

void config_patch_layer(struct config_patch *patch, const char *origin)
{
    add_layer(patch, &(struct ini_source){.name = origin});
    patch->line = 1;
    if (patch->failed)
        return;

    /* Even an empty layer has `items`, since without them `name` would be a path. */
    struct ini_source *layer = &patch->layers[patch->count - 1];
    layer->items = calloc(1, sizeof(*layer->items));
    patch->failed = !layer->items;
}

/* Appends to the current layer. The copies of the name and the value share one allocation. */
static void append(struct config_patch *patch, struct ini_item item)
{
    if (patch->failed)
        return;
    assert(patch->count && patch->layers[patch->count - 1].items);

    struct ini_source *layer = &patch->layers[patch->count - 1];
    struct ini_item *items =
        reallocarray((void *)layer->items, layer->item_count + 1, sizeof(*items));
    size_t name_bytes = strlen(item.name) + 1;
    size_t value_bytes = item.value ? strlen(item.value) + 1 : 0;
    char *strings = items ? malloc(name_bytes + value_bytes) : NULL;

    if (items)
        layer->items = items;
    patch->failed = !strings;
    if (!strings)
        return;
    item.name = memcpy(strings, item.name, name_bytes);
    if (item.value)
        item.value = memcpy(strings + name_bytes, item.value, value_bytes);
    item.line = patch->line++;
    items[layer->item_count++] = item;
}

/* The copy is one allocation. */
static void add_words(struct config_patch *patch, const char *const *words, size_t count)
{
    size_t bytes = (count + 1) * sizeof(*words);

    for (size_t i = 0; i < count; i++)
        bytes += strlen(words[i]) + 1;

    const char **copy = patch->failed ? NULL : calloc(1, bytes);
    patch->failed = !copy;
    if (!copy)
        return;

    char *at = (char *)(copy + count + 1);
    for (size_t i = 0; i < count; i++) {
        copy[i] = at;
        at = stpcpy(at, words[i]) + 1;
    }
    add_layer(patch, &(struct ini_source){.words = copy, .word_count = count});
    if (patch->failed)
        free(copy);
}

void config_patch_source(struct config_patch *patch, const struct ini_source *source)
{
    if (!source->items && source->words) {
        add_words(patch, source->words, source->word_count);
        return;
    }
    if (!source->items) {
        add_layer(patch, source);
        return;
    }
    config_patch_layer(patch, source->name);
    for (size_t i = 0; i < source->item_count; i++) {
        patch->line = source->items[i].line;
        append(patch, source->items[i]);
    }
}

/* Null for a section that does not exist, which is refused when the patch is applied. */
static const struct setting *settings_of(const struct config_patch *patch, const char *section)
{
    struct section_id id;
    struct error ignored;

    if (section_parse(section, &id, &ignored))
        return NULL;
    if (id.kind != SECTION_POLICY)
        return section_schemas[id.kind].settings;

    const struct policy_schema *policy =
        patch->catalog ? catalog_find(patch->catalog, id.name.text) : NULL;
    return policy ? policy->settings : NULL;
}

void config_patch_own_section(struct config_patch *patch, const char *section,
                              const struct setting *settings)
{
    patch->settings = settings;
    append(patch, (struct ini_item){.name = section});
}

void config_patch_section(struct config_patch *patch, const char *section)
{
    config_patch_own_section(patch, section, settings_of(patch, section));
}

void config_patch_restore(struct config_patch *patch, const char *key, const char *written)
{
    append(patch, (struct ini_item){key, written ? written : "", .maybe_cut = false});
}

void config_patch_copy(struct config_patch *patch, const struct ini_entry *entry)
{
    patch->line = entry->place.line;
    append(patch, (struct ini_item){entry->key, entry->value ? entry->value : "",
                                    .maybe_cut = entry->maybe_cut});
}

static bool is_choice(const struct setting *setting, unsigned index)
{
    unsigned count = 0;

    while (setting->choices[count])
        count++;
    return index < count;
}

/* A value that setting_format cannot write is spelled as a number, for the checks to refuse. */
static const char *spell(struct setting setting, const void *at, struct setting_text *room)
{
    bool is_real = setting.type == SETTING_RATIO || setting.type == SETTING_PROBABILITY;

    if (setting.type == SETTING_TEXT)
        return *(const char *const *)at; /* with no quotes */
    setting.offset = 0;
    room->text[0] = '\0';
    if (is_real && (*(const double *)at < 0 || !isfinite(*(const double *)at)))
        APPEND(room, "%g", *(const double *)at);
    else if (setting.type == SETTING_CHOICE && !is_choice(&setting, *(const unsigned *)at))
        APPEND(room, "%u", *(const unsigned *)at);
    else
        setting_format(&setting, at, room);
    return room->text;
}

void config_patch_set(struct config_patch *patch, const char *key, struct setting_value value)
{
    const struct setting *setting = setting_find(patch->settings, key);
    struct setting_text room;

    assert(!setting || (setting->type == value.type && setting->codec == value.codec));
    /* An unknown key is refused by its name when the patch is applied, whatever its value. */
    config_patch_restore(patch, key, setting ? spell(*setting, value.at, &room) : "?");
}

void config_patch_neighbor(struct config_patch *patch, const struct ip_address *address,
                           const struct mac_address *mac)
{
    config_patch_section(patch, section_schemas[SECTION_NEIGHBORS].pattern);
    config_patch_restore(patch, ip_text(address).text, mac_text(mac).text);
}

void config_patch_route(struct config_patch *patch, const struct route_config *route)
{
    struct {
        char text[MAX_NEXT_HOPS * (sizeof(struct address_text) + 1)];
    } hops = {""};

    assert(route->next_hop_count <= MAX_NEXT_HOPS);
    for (unsigned i = 0; i < route->next_hop_count; i++)
        APPEND(&hops, "%s%s", i ? "," : "", ip_text(&route->next_hops[i]).text);
    config_patch_restore(patch, prefix_text(&route->prefix).text,
                         route->next_hop_count ? hops.text : "drop");
}

int config_patch_build(const struct config_patch *patch, const struct policy_catalog *catalog,
                       struct config **config, struct error *error)
{
    return patch->failed ? error_no_memory(error)
                         : config_build(patch->layers, patch->count, catalog, config, error);
}

int config_patch_apply(const struct config_patch *patch, const struct config *base,
                       struct config **config, struct error *error)
{
    return patch->failed ? error_no_memory(error)
                         : config_change_all(base, patch->layers, patch->count, config, error);
}

int config_patch_apply_settings(const struct config_patch *patch, const struct config *base,
                                struct config **config, struct error *error)
{
    return patch->failed ? error_no_memory(error)
                         : config_change_settings(base, patch->layers, patch->count, config, error);
}

void config_patch_remove_layer(struct config_patch *patch, size_t index)
{
    struct ini_source *layer = &patch->layers[index];

    for (size_t i = 0; i < layer->item_count; i++)
        free((void *)layer->items[i].name);
    free((void *)layer->items);
    free((void *)layer->words);
    memmove(layer, layer + 1, (--patch->count - index) * sizeof(*layer));
}

void config_patch_release(struct config_patch *patch)
{
    while (patch->count)
        config_patch_remove_layer(patch, patch->count - 1);
    free(patch->layers);
    *patch = (struct config_patch){0};
}
