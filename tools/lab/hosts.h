/*
 * Builds each host's spec from [nic], [dcqcn] and their overrides for single hosts, and works out a
 * transfer's bytes on the wire. It keeps no state.
 */
#pragma once

#include "lib/host/host.h"
#include "tools/lab/scenario.h"
#include "tools/lab/traffic/traffic.h"

/* One spec for each of fabric->hosts, all but its callbacks and its map of priorities. */
int host_specs_read(const struct ini *ini, const struct fabric *fabric, uint64_t seed,
                    struct host_spec *specs, struct error *error);

/* Gives the network's hosts what [host_buffer] asks for, once it has its hosts and switches. */
struct network;
int host_buffers_add(const struct ini *ini, struct network *network, struct error *error);

/* A transfer goes as so many full messages, and then a last one. */
struct message_split {
    uint64_t full_count, full_bytes, last_bytes;
};

/* With no `message_bytes`, a message is as long as a host allows. */
struct message_split split_transfer(const struct host_spec *spec, uint64_t payload_bytes,
                                    uint64_t message_bytes);

/* `spec` is a struct host_spec. */
struct traffic_wire_bytes transfer_wire_bytes(const void *spec, uint64_t payload_bytes,
                                              uint64_t message_bytes);

/* What a full frame in the middle of a message puts on a link, with its preamble and gap. */
uint32_t full_frame_wire_bytes(const struct host_spec *spec);
