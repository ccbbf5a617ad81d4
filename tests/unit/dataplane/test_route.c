/* Routing, and each QP's path. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/rig/rig.h"

#define FAR_HOST 99
#define QPS 1000

static void assert_dropped(struct frame_spec spec, enum drop_reason reason)
{
    rig_clear();
    rig_inject_frame(spec);
    assert_int_equal(rig_drops(reason), 1);
    assert_int_equal(frame_stats_read(rig.sw).sent, 0);
}

static void routed_frames_get_new_macs_and_one_less_ttl(void **state)
{
    rig_routed(3, "[routes]\n0.0.0.0/0 = 10.0.2.2\n::/0 = fd00:2::2");
    for (unsigned round = 0; round < 8; round++) {
        unsigned port = round & 1 ? 2 : 1;
        const uint8_t macs[12] = {2, 0, 0, 0, (uint8_t)port, 2, 2, 0, 0, 0, (uint8_t)port, 1};
        bool ipv6 = round & 2;

        rig_inject_frame((struct frame_spec){.to = round & 1 ? FAR_HOST : 1,
                                             .ipv6 = ipv6,
                                             .ttl = 2,
                                             .udp_port = round & 4 ? 53 : 0});
        assert_int_equal(rig.peers[port].record_count, round / 2 + 1);
        assert_memory_equal(rig.peers[port].last, macs, 12);
        assert_int_equal(rig.peers[port].last[ipv6 ? 21 : 22], 1);
    }
}

/* The identification runs through all values, and so the checksum does. The rig checks each. */
static void every_checksum_survives_routing_and_marking(void **state)
{
    rig_routed(2, "[priority 3]\necn_min = 0\necn_max = 0\n[port p1]\nspeed = unlimited");
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 60, 0);

    for (unsigned burst = 0; burst < 65536 / BURST; burst++)
        rig_inject_burst(flow, BURST);
    assert_int_equal(flow->marked, 65536 - 65536 / BURST);
}

static void a_link_local_next_hop_is_on_the_port_that_it_names(void **state)
{
    rig_routed(3, "[routes]\n10.0.50.0/24 = fe80::2%%p1\n10.0.51.0/24 = fe80::2%%p2\n[neighbors]\n"
                  "fe80::2%%p1 = 02:00:00:00:01:02\nfe80::2%%p2 = 02:00:00:00:02:02");
    for (unsigned port = 1; port < 3; port++) {
        rig_inject_frame((struct frame_spec){.to = 49 + port});
        assert_int_equal(rig.peers[port].record_count, 1);
        assert_int_equal(rig.peers[port].last[4], port);
    }
}

static void each_dead_end_has_its_reason(void **state)
{
    uint8_t frame[100];

    rig_routed(4, "[routes]\n10.0.50.0/24 = drop\n10.0.51.0/24 = 10.0.1.77\n"
                  "[port p2]\nmtu = 1500\n[neighbors]\n10.0.3.2 =");
    assert_dropped((struct frame_spec){.to = FAR_HOST}, DROP_NO_ROUTE);
    assert_dropped((struct frame_spec){.to = FAR_HOST, .ipv6 = true}, DROP_NO_ROUTE);
    assert_dropped((struct frame_spec){.to = 50}, DROP_DISCARD_ROUTE);
    assert_dropped((struct frame_spec){.to = 51}, DROP_NO_NEIGHBOR);
    assert_dropped((struct frame_spec){.to = 3}, DROP_NO_NEIGHBOR);
    assert_dropped((struct frame_spec){.to = 1, .ttl = 1}, DROP_TTL);
    assert_dropped((struct frame_spec){.to = 1, .ttl = 1, .ipv6 = true}, DROP_TTL);
    assert_dropped((struct frame_spec){.to = 2, .length = 1515}, DROP_MTU);
    assert_dropped((struct frame_spec){.from = 2, .length = 1515}, DROP_TOO_LONG);
    assert_dropped((struct frame_spec){.to = 1, .bridged = true}, DROP_OTHER_MAC);
    assert_dropped((struct frame_spec){.to = 1, .tagged = true, .tag = 7}, DROP_VLAN);
    rig_set("port p1 enabled=no");
    assert_dropped((struct frame_spec){.to = 1}, DROP_LINK_DOWN);
    assert_dropped((struct frame_spec){.from = 1}, DROP_LINK_DOWN);
    rig_inject_frame((struct frame_spec){.to = 2, .length = 1514});
    assert_int_equal(rig.peers[2].record_count, 1);

    build_frame(frame, &(struct frame_spec){.to = 2, .length = 100});
    frame[33] = 1;
    rig_inject_raw(0, frame, 100);
    assert_int_equal(rig_drops(DROP_CHECKSUM), 1);
    seal_ipv4(frame + 14);
    rig_inject_raw(0, frame, 100); /* the switch's own address */
    rig_set("routes 0.0.0.0/0=10.0.2.2");
    frame[30] = 239;
    seal_ipv4(frame + 14);
    rig_inject_raw(0, frame, 100);
    assert_int_equal(frame_stats_read(rig.sw).consumed, 2);
}

static void a_longer_route_wins_over_a_connected_neighbour(void **state)
{
    rig_routed(3, "[routes]\n10.0.1.0/25 = 10.0.2.2\n10.0.0.0/8 = 10.0.1.2");
    rig_inject_frame((struct frame_spec){.to = 1});
    assert_int_equal(rig.peers[2].record_count, 1);
    rig_inject_frame((struct frame_spec){.to = FAR_HOST});
    assert_int_equal(rig.peers[1].record_count, 1);
}

/* Addresses from a few bit patterns, so that prefixes nest, touch, and reach both ends. */
static struct ip_address random_address(struct random *random, uint8_t version)
{
    static const uint8_t bytes[] = {0x00, 0x00, 0xff, 0xff, 0x80, 0x7f, 0x01};
    struct ip_address address = {.version = version};

    for (unsigned i = 0; i < (version == 4 ? 4U : 16U); i++)
        address.bytes[i] =
            bytes[random_below(random, i < 2 || i % 4 == 3 ? 7 : 1) + (i % 4 == 2) * 2];
    return address;
}

static void lookups_agree_with_a_search_of_every_route(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct random random = {seed};
        struct route_config routes[150] = {0};
        const struct config config = {.routes = routes, .route_count = seed % 4 * 50};
        uint8_t version = seed & 4 ? 6 : 4;
        struct error error;
        struct fib *fib = NULL;

        for (size_t i = 0; i < config.route_count; i++)
            routes[i].prefix =
                (struct ip_prefix){random_address(&random, version),
                                   (uint8_t)random_below(&random, version == 4 ? 33 : 129)};
        assert_int_equal(fib_build(&config, NULL, NULL, &fib, &error), 0);
        for (unsigned n = 0; n < 1000; n++) {
            struct ip_address address = random_address(&random, version);
            const struct route *best = NULL;

            for (const struct route *each = fib->routes; each < fib->routes + fib->route_count;
                 each++)
                if (prefix_contains(&each->prefix, &address) &&
                    (!best || each->prefix.length > best->prefix.length))
                    best = each;
            assert_ptr_equal(fib_lookup(fib, version, address.bytes), best);
        }
        fib_free(fib);
    }
}

static void set_next_hops(const char *hosts)
{
    char list[256] = "";

    for (const char *host = hosts; *host; host++)
        snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s10.0.%c.2", *list ? "," : "",
                 *host);
    rig_set("routes 10.0.%d.0/24=%s", FAR_HOST, list);
}

/* The port by which each of QPS consecutive QPs, with one UDP source port, leaves. */
static void trace(uint8_t ports[QPS])
{
    for (unsigned qp = 0; qp < QPS; qp++) {
        size_t before[RIG_PORTS];

        for (unsigned port = 0; port < RIG_PORTS; port++)
            before[port] = rig.peers[port].record_count;
        rig_inject_frame((struct frame_spec){.to = FAR_HOST, .qp = 0x100 + qp});
        ports[qp] = 0;
        for (uint8_t port = 0; port < RIG_PORTS; port++)
            if (rig.peers[port].record_count > before[port])
                ports[qp] = port;
    }
}

static void two_tiers_split_qps_independently(void **state)
{
    for (unsigned width = 2; width <= 4; width += 2) {
        uint8_t tiers[2][QPS], again[QPS];
        unsigned shares[5][5] = {0};

        for (unsigned tier = 0; tier < 2; tier++) {
            rig_routed(5, "[switch]\nname = tier%u\n[paths]\npolicy = ecmp\n[qps]\nageing = 1ms",
                       tier);
            set_next_hops(width == 2 ? "12" : "1234");
            trace(tiers[tier]);
            trace(again); /* they have aged out by now, so this is the hash again */
            assert_memory_equal(tiers[tier], again, QPS);
        }
        for (unsigned qp = 0; qp < QPS; qp++)
            shares[tiers[0][qp]][tiers[1][qp]]++;
        for (unsigned path = 0; path < width * width; path++)
            assert_near(shares[1 + path / width][1 + path % width], (double)QPS / width / width,
                        width == 2 ? 15 : 35);
    }
}

/* With room for every QP, and with room for a tenth of them. */
static void qps_stay_on_surviving_next_hops(void **state)
{
    for (unsigned capacity = QPS; capacity >= QPS / 10; capacity /= 10) {
        uint8_t first[QPS], second[QPS], third[QPS];
        unsigned moved = 0;

        rig_routed(6, "[qps]\ncapacity = %u", capacity);
        set_next_hops("123");
        trace(first);
        set_next_hops("54321");
        trace(second);
        assert_memory_equal(first, second, QPS);

        set_next_hops("1345");
        rig_link(3, false);
        trace(second);
        for (unsigned qp = 0; qp < QPS; qp++) {
            assert_true(first[qp] == 1 ? second[qp] == 1 : second[qp] == 1 || second[qp] > 3);
            moved += qp < capacity && first[qp] != 1;
        }
        assert_int_equal(sw_worker(rig.sw, 0)->counters.forced_moves, moved);

        rig_link(3, true);
        set_next_hops("12345");
        trace(third);
        assert_memory_equal(second, third, QPS);
        assert_int_equal(rig_all_drops(), 0);
    }
}

static void a_qp_that_finds_room_later_keeps_its_hashed_path(void **state)
{
    uint8_t first[QPS], second[QPS];

    rig_routed(5, "[qps]\ncapacity = %u\nageing = 100ms", QPS);
    for (unsigned qp = 0; qp < QPS; qp++)
        rig_inject_frame((struct frame_spec){.to = 1, .qp = qp});
    set_next_hops("12");
    rig_run(60 * MS);
    trace(first);
    assert_int_equal(sw_worker(rig.sw, 0)->counters.untracked_frames, QPS);
    set_next_hops("1234");
    rig_run(70 * MS);
    trace(second);
    assert_int_equal(sw_worker(rig.sw, 0)->counters.qps_created, 2 * QPS);
    assert_memory_equal(first, second, QPS);

    /* Once nothing can be in flight, the new members are used. */
    rig_run(300 * MS);
    trace(second);
    assert_non_null(memchr(second, 4, QPS));
}

static void a_silent_qp_keeps_its_path_while_its_frames_are_queued(void **state)
{
    rig_routed(5, "[qps]\nageing = 10ms\n[port p1]\nblocked = yes");
    set_next_hops("1");
    for (unsigned n = 0; n < 20; n++)
        rig_inject(rig_simple_flow(0, FAR_HOST, LOSSLESS_DSCP, 100, 0), 1);
    set_next_hops("1234");
    rig_run(100 * MS);
    for (unsigned n = 0; n < 20; n++)
        rig_inject_burst(&rig.flows[n], 2);
    assert_int_equal(frame_stats_read(rig.sw).queued, 60);

    rig_drain();
    rig_run(30 * MS);
    assert_int_equal(sw_worker(rig.sw, 0)->qps.live, 0);
}

static void with_every_next_hop_down_frames_are_counted_as_such(void **state)
{
    rig_routed(3, " ");
    set_next_hops("12");
    rig_link(1, false);
    rig_link(2, false);
    assert_dropped((struct frame_spec){.to = FAR_HOST}, DROP_LINK_DOWN);
    rig_link(2, true);
    rig_inject_burst(rig_simple_flow(0, FAR_HOST, 0, 100, 0), BURST);
    rig_drain();
    assert_int_equal(rig.peers[2].record_count, BURST);
}

/* Sends 8 flows of UDP between one pair of hosts, and returns a bit for each port that they took.
 */
static unsigned ports_taken_after(tick_t silence, bool ipv6)
{
    const uint64_t before[2] = {rig.peers[1].record_count, rig.peers[2].record_count};

    rig_run(silence);
    for (unsigned n = 0; n < 8; n++)
        rig_inject_frame((struct frame_spec){.to = FAR_HOST, .ipv6 = ipv6, .udp_port = 53 + n});
    return (rig.peers[1].record_count > before[0]) << 1 | (rig.peers[2].record_count > before[1])
                                                              << 2;
}

static void other_traffic_follows_a_pin_only_after_a_silence(void **state)
{
    for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
        const char *pair = ipv6 ? "fd00::2-fd00:63::2" : "10.0.0.2-10.0.99.2";

        rig_routed(3, "[routes]\n0.0.0.0/0 = 10.0.1.2, 10.0.2.2\n::/0 = fd00:1::2, fd00:2::2");
        assert_int_equal(ports_taken_after(0, ipv6), 6);
        for (unsigned port = 1, was = 6; port <= 3; was = 1U << port++) {
            rig_set(port < 3 ? "pins %s=p%u" : "pins %s=", pair, port);
            assert_int_equal(ports_taken_after(10 * TICKS_PER_US, ipv6), was);
            assert_int_equal(ports_taken_after(10 * TICKS_PER_MS, ipv6), port < 3 ? 1U << port : 6);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(routed_frames_get_new_macs_and_one_less_ttl),
        RIG_TEST(every_checksum_survives_routing_and_marking),
        RIG_TEST(a_link_local_next_hop_is_on_the_port_that_it_names),
        RIG_TEST(each_dead_end_has_its_reason),
        RIG_TEST(a_longer_route_wins_over_a_connected_neighbour),
        RIG_TEST(lookups_agree_with_a_search_of_every_route),
        RIG_TEST(two_tiers_split_qps_independently),
        RIG_TEST(qps_stay_on_surviving_next_hops),
        RIG_TEST(a_qp_that_finds_room_later_keeps_its_hashed_path),
        RIG_TEST(a_silent_qp_keeps_its_path_while_its_frames_are_queued),
        RIG_TEST(other_traffic_follows_a_pin_only_after_a_silence),
        RIG_TEST(with_every_next_hop_down_frames_are_counted_as_such),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
