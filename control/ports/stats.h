/* The ports' counters, with those of their devices. For the control thread. */
#pragma once

#include "control/daemon.h"
#include "dataplane/stats/ports.h"

/*
 * A port's stats with its device's losses. A receive loss counts as received and dropped, and a
 * transmit loss as dropped and not sent, so that frames still balance. Pauses that a NIC handled
 * itself are counted with the switch's.
 */
struct port_stats ports_read_stats(const struct daemon *daemon, unsigned port);
struct frame_stats ports_read_frame_stats(const struct daemon *daemon);

/* What the port's devices alone have counted since the last clear. */
struct device_stats ports_device_counters(const struct daemon *daemon, unsigned port);

/* Just before the port loses its device. */
void ports_keep_device_counters(struct daemon *daemon, unsigned port);

/* As a new port takes this index: the old one's losses stay in the switch's totals. */
void ports_restart_device_counters(struct daemon *daemon, unsigned port);
