/* rocesw-lab: whole fabrics of the switch's own code, in virtual time. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "lib/text.h"
#include "tools/lab/compare/compare.h"
#include "tools/lab/options.h"
#include "tools/lab/progress.h"
#include "tools/lab/report/report.h"
#include "tools/lab/scenario.h"
#include "tools/lab/sweep/sweep.h"
#include "tools/lab/tune/command.h"

#define EVENTS_PER_STEP 50000 /* between checks of signals and the progress bar */

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

/* The first signal ends the run with its results so far; the second ends the program. */
static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = SA_RESETHAND | SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void say(void *progress, const char *text)
{
    if (progress)
        progress_hide(progress);
    fprintf(stderr, "rocesw-lab: %s\n", text);
}

static int advance(struct lab *lab, struct progress_bar *progress, struct error *error)
{
    int result = 0;

    while (!result && !lab_is_over(lab) && !interrupted) {
        result = lab_advance(lab, TICK_NEVER, EVENTS_PER_STEP, error);
        progress_show(progress, lab_progress(lab), lab_now(lab));
    }
    progress_hide(progress);
    return result;
}

static int publish(struct lab *lab, const struct run_options *options, struct error *error)
{
    struct results results;
    int result = lab_finish(lab, &results, error);

    results.title = options->title;
    results.arguments = options->kept;
    results.argument_count = options->kept_count;
    if (!result)
        result = report_write(&results, options->out, error);
    if (!result && (options->json || !options->quiet))
        result = report_print(&results, options->json, error);
    if (result || results.outcome == OUTCOME_FINISHED || results.outcome == OUTCOME_TIME_LIMIT)
        return result;
    return error_set(error, EIO, "%s",
                     results.diagnosis ? results.diagnosis
                                       : "interrupted; the results so far are written");
}

static int execute(const struct run_options *options, struct error *error)
{
    struct lab_request request = options->request;
    struct progress_bar progress = {0};
    struct lab *lab = NULL;

    request.notifier = (struct notifier){say, &progress};

    int result = lab_open(&request, &lab, error);
    if (result)
        return result == -ENOMEM ? EXIT_FAILED : EXIT_USAGE;
    if (!options->check) {
        catch_signals();
        progress_start(&progress, !options->quiet);
        result = report_prepare(options->out, error) || lab_capture(lab, options->out, error) ||
                 advance(lab, &progress, error) || publish(lab, options, error);
    }
    lab_close(lab);
    return result ? EXIT_FAILED : 0;
}

static int run_command(const char *const *arguments, size_t count)
{
    struct run_options options;
    struct error error;
    int status = run_options_parse(arguments, count, &options, &error) ? EXIT_USAGE : 0;

    if (!status && options.help)
        print_help(stdout);
    else if (!status)
        status = execute(&options, &error);
    if (status)
        say(NULL, error.text);
    run_options_release(&options);
    return status;
}

static int check_run(const char *const *arguments, size_t count, struct error *error)
{
    struct run_options options;
    struct lab *lab = NULL;
    int result = run_options_parse(arguments, count, &options, error);

    if (!result)
        result = lab_open(&options.request, &lab, error);
    lab_close(lab);
    run_options_release(&options);
    return result;
}

static int unknown_command(const char *word)
{
    static const char *const commands[] = {"run", "tune", "sweep", "compare", "reference"};
    struct nearest_word nearest = {.word = word};
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        nearest_offer(&nearest, commands[i]);
    error_set(&error, EINVAL, "unknown command '%.60s'", word);
    if (!nearest_suggest(&nearest, &error))
        APPEND(&error, "; --help lists them");
    say(NULL, error.text);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    static const struct sweep_hooks hooks = {check_run, run_command};

    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }

    const char *command = argv[1];
    const char *const *arguments = (const char *const *)argv + 2;
    size_t count = (size_t)argc - 2;
    if (!strcmp(command, "run"))
        return run_command(arguments, count);
    if (!strcmp(command, "tune"))
        return tune_command(arguments, count);
    if (!strcmp(command, "sweep"))
        return sweep_command(arguments, count, &hooks);
    if (!strcmp(command, "compare"))
        return compare_command(arguments, count);
    if (!strcmp(command, "reference"))
        scenario_print_reference(stdout);
    else if (!strcmp(command, "--help") || !strcmp(command, "-h") || !strcmp(command, "help"))
        print_help(stdout);
    else if (!strcmp(command, "--version") || !strcmp(command, "-V"))
        puts("rocesw-lab " ROCESW_VERSION);
    else
        return unknown_command(command);
    return 0;
}
