#include "tests/fuzz/host.h"

#include "lib/host/host.h"
#include "tests/fuzz/bursts.h"

/* The input's first byte chooses the host's kind. */
#define KIND_IPV6 1
#define KIND_TAGGED 2

#define HOW_ABRIDGED 0x10 /* only its headers can be read */
#define HOW_WAIT_SHIFT 5
#define PATH_MTU 256
#define FRAMES_IN_A_TURN 4

static struct host *hosts[2]; /* the one under test, and its peer */
static uint8_t sent[2 * PATH_MTU];
static tick_t now;

/* The first has the addresses of the rig's port p0, and the second those of its host. */
static struct host *make_host(uint8_t kind, uint8_t last)
{
    struct host_spec spec = {
        .mac = {{2, [5] = last}},
        .address = kind & KIND_IPV6 ? (struct ip_address){6, {0xfd, [15] = last}}
                                    : (struct ip_address){4, {10, 0, 0, last}},
        .vlan = kind & KIND_TAGGED ? 5 : 0,
        .speed_bps = 10000000000,
        .first_qp_number = 17,
    };
    struct host *host = NULL;
    struct error error;

    assert_int_equal(settings_reset(nic_setting_table, &spec.nic, &error), 0);
    assert_int_equal(settings_reset(dcqcn_setting_table, &spec.dcqcn, &error), 0);
    spec.nic.path_mtu = PATH_MTU;
    assert_int_equal(host_create(&spec, &host, &error), 0);
    return host;
}

static void connect_hosts(uint8_t kind)
{
    struct host_qp *qps[2];
    struct error error;

    now = 0;
    hosts[0] = make_host(kind, 1);
    hosts[1] = make_host(kind, 2);

    const struct host_path path = {host_spec(hosts[1])->mac, .dscp = LOSSLESS_DSCP, .ecn = true};
    assert_int_equal(host_qp_pair(hosts, &path, &host_spec(hosts[0])->mac, NULL, qps, &error), 0);
    for (int end = 0; end < 2; end++) {
        const struct host_message message = {HOST_WRITE, end ? 300 : 600, .repeats = !end};

        assert_int_equal(host_qp_post(qps[end], &message, now, &error), 0);
        assert_int_equal(host_resolve(hosts[end], &host_spec(hosts[!end])->address, &error), 0);
    }
}

static void host_takes(uint8_t how, struct bytes frame)
{
    struct headers headers;

    for (unsigned n = 0; n < FRAMES_IN_A_TURN; n++, now += US) {
        uint32_t length = host_transmit(hosts[0], sent, now);

        if (length)
            assert_int_equal(parse_headers(sent, length, length, &headers), PARSE_OK);
    }
    if (how & HOW_SEALED)
        frame_seal(frame);
    host_receive(hosts[0], frame.at,
                 how & HOW_ABRIDGED ? min_u64(frame.length, HOST_HEADER_BYTES) : frame.length,
                 frame.length, now);
    now += US << 3 * (how >> HOW_WAIT_SHIFT);
}

void read_host(struct bytes input)
{
    if (!input.length)
        return;
    connect_hosts(input.at[0]);
    for_each_piece(input, host_takes);
    host_takes(0, input);
    host_free(hosts[0]);
    host_free(hosts[1]);
}

void seed_host(char letter)
{
    for (uint8_t kind = 0; kind <= KIND_TAGGED; kind++) {
        seed_text(letter, "");
        seed_piece(kind, "", 0);
        connect_hosts(kind);
        for (; now < 8 * US; now += US) {
            for (int end = 0; end < 2; end++) {
                uint32_t length = host_transmit(hosts[end], sent, now);

                if (length && kind == KIND_IPV6 && word_at(sent + ETH_TYPE) == TYPE_IPV6)
                    sent[ETH_BYTES + 1] |= CE << 4; /* which brings CNPs */
                if (length)
                    host_receive(hosts[!end], sent, length, length, now);
                if (length && end)
                    seed_piece(HOW_SEALED, sent, length);
            }
        }
        seed_piece(0, sent, build_pfc(sent, 0, 0x08, 100));
        host_free(hosts[0]);
        host_free(hosts[1]);
    }
}
