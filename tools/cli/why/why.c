/* `rocesw why`: asks the switches, and prints one port's findings or the trees of all pauses. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/handlers.h"
#include "tools/cli/why/text.h"
#include "tools/cli/why/trees.h"
#include "tools/common/json.h"

#define WINDOW_US 250000

/* A switch measures rates between two requests, so this one's replies are discarded. */
static int open_window(const struct switch_set *set, const char *const *words, size_t count,
                       struct error *error)
{
    int result = -ENOENT;

    for (size_t n = 0; n < set->count; n++) {
        json_t *reply;
        int status = switches_call(set, n, words, count, NULL, &reply, error);

        result = result ? status : 0;
        json_decref(reply);
    }
    return result || !usleep(WINDOW_US) ? result : error_set(error, EINTR, "interrupted");
}

static int explain_port(const struct switch_set *set, const struct invocation *invocation,
                        struct error *error)
{
    json_t *reply = NULL;
    int result = open_window(set, invocation->words, invocation->count, error);

    if (!result)
        result = switches_call(set, 0, invocation->words, invocation->count, NULL, &reply, error);
    if (!result && set->options->json)
        result = client_print_json(reply, error);
    else if (!result)
        say_port(json_object_get(reply, "why"));
    json_decref(reply);
    return result;
}

/* The ports that PORT or SWITCH:PORT names. */
static json_t *ports_named(json_t *ports, const char *name)
{
    json_t *named = json_array(), *port;
    size_t index;

    json_array_foreach (ports, index, port) {
        const char *owner = json_get_text(port, "switch"), *own = json_get_text(port, "port");
        size_t length = strlen(owner);

        if (!strcasecmp(name, own) || (!strncasecmp(name, owner, length) && name[length] == ':' &&
                                       !strcasecmp(name + length + 1, own)))
            json_array_append(named, port);
    }
    return named;
}

/* `asked` is null for all ports. */
static int print_findings(const struct client_options *options, json_t *ports, json_t *asked,
                          struct error *error)
{
    json_t *found = pause_trees_find(ports, asked);
    json_t *reply = json_pack("{so}", "why", found);
    int result = 0;

    if (!reply)
        return error_no_memory(error);
    json_object_set(found, "ports", asked ? asked : ports);
    if (options->json) {
        result = client_print_json(reply, error);
    } else {
        for (size_t n = 0; n < json_array_size(asked); n++)
            say_port(json_array_get(asked, n));
        if (!asked && !is_set(found, "trees") && !is_set(found, "cycles"))
            puts("No port is pausing its peer, or is paused. `why PORT` looks back a minute.");
        say_trees(found);
    }
    json_decref(reply);
    return result;
}

static int explain_all(const struct switch_set *set, const char *port, struct error *error)
{
    const char *const *words = commands[COMMAND_WHY].words;
    struct switch_outcomes outcomes = {0};
    int result = open_window(set, words, 1, error);

    if (result)
        return result;

    json_t *all = json_object(), *reply;
    for (size_t n = 0; n < set->count; n++) {
        outcomes_add(&outcomes, switches_call(set, n, words, 1, NULL, &reply, error), error);

        const json_t *why = json_object_get(reply, "why");
        merge_rows(all, "ports",
                   set->options->is_fabric ? set->each[n].name.text : json_get_text(why, "name"),
                   json_object_get(why, "ports"));
        json_decref(reply);
    }

    json_t *ports = json_object_get(all, "ports"), *asked = port ? ports_named(ports, port) : NULL;
    if (port && !json_array_size(asked))
        result = error_set(error, EINVAL, "no switch has a port '%.130s'; `show ports` lists them",
                           port);
    else if (outcomes.successes)
        result = print_findings(set->options, ports, asked, error);
    json_decref(asked);
    json_decref(all);
    return result ? result : outcomes_result(&outcomes, error);
}

static int why_run(const struct invocation *invocation, const struct command_call *call,
                   struct error *error)
{
    const char *port = call->argument_count ? call->arguments[0] : NULL;
    struct switch_set set;

    switches_find(&set, &invocation->options);
    return port && !invocation->options.is_fabric ? explain_port(&set, invocation, error)
                                                  : explain_all(&set, port, error);
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_WHY, why_run);
