#include "control/api/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/config/apply.h"
#include "control/config/reload.h"
#include "control/diag/why.h"
#include "control/forecast/commands.h"
#include "control/show/show.h"
#include "dataplane/stats/fdb.h"
#include "dataplane/stats/switch_info.h"
#include "lib/api/commands.h"
#include "lib/config/pins.h"
#include "lib/text.h"

#define SAVE_CHUNK_BYTES 32768

static json_t *show_lldp(const struct show_context *show)
{
    return lldp_rows(show->daemon->lldp, show->config, show->first_port, show->end_port, show->now);
}

static json_t *show_listener(const struct show_context *show)
{
    return forecast_socket_show(show->daemon->listener);
}

static json_t *(*const show_handlers[COMMAND_COUNT])(const struct show_context *) = {
    [COMMAND_SHOW_SWITCH] = show_switch,
    [COMMAND_SHOW_PORTS] = show_ports,
    [COMMAND_SHOW_QUEUES] = show_queues,
    [COMMAND_SHOW_BUFFER] = show_buffer,
    [COMMAND_SHOW_PFC] = show_pfc,
    [COMMAND_SHOW_WATCHDOG] = show_watchdog,
    [COMMAND_SHOW_DROPS] = show_drops,
    [COMMAND_SHOW_WORKERS] = show_workers,
    [COMMAND_SHOW_MACS] = show_macs,
    [COMMAND_SHOW_ROUTES] = show_routes,
    [COMMAND_SHOW_NEIGHBORS] = show_neighbors,
    [COMMAND_SHOW_KERNEL] = show_kernel,
    [COMMAND_SHOW_LLDP] = show_lldp,
    [COMMAND_SHOW_QPS] = show_qps,
    [COMMAND_SHOW_PATHS] = show_paths,
    [COMMAND_SHOW_FORECASTS] = show_forecasts,
    [COMMAND_SHOW_LISTENER] = show_listener,
    [COMMAND_SHOW_WARNINGS] = show_warnings,
    [COMMAND_SHOW_CONFIG] = show_config,
    [COMMAND_SHOW_SETTINGS] = show_settings,
    [COMMAND_WHY] = show_why,
    [COMMAND_TOP] = show_top,
};

static int run_show(const struct daemon *daemon, const struct command_call *call,
                    struct server_reply *reply)
{
    struct show_context show = {
        .daemon = daemon,
        .sw = daemon->sw,
        .tables = sw_tables(daemon->sw),
        .config = sw_config(daemon->sw),
        .end_port = sw_port_count(daemon->sw),
        .now = eal_now(),
        .cursor = &reply->cursor,
    };

    if (call->argument_count) {
        int result =
            config_find_port(show.config, call->arguments[0], &show.first_port, &reply->error);

        if (result)
            return result;
        show.end_port = show.first_port + 1;
    }
    const struct command *command = &commands[call->id];
    reply->result = json_pack("{so}", command->words[command_word_count(command) - 1],
                              show_handlers[call->id](&show));
    return reply->result ? 0 : error_no_memory(&reply->error);
}

/* The reply warns only of what this change brought. */
static int set(struct daemon *daemon, const char *const *words, size_t count,
               struct server_reply *reply)
{
    const struct notifier warnings = warnings_into(reply->warnings);
    struct config *changed;
    int result = config_change(sw_config(daemon->sw), words, count, true, &changed, &reply->error);

    if (!result && tuning_stop_on_conflict(&daemon->tuning, changed, eal_now(), &warnings)) {
        config_free(changed);
        result = config_change(sw_config(daemon->sw), words, count, true, &changed, &reply->error);
    }
    return result ? result : apply_config(daemon, changed, "set", NULL, &warnings, &reply->error);
}

static int set_port(struct daemon *daemon, const char *name, const char *setting,
                    struct server_reply *reply)
{
    const char *words[] = {"port", name, setting};
    unsigned port;
    int result = config_find_port(sw_config(daemon->sw), name, &port, &reply->error);

    return result ? result : set(daemon, words, ARRAY_SIZE(words), reply);
}

static int test_link(struct daemon *daemon, const struct command_call *call, struct error *error)
{
    const char *const *words = call->arguments + 1;
    unsigned port;

    if (config_find_port(sw_config(daemon->sw), call->arguments[0], &port, error))
        return -EINVAL;
    return call->id == COMMAND_INJECT
               ? link_test_inject(daemon->sw, port, words, error)
               : link_test_pause(&daemon->link_test, daemon->sw, port, words, eal_now(), error);
}

static int pin(struct daemon *daemon, const struct command_call *call, struct server_reply *reply)
{
    const char *const *given = call->arguments;
    size_t count = call->argument_count - (call->id == COMMAND_PIN);
    const char *egress = call->id == COMMAND_PIN ? given[count] : "";
    struct ini_name key = {""};
    struct pin wanted;

    APPEND(&key, "%s-%s%s%s", given[0], given[1], count == 3 ? "/" : "",
           count == 3 ? given[2] : "");
    if (pin_parse(key.text, &wanted, &reply->error))
        return -EINVAL;

    const struct pin *found =
        pin_find(sw_config(daemon->sw), &wanted.source, &wanted.destination, wanted.qp);
    if (call->id == COMMAND_UNPIN && (!found || found->qp != wanted.qp))
        return error_set(&reply->error, EINVAL, "there is no pin %s; `show config` lists them",
                         key.text);
    if (call->id == COMMAND_PIN && (!*egress || strpbrk(egress, "= \t")))
        return error_set(&reply->error, EINVAL, "'%.64s' is neither a port nor an address", egress);

    struct ini_name setting = pin_key(&wanted);
    APPEND(&setting, "=%s", egress);
    return set(daemon, (const char *const[]){"pins", setting.text}, 2, reply);
}

static int clear(struct daemon *daemon, struct error *error)
{
    event_monitor_poll_now(&daemon->monitor, eal_now());

    int result = sw_clear_counters(daemon->sw, error);
    if (!result) {
        event_log_add(daemon->event_log,
                      (struct event_header){eal_now(), EVENT_SWITCH, "cleared", NO_EVENT_PORT},
                      NULL);
        ports_clear_losses(daemon);
        forecast_socket_clear(daemon->listener);
        injected_faults_clear(&daemon->inspect.injected);
        slow_path_clear(&daemon->slow);
        pfc_watchdog_clear_counters(&daemon->watchdog);
    }
    return result;
}

static int change(struct daemon *daemon, const struct command_call *call,
                  struct server_reply *reply)
{
    switch (call->id) {
    case COMMAND_SET:
        return set(daemon, call->arguments, call->argument_count, reply);
    case COMMAND_BLOCK:
        return set_port(daemon, call->arguments[0], "blocked=yes", reply);
    case COMMAND_UNBLOCK:
        return set_port(daemon, call->arguments[0], "blocked=no", reply);
    case COMMAND_DRAIN:
        return set_port(daemon, call->arguments[0], "drain=yes", reply);
    case COMMAND_UNDRAIN:
        return set_port(daemon, call->arguments[0], "drain=no", reply);
    case COMMAND_PIN:
    case COMMAND_UNPIN:
        return pin(daemon, call, reply);
    case COMMAND_PAUSE:
    case COMMAND_INJECT:
        return test_link(daemon, call, &reply->error);
    case COMMAND_FORECAST_ADD:
    case COMMAND_FORECAST_LOAD:
    case COMMAND_FORECAST_CANCEL:
        return forecast_command(daemon, call, &reply->error);
    case COMMAND_CLEAR:
        return clear(daemon, &reply->error);
    case COMMAND_CLEAR_MACS:
        sw_clear_fdb(daemon->sw);
        return 0;
    default:
        return error_set(&reply->error, ENOSYS, "this switch cannot do that");
    }
}

static int tune(struct daemon *daemon, const struct command_call *call, struct server_reply *reply)
{
    const struct notifier warnings = warnings_into(reply->warnings);
    int result =
        tuning_command(&daemon->tuning, call, eal_now(), &warnings, &reply->result, &reply->error);

    daemon_wait_for_workers(daemon);
    return result;
}

static int inspect(struct daemon *daemon, const struct command_call *call,
                   struct server_reply *reply)
{
    int result = inspect_command(&daemon->inspect, call, eal_now(), &reply->result, &reply->error);

    if (call->id != COMMAND_COLLECT && call->id != COMMAND_SHOW_FAULTS)
        daemon_wait_for_workers(daemon);
    return result;
}

/* Whole lines, in strings that each fit a line of the protocol. Null if memory ran out. */
static json_t *split_into_chunks(const char *text, size_t length)
{
    json_t *pieces = json_array();

    for (const char *end = text + length, *cut; text < end; text = cut) {
        cut = strchr(text + min_u64(SAVE_CHUNK_BYTES, (size_t)(end - text) - 1), '\n') + 1;
        if (json_array_append_new(pieces, json_stringn_nocheck(text, (size_t)(cut - text)))) {
            json_decref(pieces);
            return NULL;
        }
    }
    return pieces;
}

static int save(const struct daemon *daemon, const char *file, struct server_reply *reply)
{
    struct config *config;
    struct text text = {0};

    if (strcmp(file, "-") != 0)
        return error_set(&reply->error, EINVAL,
                         "the switch writes no file for a client: `rocesw save FILE` does that "
                         "itself, from the text that `save -` gives");

    int result = tuning_last_good(&daemon->tuning, &config, &reply->error);
    if (result)
        return result;

    FILE *out = open_memstream(&text.bytes, &text.length);
    if (out) {
        config_write(config, out);

        bool failed = ferror(out);
        if (!fclose(out) && !failed)
            reply->result = json_pack("{so}", "text", split_into_chunks(text.bytes, text.length));
    }
    free(text.bytes);
    config_free(config);
    return reply->result ? 0 : error_no_memory(&reply->error);
}

static int read_events(const struct daemon *daemon, const struct command_call *call,
                       struct server_reply *reply)
{
    struct event_query query;
    int result = event_query_parse(call->arguments, call->argument_count, &query, &reply->error);

    return result ? result
                  : event_log_read(daemon->event_log, &query, eal_now(), &reply->result,
                                   &reply->error);
}

int commands_handle(void *daemon, const struct server_request *request, struct server_reply *reply)
{
    struct command_call call;
    int result = command_match(request->words, request->count, &call, &reply->error);

    if (result)
        return result;
    if (show_handlers[call.id])
        return run_show(daemon, &call, reply);
    if (call.id == COMMAND_EVENTS)
        return read_events(daemon, &call, reply);
    if (call.id == COMMAND_RELOAD)
        return reload_command(daemon, reply);
    if (call.id == COMMAND_SAVE)
        return save(daemon, call.arguments[0], reply);
    if (inspect_handles(call.id))
        return inspect(daemon, &call, reply);
    if (tuning_handles(call.id))
        return tune(daemon, &call, reply);
    result = change(daemon, &call, reply);
    if (result)
        return result;
    daemon_wait_for_workers(daemon);
    reply->result = json_object();
    return reply->result ? 0 : error_no_memory(&reply->error);
}
