#include "lib/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define KILO UINT64_C(1000)
#define MEGA (KILO * KILO)
#define GIGA (KILO * MEGA)
#define TERA (KILO * GIGA)
#define MAX_EXPONENT 9999

/* The value is digits x 10^exponent, so that whole quantities never pass through a double. */
struct number {
    uint64_t digits;
    int exponent;
    char unit[24]; /* what follows the number, without blanks around it */
};

struct unit_suffix {
    const char *name;
    uint64_t size;
};

static const struct unit_suffix byte_units[] = {
    {"B", 1},         {"KB", KILO},     {"KiB", 1 << 10},
    {"MB", MEGA},     {"MiB", 1 << 20}, {"GB", GIGA},
    {"GiB", 1 << 30}, {"TB", TERA},     {"TiB", UINT64_C(1) << 40},
    {"byte", 1},      {"bytes", 1},     {"", 1},
    {NULL, 0},
};

static const struct unit_suffix speed_units[] = {
    {"bps", 1}, {"K", KILO}, {"M", MEGA}, {"G", GIGA}, {"T", TERA}, {NULL, 0},
};

static const struct unit_suffix time_units[] = {
    {"ns", TICKS_PER_NS}, {"us", TICKS_PER_US}, {"ms", TICKS_PER_MS}, {"s", TICKS_PER_S}, {NULL, 0},
};

/* Read but never written. The micro sign and the Greek letter look alike. */
static const struct unit_suffix other_time_units[] = {
    {"\u00b5s", TICKS_PER_US}, {"\u03bcs", TICKS_PER_US}, {"nsec", TICKS_PER_NS},
    {"usec", TICKS_PER_US},    {"msec", TICKS_PER_MS},    {"sec", TICKS_PER_S},
    {"min", 60 * TICKS_PER_S}, {"h", 3600 * TICKS_PER_S}, {NULL, 0},
};

static int refuse(struct error *error, const char *text, const char *cause)
{
    return error_set(error, EINVAL, "'%.60s' %s", text, cause);
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Copies `text` without the blanks around it. What does not fit becomes "?", which is no unit. */
static void copy_trimmed(char *to, size_t size, const char *text)
{
    text = skip_blanks(text);
    size_t length = strlen(text);

    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    snprintf(to, size, "%.*s", length < size ? (int)length : 1, length < size ? text : "?");
}

/* Returns the end of the digits, or null if the whole part does not fit. */
static const char *scan_digits(const char *at, struct number *number)
{
    bool in_fraction = false;
    bool full = false;

    for (; is_digit(*at) || (*at == '.' && !in_fraction); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        unsigned digit = (unsigned)(*at - '0');
        full |= number->digits > (UINT64_MAX - digit) / 10 || number->exponent < -MAX_EXPONENT;
        if (full && !in_fraction)
            return NULL;
        if (!full) {
            number->digits = number->digits * 10 + digit;
            number->exponent -= in_fraction;
        }
    }
    return at;
}

static const char *scan_exponent(const char *at, struct number *number)
{
    char *end;

    if ((*at != 'e' && *at != 'E') || !is_digit(at[1 + (at[1] == '-' || at[1] == '+')]))
        return at;
    double exponent = (double)strtol(at + 1, &end, 10);
    number->exponent += (int)fmax(-MAX_EXPONENT, fmin(exponent, MAX_EXPONENT));
    return end;
}

/* `unlike` is the complaint for what is no number at all. */
static int scan_number(const char *text, const char *unlike, struct number *number,
                       struct error *error)
{
    const char *at = skip_blanks(text);

    *number = (struct number){0};
    if (at[0] == '-' && (is_digit(at[1]) || at[1] == '.'))
        return refuse(error, text, "is negative");
    at += *at == '+';
    if (!is_digit(at[*at == '.']))
        return refuse(error, text, unlike);
    at = scan_digits(at, number);
    if (!at)
        return refuse(error, text, "is too large");
    if (at[0] == ',' && is_digit(at[1]))
        return refuse(error, text,
                      "is ambiguous: write decimals with a point, and thousands with no comma");
    copy_trimmed(number->unit, sizeof(number->unit), scan_exponent(at, number));
    return 0;
}

static int scale(const char *text, const struct number *number, uint64_t size, uint64_t *value,
                 struct error *error)
{
    unsigned __int128 product = (unsigned __int128)number->digits * size;
    int exponent = number->exponent;

    for (; exponent > 0 && product <= UINT64_MAX; exponent--)
        product *= 10;
    for (; exponent < 0; exponent++)
        product = (product + (exponent == -1 ? 5 : 0)) / 10;
    if (product > UINT64_MAX)
        return refuse(error, text, "is too large");
    if (!product && number->digits)
        return refuse(error, text, "is too small to tell from zero");
    *value = (uint64_t)product;
    return 0;
}

static uint64_t unit_size(const struct unit_suffix *units, const char *name)
{
    while (units->name && strcasecmp(units->name, name) != 0)
        units++;
    return units->size;
}

int bool_parse(const char *text, bool *value, struct error *error)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};
    char word[8];

    copy_trimmed(word, sizeof(word), text);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(word, words[i]) == 0) {
            *value = i % 2;
            return 0;
        }
    }
    return refuse(error, text, "is neither yes nor no");
}

int count_parse(const char *text, uint64_t *count, struct error *error)
{
    static const char unlike[] = "is not a whole number";
    const char *at = skip_blanks(text);
    bool is_hex = strncasecmp(at, "0x", 2) == 0;
    struct number number;
    char *end;

    /* The sign and the comma get their own explanations. */
    if (scan_number(text, unlike, &number, error))
        return -EINVAL;
    errno = 0;
    uint64_t value = strtoull(at, &end, is_hex ? 16 : 10);
    if (*skip_blanks(end))
        return refuse(error, text, unlike);
    if (errno)
        return refuse(error, text, "is too large");
    *count = value;
    return 0;
}

int bytes_parse(const char *text, uint64_t *bytes, struct error *error)
{
    static const char unlike[] = "is not a size such as 256B, 400KB or 32MiB";
    struct number number;

    if (scan_number(text, unlike, &number, error))
        return -EINVAL;
    uint64_t size = unit_size(byte_units, number.unit);
    int prefix = toupper((unsigned char)number.unit[0]);
    if (!size && !number.unit[1] && strchr("KMGT", prefix))
        return error_set(error, EINVAL,
                         "'%.60s' is ambiguous: write %cB (powers of 1000) or %ciB (of 1024)", text,
                         prefix, prefix);
    if (!size)
        return refuse(error, text, unlike);
    if (size == 1 && number.exponent < 0)
        return refuse(error, text, "is not a whole number of bytes");
    return scale(text, &number, size, bytes, error);
}

int speed_parse(const char *text, uint64_t *bits_per_second, struct error *error)
{
    static const char unlike[] = "is not a speed such as 500M, 100G or 25Gbps";
    static const char *const endings[] = {"", "b", "bps", "b/s", "bit", "bit/s", "bits/s", "bE"};
    struct number number;

    if (scan_number(text, unlike, &number, error))
        return -EINVAL;
    if (!number.unit[0] && number.digits)
        return refuse(error, text, "needs a unit: bps, K, M or G");

    uint64_t size = unit_size(speed_units, (char[]){number.unit[0], '\0'});
    const char *ending = number.unit + (size != 0);
    /* Case is otherwise free, but these two spellings always mean bytes. */
    if (strcmp(ending, "Bps") == 0 || strcmp(ending, "B/s") == 0)
        return refuse(error, text, "reads as bytes per second: give bits, as in 100Gb/s");
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0)
            return scale(text, &number, size ? size : 1, bits_per_second, error);
    }
    return refuse(error, text, unlike);
}

int time_parse(const char *text, tick_t *ticks, struct error *error)
{
    static const char unlike[] = "is not a time such as 500ns, 1.5us, 200ms, 10s or 5min";
    struct number number;

    if (scan_number(text, unlike, &number, error))
        return -EINVAL;
    if (!number.unit[0] && number.digits)
        return refuse(error, text, "needs a unit: ns, us, ms, s or min");

    uint64_t size =
        max_u64(unit_size(time_units, number.unit), unit_size(other_time_units, number.unit));
    if (!size && number.unit[0])
        return refuse(error, text, unlike);
    return scale(text, &number, size, ticks, error);
}

/* strtod rounds correctly, and with no decimal point the locale has no say. */
static double number_value(const struct number *number)
{
    char text[40];

    snprintf(text, sizeof(text), "%" PRIu64 "e%d", number->digits, number->exponent);
    return strtod(text, NULL);
}

int ratio_parse(const char *text, double *ratio, struct error *error)
{
    static const char unlike[] = "is not a ratio such as 1/8, 0.125 or 12.5%";
    struct number number;
    struct number divisor = {.digits = 1};

    if (scan_number(text, unlike, &number, error))
        return -EINVAL;
    if (strcmp(number.unit, "%") == 0) {
        number.exponent -= 2;
    } else if (number.unit[0] == '/') {
        if (scan_number(number.unit + 1, unlike, &divisor, error) || divisor.unit[0])
            return refuse(error, text, unlike);
    } else if (number.unit[0]) {
        return refuse(error, text, unlike);
    }
    if (!divisor.digits)
        return refuse(error, text, "divides by zero");

    double value = number_value(&number) / number_value(&divisor);
    if (!isfinite(value))
        return refuse(error, text, "is too large");
    if (number.digits && !isnormal(value))
        return refuse(error, text, "is too small to tell from zero");
    *ratio = value;
    return 0;
}

int probability_parse(const char *text, double *probability, struct error *error)
{
    double value = 0;

    if (ratio_parse(text, &value, error))
        return -EINVAL;
    if (value > 1 && value <= 100 && !strpbrk(text, "%/"))
        return error_set(error, EINVAL, "'%.60s' is more than 1: for a percentage, write %.60s%%",
                         text, text);
    if (value > 1)
        return refuse(error, text, "is more than 100%");
    *probability = value;
    return 0;
}

const char *bool_text(bool value)
{
    return value ? "yes" : "no";
}

struct unit_text count_text(uint64_t count)
{
    struct unit_text out;

    snprintf(out.text, sizeof(out.text), "%" PRIu64, count);
    return out;
}

struct unit_text bytes_text(uint64_t bytes)
{
    const struct unit_suffix *best = byte_units;
    struct unit_text out;

    for (const struct unit_suffix *unit = byte_units; bytes && unit->name; unit++) {
        if (unit->size > best->size && bytes % unit->size == 0)
            best = unit;
    }
    snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", bytes / best->size, best->name);
    return out;
}

/* Uses the largest of the rising `units` that holds the value in two decimals. */
static struct unit_text decimal_text(uint64_t value, const struct unit_suffix *units)
{
    const struct unit_suffix *best = units;
    char decimals[8] = "";
    struct unit_text out;

    for (const struct unit_suffix *unit = units; unit->name; unit++) {
        if (unit->size <= value && value % unit->size * 100 % unit->size == 0)
            best = unit;
    }
    unsigned hundredths = (unsigned)(value % best->size * 100 / best->size) % 100;
    if (hundredths % 10)
        snprintf(decimals, sizeof(decimals), ".%02u", hundredths);
    else if (hundredths)
        snprintf(decimals, sizeof(decimals), ".%u", hundredths / 10);
    snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s%s", value / best->size, decimals,
             value ? best->name : "");
    return out;
}

struct unit_text speed_text(uint64_t bits_per_second)
{
    return decimal_text(bits_per_second, speed_units);
}

struct unit_text time_text(tick_t ticks)
{
    return decimal_text(ticks, time_units);
}

/* The decimal with the fewest digits that reads back as `value`. */
static struct number shortest_number(double value)
{
    struct number number = {0};

    for (int decimals = 0; decimals < 17 && number_value(&number) != value; decimals++) {
        char text[40];
        const char *at = text;

        snprintf(text, sizeof(text), "%.*e", decimals, value);
        for (number.digits = 0; *at && *at != 'e'; at++) {
            if (is_digit(*at))
                number.digits = number.digits * 10 + (unsigned)(*at - '0');
        }
        number.exponent = -decimals;
        scan_exponent(at, &number);
    }
    return number;
}

/* Writes value x 10^shift by moving the point, since multiplying would round. */
static struct unit_text shifted_text(double value, int shift, const char *unit)
{
    static const char zeros[] = "000000";
    struct number number = shortest_number(value);
    int exponent = number.digits ? number.exponent + shift : 0;
    char digits[21];
    int whole = snprintf(digits, sizeof(digits), "%" PRIu64, number.digits) + exponent;
    struct unit_text out;
    int length;

    if (whole > (int)strlen(zeros) || -whole > (int)strlen(zeros))
        length = snprintf(out.text, sizeof(out.text), "%se%d", digits, exponent);
    else if (exponent >= 0)
        length = snprintf(out.text, sizeof(out.text), "%s%.*s", digits, exponent, zeros);
    else if (whole > 0)
        length = snprintf(out.text, sizeof(out.text), "%.*s.%s", whole, digits, digits + whole);
    else
        length = snprintf(out.text, sizeof(out.text), "0.%.*s%s", -whole, zeros, digits);
    snprintf(out.text + length, sizeof(out.text) - (size_t)length, "%s", unit);
    return out;
}

struct unit_text ratio_text(double ratio)
{
    int exponent;
    struct unit_text out;

    /* Switch manuals give a small alpha as one over a power of two. */
    if (frexp(ratio, &exponent) != 0.5 || exponent > 0 || exponent < -16)
        return shifted_text(ratio, 0, "");
    snprintf(out.text, sizeof(out.text), "1/%d", 1 << (1 - exponent));
    return out;
}

struct unit_text percent_text(double ratio)
{
    return shifted_text(ratio, 2, "%");
}
