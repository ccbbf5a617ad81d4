/*
 * The slow path's work on tables: the kernel's routes and neighbours into the FIB, and the
 * configuration's into the kernel, in slices and on the builder's thread. For the control thread.
 */
#pragma once

#include "control/kernel/slow_path.h"

/* How long the start, or the reply to a change, waits for the kernel to be in step. */
#define SYNC_TIMEOUT (200 * TICKS_PER_MS)

/* Before the first frames, when nothing waits for this thread and the builder has not started. */
void sync_at_start(struct slow_path *slow);

/* Does a slice, and returns whether this thread has more to do at once. */
bool sync_poll(struct slow_path *slow, tick_t now);

/* After the builder has stopped. */
void sync_stop(struct slow_path *slow);

/* Whether another thread is using the netlink sockets, for the taps or the static routes. */
bool sync_netlink_is_lent(const struct slow_path *slow);

/* Pauses or resumes the reading of netlink. Call it whenever the taps begin or end a change. */
void sync_pause_netlink(struct slow_path *slow);

/* Has the kernel resolve a gateway: now, or in sync_resolve_deferred if netlink is lent. */
void sync_resolve(struct slow_path *slow, const struct path *path);
void sync_resolve_deferred(struct slow_path *slow);
