#include "tools/cli/fabric/fabric.h"

#include <errno.h>
#include <string.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/config/show_config.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/handlers.h"
#include "tools/cli/show_qps.h"
#include "tools/common/json.h"

/* For people, an object's own tables become tables of the whole result. */
static void merge_object(json_t *merged, const char *noun, const char *name, json_t *object,
                         bool for_people)
{
    json_t *rows = json_pack("[O]", object), *tables = json_object(), *value;
    const char *key;
    void *next;

    json_object_foreach_safe(object, next, key, value)
    {
        if (for_people && json_is_object(json_array_get(value, 0))) {
            json_object_set(tables, key, value);
            json_object_del(object, key);
        }
    }
    merge_rows(merged, noun, name, rows);
    json_object_foreach (tables, key, value)
        merge_rows(merged, key, name, value);
    json_decref(tables);
    json_decref(rows);
}

/* People see the name in place of the id. */
static void name_far_leaves(const struct switch_set *set, json_t *rows)
{
    json_t *row;
    size_t index;

    json_array_foreach (rows, index, row) {
        const char *name = NULL;

        for (size_t n = 0; n < set->count; n++)
            if (*set->each[n].id && !strcmp(set->each[n].id, json_get_text(row, "leaf")))
                name = set->each[n].name.text;
        if (name || set->options->json)
            json_object_set_new(row, set->options->json ? "leaf_name" : "leaf", ipc_text(name));
    }
}

static int add_result(const struct switch_set *set, size_t n, enum command_id id, json_t *result,
                      json_t *merged, struct error *error)
{
    const char *name = set->each[n].name.text, *noun;
    json_t *value;

    if (id == COMMAND_SHOW_QPS && qps_sort(result))
        return error_no_memory(error);
    if (id == COMMAND_SHOW_PATHS)
        name_far_leaves(set, json_object_get(result, "paths"));
    if (id == COMMAND_SHOW_CONFIG && !set->options->json)
        return ini_print(name, json_object_get(result, "config"), error);
    if (id == COMMAND_SHOW_CONFIG) { /* whose own [switch] would hide the name */
        json_t *rows = json_pack("[O]", result);

        merge_rows(merged, "config", name, rows);
        json_decref(rows);
        return 0;
    }
    json_object_foreach (result, noun, value) {
        if (json_is_array(value))
            merge_rows(merged, noun, name, value);
        else
            merge_object(merged, noun, name, value, !set->options->json);
    }
    return 0;
}

/* Prints what the other switches say even if one fails. */
static int run_on_each(const struct switch_set *set, const struct invocation *invocation,
                       enum command_id id, struct error *error)
{
    struct switch_outcomes outcomes = {0};
    json_t *merged = json_object(), *result;

    for (size_t n = 0; n < set->count; n++) {
        int status = switches_call(set, n, invocation->words, invocation->count, &client_warnings,
                                   &result, error);

        if (!status)
            status = add_result(set, n, id, result, merged, error);
        outcomes_add(&outcomes, status, error);
        json_decref(result);
    }

    int status = client_print(set->options, id, merged, error);
    json_decref(merged);
    return status ? status : outcomes_result(&outcomes, error);
}

/* Sends the arguments to each switch under `verb`, up to the first failure. Counts the successes.
 */
static int send_change(const struct switch_set *set, const struct invocation *invocation,
                       enum command_id verb, size_t *done, struct error *error)
{
    const char *words[IPC_MAX_WORDS];

    memcpy(words, invocation->words, invocation->count * sizeof(*words));
    words[0] = commands[verb].words[0];
    for (*done = 0; *done < set->count; ++*done) {
        json_t *result;
        int status =
            switches_call(set, *done, words, invocation->count, &client_warnings, &result, error);

        json_decref(result);
        if (status)
            return status;
    }
    return 0;
}

static int change_all(const struct switch_set *set, const struct invocation *invocation,
                      enum command_id id, struct error *error)
{
    size_t done;
    int status = send_change(set, invocation, COMMAND_CHECK, &done, error);

    if (status)
        APPEND(error, "; no switch was changed");
    if (status || id == COMMAND_CHECK)
        return status;
    status = send_change(set, invocation, COMMAND_SET, &done, error);
    for (size_t n = 0; status && n < done; n++)
        notify(&client_warnings, "%s has been changed all the same", set->each[n].name.text);
    return status;
}

int fabric_run(const struct invocation *invocation, const struct command_call *call,
               struct error *error)
{
    const struct command *command = &commands[call->id];
    const struct cli_handler *handler = cli_handler_find(call->id);
    bool changes = call->id == COMMAND_SET || call->id == COMMAND_CHECK;
    struct switch_set set;

    if (handler && handler->covers_fabric)
        return handler->run(invocation, call, error);
    if (!changes && strcmp(command->words[0], "show") != 0 &&
        strcmp(command->words[0], "clear") != 0)
        return error_set(error, EINVAL, "`%s` is for one switch; give it one socket",
                         command_usage(command).text);
    switches_find(&set, &invocation->options);
    return changes ? change_all(&set, invocation, call->id, error)
                   : run_on_each(&set, invocation, call->id, error);
}
