/*
 * Linux as the slow path: frames between the workers and the taps, and the kernel's routes and
 * neighbours into the switch. Without taps it only passes on link-local frames. For the control
 * thread, on the real clock.
 */
#pragma once

#include "control/kernel/static_routes.h"

struct slow_path {
    /* For the caller to set; the rest is zero at first. */
    struct sw *sw;
    struct event_base *events;
    const struct notifier *log;
    void (*on_link_frame)(void *context, const struct msg *letter);
    void *context;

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

/* Call it before the workers start. After a failure too, call slow_path_stop. */
int slow_path_start(struct slow_path *slow, struct error *error);
void slow_path_stop(struct slow_path *slow);

/* Takes up a new configuration of the switch, and tells `warnings` of what it could not do. */
void slow_path_apply(struct slow_path *slow, const struct notifier *warnings);

/* Does a bounded amount of what is to do, and returns when to call it next. */
tick_t slow_path_poll(struct slow_path *slow, tick_t now);

/* Zeroes the taps' counters. */
void slow_path_clear(struct slow_path *slow);
