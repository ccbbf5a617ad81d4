#include "lib/config/setting.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "lib/units.h"

/* The types that are numbers: each is either whole or real. */
static const struct quantity {
    const char *name;
    int (*parse_whole)(const char *text, uint64_t *value, struct error *error);
    struct unit_text (*whole_text)(uint64_t value);
    int (*parse_real)(const char *text, double *value, struct error *error);
    struct unit_text (*real_text)(double value);
} quantities[SETTING_CUSTOM + 1] = {
    [SETTING_COUNT] = {"number", .parse_whole = count_parse, .whole_text = count_text},
    [SETTING_BYTES] = {"size", .parse_whole = bytes_parse, .whole_text = bytes_text},
    [SETTING_SPEED] = {"speed", .parse_whole = speed_parse, .whole_text = speed_text},
    [SETTING_TIME] = {"time", .parse_whole = time_parse, .whole_text = time_text},
    [SETTING_RATIO] = {"ratio", .parse_real = ratio_parse, .real_text = ratio_text},
    [SETTING_PROBABILITY] = {"probability", .parse_real = probability_parse,
                             .real_text = percent_text},
};

/* Words that stand for a whole number. */
static const struct keyword {
    const char *word;
    unsigned flag;
    uint64_t value;
} keywords[] = {
    {"auto", SETTING_TAKES_AUTO, SETTING_AUTO},
    {"none", SETTING_TAKES_NONE, SETTING_NONE},
    {"unlimited", SETTING_TAKES_UNLIMITED, SETTING_NONE},
};

const struct setting *setting_find(const struct setting *settings, const char *key)
{
    for (const struct setting *setting = settings; setting && setting->key; setting++) {
        if (strcasecmp(setting->key, key) == 0)
            return setting;
    }
    return NULL;
}

int setting_unknown(const struct setting *settings, const char *section, const char *key,
                    struct error *error)
{
    struct nearest_word nearest = {.word = key};

    error_set(error, EINVAL, "unknown key '%.60s'", key);
    if (section)
        APPEND(error, " in [%s]", section);
    for (const struct setting *setting = settings; setting && setting->key; setting++)
        nearest_offer(&nearest, setting->key);
    if (nearest_suggest(&nearest, error))
        return -EINVAL;
    if (!settings || !settings->key)
        APPEND(error, ", which has no keys");
    for (const struct setting *setting = settings; setting && setting->key; setting++)
        APPEND(error, "%s%s", setting == settings ? "; its keys are " : ", ", setting->key);
    return -EINVAL;
}

static void append_range(const struct setting *setting, char *text, size_t size)
{
    if (setting->min && setting->max)
        text_append(text, size, "%s to %s", setting->min, setting->max);
    else if (setting->min)
        text_append(text, size, "at least %s", setting->min);
    else if (setting->max)
        text_append(text, size, "at most %s", setting->max);
}

static void append_keywords(const struct setting *setting, char *text, size_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
        if (setting->flags & keywords[i].flag)
            text_append(text, size, ", or %s", keywords[i].word);
    }
}

static void append_choices(const struct setting *setting, char *text, size_t size)
{
    for (const char *const *choice = setting->choices; *choice; choice++) {
        const char *joint = choice[1] ? ", " : " or ";

        text_append(text, size, "%s%s", choice == setting->choices ? "" : joint, *choice);
    }
}

static int out_of_range(const struct setting *setting, const char *text, struct error *error)
{
    error_set(error, EINVAL, "'%.60s' is out of range: it must be ", text);
    append_range(setting, error->text, sizeof(error->text));
    append_keywords(setting, error->text, sizeof(error->text));
    return -EINVAL;
}

static int parse_whole(const struct setting *setting, const char *text, uint64_t *value,
                       struct error *error)
{
    const struct quantity *quantity = &quantities[setting->type];
    uint64_t min = 0;
    uint64_t max = UINT64_MAX;
    uint64_t parsed;

    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
        if ((setting->flags & keywords[i].flag) && strcasecmp(text, keywords[i].word) == 0) {
            *value = keywords[i].value;
            return 0;
        }
    }
    if (quantity->parse_whole(text, &parsed, error) ||
        (setting->min && quantity->parse_whole(setting->min, &min, error)) ||
        (setting->max && quantity->parse_whole(setting->max, &max, error)))
        return -EINVAL;
    if (parsed < min || parsed > max)
        return out_of_range(setting, text, error);
    if (parsed == SETTING_AUTO && (setting->flags & SETTING_TAKES_AUTO))
        return error_set(error, EINVAL, "'%.60s' is too large", text);
    if ((setting->flags & SETTING_POWER_OF_TWO) && __builtin_popcountll(parsed) != 1)
        return error_set(error, EINVAL, "'%.60s' is not a power of two", text);
    *value = parsed;
    return 0;
}

static int parse_real(const struct setting *setting, const char *text, double *value,
                      struct error *error)
{
    double parsed;

    if (quantities[setting->type].parse_real(text, &parsed, error))
        return -EINVAL;

    double min = parsed;
    double max = parsed;
    if ((setting->min && ratio_parse(setting->min, &min, error)) ||
        (setting->max && ratio_parse(setting->max, &max, error)))
        return -EINVAL;
    if (parsed < min || parsed > max)
        return out_of_range(setting, text, error);
    *value = parsed;
    return 0;
}

static int parse_choice(const struct setting *setting, const char *text, unsigned *value,
                        struct error *error)
{
    for (unsigned i = 0; setting->choices[i]; i++) {
        if (strcasecmp(text, setting->choices[i]) == 0) {
            *value = i;
            return 0;
        }
    }
    error_set(error, EINVAL, "'%.60s' is not a choice: it must be ", text);
    append_choices(setting, error->text, sizeof(error->text));
    return -EINVAL;
}

int setting_parse(const struct setting *setting, const char *text, void *values,
                  struct error *error)
{
    void *value = (char *)values + setting->offset;

    switch (setting->type) {
    case SETTING_BOOL:
        return bool_parse(text, value, error);
    case SETTING_CHOICE:
        return parse_choice(setting, text, value, error);
    case SETTING_TEXT:
        *(const char **)value = text;
        return 0;
    case SETTING_CUSTOM:
        return setting->codec->parse(text, value, error);
    default:
        return quantities[setting->type].parse_whole ? parse_whole(setting, text, value, error)
                                                     : parse_real(setting, text, value, error);
    }
}

static void format_whole(const struct setting *setting, uint64_t value, struct setting_text *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++) {
        if ((setting->flags & keywords[i].flag) && value == keywords[i].value) {
            APPEND(out, "%s", keywords[i].word);
            return;
        }
    }
    APPEND(out, "%s", quantities[setting->type].whole_text(value).text);
}

static void format_text(const char *text, struct setting_text *out)
{
    const char *quote = text ? ini_quote_for(text) : NULL;

    if (text)
        APPEND(out, "%s%s%s", quote ? quote : "", text, quote ? quote : "");
}

void setting_format(const struct setting *setting, const void *values, struct setting_text *out)
{
    const struct quantity *quantity = &quantities[setting->type];
    const void *value = (const char *)values + setting->offset;

    out->text[0] = '\0';
    switch (setting->type) {
    case SETTING_BOOL:
        APPEND(out, "%s", bool_text(*(const bool *)value));
        break;
    case SETTING_CHOICE:
        APPEND(out, "%s", setting->choices[*(const unsigned *)value]);
        break;
    case SETTING_TEXT:
        format_text(*(const char *const *)value, out);
        break;
    case SETTING_CUSTOM:
        setting->codec->format(value, out);
        break;
    default:
        if (quantity->whole_text)
            format_whole(setting, *(const uint64_t *)value, out);
        else
            APPEND(out, "%s", quantity->real_text(*(const double *)value).text);
    }
}

bool setting_equal(const struct setting *setting, const void *values, const void *other_values)
{
    struct setting_text text;
    struct setting_text other_text;

    /* Formatting is exact, so this holds for every type. */
    setting_format(setting, values, &text);
    setting_format(setting, other_values, &other_text);
    return strcmp(text.text, other_text.text) == 0;
}

void setting_describe(const struct setting *setting, struct setting_text *out)
{
    out->text[0] = '\0';
    switch (setting->type) {
    case SETTING_BOOL:
        APPEND(out, "yes or no");
        break;
    case SETTING_CHOICE:
        append_choices(setting, out->text, sizeof(out->text));
        break;
    case SETTING_TEXT:
        APPEND(out, "text");
        break;
    case SETTING_CUSTOM:
        APPEND(out, "%s", setting->codec->takes);
        break;
    default:
        APPEND(out, "%s%s",
               setting->flags & SETTING_POWER_OF_TWO ? "power of two"
                                                     : quantities[setting->type].name,
               setting->min || setting->max ? ", " : "");
        append_range(setting, out->text, sizeof(out->text));
        append_keywords(setting, out->text, sizeof(out->text));
    }
}

int settings_reset(const struct setting *settings, void *values, struct error *error)
{
    for (const struct setting *setting = settings; setting && setting->key; setting++) {
        if (setting->fallback && setting_parse(setting, setting->fallback, values, error)) {
            error_prefix(error, "the default of %s", setting->key);
            return -EINVAL;
        }
    }
    return 0;
}

static int read_entry(const struct setting *setting, const struct ini_entry *entry, void *values,
                      struct error *error)
{
    bool is_open_ended = setting->type == SETTING_TEXT ||
                         (setting->type == SETTING_CUSTOM && setting->codec->is_list);

    if (is_open_ended && ini_check_whole(entry, error))
        return -EINVAL;
    if (*entry->value)
        return setting_parse(setting, entry->value, values, error);
    /* A blank is a plain way to write "nothing", but anywhere else a value was forgotten. */
    if (is_open_ended && (!setting->fallback || strcmp(setting->fallback, "none") == 0))
        return 0;
    return error_set(error, EINVAL, "has no value");
}

int settings_read(const struct setting *settings, const struct ini *ini,
                  const struct ini_section *section, void *values, struct error *error)
{
    for (const struct ini_entry *entry = NULL; (entry = ini_next(section, entry));) {
        const struct setting *setting = setting_find(settings, entry->key);

        if (!setting) {
            setting_unknown(settings, section->name, entry->key, error);
            return ini_locate(ini, entry->place, error);
        }
        if (read_entry(setting, entry, values, error))
            return ini_blame(ini, entry, error);
    }
    return 0;
}

int settings_load(const struct setting *settings, const struct ini *ini,
                  const struct ini_section *section, void *values, struct error *error)
{
    int result = settings_reset(settings, values, error);

    return result ? result : settings_read(settings, ini, section, values, error);
}

int assignment_parse(const struct setting *settings, const char *word, void *values,
                     struct error *error)
{
    const char *equals = strchr(word, '=');
    struct ini_name key = {""};

    if (!equals)
        return error_set(error, EINVAL, "'%.60s' is not KEY=VALUE", word);
    APPEND(&key, "%.*s", (int)(equals - word), word);

    const struct setting *setting = setting_find(settings, key.text);
    if (!setting) {
        setting_unknown(settings, NULL, key.text, error);
        return -ENOENT;
    }
    if (!setting_parse(setting, equals + 1, values, error))
        return 0;
    error_prefix(error, "%s", setting->key);
    return -EINVAL;
}

/* The later would win unseen, where `port=a port=b` is meant as both. */
static int check_once(const char *const *words, size_t index, struct error *error)
{
    size_t length = strcspn(words[index], "=");

    for (size_t i = 0; i < index; i++)
        if (!strncasecmp(words[i], words[index], length + 1))
            return error_set(error, EINVAL, "%.*s is given twice; a list takes commas", (int)length,
                             words[index]);
    return 0;
}

int settings_assign(const struct setting *settings, const char *command, const char *const *words,
                    size_t count, void *values, struct error *error)
{
    int result = settings_reset(settings, values, error);

    for (size_t i = 0; i < count && !result; i++) {
        result = assignment_parse(settings, words[i], values, error);
        if (result && command && !strchr(words[i], '='))
            APPEND(error, "; `help %s` has the keys, and a value with blanks needs quotes",
                   command);
        else if (!result && command)
            result = check_once(words, i, error);
    }
    if (result && command)
        error_prefix(error, "%s", command);
    return result ? -EINVAL : 0;
}
