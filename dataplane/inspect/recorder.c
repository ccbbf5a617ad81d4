#include "dataplane/inspect/recorder.h"

#include <errno.h>
#include <math.h>

#include "dataplane/pages.h"
#include "dataplane/qos/pfc.h"
#include "dataplane/state.h"
#include "dataplane/stats/stats.h"
#include "lib/units.h"

/* One at each end of the span, one before it, and one for the rounding of each part. */
#define SPARE_SAMPLES 5

static size_t recorder_bytes(unsigned workers)
{
    return sizeof(struct flight_recorder) + workers * sizeof(struct sample_ring);
}

static size_t ring_bytes(const struct flight_recorder *recorder, const struct sample_ring *ring)
{
    return recorder->capacity * ring->sample_words * sizeof(*ring->words);
}

static void destroy(struct instrument *instrument)
{
    struct flight_recorder *recorder = (struct flight_recorder *)instrument;

    for (struct sample_ring *ring = recorder->rings;
         ring < recorder->rings + recorder->worker_count; ring++)
        pages_unmap(ring->words, ring_bytes(recorder, ring));
    pages_unmap(recorder, recorder_bytes(recorder->worker_count));
}

static int make_rings(const struct sw *sw, struct flight_recorder *recorder, struct error *error)
{
    struct sample_ring *const end = recorder->rings + recorder->worker_count;
    uint64_t bytes = 0;

    for (unsigned port = 0; port < sw->port_count; port++) {
        if (!portset_has(&recorder->spec.ports, port))
            continue;
        portset_add(&recorder->rings[sw->owners[port]].ports, port);
        recorder->rings[sw->owners[port]].sample_words += PORT_READINGS;
    }
    for (struct sample_ring *ring = recorder->rings; ring < end; ring++) {
        ring->sample_words += 1 + recorder->spec.qp_count * QP_READINGS;
        bytes += ring_bytes(recorder, ring);
    }
    if (bytes > FLIGHT_RECORDER_MAX_BYTES)
        return error_set(error, EINVAL,
                         "the samples would take %s, and the most is %s; "
                         "choose fewer ports, a shorter time or a longer interval",
                         bytes_text(div_round_up(bytes, 1 << 20) << 20).text,
                         bytes_text(FLIGHT_RECORDER_MAX_BYTES).text);
    for (struct sample_ring *ring = recorder->rings; ring < end; ring++) {
        ring->words = pages_map(ring_bytes(recorder, ring), sw->options.resident);
        if (!ring->words)
            return error_no_memory(error);
    }
    return 0;
}

int flight_recorder_new(const struct sw *sw, const struct flight_recorder_spec *spec,
                        struct flight_recorder **recorder, struct error *error)
{
    struct flight_recorder *made = pages_map(recorder_bytes(sw->worker_count), true);

    if (!made)
        return error_no_memory(error);
    *made = (struct flight_recorder){{INSTRUMENT_FLIGHT_RECORDER, 1, destroy},
                                     *spec,
                                     sw->worker_count,
                                     (spec->before + spec->after) / spec->interval + SPARE_SAMPLES,
                                     TICK_NEVER};

    int result = make_rings(sw, made, error);
    if (result)
        destroy(&made->instrument);
    else
        *recorder = made;
    return result;
}

bool flight_recorder_is_done(const struct flight_recorder *recorder)
{
    for (unsigned worker = 0; worker < recorder->worker_count; worker++)
        if (!__atomic_load_n(&recorder->rings[worker].done, __ATOMIC_ACQUIRE))
            return false;
    return true;
}

static uint64_t *nth_sample(const struct flight_recorder *recorder, const struct sample_ring *ring,
                            uint64_t n)
{
    return &ring->words[n % recorder->capacity * ring->sample_words];
}

const uint64_t *flight_recorder_sample(const struct flight_recorder *recorder, unsigned worker,
                                       uint64_t *cursor)
{
    const struct sample_ring *ring = &recorder->rings[worker];
    tick_t from = sub_floor(recorder->triggered_at, recorder->spec.before);

    *cursor = max_u64(*cursor, sub_floor(ring->taken, recorder->capacity));
    /* Keep the last sample before `from`, since intervals are differences between two samples. */
    while (*cursor + 1 < ring->taken && *nth_sample(recorder, ring, *cursor + 1) < from)
        ++*cursor;
    return *cursor < ring->taken ? nth_sample(recorder, ring, (*cursor)++) : NULL;
}

static struct flight_recorder *recorder_of(const struct worker *worker)
{
    const struct instruments *instruments = &worker->tables->instruments;

    return instruments->counts[INSTRUMENT_FLIGHT_RECORDER]
               ? (struct flight_recorder *)instruments->each[INSTRUMENT_FLIGHT_RECORDER][0]
               : NULL;
}

static void read_port(const struct worker *worker, unsigned index, unsigned priority, uint64_t *to)
{
    const struct sw *sw = worker->sw;
    const struct port *port = &sw->ports[index];
    const struct queue_counters *counters = port->counters.queues;

    to[READING_QUEUE_BYTES] = port->queues[priority].bytes;
    to[READING_QUEUE_AREA] =
        (uint64_t)fmod(queue_stats_area(sw, index, priority, worker->now) / TICKS_PER_NS, 0x1p62);
    to[READING_OBEYED_NS] = pause_elapsed(&port->obeyed[priority], worker->now) / TICKS_PER_NS;
    to[READING_IMPOSED_NS] = pause_elapsed(&port->imposed[priority], worker->now) / TICKS_PER_NS;
    to[READING_XOFF_RECEIVED] = counters[priority].xoff_received;
    to[READING_XOFF_SENT] = counters[priority].xoff_sent;
    to[READING_MARKS] = counters[priority].marked;
    to[READING_QUEUE_DROPS] = counters[priority].dropped;
    to[READING_TX_BYTES] = to[READING_RX_BYTES] = to[READING_INGRESS_DROPS] = 0;
    for (unsigned each = 0; each < PRIORITIES; each++)
        to[READING_TX_BYTES] += counters[each].bytes + counters[each].frames * ETH_OVERHEAD_BYTES;
    for (unsigned reader = 0; reader < sw->worker_count; reader++) {
        const struct rxq *rxq = sw->workers[reader].rxqs[index];

        if (!rxq)
            continue;
        to[READING_RX_BYTES] +=
            READ_ONCE(rxq->counters.bytes) + READ_ONCE(rxq->counters.frames) * ETH_OVERHEAD_BYTES;
        to[READING_INGRESS_DROPS] += READ_ONCE(rxq->counters.groups[priority].dropped);
    }
}

static bool triggers(const struct flight_recorder_spec *spec, const uint64_t *was,
                     const uint64_t *is)
{
    switch (spec->trigger) {
    case TRIGGER_QUEUE:
        return is[READING_QUEUE_BYTES] >= spec->threshold_bytes;
    case TRIGGER_PAUSE:
        return is[READING_XOFF_SENT] > was[READING_XOFF_SENT] ||
               is[READING_XOFF_RECEIVED] > was[READING_XOFF_RECEIVED];
    case TRIGGER_MARK:
        return is[READING_MARKS] > was[READING_MARKS];
    case TRIGGER_DROP:
        return is[READING_QUEUE_DROPS] > was[READING_QUEUE_DROPS] ||
               is[READING_INGRESS_DROPS] > was[READING_INGRESS_DROPS];
    default:
        return true;
    }
}

static void take_sample(const struct worker *worker, struct flight_recorder *recorder,
                        struct sample_ring *ring)
{
    const uint64_t *was = nth_sample(recorder, ring, sub_floor(ring->taken, 1)) + 1;
    uint64_t *is = nth_sample(recorder, ring, ring->taken++);
    tick_t never = TICK_NEVER;

    *is++ = worker->now;
    FOR_EACH_PORT (port, &ring->ports, worker->port_count) {
        read_port(worker, port, recorder->spec.priority, is);
        if (READ_ONCE(recorder->triggered_at) == TICK_NEVER && triggers(&recorder->spec, was, is))
            __atomic_compare_exchange_n(&recorder->triggered_at, &never, worker->now, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        was += PORT_READINGS;
        is += PORT_READINGS;
    }
    memcpy(is, ring->qps, recorder->spec.qp_count * sizeof(ring->qps[0]));
}

tick_t flight_recorder_poll(const struct worker *worker)
{
    struct flight_recorder *recorder = recorder_of(worker);
    struct sample_ring *ring = recorder ? &recorder->rings[worker->index] : NULL;

    if (!ring || ring->done)
        return TICK_NEVER;
    if (worker->now < ring->next_at)
        return ring->next_at;
    take_sample(worker, recorder, ring);
    ring->next_at = (worker->now / recorder->spec.interval + 1) * recorder->spec.interval;
    if (sub_floor(worker->now, READ_ONCE(recorder->triggered_at)) >= recorder->spec.after)
        __atomic_store_n(&ring->done, true, __ATOMIC_RELEASE);
    return ring->next_at;
}

static struct recorded_frame reading_of(const struct flight_recorder *recorder,
                                        const struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    struct recorded_frame reading = {.marked = (headers.traffic_class & ECN_MASK) == ECN_CE,
                                     .bytes = wire_bytes(frame->pkt_len)};

    for (unsigned n = 0; n < recorder->spec.qp_count; n++)
        reading.qps |=
            (uint16_t)(filter_match_headers(&recorder->spec.qps[n], frame_data(frame), &headers)
                       << n);
    return reading;
}

/* Returns the recorder if it has QPs to count; else null. */
static struct flight_recorder *qp_recorder_of(const struct worker *worker)
{
    struct flight_recorder *recorder = recorder_of(worker);

    return recorder && recorder->spec.qp_count ? recorder : NULL;
}

void flight_recorder_received(const struct worker *worker, struct rte_mbuf *const *frames,
                              unsigned count)
{
    struct flight_recorder *recorder = qp_recorder_of(worker);

    for (unsigned i = 0; recorder && i < count; i++) {
        struct recorded_frame reading = reading_of(recorder, frames[i]);

        FOR_EACH_BIT (n, reading.qps)
            recorder->rings[worker->index].qps[n][READING_QP_RX_BYTES] += reading.bytes;
    }
}

void flight_recorder_sending(const struct worker *worker, struct rte_mbuf *const *frames,
                             unsigned count, struct flight_recorder_staged *staged)
{
    const struct flight_recorder *recorder = qp_recorder_of(worker);

    for (unsigned i = 0; i < count; i++)
        staged->frames[i] = recorder ? reading_of(recorder, frames[i]) : (struct recorded_frame){0};
}

void flight_recorder_sent(const struct worker *worker, const struct flight_recorder_staged *staged,
                          unsigned count)
{
    struct flight_recorder *recorder = qp_recorder_of(worker);

    for (const struct recorded_frame *reading = staged->frames;
         recorder && reading < staged->frames + count; reading++) {
        FOR_EACH_BIT (n, reading->qps) {
            recorder->rings[worker->index].qps[n][READING_QP_TX_BYTES] += reading->bytes;
            recorder->rings[worker->index].qps[n][READING_QP_MARKED] += reading->marked;
        }
    }
}
