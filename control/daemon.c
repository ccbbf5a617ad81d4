#include "control/daemon.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "control/api/commands.h"
#include "control/api/dpdk_telemetry.h"
#include "control/config/reload.h"
#include "control/ports.h"
#include "control/sd_notify.h"
#include "control/show/qp_rates.h"
#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/stats/switch_info.h"
#include "dataplane/stats/workers.h"

/* Links are polled faster while a peer is awaited, since memif connects in several steps. */
#define DOWN_LINK_POLL (2 * TICKS_PER_MS)
#define PLANNER_HOLDOFF_FACTOR 4 /* times its work */
#define UP_LINK_POLL (10 * TICKS_PER_MS)

#define WORKER_WAIT_TIMEOUT (500 * TICKS_PER_MS)
#define WORKER_WAIT_STEP_US 50

int daemon_check(const struct config *config, const struct notifier *log, struct error *error)
{
    struct port_device_info facts[MAX_PORTS] = {0};
    struct buffer_profile *plan = NULL;
    struct fib *fib = NULL;
    struct kernel_routes expected = {0};

    for (unsigned port = 0; port < config->port_count; port++)
        facts[port].ring_frames = (uint32_t)config->ports[port].ring_frames;
    for (unsigned interface = 0; interface < INTERFACES; interface++)
        expected.taps[interface] = tap_is_wanted(config, interface);

    int result = ports_check(config, error);
    if (!result)
        result = forecast_socket_check(config, error);
    if (!result)
        result = buffer_profile_make(config, facts, &plan, error);
    if (!result)
        result = fib_build(config, &expected, NULL, 1, &fib, error);
    if (!result) {
        buffer_profile_warn(plan, config, log);
        fib_warn(fib, config, log);
    }
    fib_free(fib);
    free(plan);
    return result;
}

void daemon_wait_for_workers(const struct daemon *daemon)
{
    tick_t limit = eal_now() + WORKER_WAIT_TIMEOUT;

    while (!sw_settled(daemon->sw) && eal_now() < limit)
        usleep(WORKER_WAIT_STEP_US);
}

/* Keeps control, and what it starts, off the workers' CPUs if there is any other. */
static void avoid_workers(const struct config *config)
{
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof(cpus), &cpus))
        return;
    for (unsigned worker = 0; worker < config->worker_count; worker++)
        if (config->worker_cpus[worker] >= 0)
            CPU_CLR(config->worker_cpus[worker], &cpus);
    if (CPU_COUNT(&cpus))
        sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void send_lldp(void *daemon, unsigned port, const uint8_t *frame, uint32_t length)
{
    cpu_tx_send(((struct daemon *)daemon)->sw, port, 0, frame, length);
}

static void on_link_frame(void *daemon, const struct msg *letter)
{
    lldp_receive(((struct daemon *)daemon)->lldp, letter->port, letter->bytes, letter->length,
                 eal_now());
}

static tick_t poll_lldp(struct daemon *daemon, tick_t now)
{
    const struct sw *sw = daemon->sw;

    for (unsigned port = 0; port < sw_port_count(sw); port++)
        lldp_set_link(daemon->lldp, port, sw_tables(sw)->ports[port].up,
                      sw_info_read(sw).devices[port].link_bps);
    return lldp_poll(daemon->lldp, sw_config(sw), now);
}

/* Done again and again, since the wall clock may be set. */
static void read_wall_clock(struct daemon *daemon)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);

    uint64_t wall_ns =
        (uint64_t)wall.tv_sec * (TICKS_PER_S / TICKS_PER_NS) + (uint64_t)wall.tv_nsec;
    tick_t now = eal_now();
    event_log_set_clock(daemon->event_log, now, wall_ns);
    daemon->inspect.sessions.epoch_ns = wall_ns - now / TICKS_PER_NS;
}

/* Returns when it is next due. */
static tick_t run_periodic_jobs(struct daemon *daemon, tick_t now)
{
    read_wall_clock(daemon);
    reload_poll(daemon, now);

    tick_t next = now + (ports_poll_links(daemon) ? UP_LINK_POLL : DOWN_LINK_POLL);

    next = min_u64(next, pfc_watchdog_poll(&daemon->watchdog, now));
    next = min_u64(next, event_monitor_poll(&daemon->monitor, now));
    next = min_u64(next, host_warnings_poll(&daemon->host_warnings, now));
    next = min_u64(next, link_test_poll(&daemon->link_test, daemon->sw, now));
    next = min_u64(next, tuning_poll(&daemon->tuning, now));
    next = min_u64(next, inspect_poll(&daemon->inspect, now));
    next = min_u64(next, poll_lldp(daemon, now));
    return min_u64(next, sw_maintain(daemon->sw, now));
}

/* The planner rests in proportion to its work, so that commands and datagrams are still served. */
static tick_t poll_planner(struct daemon *daemon)
{
    struct planner *planner = &daemon->planner;
    tick_t began = eal_now(), holdoff_until = planner->holdoff_until;

    planner->spare_watermarks = tuning_is_running(&daemon->tuning, began);

    tick_t next = planner_poll(planner, began), ended = eal_now();
    if (planner->holdoff_until != holdoff_until)
        planner->holdoff_until =
            max_u64(planner->holdoff_until, ended + PLANNER_HOLDOFF_FACTOR * (ended - began));
    return max_u64(next, planner->holdoff_until);
}

struct periodic_timer {
    struct daemon *daemon;
    struct event *timer;
    tick_t due;
};

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    struct periodic_timer *periodic = argument;
    tick_t now = eal_now();

    (void)unused;
    (void)what;
    if (now >= periodic->due)
        periodic->due = run_periodic_jobs(periodic->daemon, now);

    tick_t next = min_u64(periodic->due, slow_path_poll(&periodic->daemon->slow, now));
    next = min_u64(next, poll_planner(periodic->daemon));

    tick_t wait = sub_floor(next, now); /* under a second */
    evtimer_add(periodic->timer,
                &(struct timeval){.tv_usec = (long)div_round_up(wait, TICKS_PER_US)});
}

void daemon_wake_planner(struct daemon *daemon)
{
    if (eal_now() + UP_LINK_POLL >= daemon->planner.holdoff_until)
        event_active(daemon->timer, EV_TIMEOUT, 0);
}

/* The planner counts what it has no room for. */
static void on_forecast(void *daemon, const struct forecast *forecast)
{
    struct error ignored;

    planner_take(&((struct daemon *)daemon)->planner, forecast, eal_now(), &ignored);
    daemon_wake_planner(daemon);
}

static void on_qp_announcement(void *daemon, const struct forecast_qp *qp)
{
    struct error ignored;

    planner_take_qp(&((struct daemon *)daemon)->planner, qp, eal_now(), &ignored);
    daemon_wake_planner(daemon);
}

static void on_signal(evutil_socket_t number, short what, void *daemon)
{
    (void)what;
    if (number == SIGHUP)
        reload_request(((struct daemon *)daemon)->reload);
    else
        event_base_loopbreak(((struct daemon *)daemon)->events);
}

static int start_lldp_and_slow_path(struct daemon *daemon, struct error *error)
{
    int result = lldp_create(sw_port_count(daemon->sw), &(struct lldp_sender){send_lldp, daemon},
                             &daemon->log, &daemon->lldp, error);

    daemon->slow.sw = daemon->sw;
    daemon->slow.events = daemon->events;
    daemon->slow.log = &daemon->log;
    daemon->slow.on_link_frame = on_link_frame;
    daemon->slow.context = daemon;
    return result ? result : slow_path_start(&daemon->slow, error);
}

static int start_event_log(struct daemon *daemon, struct error *error)
{
    int result = event_log_create(daemon->sw, &daemon->event_log, error);

    if (result)
        return result;
    daemon->tuning.event_log = daemon->event_log;
    read_wall_clock(daemon);
    daemon->inspect.sessions.ids_after = daemon->inspect.sessions.epoch_ns / 1000;
    event_log_add(
        daemon->event_log, (struct event_header){eal_now(), EVENT_SWITCH, "started", NO_EVENT_PORT},
        json_pack("{ss ss}", "name", sw_config(daemon->sw)->name, "version", ROCESW_VERSION));
    return event_monitor_init(&daemon->monitor, &daemon->tuning.source, daemon->event_log, error);
}

static uint64_t device_drops(void *daemon, unsigned port)
{
    return ports_device_counters(daemon, port).rx_missed;
}

/* `*config` becomes null once the switch owns it. */
static int start(struct daemon *daemon, struct config **config, struct error *error)
{
    struct port_device_info facts[MAX_PORTS];
    struct sw_options options = {.io = pollers_io(&daemon->pollers),
                                 .facts = facts,
                                 .resident = true,
                                 .has_slow_path = true,
                                 .seed = rte_rdtsc()};

    /* The socket comes first, so that a second switch with this file touches no port. */
    int result = server_open(daemon->events, (*config)->socket, commands_handle, daemon,
                             &daemon->server, error);
    if (!result)
        result = ports_open(daemon, *config, facts, &options.descriptors, error);
    if (!result)
        result = sw_create(*config, &options, &daemon->sw, error);
    if (result)
        return result;
    *config = NULL;
    daemon->tuning.log = daemon->log;
    daemon->tuning.source = (struct sampler_source){
        daemon->sw, &daemon->watchdog, .device_drops = device_drops, .context = daemon};
    planner_init(&daemon->planner, daemon->sw);
    inspect_init(&daemon->inspect, daemon->sw);

    result = pfc_watchdog_init(&daemon->watchdog, daemon->sw, &daemon->log, error);
    if (!result)
        result = host_warnings_init(&daemon->host_warnings, daemon->sw, &daemon->log, error);
    if (!result)
        result = qp_rates_create(daemon->sw, &daemon->qp_rates, error);
    if (!result)
        result = ports_start(daemon, error);
    if (!result)
        result = start_event_log(daemon, error);
    if (!result)
        result = start_lldp_and_slow_path(daemon, error);
    if (!result)
        result = forecast_socket_open(
            &daemon->slow, &(struct forecast_sink){on_forecast, on_qp_announcement, daemon},
            &daemon->listener, error);
    if (!result)
        result = dpdk_telemetry_open(daemon, error);
    if (!result)
        result = pollers_start(&daemon->pollers, daemon->sw, error);
    if (result)
        return result;
    avoid_workers(sw_config(daemon->sw));
    daemon_wait_for_workers(daemon);
    daemon->started_at = eal_now();
    notify(&daemon->log, "%s is ready at %s", sw_config(daemon->sw)->name,
           sw_config(daemon->sw)->socket);
    sd_notify_send("READY=1", &daemon->log);
    return 0;
}

/* Gives the workers a moment to send LLDP's last frames. */
static void send_lldp_shutdown(struct daemon *daemon)
{
    const struct sw *sw = daemon->sw;
    tick_t limit = eal_now() + WORKER_WAIT_TIMEOUT;

    lldp_withdraw(daemon->lldp, sw_config(sw));
    while (worker_stats_total(sw).cpu_tx_pending && eal_now() < limit)
        usleep(WORKER_WAIT_STEP_US);
}

static void stop(struct daemon *daemon)
{
    if (daemon->started_at) {
        sd_notify_send("STOPPING=1", &daemon->log);
        send_lldp_shutdown(daemon);
    }
    pollers_stop(&daemon->pollers);
    dpdk_telemetry_close(daemon);
    inspect_release(&daemon->inspect);
    forecast_socket_close(daemon->listener);
    slow_path_stop(&daemon->slow);
    lldp_free(daemon->lldp);
    planner_release(&daemon->planner);
    tuning_release(&daemon->tuning);
    event_monitor_release(&daemon->monitor);
    event_log_free(daemon->event_log);
    qp_rates_free(daemon->qp_rates);
    host_warnings_release(&daemon->host_warnings);
    pfc_watchdog_release(&daemon->watchdog);
    sw_destroy(daemon->sw);
    ports_close(daemon);
    if (daemon->server) /* last, so that a start which follows finds the ports free */
        server_close(daemon->server);
}

static int serve(struct daemon *daemon, struct config **config, struct error *error)
{
    static const int caught[] = {SIGTERM, SIGINT, SIGHUP};
    struct event *signals[ARRAY_SIZE(caught)];
    struct periodic_timer periodic = {.daemon = daemon};
    sigset_t hangup;

    daemon->timer = periodic.timer = evtimer_new(daemon->events, on_timer, &periodic);
    bool armed = periodic.timer && !evtimer_add(periodic.timer, &(struct timeval){0});
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        signals[i] = evsignal_new(daemon->events, caught[i], on_signal, daemon);
        armed = armed && signals[i] && !evsignal_add(signals[i], NULL);
    }

    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_sigmask(SIG_UNBLOCK, &hangup, NULL);

    int result = armed ? start(daemon, config, error) : error_no_memory(error);
    if (!result && event_base_dispatch(daemon->events) < 0)
        result = error_set(error, EIO, "the event loop failed");
    stop(daemon);

    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (signals[i])
            event_free(signals[i]);
    if (periodic.timer)
        event_free(periodic.timer);
    return result;
}

static struct event_base *make_event_loop(void)
{
    struct event_config *options = event_config_new();
    struct event_base *events = NULL;

    if (options) {
        event_config_set_flag(options, EVENT_BASE_FLAG_PRECISE_TIMER);
        events = event_base_new_with_config(options);
        event_config_free(options);
    }
    return events;
}

int daemon_run(struct config *config, const char *const *files, size_t file_count,
               const struct notifier *log, struct error *error)
{
    struct daemon daemon = {.log = *log, .events = make_event_loop()};
    int result = daemon.events ? reload_open(files, file_count, &daemon.reload, error)
                               : error_set(error, EIO, "cannot make an event loop");

    if (!result)
        result = serve(&daemon, &config, error);
    reload_close(daemon.reload);
    if (daemon.events)
        event_base_free(daemon.events);
    config_free(config);
    return result;
}
