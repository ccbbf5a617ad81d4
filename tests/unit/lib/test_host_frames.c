/* What a host puts on the wire, and what it makes of frames that are wrong. */
#include <errno.h>
#include <stdio.h>

#include "lib/net/icrc.h"
#include "tests/unit/lib/host_rig.h"

/* Tests run in the build folder, which is in the root of the repository. */
#define CNP_CAPTURE "../../shared/captures/public/cx4lx_cnp.pcap"
#define PCAP_FIRST_FRAME 40

static void cnp_is_byte_for_byte_that_of_a_connectx(void **state)
{
    struct host_spec spec = {.mac = {{0x7c, 0xfe, 0x90, 0x64, 0x3b, 0x32}},
                             .address = {4, {10, 0, 17, 1}}};
    struct host_path path = {.next_hop = {{0xe4, 0x1d, 0x2d, 0xab, 0x2b, 0xc2}},
                             .peer = {4, {10, 0, 18, 1}},
                             .peer_qp_number = 0x118};
    struct roce_template template;
    uint8_t capture[256];
    uint8_t made[256];
    FILE *file = fopen(CNP_CAPTURE, "rb");

    if (!file)
        skip();

    size_t capture_bytes = fread(capture, 1, sizeof(capture), file);
    fclose(file);
    roce_template_init(&template, &spec, &path, 5);

    uint32_t length = roce_write_cnp(&template, 48, 6, 0x718c, made);
    roce_finish(&template, made, length, CNP_RESERVED_BYTES);
    assert_int_equal(length, capture_bytes - PCAP_FIRST_FRAME);
    assert_memory_equal(made, capture + PCAP_FIRST_FRAME, length);
}

static void check_data_frame(struct rig *rig, uint8_t opcode, uint32_t body_bytes, uint32_t pad)
{
    struct frame frame = rig_take(rig, 0);
    struct headers headers = headers_of(&frame);

    assert_true(headers.roce && icrc_is_valid(frame.bytes, &headers));
    assert_int_equal(headers.tag, host_spec(rig->hosts[0])->vlan ? 0x6000 | 100 : 0);
    assert_int_equal(headers.traffic_class, 106);
    assert_int_equal(load_be16(frame.bytes + headers.l4), 49492); /* Linux's, for QPs 17 and 20 */
    assert_int_equal(bth_of(&frame)[BTH_OPCODE], opcode);
    assert_int_equal(roce_pad_bytes(bth_of(&frame)), pad);
    assert_int_equal(frame.length, headers.l4 + 24 + body_bytes + pad);
    assert_true(frame.length <= host_max_frame_bytes(host_spec(rig->hosts[0])));
    rig_give(rig, 1, &frame);
}

static void messages_are_cut_into_frames(void **state)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        struct host_spec spec = rig_spec(variant & 1 ? 6 : 4);
        struct flow flow;

        spec.vlan = variant & 2 ? 100 : 0;

        struct rig *rig = rig_create(spec, 2);
        rig_connect(rig, &flow, 0, 1);
        rig_write(rig, &flow, 2001);
        rig_write(rig, &flow, 0);
        rig_post(rig, &flow, (struct host_message){HOST_SEND, .bytes = 3000});
        rig_post(rig, &flow, (struct host_message){HOST_SEND, .bytes = 998, .repeats = 1});
        check_data_frame(rig, 0x06, 1016, 0);
        check_data_frame(rig, 0x07, 1000, 0);
        check_data_frame(rig, 0x08, 1, 3);
        check_data_frame(rig, 0x0a, 16, 0);
        check_data_frame(rig, 0x00, 1000, 0);
        check_data_frame(rig, 0x01, 1000, 0);
        check_data_frame(rig, 0x02, 1000, 0);
        check_data_frame(rig, 0x04, 998, 2);
        check_data_frame(rig, 0x04, 998, 2);

        struct frame ack = rig_take(rig, 1);
        assert_int_equal(psn_of(&ack), 8);
        assert_int_equal(load_be32(bth_of(&ack) + BTH_BYTES), 0x1f000005);
        rig_give(rig, 0, &ack);
        assert_int_equal(flow.completed, 5);
        assert_int_equal(flow.received_bytes, 6997);
        assert_int_equal(host_deadline(rig->hosts[0]), TICK_NEVER);
        rig_free(rig);
    }
}

static void headers_only_writes_the_same_headers_and_no_more(void **state)
{
    struct frame frames[2];

    for (unsigned brief = 0; brief < 2; brief++) {
        struct host_spec spec = rig_spec(6);
        struct flow flow;

        spec.vlan = 7;
        spec.headers_only = brief;

        struct rig *rig = rig_create(spec, 2);
        rig_connect_by(rig, &flow, 0, 1, (struct host_path){.send_psn = 0x55});
        rig_write(rig, &flow, 1000);
        frames[brief] = rig_take(rig, 0);
        rig_give(rig, 1, &frames[brief]);
        assert_int_equal(flow.received_bytes, 1000);
        rig_free(rig);
    }
    assert_int_equal(frames[0].length, frames[1].length);
    assert_memory_equal(frames[0].bytes, frames[1].bytes, 94);
    assert_int_equal(frames[0].bytes[HOST_HEADER_BYTES], 0x55);
    assert_int_equal(frames[1].bytes[HOST_HEADER_BYTES], 0);
}

static void wrong_frames_are_counted_by_cause(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 3);
    struct flow flow;

    rig_connect(rig, &flow, 0, 1);
    rig_write(rig, &flow, 100);

    struct frame good = rig_take(rig, 0);
    struct frame bad = good;
    bad.bytes[100] ^= 1;
    rig_give(rig, 1, &bad);
    assert_int_equal(rig_counters(rig, 1).bad_icrcs, 1);
    bad = good;
    bad.bytes[ETH_BYTES + IPV4_TTL]--;
    rig_give(rig, 1, &bad);
    assert_int_equal(rig_counters(rig, 1).malformed, 1);
    rig_give(rig, 2, &good);
    assert_int_equal(rig_counters(rig, 2).ignored, 1);
    assert_int_equal(flow.received, 0);
    mark(&good);
    rig_give(rig, 1, &good);
    assert_int_equal(flow.received, 1);
    host_qp_close(flow.qps[1]);
    assert_int_equal(host_deadline(rig->hosts[1]), TICK_NEVER);
    rig_give(rig, 1, &good);
    assert_int_equal(rig_counters(rig, 1).unknown_qp, 1);
    rig_free(rig);
}

/* Frames are copied to buffers of their exact size, so that ASan sees any read past the end. */
static void damaged_frames_harm_nothing(void **state)
{
    struct random random = {1};

    for (uint8_t version = 4; version <= 6; version += 2) {
        struct host_spec spec = rig_spec(version);
        struct frame samples[3];
        struct error error;
        struct flow flow;

        spec.nic.check_icrc = false;
        spec.callbacks.completed = NULL;

        struct rig *rig = rig_create(spec, 2);
        rig_connect(rig, &flow, 0, 1);
        rig_write(rig, &flow, 0);
        samples[0] = rig_take(rig, 0);
        rig_give(rig, 1, &samples[0]);
        samples[1] = rig_take(rig, 1);
        assert_int_equal(host_resolve(rig->hosts[0], &host_spec(rig->hosts[1])->address, &error),
                         0);
        samples[2] = rig_take(rig, 0);
        for (unsigned trial = 0; trial < 60000; trial++) {
            const struct frame *sample = &samples[trial % 3];
            uint32_t length = trial % 4 ? sample->length : 1 + trial / 12 % sample->length;
            uint8_t *copy = memcpy(malloc(length), sample->bytes, length);

            copy[random_below(&random, length)] = (uint8_t)random_u64(&random);
            host_receive(rig->hosts[trial % 3 != 1], copy, length, length, rig->now);
            free(copy);
        }
        assert_int_equal(rig_counters(rig, 1).rx_packets, 40001);
        assert_true(rig_counters(rig, 1).malformed > 5000);
        rig_free(rig);
    }
}

static void neighbors_are_resolved_by_asking(void **state)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        struct host_spec spec = rig_spec(variant & 1 ? 6 : 4);
        struct error error;

        spec.vlan = variant & 2 ? 100 : 0;

        struct rig *rig = rig_create(spec, 3);
        const struct host_spec *wanted = host_spec(rig->hosts[1]);
        assert_int_equal(host_resolve(rig->hosts[0], &wanted->address, &error), 0);

        struct frame frame = rig_take(rig, 0);
        rig_give(rig, 1, &frame);
        rig_give(rig, 2, &frame);
        assert_int_equal(host_deadline(rig->hosts[2]), TICK_NEVER);
        host_announce(rig->hosts[2]);
        frame = rig_take(rig, 2);
        rig_give(rig, 0, &frame);
        assert_null(host_neighbor(rig->hosts[0], &wanted->address));
        frame = rig_take(rig, 1);
        rig_give(rig, 0, &frame);
        assert_non_null(host_neighbor(rig->hosts[0], &wanted->address));
        assert_memory_equal(host_neighbor(rig->hosts[0], &wanted->address), &wanted->mac, 6);
        assert_int_equal(rig_counters(rig, 0).discovery_received, 2);
        rig_free(rig);
    }
}

/* Sends 20 marked frames, 8.656 us apart, and returns the last frame that came back. */
static struct frame notify_of_marks(enum nic_notify notify, tick_t interval, uint64_t expected)
{
    struct host_spec spec = rig_spec(4);
    struct frame reply = {0};
    struct flow flow;

    spec.nic.notify = notify;
    spec.nic.cnp_interval = interval;
    spec.nic.ack_interval = 1000;
    spec.nic.ack_dscp = 56;

    struct rig *rig = rig_create(spec, 2);
    rig_connect(rig, &flow, 0, 1);
    rig_write(rig, &flow, 100000);
    for (unsigned i = 0; i < 20; i++) {
        struct frame frame = rig_take(rig, 0);

        mark(&frame);
        rig_give(rig, 1, &frame);
        if (host_deadline(rig->hosts[1]) != TICK_NEVER) {
            reply = rig_take(rig, 1);
            rig_give(rig, 0, &reply);
        }
    }
    assert_int_equal(rig_counters(rig, 1).qps.marks, 20);
    assert_int_equal(rig_counters(rig, 1).qps.cnps_sent, expected);
    assert_int_equal(rig_counters(rig, 0).qps.cnps_received, expected);
    assert_int_equal(host_qp_rate_bps(flow.qps[0], 2 * MS) < GBPS, expected > 0);
    rig_free(rig);
    return reply;
}

static void marks_are_reported_as_set(void **state)
{
    struct frame cnp = notify_of_marks(NIC_NOTIFY_CNP, 50 * US, 4);
    struct frame ack = notify_of_marks(NIC_NOTIFY_ACK, 0, 20);

    notify_of_marks(NIC_NOTIFY_OFF, 0, 0);
    assert_int_equal(bth_of(&cnp)[BTH_OPCODE], OPCODE_CNP);
    assert_int_equal(headers_of(&cnp).traffic_class >> DSCP_SHIFT, 48);
    assert_int_equal(bth_of(&ack)[BTH_OPCODE], OPCODE_RC_ACK);
    assert_int_equal(headers_of(&ack).traffic_class >> DSCP_SHIFT, 56);
}

static void wrong_use_is_refused(void **state)
{
    struct rig *rig = rig_create(rig_spec(4), 2);
    struct host_spec spec = rig_spec(6);
    struct host *hosts[2] = {rig->hosts[0]};
    struct host_message huge = {.bytes = HOST_MAX_MESSAGE_BYTES + 1};
    struct error error;
    struct flow flow;

    assert_int_equal(host_create(&spec, &hosts[1], &error), 0);
    assert_int_equal(host_qp_pair(hosts, &(struct host_path){0}, &spec.mac, NULL, flow.qps, &error),
                     -EAFNOSUPPORT);
    host_free(hosts[1]);
    spec.speed_bps = 0;
    assert_int_equal(host_create(&spec, &hosts[1], &error), -EINVAL);
    rig_connect(rig, &flow, 0, 1);
    assert_int_equal(host_qp_post(flow.qps[0], &huge, 0, &error), -EMSGSIZE);
    host_qp_stop(flow.qps[0]);
    assert_int_equal(host_qp_post(flow.qps[0], &(struct host_message){0}, 0, &error), -EPIPE);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cnp_is_byte_for_byte_that_of_a_connectx),
        cmocka_unit_test(messages_are_cut_into_frames),
        cmocka_unit_test(headers_only_writes_the_same_headers_and_no_more),
        cmocka_unit_test(wrong_frames_are_counted_by_cause),
        cmocka_unit_test(damaged_frames_harm_nothing),
        cmocka_unit_test(neighbors_are_resolved_by_asking),
        cmocka_unit_test(marks_are_reported_as_set),
        cmocka_unit_test(wrong_use_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
