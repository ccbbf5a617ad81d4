/* Frames to control, and from it. */
#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/cpu/punt.h"
#include "tests/rig/rig.h"

#define FRAME_BYTES 100

static unsigned letters[RIG_PORTS][PUNT_CLASSES];
static uint8_t last_letter[MSG_MAX_BYTES];

static void count_letter(void *context, const struct msg *msg)
{
    letters[msg->port][msg->kind]++;
    memcpy(last_letter, msg->bytes, msg->length);
}

static void collect(void)
{
    while (punt_collect(rig.sw, count_letter, NULL))
        ;
}

static void start(const char *settings)
{
    rig_with_slow_path(3, "%s", settings);
    memset(letters, 0, sizeof(letters));
}

static void build_of_class(uint8_t *frame, unsigned port, enum punt_class kind, unsigned length)
{
    build_frame(frame, &(struct frame_spec){.from = port,
                                            .to = 2,
                                            .length = length,
                                            .udp_port = kind == PUNT_ROUTING ? 3784 : 9,
                                            .ttl = 1});
    if (kind != PUNT_ERROR)
        frame[33] = 1; /* the gateway */
    seal_ipv4(frame + 14);
    if (kind == PUNT_GROUP || kind == PUNT_NEIGHBOR)
        memset(frame, 0xff, 6);
    if (kind == PUNT_NEIGHBOR)
        frame[13] = 6;
    if (kind == PUNT_LINK) {
        memcpy(frame, (uint8_t[]){1, 0x80, 0xc2, 0, 0, 0x0e}, 6);
        memcpy(frame + 12, (uint8_t[]){0x88, 0xcc}, 2);
    }
}

static void send_of_class(unsigned port, enum punt_class kind)
{
    uint8_t frame[FRAME_BYTES];

    build_of_class(frame, port, kind, sizeof(frame));
    rig_inject_raw(port, frame, sizeof(frame));
}

/* As docs/routing.md gives them. */
static const struct {
    enum punt_class kind;
    unsigned rate, burst;
} classes[] = {
    {PUNT_LINK, 200, 64},     {PUNT_NEIGHBOR, 2000, 1024}, {PUNT_ROUTING, 20000, 512},
    {PUNT_LOCAL, 10000, 512}, {PUNT_GROUP, 500, 64},       {PUNT_ERROR, 500, 64},
};

static void a_flood_gets_its_rate_and_takes_from_no_other_class_or_port(void **state)
{
    for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
        enum punt_class kind = classes[i].kind;

        start("");
        for (unsigned ms = 0; ms < 100; ms++) {
            rig_run(MS);
            for (unsigned n = 0; n < 100; n++)
                send_of_class(0, kind);
            collect();
        }

        unsigned passed = letters[0][kind], due = classes[i].burst + classes[i].rate * 99 / 1000;
        assert_in_range(passed, due, due + 1);
        assert_int_equal(rig_drops(DROP_CONTROL_LIMIT), kind == PUNT_ERROR ? 0 : 10000 - passed);
        assert_int_equal(rig_drops(DROP_TTL), kind == PUNT_ERROR ? 10000 : 0);
        for (size_t other = 0; other < ARRAY_SIZE(classes); other++) {
            send_of_class(other == i, classes[other].kind);
            collect();
            assert_int_equal(letters[other == i][classes[other].kind], 1);
        }
    }
}

static void a_control_that_lags_costs_only_its_own_frames(void **state)
{
    uint8_t frame[4000];

    start("");
    struct flow *flow = rig_simple_flow(1, 2, LOSSLESS_DSCP, 1000, 2000);

    build_of_class(frame, 0, PUNT_LOCAL, sizeof(frame));
    for (unsigned n = 0; n < 300; n++) {
        rig_inject_raw(0, frame, sizeof(frame));
        rig_run(MS);
    }
    send_of_class(0, PUNT_NEIGHBOR);
    collect();
    assert_int_equal(flow->delivered, 2000);
    assert_int_equal(letters[0][PUNT_NEIGHBOR], 1);
    assert_int_equal(letters[0][PUNT_LOCAL], MSG_RING_BYTES / msg_span(sizeof(frame)));
    assert_int_equal(rig_drops(DROP_CONTROL_LIMIT), 300 - letters[0][PUNT_LOCAL]);

    for (unsigned n = 0; n < 300; n++) { /* round the ring several times */
        frame[sizeof(frame) - 1] = (uint8_t)n;
        rig_inject_raw(0, frame, sizeof(frame));
        collect();
        assert_memory_equal(last_letter, frame, sizeof(frame));
    }
}

static void control_gets_the_mtu_and_the_start_of_each_frame_that_is_too_long(void **state)
{
    uint8_t frame[2000];
    struct too_long_packet told;

    start("[port p1]\nmtu = 1500");
    build_frame(frame, &(struct frame_spec){.to = 1, .length = sizeof(frame)});
    rig_inject_raw(0, frame, sizeof(frame));
    collect();
    memcpy(&told, last_letter, sizeof(told));
    assert_int_equal(told.mtu, 1500);
    assert_memory_equal(told.packet, frame + ETH_BYTES, sizeof(told.packet));

    frame[20] = 0; /* no DF */
    seal_ipv4(frame + 14);
    rig_inject_raw(0, frame, sizeof(frame));
    collect();
    assert_int_equal(letters[0][PUNT_TOO_LONG], 2);
    assert_int_equal(rig_drops(DROP_MTU), 2);
}

static void own_frames_have_a_reserve_of_which_half_is_kept_for_arp(void **state)
{
    uint8_t data[FRAME_BYTES], arp[FRAME_BYTES];

    start("[port p1]\nblocked = yes");
    build_of_class(data, 0, PUNT_LOCAL, sizeof(data));
    build_of_class(arp, 0, PUNT_NEIGHBOR, sizeof(arp));
    for (unsigned n = 0; n < 200; n++) {
        assert_true(cpu_tx_send(rig.sw, 1, 0, n < 100 ? data : arp, FRAME_BYTES));
        rig_run(US);
    }
    assert_int_equal(rig_drops(DROP_CPU_TX_LIMIT), 200 - CPU_TX_RESERVE_FRAMES);
    rig_drain();
    assert_int_equal(rig_queue(1, 7).frames, CPU_TX_RESERVE_FRAMES / 2);
    assert_int_equal(rig.peers[1].record_count, CPU_TX_RESERVE_FRAMES);
    assert_memory_equal(rig.peers[1].last, data, sizeof(data));
}

static void arp_passes_a_full_and_paused_queue(void **state)
{
    uint8_t arp[FRAME_BYTES];

    start("[buffer]\nsize = 2MiB");
    rig_storm(1, 1 << 3, 20 * MS);
    rig_run(10 * US);
    rig_simple_flow(0, 1, LOSSLESS_DSCP, 1000, ENDLESS);
    rig_run(5 * MS);
    assert_true(rig_is_pausing(0, 3));

    build_of_class(arp, 0, PUNT_NEIGHBOR, sizeof(arp));
    assert_true(cpu_tx_send(rig.sw, 1, 0, arp, 42));
    rig_run(US);
    assert_int_equal(rig.peers[1].record_count, 1);
    assert_int_equal(rig.peers[1].last_length, 60);
}

static void the_kernel_cannot_send_a_pause_or_a_stub(void **state)
{
    uint8_t frame[60];

    start("");
    assert_false(cpu_tx_send(rig.sw, 1, 0, frame, build_pfc(frame, 0, 8, 100)));
    assert_false(cpu_tx_send(rig.sw, 1, 0, frame, 13));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_flood_gets_its_rate_and_takes_from_no_other_class_or_port),
        RIG_TEST(a_control_that_lags_costs_only_its_own_frames),
        RIG_TEST(control_gets_the_mtu_and_the_start_of_each_frame_that_is_too_long),
        RIG_TEST(own_frames_have_a_reserve_of_which_half_is_kept_for_arp),
        RIG_TEST(arp_passes_a_full_and_paused_queue),
        RIG_TEST(the_kernel_cannot_send_a_pause_or_a_stub),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
