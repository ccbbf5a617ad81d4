#include "control/config/apply.h"

#include "control/api/rows.h"
#include "control/tune/tuning.h"
#include "dataplane/stats/switch_info.h"
#include "lib/config/schema.h"

#define MAX_RECORDED_CHANGES 100

static void gather_warnings(const struct tables *tables, const struct notifier *warnings)
{
    buffer_profile_warn(tables->profile, tables->config, warnings);
    fib_warn(tables->fib, tables->config, warnings);
}

struct warning_filter {
    json_t *known; /* as the keys of an object */
    const struct notifier *warnings;
};

static void add_known_warning(void *filter, const char *text)
{
    put_flag(((struct warning_filter *)filter)->known, text, true);
}

static void pass_if_new(void *context, const char *text)
{
    const struct warning_filter *filter = context;

    if (!json_object_get(filter->known, text))
        notify(filter->warnings, "%s", text);
}

static void add_change(void *context, const struct config_difference *difference)
{
    struct config_changes *changes = context;

    if (changes->count++ >= MAX_LISTED_CHANGES)
        return;

    json_t *row = add_row(changes->rows);
    put_text(row, "section", difference->section);
    put_text(row, "key", difference->key);
    put_text(row, "old", difference->before);
    put_text(row, "new", difference->after);
}

/* The port that a section is about, if any. */
static unsigned port_of(const struct config *config, const char *section)
{
    struct section_id id;
    struct error ignored;
    unsigned port;

    if (!section || section_parse(section, &id, &ignored) ||
        (id.kind != SECTION_PORT && id.kind != SECTION_PORT_PRIORITY) ||
        config_find_port(config, id.name.text, &port, &ignored))
        return NO_EVENT_PORT;
    return port;
}

static void log_changes(const struct control_loop *loop, const struct config_changes *changes,
                        const char *by, tick_t now)
{
    size_t recorded = min_u64(json_array_size(changes->rows), MAX_RECORDED_CHANGES);

    for (size_t i = 0; i < recorded; i++) {
        json_t *details = json_copy(json_array_get(changes->rows, i));
        const char *section = json_string_value(json_object_get(details, "section"));
        unsigned port = port_of(sw_config(loop->sw), section);

        put_text(details, "by", by);
        event_log_add(event_log_of(loop), (struct event_header){now, EVENT_CONFIG, "changed", port},
                      details);
    }
    if (changes->count > recorded)
        event_log_add(
            event_log_of(loop), (struct event_header){now, EVENT_CONFIG, "more", NO_EVENT_PORT},
            json_pack("{sI ss}", "changes", (json_int_t)(changes->count - recorded), "by", by));
}

int apply_config(struct control_loop *loop, struct config *next, const char *by, tick_t now,
                 struct config_changes *changes, const struct notifier *warnings,
                 struct error *error)
{
    struct warning_filter filter = {json_object(), warnings};
    struct config_changes found = {json_array(), 0};

    config_compare(sw_config(loop->sw), next, add_change, &found);
    gather_warnings(sw_tables(loop->sw), &(struct notifier){add_known_warning, &filter});

    bool conflicts_with_tuner = tuning_conflicts_with(tuning_of(loop), next, now);
    int result = sw_apply(loop->sw, next, error);
    if (result) {
        config_free(next);
    } else {
        if (conflicts_with_tuner)
            tuning_abandon(tuning_of(loop), now, warnings);
        log_changes(loop, &found, by, now);
        control_loop_reconfigure(loop, warnings);
        gather_warnings(sw_tables(loop->sw), &(struct notifier){pass_if_new, &filter});
    }
    if (changes && !result)
        *changes = found;
    else
        json_decref(found.rows);
    json_decref(filter.known);
    return result;
}
