/* Answers the control socket's commands. */
#pragma once

#include "control/api/server.h"

/* `daemon` is a struct daemon. */
int commands_handle(void *daemon, const struct server_request *request, struct server_reply *reply);
