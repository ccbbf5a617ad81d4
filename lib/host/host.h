/*
 * A host with one RDMA NIC: reliable connections, DCQCN, PFC, ARP and ND.
 *
 * It is handed the time and frames, and reads no clock or device, so it serves both rocesw-gen
 * and the lab. The same calls give the same frames. One thread owns a host, and `now` never goes
 * back. To drive it, call host_receive for each frame that arrives, and host_transmit until it
 * returns 0 whenever host_deadline has come. Any call that changes the host may move the deadline.
 */
#pragma once

#include "lib/host/counters.h"
#include "lib/host/dcqcn.h"
#include "lib/host/settings.h"
#include "lib/net/address.h"

#define HOST_HEADER_BYTES 96 /* holds the headers of any frame, and all of ARP and ND */
#define HOST_MIN_BPS UINT64_C(100000)
#define HOST_MAX_BPS UINT64_C(10000000000000)
#define HOST_MAX_QPS (1U << 22) /* open at once */
#define HOST_MAX_MESSAGE_BYTES (UINT64_C(1) << 31)
#define HOST_MAX_REPEATS (UINT64_C(1) << 38)

struct host;
struct host_qp;

/* Any may be null. They may open, post to, stop and close QPs, their own included. */
struct host_callbacks {
    /* The last ACK of a message reached its sender. */
    void (*completed)(struct host_qp *qp, uint64_t cookie, tick_t now);
    /* A whole message arrived. Its ACK is still to be sent, and is not if the QP is closed. */
    void (*received)(struct host_qp *qp, uint64_t bytes, tick_t now);
    /* The QP ran out of retries or was refused by its peer, and sends no more data. */
    void (*failed)(struct host_qp *qp, tick_t now);
};

struct host_spec {
    struct mac_address mac;
    struct ip_address address;
    uint16_t vlan; /* 0 sends no tag */
    uint64_t speed_bps;
    uint64_t wire_bps; /* the speed that pause quanta refer to; 0 for speed_bps */
    /*
     * A caller that comes late may send what the NIC would have sent in the meantime, going back
     * this far at most. Time spent idle or paused is never made up for.
     */
    tick_t catch_up;
    bool headers_only;            /* write only HOST_HEADER_BYTES of a frame, and no ICRC */
    uint32_t first_qp_number;     /* numbers count up from here, and are reused only on wrapping */
    const uint8_t *dscp_priority; /* DSCP_VALUES entries, copied; null for DSCP / 8 */
    struct nic_settings nic;
    struct dcqcn_settings dcqcn;
    struct host_callbacks callbacks;
};

int host_create(const struct host_spec *spec, struct host **host, struct error *error);

/* Closes the QPs that are left, too. */
void host_free(struct host *host);

/* The spec in force, with `auto` resolved. */
const struct host_spec *host_spec(const struct host *host);

/* The longest frame that a host sends with these settings. */
uint32_t host_max_frame_bytes(const struct host_spec *spec);

/* Takes a frame of `length` bytes. An ICRC is checked only if all of them are `readable`. */
void host_receive(struct host *host, const uint8_t *frame, uint32_t readable, uint32_t length,
                  tick_t now);

/*
 * Runs the timers, then writes the next frame and returns its length, or 0 if none may start yet.
 * `buffer` holds HOST_HEADER_BYTES, and host_max_frame_bytes too unless `headers_only` is set.
 */
uint32_t host_transmit(struct host *host, uint8_t *buffer, tick_t now);

/* When host_transmit next has work: perhaps in the past, or TICK_NEVER. */
tick_t host_deadline(const struct host *host);

/*
 * For a caller with many hosts: starts to fetch the QP that an untagged frame will need into the
 * cache. `frame` holds HOST_HEADER_BYTES.
 */
void host_prefetch(const struct host *host, const uint8_t *frame);

/* Keeps `ticks` that have just passed, in which the caller could not run, out of ack_timeout. */
void host_discount_stall(struct host *host, tick_t ticks);

void host_read_counters(const struct host *host, tick_t now, struct host_counters *counters);

/* A bit for each priority that is paused. */
uint8_t host_paused(const struct host *host, tick_t now);

/* Queues a gratuitous ARP or an unsolicited neighbour advertisement. */
void host_announce(struct host *host);

/* Queues one request for a neighbour's MAC. Call it again if host_neighbor stays null. */
int host_resolve(struct host *host, const struct ip_address *address, struct error *error);
const struct mac_address *host_neighbor(const struct host *host, const struct ip_address *address);

/* One end of a connection. */
struct host_path {
    struct mac_address next_hop;
    struct ip_address peer;
    uint32_t peer_qp_number;
    uint32_t send_psn; /* the first in each direction */
    uint32_t receive_psn;
    uint32_t flow_label; /* sets the UDP source port; 0 derives it from the two QP numbers */
    uint8_t dscp;
    bool ecn;
    uint64_t max_bps; /* on the wire; 0 for the host's speed */
    bool fixed_rate;  /* count notifications of congestion, but do not slow down */
};

enum host_verb {
    HOST_WRITE,
    HOST_SEND,
};

struct host_message {
    enum host_verb verb;
    uint64_t bytes;
    uint64_t repeats; /* further copies to send after the first, each with its own completion */
    uint64_t cookie;
};

enum host_qp_state {
    HOST_QP_IDLE, /* all that was posted is acknowledged */
    HOST_QP_BUSY,
    HOST_QP_STOPPED,
    HOST_QP_FAILED,
};

/* Opening and closing take constant time, and an idle QP costs none. */
int host_qp_open(struct host *host, void *owner, struct host_qp **qp, struct error *error);
void host_qp_close(struct host_qp *qp);

/* Once for each QP, before it is used. */
int host_qp_connect(struct host_qp *qp, const struct host_path *path, struct error *error);

/*
 * Opens and connects both ends of a connection, or neither. `path` is that of the first end, less
 * its peer's address and number; `return_hop` is the second end's next hop.
 */
int host_qp_pair(struct host *const hosts[2], const struct host_path *path,
                 const struct mac_address *return_hop, void *owner, struct host_qp *qps[2],
                 struct error *error);

/* Queues a message behind those posted before. */
int host_qp_post(struct host_qp *qp, const struct host_message *message, tick_t now,
                 struct error *error);

/* Abandons its messages: it sends no more data, not even again, but still receives and counts. */
void host_qp_stop(struct host_qp *qp);

void *host_qp_owner(const struct host_qp *qp);
uint32_t host_qp_number(const struct host_qp *qp);
uint16_t host_qp_source_port(const struct host_qp *qp);
enum host_qp_state host_qp_state(const struct host_qp *qp);
const struct host_qp_counters *host_qp_counters(const struct host_qp *qp);
uint64_t host_qp_rate_bps(struct host_qp *qp, tick_t now);
