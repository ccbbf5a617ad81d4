#include "control/events/monitor.h"

#include <stdlib.h>

#include "control/loop/loop.h"
#include "dataplane/stats/ports.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"

#define DEVICE_POLL (EPISODE_IDLE_TIMEOUT / 2) /* reading a device may take a system call */
#define MOVES_STEP TICKS_PER_MS

/* A period during which a counter keeps growing. */
struct episode {
    bool open;
    tick_t began_at, active_at;
    uint64_t seen; /* the counter, at the last scan */
    uint64_t count;
};

struct pause_monitor {
    struct episode episode; /* of XOFF frames */
    tick_t total;           /* of the pause timer, at the last scan */
    tick_t elapsed;         /* likewise */
    int64_t base;           /* `elapsed` minus this is the episode's paused time */
};

/* The drops that may hit a lossless frame, and that are not counted by priority. */
static const enum drop_reason port_reasons[] = {DROP_WATCHDOG, DROP_LINK_DOWN, DROP_DEVICE_RX_FULL};

struct port_monitor {
    struct pause_monitor sent[PRIORITIES], received[PRIORITIES];
    struct episode headroom[PRIORITIES];
    struct episode drops[ARRAY_SIZE(port_reasons)];
    struct port_status link;
    uint8_t storms;
    tick_t storm_began_at[PRIORITIES];
};

/* One scan of one port. */
struct port_scan {
    struct event_monitor *monitor;
    const struct sw *sw;
    struct port_monitor *tracked;
    unsigned port;
    tick_t now;
    bool cleared; /* the counters were cleared since the last scan */
};

enum episode_edge {
    EDGE_NONE,
    EDGE_START,
    EDGE_END,
};

int event_monitor_init(struct event_monitor *monitor, const struct sampler_source *source,
                       struct event_log *event_log, struct error *error)
{
    const struct sw *sw = source->sw;

    *monitor = (struct event_monitor){*source, event_log, .clears = sw_tables(sw)->clears};
    monitor->ports = calloc(sw_port_capacity(sw), sizeof(*monitor->ports));
    if (!monitor->ports)
        return error_no_memory(error);
    for (unsigned port = 0; port < sw_port_count(sw); port++)
        monitor->ports[port].link = sw_tables(sw)->ports[port];
    return qp_moves_init(&monitor->moves, sw, event_log, error);
}

void event_monitor_release(struct event_monitor *monitor)
{
    qp_moves_release(&monitor->moves);
    free(monitor->ports);
    monitor->ports = NULL;
}

static void log_event(const struct port_scan *scan, enum event_kind kind, const char *event,
                      json_t *details)
{
    event_log_add(scan->monitor->event_log,
                  (struct event_header){scan->now, kind, event, scan->port}, details);
}

static void put_ns(json_t *details, const char *key, tick_t ticks)
{
    json_object_set_new(details, key, json_integer((json_int_t)(ticks / TICKS_PER_NS)));
}

/* What a counter has gained since the last scan. */
static uint64_t counter_delta(const struct port_scan *scan, struct episode *episode,
                              uint64_t counter)
{
    uint64_t delta = sub_floor(counter, scan->cleared ? 0 : episode->seen);

    episode->seen = counter;
    return delta;
}

static enum episode_edge update_episode(struct episode *episode, bool is_active, uint64_t delta,
                                        tick_t now)
{
    if (is_active && !episode->open) {
        *episode = (struct episode){true, now, now, episode->seen, delta};
        return EDGE_START;
    }
    if (is_active) {
        episode->active_at = now;
        episode->count += delta;
    } else if (episode->open && now >= episode->active_at + EPISODE_IDLE_TIMEOUT) {
        episode->open = false;
        return EDGE_END;
    }
    return EDGE_NONE;
}

/*
 * Checks both the XOFF count and the pause timer: backpressure runs the timer with no frames, and
 * pauses that are not obeyed have frames with no timer.
 */
static void check_pause(const struct port_scan *scan, struct pause_monitor *tracked,
                        unsigned priority, const char *direction, uint64_t xoffs,
                        const struct pause_stats *timer)
{
    struct episode *episode = &tracked->episode;
    uint64_t delta = counter_delta(scan, episode, xoffs);
    tick_t total = timer->total;

    if (scan->cleared) {
        tracked->base -= (int64_t)tracked->elapsed;
        tracked->total = 0;
    }
    if (!episode->open)
        tracked->base = (int64_t)tracked->total;

    bool is_active = delta || total > tracked->total || (episode->open && timer->until > scan->now);
    enum episode_edge edge = update_episode(episode, is_active, delta, scan->now);
    tracked->total = total;
    tracked->elapsed = timer->elapsed;
    if (edge == EDGE_NONE)
        return;

    json_t *details = json_pack("{si ss}", "priority", (int)priority, "direction", direction);
    if (edge == EDGE_END) {
        int64_t paused = (int64_t)tracked->elapsed - tracked->base;
        tick_t paused_ticks = paused > 0 ? (tick_t)paused : 0;

        json_object_set_new(details, "xoffs", json_integer((json_int_t)episode->count));
        put_ns(details, "paused_ns", paused_ticks);
        put_ns(details, "duration_ns",
               max_u64(episode->active_at - episode->began_at, paused_ticks));
    }
    log_event(scan, EVENT_PAUSE, edge == EDGE_START ? "start" : "end", details);
}

/* `priority` is PRIORITIES where it is not known. */
static void check_drops(const struct port_scan *scan, struct episode *episode, uint64_t delta,
                        enum drop_reason reason, unsigned priority)
{
    enum episode_edge edge = update_episode(episode, delta > 0, delta, scan->now);

    if (edge == EDGE_NONE)
        return;

    json_t *details = json_pack(
        "{so ss sI}", "priority", priority < PRIORITIES ? json_integer(priority) : json_null(),
        "reason", drop_labels[reason].name, "packets", (json_int_t)episode->count);
    if (edge == EDGE_END)
        put_ns(details, "duration_ns", episode->active_at - episode->began_at);
    log_event(scan, EVENT_DROP, edge == EDGE_START ? "start" : "end", details);
}

static void check_priority(const struct port_scan *scan, const struct port_stats *stats,
                           unsigned priority)
{
    struct queue_stats queue = queue_stats_read(scan->sw, scan->port, priority, scan->now);
    bool is_lossless = sw_config(scan->sw)->ports[scan->port].priorities[priority].lossless;
    struct episode *headroom = &scan->tracked->headroom[priority];
    uint64_t dropped = counter_delta(scan, headroom, stats->in.groups[priority].dropped);

    check_pause(scan, &scan->tracked->sent[priority], priority, "sent", queue.counters.xoff_sent,
                &queue.imposed);
    check_pause(scan, &scan->tracked->received[priority], priority, "received",
                queue.counters.xoff_received, &queue.obeyed);
    /* A priority that has just become lossless may have dropped as a lossy one. */
    if (!is_lossless || !stats->in.drops[DROP_HEADROOM])
        dropped = 0;
    check_drops(scan, headroom, dropped, DROP_HEADROOM, priority);
}

static void check_port_drops(const struct port_scan *scan, const struct port_stats *stats,
                             bool with_device)
{
    const struct sampler_source *source = &scan->monitor->source;

    for (size_t i = 0; i < ARRAY_SIZE(port_reasons); i++) {
        enum drop_reason reason = port_reasons[i];
        struct episode *episode = &scan->tracked->drops[i];
        uint64_t count;

        if (reason != DROP_DEVICE_RX_FULL)
            count = stats->drops[reason];
        else if (with_device && source->device_drops)
            count = source->device_drops(source->context, scan->port);
        else
            continue;
        check_drops(scan, episode, counter_delta(scan, episode, count), reason, PRIORITIES);
    }
}

static void log_link(const struct port_scan *scan, bool up)
{
    bool enabled = sw_tables(scan->sw)->ports[scan->port].is_enabled;

    log_event(scan, EVENT_LINK, up ? "up" : "down", json_pack("{sb}", "enabled", enabled));
}

/* A link that has come up since the last scan has a new generation, however briefly it was up. */
static void check_link(const struct port_scan *scan)
{
    const struct port_status *status = &sw_tables(scan->sw)->ports[scan->port];
    struct port_status *known = &scan->tracked->link;
    bool came_up = status->up_generation > known->up_generation;

    if (came_up && known->up)
        log_link(scan, false);
    if (came_up)
        log_link(scan, true);
    if (!status->up && (came_up || known->up))
        log_link(scan, false);
    *known = *status;
}

static void check_storms(const struct port_scan *scan)
{
    const struct pfc_storm *storms = scan->monitor->source.watchdog->storms[scan->port];
    const struct port_status *status = &sw_tables(scan->sw)->ports[scan->port];
    struct port_monitor *tracked = scan->tracked;

    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        bool is_active = storms[priority].active;

        if (is_active == (tracked->storms >> priority & 1))
            continue;
        tracked->storms ^= (uint8_t)(1U << priority);

        json_t *details = json_pack("{si}", "priority", (int)priority);
        if (is_active) {
            const char *action = status->storm_drop      ? "drop"
                                 : status->storm_forward ? "forward"
                                                         : "alert";

            json_object_set_new(details, "action", json_string(action));
            tracked->storm_began_at[priority] = scan->now;
        } else {
            put_ns(details, "duration_ns", scan->now - tracked->storm_began_at[priority]);
        }
        log_event(scan, EVENT_STORM, is_active ? "detected" : "restored", details);
    }
}

static void scan_ports(struct event_monitor *monitor, tick_t now)
{
    const struct sw *sw = monitor->source.sw;
    bool cleared = monitor->clears != sw_tables(sw)->clears;
    bool with_devices = cleared || now >= monitor->devices_due;
    /* After `clear`, counters mean nothing until every worker has reset its own. */
    bool can_count = !cleared || sw_settled(sw);

    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        const struct port_scan scan = {monitor, sw, &monitor->ports[port], port, now, cleared};

        check_link(&scan);
        check_storms(&scan);
        if (!can_count)
            continue;

        struct port_stats stats = port_stats_read(sw, port);
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            check_priority(&scan, &stats, priority);
        check_port_drops(&scan, &stats, with_devices);
    }
    monitor->due = now + EVENT_MONITOR_INTERVAL;
    if (!can_count)
        return;
    qp_moves_count(&monitor->moves, cleared);
    monitor->clears = sw_tables(sw)->clears;
    if (with_devices)
        monitor->devices_due = now + DEVICE_POLL;
}

tick_t event_monitor_poll(struct event_monitor *monitor, tick_t now)
{
    bool is_due = now >= monitor->due;

    if (is_due)
        scan_ports(monitor, now);
    if (is_due || now >= monitor->moves_due)
        monitor->moves_due = qp_moves_step(&monitor->moves, now) ? now + MOVES_STEP : TICK_NEVER;
    return min_u64(monitor->due, monitor->moves_due);
}

void event_monitor_poll_now(struct event_monitor *monitor, tick_t now)
{
    monitor->due = monitor->devices_due = 0;
    event_monitor_poll(monitor, now);
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    const struct sampler_source source = sampler_source_of(loop);

    (void)now;
    return event_monitor_init(state, &source, event_log_of(loop), error);
}

static void stop_job(void *state)
{
    event_monitor_release(state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return event_monitor_poll(state, now);
}

static void before_clear(void *state, tick_t now)
{
    event_monitor_poll_now(state, now);
}

static const struct control_job monitor_job = {
    .order = 210,
    .state_bytes = sizeof(struct event_monitor),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .before_clear = before_clear,
};
CONTROL_JOB_REGISTER(monitor_job);
