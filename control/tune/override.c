#include "control/tune/override.h"

#include <stdlib.h>

#include "dataplane/state.h"
#include "lib/config/schema.h"
#include "lib/text.h"

#define RETRY_INTERVAL (10 * TICKS_PER_MS)

static void add(struct config_edits *edits, const char *section, const char *assignments)
{
    char **each = reallocarray(edits->each, edits->count + 1, sizeof(*each));

    if (each)
        edits->each = each;
    if (each && asprintf(&each[edits->count], "%s %s", section, assignments) >= 0)
        edits->count++;
    else
        edits->failed = true;
}

void config_edits_set(struct config_edits *edits, const char *section,
                      const struct watermarks *marks)
{
    add(edits, section, watermarks_words(marks).text);
}

void config_edits_save(struct config_edits *edits, const struct config *config, const char *section)
{
    struct setting_text words;

    words.text[0] = '\0';
    for (const struct setting *setting = watermark_table; setting->key; setting++) {
        const char *value = config_written(config, section, setting->key);

        APPEND(&words, " %s=%s", setting->key, value ? value : "");
    }
    add(edits, section, words.text);
}

int config_edits_build(const struct config_edits *edits, const struct config *base,
                       struct config **config, struct error *error)
{
    struct ini_source *sources = edits->failed ? NULL : calloc(edits->count + 1, sizeof(*sources));

    if (!sources)
        return error_no_memory(error);
    for (size_t i = 0; i < edits->count; i++)
        sources[i] =
            (struct ini_source){.words = (const char *const *)&edits->each[i], .word_count = 1};

    int result = config_change_all(base, sources, edits->count, config, error);
    free(sources);
    return result;
}

int config_edits_apply(const struct config_edits *edits, struct sw *sw, struct error *error)
{
    struct config *config = NULL;
    int result = config_edits_build(edits, sw_config(sw), &config, error);

    if (!result)
        result = sw_apply(sw, config, error);
    if (result)
        config_free(config);
    return result;
}

void config_edits_release(struct config_edits *edits)
{
    for (size_t i = 0; i < edits->count; i++)
        free(edits->each[i]);
    free(edits->each);
    *edits = (struct config_edits){0};
}

struct watermarks override_safe_watermarks(const struct sw *sw, unsigned port,
                                           const struct watermarks *marks)
{
    const struct buffer_profile *plan = sw->tables->profile;
    struct watermarks safe = *marks;

    if (safe.headroom_bytes < (uint64_t)plan->ports[port].needed_headroom_cells * plan->cell_bytes)
        safe.headroom_bytes = SETTING_AUTO;
    return safe;
}

int override_port(struct threshold_override *override, struct sw *sw, unsigned port,
                  unsigned priority, const struct watermarks *marks, tick_t until,
                  struct error *error)
{
    const struct config *config = sw_config(sw);
    struct ini_name section =
        section_text(SECTION_PORT_PRIORITY, config->ports[port].name, priority);
    struct watermarks safe = override_safe_watermarks(sw, port, marks);
    struct config_edits change = {0};
    bool is_new = !override->undo.count;

    if (is_new)
        config_edits_save(&override->undo, config, section.text);
    config_edits_set(&change, section.text, &safe);

    int result =
        override->undo.failed ? error_no_memory(error) : config_edits_apply(&change, sw, error);
    if (!result)
        override->until = until;
    else if (is_new)
        config_edits_release(&override->undo);
    config_edits_release(&change);
    return result;
}

int override_revoke(struct threshold_override *override, struct sw *sw, struct error *error)
{
    int result = override->undo.count ? config_edits_apply(&override->undo, sw, error) : 0;

    override->until = 0;
    if (!result)
        config_edits_release(&override->undo);
    return result;
}

tick_t override_poll(struct threshold_override *override, struct sw *sw, tick_t now)
{
    struct error unused;

    if (!override->undo.count)
        return TICK_NEVER;
    if (now < override->until)
        return override->until;
    return override_revoke(override, sw, &unused) ? now + RETRY_INTERVAL : TICK_NEVER;
}
