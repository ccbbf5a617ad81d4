/*
 * Senders' clocks are shifted by the way to the switch, so a frame arrives as it is sent, and
 * feedback takes the whole loop.
 */
#include "lib/tune/model/incast.h"

#include <math.h>

#include "lib/histogram.h"
#include "lib/host/settings.h"
#include "lib/net/wire.h"
#include "lib/random.h"

#define QUEUE_FRAMES 131072 /* senders wait while the queue has so many */
#define FEEDBACK_SLOTS 2048 /* with more on its way, the oldest arrives early */
#define MIN_FRAMES_EACH 16
#define BASE_FRAMES 4
#define CELL_BYTES 256

struct sender {
    struct dcqcn rate;
    tick_t booked_at;   /* when its line is next its own, or TICK_NEVER */
    tick_t quiet_until; /* its receiver sends no CNP before */
    uint32_t frames_left, unacknowledged;
    uint16_t ingress;
    uint16_t next_waiting; /* 1 + the next sender that waits for its port's XON, or 0 */
};

struct ingress {
    tick_t line_free_at;
    tick_t changed_at;      /* when it last sent XOFF or XON */
    tick_t acknowledged_at; /* when an ACK last left by it */
    uint32_t frames, headroom_frames;
    uint16_t first_waiting; /* as `next_waiting` */
    bool pausing;           /* as the switch has decided */
    bool paused;            /* as its peer has heard */
};

/* CNPs for senders, or changes of pause for ingress ports, in the order of their arrival. */
struct feedback {
    tick_t delay;
    uint32_t head, tail;
    tick_t at[FEEDBACK_SLOTS];
    uint8_t to[FEEDBACK_SLOTS];
};

struct incast {
    const struct model_link *link;
    const struct watermarks *marks;
    struct model_hosts hosts;
    tick_t frame_time, linger;
    double pool_frames, xon_offset_frames;
    struct random random;

    struct sender senders[MODEL_MAX_QPS];
    struct ingress ports[MODEL_MAX_QPS];
    /* A min-heap of the time at which a sender may send, times MODEL_MAX_QPS, plus the sender. */
    uint64_t ready[MODEL_MAX_QPS];
    unsigned ready_count;
    struct feedback cnps, pauses;

    uint32_t head, tail, shared_frames;
    tick_t departs_at; /* the frame at the head */
    uint8_t queue[QUEUE_FRAMES];

    tick_t now;
    double area, paused, active; /* frames x ticks; and two times, summed over ingress ports */
};

static unsigned ingress_ports_of(const struct model_link *link)
{
    return (unsigned)max_u64(1, min_u64(min_u64(link->qps, MODEL_MAX_QPS), link->ingress_ports));
}

static double shared_bytes(const struct model_link *link, double alpha, unsigned ports)
{
    return (double)link->pool_bytes * alpha * ports / (1 + alpha * ports);
}

double model_pause_bytes(const struct model_link *link, double alpha)
{
    return shared_bytes(link, alpha, ingress_ports_of(link));
}

double model_longest_queue_bytes(const struct model_link *link, double alpha)
{
    unsigned ports = (unsigned)max_u64(link->ingress_ports, 1);
    uint64_t in_flight = bytes_in(2 * link->delay, link->speed_bps) + 3 * link->frame_bytes;

    return shared_bytes(link, alpha, ports) + (double)in_flight * ports;
}

static tick_t frame_time_of(const struct model_link *link)
{
    return pace_ticks(pace_of(link->speed_bps), wire_bytes((uint32_t)link->frame_bytes));
}

double model_base_ns(const struct model_link *link)
{
    return (double)(2 * link->delay + BASE_FRAMES * frame_time_of(link)) / TICKS_PER_NS;
}

static void ready_push(struct incast *incast, tick_t at, unsigned sender)
{
    uint64_t entry = at * MODEL_MAX_QPS + sender;
    unsigned hole = incast->ready_count++;

    for (; hole && entry < incast->ready[(hole - 1) / 2]; hole = (hole - 1) / 2)
        incast->ready[hole] = incast->ready[(hole - 1) / 2];
    incast->ready[hole] = entry;
}

static unsigned ready_pop(struct incast *incast)
{
    uint64_t *ready = incast->ready, first = ready[0], last = ready[--incast->ready_count];
    unsigned hole = 0;

    for (unsigned child = 1; child < incast->ready_count; hole = child, child = 2 * child + 1) {
        child += ready[child + 1] < ready[child];
        if (last <= ready[child])
            break;
        ready[hole] = ready[child];
    }
    ready[hole] = last;
    return first % MODEL_MAX_QPS;
}

static void feedback_send(struct feedback *feedback, tick_t now, unsigned to)
{
    feedback->at[feedback->tail % FEEDBACK_SLOTS] = now + feedback->delay;
    feedback->to[feedback->tail++ % FEEDBACK_SLOTS] = (uint8_t)to;
}

static tick_t feedback_due(const struct feedback *feedback, tick_t now)
{
    if (feedback->head == feedback->tail)
        return TICK_NEVER;
    return feedback->tail - feedback->head == FEEDBACK_SLOTS
               ? now
               : feedback->at[feedback->head % FEEDBACK_SLOTS];
}

static unsigned feedback_take(struct feedback *feedback)
{
    return feedback->to[feedback->head++ % FEEDBACK_SLOTS];
}

static void prepare(struct incast *incast, unsigned qps, uint32_t frames_each)
{
    const struct model_link *link = incast->link;
    struct nic_settings nic = {.cnp_interval = link->hosts.cnp_interval};
    uint64_t offset = incast->marks->xon_offset_bytes;

    nic_settings_resolve(&nic, link->speed_bps);
    incast->hosts = link->hosts;
    incast->hosts.cnp_interval = nic.cnp_interval;
    dcqcn_settings_resolve(&incast->hosts.dcqcn, link->speed_bps);
    incast->frame_time = frame_time_of(link);
    incast->linger = pace_ticks(pace_of(link->speed_bps), QUEUE_LINGER_BYTES);
    incast->pool_frames = (double)link->pool_bytes /
                          (double)(CELL_BYTES * div_round_up(link->frame_bytes, CELL_BYTES));
    incast->xon_offset_frames =
        offset == SETTING_AUTO ? 2 : (double)offset / (double)link->frame_bytes;
    /* A mark goes to the receiver, its CNP back to the sender, and the new rate to the switch. */
    incast->cnps.delay = 4 * link->delay + 2 * incast->frame_time;
    incast->pauses.delay = 2 * link->delay + incast->frame_time;
    for (unsigned i = 0; i < qps; i++) {
        incast->senders[i].booked_at = TICK_NEVER;
        incast->senders[i].frames_left = frames_each;
        incast->senders[i].ingress = (uint16_t)(i % ingress_ports_of(link));
        dcqcn_init(&incast->senders[i].rate, link->speed_bps);
        ready_push(incast, 0, i);
    }
}

static double limit_frames(const struct incast *incast)
{
    return incast->marks->alpha * (incast->pool_frames - incast->shared_frames);
}

static void change_pause(struct incast *incast, struct ingress *port)
{
    if (port->pausing)
        incast->paused += (double)(incast->now - port->changed_at);
    port->pausing = !port->pausing;
    port->changed_at = incast->now;
    feedback_send(&incast->pauses, incast->now, (unsigned)(port - incast->ports));
}

static void hear_pause(struct incast *incast, struct ingress *port)
{
    port->paused = !port->paused;
    for (; port->first_waiting;
         port->first_waiting = incast->senders[port->first_waiting - 1].next_waiting)
        ready_push(incast, incast->now, port->first_waiting - 1U);
}

static void send_frame(struct incast *incast, unsigned index)
{
    struct sender *sender = &incast->senders[index];
    struct ingress *port = &incast->ports[sender->ingress];
    tick_t now = incast->now;

    if (port->paused) {
        sender->next_waiting = port->first_waiting;
        port->first_waiting = (uint16_t)(index + 1);
        return;
    }
    /* A sender whose line is busy books the line's next free time, so that QPs take turns. */
    if (now < port->line_free_at && sender->booked_at != now) {
        sender->booked_at = port->line_free_at;
        port->line_free_at += incast->frame_time;
        ready_push(incast, sender->booked_at, index);
        return;
    }
    port->line_free_at = max_u64(port->line_free_at, now + incast->frame_time);

    tick_t gap = dcqcn_send(&sender->rate, &incast->hosts.dcqcn,
                            wire_bytes((uint32_t)incast->link->frame_bytes), now);
    if (--sender->frames_left)
        ready_push(incast, now + gap, index);

    if (incast->head == incast->tail)
        incast->departs_at = max_u64(incast->departs_at, now);
    incast->queue[incast->tail++ % QUEUE_FRAMES] = (uint8_t)index;
    if (++port->frames > limit_frames(incast) && !port->pausing)
        change_pause(incast, port);
    if (port->pausing)
        port->headroom_frames++;
    else
        incast->shared_frames++;
}

static bool is_marked(struct incast *incast)
{
    const struct watermarks *marks = incast->marks;
    uint64_t bytes = (incast->tail - incast->head) * incast->link->frame_bytes;

    if (!marks->ecn || bytes <= marks->ecn_min_bytes)
        return false;
    return bytes > marks->ecn_max_bytes ||
           random_unit(&incast->random) * (double)(marks->ecn_max_bytes - marks->ecn_min_bytes) <
               marks->ecn_probability * (double)(bytes - marks->ecn_min_bytes);
}

static void depart(struct incast *incast)
{
    unsigned index = incast->queue[incast->head++ % QUEUE_FRAMES];
    struct sender *sender = &incast->senders[index];
    struct ingress *port = &incast->ports[sender->ingress];
    tick_t now = incast->now;

    incast->departs_at = now + incast->frame_time;
    if (now >= sender->quiet_until && is_marked(incast)) {
        sender->quiet_until = now + incast->hosts.cnp_interval;
        feedback_send(&incast->cnps, now, index);
    }
    port->frames--;
    if (port->headroom_frames)
        port->headroom_frames--;
    else
        incast->shared_frames--;
    if (port->pausing && !port->headroom_frames &&
        port->frames <= fmax(limit_frames(incast) - incast->xon_offset_frames, 0))
        change_pause(incast, port);
    /* A switch counts a sender's port as in use for a while after each ACK that leaves by it. */
    if (++sender->unacknowledged >= incast->hosts.ack_interval) {
        sender->unacknowledged = 0;
        incast->active += (double)min_u64(now - port->acknowledged_at, incast->linger);
        port->acknowledged_at = now;
    }
}

/* Handles the next event. False once there is none. */
static bool advance(struct incast *incast)
{
    uint32_t queued = incast->tail - incast->head;
    tick_t sends_at = incast->ready_count && queued < QUEUE_FRAMES
                          ? max_u64(incast->ready[0] / MODEL_MAX_QPS, incast->now)
                          : TICK_NEVER;
    tick_t departs_at = queued ? incast->departs_at : TICK_NEVER;
    tick_t pause_at = feedback_due(&incast->pauses, incast->now);
    tick_t next = min_u64(min_u64(sends_at, departs_at), pause_at);

    if (next == TICK_NEVER)
        return false;
    for (tick_t at; (at = feedback_due(&incast->cnps, incast->now)) <= next;)
        dcqcn_notify(&incast->senders[feedback_take(&incast->cnps)].rate, &incast->hosts.dcqcn, at);
    incast->area += (double)(queued * (next - incast->now));
    incast->now = next;
    if (next == pause_at)
        hear_pause(incast, &incast->ports[feedback_take(&incast->pauses)]);
    else if (next == departs_at)
        depart(incast);
    else
        send_frame(incast, ready_pop(incast));
    return true;
}

struct tune_metrics model_predict(const struct model_link *link, const struct watermarks *marks,
                                  uint64_t seed)
{
    struct incast incast = {.link = link, .marks = marks, .random = {mix64(seed)}};
    unsigned qps = (unsigned)min_u64(max_u64(link->qps, 1), MODEL_MAX_QPS);
    uint64_t frames_each = max_u64(
        min_u64(link->transfer_bytes / link->frame_bytes, link->max_frames / qps), MIN_FRAMES_EACH);

    prepare(&incast, qps, (uint32_t)frames_each);
    while (advance(&incast))
        continue;

    double end = (double)incast.departs_at, frames = (double)(frames_each * qps);
    return (struct tune_metrics){
        .throughput_bps = 8.0 * TICKS_PER_S * frames * (double)link->frame_bytes / end,
        .delay_ns = incast.area / frames / TICKS_PER_NS,
        .queue_bytes = incast.area * (double)link->frame_bytes / end,
        .paused = fmin(incast.paused / (incast.active + end), 1),
    };
}
