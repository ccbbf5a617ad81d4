/* The agent's uprobes, and the BPF ring buffer by which they report. Closing detaches them all. */
#pragma once

#include "lib/error.h"
#include "tools/agent/verbs_event.h"

#define MAX_LIBRARIES 16

/* The caller sets `take` and `context`, and zeroes the rest. */
struct uprobes {
    void (*take)(void *context, const struct verbs_event *event);
    void *context;
    struct bpf_object *object;
    struct ring_buffer *ring;
    struct bpf_link *links[2 + 2 * MAX_LIBRARIES];
    unsigned link_count;
};

/* Watches every process that uses one of these copies of libibverbs. Close after a failure too. */
int uprobes_open(struct uprobes *uprobes, const char *const *libraries, unsigned count,
                 struct error *error);
void uprobes_close(struct uprobes *uprobes);

/* Passes pending events to `take`. Waits for the first until the timeout or a signal. */
int uprobes_poll(struct uprobes *uprobes, int timeout_ms, struct error *error);

/* How many calls the probes could not report. */
uint64_t uprobes_lost(const struct uprobes *uprobes);
