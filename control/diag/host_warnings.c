#include "control/diag/host_warnings.h"

#include <stdlib.h>

#include "dataplane/stats/buffer.h"
#include "dataplane/stats/ports.h"
#include "dataplane/stats/queues.h"
#include "dataplane/stats/switch_info.h"
#include "dataplane/stats/workers.h"

#define POLL_INTERVAL (250 * TICKS_PER_MS)
#define MIN_MARKS_FOR_CNP 100
#define RINGS_AFTER_LAPSE 2
#define GRACE_POLLS 2 /* far longer than anything can be in flight */

const struct host_warning_label host_warning_labels[HOST_WARNING_KINDS] = {
    [HOST_WARNING_LOSSY_ROCE] = {"lossy_roce",
                                 "RoCE data arrives on this lossy priority; set the host's traffic "
                                 "class (106 is DSCP 26 with ECT), or make the priority lossless"},
    [HOST_WARNING_NO_ECT] = {"no_ect",
                             "RoCE data arrives that is not ECN-capable, so it cannot be "
                             "marked; set ECT in the host's traffic class, or enable its ECN"},
    [HOST_WARNING_NO_CNPS] = {"no_cnps",
                              "frames are marked and no CNP has passed the switch; enable "
                              "DCQCN on the receiving hosts"},
    [HOST_WARNING_XOFF_IGNORED] =
        {"xoff_ignored", "the peer goes on sending after XOFF; enable PFC for this priority "
                         "on it, and make it trust DSCP or PCP as this port does"},
    [HOST_WARNING_BRIDGED_LOOP] =
        {"bridged_loop",
         "a MAC keeps moving between this port and another, as in a loop, so its flooding is "
         "limited meanwhile; there is no spanning tree, so unplug or route one link of the loop"},
};

int host_warnings_init(struct host_warnings *host_warnings, const struct sw *sw,
                       const struct notifier *notifier, struct error *error)
{
    *host_warnings = (struct host_warnings){
        .sw = sw, .notifier = *notifier, .generation = sw_tables(sw)->generation};
    host_warnings->states = calloc(sw_port_capacity(sw), sizeof(*host_warnings->states));
    return host_warnings->states ? 0 : error_no_memory(error);
}

void host_warnings_release(struct host_warnings *host_warnings)
{
    free(host_warnings->states);
    host_warnings->states = NULL;
}

static uint8_t count_consecutive(uint8_t polls, bool holds)
{
    return holds ? (uint8_t)min_u64(polls + 1U, UINT8_MAX) : 0;
}

/* Whether our XOFF frames reach the peer, and last as long there as the switch expects. */
static bool can_pause_peer(const struct sw *sw, unsigned port)
{
    const struct port_profile *profile = &sw_tables(sw)->profile->ports[port];

    return !sw_info_read(sw).devices[port].drops_pfc && profile->link_bps <= profile->wire_bps &&
           sw_config(sw)->ports[port].pfc_send != PFC_SEND_BACKPRESSURE;
}

static bool has_enough_headroom(const struct sw *sw, unsigned port, unsigned priority)
{
    const struct buffer_profile *profile = sw_tables(sw)->profile;
    const struct port_profile *planned = &profile->ports[port];

    return planned->groups[priority].headroom >= planned->needed_headroom_cells &&
           planned->headroom_bps == planned->wire_bps && !profile->shared_headroom_cells;
}

/*
 * A peer ignores XOFF if its frames keep arriving during a long pause, or overrun a headroom that
 * is large enough. Neither counts unless our pause was in force since the last poll: it had been
 * sent, had not lapsed, and had not ended with the link. A lapse or a new link may also have used
 * up headroom, and so excuses drops until the next XON. Where the wire speed is only assumed, a
 * pause may end early at a correct peer, so only a loss is reported.
 *
 * After a lapse, frames wait in the receive ring in place of a loss, and a peer that ignores XOFF
 * never lets an XON come. It shows by sending more than that ring can have held.
 */
static bool ignores_xoff(const struct sw *sw, struct host_warning_state *state, unsigned port,
                         unsigned priority, const struct port_stats *stats, tick_t now)
{
    const struct pg_counters *pg = &stats->in.groups[priority];
    const struct queue_counters *pfc = &stats->out.queues[priority];
    const struct port_status *link = &sw_tables(sw)->ports[port];
    const struct queue_stats queue = queue_stats_read(sw, port, priority, now);
    const struct host_warning_state before = *state;
    bool runs = queue.pausing && queue.imposed.until >= now;
    bool has_just_broken = pfc->lapses != before.lapses || queue.pausing != runs ||
                           (before.up_generation && link->up_generation != before.up_generation);
    bool broke = has_just_broken || queue.lapsed;
    bool resumed = pfc->xon_sent != before.xons;
    bool overran = pg->dropped != before.dropped && stats->drops[DROP_HEADROOM] &&
                   (runs || resumed || pfc->xoff_sent != before.xoffs) && !broke &&
                   !before.was_broken;
    bool starts_empty = !link->up && !pg_stats_read(sw, port, priority).held[CELLS].headroom;
    uint64_t ring_frames =
        sw_info_read(sw).devices[port].ring_frames * sw_config(sw)->ports[port].rx_queues;

    if (has_just_broken || resumed || !runs || !before.was_broken)
        state->unbroken_from = pg->frames;
    overran |= ring_frames && pg->frames - state->unbroken_from > RINGS_AFTER_LAPSE * ring_frames;
    state->paused_polls = count_consecutive(before.paused_polls, runs && !resumed && !broke);
    state->was_broken = broke || (before.was_broken && !resumed && queue.pausing);
    state->up_generation = starts_empty ? 0 : link->up_generation;
    state->lapses = pfc->lapses;
    state->xoffs = pfc->xoff_sent;
    state->xons = pfc->xon_sent;
    state->frames = pg->frames;
    state->dropped = pg->dropped;
    return can_pause_peer(sw, port) &&
           ((overran && has_enough_headroom(sw, port, priority)) ||
            (pg->frames != before.frames && state->paused_polls > GRACE_POLLS &&
             sw_tables(sw)->profile->ports[port].wire_known));
}

const char *host_warning_text(const struct sw *sw, unsigned port, enum host_warning warning)
{
    if (warning == HOST_WARNING_XOFF_IGNORED && !sw_tables(sw)->profile->ports[port].wire_known)
        return "frames go on arriving after XOFF; enable PFC for this priority on the peer, and "
               "make it trust DSCP or PCP as this port does. If it does, its link is faster than "
               "the switch assumes: set wire_speed";
    return host_warning_labels[warning].text;
}

static void check_port(struct host_warnings *host_warnings, unsigned port, bool any_cnp, tick_t now)
{
    const struct port_config *config = &sw_config(host_warnings->sw)->ports[port];
    struct port_stats stats = port_stats_read(host_warnings->sw, port);

    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const struct pg_counters *pg = &stats.in.groups[priority];
        struct host_warning_state *state = &host_warnings->states[port][priority];
        bool lossless = config->priorities[priority].lossless;

        state->marked_polls =
            count_consecutive(state->marked_polls,
                              lossless && stats.out.queues[priority].marked >= MIN_MARKS_FOR_CNP);

        const bool found[HOST_WARNING_KINDS] = {
            [HOST_WARNING_LOSSY_ROCE] = !lossless && pg->roce_samples,
            [HOST_WARNING_NO_ECT] = config->priorities[priority].ecn.enabled && pg->no_ect_samples,
            [HOST_WARNING_NO_CNPS] = !any_cnp && state->marked_polls > GRACE_POLLS,
            [HOST_WARNING_XOFF_IGNORED] =
                lossless && ignores_xoff(host_warnings->sw, state, port, priority, &stats, now),
            [HOST_WARNING_BRIDGED_LOOP] = !priority && stats.in.mac_flaps,
        };
        for (unsigned warning = 0; warning < HOST_WARNING_KINDS; warning++) {
            if (!found[warning] || state->active >> warning & 1)
                continue;
            state->active |= (uint8_t)(1U << warning);
            if (warning == HOST_WARNING_BRIDGED_LOOP)
                notify(&host_warnings->notifier, "warning: port %s: %s", config->name,
                       host_warning_labels[warning].text);
            else
                notify(&host_warnings->notifier, "warning: port %s priority %u: %s", config->name,
                       priority, host_warning_text(host_warnings->sw, port, warning));
        }
    }
}

tick_t host_warnings_poll(struct host_warnings *host_warnings, tick_t now)
{
    const struct sw *sw = host_warnings->sw;

    if (now < host_warnings->due)
        return host_warnings->due;
    host_warnings->due = now + POLL_INTERVAL;
    if (host_warnings->clears != sw_tables(sw)->clears) {
        if (!sw_settled(sw)) /* a worker still has its old counters */
            return host_warnings->due;
        host_warnings->clears = sw_tables(sw)->clears;
        memset(host_warnings->states, 0, sw_port_count(sw) * sizeof(*host_warnings->states));
    }

    bool any_cnp = worker_stats_total(sw).counters.notifications != 0;
    bool is_settled = sw_settled(sw);
    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        bool is_new = sw_tables(sw)->ports[port].added_generation > host_warnings->generation;

        if (is_new || sw_config(sw)->ports[port].is_vacant)
            memset(host_warnings->states[port], 0, sizeof(*host_warnings->states));
        if (!sw_config(sw)->ports[port].is_vacant && (is_settled || !is_new))
            check_port(host_warnings, port, any_cnp, now);
    }
    if (is_settled)
        host_warnings->generation = sw_tables(sw)->generation;
    return host_warnings->due;
}

uint8_t host_warnings_active(const struct host_warnings *host_warnings, unsigned port,
                             unsigned priority)
{
    return host_warnings->clears == sw_tables(host_warnings->sw)->clears
               ? host_warnings->states[port][priority].active
               : 0;
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    return host_warnings_init(state, loop->sw, &loop->options.log, error);
}

static void stop_job(void *state)
{
    host_warnings_release(state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)loop;
    return host_warnings_poll(state, now);
}

static const struct control_job host_warnings_job = {
    .order = 220,
    .state_bytes = sizeof(struct host_warnings),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
};
CONTROL_JOB_REGISTER(host_warnings_job);

struct host_warnings *host_warnings_of(const struct control_loop *loop)
{
    return control_loop_state(loop, &host_warnings_job);
}
