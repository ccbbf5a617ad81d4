/* Frames that a bridge or a router forwards, although no RoCE host would send them. */
#include "dataplane/stats/workers.h"
#include "tests/rig/rig.h"

#define LENGTH 120

static void start(bool bridged, const char *settings)
{
    (bridged ? rig_bridged : rig_routed)(2, "%s", settings);
}

/* The rig checks that the frame is unchanged, and that its padding is zeros. */
static void assert_forwarded(const uint8_t *frame, unsigned length, unsigned leaves_with)
{
    size_t before = rig.peers[1].record_count;

    rig_inject_raw(0, frame, length);
    rig_run(US);
    assert_int_equal(rig.peers[1].record_count, before + 1);
    assert_int_equal(rig.peers[1].last_length, leaves_with);
    assert_int_equal(rig_all_drops(), 0);
}

/* Returns the frame's length, with `l4_bytes` after the IP header. */
static unsigned build(uint8_t *frame, struct frame_spec spec, unsigned protocol, unsigned l4_bytes)
{
    spec.to = 1;
    spec.length = LENGTH;
    spec.bridged = rig.bridged;
    build_frame(frame, &spec);

    uint8_t *ip = frame + l3_offset(frame), *l4 = ip + (spec.ipv6 ? 40 : 20);
    store_be16(ip + (spec.ipv6 ? 4 : 2), (uint16_t)(l4_bytes + (spec.ipv6 ? 0 : 20)));
    ip[spec.ipv6 ? 6 : 9] = (uint8_t)protocol;
    store_be16(l4 + 4, (uint16_t)l4_bytes);
    if (!spec.ipv6)
        seal_ipv4(ip);
    return (unsigned)(l4 - frame) + l4_bytes;
}

static uint64_t qps_created(void)
{
    return worker_stats_total(rig.sw).counters.qps_created;
}

static void tcp_and_udp_too_short_for_roce_are_forwarded_and_padded(void **state)
{
    uint8_t frame[LENGTH];

    for (unsigned kind = 0; kind < 8; kind++) {
        start(kind & 1, " ");
        for (unsigned l4_bytes = 0; l4_bytes < 24; l4_bytes++) {
            unsigned length =
                build(frame, (struct frame_spec){.ipv6 = kind & 2}, kind & 4 ? 6 : 17, l4_bytes);

            assert_forwarded(frame, length, length < 60 ? 60 : length);
        }
        assert_int_equal(qps_created(), 0);
    }
}

static void udp_with_a_wrong_length_is_forwarded_and_is_no_qp(void **state)
{
    static const uint16_t lengths[] = {0, 7, 39, 41, 65535};
    uint8_t frame[LENGTH];

    for (unsigned kind = 0; kind < 4; kind++) {
        start(kind & 1, " ");

        unsigned length = build(frame, (struct frame_spec){.ipv6 = kind & 2}, 17, 40);
        for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
            store_be16(frame + length - 36, lengths[i]);
            assert_forwarded(frame, length, length);
        }
        assert_int_equal(qps_created(), 0);
    }
}

static void a_bridge_does_not_judge_ip_headers(void **state)
{
    uint8_t frame[LENGTH];

    start(true, "[priority 0]\necn = yes\necn_min = 0\necn_max = 0");
    for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
        unsigned whole = build(frame, (struct frame_spec){.ipv6 = ipv6, .ecn = ECT0}, 17, 40);

        for (unsigned length = 14; length < whole; length++)
            assert_forwarded(frame, length, length < 60 ? 60 : length);
        frame[14] = 0x55;
        assert_forwarded(frame, whole, whole);
    }
}

static void roce_is_padded_as_it_arrives_and_when_it_loses_its_tag(void **state)
{
    uint8_t frame[LENGTH];

    for (unsigned bridged = 0; bridged < 2; bridged++) {
        start(bridged, " ");
        for (unsigned tagged = 0; tagged < 2; tagged++) {
            for (unsigned l4_bytes = 16; l4_bytes < 32; l4_bytes++) {
                unsigned length = build(frame, (struct frame_spec){.tagged = tagged}, 17, l4_bytes);

                assert_forwarded(frame, length, l4_bytes < 26 ? 60 : 34 + l4_bytes);
            }
        }
        assert_int_equal(qps_created(), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(tcp_and_udp_too_short_for_roce_are_forwarded_and_padded),
        RIG_TEST(udp_with_a_wrong_length_is_forwarded_and_is_no_qp),
        RIG_TEST(a_bridge_does_not_judge_ip_headers),
        RIG_TEST(roce_is_padded_as_it_arrives_and_when_it_loses_its_tag),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
