#include "tests/rig/rig.h"

#include <stdio.h>
#include <stdlib.h>

#include "dataplane/inspect/faults.h"
#include "dataplane/paths/paths.h"
#include "dataplane/policy.h"
#include "dataplane/round.h"
#include "tests/rig/wires.h"

#define TEXT_BYTES 8192
#define MOST_IDLE_ROUNDS 3

struct rig rig;

static void count_warning(void *context, const char *text)
{
    rig.warnings++;
}

/* One round of a worker: it reads each of its ports, then sends. True if it did anything. */
static bool step_worker(unsigned index)
{
    struct worker *worker = sw_worker(rig.sw, index);
    uint64_t before = worker_progress(worker);

    if (rig.rounds) {
        bool is_stalled = rig.now < rig.stalled_until;

        if (rig.now > rig.stalled_until)
            round_skip_idle(&rig.rounds[index], rig.now);

        bool busy = !is_stalled && round_run(&rig.rounds[index], rig.now);

        rig.due[index] = is_stalled ? rig.stalled_until : rig.rounds[index].due;
        return busy;
    }
    for (unsigned port = 0; port < rig.sw->port_count; port++) {
        int queue = sw_rx_queue(sw_config(rig.sw), index, port);
        struct rte_mbuf *frames[BURST];
        unsigned count =
            queue < 0 ? 0 : wires_read(port, (unsigned)queue, frames, worker_room(worker, port));

        if (count)
            worker_receive(worker, port, frames, count, rig.now);
        rig.most_live = max_u64(rig.most_live, rig.live);
    }
    rig.due[index] = worker_poll(worker, rig.now);
    return worker_progress(worker) != before;
}

/* Runs the workers, in a seeded order, until none has more to do at this instant. */
static void settle(void)
{
    unsigned workers = rig.sw->worker_count;

    /* A fence that opens lets its frames go at the next poll, which it asks for at once. */
    for (unsigned idle_rounds = 0; idle_rounds < MOST_IDLE_ROUNDS;) {
        uint64_t first = random_below(&rig.random, workers);
        bool busy = false, due = false;

        for (unsigned i = 0; i < workers; i++) {
            unsigned index = (unsigned)((first + i) % workers);

            busy |= step_worker(index);
            due |= rig.due[index] <= rig.now;
        }
        if (!busy && !due)
            return;
        idle_rounds = busy ? 0 : idle_rounds + 1;
    }
}

static tick_t step_workers(void)
{
    tick_t next = TICK_NEVER;

    if (!rig.lag)
        settle();
    for (unsigned index = 0; index < rig.sw->worker_count; index++) {
        if (rig.lag && rig.due[index] <= rig.now) {
            while (step_worker(index))
                ;
            rig.due[index] = rig.now + 1 + random_below(&rig.random, rig.lag);
        }
        if (rig.lag)
            rig.due[index] = min_u64(rig.due[index], rig.now + rig.lag);
        next = min_u64(next, rig.due[index]);
    }
    return next;
}

void rig_run(tick_t duration)
{
    for (tick_t end = rig.now + duration;;) {
        if (rig.control_due <= rig.now)
            rig.control_due =
                min_u64(pfc_watchdog_poll(&rig.watchdog, rig.now), sw_maintain(rig.sw, rig.now));

        tick_t next = step_workers();
        next = min_u64(min_u64(next, wires_step()), rig.control_due);
        assert_true(next > rig.now);
        if (rig.now == end)
            break;
        rig.now = min_u64(next, end);
    }
    rig_audit();
}

static uint64_t cells_from(struct rte_mbuf *frame)
{
    uint64_t cells = 0;

    for (; frame; frame = meta_of(frame)->next)
        cells += meta_of(frame)->cells;
    return cells;
}

/* For a neighbour, behind a fence, or in a fault. */
static uint64_t cells_waiting(void)
{
    const struct instruments *instruments = &rig.sw->tables->instruments;
    uint64_t cells = 0;

    for (unsigned worker = 0; worker < rig.sw->worker_count; worker++) {
        const struct neigh_queues *holds = rig.sw->workers[worker].neigh_queues;
        const struct paths *paths = rig.sw->workers[worker].paths;

        FOR_EACH_BIT (slot, paths ? paths->fences.used : 0)
            cells += cells_from(paths->fences.each[slot].head);
        for (uint32_t n = 0; holds && n < holds->touched; n++)
            cells += cells_from(holds->queues[n].head);
        for (unsigned n = 0; n < instruments->counts[INSTRUMENT_FAULT]; n++) {
            const struct fault_worker *rxq =
                &((struct fault *)instruments->each[INSTRUMENT_FAULT][n])->workers[worker];

            cells += cells_from(rxq->head);
            for (uint32_t i = 0; !rxq->head && i < rxq->waiting; i++)
                cells += meta_of(rxq->reordered[i].frame)->cells;
        }
    }
    return cells;
}

void rig_audit(void)
{
    struct frame_stats frames = frame_stats_read(rig.sw);

    assert_int_equal(frames.carried + frames.received + frames.generated,
                     frames.sent + frames.queued + frames.consumed + frames.dropped);
    if (rig.lag) /* frames and credits may be between workers */
        return;
    assert_int_equal(frames.queued, rig.live);

    uint64_t queued_cells = 0, in_cables = 0, held[RESOURCES] = {0}, shared[RESOURCES] = {0};
    for (unsigned port = 0; port < rig.sw->port_count; port++) {
        in_cables += rig.sw->ports[port].cable.frames;
        for (unsigned group = 0; group < GROUPS; group++) {
            struct pg_stats use = pg_stats_read(rig.sw, port, group);

            for (int r = 0; r < RESOURCES; r++) {
                held[r] +=
                    (uint64_t)use.held[r].reserved + use.held[r].shared + use.held[r].headroom;
                shared[r] += use.held[r].shared;
            }
            if (group < PRIORITIES)
                queued_cells += rig.sw->ports[port].queues[group].cells;
        }
    }
    assert_int_equal(held[CELLS], queued_cells + cells_waiting());
    assert_int_equal(held[DESCRIPTORS], rig.live - in_cables);
    for (int r = 0; r < RESOURCES; r++)
        assert_int_equal(shared[r], pool_stats_read(rig.sw).shared[r]);
}

static void write_base(char *text, unsigned ports, bool bridged)
{
    FILE *out = fmemopen(text, TEXT_BYTES, "w");

    fputs("[switch]\nstall = 0\n", out);
    for (unsigned n = 0; n < ports; n++) {
        fprintf(out, "[port p%u]\nspeed = 10G\nmac = 02:00:00:00:%02x:01\n", n, n);
        if (!bridged)
            fprintf(out, "address = 10.0.%u.1/24, fd00:%x::1/64\n", n, n);
    }
    fputs("[neighbors]\n", out);
    for (unsigned n = 0; n < ports && !bridged; n++)
        fprintf(out, "10.0.%u.2 = 02:00:00:00:%02x:02\nfd00:%x::2 = 02:00:00:00:%02x:02\n", n, n, n,
                n);
    fclose(out);
}

static unsigned read_ring(void *context, unsigned port, unsigned queue, struct rte_mbuf **frames)
{
    return wires_read(port, queue, frames, BURST);
}

static tick_t read_clock(void *context)
{
    return rig.now;
}

static void start_rounds(void)
{
    rig.rounds = calloc(rig.sw->worker_count, sizeof(*rig.rounds));
    for (unsigned index = 0; index < rig.sw->worker_count; index++)
        round_init(&rig.rounds[index], sw_worker(rig.sw, index),
                   &(struct round_io){NULL, read_ring, read_clock}, rig.now);
}

static PRINTF_LIKE(5, 0) void start(unsigned ports, bool bridged, bool has_slow_path,
                                    const struct port_device_info *devices, const char *format,
                                    va_list arguments)
{
    const struct notifier notifier = {count_warning, NULL};
    char base[TEXT_BYTES], settings[TEXT_BYTES];
    const struct ini_source sources[] = {{.name = "base", .text = base},
                                         {.name = "test", .text = settings}};
    struct config *config = NULL;
    struct error error;

    rig_stop();
    write_base(base, ports, bridged);
    vsnprintf(settings, sizeof(settings), format, arguments);
    if (config_build(sources, ARRAY_SIZE(sources), policy_catalog(), &config, &error) ||
        sw_create(
            config,
            &(struct sw_options){
                .io = wires_io(), .facts = devices, .seed = 1, .has_slow_path = has_slow_path},
            &rig.sw, &error) ||
        pfc_watchdog_init(&rig.watchdog, rig.sw, NULL, &error))
        fail_msg("%s", error.text);
    rig.bridged = bridged;
    for (unsigned port = 0; port < RIG_PORTS; port++)
        rig.peers[port].accepts = ENDLESS;
    buffer_profile_warn(rig_plan(), config, &notifier);
    if (devices)
        start_rounds();
    rig_run(0);
}

void rig_polled(struct port_device_info device, unsigned ports, const char *settings, ...)
{
    struct port_device_info devices[RIG_PORTS];
    va_list arguments;

    for (unsigned port = 0; port < RIG_PORTS; port++)
        devices[port] = device;
    va_start(arguments, settings);
    start(ports, false, false, devices, settings, arguments);
    va_end(arguments);
}

void rig_routed(unsigned ports, const char *settings, ...)
{
    va_list arguments;

    va_start(arguments, settings);
    start(ports, false, false, NULL, settings, arguments);
    va_end(arguments);
}

void rig_bridged(unsigned ports, const char *settings, ...)
{
    va_list arguments;

    va_start(arguments, settings);
    start(ports, true, false, NULL, settings, arguments);
    va_end(arguments);
}

void rig_with_slow_path(unsigned ports, const char *settings, ...)
{
    va_list arguments;

    va_start(arguments, settings);
    start(ports, false, true, NULL, settings, arguments);
    va_end(arguments);
    rig_learn(0);
}

static bool is_quiet(void)
{
    for (unsigned port = 0; port < rig.sw->port_count; port++)
        if (rig.peers[port].first_in_flight)
            return false;
    return !rig.live;
}

void rig_drain(void)
{
    rig.lag = 0;
    for (unsigned i = 0; i < rig.flow_count; i++)
        rig.flows[i].count = 0;
    for (unsigned port = 0; port < rig.sw->port_count; port++) {
        rig.peers[port].accepts = ENDLESS;
        rig.peers[port].refuses = 0;
        rig.peers[port].storm.until = 0;
        if (sw_config(rig.sw)->ports[port].blocked)
            rig_set("port p%u blocked=no", port);
    }
    for (unsigned waited = 0; !is_quiet(); waited++) {
        assert_in_range(waited, 0, 20000);
        rig_run(MS);
    }
    rig_run(100 * US);
    assert_int_equal(pool_stats_read(rig.sw).headroom_cells, 0);
    for (unsigned port = 0; port < rig.sw->port_count; port++)
        assert_int_equal(rig.sw->ports[port].pausing, 0);
}

void rig_stop(void)
{
    free(rig.rounds);
    pfc_watchdog_release(&rig.watchdog);
    sw_destroy(rig.sw);
    wires_release();
    assert_int_equal(rig.live, 0);
    memset(&rig, 0, sizeof(rig));
}

int rig_teardown(void **state)
{
    if (rig.sw)
        rig_drain();
    rig_stop();
    return 0;
}

/* A lagging worker takes a change up in its own time. */
static void changed(void)
{
    rig.control_due = 0;
    rig_run(0);
}

int rig_try_set(const char *words, struct error *error)
{
    struct config *config = NULL;
    int result = config_change(sw_config(rig.sw), &words, 1, true, &config, error);

    if (!result)
        result = sw_apply(rig.sw, config, error);
    if (result)
        config_free(config);
    changed();
    return result;
}

void rig_set(const char *words, ...)
{
    char text[TEXT_BYTES];
    struct error error;

    FORMAT_INTO(text, words);
    if (rig_try_set(text, &error))
        fail_msg("set %s: %s", text, error.text);
}

void rig_link(unsigned port, bool up)
{
    struct error error;

    assert_int_equal(sw_set_link(rig.sw, port, up, &error), 0);
    changed();
}

void rig_attach(struct instrument *instrument)
{
    struct error error;

    assert_int_equal(sw_attach(rig.sw, instrument, &error), 0);
    changed();
}

void rig_detach(struct instrument *instrument)
{
    struct error error;

    assert_int_equal(sw_detach(rig.sw, instrument, &error), 0);
    changed();
}

void rig_learn(unsigned hosts)
{
    struct kernel_routes *learnt = calloc(1, sizeof(*learnt));
    struct error error;

    learnt->neighbors = calloc(2 * RIG_PORTS, sizeof(*learnt->neighbors));
    for (uint8_t n = 0; n < RIG_PORTS; n++) {
        const struct ip_address addresses[] = {{4, {10, 0, n, 2}}, {6, {0xfd, 0, 0, n, [15] = 2}}};

        learnt->taps[n] = true;
        for (size_t i = 0; hosts >> n & 1 && i < ARRAY_SIZE(addresses); i++)
            learnt->neighbors[learnt->neighbor_count++] =
                (struct kernel_neighbor){addresses[i], n, {{2, 0, 0, 0, n, 2}}};
    }
    assert_int_equal(sw_set_kernel_routes(rig.sw, learnt, &error), 0);
    changed();
}

void rig_clear(void)
{
    struct error error;

    assert_int_equal(sw_clear_counters(rig.sw, &error), 0);
    changed();
}

struct flow *rig_flow(struct flow flow)
{
    assert_in_range(rig.flow_count, 0, RIG_FLOWS - 1);
    flow.frame.qp = flow.frame.qp ? flow.frame.qp : 0x100 + rig.flow_count;
    flow.frame.bridged |= rig.bridged;
    flow.next_at = rig.now;
    rig.flows[rig.flow_count] = flow;
    return &rig.flows[rig.flow_count++];
}

void rig_receive(unsigned port, struct rte_mbuf **frames, unsigned count, unsigned burst)
{
    rig.live += count;
    for (unsigned done = 0; done < count; done += burst)
        worker_receive(sw_worker(rig.sw, rig.sw->owners[port]), port, frames + done,
                       (unsigned)min_u64(burst, count - done), rig.now);
}

static void hand_in(unsigned port, struct rte_mbuf **frames, unsigned count)
{
    rig_receive(port, frames, count, BURST);
    settle();
}

void rig_inject_burst(struct flow *flow, unsigned count)
{
    struct rte_mbuf *frames[BURST];

    for (unsigned i = 0; i < count; i++)
        frames[i] = wires_next_frame(flow);
    hand_in(flow->frame.from, frames, count);
}

void rig_inject(struct flow *flow, unsigned count)
{
    while (count--)
        rig_inject_burst(flow, 1);
}

void rig_inject_raw(unsigned port, const uint8_t *bytes, unsigned length)
{
    struct rte_mbuf *frame = wires_frame(bytes, length, NULL);

    hand_in(port, &frame, 1);
}

void rig_inject_frame(struct frame_spec spec)
{
    uint8_t bytes[LONGEST_TEST_FRAME];

    spec.length = spec.length ? spec.length : 100;
    spec.bridged |= rig.bridged;
    rig_inject_raw(spec.from, bytes, build_frame(bytes, &spec));
    rig_run(10 * US);
}

void rig_pause(unsigned port, unsigned enabled, unsigned quanta)
{
    uint8_t bytes[60];

    rig_inject_raw(port, bytes, build_pfc(bytes, port, enabled, quanta));
}

void rig_storm(unsigned port, unsigned enabled, tick_t duration)
{
    struct peer *peer = &rig.peers[port];

    peer->storm.enabled = enabled;
    peer->storm.quanta = 0xffff;
    peer->storm.period = UINT64_C(0x8000) * 512 * TICKS_PER_S / rig_plan()->ports[port].wire_bps;
    peer->storm.next_at = rig.now;
    peer->storm.until = rig.now + duration;
}

bool rig_is_pausing(unsigned port, unsigned priority)
{
    const struct peer *peer = &rig.peers[port];

    for (size_t i = peer->pfc_count; i-- > 0;)
        if (peer->pfcs[i].enabled >> priority & 1)
            return peer->pfcs[i].quanta[priority];
    return false;
}

uint64_t rig_drops(enum drop_reason reason)
{
    uint64_t drops = 0;

    for (unsigned port = 0; port < rig.sw->port_count; port++)
        drops += port_stats_read(rig.sw, port).drops[reason];
    return drops;
}

uint64_t rig_all_drops(void)
{
    return frame_stats_read(rig.sw).dropped;
}
