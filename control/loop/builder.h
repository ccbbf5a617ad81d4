/*
 * Builds FIBs away from the control thread, one at a time and in the order of asking. Whatever
 * replaces the FIB or the kernel's routes of a running roceswd is a build, so a build may read both
 * from its `begin` to its `end`. For the control thread.
 */
#pragma once

#include <sys/queue.h>

#include "control/loop/loop.h"

/* Its owner keeps it until `end` is called or the loop stops. The builder's job stops first. */
struct build {
    /* Takes the inputs, when its turn has come. Returns whether `run` is worth a thread. */
    bool (*begin)(void *context);
    /* Maybe on another thread. */
    void (*run)(void *context);
    /* Publishes the result. It may submit the build again, or free it. */
    void (*end)(void *context, tick_t now);
    void *context;
    STAILQ_ENTRY(build) link;
};

/* A build that needs no thread and has none before it has ended when this returns. */
void builder_submit(struct control_loop *loop, struct build *build, tick_t now);
