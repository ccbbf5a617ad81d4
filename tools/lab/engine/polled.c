#include "tools/lab/engine/polled.h"

#include <stdlib.h>

#include "dataplane/round.h"
#include "dataplane/stats/switch_info.h"
#include "lib/net/pfc.h"
#include "tools/lab/engine/rss.h"
#include "tools/lab/engine/wire.h"

#define PFC_RING PRIORITIES

struct polled_nic {
    struct frame_list *rx; /* by queue */
    /* Data takes ring 0, unless the NIC obeys PFC and so has one for each priority. */
    struct frame_list tx[PRIORITIES + 1];
    unsigned tx_used; /* a bit for each ring that has frames */
    tick_t paused_until[PRIORITIES + 1];
    tick_t changed_at; /* nothing that waits could have left sooner */
};

struct polled_switch {
    struct round *rounds; /* by worker */
    tick_t ready_at;      /* the earliest time of the next round */
    tick_t gap_at;
    bool had_gap; /* since the last round */
    struct polled_nic nics[];
};

static bool nic_obeys(const struct station *station, unsigned port)
{
    return sw_config(station->sw)->ports[port].pfc_obey == PFC_OBEY_NIC;
}

unsigned polled_transmit(struct station *station, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    struct polled_nic *nic = &station->polled->nics[port];
    const struct frame_meta *meta = meta_of(frames[0]);
    unsigned ring = meta->group == CONTROL_GROUP ? PFC_RING
                    : nic_obeys(station, port)   ? meta->priority
                                                 : 0;
    unsigned taken = (unsigned)min_u64(count, station->network->io.tx_ring - nic->tx[ring].count);

    for (unsigned i = 0; i < taken; i++)
        frame_list_add(&nic->tx[ring], (struct lab_frame *)frames[i]);
    nic->tx_used |= 1U << ring;
    nic->changed_at = station->network->switch_now;
    return taken;
}

/* When the next frame starts, or TICK_NEVER. Of the rings that are ready then, the highest wins. */
static tick_t next_departure(const struct station *station, unsigned port, unsigned *ring)
{
    const struct polled_nic *nic = &station->polled->nics[port];
    tick_t free_at = max_u64(station->network->wires[station->ends[port]].free_at, nic->changed_at);
    tick_t first = TICK_NEVER;

    FOR_EACH_BIT (each, nic->tx_used) {
        tick_t at = max_u64(free_at, nic->paused_until[each]);

        if (at <= first) {
            first = at;
            *ring = (unsigned)each;
        }
    }
    return first;
}

static void obey_in_nic(struct station *station, unsigned port, const struct rte_mbuf *frame,
                        tick_t at)
{
    const struct port_profile *profile = &sw_tables(station->sw)->profile->ports[port];
    struct polled_nic *nic = &station->polled->nics[port];
    struct pfc_message message;

    if (!is_mac_control(frame_data(frame)) ||
        pfc_decode(frame_data(frame), frame->data_len, &message) != MAC_CONTROL_PFC)
        return;
    FOR_EACH_BIT (priority, message.enabled & profile->lossless)
        nic->paused_until[priority] =
            at + pfc_duration(profile->wire_pace, message.quanta[priority]);
    nic->changed_at = at;
}

static void take_arrival(struct station *station, unsigned port)
{
    struct network *network = station->network;
    struct rx_end *rx_end = &station->rx_ends[port];
    struct lab_frame *frame = rx_end->first;
    tick_t at = rx_end->first_at;

    rx_end->first = frame->next;
    rx_end->first_at = frame->next_at;
    if (wire_loses(network, rx_end, frame, at))
        return;
    if (nic_obeys(station, port))
        obey_in_nic(station, port, &frame->mbuf, at);

    struct frame_list *ring =
        &station->polled->nics[port]
             .rx[rss_queue(&sw_config(station->sw)->ports[port], &frame->mbuf)];
    if (ring->count == network->io.rx_ring) {
        network->losses[rx_end->wire].ring_full++;
        frame_free(&network->pool, frame);
        return;
    }
    frame_list_add(ring, frame);
    station->wake.at = min_u64(station->wake.at, at);
}

/* Takes a NIC through all that is due before `limit`, and returns when it is next due. */
static tick_t advance_nic(struct station *station, unsigned port, tick_t limit)
{
    struct polled_nic *nic = &station->polled->nics[port];
    struct network *network = station->network;

    for (;;) {
        unsigned ring = 0;
        tick_t arrival = station->rx_ends[port].first_at;
        tick_t departure = next_departure(station, port, &ring);

        if (min_u64(arrival, departure) >= limit)
            return min_u64(arrival, departure);
        if (arrival <= departure) {
            take_arrival(station, port);
            continue;
        }
        wire_send(network, &network->wires[station->ends[port]], frame_list_take(&nic->tx[ring]),
                  departure);
        if (!nic->tx[ring].count)
            nic->tx_used &= ~(1U << ring);
    }
}

static tick_t advance_nics(struct station *station, tick_t limit)
{
    tick_t due = TICK_NEVER;

    for (unsigned port = 0; port < sw_port_count(station->sw); port++)
        due = min_u64(due, advance_nic(station, port, limit));
    return due;
}

static unsigned receive(void *context, unsigned port, unsigned queue, struct rte_mbuf **frames)
{
    struct frame_list *ring = &((struct station *)context)->polled->nics[port].rx[queue];
    unsigned count = (unsigned)min_u64(ring->count, BURST);

    for (unsigned i = 0; i < count; i++)
        frames[i] = &frame_list_take(ring)->mbuf;
    return count;
}

static tick_t read_clock(void *context)
{
    return ((struct station *)context)->network->switch_now;
}

static void run_rounds(struct station *station, tick_t now)
{
    struct network *network = station->network;
    struct polled_switch *polled = station->polled;
    unsigned workers = sw_config(station->sw)->worker_count;
    uint64_t first = random_below(&network->random, workers);

    advance_nics(station, now + 1);
    network->switch_now = now;
    network->events++;
    station->wake.at = TICK_NEVER;
    for (unsigned i = 0; i < workers; i++) {
        struct round *round = &polled->rounds[(first + i) % workers];

        if (!polled->had_gap)
            round_skip_idle(round, now);

        tick_t due = round_run(round, now) ? now : round->due;
        station->wake.at = min_u64(station->wake.at, due);
    }
    polled->had_gap = false;
    polled->ready_at = now + 1 + random_below(&network->random, network->io.poll_interval);
}

/* Draws the gap that began at `gap_at`, and the start of the next. */
static void take_gap(struct station *station, tick_t now)
{
    struct network *network = station->network;
    struct polled_switch *polled = station->polled;
    tick_t interval = network->io.gap_interval;
    tick_t end = polled->gap_at + 1 + random_below(&network->random, network->io.gap);

    polled->had_gap |= end > now;
    polled->ready_at = max_u64(polled->ready_at, end);
    polled->gap_at = max_u64(end, now) + interval / 2 + random_below(&network->random, interval);
}

static tick_t next_round(const struct station *station)
{
    tick_t wanted = station->wake.at;

    for (unsigned port = 0; port < sw_port_count(station->sw); port++)
        wanted = min_u64(wanted, station->rx_ends[port].first_at);
    return max_u64(wanted, station->polled->ready_at);
}

tick_t polled_advance(struct station *station, tick_t limit)
{
    for (tick_t now; (now = next_round(station)) < limit;) {
        if (now >= station->polled->gap_at)
            take_gap(station, now);
        else
            run_rounds(station, now);
    }

    tick_t due = advance_nics(station, limit);
    return min_u64(due, next_round(station));
}

int polled_init(struct station *station, struct error *error)
{
    const struct config *config = sw_config(station->sw);
    struct network *network = station->network;
    struct polled_switch *polled = station->polled =
        calloc(1, sizeof(*polled) + config->port_count * sizeof(polled->nics[0]));

    if (!polled || !(polled->rounds = calloc(config->worker_count, sizeof(*polled->rounds))))
        return error_no_memory(error);
    for (unsigned port = 0; port < config->port_count; port++) {
        polled->nics[port].rx = calloc(config->ports[port].rx_queues, sizeof(struct frame_list));
        if (!polled->nics[port].rx)
            return error_no_memory(error);
    }
    for (unsigned worker = 0; worker < config->worker_count; worker++)
        round_init(&polled->rounds[worker], sw_worker(station->sw, worker),
                   &(struct round_io){station, receive, read_clock}, network->now);
    polled->gap_at =
        network->io.gap ? random_below(&network->random, network->io.gap_interval) : TICK_NEVER;
    return 0;
}

void polled_release(struct station *station)
{
    if (!station->polled)
        return;
    for (unsigned port = 0; port < sw_port_count(station->sw); port++)
        free(station->polled->nics[port].rx);
    free(station->polled->rounds);
    free(station->polled);
}
