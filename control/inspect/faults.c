#include "control/inspect/faults.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#include "control/api/rows.h"
#include "control/inspect/keys.h"
#include "dataplane/switch.h"
#include "lib/units.h"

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

    /* A key that this action lacks keeps the value that it has there. */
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

/* Forgets up to `most` of those that have ended, the oldest first. */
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

int injected_faults_add(struct injected_faults *injected, const struct command_call *call,
                        tick_t now, json_t *result, struct error *error)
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
    injected->each[injected->count++] = (struct injected_fault){++injected->last_id, fault, true,
                                                                keys_end_time(now, duration), keys};
    put_count(result, "id", injected->last_id);
    return 0;
}

int injected_faults_show(const struct injected_faults *injected, tick_t now, json_t *result,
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

int injected_faults_remove(struct injected_faults *injected, const struct command_call *call,
                           struct error *error)
{
    bool all = !call->argument_count || !strcasecmp(call->arguments[0], "all"), found = all;
    uint64_t id = 0;
    int result = all ? 0 : count_parse(call->arguments[0], &id, error);

    /* From the last, so that what one lets go meets no other that is about to end. */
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

tick_t injected_faults_poll(struct injected_faults *injected, tick_t now)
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

void injected_faults_clear(struct injected_faults *injected)
{
    remove_ended(injected, MAX_LISTED_FAULTS);
}

void injected_faults_release(struct injected_faults *injected)
{
    while (injected->count)
        remove_fault(injected, &injected->each[injected->count - 1]);
}
