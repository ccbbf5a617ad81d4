/* roceswd: the switch. */
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>

#include "control/daemon.h"
#include "dataplane/policy.h"

#define MAX_FILES 64

static const char usage[] =
    "usage: roceswd --config FILE [--config FILE]... [--check]\n"
    "\n"
    "Runs a lossless RoCEv2 switch until SIGTERM or SIGINT. Control it with rocesw.\n"
    "SIGHUP makes it read its files again, as `rocesw reload` does.\n"
    "\n"
    "  -c, --config FILE  the configuration; later files override earlier ones\n"
    "      --check        check the configuration and exit, without opening a device\n"
    "      --reference    print every setting, as Markdown\n"
    "  -V, --version\n"
    "  -h, --help\n";

static void log_line(void *prefix, const char *text)
{
    fprintf(stderr, "roceswd: %s%s\n", (const char *)prefix, text);
}

static int usage_error(const char *cause)
{
    if (cause)
        log_line("", cause);
    fputs("Try `roceswd --help`.\n", stderr);
    return EXIT_USAGE;
}

/* A SIGHUP that comes during the start waits for its end, and one during the stop does nothing. */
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
    if (daemon_run(config, files, count, &log, &error)) {
        log_line("", error.text);
        return EXIT_FAILED;
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"check", no_argument, NULL, 'k'},
        {"reference", no_argument, NULL, 'r'},    {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    const char *files[MAX_FILES];
    bool check_only = false;
    size_t count = 0;

    for (int option; (option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            if (count == MAX_FILES)
                return usage_error("at most 64 files may be given");
            files[count++] = optarg;
            break;
        case 'k':
            check_only = true;
            break;
        case 'r':
            config_print_reference(policy_catalog(), stdout);
            return 0;
        case 'V':
            puts("roceswd " ROCESW_VERSION);
            return 0;
        case 'h':
            fputs(usage, stdout);
            return 0;
        default:
            return usage_error(NULL);
        }
    }
    if (optind < argc)
        return usage_error("a configuration file needs --config before it");
    return count ? run(files, count, check_only) : usage_error("--config FILE is needed");
}
