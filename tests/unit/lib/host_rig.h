/* Hosts on the virtual clock, around a modelled switch that can lose, swap and mark frames. */
#pragma once

#include <stdlib.h>

#include "lib/config/setting.h"
#include "lib/host/frame.h"
#include "lib/host/host.h"
#include "lib/net/pfc.h"
#include "lib/random.h"
#include "tests/unit/unit.h"

#define GBPS UINT64_C(1000000000)
#define US TICKS_PER_US
#define MS TICKS_PER_MS
#define RIG_HOSTS 8
#define RIG_QUEUE_FRAMES 8192
#define DATA_DSCP 26
#define DATA_PRIORITY 3

struct frame {
    uint32_t length;
    uint8_t bytes[4224];
};

struct rig_port {
    struct frame *frames[RIG_QUEUE_FRAMES];
    tick_t arrives_at[RIG_QUEUE_FRAMES];
    uint64_t head;
    uint64_t tail;
    tick_t free_at;
};

struct rig {
    tick_t now;
    tick_t delay;
    unsigned count;
    struct host *hosts[RIG_HOSTS];
    struct rig_port ports[RIG_HOSTS];
    struct random random;
    double loss;
    double swaps;
    bool marking; /* at 100KB, 400KB and 20% */
    uint64_t lost_data;
    uint64_t swapped_data;
    double queue_bytes_sum; /* as each data frame left */
    uint64_t queue_samples;
};

/* What the callbacks have reported for one connection. */
struct flow {
    struct host_qp *qps[2];
    uint64_t completed;
    uint64_t last_cookie;
    tick_t completed_at;
    uint64_t received;
    uint64_t received_bytes;
    unsigned failures;
    bool close_when_complete;
};

static inline void on_completed(struct host_qp *qp, uint64_t cookie, tick_t now)
{
    struct flow *flow = host_qp_owner(qp);

    assert_true(cookie >= flow->last_cookie);
    assert_true(++flow->completed <= flow->received);
    flow->last_cookie = cookie;
    flow->completed_at = now;
    if (flow->close_when_complete) {
        host_qp_close(flow->qps[0]);
        host_qp_close(flow->qps[1]);
    }
}

static inline void on_received(struct host_qp *qp, uint64_t bytes, tick_t now)
{
    struct flow *flow = host_qp_owner(qp);

    flow->received++;
    flow->received_bytes += bytes;
}

static inline void on_failed(struct host_qp *qp, tick_t now)
{
    ((struct flow *)host_qp_owner(qp))->failures++;
}

/* Defaults, at 1G and with 1000-byte payloads: a full frame lasts 8.656 us. */
static inline struct host_spec rig_spec(uint8_t ip_version)
{
    struct host_spec spec = {
        .mac = {{2}},
        .address = {ip_version, {ip_version == 4 ? 10 : 0xfd}},
        .speed_bps = GBPS,
        .callbacks = {on_completed, on_received, on_failed},
    };
    struct error error;

    assert_int_equal(settings_reset(nic_setting_table, &spec.nic, &error), 0);
    assert_int_equal(settings_reset(dcqcn_setting_table, &spec.dcqcn, &error), 0);
    spec.nic.path_mtu = 1000;
    return spec;
}

static inline struct rig *rig_create(struct host_spec spec, unsigned count)
{
    struct rig *rig = calloc(1, sizeof(*rig));
    struct error error;

    rig->count = count;
    rig->delay = 10 * US;
    for (unsigned i = 0; i < count; i++) {
        spec.mac.bytes[5] = (uint8_t)i;
        spec.address.bytes[spec.address.version == 4 ? 3 : 15] = (uint8_t)(i + 1);
        spec.first_qp_number = 17 + 3 * i;
        assert_int_equal(host_create(&spec, &rig->hosts[i], &error), 0);
    }
    return rig;
}

static inline void rig_free(struct rig *rig)
{
    for (unsigned i = 0; i < rig->count; i++) {
        for (struct rig_port *port = &rig->ports[i]; port->head < port->tail; port->head++)
            free(port->frames[port->head % RIG_QUEUE_FRAMES]);
        host_free(rig->hosts[i]);
    }
    free(rig);
}

static inline void rig_connect_by(struct rig *rig, struct flow *flow, unsigned from, unsigned to,
                                  struct host_path path)
{
    struct host *hosts[2] = {rig->hosts[from], rig->hosts[to]};
    struct error error;

    *flow = (struct flow){0};
    path.next_hop = host_spec(hosts[1])->mac;
    assert_int_equal(host_qp_pair(hosts, &path, &host_spec(hosts[0])->mac, flow, flow->qps, &error),
                     0);
}

static inline void rig_connect(struct rig *rig, struct flow *flow, unsigned from, unsigned to)
{
    rig_connect_by(rig, flow, from, to, (struct host_path){.dscp = DATA_DSCP, .ecn = true});
}

static inline void rig_post(struct rig *rig, struct flow *flow, struct host_message message)
{
    struct error error;

    assert_int_equal(host_qp_post(flow->qps[0], &message, rig->now, &error), 0);
}

static inline void rig_write(struct rig *rig, struct flow *flow, uint64_t bytes)
{
    rig_post(rig, flow, (struct host_message){.bytes = bytes});
}

static inline struct host_counters rig_counters(const struct rig *rig, unsigned host)
{
    struct host_counters counters;

    host_read_counters(rig->hosts[host], rig->now, &counters);
    return counters;
}

static inline struct headers headers_of(const struct frame *frame)
{
    struct headers headers;

    assert_int_equal(parse_headers(frame->bytes, frame->length, frame->length, &headers), PARSE_OK);
    return headers;
}

static inline const uint8_t *bth_of(const struct frame *frame)
{
    return frame->bytes + headers_of(frame).l4 + UDP_BYTES;
}

static inline uint32_t psn_of(const struct frame *frame)
{
    return load_be32(bth_of(frame) + BTH_PSN_WORD) & BTH_24_BITS;
}

static inline bool is_data(const struct frame *frame)
{
    return headers_of(frame).roce && bth_of(frame)[BTH_OPCODE] <= OPCODE_WRITE_ONLY;
}

static inline void mark(struct frame *frame)
{
    struct headers headers = headers_of(frame);
    uint8_t *ip = frame->bytes + headers.l3;

    ip[1] |= headers.ip_version == 4 ? ECN_CE : ECN_CE << 4;
    if (headers.ip_version == 4)
        ipv4_set_checksum(ip);
}

/* Moves the clock on to a host's next frame and returns it, for tests that carry frames by hand. */
static inline struct frame rig_take(struct rig *rig, unsigned host)
{
    struct frame frame = {0};

    while (!frame.length) {
        assert_int_not_equal(host_deadline(rig->hosts[host]), TICK_NEVER);
        rig->now = max_u64(rig->now, host_deadline(rig->hosts[host]));
        frame.length = host_transmit(rig->hosts[host], frame.bytes, rig->now);
    }
    return frame;
}

static inline void rig_give(struct rig *rig, unsigned host, const struct frame *frame)
{
    uint32_t readable =
        host_spec(rig->hosts[host])->headers_only ? HOST_HEADER_BYTES : frame->length;

    host_receive(rig->hosts[host], frame->bytes, readable, frame->length, rig->now);
}

static inline void rig_pause_as(struct rig *rig, unsigned host, unsigned priority, uint16_t quanta,
                                uint16_t type)
{
    struct pfc_message message = {.enabled = (uint8_t)(1U << priority)};
    struct frame frame = {.length = PFC_FRAME_BYTES};

    message.quanta[priority] = quanta;
    pfc_encode(frame.bytes, &(struct mac_address){{0}}, type, &message);
    rig_give(rig, host, &frame);
}

static inline void rig_pause(struct rig *rig, unsigned host, unsigned priority, uint16_t quanta)
{
    rig_pause_as(rig, host, priority, quanta, TYPE_MAC_CONTROL);
}

/* The last byte of a MAC is the host's index. A swap lets the frame pass the one before it. */
static inline void rig_forward(struct rig *rig, const struct frame *frame)
{
    struct rig_port *port = &rig->ports[frame->bytes[5]];
    pace_t pace = pace_of(host_spec(rig->hosts[0])->speed_bps);
    struct frame **slot = &port->frames[port->tail % RIG_QUEUE_FRAMES];
    struct frame **before = &port->frames[(port->tail - 1) % RIG_QUEUE_FRAMES];

    if (random_unit(&rig->random) < rig->loss) {
        rig->lost_data += is_data(frame);
        return;
    }
    assert_true(port->tail - port->head < RIG_QUEUE_FRAMES);
    *slot = malloc(sizeof(*frame));
    **slot = *frame;
    port->free_at =
        max_u64(port->free_at, rig->now + rig->delay) + pace_ticks(pace, wire_bytes(frame->length));
    port->arrives_at[port->tail % RIG_QUEUE_FRAMES] = port->free_at;
    /* Only at every other place, so that no frame is passed twice and swaps can be counted. */
    if (port->tail > port->head && port->tail % 2 && random_unit(&rig->random) < rig->swaps) {
        struct frame *passed = *before;

        *before = *slot;
        *slot = passed;
        rig->swapped_data += is_data(frame) && is_data(passed);
    }
    port->tail++;
}

static inline void rig_deliver(struct rig *rig, unsigned host)
{
    struct rig_port *port = &rig->ports[host];
    struct frame *frame = port->frames[port->head++ % RIG_QUEUE_FRAMES];
    double queue_bytes = (double)bytes_in(sub_floor(port->free_at, rig->now + rig->delay),
                                          host_spec(rig->hosts[host])->speed_bps);

    if (rig->marking && is_data(frame)) {
        if (queue_bytes > 400e3 || random_unit(&rig->random) < 0.2 * (queue_bytes - 100e3) / 300e3)
            mark(frame);
        rig->queue_bytes_sum += queue_bytes;
        rig->queue_samples++;
    }
    rig_give(rig, host, frame);
    free(frame);
}

static inline tick_t rig_next_arrival(const struct rig *rig, unsigned host)
{
    const struct rig_port *port = &rig->ports[host];

    return port->head < port->tail ? port->arrives_at[port->head % RIG_QUEUE_FRAMES] : TICK_NEVER;
}

/* Calls each host only at its deadlines, up to `end`; with TICK_NEVER, until all is quiet. */
static inline void rig_run(struct rig *rig, tick_t end)
{
    static struct frame frame;

    for (;;) {
        tick_t next = TICK_NEVER;

        for (unsigned i = 0; i < rig->count; i++)
            next = min_u64(next, min_u64(rig_next_arrival(rig, i), host_deadline(rig->hosts[i])));
        if (next >= end)
            break;
        rig->now = max_u64(rig->now, next);
        for (unsigned i = 0; i < rig->count; i++) {
            if (rig_next_arrival(rig, i) <= rig->now)
                rig_deliver(rig, i);
            while (host_deadline(rig->hosts[i]) <= rig->now &&
                   (frame.length = host_transmit(rig->hosts[i], frame.bytes, rig->now)))
                rig_forward(rig, &frame);
        }
    }
    if (end != TICK_NEVER)
        rig->now = end;
}
