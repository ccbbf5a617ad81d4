#include "tools/common/cell.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lib/units.h"

/* Units for rounded values. The formatters of lib/units.h are exact. */
static const struct scale {
    const char *suffix;
    double step;
    const char *units[8];
} scales[] = {
    {"_bytes", 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}},
    {"_bps", 1000, {"bps", "Kbps", "Mbps", "Gbps", "Tbps"}},
    {"_ns", 1000, {"ns", "us", "ms", "s"}},
};

static const struct scale *scale_of(const char *key)
{
    const char *suffix = strrchr(key, '_');

    for (size_t i = 0; suffix && suffix != key && i < ARRAY_SIZE(scales); i++) {
        if (!strcmp(suffix, scales[i].suffix))
            return &scales[i];
    }
    return NULL;
}

/* JSON's notation, since libsmartcols would escape the backslash of a \x again. */
void print_escaped(FILE *out, const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;

    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == 0xc2 && i + 1 < length && bytes[i + 1] >= 0x80 && bytes[i + 1] < 0xa0)
            fprintf(out, "\\u%04x", bytes[++i]); /* the C1 controls */
        else if (bytes[i] < ' ' || bytes[i] == 0x7f)
            fprintf(out, "\\u%04x", bytes[i]);
        else
            fputc(bytes[i], out);
    }
}

static void print_clock_time(FILE *out, long long seconds)
{
    if (seconds >= 86400)
        fprintf(out, "%lldd%02lldh", seconds / 86400, seconds / 3600 % 24);
    else if (seconds >= 3600)
        fprintf(out, "%lldh%02lldm", seconds / 3600, seconds / 60 % 60);
    else
        fprintf(out, "%lldm%02llds", seconds / 60, seconds % 60);
}

/* Prints three digits, in the largest unit that leaves a whole part. */
static void print_scaled(FILE *out, const struct scale *scale, double value)
{
    const char *const *unit = scale->units;

    while (unit[1] && fabs(value) >= scale->step - 0.5) {
        value /= scale->step;
        unit++;
    }
    if (!value)
        fputc('0', out);
    else if (!strcmp(*unit, "s") && value >= 120 && value < 1e15)
        print_clock_time(out, (long long)value);
    else
        fprintf(out, fabs(value) >= 100 ? "%.0f%s" : "%.3g%s", value, *unit);
}

static void print_scalar(FILE *out, const char *key, json_t *value)
{
    const struct scale *scale = scale_of(key);

    if (json_is_number(value) && scale)
        print_scaled(out, scale, json_number_value(value));
    else if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        fprintf(out, fabs(json_real_value(value)) >= 1000 ? "%.0f" : "%.4g",
                json_real_value(value));
    else if (json_is_boolean(value))
        fputs(bool_text(json_is_true(value)), out);
    else if (json_string_length(value))
        print_escaped(out, json_string_value(value), json_string_length(value));
    else
        fputc('-', out);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson's parser bounds the depth */
static void print_value(FILE *out, const char *key, json_t *value)
{
    const char *name, *separator = "";
    json_t *member;
    size_t index;

    json_array_foreach (value, index, member) {
        fputs(separator, out);
        print_value(out, key, member);
        separator = json_is_object(member) ? ", " : ",";
    }
    json_object_foreach (value, name, member) {
        fputs(separator, out);
        print_escaped(out, name, strlen(name));
        fputc('=', out);
        print_value(out, name, member);
        separator = " ";
    }
    if (!*separator)
        print_scalar(out, key, value);
}

static char *finish(FILE *out, char **text)
{
    if (!fclose(out))
        return *text;
    free(*text);
    return NULL;
}

char *cell_text(const char *key, json_t *value)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    print_value(out, key, value);
    return finish(out, &text);
}

char *cell_label(const char *key)
{
    const struct scale *scale = scale_of(key);
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    print_escaped(out, key, strlen(key) - (scale ? strlen(scale->suffix) : 0));
    return finish(out, &text);
}
