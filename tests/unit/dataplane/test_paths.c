/* What proactive paths do in a fabric: probing, placing, moving, and the operator's word. */
#include "dataplane/qos/ecn.h"
#include "lib/text.h"
#include "tests/rig/scenarios.h"

static void signals_take_under_a_hundredth_of_every_link(void **state)
{
    static const char *const fabrics[] = {
        LEAVES(2, 2),
        LEAVES(8, 2) "ipv6 = yes\n",
        LEAVES(4, 4) "[link leaf1 spine0]\nspeed = 10G\n",
        LEAVES(3, 2) "[switch]\ncores = 0-2\n",
        LEAVES(4, 2) "cables = 2\n",
        "[fabric]\nshape = fat-tree\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(fabrics); i++) {
        fabric_open("%s[traffic]\npattern = poisson\nbytes = 10KB\nload = 5%%\nduration = 3ms\n",
                    fabrics[i]);
        end_whole();
        assert_true(fabric.signals[OAM_PROBE] > 1000);
        for (uint32_t end = 0; end < 2 * fabric.network->fabric->link_count; end++) {
            const struct fabric_link *link = &fabric.network->fabric->links[end / 2];
            bool to_host = fabric_node_at(fabric.network->fabric, end ^ 1)->role == ROLE_HOST;

            assert_in_range(fabric.oam_bytes[end], 0,
                            to_host ? 0 : bytes_in(fabric.results.end, link->speed_bps) / 100);
        }
    }
}

static void qps_that_start_together_each_get_an_uplink(void **state)
{
    for (unsigned seed = 1; seed <= 5; seed++) {
        fabric_open(
            LEAVES(2,
                   4) "[run]\nseed = %u\n[switch]\ncores = %s\n[traffic]\npattern = permutation\n"
                      "senders = 0-3\nreceivers = 4-7\nbytes = 1MB\n",
            seed, seed % 2 ? "0" : "0-2");
        end_whole();
        assert_true(worst_slowdown() < 1.01);
    }
}

/* Only the probes can tell leaf0 of leaf1's flow, and the far leaf's clock is anywhere. */
static void a_new_qp_avoids_a_busy_downlink(void **state)
{
    for (unsigned seed = 1; seed <= 6; seed++) {
        fabric_open(LEAVES(3, 2) FLOW(4, 8, "3MB", "0") FLOW(1, 10, "1KB", "0")
                        FLOW(0, 9, "1MB", "100us") "[run]\nseed = %u\n",
                    seed);
        fabric.skew = mix64(seed);
        end_whole();
        assert_true(worst_slowdown() < 1.01);
        assert_int_equal(fabric_counters().moves, 0);
    }
}

static void a_slow_link_further_on_is_avoided(void **state)
{
    fabric_open(LEAVES(2, 2)
                    FLOW(1, 5, "1KB", "0") "[link leaf1 spine0]\nspeed = 25G\n"
                                           "[traffic]\npattern = flow\nsender = 0\nreceiver = "
                                           "4\nbytes = 1MB\nstart = 50us\nrepeats = 8\n");
    end_whole();
    assert_true(worst_slowdown() < 1.01);
}

static void of_two_qps_that_collide_one_moves_and_both_then_stay(void **state)
{
    for (unsigned seed = 1; seed <= 6; seed++) {
        fabric_open(LEAVES(3, 2) NO_BOOKING FLOW(0, 8, "20MB", "0")
                        FLOW(4, 9, "20MB", "0") "[run]\nseed = %u\n[dcqcn]\nenabled = no\n",
                    seed);
        pin("leaf0", 0, 8, "spine0");
        pin("leaf1", 4, 9, "spine0");
        fabric_run(30 * US);
        pin("leaf0", 0, 8, "");
        pin("leaf1", 4, 9, "");
        end_whole();
        assert_string_not_equal(port_of("leaf0", only_qp("leaf0")),
                                port_of("leaf1", only_qp("leaf1")));
        assert_in_range(fabric_counters().moves, 1, 5);
        assert_true(worst_slowdown() < 1.5); /* together they would take 2 */
    }
}

static void qps_whose_bottleneck_is_their_last_hop_stay(void **state)
{
    for (unsigned ecn = 0; ecn < 2; ecn++) {
        fabric_open(LEAVES(3, 4) NO_BOOKING "[priority 3]\necn = %s\n[traffic]\npattern = incast\n"
                                            "senders = 0, 1, 4, 9\nreceiver = 8\nbytes = 10MB\n",
                    ecn ? "yes" : "no");
        fabric_run(100 * US);

        uint64_t early = fabric_counters().moves;
        end_whole();
        assert_in_range(fabric_counters().moves, early, early + ecn);
    }
}

static void a_move_is_not_mistaken_for_congestion(void **state)
{
    fabric_open(LEAVES(2, 2) "delay = 10us\n" FLOW(0, 4, "10MB", "0"));
    fabric_run(100 * US);
    fabric_set("leaf0 port %s drain=yes", port_of("leaf0", only_qp("leaf0")));
    end_whole();
    assert_int_equal(only_qp("leaf0").moves, 1);
    assert_int_equal(fabric.results.totals.marks, 0);
}

/* On the path of leaf0's one QP, from now. */
static const char *spring_leak(double share)
{
    const char *spine = port_of("leaf0", only_qp("leaf0"));

    fabric.leaky_switch = fabric_switch(spine);
    fabric.leaky_port = fabric_port(fabric.leaky_switch, "leaf1");
    fabric.leak = share;
    return spine;
}

static void a_path_that_goes_silent_is_left(void **state)
{
    fabric_open(LEAVES(2, 2) FLOW(0, 4, "40MB", "0") "[nic]\nack_timeout = 10ms\n");
    fabric_run(500 * US);

    const char *spine = spring_leak(1);
    fabric_run(2 * MS);
    assert_string_not_equal(port_of("leaf0", only_qp("leaf0")), spine);
    assert_int_equal(only_qp("leaf0").reason, PATH_DEAD);
    fabric_run_out();
}

static void a_path_that_loses_a_little_is_left_in_order(void **state)
{
    fabric_open(LEAVES(2, 2) FLOW(0, 4, "200MB", "0"));
    fabric_run(100 * US);

    const char *spine = spring_leak(0.02);
    fabric_run(5 * MS);
    assert_string_not_equal(port_of("leaf0", only_qp("leaf0")), spine);
    assert_int_equal(fabric_counters().forced_moves, 0);
}

static void a_dead_link_in_the_third_tier_is_left(void **state)
{
    struct qp_view qp;

    fabric_open(
        "[fabric]\nshape = fat-tree\n" FLOW(0, 15, "100MB", "0") "[nic]\nack_timeout = 10ms\n");
    fabric_run(200 * US);
    fabric.leaky_switch = fabric_switch(port_of("leaf0", only_qp("leaf0")));
    assert_int_equal(fabric_qps(fabric.leaky_switch, &qp, 1), 1);
    fabric.leaky_port = qp.egress;
    fabric.leak = 1;
    fabric_run_out();
    assert_true(fabric.results.end < 30 * MS);
}

static void a_pause_never_makes_a_path_dead_nor_lets_its_qp_be_forgotten(void **state)
{
    fabric_open(LEAVES(2, 2) FLOW(0, 4, "900KB", "0") FLOW(
        1, 5, "1KB",
        "40ms") "[qps]\nageing = 1ms\n"
                "[priority 3]\nalpha = 1/16\necn = no\n[event]\nstorm = host4\nuntil = 20ms\n");
    fabric_run(19 * MS);
    assert_true(sent_by("leaf0", "spine0") + sent_by("leaf0", "spine1") > 900000);
    assert_true(only_qp("leaf0").last_seen < 1 * MS);
    fabric_run(10 * MS);
    assert_int_equal(fabric_switch("leaf0")->workers->qps.live, 0);
    end_whole();
}

static unsigned qps_on_first_spines(void)
{
    struct qp_view view;

    return fabric_qps(fabric_switch("spine0"), &view, 1) +
           fabric_qps(fabric_switch("spine1"), &view, 1);
}

/* Its leaf's markers do not reach it, and its frames may still be paused in the core it chose. */
static void a_spine_with_a_choice_also_asks_before_it_forgets(void **state)
{
    fabric_open("[fabric]\nshape = fat-tree\n[qps]\nageing = 1ms\n" FLOW(0, 15, "100KB", "0")
                    FLOW(8, 9, "1KB", "20ms"));
    fabric.kinds = 1 << OAM_MARKER;
    fabric.loss = 1;
    fabric_run(8 * MS);
    assert_int_equal(qps_on_first_spines(), 1);
    fabric.loss = 0;
    fabric_run(8 * MS);
    assert_int_equal(qps_on_first_spines(), 0);
    end_whole();
}

/* Echoes go before all else, so too many of them would starve a slow link and delay each other. */
static void last_markers_are_repeated_no_faster_than_probes(void **state)
{
    fabric_open(LEAVES(2, 2) "speed = 1G\n[qps]\nageing = 1ms\n" FLOW(1, 2, "1KB", "40ms")
                    FLOW(0, 4, "50KB", "0") "qps = 50\n");
    fabric.kinds = 1 << OAM_MARKER;
    fabric.loss = 1;
    fabric_run(5 * MS);

    uint64_t before = fabric.signals[OAM_MARKER];
    fabric_run(10 * MS);
    /* Each leaf may probe about 30 times in that while, and sweeps its 50 QPs 40 times. */
    assert_in_range(fabric.signals[OAM_MARKER] - before, 20, 80);
    fabric.loss = 0;
    fabric_run(24 * MS);
    assert_int_equal(fabric_switch("leaf0")->workers->qps.live, 0);
    end_whole();
}

/* The drain would send the next frames by the other spine, were the QP forgotten meanwhile. */
static void ecmp_too_forgets_a_qp_only_once_its_path_is_empty(void **state)
{
    fabric_open("%s%s%s[paths]\npolicy = ecmp\n[qps]\nageing = 100ms\n[watchdog]\naction = off\n"
                "[nic]\nack_timeout = 10s\n[priority 3]\nalpha = 1/16\necn = no\n"
                "[event]\nstorm = host4\nuntil = 500ms\n",
                LEAVES(2, 2), FLOW(0, 4, "900KB", "0"), FLOW(1, 2, "1KB", "2s"));
    fabric_run(90 * MS);
    assert_int_equal(fabric_counters().oam_sent, 0);
    fabric_run(400 * MS);
    assert_true(only_qp("leaf0").last_seen < 1 * MS);
    fabric_run(400 * MS);
    assert_int_equal(fabric_switch("leaf0")->workers->qps.live, 0);

    uint64_t sent = fabric_counters().oam_sent;
    end_whole();
    assert_int_equal(fabric_counters().oam_sent, sent);
}

static const struct far_path *probed_path(const char *leaf)
{
    struct qp_view qp = only_qp(leaf);

    return leaf_path(
        far_leaves_lookup(&fabric_switch(leaf)->workers->paths->leaves, &qp.destination),
        qp.hop_id);
}

/* Returns how long a move holds its QP, if signals of these kinds are lost just after a storm. */
static tick_t hold_after_a_storm(const char *speed, unsigned kinds)
{
    fabric_open("%sspeed = %s\n%s" NO_BOOKING "[watchdog]\naction = off\n[nic]\nack_timeout = 10s\n"
                "[priority 3]\nalpha = 1/256\necn = no\n[event]\nstorm = host4\nuntil = 300ms\n",
                LEAVES(2, 2), speed, FLOW(0, 4, "10MB", "0"));
    fabric_run(300 * MS);
    while (probed_path("leaf0")->delay < 200 * MS)
        fabric_run(US / 10);
    fabric.kinds = kinds;
    fabric.loss = 1;
    fabric_set("leaf0 port %s drain=yes", port_of("leaf0", only_qp("leaf0")));
    while (!only_qp("leaf0").moving)
        fabric_run(US / 10);

    tick_t from = lab_now(fabric.lab);
    while (!fabric_counters().moves_given_up)
        fabric_run(10 * US);

    tick_t held = lab_now(fabric.lab) - from;
    fabric.loss = 0;
    end_whole();
    return held;
}

static void a_lost_marker_is_not_awaited_for_as_long_as_an_earlier_storm(void **state)
{
    /* Three markers, each awaited for the time of 2 MB and a little. */
    assert_in_range(hold_after_a_storm("100G", 1 << OAM_MARKER | 1 << OAM_PROBE), 480 * US,
                    700 * US);
    /* Here that would be 48 ms, but later probes show that the path is free. */
    assert_in_range(hold_after_a_storm("1G", 1 << OAM_MARKER), 0, 10 * MS);
}

/* The policy asks for another move at once, and each one fails. */
static void moves_that_keep_failing_leave_a_qp_most_of_its_speed(void **state)
{
    fabric_open("%sdelay = 20us\n%s[paths]\npolicy = restless\n", LEAVES(2, 2),
                FLOW(0, 4, "20MB", "0"));
    fabric.kinds = 1 << OAM_MARKER;
    fabric.loss = 1;
    end_whole();
    assert_true(fabric_counters().moves_given_up && worst_slowdown() < 3);
}

static uint64_t data_by(const char *spine)
{
    return sent_by("leaf0", spine) / 100000; /* rounds the probes away */
}

/* Host 4's own route has one next hop, and the route that covers it has both. */
static void untracked_qps_keep_their_path_until_their_priority_has_been_flushed(void **state)
{
    fabric_open(
        "%sspeed = 10G\n%spriority = 4\n%sqps = 16\nrepeats = 2\ninterval = 5ms\n%sqps = 16\n"
        "[paths]\npolicy = ecmp\n[qps]\ncapacity = 1\nageing = 1ms\n[nic]\nack_timeout = 1s\n"
        "[priority 3]\nalpha = 1/10\necn = no\n[event]\nstorm = host4\nuntil = 10ms\n",
        LEAVES(2, 2), FLOW(1, 5, "45MB", "0"), FLOW(0, 4, "900KB", "100us"),
        FLOW(2, 4, "800KB", "30ms"));

    struct sw *leaf = fabric_switch("leaf0");
    struct setting_text words = {""};
    APPEND(&words, "routes 10.0.1.2/32=%s", ip_text(&sw_config(leaf)->routes[0].next_hops[0]).text);
    fabric_set_one(leaf, words.text);
    fabric_run(130 * US);
    fabric_set_one(leaf, "routes 10.0.1.2/32=");
    fabric_run(9 * MS);
    assert_true(data_by("spine0") >= 10); /* so the second round has begun, after a silence */
    assert_int_equal(data_by("spine1"), 0);
    fabric_run(25 * MS);
    assert_true(data_by("spine1"));
}

static unsigned signals_ecn;

static void replace_ecn(struct rte_mbuf *frame, const struct oam_msg *oam,
                        const struct flow_hdr *flow_hdr)
{
    uint8_t *ip = frame_data(frame) + ETH_BYTES;
    unsigned shift = ecn_shift(flow_hdr->source.version);

    if (meta_of(frame)->group != OAM_GROUP)
        return;
    assert_int_equal(ip[1] >> shift & ECN_MASK, ECN_ECT0);
    ip[1] ^= (uint8_t)((ECN_ECT0 ^ signals_ecn) << shift);
    if (flow_hdr->source.version == 4) {
        ipv4_set_checksum(ip);
    }
}

/* Version 1 of the protocol has also been sent as Not-ECT. */
static void signals_are_ecn_capable_and_work_alike_marked_or_not_ect(void **state)
{
    static const unsigned codes[] = {ECN_ECT0, ECN_CE, 0};

    for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
        tick_t ends[ARRAY_SIZE(codes)];

        for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
            fabric_open(LEAVES(2, 2) "ipv6 = %s\n" FLOW(0, 4, "5MB", "0"), ipv6 ? "yes" : "no");
            signals_ecn = codes[i];
            fabric.on_signal = replace_ecn;
            fabric_run(100 * US);
            fabric_set("leaf0 port %s drain=yes", port_of("leaf0", only_qp("leaf0")));
            end_whole();
            assert_true(fabric.signals[OAM_PROBE] && fabric.signals[OAM_RESERVATION]);
            assert_int_equal(only_qp("leaf0").moves, 1);
            assert_int_equal(fabric_counters().notifications, 0);
            ends[i] = fabric.results.end;
            assert_int_equal(ends[i], ends[0]);
        }
    }
}

static void refuse_cnp_port(struct rte_mbuf *frame, const struct oam_msg *oam,
                            const struct flow_hdr *flow_hdr)
{
    if (oam->kind == OAM_MARKER && !oam->echo)
        assert_int_not_equal(flow_hdr->source_port, 0);
}

/* A CNP's source port is 0. Here CNPs share a QP with ACKs: they come among them, or before them.
 */
static void a_cnp_does_not_give_a_marker_its_source_port(void **state)
{
    static const char *const cases[] = {
        "[paths]\npolicy = restless\n[nic]\nack_interval = 4\n",
        "[paths]\npolicy = ecmp\n[nic]\nack_interval = 200\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        fabric_open("%s%s%s%s[qps]\nageing = 1ms\n[dcqcn]\nenabled = no\n"
                    "[priority 3]\necn_min = 20KB\necn_max = 30KB\n%scnp_dscp = 26\n",
                    LEAVES(2, 2), FLOW(0, 4, "2MB", "0"), FLOW(1, 4, "2MB", "0"),
                    FLOW(2, 3, "1KB", "20ms"), cases[i]);
        fabric.on_signal = refuse_cnp_port;
        end_whole();
        assert_true(fabric_counters().notifications > 100);
        assert_true(fabric.signals[OAM_MARKER] >= 16); /* four QPs, two links, and the echoes */
    }
}

static void with_no_answer_qps_are_placed_on_local_load_and_stay(void **state)
{
    fabric_open(LEAVES(
        2, 4) "[traffic]\npattern = permutation\nsenders = 0-3\nreceivers = 4-7\nbytes = 20MB\n");
    fabric.kinds = UINT32_MAX;
    fabric.loss = 1;
    fabric_run(200 * US);
    fabric_set("leaf0 port spine0 drain=yes");
    end_whole();
    assert_true(worst_slowdown() < 1.05);
    assert_int_equal(
        fabric_counters().moves + fabric.signals[OAM_MARKER] + fabric.signals[OAM_PROBE], 0);
}

static void signals_count_only_on_fabric_ports(void **state)
{
    fabric_open(LEAVES(2, 2) FLOW(0, 4, "1MB", "0") "[leaf1 port spine]\nfabric = no\n");
    fabric_run_out();
    assert_int_equal(fabric.signals[OAM_PROBE], 0);
    assert_true(fabric_drops());
    assert_int_equal(fabric.results.drops[DROP_STRAY_OAM].count, fabric_drops());
}

static void a_pin_moves_its_qp_under_any_policy(void **state)
{
    static const char *const policies[] = {"proactive", "ecmp"};

    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        fabric_open(LEAVES(2, 3) FLOW(0, 4, "10MB", "0") "[paths]\npolicy = %s\n", policies[i]);
        pin("leaf0", 0, 4, "spine1");
        fabric_run(100 * US);
        assert_string_equal(port_of("leaf0", only_qp("leaf0")), "spine1");
        fabric_set("leaf0 pins 10.0.0.2-10.0.1.2/%u=spine2", only_qp("leaf0").number);
        fabric_run(100 * US);
        assert_string_equal(port_of("leaf0", only_qp("leaf0")), "spine2");
        assert_int_equal(only_qp("leaf0").reason, PATH_PINNED);
        end_whole();
        assert_in_range(sent_by("leaf0", "spine0"), 0, 100000); /* probes */
    }
}

static void a_drained_link_empties_in_both_directions_without_loss(void **state)
{
    static const struct {
        const char *fabric, *near, *far;
    } links[] = {{LEAVES(2, 2), "leaf0", "spine0"},
                 {"[fabric]\nshape = fat-tree\n", "spine0", "core0"}};

    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        fabric_open(
            "%s[traffic]\npattern = permutation\nacross_leaves = yes\nbytes = 30MB\nqps = 4\n",
            links[i].fabric);
        fabric_run(200 * US);
        assert_true(sent_by(links[i].near, links[i].far));
        fabric_set("%s port %s drain=yes", links[i].near, links[i].far);
        fabric_run(1 * MS);

        uint64_t up = sent_by(links[i].near, links[i].far),
                 down = sent_by(links[i].far, links[i].near);
        fabric_run(500 * US);
        assert_false(lab_is_over(fabric.lab));
        assert_in_range(sent_by(links[i].near, links[i].far) - up, 0, 30000); /* probes */
        if (!i)
            assert_in_range(sent_by(links[i].far, links[i].near) - down, 0, 30000);
        end_whole();
    }
}

static void a_spine_s_drain_moves_the_leaves_qps_away(void **state)
{
    static const struct {
        const char *fabric, *drain, *node, *ports[2];
    } cases[] = {
        {LEAVES(2, 2), "spine0 port all", "spine0", {"leaf0", "leaf1"}},
        {LEAVES(2, 2), "spine0 port leaf1", "spine0", {"leaf0", "leaf1"}},
        {"[fabric]\nshape = fat-tree\n", "spine0 port all", "spine0", {"leaf0", "leaf1"}},
        {"[fabric]\nshape = fat-tree\n", "core0 port all", "core0", {"spine0", "spine2"}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint64_t before[2];

        fabric_open("%s[traffic]\npattern = permutation\nacross_leaves = yes\nbytes = 30MB\n",
                    cases[i].fabric);
        fabric_run(300 * US);
        fabric_set("%s drain=yes", cases[i].drain);
        fabric_run(1500 * US);
        for (unsigned n = 0; n < 2; n++)
            before[n] = sent_by(cases[i].node, cases[i].ports[n]);
        assert_true(before[0] + before[1] > 1000000);
        fabric_run(500 * US);
        assert_false(lab_is_over(fabric.lab));
        for (unsigned n = 0; n < 2; n++)
            assert_in_range(sent_by(cases[i].node, cases[i].ports[n]) - before[n], 0, 30000);
        end_whole();
    }
}

static void a_long_delay_is_not_taken_for_loss(void **state)
{
    static const char *const cases[] = {
        "delay = 1ms\n[buffer]\nsize = 1GiB\ndescriptors = 4000000\n[nic]\nwindow = unlimited\n",
        "[watchdog]\naction = off\n[priority 3]\nalpha = 1/256\n[event]\nstorm = host4\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        fabric_open("%s%s[traffic]\npattern = flow\nsender = 0\nreceiver = 4\nbytes = 1000MB\n"
                    "message = 64KB\n" NO_BOOKING,
                    LEAVES(2, 2), cases[i]);
        fabric_run(10 * MS);
        for (unsigned ms = 0; ms < 20; ms++) {
            fabric_run(1 * MS);
            assert_int_equal(probed_path("leaf0")->loss, 0);
        }
        assert_true(fabric.signals[OAM_PROBE] > 10);
    }
}

/* The links would allow 1.6 million a second from each leaf, and each is sent four times. */
static void probes_are_few_while_a_worker_has_few_frames(void **state)
{
    fabric_open(
        LEAVES(2, 4) "[traffic]\npattern = poisson\nbytes = 4KB\nload = 1%%\nduration = 20ms\n");
    end_whole();
    assert_in_range(fabric.signals[OAM_PROBE] / 4 / 2, 1000, 256 + 20 * 110);
}

static void spraying_reorders(void **state)
{
    fabric_open(LEAVES(2, 2) FLOW(
        0, 4, "100KB",
        "0") "[paths]\npolicy = spray\n[link leaf0 spine0]\ndelay = 3us\n[run]\nduration = 1ms\n");
    fabric_run(2 * MS);
    assert_int_equal(lab_finish(fabric.lab, &fabric.results, &(struct error){""}), 0);
    assert_true(fabric.results.totals.reordered);
}

static void a_flowlet_changes_its_path_only_after_a_gap(void **state)
{
    for (unsigned gap = 30; gap <= 300; gap += 270) {
        fabric_open(
            LEAVES(2,
                   2) "[paths]\npolicy = flowlet\n[job]\nranks = 2\nhosts = 0, 4\niterations = 20\n"
                      "phases = compute %uus, all_to_all 100KB\n",
            gap);
        end_whole();

        struct qp_view qps[2];
        assert_int_equal(fabric_qps(fabric_switch("leaf0"), qps, 2), 2);
        assert_int_equal(qps[0].moves + qps[1].moves > 0, gap > 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FABRIC_TEST(signals_take_under_a_hundredth_of_every_link),
        FABRIC_TEST(qps_that_start_together_each_get_an_uplink),
        FABRIC_TEST(a_new_qp_avoids_a_busy_downlink),
        FABRIC_TEST(a_slow_link_further_on_is_avoided),
        FABRIC_TEST(of_two_qps_that_collide_one_moves_and_both_then_stay),
        FABRIC_TEST(qps_whose_bottleneck_is_their_last_hop_stay),
        FABRIC_TEST(a_move_is_not_mistaken_for_congestion),
        FABRIC_TEST(a_path_that_goes_silent_is_left),
        FABRIC_TEST(a_path_that_loses_a_little_is_left_in_order),
        FABRIC_TEST(a_dead_link_in_the_third_tier_is_left),
        FABRIC_TEST(a_pause_never_makes_a_path_dead_nor_lets_its_qp_be_forgotten),
        FABRIC_TEST(a_spine_with_a_choice_also_asks_before_it_forgets),
        FABRIC_TEST(last_markers_are_repeated_no_faster_than_probes),
        FABRIC_TEST(ecmp_too_forgets_a_qp_only_once_its_path_is_empty),
        FABRIC_TEST(a_lost_marker_is_not_awaited_for_as_long_as_an_earlier_storm),
        FABRIC_TEST(moves_that_keep_failing_leave_a_qp_most_of_its_speed),
        FABRIC_TEST(untracked_qps_keep_their_path_until_their_priority_has_been_flushed),
        FABRIC_TEST(signals_are_ecn_capable_and_work_alike_marked_or_not_ect),
        FABRIC_TEST(a_cnp_does_not_give_a_marker_its_source_port),
        FABRIC_TEST(with_no_answer_qps_are_placed_on_local_load_and_stay),
        FABRIC_TEST(signals_count_only_on_fabric_ports),
        FABRIC_TEST(a_pin_moves_its_qp_under_any_policy),
        FABRIC_TEST(a_drained_link_empties_in_both_directions_without_loss),
        FABRIC_TEST(a_spine_s_drain_moves_the_leaves_qps_away),
        FABRIC_TEST(a_long_delay_is_not_taken_for_loss),
        FABRIC_TEST(probes_are_few_while_a_worker_has_few_frames),
        FABRIC_TEST(spraying_reorders),
        FABRIC_TEST(a_flowlet_changes_its_path_only_after_a_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
