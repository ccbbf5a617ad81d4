/* A pool that runs numbered tasks in child processes. No child outlives the caller. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

#define PROCESS_POOL_MAX_JOBS 512

struct process_pool {
    size_t task_count;
    size_t jobs;
    /* In the child, whose standard output is discarded. Returns its exit status. */
    int (*work)(void *context, size_t task);
    /* In the parent, with waitpid's status and the child's standard error. False starts no more. */
    bool (*done)(void *context, size_t task, int status, char *stderr_output);
    void *context;
};

/* The CPUs that this process may use. */
size_t process_pool_cores(void);

/* SIGINT, SIGTERM or SIGHUP kills the children, and gives -EINTR once they are gone. */
int process_pool_run(const struct process_pool *pool, struct error *error);
