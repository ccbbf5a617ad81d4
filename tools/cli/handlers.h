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
    bool covers_fabric; /* it deals with several sockets itself */
};

#define CLI_HANDLER_ENTRY(name, ...)                                                               \
    static const struct cli_handler *const name                                                    \
        __attribute__((used, section("rocesw_cli_handlers"))) = &(const struct cli_handler)        \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

#define CLI_HANDLER_REGISTER(id, function) CLI_HANDLER_ENTRY(id##_entry, id, function, false)
#define CLI_FABRIC_HANDLER_REGISTER(id, function) CLI_HANDLER_ENTRY(id##_entry, id, function, true)

/* Null if the command has none. */
const struct cli_handler *cli_handler_find(enum command_id id);
