/*
 * The event log: a ring of fixed size that clients read by cursor, so the switch keeps no state for
 * a client. The control loop owns it. For the control thread, which passes in the time.
 */
#pragma once

#include <jansson.h>

#include "control/loop/loop.h"
#include "dataplane/switch.h"
#include "lib/api/events.h"

#define EVENT_LOG_ENTRIES 8192
#define EVENT_LOG_BYTES (2 << 20)
#define EVENT_LOG_PAGE 512 /* events in one reply */
#define NO_EVENT_PORT MAX_PORTS

struct event_log;

/* An event's time and type, and the fields that queries filter on. */
struct event_header {
    tick_t at;
    enum event_kind kind;
    const char *event; /* a constant: "start" */
    unsigned port;     /* or NO_EVENT_PORT */
};

/* `sw` must outlive it. */
int event_log_create(const struct sw *sw, struct event_log **event_log, struct error *error);
void event_log_free(struct event_log *event_log);

/* Sets the wall-clock time of tick 0, in nanoseconds since 1970. */
void event_log_set_epoch(struct event_log *event_log, uint64_t epoch_ns);

/*
 * Takes ownership of `details`, an object with the event's other keys. Its "from_port", if it has
 * one, counts as a port of the event too. A null `event_log` discards it.
 */
void event_log_add(struct event_log *event_log, struct event_header header, json_t *details);

/* Answers `events`, as docs/events.md says. The caller frees `*result`. */
int event_log_read(const struct event_log *event_log, const struct event_query *query, tick_t now,
                   json_t **result, struct error *error);

/* The log that a control loop's jobs and commands write to. */
struct event_log *event_log_of(const struct control_loop *loop);
