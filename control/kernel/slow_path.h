/*
 * Linux as the slow path: frames between the workers and the taps, and the kernel's routes and
 * neighbours into the switch. Without taps it only passes on link-local frames. The control loop
 * owns the state. For the control thread, on the real clock.
 */
#pragma once

#include "control/kernel/static_routes.h"
#include "control/loop/loop.h"

struct slow_path {
    struct sw *sw;
    struct event_base *events;
    const struct notifier *log;
    struct lldp *lldp; /* takes the link-local frames */

    bool running; /* it has a namespace */
    bool refused; /* it wanted one, and was not allowed */
    struct netns netns;
    struct netlink netlink;
    struct taps taps;
    struct static_routes static_routes;
    uint64_t resyncs_seen;
    bool warned_full;
    tick_t busy_at;
    tick_t changed_at; /* when the cache first differed from the switch, or 0 */
    tick_t published_at;
    tick_t publish_duration;
    tick_t refresh_at;
    tick_t gateways_at;
};

/* The slow path that roceswd's control loop runs. */
struct slow_path *slow_path_of(const struct control_loop *loop);
