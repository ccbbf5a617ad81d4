/* What follows from a port's link: its speeds in the buffer profile, and frames that it refuses. */
#include "dataplane/io/refusal.h"
#include "tests/rig/rig.h"

#define G (1000 * MEGABIT)

static const struct port_profile *planned(void)
{
    return &rig_plan()->ports[0];
}

static void plug(struct port_device_info device)
{
    struct error error;

    assert_int_equal(sw_set_device(rig.sw, 0, &device, &error), 0);
    rig_run(0);
}

static void pauses_and_headroom_follow_a_physical_link(void **state)
{
    rig_routed(2, "[port p0]\nspeed = 200M\n[port p1]\nspeed = 200M\nwire_speed = 25G");
    plug((struct port_device_info){.link_bps = 25 * G, .assumed_bps = 200 * MEGABIT});
    assert_true(planned()->wire_known && !planned()->at_wire_speed);
    assert_int_equal(planned()->wire_bps, 25 * G);
    assert_int_equal(planned()->speed_bps, 200 * MEGABIT);
    assert_int_equal(planned()->renew_pace, pace_of(25 * G));
    assert_int_equal(planned()->needed_headroom_cells, rig_plan()->ports[1].needed_headroom_cells);
}

static void the_shaper_stays_below_a_physical_link(void **state)
{
    static const char *const speeds[] = {"auto", "25G", "100G"};

    rig_routed(2, " ");
    plug((struct port_device_info){.link_bps = 25 * G});
    for (size_t i = 0; i < ARRAY_SIZE(speeds); i++) {
        rig_set("port p0 speed=%s", speeds[i]);
        assert_int_equal(planned()->speed_bps, 24975 * MEGABIT);
        assert_true(planned()->at_wire_speed);
    }
    rig_set("port p0 speed=unlimited");
    assert_int_equal(planned()->speed_bps, 0);
}

static void a_change_of_speed_leaves_an_assumed_wire_speed(void **state)
{
    static const char *const speeds[] = {"100M", "40G", "unlimited", "auto"};

    rig_routed(2, "[port p0]\nspeed = 1G");
    plug((struct port_device_info){.assumed_bps = G, .nominal_bps = 10 * G});
    for (size_t i = 0; i < ARRAY_SIZE(speeds); i++) {
        rig_set("port p0 speed=%s", speeds[i]);
        assert_false(planned()->wire_known);
        assert_int_equal(planned()->wire_bps, G);
        assert_int_equal(planned()->renew_pace, pace_of(10 * G));
    }
    assert_int_equal(planned()->speed_bps, 10 * G);

    rig_set("port p0 wire_speed=2G");
    assert_true(planned()->wire_known && planned()->at_wire_speed);
    assert_int_equal(planned()->renew_pace, pace_of(2 * G));
}

static void headroom_can_stay_behind_a_link_that_came_up_faster(void **state)
{
    rig_routed(2, "[switch]\nstall = 1ms");
    plug((struct port_device_info){.link_bps = G});

    uint64_t descriptors = rig_plan()->descriptors;
    plug((struct port_device_info){.link_bps = 100 * G, .headroom_bps = G});
    assert_int_equal(planned()->wire_pace, pace_of(100 * G));
    assert_int_equal(rig_plan()->descriptors, descriptors);
    plug((struct port_device_info){.link_bps = 100 * G});
    assert_true(rig_plan()->descriptors > descriptors + 100000);
}

/* Offers a frame every millisecond from `*now`. Returns whether it was given up. */
static bool refuse_for(struct refusals *refusals, uint32_t bytes, tick_t *now, tick_t duration)
{
    for (tick_t end = *now + duration; *now <= end; *now += MS)
        if (refusals_give_up(refusals, bytes, *now))
            return true;
    return false;
}

static void a_frame_that_is_taken_at_last_is_never_given_up(void **state)
{
    struct refusals refusals = {0};
    tick_t now = 0;

    for (unsigned n = 0; n < 10; n++) {
        assert_false(refuse_for(&refusals, 1000, &now, 200 * MS));
        refusals_note_taken(&refusals, 1000);
    }
    assert_false(refuse_for(&refusals, 1000, &now, 200 * MS));
    now += TICKS_PER_S; /* a stall of our own is no refusal */
    assert_false(refuse_for(&refusals, 1000, &now, 200 * MS));
}

static void unsendable_frames_hold_up_their_port_once(void **state)
{
    struct refusals refusals = {0};
    tick_t now = 0;

    assert_false(refuse_for(&refusals, 2000, &now, 200 * MS));
    refusals_note_taken(&refusals, 100); /* of another priority */
    assert_true(refuse_for(&refusals, 2000, &now, 100 * MS));
    assert_true(refusals_give_up(&refusals, 2000, now));
    assert_true(refusals_give_up(&refusals, 4000, now));
    assert_false(refusals_give_up(&refusals, 1000, now));
    assert_false(refusals_give_up(&refusals, 2000, now + 11 * TICKS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(pauses_and_headroom_follow_a_physical_link),
        RIG_TEST(the_shaper_stays_below_a_physical_link),
        RIG_TEST(a_change_of_speed_leaves_an_assumed_wire_speed),
        RIG_TEST(headroom_can_stay_behind_a_link_that_came_up_faster),
        cmocka_unit_test(a_frame_that_is_taken_at_last_is_never_given_up),
        cmocka_unit_test(unsendable_frames_hold_up_their_port_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
