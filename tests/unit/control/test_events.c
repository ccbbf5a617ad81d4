/* The event log, and what the monitor and the tuner write to it. */
#include <errno.h>

#include "control/events/monitor.h"
#include "control/tune/lease.h"
#include "dataplane/qos/pfc.h"
#include "lib/text.h"
#include "tests/rig/rig.h"

#define WALL_NS 1700000000000000000
#define TWO_WAYS "[routes]\n10.0.9.0/24 = 10.0.1.2, 10.0.2.2\n"

static struct event_log *event_log;
static struct event_monitor monitor;
static struct tuning tuning;
static json_t *reply;
static uint64_t device_drops;
static struct error error;

static uint64_t read_device(void *context, unsigned port)
{
    return port == 1 ? device_drops : 0;
}

static void begin(unsigned ports, const char *settings)
{
    rig_routed(ports, "%s", settings);
    device_drops = 0;
    assert_int_equal(event_log_create(rig.sw, &event_log, &error), 0);
    event_log_set_epoch(event_log, WALL_NS - rig.now / TICKS_PER_NS);
    tuning = (struct tuning){{rig.sw, &rig.watchdog, .device_drops = read_device},
                             .event_log = event_log};
    assert_int_equal(event_monitor_init(&monitor, &tuning.source, event_log, &error), 0);
}

static int end(void **state)
{
    json_decref(reply);
    reply = NULL;
    tuning_release(&tuning);
    event_monitor_release(&monitor);
    event_log_free(event_log);
    return rig_teardown(state);
}

static void run(tick_t duration)
{
    for (tick_t until = rig.now + duration; rig.now < until;) {
        tick_t next = min_u64(event_monitor_poll(&monitor, rig.now), tuning_poll(&tuning, rig.now));

        rig_run(min_u64(next, until) - rig.now);
    }
}

static int try_ask(const char *const *words)
{
    struct event_query query;
    size_t count = 0;

    while (words[count])
        count++;
    json_decref(reply);
    reply = NULL;

    int result = event_query_parse(words, count, &query, &error);
    return result ? result : event_log_read(event_log, &query, rig.now, &reply, &error);
}

#define TRY_ASK(...) try_ask((const char *const[]){__VA_ARGS__, NULL})
#define ASK(...) assert_int_equal(TRY_ASK(__VA_ARGS__), 0)

static size_t found(void)
{
    return json_array_size(json_object_get(reply, "events"));
}

static json_t *field(size_t index, const char *key)
{
    json_t *value = json_object_get(json_array_get(json_object_get(reply, "events"), index), key);

    assert_non_null(value);
    return value;
}

static uint64_t number(size_t index, const char *key)
{
    return (uint64_t)json_integer_value(field(index, key));
}

static uint64_t of_reply(const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(reply, key));
}

static void assert_column(const char *key, const char *expected)
{
    struct error column = {""};

    for (size_t i = 0; i < found(); i++)
        APPEND(&column, "%s%s", i ? " " : "", json_string_value(field(i, key)));
    assert_string_equal(column.text, expected);
}

static void an_incast_is_one_episode_whose_counts_outlive_clear(void **state)
{
    uint64_t xoffs = 0;
    tick_t paused = 0;

    begin(3, "[priority 3]\nalpha = 1/256");
    rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 8000);
    rig_simple_flow(1, 2, LOSSLESS_DSCP, 4000, 8000);
    for (unsigned part = 0; part < 4; part++) {
        run(17 * MS);
        event_monitor_poll_now(&monitor, rig.now);
        xoffs += rig_queue(0, 3).xoff_sent;
        paused += pause_elapsed(&rig.sw->ports[0].imposed[3], rig.now);
        rig_clear();
    }
    ASK("after=0", "port=P0");
    assert_column("event", "start");
    run(EPISODE_IDLE_TIMEOUT + EVENT_MONITOR_INTERVAL);
    ASK("after=0", "port=p0");
    assert_column("event", "start end");
    assert_column("direction", "sent sent");
    assert_true(xoffs > 100);
    assert_int_equal(number(1, "priority"), 3);
    assert_int_equal(number(1, "xoffs"), xoffs);
    assert_near(number(1, "paused_ns") * TICKS_PER_NS, paused, 1);
    assert_in_range(number(1, "duration_ns"), 35000000, 65000000);

    rig_clear();
    run(2 * EPISODE_IDLE_TIMEOUT);
    ASK("after=0");
    assert_int_equal(found(), 4);
}

static void each_episode_has_only_its_own_pauses(void **state)
{
    begin(2, "");
    for (size_t i = 0; i < 2; i++) {
        rig_pause(1, 1 << 4, 10000);
        run(EPISODE_IDLE_TIMEOUT + 3 * EVENT_MONITOR_INTERVAL);
        ASK("last=2");
        assert_column("event", "start end");
        assert_column("direction", "received received");
        assert_int_equal(number(1, "xoffs"), 1);
        assert_int_equal(number(1, "paused_ns"), 512000); /* 512 bits a quantum, at 10G */
    }
    rig_pause(1, 1 << 4, 0);
    run(3 * EVENT_MONITOR_INTERVAL);
    ASK("after=4");
    assert_int_equal(found(), 0);
}

static void backpressure_is_a_pause_with_no_frames(void **state)
{
    begin(2, "[port p0]\npfc_send = backpressure\n[port p1]\nblocked = yes\n"
             "[priority 3]\nalpha = 1/256");
    rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 200);
    run(EPISODE_IDLE_TIMEOUT + 100 * MS);
    rig_set("port p1 blocked=no");
    run(EPISODE_IDLE_TIMEOUT + 3 * EVENT_MONITOR_INTERVAL);
    ASK("after=0");
    assert_column("event", "start end");
    assert_int_equal(number(1, "xoffs"), 0);
    assert_near(number(1, "paused_ns"), 600000000, 1);
}

static void a_storm_is_detected_drops_and_is_restored(void **state)
{
    begin(2, "[watchdog]\naction = drop\ndetection = 100ms");
    rig_simple_flow(0, 1, LOSSLESS_DSCP, 4000, 100);
    rig_storm(1, 1 << 3, 150 * MS);
    run(TICKS_PER_S);
    ASK("after=0", "kind=storm");
    assert_column("event", "detected restored");
    assert_column("port", "p1 p1");
    assert_string_equal(json_string_value(field(0, "action")), "drop");
    assert_in_range(number(0, "time_ns") - WALL_NS, 100000000, 130000000);
    assert_near(number(1, "duration_ns"), 240000000, 10);
    ASK("after=0", "kind=drop");
    assert_column("reason", "watchdog watchdog");
    assert_true(rig_drops(DROP_WATCHDOG) > 90);
    assert_int_equal(number(1, "packets"), rig_drops(DROP_WATCHDOG));
}

static void only_drops_that_may_be_lossless_are_events(void **state)
{
    begin(3, "[port p2]\nblocked = yes\n[priority 3]\nalpha = 1/256\n[priority 1]\nalpha = 1/256");
    rig.peers[0].ignores_pfc = true;
    rig_simple_flow(0, 2, LOSSLESS_DSCP, 4000, 2000);
    rig_simple_flow(0, 2, LOSSY_DSCP, 4000, 2000);
    run(EPISODE_IDLE_TIMEOUT + 50 * MS);
    assert_true(rig_drops(DROP_HEADROOM) && rig_drops(DROP_INGRESS_LIMIT));
    ASK("after=0", "kind=drop");
    assert_column("reason", "headroom headroom");
    assert_int_equal(number(0, "priority"), 3);
    assert_int_equal(number(1, "packets"), rig_drops(DROP_HEADROOM));

    device_drops = 7;
    run(EPISODE_IDLE_TIMEOUT);
    ASK("after=0", "kind=drop", "port=p1");
    assert_column("reason", "device_rx_full");
    assert_int_equal(number(0, "packets"), 7);
}

static void a_flap_between_two_looks_is_seen(void **state)
{
    begin(2, "");
    run(MS);
    rig_link(1, false);
    rig_link(1, true);
    run(2 * EVENT_MONITOR_INTERVAL);
    rig_set("port p0 enabled=no");
    run(2 * EVENT_MONITOR_INTERVAL);
    ASK("after=0");
    assert_column("event", "down up down");
    assert_column("port", "p1 p1 p0");
    assert_true(json_is_true(field(0, "enabled")) && json_is_false(field(2, "enabled")));
}

static void send_qps(unsigned count)
{
    for (unsigned qp = 0; qp < count; qp++)
        rig_inject_frame((struct frame_spec){
            .from = 0, .to = 9, .qp = 100 + qp, .length = 100, .dscp = LOSSLESS_DSCP});
}

static void a_move_says_which_qp_from_where_to_where_and_why(void **state)
{
    begin(3, "[paths]\npolicy = ecmp\n[pins]\n10.0.0.2-10.0.9.2 = p1\n" TWO_WAYS);
    send_qps(1);
    run(MS);
    rig_link(1, false);
    send_qps(1);
    event_monitor_poll_now(&monitor, rig.now);
    rig_clear();
    run(2 * TICKS_PER_S);
    ASK("after=0", "kind=move", "port=p1");
    assert_column("port", "p2");
    assert_column("next_hop", "10.0.2.2");
    assert_column("from_port", "p1");
    assert_column("from_next_hop", "10.0.1.2");
    assert_column("source", "10.0.0.2");
    assert_column("destination", "10.0.9.2");
    assert_column("reason", "withdrawn");
    assert_true(number(0, "qp") == 100 && json_is_true(field(0, "forced")));

    rig_link(1, true);
    rig_link(2, false);
    send_qps(1);
    run(2 * TICKS_PER_S);
    ASK("after=0", "kind=move");
    assert_column("port", "p2 p1");
    assert_int_equal(number(1, "moves"), 1);
}

static void a_crowd_of_moves_is_found_in_steps_and_counted_whole(void **state)
{
    const unsigned qps = 2 * QP_MOVES_STEP_ENTRIES + 1;
    unsigned steps = 0;

    begin(3, "[paths]\npolicy = ecmp\n[pins]\n10.0.0.2-10.0.9.2 = p1\n" TWO_WAYS);
    send_qps(qps);
    run(10 * MS);
    qp_moves_count(&monitor.moves, false);
    assert_false(qp_moves_step(&monitor.moves, rig.now));
    rig_set("routes 10.0.9.0/24=10.0.2.2");
    send_qps(qps);
    qp_moves_count(&monitor.moves, false);
    while (qp_moves_step(&monitor.moves, rig.now))
        steps++;
    assert_int_equal(steps, 3);
    run(2 * TICKS_PER_S);
    ASK("after=0", "kind=move");
    assert_int_equal(found(), QP_MOVES_LOGGED_PER_S + 1);
    assert_int_equal(number(QP_MOVES_LOGGED_PER_S, "moves"), qps - QP_MOVES_LOGGED_PER_S);
}

static void spraying_is_no_news(void **state)
{
    begin(3, "[paths]\npolicy = spray\n" TWO_WAYS);
    for (unsigned i = 0; i < 20; i++)
        send_qps(4);
    run(20 * MS);
    rig_set("paths policy=ecmp");
    run(20 * MS);
    rig_link(1, false);
    send_qps(4);
    run(2 * TICKS_PER_S);
    ASK("after=0", "kind=move");
    assert_in_range(found(), 1, 3);
    assert_int_equal(found(), sw_worker(rig.sw, 0)->counters.forced_moves);
    for (size_t i = 0; i < found(); i++)
        assert_true(number(i, "moves") == 1 && json_is_true(field(i, "forced")));
}

static void lease(const char *verb, const char *ecn_min)
{
    const char *words[] = {verb, "owner=1", "for=50ms", "", ecn_min};
    json_t *result = NULL;

    if (ecn_min)
        words[3] = tuning.target.sampler.groups->groups[0].name.text;
    tuning.now = rig.now;
    if (tuning_lease(&tuning, &(struct command_call){COMMAND_TUNE_LEASE, words, ecn_min ? 5 : 3},
                     NULL, &result, &error))
        fail_msg("%s", error.text);
    json_decref(result);
}

static void each_step_of_tuning_is_logged(void **state)
{
    begin(2, "");
    lease("do=begin", NULL);
    lease("do=try", "ecn_min=10KB");
    lease("do=keep", NULL);
    lease("do=try", "ecn_min=20KB");
    lease("do=revert", NULL);
    lease("do=try", "ecn_min=30KB");
    run(100 * MS);
    ASK("after=0");
    assert_column("event", "started trial kept trial reverted trial reverted ended");
    assert_non_null(strstr(json_string_value(json_array_get(field(3, "settings"), 0)), "=20KB"));
    assert_int_equal(number(6, "trial"), 3);
    assert_string_equal(json_string_value(field(6, "reason")), "lapsed");
}

static json_t *filler(uint64_t seq, size_t most_bytes)
{
    static char text[INI_MAX_VALUE_BYTES];
    size_t bytes = mix64(seq) % most_bytes;

    return json_stringn(memset(text, 'a' + (int)(seq % 26), bytes), bytes);
}

static void fill_and_read(size_t most_bytes, uint64_t added, uint64_t least_kept)
{
    uint64_t cursor = 0, missed = 0;

    begin(2, "");
    for (uint64_t seq = 1; seq <= added; seq++)
        event_log_add(event_log, (struct event_header){0, EVENT_CONFIG, "changed", NO_EVENT_PORT},
                      json_pack("{so}", "new", filler(seq, most_bytes)));
    do {
        struct error after = {""};

        APPEND(&after, "after=%llu", (unsigned long long)cursor);
        ASK(after.text);
        missed += of_reply("missed");
        cursor += of_reply("missed");
        assert_in_range(found(), 1, EVENT_LOG_PAGE);
        for (size_t i = 0; i < found(); i++) {
            json_t *expected = filler(++cursor, most_bytes);

            assert_true(number(i, "seq") == cursor && json_equal(field(i, "new"), expected));
            json_decref(expected);
        }
        assert_int_equal(of_reply("cursor"), cursor);
    } while (json_is_true(json_object_get(reply, "more")));
    assert_int_equal(cursor, added);
    assert_in_range(added - missed, least_kept, EVENT_LOG_ENTRIES);
    assert_true(missed > 0);
}

static void a_slow_reader_is_told_how_many_it_missed(void **state)
{
    fill_and_read(200, 3 * EVENT_LOG_ENTRIES + 5, EVENT_LOG_ENTRIES);
}

static void long_events_push_out_more_and_spoil_none(void **state)
{
    fill_and_read(INI_MAX_VALUE_BYTES, 1000, EVENT_LOG_BYTES / INI_MAX_VALUE_BYTES);
}

static void a_reader_chooses_where_to_begin(void **state)
{
    begin(2, "");
    for (unsigned i = 0; i < 6; i++) {
        event_log_add(event_log,
                      (struct event_header){rig.now, i < 4 ? EVENT_LINK : EVENT_STORM, "", i % 2},
                      NULL);
        rig_run(TICKS_PER_S);
    }
    ASK("follow=yes");
    assert_true(!found() && of_reply("cursor") == 6);
    ASK("follow=no");
    assert_true(found() == 6 && !of_reply("missed"));
    ASK("last=2", "kind=link", "port=p1");
    assert_true(found() == 2 && number(0, "seq") == 2);
    ASK("since=3500ms", "kind=Link, storm");
    assert_true(found() == 3 && number(0, "time_ns") == WALL_NS + 3000000000);
    ASK("after=99", "last=1");
    assert_true(!found() && of_reply("cursor") == 6);

    static const char *const wrong[] = {"port=p9", "port=",   "kind=", "kind=rain",
                                        "count=0", "since=5", "x=1",   "pause"};
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_int_equal(TRY_ASK(wrong[i]), -EINVAL);
}

#define EVENTS_TEST(test) cmocka_unit_test_teardown(test, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EVENTS_TEST(an_incast_is_one_episode_whose_counts_outlive_clear),
        EVENTS_TEST(each_episode_has_only_its_own_pauses),
        EVENTS_TEST(backpressure_is_a_pause_with_no_frames),
        EVENTS_TEST(a_storm_is_detected_drops_and_is_restored),
        EVENTS_TEST(only_drops_that_may_be_lossless_are_events),
        EVENTS_TEST(a_flap_between_two_looks_is_seen),
        EVENTS_TEST(a_move_says_which_qp_from_where_to_where_and_why),
        EVENTS_TEST(a_crowd_of_moves_is_found_in_steps_and_counted_whole),
        EVENTS_TEST(spraying_is_no_news),
        EVENTS_TEST(each_step_of_tuning_is_logged),
        EVENTS_TEST(a_slow_reader_is_told_how_many_it_missed),
        EVENTS_TEST(long_events_push_out_more_and_spoil_none),
        EVENTS_TEST(a_reader_chooses_where_to_begin),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
