/* Reservations: how they share out a fabric's links, and what they spare from marking. */
#include "tests/rig/scenarios.h"

#define FAT_TREE "[fabric]\nshape = fat-tree\n"
#define PERMUTATION "[traffic]\npattern = permutation\nacross_leaves = yes\n"

/* Offsets in an OAM frame of IPv4; docs/paths.md gives the format. */
#define AT_BODY (ETH_BYTES + IPV4_BYTES + UDP_BYTES)
#define AT_MORE_FLAGS (AT_BODY + 7)
#define FOR_CORE 1
#define SHORT_REQUEST_BYTES 36

/* Every link is full, and every frame is acknowledged. */
static void long_messages_that_can_each_have_a_path_get_one(void **state)
{
    static const unsigned seeds[] = {1, 2, 4,
                                     21}; /* the last two meet a far leaf that seems full */

    for (size_t i = 0; i < ARRAY_SIZE(seeds); i++) {
        unsigned seed = seeds[i];

        fabric_open(
            LEAVES(4, 4) "[run]\nseed = %u\n[switch]\ncores = %s\n[nic]\nack_interval = 1\n"
                         "[traffic]\npattern = permutation\nacross_leaves = yes\nbytes = 20MB\n",
            seed, seed % 2 ? "0" : "0-2");
        end_whole();
        assert_true(worst_slowdown() < 1.12);
    }
}

static void a_long_message_that_is_alone_does_not_wait(void **state)
{
    fabric_open(LEAVES(2, 2) "delay = 10us\n" FLOW(0, 4, "5MB", "0"));
    end_whole();
    assert_true(fabric.signals[OAM_RESERVATION] && worst_slowdown() < 1.005);
}

/* Only a full review notes that the far leaf is in use. 12.5 MB are 380 review intervals. */
static void most_reviews_of_a_qp_on_its_reserved_path_are_skipped(void **state)
{
    unsigned reviews = 0;

    fabric_open(LEAVES(2, 2) FLOW(0, 4, "160MB", "0") "message = 1MB\n[switch]\nstall = 100us\n");
    fabric_run(11500 * US);

    const struct far_leaf *leaf = fabric_switch("leaf0")->workers[0].paths->leaves.leaves;
    for (unsigned us = 0; us < 1000; us++) {
        tick_t used_at = leaf->used_at;

        fabric_run(US);
        reviews += leaf->used_at != used_at;
    }
    assert_in_range(reviews, 380 / 16, 380 / 4);
    end_whole();
    assert_true(worst_slowdown() < 1.02);
}

static uint64_t reserved_mbps(const char *name, const char *port)
{
    const struct sw *sw = fabric_switch(name);

    return sw->reservations->link_mbps[SIDE_EGRESS][fabric_port(sw, port)];
}

static void a_reservation_is_a_share_of_both_hosts_links_and_ends_with_its_traffic(void **state)
{
    static const struct {
        const char *traffic;
        uint64_t mbps; /* from leaf0 */
    } cases[] = {
        {FLOW(0, 4, "3MB", "0") "qps = 4\n", 100000},
        {FLOW(0, 4, "3MB", "0") "message = 8KB\n", 100000},
        {FLOW(0, 4, "3MB", "0") FLOW(1, 5, "3MB", "0"), 200000},
        {FLOW(0, 4, "3MB", "0") FLOW(8, 4, "3MB", "0"), 50000},
        {FLOW(0, 4, "200KB", "90us"), 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        fabric_open("%s%s%s[dcqcn]\nenabled = no\n", LEAVES(3, 2), cases[i].traffic,
                    FLOW(2, 3, "1KB", "2ms"));
        fabric_run(100 * US);
        assert_int_equal(reserved_mbps("leaf0", "spine0") + reserved_mbps("leaf0", "spine1"),
                         cases[i].mbps);
        end_whole();
        for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++)
            assert_null(reservation_after(fabric_nth_switch(n)->reservations, NULL));
    }
}

static uint64_t idle_mbps(const char *name, enum link_side side)
{
    const struct sw *sw = fabric_switch(name);

    return sw->reservations->idle_mbps[side][fabric_port(sw, "spine0")] +
           sw->reservations->idle_mbps[side][fabric_port(sw, "spine1")];
}

static void both_ends_remember_a_silent_reservation_until_its_qps_age(void **state)
{
    fabric_open(LEAVES(2, 2) "[qps]\nageing = 1ms\n" FLOW(0, 4, "1MB", "0")
                    FLOW(1, 5, "3MB", "2ms"));
    for (unsigned i = 0; i < 2; i++) {
        fabric_run(i ? 1700 * US : 500 * US);
        assert_int_equal(idle_mbps("leaf0", SIDE_EGRESS), i ? 0 : 100000);
        assert_int_equal(idle_mbps("leaf1", SIDE_INGRESS), i ? 0 : 100000);
    }
    end_whole();
}

static void a_host_that_is_faster_than_its_uplinks_has_its_qps_spread(void **state)
{
    fabric_open(
        LEAVES(2, 4) "speed = 400G\nuplink_speed = 100G\n" FLOW(0, 4, "40MB", "0") "qps = 4\n");
    end_whole();
    assert_true(fabric.results.end < 900 * US); /* 819 us on the wire */
}

static void three_tiers_carry_a_permutation_with_no_mark(void **state)
{
    for (unsigned seed = 1; seed <= 4; seed++) {
        fabric_open(FAT_TREE "cables = %u\n[run]\nseed = %u\n[switch]\ncores = %s\n" PERMUTATION
                             "bytes = 10MB\n",
                    1 + seed / 3, seed, seed % 2 ? "0" : "0-2");
        end_whole();
        assert_int_equal(fabric.results.totals.marks, 0);
        assert_true(worst_slowdown() < 1.25);
    }
}

static void set_ttl(uint8_t *ip, uint8_t ttl)
{
    ip[IPV4_TTL] = ttl;
    ipv4_set_checksum(ip);
}

/* A core passes on a leaf's request untouched, so a spine's is made to look like one for that hop.
 */
static void hide_requests_from_cores(struct rte_mbuf *frame, const struct oam_msg *oam,
                                     const struct flow_hdr *flow_hdr)
{
    const uint8_t hidden = 0x80;
    uint8_t *data = frame_data(frame);

    if (oam->kind != OAM_RESERVATION || oam->echo ||
        !(oam->for_core || data[AT_MORE_FLAGS] & hidden))
        return;
    data[AT_MORE_FLAGS] ^= FOR_CORE | hidden;
    set_ttl(data + ETH_BYTES, OAM_MOST_HOPS);
}

static void the_spine_behind_a_foreign_core_grants_in_its_place(void **state)
{
    fabric_open(FAT_TREE PERMUTATION "bytes = 10MB\n[core priority 3]\necn = no\n");
    fabric.on_signal = hide_requests_from_cores;
    end_whole();
    assert_int_equal(fabric_switch("core0")->reservations->touched, 0);
    assert_true(worst_slowdown() < 1.25);
}

static unsigned short_requests;

static void shorten_requests(struct rte_mbuf *frame, const struct oam_msg *oam,
                             const struct flow_hdr *flow_hdr)
{
    uint8_t *data = frame_data(frame);

    data[AT_MORE_FLAGS] = 0;
    if (oam->kind != OAM_RESERVATION || oam->echo)
        return;
    store_be16(data + ETH_BYTES + IPV4_LENGTH, IPV4_BYTES + UDP_BYTES + SHORT_REQUEST_BYTES);
    store_be16(data + AT_BODY - UDP_BYTES + UDP_LENGTH, UDP_BYTES + SHORT_REQUEST_BYTES);
    set_ttl(data + ETH_BYTES, data[ETH_BYTES + IPV4_TTL]);
    short_requests++;
}

static void requests_and_echoes_of_the_first_release_still_share_out_the_links(void **state)
{
    fabric_open(LEAVES(4, 4) PERMUTATION "bytes = 20MB\n");
    fabric.on_signal = shorten_requests;
    end_whole();
    assert_true(short_requests && worst_slowdown() < 1.12);
}

static tick_t time_of_first_mark(const char *scenario, const char *settings)
{
    const struct sw *leaf;

    fabric_open("%s%s", scenario, settings);
    leaf = fabric_switch("leaf0");
    while (!port_stats_read(leaf, fabric_port(leaf, "host0")).out.queues[3].marked)
        fabric_run(US / 10);
    return lab_now(fabric.lab);
}

static void an_incast_is_marked_as_soon_as_without_reservations(void **state)
{
#define INCAST(senders, bytes)                                                                     \
    "[traffic in]\npattern = incast\nreceiver = 0\nstart = 100us\nsenders = " senders              \
    "\nbytes = " bytes "\n"
    static const char *const cases[] = {
        LEAVES(4, 4) INCAST("4, 8", "1MB"),
        LEAVES(4, 4) INCAST("4-15", "1MB"),
        LEAVES(4, 4) INCAST("5, 9, 13", "1MB") FLOW(4, 0, "10MB", "0"),
        LEAVES(4, 4) INCAST("5, 9, 13", "200KB") FLOW(4, 0, "10MB", "0"),
        LEAVES(4, 4) INCAST("1", "1MB") FLOW(4, 0, "10MB", "0"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *const step = "[priority 3]\necn_min = 100KB\necn_max = 101KB\n";
        char without[200];

        snprintf(without, sizeof(without), "%s%s", step, NO_BOOKING);
        assert_in_range(time_of_first_mark(cases[i], step), 100 * US,
                        time_of_first_mark(cases[i], without) + US);
    }
}

static void uplinks_that_are_too_few_are_marked_and_shared_evenly(void **state)
{
    fabric_open(LEAVES(
        2, 2) "[traffic]\npattern = permutation\nsenders = 0-3\nreceivers = 4-7\nbytes = 50MB\n");
    fabric_run(5 * MS);
    assert_int_equal(reserved_mbps("leaf0", "spine0"), reserved_mbps("leaf0", "spine1"));
    end_whole();
    assert_true(fabric.results.totals.marks > 100);
    assert_true(worst_slowdown() < 2.3);
    assert_true(fabric.results.totals.pauses < 10);
}

/* One spine is drained, so the two must share the other's downlink. */
static void a_qp_with_no_reservation_keeps_its_share_of_a_link(void **state)
{
    double slowdowns[2] = {0};

    for (unsigned run = 0; run < 8; run++) {
        const unsigned books = run % 2, seed = 1 + run / 2;

        fabric_open(
            "%s%s%s%s[run]\nseed = %u\n[leaf1 paths]\npolicy = ecmp\n[leaf2 port spine1]\ndrain = "
            "yes\n[leaf1 port spine1]\ndrain = yes\n",
            LEAVES(3, 2), FLOW(0, 8, "100MB", "0"), FLOW(4, 9, "20MB", "200us"),
            books ? "" : NO_BOOKING, seed);
        end_whole();
        slowdowns[books] += worst_slowdown();
    }
    assert_true(slowdowns[1] < 1.1 * slowdowns[0]);
}

static void thousands_of_qps_cost_fewer_signals_than_they_send_frames(void **state)
{
    fabric_open(LEAVES(3, 2) "uplink_speed = 50G\n[policy proactive]\nbook = 64KB\n"
                             "[traffic]\npattern = permutation\nsenders = 0, 4\nreceivers = 8, "
                             "9\nbytes = 140MB\nqps = 2100\n");
    end_whole();
    assert_in_range(fabric_counters().oam_sent, 1, fabric.results.totals.data_frames);
}

static void a_full_table_leaves_the_other_qps_to_the_policy(void **state)
{
    fabric_open("[fabric]\nshape = leaf-spine\nleaves = 2\nhosts_per_leaf = 36\nspeed = "
                "10G\nuplink_speed = 5G\n"
                "[policy proactive]\nbook = 64KB\n[nic]\nack_timeout = 10s\n[traffic]\npattern = "
                "permutation\nsenders = 0-35\n"
                "receivers = 36-71\nbytes = 4200KB\nqps = 64\n");
    end_whole();
    assert_int_equal(fabric_switch("leaf0")->reservations->touched, MAX_RESERVATIONS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FABRIC_TEST(long_messages_that_can_each_have_a_path_get_one),
        FABRIC_TEST(most_reviews_of_a_qp_on_its_reserved_path_are_skipped),
        FABRIC_TEST(a_long_message_that_is_alone_does_not_wait),
        FABRIC_TEST(a_reservation_is_a_share_of_both_hosts_links_and_ends_with_its_traffic),
        FABRIC_TEST(both_ends_remember_a_silent_reservation_until_its_qps_age),
        FABRIC_TEST(a_host_that_is_faster_than_its_uplinks_has_its_qps_spread),
        FABRIC_TEST(three_tiers_carry_a_permutation_with_no_mark),
        FABRIC_TEST(the_spine_behind_a_foreign_core_grants_in_its_place),
        FABRIC_TEST(requests_and_echoes_of_the_first_release_still_share_out_the_links),
        FABRIC_TEST(an_incast_is_marked_as_soon_as_without_reservations),
        FABRIC_TEST(uplinks_that_are_too_few_are_marked_and_shared_evenly),
        FABRIC_TEST(a_qp_with_no_reservation_keeps_its_share_of_a_link),
        FABRIC_TEST(thousands_of_qps_cost_fewer_signals_than_they_send_frames),
        FABRIC_TEST(a_full_table_leaves_the_other_qps_to_the_policy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
