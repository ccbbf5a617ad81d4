/*
 * Traffic forecasts and announced QPs, as plain values. docs/forecast-wire.md has the datagram that
 * carries them. Code that makes one checks it with forecast_check or forecast_qp_check.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/net/address.h"
#include "lib/tick.h"

#define FORECAST_JOB_BYTES 32 /* of a name, with its final zero */
#define FORECAST_ANY_PRIORITY 255
#define FORECAST_ANY_DSCP 255
#define FORECAST_MAX_BYTES (UINT64_C(1) << 48)
#define FORECAST_MAX_TIME (86400 * TICKS_PER_S) /* of a start, either way, and of a duration */

enum forecast_kind {
    FORECAST_TRANSFER,     /* announces or revises one */
    FORECAST_WITHDRAW,     /* has only a job, an id and a revision */
    FORECAST_WITHDRAW_JOB, /* has only a job */
    FORECAST_RANK,         /* has only a job, the rank's id, and its address as the source */
};

/*
 * A transfer is named by its job and id. Of two records for one transfer, the higher revision wins.
 */
struct forecast {
    enum forecast_kind kind;
    char job[FORECAST_JOB_BYTES]; /* printable ASCII with no blank, padded with zeros */
    uint64_t id;
    uint32_t revision;
    struct ip_address source;
    struct ip_address destination; /* of the source's version */
    uint64_t destination_rank;     /* if not 0, this stands for `destination` */
    uint32_t qp;                   /* the destination QP in its frames, or 0 if unknown */
    uint8_t priority;              /* or FORECAST_ANY_PRIORITY */
    uint8_t confidence;            /* that it will happen, in percent */
    uint64_t bytes;                /* of payload; at least 1 */
    int64_t start;                 /* in ticks from now; negative if it has begun */
    tick_t duration;               /* or 0 for as fast as the fabric allows */
};

/* A connected QP. Its frames go from `local` to `peer` with `peer_qp` as their destination QP. */
struct forecast_qp {
    struct ip_address local;
    struct ip_address peer;
    uint32_t local_qp;
    uint32_t peer_qp;
    uint8_t dscp; /* or FORECAST_ANY_DSCP */
    bool closed;  /* it has been destroyed or reset */
};

/* Each fails with -EINVAL and the cause. */
int forecast_check(const struct forecast *forecast, struct error *error);
int forecast_qp_check(const struct forecast_qp *qp, struct error *error);
int forecast_name_job(struct forecast *forecast, const char *job, struct error *error);
