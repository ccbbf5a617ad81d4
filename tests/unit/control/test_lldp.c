/* The LLDP agent on a virtual clock. tests/programs/switch/test_lldp.py checks the wire format. */
#include "control/lldp/agent.h"
#include "lib/random.h"
#include "tests/unit/lib/test_config.h"

#define PORTS "[switch]\nname=leaf1\n[port a]\ninterface=a\n[port b]\ninterface=b\n"

static struct bench {
    struct config *config;
    struct lldp *lldp;
    tick_t now;
    unsigned sent[2];
    unsigned withdrawals;
    struct lldp_message last;
    uint8_t frame[LLDP_FRAME_BYTES];
    uint32_t length;
    unsigned warnings;
    char warning[1024];
} bench;

static void on_send(void *context, unsigned port, const uint8_t *frame, uint32_t length)
{
    assert_true(lldp_decode(frame, length, &bench.last));
    memcpy(bench.frame, frame, length);
    bench.length = length;
    bench.sent[port]++;
    bench.withdrawals += !bench.last.ttl_s;
}

static void on_warning(void *context, const char *text)
{
    bench.warnings++;
    snprintf(bench.warning, sizeof(bench.warning), "%s", text);
}

/* Port a is a NIC and port b is virtual. */
static int set_up(void **state)
{
    struct error error;

    memset(&bench, 0, sizeof(bench));
    assert_int_equal(config_parse("test", PORTS, test_catalog(), &bench.config, &error), 0);
    assert_int_equal(lldp_create(2, &(struct lldp_sender){.send = on_send},
                                 &(struct notifier){.say = on_warning}, &bench.lldp, &error),
                     0);
    lldp_set_link(bench.lldp, 0, true, true);
    lldp_set_link(bench.lldp, 1, true, false);
    return 0;
}

static int tear_down(void **state)
{
    lldp_free(bench.lldp);
    config_free(bench.config);
    return 0;
}

static void set(const char *words)
{
    struct config *next;
    struct error error;

    if (config_change(bench.config, &words, 1, true, &next, &error))
        fail_msg("%s", error.text);
    config_free(bench.config);
    bench.config = next;
}

static void pass_ms(uint64_t ms)
{
    tick_t end = bench.now + ms * TICKS_PER_MS;

    while (bench.now < end)
        bench.now = min_u64(lldp_poll(bench.lldp, bench.config, bench.now), end);
}

static struct lldp_message host_message(const char *chassis, uint8_t lossless, bool willing)
{
    return (struct lldp_message){.chassis = lldp_text_of(7, chassis, strlen(chassis)),
                                 .port = lldp_text_of(LLDP_PORT_NAME, "eth0", 4),
                                 .ttl_s = 60,
                                 .pfc = {true, willing, 8, lossless}};
}

static void hear(unsigned port, struct lldp_message message)
{
    uint8_t frame[LLDP_FRAME_BYTES];

    lldp_receive(bench.lldp, port, frame, lldp_encode(frame, &message), bench.now);
}

/* `expected` is the JSON list of that key's values in the port's rows. */
static void assert_column(unsigned port, const char *key, const char *expected)
{
    json_t *rows = lldp_rows(bench.lldp, bench.config, port, port + 1, bench.now);
    json_t *column = json_array(), *row;
    size_t index;

    json_array_foreach (rows, index, row)
        json_array_append(column, json_object_get(row, key));

    char *text = json_dumps(column, JSON_COMPACT);
    assert_string_equal(text, expected);
    free(text);
    json_decref(column);
    json_decref(rows);
}

static void auto_advertises_on_nics_fast_then_slowly(void **state)
{
    pass_ms(3100);
    assert_int_equal(bench.sent[0], 4);
    pass_ms(29000);
    assert_int_equal(bench.sent[0], 4);
    pass_ms(1000);
    assert_int_equal(bench.sent[0], 5);
    assert_int_equal(bench.sent[1], 0);
    set("port b lldp=yes");
    pass_ms(300);
    assert_int_equal(bench.sent[1], 1);
}

static void a_change_a_new_neighbor_or_a_new_link_is_answered_soon(void **state)
{
    pass_ms(5000);
    set("port a priority 5 lossless=yes");
    pass_ms(300);
    assert_int_equal(bench.last.pfc.enabled, 0x38);
    pass_ms(5000);
    hear(0, host_message("h", 0x38, true));
    pass_ms(300);
    assert_int_equal(bench.sent[0], 9);

    lldp_set_link(bench.lldp, 0, false, true);
    assert_column(0, "chassis", "[null]");
    pass_ms(60000);
    assert_int_equal(bench.sent[0], 9);
    lldp_set_link(bench.lldp, 0, true, true);
    pass_ms(300);
    assert_int_equal(bench.sent[0], 10);
    assert_int_equal(bench.withdrawals, 0);
}

static void what_no_longer_holds_is_withdrawn_once(void **state)
{
    pass_ms(300);
    set("port a mac=02:00:00:00:00:77"); /* which is also the chassis */
    pass_ms(300);
    assert_int_equal(bench.withdrawals, 1);
    assert_int_equal(bench.last.chassis.bytes[5], 0x77);
    set("port a lldp=no");
    set("port b lldp=yes");
    pass_ms(60000);
    assert_int_equal(bench.withdrawals, 2);
    lldp_withdraw(bench.lldp, bench.config);
    assert_int_equal(bench.withdrawals, 3);
}

static void shares_add_up_to_100_and_follow_the_weights(void **state)
{
    struct random random = {1};
    char words[64];

    for (unsigned round = 0; round < 300; round++) {
        snprintf(words, sizeof(words), "priority %u weight=%u strict=%s", round % PRIORITIES,
                 1 + (unsigned)random_below(&random, 255), random_below(&random, 4) ? "no" : "yes");
        set(words);
        pass_ms(300);

        const struct priority_config *given = bench.config->ports[0].priorities;
        const struct dcbx_ets *ets = &bench.last.recommended_ets;
        uint64_t weights = 0, percents = 0;
        for (unsigned i = 0; i < PRIORITIES; i++)
            weights += given[i].strict ? 0 : given[i].weight;
        for (unsigned i = 0; i < PRIORITIES; i++) {
            uint64_t exact = given[i].strict || !weights ? 0 : 100 * given[i].weight / weights;

            assert_int_equal(ets->class_algorithm[i], given[i].strict ? DCBX_STRICT : DCBX_ETS);
            assert_int_equal(!ets->class_percent[i], given[i].strict);
            assert_in_range(ets->class_percent[i], sub_floor(exact, PRIORITIES), exact + 1);
            percents += ets->class_percent[i];
        }
        assert_int_equal(percents, weights ? 100 : 0);
    }
}

static void roce_is_steered_to_a_lossless_priority(void **state)
{
    pass_ms(300);
    assert_int_equal(bench.last.application_count, 1 + DSCP_VALUES);
    assert_int_equal(bench.last.applications[0].priority, 3);
    set("priority 3 lossless=no");
    set("port a trust=pcp");
    pass_ms(300);
    assert_int_equal(bench.last.application_count, 1);
    assert_int_equal(bench.last.applications[0].priority, 4);
}

static void neighbors_age_out_leave_and_are_bounded(void **state)
{
    struct lldp_message leaving = host_message("two", 0x18, false);

    hear(1, host_message("one", 0x18, false));
    hear(1, leaving);
    pass_ms(50000);
    assert_column(1, "chassis", "[\"one\",\"two\"]");
    hear(1, host_message("one", 0x18, false));
    leaving.ttl_s = 0;
    hear(1, leaving);
    pass_ms(59000);
    assert_column(1, "expires_ns", "[1000000000]");
    pass_ms(1300);
    assert_column(1, "chassis", "[null]");

    for (char name[] = "a"; name[0] < 'a' + LLDP_MAX_NEIGHBORS + 2; name[0]++)
        hear(1, host_message(name, 0x18, false));
    assert_column(1, "discarded_packets", "[2,2,2,2,2,2,2,2]");
    assert_int_equal(bench.warnings, 0);
}

static void a_difference_is_told_once_with_the_name_made_safe(void **state)
{
    for (unsigned i = 0; i < 5; i++) {
        hear(1, host_message("h\n\xff", 0x08, false));
        pass_ms(30000);
    }
    assert_int_equal(bench.warnings, 1);
    assert_string_equal(bench.warning,
                        "warning: port b: the lossless priorities are 3,4 here but 3 at its "
                        "neighbour h\\x0a\\xff; set the same at both ends");
    assert_column(1, "pfc_matches", "[false]");
    set("priority 4 lossless=no");
    pass_ms(300);
    assert_column(1, "pfc_matches", "[true]");
    set("priority 3 lossless=no");
    pass_ms(300);
    assert_holds(bench.warning, "none here but 3 at");
}

static void use_modes(const char *send, const char *obey)
{
    struct error error;
    char text[256];

    snprintf(text, sizeof(text), PORTS "lldp=yes\npfc_send=%s\npfc_obey=%s\n", send, obey);
    config_free(bench.config);
    assert_int_equal(config_parse("test", text, test_catalog(), &bench.config, &error), 0);
    lldp_set_link(bench.lldp, 0, false, true);
    pass_ms(300);
}

static void only_a_port_that_uses_pfc_advertises_it(void **state)
{
    static const char *const obeys[] = {"software", "nic", "off"};
    static const struct {
        const char *send;
        uint8_t enabled[ARRAY_SIZE(obeys)];
    } modes[] = {{"frames", {0x18, 0x18, 0x18}},
                 {"backpressure", {0, 0x18, 0}},
                 {"tunnel", {0, 0, 0}},
                 {"off", {0x18, 0x18, 0}}};

    for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
        for (size_t obey = 0; obey < ARRAY_SIZE(obeys); obey++) {
            use_modes(modes[i].send, obeys[obey]);
            assert_true(bench.last.pfc.present); /* which turns a willing NIC's PFC off */
            assert_int_equal(bench.last.pfc.enabled, modes[i].enabled[obey]);
            assert_int_equal(bench.last.applications[0].priority, 3);
            assert_column(1, "pfc", modes[i].enabled[obey] ? "[[3,4]]" : "[[]]");
            assert_column(1, "lossless", "[[3,4]]");
        }
    }
}

static void a_port_that_pauses_the_link_wants_no_pfc_at_its_neighbor(void **state)
{
    use_modes("backpressure", "software");
    hear(1, host_message("h", 0, false));
    pass_ms(20000);
    assert_int_equal(bench.warnings, 0);
    assert_column(1, "pfc_matches", "[true]");
    hear(1, host_message("h", 0x18, false));
    pass_ms(300);
    assert_holds(bench.warning, "has PFC on 3,4, and so obeys no 802.3x pause; turn PFC off there");
    assert_column(1, "pfc_matches", "[false]");
}

static void a_willing_neighbor_has_time_to_follow(void **state)
{
    hear(0, host_message("quick", 0, true));
    hear(0, host_message("deaf", 0, true));
    pass_ms(5000);
    hear(0, host_message("quick", 0x18, true));
    assert_int_equal(bench.warnings, 0);
    pass_ms(30000);
    assert_int_equal(bench.warnings, 1);
    assert_holds(bench.warning, "deaf");
    hear(1, host_message("untold", 0, true));
    pass_ms(300);
    assert_holds(bench.warning, "`lldp = yes` would set it up");
}

static void a_flood_brings_few_frames_and_warnings(void **state)
{
    for (unsigned i = 0; i < 5000; i++) {
        struct lldp_message message = host_message("h", (uint8_t)i, false);

        message.ttl_s = i % 3 ? 60 : 0;
        hear(0, message);
        pass_ms(1);
    }
    assert_in_range(bench.sent[0], 1, 20);
    assert_int_equal(bench.warnings, 1);
}

static void the_longest_message_fits_and_reads_back(void **state)
{
    struct lldp_message message = host_message("", 1, true), read;
    uint8_t frame[LLDP_FRAME_BYTES];

    message.chassis.length = message.port.length = message.name.length = LLDP_TEXT_BYTES;
    message.ets.present = message.recommended_ets.present = true;
    message.application_count = DCBX_MAX_APPLICATIONS;
    message.applications[DCBX_MAX_APPLICATIONS - 1] = (struct dcbx_application){7, DCBX_TCP, 3260};
    assert_true(lldp_decode(frame, lldp_encode(frame, &message), &read));
    assert_memory_equal(read.applications, message.applications, sizeof(read.applications));
}

/* Each copy has exactly its length, so that ASan sees a read past the end. */
static void mangled_frames_are_read_within_bounds(void **state)
{
    struct random random = {2};
    struct lldp_message message;
    unsigned accepted = 0;

    pass_ms(300);
    for (unsigned round = 0; round < 4000; round++) {
        uint32_t length =
            round % 2 ? bench.length : 1 + (uint32_t)random_below(&random, bench.length);
        uint8_t *frame = memcpy(malloc(length), bench.frame, length);

        for (unsigned flips = round % 5; flips; flips--)
            frame[random_below(&random, min_u64(length, 120))] = (uint8_t)random_u64(&random);
        accepted += lldp_decode(frame, length, &message);
        lldp_receive(bench.lldp, 1, frame, length, bench.now);
        free(frame);
        json_decref(lldp_rows(bench.lldp, bench.config, 1, 2, bench.now));
        lldp_set_link(bench.lldp, 1, false, false);
    }
    assert_in_range(accepted, 1000, 2200);
}

static void a_cut_frame_is_read_only_at_the_end_of_a_tlv(void **state)
{
    struct lldp_message message;
    unsigned accepted = 0;

    pass_ms(300);
    for (uint32_t length = 0; length <= bench.length - 2; length++)
        accepted += lldp_decode(bench.frame, length, &message);
    assert_int_equal(accepted, 6); /* after the TTL, the name and each of four DCBX TLVs */
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(auto_advertises_on_nics_fast_then_slowly),
        TEST(a_change_a_new_neighbor_or_a_new_link_is_answered_soon),
        TEST(what_no_longer_holds_is_withdrawn_once),
        TEST(shares_add_up_to_100_and_follow_the_weights),
        TEST(roce_is_steered_to_a_lossless_priority),
        TEST(neighbors_age_out_leave_and_are_bounded),
        TEST(a_difference_is_told_once_with_the_name_made_safe),
        TEST(only_a_port_that_uses_pfc_advertises_it),
        TEST(a_port_that_pauses_the_link_wants_no_pfc_at_its_neighbor),
        TEST(a_willing_neighbor_has_time_to_follow),
        TEST(a_flood_brings_few_frames_and_warnings),
        TEST(the_longest_message_fits_and_reads_back),
        TEST(mangled_frames_are_read_within_bounds),
        TEST(a_cut_frame_is_read_only_at_the_end_of_a_tlv),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
