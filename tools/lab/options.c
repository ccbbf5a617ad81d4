#include "tools/lab/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "lib/units.h"

enum flag {
    /* These take a value. */
    FLAG_SCENARIO,
    FLAG_CONFIG,
    FLAG_SET,
    FLAG_TOPOLOGY,
    FLAG_FLOWS,
    FLAG_SEED,
    FLAG_OUT,
    /* These take none. */
    FLAG_CHECK,
    FLAG_JSON,
    FLAG_QUIET,
    FLAG_HELP,
    FLAGS,
};

static const char *const flag_names[FLAGS] = {
    "the scenario", "--config", "--set",  "--topology", "--flows", "--seed",
    "--out",        "--check",  "--json", "--quiet",    "--help",
};

struct argument {
    enum flag flag;
    const char *value;
};

void print_help(FILE *out)
{
    fputs(
        "Usage: rocesw-lab run (SCENARIO.ini | --topology FILE --flows FILE) [OPTION]... --out "
        "DIR\n"
        "       rocesw-lab tune ...       search for better watermarks; see its --help\n"
        "       rocesw-lab sweep ...      many runs, on all cores; see its --help\n"
        "       rocesw-lab compare DIR... runs side by side; see its --help\n"
        "       rocesw-lab reference      the keys of a scenario\n"
        "\n"
        "Runs a fabric of rocesw switches and RDMA hosts in virtual time.\n"
        "\n"
        "  --topology FILE    an ns-3 topology, in place of the scenario's fabric\n"
        "  --flows FILE       an ns-3 flow file, beside the scenario's traffic\n"
        "  --config FILE      settings that override the scenario's; may repeat\n"
        "  --set 'SECTION KEY=VALUE...'\n"
        "                     settings that override the files'; may repeat\n"
        "  --seed N           the same seed gives the same results; by default 1\n"
        "  --out DIR          where fct.txt, summary.json, report.html and the rest go\n"
        "  --check            read and check everything, but do not run\n"
        "  --json             print the summary as JSON rather than as tables\n"
        "  --quiet            print no summary and no progress\n"
        "  -h, --help         print this\n"
        "  --version          print the version\n"
        "\n"
        "Examples:\n"
        "  rocesw-lab run conf/lab/incast.ini --out incast\n"
        "  rocesw-lab run conf/lab/incast.ini --set 'priority 3 ecn=no' --out pfc-only\n"
        "  rocesw-lab compare incast pfc-only\n"
        "\n"
        "Exit status: 0; 1 if flows stopped or the run failed; 2 for wrong usage or a bad file.\n",
        out);
}

static int unknown_flag(const char *word, size_t length, struct error *error)
{
    char name[64] = "";
    struct nearest_word nearest = {.word = name};

    text_append(name, sizeof(name), "%.*s", (int)length, word);
    for (enum flag flag = FLAG_CONFIG; flag < FLAGS; flag++)
        nearest_offer(&nearest, flag_names[flag]);
    error_set(error, EINVAL, "unknown option '%s'", name);
    if (!nearest_suggest(&nearest, error))
        APPEND(error, "; --help lists them");
    return -EINVAL;
}

/* Reads one argument from `words`, and returns how many of them it took. */
static int read_argument(const char *const *words, size_t count, struct argument *argument,
                         struct error *error)
{
    const char *word = strcmp(words[0], "-h") ? words[0] : "--help";
    size_t length = strcspn(word, "=");
    enum flag flag = FLAG_CONFIG;

    *argument = (struct argument){FLAG_SCENARIO, word};
    if (word[0] != '-')
        return 1;
    while (flag < FLAGS &&
           (strlen(flag_names[flag]) != length || strncmp(flag_names[flag], word, length)))
        flag++;
    if (flag == FLAGS)
        return unknown_flag(word, length, error);
    argument->flag = flag;
    if (flag > FLAG_OUT)
        return word[length] ? error_set(error, EINVAL, "%s takes no value", flag_names[flag]) : 1;
    argument->value = word[length]                              ? word + length + 1
                      : count > 1 && strncmp(words[1], "--", 2) ? words[1]
                                                                : "";
    if (!*argument->value)
        return error_set(error, EINVAL, "%s needs a value", flag_names[flag]);
    return word[length] ? 1 : 2;
}

/* The scenario comes first, then each file, then each --set, wherever they stand. */
static void add_sources(struct run_options *options, const struct argument *arguments, size_t count)
{
    struct lab_request *request = &options->request;

    request->sources = options->sources;
    for (enum flag flag = FLAG_SCENARIO; flag <= FLAG_SET; flag++) {
        for (size_t i = 0; i < count; i++) {
            if (arguments[i].flag != flag)
                continue;
            options->values[i] = arguments[i].value;
            options->sources[request->source_count++] =
                flag == FLAG_SET
                    ? (struct ini_source){.words = &options->values[i], .word_count = 1}
                    : (struct ini_source){.name = arguments[i].value};
        }
    }
}

static int add_seed(struct run_options *options, const char *text, struct error *error)
{
    uint64_t seed;

    if (count_parse(text, &seed, error)) {
        error_prefix(error, "--seed");
        return -EINVAL;
    }
    snprintf(options->seed_word, sizeof(options->seed_word), "seed=%" PRIu64, seed);
    options->seed_words[0] = "run";
    options->seed_words[1] = options->seed_word;
    options->sources[options->request.source_count++] =
        (struct ini_source){.words = options->seed_words, .word_count = 2};
    return 0;
}

static int interpret(struct run_options *options, const struct argument *arguments, size_t count,
                     struct error *error)
{
    const char *given[FLAGS] = {0};

    for (const struct argument *each = arguments; each < arguments + count; each++) {
        if (given[each->flag] && each->flag == FLAG_SCENARIO)
            return error_set(error, EINVAL,
                             "'%.60s' would be a second scenario; give more files with --config, "
                             "and put quotes around the words of --set",
                             each->value);
        if (given[each->flag] && (each->flag == FLAG_TOPOLOGY || each->flag == FLAG_FLOWS))
            return error_set(error, EINVAL, "%s is given twice", flag_names[each->flag]);
        given[each->flag] = each->value;
    }
    options->request.topology_path = given[FLAG_TOPOLOGY];
    options->request.flows_path = given[FLAG_FLOWS];
    options->out = given[FLAG_OUT];
    options->check = given[FLAG_CHECK];
    options->json = given[FLAG_JSON];
    options->quiet = given[FLAG_QUIET];
    options->help = given[FLAG_HELP];
    options->title = given[FLAG_SCENARIO] ? basename(given[FLAG_SCENARIO])
                     : given[FLAG_FLOWS]  ? basename(given[FLAG_FLOWS])
                                          : "run";
    add_sources(options, arguments, count);
    if (!options->out && !options->check && !options->help)
        return error_set(error, EINVAL, "say where the results go, with --out DIR");
    return given[FLAG_SEED] ? add_seed(options, given[FLAG_SEED], error) : 0;
}

int run_options_parse(const char *const *arguments, size_t count, struct run_options *options,
                      struct error *error)
{
    struct argument *parsed = calloc(count + 1, sizeof(*parsed));
    size_t parsed_count = 0;
    int result = 0;

    *options = (struct run_options){
        .kept = calloc(count + 1, sizeof(*options->kept)),
        .sources = calloc(count + 1, sizeof(*options->sources)),
        .values = calloc(count + 1, sizeof(*options->values)),
    };
    if (!parsed || !options->kept || !options->sources || !options->values)
        result = error_no_memory(error);
    for (size_t i = 0; i < count && result >= 0; parsed_count++) {
        result = read_argument(arguments + i, count - i, &parsed[parsed_count], error);
        for (int taken = 0; taken < result; taken++, i++)
            if (parsed[parsed_count].flag < FLAG_OUT)
                options->kept[options->kept_count++] = arguments[i];
    }
    if (result >= 0)
        result = interpret(options, parsed, parsed_count, error);
    free(parsed);
    return result;
}

void run_options_release(struct run_options *options)
{
    free(options->kept);
    free(options->sources);
    free(options->values);
}
