#include "control/tune/override.h"

#include <stdlib.h>

#include "dataplane/stats/switch_info.h"
#include "lib/config/schema.h"

#define RETRY_INTERVAL (10 * TICKS_PER_MS)

/* Starts the layer of one more edit, and adds its line for the log. */
static void start_edit(struct config_edits *edits, const char *section, const char *summary)
{
    char **each = reallocarray(edits->each, edits->count + 1, sizeof(*each));

    if (each)
        edits->each = each;
    if (each && asprintf(&each[edits->count], "%s %s", section, summary) >= 0)
        edits->count++;
    else
        edits->patch.failed = true;
    config_patch_layer(&edits->patch, NULL);
    config_patch_section(&edits->patch, section);
}

void config_edits_set(struct config_edits *edits, const char *section,
                      const struct watermarks *marks)
{
    start_edit(edits, section, watermarks_words(marks).text);
    for (const struct setting *setting = watermark_table; setting->key; setting++)
        if (watermarks_write(marks, setting))
            config_patch_set(&edits->patch, setting->key, setting_value_in(setting, marks));
    edits->failed = edits->patch.failed;
}

void config_edits_save(struct config_edits *edits, const struct config *config, const char *section)
{
    start_edit(edits, section, "as saved");
    for (const struct setting *setting = watermark_table; setting->key; setting++)
        config_patch_restore(&edits->patch, setting->key,
                             config_written(config, section, setting->key));
    edits->failed = edits->patch.failed;
}

void config_edits_forget_port(struct config_edits *edits, const char *name)
{
    const struct ini_name section = section_text(SECTION_PORT, name, 0);
    const size_t length = strlen(section.text);

    for (size_t i = edits->failed ? 0 : edits->count; i--;) {
        if (strncasecmp(edits->each[i], section.text, length) != 0 || edits->each[i][length] != ' ')
            continue;
        free(edits->each[i]);
        memmove(&edits->each[i], &edits->each[i + 1], (--edits->count - i) * sizeof(*edits->each));
        config_patch_remove_layer(&edits->patch, i);
    }
}

int config_edits_build(const struct config_edits *edits, const struct config *base,
                       struct config **config, struct error *error)
{
    return config_patch_apply(&edits->patch, base, config, error);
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
    config_patch_release(&edits->patch);
    *edits = (struct config_edits){0};
}

struct watermarks override_safe_watermarks(const struct sw *sw, unsigned port,
                                           const struct watermarks *marks)
{
    const struct buffer_profile *profile = sw_tables(sw)->profile;
    struct watermarks safe = *marks;

    if (safe.headroom_bytes <
        (uint64_t)profile->ports[port].needed_headroom_cells * profile->cell_bytes)
        safe.headroom_bytes = SETTING_AUTO;
    return safe;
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
