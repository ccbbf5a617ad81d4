/*
 * A daemon's log on standard error, which never makes its caller wait for a reader. Text goes
 * through a bounded queue to a thread that writes it. Text that does not fit or cannot be written
 * is lost and counted, and the log says so when it can. A process has one. Any thread may write.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

#define STDERR_QUEUE_BYTES (256 << 10)

/*
 * Until this call, and if standard error is a regular file, which has no reader to wait for, text
 * is written at once. `program` starts the line that reports a loss.
 */
int stderr_queue_start(const char *program, struct error *error);

/* Takes whole lines, and keeps or loses all of them. */
void stderr_queue_write(const char *text, size_t length);

uint64_t stderr_queue_lost_lines(void);

/* Before exiting: waits for the queue to be written, for at most a second. */
void stderr_queue_flush(void);
