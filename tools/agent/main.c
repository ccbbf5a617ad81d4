/* rocesw-agent: tells switches of a host's QPs as they connect. */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/forecast/agent_socket.h"
#include "lib/options/options.h"
#include "tools/agent/qp_table.h"
#include "tools/agent/uprobes.h"

#define RESEND_STEP_MS 100

static const char usage[] =
    "usage: rocesw-agent [--switches LIST] [--key-file FILE] [--library FILE]... [--quiet]\n"
    "\n"
    "Tells rocesw switches of each RoCEv2 QP that connects on this host, until SIGTERM or SIGINT.\n"
    "It needs root, and no change to applications.\n"
    "\n";

enum option_id {
    OPTION_SWITCHES,
    OPTION_KEY_FILE,
    OPTION_LIBRARY,
    OPTION_QUIET,
    OPTION_VERSION,
    OPTION_HELP,
};

static const struct option_spec option_specs[] = {
    [OPTION_SWITCHES] = {"--switches", 's', "LIST",
                         .help = "such as 10.0.1.1,10.0.2.1:4792; by default $ROCESW_SWITCHES"},
    [OPTION_KEY_FILE] = {"--key-file", 'k', "FILE",
                         .help = "the switches' key; by default $ROCESW_KEY_FILE"},
    [OPTION_LIBRARY] = {"--library", 'l', "FILE",
                        .help = "a libibverbs to watch, in place of the system's"},
    [OPTION_QUIET] = {"--quiet", 'q', .help = "do not print a line for each QP"},
    [OPTION_VERSION] = {"--version", .letter = 'V'},
    [OPTION_HELP] = {"--help", .letter = 'h'},
    {.name = ""},
};

struct agent_options {
    const char *switches;
    const char *key_file;
    char libraries[MAX_LIBRARIES][PATH_MAX];
    const char *paths[MAX_LIBRARIES]; /* each points into `libraries` */
    unsigned library_count;
    bool quiet;
    bool has_operand;
};

static volatile sig_atomic_t stopping;

static void on_signal(int number)
{
    stopping = number;
}

static int fail(int status, const struct error *error)
{
    fprintf(stderr, "rocesw-agent: %s\n", error->text);
    return status;
}

static int add_library(struct agent_options *options, const char *path, struct error *error)
{
    if (options->library_count == MAX_LIBRARIES)
        return error_set(error, EINVAL, "at most %d libraries may be given", MAX_LIBRARIES);

    const char *real = realpath(path, options->libraries[options->library_count]);
    if (!real)
        return error_set(error, EINVAL, "%s: %s", path, strerror(errno));
    for (unsigned i = 0; i < options->library_count; i++)
        if (!strcmp(options->paths[i], real))
            return 0;
    options->paths[options->library_count++] = real;
    return 0;
}

/* Adds the libibverbs that the dynamic linker gives to applications. */
static int add_system_library(struct agent_options *options, struct error *error)
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY);
    struct link_map *map;

    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
        return error_set(error, ENOENT, "%s; name one with --library", dlerror());
    return add_library(options, map->l_name, error);
}

/* The announcement must beat the QP's first frame, so the agent preempts the application. */
static void raise_priority(void)
{
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}))
        fprintf(stderr,
                "rocesw-agent: warning: no real-time priority (%s), so on a busy host a QP's "
                "first frames may come before word of it\n",
                strerror(errno));
}

static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static int watch(struct uprobes *uprobes, struct agent_qp_table *table, struct error *error)
{
    uint64_t due_ms = 0, lost = 0;
    const int questions = agent_socket_listen();
    int result = 0;

    if (questions < 0)
        fprintf(stderr,
                "rocesw-agent: warning: NCCL's plug-in cannot ask this agent for addresses: %s\n",
                strerror(errno));
    while (!result && !stopping) {
        if (now_ms() >= due_ms) {
            uint64_t lost_now = table->turn ? lost : uprobes_lost(uprobes);

            if (lost_now != lost)
                fprintf(stderr, "rocesw-agent: warning: %" PRIu64 " calls were missed\n",
                        lost_now - lost);
            lost = lost_now;
            agent_qp_table_resend(table);
            agent_socket_serve(questions, agent_qp_table_address, table);
            due_ms = now_ms() + RESEND_STEP_MS;
        }
        result = uprobes_poll(uprobes, (int)sub_floor(due_ms, now_ms()), error);
        fflush(stdout);
    }
    return result;
}

static int run(struct agent_options *options)
{
    static struct agent_qp_table table;
    struct uprobes uprobes = {.take = agent_qp_table_update, .context = &table};
    struct error error;

    table.quiet = options->quiet;
    if (rocesw_client_open(&table.client, options->switches, options->key_file, error.text,
                           sizeof(error.text)))
        return fail(EXIT_USAGE, &error);
    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    signal(SIGPIPE, SIG_IGN);

    int result = options->library_count ? 0 : add_system_library(options, &error);
    if (!result)
        result = uprobes_open(&uprobes, options->paths, options->library_count, &error);
    if (!result) {
        raise_priority();
        for (unsigned i = 0; i < options->library_count; i++)
            fprintf(stderr, "rocesw-agent: watching %s\n", options->paths[i]);
        result = watch(&uprobes, &table, &error);
    }
    uprobes_close(&uprobes);
    rocesw_client_close(table.client);
    return result ? fail(EXIT_FAILED, &error) : 0;
}

/* Returns 1 after an option that only prints, which ends the program. */
static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct agent_options *options = context;

    switch (argument->id) {
    case OPTION_SWITCHES:
        if (options->switches)
            return error_set(error, EINVAL, "give all the switches in one list");
        options->switches = argument->value;
        return 0;
    case OPTION_KEY_FILE:
        options->key_file = argument->value;
        return 0;
    case OPTION_LIBRARY:
        return add_library(options, argument->value, error);
    case OPTION_QUIET:
        options->quiet = true;
        return 0;
    case OPTION_VERSION:
        puts("rocesw-agent " ROCESW_VERSION);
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
    static struct agent_options options;
    struct error error;
    int result = options_parse(&syntax, (const char *const *)argv + 1, argc ? (size_t)argc - 1 : 0,
                               take_argument, &options, &error);

    if (result)
        return result < 0 ? fail(EXIT_USAGE, &error) : 0;
    if (options.has_operand)
        return fail(EXIT_USAGE, &(struct error){"it takes only options; --help lists them"});
    return run(&options);
}
