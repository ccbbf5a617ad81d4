#include "tools/cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "lib/text.h"
#include "lib/units.h"

#define TEXT_OF(number) #number
#define SECONDS(macro) TEXT_OF(macro) "s"

const struct cli_option cli_options[] = {
    {"socket", 's', "PATH",
     "the switch's; by default $ROCESW_SOCKET, or the only one in " SOCKET_FOLDER},
    {"json", 'j', NULL, "print JSON, in bytes, nanoseconds and packets"},
    {"all", 'a', NULL, "print every column, idle rows, and in help every key"},
    {"timeout", 't', "TIME", "give up after so long a silence (" SECONDS(DEFAULT_TIMEOUT_S) ")"},
    {"stop-on-error", 'e', NULL, "end a pipe or file of commands at the first that fails"},
    {"help", 'h', NULL, "print this help"},
    {"version", 'V', NULL, "print the version"},
    {0},
};

struct grammar {
    char letters[2 * ARRAY_SIZE(cli_options) + 2];
    struct option names[ARRAY_SIZE(cli_options)];
};

static struct grammar getopt_grammar(void)
{
    /* The leading '-' returns words in their place, as option 1; the ':' silences getopt. */
    struct grammar grammar = {.letters = "-:"};

    for (const struct cli_option *option = cli_options; option->name; option++) {
        grammar.names[option - cli_options] = (struct option){
            option->name, option->value ? required_argument : no_argument, NULL, option->letter};
        text_append(grammar.letters, sizeof(grammar.letters), "%c%s", option->letter,
                    option->value ? ":" : "");
    }
    return grammar;
}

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

static int take_option(int option, const char *argument, struct client_options *options,
                       struct error *error)
{
    switch (option) {
    case 's':
        if (options->socket_count == MAX_SOCKETS)
            return error_set(error, EINVAL, "--socket may be given at most %d times", MAX_SOCKETS);
        options->socket = options->sockets[options->socket_count++] = optarg;
        return *optarg ? 0 : error_set(error, EINVAL, "--socket needs a path");
    case 't':
        return parse_timeout(optarg, &options->timeout_ms, error);
    case 'j':
        options->json = true;
        return 0;
    case 'a':
        options->all = true;
        return 0;
    case 'e':
        options->stop_on_error = true;
        return 0;
    case 'h':
        options->help = true;
        return 0;
    case 'V':
        options->version = true;
        return 0;
    case ':':
        return error_set(error, EINVAL, "%.60s needs a value", argument);
    default:
        return error_set(error, EINVAL, "unknown option '%.60s'; --help lists them", argument);
    }
}

int options_parse(const char *const *arguments, size_t count, struct invocation *invocation,
                  struct error *error)
{
    const char *vector[IPC_MAX_WORDS + 2] = {"rocesw"};

    if (count > IPC_MAX_WORDS)
        return error_set(error, EINVAL, "a command has at most %d words", IPC_MAX_WORDS);
    memcpy(vector + 1, arguments, count * sizeof(*arguments));
    invocation->count = 0;

    const struct grammar grammar = getopt_grammar();
    bool has_socket = false;
    optind = 0; /* makes getopt start afresh */
    for (;;) {
        const char *argument = vector[optind ? optind : 1];
        int option = getopt_long((int)count + 1, (char *const *)vector, grammar.letters,
                                 grammar.names, NULL);

        if (option < 0)
            break;
        if (option == 's' && !has_socket) /* a line's sockets replace the shell's */
            invocation->options.socket_count = 0;
        has_socket |= option == 's';
        if (option == 1)
            invocation->words[invocation->count++] = optarg;
        else if (take_option(option, argument, &invocation->options, error))
            return -EINVAL;
    }
    while (vector[optind]) /* what follows "--" */
        invocation->words[invocation->count++] = vector[optind++];
    return 0;
}
