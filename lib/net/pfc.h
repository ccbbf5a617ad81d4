/* Encodes and decodes PFC frames (IEEE 802.1Qbb), for the switch and the host model. Stateless. */
#pragma once

#include "lib/net/address.h"
#include "lib/net/wire.h"
#include "lib/tick.h"

#define PFC_FRAME_BYTES ETH_MIN_FRAME_BYTES
#define PFC_MAX_QUANTA 65535
#define PFC_QUANTUM_BYTES 64 /* 512 bit times */

struct pfc_message {
    uint8_t enabled;             /* bit n: priority n's time counts */
    uint16_t quanta[PRIORITIES]; /* 0 resumes */
};

enum mac_control {
    MAC_CONTROL_PFC,
    MAC_CONTROL_PAUSE, /* 802.3x */
    MAC_CONTROL_OTHER,
    MAC_CONTROL_TRUNCATED,
};

/* True for an untagged MAC control frame, plain or tunnelled. `frame` has an Ethernet header. */
bool is_mac_control(const uint8_t *frame);

/* Reads such a frame. `message` is filled only for MAC_CONTROL_PFC. */
enum mac_control pfc_decode(const uint8_t *frame, uint32_t length, struct pfc_message *message);

/* Writes PFC_FRAME_BYTES. `type` is TYPE_MAC_CONTROL or TYPE_PFC_TUNNEL. */
void pfc_encode(uint8_t *frame, const struct mac_address *source, uint16_t type,
                const struct pfc_message *message);

static inline tick_t pfc_duration(pace_t wire_pace, uint16_t quanta)
{
    return pace_ticks(wire_pace, (uint64_t)quanta * PFC_QUANTUM_BYTES);
}
