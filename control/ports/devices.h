/*
 * Opens the ports' devices, with the frame memory that they need: at the start, for a change, and
 * when an interface appears. Opening takes tens of milliseconds or more, so a running switch does
 * it in a build (control/loop/builder.h).
 */
#pragma once

#include "control/daemon.h"

/* Checks the ports' device settings, without opening a device. */
int ports_check(const struct config *config, struct error *error);

struct device_spec port_device_spec(const struct config *config, unsigned port);

/* `assumed_bps` is kept from the start, so that a change of `speed` leaves the pauses' times. */
struct port_device_info port_facts_of(const struct device_info *info, uint64_t assumed_bps);

/* One round of opening. It has its own copy of all that it reads, so any thread may go on with it.
 */
struct port_opening {
    struct daemon *daemon;
    struct frame_memory memory;
    struct device_needs needs;
    struct device_info infos[MAX_PORTS]; /* of the devices that were in use as it began */
    struct device *opened[MAX_PORTS];    /* or null */
    uint64_t descriptors;                /* 0 until it has provided memory */
};

/* For the control thread. The switch need not exist yet. */
void opening_begin(struct port_opening *opening, struct daemon *daemon);

/* For a port that is to have no device yet, or one with another MTU: notes what it will need. */
void opening_expect(struct port_opening *opening, const struct config *config, unsigned port);

int opening_open(struct port_opening *opening, const struct config *config, unsigned port,
                 struct error *error);

/* Provides frame memory for the configuration, and starts the devices that are open. */
int opening_start(struct port_opening *opening, const struct config *config, struct error *error);

/* Closes the devices that are still its own. */
void opening_close(struct port_opening *opening);

/* For the control thread, even after a failure: gives the daemon the pools that it has made. */
void opening_keep_memory(const struct port_opening *opening);

/*
 * Starts the EAL, and opens and starts the first devices, which the pollers then have. Leaves their
 * facts and the descriptors in `opening`.
 */
int ports_open(struct daemon *daemon, const struct config *config, struct port_opening *opening,
               struct error *error);

/* Undoes ports_open, even one that failed. */
void ports_close(struct daemon *daemon);
