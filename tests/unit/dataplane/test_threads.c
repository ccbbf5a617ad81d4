/*
 * Workers on real threads, while control changes, reads and inspects their switches. It checks the
 * frames in any build, and tools/check also runs it under ThreadSanitizer.
 */
#include "tests/rig/threads.h"

#include "control/diag/host_warnings.h"
#include "control/events/qp_moves.h"
#include "control/pfc_watchdog.h"
#include "control/show/qp_rates.h"
#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/inspect/capture.h"
#include "dataplane/inspect/faults.h"
#include "dataplane/inspect/recorder.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/paths/paths.h"
#include "tests/rig/seeds.h"

#define STEPS 400
#define STEP (40 * TICKS_PER_US)
#define SETTINGS                                                                                   \
    "[priority 3]\nalpha = 1/256\necn_min = 5KB\necn_max = 50KB\n"                                 \
    "[policy proactive]\nmargin = 0\nbook = 64KB\n[qps]\ncapacity = 100\nageing = 1ms\n"

/* What control keeps for one switch. */
static struct controller {
    struct sw *sw;
    struct watchdog watchdog;
    struct host_warnings host_warnings;
    struct qp_moves moves;
    struct qp_rates *rates;
    struct instrument *attached[INSTRUMENT_KINDS];
} controllers[THREADED_SWITCHES];

static struct seen {
    uint64_t copies, records, samples, hits, qps, measured_paths, letters;
} seen;

static struct random dice;
static struct error error;

static unsigned roll(unsigned bound)
{
    return (unsigned)random_below(&dice, bound);
}

static void start(void)
{
    seen = (struct seen){0};
    threads_start(SETTINGS);
    for (unsigned side = 0; side < THREADED_SWITCHES; side++) {
        struct controller *own = &controllers[side];

        own->sw = threaded[side];
        assert_false(
            pfc_watchdog_init(&own->watchdog, own->sw, NULL, &error) ||
            host_warnings_init(&own->host_warnings, own->sw, &(struct notifier){0}, &error) ||
            qp_moves_init(&own->moves, own->sw, NULL, &error) ||
            qp_rates_create(own->sw, &own->rates, &error));
    }
}

static int teardown(void **state)
{
    for (struct controller *own = controllers; own < controllers + THREADED_SWITCHES; own++) {
        for (unsigned kind = 0; kind < INSTRUMENT_KINDS; kind++)
            instrument_release(own->attached[kind]);
        pfc_watchdog_release(&own->watchdog);
        host_warnings_release(&own->host_warnings);
        qp_moves_release(&own->moves);
        qp_rates_free(own->rates);
        *own = (struct controller){0};
    }
    return threads_teardown(state);
}

static void set(struct sw *sw, const char *pattern)
{
    char text[256] = "";
    const char *words = text;
    struct config *config = NULL;

    append_choices(text, sizeof(text), &dice, pattern);
    if (config_change(sw_config(sw), &words, 1, true, &config, &error) ||
        sw_apply(sw, config, &error))
        fail_msg("set %s: %s", words, error.text);
}

static void change(struct sw *sw)
{
    static const char *const changes[] = {
        "priority 3 alpha={1/256|1/64} ecn={yes|yes|no}",
        "buffer policy={dynamic|static}",
        "policy static limit={20KB|100KB}",
        "port {up0|up1} drain={yes|no|no}",
        "port {up0|up1} speed={10G|10G|4G} wire_speed=10G",
        "pins {10.0.0.2-10.0.2.2|10.0.3.2-10.0.1.2}={up0|up1|}",
        "routes 192.168.0.0/16={drop|}",
    };

    set(sw, changes[roll(ARRAY_SIZE(changes))]);
}

static void read_paths(const struct sw *sw, const struct far_leaves *leaves, tick_t now)
{
    for (uint32_t n = 0; n < READ_ONCE(leaves->count); n++) {
        const struct far_leaf *leaf = &leaves->leaves[n];
        struct ip_address host = leaf_host(leaf);
        const struct route *route =
            READ_ONCE(leaf->id) ? fib_lookup(sw->tables->fib, host.version, host.bytes) : NULL;

        for (unsigned i = 0; route && i < route->member_count; i++) {
            const struct far_path *path = leaf_path(leaf, route->members[i].hop->id);

            assert_int_not_equal(path_state_of(sw->tables, leaf, route->members[i].hop),
                                 PATH_STATE_DEAD);
            seen.measured_paths += path && READ_ONCE(path->measured) &&
                                   READ_ONCE(path->last_link_bps) && leaf_delay(leaf, path, now);
        }
    }
}

static void count_letter(void *context, const struct msg *msg)
{
    seen.letters++;
}

/* All that the `show` commands and the daemon's timers read. */
static void read_everything(struct controller *own, tick_t now)
{
    const struct sw *sw = own->sw;
    struct qp_cursor cursor = {0};
    struct qp_view qp;

    for (; qp_cursor_find(sw, &cursor); cursor.entry++) {
        const struct worker *worker = &sw->workers[cursor.worker];

        if (qp_table_read(&worker->qps, cursor.entry, sw->tables->clears, &qp))
            seen.qps += qp.frames && far_leaves_lookup(&worker->paths->leaves, &qp.destination);
    }
    for (unsigned worker = 0; worker < sw->worker_count; worker++)
        read_paths(sw, &sw->workers[worker].paths->leaves, now);
    assert_in_range(frame_stats_read(sw).queued, 0, sw->tables->profile->descriptors);
    assert_in_range(pool_stats_read(sw).shared[CELLS], 0, sw->tables->profile->shared[CELLS]);
    for (unsigned port = 0; port < sw->port_count; port++)
        assert_in_range(pg_stats_read(sw, port, 3).held[CELLS].shared, 0,
                        sw->tables->profile->shared[CELLS]);

    /* These look only now and then, and here they are to look always. */
    own->host_warnings.due = own->rates->at = 0;
    for (cursor = (struct qp_cursor){0};
         !qp_rates_update(own->rates, &cursor, now + QP_RATES_MIN_WINDOW);)
        ;
    host_warnings_poll(&own->host_warnings, now);
    pfc_watchdog_poll(&own->watchdog, now);
    qp_moves_count(&own->moves, false);
    qp_moves_step(&own->moves, now);
    punt_collect(own->sw, count_letter, NULL);
    sw_maintain(own->sw, now);
}

static struct instrument *make_instrument(const struct sw *sw, enum instrument_kind kind,
                                          enum fault_action action)
{
    const struct frame_filter any = frame_filter_any();
    struct flight_recorder_spec recording = {
        any.ports,    3, 1, {any.choice}, TRIGGER_QUEUE, 1000, .interval = STEP / 4, .before = STEP,
        .after = STEP};
    struct fault_spec fault = fault_spec_of(action);
    struct flight_recorder *box = NULL;

    fault.priorities = 1 << 3;
    fault.probability = 0.05;
    fault.count = action == FAULT_STORM ? 0 : roll(2) * 10;
    fault.time = STEP;
    switch (kind) {
    case INSTRUMENT_CAPTURE_TAP:
        return &capture_tap_new(sw, &(struct capture_tap_spec){any, UINT64_MAX, 128, 1 << 16})
                    ->instrument;
    case INSTRUMENT_TRACER:
        return &tracer_new(&any, 200)->instrument;
    case INSTRUMENT_FLIGHT_RECORDER:
        assert_int_equal(flight_recorder_new(sw, &recording, &box, &error), 0);
        return &box->instrument;
    default:
        return &fault_new(sw, &fault)->instrument;
    }
}

static void read_instruments(const struct controller *own)
{
    struct capture_tap *sniffer = (struct capture_tap *)own->attached[INSTRUMENT_CAPTURE_TAP];
    const struct tracer *tracer = (struct tracer *)own->attached[INSTRUMENT_TRACER];
    const struct flight_recorder *box =
        (struct flight_recorder *)own->attached[INSTRUMENT_FLIGHT_RECORDER];
    const struct fault *fault = (struct fault *)own->attached[INSTRUMENT_FAULT];
    struct captured_frame copy;

    for (unsigned n = 0; sniffer && n < 200 && capture_tap_peek(sniffer, &copy); n++) {
        assert_int_equal(copy.kept_length, min_u64(copy.length, 128));
        assert_int_equal(copy.bytes[6], 2); /* as every source MAC begins */
        capture_tap_consume(sniffer, &copy);
        seen.copies++;
    }
    for (uint32_t n = 0; tracer && n < tracer_begun(tracer); n++) {
        if (trace_record_has_ended(&tracer->records[n])) {
            const struct trace_record record = tracer->records[n];

            assert_true(record.length && record.ingress < THREADED_PORTS);
            seen.records += record.end == TRACE_SENT && record.queue.known;
        }
    }
    for (unsigned worker = 0; box && flight_recorder_is_done(box) && worker < box->worker_count;
         worker++) {
        const uint64_t *sample;

        for (uint64_t cursor = 0; (sample = flight_recorder_sample(box, worker, &cursor));)
            seen.samples += sample[1 + READING_TX_BYTES] != 0;
    }
    if (fault && !fault_is_spent(fault))
        seen.hits += fault_totals(fault).hit;
}

/* It gives its hold up at once, so the instrument is freed as soon as the workers have let go. */
static void toggle(struct controller *own, enum instrument_kind kind, enum fault_action action)
{
    struct instrument **attached = &own->attached[kind];

    if (*attached) {
        assert_int_equal(sw_detach(own->sw, *attached, &error), 0);
        instrument_release(*attached);
        *attached = NULL;
    } else {
        *attached = make_instrument(own->sw, kind, action);
        assert_int_equal(sw_attach(own->sw, *attached, &error), 0);
    }
}

/* Control's own frame, which the far switch hands to its control. */
static void send_own(struct sw *sw)
{
    static const uint8_t lldp[60] = {0x01, 0x80, 0xc2, 0, 0, 0x0e, 2, 0, 0, 0, 0, 1, 0x88, 0xcc};

    cpu_tx_send(sw, 2 + roll(2), 0, lldp, sizeof(lldp));
}

static struct threaded_counts play(void (*meddle)(struct controller *own))
{
    for (unsigned step = 0; step < STEPS; step++) {
        struct controller *own = &controllers[step % THREADED_SWITCHES];

        read_everything(own, threads_advance(STEP));
        read_instruments(own);
        meddle(own);
    }
    for (struct controller *own = controllers; own < controllers + THREADED_SWITCHES; own++)
        if (own->attached[INSTRUMENT_FAULT])
            toggle(own, INSTRUMENT_FAULT, 0);
    return threads_drain();
}

/* Returns what the switches have dropped for that reason, and fails if they had any other. */
static uint64_t assert_drained(enum drop_reason reason)
{
    uint64_t drops = 0;

    for (unsigned side = 0; side < THREADED_SWITCHES; side++) {
        const struct sw *sw = threaded[side];
        struct frame_stats frames = frame_stats_read(sw);

        assert_int_equal(frames.carried + frames.received + frames.generated,
                         frames.sent + frames.queued + frames.consumed + frames.dropped);
        for (unsigned port = 0; port < sw->port_count; port++) {
            struct port_stats totals = port_stats_read(sw, port);

            assert_int_equal(totals.dropped, totals.drops[reason]);
            drops += totals.dropped;
        }
    }
    return drops;
}

static void assert_empty(const struct sw *sw)
{
    struct pool_stats pool = pool_stats_read(sw);

    assert_true(sw_settled(sw));
    assert_int_equal(pool.shared[CELLS] | pool.shared[DESCRIPTORS] | pool.headroom_cells, 0);
}

static void meddle_harmlessly(struct controller *own)
{
    static const enum fault_action harmless[] = {FAULT_MARK, FAULT_DELAY, FAULT_STORM};
    unsigned kind = roll(8);

    if (kind < 2)
        change(own->sw);
    else if (kind < 5)
        toggle(own, roll(INSTRUMENT_KINDS), harmless[roll(ARRAY_SIZE(harmless))]);
    else if (kind == 5)
        assert_int_equal(sw_clear_counters(own->sw, &error), 0);
    else if (kind == 6)
        send_own(own->sw);
}

static void no_frame_is_lost_or_overtaken_whatever_control_does(void **state)
{
    start();

    struct threaded_counts counts = play(meddle_harmlessly);
    assert_int_equal(assert_drained(DROP_INJECTED), 0);
    assert_int_equal(counts.delivered, counts.sent);
    assert_int_equal(counts.out_of_order, 0);
    assert_int_equal(counts.changed, 0);
    assert_empty(threaded[0]);
    assert_empty(threaded[1]);
    assert_true(counts.sent > 2000 && counts.pauses && counts.marked);
    assert_true(seen.copies && seen.records && seen.samples && seen.hits && seen.letters);
    assert_true(seen.qps && seen.measured_paths);
}

static void meddle_with_faults(struct controller *own)
{
    static const enum fault_action harmful[] = {FAULT_DROP, FAULT_REORDER, FAULT_CORRUPT};
    static unsigned turn;

    if (!roll(4))
        toggle(own, INSTRUMENT_FAULT, harmful[turn++ % ARRAY_SIZE(harmful)]);
    else if (!roll(4))
        change(own->sw);
}

static void faults_cost_only_the_frames_that_are_counted(void **state)
{
    struct worker_counters sum = {0};

    start();

    struct threaded_counts counts = play(meddle_with_faults);
    uint64_t drops = assert_drained(DROP_INJECTED);
    assert_int_equal(counts.delivered + drops, counts.sent);
    for (unsigned side = 0; side < THREADED_SWITCHES; side++) {
        assert_empty(threaded[side]);
        for (unsigned worker = 0; worker < threaded[side]->worker_count; worker++)
            counters_add(&sum, &threaded[side]->workers[worker].counters, sizeof(sum));
    }
    assert_true(drops && counts.out_of_order && counts.changed);
    assert_true(sum.handed_over && sum.moves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_frame_is_lost_or_overtaken_whatever_control_does, teardown),
        cmocka_unit_test_teardown(faults_cost_only_the_frames_that_are_counted, teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
