#include "dataplane/round.h"

#include "dataplane/state.h"
#include "lib/net/pfc.h"

/*
 * While full bursts keep coming, a worker reads on until a queue holds a burst, or up to this.
 * Small frames for many queues then share each queue's fixed cost of sending.
 */
#define BYTES_BETWEEN_POLLS 16384

#define MIN_GAP (4 * TICKS_PER_US)

static void set_lag(struct round *round, struct round_input *input, enum rx_lag lag)
{
    struct worker *worker = round->worker;
    struct port *port = &worker->sw->ports[input->port];

    input->lag = lag;
    port->is_behind = lag == RX_BEHIND;
    if (!port->is_behind && port->backlog) {
        worker_wake(worker, input->port);
        worker->progress++;
    }
}

static tick_t pause_length(const struct round *round, const struct round_input *input)
{
    return pfc_duration(round->worker->tables->profile->ports[input->port].wire_pace,
                        PFC_MAX_QUANTA);
}

/* A peer that obeys our XOFF has at most our receive ring and its transmit ring to deliver. */
static void fall_behind(struct round *round, struct round_input *input)
{
    if (input->queue)
        return;
    input->frames_left = 2 * round->worker->tables->profile->ports[input->port].ring_frames;
    set_lag(round, input, RX_BEHIND);
}

/* In a gap that lets our pause lapse, the peer fills those rings again. */
static NOINLINE void allow_for_gap(struct round *round, tick_t gap)
{
    const struct config *config = round->worker->tables->config;

    for (struct round_input *input = round->inputs; input < round->inputs + round->count; input++) {
        bool may_lapse = config->ports[input->port].pfc_send != PFC_SEND_BACKPRESSURE &&
                         gap > max_u64(config->stall, pause_length(round, input) / 2);

        if (input->buffered_since != TICK_NEVER && gap > config->stall)
            input->buffered_since += gap;
        if (input->lag == RX_CURRENT || may_lapse)
            fall_behind(round, input);
    }
}

/* The limit follows the time that rounds take, so that a slow worker's are not all gaps. */
static ALWAYS_INLINE void send_due(struct round *round, tick_t now)
{
    tick_t elapsed = sub_floor(now, round->polled_at);

    if (UNLIKELY(elapsed > round->gap_limit)) {
        allow_for_gap(round, elapsed);
        round->gap_limit *= 2;
    } else {
        round->gap_limit = 2 * elapsed + MIN_GAP;
    }
    round->polled_at = now;
    round->due = worker_poll(round->worker, now);
}

static NOINLINE void leave_unread(struct round *round, struct round_input *input, tick_t now)
{
    const struct worker *worker = round->worker;
    uint32_t buffered = 0;

    if (input->lag == RX_CURRENT)
        fall_behind(round, input);
    if (input->lag != RX_BEHIND)
        return;
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const struct occupancy *held =
            &worker->rxqs[input->port]->groups[priority].held[DESCRIPTORS];

        buffered += held->reserved + held->shared + held->headroom;
    }
    if (buffered != input->buffered || input->buffered_since == TICK_NEVER) {
        input->buffered = buffered;
        input->buffered_since = now;
    }

    tick_t give_up_at = input->buffered_since + pause_length(round, input);
    if (now >= give_up_at)
        set_lag(round, input, RX_OVERLOADED);
    else
        round->due = min_u64(round->due, give_up_at);
}

static void catch_up(struct round *round, struct round_input *input)
{
    input->frames_left = (uint32_t)sub_floor(input->frames_left, BURST);
    input->buffered_since = TICK_NEVER;
    if (!input->is_busy)
        set_lag(round, input, RX_CURRENT);
    else if (!input->frames_left && input->lag == RX_BEHIND)
        set_lag(round, input, RX_OVERLOADED);
}

static bool read_input(struct round *round, struct round_input *input, tick_t now)
{
    struct rte_mbuf *frames[BURST];

    /* Vector drivers read nothing unless they may read several, so wait for room for all. */
    if (UNLIKELY(worker_room(round->worker, input->port) < BURST)) {
        leave_unread(round, input, now);
        return input->is_busy = false;
    }

    unsigned received = round->io.receive(round->io.context, input->port, input->queue, frames);
    if (received)
        worker_receive(round->worker, input->port, frames, received, now);
    input->is_busy = received == BURST;
    if (input->lag != RX_CURRENT)
        catch_up(round, input);
    return input->is_busy;
}

static bool must_send(const struct worker *worker)
{
    return worker->wants_poll || worker->bytes_since_poll >= BYTES_BETWEEN_POLLS;
}

/* The inputs that stay keep their state. */
static NOINLINE void list_inputs(struct round *round)
{
    const struct worker *worker = round->worker;
    const struct config *config = worker->tables->config;
    struct portset listed = {0};
    unsigned kept = 0;

    for (struct round_input *input = round->inputs; input < round->inputs + round->count; input++) {
        if (config_has_port(config, input->port)) {
            portset_add(&listed, input->port);
            round->inputs[kept++] = *input;
        } else if (input->lag != RX_CURRENT) {
            set_lag(round, input, RX_CURRENT);
        }
    }
    round->count = kept;
    for (unsigned port = 0; port < worker->port_count; port++) {
        int queue = sw_rx_queue(config, worker->index, port);

        if (queue >= 0 && config_has_port(config, port) && !portset_has(&listed, port))
            round->inputs[round->count++] = (struct round_input){
                .port = (uint8_t)port, .queue = (uint8_t)queue, .buffered_since = TICK_NEVER};
    }
    round->ports_generation = worker->tables->ports_generation;
}

bool round_run(struct round *round, tick_t now)
{
    struct worker *worker = round->worker;
    const uint64_t before = worker->progress;
    bool any_busy = false;

    send_due(round, now);
    if (UNLIKELY(round->ports_generation != worker->tables->ports_generation))
        list_inputs(round);

    struct round_input *const end = round->inputs + round->count;
    for (struct round_input *input = round->inputs; input < end; input++) {
        if (must_send(worker)) {
            now = round->io.clock(round->io.context);
            send_due(round, now);
        }
        any_busy |= read_input(round, input, now);
    }
    while (any_busy) {
        any_busy = false;
        for (struct round_input *input = round->inputs; input < end && !must_send(worker); input++)
            any_busy |= input->is_busy && read_input(round, input, now);
    }
    return worker->progress != before;
}

void round_init(struct round *round, struct worker *worker, const struct round_io *io, tick_t now)
{
    *round = (struct round){.worker = worker, .io = *io, .polled_at = now, .gap_limit = MIN_GAP};
    round->due = worker_poll(worker, now);
    list_inputs(round);
}
