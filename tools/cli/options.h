/* The options of rocesw, which are the same in its arguments and in each line of its shell. */
#pragma once

#include <stdbool.h>

#include "lib/api/ipc.h"
#include "lib/error.h"
#include "lib/options/options.h"

#define SOCKET_FOLDER "/run/rocesw"
#define MAX_SOCKETS 256
#define DEFAULT_TIMEOUT_S 30

extern const struct option_spec cli_options[];

struct client_options {
    const char *socket; /* the last of `sockets`, or null */
    const char *sockets[MAX_SOCKETS];
    size_t socket_count;
    bool is_fabric; /* there are several, or they are a folder's; set as a command runs */
    uint64_t timeout_ms;
    bool json;
    bool all;
    bool stop_on_error;
    bool help;
    bool version;
};

/* One command line: its options and the command's words. They point into the arguments. */
struct invocation {
    struct client_options options;
    size_t count;
    const char *words[IPC_MAX_WORDS];
};

/*
 * Separates options, which may stand anywhere, from the command's words. Options that are not given
 * keep their value in `invocation`. Fails with -EINVAL.
 */
int invocation_parse(const char *const *arguments, size_t count, struct invocation *invocation,
                     struct error *error);
