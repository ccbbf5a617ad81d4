/* The bytes of a forecast datagram (docs/forecast-wire.md). Nothing here keeps state. */
#pragma once

#include "lib/forecast/forecast.h"

#define DATAGRAM_PORT 4792
#define DATAGRAM_MAX_BYTES 1400

struct datagram_key {
    uint8_t bytes[32];
};

int datagram_key_derive(const uint8_t *content, size_t length, struct datagram_key *key,
                        struct error *error);

/* Errors start with the path, and never hold any of the content. */
int datagram_key_load(const char *path, struct datagram_key *key, struct error *error);

struct datagram_header {
    uint64_t sender;
    uint64_t sequence;
    uint64_t clock_ns;
};

/* The clock that headers are stamped with and judged by. */
uint64_t datagram_clock_ns(void);

/* Converts nanoseconds to ticks. Overflow gives INT64_MAX, which forecast_check refuses. */
int64_t datagram_ticks(int64_t ns);

/* An address from its 16 bytes, which is also how a RoCEv2 GID holds one. */
struct ip_address datagram_address(const uint8_t *bytes);

/* A datagram being written. A zeroed one is empty. */
struct datagram {
    size_t record_bytes;
    char job[FORECAST_JOB_BYTES];
    uint8_t bytes[DATAGRAM_MAX_BYTES];
};

/* Each is false if there is no room, and then adds nothing. */
bool datagram_add(struct datagram *datagram, const struct forecast *forecast);
bool datagram_add_qp(struct datagram *datagram, const struct forecast_qp *qp);

/* Writes the header and the tag, and returns the length. */
size_t datagram_seal(struct datagram *datagram, const struct datagram_header *header,
                     const struct datagram_key *key);

/* What becomes of a datagram. */
enum datagram_verdict {
    DATAGRAM_ACCEPTED,
    DATAGRAM_MALFORMED,
    DATAGRAM_OTHER_VERSION,
    DATAGRAM_FORGED,
    DATAGRAM_STALE,
    DATAGRAM_EARLY,
    DATAGRAM_REPLAYED,
    DATAGRAM_LIMITED,
    DATAGRAM_VERDICTS,
};

/* Checks a datagram's header, length and authentication tag, but not its records. */
enum datagram_verdict datagram_open(const uint8_t *bytes, size_t length,
                                    const struct datagram_key *key, struct datagram_header *header);

struct forecast_sink {
    void (*forecast)(void *context, const struct forecast *forecast);
    void (*qp)(void *context, const struct forecast_qp *qp);
    void *context;
};

struct record_counts {
    uint64_t forecasts;
    uint64_t qps;
    uint64_t unknown;
};

/*
 * Goes through the records of an opened datagram, adding to `counts`, and is false at the first
 * bad one. With a null `sink` it only checks and counts.
 */
bool datagram_read(const uint8_t *bytes, size_t length, const struct forecast_sink *sink,
                   struct record_counts *counts);
