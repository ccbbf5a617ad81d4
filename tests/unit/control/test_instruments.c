/* Captures, traces, recordings and faults, by their commands, on the virtual clock. */
#include "tests/unit/control/command_fixture.h"

#include <errno.h>
#include <sodium.h>

#include "control/inspect/faults.h"
#include "control/inspect/sessions.h"

#define MOST_PACKETS 4000

static uint64_t number(const json_t *object, const char *key)
{
    assert_true(json_is_integer(json_object_get(object, key)));
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Stops session 1, and gives each reply's `key`, with the members of arrays in place of them. */
static json_t *collect_all(const char *key, json_t **last)
{
    json_t *all = json_array(), *reply;

    json_array_append_new(kept, all);
    do {
        reply = run("collect 1 stop");

        json_t *value = json_object_get(reply, key);
        if (json_array_extend(all, value))
            json_array_append(all, value);
    } while (!json_is_true(json_object_get(reply, "done")));
    if (last)
        *last = reply;
    return all;
}

static struct flow *flow_of(unsigned from, unsigned to, uint32_t qp, uint64_t count)
{
    struct flow *flow = rig_simple_flow(from, to, LOSSLESS_DSCP, 1000, count);

    flow->frame.qp = qp;
    return flow;
}

static struct packet {
    uint32_t port, kept_length, length, direction, psn;
    uint64_t ns;
} packets[MOST_PACKETS];

static size_t read_capture(uint64_t *missed)
{
    static uint32_t words[1 << 20];
    json_t *last, *piece, *pieces = collect_all("pcapng", &last);
    size_t length = 0, count = 0, index, more;

    json_array_foreach (pieces, index, piece) {
        assert_int_equal(sodium_base642bin((uint8_t *)words + length, sizeof(words) - length,
                                           json_string_value(piece), json_string_length(piece),
                                           NULL, &more, NULL, sodium_base64_VARIANT_ORIGINAL),
                         0);
        length += more;
    }
    for (const uint32_t *block = words; block < words + length / 4; block += block[1] / 4) {
        const uint8_t *frame = (const uint8_t *)&block[7];

        assert_int_equal(block[block[1] / 4 - 1], block[1]);
        if (block[0] == 6)
            packets[count++] = (struct packet){block[2],
                                               block[5],
                                               block[6],
                                               block[8 + (block[5] + 3) / 4],
                                               word_at(frame + 52),
                                               (uint64_t)block[3] << 32 | block[4]};
    }
    assert_int_equal(number(last, "packets"), count);
    *missed = number(last, "missed_packets");
    return count;
}

static void a_capture_has_each_frame_once_though_the_device_refuses_some(void **state)
{
    uint64_t missed;

    rig_routed(3, "[switch]\ncores = 0,0\n");
    run("capture port=p1 qp=7 snap=101");
    rig.peers[1].accepts = 4;
    flow_of(0, 1, 7, 50);
    flow_of(2, 1, 8, 50);
    rig_run(MS);
    rig_drain();
    assert_int_equal(read_capture(&missed), 50);
    assert_int_equal(missed, 0);
    for (uint32_t i = 0; i < 50; i++) {
        assert_int_equal(packets[i].psn, i);
        assert_int_equal(packets[i].port, 1);
        assert_int_equal(packets[i].direction, 2);
        assert_int_equal(packets[i].kept_length, 101);
        assert_int_equal(packets[i].length, 1000);
    }
    assert_in_range(packets[49].ns - EPOCH_NS, 1000000, rig.now / TICKS_PER_NS);
    refused("collect 1", ENOENT, "no capture");
}

static void a_full_buffer_costs_copies_and_no_frame(void **state)
{
    uint64_t missed;

    rig_routed(2, "%s", "");
    run("capture buffer=1MiB");

    struct flow *flow = flow_of(0, 1, 1, 2000);
    rig_run(3 * MS);

    size_t count = read_capture(&missed);
    assert_in_range(count, 1000, 1048);
    assert_int_equal(count + missed, 2 * 2000);
    assert_int_equal(flow->delivered, 2000);
}

static void drops_are_captured_by_their_reason(void **state)
{
    uint64_t missed;

    rig_routed(2, "%s", "");
    run("capture drops=TTL,injected");
    run("fault drop psn=4");
    rig_inject(flow_of(0, 1, 1, 0), 6);
    rig_inject_frame((struct frame_spec){.to = 1, .length = 100, .ttl = 1, .psn = 9});
    rig_inject_frame((struct frame_spec){.to = 77, .length = 100});
    rig_drain();
    assert_int_equal(rig_all_drops(), 3);
    assert_int_equal(read_capture(&missed), 2);
    assert_int_equal(packets[0].psn, 4);
    assert_int_equal(packets[1].psn, 9);
}

static void assert_steps(const json_t *frame, const char *expected)
{
    char steps[256] = "";
    const json_t *step;
    size_t index;

    json_array_foreach (json_object_get(frame, "steps"), index, step)
        snprintf(steps + strlen(steps), sizeof(steps) - strlen(steps), "%s%s", index ? " " : "",
                 text(step, "step"));
    assert_string_equal(steps, expected);
}

static void assert_step(const json_t *frame, size_t index, const char *part)
{
    const char *said = text(json_array_get(json_object_get(frame, "steps"), index), "text");

    if (!strstr(said, part))
        fail_msg("'%s' lacks '%s'", said, part);
}

static void a_trace_shows_queueing_marking_and_a_drop(void **state)
{
    rig_routed(2, "[switch]\ncores = 0,0\n[priority 3]\necn_min = 0\necn_max = 0\n");
    rig_set("port p1 blocked=yes");
    run("trace count=4 port=p0");
    rig_inject_frame((struct frame_spec){.to = 77, .length = 100});
    rig_inject_burst(flow_of(0, 1, 5, 0), 8);
    rig_run(MS);
    assert_int_equal(json_array_size(json_object_get(run("collect 1"), "frames")), 1);
    rig_drain();

    json_t *frames = collect_all("frames", NULL), *third = json_array_get(frames, 2);
    assert_int_equal(json_array_size(frames), 3);
    assert_steps(third, "receive classify route buffer queue ecn send");
    assert_int_equal(number(third, "psn"), 2);
    assert_string_equal(text(third, "port"), "p1");
    assert_true(json_is_true(json_object_get(third, "marked")));
    assert_step(third, 1, "priority 3, lossless, from its DSCP");
    assert_step(third, 2, "10.0.1.0/24 via 10.0.1.2 on p1");
    assert_step(third, 4, "behind 2000 bytes; handed to worker 1; the port is blocked");
    assert_step(third, 5, "marked CE, with 5000 bytes behind it");

    json_t *dropped = json_array_get(json_object_get(json_array_get(kept, 1), "frames"), 0);
    assert_string_equal(text(dropped, "reason"), "no_route");
}

static void a_trace_follows_a_wait_for_a_neighbour_and_ends_without_it(void **state)
{
    rig_with_slow_path(3, "[neighbors]\n10.0.1.2 =\n10.0.2.2 =\n");
    run("trace count=5 duration=5ms");
    rig_inject(flow_of(0, 1, 5, 0), 1);
    rig_inject(flow_of(0, 2, 6, 0), 1);
    rig_run(MS);
    rig_learn(1 << 1);
    rig_run(5 * MS);
    control_loop_poll(&rig_loop, CONTROL_TIMER_PERIODIC, rig.now);
    assert_false(instruments_any(&rig.sw->tables->instruments));

    json_t *frames = collect_all("frames", NULL);
    assert_int_equal(json_array_size(frames), 2);
    assert_step(json_array_get(frames, 0), 2, "on p1; held for the next hop's MAC");
    assert_string_equal(text(json_array_get(frames, 0), "end"), "sent");
    assert_string_equal(text(json_array_get(frames, 1), "end"), "waiting");
    rig_learn(1 << 1 | 1 << 2);
}

static void a_trace_tells_of_a_flood(void **state)
{
    rig_bridged(3, "%s", "");
    run("trace");
    rig_inject_frame((struct frame_spec){.to = 1, .length = 100, .bridged = true});
    rig_drain();
    assert_step(json_array_get(collect_all("frames", NULL), 0), 2, "flooded in VLAN 1");
}

/* The sum of a column over a series, which must have no hole in time. */
static uint64_t total(const json_t *pieces, const char *name, size_t column)
{
    const json_t *piece, *row;
    json_int_t sum = 0, end = -1;
    size_t i, j;

    json_array_foreach (pieces, i, piece) {
        if (strcmp(text(piece, json_object_get(piece, "qp") ? "qp" : "link"), name) != 0)
            continue;
        json_array_foreach (json_object_get(piece, "rows"), j, row) {
            assert_true(end < 0 || json_integer_value(json_array_get(row, 0)) == end);
            end = json_integer_value(json_array_get(row, 1));
            sum += json_integer_value(json_array_get(row, column));
        }
    }
    assert_true(end > 0);
    return (uint64_t)sum;
}

static void a_trace_tells_of_a_tag_a_fault_and_a_flood_after_routing(void **state)
{
    rig_routed(2, "[port p1]\naddress = none\ntrunk = 7\n[vlan 7]\naddress = 10.0.1.1/24\n");
    run("trace count=2");
    run("fault mark");
    rig_inject_frame((struct frame_spec){.to = 1, .length = 100, .ecn = 2});
    rig_inject_frame((struct frame_spec){.to = 1, .length = 100, .tagged = true, .tag = 0x6009});
    rig_drain();

    json_t *frames = collect_all("frames", NULL), *routed = json_array_get(frames, 0);
    assert_steps(routed, "receive classify route bridge buffer fault queue ecn send");
    assert_step(routed, 3, "flooded in VLAN 7, and so lossy");
    assert_step(routed, 7, "the fault has marked it");
    assert_true(json_is_true(json_object_get(routed, "marked")));
    assert_step(json_array_get(frames, 1), 0, "VLAN 9, PCP 3");
}

static void a_recording_holds_a_whole_incast(void **state)
{
    json_t *last;

    rig_routed(3, "[switch]\nname = s\ncores = 0,0\n[priority 3]\nalpha = 1/64\n");
    run("record threshold=20KB interval=1us before=100us after=3ms qps=7,10.0.1.2-10.0.2.2");
    rig_run(2 * MS);
    assert_true(json_is_false(json_object_get(run("collect 1"), "triggered")));

    struct flow *first = flow_of(0, 2, 7, 1000), *second = flow_of(1, 2, 8, 900);
    rig_run(4 * MS);

    json_t *series = collect_all("series", &last), *summary = json_object_get(last, "summary");
    assert_in_range(number(summary, "trigger_ns"), 100000, 101000);
    assert_in_range(number(summary, "duration_ns"), 3100000, 3102000);
    assert_int_equal(number(summary, "longest_gap_ns"), 1000);
    assert_int_equal(total(series, "s>p2", 5), 1900 * 1024);
    assert_int_equal(total(series, "p1>s", 5), 900 * 1024);
    assert_true(first->marked && rig_queue(0, 3).xoff_sent);
    assert_int_equal(total(series, "s>p2", 7), first->marked + second->marked);
    assert_int_equal(total(series, "p0>s", 6), rig_queue(0, 3).xoff_sent);
    assert_int_equal(total(series, "7", 2), 1000 * 1024);
    assert_int_equal(total(series, "7", 4), first->marked);
    assert_int_equal(total(series, "10.0.1.2-10.0.2.2", 3), 900 * 1024);
}

static void a_standing_queue_is_recorded_exactly_between_whole_nanoseconds(void **state)
{
    rig_routed(2, "[switch]\nname = s\n[port p1]\nblocked = yes\n");
    rig_inject(flow_of(0, 1, 1, 0), 100);
    run("record port=p1 interval=1000.5ns before=0 after=100us");
    rig_run(MS);

    const json_t *row, *series = json_array_get(collect_all("series", NULL), 0);
    size_t index;
    assert_true(json_array_size(json_object_get(series, "rows")) >= 100);
    json_array_foreach (json_object_get(series, "rows"), index, row)
        assert_int_equal(json_integer_value(json_array_get(row, 2)), 100 * 1000);
}

static void a_recording_waits_only_for_its_trigger(void **state)
{
    rig_routed(2, "%s", "");
    run("record trigger=drop wait=1ms");
    flow_of(0, 1, 1, 100);
    rig_run(2 * MS);
    run("collect 1");

    json_t *reply = run("collect 1");
    assert_true(json_is_true(json_object_get(reply, "done")));
    assert_null(json_object_get(reply, "summary"));

    run("record trigger=now wait=1ms after=5ms");
    rig_run(2 * MS);
    run("collect 2");
    assert_true(json_is_false(json_object_get(run("collect 2"), "more")));
}

static void an_uncollected_session_is_evicted_or_times_out(void **state)
{
    rig_routed(2, "%s", "");
    run("trace duration=unlimited");
    refused("trace", EBUSY, "another trace");
    rig_run(SESSION_EVICT_TIMEOUT);
    refused("trace port=nowhere", EINVAL, "nowhere");
    run("collect 1");
    rig_run(SESSION_EVICT_TIMEOUT);
    assert_int_equal(number(run("trace duration=unlimited"), "id"), 2);
    refused("collect 1", ENOENT, "not collected");
    control_loop_poll(&rig_loop, CONTROL_TIMER_PERIODIC, rig.now + SESSION_IDLE_TIMEOUT);
    assert_false(instruments_any(&rig.sw->tables->instruments));
}

static void sessions_that_have_ended_keep_their_results_until_room_runs_out(void **state)
{
    rig_routed(2, "%s", "");
    for (unsigned n = 0; n < MAX_CAPTURE_TAPS; n++) {
        run("trace duration=1ms");
        rig_run(MS);
    }
    refused("trace", EBUSY, "still being collected");
    assert_false(instruments_any(&rig.sw->tables->instruments));
    rig_run(SESSION_EVICT_TIMEOUT);
    run("trace");
    refused("collect 1", ENOENT, "not collected");
    run("collect 2");
}

static void one_kind_of_session_never_displaces_another(void **state)
{
    rig_routed(2, "%s", "");
    for (unsigned n = 0; n < MAX_CAPTURE_TAPS; n++)
        run("capture buffer=1MiB");
    for (unsigned n = 0; n < 2 * MAX_CAPTURE_TAPS; n++) {
        run("trace duration=1ms");
        rig_run(SESSION_EVICT_TIMEOUT);
    }
    run("record trigger=drop");
    assert_int_equal(rig.sw->tables->instruments.counts[INSTRUMENT_CAPTURE_TAP], MAX_CAPTURE_TAPS);
    run("collect 1");
}

static json_t *fault_row(size_t index)
{
    return json_array_get(json_object_get(run("show faults"), "faults"), index);
}

static void faults_end_by_count_time_or_command_and_stay_listed(void **state)
{
    rig_routed(2, "%s", "");
    run("fault drop count=2");
    run("fault storm port=p0 duration=1ms");
    run("fault delay time=1s");

    struct flow *flow = flow_of(0, 1, 1, 0);
    rig_inject(flow, 5);
    rig_run(100 * US);
    assert_true(rig_is_pausing(0, 3));
    assert_int_equal(number(fault_row(1), "remaining_ns"), 900000);
    assert_int_equal(number(fault_row(2), "waiting_packets"), 3);
    rig_run(MS);
    run("fault remove 3");
    rig_run(MS);
    assert_false(rig_is_pausing(0, 3));
    assert_int_equal(flow->delivered, 3);
    assert_false(instruments_any(&rig.sw->tables->instruments));
    assert_int_equal(number(fault_row(0), "hit_packets"), 2);

    for (unsigned n = 0; n < MAX_LISTED_FAULTS; n++) {
        run("fault remove");
        run("fault mark");
    }
    assert_int_equal(number(fault_row(0), "id"), 4);
    run("clear");
    assert_int_equal(number(fault_row(0), "id"), 3 + MAX_LISTED_FAULTS);
}

static void wrong_words_attach_nothing(void **state)
{
    rig_routed(2, "[port p1]\npfc_send = off\n");
    refused("capture port=p0,,p1", EINVAL, "port: an item is empty");
    refused("capture port=p0,", EINVAL, "port: an item is empty");
    refused("capture port=p0\tp1\t,\tp9", EINVAL, "no port 'p9'");
    refused("capture port=p0 PORT=p1", EINVAL, "PORT is given twice");
    refused("capture p0", EINVAL, "`help capture` has the keys");
    refused("capture drops=headrom", EINVAL, "did you mean 'headroom'");
    refused("capture drops=device_rx_full", EINVAL, "never sees");
    refused("capture filter=udp", EINVAL, "compiles no filter");
    refused("capture bpf=2,5,0,0,4294967295,6,0,0,1", EINVAL, "could loop");
    refused("trace count=10001", EINVAL, "10000");
    refused("record interval=1us after=60s", EINVAL, "the most is 64MiB");
    refused("record qps=1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17", EINVAL, "at most 16");
    refused("record qps=host", EINVAL, "SOURCE-DESTINATION");
    refused("fault storm", EINVAL, "needs port=");
    refused("fault storm port=p1", EINVAL, "pfc_send = off");
    refused("fault drop psn=9-3", EINVAL, "range");
    refused("fault remove 1", EINVAL, "no fault 1");
    run("fault remove ALL");
    refused("collect 1 go", EINVAL, "neither");
    assert_false(instruments_any(&rig.sw->tables->instruments));
}

#define TEST(test) cmocka_unit_test_teardown(test, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_capture_has_each_frame_once_though_the_device_refuses_some),
        TEST(a_full_buffer_costs_copies_and_no_frame),
        TEST(drops_are_captured_by_their_reason),
        TEST(a_trace_shows_queueing_marking_and_a_drop),
        TEST(a_trace_follows_a_wait_for_a_neighbour_and_ends_without_it),
        TEST(a_trace_tells_of_a_flood),
        TEST(a_trace_tells_of_a_tag_a_fault_and_a_flood_after_routing),
        TEST(a_recording_holds_a_whole_incast),
        TEST(a_standing_queue_is_recorded_exactly_between_whole_nanoseconds),
        TEST(a_recording_waits_only_for_its_trigger),
        TEST(an_uncollected_session_is_evicted_or_times_out),
        TEST(sessions_that_have_ended_keep_their_results_until_room_runs_out),
        TEST(one_kind_of_session_never_displaces_another),
        TEST(faults_end_by_count_time_or_command_and_stay_listed),
        TEST(wrong_words_attach_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
