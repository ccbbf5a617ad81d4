/*
 * `reload` and SIGHUP. One load of the files runs at a time, and each request is answered by a load
 * that started after the request arrived. The control loop owns the state. For the control thread.
 */
#pragma once

#include "control/loop/loop.h"

/* Asks for a reload. Every outcome goes to the log. */
void reload_request(const struct control_loop *loop);
