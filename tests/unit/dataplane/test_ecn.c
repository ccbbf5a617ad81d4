/* ECN and WRED. Where a test follows one of SONiC's, it is named. */
#include <errno.h>

#include "tests/rig/rig.h"

/* Queues frames of 1000 bytes behind a block, releases them, and returns their records. */
static const struct record *queue_and_release(struct flow *flow, unsigned count)
{
    size_t before = rig.peers[1].record_count;

    rig_set("port p1 blocked=yes");
    rig_inject(flow, count);
    rig_drain();
    assert_int_equal(rig.peers[1].record_count - before, count);
    return rig.peers[1].records + before;
}

static struct flow *lossless_flow(void)
{
    return rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, 0);
}

/* DscpEcn. The rig checks the IPv4 checksum, and that nothing else changed. */
static void only_capable_frames_are_marked_and_each_is_counted(void **state)
{
    for (unsigned round = 0; round < 8; round++) {
        rig_routed(2, "[priority 3]\necn_min = 0\necn_max = 0");
        struct flow *flow = lossless_flow();
        unsigned ecn = round % 4;

        flow->frame.ecn = ecn;
        flow->frame.ipv6 = round / 4;
        queue_and_release(flow, 50);
        assert_int_equal(flow->marked, ecn == ECT0 || ecn == ECT1 ? 49 : 0);
        assert_int_equal(rig_queue(1, 3).marked, flow->marked);
    }
    rig_set("priority 3 ecn=no");
    assert_false(queue_and_release(lossless_flow(), 50)[0].marked);
}

/* dequeue ECN. */
static void the_first_frame_out_is_marked_and_the_last_is_not(void **state)
{
    rig_routed(2, "[priority 3]\necn_min = 50000\necn_max = 51000\necn_probability = 100%%");
    rig_pause(1, 1 << 3, 0xffff);
    rig_inject(rig_simple_flow(0, 1, LOSSLESS_DSCP, 1024, 0), 101);
    rig_drain();
    assert_int_equal(rig.peers[1].record_count, 101);
    assert_true(rig.peers[1].records[0].marked);
    assert_false(rig.peers[1].records[100].marked);
}

/* The second time, frames leave in bursts, and each must still be judged on its own queue. */
static void the_marked_set_is_exact_and_moves_with_the_threshold(void **state)
{
    for (unsigned round = 0; round < 2; round++) {
        rig_routed(2, "[port p1]\nspeed = %s", round ? "unlimited" : "10G");
        for (unsigned threshold = 10; threshold < 100; threshold += 37) {
            rig_set("priority 3 ecn_min=%uKB ecn_max=%uKB", threshold, threshold);

            const struct record *records = queue_and_release(lossless_flow(), 100);
            for (unsigned n = 0; n < 100; n++)
                assert_int_equal(records[n].marked, 99 - n > threshold);
        }
    }
}

/* RED accuracy. */
static void the_marking_rate_follows_the_ramp(void **state)
{
    unsigned marks[10] = {0};

    rig_routed(
        2, "[priority 3]\nalpha = 1\necn_min = 500000\necn_max = 900000\necn_probability = 5%%");
    struct flow *flow = lossless_flow();
    for (unsigned round = 0; round < 150; round++) {
        const struct record *records = queue_and_release(flow, 910);

        for (unsigned n = 0; n < 909; n++)
            marks[(908 - n) / 100] += records[n].marked; /* by hundreds of KB left behind */
    }
    for (unsigned band = 0; band < 5; band++)
        assert_int_equal(marks[band], 0);
    for (unsigned band = 5; band < 9; band++)
        assert_near(marks[band], 150 * 100 * 0.05 * (band - 4.5) / 4, band == 5 ? 30 : 15);
    assert_int_equal(marks[9], 150 * 9);
}

static void a_refused_frame_is_not_drawn_for_again(void **state)
{
    rig_routed(2, "[port p1]\nspeed=unlimited\nblocked=yes\n[priority "
                  "3]\necn_min=0\necn_max=500KB\necn_probability=20%%");
    struct flow *flow = lossless_flow();

    rig_inject(flow, 500);
    rig.peers[1].accepts = 0;
    rig_set("port p1 blocked=no");
    for (unsigned n = 0; n < 500; n++) {
        rig.peers[1].accepts = 1;
        rig_run(10 * US);
    }
    assert_near(flow->marked, 50, 35);
    assert_int_equal(rig_queue(1, 3).marked, flow->marked);
}

/* ECN after a port flap. */
static void marking_survives_a_flap(void **state)
{
    rig_routed(2, "[priority 3]\necn_min = 20KB\necn_max = 20KB");
    struct flow *flow = lossless_flow();

    queue_and_release(flow, 31);
    rig_link(1, false);
    rig_link(1, true);
    queue_and_release(flow, 31);
    assert_int_equal(flow->marked, 20);
}

static void watermarks_move_together_under_load(void **state)
{
    struct error error;

    rig_routed(3, "[buffer]\nsize = 8MiB\n[priority 3]\nalpha = 1/3\necn_min = 1MB\necn_max = 2MB");
    rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, ENDLESS);
    rig_simple_flow(2, 1, LOSSLESS_DSCP, 4000, ENDLESS);
    rig_run(5 * MS);
    assert_in_range(rig.sw->ports[1].queues[3].bytes, 2100000, 3400000);

    for (unsigned round = 0; round < 4; round++) {
        rig_set("priority 3 %s",
                round % 2 ? "ecn_min=1MB ecn_max=2MB" : "ecn_min=3.5MB ecn_max=4MB");
        assert_int_equal(rig_try_set("priority 3 ecn_min=5MB ecn_probability=1%", &error), -EINVAL);
        rig_clear();
        rig_run(MS);
        assert_int_equal(rig_queue(1, 3).marked, round % 2 ? rig_queue(1, 3).frames : 0);
    }
    assert_int_equal(rig_all_drops(), 0);
}

static void wred_drops_what_cannot_be_marked(void **state)
{
    rig_routed(2, "[port p1]\nblocked=yes\n[priority 1]\nwred=yes\nwred_min=50KB\nwred_max=150KB\n"
                  "wred_probability=50%%");
    struct flow *flow = rig_simple_flow(0, 1, LOSSY_DSCP, 1000, 0);

    flow->frame.ecn = NOT_ECT;
    rig_inject(flow, 51);
    assert_int_equal(rig_all_drops(), 0);
    rig_inject(flow, 100);
    assert_in_range(rig_drops(DROP_WRED), 10, 35);
    rig_inject(flow, 349);
    assert_int_equal(rig_drops(DROP_WRED), 500 - 151);

    flow->frame.ecn = ECT0;
    rig_inject(flow, 10);
    assert_int_equal(rig_all_drops(), 500 - 151);
    rig_set("priority 1 ecn=no");
    rig_inject(flow, 10);
    assert_int_equal(rig_all_drops(), 510 - 151);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_capable_frames_are_marked_and_each_is_counted),
        RIG_TEST(the_first_frame_out_is_marked_and_the_last_is_not),
        RIG_TEST(the_marked_set_is_exact_and_moves_with_the_threshold),
        RIG_TEST(the_marking_rate_follows_the_ramp),
        RIG_TEST(a_refused_frame_is_not_drawn_for_again),
        RIG_TEST(marking_survives_a_flap),
        RIG_TEST(watermarks_move_together_under_load),
        RIG_TEST(wred_drops_what_cannot_be_marked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
