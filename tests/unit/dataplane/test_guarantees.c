/*
 * Seeded property tests. The rig itself checks that frames are unchanged, in order and balanced;
 * these add that no lossless frame is lost, whatever the traffic, the pauses and the changes.
 * ROCESW_SEEDS=N runs more seeds.
 */
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/pipeline/predict.h"
#include "tests/rig/rig.h"
#include "tests/rig/seeds.h"

#define PICK(...)                                                                                  \
    pick((const char *const[]){__VA_ARGS__}, ARRAY_SIZE(((const char *const[]){__VA_ARGS__})))

static struct random dice;

static unsigned roll(unsigned bound)
{
    return (unsigned)random_below(&dice, bound);
}

static const char *pick(const char *const *choices, size_t count)
{
    return choices[roll((unsigned)count)];
}

static void build_switch(void)
{
    unsigned ports = 2 + roll(5), workers = 1 + roll(3), lag_us = roll(2) * (1 + roll(10));
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");

    /* A pause may wait for its reader, then its owner, then the burst that the owner makes up. */
    fprintf(out, "[switch]\ncores = %.*s\nstall = %uus\n", (int)(2 * workers - 1), "0,0,0",
            4 * lag_us);
    fprintf(out, "[buffer]\ncell = %s\n", PICK("64", "208", "256", "1024"));
    fprintf(out, "descriptors = %s\n[qps]\nageing = 1ms\n", PICK("auto", "auto", "256"));
    fprintf(out, "capacity = %s\n[priority 3]\nalpha = 1/128\n", PICK("2", "1024"));
    for (unsigned port = 0; port < ports; port++) {
        fprintf(out, "[port p%u]\nspeed = %s\n", port, PICK("2G", "10G", "25G"));
        fprintf(out, "wire_speed = %s\n", PICK("auto", "auto", "25G"));
        fprintf(out, "delay = %uns\npeer_response = 2us\n", roll(3000));
        fprintf(out, "worker = %u\n", roll(workers));
        fprintf(out, "rx_queues = %u\n", roll(3) ? 1 : 1 + roll(workers));
        fprintf(out, "pfc_send = %s\n",
                PICK("frames", "frames", "frames", "tunnel", "backpressure"));
    }
    fclose(out);

    bool bridged = roll(4) == 0;
    (bridged ? rig_bridged : rig_routed)(ports, "%s", text);
    for (unsigned port = 0; port < ports; port++) {
        rig.peers[port].reaction = roll(2) ? 2 * US : 0;
        if (bridged) /* teach it, since flooding is lossy */
            rig_inject_frame((struct frame_spec){.from = port, .to = 99});
    }
    rig.random.state = current_seed;
    rig.memory = rig_plan()->descriptors + (uint64_t)BURST * workers + 4096;
    rig.lag = lag_us * US;
}

static void add_flow(void)
{
    const unsigned dscps[] = {LOSSLESS_DSCP, LOSSLESS_DSCP, 32, LOSSY_DSCP, 48};
    const unsigned lengths[] = {82, 209, 257, 1082, 4170};
    unsigned ports = rig.sw->port_count;
    struct flow flow = {.count = 1 + roll(600)};

    flow.frame.from = roll(ports);
    flow.frame.to =
        roll(2) && flow.frame.from ? 0 : (flow.frame.from + 1 + roll(ports - 1)) % ports;
    flow.frame.dscp = dscps[roll(5)];
    flow.frame.length = lengths[roll(5)];
    flow.frame.ecn = roll(4);
    flow.frame.ipv6 = roll(2);
    flow.frame.tagged = roll(8) == 0;
    flow.max_length = roll(3) ? 0 : 4200;
    if (rig.flow_count < RIG_FLOWS)
        rig_flow(flow);
}

static void change_something(unsigned port)
{
    unsigned priority = 3 + roll(2);

    switch (roll(8)) {
    case 0:
        rig_set("port p%u priority %u alpha=%s", port, priority, PICK("1/256", "1/64", "1", "64"));
        break;
    case 1:
        rig_set("priority %u reserved=%s", priority, PICK("0", "1KB", "20KB"));
        break;
    case 2:
        rig_set("priority %u %s", priority,
                PICK("xon=0 xon_offset=0", "xon=1MB", "xon=0 xon_offset=100KB"));
        break;
    case 3:
        rig_set("priority %u %s", priority,
                PICK("ecn_min=0 ecn_max=10KB", "ecn_min=50KB ecn_max=1MB"));
        break;
    case 4:
        rig_set("priority %u %s", priority,
                PICK("strict=yes", "strict=no weight=1", "strict=no weight=200"));
        break;
    case 5:
        rig_set("%s", PICK("buffer policy=static", "buffer policy=dynamic", "policy static limit=0",
                           "policy static limit=1GB"));
        break;
    case 6:
        rig_set("priority 1 %s",
                PICK("queue_alpha=64", "queue_alpha=1/256", "wred=yes wred_min=0 wred_max=50KB"));
        break;
    default:
        rig_set("port p%u blocked=%s", port, PICK("yes", "no", "no"));
    }
}

static void do_something(void)
{
    unsigned port = roll(rig.sw->port_count);
    struct peer *peer = &rig.peers[port];

    switch (roll(10)) {
    case 0:
        rig_storm(port, roll(256), roll(300) * US);
        peer->storm.quanta = roll(3) ? roll(4000) : 0;
        peer->storm.period = (10 + roll(100)) * US;
        break;
    case 1: /* a device that refuses XOFF too would break the terms, so only where none is sent */
        if (sw_config(rig.sw)->ports[port].pfc_send == PFC_SEND_BACKPRESSURE)
            peer->accepts = roll(2) ? roll(20) : ENDLESS;
        break;
    case 2:
    case 3:
    case 4:
        change_something(port);
        break;
    case 5:
        if (roll(4) == 0)
            rig_clear();
        break;
    default:
        add_flow();
    }
}

static void lossless_frames_survive_random_traffic_pauses_and_changes(void **state)
{
    uint64_t pauses = 0, marks = 0, lossy_losses = 0;

    while (next_seed(120)) {
        dice.state = current_seed;
        build_switch();
        for (unsigned step = 0; step < 80; step++) {
            do_something();
            rig_run(roll(40) * US);
        }
        rig_drain();
        for (const struct flow *flow = rig.flows; flow < rig.flows + rig.flow_count; flow++) {
            if (flow->frame.dscp == LOSSLESS_DSCP || flow->frame.dscp == 32)
                assert_int_equal(flow->delivered, flow->sent);
            lossy_losses += flow->sent - flow->delivered;
            marks += flow->marked;
        }
        for (unsigned port = 0; port < rig.sw->port_count; port++)
            pauses += rig.peers[port].pfc_count;
    }
    if (seed_count(120) >= 120) /* it did meet congestion */
        assert_true(pauses > 1000 && marks > 1000 && lossy_losses > 1000);
}

/* Links fail and the watchdog drops, so frames are lost; each must have its reason. */
static void every_loss_has_a_reason_when_links_fail(void **state)
{
    while (next_seed(30)) {
        dice.state = ~current_seed;
        build_switch();
        rig_set("watchdog action=drop detection=100ms");
        rig.lag = 0;
        for (unsigned step = 0; step < 60; step++) {
            unsigned port = roll(rig.sw->port_count);

            add_flow();
            if (roll(4) == 0)
                rig_link(port, roll(2));
            if (roll(20) == 0)
                rig_storm(port, 0xff, 150 * MS);
            rig_run(roll(15) ? roll(40) * US : 60 * MS);
        }
        rig_drain();

        /* A dead port's MACs are forgotten, and frames to them are flooded. */
        uint64_t flooded = rig.bridged ? rig_drops(DROP_NO_PORT) + rig_drops(DROP_FLOOD_LIMIT) : 0;
        assert_int_equal(rig_all_drops(),
                         flooded + rig_drops(DROP_LINK_DOWN) + rig_drops(DROP_WATCHDOG) +
                             rig_drops(DROP_INGRESS_LIMIT) + rig_drops(DROP_QUEUE_LIMIT));
    }
}

static unsigned seed_frame(uint8_t *frame, unsigned kind)
{
    if (kind >= 8)
        return build_pfc(frame, 0, 1 << 3, 1);
    return build_frame(frame, &(struct frame_spec){.to = 1,
                                                   .length = 90,
                                                   .ecn = ECT0,
                                                   .ipv6 = kind & 1,
                                                   .tagged = kind & 2,
                                                   .bridged = kind & 4});
}

static void every_truncation_is_counted(void **state)
{
    uint8_t frame[90];

    rig_routed(2, " ");
    for (unsigned kind = 0; kind <= 8; kind++) {
        unsigned whole = kind == 8 ? 34 : 90;

        seed_frame(frame, kind < 8 ? kind & 3 : kind); /* for the router */
        rig_clear();
        for (unsigned length = 0; length < whole; length++)
            rig_inject_raw(0, frame, length);
        assert_int_equal(rig_drops(DROP_TRUNCATED), whole);
    }
}

static void impossible_headers_are_counted(void **state)
{
    const struct {
        unsigned kind, at, value;
    } faults[] = {{0, 14, 0x65}, {0, 14, 0x44}, {0, 17, 19}, {1, 14, 0x40}};
    uint8_t frame[90];

    rig_routed(2, " ");
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        seed_frame(frame, faults[i].kind);
        frame[faults[i].at] = (uint8_t)faults[i].value;
        rig_inject_raw(0, frame, sizeof(frame));
        assert_int_equal(rig_drops(DROP_MALFORMED), i + 1);
    }

    /* Untagged on its way out, this would pause the next hop. */
    seed_frame(frame, 6);
    memcpy(frame + 16, (uint8_t[]){0x88, 0x08, 1, 1}, 4);
    rig_inject_raw(0, frame, sizeof(frame));
    assert_int_equal(rig_drops(DROP_MALFORMED), ARRAY_SIZE(faults) + 1);
}

static void header_prediction_agrees_with_the_parser(void **state)
{
    unsigned predicted[4] = {0};

    dice.state = 0;
    for (unsigned round = 0; round < 1000000; round++) {
        uint8_t frame[90];
        uint32_t length = seed_frame(frame, roll(4)) - roll(2) * roll(4);
        uint32_t readable = roll(4) ? length : roll(length);
        struct headers parsed;

        length += roll(50) ? 0 : 65536;
        frame[12 + roll(54)] ^= (uint8_t)(1U << roll(8));

        bool roce = parse_headers(frame, readable, length, &parsed) == PARSE_OK && parsed.roce;
        for (unsigned layout = 0; layout < 4; layout++) {
            unsigned version = layout % 2 ? 6 : 4, l3 = layout / 2 ? TAGGED_ETH_BYTES : ETH_BYTES;
            struct headers quick = predicted_headers(frame, length, l3, version);
            bool expected = roce && parsed.ip_version == version && parsed.l3 == l3 &&
                            parsed.l4 == quick.l4 && parsed.l3 + parsed.ip_bytes == length &&
                            readable >= ETH_MIN_FRAME_BYTES;

            assert_int_equal(has_predicted_layout(frame, readable, length, l3, version), expected);
            if (expected)
                assert_memory_equal(&quick, &parsed, offsetof(struct headers, roce) + 1);
            predicted[layout] += expected;
        }
    }
    for (unsigned layout = 0; layout < 4; layout++)
        assert_true(predicted[layout] > 25000);
}

static void mangled_frames_harm_nothing(void **state)
{
    const uint8_t values[] = {0,    1,    4,    6,    8,    17,   0x45, 0x46,
                              0x4f, 0x60, 0x81, 0x86, 0x88, 0xdd, 0xff};

    for (unsigned bridged = 0; bridged < 2; bridged++) {
        (bridged ? rig_bridged
                 : rig_routed)(3, "[qps]\ncapacity = 100\n[priority 0]\necn_min = 0\necn_max = 0");
        dice.state = bridged;
        for (unsigned round = 0; round < 60000; round++) {
            uint8_t frame[90];
            unsigned kind = roll(9), length = seed_frame(frame, kind);

            for (unsigned n = 1 + roll(3); n > 0; n--)
                frame[roll(length)] = roll(2) ? values[roll(sizeof(values))] : (uint8_t)roll(256);
            if (!(kind & 9) && roll(2))
                seal_ipv4(frame + (kind & 2 ? 18 : 14));
            rig_inject_raw(0, frame, roll(4) ? length : roll(length));
            if (round % 64 == 0)
                rig_run(10 * US);
        }
        rig_drain();
        assert_int_equal(frame_stats_read(rig.sw).received, 60000);
        assert_true(frame_stats_read(rig.sw).sent > 5000);
    }
}

static int name_the_seed(void **state)
{
    tell_failed_seed();
    return rig_teardown(state);
}

static void totals_balance_when_workers_clear_at_different_times(void **state)
{
    rig_routed(2, "[switch]\ncores = 0-1\nstall = 100us");
    rig.lag = 20 * US;
    rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, ENDLESS)->percent = 30;
    for (unsigned n = 0; n < 50; n++) {
        rig_clear();
        for (unsigned step = 0; step < 10; step++)
            rig_run(5 * US); /* which audits */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(totals_balance_when_workers_clear_at_different_times),
        cmocka_unit_test_teardown(lossless_frames_survive_random_traffic_pauses_and_changes,
                                  name_the_seed),
        cmocka_unit_test_teardown(every_loss_has_a_reason_when_links_fail, name_the_seed),
        RIG_TEST(every_truncation_is_counted),
        RIG_TEST(impossible_headers_are_counted),
        RIG_TEST(header_prediction_agrees_with_the_parser),
        RIG_TEST(mangled_frames_harm_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
