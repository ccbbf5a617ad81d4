/* Addresses, checksums and PFC frames. */
#include "tests/unit/unit.h"

#include "lib/net/pfc.h"
#include "lib/random.h"

static void macs_read_in_each_spelling(void **state)
{
    const char *good[] = {"02:AB:00:00:01:ff", "02-ab-00-00-01-FF", "02ab.0000.01ff"};
    const char *bad[] = {"", "02:ab:00:00:01", "02:ab:00:00:01:ff:00", "02:ab:00-00:01:ff",
                         "0g:ab:00:00:01:ff"};
    struct mac_address mac;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(mac_parse(good[i], &mac, &error), 0);
        assert_string_equal(mac_text(&mac).text, "02:ab:00:00:01:ff");
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_true(mac_parse(bad[i], &mac, &error) < 0);
}

static void prefixes_hold_their_addresses_only(void **state)
{
    const struct {
        const char *prefix, *address;
        bool inside;
    } cases[] = {
        {"10.0.1.1/25", "10.0.1.127", true}, {"10.0.1.1/25", "10.0.1.128", false},
        {"0.0.0.0/0", "200.1.1.1", true},    {"0.0.0.0/0", "::1", false},
        {"fd00::1/128", "fd00::1", true},    {"fd00::/63", "fd00:0:0:2::1", false},
    };
    const char *bad[] = {"10.0.0.0", "10.0.0.0/", "10.0.0.0/33", "10.0.0/8", "::/129", "::/-0"};
    struct ip_prefix prefix;
    struct ip_address address;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(prefix_parse(cases[i].prefix, &prefix, &error), 0);
        assert_string_equal(prefix_text(&prefix).text, cases[i].prefix);
        assert_int_equal(ip_parse(cases[i].address, &address, &error), 0);
        assert_int_equal(prefix_contains(&prefix, &address), cases[i].inside);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_true(prefix_parse(bad[i], &prefix, &error) < 0);
}

static uint16_t plain_checksum(const uint8_t *ip)
{
    uint32_t sum = 0;

    for (unsigned at = 0; at < IPV4_BYTES; at += 2)
        sum += at == IPV4_CHECKSUM ? 0 : (uint32_t)ip[at] << 8 | ip[at + 1];
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

static void a_header_sums_right_until_it_changes(void **state)
{
    struct random random = {1};
    uint8_t ip[IPV4_BYTES];

    for (int round = 0; round < 300000; round++) {
        for (size_t at = 0; at < sizeof(ip); at++)
            ip[at] = (uint8_t)random_u64(&random);
        store_be16(ip + IPV4_CHECKSUM, plain_checksum(ip));
        assert_int_equal(ipv4_header_sum(ip, IPV4_BYTES), 0xffff);
        assert_true(ipv4_checksum_holds(ip, IPV4_BYTES));
        ip[IPV4_TTL]--;
        assert_int_not_equal(ipv4_header_sum(ip, IPV4_BYTES), 0xffff);
        assert_false(ipv4_checksum_holds(ip, IPV4_BYTES));
    }
}

static void pfc_frames_have_the_standard_layout(void **state)
{
    const uint8_t expected[PFC_FRAME_BYTES] = {1, 0x80, 0xc2, 0, 0, 1, 2,    0, 0, 0,    0,
                                               9, 0x88, 0x08, 1, 1, 0, 0x0a, 0, 0, 0x12, 0x34};
    const struct pfc_message sent = {.enabled = 1 << 1 | 1 << 3, .quanta[1] = 0x1234};
    struct pfc_message read;
    uint8_t frame[PFC_FRAME_BYTES];

    pfc_encode(frame, &(struct mac_address){{2, 0, 0, 0, 0, 9}}, TYPE_MAC_CONTROL, &sent);
    assert_memory_equal(frame, expected, sizeof(frame));
    assert_int_equal(pfc_decode(frame, 34, &read), MAC_CONTROL_PFC);
    assert_int_equal(read.enabled, sent.enabled);
    assert_memory_equal(read.quanta, sent.quanta, sizeof(sent.quanta));
    assert_int_equal(pfc_decode(frame, 33, &read), MAC_CONTROL_TRUNCATED);
    assert_int_equal(pfc_duration(pace_of(100000000000), PFC_MAX_QUANTA) / TICKS_PER_NS, 335539);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(macs_read_in_each_spelling),
        cmocka_unit_test(prefixes_hold_their_addresses_only),
        cmocka_unit_test(a_header_sums_right_until_it_changes),
        cmocka_unit_test(pfc_frames_have_the_standard_layout),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
