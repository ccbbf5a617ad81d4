#include "tools/cli/shell/complete.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/command_keys.h"
#include "tools/cli/help.h"
#include "tools/cli/shell/line.h"
#include "tools/common/json.h"

#define INTERACTIVE_TIMEOUT_MS 2000 /* someone is waiting at the keyboard */

struct completion {
    struct client_options options;
    const char *partial;
    bool for_bash;
    json_t *candidates;
};

static void offer(struct completion *completion, const char *word, const char *help)
{
    if (!strncasecmp(word, completion->partial, strlen(completion->partial)))
        json_object_set_new(completion->candidates, word, json_string(help));
}

/* The rows of a `show` command, which the caller frees, or null. */
static json_t *fetch_rows(const struct completion *completion, enum command_id id)
{
    const struct command *command = &commands[id];
    size_t count = command_word_count(command);
    struct error error;
    json_t *result;

    client_call(&completion->options, command->words, count, NULL, &result, &error);

    json_t *rows = json_incref(json_object_get(result, command->words[count - 1]));
    json_decref(result);
    return rows;
}

/* Offers the value of `key` in each row, after the first `kept` bytes of what was typed. */
static void offer_column(struct completion *completion, size_t kept, json_t *rows, const char *key)
{
    json_t *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        json_t *value = json_object_get(row, key);
        struct ini_name word = {""};

        APPEND(&word, "%.*s%s", (int)kept, completion->partial, json_get_text(row, key));
        if (json_is_integer(value))
            APPEND(&word, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        if (strlen(word.text) > kept)
            offer(completion, word.text, "");
    }
}

static void offer_shown(struct completion *completion, size_t kept, enum command_id id,
                        const char *key)
{
    json_t *shown = fetch_rows(completion, id);

    offer_column(completion, kept,
                 id == COMMAND_SHOW_FORECASTS ? json_object_get(shown, "jobs") : shown, key);
    json_decref(shown);
}

/* The name begins after the first `kept` bytes of what was typed. */
static void offer_files(struct completion *completion, size_t kept, bool folders_only)
{
    const char *path = completion->partial + kept, *slash = strrchr(path, '/');
    const char *stem = slash ? slash + 1 : path, *home = getenv("HOME");
    bool at_home = home && !strncmp(path, "~/", 2);
    char folder[PATH_MAX], word[2 * PATH_MAX];
    struct dirent **entries = NULL;

    snprintf(folder, sizeof(folder), "%s%.*s.", at_home ? home : "", (int)(stem - path) - at_home,
             path + at_home);

    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct error ignored;
        struct stat file;

        snprintf(word, sizeof(word), "%s/%s", folder, name);
        if (!strncmp(name, stem, strlen(stem)) && (*name != '.' || *stem) &&
            !text_check_printable(name, strlen(name), &ignored) && !stat(word, &file) &&
            (S_ISDIR(file.st_mode) || !folders_only)) {
            snprintf(word, sizeof(word), "%.*s%s%s", (int)(stem - completion->partial),
                     completion->partial, name, S_ISDIR(file.st_mode) ? "/" : "");
            offer(completion, word, "");
        }
        free(entries[i]);
    }
    free(entries);
}

/* What is left of a section's name after `words`, or null if they do not begin it. */
static const char *section_after(const char *section, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = strcspn(section, " ");

        if (!length || length != strlen(words[i]) || strncasecmp(section, words[i], length))
            return NULL;
        section += length + strspn(section + length, " ");
    }
    return section;
}

/* Offers KEY=, and once that is typed, KEY=CHOICE. */
static void offer_key(struct completion *completion, json_t *setting)
{
    const char *key = json_get_text(setting, "key");
    char word[256];
    json_t *choice;
    size_t index;

    if (!strchr(completion->partial, '=')) {
        snprintf(word, sizeof(word), "%s=", key);
        offer(completion, word, json_get_text(setting, "help"));
        return;
    }
    json_array_foreach (json_object_get(setting, "choices"), index, choice) {
        if (json_is_string(choice)) {
            snprintf(word, sizeof(word), "%s=%s", key, json_string_value(choice));
            offer(completion, word, "");
        }
    }
}

static void offer_settings(struct completion *completion, const char *const *words, size_t count)
{
    json_t *rows = fetch_rows(completion, COMMAND_SHOW_SETTINGS), *row;
    size_t index, section_words = 0;

    while (section_words < count && !strchr(words[section_words], '='))
        section_words++;
    json_array_foreach (rows, index, row) {
        const char *rest = section_after(json_get_text(row, "section"), words, section_words);
        char word[256];

        if (rest && !*rest) {
            offer_key(completion, row);
        } else if (rest && section_words == count) {
            snprintf(word, sizeof(word), "%.*s", (int)strcspn(rest, " "), rest);
            offer(completion, word, "");
        }
    }
    json_decref(rows);
}

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcmp(word, *words))
        words++;
    return *words;
}

static void offer_option(void *context, const struct setting *setting)
{
    static const char *const bools[] = {"yes", "no", NULL};
    static const char *const port_keys[] = {"port", "to", "from", NULL};
    static const char *const file_keys[] = {"file", "out", NULL};
    const char *const *choices = setting->type == SETTING_BOOL ? bools : setting->choices;
    struct completion *completion = context;
    size_t kept = strlen(setting->key) + 1;
    json_t *row = json_pack("{ss ss s[]}", "key", setting->key, "help", setting->help, "choices");

    for (; choices && *choices; choices++)
        json_array_append_new(json_object_get(row, "choices"), json_string(*choices));
    offer_key(completion, row);
    json_decref(row);
    if (setting->type != SETTING_TEXT || strncasecmp(completion->partial, setting->key, kept - 1) ||
        completion->partial[kept - 1] != '=')
        return;

    const char *comma = strrchr(completion->partial, ',');
    size_t listed = comma ? (size_t)(comma + 1 - completion->partial) : kept;
    if (is_one_of(setting->key, port_keys))
        offer_shown(completion, listed, COMMAND_SHOW_PORTS, "name");
    else if (is_one_of(setting->key, file_keys))
        offer_files(completion, kept, false);
}

/* `words` are the arguments so far. */
static void offer_argument(struct completion *completion, enum command_id id,
                           const char *const *words, size_t count)
{
    enum command_arguments form = commands[id].arguments;
    struct command_usage usage = command_usage(&commands[id]);
    char *rest = usage.text, *wanted = "";

    for (size_t n = 0; wanted && n <= command_word_count(&commands[id]) + count; n++)
        wanted = strsep(&rest, " ");
    if (form == ARGUMENTS_SETTINGS)
        offer_settings(completion, words, count);
    command_keys_visit(id, offer_option, completion);
    if (!wanted)
        return;
    if (strstr(wanted, "PORT") || (form == ARGUMENTS_QPS_PORT && count == 2))
        offer_shown(completion, 0, COMMAND_SHOW_PORTS, "name");
    else if (strstr(wanted, "FILE") || strstr(wanted, "DIR"))
        offer_files(completion, 0, form == ARGUMENTS_FOLDER);
    else if (strstr(wanted, "JOB"))
        offer_shown(completion, 0, COMMAND_SHOW_FORECASTS, "job");
    else if (id == COMMAND_FAULT_REMOVE)
        offer_shown(completion, 0, COMMAND_SHOW_FAULTS, "id");
}

static void offer_commands(struct completion *completion, const char *const *words, size_t count)
{
    bool helps = count && !strcasecmp(words[0], "help");

    for (const struct shell_word *word = shell_words; !count && word->word; word++)
        if (!completion->for_bash || word == shell_words)
            offer(completion, word->word, word->help);
    words += helps;
    count -= helps;
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        const struct command *command = &commands[id];
        size_t length = command_word_count(command);
        size_t matched = command_words_matched(command, words, count);
        bool is_last = count + 1 == length;

        if (matched == length && !helps)
            offer_argument(completion, id, words + length, count - length);
        else if (matched == count && count < length &&
                 (is_last || !json_object_get(completion->candidates, command->words[count])))
            offer(completion, command->words[count], is_last ? command->help : "");
    }
}

static void offer_flags(struct completion *completion)
{
    static const char socket_flag[] = "--socket=";

    if (!strncmp(completion->partial, socket_flag, strlen(socket_flag)))
        offer_files(completion, strlen(socket_flag), false);
    for (const struct option_spec *option = cli_options; *option->name; option++)
        offer(completion, option->name, option->help);
}

/*
 * `before` is the line up to the word. Parsing it with a placeholder for the word shows whether the
 * word is an option's value.
 */
static void offer_after(struct completion *completion, Tokenizer *tokenizer, const char *before,
                        int length)
{
    static const char placeholder[] = "\x01";
    struct invocation invocation;
    struct error error;
    char *line;

    if (asprintf(&line, "%.*s%s", length, before, placeholder) < 0)
        return;
    if (!line_split(tokenizer, line, &completion->options, &invocation, &error)) {
        size_t skipped = completion->for_bash; /* the program's name */

        completion->options = invocation.options;
        completion->options.timeout_ms =
            min_u64(invocation.options.timeout_ms, INTERACTIVE_TIMEOUT_MS);
        if (invocation.options.socket && !strcmp(invocation.options.socket, placeholder))
            offer_files(completion, 0, false);
        else if (*completion->partial == '-')
            offer_flags(completion);
        else if (invocation.count > skipped)
            offer_commands(completion, invocation.words + skipped, invocation.count - skipped - 1);
    }
    free(line);
}

json_t *complete(const struct client_options *options, const char *line, bool for_bash)
{
    struct line_end end = line_scan(line);
    char *partial = word_unquoted(line + end.word);
    struct completion completion = {*options, partial, for_bash, json_object()};
    Tokenizer *tokenizer = tok_init(BLANKS);

    if (partial && tokenizer && !line[end.comment])
        offer_after(&completion, tokenizer, line, (int)end.word);
    if (tokenizer)
        tok_end(tokenizer);
    free(partial);
    return completion.candidates;
}

bool candidate_is_whole(const char *candidate)
{
    return *candidate && !strchr("=/", candidate[strlen(candidate) - 1]);
}

int complete_for_bash(const struct client_options *options, const char *line, const char *replaced)
{
    struct line_end end = line_scan(line);
    char *staying = strndup(line + end.word, sub_floor(strlen(line + end.word), strlen(replaced)));
    char *kept = staying ? word_unquoted(staying) : NULL;
    json_t *candidates = kept ? complete(options, line, true) : NULL, *help;
    size_t kept_length = kept ? strlen(kept) : 0;
    const char *word;

    json_object_foreach (candidates, word, help) {
        const char *rest = word + min_u64(kept_length, strlen(word));
        char *typed = end.quote ? strdup(rest) : word_escaped(rest, strlen(rest));

        if (typed) /* bash closes an open quote itself */
            printf("%s%s\n", typed, candidate_is_whole(word) && !end.quote ? " " : "");
        free(typed);
    }
    json_decref(candidates);
    free(kept);
    free(staying);
    return 0;
}
