/*
 * DPDK's memif driver never frees a transmit queue's interrupt handle, which takes 27 KB of the
 * EAL's fixed memory. So the handles that it makes for a port are noted, and those left are freed.
 */
#pragma once

#include "dataplane/io/device.h"

/* Starts zeroed. */
struct queue_handles {
    struct rte_intr_handle *each[2 * DEVICE_MAX_QUEUES];
};

/* Notes those that this thread makes and frees, until it is called again with null. */
void queue_handles_watch(struct queue_handles *handles);

/* For a port that has been closed. */
void queue_handles_release(struct queue_handles *handles);
