/*
 * The sockets on which forecasts arrive. For the control thread, of whose time it takes at most
 * half, in short turns; what it has no time for, the kernel drops and counts.
 */
#pragma once

#include <jansson.h>

#include "control/kernel/slow_path.h"
#include "lib/forecast/datagram.h"

struct forecast_socket;

/* Checks that the key can be read, if `config` wants a listener. */
int forecast_socket_check(const struct config *config, struct error *error);

/* Gives null unless the switch's configuration wants one. `slow` has started, and outlives it. */
int forecast_socket_open(const struct slow_path *slow, const struct forecast_sink *sink,
                         struct forecast_socket **listener, struct error *error);

/* These take null. */
void forecast_socket_close(struct forecast_socket *listener);
void forecast_socket_clear(struct forecast_socket *listener);
json_t *forecast_socket_show(const struct forecast_socket *listener);
