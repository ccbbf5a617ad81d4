#include "tools/lab/tune/arguments.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/options/options.h"
#include "tools/lab/sweep/process_pool.h"

#define AT(field) offsetof(struct tune_arguments, field)

/* clang-format off */
static const struct setting job_table[] = {
    {"jobs", SETTING_COUNT, AT(jobs), "auto", "1", "512", .flags = SETTING_TAKES_AUTO,
     .help = "Trials at once, where they are independent; auto is one for each core"},
    {"fresh_runs", SETTING_COUNT, AT(fresh_runs), "auto", "1", "32", .flags = SETTING_TAKES_AUTO,
     .help = "The result is measured on so many seeds that no trial had; auto is 4 to 12, as its noise needs"},
    {"fresh_seed", SETTING_COUNT, AT(fresh_seed), "auto", "0", "4294967295", .flags = SETTING_TAKES_AUTO,
     .help = "The first of those; auto follows from --seed"},
    {0},
};
/* clang-format on */

static void print_flag(void *context, const struct setting *setting)
{
    struct setting_text takes;

    (void)context;
    setting_describe(setting, &takes);
    printf("  %-21s%s\n%23s%s%s%s\n", option_for_setting("", setting).name, setting->help, "",
           takes.text, setting->fallback ? "; by default " : "",
           setting->fallback ? setting->fallback : "");
}

void print_tune_help(void)
{
    puts("Usage: rocesw-lab tune (SCENARIO.ini... | --topology FILE --flows FILE) [OPTION]... "
         "--out DIR\n"
         "\n"
         "Searches for better ECN and PFC watermarks than the scenario's, with a whole run for "
         "each\n"
         "trial. With several scenarios it finds one setting for all of them. Writes best.ini,\n"
         "sonic.json, summary.json, history.csv and history.svg.\n"
         "It takes the options of `run`, and these, each with a value:\n");
    tune_options_visit(OPTIONS_OF_LAB, print_flag, NULL);
    for (const struct setting *setting = job_table; setting->key; setting++)
        print_flag(NULL, setting);
}

/* Sorts the arguments into those of job_table, those of the tuner and those of `run`. */
struct argument_splitter {
    struct tune_arguments *parsed;
    json_t *tuner_words; /* KEY=VALUE */
    const char **run_words;
    size_t run_count;
};

static void add_option(void *list, const struct setting *setting)
{
    option_list_add(list, option_for_setting("", setting));
}

static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct argument_splitter *splitter = context;
    const struct option_spec *spec = argument->spec;

    if (!spec) {
        splitter->run_words[splitter->run_count++] = argument->value;
    } else if (setting_find(job_table, spec->setting->key)) {
        if (setting_parse(spec->setting, argument->value, splitter->parsed, error)) {
            error_prefix(error, "%s", spec->name);
            return -EINVAL;
        }
    } else if (json_array_append_new(splitter->tuner_words,
                                     json_sprintf("%s=%s", spec->setting->key, argument->value))) {
        return error_set(error, EINVAL, "%s: cannot read its value", spec->name);
    }
    return 0;
}

static int split_arguments(struct argument_splitter *splitter, const char *const *arguments,
                           size_t count, struct error *error)
{
    struct option_list list = {0};

    for (const struct setting *setting = job_table; setting->key; setting++)
        add_option(&list, setting);
    tune_options_visit(OPTIONS_OF_LAB, add_option, &list);

    const struct option_syntax syntax = {list.specs, .exact = true, .refuses_empty_values = true,
                                         .passes_unknown = true};
    int result = list.failed
                     ? error_no_memory(error)
                     : options_parse(&syntax, arguments, count, take_argument, splitter, error);
    free(list.specs);
    return result;
}

int tune_arguments_parse(const char *const *words, size_t count, struct tune_arguments *arguments,
                         struct error *error)
{
    arguments->words = calloc(2 * count + 1, sizeof(*arguments->words));
    if (!arguments->words)
        return error_no_memory(error);

    struct argument_splitter splitter = {arguments, json_array(), .run_words = arguments->words};
    const char **tuner_words = arguments->words + count;
    size_t scenarios = 1;

    settings_reset(job_table, arguments, error);

    int result = split_arguments(&splitter, words, count, error);
    for (size_t i = 0; i < scenarios && !result; i++) {
        result = run_options_parse_one(splitter.run_words, splitter.run_count, i,
                                       &arguments->runs[i], error);
        scenarios = max_u64(arguments->runs[0].scenario_count, 1);
        if (!result && scenarios > TUNE_MAX_WORKLOADS)
            result = error_set(error, EINVAL, "one setting is tuned for at most %d scenarios",
                               TUNE_MAX_WORKLOADS);
    }

    size_t tuner_count = json_array_size(splitter.tuner_words);
    for (size_t i = 0; i < tuner_count; i++)
        tuner_words[i] = json_string_value(json_array_get(splitter.tuner_words, i));
    if (!result)
        result = tune_options_parse(tuner_words, tuner_count, OPTIONS_OF_LAB, (unsigned)scenarios,
                                    &arguments->options, error);
    if (arguments->jobs == SETTING_AUTO)
        arguments->jobs = process_pool_cores();
    json_decref(splitter.tuner_words);
    return result;
}

void tune_arguments_release(struct tune_arguments *arguments)
{
    for (size_t i = 0; i < TUNE_MAX_WORKLOADS; i++)
        run_options_release(&arguments->runs[i]);
    free(arguments->words);
}
