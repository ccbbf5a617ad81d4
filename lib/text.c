#include "lib/text.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/random.h"

#define MAX_COMPARED_BYTES 64
#define DOS_END_OF_FILE '\x1a'

/* Returns an errno, and leaves `text` as it was unless that is 0. */
static int convert(struct text *text, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);

    if ((intptr_t)converter == -1)
        return errno;

    size_t in_left = text->length;
    size_t out_left = 3 * in_left;
    char *bytes = malloc(out_left + 1);
    char *in = text->bytes;
    char *out = bytes;
    int code = bytes ? 0 : ENOMEM;
    if (bytes && iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1)
        code = EILSEQ;
    iconv_close(converter);
    if (code) {
        free(bytes);
        return code;
    }
    *out = '\0';
    free(text->bytes);
    *text = (struct text){bytes, (size_t)(out - bytes)};
    return 0;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

const char *text_utf16_kind(const struct text *text)
{
    const char *at = text->bytes;

    if (starts_with(at, "\xff\xfe") || starts_with(at, "\xfe\xff"))
        return "UTF-16";
    /* Without a byte order mark, go by the zero bytes: each of our formats begins in ASCII. */
    if (text->length < TEXT_ENCODING_BYTES || !at[0] != !at[2] || !at[1] != !at[3] ||
        !at[0] == !at[1])
        return NULL;
    return at[0] ? "UTF-16LE" : "UTF-16BE";
}

/* Converts from the first encoding that iconv finds the text valid in. */
static int decode(struct text *text, struct error *error)
{
    const char *const utf16[] = {text_utf16_kind(text), NULL};
    const char *const others[] = {"UTF-8", "WINDOWS-1252", "ISO-8859-1", NULL};

    for (const char *const *encoding = *utf16 ? utf16 : others; *encoding; encoding++) {
        int code = convert(text, *encoding);

        if (!code || code == ENOMEM)
            return code ? error_no_memory(error) : 0;
    }
    return error_set(error, EINVAL, "cannot decode the text: save it as UTF-8");
}

/* Copies one character to `*to` in its plain form, and returns how many bytes it had. */
static size_t copy_plain(const char *from, char **to)
{
    /* The last byte of a character runs from that of `first` to `last`. */
    static const struct {
        const char *first;
        uint8_t last;
        char plain; /* or 0 to drop it */
    } forms[] = {
        {"\r\r\n", '\n', '\n'}, {"\r\n", '\n', '\n'},  {"\r", '\r', '\n'},    {"\f", '\f', ' '},
        {"\u00a0", 0xa0, ' '},  {"\u00ad", 0xad, 0},   {"\u2000", 0x8a, ' '}, {"\u200b", 0x8b, 0},
        {"\u200e", 0x8f, 0},    {"\u202f", 0xaf, ' '}, {"\u205f", 0x9f, ' '}, {"\u2060", 0xa0, 0},
        {"\u3000", 0x80, ' '},  {"\ufeff", 0xbf, 0},
    };
    bool may_be_odd = *from == '\r' || *from == '\f' || !isascii(*from);

    for (size_t i = 0; may_be_odd && i < ARRAY_SIZE(forms); i++) {
        size_t end = strlen(forms[i].first) - 1;

        if (strncmp(from, forms[i].first, end) == 0 &&
            (uint8_t)from[end] >= (uint8_t)forms[i].first[end] &&
            (uint8_t)from[end] <= forms[i].last) {
            if (forms[i].plain)
                *(*to)++ = forms[i].plain;
            return end + 1;
        }
    }
    *(*to)++ = *from;
    return 1;
}

int text_normalize(struct text *text, struct error *error)
{
    int result = decode(text, error);

    if (result)
        return result;

    char *to = text->bytes;
    for (size_t at = 0; at < text->length;)
        at += copy_plain(text->bytes + at, &to);
    if (to > text->bytes && to[-1] == DOS_END_OF_FILE)
        to--;
    *to = '\0';
    text->length = (size_t)(to - text->bytes);
    return 0;
}

int text_check_printable(const char *text, size_t length, struct error *error)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];

        if (!byte)
            return error_set(error, EINVAL,
                             "a NUL byte: this is binary, or in part UTF-16; save it as UTF-8");
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return error_set(error, EINVAL, "the control character 0x%02x is not text", byte);
    }
    return 0;
}

int text_refuse_line(size_t max_bytes, struct error *error)
{
    return error_set(error, EINVAL, "the line is longer than %zu bytes", max_bytes);
}

bool text_is_curly_quote(const char *at)
{
    /* U+2018 to U+201F, and the guillemets. */
    return (starts_with(at, "\xe2\x80") && ((uint8_t)at[2] & 0xf8) == 0x98) ||
           starts_with(at, "\u00ab") || starts_with(at, "\u00bb");
}

int text_check_quote(const char *value, struct error *error)
{
    if (!text_is_curly_quote(value))
        return 0;
    return error_set(error, EINVAL, "%.60s is in curly quotes: use straight ones", value);
}

size_t text_dash_bytes(const char *at)
{
    return starts_with(at, "\u2013") ? strlen("\u2013") : *at == '-';
}

const char *text_skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

char *text_trim(char *text)
{
    size_t length = strlen(text);

    while (length && isblank((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

uint64_t text_hash(uint64_t hash, const char *text)
{
    for (; *text; text++) {
        uint8_t letter = (uint8_t)tolower((unsigned char)*text);

        hash = mix_bytes(hash, &letter, 1);
    }
    return hash;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Levenshtein's distance, with two swapped neighbours counting as one edit. */
static size_t edit_distance(const char *a, const char *b)
{
    uint8_t cost[MAX_COMPARED_BYTES + 1][MAX_COMPARED_BYTES + 1] = {{0}};
    size_t a_length = strnlen(a, MAX_COMPARED_BYTES);
    size_t b_length = strnlen(b, MAX_COMPARED_BYTES);

    for (uint8_t i = 0; i <= MAX_COMPARED_BYTES; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= a_length; i++) {
        for (size_t j = 1; j <= b_length; j++) {
            uint64_t best = min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                    cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));

            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = min_u64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

void nearest_offer(struct nearest_word *nearest, const char *candidate)
{
    size_t distance = edit_distance(nearest->word, candidate);
    size_t shorter = min_u64(strlen(nearest->word), strlen(candidate));
    /* A word cut short, or with something added, is near however many letters differ. */
    bool starts_alike = shorter >= 3 && strncasecmp(nearest->word, candidate, shorter) == 0;
    bool is_near = starts_alike || distance <= (shorter + 2) / 3;

    /* Prefer a word that was cut short: ecn_prob means ecn_probability, and not ecn. */
    if (starts_alike && !nearest->word[shorter])
        distance = min_u64(distance, 2);
    if (is_near && (!nearest->found || distance < nearest->distance)) {
        nearest->found = candidate;
        nearest->distance = distance;
    }
}

bool nearest_suggest(const struct nearest_word *nearest, struct error *error)
{
    if (nearest->found)
        text_append(error->text, sizeof(error->text), "; did you mean '%s'?", nearest->found);
    return nearest->found != NULL;
}
