#include "control/ports/hotplug.h"

#include <assert.h>

#include "control/loop/background.h"
#include "control/loop/builder.h"
#include "control/ports/links.h"
#include "control/ports/stats.h"
#include "dataplane/portset.h"
#include "dataplane/stats/switch_info.h"
#include "lib/config/change.h"

#define INTERFACE_POLL (20 * TICKS_PER_MS)
#define RETRY_INTERVAL (500 * TICKS_PER_MS)
#define CHANGE_TIMEOUT (10 * TICKS_PER_S) /* for which a change's reply waits for its devices */
#define MAX_CLOSING (3 * MAX_PORTS)

struct hotplug {
    struct control_loop *loop;
    struct daemon *daemon;
    tick_t polled_at;
    struct {
        tick_t open_at;
        struct error failure; /* of the last try to open it, or empty */
    } ports[MAX_PORTS];
    struct portset awaited; /* by the reply to a change, until they have had one try */
    struct portset failed;  /* those of them that the reply is to warn of */
    tick_t reply_by;

    /* Devices that no port has, oldest first. No worker can be using the first `unused_count`. */
    struct device *closing[MAX_CLOSING];
    unsigned closing_count, unused_count;
    bool needs_grace_period;

    /* The build, which closes devices and then opens one. */
    struct build build;
    bool is_submitted;
    unsigned closed_count;
    struct config *config; /* null if it opens none */
    unsigned port;
    struct port_opening opening;
    int result;
    struct error error;
};

static const struct control_job hotplug_job;

static bool lacks_device(const struct hotplug *hotplug, unsigned port)
{
    return config_has_port(sw_config(hotplug->loop->sw), port) &&
           hotplug->daemon->pollers.devices[port] == no_device;
}

static void close_later(struct hotplug *hotplug, struct device *device)
{
    assert(hotplug->closing_count < MAX_CLOSING);
    hotplug->closing[hotplug->closing_count++] = device;
    hotplug->needs_grace_period = true;
}

static void detach(struct hotplug *hotplug, unsigned port)
{
    struct daemon *daemon = hotplug->daemon;

    ports_keep_device_counters(daemon, port);
    close_later(hotplug, daemon->pollers.devices[port]);
    pollers_set_device(&daemon->pollers, port, no_device);
    hotplug->ports[port].open_at = 0;
    control_loop_wake(hotplug->loop, CONTROL_TIMER_PERIODIC, 0);
}

void hotplug_attach_all(struct control_loop *loop, struct port_opening *opening)
{
    struct hotplug *hotplug = control_loop_state(loop, &hotplug_job);

    for (unsigned port = 0; port < sw_port_count(loop->sw); port++) {
        if (!opening->opened[port])
            continue;
        assert(lacks_device(hotplug, port));
        pollers_set_device(&hotplug->daemon->pollers, port, opening->opened[port]);
        opening->opened[port] = NULL;
        *hotplug->ports[port].failure.text = '\0';
        links_take_device(loop, port);
    }
}

void hotplug_discard_all(struct control_loop *loop, struct port_opening *opening)
{
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        if (opening->opened[port])
            close_later(control_loop_state(loop, &hotplug_job), opening->opened[port]);
        opening->opened[port] = NULL;
    }
}

bool hotplug_is_full(const struct control_loop *loop)
{
    return ((struct hotplug *)control_loop_state(loop, &hotplug_job))->closing_count > MAX_PORTS;
}

const char *hotplug_absence(const struct control_loop *loop, unsigned port)
{
    const struct hotplug *hotplug = control_loop_state(loop, &hotplug_job);
    const char *failure = hotplug->ports[port].failure.text;

    return !lacks_device(hotplug, port) ? NULL : *failure ? failure : "waiting for its interface";
}

/* A port whose device can be opened now, or NO_PORT. An old one on its interface must close first.
 */
static unsigned next_to_open(struct hotplug *hotplug, tick_t now)
{
    const struct config *config = sw_config(hotplug->loop->sw);

    if (hotplug->unused_count < hotplug->closing_count)
        return NO_PORT;
    for (unsigned port = 0; port < config->port_count; port++) {
        if (!lacks_device(hotplug, port) || now < hotplug->ports[port].open_at)
            continue;

        const struct device_spec spec = port_device_spec(config, port);
        if (!device_is_missing(&spec))
            return port;
        *hotplug->ports[port].failure.text = '\0';
        hotplug->ports[port].open_at = now + INTERFACE_POLL;
        portset_remove(&hotplug->awaited, port);
    }
    return NO_PORT;
}

static bool begin_build(void *context)
{
    struct hotplug *hotplug = context;

    hotplug->closed_count = hotplug->unused_count;
    hotplug->port = next_to_open(hotplug, eal_now());
    if (hotplug->port != NO_PORT) {
        hotplug->config = config_hold(sw_config(hotplug->loop->sw));
        opening_begin(&hotplug->opening, hotplug->daemon);
    }
    return true;
}

static void run_build(void *context)
{
    struct hotplug *hotplug = context;

    for (unsigned i = 0; i < hotplug->closed_count; i++) {
        device_close(hotplug->closing[i]);
        hotplug->closing[i] = NULL;
    }
    if (!hotplug->config)
        return;
    hotplug->result =
        opening_open(&hotplug->opening, hotplug->config, hotplug->port, &hotplug->error);
    if (!hotplug->result)
        hotplug->result = opening_start(&hotplug->opening, hotplug->config, &hotplug->error);
    if (hotplug->result)
        opening_close(&hotplug->opening);
}

/* A cause is logged once, however many tries meet it. */
static void note_failure(struct hotplug *hotplug, unsigned port, tick_t now)
{
    const struct device_spec spec = port_device_spec(sw_config(hotplug->loop->sw), port);

    if (device_is_missing(&spec)) /* it has gone again */
        return;
    if (strcmp(hotplug->ports[port].failure.text, hotplug->error.text) != 0)
        notify(&hotplug->daemon->log, "warning: %s; the port stays down meanwhile",
               hotplug->error.text);
    if (portset_has(&hotplug->awaited, port))
        portset_add(&hotplug->failed, port);
    hotplug->ports[port].failure = hotplug->error;
    hotplug->ports[port].open_at = now + RETRY_INTERVAL;
}

static void end_build(void *context, tick_t now)
{
    struct hotplug *hotplug = context;

    hotplug->closing_count -= hotplug->closed_count;
    hotplug->unused_count -= hotplug->closed_count;
    memmove(hotplug->closing, hotplug->closing + hotplug->closed_count,
            hotplug->closing_count * sizeof(struct device *));
    hotplug->is_submitted = false;
    control_loop_wake(hotplug->loop, CONTROL_TIMER_PERIODIC, now);
    if (!hotplug->config)
        return;
    opening_keep_memory(&hotplug->opening);
    if (hotplug->result) {
        note_failure(hotplug, hotplug->port, now);
    } else {
        sw_set_descriptors(hotplug->loop->sw, hotplug->opening.descriptors);
        hotplug_attach_all(hotplug->loop, &hotplug->opening);
    }
    portset_remove(&hotplug->awaited, hotplug->port);
    background_free_config(hotplug->config);
    hotplug->config = NULL;
}

static void detach_gone(struct hotplug *hotplug)
{
    const struct config *config = sw_config(hotplug->loop->sw);

    for (unsigned port = 0; port < config->port_count; port++) {
        if (!device_is_gone(hotplug->daemon->pollers.devices[port]))
            continue;
        notify(&hotplug->daemon->log,
               "port %s: its interface has been deleted, renamed or moved, and it waits for one "
               "of that name",
               config->ports[port].name);
        detach(hotplug, port);
    }
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    struct hotplug *hotplug = state;

    if (now >= hotplug->polled_at + INTERFACE_POLL) {
        hotplug->polled_at = now;
        detach_gone(hotplug);
    }
    if (hotplug->needs_grace_period)
        hotplug->needs_grace_period = sw_begin_grace_period(loop->sw, &(struct error){0});
    if (!hotplug->needs_grace_period && sw_settled(loop->sw))
        hotplug->unused_count = hotplug->closing_count;
    if (!hotplug->is_submitted &&
        (hotplug->unused_count || next_to_open(hotplug, now) != NO_PORT)) {
        hotplug->is_submitted = true;
        builder_submit(loop, &hotplug->build, now);
    }
    return hotplug->unused_count < hotplug->closing_count ? now + BACKGROUND_POLL
                                                          : hotplug->polled_at + INTERFACE_POLL;
}

/* A device takes any MTU up to the one that it was opened with. */
static void reconfigure_job(void *state, const struct notifier *warnings)
{
    struct hotplug *hotplug = state;
    const struct config *before = hotplug->loop->replaced, *config = sw_config(hotplug->loop->sw);

    (void)warnings;
    for (unsigned port = 0; port < config->port_count; port++) {
        const struct device *device = hotplug->daemon->pollers.devices[port];
        bool is_new = config_has_port(config, port) && !config_has_port(before, port);
        bool is_unfit = device != no_device && (config->ports[port].is_vacant ||
                                                config->ports[port].mtu > device_info(device)->mtu);

        if (is_unfit)
            detach(hotplug, port);
        if (is_new) {
            ports_restart_device_counters(hotplug->daemon, port);
            *hotplug->ports[port].failure.text = '\0';
            hotplug->ports[port].open_at = 0;
        }
        if (!is_new && !is_unfit)
            continue;
        hotplug->reply_by = eal_now() + CHANGE_TIMEOUT;
        if (lacks_device(hotplug, port))
            portset_add(&hotplug->awaited, port);
        else
            portset_remove(&hotplug->awaited, port);
    }
}

static bool is_reconfigured(void *state, const struct notifier *warnings)
{
    struct hotplug *hotplug = state;

    FOR_EACH_PORT (port, &hotplug->failed, MAX_PORTS) {
        notify(warnings, "%s; the port stays down meanwhile", hotplug->ports[port].failure.text);
        portset_remove(&hotplug->failed, port);
    }
    if (!hotplug->closing_count && portset_is_empty(&hotplug->awaited))
        hotplug->reply_by = 0;
    return eal_now() >= hotplug->reply_by;
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    struct hotplug *hotplug = state;

    (void)now;
    (void)error;
    hotplug->loop = loop;
    hotplug->daemon = daemon_of(loop);
    hotplug->build = (struct build){
        .begin = begin_build, .run = run_build, .end = end_build, .context = hotplug};
    for (unsigned port = 0; port < sw_port_count(loop->sw); port++)
        if (lacks_device(hotplug, port))
            notify(&hotplug->daemon->log, "port %s waits for its interface",
                   sw_config(loop->sw)->ports[port].name);
    return 0;
}

/* The workers and the builder have stopped. */
static void stop_job(void *state)
{
    struct hotplug *hotplug = state;

    if (hotplug->config) {
        opening_close(&hotplug->opening);
        opening_keep_memory(&hotplug->opening);
        config_free(hotplug->config);
    }
    for (unsigned i = 0; i < hotplug->closing_count; i++)
        device_close(hotplug->closing[i]);
}

/* It is polled before the links' job, which then finds a port without a device down. */
static const struct control_job hotplug_job = {
    .order = 115,
    .state_bytes = sizeof(struct hotplug),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .reconfigure = reconfigure_job,
    .is_reconfigured = is_reconfigured,
};
CONTROL_JOB_REGISTER(hotplug_job);
