/* A host's ARP (RFC 826) and neighbour discovery (RFC 4861). Part of the host, on its thread. */
#pragma once

#include "lib/host/host.h"
#include "lib/net/headers.h"

/* Frames that can wait to be sent. More are dropped, since requests are repeated. */
#define DISCOVERY_BACKLOG 64

enum discovery_kind {
    DISCOVERY_ANNOUNCE,
    DISCOVERY_REQUEST,
    DISCOVERY_REPLY,
};

struct discovery_neighbor {
    struct ip_address address;
    struct mac_address mac;
    bool known;
};

struct discovery_job {
    enum discovery_kind kind;
    struct discovery_neighbor neighbor;
};

struct discovery {
    unsigned job_count;
    unsigned job_head;
    size_t neighbor_count;
    struct discovery_neighbor *neighbors; /* only those that were asked for */
    struct discovery_job jobs[DISCOVERY_BACKLOG];
};

enum discovery_result {
    DISCOVERY_TAKEN,
    DISCOVERY_MALFORMED,
    DISCOVERY_OTHER_PROTOCOL,
};

void discovery_release(struct discovery *discovery);
void discovery_announce(struct discovery *discovery);
int discovery_request(struct discovery *discovery, const struct ip_address *address,
                      struct error *error);
struct discovery_neighbor *discovery_find(const struct discovery *discovery,
                                          const struct ip_address *address);

enum discovery_result discovery_receive(struct discovery *discovery, const struct host_spec *spec,
                                        const uint8_t *frame, uint32_t readable,
                                        const struct headers *headers);

/* Writes the frame of the oldest job, of which there must be one, and returns its length. */
uint32_t discovery_transmit(struct discovery *discovery, const struct host_spec *spec,
                            uint8_t *frame);
