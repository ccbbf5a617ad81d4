/*
 * The flight recorder. Each worker samples its own ports into its own ring, until `after` has
 * passed since any worker saw the trigger. Control creates the recorder, and reads the rings once
 * all are done.
 */
#pragma once

#include "dataplane/inspect/filter.h"
#include "dataplane/inspect/instruments.h"

#define FLIGHT_RECORDER_QPS 16
#define FLIGHT_RECORDER_MAX_BYTES (64 << 20)

/* All but the first are running totals. */
enum port_reading {
    READING_QUEUE_BYTES,
    READING_QUEUE_AREA, /* bytes x nanoseconds */
    READING_TX_BYTES,   /* these two are of all priorities, as on the wire */
    READING_RX_BYTES,
    READING_OBEYED_NS,
    READING_IMPOSED_NS,
    READING_XOFF_RECEIVED,
    READING_XOFF_SENT,
    READING_MARKS,
    READING_QUEUE_DROPS,
    READING_INGRESS_DROPS,
    PORT_READINGS,
};

enum qp_reading {
    READING_QP_RX_BYTES,
    READING_QP_TX_BYTES,
    READING_QP_MARKED, /* frames that left with CE, wherever they got it */
    QP_READINGS,
};

struct flight_recorder_spec {
    struct portset ports;
    unsigned priority;
    unsigned qp_count;
    struct frame_match qps[FLIGHT_RECORDER_QPS];
    enum record_trigger trigger;
    uint64_t threshold_bytes;
    tick_t interval, before, after;
};

struct flight_recorder {
    struct instrument instrument;
    struct flight_recorder_spec spec;
    unsigned worker_count;
    uint64_t capacity;   /* samples in each ring */
    tick_t triggered_at; /* set once, by any worker; TICK_NEVER until then */
    /* A sample is its time, then the readings of the worker's ports in order, then of the QPs. */
    struct sample_ring {
        _Alignas(CACHE_LINE) struct portset ports;
        size_t sample_words;
        uint64_t *words;
        uint64_t taken;
        tick_t next_at;
        bool done;
        uint64_t qps[FLIGHT_RECORDER_QPS][QP_READINGS];
    } rings[]; /* by worker */
};

/* For control. Fails with -EINVAL if the samples would take too much memory. */
int flight_recorder_new(const struct sw *sw, const struct flight_recorder_spec *spec,
                        struct flight_recorder **recorder, struct error *error);
bool flight_recorder_is_done(const struct flight_recorder *recorder);

/* For a finished recording: iterates over a worker's samples, oldest first. Null at the end. */
const uint64_t *flight_recorder_sample(const struct flight_recorder *recorder, unsigned worker,
                                       uint64_t *cursor);

/* For workers. */

/* Readings staged before a transmit, and counted for the frames that the device takes. */
struct flight_recorder_staged {
    struct recorded_frame {
        uint16_t qps; /* a bit for each of spec.qps that the frame matches */
        bool marked;
        uint32_t bytes;
    } frames[BURST];
};

/* Takes a sample if one is due, and returns when the next is. */
tick_t flight_recorder_poll(const struct worker *worker);
void flight_recorder_received(const struct worker *worker, struct rte_mbuf *const *frames,
                              unsigned count);
void flight_recorder_sending(const struct worker *worker, struct rte_mbuf *const *frames,
                             unsigned count, struct flight_recorder_staged *staged);
void flight_recorder_sent(const struct worker *worker, const struct flight_recorder_staged *staged,
                          unsigned count);
