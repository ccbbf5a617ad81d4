#include "tests/rig/wires.h"

#include <stdlib.h>

#define FRAME_HEADROOM 4

struct test_frame {
    struct rte_mbuf mbuf;
    struct test_frame *next;
    tick_t arrives_at;
    struct flow *flow;
    uint32_t psn;
    unsigned length; /* of `original` */
    uint8_t *original;
};

static tick_t wire_time(unsigned port, uint64_t bytes)
{
    return bytes * 8 * TICKS_PER_S / rig_plan()->ports[port].wire_bps;
}

static unsigned on_wire(unsigned length)
{
    return (length < 60 ? 60 : length) + 24;
}

/* The data is an allocation of the least size allowed, so that ASan sees a read past its end. */
struct rte_mbuf *wires_frame(const uint8_t *bytes, unsigned length, struct flow *flow)
{
    struct test_frame *frame = aligned_alloc(CACHE_LINE, sizeof(*frame));

    memset(frame, 0xa5, sizeof(*frame)); /* as stale as a recycled mbuf */
    frame->mbuf.buf_addr = malloc(FRAME_HEADROOM + max_u64(length, FRAME_MIN_ROOM_BYTES));
    memset(frame->mbuf.buf_addr, 0xa5, FRAME_HEADROOM + FRAME_MIN_ROOM_BYTES);
    frame->mbuf.data_off = FRAME_HEADROOM;
    frame->mbuf.pkt_len = frame->mbuf.data_len = (uint16_t)length;
    frame->next = NULL;
    frame->flow = flow;
    frame->psn = flow ? flow->frame.psn : 0;
    frame->length = length;
    frame->original = malloc(length + 1);
    memcpy(frame->original, bytes, length);
    memcpy(frame_data(&frame->mbuf), bytes, length);
    return &frame->mbuf;
}

struct rte_mbuf *wires_numbered_frame(const uint8_t *bytes, unsigned length, uint32_t psn)
{
    struct rte_mbuf *frame = wires_frame(bytes, length, NULL);

    ((struct test_frame *)frame)->psn = psn;
    return frame;
}

struct rte_mbuf *wires_next_frame(struct flow *flow)
{
    uint8_t bytes[LONGEST_TEST_FRAME];
    struct frame_spec spec = flow->frame;

    if (flow->max_length)
        spec.length += (unsigned)random_below(&rig.random, flow->max_length - spec.length + 1);

    struct rte_mbuf *frame = wires_frame(bytes, build_frame(bytes, &spec), flow);
    flow->frame.psn++;
    flow->sent++;
    return frame;
}

static void destroy(struct test_frame *frame)
{
    free(frame->mbuf.buf_addr);
    free(frame->original);
    free(frame);
}

static void release(void *context, struct rte_mbuf *frame)
{
    rig.live--;
    destroy((struct test_frame *)frame);
}

static bool take_memory(void)
{
    if (rig.memory && rig.live >= rig.memory)
        return false;
    rig.live++;
    return true;
}

static struct rte_mbuf *allocate(void *context, unsigned length)
{
    static const uint8_t junk[LONGEST_TEST_FRAME] = {0xee};

    return take_memory() ? wires_frame(junk, length, NULL) : NULL;
}

static struct rte_mbuf *copy(void *context, const struct rte_mbuf *mbuf)
{
    const struct test_frame *frame = (const struct test_frame *)mbuf;

    if (!take_memory())
        return NULL;

    struct rte_mbuf *made = wires_frame(frame->original, frame->length, frame->flow);
    assert_int_equal(mbuf->pkt_len, max_u64(frame->length, 60));
    made->pkt_len = made->data_len = (uint16_t)mbuf->pkt_len;
    memcpy(frame_data(made), frame_data(mbuf), mbuf->pkt_len);
    ((struct test_frame *)made)->psn = frame->psn;
    return made;
}

static void *append(void *array, size_t *count, size_t size)
{
    void **items = array;

    if (!(*count & (*count - 1)))
        *items = reallocarray(*items, 2 * *count + 1, size);
    return (char *)*items + size * (*count)++;
}

static void hear_pfc(unsigned port, const uint8_t *data, unsigned length)
{
    static const uint8_t zeros[26];
    struct peer *peer = &rig.peers[port];
    struct pfc_record *record = append(&peer->pfcs, &peer->pfc_count, sizeof(*record));

    assert_int_equal(length, 60);
    assert_memory_equal(data + 6, &sw_config(rig.sw)->ports[port].l3.mac, 6);
    assert_int_equal(word_at(data + 14), 0x0101);
    assert_memory_equal(data + 34, zeros, sizeof(zeros));
    *record = (struct pfc_record){peer->hears_at + sw_config(rig.sw)->ports[port].delay,
                                  word_at(data + 12),
                                  word_at(data + 16),
                                  {0}};
    for (size_t priority = 0; priority < PRIORITIES; priority++)
        record->quanta[priority] = word_at(data + 18 + 2 * priority);
}

static void hear_data(unsigned port, struct test_frame *frame)
{
    const uint8_t *data = frame_data(&frame->mbuf);
    unsigned length = frame->mbuf.pkt_len;
    struct peer *peer = &rig.peers[port];
    struct flow *flow = frame->flow;
    bool own = meta_of(&frame->mbuf)->group == CPU_TX_GROUP;
    bool marked = !own && frame->length >= 20 && ecn_of(data) != ecn_of(frame->original);

    if (!own && !rig.allows_faults)
        assert_only_permitted_changes(frame->original, frame->length, data, length);
    *(struct record *)append(&peer->records, &peer->record_count, sizeof(struct record)) =
        (struct record){rig.now, flow, frame->psn, length, marked};
    memcpy(peer->last, data, length);
    peer->last_length = length;
    if (rig.observe)
        rig.observe(port, &frame->mbuf, frame->psn);
    if (flow) {
        assert_true(rig.allows_faults || frame->psn >= flow->next_psn[port]);
        flow->next_psn[port] = frame->psn + 1;
        flow->delivered++;
        flow->delivered_wire_bytes += on_wire(length);
        flow->marked += marked;
    }
}

/* The switch asks in vain for another rocesw, wherever a route has a choice. */
static bool is_hello(const uint8_t *data, unsigned length)
{
    unsigned body = word_at(data + 12) == 0x0800 ? 42 : 62;

    return length == body + 32 && word_at(data + body - 6) == 47910 &&
           !memcmp(data + body, "RSW1\1", 5);
}

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    struct peer *peer = &rig.peers[port];

    assert_int_equal(worker, sw_config(rig.sw)->ports[port].worker);
    assert_in_range(count, 1, BURST);
    if (meta_of(frames[0])->group != CONTROL_GROUP &&
        peer->refuses >> meta_of(frames[0])->priority & 1)
        return 0;
    count = (unsigned)min_u64(count, peer->accepts);
    peer->accepts -= count;
    peer->tx_bursts += count > 0;
    for (unsigned i = 0; i < count; i++) {
        const uint8_t *data = frame_data(frames[i]);

        peer->hears_at =
            max_u64(peer->hears_at, rig.now) + wire_time(port, on_wire(frames[i]->pkt_len));
        if (!memcmp(data, "\x01\x80\xc2\x00\x00\x01", 6))
            hear_pfc(port, data, frames[i]->pkt_len);
        else if (is_hello(data, frames[i]->pkt_len))
            peer->hellos++;
        else
            hear_data(port, (struct test_frame *)frames[i]);
        release(context, frames[i]);
    }
    return count;
}

struct sw_io wires_io(void)
{
    return (struct sw_io){NULL, transmit, allocate, copy, release};
}

static tick_t obey_pauses(unsigned port)
{
    struct peer *peer = &rig.peers[port];

    for (; peer->pfcs_obeyed < peer->pfc_count; peer->pfcs_obeyed++) {
        const struct pfc_record *pfc = &peer->pfcs[peer->pfcs_obeyed];
        tick_t at = pfc->at + peer->reaction;

        if (at > rig.now)
            return at;
        FOR_EACH_BIT (priority, pfc->enabled)
            peer->paused_until[priority] =
                at + (peer->pause_bps
                          ? (uint64_t)pfc->quanta[priority] * 512 * TICKS_PER_S / peer->pause_bps
                          : wire_time(port, (uint64_t)pfc->quanta[priority] * 64));
    }
    return TICK_NEVER;
}

static void launch(unsigned port, struct rte_mbuf *mbuf)
{
    struct test_frame *frame = (struct test_frame *)mbuf;
    struct peer *peer = &rig.peers[port];

    peer->sends_at = rig.now + wire_time(port, on_wire(mbuf->pkt_len));
    frame->arrives_at = peer->sends_at + sw_config(rig.sw)->ports[port].delay;
    *(peer->first_in_flight ? &peer->last_in_flight->next : &peer->first_in_flight) = frame;
    peer->last_in_flight = frame;
}

static tick_t flow_ready_at(const struct flow *flow)
{
    const struct peer *peer = &rig.peers[flow->frame.from];
    unsigned priority = sw_config(rig.sw)->dscp_priority[flow->frame.dscp];

    return max_u64(flow->next_at, peer->ignores_pfc ? 0 : peer->paused_until[priority]);
}

static bool is_held_by_ring(unsigned port)
{
    const struct port_profile *profile = &rig_plan()->ports[port];
    uint32_t count = 0;

    for (const struct test_frame *frame = rig.peers[port].first_in_flight;
         profile->ring_holds_peer && frame; frame = frame->next)
        if (++count == profile->ring_frames)
            return true;
    return false;
}

/* Sends a PFC frame if one is due, else a frame of the next flow that may. */
static tick_t send_next(unsigned port)
{
    struct peer *peer = &rig.peers[port];
    tick_t next = peer->storm.next_at < peer->storm.until ? peer->storm.next_at : TICK_NEVER;
    uint8_t bytes[60];

    if (peer->sends_at > rig.now)
        return peer->sends_at;
    if (is_held_by_ring(port))
        return TICK_NEVER;
    if (next <= rig.now) {
        launch(port,
               wires_frame(bytes, build_pfc(bytes, port, peer->storm.enabled, peer->storm.quanta),
                           NULL));
        peer->storm.next_at = rig.now + peer->storm.period;
        return peer->sends_at;
    }
    for (unsigned tried = 1; tried <= rig.flow_count; tried++) {
        struct flow *flow = &rig.flows[(peer->turn + tried) % rig.flow_count];

        if (flow->frame.from != port || !flow->count)
            continue;
        next = min_u64(next, flow_ready_at(flow));
        if (next > rig.now)
            continue;
        peer->turn = (unsigned)(flow - rig.flows);
        flow->count--;
        launch(port, wires_next_frame(flow));
        if (flow->percent) {
            tick_t gap = (peer->sends_at - rig.now) * 100 / flow->percent;

            flow->next_at = max_u64(flow->next_at + gap, rig.now);
        }
        return peer->sends_at;
    }
    return next;
}

tick_t wires_step(void)
{
    tick_t next = TICK_NEVER;

    for (unsigned port = 0; port < rig.sw->port_count; port++) {
        next = min_u64(next, obey_pauses(port));
        next = min_u64(next, send_next(port));
        for (struct test_frame *frame = rig.peers[port].first_in_flight; frame;
             frame = frame->next) {
            if (frame->arrives_at > rig.now) {
                next = min_u64(next, frame->arrives_at);
                break;
            }
        }
    }
    return next;
}

unsigned wires_read(unsigned port, unsigned queue, struct rte_mbuf **frames, unsigned most)
{
    uint64_t queues = sw_config(rig.sw)->ports[port].rx_queues;
    struct peer *peer = &rig.peers[port];
    struct test_frame *before = NULL;
    unsigned count = 0;

    for (struct test_frame **link = &peer->first_in_flight;
         *link && (*link)->arrives_at <= rig.now && count < most;) {
        struct test_frame *frame = *link;

        /* As RSS would: a flow keeps to one queue, and PFC comes on the last. */
        if ((frame->flow ? frame->flow->frame.qp % queues : queues - 1) != queue) {
            before = frame;
            link = &frame->next;
            continue;
        }
        assert_true(take_memory());
        frames[count++] = &frame->mbuf;
        *link = frame->next;
        if (!frame->next)
            peer->last_in_flight = before;
    }
    return count;
}

void wires_release(void)
{
    for (struct peer *peer = rig.peers; peer < rig.peers + RIG_PORTS; peer++) {
        while (peer->first_in_flight) {
            struct test_frame *frame = peer->first_in_flight;

            peer->first_in_flight = frame->next;
            destroy(frame);
        }
        free(peer->records);
        free(peer->pfcs);
    }
}
