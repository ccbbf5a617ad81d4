/*
 * Sessions: captures, traces and recordings, from their command to the client's last `collect`. A
 * session is not tied to a connection, so only a timeout shows that its client has gone. The
 * control loop owns the sessions. For the control thread.
 */
#pragma once

#include "control/api/handler.h"
#include "dataplane/inspect/capture.h"

/* How long a session may go uncollected before a new one may evict it, and before it ends. */
#define SESSION_EVICT_TIMEOUT (2 * TICKS_PER_S)
#define SESSION_IDLE_TIMEOUT (60 * TICKS_PER_S)

/* Each kind's struct begins with this. */
struct inspect_session {
    const struct inspect_session_ops *kind;
    struct sw *sw;
    uint64_t id;
    struct instrument *instrument;
    bool attached;
    tick_t ends_at, collected_at;
    uint64_t epoch_ns;
};

enum collect_progress {
    PROGRESS_WAITING,
    PROGRESS_MORE, /* so the client should ask again at once */
    PROGRESS_DONE,
};

struct inspect_session_ops {
    size_t bytes;
    /* Makes the instrument, and sets `ends_at`. */
    int (*begin)(struct inspect_session *session, const struct command_call *call, tick_t now,
                 struct error *error);
    /* Whether the instrument has nothing more to do. */
    bool (*is_full)(struct inspect_session *session);
    /* Adds what is new to `result`. Once `is_quiescent`, no worker touches the instrument. */
    enum collect_progress (*collect)(struct inspect_session *session, bool is_quiescent,
                                     json_t *result);
};

/* Begins a session of this kind, for the handler of its command. */
int session_begin(const struct command_context *context, const struct inspect_session_ops *kind);

static inline uint64_t session_wall_ns(const struct inspect_session *session, tick_t at)
{
    return session->epoch_ns + at / TICKS_PER_NS;
}
