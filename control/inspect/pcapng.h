/*
 * The blocks of a pcapng file (draft-ietf-opsawg-pcapng), in this machine's byte order. The caller
 * owns the buffer, and any thread may call.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PCAPNG_MAX_TEXT_BYTES 128 /* a longer name or comment is cut */
#define PCAPNG_MAX_OVERHEAD_BYTES (64 + PCAPNG_MAX_TEXT_BYTES)

enum pcapng_direction {
    PCAPNG_NO_DIRECTION,
    PCAPNG_INBOUND,
    PCAPNG_OUTBOUND,
};

struct pcapng_packet {
    uint32_t interface;
    uint64_t wall_ns;
    const uint8_t *bytes;
    uint32_t kept_length, length;
    enum pcapng_direction direction;
    const char *comment; /* or null */
};

/*
 * Each writes one block at `to`, and returns its end. A block needs at most
 * PCAPNG_MAX_OVERHEAD_BYTES plus the packet's bytes.
 */
uint8_t *pcapng_section(uint8_t *to, const char *application);
uint8_t *pcapng_interface(uint8_t *to, const char *name, uint32_t snap_bytes);
uint8_t *pcapng_packet(uint8_t *to, const struct pcapng_packet *packet);
