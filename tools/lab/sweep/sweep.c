#include "tools/lab/sweep/sweep.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/options/options.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/lab/compare/comparison.h"
#include "tools/lab/report/exit_status.h"
#include "tools/lab/report/report.h"
#include "tools/lab/sweep/command_line.h"
#include "tools/lab/sweep/grid.h"
#include "tools/lab/sweep/process_pool.h"

#define FOLDER_NAME_BYTES 100 /* of the part that spells the values */

static const char usage[] =
    "Usage: rocesw-lab sweep RUN-ARGUMENTS [--vary 'SECTION KEY=A,B,C']... [--seeds N] --out DIR\n"
    "\n"
    "Runs every combination of the values, each into a folder of DIR, and compares them in\n"
    "DIR/compare.html, .json and .csv. It takes the arguments of `rocesw-lab run`, and:\n"
    "\n";

enum option_id {
    OPTION_OUT,
    OPTION_SEED,
    OPTION_VARY, /* --help lists the options from here, since `run` has those above */
    OPTION_WITH,
    OPTION_SEEDS,
    OPTION_JOBS,
    OPTION_LIST,
    OPTION_GATHER,
    OPTION_CHECK,
    OPTION_QUIET,
    OPTION_JSON,
    OPTION_HELP,
};

static const struct option_spec option_specs[] = {
    [OPTION_OUT] = {"--out", .value = "DIR"},
    [OPTION_SEED] = {"--seed", .value = "N"},
    [OPTION_VARY] = {"--vary", .value = "'SECTION KEY=A,B,C'",
                     .help = "try each value. Keys in one --vary step together:\n"
                             "  --vary 'priority 3 ecn_min=5KB,1MB ecn_max=200KB,2MB'\n"
                             "Brackets keep a value's own commas, [24,26],[24-31],\n"
                             "and [] is the default"},
    [OPTION_WITH] = {"--with", .value = "'SECTION KEY=A,B,C'",
                     .help = "keys of another section that step with the last --vary"},
    [OPTION_SEEDS] = {"--seeds", .value = "N",
                      .help = "repeat with the seeds 1 to N, or with a list: 3,8,10-12"},
    [OPTION_JOBS] = {"--jobs", .value = "N",
                     .help = "how many run at once; by default, one on each core"},
    [OPTION_LIST] = {"--list", .help = "print each run as a shell command, and run none"},
    [OPTION_GATHER] = {"--gather", .help = "compare the folders that those commands have filled"},
    [OPTION_CHECK] = {"--check", .help = "check every combination, and run none"},
    [OPTION_QUIET] = {"--quiet", .help = "print no progress and no tables"},
    [OPTION_JSON] = {"--json", .help = "print the comparison as JSON"},
    [OPTION_HELP] = {"--help", .letter = 'h'},
    {.name = ""},
};

struct sweep_task {
    json_t *name, *settings, *set_words;
    char folder[FOLDER_NAME_BYTES + 48];
    char *path;
    struct unit_text seed; /* empty without --seeds */
    bool failed;
};

struct lab_sweep {
    const struct sweep_hooks *hooks;
    const char **words; /* for `run`, with room for one task's own after `word_count` */
    size_t word_count;
    struct grid grid;
    const char *out, *seed;
    uint64_t jobs;
    bool list, gather, check, quiet, json, help;

    struct sweep_task *tasks; /* the seeds of a combination follow one another */
    size_t task_count, repeats;
    size_t ended, failures;
};

static int read_jobs(struct lab_sweep *sweep, const char *text, struct error *error)
{
    if (count_parse(text, &sweep->jobs, error))
        return -EINVAL;
    if (!sweep->jobs || sweep->jobs > PROCESS_POOL_MAX_JOBS)
        return error_set(error, EINVAL, "it must be from 1 to %d", PROCESS_POOL_MAX_JOBS);
    return 0;
}

static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct lab_sweep *sweep = context;
    int result = 0;

    switch (argument->id) {
    case OPTION_VARY:
    case OPTION_WITH:
        result = grid_vary(&sweep->grid, argument->value, argument->id == OPTION_WITH, error);
        break;
    case OPTION_SEEDS:
        result = grid_seeds(&sweep->grid, argument->value, error);
        break;
    case OPTION_JOBS:
        result = read_jobs(sweep, argument->value, error);
        break;
    case OPTION_OUT:
        sweep->out = argument->value;
        break;
    case OPTION_SEED:
        sweep->seed = argument->value;
        break;
    case OPTION_OPERAND:
        sweep->words[sweep->word_count++] = argument->value;
        break;
    default:
        sweep->list |= argument->id == OPTION_LIST;
        sweep->gather |= argument->id == OPTION_GATHER;
        sweep->check |= argument->id == OPTION_CHECK;
        sweep->quiet |= argument->id == OPTION_QUIET;
        sweep->json |= argument->id == OPTION_JSON;
        sweep->help |= argument->id == OPTION_HELP;
    }
    if (result)
        error_prefix(error, "%s", argument->spec->name);
    return result;
}

static int read_words(struct lab_sweep *sweep, const char *const *arguments, size_t count,
                      struct error *error)
{
    static const struct option_syntax syntax = {
        option_specs, .exact = true, .refuses_empty_values = true, .passes_unknown = true};

    sweep->words = calloc(count + 2 * GRID_MAX_KEYS + 5, sizeof(*sweep->words));
    if (!sweep->words)
        return error_no_memory(error);

    int result = options_parse(&syntax, arguments, count, take_argument, sweep, error);
    if (result || sweep->help)
        return result;
    if (!sweep->grid.key_count && !sweep->grid.seed_count)
        return error_set(error, EINVAL, "a sweep needs --vary or --seeds; see sweep --help");
    if (sweep->seed && sweep->grid.seed_count)
        return error_set(error, EINVAL, "give --seed or --seeds, not both");
    if (sweep->list + sweep->gather + sweep->check > 1)
        return error_set(error, EINVAL, "give only one of --list, --gather and --check");
    if (sweep->check && !sweep->out)
        sweep->out = ".";
    return sweep->out ? 0 : error_set(error, EINVAL, "a sweep needs --out DIR");
}

/* "03_ecn_max=400KB_seed=2". The number keeps folders in order, and unique if a name is cut. */
static void name_folder(const struct lab_sweep *sweep, struct sweep_task *task, size_t combination)
{
    int digits = (int)strlen(count_text(grid_combinations(&sweep->grid)).text);

    snprintf(task->folder, sizeof(task->folder), "%0*zu_%.*s", digits, combination + 1,
             FOLDER_NAME_BYTES, json_string_value(task->name));
    for (char *at = task->folder; *at; at++) {
        if (!isascii(*at) || (!isalnum(*at) && !strchr("=.,+-%", *at)))
            *at = '_';
    }
    if (*task->seed.text)
        text_append(task->folder, sizeof(task->folder), "_seed=%s", task->seed.text);
}

static int make_tasks(struct lab_sweep *sweep, struct error *error)
{
    const struct grid *grid = &sweep->grid;

    sweep->repeats = max_u64(1, grid->seed_count);

    size_t count = grid_combinations(grid) * sweep->repeats;
    sweep->tasks = calloc(count, sizeof(*sweep->tasks));
    if (!sweep->tasks)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct sweep_task *task = &sweep->tasks[sweep->task_count++];
        size_t combination = i / sweep->repeats;

        task->name = grid_name(grid, combination);
        task->settings = grid_settings(grid, combination);
        task->set_words = grid_set_words(grid, combination);
        if (!task->name || !task->settings || !task->set_words)
            return error_no_memory(error);
        if (grid->seed_count)
            task->seed = count_text(grid->seeds[i % sweep->repeats]);
        name_folder(sweep, task, combination);
        if (asprintf(&task->path, "%s/%s", sweep->out, task->folder) < 0) {
            task->path = NULL;
            return error_no_memory(error);
        }
    }
    return 0;
}

/* Adds the task's arguments to `sweep->words`, and returns their count. */
static size_t complete_words(struct lab_sweep *sweep, const struct sweep_task *task)
{
    const char **next = sweep->words + sweep->word_count;
    json_t *word;
    size_t index;

    json_array_foreach (task->set_words, index, word)
        *next++ = json_string_value(word);
    if (*task->seed.text || sweep->seed) {
        *next++ = "--seed";
        *next++ = sweep->seed ? sweep->seed : task->seed.text;
    }
    *next++ = "--out";
    *next++ = task->path;
    return (size_t)(next - sweep->words);
}

static int check_combination(void *context, size_t combination)
{
    struct lab_sweep *sweep = context;
    size_t count = complete_words(sweep, &sweep->tasks[combination * sweep->repeats]);
    struct error error;

    if (!sweep->hooks->check(sweep->words, count, &error))
        return 0;
    fprintf(stderr, "%s\n", error.text);
    return EXIT_USAGE;
}

static int run_task(void *context, size_t task)
{
    struct lab_sweep *sweep = context;

    return sweep->hooks->run(sweep->words, complete_words(sweep, &sweep->tasks[task]));
}

static void print_child_errors(int status, char *stderr_output)
{
    for (char *line; (line = strsep(&stderr_output, "\n"));) {
        if (*line)
            fprintf(stderr, "    %s\n", line);
    }
    if (WIFSIGNALED(status))
        fprintf(stderr, "    ended by a signal: %s\n", strsignal(WTERMSIG(status)));
}

static bool on_check_done(void *context, size_t combination, int status, char *stderr_output)
{
    struct lab_sweep *sweep = context;

    if (status && !sweep->failures++) {
        fprintf(stderr, "rocesw-lab: nothing was run, since %s is refused:\n",
                json_string_value(sweep->tasks[combination * sweep->repeats].name));
        print_child_errors(status, stderr_output);
    }
    return !status;
}

static bool on_run_done(void *context, size_t index, int status, char *stderr_output)
{
    struct lab_sweep *sweep = context;

    sweep->failures += status != 0;
    sweep->tasks[index].failed = status;
    sweep->ended++;
    if (!sweep->quiet || status || *stderr_output)
        fprintf(stderr, "[%zu/%zu] %s%s\n", sweep->ended, sweep->task_count,
                sweep->tasks[index].folder, status ? " failed" : "");
    print_child_errors(status, stderr_output);
    return true;
}

/* Removes an earlier sweep's results, which could be mistaken for those of a run that fails. */
static int clear_folders(const struct lab_sweep *sweep, struct error *error)
{
    int result = comparison_prepare(sweep->out, error);

    for (size_t i = 0; i < sweep->task_count && !result; i++)
        result = report_prepare(sweep->tasks[i].path, error);
    for (size_t i = 0; i < sweep->task_count && !result; i++)
        result = report_remove(sweep->tasks[i].path, error);
    return result ? result : comparison_remove(sweep->out, error);
}

/* Other runs may have taken hours, so they are pointed out and not removed. */
static void mention_other_runs(const struct lab_sweep *sweep)
{
    DIR *folder = opendir(sweep->out);
    size_t count = 0;

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[sizeof(entry->d_name) + sizeof(SUMMARY_FILE)];

        snprintf(path, sizeof(path), "%s/%s", entry->d_name, SUMMARY_FILE);
        count += entry->d_name[0] != '.' && !faccessat(dirfd(folder), path, F_OK, 0);
    }
    if (folder)
        closedir(folder);
    if (count)
        fprintf(stderr, "rocesw-lab: %s also holds %zu earlier run%s, which this sweep ignores\n",
                sweep->out, count, count == 1 ? "" : "s");
}

static int list_commands(struct lab_sweep *sweep, struct error *error)
{
    int result = 0;

    for (size_t i = 0; i < sweep->task_count && !result; i++)
        result = command_line_check(sweep->words, complete_words(sweep, &sweep->tasks[i]), error);
    if (result)
        return exit_status(result, error, EXIT_USAGE);
    for (size_t i = 0; i < sweep->task_count; i++)
        command_line_print(stdout, sweep->words, complete_words(sweep, &sweep->tasks[i]));
    if (fflush(stdout) || ferror(stdout))
        result = error_set(error, errno, "cannot write the commands: %s", strerror(errno));
    return exit_status(result, error, EXIT_FAILED);
}

/* For a run that this program did not start. One that is another sweep's is left out. */
static bool judge_listed_run(struct lab_sweep *sweep, struct sweep_task *task)
{
    size_t count = complete_words(sweep, task) - 2; /* less --out DIR */
    struct error error;
    int result = command_line_check_run(task->path, sweep->words, count, &error);

    task->failed = exit_status(result, &error, EXIT_FAILED);
    sweep->failures += task->failed;
    return !result || result == -ECANCELED;
}

/* A run that failed is in the comparison if it left results, as one that deadlocks does. */
static void gather(struct lab_sweep *sweep, struct comparison *comparison)
{
    size_t last_combination = SIZE_MAX;

    for (size_t i = 0; i < sweep->task_count; i++) {
        struct sweep_task *task = &sweep->tasks[i];

        if (sweep->gather && !judge_listed_run(sweep, task))
            continue;

        struct compared_run run = {
            .name = json_string_value(task->name),
            .folder = task->folder,
            .settings = task->settings,
            .repeats = i / sweep->repeats == last_combination,
        };
        struct error error;
        int result = comparison_add(comparison, &run, task->path, &error);

        if (!result)
            last_combination = i / sweep->repeats;
        else if (!task->failed)
            sweep->failures += exit_status(result, &error, EXIT_FAILED) != 0;
    }
}

static int compare_runs(struct lab_sweep *sweep, struct error *error)
{
    struct comparison comparison = {calloc(sweep->task_count + 1, sizeof(*comparison.runs)),
                                    .for_plots = true};
    int result = 0;

    if (!comparison.runs)
        return error_no_memory(error);
    gather(sweep, &comparison);
    if (comparison.count)
        result = comparison_write(&comparison, sweep->out, error);
    if (comparison.count && !result && (sweep->json || !sweep->quiet))
        result = comparison_print(&comparison, sweep->json, error);
    comparison_free(&comparison);
    if (!result && sweep->failures)
        return error_set(error, EIO, "%zu of %zu runs failed", sweep->failures, sweep->task_count);
    return result;
}

static int run_sweep(struct lab_sweep *sweep, struct error *error)
{
    struct process_pool checks = {grid_combinations(&sweep->grid), sweep->jobs, check_combination,
                                  on_check_done, sweep};
    int result = make_tasks(sweep, error);

    if (!result && sweep->gather) {
        result = comparison_remove(sweep->out, error);
        return exit_status(result ? result : compare_runs(sweep, error), error, EXIT_FAILED);
    }
    if (!result)
        result = process_pool_run(&checks, error);
    if (!result && sweep->failures)
        return EXIT_USAGE;
    if (!result && sweep->list)
        return list_commands(sweep, error);
    if (!result && !sweep->check)
        result = clear_folders(sweep, error);
    if (result || sweep->check)
        return exit_status(result, error, EXIT_FAILED);

    mention_other_runs(sweep);
    if (!sweep->quiet)
        fprintf(stderr, "%zu run%s, %zu at a time\n", sweep->task_count,
                sweep->task_count == 1 ? "" : "s", (size_t)min_u64(sweep->jobs, sweep->task_count));
    result = process_pool_run(
        &(struct process_pool){sweep->task_count, sweep->jobs, run_task, on_run_done, sweep},
        error);
    /* Removes the empty folders, which would make a later `compare` of all folders fail. */
    for (size_t i = 0; i < sweep->task_count; i++)
        rmdir(sweep->tasks[i].path);
    if (result)
        APPEND(error, ", after %zu of %zu runs", sweep->ended, sweep->task_count);
    return exit_status(result ? result : compare_runs(sweep, error), error, EXIT_FAILED);
}

int sweep_command(const char *const *arguments, size_t count, const struct sweep_hooks *hooks)
{
    struct lab_sweep sweep = {.hooks = hooks, .jobs = process_pool_cores()};
    struct error error;
    int status = exit_status(read_words(&sweep, arguments, count, &error), &error, EXIT_USAGE);

    if (!status && sweep.help) {
        fputs(usage, stdout);
        options_print(stdout, &option_specs[OPTION_VARY], 0);
    } else if (!status) {
        status = run_sweep(&sweep, &error);
    }
    for (size_t i = 0; i < sweep.task_count; i++) {
        json_decref(sweep.tasks[i].name);
        json_decref(sweep.tasks[i].settings);
        json_decref(sweep.tasks[i].set_words);
        free(sweep.tasks[i].path);
    }
    free(sweep.tasks);
    free(sweep.words);
    grid_free(&sweep.grid);
    return status;
}
