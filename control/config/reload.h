/*
 * `reload` and SIGHUP. One reading of the files is under way at a time, and each request is
 * answered by a reading that began after it came. For the control thread.
 */
#pragma once

#include "control/daemon.h"

/* It notes where the files are now, whatever becomes of the working folder. */
int reload_open(const char *const *files, size_t count, struct reload **reload,
                struct error *error);
void reload_close(struct reload *reload);

/* Asks for a reload. Every outcome goes to the log. */
void reload_request(struct reload *reload);

/* Asks for one too, and puts the reply off until it has ended. */
int reload_command(struct daemon *daemon, struct server_reply *reply);

/* Begins a reading that was asked for, and applies one that has ended. */
void reload_poll(struct daemon *daemon, tick_t now);
