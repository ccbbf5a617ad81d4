/* DPDK's log: kept out of sight, and quoted when a call fails. Any thread may write to it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "lib/error.h"

/* Takes over the log and returns its stream, or null. With `echo` it also goes to stderr. */
FILE *eal_log_open(bool echo);

/* Forgets what was logged. Call it before a step whose failure eal_log_error will report. */
void eal_log_clear(void);

/* Writes "WHAT: the logged complaints", or the text of `code` if none, and returns -code. */
int eal_log_error(struct error *error, int code, const char *what);
