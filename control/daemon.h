/* A running switch: its devices, its workers, and the control thread that owns this struct. */
#pragma once

#include "control/api/server.h"
#include "control/loop/loop.h"
#include "control/ports/frame_memory.h"
#include "dataplane/poller.h"

struct daemon {
    struct pollers pollers;
    struct sw *sw;
    struct control_loop loop; /* holds each feature's state */
    tick_t due[CONTROL_TIMERS];
    struct event *timer; /* fires at the earliest of `due` */
    struct event_base *events;
    struct server *server;
    struct notifier log;
    const char *const *files; /* of its configuration */
    size_t file_count;
    struct {
        struct device_stats at_clear; /* of the port's present device */
        struct device_stats of_earlier_devices;
    } losses[MAX_PORTS];
    struct device_stats removed_ports_losses;
    bool eal_started;
    struct frame_memory frame_memory;
    tick_t started_at;
    tick_t longest_turn; /* of the event loop, in the thread's CPU time, since the last clear */
    bool is_stopping;
};

/* For the jobs and commands that only roceswd has. */
static inline struct daemon *daemon_of(const struct control_loop *loop)
{
    return loop->options.context;
}

/* Checks all that can be checked without a device, and warns `log` of doubtful settings. */
int daemon_check(const struct config *config, const struct notifier *log, struct error *error);

/*
 * Takes ownership of a checked `config`, which was read from `files`, and runs the switch until a
 * signal stops it. The caller may block SIGHUP: it is unblocked once its handler is installed.
 */
int daemon_run(struct config *config, const char *const *files, size_t file_count,
               const struct notifier *log, struct error *error);
