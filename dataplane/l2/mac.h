/* Tests on MAC addresses. */
#pragma once

#include "lib/net/address.h"
#include "lib/net/wire.h"

static inline bool is_group_mac(const uint8_t *mac)
{
    return mac[0] & 1;
}

/* 01:80:c2:00:00:00 to :0f are for one link only: STP, LACP, LLDP. */
static inline bool is_link_local_mac(const uint8_t *mac)
{
    return load_be32(mac) == 0x0180c200 && load_be16(mac + 4) < 0x10;
}

/* A MAC in the high 48 bits of a word, so that one comparison tells two apart. */
static inline uint64_t mac_word(const struct mac_address *mac)
{
    uint16_t last;

    memcpy(&last, mac->bytes + 4, sizeof(last));
    return ((uint64_t)last << 32 | load32(mac->bytes)) << 16;
}

static inline uint64_t destination_mac_word(const uint8_t *frame)
{
    return load64(frame + ETH_DESTINATION) << 16;
}

static inline uint64_t source_mac_word(const uint8_t *frame)
{
    return load64(frame + ETH_SOURCE) << 16;
}

/* Equals no MAC's word, even with a VLAN in its low bits. */
#define NO_MAC_WORD UINT64_MAX
