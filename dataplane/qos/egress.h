/* A port's way out: the scheduler, the shaper and the device. For the port's owner. */
#pragma once

#include "dataplane/state.h"

/* Sends what is due. Returns when more is, or TICK_NEVER if that needs an event. */
tick_t egress_serve(struct worker *worker, unsigned port);
