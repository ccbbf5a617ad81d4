/*
 * Runs the control socket's commands. Each is declared in lib/api/commands.c, and its feature's
 * file registers a handler for it with COMMAND_REGISTER. For the control thread.
 */
#pragma once

#include "control/api/server.h"
#include "control/loop/loop.h"
#include "lib/api/commands.h"

struct command_context {
    struct control_loop *loop;
    const struct command_call *call;
    tick_t now;
    json_t *result; /* an empty object, for the handler to fill */
    const struct notifier *warnings;
    struct error *error;
    struct server_reply *reply; /* for a reply that comes in parts, or later */
};

enum command_effect {
    COMMAND_READS,
    COMMAND_CHANGES, /* the reply waits for the workers: control_loop_confirm_change */
};

struct command_handler {
    enum command_id id;
    enum command_effect effect;
    /* Returns 0, -EINVAL if the command was wrong, or another negative errno. */
    int (*run)(const struct command_context *context);
};

/* A second handler for one command fails to link. */
#define COMMAND_REGISTER(id, effect, run)                                                          \
    const struct command_handler handler_of_##id = {id, effect, run};                              \
    static const struct command_handler *const entry_of_##id                                       \
        __attribute__((used, section("rocesw_commands"))) = &handler_of_##id

/* Null for a command that only the CLI runs. */
const struct command_handler *command_handler_find(enum command_id id);

/* Fills `reply` as a request_handler does. Fails with -ENOSYS if the command has no handler. */
int command_run(struct control_loop *loop, const struct command_call *call, tick_t now,
                struct server_reply *reply);

/*
 * Adds `value` to the result, and takes ownership of it. A null `value` means that memory ran out.
 */
int command_reply(const struct command_context *context, const char *key, json_t *value);

/* A notifier that appends each message to a JSON array. */
struct notifier warnings_into(json_t *array);
