/*
 * The network namespace of the taps. Only short-lived helper threads enter it. The slow path owns
 * the struct. For the control thread.
 */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

#define NETNS_SYSCTLS 8

struct netns {
    int fd;
    char path[128]; /* empty for a private one */
    bool made;      /* by this switch, which removes it on exit */
    struct {
        bool changed;
        uint64_t value;
    } undo[NETNS_SYSCTLS];
};

/*
 * Opens the namespace that `ip netns` knows as `name`, making it if need be, or makes a private one
 * if `name` is null, and sets its kernel up as a router. After a failure there is nothing to close.
 */
int netns_open(struct netns *netns, const char *name, struct error *error);
void netns_close(struct netns *netns);

/* Calls `work` on a thread in the namespace. Returns its result, or a negative errno. */
int netns_run(const struct netns *netns, int (*work)(void *argument), void *argument);
