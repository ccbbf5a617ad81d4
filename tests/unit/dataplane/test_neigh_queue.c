/* Frames that wait for a neighbour. The rig checks their order and the books. */
#include <stdlib.h>

#include "dataplane/cpu/punt.h"
#include "tests/rig/rig.h"
#include "tests/rig/seeds.h"

#define NO_HOST_1 "[neighbors]\n10.0.1.2 =\nfd00:1::2 =\n"
#define FAR_HOST 99
#define HOST(n) (1U << (n))

struct letters {
    unsigned of[PUNT_CLASSES];
    struct path asked;
};

static void count_letter(void *argument, const struct msg *msg)
{
    struct letters *letters = argument;

    letters->of[msg->kind]++;
    if (msg->kind == PUNT_RESOLVE)
        memcpy(&letters->asked, msg->bytes, sizeof(letters->asked));
}

static struct letters collect(void)
{
    struct letters letters = {0};

    while (punt_collect(rig.sw, count_letter, &letters))
        ;
    return letters;
}

static uint64_t held(void)
{
    uint64_t frames = 0;

    for (unsigned worker = 0; worker < rig.sw->worker_count; worker++)
        frames += rig.sw->workers[worker].neigh_queues->frames;
    return frames;
}

/* To host N of 172.16.0.0/16. */
static void send_to_stranger(unsigned n, unsigned dscp)
{
    uint8_t frame[100];

    build_frame(frame, &(struct frame_spec){.length = sizeof(frame), .dscp = dscp});
    memcpy(frame + 30, (uint8_t[]){172, 16, (uint8_t)(1 + n / 256), (uint8_t)n}, 4);
    seal_ipv4(frame + 14);
    rig_inject_raw(0, frame, sizeof(frame));
}

static void frames_are_charged_while_they_wait_and_then_leave(void **state)
{
    for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
        rig_with_slow_path(2, NO_HOST_1);
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, 0);

        flow->frame.ipv6 = ipv6;
        rig_inject(flow, 20);
        rig_run(100 * MS);
        assert_int_equal(held(), 20);
        assert_int_equal(rig_cells(0, 3).reserved + rig_cells(0, 3).shared, 20 * 4);

        struct letters letters = collect();
        assert_int_equal(letters.of[PUNT_RESOLVE], 1);
        assert_int_equal(letters.asked.interface, 1);
        assert_string_equal(ip_text(&letters.asked.gateway).text, ipv6 ? "fd00:1::2" : "10.0.1.2");

        rig_learn(HOST(1));
        rig_drain();
        assert_int_equal(flow->delivered, 20);
        assert_memory_equal(rig.peers[1].last, "\2\0\0\0\1\2\2\0\0\0\1\1", 12);
    }
}

static void a_lossless_sender_is_paused_and_others_flow(void **state)
{
    rig_with_slow_path(4, NO_HOST_1 "[buffer]\nsize = 2MiB");
    struct flow *waiting = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, 5000);
    struct flow *other = rig_simple_flow(2, 3, LOSSLESS_DSCP, 1000, 5000);

    rig_run(600 * MS);
    assert_true(rig_is_pausing(0, 3));
    assert_in_range(held(), 100, 2048);
    assert_int_equal(other->delivered, 5000);
    assert_int_equal(collect().of[PUNT_RESOLVE], 3);

    rig_learn(HOST(1));
    rig_run(10 * MS);
    assert_int_equal(waiting->delivered, 5000);
    assert_int_equal(rig_all_drops(), 0);
}

static void a_dead_host_pauses_its_senders_once(void **state)
{
    rig_with_slow_path(2, NO_HOST_1 "[buffer]\nsize = 2MiB\n[switch]\nneighbor_wait = 50ms");
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, 5000);

    rig_run(49 * MS);
    assert_int_equal(rig_all_drops(), 0);
    rig_run(10 * MS);
    assert_int_equal(rig_drops(DROP_NO_NEIGHBOR), 5000);
    assert_int_equal(held(), 0);
    assert_false(rig_is_pausing(0, 3));
    assert_true(collect().of[PUNT_ERROR] > 0);

    rig_run(1900 * MS);
    rig_inject(flow, 1);
    assert_int_equal(rig_drops(DROP_NO_NEIGHBOR), 5001);
    assert_int_equal(collect().of[PUNT_RESOLVE], 1);

    rig_run(2001 * MS);
    rig_inject(flow, 1);
    assert_int_equal(held(), 1);
}

static void a_host_that_was_given_up_is_served_when_it_answers(void **state)
{
    rig_with_slow_path(2, NO_HOST_1);
    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 100, 1);

    rig_run(1001 * MS);
    assert_int_equal(rig_drops(DROP_NO_NEIGHBOR), 1);
    rig_learn(HOST(1));
    rig_inject(flow, 1);
    assert_int_equal(flow->delivered, 1);
    rig_learn(0);
    rig_inject(flow, 1);
    assert_int_equal(held(), 1);
}

static void lossy_frames_are_bounded_for_each_host_and_in_all(void **state)
{
    rig_with_slow_path(2, "[port p1]\naddress = 172.16.0.1/16\n[buffer]\nsize = 8MiB");
    for (unsigned host = 0; host < 10; host++) {
        for (unsigned n = 0; n < 200; n++)
            send_to_stranger(host, LOSSY_DSCP);
        assert_int_equal(held(), min_u64((host + 1) * 128, 1024));
    }
    assert_int_equal(rig_drops(DROP_HOLD_LIMIT), 2000 - 1024);
    rig_run(1001 * MS);
    assert_int_equal(rig_drops(DROP_NO_NEIGHBOR), 1024);
}

static void a_lossy_scan_leaves_places_for_lossless_frames(void **state)
{
    rig_with_slow_path(2, "[port p1]\naddress = 172.16.0.1/16\n[buffer]\nsize = 32MiB");
    for (unsigned host = 0; host < 3000; host++)
        send_to_stranger(host, LOSSY_DSCP);
    assert_int_equal(held(), 1024);
    for (unsigned host = 3000; host < 5000; host++)
        send_to_stranger(host, LOSSLESS_DSCP);
    assert_int_equal(held(), 2048);
    assert_int_equal(rig_drops(DROP_HOLD_LIMIT), 5000 - 2048);

    rig_run(3001 * MS);
    assert_int_equal(rig_drops(DROP_NO_NEIGHBOR), 2048);
    assert_int_equal(rig.sw->workers[0].neigh_queues->count, 0);
}

static void a_change_ends_the_wait_with_its_own_reason(void **state)
{
    static const struct {
        const char *change;
        enum drop_reason reason;
    } cases[] = {
        {"port p1 enabled=no", DROP_LINK_DOWN},
        {"routes 10.0.99.0/24=", DROP_NO_ROUTE},
        {"routes 10.0.99.0/24=drop", DROP_DISCARD_ROUTE},
        {"routes 10.0.99.0/24=10.0.2.2", DROP_MTU},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        rig_with_slow_path(3, NO_HOST_1 "[routes]\n10.0.99.0/24 = 10.0.1.2\n[port p2]\nmtu = 1500");
        rig_inject(rig_simple_flow(0, FAR_HOST, LOSSLESS_DSCP, 2000, 0), 10);
        assert_string_equal(ip_text(&(struct path[]) { collect().asked } -> gateway).text,
                            "10.0.1.2");
        rig_set("%s", cases[i].change);
        assert_int_equal(rig_drops(cases[i].reason), 10);
        assert_int_equal(rig.live, 0);
    }
}

static void frames_for_an_address_that_becomes_ours_wait_no_more(void **state)
{
    rig_with_slow_path(2, NO_HOST_1);
    rig_inject(rig_simple_flow(0, 1, LOSSLESS_DSCP, 100, 0), 10);
    rig_set("port p1 address=10.0.1.2/24");
    assert_int_equal(held(), 0);
    assert_int_equal(collect().of[PUNT_LOCAL], 10);
}

static void no_frame_waits_while_its_group_has_a_live_member(void **state)
{
    rig_with_slow_path(3, NO_HOST_1 "[routes]\n10.0.99.0/24 = 10.0.1.2, 10.0.2.2");
    struct flow *flow = rig_simple_flow(0, FAR_HOST, LOSSLESS_DSCP, 100, 0);

    rig_inject(flow, 1);
    assert_int_equal(rig.peers[2].record_count, 1);
    rig_link(2, false);
    rig_inject(flow, 1);
    assert_int_equal(held(), 1);
    rig_learn(HOST(1));
    rig_run(US); /* a hello goes first */
    assert_int_equal(rig.peers[1].record_count, 1);
}

/* Neighbours come and go under load, for less than the wait, on workers that lag. */
static void lossless_frames_keep_their_order_and_none_is_lost(void **state)
{
    for (uint64_t seed = 0; seed < seed_count(12); seed++) {
        struct random random = {seed};

        rig_with_slow_path(4,
                           NO_HOST_1 "10.0.2.2 =\nfd00:2::2 =\n[routes]\n10.0.99.0/24 = 10.0.2.2\n"
                                     "fd00:63::/64 = fd00:2::2\n[buffer]\nsize = 4MiB\n"
                                     "[switch]\ncores = 0-%u\nstall = 100us",
                           (unsigned)(seed % 3));
        rig.lag = seed % 2 * 5 * US;
        for (unsigned n = 0; n < 6; n++) {
            static const unsigned hosts[] = {1, 2, FAR_HOST};

            rig_simple_flow(n / 3 * 3, hosts[n % 3], LOSSLESS_DSCP, 200, ENDLESS)->frame.ipv6 =
                random_below(&random, 2);
        }
        for (unsigned step = 0; step < 20; step++) {
            rig_run(random_below(&random, 300 * US));
            rig_learn((unsigned)random_below(&random, 8));
        }
        rig_learn(HOST(1) | HOST(2));
        rig_drain();
        for (unsigned n = 0; n < rig.flow_count; n++)
            if (!rig.flows[n].sent || rig.flows[n].delivered != rig.flows[n].sent)
                fail_msg("seed %u, flow %u", (unsigned)seed, n);
    }
}

static void a_switch_that_stops_frees_what_waits(void **state)
{
    rig_with_slow_path(2, NO_HOST_1);
    rig_inject(rig_simple_flow(0, 1, LOSSLESS_DSCP, 100, 0), 10);
    assert_int_equal(rig.live, 10);
    rig_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(frames_are_charged_while_they_wait_and_then_leave),
        RIG_TEST(a_lossless_sender_is_paused_and_others_flow),
        RIG_TEST(a_dead_host_pauses_its_senders_once),
        RIG_TEST(a_host_that_was_given_up_is_served_when_it_answers),
        RIG_TEST(lossy_frames_are_bounded_for_each_host_and_in_all),
        RIG_TEST(a_lossy_scan_leaves_places_for_lossless_frames),
        RIG_TEST(a_change_ends_the_wait_with_its_own_reason),
        RIG_TEST(frames_for_an_address_that_becomes_ours_wait_no_more),
        RIG_TEST(no_frame_waits_while_its_group_has_a_live_member),
        RIG_TEST(lossless_frames_keep_their_order_and_none_is_lost),
        RIG_TEST(a_switch_that_stops_frees_what_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
