#include "dataplane/qos/cable.h"

#include "dataplane/qos/pfc.h"
#include "dataplane/state.h"

#define BURSTS_PER_POLL 16 /* more than a port sends in one */

static bool is_pfc(struct rte_mbuf *frame)
{
    return meta_of(frame)->group == CONTROL_GROUP;
}

/* Its trace has ended as it entered the cable. */
static void lose(struct worker *worker, unsigned port, struct rte_mbuf *frame,
                 enum drop_reason reason)
{
    const struct sw_io *io = &worker->sw->options.io;

    STAT_ADD(worker->sw->ports[port].counters.drops[reason], 1);
    io->free(io->context, frame);
}

static void enter(struct worker *worker, unsigned port, struct rte_mbuf *frame)
{
    const struct port_config *config = &worker->tables->config->ports[port];
    struct port *state = &worker->sw->ports[port];
    struct cable *cable = &state->cable;
    struct cable_lane *lane = is_pfc(frame) ? &cable->pfc : &cable->data;
    tick_t due = worker->now + config->emulate_delay;

    STAT_ADD(state->counters.into_cable, 1);
    STAT_ADD(state->counters.into_cable_bytes, frame->pkt_len);
    if (config->emulate_loss > 0 && random_unit(&worker->random) < config->emulate_loss) {
        lose(worker, port, frame, DROP_EMULATED_LOSS);
        return;
    }
    if (config->emulate_jitter)
        due += (tick_t)(random_unit(&worker->random) * (double)config->emulate_jitter);
    frame->tx_offload = cable->last_due = max_u64(cable->last_due, due);
    meta_of(frame)->next = NULL;
    *(lane->head ? &meta_of(lane->tail)->next : &lane->head) = frame;
    lane->tail = frame;
    STAT_ADD(cable->frames, 1);
    portset_add(&worker->cables, port);
}

unsigned cable_transmit(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                        unsigned count)
{
    const struct sw_io *io = &worker->sw->options.io;
    const struct cable *cable = &worker->sw->ports[port].cable;
    uint32_t most = worker->tables->profile->ports[port].cable_frames;

    if (!most && !cable->frames)
        return io->transmit(io->context, worker->index, port, frames, count);
    /* What the device or a full cable refuses stays in its queue, where PFC and ECN act on it. */
    if (!worker->tables->ports[port].up ||
        (is_pfc(frames[0]) ? cable->pfc : cable->data).is_refused)
        return 0;
    if (!is_pfc(frames[0]))
        count = (unsigned)min_u64(count, sub_floor(most, cable->frames));
    for (unsigned i = 0; i < count; i++)
        enter(worker, port, frames[i]);
    return count;
}

/* Sends the lane's first frames that are due by `until` and of one priority. */
static void send_burst(struct worker *worker, unsigned port, struct cable_lane *lane, tick_t until)
{
    const struct sw_io *io = &worker->sw->options.io;
    struct port *state = &worker->sw->ports[port];
    const unsigned most = lane == &state->cable.pfc ? 1 : BURST;
    const unsigned priority = meta_of(lane->head)->priority;
    struct rte_mbuf *frames[BURST + 1], *frame = lane->head;
    uint32_t bytes[BURST + 1] = {0}; /* before each frame */
    unsigned count = 0;

    for (; frame && count < most && frame->tx_offload <= until &&
           meta_of(frame)->priority == priority;
         frame = meta_of(frame)->next) {
        frame->tx_offload = 0; /* drivers read it. A frame that is refused is due at once */
        bytes[count + 1] = bytes[count] + frame->pkt_len;
        frames[count++] = frame;
    }
    frames[count] = frame;

    unsigned sent = io->transmit(io->context, worker->index, port, frames, count);
    lane->head = frames[sent];
    lane->is_refused = sent < count;
    WRITE_ONCE(state->cable.frames, state->cable.frames - sent);
    STAT_ADD(state->counters.out_of_cable, sent);
    STAT_ADD(state->counters.out_of_cable_bytes, bytes[sent]);
    worker->progress += sent;
}

static tick_t due_of(const struct cable_lane *lane)
{
    return lane->head && !lane->is_refused ? lane->head->tx_offload : TICK_NEVER;
}

static tick_t serve(struct worker *worker, unsigned port)
{
    struct cable *cable = &worker->sw->ports[port].cable;
    const tick_t now = worker->now;

    cable->data.is_refused = cable->pfc.is_refused = false;
    for (unsigned n = 0; n < BURSTS_PER_POLL; n++) {
        tick_t data = due_of(&cable->data), pfc = due_of(&cable->pfc);

        if (min_u64(data, pfc) > now)
            break;
        if (pfc <= data)
            send_burst(worker, port, &cable->pfc, now);
        else
            send_burst(worker, port, &cable->data, min_u64(now, pfc));
    }

    tick_t retry_at =
        cable->data.is_refused || cable->pfc.is_refused ? now + DEVICE_RETRY : TICK_NEVER;
    return max_u64(now, min_u64(retry_at, min_u64(due_of(&cable->data), due_of(&cable->pfc))));
}

tick_t cables_serve(struct worker *worker)
{
    tick_t next = TICK_NEVER;

    FOR_EACH_PORT (port, &worker->cables, worker->port_count) {
        next = min_u64(next, serve(worker, port));
        if (!worker->sw->ports[port].cable.frames) {
            portset_remove(&worker->cables, port);
            worker_update_instrumented(worker);
        }
    }
    return next;
}

/* Takes out the next frame of either lane, or returns null. */
static struct rte_mbuf *take_any(struct cable *cable)
{
    struct cable_lane *lane = cable->data.head ? &cable->data : &cable->pfc;
    struct rte_mbuf *frame = lane->head;

    if (!frame)
        return NULL;
    lane->head = meta_of(frame)->next;
    lane->is_refused = false;
    frame->tx_offload = 0;
    WRITE_ONCE(cable->frames, cable->frames - 1);
    return frame;
}

void cable_link_down(struct worker *worker, unsigned port)
{
    struct cable *cable = &worker->sw->ports[port].cable;

    for (struct rte_mbuf *frame; (frame = take_any(cable));)
        lose(worker, port, frame, DROP_LINK_DOWN);
    cable->last_due = 0;
}

void cable_release(struct cable *cable, const struct sw_io *io)
{
    for (struct rte_mbuf *frame; (frame = take_any(cable));)
        io->free(io->context, frame);
}
