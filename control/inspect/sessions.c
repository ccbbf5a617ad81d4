#include "control/inspect/sessions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "control/api/rows.h"
#include "dataplane/switch.h"
#include "lib/units.h"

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

/* A free slot, or that of the session which has to yield, or null. */
static struct inspect_session **find_slot(struct inspect_sessions *sessions,
                                          const struct inspect_session_ops *kind, tick_t now)
{
    struct inspect_session **empty = NULL, **idlest = NULL;
    unsigned count = 0;

    FOR_EACH_SLOT (slot, sessions) {
        if (!*slot) {
            empty = slot;
        } else if ((*slot)->kind == kind) {
            count++;
            if (!idlest || (*slot)->collected_at < (*idlest)->collected_at)
                idlest = slot;
        }
    }
    if (count < instrument_limits[kind->instrument].most)
        return empty;
    return idlest && now >= (*idlest)->collected_at + SESSION_EVICT_TIMEOUT ? idlest : NULL;
}

int sessions_begin(struct inspect_sessions *sessions, const struct inspect_session_ops *kind,
                   const struct command_call *call, tick_t now, json_t *result, struct error *error)
{
    struct inspect_session **slot = find_slot(sessions, kind, now);

    if (!slot)
        return error_set(error, EBUSY, "%s", instrument_limits[kind->instrument].refusal);

    struct inspect_session *session = calloc(1, kind->bytes);
    if (!session)
        return error_no_memory(error);
    *session = (struct inspect_session){
        .kind = kind, .sw = sessions->sw, .collected_at = now, .epoch_ns = sessions->epoch_ns};

    int status = kind->begin(session, call, now, error);
    if (!status && *slot)
        status = remove_session(slot, error);
    if (!status)
        status = sw_attach(sessions->sw, session->instrument, error);
    if (status) {
        free_session(session);
        return status;
    }
    session->attached = true;
    session->id = sessions->ids_after + ++sessions->begun;
    *slot = session;
    put_count(result, "id", session->id);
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

int sessions_collect(struct inspect_sessions *sessions, const struct command_call *call, tick_t now,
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

tick_t sessions_poll(struct inspect_sessions *sessions, tick_t now)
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

void sessions_release(struct inspect_sessions *sessions)
{
    FOR_EACH_SLOT (slot, sessions) {
        free_session(*slot);
        *slot = NULL;
    }
}
