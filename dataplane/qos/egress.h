/* The egress stages: scheduler, shaper, ECN marking and transmit. Only a port's owner calls them.
 */
#pragma once

#include "dataplane/state.h"

/* Sends what is due. Returns when more is, or TICK_NEVER if that needs an event. */
tick_t egress_serve(struct worker *worker, unsigned port);
