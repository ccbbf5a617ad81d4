/*
 * Tells rocesw switches of traffic to come. Build with `pkg-config --cflags --libs
 * rocesw-forecast`.
 *
 * No call waits for the network, looks up a name, starts a thread or raises a signal, and none
 * but `open` allocates. Several threads may share a client, and a child may use it after a fork.
 *
 * Calls return 0 or a negative errno. After -EINVAL nothing was sent. Any other is what the kernel
 * said of some switch (-EAGAIN, -ENETUNREACH...); the other switches were still sent to. Nothing is
 * acknowledged or sent again, so 0 does not mean that a switch heard.
 *
 * Later releases only add functions, and fields at the ends of structs. A struct's `size` says
 * which fields its caller knows, so start each from its INIT.
 */
#ifndef ROCESW_FORECAST_H
#define ROCESW_FORECAST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ROCESW_UNKNOWN 255 /* for a priority or a DSCP */

struct rocesw_client;

struct rocesw_transfer {
    uint32_t size;
    uint32_t revision;  /* of two announcements of a transfer, the higher wins */
    uint64_t id;        /* unique in the job, across its ranks */
    const char *source; /* IPv4 or IPv6 addresses, as text */
    const char *destination;
    uint64_t bytes;       /* of payload */
    int64_t start_ns;     /* from now; negative if it has begun */
    uint64_t duration_ns; /* 0: as fast as the fabric allows */
    uint32_t qp;          /* the destination QP, or 0 if unknown */
    uint16_t priority;
    uint16_t confidence;       /* that it will happen, in percent */
    uint64_t destination_rank; /* if `destination` is null: an id from rocesw_announce_rank */
};

#define ROCESW_TRANSFER_INIT                                                                       \
    {sizeof(struct rocesw_transfer), 0, 0, NULL, NULL, 0, 0, 0, 0, ROCESW_UNKNOWN, 100, 0}

#define ROCESW_QP_CLOSED 1

struct rocesw_qp {
    uint32_t size;
    uint16_t flags;
    uint16_t dscp;
    const char *local;
    const char *peer;
    uint32_t local_qp;
    uint32_t peer_qp;
};

#define ROCESW_QP_INIT {sizeof(struct rocesw_qp), 0, ROCESW_UNKNOWN, NULL, NULL, 0, 0}

/*
 * `switches` lists up to 256 numeric addresses, with commas or blanks between and port 4792 by
 * default: "10.0.1.1, 10.0.2.1:5000, [fd00::1]:4792". If it or `key_file` is null,
 * $ROCESW_SWITCHES or $ROCESW_KEY_FILE stands in. On failure `*client` is null, and the cause is
 * written to `why` unless `why_size` is 0. The other calls do nothing with a null client.
 */
int rocesw_client_open(struct rocesw_client **client, const char *switches, const char *key_file,
                       char *why, size_t why_size);
void rocesw_client_close(struct rocesw_client *client);

/* Announces or revises transfers. A job's name has 1 to 31 printable ASCII characters, no blank. */
int rocesw_announce(struct rocesw_client *client, const char *job,
                    const struct rocesw_transfer *transfers, size_t count);
int rocesw_withdraw(struct rocesw_client *client, const char *job, uint64_t id, uint32_t revision);
int rocesw_withdraw_job(struct rocesw_client *client, const char *job);

/*
 * Gives a rank's address, for peers that know only its id. That is not 0, and is unique among all
 * jobs. Repeat this every few seconds, since a switch may lose it or restart.
 */
int rocesw_announce_rank(struct rocesw_client *client, const char *job, uint64_t id,
                         const char *address);

/* Tells of QPs that have connected or closed. With none, it sends an empty datagram. */
int rocesw_announce_qps(struct rocesw_client *client, const struct rocesw_qp *qps, size_t count);

#ifdef __cplusplus
}
#endif

#endif
