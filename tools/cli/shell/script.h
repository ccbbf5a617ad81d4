/* Runs a sequence of commands: typed, piped, or from a file that `source` names. */
#pragma once

#include <signal.h>

#include "tools/cli/shell/line.h"

struct shell_script {
    const struct client_options *options;
    Tokenizer *tokenizer;
    bool finished;
    struct shell_script *outer; /* the script that sourced this one, or null */
    const char *file;           /* or null */
    unsigned long line;         /* 0 where lines are not counted */
    dev_t device;
    ino_t inode;
};

/* Set by a signal handler, to stop every script file that is running. */
extern volatile sig_atomic_t script_interrupted;

/* These print their errors, and return the exit status: that of the first command that failed. */
int script_run_command(struct shell_script *script, const struct invocation *invocation);
int script_run_line(struct shell_script *script, const char *line);
int script_run_piped(struct shell_script *script);
