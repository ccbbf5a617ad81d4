/* The KEY=VALUE arguments of every command, for help, completion and the manual page. */
#pragma once

#include "lib/api/commands.h"

void command_keys_visit(enum command_id id,
                        void (*visit)(void *context, const struct setting *setting), void *context);
