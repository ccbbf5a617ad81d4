/*
 * Finds signs of misconfigured hosts in the counters, and logs each once. A warning stays active
 * until the counters are cleared. The control loop owns the state. For the control thread, which
 * passes in the time.
 */
#pragma once

#include "control/loop/loop.h"
#include "dataplane/switch.h"

enum host_warning {
    HOST_WARNING_LOSSY_ROCE,
    HOST_WARNING_NO_ECT,
    HOST_WARNING_NO_CNPS,
    HOST_WARNING_XOFF_IGNORED,
    HOST_WARNING_BRIDGED_LOOP, /* of a whole port, and kept with its priority 0 */
    HOST_WARNING_KINDS,
};

/* One priority of one port. */
struct host_warning_state {
    uint8_t active;         /* a bit for each enum host_warning */
    uint8_t paused_polls;   /* in a row, with no XON between them */
    uint8_t marked_polls;   /* since the queue had marked enough frames to expect a CNP */
    bool was_broken;        /* our pause lapsed, or ended with its link, since the last XON */
    uint64_t unbroken_from; /* `frames` when our pause last began, or was not in force */
    /* As at the last poll. */
    uint32_t up_generation; /* 0 if the link's return would find the headroom empty */
    uint64_t lapses;
    uint64_t xoffs;
    uint64_t xons;
    uint64_t frames;
    uint64_t dropped;
};

struct host_warnings {
    const struct sw *sw;
    struct notifier notifier;
    struct host_warning_state (*states)[PRIORITIES]; /* by port */
    uint32_t clears;
    uint32_t generation; /* of the tables at the last poll */
    tick_t due;
};

int host_warnings_init(struct host_warnings *host_warnings, const struct sw *sw,
                       const struct notifier *notifier, struct error *error);
void host_warnings_release(struct host_warnings *host_warnings);

/* Returns when to call it next. Calling it sooner does no harm. */
tick_t host_warnings_poll(struct host_warnings *host_warnings, tick_t now);

/* A bit for each active enum host_warning. */
uint8_t host_warnings_active(const struct host_warnings *host_warnings, unsigned port,
                             unsigned priority);

struct host_warning_label {
    const char *name;
    const char *text;
};

extern const struct host_warning_label host_warning_labels[HOST_WARNING_KINDS];

/* The label's text, with any other cause that is possible on this port. */
const char *host_warning_text(const struct sw *sw, unsigned port, enum host_warning warning);

/* The warnings that a control loop keeps. */
struct host_warnings *host_warnings_of(const struct control_loop *loop);
