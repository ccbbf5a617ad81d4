#include "lib/tune/watermarks.h"

#include "lib/text.h"
#include "lib/units.h"
#include "lib/util.h"

#define AT(field) offsetof(struct watermarks, field)

const struct setting watermark_table[] = {
    {"ecn_min", SETTING_BYTES, AT(ecn_min_bytes), .fallback = "100KB"},
    {"ecn_max", SETTING_BYTES, AT(ecn_max_bytes), .fallback = "400KB"},
    {"ecn_probability", SETTING_PROBABILITY, AT(ecn_probability), .fallback = "20%"},
    {"alpha", SETTING_RATIO, AT(alpha), .fallback = "1/8"},
    {"xon_offset", SETTING_BYTES, AT(xon_offset_bytes), "auto", .flags = SETTING_TAKES_AUTO},
    {"headroom", SETTING_BYTES, AT(headroom_bytes), "auto", .flags = SETTING_TAKES_AUTO},
    {"ecn", SETTING_BOOL, AT(ecn), .fallback = "yes"},
    {0},
};

const struct watermarks sonic_watermarks = {1 << 20,      2 << 20,      0.05, 0.125,
                                            SETTING_AUTO, SETTING_AUTO, true};

bool watermarks_write(const struct watermarks *marks, const struct setting *setting)
{
    return setting->offset != AT(ecn) || !marks->ecn;
}

static struct watermarks_text spell(const struct watermarks *marks, const char *equals,
                                    const char *between)
{
    struct watermarks_text all = {""};
    struct setting_text value;

    for (const struct setting *setting = watermark_table; setting->key; setting++) {
        if (!watermarks_write(marks, setting))
            continue;
        setting_format(setting, marks, &value);
        APPEND(&all, "%s%s%s%s", all.text[0] ? between : "", setting->key, equals, value.text);
    }
    return all;
}

struct watermarks_text watermarks_words(const struct watermarks *marks)
{
    return spell(marks, "=", " ");
}

struct watermarks_text watermarks_brief(const struct watermarks *marks)
{
    struct watermarks_text brief = {""};

    if (marks->ecn)
        APPEND(&brief, "%s to %s at %s", bytes_text(marks->ecn_min_bytes).text,
               bytes_text(marks->ecn_max_bytes).text, percent_text(marks->ecn_probability).text);
    else
        APPEND(&brief, "no marking");
    APPEND(&brief, ", alpha %s", ratio_text(marks->alpha).text);
    return brief;
}

struct watermarks_text watermarks_lines(const struct watermarks *marks)
{
    struct watermarks_text lines = spell(marks, " = ", "\n");

    APPEND(&lines, "\n");
    return lines;
}

bool watermarks_equal(const struct watermarks *a, const struct watermarks *b)
{
    for (const struct setting *setting = watermark_table; setting->key; setting++)
        if (!setting_equal(setting, a, b))
            return false;
    return true;
}

bool settings_equal(const struct tune_setting *a, const struct tune_setting *b)
{
    FOR_EACH_BIT (i, a->changed & b->changed)
        if (!watermarks_equal(&a->groups[i], &b->groups[i]))
            return false;
    return a->changed == b->changed;
}

static json_t *size_to_json(uint64_t bytes)
{
    return bytes == SETTING_AUTO ? json_null() : json_integer((json_int_t)bytes);
}

static uint64_t size_from_json(const json_t *value)
{
    return json_is_integer(value) ? (uint64_t)json_integer_value(value) : SETTING_AUTO;
}

json_t *watermarks_to_json(const struct watermarks *marks, json_t *object)
{
    json_object_set_new(object, "ecn_min_bytes", size_to_json(marks->ecn_min_bytes));
    json_object_set_new(object, "ecn_max_bytes", size_to_json(marks->ecn_max_bytes));
    json_object_set_new(object, "ecn_probability", json_real(marks->ecn_probability));
    json_object_set_new(object, "alpha", json_real(marks->alpha));
    json_object_set_new(object, "xon_offset_bytes", size_to_json(marks->xon_offset_bytes));
    json_object_set_new(object, "headroom_bytes", size_to_json(marks->headroom_bytes));
    json_object_set_new(object, "ecn", json_boolean(marks->ecn));
    return object;
}

bool watermarks_from_json(json_t *object, struct watermarks *marks)
{
    *marks = (struct watermarks){
        .ecn_min_bytes = size_from_json(json_object_get(object, "ecn_min_bytes")),
        .ecn_max_bytes = size_from_json(json_object_get(object, "ecn_max_bytes")),
        .ecn_probability = json_number_value(json_object_get(object, "ecn_probability")),
        .alpha = json_number_value(json_object_get(object, "alpha")),
        .xon_offset_bytes = size_from_json(json_object_get(object, "xon_offset_bytes")),
        .headroom_bytes = size_from_json(json_object_get(object, "headroom_bytes")),
        .ecn = !json_is_false(json_object_get(object, "ecn")),
    };
    return marks->ecn_min_bytes <= marks->ecn_max_bytes && marks->ecn_max_bytes != SETTING_AUTO &&
           marks->ecn_probability >= 0 && marks->alpha > 0;
}
