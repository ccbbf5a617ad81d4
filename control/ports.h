/* The daemon's devices and frame memory, and the job that starts them and follows their links. */
#pragma once

#include "control/daemon.h"
#include "dataplane/stats/ports.h"

/* Checks what the ports say of their devices, without opening any. */
int ports_check(const struct config *config, struct error *error);

/*
 * Starts the EAL, opens each port's device, and makes the memory that the configuration needs on
 * them. Gives what was learnt of them, and how many frames the buffer may hold.
 */
int ports_open(struct daemon *daemon, const struct config *config, struct port_device_info *facts,
               uint64_t *descriptors, struct error *error);

/* Undoes as much as was done. */
void ports_close(struct daemon *daemon);

/*
 * A port's totals with its device's losses: one on the way in counts as received and dropped,
 * and one on the way out as dropped and not sent, so that frames still balance. The pauses that
 * a NIC handled by itself are counted with the switch's.
 */
struct port_stats ports_totals(const struct daemon *daemon, unsigned port);
struct frame_stats ports_frame_totals(const struct daemon *daemon);

/* What the device alone has counted since the last clear. */
struct device_stats ports_device_counters(const struct daemon *daemon, unsigned port);
