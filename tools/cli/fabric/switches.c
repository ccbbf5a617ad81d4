#include "tools/cli/fabric/switches.h"

#include <errno.h>
#include <string.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/common/json.h"

static int call_socket(const struct client_options *options, const char *socket,
                       const char *const *words, size_t count, const struct notifier *warnings,
                       json_t **result, struct error *error)
{
    struct client_options one = *options;

    one.socket = socket;
    return client_call(&one, words, count, warnings, result, error);
}

static void name_by_socket(struct switch_entry *entry)
{
    entry->name = (struct ini_name){""};
    APPEND(&entry->name, "%s", entry->socket);
}

static void add_switch(struct switch_set *set, const char *socket)
{
    struct switch_entry entry = {.socket = socket};
    struct error ignored; /* the command itself meets it again */
    json_t *reply;

    call_socket(set->options, socket, commands[COMMAND_SHOW_SWITCH].words, 2, NULL, &reply,
                &ignored);
    APPEND(&entry.name, "%s", json_get_text(json_object_get(reply, "switch"), "name"));
    text_append(entry.id, sizeof(entry.id), "%s",
                json_get_text(json_object_get(reply, "switch"), "id"));
    json_decref(reply);
    for (size_t n = 0; n < set->count; n++)
        if (*entry.id && !strcmp(set->each[n].id, entry.id))
            return;
    set->each[set->count++] = entry;
}

void switches_find(struct switch_set *set, const struct client_options *options)
{
    bool lacks_own_name[MAX_SOCKETS] = {0};

    set->options = options;
    set->count = !options->is_fabric;
    set->each[0] = (struct switch_entry){.socket = options->socket};
    if (!options->is_fabric)
        return;
    for (size_t i = 0; i < options->socket_count; i++)
        add_switch(set, options->sockets[i]);
    for (size_t n = 0; n < set->count; n++) {
        lacks_own_name[n] = !*set->each[n].name.text;
        for (size_t other = 0; other < set->count; other++)
            lacks_own_name[n] |=
                other != n && !strcmp(set->each[n].name.text, set->each[other].name.text);
    }
    for (size_t n = 0; n < set->count; n++)
        if (lacks_own_name[n])
            name_by_socket(&set->each[n]);
}

struct named_warnings {
    const char *name;
    const struct notifier *warnings;
};

static void warn_by_name(void *context, const char *text)
{
    const struct named_warnings *named = context;

    notify(named->warnings, "%s: %s", named->name, text);
}

int switches_call(const struct switch_set *set, size_t n, const char *const *words, size_t count,
                  const struct notifier *warnings, json_t **result, struct error *error)
{
    const struct switch_entry *entry = &set->each[n];
    const struct notifier named = {warn_by_name,
                                   &(struct named_warnings){entry->name.text, warnings}};
    bool is_fabric = set->options->is_fabric;
    int status = call_socket(set->options, entry->socket, words, count,
                             is_fabric && warnings ? &named : warnings, result, error);

    if (status && is_fabric && strcmp(entry->name.text, entry->socket) != 0)
        error_prefix(error, "%s", entry->name.text);
    return status;
}

void outcomes_add(struct switch_outcomes *outcomes, int result, const struct error *error)
{
    if (!result) {
        outcomes->successes++;
    } else if (result == -EINVAL && !outcomes->refusal) {
        outcomes->refusal = result;
        outcomes->refusal_error = *error;
    } else if (result != -EINVAL && !outcomes->failure) {
        outcomes->failure = result;
        outcomes->failure_error = *error;
    } else if (result != -EINVAL) {
        notify(&client_warnings, "%s", error->text);
    }
}

int outcomes_result(const struct switch_outcomes *outcomes, struct error *error)
{
    if (outcomes->successes && !outcomes->failure)
        return 0;
    *error = outcomes->failure ? outcomes->failure_error : outcomes->refusal_error;
    return outcomes->failure ? outcomes->failure : outcomes->refusal;
}

json_t *row_of_switch(const char *name, json_t *row)
{
    json_t *named = json_pack("{so}", "switch", ipc_text(name));

    json_object_update_missing(named, row);
    return named;
}

void merge_rows(json_t *merged, const char *key, const char *name, json_t *rows)
{
    json_t *row;
    size_t index;

    if (!json_object_get(merged, key))
        json_object_set_new(merged, key, json_array());
    json_array_foreach (rows, index, row)
        json_array_append_new(json_object_get(merged, key), row_of_switch(name, row));
}
