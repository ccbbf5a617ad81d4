/*
 * `reload` and SIGHUP. One reading of the files is under way at a time, and each request is
 * answered by a reading that began after it came. For the control thread.
 */
#pragma once

#include "control/loop/loop.h"

/* Asks for a reload. Every outcome goes to the log. */
void reload_request(const struct control_loop *loop);
