#include "control/inspect/inspect.h"

void inspect_init(struct inspect *inspect, struct sw *sw)
{
    inspect->injected.sw = inspect->sessions.sw = sw;
}

void inspect_release(struct inspect *inspect)
{
    injected_faults_release(&inspect->injected);
    sessions_release(&inspect->sessions);
}

tick_t inspect_poll(struct inspect *inspect, tick_t now)
{
    return min_u64(injected_faults_poll(&inspect->injected, now),
                   sessions_poll(&inspect->sessions, now));
}

bool inspect_handles(enum command_id id)
{
    return id == COMMAND_SHOW_FAULTS || (id >= COMMAND_CAPTURE && id <= COMMAND_FAULT_REMOVE);
}

static int dispatch(struct inspect *inspect, const struct command_call *call, tick_t now,
                    json_t *result, struct error *error)
{
    switch (call->id) {
    case COMMAND_SHOW_FAULTS:
        return injected_faults_show(&inspect->injected, now, result, error);
    case COMMAND_CAPTURE:
        return sessions_begin(&inspect->sessions, &capture_session_ops, call, now, result, error);
    case COMMAND_TRACE:
        return sessions_begin(&inspect->sessions, &trace_session_ops, call, now, result, error);
    case COMMAND_RECORD:
        return sessions_begin(&inspect->sessions, &record_session_ops, call, now, result, error);
    case COMMAND_COLLECT:
        return sessions_collect(&inspect->sessions, call, now, result, error);
    case COMMAND_FAULT_REMOVE:
        return injected_faults_remove(&inspect->injected, call, error);
    default:
        return injected_faults_add(&inspect->injected, call, now, result, error);
    }
}

int inspect_command(struct inspect *inspect, const struct command_call *call, tick_t now,
                    json_t **result, struct error *error)
{
    json_t *made = json_object();

    inspect_poll(inspect, now);

    int status = made ? dispatch(inspect, call, now, made, error) : error_no_memory(error);
    if (status)
        json_decref(made);
    else
        *result = made;
    return status;
}
