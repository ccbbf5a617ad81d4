#include "lib/tune/watermarks.h"

#include "lib/text.h"

#define AT(field) offsetof(struct watermarks, field)

const struct setting watermark_table[] = {
    {"ecn_min", SETTING_BYTES, AT(ecn_min_bytes), .fallback = "100KB"},
    {"ecn_max", SETTING_BYTES, AT(ecn_max_bytes), .fallback = "400KB"},
    {"ecn_probability", SETTING_PROBABILITY, AT(ecn_probability), .fallback = "20%"},
    {"alpha", SETTING_RATIO, AT(alpha), .fallback = "1/8"},
    {"xon_offset", SETTING_BYTES, AT(xon_offset_bytes), "auto", .flags = SETTING_TAKES_AUTO},
    {"headroom", SETTING_BYTES, AT(headroom_bytes), "auto", .flags = SETTING_TAKES_AUTO},
    {0},
};

static struct watermarks_text spell(const struct watermarks *marks, const char *equals,
                                    const char *between)
{
    struct watermarks_text all = {""};
    struct setting_text value;

    for (const struct setting *setting = watermark_table; setting->key; setting++) {
        setting_format(setting, marks, &value);
        APPEND(&all, "%s%s%s%s", all.text[0] ? between : "", setting->key, equals, value.text);
    }
    return all;
}

struct watermarks_text watermarks_words(const struct watermarks *marks)
{
    return spell(marks, "=", " ");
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
    };
    return marks->ecn_min_bytes <= marks->ecn_max_bytes && marks->ecn_max_bytes != SETTING_AUTO &&
           marks->ecn_probability >= 0 && marks->alpha > 0;
}
