/*
 * Captures, traces and recordings, from their command to the client's last `collect`. None is tied
 * to a connection, so one whose client has gone is known only by its silence.
 */
#pragma once

#include <jansson.h>

#include "dataplane/inspect/capture.h"
#include "lib/api/commands.h"

#define MAX_SESSIONS (MAX_CAPTURE_TAPS + 2)
#define SESSION_EVICT_TIMEOUT (2 * TICKS_PER_S) /* to a new one, for which there is no room */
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
    enum instrument_kind instrument;
    /* Makes the instrument, and sets `ends_at`. */
    int (*begin)(struct inspect_session *session, const struct command_call *call, tick_t now,
                 struct error *error);
    /* Whether the instrument has nothing more to do. */
    bool (*is_full)(struct inspect_session *session);
    /* Adds what is new to `result`. Once `is_quiescent`, no worker touches the instrument. */
    enum collect_progress (*collect)(struct inspect_session *session, bool is_quiescent,
                                     json_t *result);
};

extern const struct inspect_session_ops capture_session_ops, trace_session_ops, record_session_ops;

struct inspect_sessions {
    struct sw *sw;
    uint64_t epoch_ns;  /* what the wall clock read at tick 0, since 1970 */
    uint64_t ids_after; /* differs from run to run, so an old client collects nobody else's */
    uint64_t begun;
    struct inspect_session *each[MAX_SESSIONS]; /* or null */
};

/* These add to `result`. */
int sessions_begin(struct inspect_sessions *sessions, const struct inspect_session_ops *kind,
                   const struct command_call *call, tick_t now, json_t *result,
                   struct error *error);
int sessions_collect(struct inspect_sessions *sessions, const struct command_call *call, tick_t now,
                     json_t *result, struct error *error);

tick_t sessions_poll(struct inspect_sessions *sessions, tick_t now);
void sessions_release(struct inspect_sessions *sessions);

static inline uint64_t session_wall_ns(const struct inspect_session *session, tick_t at)
{
    return session->epoch_ns + at / TICKS_PER_NS;
}
