/*
 * The sockets on which forecasts arrive. For the control thread, of whose time it takes at most
 * half, in short turns; what it has no time for, the kernel drops and counts.
 */
#pragma once

#include "lib/config/config.h"

/* Checks that the key can be read, if `config` wants a listener. */
int forecast_socket_check(const struct config *config, struct error *error);
