/*
 * The UDP sockets on which forecasts arrive. The control loop owns them. They use at most half of
 * the control thread's time, in short slices. The kernel drops and counts the excess datagrams.
 */
#pragma once

#include "lib/config/config.h"

/* Checks that the key can be read, if `config` wants a listener. */
int forecast_socket_check(const struct config *config, struct error *error);
