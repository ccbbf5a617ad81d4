/* Frames for tests, built and judged byte by byte without the switch's own helpers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LONGEST_TEST_FRAME 9300

#define NOT_ECT 0
#define ECT1 1
#define ECT0 2
#define CE 3

/* Host N is 10.0.N.2 and fd00:N::2, with MAC 02:00:00:00:N:02. Its gateway ends in 1. */
struct frame_spec {
    unsigned from;
    unsigned to;
    unsigned length; /* the whole frame */
    unsigned dscp;
    unsigned ecn;
    uint32_t qp;
    uint32_t psn;
    bool ipv6;
    bool bridged; /* addressed to the host's MAC, not the gateway's */
    bool tagged;
    unsigned tag;
    unsigned opcode;
    unsigned syndrome;
    unsigned udp_port;      /* 0 for RoCE's */
    unsigned ttl;           /* 0 for 64 */
    unsigned option_bytes;  /* of IPv4; a multiple of 4 */
    unsigned padding_bytes; /* of `length`, after the IP packet */
};

/* Returns the length. */
unsigned build_frame(uint8_t *frame, const struct frame_spec *spec);
unsigned build_pfc(uint8_t *frame, unsigned port, unsigned enabled, unsigned quanta);

/* After changing an IPv4 header. */
void seal_ipv4(uint8_t *ip);

unsigned word_at(const uint8_t *at);
unsigned l3_offset(const uint8_t *frame);
unsigned ecn_of(const uint8_t *frame);

/* Fails the test unless only MACs, tag, TTL, an ECN mark and the IPv4 checksum differ. */
void assert_only_permitted_changes(const uint8_t *was, unsigned was_length, const uint8_t *is,
                                   unsigned is_length);
