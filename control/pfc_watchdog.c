#include "control/pfc_watchdog.h"

#include <stdlib.h>

#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"

int pfc_watchdog_init(struct watchdog *watchdog, struct sw *sw, const struct notifier *notifier,
                      struct error *error)
{
    *watchdog =
        (struct watchdog){.sw = sw, .notifier = notifier ? *notifier : (struct notifier){0}};
    watchdog->storms = calloc(sw_port_capacity(sw), sizeof(*watchdog->storms));
    return watchdog->storms ? 0 : error_no_memory(error);
}

void pfc_watchdog_release(struct watchdog *watchdog)
{
    free(watchdog->storms);
    watchdog->storms = NULL;
}

static void follow_oldest_frame(struct pfc_storm *storm, const struct queue_stats *queue,
                                tick_t now)
{
    if (queue->frames && (int32_t)(queue->departures - storm->noted_departures) < 0)
        return;
    storm->queued_since = queue->frames ? storm->noted_at : now;
    storm->noted_at = now;
    storm->noted_departures = queue->departures + queue->frames;
}

/* When this queue's state will change if nothing else does, or TICK_NEVER. */
static tick_t next_transition(const struct sw *sw, struct pfc_storm *storm, unsigned port,
                              unsigned priority, tick_t now)
{
    const struct config *config = sw_config(sw);
    bool can_pause =
        sw_tables(sw)->ports[port].up && config->ports[port].priorities[priority].lossless;
    struct queue_stats queue =
        can_pause ? queue_stats_read(sw, port, priority, now) : (struct queue_stats){0};

    follow_oldest_frame(storm, &queue, now);
    if (!can_pause || config->watchdog.action == STORM_OFF) {
        storm->stuck = false;
        return storm->active ? now : TICK_NEVER;
    }
    if (storm->active)
        return queue.last_xoff + config->watchdog.restoration;

    bool stuck = !config->ports[port].blocked && queue.frames && queue.obeyed.until > now;
    if (!storm->stuck || queue.departures != storm->departures)
        storm->stuck_at = now;
    storm->stuck = stuck;
    storm->departures = queue.departures;
    return stuck ? storm->stuck_at + config->watchdog.detection : TICK_NEVER;
}

static void toggle_storm(struct watchdog *watchdog, struct pfc_storm *storm, unsigned port,
                         unsigned priority)
{
    static const char *const consequences[] = {
        [STORM_OFF] = "",
        [STORM_ALERT] = "its frames stay queued",
        [STORM_DROP] = "dropping its frames",
        [STORM_FORWARD] = "ignoring its pauses",
    };
    const struct config *config = sw_config(watchdog->sw);
    const char *name = config->ports[port].name;

    storm->active = !storm->active;
    storm->stuck = false;
    if (storm->active) {
        storm->detected++;
        notify(&watchdog->notifier, "port %s priority %u is in a pause storm: %s", name, priority,
               consequences[config->watchdog.action]);
    } else {
        storm->restored++;
        notify(&watchdog->notifier, "port %s priority %u: the pause storm has ended", name,
               priority);
    }
}

tick_t pfc_watchdog_poll(struct watchdog *watchdog, tick_t now)
{
    struct sw *sw = watchdog->sw;
    unsigned action = sw_config(sw)->watchdog.action;
    tick_t next = now + sw_config(sw)->watchdog.poll;

    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        uint8_t active = 0;
        struct error error;

        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            struct pfc_storm *storm = &watchdog->storms[port][priority];
            tick_t at = next_transition(sw, storm, port, priority, now);

            if (at <= now)
                toggle_storm(watchdog, storm, port, priority);
            else
                next = min_u64(next, at);
            active |= (uint8_t)(storm->active << priority);
            if (sw_config(sw)->ports[port].is_vacant)
                storm->detected = storm->restored = 0;
        }
        /* If this fails, the next poll tries again. */
        if (sw_set_storms(sw, port, action == STORM_DROP ? active : 0,
                          action == STORM_FORWARD ? active : 0, &error))
            notify(&watchdog->notifier, "the watchdog cannot act: %s", error.text);
    }
    return next;
}

void pfc_watchdog_clear_counters(struct watchdog *watchdog)
{
    for (unsigned port = 0; port < sw_port_count(watchdog->sw); port++) {
        for (unsigned priority = 0; priority < PRIORITIES; priority++) {
            watchdog->storms[port][priority].detected = 0;
            watchdog->storms[port][priority].restored = 0;
        }
    }
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    return pfc_watchdog_init(state, loop->sw, &loop->options.log, error);
}

static void stop_job(void *state)
{
    pfc_watchdog_release(state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return pfc_watchdog_poll(state, now);
}

static void clear_job(void *state, tick_t now)
{
    (void)now;
    pfc_watchdog_clear_counters(state);
}

static const struct control_job watchdog_job = {
    .order = 200,
    .runs_in_lab = true,
    .state_bytes = sizeof(struct watchdog),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .clear = clear_job,
};
CONTROL_JOB_REGISTER(watchdog_job);

struct watchdog *pfc_watchdog_of(const struct control_loop *loop)
{
    return control_loop_state(loop, &watchdog_job);
}
