/* Warnings about hosts that are set up wrong. */
#include "control/diag/host_warnings.h"
#include "tests/rig/rig.h"

static struct host_warnings host_warnings;
static unsigned warning_count;

static void count(void *context, const char *text)
{
    warning_count++;
}

static void start(const char *settings)
{
    struct error error;

    host_warnings_release(&host_warnings);
    warning_count = 0;
    rig_routed(3, "[port p1]\nspeed = 20M\n%s", settings);
    assert_int_equal(
        host_warnings_init(&host_warnings, rig.sw, &(struct notifier){count, NULL}, &error), 0);
}

static void watch(void)
{
    for (tick_t end = rig.now + 1500 * MS; rig.now < end;)
        rig_run(host_warnings_poll(&host_warnings, rig.now) - rig.now);
}

static void lossy_or_unmarkable_data_is_told_once_until_cleared(void **state)
{
    start("");
    rig_inject_frame((struct frame_spec){.to = 1, .dscp = LOSSLESS_DSCP, .ecn = ECT0});
    rig_inject_frame((struct frame_spec){.to = 1, .dscp = 48, .opcode = 0x81});
    rig_inject_frame((struct frame_spec){.to = 1, .dscp = 56, .opcode = 0x11});
    rig_inject_frame((struct frame_spec){.to = 1, .qp = 1, .opcode = 0x64});
    rig_inject_frame((struct frame_spec){.to = 1, .udp_port = 53});
    watch();
    assert_int_equal(warning_count, 0);

    rig_inject_frame((struct frame_spec){.to = 1, .dscp = LOSSY_DSCP, .ecn = ECT0, .opcode = 6});
    rig_inject_frame((struct frame_spec){.from = 2, .dscp = 32, .ipv6 = true, .opcode = 0x0d});
    watch();
    assert_int_equal(host_warnings_active(&host_warnings, 0, 1), 1 << HOST_WARNING_LOSSY_ROCE);
    assert_int_equal(host_warnings_active(&host_warnings, 2, 4), 1 << HOST_WARNING_NO_ECT);
    assert_int_equal(warning_count, 2);

    rig_clear();
    assert_int_equal(host_warnings_active(&host_warnings, 0, 1), 0);
    rig_inject_frame((struct frame_spec){.to = 1, .dscp = LOSSY_DSCP, .ecn = ECT0, .opcode = 7});
    watch();
    assert_int_equal(host_warnings_active(&host_warnings, 0, 1), 1 << HOST_WARNING_LOSSY_ROCE);
    assert_int_equal(warning_count, 3);
}

static void data_of_every_transport_is_told_and_nothing_else(void **state)
{
    static const struct {
        unsigned opcode;
        bool is_data;
    } cases[] = {{0x17, true},  {0x24, true},  {0x64, true},  {0x65, true},
                 {0xa4, true},  {0xaa, true},  {0x44, true},  {0x4a, true},
                 {0x12, false}, {0xb1, false}, {0x51, false}, {0x81, false}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        start("");
        rig_inject_frame(
            (struct frame_spec){.to = 1, .dscp = LOSSY_DSCP, .qp = 17, .opcode = cases[i].opcode});
        watch();
        assert_int_equal(host_warnings_active(&host_warnings, 0, 1) >> HOST_WARNING_LOSSY_ROCE & 1,
                         cases[i].is_data);
    }
}

static void marks_with_no_cnp_are_reported(void **state)
{
    for (unsigned answered = 0; answered < 2; answered++) {
        start("");
        rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, ENDLESS);
        rig_run(300 * MS);
        if (answered)
            rig_inject_frame((struct frame_spec){.from = 1, .dscp = 48, .opcode = 0x81});
        watch();
        assert_int_equal(host_warnings_active(&host_warnings, 1, 3),
                         answered ? 0 : 1 << HOST_WARNING_NO_CNPS);
        assert_int_equal(warning_count, !answered); /* a peer that pauses is not blamed */
    }
}

static void a_peer_that_ignores_xoff_is_told_before_or_when_it_loses(void **state)
{
    for (unsigned fast = 0; fast < 2; fast++) {
        start("blocked = yes\n[priority 3]\nalpha = 1/256\nheadroom = 10MB");
        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 0);

        rig.peers[0].ignores_pfc = true;
        flow->count = fast ? 3000 : 0;
        for (unsigned n = 0; n < 15 && !fast; n++) {
            rig_inject(flow, 10);
            rig_run(100 * MS);
            host_warnings_poll(&host_warnings, rig.now);
        }
        watch();
        assert_int_equal(host_warnings_active(&host_warnings, 0, 3),
                         1 << HOST_WARNING_XOFF_IGNORED);
        assert_int_equal(rig_all_drops() > 0, fast);
        rig_set("port p1 speed=10G");
    }
}

/* The ways in which the switch's own pause can fail. */
enum excuse {
    NO_EXCUSE,
    XOFF_NOT_SENT,
    XOFF_LAPSES,
    DRIVER_DROPS_XOFF,
    LINK_IS_FASTER,
    LINK_FLAPS,
    EXCUSES,
};

static void a_peer_is_blamed_only_while_our_pause_is_in_force(void **state)
{
    for (enum excuse excuse = 0; excuse < EXCUSES; excuse++) {
        const struct port_device_info device = {.drops_pfc = excuse == DRIVER_DROPS_XOFF,
                                                .link_bps =
                                                    excuse == LINK_IS_FASTER ? 1000 * MEGABIT : 0};
        struct error error;

        start("blocked = yes\n[port p0]\nspeed = 100M\nwire_speed = 100M\n"
              "[priority 3]\nalpha = 1/256\nheadroom = 200KB");
        assert_int_equal(sw_set_device(rig.sw, 0, &device, &error), 0);

        struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 0);
        rig_inject(flow, 20);
        assert_true(rig_is_pausing(0, 3));
        rig.peers[0].accepts = excuse == XOFF_NOT_SENT ? 0 : ENDLESS;
        for (unsigned n = 0; n < 6; n++) {
            if (excuse == XOFF_LAPSES || excuse == XOFF_NOT_SENT)
                rig.now += 400 * MS; /* the worker stalls for longer than a pause lasts */
            else
                rig_run(400 * MS);
            host_warnings_poll(&host_warnings, rig.now);
            if (excuse == LINK_FLAPS) {
                rig_link(0, false);
                rig_link(0, true);
            }
            rig_run(0);
            rig_inject(flow, 70);
        }
        assert_true(rig_drops(DROP_HEADROOM) > 0);
        assert_int_equal(host_warnings_active(&host_warnings, 0, 3),
                         excuse == NO_EXCUSE ? 1 << HOST_WARNING_XOFF_IGNORED : 0);
        rig_set("port p1 speed=10G");
    }
    host_warnings_release(&host_warnings);
}

static void one_lapse_excuses_only_what_the_ring_can_have_held(void **state)
{
    struct error error;

    start("blocked = yes\n[port p0]\nspeed = 100M\nwire_speed = 100M\n"
          "[priority 3]\nalpha = 1/256");
    assert_int_equal(
        sw_set_device(rig.sw, 0, &(struct port_device_info){.ring_frames = 32}, &error), 0);

    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 100, 0);
    while (!rig_is_pausing(0, 3))
        rig_inject(flow, 1);
    rig.now += 400 * MS;
    rig_run(0);
    watch();
    for (unsigned rings = 1; rings <= 3; rings++) {
        rig_inject(flow, 32);
        watch();
        assert_int_equal(warning_count, rings == 3);
    }
    rig_set("port p1 speed=10G");
}

static void on_a_link_of_unknown_speed_only_a_loss_is_told_and_with_both_causes(void **state)
{
    struct error error;

    start("blocked = yes\n[port p0]\nspeed = 100M\n[priority 3]\nalpha = 1/256\nheadroom = 200KB");
    assert_int_equal(
        sw_set_device(rig.sw, 0, &(struct port_device_info){.assumed_bps = 100 * MEGABIT}, &error),
        0);

    struct flow *flow = rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 0);
    rig_inject(flow, 20);
    for (unsigned n = 0; n < 6; n++) {
        rig_run(300 * MS);
        rig_inject(flow, 1);
        host_warnings_poll(&host_warnings, rig.now);
    }
    assert_int_equal(warning_count, 0);
    rig_inject(flow, 70);
    watch();
    assert_int_equal(host_warnings_active(&host_warnings, 0, 3), 1 << HOST_WARNING_XOFF_IGNORED);
    assert_non_null(strstr(host_warning_text(rig.sw, 0, HOST_WARNING_XOFF_IGNORED), "wire_speed"));
    rig_set("port p1 speed=10G");
    host_warnings_release(&host_warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(lossy_or_unmarkable_data_is_told_once_until_cleared),
        RIG_TEST(data_of_every_transport_is_told_and_nothing_else),
        RIG_TEST(marks_with_no_cnp_are_reported),
        RIG_TEST(a_peer_that_ignores_xoff_is_told_before_or_when_it_loses),
        RIG_TEST(a_peer_is_blamed_only_while_our_pause_is_in_force),
        RIG_TEST(one_lapse_excuses_only_what_the_ring_can_have_held),
        RIG_TEST(on_a_link_of_unknown_speed_only_a_loss_is_told_and_with_both_causes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
