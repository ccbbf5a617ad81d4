#include "control/kernel/slow_path.h"

#include <errno.h>

#include "control/daemon.h"
#include "control/kernel/neighbors.h"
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

#define REFRESH_INTERVAL (200 * TICKS_PER_MS)
#define GATEWAY_INTERVAL TICKS_PER_S

/* While notifications keep arriving, changes are batched for at most this long. */
#define MAX_BATCH_DELAY (200 * TICKS_PER_MS)
#define HOLDOFF_FACTOR 3 /* between two FIB updates, as a multiple of the last build's time */
#define SYNC_TIMEOUT (200 * TICKS_PER_MS)

#define LOOPBACK_INDEX 1

static void publish(struct slow_path *slow)
{
    struct kernel_cache *cache = &slow->netlink.cache;
    tick_t began = eal_now();
    struct kernel_routes *routes =
        kernel_cache_export(cache, slow->taps.indexes, sw_tables(slow->sw));
    struct error error;

    if (routes && !sw_set_kernel_routes(slow->sw, routes, &error)) {
        cache->changed = cache->neighbors_changed = false;
        slow->changed_at = 0;
        slow->gateways_at = 0;
    } else {
        kernel_routes_free(routes); /* out of memory: the old table serves until the next try */
    }
    slow->published_at = eal_now();
    slow->publish_duration = slow->published_at - began;
}

/* Neighbour changes are not batched, since frames may be waiting for them. */
static bool should_publish(struct slow_path *slow, bool more_to_read, tick_t now)
{
    const struct kernel_cache *cache = &slow->netlink.cache;

    if (!cache->changed)
        return false;
    if (!slow->changed_at)
        slow->changed_at = now;
    if (cache->neighbors_changed)
        return now >= slow->published_at + slow->publish_duration;
    return now >= slow->published_at + HOLDOFF_FACTOR * slow->publish_duration &&
           (!more_to_read || now >= slow->changed_at + MAX_BATCH_DELAY);
}

static bool poll_kernel(struct slow_path *slow, tick_t now)
{
    struct kernel_cache *cache = &slow->netlink.cache;
    bool more = netlink_poll(&slow->netlink, now);

    if (cache->full && !slow->warned_full)
        notify(slow->log, "warning: the kernel has more than %d routes, and the rest are not used",
               MAX_ROUTES);
    slow->warned_full |= cache->full;
    if (more || !netlink_in_sync(&slow->netlink))
        return more;
    if (slow->static_routes.done &&
        (cache->lost_static || slow->resyncs_seen != slow->netlink.resyncs))
        static_routes_restart(&slow->static_routes);
    if (slow->static_routes.done)
        return false;
    if (!slow->static_routes.next) {
        cache->lost_static = false;
        slow->resyncs_seen = slow->netlink.resyncs;
    }
    static_routes_continue(&slow->static_routes, &slow->taps);
    return true;
}

/* Brings the kernel and the switch in sync, before the first frames or the next command. */
static void sync_with_kernel(struct slow_path *slow)
{
    tick_t limit = eal_now() + SYNC_TIMEOUT;

    taps_follow_links(&slow->taps);
    do
        slow->netlink.holdoff_until = 0;
    while (poll_kernel(slow, eal_now()) && eal_now() < limit);
    publish(slow);
}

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
                               .netlink = &slow->netlink};
    result = netlink_open(&slow->netlink, &slow->netns);
    if (!result)
        result = netlink_set_link(&slow->netlink, LOOPBACK_INDEX, NULL, 0, true);
    if (result)
        error_set(error, -result, "cannot use netlink (%s)", strerror(-result));
    else
        result = taps_apply(&slow->taps, error);
    if (result)
        close_all(slow);
    slow->running = !result;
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
    if (!result)
        sync_with_kernel(slow);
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
    if (!slow->netns.made)
        static_routes_withdraw(&slow->taps);
    close_all(slow);
}

/* Applies the switch's new configuration, and reports failures to `warnings`. */
static void slow_path_apply(struct slow_path *slow, const struct notifier *warnings)
{
    struct error error;

    if (slow->running) {
        if (taps_apply(&slow->taps, &error))
            notify(warnings, "%s", error.text);
    } else if (!slow->refused && wants_taps(sw_config(slow->sw)) && open_all(slow, &error)) {
        disable_slow_path(slow, warnings, &error);
    }
    if (!slow->running)
        return;
    slow->static_routes = (struct static_routes){0};
    sync_with_kernel(slow);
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
        neighbors_resolve(&slow->taps, memcpy(&path, msg->bytes, sizeof(path)));
    else
        taps_deliver(&slow->taps, msg);
}

static tick_t slow_path_poll(struct slow_path *slow, tick_t now)
{
    struct kernel_cache *cache = &slow->netlink.cache;

    if (slow->running && slow->taps.any_broken)
        slow_path_apply(slow, slow->log);
    if (slow->running)
        cache->changed |= taps_follow_links(&slow->taps);
    if (punt_collect(slow->sw, handle_punt, slow))
        slow->busy_at = now;
    if (!slow->running)
        return now + LINK_LOCAL_POLL;

    bool more = poll_kernel(slow, now);
    if (now >= slow->refresh_at) {
        neighbors_refresh(&slow->taps, now);
        slow->refresh_at = now + REFRESH_INTERVAL;
    }
    if (should_publish(slow, more, now))
        publish(slow);
    if (now >= slow->gateways_at) {
        neighbors_resolve_gateways(&slow->taps);
        slow->gateways_at = now + GATEWAY_INTERVAL;
    }
    return more ? now : now + (now < slow->busy_at + BUSY_FOR ? BUSY_POLL : IDLE_POLL);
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
    slow_path_apply(state, warnings);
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
};
CONTROL_JOB_REGISTER(slow_path_job);

struct slow_path *slow_path_of(const struct control_loop *loop)
{
    return control_loop_state(loop, &slow_path_job);
}
