/*
 * What a host and its QPs count. The lists give each counter its field and its name in reports.
 * Only the host's thread reads or writes them.
 */
#pragma once

#include "lib/net/wire.h"
#include "lib/tick.h"

/*
 * A receiver cannot tell a lost frame from a late one, so there is no counter of loss: once
 * nothing is in flight, it is the senders' data_sent less the receivers' data_received.
 */
#define HOST_QP_COUNTERS(X)                                                                        \
    X(data_sent)       /* data frames, retransmissions included */                                 \
    X(retransmitted)   /* those sent before */                                                     \
    X(timeouts)        /* expiries of ack_timeout */                                               \
    X(acks_received)   /* not counting NAKs */                                                     \
    X(naks_received)   /* of any kind */                                                           \
    X(cnps_received)   /* or ACKs with BECN */                                                     \
    X(data_received)   /* intact data frames, in sequence or not */                                \
    X(delivered_bytes) /* payload accepted in sequence */                                          \
    X(reordered)       /* data frames that came after one that was sent later */                   \
    X(out_of_sequence) /* discarded, being beyond a gap */                                         \
    X(duplicates)      /* discarded, having been received */                                       \
    X(marks)           /* frames of any kind with CE */                                            \
    X(acks_sent)                                                                                   \
    X(naks_sent)                                                                                   \
    X(cnps_sent)

#define HOST_PORT_COUNTERS(X)                                                                      \
    X(tx_packets) /* every frame, and its bytes without the FCS */                                 \
    X(tx_bytes)                                                                                    \
    X(rx_packets)                                                                                  \
    X(rx_bytes)                                                                                    \
    X(pfc_frames)         /* received */                                                           \
    X(discovery_sent)     /* ARP and ND */                                                         \
    X(discovery_received) /* whoever they were for */                                              \
    X(bad_icrcs)                                                                                   \
    X(malformed)  /* truncated, or with an impossible length or a wrong checksum */                \
    X(unknown_qp) /* for this host, but for no QP that is connected to the sender */               \
    X(ignored)    /* for another host or VLAN, or of a protocol or opcode that is not served */

#define HOST_COUNTER_FIELD(name) uint64_t name;

struct host_qp_counters {
    HOST_QP_COUNTERS(HOST_COUNTER_FIELD)
};

struct host_pause_counters {
    uint64_t pauses;  /* XOFF received, refreshes included */
    uint64_t resumes; /* XON received */
    tick_t paused;
};

struct host_counters {
    HOST_PORT_COUNTERS(HOST_COUNTER_FIELD)
    struct host_qp_counters qps; /* of every QP, closed ones included */
    struct host_pause_counters priorities[PRIORITIES];
};
