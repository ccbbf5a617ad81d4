/* Notifies the service manager that started the switch, if one did. It keeps no state. */
#pragma once

#include "lib/error.h"

/* Sends `state`, such as "READY=1", to $NOTIFY_SOCKET as sd_notify(3) does. A failure is logged. */
void sd_notify_send(const char *state, const struct notifier *log);
