/* Header prediction, for one frame and for eight, against the parser. */
#include "dataplane/pipeline/predict.h"
#include "dataplane/pipeline/predict_wide.h"
#include "dataplane/pipeline/stages.h"
#include "tests/rig/wires.h"

#define FRAMES (2 * WIDE_FRAMES + 1)
#define ROOM_BYTES 128

static bool is_predicted(const uint8_t *bytes, unsigned length, unsigned l3, unsigned version)
{
    struct headers parsed;

    if (!has_predicted_layout(bytes, length, length, l3, version))
        return false;

    const struct headers predicted = predicted_headers(bytes, length, l3, version);
    assert_int_equal(parse_headers(bytes, length, length, &parsed), PARSE_OK);
    assert_memory_equal(&predicted, &parsed, offsetof(struct headers, roce) + 1);
    return true;
}

static void header_prediction_agrees_with_the_parser(void **state)
{
    for (unsigned layout = 0; layout < 4; layout++) {
        const unsigned l3 = layout & 1 ? 18 : 14, version = layout & 2 ? 6 : 4;
        const unsigned length = layout ? l3 + (version == 6 ? 40 : 20) + 24 : 60; /* the shortest */
        uint8_t bytes[128] = {0};

        build_frame(bytes, &(struct frame_spec){
                               .length = length, .tagged = l3 == 18, .ipv6 = version == 6});
        for (unsigned other = 0; other < sizeof(bytes); other++)
            assert_int_equal(is_predicted(bytes, other, l3, version), other == length);
        for (unsigned at = 0; at < length; at++) {
            for (unsigned change = 1; change < 256; change++) {
                bytes[at] ^= (uint8_t)change;
                is_predicted(bytes, length, l3, version);
                bytes[at] ^= (uint8_t)change;
            }
        }
    }
}

static struct {
    struct rte_mbuf mbufs[FRAMES], *each[FRAMES];
    uint8_t bytes[FRAMES][ROOM_BYTES];
} sample;

/* Frames that differ in every field that parsing copies. Payloads are left out. */
static void make_sample(void)
{
    for (unsigned n = 0; n < FRAMES; n++) {
        const unsigned length = 60 + 250 * n;
        uint8_t bytes[LONGEST_TEST_FRAME];

        build_frame(bytes, &(struct frame_spec){.from = n, .to = 30 - n, .length = length});
        store_be32(bytes + 46, 0x01020304 * (n + 1));
        bytes[42] = (uint8_t)n;
        memcpy(sample.bytes[n], bytes, min_u64(length, ROOM_BYTES));
        sample.mbufs[n] = (struct rte_mbuf){.buf_addr = sample.bytes[n],
                                            .pkt_len = length,
                                            .data_len = (uint16_t)min_u64(length, ROOM_BYTES)};
        sample.each[n] = &sample.mbufs[n];
    }
}

/* For a worker of its own, since these frames go no further and would unbalance the rig's books. */
static void start_burst(struct rx_burst *burst, unsigned first, unsigned count, bool may_route)
{
    static struct rxq rxq, *rxqs[] = {&rxq};
    static struct worker worker = {.index = 1, .rxqs = rxqs};

    worker.tables = rig.sw->tables;
    memset(burst, 0xa5, sizeof(*burst));
    rx_burst_init(burst, &worker, 0, sample.each + first, count, RX_FROM_PORT);
    burst->may_route = may_route;
    for (unsigned n = 0; n < count; n++) {
        burst->frames[n].mbuf = sample.each[first + n];
        burst->frames[n].data = sample.bytes[first + n];
        memset(meta_of(sample.each[first + n]), 0xa5, sizeof(struct frame_meta));
    }
}

/* Parses the sample as one burst, and then frame by frame. Only frame `odd` may be unusual. */
static void assert_parsed_alike(unsigned odd, bool may_route)
{
    const struct rte_mbuf *mbuf = sample.each[odd];
    const bool is_foreseen =
        has_predicted_layout(sample.bytes[odd], mbuf->data_len, mbuf->pkt_len, ETH_BYTES, 4);
    struct rx_burst whole, alone;

    start_burst(&whole, 0, FRAMES, may_route);
    const size_t wide = predict_wide(&whole);

    start_burst(&whole, 0, FRAMES, may_route);
    parse_burst(&whole);
    for (unsigned n = 0; n < FRAMES; n++) {
        const struct frame_meta meta = *meta_of(sample.each[n]);

        start_burst(&alone, n, 1, may_route);
        parse_burst(&alone);
        whole.bytes -= alone.bytes;
        assert_memory_equal(&whole.frames[n], alone.frames,
                            offsetof(struct rx_frame, exceeded_mtu));
        assert_memory_equal(&whole.frames[n].key, &alone.frames->key, sizeof(struct qp_key));
        assert_memory_equal(&meta, meta_of(sample.each[n]), sizeof(meta));
    }
    assert_int_equal(whole.bytes, 0);

    const bool is_usual = is_foreseen && whole.frames[odd].kind == RX_KIND_USUAL;
    assert_int_equal(wide, (is_usual ? FRAMES : odd) / WIDE_FRAMES * WIDE_FRAMES);
}

static void eight_frames_are_parsed_as_each_would_be_whatever_byte_is_changed(void **state)
{
    if (!__builtin_cpu_supports("avx2"))
        skip();
    rig_routed(2, "[switch]");
    make_sample();
    for (unsigned at = 0; at < 60; at++) {
        for (unsigned change = 1; change < 256; change++) {
            const unsigned odd = (at + change) % FRAMES;
            uint8_t *bytes = sample.bytes[odd], was[ROOM_BYTES];

            memcpy(was, bytes, sizeof(was));
            bytes[at] ^= (uint8_t)change;
            assert_parsed_alike(odd, true);
            assert_parsed_alike(odd, false); /* in which the checksum hides no other change */
            memcpy(bytes, was, sizeof(was));
        }
    }
}

static void eight_frames_are_parsed_as_each_would_be_whatever_their_lengths(void **state)
{
    static const int changes[] = {-1, 1, 256, 0x10000};

    if (!__builtin_cpu_supports("avx2"))
        skip();
    rig_routed(2, "[switch]");
    for (unsigned odd = 1; odd < FRAMES; odd++) {
        for (uint16_t readable = 0; readable <= 64; readable++) {
            make_sample();
            sample.mbufs[odd].data_len = readable;
            assert_parsed_alike(odd, true);
        }
        for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
            make_sample();
            sample.mbufs[odd].pkt_len += (uint32_t)changes[i];
            assert_parsed_alike(odd, true);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(header_prediction_agrees_with_the_parser),
        RIG_TEST(eight_frames_are_parsed_as_each_would_be_whatever_byte_is_changed),
        RIG_TEST(eight_frames_are_parsed_as_each_would_be_whatever_their_lengths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
