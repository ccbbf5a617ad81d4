/*
 * The control sockets of DPDK's memif driver, served on our control thread.
 *
 * The driver asks the EAL to run its socket handlers on the interrupt thread. There they unmap a
 * lost peer's rings while pollers are reading them, and no hook comes first. So this file defines
 * the EAL's three calls for registering a handler. It keeps memif's handlers for itself and passes
 * on every other driver's. This needs DPDK as shared libraries; a static link fails. The channels
 * belong to memif_channel.c, and only the control thread may call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a client announced before it connected. Zero on a client's own channel. */
struct memif_layout {
    unsigned rings_to_server;
    unsigned rings_to_client;
    uint64_t slots;
    uint32_t ring_frames;
    uint64_t region_bytes;
};

struct memif_channel {
    void *owner;       /* for the caller: the device that this channel connects */
    void *socket;      /* for the caller: inherited from the listener that accepted this channel */
    bool has_received; /* the peer has sent something */
    bool untrusted;    /* the peer failed peer_is_trusted, so the driver never reads from it */
    struct memif_layout layout;
    char disconnect_reason[97]; /* the reason that the peer gave for disconnecting */
};

struct memif_hooks {
    void (*before)(struct memif_channel *); /* the driver is about to handle a message */
    void (*after)(struct memif_channel *);
    void (*closed)(struct memif_channel *);
};

/* Comes before the driver opens a socket, and may be repeated. Returns 0 or a negative errno. */
int memif_channels_prepare(const struct memif_hooks *hooks);

/* Handles whatever waits on any channel. Never blocks. */
void memif_channels_poll(void);

/* The channel that the driver has opened since the last call, or null. */
struct memif_channel *memif_channel_take_new(void);

/* Closes a listener and what it accepted. The driver frees their state and leaves them open. */
void memif_channels_drop(const void *socket);

/* The bytes in one of a client's slots. */
uint64_t memif_layout_slot_bytes(const struct memif_layout *layout);
