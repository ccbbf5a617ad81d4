#include "control/daemon.h"

#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "control/api/dpdk_telemetry.h"
#include "control/api/handler.h"
#include "control/config/reload.h"
#include "control/forecast/job.h"
#include "control/forecast/socket.h"
#include "control/kernel/taps.h"
#include "control/loop/background.h"
#include "control/ports/change.h"
#include "control/ports/devices.h"
#include "control/ports/stats.h"
#include "control/sd_notify.h"
#include "control/tune/tuning.h"
#include "dataplane/stats/workers.h"
#include "lib/units.h"

#define PLANNER_HOLDOFF_FACTOR 4
#define WORKER_START_TIMEOUT (30 * TICKS_PER_S)

int daemon_check(const struct config *config, const struct notifier *log, struct error *error)
{
    struct port_device_info devices[MAX_PORTS] = {0};
    struct buffer_profile *profile = NULL;
    struct fib *fib = NULL;
    struct kernel_routes expected = {0};

    for (unsigned port = 0; port < config->port_count; port++)
        devices[port].ring_frames = (uint32_t)config->ports[port].ring_frames;
    for (unsigned interface = 0; interface < INTERFACES; interface++)
        expected.taps[interface] = tap_is_wanted(config, interface);

    int result = ports_check(config, error);
    if (!result)
        result = forecast_socket_check(config, error);
    if (!result)
        result = buffer_profile_make(config, devices, &profile, error);
    if (!result)
        result = fib_build(config, &expected, NULL, &fib, error);
    if (!result) {
        buffer_profile_warn(profile, config, log);
        fib_warn(fib, config, log);
    }
    fib_free(fib);
    free(profile);
    return result;
}

/* Keeps the control thread and its child threads off the workers' CPUs, if there is another CPU. */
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

/* What the wall clock read at tick 0. That changes whenever the wall clock is set. */
static uint64_t read_epoch_ns(void)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);
    return (uint64_t)wall.tv_sec * (TICKS_PER_S / TICKS_PER_NS) + (uint64_t)wall.tv_nsec -
           eal_now() / TICKS_PER_NS;
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    struct daemon *daemon = argument;
    tick_t next = TICK_NEVER;

    (void)unused;
    (void)what;
    daemon->loop.epoch_ns = read_epoch_ns();
    for (enum control_timer timer = 0; timer < CONTROL_TIMERS; timer++) {
        tick_t now = eal_now();

        if (now >= daemon->due[timer])
            daemon->due[timer] = control_loop_poll(&daemon->loop, timer, now);
        next = min_u64(next, daemon->due[timer]);
    }

    tick_t wait = sub_floor(next, eal_now());
    assert(wait < TICKS_PER_S); /* the links' job is always due sooner */
    evtimer_add(daemon->timer,
                &(struct timeval){.tv_usec = (long)div_round_up(wait, TICKS_PER_US)});
}

static void wake(void *context, enum control_timer timer, tick_t at)
{
    struct daemon *daemon = context;

    daemon->due[timer] = min_u64(daemon->due[timer], at);
    event_active(daemon->timer, EV_TIMEOUT, 0);
}

static void resume(void *daemon)
{
    server_resume(((struct daemon *)daemon)->server);
}

static int on_request(void *daemon, const struct server_request *request,
                      struct server_reply *reply)
{
    struct command_call call;
    int result = command_match(request->words, request->count, &call, &reply->error);

    return result ? result : command_run(&((struct daemon *)daemon)->loop, &call, eal_now(), reply);
}

static void on_signal(evutil_socket_t number, short what, void *daemon)
{
    (void)what;
    if (number == SIGHUP)
        reload_request(&((struct daemon *)daemon)->loop);
    else
        ((struct daemon *)daemon)->is_stopping = true;
}

static uint64_t device_drops(void *daemon, unsigned port)
{
    return ports_device_counters(daemon, port).rx_missed;
}

static bool is_being_tuned(const struct control_loop *loop, tick_t now)
{
    return tuning_is_running(tuning_of(loop), now);
}

static const struct timeline *forecasts_of(const struct control_loop *loop)
{
    return &planner_of(loop)->timeline;
}

static int start_control_loop(struct daemon *daemon, struct error *error)
{
    const struct control_loop_options options = {
        .log = daemon->log,
        .context = daemon,
        .wake = wake,
        .resume = resume,
        .builds_on_threads = true,
        .port_changes = &daemon_port_changes,
        .device_drops = device_drops,
        .clock = eal_now,
        .planner_holdoff_factor = PLANNER_HOLDOFF_FACTOR,
        .spare_watermarks = is_being_tuned,
        .forecasts = forecasts_of,
    };

    daemon->loop.epoch_ns = read_epoch_ns();
    return control_loop_start(&daemon->loop, daemon->sw, &options, eal_now(), error);
}

/* `*config` becomes null once the switch owns it. */
static int start(struct daemon *daemon, struct config **config, struct error *error)
{
    struct port_opening opening = {0};
    struct sw_options options = {.io = pollers_io(&daemon->pollers),
                                 .facts = opening.needs.facts,
                                 .may_add_ports = true,
                                 .resident = true,
                                 .has_slow_path = true,
                                 .dispose = background_free,
                                 .seed = rte_rdtsc()};

    /* The socket comes first, so that a second switch with this file touches no port. */
    int result =
        server_open(daemon->events, (*config)->socket, on_request, daemon, &daemon->server, error);
    if (!result)
        result = ports_open(daemon, *config, &opening, error);
    options.descriptors = opening.descriptors;
    if (!result)
        result = sw_create(*config, &options, &daemon->sw, error);
    if (result)
        return result;
    *config = NULL;
    result = start_control_loop(daemon, error);
    if (!result)
        result = dpdk_telemetry_open(daemon, error);
    if (!result)
        result = pollers_start(&daemon->pollers, daemon->sw, error);
    if (result)
        return result;
    avoid_workers(sw_config(daemon->sw));
    if (!control_loop_wait_for_workers(&daemon->loop, WORKER_START_TIMEOUT))
        return error_set(error, ETIMEDOUT, "a worker has not started in %s",
                         time_text(WORKER_START_TIMEOUT).text);
    daemon->started_at = eal_now();
    notify(&daemon->log, "%s is ready at %s", sw_config(daemon->sw)->name,
           sw_config(daemon->sw)->socket);
    sd_notify_send("READY=1", &daemon->log);
    return 0;
}

/* Gives the workers a moment to send the jobs' last frames. */
static void shut_down_jobs(struct daemon *daemon)
{
    tick_t limit = eal_now() + WORKER_WAIT_TIMEOUT;

    control_loop_shutdown(&daemon->loop);
    while (worker_stats_total(daemon->sw).cpu_tx_pending && eal_now() < limit)
        usleep(WORKER_WAIT_STEP_US);
}

static void stop(struct daemon *daemon)
{
    if (daemon->started_at) {
        sd_notify_send("STOPPING=1", &daemon->log);
        shut_down_jobs(daemon);
    }
    pollers_stop(&daemon->pollers);
    dpdk_telemetry_close(daemon);
    control_loop_stop(&daemon->loop);
    sw_destroy(daemon->sw);
    ports_close(daemon);
    if (daemon->server) /* last, so that a start which follows finds the ports free */
        server_close(daemon->server);
}

static tick_t thread_cpu_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (tick_t)time.tv_sec * TICKS_PER_S + (tick_t)time.tv_nsec * TICKS_PER_NS;
}

/* In a turn, the loop serves every timer, client and tap that is ready. */
static int run_turns(struct daemon *daemon, struct error *error)
{
    for (tick_t began = thread_cpu_time(), ended; !daemon->is_stopping; began = ended) {
        if (event_base_loop(daemon->events, EVLOOP_ONCE) < 0)
            return error_set(error, EIO, "the event loop failed");
        ended = thread_cpu_time();
        daemon->longest_turn = max_u64(daemon->longest_turn, ended - began);
    }
    return 0;
}

static int start_turns_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    (void)error;
    *(struct daemon **)state = daemon_of(loop);
    return 0;
}

static void clear_turns_job(void *state, tick_t now)
{
    (void)now;
    (*(struct daemon **)state)->longest_turn = 0;
}

static const struct control_job turns_job = {
    .order = 910,
    .state_bytes = sizeof(struct daemon *),
    .start = start_turns_job,
    .clear = clear_turns_job,
};
CONTROL_JOB_REGISTER(turns_job);

static int serve(struct daemon *daemon, struct config **config, struct error *error)
{
    static const int caught[] = {SIGTERM, SIGINT, SIGHUP};
    struct event *signals[ARRAY_SIZE(caught)];
    sigset_t hangup;

    daemon->timer = evtimer_new(daemon->events, on_timer, daemon);
    bool armed = daemon->timer && !evtimer_add(daemon->timer, &(struct timeval){0});
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        signals[i] = evsignal_new(daemon->events, caught[i], on_signal, daemon);
        armed = armed && signals[i] && !evsignal_add(signals[i], NULL);
    }

    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_sigmask(SIG_UNBLOCK, &hangup, NULL);

    int result = armed ? start(daemon, config, error) : error_no_memory(error);
    if (!result)
        result = run_turns(daemon, error);
    stop(daemon);

    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (signals[i])
            event_free(signals[i]);
    if (daemon->timer)
        event_free(daemon->timer);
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
    struct daemon daemon = {
        .log = *log, .events = make_event_loop(), .files = files, .file_count = file_count};

    /* Small blocks would otherwise pile up as a table is freed, for one later malloc to merge. */
    mallopt(M_MXFAST, 0);

    int result = daemon.events ? serve(&daemon, &config, error)
                               : error_set(error, EIO, "cannot make an event loop");

    if (daemon.events)
        event_base_free(daemon.events);
    config_free(config);
    return result;
}
