#include "tools/lab/sweep/command_line.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>

#include "tools/common/escape.h"
#include "tools/lab/report/report_data.h"

#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

int command_line_check(const char *const *words, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (strpbrk(words[i], "\r\n"))
            return error_set(error, EINVAL,
                             "--list needs a line for each run, but '%.*s' has a line break",
                             (int)strcspn(words[i], "\r\n"), words[i]);
    return 0;
}

static void print_word(FILE *out, const char *word)
{
    if (*word && !word[strspn(word, PLAIN_LETTERS)]) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\'", out);
        fputc(*word, out);
    }
    fputc('\'', out);
}

void command_line_print(FILE *out, const char *const *words, size_t count)
{
    print_word(out, program_invocation_name);
    fputs(" run", out);
    for (size_t i = 0; i < count; i++) {
        fputc(' ', out);
        print_word(out, words[i]);
    }
    fputc('\n', out);
}

static bool has_words(const json_t *arguments, const char *const *words, size_t count)
{
    bool is_same = json_array_size(arguments) == count;

    for (size_t i = 0; i < count && is_same; i++) {
        json_t *word = json_text(words[i]);

        is_same = json_equal(word, json_array_get(arguments, i));
        json_decref(word);
    }
    return is_same;
}

int command_line_check_run(const char *folder, const char *const *words, size_t count,
                           struct error *error)
{
    char path[PATH_MAX];
    json_error_t cause;

    snprintf(path, sizeof(path), "%s/%s", folder, SUMMARY_FILE);

    json_t *summary = json_load_file(path, 0, &cause);
    const char *outcome = json_string_value(json_object_get(summary, "outcome"));
    int result = 0;
    if (!summary)
        result = error_set(error, ENOENT, "%s has no results: %s", folder, cause.text);
    else if (!outcome || !has_words(json_object_get(summary, "arguments"), words, count))
        result = error_set(error, EINVAL, "%s holds the results of another command", folder);
    else if (strcmp(outcome, "finished") && strcmp(outcome, "time_limit"))
        result = error_set(error, ECANCELED, "%s ended as %.20s", folder, outcome);
    json_decref(summary);
    return result;
}
