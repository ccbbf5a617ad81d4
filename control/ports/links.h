/*
 * The job that follows the ports' links, and plans the buffer for each link's speed and rings. For
 * the control thread.
 */
#pragma once

#include "control/daemon.h"

/* For a port that has just been given a device. The next poll finds its link. */
void links_take_device(struct control_loop *loop, unsigned port);
