#include "control/inspect/faults.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "control/api/handler.h"
#include "control/api/rows.h"
#include "control/inspect/keys.h"
#include "dataplane/inspect/faults.h"
#include "dataplane/switch.h"
#include "lib/units.h"

struct injected_faults {
    struct sw *sw;
    uint64_t last_id;
    unsigned count;
    struct injected_fault {
        uint64_t id;
        struct fault *fault;
        bool active;
        tick_t ends_at;
        json_t *keys; /* as they were given */
    } each[MAX_LISTED_FAULTS];
};

static int check_storm(const struct config *config, const struct fault_keys *keys,
                       const struct fault_spec *spec, struct error *error)
{
    if (!keys->ports)
        return error_set(error, EINVAL, "a storm needs port=, the ports whose peers it pauses");
    FOR_EACH_PORT (port, &spec->ports, config->port_count) {
        if (config->ports[port].pfc_send == PFC_SEND_OFF)
            return error_set(error, EINVAL, "port %s has pfc_send = off, so it cannot pause",
                             config->ports[port].name);
    }
    return 0;
}

static int read_spec(const struct config *config, const struct command_call *call,
                     struct fault_spec *spec, tick_t *duration, struct error *error)
{
    *spec = fault_spec_of((enum fault_action)(call->id - COMMAND_FAULT_DROP));

    /* Keys that this action does not take keep the defaults of `spec`. */
    struct fault_keys keys = {.choice = spec->choice,
                              .probability = spec->probability,
                              .every = spec->every,
                              .distance = spec->distance};
    if (command_keys(call, &keys, error) ||
        keys_parse_ports(config, "port", keys.ports, &spec->ports, error) ||
        keys_parse_ports(config, "from", keys.from, &spec->from, error))
        return -EINVAL;
    if (!keys.priorities)
        return error_set(error, EINVAL, "priority: name at least one");
    spec->from_any = !keys.from;
    spec->priorities = (uint8_t)keys.priorities;
    spec->choice = keys.choice;
    spec->probability = keys.probability;
    spec->seed = keys.seed;
    spec->every = keys.every;
    spec->count = keys.count;
    spec->time = keys.time;
    spec->distance = keys.distance;
    *duration = keys.duration;
    return spec->action == FAULT_STORM ? check_storm(config, &keys, spec, error) : 0;
}

static void remove_fault(struct injected_faults *injected, struct injected_fault *injection)
{
    instrument_release(&injection->fault->instrument);
    json_decref(injection->keys);
    injected->count--;
    memmove(injection, injection + 1,
            (size_t)(injected->each + injected->count - injection) * sizeof(*injection));
}

/* Removes up to `most` faults that have ended, the oldest first. */
static void remove_ended(struct injected_faults *injected, unsigned most)
{
    for (unsigned n = 0; most && n < injected->count;) {
        if (injected->each[n].active) {
            n++;
        } else {
            remove_fault(injected, &injected->each[n]);
            most--;
        }
    }
}

static int add_fault(struct injected_faults *injected, const struct command_call *call, tick_t now,
                     json_t *result, struct error *error)
{
    struct fault_spec spec;
    tick_t duration = SETTING_NONE;
    int status = read_spec(sw_config(injected->sw), call, &spec, &duration, error);

    if (status)
        return status;

    struct fault *fault = fault_new(injected->sw, &spec);
    if (!fault)
        return error_no_memory(error);
    status = sw_attach(injected->sw, &fault->instrument, error);
    if (status) {
        instrument_release(&fault->instrument);
        return status;
    }

    json_t *keys = json_array();
    for (size_t i = 0; i < call->argument_count; i++)
        json_array_append_new(keys, ipc_text(call->arguments[i]));
    remove_ended(injected, injected->count == MAX_LISTED_FAULTS);
    assert(injected->count < MAX_LISTED_FAULTS);
    injected->each[injected->count++] = (struct injected_fault){++injected->last_id, fault, true,
                                                                keys_end_time(now, duration), keys};
    put_count(result, "id", injected->last_id);
    return 0;
}

static int list_faults(const struct injected_faults *injected, tick_t now, json_t *result,
                       struct error *error)
{
    json_t *rows = json_array();

    for (const struct injected_fault *each = injected->each;
         each < injected->each + injected->count; each++) {
        const struct fault_counters totals = fault_totals(each->fault);
        json_t *row = add_row(rows);

        put_count(row, "id", each->id);
        put_text(row, "action", fault_action_name(each->fault->spec.action));
        put_flag(row, "active", each->active);
        put_count(row, "matched_packets", totals.matched);
        put_count(row, "hit_packets", totals.hit);
        put_count(row, "waiting_packets", fault_waiting(each->fault));
        put_optional(row, "remaining_ns",
                     each->active && each->ends_at != TICK_NEVER
                         ? div_round_up(sub_floor(each->ends_at, now), TICKS_PER_NS)
                         : 0);
        put(row, "keys", json_incref(each->keys));
    }
    return json_object_set_new(result, "faults", rows) ? error_no_memory(error) : 0;
}

static int end(struct injected_faults *injected, struct injected_fault *injection,
               struct error *error)
{
    int result =
        injection->active ? sw_detach(injected->sw, &injection->fault->instrument, error) : 0;

    injection->active = result != 0;
    return result;
}

static int end_faults(struct injected_faults *injected, const struct command_call *call,
                      struct error *error)
{
    bool all = !call->argument_count || !strcasecmp(call->arguments[0], "all"), found = all;
    uint64_t id = 0;
    int result = all ? 0 : count_parse(call->arguments[0], &id, error);

    /*
     * End the newest first, so that the frames which one fault releases meet no fault that is about
     * to end.
     */
    for (unsigned n = injected->count; !result && n--;) {
        if (all || injected->each[n].id == id) {
            result = end(injected, &injected->each[n], error);
            found = true;
        }
    }
    if (!result && !found)
        return error_set(error, EINVAL, "there is no fault %" PRIu64 "; `show faults` lists them",
                         id);
    return result;
}

static tick_t end_spent_faults(struct injected_faults *injected, tick_t now)
{
    tick_t next = TICK_NEVER;
    struct error ignored; /* it is tried again */

    for (struct injected_fault *each = injected->each; each < injected->each + injected->count;
         each++) {
        if (each->active && (now >= each->ends_at || fault_is_spent(each->fault)))
            end(injected, each, &ignored);
        else if (each->active)
            next = min_u64(next, each->ends_at);
    }
    return next;
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    (void)error;
    ((struct injected_faults *)state)->sw = loop->sw;
    return 0;
}

static void stop_job(void *state)
{
    struct injected_faults *injected = state;

    while (injected->count)
        remove_fault(injected, &injected->each[injected->count - 1]);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return end_spent_faults(state, now);
}

static void clear_job(void *state, tick_t now)
{
    (void)now;
    remove_ended(state, MAX_LISTED_FAULTS);
}

/* A fault whose ports have all been removed ends, or it would hit the ports that come after them.
 */
static void reconfigure_job(void *state, const struct notifier *warnings)
{
    struct injected_faults *injected = state;

    for (struct injected_fault *each = injected->each; each < injected->each + injected->count;
         each++) {
        bool has_port = false;

        FOR_EACH_PORT (port, &each->fault->spec.ports, MAX_PORTS)
            has_port |= config_has_port(sw_config(injected->sw), port);
        if (each->active && !has_port && !end(injected, each, &(struct error){0}))
            notify(warnings, "fault %" PRIu64 " has ended with its port", each->id);
    }
}

static const struct control_job faults_job = {
    .order = 400,
    .state_bytes = sizeof(struct injected_faults),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .clear = clear_job,
    .reconfigure = reconfigure_job,
};
CONTROL_JOB_REGISTER(faults_job);

/* The switch's faults, brought up to the command's time. */
static struct injected_faults *faults_for(const struct command_context *context)
{
    struct injected_faults *injected = control_loop_state(context->loop, &faults_job);

    end_spent_faults(injected, context->now);
    return injected;
}

static int run_add(const struct command_context *context)
{
    return add_fault(faults_for(context), context->call, context->now, context->result,
                     context->error);
}
COMMAND_REGISTER(COMMAND_FAULT_DROP, COMMAND_CHANGES, run_add);
COMMAND_REGISTER(COMMAND_FAULT_MARK, COMMAND_CHANGES, run_add);
COMMAND_REGISTER(COMMAND_FAULT_DELAY, COMMAND_CHANGES, run_add);
COMMAND_REGISTER(COMMAND_FAULT_REORDER, COMMAND_CHANGES, run_add);
COMMAND_REGISTER(COMMAND_FAULT_CORRUPT, COMMAND_CHANGES, run_add);
COMMAND_REGISTER(COMMAND_FAULT_STORM, COMMAND_CHANGES, run_add);

static int run_remove(const struct command_context *context)
{
    return end_faults(faults_for(context), context->call, context->error);
}
COMMAND_REGISTER(COMMAND_FAULT_REMOVE, COMMAND_CHANGES, run_remove);

static int run_show(const struct command_context *context)
{
    return list_faults(faults_for(context), context->now, context->result, context->error);
}
COMMAND_REGISTER(COMMAND_SHOW_FAULTS, COMMAND_READS, run_show);
