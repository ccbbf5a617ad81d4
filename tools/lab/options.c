#include "tools/lab/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/options/options.h"
#include "lib/units.h"
#include "tools/lab/scenario.h"

#define ALL_OPERANDS SIZE_MAX

enum option_id {
    /* These shape the results, as the scenario does, and are recorded with them. */
    OPTION_TOPOLOGY,
    OPTION_FLOWS,
    OPTION_CONFIG,
    OPTION_SET,
    OPTION_SEED,
    /* These do not. */
    OPTION_OUT,
    OPTION_CHECK,
    OPTION_JSON,
    OPTION_QUIET,
    OPTION_HELP,
    OPTIONS,
};

static const struct option_spec run_specs[] = {
    [OPTION_TOPOLOGY] =
        {"--topology", .value = "FILE",
         .help = "a topology of ns-3, SimAI or htsim, in place of the scenario's fabric"},
    [OPTION_FLOWS] = {"--flows", .value = "FILE",
                      .help = "ns-3's flows or htsim's matrix, beside the scenario's traffic"},
    [OPTION_CONFIG] = {"--config", .value = "FILE",
                       .help = "settings that override the scenario's; may repeat"},
    [OPTION_SET] = {"--set", .value = "'SECTION KEY=VALUE...'",
                    .help = "settings that override the files'; may repeat"},
    [OPTION_SEED] = {"--seed", .value = "N",
                     .help = "the same seed gives the same results; by default 1"},
    [OPTION_OUT] = {"--out", .value = "DIR",
                    .help = "where fct.txt, summary.json, report.html and the rest go"},
    [OPTION_CHECK] = {"--check", .help = "read and check everything, but do not run"},
    [OPTION_JSON] = {"--json", .help = "print the summary as JSON rather than as tables"},
    [OPTION_QUIET] = {"--quiet", .help = "print no summary and no progress"},
    [OPTION_HELP] = {"--help", 'h', .help = "print this"},
    {.name = ""},
};

/* `rocesw-lab` takes this in place of a command. */
static const struct option_spec version_spec[] = {
    {"--version", 'V', .help = "print the version"},
    {.name = ""},
};

struct argument_list {
    struct argument *arguments;
    size_t count;
    size_t operands, wanted; /* the one to keep, or ALL_OPERANDS */
};

void print_help(FILE *out)
{
    fputs("Usage: rocesw-lab run (SCENARIO.ini | --topology FILE --flows FILE) [OPTION]... --out "
          "DIR\n"
          "       rocesw-lab tune ...       search for better watermarks; see its --help\n"
          "       rocesw-lab sweep ...      many runs, on all cores; see its --help\n"
          "       rocesw-lab compare DIR... runs side by side; see its --help\n"
          "       rocesw-lab reference      the keys of a scenario\n"
          "\n"
          "Runs a fabric of rocesw switches and RDMA hosts in virtual time.\n"
          "\n",
          out);
    options_print(out, version_spec, options_print(out, run_specs, 0));
    fputs(
        "\n"
        "Examples:\n"
        "  rocesw-lab run conf/lab/incast.ini --out incast\n"
        "  rocesw-lab run conf/lab/incast.ini --set 'priority 3 ecn=no' --out pfc-only\n"
        "  rocesw-lab compare incast pfc-only\n"
        "\n"
        "Exit status: 0; 1 if flows stopped or the run failed; 2 for wrong usage or a bad file.\n",
        out);
}

static int collect_argument(void *context, const struct argument *argument, struct error *error)
{
    struct argument_list *list = context;

    (void)error;
    if (argument->spec || list->operands++ == list->wanted || list->wanted == ALL_OPERANDS)
        list->arguments[list->count++] = *argument;
    return 0;
}

/* The scenario comes first, then each file, then each --set, wherever they stand. */
static void add_sources(struct run_options *options, const struct argument *arguments, size_t count)
{
    static const int order[] = {OPTION_OPERAND, OPTION_CONFIG, OPTION_SET};
    struct lab_request *request = &options->request;

    request->sources = options->sources;
    for (const int *id = order; id < order + ARRAY_SIZE(order); id++) {
        for (size_t i = 0; i < count; i++) {
            if (arguments[i].id != *id)
                continue;
            options->values[i] = arguments[i].value;
            options->sources[request->source_count++] =
                *id == OPTION_SET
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
    scenario_patch_seed(&options->seed, seed);
    if (options->seed.failed)
        return error_no_memory(error);
    options->sources[options->request.source_count++] = options->seed.layers[0];
    return 0;
}

static int interpret(struct run_options *options, const struct argument *arguments, size_t count,
                     struct error *error)
{
    const char *given[OPTIONS] = {0}, *scenario = NULL;

    for (const struct argument *each = arguments; each < arguments + count; each++) {
        const char **value = each->spec ? &given[each->id] : &scenario;

        if (*value && !each->spec)
            return error_set(error, EINVAL,
                             "'%.60s' would be a second scenario; give more files with --config, "
                             "and put quotes around the words of --set",
                             each->value);
        if (*value && (each->id == OPTION_TOPOLOGY || each->id == OPTION_FLOWS))
            return error_set(error, EINVAL, "%s is given twice", each->spec->name);
        *value = each->value ? each->value : "";
        for (size_t i = 0; each->id < OPTION_OUT && i < each->word_count; i++)
            options->kept[options->kept_count++] = each->words[i];
    }
    options->request.topology_path = given[OPTION_TOPOLOGY];
    options->request.flows_path = given[OPTION_FLOWS];
    options->out = given[OPTION_OUT];
    options->check = given[OPTION_CHECK];
    options->json = given[OPTION_JSON];
    options->quiet = given[OPTION_QUIET];
    options->help = given[OPTION_HELP];
    options->title = scenario              ? basename(scenario)
                     : given[OPTION_FLOWS] ? basename(given[OPTION_FLOWS])
                                           : "run";
    add_sources(options, arguments, count);
    if (!options->out && !options->check && !options->help)
        return error_set(error, EINVAL, "say where the results go, with --out DIR");
    return given[OPTION_SEED] ? add_seed(options, given[OPTION_SEED], error) : 0;
}

int run_options_parse_one(const char *const *arguments, size_t count, size_t scenario,
                          struct run_options *options, struct error *error)
{
    static const struct option_syntax syntax = {run_specs, .exact = true,
                                                .refuses_empty_values = true};
    struct argument_list list = {.arguments = calloc(count + 1, sizeof(*list.arguments)),
                                 .wanted = scenario};
    int result = 0;

    *options = (struct run_options){
        .kept = calloc(count + 1, sizeof(*options->kept)),
        .sources = calloc(count + 1, sizeof(*options->sources)),
        .values = calloc(count + 1, sizeof(*options->values)),
    };
    if (!list.arguments || !options->kept || !options->sources || !options->values)
        result = error_no_memory(error);
    if (!result)
        result = options_parse(&syntax, arguments, count, collect_argument, &list, error);
    if (!result)
        result = interpret(options, list.arguments, list.count, error);
    options->scenario_count = list.operands;
    free(list.arguments);
    return result;
}

int run_options_parse(const char *const *arguments, size_t count, struct run_options *options,
                      struct error *error)
{
    return run_options_parse_one(arguments, count, ALL_OPERANDS, options, error);
}

void run_options_release(struct run_options *options)
{
    free(options->kept);
    free(options->sources);
    free(options->values);
    config_patch_release(&options->seed);
}
