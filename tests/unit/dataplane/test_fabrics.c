/*
 * Guarantees 1 to 4 in random fabrics, under random traffic, failures, changes and faults. This
 * file draws them, and the witness judges each frame. A failure prints its scenario and its steps.
 */
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/stats/stats.h"
#include "lib/text.h"
#include "tests/rig/outages.h"
#include "tests/rig/seeds.h"
#include "tests/rig/stuck_queues.h"
#include "tests/rig/witness.h"

#define USUAL_SEEDS 120
#define STEPS 40
#define LONGEST_GAP_NS 200000
#define SHORTEST_FRAME_BITS (8 * 84)
#define MOST_EVENTS 10000000 /* a usual run has 30,000 */
#define MOST_SOURCES 5
#define LONG_STORM_US 120000 /* more than the watchdog's least detection time */

struct script {
    char text[4096];
};

static struct run {
    struct random dice;
    struct script scenario;
    struct {
        char text[16384];
    } steps;
    unsigned span_us; /* in which traffic starts and things happen */
    unsigned leaves, spines, hosts;
    bool has_cores;
    unsigned priorities[MOST_SOURCES + 1]; /* of the lossless traffic t1, t2 and so on */
    unsigned shaping;                      /* the slowest port's wire speed over its speed */
    unsigned congested;                    /* the priority that is congested both ways, or 0 */
    tick_t reconvergence, last_event;
    bool injects;
    bool may_silence; /* a path, by blocking a port or by losing hellos and pings */
    const char *policies;
} run;

/* What all runs together have met. */
static struct {
    struct worker_counters workers;
    uint64_t pauses, marks, retransmitted, exhausted_pools;
} met;

static unsigned roll(unsigned bound)
{
    return (unsigned)random_below(&run.dice, bound);
}

static bool one_in(unsigned odds)
{
    return !roll(odds);
}

static PRINTF_LIKE(2, 3) void draw(struct script *to, const char *format, ...)
{
    struct script pattern;

    FORMAT_INTO(pattern.text, format);
    append_choices(to->text, sizeof(to->text), &run.dice, pattern.text);
}

#define SCENARIO(...) draw(&run.scenario, __VA_ARGS__)

static void draw_shape(void)
{
    unsigned shape = roll(10), hosts_per_leaf = 1 + roll(shape < 9 ? 3 : 2);

    if (shape < 2) {
        run.hosts = 3 + roll(10);
        SCENARIO("[fabric]\nshape = star\nhosts = %u\n", run.hosts);
        return;
    }
    run.has_cores = shape == 9;
    run.leaves = run.has_cores ? 8 : 2 + roll(3);
    run.spines = run.has_cores ? 8 : 1 + roll(4);
    run.hosts = run.leaves * hosts_per_leaf;
    if (run.has_cores)
        SCENARIO("[fabric]\nshape = fat-tree\nk = 4\n");
    else
        SCENARIO("[fabric]\nshape = leaf-spine\nleaves = %u\nspines = %u\ncables = {1|1|2}\n",
                 run.leaves, run.spines);
    SCENARIO("hosts_per_leaf = %u\n", hosts_per_leaf);
}

/* In the fat tree, a pod has two leaves and two spines, and each spine two cores. */
static void draw_link(void)
{
    unsigned leaf = roll(run.leaves), spine = roll(run.spines), side = roll(2);

    if (!run.leaves || one_in(5))
        SCENARIO("host%u leaf", roll(run.hosts));
    else if (!run.has_cores)
        SCENARIO("leaf%u spine%u", leaf, spine);
    else if (one_in(2))
        SCENARIO("leaf%u spine%u", leaf, leaf / 2 * 2 + side);
    else
        SCENARIO("spine%u core%u", spine, spine % 2 * 2 + side);
}

static void draw_fabric(unsigned gigabits)
{
    draw_shape();
    run.reconvergence = roll(run.span_us / 4) * US;
    SCENARIO("speed = %uG\ndelay = {100ns|1us|1us|5us}\nipv6 = {no|yes}\n", gigabits);
    SCENARIO("reconvergence = %uus\n", (unsigned)(run.reconvergence / US));
    if (run.leaves)
        SCENARIO("uplink_speed = {auto|auto|%uM|%uG}\n", gigabits * 400, gigabits * 4);
    if (one_in(2)) {
        SCENARIO("[link ");
        draw_link();
        SCENARIO("]\nspeed = {%uM|%uG}\ndelay = {0|1us|20us}\n", gigabits * 250, gigabits);
    }
}

static void draw_switches(bool is_polled)
{
    unsigned workers = one_in(3) ? 2 + roll(2) : 1;

    SCENARIO("[switch]\ncores = 0-%u\n[port all]\n%s\n", workers - 1,
             is_polled && one_in(4) ? "pfc_obey = nic" : "pfc_send = {frames|frames|tunnel}");
    SCENARIO("rx_queues = %u\n", 1 + roll(workers));
    SCENARIO("[buffer]\ncell = {64|144|256|1024}\npolicy = {dynamic|dynamic|static}\n"
             "descriptors = {auto|auto|auto|100|2000}\n[policy static]\nlimit = {10KB|60KB}\n"
             "[paths]\npolicy = %s\n"
             "[policy proactive]\nmargin = {0|1/4}\nbook = {64KB|4MB}\n"
             "[qps]\ncapacity = {4|16|1000|1000|1000|1000}\nageing = {1ms|10s}\n"
             "[forecast]\nenabled = {no|no|yes}\n"
             "[watchdog]\naction = {alert|drop|drop|forward}\ndetection = 100ms\n"
             "restoration = 100ms\n[priority 1]\nalpha = {1/256|8}\nqueue_alpha = {1/256|1}\n"
             "wred = {no|yes}\nwred_min = 5KB\nwred_max = 30KB\necn = {no|yes}\n",
             run.policies);
    for (unsigned priority = 3; priority <= 4; priority++)
        SCENARIO("[priority %u]\nalpha = %s\nreserved = {2KiB|10KB}\n"
                 "ecn = {yes|yes|no}\necn_min = {2KB|20KB}\necn_max = {25KB|200KB}\n",
                 priority, priority == run.congested ? "1/256" : "{1/256|1/256|1/64|1/8|8}");
}

static void draw_source(const char *kind, unsigned number, unsigned priority)
{
    run.priorities[number] = priority;
    SCENARIO("[%s t%u]\npriority = %u\n", kind, number, priority);
}

/* Incasts to the first host and the last, so that links between them are paused in both ways. */
static void draw_congestion_both_ways(unsigned bytes)
{
    unsigned start = roll(run.span_us / 4);

    for (unsigned side = 0; side < 2; side++) {
        draw_source("traffic", MOST_SOURCES - side, run.congested);
        SCENARIO("start = %uus\npattern = incast\nreceiver = %u\nbytes = %u\n", start,
                 side * (run.hosts - 1), bytes);
    }
}

/* Each host sends about `frames` frames for each kind of traffic. */
static void draw_traffic(unsigned mtu, unsigned frames)
{
    unsigned bytes = frames * mtu;

    if (run.congested)
        draw_congestion_both_ways(bytes / 2);
    for (unsigned n = (run.congested ? 1 : 2) + roll(2); n; n--) {
        unsigned kind = roll(4);

        draw_source(kind ? "traffic" : "job", n, 3 + one_in(3));
        SCENARIO("start = %uus\n", one_in(2) ? 0 : roll(run.span_us / 2));
        if (kind == 0)
            SCENARIO("share_hosts = yes\niterations = 2\nphases = {all_to_all|all_reduce} %u, "
                     "compute {10us|1.3ms}\n",
                     bytes / 3);
        else if (kind == 1)
            SCENARIO("pattern = incast\nreceiver = all\nbytes = %u\nrepeats = 2\n", bytes / 2);
        else if (kind == 2)
            SCENARIO("pattern = permutation\nbytes = %u\nqps = {1|1|3}\n", bytes);
        else
            SCENARIO("pattern = poisson\nbytes = %u\nload = {3|10}%%\nduration = %uus\n",
                     bytes / 8 + 1, run.span_us);
    }
    /* Long QPs would go back N without end. */
    if (one_in(2))
        SCENARIO("[traffic lossy]\npriority = 1\npattern = incast\nreceiver = all\nbytes = %u\n"
                 "qps = 4\nrepeats = 2\ninterval = %uus\n",
                 16 * mtu, run.span_us / 3);
}

static void draw_span(unsigned least_us)
{
    unsigned from = roll(run.span_us);
    unsigned until = from + least_us + 1 + roll(one_in(3) ? 10 : run.span_us);

    SCENARIO("\nat = %uus\nuntil = %uus\n", from, until);
    run.last_event = max_u64(run.last_event, until * US + run.reconvergence);
}

static void draw_events(bool long_storm)
{
    for (unsigned n = one_in(2) ? 0 : 1 + roll(3); n; n--) {
        SCENARIO("[event f%u]\nfail = ", n);
        draw_link();
        draw_span(0);
    }
    for (unsigned n = long_storm + roll(3); n; n--) {
        SCENARIO("[event s%u]\npriority = {3|3|4}\nstorm = host%u", n, roll(run.hosts));
        draw_span(long_storm && n == 1 ? LONG_STORM_US : 0);
    }
}

/* Only a switch knows what its ports claim. The one that claims most is left a small pool. */
static void shrink_buffers(unsigned mtu)
{
    uint64_t claimed = 0;

    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        const struct buffer_profile *plan = fabric_nth_switch(n)->tables->profile;

        claimed = max_u64(claimed, (plan->size_cells - plan->shared[CELLS]) * plan->cell_bytes);
    }
    SCENARIO("[buffer]\nsize = %u\n", (unsigned)claimed + 4096 + mtu * (1 + roll(60)));
    fabric_open("%s", run.scenario.text);
}

static void draw_signals(void)
{
    if (one_in(2))
        return;
    fabric.kinds = run.may_silence ? UINT32_MAX : ~(1U << OAM_HELLO | 1U << OAM_PING);
    witness.has_silenced = run.may_silence;
    fabric.loss = one_in(4) ? 0.9 : 0.2;
    fabric.loss *= random_unit(&run.dice);
    fabric.lateness = 0.05 * random_unit(&run.dice);
    fabric.doubling = 0.05 * random_unit(&run.dice);
    fabric.latest = roll(run.span_us) * US;
    APPEND(&run.steps, "signals of kinds %#x are lost at odds of %.2f\n", fabric.kinds,
           fabric.loss);
}

/*
 * Switches poll as the daemon does, and stall. Their rounds keep up with the shortest frames on the
 * fastest link, and their receive rings cover a gap's worth of those, as `doctor` asks.
 */
static void draw_rings(unsigned fastest_gigabits)
{
    static const unsigned gaps_in_frames[] = {32, 200, 1000, 4000};
    unsigned frames = gaps_in_frames[roll(ARRAY_SIZE(gaps_in_frames))];
    unsigned gap_ns =
        (unsigned)min_u64(frames * SHORTEST_FRAME_BITS / fastest_gigabits, LONGEST_GAP_NS);
    unsigned round_ns = BURST * SHORTEST_FRAME_BITS / fastest_gigabits;

    SCENARIO("[io]\npolled = yes\nrx_ring = %u\ntx_ring = {4|64|1024}\npoll_interval = {%u|%u}ns\n"
             "gap = %uns\ngap_interval = {%u|%u}ns\n",
             gap_ns * fastest_gigabits / SHORTEST_FRAME_BITS + 4 * BURST, round_ns,
             10 + round_ns / 8, gap_ns, 1000 + 2 * gap_ns, 1000 + 10 * gap_ns);
}

/* Their headroom is a ConnectX's, and the round trip of the longest cable. */
static void draw_host_buffers(unsigned gigabits)
{
    SCENARIO("[host_buffer]\nxoff = {10KB|64KB}\nheadroom = %u\ndrain = {%u|%u}M\n",
             43000 + 2 * 20 * 125 * gigabits, 900 * gigabits, 300 * gigabits);
}

static void note_step(const struct sw *sw, const char *words)
{
    APPEND(&run.steps, "at %.3fus: %s %s\n", (double)lab_now(fabric.lab) / US, sw_config(sw)->name,
           words);
}

static void set(struct sw *sw, const char *words)
{
    note_step(sw, words);
    fabric_set_one(sw, words);
}

static unsigned wire_megabits(const struct sw *sw, unsigned port)
{
    return (unsigned)(sw->tables->profile->ports[port].wire_bps / MEGABIT);
}

/* About a third of the ports send slower than their wire, on which pauses still count. */
static void draw_shaping(void)
{
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        struct sw *sw = fabric_nth_switch(n);

        for (unsigned port = 0; port < sw->port_count; port++) {
            struct script words = {""};

            if (!one_in(3))
                continue;
            APPEND(&words, "port %s speed=%uM", sw_config(sw)->ports[port].name,
                   wire_megabits(sw, port) / (one_in(2) ? 2 : run.shaping));
            set(sw, words.text);
        }
    }
}

static void open_run(void)
{
    static const unsigned speeds[] = {1, 10, 10, 25, 100, 400}, mtus[] = {256, 1024, 1024, 4096};
    static const unsigned shapings[] = {2, 5, 20};
    const bool is_harsh = current_seed % 2 == 0;

    run = (struct run){.dice = {mix64(current_seed)}};

    unsigned gigabits = speeds[roll(ARRAY_SIZE(speeds))], mtu = mtus[roll(ARRAY_SIZE(mtus))];
    bool long_storm = gigabits <= 10 && one_in(8);
    run.span_us = 20 + 6 * mtu / gigabits;
    run.injects = one_in(2);
    run.shaping = is_harsh ? shapings[roll(ARRAY_SIZE(shapings))] : 1;
    run.congested = is_harsh ? 3 + roll(2) : 0;
    run.may_silence = one_in(4);
    run.policies = one_in(2) ? "{ecmp|ecmp|proactive}" : "{proactive|proactive|restless}";
    SCENARIO("[run]\nseed = %u\n", (unsigned)current_seed);
    draw_fabric(gigabits);
    draw_switches(is_harsh);
    SCENARIO("[nic]\npath_mtu = %u\nack_timeout = %uus\nretries = 60\nack_interval = {2|8}\n"
             "ack_dscp = {auto|auto|48}\nnotify = {cnp|ack}\n[dcqcn]\nenabled = {yes|no}\n"
             "min_rate = %uM\n",
             mtu, long_storm ? 30000 : (2 * run.span_us + 200) * run.shaping, gigabits * 20);
    draw_traffic(mtu, 800 / run.hosts);
    draw_events(long_storm);
    if (is_harsh)
        draw_rings(run.leaves ? 4 * gigabits : gigabits);
    /* A storm's XON, or a link's return, would end the pause of the host's own buffer. */
    if (is_harsh && !run.last_event)
        draw_host_buffers(gigabits);
    fabric_open("%s", run.scenario.text);
    if (!run.has_cores && one_in(3))
        shrink_buffers(mtu);
    fabric.random.state = random_u64(&run.dice);
    if (is_harsh)
        draw_shaping();
    witness_open();
    draw_signals();
}

static void change_a_switch(struct sw *sw)
{
    static const char *const changes[] = {
        "priority {3|4} alpha={1/256|1/32|1|256}",
        "priority {3|4} xon={0|5KB|1MB} xon_offset={0|auto|100KB}",
        "priority {1|3|4} reserved={0|2KiB}",
        "priority {1|3|4} ecn={yes|no} ecn_min={0|10KB} ecn_max={10KB|1MB}",
        "priority {1|3|4} weight={1|15|255} strict={no|no|yes}",
        "buffer policy={dynamic|static}",
        "policy static limit={1KB|50KB|1MB}",
        "policy proactive move={yes|yes|no} margin={0|1/4}",
    };
    struct script words = {""};

    if (one_in(8))
        draw(&words, "paths policy=%s", run.policies);
    else
        draw(&words, "%s", changes[roll(ARRAY_SIZE(changes))]);
    set(sw, words.text);
}

static void change_a_port(struct sw *sw, unsigned port)
{
    const char *name = sw_config(sw)->ports[port].name;
    unsigned megabits = wire_megabits(sw, port);
    struct script words = {""};
    struct qp_view qps[8];
    unsigned count = fabric_qps(sw, qps, ARRAY_SIZE(qps));
    const struct qp_view *qp = &qps[roll(count)];

    if (count && one_in(3))
        draw(&words, "pins %s-%s={%s|%s|}", ip_text(&qp->source).text,
             ip_text(&qp->destination).text, name, name);
    else if (run.may_silence && one_in(3))
        draw(&words, "port %s blocked=yes", name);
    else
        draw(&words, "port %s {speed=%uM|speed=%uM|speed=|drain=yes|drain=no}", name, megabits / 2,
             megabits / 10);
    witness.has_silenced |= strstr(words.text, "blocked") != NULL;
    set(sw, words.text);
}

static void inject(struct sw *sw, unsigned port)
{
    static const char *const names[] = {"drop", "mark", "delay", "reorder", "corrupt", "storm"};
    struct fault_spec spec = fault_spec_of(roll(FAULT_ACTIONS));
    struct script words = {""};

    if (spec.action == FAULT_STORM || one_in(2)) {
        spec.ports = (struct portset){0};
        portset_add(&spec.ports, port);
        APPEND(&words, "port %s ", sw_config(sw)->ports[port].name);
    }
    if (spec.action == FAULT_STORM)
        spec.priorities = 1 << 3;
    spec.choice.kind = spec.action == FAULT_CORRUPT || one_in(2) ? FRAMES_DATA : FRAMES_ROCE;
    spec.probability = one_in(2) ? 0.02 : random_unit(&run.dice);
    spec.seed = random_u64(&run.dice);
    spec.count = spec.action == FAULT_STORM || one_in(3) ? 0 : 1 + roll(20);
    spec.time = (1 + roll(run.span_us / 4)) * US;
    spec.distance = 1 + roll(4);
    APPEND(&words, "fault %s kind=%u probability=%.2f count=%u time=%uus", names[spec.action],
           spec.choice.kind, spec.probability, (unsigned)spec.count, (unsigned)(spec.time / US));
    note_step(sw, words.text);
    witness_inject(sw, &spec);
}

static void mend(struct sw *sw)
{
    while (witness_withdraw(sw))
        note_step(sw, "loses its oldest fault");
    for (unsigned port = 0; port < sw->port_count; port++) {
        struct script words = {""};

        APPEND(&words, "port %s blocked=no", sw_config(sw)->ports[port].name);
        if (sw_config(sw)->ports[port].blocked)
            set(sw, words.text);
    }
}

static void take_step(void)
{
    struct sw *sw = fabric_any_switch();
    unsigned port = roll(sw->port_count), kind = roll(8);

    if (kind < 2)
        change_a_switch(sw);
    else if (kind < 4)
        change_a_port(sw, port);
    else if (kind == 4 && run.injects)
        inject(sw, port);
    else if (kind == 5 && witness_withdraw(sw))
        note_step(sw, "loses its oldest fault");
    else if (kind == 6)
        mend(sw);
}

/* A lossless flow may be left unfinished only by a deadlock that holds that flow. */
static void judge_flows(const struct results *results)
{
    for (const struct flow_result *flow = results->flows;
         flow < results->flows + results->flow_count; flow++) {
        const char *name = results->groups[flow->group];

        if (flow->duration == TICK_NEVER && !strstr(name, "lossy") &&
            !flow_is_deadlocked(flow, run.priorities[name[strlen(name) - 1] - '0']))
            fail_msg("a flow of %s from node %u to node %u never ends: %s", name, flow->source,
                     flow->destination, results->diagnosis ? results->diagnosis : "nor stops");
    }
    if (results->outcome == OUTCOME_DEADLOCK && !stuck_in_deadlock())
        fail_msg("no failure explains this: %s", results->diagnosis);
}

/*
 * Two things may never end, and are drained by cutting every link. Ways round a failed link can go
 * down and up again, and so close a cycle of pauses. And lossy QPs can go back N for ever.
 */
static void finish_traffic(void)
{
    struct error error;

    assert_int_equal(lab_advance(fabric.lab, TICK_NEVER, MOST_EVENTS, &error), 0);
    assert_int_equal(lab_finish(fabric.lab, &fabric.results, &error), 0);
    if (fabric.results.outcome == OUTCOME_DEADLOCK)
        fabric_run_on(2 * STUCK_LOOK_INTERVAL + US);
    judge_flows(&fabric.results);
    if (stuck_in_deadlock() || !lab_is_over(fabric.lab))
        outages_cut_all();
}

static bool is_empty(const struct sw *sw)
{
    struct pool_stats pool = pool_stats_read(sw);
    uint64_t used = pool.shared[CELLS] | pool.shared[DESCRIPTORS] | pool.headroom_cells;

    for (unsigned port = 0; port < sw->port_count; port++) {
        used |= sw->ports[port].pausing | sw->ports[port].backlog;
        for (unsigned group = 0; group < GROUPS; group++) {
            struct occupancy cells = pg_stats_read(sw, port, group).held[CELLS];

            used |= cells.reserved | cells.shared | cells.headroom;
        }
        for (const struct queue *queue = sw->ports[port].queues;
             queue < sw->ports[port].queues + PRIORITIES; queue++)
            used |= queue->bytes | queue->cells;
    }
    return !used;
}

/* Null if every switch holds no frame, and every occupancy is zero. */
static const struct sw *undrained_switch(void)
{
    witness_audit();
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
        if (frame_stats_read(fabric_nth_switch(n)).queued || !is_empty(fabric_nth_switch(n)))
            return fabric_nth_switch(n);
    return NULL;
}

/* Probes never end, but there are moments with none queued. Lost markers would be sent for ever. */
static void drain(void)
{
    fabric.loss = 0;
    fabric_run_on(sub_floor(run.last_event, lab_now(fabric.lab)) + US);
    for (tick_t wait = US; undrained_switch(); wait += wait / 2) {
        if (wait > TICKS_PER_S)
            fail_msg("%s never drains", sw_config(undrained_switch())->name);
        fabric_run_on(wait);
    }
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        const struct sw *sw = fabric_nth_switch(n);

        met.exhausted_pools +=
            pool_stats_read(sw).shared_peak[CELLS] > sw->tables->profile->shared[CELLS] * 0.9;
    }
}

static void play(void)
{
    open_run();
    for (unsigned step = 0; step < STEPS && !lab_is_over(fabric.lab); step++) {
        take_step();
        fabric_run(random_below(&run.dice, 2 * US * run.span_us / STEPS));
        if (one_in(8))
            witness_audit();
    }
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
        mend(fabric_nth_switch(n));
    finish_traffic();
    drain();

    struct worker_counters counted = fabric_counters();
    counters_add(&met.workers, &counted, sizeof(counted));
    met.pauses += fabric.results.totals.pauses;
    met.marks += fabric.results.totals.marks;
    met.retransmitted += fabric.results.totals.retransmitted;
    witness_close();
}

static void assert_all_was_met(uint64_t seeds)
{
    const uint64_t *drops = witness.counts.drops;
    const struct named_count counts[] = {
        {"frames delivered", witness.counts.delivered},
        {"pauses", met.pauses},
        {"pauses of a switch that was pausing too", witness.counts.pauses_both_ways},
        {"frames refused by a full transmit ring", witness.counts.refused},
        {"marks", met.marks},
        {"pools nearly full", met.exhausted_pools},
        {"frames passed between workers", met.workers.handed_over},
        {"moves", met.workers.moves},
        {"moves given up", met.workers.moves_given_up},
        {"forced moves", met.workers.forced_moves},
        {"QPs on a forecast's path", met.workers.planned},
        {"QPs forgotten", met.workers.qps_aged},
        {"frames that found a table full", met.workers.untracked_frames},
        {"frames overtaken at a forced move", witness.counts.overtaken_by_force},
        {"frames overtaken in a fault", witness.counts.overtaken_by_fault},
        {"frames corrupted", witness.counts.corrupted},
        {"frames sent again", met.retransmitted},
        {"drops at a dead link", drops[DROP_LINK_DOWN]},
        {"drops by the watchdog", drops[DROP_WATCHDOG]},
        {"drops by a fault", drops[DROP_INJECTED]},
        {"lossy drops", drops[DROP_INGRESS_LIMIT] + drops[DROP_QUEUE_LIMIT] + drops[DROP_WRED]},
    };

    print_message("%" PRIu64 " runs, with %" PRIu64 " deadlocks round a failed link\n", seeds,
                  witness.counts.deadlocks);
    print_message("%12" PRIu64 " frames overtaken on a failed path, with no entry for their QP\n"
                  "%12" PRIu64 " frames overtaken after their QP aged out, with no leaf to ask\n",
                  witness.counts.overtaken_with_no_entry, witness.counts.overtaken_with_no_answer);
    for (const struct named_count *each = counts; each < counts + ARRAY_SIZE(counts); each++) {
        print_message("%12" PRIu64 " %s\n", each->count, each->name);
        assert_true(each->count || seeds < USUAL_SEEDS);
    }
    if (seeds >= USUAL_SEEDS)
        fabric_assert_all_burst_sizes();
}

static void random_fabrics_hold_the_guarantees(void **state)
{
    while (next_seed(USUAL_SEEDS))
        play();
    assert_all_was_met(seed_count(USUAL_SEEDS));
}

static int tell_the_story(void **state)
{
    if (current_seed)
        fprintf(stderr, "%s\n%s", run.scenario.text, run.steps.text);
    tell_failed_seed();
    witness_close();
    return fabric_close(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(random_fabrics_hold_the_guarantees, tell_the_story),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
