/* A running switch: its devices, its workers, and the control thread that owns this struct. */
#pragma once

#include "control/api/server.h"
#include "control/diag/host_warnings.h"
#include "control/diag/link_test.h"
#include "control/events/monitor.h"
#include "control/forecast/planner.h"
#include "control/forecast/socket.h"
#include "control/inspect/inspect.h"
#include "control/kernel/slow_path.h"
#include "control/lldp.h"
#include "control/pfc_watchdog.h"
#include "control/tune/commands.h"
#include "dataplane/poller.h"

struct daemon {
    struct pollers pollers;
    struct sw *sw;
    struct watchdog watchdog;
    struct host_warnings host_warnings;
    struct qp_rates *qp_rates;
    struct event_log *event_log;
    struct event_monitor monitor;
    struct link_test link_test;
    struct tuning tuning;
    struct planner planner;
    struct forecast_socket *listener; /* or null */
    uint64_t unnamed_transfers;       /* written by hand with no id */
    struct event *timer;
    struct slow_path slow;
    struct lldp *lldp;
    struct reload *reload;
    struct inspect inspect;
    struct dpdk_telemetry *dpdk_telemetry;
    struct device_stats losses_at_clear[MAX_PORTS];
    struct notifier log;
    struct event_base *events;
    struct server *server;
    bool eal_started;
    uint64_t frame_memory_bytes;
    tick_t started_at;
};

/* Checks all that can be checked without a device, and tells `log` of doubtful settings. */
int daemon_check(const struct config *config, const struct notifier *log, struct error *error);

/*
 * Takes a checked `config`, which was read from `files`, and runs the switch until a signal stops
 * it. The caller may block SIGHUP: it is let through once it can be acted on.
 */
int daemon_run(struct config *config, const char *const *files, size_t file_count,
               const struct notifier *log, struct error *error);

/* Has the planner look at what it has just been given, as soon as it may. */
void daemon_wake_planner(struct daemon *daemon);

/* Waits, briefly, for the workers to take up a change, so that the next command sees its effect. */
void daemon_wait_for_workers(const struct daemon *daemon);
