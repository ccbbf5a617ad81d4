#include "tests/rig/fabric.h"

#include <stdlib.h>

#include "dataplane/stats/stats.h"
#include "lib/text.h"

#define TEXT_BYTES 4096
#define BODY_BYTES 28        /* of the shortest signal, past its magic */
#define RECEIVED_FROM_END 20 /* of an echo */

struct test_fabric fabric;

static struct sw_io lab_io;
static uint64_t bursts_by_size[BURST + 1];

/* For `[paths] policy = restless`, which moves QPs as often as it can. */
static void place_anywhere(const struct policy_call *call, struct placement *placements,
                           unsigned count)
{
    for (struct placement *each = placements; each < placements + count; each++) {
        struct path_view views[MAX_NEXT_HOPS];

        each->hop = views[random_below(call->random, path_views(call, each, views))].hop;
        each->review_frames = 1 + (uint32_t)random_below(call->random, 40);
        each->book = random_below(call->random, 4);
    }
}

static const struct policy restless = {
    .schema = {.kind = POLICY_PATH, .name = "restless", .help = ""},
    .place = place_anywhere,
    .probes = true,
};
POLICY_REGISTER(restless);

/* It goes behind the frames that are in the port's transmit ring. */
static void send_late(void *context)
{
    struct late_signal *late = context;
    const struct fabric_end *end = fabric_end(fabric.network->fabric, late->end);
    struct station *station = &fabric.network->stations[end->node];
    struct rte_mbuf *frame = &late->frame->mbuf;

    fabric.network->switch_now = network_now(fabric.network);
    if (!lab_io.transmit(station, 0, end->port, &frame, 1))
        lab_io.free(station, frame);
    network_wake(fabric.network, end->node);
    late->frame = NULL;
}

static void delay_copy(uint32_t end, struct rte_mbuf *frame)
{
    struct late_signal *late = &fabric.late[random_below(&fabric.random, LATE_SIGNALS)];
    struct network *network = fabric.network;

    if (late->frame)
        return;
    late->frame = frame_copy(&network->pool, frame);
    *meta_of(&late->frame->mbuf) = *meta_of(frame);
    late->end = end;
    timer_init(&late->timer, send_late, late);
    timer_set(network, &late->timer,
              network->switch_now + network->lookahead +
                  random_below(&fabric.random, fabric.latest + 1));
}

/* False if the frame is not to go now. */
static bool meddle(uint32_t end, struct rte_mbuf *frame)
{
    struct flow_hdr flow_hdr;
    struct oam_msg oam;

    if (!oam_read(frame, &oam, &flow_hdr))
        return true;
    fabric.oam_bytes[end] += wire_bytes(frame->pkt_len);
    fabric.signals[oam.kind]++;
    if (fabric.on_signal)
        fabric.on_signal(frame, &oam, &flow_hdr);
    if (oam.echo && !oam.has_loads && meta_of(frame)->group == OAM_GROUP) {
        uint8_t *at = frame_data(frame) + frame->pkt_len - RECEIVED_FROM_END;

        store_be32(at, (uint32_t)((oam.received_at + fabric.skew) >> 32));
        store_be32(at + 4, (uint32_t)(oam.received_at + fabric.skew));
    }
    if (!(fabric.kinds >> oam.kind & 1))
        return true;
    if (random_unit(&fabric.random) < fabric.mangling)
        frame_data(frame)[frame->pkt_len - 1 - random_below(&fabric.random, BODY_BYTES)] ^=
            (uint8_t)random_u64(&fabric.random);

    double draw = random_unit(&fabric.random) - fabric.loss;
    if (draw >= 0 && draw < fabric.lateness + fabric.doubling)
        delay_copy(end, frame);
    return draw >= fabric.lateness;
}

static unsigned transmit(void *context, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    const struct station *station = context;

    for (unsigned i = 0; i < count; i++) {
        bool leaks = station->sw == fabric.leaky_switch && port == fabric.leaky_port &&
                     random_unit(&fabric.random) < fabric.leak;

        if (leaks || !meddle(station->ends[port], frames[i]))
            lab_io.free(context, frames[i]);
        else if (!lab_io.transmit(context, worker, port, &frames[i], 1))
            return i;
    }
    return count;
}

struct sw *fabric_nth_switch(uint32_t n)
{
    return fabric.network->stations[fabric.network->fabric->switches[n]].sw;
}

struct sw *fabric_any_switch(void)
{
    return fabric_nth_switch(
        (uint32_t)random_below(&fabric.random, fabric.network->fabric->switch_count));
}

void fabric_open(const char *scenario, ...)
{
    char text[TEXT_BYTES];
    const struct ini_source source = {.name = "test.ini", .text = text};
    struct error error;

    FORMAT_INTO(text, scenario);
    fabric_close(NULL);
    if (lab_open(&(struct lab_request){.sources = &source, .source_count = 1}, &fabric.lab, &error))
        fail_msg("%s", error.text);
    fabric.network = lab_network(fabric.lab);
    fabric.oam_bytes = calloc(2 * (size_t)fabric.network->fabric->link_count, sizeof(uint64_t));
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        lab_io = fabric_nth_switch(n)->options.io;
        fabric_nth_switch(n)->options.io.transmit = transmit;
    }
}

void fabric_set_one(struct sw *sw, const char *words)
{
    struct config *config = NULL;
    struct error error;

    if (config_change(sw_config(sw), &words, 1, true, &config, &error) ||
        sw_apply(sw, config, &error))
        fail_msg("set %s: %s", words, error.text);
    fabric_wake(sw);
}

/* The linker puts the first of these in the place of worker_receive, and names that the second. */
__typeof__(worker_receive) __wrap_worker_receive, __real_worker_receive;

void __wrap_worker_receive(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                           unsigned count, tick_t now)
{
    bursts_by_size[count]++;
    for (unsigned i = 0; fabric.on_receive && i < count; i++)
        fabric.on_receive(worker, port, frames[i]);
    __real_worker_receive(worker, port, frames, count, now);
}

void fabric_assert_all_burst_sizes(void)
{
    for (unsigned size = 1; size <= BURST; size++)
        if (!bursts_by_size[size])
            fail_msg("no burst had %u frames", size);
}

void fabric_run(tick_t duration)
{
    struct error error;

    assert_int_equal(lab_advance(fabric.lab, lab_now(fabric.lab) + duration, UINT64_MAX, &error),
                     0);
}

static void stop_overtime(void *context)
{
    fabric.network->halted = true;
}

void fabric_run_on(tick_t duration)
{
    timer_init(&fabric.overtime, stop_overtime, NULL);
    timer_set(fabric.network, &fabric.overtime, lab_now(fabric.lab) + duration);
    while (fabric.overtime.event.at != TICK_NEVER) {
        fabric.network->halted = false;
        network_run(fabric.network, UINT64_MAX);
        if (fabric.network->failure)
            fail_msg("%s", fabric.network->error.text);
    }
}

void fabric_set(const char *words, ...)
{
    char text[TEXT_BYTES];
    struct error error;

    FORMAT_INTO(text, words);
    if (lab_set(fabric.lab, text, &error))
        fail_msg("set %s: %s", text, error.text);
}

void fabric_wake(const struct sw *sw)
{
    const struct station *station = sw->options.io.context;

    network_wake(fabric.network, (uint32_t)(station - fabric.network->stations));
}

/* Frames that have left, whose charges their reader is to collect at its next poll. */
static uint64_t uncollected_frames(const struct worker *reader)
{
    uint64_t frames = 0;

    for (unsigned other = 0; reader->handoffs && other < reader->sw->worker_count; other++) {
        const struct handoff *to = &reader->handoffs[other];

        for (unsigned port = 0; to->ring && port < reader->port_count; port++)
            for (unsigned group = 0; group < GROUPS; group++)
                frames += charge_part(to->returned[port].groups[group] -
                                          to->collected[port].groups[group],
                                      DESCRIPTORS);
    }
    return frames;
}

static void assert_reservations_add_up(const struct reservations *table)
{
    uint64_t links[LINK_SIDES][NO_PORT + 1] = {0}, hosts[LINK_SIDES][NO_PORT + 1] = {0};

    FOR_EACH_RESERVATION (each, table) {
        assert_ptr_equal(reservation_find(table, each->side, each->addresses, each->qp), each);
        links[each->side][each->port] += each->mbps;
        hosts[each->side][each->host_port] += each->wanted_mbps;
    }
    assert_memory_equal(links, table->link_mbps, sizeof(links));
    for (unsigned side = 0; side < LINK_SIDES; side++)
        assert_memory_equal(hosts[side], table->host_mbps[side], sizeof(table->host_mbps[side]));
}

void fabric_assert_balance(const struct sw *sw)
{
    struct frame_stats frames = frame_stats_read(sw);
    uint64_t charged = 0;

    assert_int_equal(frames.received + frames.generated,
                     frames.sent + frames.queued + frames.consumed + frames.dropped);
    for (unsigned port = 0; port < sw->port_count; port++) {
        for (unsigned group = 0; group < GROUPS; group++) {
            struct occupancy held = pg_stats_read(sw, port, group).held[DESCRIPTORS];

            charged += (uint64_t)held.reserved + held.shared + held.headroom;
        }
    }
    for (unsigned worker = 0; worker < sw->worker_count; worker++)
        charged -= uncollected_frames(&sw->workers[worker]);
    assert_int_equal(charged, frames.queued);
    assert_reservations_add_up(sw->reservations);
}

void fabric_run_out(void)
{
    struct error error;

    assert_int_equal(lab_advance(fabric.lab, TICK_NEVER, UINT64_MAX, &error), 0);
    assert_int_equal(lab_finish(fabric.lab, &fabric.results, &error), 0);
    if (fabric.results.outcome != OUTCOME_FINISHED)
        fail_msg("%s", fabric.results.diagnosis);
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
        fabric_assert_balance(fabric_nth_switch(n));
}

int fabric_close(void **state)
{
    for (size_t i = 0; i < LATE_SIGNALS; i++)
        if (fabric.late[i].frame)
            frame_free(&fabric.network->pool, fabric.late[i].frame);
    if (fabric.lab)
        lab_close(fabric.lab);
    free(fabric.oam_bytes);
    memset(&fabric, 0, sizeof(fabric));
    return 0;
}

struct sw *fabric_switch(const char *name)
{
    uint32_t n = 0;

    while (strcmp(sw_config(fabric_nth_switch(n))->name, name) != 0)
        assert_in_range(++n, 0, fabric.network->fabric->switch_count - 1);
    return fabric_nth_switch(n);
}

unsigned fabric_port(const struct sw *sw, const char *name)
{
    unsigned port = 0;

    while (strcmp(sw_config(sw)->ports[port].name, name) != 0)
        assert_in_range(++port, 0, sw->port_count - 1);
    return port;
}

uint32_t fabric_port_end(const struct sw *sw, unsigned port)
{
    return ((const struct station *)sw->options.io.context)->ends[port];
}

unsigned fabric_priority(const struct sw *sw, const struct rte_mbuf *frame)
{
    return sw_config(sw)->dscp_priority[frame_headers(frame).traffic_class >> DSCP_SHIFT];
}

uint32_t fabric_host_at(const struct ip_address *address)
{
    const struct fabric *shape = fabric.network->fabric;

    for (uint32_t n = 0;; n++) {
        assert_in_range(n, 0, shape->host_count - 1);

        const struct ip_prefix own = fabric_address(shape, shape->nodes[shape->hosts[n]].ends[0]);
        if (!ip_compare(&own.address, address))
            return shape->hosts[n];
    }
}

uint32_t fabric_destination(const struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    const struct flow_hdr flow_hdr = flow_hdr_of(frame_data(frame), &headers);

    return fabric_host_at(&flow_hdr.destination);
}

struct worker_counters fabric_counters(void)
{
    struct worker_counters sum = {0};

    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
        for (unsigned worker = 0; worker < fabric_nth_switch(n)->worker_count; worker++)
            counters_add(&sum, &fabric_nth_switch(n)->workers[worker].counters, sizeof(sum));
    return sum;
}

uint64_t fabric_drops(void)
{
    uint64_t drops = 0;

    for (size_t i = 0; i < fabric.results.drop_count; i++)
        drops += fabric.results.drops[i].count;
    return drops;
}

unsigned fabric_qps(const struct sw *sw, struct qp_view *views, unsigned most)
{
    unsigned count = 0;

    for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++)
        for (uint32_t n = 0; n < each->qps.touched && count < most; n++)
            count += qp_table_read(&each->qps, n, sw->tables->clears, &views[count]) &&
                     views[count].priority == 3 && views[count].bytes > 100 * views[count].frames;
    return count;
}
