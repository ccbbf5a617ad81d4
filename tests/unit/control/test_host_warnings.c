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
    host_warnings_release(&host_warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(lossy_or_unmarkable_data_is_told_once_until_cleared),
        RIG_TEST(marks_with_no_cnp_are_reported),
        RIG_TEST(a_peer_that_ignores_xoff_is_told_before_or_when_it_loses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
