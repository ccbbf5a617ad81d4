#include "control/kernel/sync.h"

#include "dataplane/io/eal/eal.h"
#include "dataplane/stats/switch_info.h"
#include "lib/config/change.h"

#define REFRESH_INTERVAL (200 * TICKS_PER_MS)
#define GATEWAY_INTERVAL TICKS_PER_S

/* While notifications keep arriving, changes are batched for at most this long. */
#define MAX_BATCH_DELAY (200 * TICKS_PER_MS)
#define HOLDOFF_FACTOR 3 /* between two FIB updates, as a multiple of the last build's time */
#define INSTALL_SLICE (5 * TICKS_PER_MS) /* for which the kernel's messages are not read */

bool sync_netlink_is_lent(const struct slow_path *slow)
{
    return taps_are_changing(&slow->taps) || slow->install.config;
}

void sync_pause_netlink(struct slow_path *slow)
{
    slow->netlink.is_paused = slow->update.export || sync_netlink_is_lent(slow);
}

/* After a failure, for lack of memory, the old table serves until the next try. */
static void end_update(struct slow_path *slow, bool succeeded)
{
    struct fib_update *update = &slow->update;

    if (update->export)
        kernel_routes_free(kernel_export_end(update->export));
    if (!succeeded) {
        fib_free(update->fib);
        kernel_routes_free(update->routes);
    }
    background_free_config(update->config);
    slow->netlink.cache.changed |= !succeeded;
    slow->gateways_at = 0;
    slow->published_at = eal_now();
    slow->publish_duration = slow->published_at - update->began_at;
    *update = (struct fib_update){0};
}

static bool begin_build(void *context)
{
    struct slow_path *slow = context;
    struct fib_update *update = &slow->update;

    update->config = config_hold(sw_config(slow->sw));
    update->previous = sw_tables(slow->sw)->fib;
    return fib_entries(update->previous) + kernel_routes_entries(update->routes) >
           SMALL_TABLE_ENTRIES;
}

static void run_build(void *context)
{
    struct fib_update *update = &((struct slow_path *)context)->update;
    struct error ignored;

    fib_build(update->config, update->routes, update->previous, &update->fib, &ignored);
}

static void end_build(void *context, tick_t now)
{
    struct slow_path *slow = context;
    struct fib_update *update = &slow->update;
    struct error ignored;

    (void)now;
    end_update(slow, update->fib && !sw_set_kernel_routes_with_fib(slow->sw, update->routes,
                                                                   update->fib, &ignored));
}

static void begin_update(struct slow_path *slow)
{
    struct kernel_cache *cache = &slow->netlink.cache;

    slow->update = (struct fib_update){
        .is_running = true,
        .began_at = eal_now(),
        .export = kernel_export_begin(cache, slow->taps.indexes),
        .build = {.begin = begin_build, .run = run_build, .end = end_build, .context = slow},
    };
    cache->changed = cache->neighbors_changed = false;
    slow->changed_at = 0;
    if (!slow->update.export)
        end_update(slow, false);
}

/* Returns whether the export has ended with routes to build from. */
static bool continue_export(struct slow_path *slow, tick_t until)
{
    struct fib_update *update = &slow->update;

    while (kernel_export_continue(update->export, sw_tables(slow->sw)))
        if (eal_now() >= until)
            return false;
    update->routes = kernel_export_end(update->export);
    update->export = NULL;
    if (!update->routes)
        end_update(slow, false);
    else
        taps_find_overrides(&slow->taps, update->routes);
    return update->routes;
}

/* Neighbour changes are not batched, since frames may be waiting for them. */
static bool should_update(struct slow_path *slow, bool more_to_read, tick_t now)
{
    const struct kernel_cache *cache = &slow->netlink.cache;

    if (!cache->changed || slow->update.is_running)
        return false;
    if (!slow->changed_at)
        slow->changed_at = now;
    if (slow->is_syncing && !more_to_read)
        return true;
    if (cache->neighbors_changed)
        return now >= slow->published_at + slow->publish_duration;
    return now >= slow->published_at + HOLDOFF_FACTOR * slow->publish_duration &&
           (!more_to_read || now >= slow->changed_at + MAX_BATCH_DELAY);
}

void sync_resolve(struct slow_path *slow, const struct path *path)
{
    if (!sync_netlink_is_lent(slow))
        neighbors_resolve(&slow->taps, path);
    else if (slow->deferred_count < MAX_DEFERRED_RESOLVES) /* else its next frame asks again */
        slow->deferred[slow->deferred_count++] = *path;
}

void sync_resolve_deferred(struct slow_path *slow)
{
    for (unsigned i = 0; i < slow->deferred_count; i++)
        neighbors_resolve(&slow->taps, &slow->deferred[i]);
    slow->deferred_count = 0;
}

/* A slice does nothing if netlink has become busy while it waited for its turn. */
static bool begin_install(void *context)
{
    struct slow_path *slow = context;
    struct kernel_cache *cache = &slow->netlink.cache;
    struct install_slice *install = &slow->install;

    if (slow->netlink.is_paused || !netlink_in_sync(&slow->netlink))
        return false;
    if (!slow->static_routes.next) {
        cache->lost_static = false;
        slow->resyncs_seen = slow->netlink.resyncs;
    }
    install->is_superseded = false;
    install->config = config_hold(sw_config(slow->sw));
    install->fib = sw_tables(slow->sw)->fib;
    install->progress = slow->static_routes;
    sync_pause_netlink(slow);
    return fib_entries(install->fib) + cache->counts[KERNEL_ROUTES] > SMALL_TABLE_ENTRIES;
}

static void run_install(void *context)
{
    struct slow_path *slow = context;
    struct install_slice *install = &slow->install;

    if (install->config)
        static_routes_continue(&install->progress, &slow->taps, install->config, install->fib,
                               eal_now() + INSTALL_SLICE);
}

static void end_install(void *context, tick_t now)
{
    struct slow_path *slow = context;
    struct install_slice *install = &slow->install;

    install->is_submitted = false;
    if (!install->config)
        return;
    if (!install->is_superseded)
        slow->static_routes = install->progress;
    background_free_config(install->config);
    install->config = NULL;
    sync_pause_netlink(slow);
    sync_resolve_deferred(slow);
    control_loop_wake(slow->loop, CONTROL_TIMER_SLOW_PATH, now);
}

static void warn_of_unsupported(struct slow_path *slow)
{
    static const char *const texts[KERNEL_FEATURES] = {
        [KERNEL_OTHER_TABLE] =
            "is not in the main table, so the switch ignores it, as it does rules",
        [KERNEL_BY_SOURCE] = "depends on the source, so the switch ignores it",
        [KERNEL_BY_TOS] = "depends on the TOS, so the switch ignores it",
        [KERNEL_ENCAPSULATION] = "has a next hop that encapsulates, which the switch leaves out",
    };

    for (unsigned feature = KERNEL_SUPPORTED + 1; feature < KERNEL_FEATURES; feature++) {
        const struct ip_prefix *prefix = &slow->netlink.cache.unsupported[feature];

        if (!prefix->address.version || slow->warned_of >> feature & 1)
            continue;
        slow->warned_of |= 1U << feature;
        notify(slow->log, "warning: the kernel's route %s %s; others like it are not reported",
               prefix_text(prefix).text, texts[feature]);
    }
}

/* Reads the kernel's messages, and returns whether there are more. */
static bool poll_kernel(struct slow_path *slow, tick_t now)
{
    struct kernel_cache *cache = &slow->netlink.cache;
    struct static_routes *static_routes = &slow->static_routes;

    if (slow->is_syncing)
        slow->netlink.holdoff_until = 0;

    bool more = netlink_poll(&slow->netlink, now);
    if (cache->full && !slow->warned_full)
        notify(slow->log, "warning: the kernel has more than %d routes, and the rest are not used",
               MAX_ROUTES);
    slow->warned_full |= cache->full;
    warn_of_unsupported(slow);
    slow->kernel_route_count = cache->counts[KERNEL_ROUTES] - cache->static_route_count;
    if (!more && netlink_in_sync(&slow->netlink) && static_routes->stage == STATIC_DONE &&
        (cache->lost_static || slow->resyncs_seen != slow->netlink.resyncs))
        static_routes_restart(static_routes);
    return more;
}

static bool wants_install(const struct slow_path *slow)
{
    return slow->static_routes.stage != STATIC_DONE && netlink_in_sync(&slow->netlink);
}

bool slow_path_is_in_step(const struct slow_path *slow)
{
    return slow->running && !slow->taps.are_stale && !sync_netlink_is_lent(slow) &&
           netlink_in_sync(&slow->netlink) && !slow->netlink.cache.changed &&
           !slow->update.is_running && slow->static_routes.stage == STATIC_DONE;
}

void sync_at_start(struct slow_path *slow)
{
    tick_t limit = eal_now() + SYNC_TIMEOUT;

    slow->is_syncing = true;
    for (bool more = true; more && eal_now() < limit;) {
        more = poll_kernel(slow, eal_now());
        if (!more && wants_install(slow)) {
            begin_install(slow);
            run_install(slow);
            end_install(slow, 0);
            more = true;
        }
    }
    slow->is_syncing = false;
    begin_update(slow);
    if (slow->update.export && continue_export(slow, TICK_NEVER)) {
        begin_build(slow);
        run_build(slow);
        end_build(slow, 0);
    }
}

/* Returns whether there is more to do at once. */
static bool poll_neighbors(struct slow_path *slow, tick_t now)
{
    tick_t until = eal_now() + CONTROL_SLICE;

    if (now >= slow->refresh_at && neighbors_refresh(&slow->taps, &slow->refreshed_to, now, until))
        slow->refresh_at = now + REFRESH_INTERVAL;
    if (now >= slow->gateways_at &&
        neighbors_resolve_gateways(&slow->taps, &slow->gateway_round, until))
        slow->gateways_at = now + GATEWAY_INTERVAL;
    return now >= slow->refresh_at || now >= slow->gateways_at;
}

bool sync_poll(struct slow_path *slow, tick_t now)
{
    struct fib_update *update = &slow->update;
    bool more = false;

    if (!slow->netlink.is_paused) {
        more = poll_kernel(slow, now);
        if (should_update(slow, more || wants_install(slow), now))
            begin_update(slow);
    }
    if (update->export && continue_export(slow, eal_now() + CONTROL_SLICE))
        builder_submit(slow->loop, &update->build, now);
    sync_pause_netlink(slow);
    if (slow->netlink.is_paused)
        return update->export;
    if (slow->is_syncing && ((!more && slow_path_is_in_step(slow)) || now >= slow->sync_until))
        slow->is_syncing = false;

    bool more_neighbors = poll_neighbors(slow, now);
    if (!more && wants_install(slow) && !slow->install.is_submitted) {
        slow->install.is_submitted = true;
        slow->install.build = (struct build){
            .begin = begin_install, .run = run_install, .end = end_install, .context = slow};
        builder_submit(slow->loop, &slow->install.build, now);
        more = !slow->install.is_submitted;
    }
    return more || more_neighbors;
}

void sync_stop(struct slow_path *slow)
{
    end_update(slow, false);
    config_free(slow->install.config);
}
