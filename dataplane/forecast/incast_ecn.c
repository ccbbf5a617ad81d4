/*
 * ECN thresholds during a forecast incast. Its senders start at full speed, so the queue is long
 * before any mark can act. A fixed ramp keeps marking until that queue has drained, and by then the
 * senders are far too slow. So the ramp is raised by the bytes that are about to drain, which stops
 * the marking once the senders have slowed enough.
 */
#include <math.h>

#include "dataplane/paths/paths.h"

/* Durations, each given as the bytes that the port sends in that time. */
#define LINGER_BYTES 524288 /* how long an incast lasts after its last frame */
#define SAMPLE_BYTES 32768
#define AFTER_PAUSE_BYTES 16384 /* a queue that shrinks under pause says nothing of its senders */
#define FORECAST_BYTES 262144.0 /* how far ahead the draining is predicted, for each sender */

static uint32_t fan_in_of(const struct forecast_table *forecast_table, struct rte_mbuf *frame)
{
    const struct frame_meta *meta = meta_of(frame);
    const uint8_t *ip = frame_data(frame) + meta->l3;

    return meta->ip_version
               ? forecast_table_pair(forecast_table, address_pair(ip, meta->ip_version))->fan_in
               : 0;
}

static void measure(struct incast_ecn *incast, uint64_t queue_bytes, uint64_t bps, tick_t now)
{
    uint64_t sent = bytes_in(now - incast->measured_at, bps);

    if (sent < SAMPLE_BYTES)
        return;
    incast->growth =
        (incast->growth + ((double)queue_bytes - (double)incast->queue_bytes) / (double)sent) / 2;
    incast->measured_at = now;
    incast->queue_bytes = queue_bytes;
}

const struct ramp *draining_ramp(struct worker *worker, const struct departure *departure,
                                 uint32_t fan_in)
{
    struct incast_ecn *incast =
        &worker->paths->forecast.incasts[departure->port][departure->priority];
    const struct port *ingress = &worker->sw->ports[meta_of(departure->frames[0])->ingress];
    uint64_t bps = port_bps(&worker->tables->profile->ports[departure->port]);
    tick_t now = worker->now;

    if (fan_in && incast->until <= now)
        *incast = (struct incast_ecn){.measured_at = now, .queue_bytes = departure->queue_bytes};
    if (fan_in) {
        incast->fan_in = fan_in;
        incast->until = now + pace_ticks(pace_of(bps), LINGER_BYTES);
    }
    if (incast->until <= now)
        return departure->ramp;
    measure(incast, departure->queue_bytes, bps, now);
    if (READ_ONCE(ingress->pausing) >> departure->priority & 1)
        incast->unpaused_at = now + pace_ticks(pace_of(bps), AFTER_PAUSE_BYTES);
    if (incast->unpaused_at > now)
        return departure->ramp;

    uint64_t draining = (uint64_t)(fmax(-incast->growth, 0) * FORECAST_BYTES * incast->fan_in);
    incast->ramp = *departure->ramp;
    incast->ramp.min_bytes += draining;
    incast->ramp.max_bytes += draining;
    return &incast->ramp;
}

const struct ramp *incast_ramp(struct worker *worker, const struct departure *departure)
{
    const uint32_t fan_in = fan_in_of(worker->tables->forecast_table, departure->frames[0]);

    STAT_ADD(worker->counters.incasts,
             fan_in &&
                 worker->paths->forecast.incasts[departure->port][departure->priority].until <=
                     worker->now);
    return draining_ramp(worker, departure, fan_in);
}
