/*
 * LLDP frames (IEEE 802.1AB) with the TLVs of DCBX (IEEE 802.1Qaz), to and from plain structs.
 * Decoding reads only within the bytes that it is given. Neither direction keeps state.
 */
#pragma once

#include "lib/net/address.h"
#include "lib/net/wire.h"

#define TYPE_LLDP 0x88cc
#define LLDP_FRAME_BYTES 1514 /* holds any message */
#define LLDP_TEXT_BYTES 255
#define DCBX_MAX_APPLICATIONS 168 /* all that one TLV can hold */

#define LLDP_CHASSIS_MAC 4
#define LLDP_CHASSIS_ADDRESS 5
#define LLDP_PORT_MAC 3
#define LLDP_PORT_ADDRESS 4
#define LLDP_PORT_NAME 5

enum dcbx_algorithm {
    DCBX_STRICT = 0,
    DCBX_SHAPER = 1,
    DCBX_ETS = 2,
    DCBX_VENDOR = 255,
};

enum dcbx_selector {
    DCBX_ETHERTYPE = 1,
    DCBX_TCP,
    DCBX_UDP,
    DCBX_TCP_OR_UDP,
    DCBX_DSCP,
};

/* Any bytes, with no terminator. Only a chassis or a port has a subtype. */
struct lldp_text {
    uint8_t subtype;
    uint8_t length;
    uint8_t bytes[LLDP_TEXT_BYTES];
};

struct dcbx_pfc {
    bool present;
    bool willing;
    uint8_t capability; /* how many priorities can be lossless at once */
    uint8_t enabled;    /* bit n: priority n */
};

struct dcbx_ets {
    bool present;
    bool willing;                       /* not in a recommendation */
    uint8_t priority_class[PRIORITIES]; /* up to 15, so not an index into the next two */
    uint8_t class_percent[PRIORITIES];
    uint8_t class_algorithm[PRIORITIES]; /* enum dcbx_algorithm */
};

struct dcbx_application {
    uint8_t priority;
    uint8_t selector; /* enum dcbx_selector */
    uint16_t value;
};

struct lldp_message {
    struct mac_address source;
    struct lldp_text chassis;
    struct lldp_text port;
    struct lldp_text name; /* the system's; may be empty */
    uint16_t ttl_s;        /* 0 withdraws the sender */
    struct dcbx_pfc pfc;
    struct dcbx_ets ets;
    struct dcbx_ets recommended_ets;
    unsigned application_count;
    struct dcbx_application applications[DCBX_MAX_APPLICATIONS];
};

/* True for an untagged LLDP frame to the nearest bridge, the only scope that DCBX uses. */
bool is_lldp(const uint8_t *frame, uint32_t length);

/*
 * False if the frame is to be discarded whole: it is not LLDP, its first three TLVs are wrong, or
 * a TLV runs past its end. An optional TLV that is too short, or a second of its kind, is skipped.
 */
bool lldp_decode(const uint8_t *frame, uint32_t length, struct lldp_message *message);

/* Writes at most LLDP_FRAME_BYTES and returns how many. A withdrawal has no optional TLVs. */
uint32_t lldp_encode(uint8_t *frame, const struct lldp_message *message);

/* Keeps what fits. */
struct lldp_text lldp_text_of(uint8_t subtype, const void *bytes, size_t length);
