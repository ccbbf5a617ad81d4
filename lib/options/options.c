#include "lib/options/options.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "lib/units.h"

#define GETOPT_OPERAND 1
#define GETOPT_FIRST_NAME (UCHAR_MAX + 1) /* getopt_long returns this plus the option's index */

struct parser {
    const struct option_syntax *syntax;
    const char *const *words;
    int argc;
    const char **argv; /* `words`, after a program's name */
    struct option *names;
    char *letters;
    bool past_options; /* after "--" */
};

static int parser_open(struct parser *parser, size_t count, struct error *error)
{
    const struct option_spec *specs = parser->syntax->specs;
    size_t spec_count = 0;

    while (*specs[spec_count].name)
        spec_count++;

    size_t letters_size = sizeof("-:") + 2 * spec_count;
    parser->argc = (int)count + 1;
    parser->argv = calloc(count + 2, sizeof(*parser->argv));
    parser->names = calloc(spec_count + 1, sizeof(*parser->names));
    parser->letters = calloc(letters_size, 1);
    if (!parser->argv || !parser->names || !parser->letters)
        return error_no_memory(error);

    parser->argv[0] = "";
    for (size_t i = 0; i < count; i++)
        parser->argv[i + 1] = parser->words[i];
    /* With '-', getopt returns operands in their place. With ':', it prints nothing. */
    text_append(parser->letters, letters_size, "-:");
    for (size_t i = 0; i < spec_count; i++) {
        const struct option_spec *spec = &specs[i];
        int takes = spec->is_bool ? optional_argument
                    : spec->value ? required_argument
                                  : no_argument;

        parser->names[i] = (struct option){spec->name + 2, takes, NULL, GETOPT_FIRST_NAME + (int)i};
        if (spec->letter)
            text_append(parser->letters, letters_size, "%c%s", spec->letter,
                        takes == required_argument ? ":" : "");
    }
    /* An optind of 0 makes the next call reset getopt. That call is given no word to read. */
    optind = 0;
    getopt_long(1, (char *const *)parser->argv, parser->letters, parser->names, NULL);
    return 0;
}

/* The option that getopt_long's result stands for, or null. */
static const struct option_spec *spec_of_code(const struct option_spec *specs, int code)
{
    if (code >= GETOPT_FIRST_NAME)
        return &specs[code - GETOPT_FIRST_NAME];
    for (; code && *specs->name; specs++)
        if (specs->letter == code)
            return specs;
    return NULL;
}

/* The option whose whole name or letter is all of `word` before any '=', or null. */
static const struct option_spec *spec_of_word(const struct option_spec *specs, const char *word)
{
    size_t length = strcspn(word, "=");

    for (; *specs->name; specs++)
        if (length == 2 ? word[1] == specs->letter
                        : length == strlen(specs->name) && !strncmp(word, specs->name, length))
            return specs;
    return NULL;
}

static int refuse_unknown(const struct option_syntax *syntax, const char *word, struct error *error)
{
    char name[64] = "", meanings[256] = "";
    struct nearest_word nearest = {.word = name};
    unsigned meaning_count = 0;

    text_append(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
    for (const struct option_spec *spec = syntax->specs; *spec->name; spec++) {
        nearest_offer(&nearest, spec->name);
        if (!syntax->exact && !strncmp(spec->name, name, strlen(name)))
            text_append(meanings, sizeof(meanings), "%s%s", meaning_count++ ? " or " : "",
                        spec->name);
    }
    if (meaning_count > 1)
        return error_set(error, EINVAL, "option '%s' is ambiguous: it could be %s", name, meanings);
    error_set(error, EINVAL, "unknown option '%s'", name);
    if (!nearest_suggest(&nearest, error))
        APPEND(error, "; %s%s--help lists them", syntax->subcommand ? syntax->subcommand : "",
               syntax->subcommand ? " " : "");
    return -EINVAL;
}

static int refuse_value(const struct option_spec *spec, struct error *error)
{
    return error_set(error, EINVAL, "%s takes no value", spec->name);
}

static int refuse_no_value(const struct option_spec *spec, struct error *error)
{
    return error_set(error, EINVAL, "%s needs a value", spec->name);
}

static int take_operand(const struct parser *parser, struct argument *argument)
{
    argument->value = parser->argv[optind++];
    return 1;
}

/* Applies the rules for values that getopt_long lacks. `word` is the one that named the option. */
static int settle_value(const struct parser *parser, const char *word, struct argument *argument,
                        struct error *error)
{
    const struct option_spec *spec = argument->spec;
    const char *next = parser->argv[optind];
    bool unused;

    if (spec->is_bool && !argument->value)
        argument->value =
            next && !bool_parse(next, &unused, error) ? parser->argv[optind++] : "yes";
    if (!argument->value)
        return 0;
    if (parser->syntax->exact) {
        if (word[2] == '=') /* getopt leaves the '=' of -c=FILE in the value */
            argument->value = word + 3;
        if (!strchr(word, '=') && !strncmp(argument->value, "--", 2))
            return error_set(error, EINVAL, "%s needs a value; write %s=VALUE if it starts with --",
                             spec->name, spec->name);
    }
    return parser->syntax->refuses_empty_values && !*argument->value ? refuse_no_value(spec, error)
                                                                     : 0;
}

/* Returns 1 with the next argument, or 0 if it read only "--". */
static int read_argument(struct parser *parser, struct argument *argument, struct error *error)
{
    const struct option_syntax *syntax = parser->syntax;
    const char *word = parser->argv[optind];

    if (parser->past_options)
        return take_operand(parser, argument);
    if (syntax->exact && word[0] == '-') {
        const struct option_spec *spec = spec_of_word(syntax->specs, word);

        if (!spec || (strchr(word, '=') && !spec->value && !spec->is_bool))
            return syntax->passes_unknown ? take_operand(parser, argument)
                   : spec                 ? refuse_value(spec, error)
                                          : refuse_unknown(syntax, word, error);
    }

    int code = getopt_long(parser->argc, (char *const *)parser->argv, parser->letters,
                           parser->names, NULL);
    if (code < 0) {
        parser->past_options = true;
        return 0;
    }
    argument->value = optarg;
    if (code == GETOPT_OPERAND)
        return 1;

    bool is_refused = code == ':' || code == '?';
    argument->spec = spec_of_code(syntax->specs, is_refused ? optopt : code);
    if (!argument->spec)
        return refuse_unknown(syntax, word, error);
    if (is_refused)
        return (code == ':' ? refuse_no_value : refuse_value)(argument->spec, error);
    argument->id = (int)(argument->spec - syntax->specs);
    return settle_value(parser, word, argument, error) ? -EINVAL : 1;
}

int options_parse(const struct option_syntax *syntax, const char *const *words, size_t count,
                  argument_handler *handle, void *context, struct error *error)
{
    struct parser parser = {.syntax = syntax, .words = words};
    int result = parser_open(&parser, count, error);

    while (!result && optind < parser.argc) {
        int first = optind;
        struct argument argument = {.id = OPTION_OPERAND, .words = &words[first - 1]};

        result = read_argument(&parser, &argument, error);
        /* optind stays on a word of several letters until the last of them. */
        argument.word_count = max_u64(1, (uint64_t)(optind - first));
        if (result > 0)
            result = handle(context, &argument, error);
    }
    free(parser.argv);
    free(parser.names);
    free(parser.letters);
    return result;
}

/* "-c, --config FILE" */
static struct ini_name usage_of(const struct option_spec *spec)
{
    struct ini_name usage = {""};

    if (spec->letter)
        APPEND(&usage, "-%c, %s", spec->letter, spec->name);
    else
        APPEND(&usage, "    %s", spec->name);
    if (spec->value)
        APPEND(&usage, " %s", spec->value);
    return usage;
}

int options_print(FILE *out, const struct option_spec *specs, int min_width)
{
    int width = min_width;

    for (const struct option_spec *spec = specs; *spec->name; spec++)
        width = (int)max_u64((uint64_t)width, strlen(usage_of(spec).text));
    for (const struct option_spec *spec = specs; *spec->name; spec++) {
        struct ini_name usage = usage_of(spec);

        if (!spec->help)
            fprintf(out, "  %s\n", usage.text);
        for (const char *line = spec->help; line; *usage.text = '\0') {
            int length = (int)strcspn(line, "\n");

            fprintf(out, "  %-*s  %.*s\n", width, usage.text, length, line);
            line = line[length] ? line + length + 1 : NULL;
        }
    }
    return width;
}

struct option_spec option_for_setting(const char *prefix, const struct setting *setting)
{
    struct option_spec spec = {.value = "VALUE", .help = setting->help, .setting = setting};
    const char *key = strcmp(setting->key, "enabled") ? setting->key : "";

    text_append(spec.name, sizeof(spec.name), "--%s%s%s", prefix, *prefix && *key ? "-" : "", key);
    for (char *at = spec.name; (at = strchr(at, '_'));)
        *at = '-';
    return spec;
}

void option_list_add(struct option_list *list, struct option_spec spec)
{
    struct option_spec *specs = reallocarray(list->specs, list->count + 2, sizeof(*specs));

    list->failed |= !specs;
    if (!specs)
        return;
    specs[list->count++] = spec;
    specs[list->count] = (struct option_spec){0};
    list->specs = specs;
}
