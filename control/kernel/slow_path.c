#include "control/kernel/slow_path.h"

#include <errno.h>

#include "control/daemon.h"
#include "control/kernel/sync.h"
#include "control/lldp/job.h"
#include "dataplane/cpu/punt.h"
#include "dataplane/io/eal/eal.h"
#include "dataplane/stats/switch_info.h"

/*
 * Workers make no system call, so they cannot wake the control thread. It polls for punted frames.
 */
#define BUSY_POLL (100 * TICKS_PER_US)
#define IDLE_POLL TICKS_PER_MS
#define LINK_LOCAL_POLL (10 * TICKS_PER_MS) /* without taps, only LLDP frames are of use */
#define BUSY_FOR (10 * TICKS_PER_MS)

#define LOOPBACK_INDEX 1

static bool wants_taps(const struct config *config)
{
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++)
        if (tap_is_wanted(config, nth_interface_number(config, n)))
            return true;
    return false;
}

static void close_all(struct slow_path *slow)
{
    taps_close(&slow->taps);
    icmp_close(&slow->icmp);
    netlink_close(&slow->netlink);
    netns_close(&slow->netns);
    slow->running = false;
}

static int open_all(struct slow_path *slow, struct error *error)
{
    int result = netns_open(&slow->netns, sw_config(slow->sw)->netns, error);

    if (result)
        return result;
    slow->taps = (struct taps){.sw = slow->sw,
                               .events = slow->events,
                               .log = slow->log,
                               .netns = &slow->netns,
                               .netlink = &slow->netlink,
                               .are_stale = true};
    result = netlink_open(&slow->netlink, &slow->netns);
    if (!result)
        result = netlink_set_link(&slow->netlink, LOOPBACK_INDEX, NULL, 0, true);
    if (result)
        error_set(error, -result, "cannot use netlink (%s)", strerror(-result));
    else
        result = icmp_open(&slow->icmp, &slow->netns, error);
    if (result)
        close_all(slow);
    slow->running = slow->is_opening = !result;
    return result;
}

/* A slow path whose first taps cannot be made is closed. */
static int end_tap_changes(struct slow_path *slow, struct error *error)
{
    int result = taps_end_changes(&slow->taps, error);

    if (result && slow->is_opening)
        close_all(slow);
    slow->is_opening = false;
    return result;
}

static void disable_slow_path(struct slow_path *slow, const struct notifier *log,
                              const struct error *why)
{
    slow->refused = true;
    notify(log, "no slow path, so no ARP, ND or ping, and routing needs [neighbors]: %s",
           why->text);
}

static int slow_path_start(struct slow_path *slow, struct error *error)
{
    const struct config *config = sw_config(slow->sw);

    if (config->slow_path == SLOW_PATH_NO ||
        (config->slow_path == SLOW_PATH_AUTO && !config->netns && !wants_taps(config)))
        return 0;

    int result = open_all(slow, error);
    if (!result) {
        taps_begin_changes(&slow->taps, false);
        result = end_tap_changes(slow, error);
    }
    if (!result)
        sync_at_start(slow);
    else if (config->slow_path == SLOW_PATH_AUTO)
        disable_slow_path(slow, slow->log, error);
    else
        error_prefix(error, "[switch] slow_path = yes");
    return slow->refused ? 0 : result;
}

static void slow_path_stop(struct slow_path *slow)
{
    if (!slow->running)
        return;
    taps_end_changes(&slow->taps, &(struct error){0});
    sync_stop(slow);
    if (!slow->netns.made)
        static_routes_withdraw(&slow->taps);
    close_all(slow);
}

static void begin_tap_changes(struct slow_path *slow)
{
    if (!sync_netlink_is_lent(slow))
        taps_begin_changes(&slow->taps, true);
    sync_pause_netlink(slow);
}

/* Whether the taps have yet to follow a change, since the static routes have the use of netlink. */
static bool taps_lag(const struct slow_path *slow)
{
    const struct config *before = slow->loop->replaced, *config = sw_config(slow->sw);
    bool lag = slow->taps.are_stale;

    for (unsigned port = 0; port < config->port_count; port++)
        lag |= port >= before->port_count ||
               before->ports[port].enabled != config->ports[port].enabled;
    return slow->install.config && lag;
}

static void keep_warning(void *slow, const char *text)
{
    error_set(&((struct slow_path *)slow)->sync_warning, 0, "%s", text);
}

/* Follows the configuration and the links. A failure goes to the change that waits, or the log. */
static void poll_taps(struct slow_path *slow, tick_t now)
{
    const struct notifier reply = {keep_warning, slow};
    const struct notifier *warnings = slow->is_syncing ? &reply : slow->log;
    struct error error;

    if (taps_are_changing(&slow->taps) && background_is_done(&slow->taps.work)) {
        int result = end_tap_changes(slow, &error);

        if (!slow->running) {
            disable_slow_path(slow, warnings, &error);
            slow->is_syncing = false;
            return;
        }
        if (result)
            notify(warnings, "%s", error.text);
        sync_resolve_deferred(slow);
        slow->netlink.cache.changed = true;
        slow->sync_until = now + SYNC_TIMEOUT;
    }
    begin_tap_changes(slow);
}

static void handle_punt(void *argument, const struct msg *msg)
{
    struct slow_path *slow = argument;
    struct path path;

    if (msg->kind == PUNT_LINK)
        lldp_receive(slow->lldp, msg->port, msg->bytes, msg->length, eal_now());
    if (!slow->running)
        return;
    if (msg->kind == PUNT_RESOLVE)
        sync_resolve(slow, memcpy(&path, msg->bytes, sizeof(path)));
    else if (msg->kind == PUNT_TOO_LONG)
        icmp_send_too_long(&slow->icmp, msg);
    else
        taps_deliver(&slow->taps, msg);
}

static tick_t slow_path_poll(struct slow_path *slow, tick_t now)
{
    if (slow->running)
        poll_taps(slow, now);
    if (punt_collect(slow->sw, handle_punt, slow))
        slow->busy_at = now;
    if (!slow->running)
        return now + LINK_LOCAL_POLL;
    if (sync_poll(slow, now))
        return now;
    return now + (now < slow->busy_at + BUSY_FOR ? BUSY_POLL : IDLE_POLL);
}

/* Zeroes the taps' counters. */
static void clear_taps(struct slow_path *slow)
{
    for (unsigned interface = 0; interface < INTERFACES; interface++) {
        struct tap *tap = slow->taps.of[interface];

        if (tap)
            tap->to_kernel = tap->from_kernel = tap->withheld = tap->lost = 0;
    }
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    struct slow_path *slow = state;

    (void)now;
    slow->loop = loop;
    slow->sw = loop->sw;
    slow->events = daemon_of(loop)->events;
    slow->log = &loop->options.log;
    slow->lldp = lldp_of(loop);
    return slow_path_start(slow, error);
}

static void stop_job(void *state)
{
    slow_path_stop(state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return slow_path_poll(state, now);
}

static void clear_job(void *state, tick_t now)
{
    (void)now;
    clear_taps(state);
}

static void reconfigure_job(void *state, const struct notifier *warnings)
{
    struct slow_path *slow = state;
    const struct config *before = slow->loop->replaced, *config = sw_config(slow->sw);
    struct error error;

    if (!slow->running && !slow->refused && wants_taps(config) && open_all(slow, &error))
        disable_slow_path(slow, warnings, &error);
    if (!slow->running)
        return;

    bool routing_changed = !fib_inputs_equal(before, config);
    if (routing_changed) {
        slow->static_routes = (struct static_routes){0};
        slow->install.is_superseded = true;
    }
    slow->taps.are_stale |=
        routing_changed || slow->taps.any_failed || !port_vlans_equal(before, config);
    begin_tap_changes(slow);
    if (routing_changed || taps_are_changing(&slow->taps) || taps_lag(slow)) {
        slow->is_syncing = true;
        slow->sync_until = eal_now() + SYNC_TIMEOUT;
    }
}

static bool is_reconfigured(void *state, const struct notifier *warnings)
{
    struct slow_path *slow = state;

    if (*slow->sync_warning.text)
        notify(warnings, "%s", slow->sync_warning.text);
    *slow->sync_warning.text = '\0';
    return !slow->is_syncing;
}

static const struct control_job slow_path_job = {
    .order = 510,
    .timer = CONTROL_TIMER_SLOW_PATH,
    .state_bytes = sizeof(struct slow_path),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .clear = clear_job,
    .reconfigure = reconfigure_job,
    .is_reconfigured = is_reconfigured,
};
CONTROL_JOB_REGISTER(slow_path_job);

struct slow_path *slow_path_of(const struct control_loop *loop)
{
    return control_loop_state(loop, &slow_path_job);
}
