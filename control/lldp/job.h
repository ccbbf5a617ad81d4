/*
 * Joins the LLDP agent to a running switch: its links, its frames and `show lldp`. For the control
 * thread.
 */
#pragma once

#include "control/lldp/agent.h"
#include "control/loop/loop.h"

/* The agent that a control loop runs. */
struct lldp *lldp_of(const struct control_loop *loop);
