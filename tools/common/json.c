#include "tools/common/json.h"

#include <math.h>
#include <string.h>

double json_get_number(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

uint64_t json_get_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

const char *json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

json_t *json_measure(const char *key, double value)
{
    const char *unit = strrchr(key, '_');

    if (!(fabs(value) < 0x1p63))
        return json_null();
    if (unit && (!strcmp(unit, "_ns") || !strcmp(unit, "_bytes") || !strcmp(unit, "_bps")))
        return json_integer(llround(value));
    return json_real(round(value * 1e4) / 1e4);
}

json_t *json_pick(const json_t *object, const char *const *keys)
{
    json_t *picked = json_object();

    for (; *keys; keys++)
        json_object_set(picked, *keys, json_object_get(object, *keys));
    return picked;
}
