/* One grammar for the program's arguments and for each line of the shell. */
#pragma once

#include <stdbool.h>

#include "lib/api/ipc.h"
#include "lib/error.h"

#define SOCKET_FOLDER "/run/rocesw"
#define MAX_SOCKETS 256
#define DEFAULT_TIMEOUT_S 30

/* It ends with a null `name`. */
extern const struct cli_option {
    const char *name;
    char letter;
    const char *value; /* what it takes, or null */
    const char *help;
} cli_options[];

struct client_options {
    const char *socket;               /* the last of `sockets`, or null */
    const char *sockets[MAX_SOCKETS]; /* for `tune` */
    size_t socket_count;
    uint64_t timeout_ms;
    bool json;
    bool all;
    bool stop_on_error;
    bool help;
    bool version;
};

/* These point into the arguments. */
struct invocation {
    struct client_options options;
    size_t count;
    const char *words[IPC_MAX_WORDS];
};

/*
 * Parts options, which may stand anywhere, from the command's words. Options that are not given
 * keep their value in `invocation`. Fails with -EINVAL.
 */
int options_parse(const char *const *arguments, size_t count, struct invocation *invocation,
                  struct error *error);
