#include "lib/api/events.h"

#include <errno.h>

#include "lib/config/codecs.h"
#include "lib/text.h"

#define AT(field) offsetof(struct event_query, field)

const char *const event_kind_names[EVENT_KINDS + 1] = {
    [EVENT_PAUSE] = "pause",   [EVENT_STORM] = "storm",   [EVENT_DROP] = "drop",
    [EVENT_LINK] = "link",     [EVENT_MOVE] = "move",     [EVENT_TUNE] = "tune",
    [EVENT_CONFIG] = "config", [EVENT_SWITCH] = "switch",
};

static int parse_kinds(const char *text, void *value, struct error *error)
{
    static const struct setting one = {"kind", SETTING_CHOICE, .choices = event_kind_names};
    struct ini_name item;
    uint64_t kinds = 0;

    while (list_next(&text, &item)) {
        unsigned kind;

        if (setting_parse(&one, item.text, &kind, error))
            return -EINVAL;
        kinds |= UINT64_C(1) << kind;
    }
    if (!kinds)
        return error_set(error, EINVAL, "the list is empty");
    *(uint64_t *)value = kinds;
    return 0;
}

static void format_kinds(const void *value, struct setting_text *out)
{
    FOR_EACH_BIT (kind, *(const uint64_t *)value)
        APPEND(out, "%s%s", *out->text ? ", " : "", event_kind_names[kind]);
}

static const struct setting_codec kinds_codec = {"list of kinds", true, parse_kinds, format_kinds};

/* clang-format off */
const struct setting event_settings[] = {
    {"kind", SETTING_CUSTOM, AT(kinds), .choices = event_kind_names, .codec = &kinds_codec,
     .help = "Only these of pause, storm, drop, link, move, tune, config and switch"},
    {"port", SETTING_TEXT, AT(ports), .help = "Only events of these ports"},
    {"last", SETTING_COUNT, AT(last), .max = "1000000000",
     .help = "Begin with so many past events"},
    {"since", SETTING_TIME, AT(since), .help = "Begin with those of so long ago and later"},
    {"after", SETTING_COUNT, AT(after), .help = "Begin after this sequence number"},
    {"follow", SETTING_BOOL, AT(follow), "yes", .help = "Wait for more; `no` shows only the past"},
    {"count", SETTING_COUNT, AT(count), "none", "1", .flags = SETTING_TAKES_NONE,
     .help = "End after so many events"},
    {"for", SETTING_TIME, AT(term), "none", "1ms", "1000000s", .flags = SETTING_TAKES_NONE,
     .help = "End after so long"},
    {0},
};
/* clang-format on */

int event_query_parse(const char *const *words, size_t count, struct event_query *query,
                      struct error *error)
{
    *query = (struct event_query){.kinds = (UINT64_C(1) << EVENT_KINDS) - 1,
                                  .after = SETTING_AUTO,
                                  .last = SETTING_AUTO,
                                  .since = SETTING_AUTO};
    return settings_assign(event_settings, NULL, words, count, query, error);
}
