#include "tests/rig/random_fabric.h"

#include "dataplane/stats/stats.h"
#include "lib/text.h"
#include "tests/rig/seeds.h"

#define LONGEST_GAP_NS 200000
#define SHORTEST_FRAME_BITS (8 * 84)
#define LONG_STORM_US 120000 /* more than the watchdog's least detection time */

struct random_fabric drawn;

static unsigned roll(unsigned bound)
{
    return (unsigned)random_below(&drawn.dice, bound);
}

static bool one_in(unsigned odds)
{
    return !roll(odds);
}

static PRINTF_LIKE(2, 3) void draw(struct script *to, const char *format, ...)
{
    struct script pattern;

    FORMAT_INTO(pattern.text, format);
    append_choices(to->text, sizeof(to->text), &drawn.dice, pattern.text);
}

#define SCENARIO(...) draw(&drawn.scenario, __VA_ARGS__)

static void draw_shape(void)
{
    unsigned shape = roll(10), hosts_per_leaf = 1 + roll(shape < 9 ? 3 : 2);

    if (shape < 2) {
        drawn.hosts = 3 + roll(10);
        SCENARIO("[fabric]\nshape = star\nhosts = %u\n", drawn.hosts);
        return;
    }
    drawn.has_cores = shape == 9;
    drawn.leaves = drawn.has_cores ? 8 : 2 + roll(3);
    drawn.spines = drawn.has_cores ? 8 : 1 + roll(4);
    drawn.hosts = drawn.leaves * hosts_per_leaf;
    if (drawn.has_cores)
        SCENARIO("[fabric]\nshape = fat-tree\nk = 4\n");
    else
        SCENARIO("[fabric]\nshape = leaf-spine\nleaves = %u\nspines = %u\ncables = {1|1|2}\n",
                 drawn.leaves, drawn.spines);
    SCENARIO("hosts_per_leaf = %u\n", hosts_per_leaf);
}

/* In the fat tree, a pod has two leaves and two spines, and each spine two cores. */
static void draw_link(void)
{
    unsigned leaf = roll(drawn.leaves), spine = roll(drawn.spines), side = roll(2);

    if (!drawn.leaves || one_in(5))
        SCENARIO("host%u leaf", roll(drawn.hosts));
    else if (!drawn.has_cores)
        SCENARIO("leaf%u spine%u", leaf, spine);
    else if (one_in(2))
        SCENARIO("leaf%u spine%u", leaf, leaf / 2 * 2 + side);
    else
        SCENARIO("spine%u core%u", spine, spine % 2 * 2 + side);
}

static void draw_fabric(unsigned gigabits)
{
    draw_shape();
    drawn.reconvergence = roll(drawn.span_us / 4) * US;
    SCENARIO("speed = %uG\ndelay = {100ns|1us|1us|5us}\nipv6 = {no|yes}\n", gigabits);
    SCENARIO("reconvergence = %uus\n", (unsigned)(drawn.reconvergence / US));
    if (drawn.leaves)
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
             drawn.policies);
    for (unsigned priority = 3; priority <= 4; priority++)
        SCENARIO("[priority %u]\nalpha = %s\nreserved = {2KiB|10KB}\n"
                 "ecn = {yes|yes|no}\necn_min = {2KB|20KB}\necn_max = {25KB|200KB}\n",
                 priority, priority == drawn.congested ? "1/256" : "{1/256|1/256|1/64|1/8|8}");
}

static void draw_source(const char *kind, unsigned number, unsigned priority)
{
    drawn.priorities[number] = priority;
    SCENARIO("[%s t%u]\npriority = %u\n", kind, number, priority);
}

/* Incasts to the first host and the last, so that links between them are paused in both ways. */
static void draw_congestion_both_ways(unsigned bytes)
{
    unsigned start = roll(drawn.span_us / 4);

    for (unsigned side = 0; side < 2; side++) {
        draw_source("traffic", MOST_SOURCES - side, drawn.congested);
        SCENARIO("start = %uus\npattern = incast\nreceiver = %u\nbytes = %u\n", start,
                 side * (drawn.hosts - 1), bytes);
    }
}

/* Each host sends about `frames` frames for each kind of traffic. */
static void draw_traffic(unsigned mtu, unsigned frames)
{
    unsigned bytes = frames * mtu;

    if (drawn.congested)
        draw_congestion_both_ways(bytes / 2);
    for (unsigned n = (drawn.congested ? 1 : 2) + roll(2); n; n--) {
        unsigned kind = roll(4);

        draw_source(kind ? "traffic" : "job", n, 3 + one_in(3));
        SCENARIO("start = %uus\n", one_in(2) ? 0 : roll(drawn.span_us / 2));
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
                     bytes / 8 + 1, drawn.span_us);
    }
    /* Long QPs would go back N without end. */
    if (one_in(2))
        SCENARIO("[traffic lossy]\npriority = 1\npattern = incast\nreceiver = all\nbytes = %u\n"
                 "qps = 4\nrepeats = 2\ninterval = %uus\n",
                 16 * mtu, drawn.span_us / 3);
}

static void draw_span(unsigned least_us)
{
    unsigned from = roll(drawn.span_us);
    unsigned until = from + least_us + 1 + roll(one_in(3) ? 10 : drawn.span_us);

    SCENARIO("\nat = %uus\nuntil = %uus\n", from, until);
    drawn.last_event = max_u64(drawn.last_event, until * US + drawn.reconvergence);
}

static void draw_events(bool long_storm)
{
    for (unsigned n = one_in(2) ? 0 : 1 + roll(3); n; n--) {
        SCENARIO("[event f%u]\nfail = ", n);
        draw_link();
        draw_span(0);
    }
    for (unsigned n = long_storm + roll(3); n; n--) {
        SCENARIO("[event s%u]\npriority = {3|3|4}\nstorm = host%u", n, roll(drawn.hosts));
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
    fabric_open("%s", drawn.scenario.text);
}

static void draw_signals(void)
{
    if (one_in(2))
        return;
    fabric.kinds = drawn.may_silence ? UINT32_MAX : ~(1U << OAM_HELLO | 1U << OAM_PING);
    witness.has_silenced = drawn.may_silence;
    fabric.loss = one_in(4) ? 0.9 : 0.2;
    fabric.loss *= random_unit(&drawn.dice);
    fabric.lateness = 0.05 * random_unit(&drawn.dice);
    fabric.doubling = 0.05 * random_unit(&drawn.dice);
    fabric.latest = roll(drawn.span_us) * US;
    APPEND(&drawn.steps, "signals of kinds %#x are lost at odds of %.2f\n", fabric.kinds,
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
    APPEND(&drawn.steps, "at %.3fus: %s %s\n", (double)lab_now(fabric.lab) / US,
           sw_config(sw)->name, words);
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
                   wire_megabits(sw, port) / (one_in(2) ? 2 : drawn.shaping));
            set(sw, words.text);
        }
    }
}

void random_fabric_open(void)
{
    static const unsigned speeds[] = {1, 10, 10, 25, 100, 400}, mtus[] = {256, 1024, 1024, 4096};
    static const unsigned shapings[] = {2, 5, 20};
    const bool is_harsh = current_seed % 2 == 0;

    drawn = (struct random_fabric){.dice = {mix64(current_seed)}};

    unsigned gigabits = speeds[roll(ARRAY_SIZE(speeds))], mtu = mtus[roll(ARRAY_SIZE(mtus))];
    bool long_storm = gigabits <= 10 && one_in(8);
    drawn.span_us = 20 + 6 * mtu / gigabits;
    drawn.injects = one_in(2);
    drawn.shaping = is_harsh ? shapings[roll(ARRAY_SIZE(shapings))] : 1;
    drawn.congested = is_harsh ? 3 + roll(2) : 0;
    drawn.may_silence = one_in(4);
    drawn.policies = one_in(2) ? "{ecmp|ecmp|proactive}" : "{proactive|proactive|restless}";
    SCENARIO("[run]\nseed = %u\n", (unsigned)current_seed);
    draw_fabric(gigabits);
    draw_switches(is_harsh);
    SCENARIO("[nic]\npath_mtu = %u\nack_timeout = %uus\nretries = 60\nack_interval = {2|8}\n"
             "ack_dscp = {auto|auto|48}\nnotify = {cnp|ack}\n[dcqcn]\nenabled = {yes|no}\n"
             "min_rate = %uM\n",
             mtu, long_storm ? 30000 : (2 * drawn.span_us + 200) * drawn.shaping, gigabits * 20);
    draw_traffic(mtu, 800 / drawn.hosts);
    draw_events(long_storm);
    if (is_harsh)
        draw_rings(drawn.leaves ? 4 * gigabits : gigabits);
    /* A storm's XON, or a link's return, would end the pause of the host's own buffer. */
    if (is_harsh && !drawn.last_event)
        draw_host_buffers(gigabits);
    fabric_open("%s", drawn.scenario.text);
    if (!drawn.has_cores && one_in(3))
        shrink_buffers(mtu);
    fabric.random.state = random_u64(&drawn.dice);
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
        draw(&words, "paths policy=%s", drawn.policies);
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
    else if (drawn.may_silence && one_in(3))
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
    spec.probability = one_in(2) ? 0.02 : random_unit(&drawn.dice);
    spec.seed = random_u64(&drawn.dice);
    spec.count = spec.action == FAULT_STORM || one_in(3) ? 0 : 1 + roll(20);
    spec.time = (1 + roll(drawn.span_us / 4)) * US;
    spec.distance = 1 + roll(4);
    APPEND(&words, "fault %s kind=%u probability=%.2f count=%u time=%uus", names[spec.action],
           spec.choice.kind, spec.probability, (unsigned)spec.count, (unsigned)(spec.time / US));
    note_step(sw, words.text);
    witness_inject(sw, &spec);
}

void random_fabric_mend(struct sw *sw)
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

void random_fabric_step(void)
{
    struct sw *sw = fabric_any_switch();
    unsigned port = roll(sw->port_count), kind = roll(8);

    if (kind < 2)
        change_a_switch(sw);
    else if (kind < 4)
        change_a_port(sw, port);
    else if (kind == 4 && drawn.injects)
        inject(sw, port);
    else if (kind == 5 && witness_withdraw(sw))
        note_step(sw, "loses its oldest fault");
    else if (kind == 6)
        random_fabric_mend(sw);
}
