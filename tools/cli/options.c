#include "tools/cli/options.h"

#include <errno.h>

#include "lib/units.h"

#define TEXT_OF(number) #number
#define SECONDS(macro) TEXT_OF(macro) "s"

enum option_id {
    OPTION_SOCKET,
    OPTION_JSON,
    OPTION_ALL,
    OPTION_TIMEOUT,
    OPTION_STOP_ON_ERROR,
    OPTION_HELP,
    OPTION_VERSION,
};

const struct option_spec cli_options[] = {
    [OPTION_SOCKET] = {"--socket", 's', "PATH",
                       .help = "a switch's, or a folder of them; repeatable. By default "
                               "$ROCESW_SOCKET, or the only one in " SOCKET_FOLDER},
    [OPTION_JSON] = {"--json", 'j', .help = "print JSON, in bytes, nanoseconds and packets"},
    [OPTION_ALL] = {"--all", 'a', .help = "print every column, idle rows, and in help every key"},
    [OPTION_TIMEOUT] = {"--timeout", 't', "TIME",
                        .help = "give up after so long a silence (" SECONDS(DEFAULT_TIMEOUT_S) ")"},
    [OPTION_STOP_ON_ERROR] = {"--stop-on-error", 'e',
                              .help = "end a pipe or file of commands at the first that fails"},
    [OPTION_HELP] = {"--help", 'h', .help = "print this help"},
    [OPTION_VERSION] = {"--version", 'V', .help = "print the version"},
    {.name = ""},
};

struct invocation_parser {
    struct invocation *invocation;
    bool has_socket;
};

/* A time, or a bare number of seconds. */
static int parse_timeout(const char *text, uint64_t *timeout_ms, struct error *error)
{
    const double day_ms = 86400e3;
    double ms = 0, seconds;
    tick_t ticks;

    if (!time_parse(text, &ticks, error))
        ms = (double)ticks / TICKS_PER_MS;
    else if (!ratio_parse(text, &seconds, error))
        ms = seconds * 1000;
    if (ms < 1 || ms > day_ms)
        return error_set(error, EINVAL,
                         "--timeout takes a time from 1ms to a day, such as 5s, not '%.60s'", text);
    *timeout_ms = (uint64_t)ms;
    return 0;
}

static int add_socket(struct invocation_parser *parser, const char *path, struct error *error)
{
    struct client_options *options = &parser->invocation->options;

    if (!parser->has_socket) /* a line's sockets replace the shell's */
        options->socket_count = 0;
    parser->has_socket = true;
    if (options->socket_count == MAX_SOCKETS)
        return error_set(error, EINVAL, "--socket may be given at most %d times", MAX_SOCKETS);
    options->socket = options->sockets[options->socket_count++] = path;
    return *path ? 0 : error_set(error, EINVAL, "--socket needs a path");
}

static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct invocation_parser *parser = context;
    struct invocation *invocation = parser->invocation;
    struct client_options *options = &invocation->options;

    switch (argument->id) {
    case OPTION_SOCKET:
        return add_socket(parser, argument->value, error);
    case OPTION_TIMEOUT:
        return parse_timeout(argument->value, &options->timeout_ms, error);
    case OPTION_JSON:
        options->json = true;
        return 0;
    case OPTION_ALL:
        options->all = true;
        return 0;
    case OPTION_STOP_ON_ERROR:
        options->stop_on_error = true;
        return 0;
    case OPTION_HELP:
        options->help = true;
        return 0;
    case OPTION_VERSION:
        options->version = true;
        return 0;
    default:
        invocation->words[invocation->count++] = argument->value;
        return 0;
    }
}

int invocation_parse(const char *const *arguments, size_t count, struct invocation *invocation,
                     struct error *error)
{
    static const struct option_syntax syntax = {.specs = cli_options};

    if (count > IPC_MAX_WORDS)
        return error_set(error, EINVAL, "a command has at most %d words", IPC_MAX_WORDS);
    invocation->count = 0;
    return options_parse(&syntax, arguments, count, take_argument,
                         &(struct invocation_parser){.invocation = invocation}, error);
}
