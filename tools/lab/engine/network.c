#include <errno.h>
#include <stdlib.h>

#include "tools/lab/engine/host_buffer.h"
#include "tools/lab/engine/polled.h"
#include "tools/lab/engine/prefetch.h"
#include "tools/lab/engine/wire.h"

static void run_out_of_memory(struct network *network)
{
    struct error error;

    network_check(network, error_no_memory(&error), &error);
}

void network_send(struct network *network, uint32_t end, struct lab_frame *frame)
{
    wire_send(network, &network->wires[end], frame, network->now);
}

void network_send_pfc(struct network *network, uint32_t end, const struct pfc_message *message)
{
    struct lab_frame *frame = frame_make_whole(&network->pool, PFC_FRAME_BYTES);
    struct mac_address mac = fabric_mac(end);

    if (!frame) {
        run_out_of_memory(network);
        return;
    }
    pfc_encode(frame->data, &mac, TYPE_MAC_CONTROL, message);
    network_send(network, end, frame);
}

static ALWAYS_INLINE void step_host(struct network *network, struct station *station)
{
    tick_t now = network_now(network);
    tick_t buffer_due = TICK_NEVER, wire_free_at = 0;

    if (UNLIKELY(station->buffer)) {
        buffer_due = host_buffer_serve(station);
        wire_free_at = network->wires[station->ends[0]].free_at; /* its PFC frames take time too */
    }

    tick_t next = max_u64(host_deadline(station->host), wire_free_at);
    if (next <= now) {
        struct lab_frame *frame = frame_take(&network->pool);

        if (UNLIKELY(!frame)) {
            run_out_of_memory(network);
            return;
        }
        frame->mbuf.pkt_len = host_transmit(station->host, frame->data, now);
        frame->mbuf.data_len = (uint16_t)min_u64(frame->mbuf.pkt_len, sizeof(frame->data));
        frame->mbuf.ol_flags = FRAME_ABRIDGED;
        if (frame->mbuf.pkt_len)
            network_send(network, station->ends[0], frame);
        else
            frame_free(&network->pool, frame);
        next = max_u64(host_deadline(station->host), now);
    }
    timer_wheel_move(&network->wheel, &station->wake, min_u64(next, buffer_due));
}

static void deliver(struct network *network, struct lab_frame *frame)
{
    struct station *station = &network->stations[frame->arrival.subject];
    const struct rte_mbuf *mbuf = &frame->mbuf;

    if (wire_loses(network, station->rx_ends, frame, network->now))
        return;
    if (LIKELY(!station->buffer) || !host_buffer_take(station, frame)) {
        host_receive(station->host, frame_data(mbuf), mbuf->data_len, mbuf->pkt_len, network->now);
        frame_free(&network->pool, frame);
    }
    step_host(network, station);
}

static void handle(struct network *network, struct sim_event *event)
{
    network->now = event->at;
    network->events++;
    if (event->kind == SIM_EVENT_ARRIVAL) {
        deliver(network, frame_of_arrival(event));
        return;
    }
    event->at = TICK_NEVER;
    if (LIKELY(event->kind == SIM_EVENT_WAKE)) {
        step_host(network, (struct station *)event);
        return;
    }

    struct timer *timer = (struct timer *)event;
    if (!timer->ignores_switches)
        switches_advance(network, network->now);
    timer->fire(timer->context);
}

/* A window opens with the first thing that can happen, so idle time costs nothing. */
static void run_window(struct network *network)
{
    tick_t start = timer_wheel_lower_bound(&network->wheel);
    struct sim_event *event;

    for (uint32_t i = 0; i < network->fabric->switch_count; i++)
        start = min_u64(start, network->switches_due[i]);

    tick_t limit = max_u64(start, network->now) + network->lookahead;
    while (!network->halted && (event = timer_wheel_pop(&network->wheel, limit)))
        handle(network, event);
    if (!network->halted)
        network->now = limit;
    switches_advance(network, network->now);
}

void network_run(struct network *network, uint64_t limit)
{
    for (uint64_t first = network->events; network->events - first < limit && !network->halted;)
        run_window(network);
}

bool network_check(struct network *network, int result, const struct error *error)
{
    if (result && !network->failure) {
        network->failure = result;
        network->error = *error;
        network->halted = true;
    }
    return result;
}

void network_wake(struct network *network, uint32_t node)
{
    struct station *station = &network->stations[node];

    if (station->sw)
        station->wake.at = network->switches_due[network->fabric->nodes[node].index] = network->now;
    else
        timer_wheel_move(&network->wheel, &station->wake, network->now);
}

void network_set_link(struct network *network, uint32_t link, bool up)
{
    uint32_t *cuts = &network->cuts[link];

    if (up ? --*cuts : (*cuts)++)
        return;
    for (uint32_t end = 2 * link; end < 2 * link + 2; end++) {
        struct wire *wire = &network->wires[end];
        struct sw *sw = network->stations[wire->receiver].sw;
        struct error error;

        wire->rx_end->dead_until = up ? wire->free_at + wire->delay : TICK_NEVER;
        if (sw)
            network_check(network,
                          sw_set_link(sw, fabric_end(network->fabric, end ^ 1)->port, up, &error),
                          &error);
        network_wake(network, wire->receiver);
    }
}

void timer_init(struct timer *timer, void (*fire)(void *context), void *context)
{
    *timer = (struct timer){
        .event = {.at = TICK_NEVER, .kind = SIM_EVENT_TIMER}, .fire = fire, .context = context};
}

void timer_set(struct network *network, struct timer *timer, tick_t at)
{
    timer_wheel_move(&network->wheel, &timer->event, max_u64(at, network_now(network)));
}

static void lay_wire(struct network *network, uint32_t end)
{
    const struct fabric_link *link = &network->fabric->links[end / 2];
    const struct fabric_end *far = fabric_end(network->fabric, end ^ 1);
    const struct fabric_node *receiver = &network->fabric->nodes[far->node];
    struct wire *wire = &network->wires[end];

    *wire = (struct wire){
        .pace = pace_of(link->speed_bps),
        .delay = link->delay,
        .receiver = far->node,
        .rx_end = &network->rx_ends[receiver->ends - network->fabric->all_ends + far->port],
        .receiver_due =
            receiver->role == ROLE_HOST ? NULL : &network->switches_due[receiver->index],
    };
    *wire->rx_end =
        (struct rx_end){.first_at = TICK_NEVER, .wire = end, .has_errors = link->error_rate > 0};
    network->lookahead =
        min_u64(network->lookahead, wire->delay + pace_ticks(wire->pace, wire_bytes(0)));
}

int network_init(struct network *network, const struct fabric *fabric, uint64_t seed,
                 struct error *error)
{
    size_t ends = 2 * (size_t)fabric->link_count;

    memset(network, 0, offsetof(struct network, wheel));
    timer_wheel_init(&network->wheel);
    network->wheel.prefetch = fabric->link_count > LINKS_THAT_STAY_CACHED ? prefetch_host : NULL;
    network->wheel.context = network;
    network->fabric = fabric;
    network->random.state = seed;
    network->stations = calloc(fabric->node_count, sizeof(*network->stations));
    network->losses = calloc(ends, sizeof(*network->losses));
    network->cuts = calloc(fabric->link_count, sizeof(*network->cuts));
    network->rx_ends = calloc(ends, sizeof(*network->rx_ends));
    network->switches_due = calloc(fabric->switch_count, sizeof(*network->switches_due));
    if (!network->stations || !network->losses || !network->cuts || !network->rx_ends ||
        !network->switches_due)
        return error_no_memory(error);
    network->wires = aligned_alloc(CACHE_LINE, ends * sizeof(*network->wires));
    if (!network->wires)
        return error_no_memory(error);

    for (uint32_t node = 0; node < fabric->node_count; node++)
        network->stations[node] = (struct station){
            .wake = {.at = TICK_NEVER, .kind = SIM_EVENT_WAKE, .subject = node},
            .network = network,
            .ends = fabric->nodes[node].ends,
            .rx_ends = network->rx_ends + (fabric->nodes[node].ends - fabric->all_ends),
        };
    network->lookahead = TICK_NEVER;
    for (uint32_t end = 0; end < ends; end++)
        lay_wire(network, end);
    return 0;
}

void network_release(struct network *network)
{
    for (uint32_t node = 0; network->stations && node < network->fabric->node_count; node++) {
        polled_release(&network->stations[node]);
        sw_destroy(network->stations[node].sw);
        free(network->stations[node].buffer);
        host_free(network->stations[node].host);
    }
    for (uint32_t link = 0; network->wires && link < network->fabric->link_count; link++)
        link_capture_close(network->wires[2 * (size_t)link].capture);
    frame_pool_release(&network->pool);
    free(network->stations);
    free(network->losses);
    free(network->cuts);
    free(network->rx_ends);
    free(network->switches_due);
    free(network->wires);
}

int network_add_host(struct network *network, uint32_t node, const struct host_spec *spec,
                     struct error *error)
{
    return host_create(spec, &network->stations[node].host, error);
}
