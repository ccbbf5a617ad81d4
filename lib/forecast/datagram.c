#include "lib/forecast/datagram.h"

#include <assert.h>
#include <time.h>

#include <sodium.h>

#include "lib/net/wire.h"

#define VERSION 1
#define TAG_BYTES 16

/* Offsets in the header and in each record. Records of types 2, 3, 6 and 7 begin alike. */
enum {
    HEADER_VERSION = 4,
    HEADER_SENDER = 8,
    HEADER_SEQUENCE = 16,
    HEADER_CLOCK = 24
};
enum {
    HEADER_BYTES = 32
};
enum {
    RECORD_TYPE = 0,
    RECORD_LENGTH = 2,
    RECORD_BODY = 4
};
enum {
    TRANSFER_REVISION = 4,
    TRANSFER_ID = 8,
    TRANSFER_SOURCE = 16,
    TRANSFER_DESTINATION = 32,
    TRANSFER_PAYLOAD = 48,
    TRANSFER_START = 56,
    TRANSFER_DURATION = 64,
    TRANSFER_QP = 72,
    TRANSFER_PRIORITY = 76,
    TRANSFER_CONFIDENCE = 77,
};
enum {
    QP_LOCAL = 4,
    QP_PEER = 20,
    QP_LOCAL_QP = 36,
    QP_PEER_QP = 40,
    QP_DSCP = 44,
    QP_FLAGS = 45
};
#define QP_CLOSED 1

enum record_type {
    TYPE_JOB = 1,
    TYPE_TRANSFER,
    TYPE_WITHDRAW,
    TYPE_WITHDRAW_JOB,
    TYPE_QP,
    TYPE_RANK,
    TYPE_TRANSFER_TO_RANK,
    TYPES
};

static const uint16_t record_bytes[TYPES] = {
    [TYPE_JOB] = 36, [TYPE_TRANSFER] = 80, [TYPE_WITHDRAW] = 16,         [TYPE_WITHDRAW_JOB] = 4,
    [TYPE_QP] = 48,  [TYPE_RANK] = 32,     [TYPE_TRANSFER_TO_RANK] = 80,
};

static const uint8_t magic[4] = {'R', 'S', 'W', 'F'};
static const uint8_t mapped_prefix[12] = {[10] = 0xff, [11] = 0xff}; /* RFC 4291 2.5.5.2 */

static uint64_t get64(const uint8_t *at)
{
    return __builtin_bswap64(load64(at));
}

static void put64(uint8_t *at, uint64_t value)
{
    store_be32(at, (uint32_t)(value >> 32));
    store_be32(at + 4, (uint32_t)value);
}

uint64_t datagram_clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int64_t datagram_ticks(int64_t ns)
{
    int64_t ticks;

    return __builtin_mul_overflow(ns, (int64_t)TICKS_PER_NS, &ticks) ? INT64_MAX : ticks;
}

struct ip_address datagram_address(const uint8_t *bytes)
{
    return memcmp(bytes, mapped_prefix, sizeof(mapped_prefix))
               ? ip_from(6, bytes)
               : ip_from(4, bytes + sizeof(mapped_prefix));
}

static void put_address(uint8_t *at, const struct ip_address *address)
{
    size_t skipped = address->version == 4 ? sizeof(mapped_prefix) : 0;

    memcpy(at, mapped_prefix, skipped);
    memcpy(at + skipped, address->bytes, sizeof(address->bytes) - skipped);
}

static void make_tag(const uint8_t *bytes, size_t length, const struct datagram_key *key,
                     uint8_t *tag)
{
    crypto_generichash_blake2b(tag, TAG_BYTES, bytes, length, key->bytes, sizeof(key->bytes));
}

static bool has_room(const struct datagram *datagram, size_t bytes)
{
    return HEADER_BYTES + datagram->record_bytes + bytes + TAG_BYTES <= DATAGRAM_MAX_BYTES;
}

static uint8_t *add_record(struct datagram *datagram, enum record_type type)
{
    uint8_t *record = datagram->bytes + HEADER_BYTES + datagram->record_bytes;

    assert(has_room(datagram, record_bytes[type]));
    memset(record, 0, record_bytes[type]);
    record[RECORD_TYPE] = type;
    store_be16(record + RECORD_LENGTH, record_bytes[type]);
    datagram->record_bytes += record_bytes[type];
    return record;
}

bool datagram_add(struct datagram *datagram, const struct forecast *forecast)
{
    static const enum record_type types[] = {[FORECAST_TRANSFER] = TYPE_TRANSFER,
                                             [FORECAST_WITHDRAW] = TYPE_WITHDRAW,
                                             [FORECAST_WITHDRAW_JOB] = TYPE_WITHDRAW_JOB,
                                             [FORECAST_RANK] = TYPE_RANK};
    const enum record_type type =
        forecast->destination_rank ? TYPE_TRANSFER_TO_RANK : types[forecast->kind];
    bool new_job = memcmp(datagram->job, forecast->job, FORECAST_JOB_BYTES) != 0;

    if (!has_room(datagram, record_bytes[type] + (new_job ? record_bytes[TYPE_JOB] : 0)))
        return false;
    if (new_job) {
        memcpy(add_record(datagram, TYPE_JOB) + RECORD_BODY, forecast->job, FORECAST_JOB_BYTES);
        memcpy(datagram->job, forecast->job, FORECAST_JOB_BYTES);
    }

    uint8_t *record = add_record(datagram, type);
    if (type != TYPE_WITHDRAW_JOB) {
        store_be32(record + TRANSFER_REVISION, forecast->revision);
        put64(record + TRANSFER_ID, forecast->id);
    }
    if (record_bytes[type] > TRANSFER_SOURCE)
        put_address(record + TRANSFER_SOURCE, &forecast->source);
    if (type == TYPE_TRANSFER)
        put_address(record + TRANSFER_DESTINATION, &forecast->destination);
    if (type == TYPE_TRANSFER_TO_RANK)
        put64(record + TRANSFER_DESTINATION, forecast->destination_rank);
    if (forecast->kind == FORECAST_TRANSFER) {
        put64(record + TRANSFER_PAYLOAD, forecast->bytes);
        put64(record + TRANSFER_START, (uint64_t)(forecast->start / (int64_t)TICKS_PER_NS));
        put64(record + TRANSFER_DURATION, forecast->duration / TICKS_PER_NS);
        store_be32(record + TRANSFER_QP, forecast->qp);
        record[TRANSFER_PRIORITY] = forecast->priority;
        record[TRANSFER_CONFIDENCE] = forecast->confidence;
    }
    return true;
}

bool datagram_add_qp(struct datagram *datagram, const struct forecast_qp *qp)
{
    if (!has_room(datagram, record_bytes[TYPE_QP]))
        return false;

    uint8_t *record = add_record(datagram, TYPE_QP);
    put_address(record + QP_LOCAL, &qp->local);
    put_address(record + QP_PEER, &qp->peer);
    store_be32(record + QP_LOCAL_QP, qp->local_qp);
    store_be32(record + QP_PEER_QP, qp->peer_qp);
    record[QP_DSCP] = qp->dscp;
    record[QP_FLAGS] = qp->closed ? QP_CLOSED : 0;
    return true;
}

size_t datagram_seal(struct datagram *datagram, const struct datagram_header *header,
                     const struct datagram_key *key)
{
    uint8_t *bytes = datagram->bytes;
    size_t length = HEADER_BYTES + datagram->record_bytes;

    memset(bytes, 0, HEADER_BYTES);
    memcpy(bytes, magic, sizeof(magic));
    bytes[HEADER_VERSION] = VERSION;
    put64(bytes + HEADER_SENDER, header->sender);
    put64(bytes + HEADER_SEQUENCE, header->sequence);
    put64(bytes + HEADER_CLOCK, header->clock_ns);
    make_tag(bytes, length, key, bytes + length);
    return length + TAG_BYTES;
}

enum datagram_verdict datagram_open(const uint8_t *bytes, size_t length,
                                    const struct datagram_key *key, struct datagram_header *header)
{
    uint8_t tag[TAG_BYTES];

    if (length <= HEADER_VERSION || memcmp(bytes, magic, sizeof(magic)))
        return DATAGRAM_MALFORMED;
    if (bytes[HEADER_VERSION] != VERSION)
        return DATAGRAM_OTHER_VERSION;
    if (length < HEADER_BYTES + TAG_BYTES || length > DATAGRAM_MAX_BYTES)
        return DATAGRAM_MALFORMED;
    make_tag(bytes, length - TAG_BYTES, key, tag);
    if (crypto_verify_16(tag, bytes + length - TAG_BYTES))
        return DATAGRAM_FORGED;
    *header = (struct datagram_header){get64(bytes + HEADER_SENDER), get64(bytes + HEADER_SEQUENCE),
                                       get64(bytes + HEADER_CLOCK)};
    return DATAGRAM_ACCEPTED;
}

static bool read_forecast(const uint8_t *record, const char *job, const struct forecast_sink *sink)
{
    struct forecast forecast = {.kind = FORECAST_WITHDRAW_JOB};
    struct error error;

    memcpy(forecast.job, job, sizeof(forecast.job));
    if (record[RECORD_TYPE] != TYPE_WITHDRAW_JOB) {
        forecast.kind = FORECAST_WITHDRAW;
        forecast.revision = load_be32(record + TRANSFER_REVISION);
        forecast.id = get64(record + TRANSFER_ID);
    }
    if (record_bytes[record[RECORD_TYPE]] > TRANSFER_SOURCE) {
        forecast.kind = FORECAST_RANK;
        forecast.source = datagram_address(record + TRANSFER_SOURCE);
    }
    if (record[RECORD_TYPE] == TYPE_TRANSFER)
        forecast.destination = datagram_address(record + TRANSFER_DESTINATION);
    if (record[RECORD_TYPE] == TYPE_TRANSFER_TO_RANK)
        forecast.destination_rank = get64(record + TRANSFER_DESTINATION);
    if (record_bytes[record[RECORD_TYPE]] > TRANSFER_PAYLOAD) {
        forecast.kind = FORECAST_TRANSFER;
        forecast.bytes = get64(record + TRANSFER_PAYLOAD);
        forecast.start = datagram_ticks((int64_t)get64(record + TRANSFER_START));
        forecast.duration = (tick_t)datagram_ticks((int64_t)get64(record + TRANSFER_DURATION));
        forecast.qp = load_be32(record + TRANSFER_QP);
        forecast.priority = record[TRANSFER_PRIORITY];
        forecast.confidence = record[TRANSFER_CONFIDENCE];
    }
    if (forecast_check(&forecast, &error))
        return false;
    if (sink)
        sink->forecast(sink->context, &forecast);
    return true;
}

static bool read_qp(const uint8_t *record, const struct forecast_sink *sink)
{
    const struct forecast_qp qp = {
        .local = datagram_address(record + QP_LOCAL),
        .peer = datagram_address(record + QP_PEER),
        .local_qp = load_be32(record + QP_LOCAL_QP),
        .peer_qp = load_be32(record + QP_PEER_QP),
        .dscp = record[QP_DSCP],
        .closed = record[QP_FLAGS] & QP_CLOSED,
    };
    struct error error;

    if (forecast_qp_check(&qp, &error))
        return false;
    if (sink)
        sink->qp(sink->context, &qp);
    return true;
}

bool datagram_read(const uint8_t *bytes, size_t length, const struct forecast_sink *sink,
                   struct record_counts *counts)
{
    const uint8_t *end = bytes + length - TAG_BYTES;
    struct forecast named = {0};
    struct error error;
    bool good = true;

    for (const uint8_t *at = bytes + HEADER_BYTES; good && at < end;) {
        size_t left = (size_t)(end - at);
        size_t size = left < RECORD_BODY ? 0 : load_be16(at + RECORD_LENGTH);
        unsigned type = at[RECORD_TYPE];
        size_t known = type < TYPES ? record_bytes[type] : 0;

        if (size < max_u64(known, RECORD_BODY) || size > left)
            return false;
        if (!known) {
            counts->unknown++;
        } else if (type == TYPE_JOB) {
            good = !forecast_name_job(&named, (const char *)at + RECORD_BODY, &error);
        } else if (type == TYPE_QP) {
            good = read_qp(at, sink);
            counts->qps++;
        } else {
            good = read_forecast(at, named.job, sink);
            counts->forecasts++;
        }
        at += size;
    }
    return good;
}
