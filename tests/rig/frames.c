#include "tests/rig/frames.h"

#include <string.h>

#include "tests/unit/unit.h"

static uint8_t *put(uint8_t *at, unsigned bytes, uint64_t value)
{
    for (unsigned i = 0; i < bytes; i++)
        at[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
    return at + bytes;
}

static uint8_t *put_mac(uint8_t *at, unsigned network, unsigned last)
{
    return put(at, 6, UINT64_C(0x020000000000) | network << 8 | last);
}

static uint8_t *put_host(uint8_t *at, unsigned host, bool ipv6)
{
    if (!ipv6)
        return put(at, 4, 0x0a000002 | host << 8);
    return put(put(at, 8, UINT64_C(0xfd00) << 48 | (uint64_t)host << 32), 8, 2);
}

unsigned word_at(const uint8_t *at)
{
    return (unsigned)at[0] << 8 | at[1];
}

static unsigned header_sum(const uint8_t *ip)
{
    unsigned sum = 0;

    for (unsigned at = 0; at < (ip[0] & 15U) * 4; at += 2)
        sum += word_at(ip + at);
    return sum % 0xffff;
}

void seal_ipv4(uint8_t *ip)
{
    put(ip + 10, 2, 0);
    put(ip + 10, 2, (0xffff - header_sum(ip)) % 0xffff);
}

unsigned build_frame(uint8_t *frame, const struct frame_spec *spec)
{
    unsigned class = spec->dscp << 2 | spec->ecn;
    unsigned ttl = spec->ttl ? spec->ttl : 64;

    memset(frame, (int)(spec->psn * 7 + spec->qp) & 0xff, spec->length);
    uint8_t *ip = spec->bridged ? put_mac(frame, spec->to, 2) : put_mac(frame, spec->from, 1);
    ip = put_mac(ip, spec->from, 2);
    if (spec->tagged)
        ip = put(ip, 4, 0x81000000 | spec->tag);
    ip = put(ip, 2, spec->ipv6 ? 0x86dd : 0x0800);

    unsigned ip_bytes = spec->length - spec->padding_bytes - (unsigned)(ip - frame);
    unsigned header_bytes = spec->ipv6 ? 40 : 20 + spec->option_bytes;
    unsigned udp_bytes = ip_bytes - header_bytes;
    uint8_t *at;
    assert_in_range(udp_bytes, 24, LONGEST_TEST_FRAME);
    if (spec->ipv6) {
        at = put(ip, 4, 6U << 28 | class << 20 | 0x12345);
        at = put(at, 4, udp_bytes << 16 | 17 << 8 | ttl);
    } else {
        at = put(ip, 4, (0x40 | header_bytes / 4) << 24 | class << 16 | ip_bytes);
        at = put(at, 4, (spec->psn & 0xffff) << 16 | 0x4000);
        at = put(at, 4, ttl << 24 | 17 << 16);
    }
    at = put_host(put_host(at, spec->from, spec->ipv6), spec->to, spec->ipv6);
    while (at < ip + header_bytes)
        at = put(at, 1, 1); /* the no-operation option */
    if (!spec->ipv6)
        seal_ipv4(ip);
    at = put(at, 4, 0xc000U << 16 | (spec->udp_port ? spec->udp_port : 4791));
    at = put(at, 4, udp_bytes << 16);
    at = put(at, 4, spec->opcode << 24 | 0xffff);
    at = put(put(at, 4, spec->qp), 4, spec->psn & 0xffffff);
    put(at, 1, spec->syndrome);
    return spec->length;
}

unsigned build_pfc(uint8_t *frame, unsigned port, unsigned enabled, unsigned quanta)
{
    memset(frame, 0, 60);
    uint8_t *at = put_mac(put(frame, 6, UINT64_C(0x0180c2000001)), port, 2);
    at = put(put(at, 4, 0x88080101), 2, enabled);
    for (unsigned priority = 0; priority < 8; priority++)
        at = put(at, 2, quanta);
    return 60;
}

unsigned l3_offset(const uint8_t *frame)
{
    return word_at(frame + 12) == 0x8100 ? 18 : 14;
}

static unsigned ip_version_of(const uint8_t *frame)
{
    unsigned type = word_at(frame + l3_offset(frame) - 2);

    return type == 0x0800 ? 4 : type == 0x86dd ? 6 : 0;
}

unsigned ecn_of(const uint8_t *frame)
{
    unsigned version = ip_version_of(frame);

    return version ? frame[l3_offset(frame) + 1] >> (version == 6 ? 4 : 0) & 3 : NOT_ECT;
}

static bool has_whole_ip_header(const uint8_t *frame, unsigned length)
{
    unsigned bytes = length - l3_offset(frame);

    return ip_version_of(frame) == 6 ? bytes >= 40
                                     : bytes >= 20 && bytes >= (frame[l3_offset(frame)] & 15U) * 4;
}

void assert_only_permitted_changes(const uint8_t *was, unsigned was_length, const uint8_t *is,
                                   unsigned is_length)
{
    const uint8_t *old_ip = was + l3_offset(was), *new_ip = is + l3_offset(is);
    unsigned bytes = was_length - l3_offset(was);
    unsigned version = has_whole_ip_header(was, was_length) ? ip_version_of(was) : 0;
    unsigned header_bytes = version == 4 ? 20 : version == 6 ? 40 : 0;
    uint8_t expected[40];

    /* A short frame is padded as it arrives, and again if it loses its tag. */
    unsigned padded = (was_length < 60 ? 60 : was_length) - l3_offset(was) + l3_offset(is);
    assert_int_equal(is_length, padded < 60 ? 60 : padded);
    for (const uint8_t *at = new_ip + bytes; at < is + is_length; at++)
        assert_int_equal(*at, 0);
    assert_int_equal(word_at(new_ip - 2), word_at(old_ip - 2));
    assert_true(!memcmp(old_ip + header_bytes, new_ip + header_bytes, bytes - header_bytes));
    if (!version)
        return;

    memcpy(expected, old_ip, header_bytes);
    if (memcmp(was, is, 12) != 0) /* routed */
        expected[version == 4 ? 8 : 7]--;
    if (ecn_of(was) != NOT_ECT && ecn_of(is) == CE)
        expected[1] |= version == 4 ? 0x03 : 0x30;
    if (version == 4) {
        assert_int_equal(header_sum(new_ip), header_sum(old_ip));
        memcpy(expected + 10, new_ip + 10, 2);
    }
    assert_memory_equal(expected, new_ip, header_bytes);
}
