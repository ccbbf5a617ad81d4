/* Drives the switches: their frames in the order of arrival, and their own deadlines between. */
#include "dataplane/state.h"
#include "tools/lab/engine/polled.h"
#include "tools/lab/engine/prefetch.h"
#include "tools/lab/engine/rss.h"
#include "tools/lab/engine/wire.h"

#define PORT_BITS 8
#define NO_ARRIVAL UINT64_MAX

_Static_assert(MAX_PORTS <= 1 << PORT_BITS, "a key must hold a port");

static unsigned io_transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                            unsigned count)
{
    struct station *station = context;
    struct wire *wire = &station->network->wires[station->ends[port]];
    /* A queue is at its longest just before a frame leaves. */
    uint64_t queued =
        station->sw->ports[port].queues[meta_of(frames[0])->priority % PRIORITIES].bytes;

    (void)worker;
    wire->peak_queue_bytes = (uint32_t)max_u64(wire->peak_queue_bytes, queued);
    if (UNLIKELY(station->polled))
        return polled_transmit(station, port, frames, count);
    for (unsigned i = 0; i < count; i++)
        wire_send(station->network, wire, (struct lab_frame *)frames[i],
                  station->network->switch_now);
    return count;
}

static struct rte_mbuf *io_allocate(void *context, unsigned length)
{
    return (struct rte_mbuf *)frame_make_whole(&((struct station *)context)->network->pool, length);
}

static struct rte_mbuf *io_copy(void *context, const struct rte_mbuf *frame)
{
    return (struct rte_mbuf *)frame_copy(&((struct station *)context)->network->pool, frame);
}

static void io_free(void *context, struct rte_mbuf *frame)
{
    frame_free(&((struct station *)context)->network->pool, (struct lab_frame *)frame);
}

/* Polls the workers in a new random order each round, until a round finds nothing to do. */
static tick_t interleave_workers(struct network *network, struct sw *sw)
{
    unsigned order[MAX_WORKERS] = {0};
    tick_t next;
    bool busy;

    do {
        for (unsigned i = 0; i < sw->worker_count; i++) {
            uint64_t other = random_below(&network->random, i + 1);

            order[i] = order[other];
            order[other] = i;
        }
        next = TICK_NEVER;
        busy = false;
        for (unsigned i = 0; i < sw->worker_count; i++) {
            struct worker *worker = sw_worker(sw, order[i]);
            uint64_t before = worker_progress(worker);

            next = min_u64(next, worker_poll(worker, network->switch_now));
            busy |= worker_progress(worker) != before;
        }
    } while (busy);
    return next;
}

static struct worker *reader_of(struct sw *sw, unsigned port, const struct rte_mbuf *frame)
{
    const struct port_config *config = &sw_config(sw)->ports[port];

    return sw_worker(sw, (config->worker + rss_queue(config, frame)) % sw->worker_count);
}

/*
 * The next arrival of each port that has one in the window, as a tournament: entry n is the lesser
 * of 2n and 2n + 1. A key is the time since `base`, and then the entrant.
 */
struct arrivals {
    tick_t base, limit;
    unsigned count;
    uint8_t ports[MAX_PORTS]; /* by entrant */
    uint64_t keys[2 * MAX_PORTS];
};

static uint64_t key_of(const struct arrivals *arrivals, tick_t at, unsigned entrant)
{
    return at < arrivals->limit ? (at - arrivals->base) << PORT_BITS | entrant : NO_ARRIVAL;
}

static void gather(struct arrivals *arrivals, const struct station *station)
{
    uint64_t *keys = arrivals->keys;
    unsigned count = 0;

    for (unsigned port = 0; port < station->sw->port_count; port++) {
        arrivals->ports[count] = (uint8_t)port;
        count += station->rx_ends[port].first_at < arrivals->limit;
    }
    arrivals->count = count;
    for (unsigned entrant = 0; entrant < count; entrant++) {
        const struct rx_end *rx_end = &station->rx_ends[arrivals->ports[entrant]];

        frame_prefetch(rx_end->first);
        keys[count + entrant] = key_of(arrivals, rx_end->first_at, entrant);
    }
    for (size_t n = count; n-- > 1;)
        keys[n] = min_u64(keys[2 * n], keys[2 * n + 1]);
}

static void replay(struct arrivals *arrivals, unsigned entrant, tick_t at)
{
    uint64_t key = key_of(arrivals, at, entrant);
    unsigned n = arrivals->count + entrant;

    for (; n > 1; n /= 2) {
        arrivals->keys[n] = key;
        key = min_u64(key, arrivals->keys[n ^ 1]);
    }
    arrivals->keys[1] = key;
}

/* Takes the next frames off their wires, in the order of arrival. */
static unsigned take_batch(struct arrivals *arrivals, struct station *station,
                           struct arrived_frame *batch)
{
    unsigned count = 0;

    for (; arrivals->count && count < BATCH_FRAMES && arrivals->keys[1] != NO_ARRIVAL; count++) {
        unsigned entrant = arrivals->keys[1] % (1U << PORT_BITS), port = arrivals->ports[entrant];
        struct rx_end *rx_end = &station->rx_ends[port];
        struct lab_frame *frame = rx_end->first;

        batch[count] = (struct arrived_frame){frame, rx_end->first_at, port};
        rx_end->first = frame->next;
        rx_end->first_at = frame->next_at;
        if (rx_end->first_at < arrivals->limit)
            frame_prefetch(rx_end->first);
        replay(arrivals, entrant, rx_end->first_at);
    }
    return count;
}

/* Returns when the switch is next due. */
static ALWAYS_INLINE tick_t poll_switch(struct network *network, struct sw *sw)
{
    tick_t next = LIKELY(sw->worker_count == 1) ? worker_poll(sw->workers, network->switch_now)
                                                : interleave_workers(network, sw);

    network->events++;
    return max_u64(next, network->switch_now);
}

static ALWAYS_INLINE void wake_before(struct network *network, struct station *station,
                                      tick_t limit)
{
    while (station->wake.at < limit) {
        network->switch_now = station->wake.at;
        station->wake.at = poll_switch(network, station->sw);
    }
}

/* Gives each reader of a port its own frames of a burst. */
static void receive_by_rss(struct network *network, struct sw *sw, unsigned port,
                           struct rte_mbuf **frames, unsigned count)
{
    while (count) {
        struct worker *reader = reader_of(sw, port, frames[0]);
        struct rte_mbuf *own[BURST] = {frames[0]};
        unsigned own_count = 1, others = 0;

        for (unsigned i = 1; i < count; i++) {
            if (reader_of(sw, port, frames[i]) == reader)
                own[own_count++] = frames[i];
            else
                frames[others++] = frames[i];
        }
        /* There is room, since the workers have emptied their rings after the last burst. */
        worker_receive(reader, port, own, own_count, network->switch_now);
        count = others;
    }
}

/* Hands over the first frame, and those that its port gets at the same time. Returns how many. */
static ALWAYS_INLINE unsigned receive(struct network *network, struct station *station,
                                      const struct arrived_frame *first, unsigned most)
{
    struct rte_mbuf *frames[BURST];
    struct sw *sw = station->sw;
    unsigned port = first->port, taken = 0, count = 0;

    wake_before(network, station, first->at);
    do {
        if (!wire_loses(network, &station->rx_ends[port], first[taken].frame, first->at))
            frames[count++] = &first[taken].frame->mbuf;
    } while (++taken < most &&
             UNLIKELY(first[taken].port == port && first[taken].at == first->at) && count < BURST);
    if (!count)
        return taken;
    network->switch_now = first->at;
    if (LIKELY(sw->worker_count == 1))
        worker_receive(sw->workers, port, frames, count, first->at);
    else
        receive_by_rss(network, sw, port, frames, count);
    station->wake.at = poll_switch(network, sw);
    return taken;
}

/* Takes a switch from `due` up to `limit`, and returns when it is next due. */
static tick_t advance(struct network *network, struct station *station, tick_t due, tick_t limit)
{
    struct arrivals arrivals; /* not cleared: it is large, and gather writes what is read */
    struct arrived_frame batch[BATCH_FRAMES];
    bool is_cold = network->fabric->link_count > LINKS_THAT_STAY_CACHED;

    memset(arrivals.ports, 0, sizeof(arrivals.ports));
    arrivals.base = due;
    arrivals.limit = limit;
    gather(&arrivals, station);
    for (unsigned i = 0; is_cold && i < arrivals.count; i++)
        prefetch_port(network, station, arrivals.ports[i]);
    for (unsigned count; (count = take_batch(&arrivals, station, batch));) {
        if (is_cold)
            prefetch_qps(station, batch, count);
        for (unsigned i = 0; i < count;)
            i += receive(network, station, &batch[i], count - i);
    }
    wake_before(network, station, limit);
    due = station->wake.at;
    for (unsigned port = 0; port < station->sw->port_count; port++)
        due = min_u64(due, station->rx_ends[port].first_at);
    return due;
}

void switches_advance(struct network *network, tick_t limit)
{
    const struct fabric *fabric = network->fabric;
    tick_t *due = network->switches_due;

    for (uint32_t i = 0; i < fabric->switch_count; i++) {
        if (due[i] >= limit)
            continue;

        struct station *station = &network->stations[fabric->switches[i]];
        due[i] = station->polled ? polled_advance(station, limit)
                                 : advance(network, station, due[i], limit);
    }
    network->settled_at = limit;
}

int network_add_switch(struct network *network, uint32_t node, struct config *config,
                       struct error *error)
{
    struct station *station = &network->stations[node];
    struct port_device_info rings[MAX_PORTS];
    const struct sw_options options = {
        .io = {station, io_transmit, io_allocate, io_copy, io_free},
        .facts = network->io.polled ? rings : NULL,
        .seed = random_u64(&network->random),
    };

    for (unsigned port = 0; options.facts && port < config->port_count; port++)
        rings[port] = (struct port_device_info){
            .ring_frames = (uint32_t)max_u64(network->io.rx_ring, network->io.tx_ring)};

    int result = sw_create(config, &options, &station->sw, error);
    if (result) {
        config_free(config);
        return result;
    }
    network_wake(network, node);
    return network->io.polled ? polled_init(station, error) : 0;
}
