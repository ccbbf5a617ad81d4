/*
 * The commands for which the CLI does more than send the words and print the reply. Each registers
 * its handler in its own file.
 */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

struct cli_handler {
    enum command_id id;
    int (*run)(const struct invocation *invocation, const struct command_call *call,
               struct error *error);
};

#define CLI_HANDLER_REGISTER(id, function)                                                         \
    static const struct cli_handler id##_handler = {id, function};                                 \
    static const struct cli_handler *const id##_entry                                              \
        __attribute__((used, section("rocesw_cli_handlers"))) = &id##_handler

/* Null if the command has none. */
const struct cli_handler *cli_handler_find(enum command_id id);
