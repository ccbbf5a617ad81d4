/* roceswd: the switch. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "control/daemon.h"
#include "dataplane/policy.h"
#include "lib/options/options.h"
#include "lib/stderr_queue.h"

#define MAX_FILES 64

static const char usage[] =
    "usage: roceswd --config FILE [--config FILE]... [--check]\n"
    "\n"
    "Runs a lossless RoCEv2 switch until SIGTERM or SIGINT. Control it with rocesw.\n"
    "SIGHUP makes it read its files again, as `rocesw reload` does.\n"
    "\n";

enum option_id {
    OPTION_CONFIG,
    OPTION_CHECK,
    OPTION_REFERENCE,
    OPTION_VERSION,
    OPTION_HELP,
};

static const struct option_spec option_specs[] = {
    [OPTION_CONFIG] = {"--config", 'c', "FILE",
                       .help = "the configuration; later files override earlier ones"},
    [OPTION_CHECK] = {"--check",
                      .help = "check the configuration and exit, without opening a device"},
    [OPTION_REFERENCE] = {"--reference", .help = "print every setting, as Markdown"},
    [OPTION_VERSION] = {"--version", .letter = 'V'},
    [OPTION_HELP] = {"--help", .letter = 'h'},
    {.name = ""},
};

struct daemon_options {
    const char *files[MAX_FILES];
    size_t file_count;
    bool check_only;
    bool has_operand;
};

static void log_line(void *prefix, const char *text)
{
    char line[sizeof(struct error) + sizeof("roceswd: warning: \n")];
    int length = snprintf(line, sizeof(line), "roceswd: %s%s\n", (const char *)prefix, text);

    stderr_queue_write(line, min_u64((size_t)length, sizeof(line) - 1));
}

static int usage_error(const char *cause)
{
    log_line("", cause);
    fputs("Try `roceswd --help`.\n", stderr);
    return EXIT_USAGE;
}

/* A SIGHUP during start-up stays pending until the switch runs. One during shutdown is ignored. */
static void block_sighup(void)
{
    sigset_t hangup;

    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    signal(SIGHUP, SIG_IGN);
    sigprocmask(SIG_BLOCK, &hangup, NULL);
}

static int run(const char *const *files, size_t count, bool check_only)
{
    const struct notifier log = {log_line, ""}, warnings = {log_line, "warning: "};
    struct config *config = NULL;
    struct error error;

    if (!check_only)
        block_sighup();
    if (config_load(files, count, policy_catalog(), &config, &error) ||
        daemon_check(config, &warnings, &error)) {
        fprintf(stderr, "%s\n", error.text); /* starts with FILE:LINE, as editors expect */
        config_free(config);
        return EXIT_USAGE;
    }
    if (check_only) {
        config_free(config);
        return 0;
    }
    signal(SIGPIPE, SIG_IGN); /* a log reader that has gone must not stop the switch */
    signal(SIGXFSZ, SIG_IGN); /* nor may a log that has reached the limit on a file's size */

    int result = stderr_queue_start("roceswd", &error);
    if (result)
        config_free(config);
    else
        result = daemon_run(config, files, count, &log, &error);
    if (result)
        log_line("", error.text);
    stderr_queue_flush();
    return result ? EXIT_FAILED : 0;
}

/* Returns 1 after an option that only prints, which ends the program. */
static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct daemon_options *options = context;

    switch (argument->id) {
    case OPTION_CONFIG:
        if (options->file_count == MAX_FILES)
            return error_set(error, EINVAL, "at most %d files may be given", MAX_FILES);
        options->files[options->file_count++] = argument->value;
        return 0;
    case OPTION_CHECK:
        options->check_only = true;
        return 0;
    case OPTION_REFERENCE:
        config_print_reference(policy_catalog(), stdout);
        return 1;
    case OPTION_VERSION:
        puts("roceswd " ROCESW_VERSION);
        return 1;
    case OPTION_HELP:
        fputs(usage, stdout);
        options_print(stdout, option_specs, 0);
        return 1;
    default:
        options->has_operand = true;
        return 0;
    }
}

int main(int argc, char **argv)
{
    static const struct option_syntax syntax = {.specs = option_specs};
    struct daemon_options options = {0};
    struct error error;
    int result = options_parse(&syntax, (const char *const *)argv + 1, argc ? (size_t)argc - 1 : 0,
                               take_argument, &options, &error);

    if (result)
        return result < 0 ? usage_error(error.text) : 0;
    if (options.has_operand)
        return usage_error("a configuration file needs --config before it");
    if (!options.file_count)
        return usage_error("--config FILE is needed");
    return run(options.files, options.file_count, options.check_only);
}
