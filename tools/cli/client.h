/* Runs the CLI's commands. Each has its own connection, so a shell survives a switch's restart. */
#pragma once

#include "lib/api/commands.h"
#include "tools/cli/options.h"

/* Sends a command to the switch that the options select. The caller frees `result`. */
int client_call(const struct client_options *options, const char *const *words, size_t count,
                const struct notifier *warnings, json_t **result, struct error *error);

/* Prints each of the switch's warnings on standard error. */
extern const struct notifier client_warnings;

/* Sends the command as it was typed, and prints its warnings. The caller frees `result`. */
int client_forward(const struct invocation *invocation, json_t **result, struct error *error);

/* Prints a command's result as tables, or as JSON if the options say so. */
int client_print(const struct client_options *options, enum command_id id, json_t *result,
                 struct error *error);
int client_print_json(const json_t *result, struct error *error);

/* Runs a command, or `help`, and prints its result. */
int client_run(const struct invocation *invocation, struct error *error);

/* Prints the error, if `result` is one, and returns the exit status for it. */
int client_report_error(int result, const struct error *error);

/*
 * Flushes stdout in a stream of results. -EPIPE and -EINTR mean that the stream has ended normally.
 */
int client_flush(struct error *error);
