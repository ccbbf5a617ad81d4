#include "control/inspect/sessions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "control/api/rows.h"
#include "dataplane/switch.h"
#include "lib/units.h"

/*
 * A session keeps its slot until it has been collected. Each kind has its own share of the slots,
 * so that captures, traces and recordings never displace one another.
 */
#define SESSION_KINDS 3
#define MAX_SESSIONS_PER_KIND MAX_CAPTURE_TAPS
#define MAX_SESSIONS (SESSION_KINDS * MAX_SESSIONS_PER_KIND)

struct inspect_sessions {
    uint64_t last_id;
    struct inspect_session *each[MAX_SESSIONS]; /* or null */
};

#define FOR_EACH_SLOT(slot, sessions)                                                              \
    for (struct inspect_session **slot = (sessions)->each; slot < (sessions)->each + MAX_SESSIONS; \
         (slot)++)

static int stop(struct inspect_session *session, struct error *error)
{
    int result = session->attached ? sw_detach(session->sw, session->instrument, error) : 0;

    session->attached = result != 0;
    return result;
}

static void free_session(struct inspect_session *session)
{
    if (session)
        instrument_release(session->instrument);
    free(session);
}

static int remove_session(struct inspect_session **slot, struct error *error)
{
    int result = stop(*slot, error);

    if (!result) {
        free_session(*slot);
        *slot = NULL;
    }
    return result;
}

/*
 * Removes the session of this kind whose client has been silent longest, if that is at least
 * SESSION_EVICT_TIMEOUT. Returns its slot, or null.
 */
static struct inspect_session **evict(struct inspect_sessions *sessions,
                                      const struct inspect_session_ops *kind, bool only_running,
                                      tick_t now)
{
    struct inspect_session **idlest = NULL;
    struct error ignored; /* the caller reports the lack of room */

    FOR_EACH_SLOT (slot, sessions)
        if (*slot && (*slot)->kind == kind && ((*slot)->attached || !only_running) &&
            (!idlest || (*slot)->collected_at < (*idlest)->collected_at))
            idlest = slot;
    if (!idlest || now < (*idlest)->collected_at + SESSION_EVICT_TIMEOUT)
        return NULL;
    return remove_session(idlest, &ignored) ? NULL : idlest;
}

static struct inspect_session **find_slot(struct inspect_sessions *sessions,
                                          const struct inspect_session_ops *kind, tick_t now)
{
    struct inspect_session **empty = NULL;
    unsigned held = 0;

    FOR_EACH_SLOT (slot, sessions) {
        if (*slot)
            held += (*slot)->kind == kind;
        else
            empty = slot;
    }
    return held < MAX_SESSIONS_PER_KIND ? empty : evict(sessions, kind, false, now);
}

/* The dataplane limits the instruments of each kind. On success `sessions` owns the session. */
static int add_session(struct inspect_sessions *sessions, struct inspect_session *session,
                       tick_t now, struct error *error)
{
    int result = sw_attach(session->sw, session->instrument, error);

    if (result == -EBUSY && evict(sessions, session->kind, true, now))
        result = sw_attach(session->sw, session->instrument, error);
    if (result)
        return result;
    session->attached = true;

    struct inspect_session **slot = find_slot(sessions, session->kind, now);
    if (!slot) {
        result = stop(session, error);
        return result ? result
                      : error_set(error, EBUSY,
                                  "%d of this kind are running or still being collected, "
                                  "which is the most",
                                  MAX_SESSIONS_PER_KIND);
    }
    session->id = ++sessions->last_id;
    *slot = session;
    return 0;
}

static int find(struct inspect_sessions *sessions, const char *word,
                struct inspect_session ***found, struct error *error)
{
    uint64_t id;

    if (count_parse(word, &id, error))
        return -EINVAL;
    FOR_EACH_SLOT (slot, sessions) {
        if (*slot && (*slot)->id == id) {
            *found = slot;
            return 0;
        }
    }
    return error_set(error, ENOENT,
                     "there is no capture, trace or recording %" PRIu64
                     "; the switch ends one that is not collected",
                     id);
}

static int collect(struct inspect_sessions *sessions, const struct command_call *call, tick_t now,
                   json_t *result, struct error *error)
{
    const char *word = call->argument_count > 1 ? call->arguments[1] : NULL;
    bool forgets = word && !strcasecmp(word, "forget");
    struct inspect_session **slot = NULL;

    if (word && !forgets && strcasecmp(word, "stop") != 0)
        return error_set(error, EINVAL, "'%.60s' is neither stop nor forget", word);

    int status = find(sessions, call->arguments[0], &slot, error);
    if (!status && word)
        status = forgets ? remove_session(slot, error) : stop(*slot, error);
    if (status || forgets)
        return status;

    struct inspect_session *session = *slot;
    enum collect_progress progress =
        session->kind->collect(session, !session->attached && sw_settled(session->sw), result);
    session->collected_at = now;
    put_flag(result, "more", progress == PROGRESS_MORE);
    put_flag(result, "done", progress == PROGRESS_DONE);
    return progress == PROGRESS_DONE ? remove_session(slot, error) : 0;
}

static tick_t end_spent_sessions(struct inspect_sessions *sessions, tick_t now)
{
    tick_t next = TICK_NEVER;
    struct error ignored; /* it is tried again */

    FOR_EACH_SLOT (slot, sessions) {
        struct inspect_session *session = *slot;

        if (!session)
            continue;
        if (now >= session->collected_at + SESSION_IDLE_TIMEOUT)
            remove_session(slot, &ignored);
        else if (session->attached && (session->kind->is_full(session) || now >= session->ends_at))
            stop(session, &ignored);
        else if (session->attached)
            next = min_u64(next, session->ends_at);
    }
    return next;
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    (void)error;
    /* Ids differ from run to run, so that an old client collects nobody else's session. */
    ((struct inspect_sessions *)state)->last_id = loop->epoch_ns / 1000;
    return 0;
}

static void stop_job(void *state)
{
    struct inspect_sessions *sessions = state;

    FOR_EACH_SLOT (slot, sessions)
        free_session(*slot);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return end_spent_sessions(state, now);
}

static const struct control_job sessions_job = {
    .order = 410,
    .state_bytes = sizeof(struct inspect_sessions),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(sessions_job);

/* The switch's sessions, brought up to the command's time. */
static struct inspect_sessions *sessions_for(const struct command_context *context)
{
    struct inspect_sessions *sessions = control_loop_state(context->loop, &sessions_job);

    end_spent_sessions(sessions, context->now);
    return sessions;
}

int session_begin(const struct command_context *context, const struct inspect_session_ops *kind)
{
    struct inspect_sessions *sessions = sessions_for(context);
    struct inspect_session *session = calloc(1, kind->bytes);

    if (!session)
        return error_no_memory(context->error);
    *session = (struct inspect_session){.kind = kind,
                                        .sw = context->loop->sw,
                                        .collected_at = context->now,
                                        .epoch_ns = context->loop->epoch_ns};

    int result = kind->begin(session, context->call, context->now, context->error);
    if (!result)
        result = add_session(sessions, session, context->now, context->error);
    if (result)
        free_session(session);
    else
        put_count(context->result, "id", session->id);
    return result;
}

static int run_collect(const struct command_context *context)
{
    return collect(sessions_for(context), context->call, context->now, context->result,
                   context->error);
}
COMMAND_REGISTER(COMMAND_COLLECT, COMMAND_READS, run_collect);
