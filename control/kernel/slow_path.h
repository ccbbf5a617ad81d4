/*
 * Linux as the slow path: frames between the workers and the taps, and the kernel's routes and
 * neighbours into the switch. Without taps it only passes on link-local frames. The control loop
 * owns the state. For the control thread, on the real clock.
 */
#pragma once

#include "control/kernel/icmp.h"
#include "control/kernel/neighbors.h"
#include "control/kernel/static_routes.h"
#include "control/loop/builder.h"

#define MAX_DEFERRED_RESOLVES 256

/* The way of the kernel's tables into the switch: an export in slices, and then a build. */
struct fib_update {
    bool is_running;
    tick_t began_at;
    struct cache_export *export; /* or null */
    struct build build;
    struct kernel_routes *routes;
    struct config *config;
    const struct fib *previous;
    struct fib *fib;
};

/* One slice of the static routes' pass. It is a build, so that the FIB stays while it is read. */
struct install_slice {
    bool is_submitted;
    bool is_superseded; /* the configuration has changed since it began */
    struct build build;
    struct config *config; /* null unless it is running, and has the use of netlink and the cache */
    const struct fib *fib;
    struct static_routes progress;
};

struct slow_path {
    struct control_loop *loop;
    struct sw *sw;
    struct event_base *events;
    const struct notifier *log;
    struct lldp *lldp; /* takes the link-local frames */

    bool running;    /* it has a namespace */
    bool refused;    /* it wanted one, and was not allowed */
    bool is_opening; /* its first taps are being made */
    struct netns netns;
    struct netlink netlink;
    struct taps taps;
    struct icmp_sockets icmp;
    struct static_routes static_routes;
    struct install_slice install;
    size_t kernel_route_count; /* the cache's, less the static ones, as of the last poll */
    struct fib_update update;
    bool is_syncing;           /* the reply to a change waits for the kernel */
    tick_t sync_until;         /* at most, once the taps are right */
    struct error sync_warning; /* for that reply, or empty */
    unsigned deferred_count;
    struct path deferred[MAX_DEFERRED_RESOLVES]; /* to resolve, once netlink is free */
    uint64_t resyncs_seen;
    bool warned_full;
    unsigned warned_of; /* a bit for each enum kernel_feature */
    tick_t busy_at;
    tick_t changed_at; /* when the cache first differed from the switch, or 0 */
    tick_t published_at;
    tick_t publish_duration;
    tick_t refresh_at;
    struct kernel_cursor refreshed_to;
    tick_t gateways_at;
    struct gateway_round gateway_round;
};

/* Whether the switch has all of the kernel's tables, and the kernel all of the configuration. */
bool slow_path_is_in_step(const struct slow_path *slow);

/* The slow path that roceswd's control loop runs. */
struct slow_path *slow_path_of(const struct control_loop *loop);
