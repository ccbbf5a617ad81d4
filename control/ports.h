/*
 * The daemon's devices and frame memory, and the job that starts them and follows their links.
 * `struct daemon` owns them. For the control thread.
 */
#pragma once

#include "control/daemon.h"
#include "dataplane/stats/ports.h"

/* Checks the ports' device settings, without opening a device. */
int ports_check(const struct config *config, struct error *error);

/*
 * Starts the EAL, opens each port's device, and creates the mempool. Fills `devices`, by port, and
 * sets `descriptors` to the number of frames that the buffer may hold.
 */
int ports_open(struct daemon *daemon, const struct config *config, struct port_device_info *devices,
               uint64_t *descriptors, struct error *error);

/* Undoes ports_open, even one that failed. */
void ports_close(struct daemon *daemon);

/*
 * A port's stats with its device's losses. A receive loss counts as received and dropped, and a
 * transmit loss as dropped and not sent, so that frames still balance. Pauses that a NIC handled
 * itself are counted with the switch's.
 */
struct port_stats ports_read_stats(const struct daemon *daemon, unsigned port);
struct frame_stats ports_read_frame_stats(const struct daemon *daemon);

/* What the device alone has counted since the last clear. */
struct device_stats ports_device_counters(const struct daemon *daemon, unsigned port);
