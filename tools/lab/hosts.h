/*
 * Builds each host's spec from [nic], [dcqcn] and their overrides for single hosts, and works out a
 * transfer's bytes on the wire. It keeps no state.
 */
#pragma once

#include "lib/host/host.h"
#include "tools/lab/scenario.h"

/* One spec for each of fabric->hosts, all but its callbacks and its map of priorities. */
int host_specs_read(const struct ini *ini, const struct fabric *fabric, uint64_t seed,
                    struct host_spec *specs, struct error *error);

/* Gives the network's hosts what [host_buffer] asks for, once it has its hosts and switches. */
struct network;
int host_buffers_add(const struct ini *ini, struct network *network, struct error *error);

/* What a transfer puts on a link when nothing is lost, with headers, preambles and gaps. */
uint64_t transfer_data_bytes(const struct host_spec *spec, uint64_t payload_bytes);
uint64_t transfer_ack_bytes(const struct host_spec *spec, uint64_t payload_bytes);

/* Likewise for a full frame in the middle of a message. */
uint32_t full_frame_wire_bytes(const struct host_spec *spec);

/* A longer transfer goes as several messages of this size, and then the rest. */
uint64_t longest_message_bytes(const struct host_spec *spec);
