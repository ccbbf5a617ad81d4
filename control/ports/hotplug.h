/*
 * The job that gives running ports their devices and takes them away: as interfaces come and go,
 * and as a change adds or removes ports or raises an MTU. For the control thread.
 */
#pragma once

#include "control/ports/devices.h"

/* Gives the ports, which the switch must have by now, the devices that were opened for them. */
void hotplug_attach_all(struct control_loop *loop, struct port_opening *opening);

/* Has those devices closed instead. */
void hotplug_discard_all(struct control_loop *loop, struct port_opening *opening);

/* Whether so many devices wait for the workers to let go of them that no more may be opened. */
bool hotplug_is_full(const struct control_loop *loop);

/* Why a port has no device, or null if it has one. */
const char *hotplug_absence(const struct control_loop *loop, unsigned port);
