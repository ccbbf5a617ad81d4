#include "dataplane/qos/pfc.h"

#include "dataplane/inspect/faults.h"
#include "dataplane/l2/mac.h"
#include "dataplane/qos/buffer.h"
#include "lib/net/pfc.h"

/* Refreshing this often leaves three quarters of a pause as slack for a stalled worker. */
#define REFRESH_QUANTA (PFC_MAX_QUANTA / 4)
#define DEAD_LINK_RETRY TICKS_PER_MS
#define SHORTEST_PAUSE (84 * TICKS_PER_US) /* PFC_MAX_QUANTA at 400G */

/* Starts a pause of `duration`, which replaces any that is running. */
static void set_timer(struct pause_timer *timer, tick_t now, tick_t duration)
{
    WRITE_ONCE(timer->total, pause_elapsed(timer, now) + duration);
    WRITE_ONCE(timer->until, now + duration);
}

uint8_t pfc_wanted(const struct worker *worker, unsigned port)
{
    const struct port_config *config = &worker->tables->config->ports[port];
    const struct sw *sw = worker->sw;
    uint8_t wanted = worker->rxqs[port]->pausing | worker->tables->ports[port].forced_pause |
                     sw->ports[port].yielding;

    for (unsigned queue = 1; queue < config->rx_queues; queue++)
        wanted |=
            READ_ONCE(sw->workers[(worker->index + queue) % sw->worker_count].rxqs[port]->pausing);
    return config->pfc_send == PFC_SEND_OFF || !worker->tables->ports[port].is_enabled ? 0 : wanted;
}

static bool send_frame(struct worker *worker, unsigned port, const struct pfc_message *message)
{
    const struct port_config *config = &worker->tables->config->ports[port];
    const struct port_profile *profile = &worker->tables->profile->ports[port];
    const struct sw_io *io = &worker->sw->options.io;
    struct port *state = &worker->sw->ports[port];
    struct rte_mbuf *frame = io->allocate(io->context, PFC_FRAME_BYTES);

    if (!frame)
        return false;
    *meta_of(frame) = (struct frame_meta){.egress = (uint8_t)port, .group = CONTROL_GROUP};
    pfc_encode(frame_data(frame), &config->l3.mac,
               config->pfc_send == PFC_SEND_TUNNEL ? TYPE_PFC_TUNNEL : TYPE_MAC_CONTROL, message);
    if (!worker_transmit(worker, port, &frame, 1)) {
        worker_free(worker, frame);
        return false;
    }

    STAT_ADD(state->counters.pfc_frames, 1);
    faults_count_storm(worker, port);
    FOR_EACH_BIT (priority, message->enabled) {
        struct queue_counters *counters = &state->counters.queues[priority];

        if (message->quanta[priority])
            STAT_ADD(counters->xoff_sent, 1);
        else
            STAT_ADD(counters->xon_sent, 1);
    }
    /*
     * A PFC frame bypasses the shaper. If the shaper runs at wire speed, it delays the next frame.
     */
    if (profile->at_wire_speed)
        state->free_at = (state->sending ? state->free_at : max_u64(state->free_at, worker->now)) +
                         pace_ticks(profile->pace, wire_bytes(PFC_FRAME_BYTES));
    return true;
}

/* The port's rxq whose headroom has been used last. */
static const struct rxq *latest_rxq(const struct worker *worker, unsigned port)
{
    const struct sw *sw = worker->sw;
    const struct rxq *latest = worker->rxqs[port];

    for (unsigned queue = 1; queue < worker->tables->config->ports[port].rx_queues; queue++) {
        const struct rxq *rxq = sw->workers[(worker->index + queue) % sw->worker_count].rxqs[port];

        if (READ_ONCE(rxq->headroom_at) > READ_ONCE(latest->headroom_at))
            latest = rxq;
    }
    return latest;
}

/* On a link that is faster than we assume, a pause ends early and frames keep coming. */
static bool may_have_resumed(const struct worker *worker, unsigned port)
{
    const struct port_profile *profile = &worker->tables->profile->ports[port];
    const struct port *state = &worker->sw->ports[port];

    return state->pausing && !profile->wire_known &&
           READ_ONCE(latest_rxq(worker, port)->headroom_at) >=
               state->pfc_sent_at + 2 * profile->cable_delay + SHORTEST_PAUSE;
}

/*
 * Renewing only as frames come would still let some in after each pause. So if the peer has been
 * silent and has then resumed, and not for the first time, its silence is taken as the pause's
 * length.
 */
static void learn_pause_length(struct worker *worker, unsigned port)
{
    const struct rxq *rxq = latest_rxq(worker, port);
    struct port *state = &worker->sw->ports[port];
    tick_t length = READ_ONCE(rxq->headroom_at) - state->pfc_sent_at;

    if (state->renewed_early && READ_ONCE(rxq->headroom_before) < state->pfc_sent_at + length / 2)
        state->short_refresh =
            min_u64(state->short_refresh ? state->short_refresh : TICK_NEVER, length / 4);
    state->renewed_early = true;
}

bool pfc_is_outdated(const struct worker *worker, unsigned port)
{
    return pfc_wanted(worker, port) != worker->sw->ports[port].pausing ||
           may_have_resumed(worker, port);
}

static NOINLINE tick_t update_peer(struct worker *worker, unsigned port, uint8_t wanted)
{
    struct port *state = &worker->sw->ports[port];
    tick_t now = worker->now;

    if (may_have_resumed(worker, port))
        learn_pause_length(worker, port);
    else if (wanted == state->pausing && now < state->refresh_at)
        return state->refresh_at;

    struct pfc_message message = {.enabled = wanted | state->pausing};
    FOR_EACH_BIT (priority, wanted)
        message.quanta[priority] = PFC_MAX_QUANTA;

    /* Under backpressure no PFC frame is sent: worker_room stops the port being read instead. */
    bool sends_frames = worker->tables->config->ports[port].pfc_send != PFC_SEND_BACKPRESSURE;
    if (sends_frames && !send_frame(worker, port, &message)) {
        pfc_doubt_pause(state, wanted);
        return now + (worker->tables->ports[port].up ? DEVICE_RETRY : DEAD_LINK_RETRY);
    }

    uint8_t lapsed = state->ring_is_full ? wanted : state->lapsed & wanted;
    FOR_EACH_BIT (priority, wanted & state->pausing) {
        if (state->imposed[priority].until < now && sends_frames) {
            lapsed |= (uint8_t)(1U << priority);
            STAT_ADD(state->counters.queues[priority].lapses, 1);
        }
    }
    WRITE_ONCE(state->lapsed, lapsed);

    const struct port_profile *profile = &worker->tables->profile->ports[port];
    FOR_EACH_BIT (priority, message.enabled)
        set_timer(&state->imposed[priority], now,
                  pfc_duration(profile->wire_pace, message.quanta[priority]));
    WRITE_ONCE(state->pausing, wanted);
    if (!wanted) {
        state->renewed_early = false;
        state->short_refresh = 0;
    }
    state->pfc_sent_at = now;
    state->refresh_at =
        now + (state->short_refresh ? state->short_refresh
                                    : pfc_duration(profile->renew_pace, REFRESH_QUANTA));
    worker->progress++;
    return wanted ? state->refresh_at : TICK_NEVER;
}

tick_t pfc_send_due(struct worker *worker, unsigned port)
{
    uint8_t wanted = pfc_wanted(worker, port);

    return LIKELY(!wanted && !worker->sw->ports[port].pausing) ? TICK_NEVER
                                                               : update_peer(worker, port, wanted);
}

bool pfc_stops_reading(const struct worker *worker, unsigned port)
{
    if (worker->tables->config->ports[port].pfc_send == PFC_SEND_BACKPRESSURE)
        return true;

    /*
     * If our XOFF lapsed or did not get through, the peer was free to send, and no headroom covers
     * that. So its frames are left in the receive ring rather than dropped, which delays its other
     * priorities too.
     */
    FOR_EACH_BIT (priority, worker->rxqs[port]->pausing & READ_ONCE(worker->sw->ports[port].lapsed))
        if (!buffer_has_headroom_for_burst(worker, port, (unsigned)priority))
            return true;
    return false;
}

void pfc_receive(struct worker *worker, unsigned port, struct rte_mbuf *frame)
{
    const struct port_profile *profile = &worker->tables->profile->ports[port];
    bool obeys = worker->tables->config->ports[port].pfc_obey == PFC_OBEY_SOFTWARE;
    struct port *state = &worker->sw->ports[port];
    struct pfc_message message = {0};

    pfc_decode(frame_data(frame), frame->data_len, &message);
    WRITE_ONCE(state->pausing_mac, source_mac_word(frame_data(frame)));
    worker_free(worker, frame);
    FOR_EACH_BIT (priority, message.enabled) {
        struct queue_counters *counters = &state->counters.queues[priority];
        uint16_t quanta = message.quanta[priority];

        if (quanta) {
            STAT_ADD(counters->xoff_received, 1);
            WRITE_ONCE(state->last_xoff[priority], worker->now);
        } else {
            STAT_ADD(counters->xon_received, 1);
        }
        if (obeys && profile->lossless >> priority & 1) {
            set_timer(&state->obeyed[priority], worker->now,
                      pfc_duration(profile->wire_pace, quanta));
            state->paused |= (uint8_t)(1U << priority);
        }
    }
    worker_wake(worker, port);
}

uint8_t pfc_held(struct worker *worker, unsigned port, tick_t *due)
{
    struct port *state = &worker->sw->ports[port];

    FOR_EACH_BIT (priority, state->paused) {
        tick_t until = state->obeyed[priority].until;

        if (until <= worker->now)
            state->paused &= (uint8_t)~(1U << priority);
        else if (state->backlog >> priority & 1)
            *due = min_u64(*due, until);
    }
    return state->paused & worker->tables->profile->ports[port].lossless &
           (uint8_t)~worker->tables->ports[port].storm_forward;
}

void pfc_link_down(struct worker *worker, unsigned port)
{
    struct port *state = &worker->sw->ports[port];

    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        set_timer(&state->obeyed[priority], worker->now, 0);
        set_timer(&state->imposed[priority], worker->now, 0);
    }
    WRITE_ONCE(state->pausing, 0);
    WRITE_ONCE(state->lapsed, 0);
    WRITE_ONCE(state->pausing_mac, 0);
}

void pfc_link_up(struct worker *worker, unsigned port)
{
    struct port *state = &worker->sw->ports[port];

    state->refresh_at = 0;
    WRITE_ONCE(state->lapsed, pfc_wanted(worker, port));
}
