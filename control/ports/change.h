/* What roceswd does about devices and frame memory before a change to its ports is applied. */
#pragma once

#include "control/loop/loop.h"

extern const struct port_change_ops daemon_port_changes;
