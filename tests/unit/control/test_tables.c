/* What a change to a switch makes again, and what it shares with the tables before it. */
#include "tests/rig/rig.h"

#include <errno.h>

#include "dataplane/stats/switch_info.h"

static struct error error;

static const struct fib *fib_now(void)
{
    return sw_tables(rig.sw)->fib;
}

static bool rebuilds_fib(const char *words)
{
    uint32_t before = fib_now()->generation;

    rig_set("%s", words);
    return fib_now()->generation != before;
}

static void only_a_change_to_routing_builds_a_fib(void **state)
{
    rig_bridged(3, "[vlan 7]\naddress = 10.7.0.1/24\n[routes]\n10.9.0.0/16 = 10.7.0.2\n"
                   "[neighbors]\n10.7.0.2 = 02:00:00:00:07:02\n"
                   "[port p0]\nmtu = 2000\n[port p1]\nmtu = 1800\n");
    assert_false(rebuilds_fib("priority 3 ecn_min=50KB"));
    assert_false(rebuilds_fib("port p0 blocked=yes"));
    assert_false(rebuilds_fib("port p0 trunk=5"));
    assert_true(rebuilds_fib("port p0 trunk=5,7"));
    assert_int_equal(fib_now()->hops[0].mtu, 2000);
    assert_false(rebuilds_fib("port p1 trunk=7"));
    assert_true(rebuilds_fib("port p0 trunk=5"));
    assert_true(rebuilds_fib("vlan 7 mac=02:00:00:00:00:07"));
    assert_true(rebuilds_fib("vlan 7 address=10.7.0.1/25"));
    assert_true(rebuilds_fib("vlan 8 address=10.8.0.1/24"));
    assert_true(rebuilds_fib("port p2 address=10.2.0.1/24"));
    assert_true(rebuilds_fib("routes 10.9.0.0/16=10.7.0.3"));
    assert_true(rebuilds_fib("neighbors 10.7.0.2=02:00:00:00:07:03"));
}

static void a_member_keeps_the_generation_in_which_it_was_published(void **state)
{
    const struct ip_prefix prefix = {{4, {10, 9}}, 16};
    const char *words = "routes 10.9.0.0/16=10.7.0.2";
    struct config *next;
    struct fib *fib;

    rig_bridged(2, "[vlan 7]\naddress = 10.7.0.1/24\n[neighbors]\n10.7.0.2 = 02:00:00:00:07:02\n");
    assert_int_equal(config_change(sw_config(rig.sw), &words, 1, true, &next, &error), 0);
    assert_int_equal(fib_build(next, NULL, fib_now(), &fib, &error), 0);
    rig_clear(); /* other tables are published while the FIB is being built */
    assert_int_equal(sw_apply_with_fib(rig.sw, next, fib, &error), 0);

    uint32_t published = sw_tables(rig.sw)->generation;
    assert_int_equal(member_since(fib, fib_route(fib, &prefix)->members), published);
    assert_true(rebuilds_fib("routes 10.8.0.0/16=drop"));
    assert_int_equal(member_since(fib_now(), fib_route(fib_now(), &prefix)->members), published);
}

static void a_new_device_changes_the_profile_alone_or_nothing(void **state)
{
    struct port_device_info device = {.ring_frames = 64};

    rig_routed(2, "%s", "");

    const struct config *config = sw_config(rig.sw);
    const struct fib *fib = fib_now();
    uint64_t descriptors = rig_plan()->descriptors;
    assert_int_equal(sw_set_device(rig.sw, 1, &device, &error), 0);
    assert_true(rig_plan()->descriptors > descriptors);
    assert_ptr_equal(sw_config(rig.sw), config);
    assert_ptr_equal(fib_now(), fib);

    const struct tables *tables = sw_tables(rig.sw);
    rig.sw->options.descriptors = rig_plan()->descriptors;
    device.ring_frames = 4096;
    assert_int_equal(sw_set_device(rig.sw, 1, &device, &error), -EINVAL);
    assert_ptr_equal(sw_tables(rig.sw), tables);
    assert_int_equal(sw_info_read(rig.sw).devices[1].ring_frames, 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(only_a_change_to_routing_builds_a_fib, rig_teardown),
        cmocka_unit_test_teardown(a_member_keeps_the_generation_in_which_it_was_published,
                                  rig_teardown),
        cmocka_unit_test_teardown(a_new_device_changes_the_profile_alone_or_nothing, rig_teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
