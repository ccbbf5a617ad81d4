/* Tests one direction of a cable between two of the switch's own ports. */
#include <inttypes.h>
#include <string.h>

#include "tools/cli/doctor/port_sample.h"

#define OTHER_UDP_PORT 9 /* discard */
#define BATCH_FRAMES 16
#define ARRIVAL_FRAMES 128
#define NIC_BUFFER_FRAMES 4096 /* more than a NIC holds before it pauses its peer */
#define OBEYING_FRAMES 1024    /* more than can leave once a pause has been sent */

#define POLL_INTERVAL (200 * TICKS_PER_US)
#define STOPPED_AFTER (100 * TICKS_PER_MS) /* under the watchdog's default */
#define MLX5_STOPPED_AFTER (MLX5_LONGEST_HOLD / 4)
#define LOST_AFTER TICKS_PER_S
#define PAUSE_RENEWAL TICKS_PER_S
#define PAUSE_TIME "3s" /* bounds the pause if the doctor is killed */

struct loop_test {
    struct doctor_context *doctor;
    const json_t *sending, *receiving; /* rows of `ports` */
    const char *sender, *receiver;
    unsigned priority;
    bool pausing;
    tick_t stopped_after; /* under a pause, a sender that is silent for so long has stopped */
    tick_t renew_at;
};

/* The switch replies once its workers have applied the pause, which shows that they are running. */
static void set_pause(struct loop_test *loop, bool on)
{
    loop->pausing = on;
    loop->renew_at = clock_now() + PAUSE_RENEWAL;
    doctor_command(loop->doctor, "pause %s %u %s", loop->receiver, loop->priority,
                   on ? PAUSE_TIME : "0");
}

/* Waits for the sender's queue to have sent `goal` frames. False if it has stopped instead. */
static bool await_departure(struct loop_test *loop, uint64_t goal)
{
    tick_t timeout = loop->pausing ? loop->stopped_after : LOST_AFTER, moved_at = clock_now();
    bool confirming = false;

    for (uint64_t last = 0; !loop->doctor->status; doctor_sleep(POLL_INTERVAL)) {
        uint64_t sent = sample_queue(loop->doctor, loop->sender, loop->priority).sent;

        if (sent >= goal)
            return true;
        if (sent != last) {
            last = sent;
            moved_at = clock_now();
            confirming = false;
        } else if (clock_now() - moved_at > timeout) {
            if (confirming)
                break;
            confirming = true;
            set_pause(loop, loop->pausing);
            moved_at = clock_now() - timeout * 3 / 4;
        }
    }
    return false;
}

/* Sends up to `most` frames, a batch at a time. Returns how many it queued. */
static uint64_t send_frames(struct loop_test *loop, unsigned udp_port, uint64_t most, bool *stopped)
{
    uint64_t start = sample_queue(loop->doctor, loop->sender, loop->priority).sent, count = 0;

    for (*stopped = false; count < most && !*stopped;) {
        if (loop->pausing && clock_now() > loop->renew_at)
            set_pause(loop, true);
        doctor_command(loop->doctor, "inject %s %u %u %u", loop->sender, loop->priority, udp_port,
                       BATCH_FRAMES);
        count += BATCH_FRAMES;
        *stopped = !await_departure(loop, start + count);
    }
    return count;
}

/*
 * Returns how many of `count` frames the receiver has read, once all have arrived or arrivals stop.
 * It counts drops: the receiver drops test frames, and consumes LLDP, ND and PFC frames.
 */
static uint64_t await_arrival(const struct loop_test *loop, const struct port_sample *before,
                              uint64_t count)
{
    struct port_sample last = *before;

    for (last.at = clock_now();; doctor_sleep(POLL_INTERVAL)) {
        struct port_sample now = sample_port(loop->doctor, loop->receiver);
        uint64_t came = min_u64(sub_floor(now.dropped, before->dropped), count);

        if (came == count || now.at - last.at > LOST_AFTER || loop->doctor->status)
            return sub_floor(came, sub_floor(now.missed, before->missed));
        if (now.dropped > last.dropped)
            last = now;
    }
}

static uint64_t count_arrivals(struct loop_test *loop, unsigned udp_port)
{
    struct port_sample before = sample_port(loop->doctor, loop->receiver);
    bool stopped;

    return await_arrival(loop, &before, send_frames(loop, udp_port, ARRIVAL_FRAMES, &stopped));
}

/* Returns whether the link carries anything. */
static bool test_arrival(struct loop_test *loop)
{
    const struct finding_topic topic = {loop->doctor, "roce", loop->receiver};
    uint64_t plain = count_arrivals(loop, OTHER_UDP_PORT);

    if (plain < ARRIVAL_FRAMES) {
        const struct finding_topic link = {loop->doctor, "link", loop->receiver};

        finding(&link, FINDING_FAILED, "%" PRIu64 " of %d plain UDP frames from %s arrived", plain,
                ARRIVAL_FRAMES, loop->sender);
        finding_fix(&link, "cable %s directly to %s", loop->sender, loop->receiver);
        return false;
    }

    uint64_t roce = count_arrivals(loop, ROCE_UDP_PORT);
    finding(&topic, roce == ARRIVAL_FRAMES ? FINDING_OK : FINDING_FAILED,
            "%" PRIu64 " of %d frames of UDP 4791 from %s arrived%s", roce, ARRIVAL_FRAMES,
            loop->sender, roce == ARRIVAL_FRAMES ? "" : ", and all of another port");
    if (roce < ARRIVAL_FRAMES)
        fix_roce_not_delivered(&topic, loop->receiving);
    return true;
}

static void fix_unsent_pause(const struct finding_topic *topic)
{
    if (doctor_port_has(topic->doctor, topic->subject, "pfc_send", "backpressure"))
        finding_fix(topic, "a full ring makes this device send no pause for the priority; set "
                           "pfc_send = frames, or turn on the NIC's own PFC");
    else
        finding_fix(topic, "one of the drivers drops the frame; set pfc_send = backpressure, or "
                           "tunnel if the peer is rocesw");
}

static void judge_unstopped(const struct loop_test *loop, const struct port_sample *before,
                            uint64_t count)
{
    const struct finding_topic xoff = {loop->doctor, "xoff", loop->receiver};
    const struct finding_topic obey = {loop->doctor, "obey", loop->sender};
    struct port_sample after = sample_port(loop->doctor, loop->sender);
    unsigned priority = loop->priority;
    bool heard =
        after.priorities[priority].xoffs_received > before->priorities[priority].xoffs_received;

    if (!heard && after.link_pauses_received == before->link_pauses_received) {
        finding(&xoff, FINDING_FAILED, "%s heard no pause, and sent %" PRIu64 " frames",
                loop->sender, count);
        fix_unsent_pause(&xoff);
        finding(&obey, FINDING_SKIPPED, "no pause reached it");
        return;
    }
    finding(&xoff, FINDING_OK, "its pause reached %s", loop->sender);
    finding(&obey, FINDING_FAILED, "it heard %s, and still sent %" PRIu64 " frames",
            heard ? "PFC" : "a pause of the whole link", count);
    if (heard)
        fix_pause_ignored(&obey, priority);
    else
        finding_fix(&obey,
                    "only a NIC with pfc_send = backpressure and pfc_obey = software obeys "
                    "that; set those, or have %s send PFC",
                    loop->receiver);
}

static void test_pause(struct loop_test *loop)
{
    struct doctor_context *doctor = loop->doctor;
    const struct finding_topic xoff = {doctor, "xoff", loop->receiver},
                               obey = {doctor, "obey", loop->sender};
    struct port_sample sender = sample_port(doctor, loop->sender),
                       before = sample_port(doctor, loop->receiver);
    uint64_t most = OBEYING_FRAMES;
    bool stopped;

    loop->stopped_after = STOPPED_AFTER;
    if (doctor_port_has(doctor, loop->receiver, "pfc_send", "backpressure")) {
        most = NIC_BUFFER_FRAMES + json_get_count(loop->sending, "ring_packets") +
               json_get_count(loop->receiving, "ring_packets");
        if (port_is_mlx5(loop->receiving))
            loop->stopped_after = MLX5_STOPPED_AFTER;
    }
    set_pause(loop, true);
    uint64_t count = send_frames(loop, OTHER_UDP_PORT, most, &stopped);
    set_pause(loop, false);

    uint64_t lost = count - await_arrival(loop, &before, count);
    if (!stopped) {
        judge_unstopped(loop, &sender, count);
    } else if (lost) {
        finding(&xoff, FINDING_FAILED,
                "%s stopped, but %" PRIu64 " of %" PRIu64 " frames had not come after the pause",
                loop->sender, lost, count);
        finding_fix(&xoff, "'rocesw show drops' and 'rocesw show queues %s' say where they are",
                    loop->sender);
    } else {
        finding(&xoff, FINDING_OK, "its pause of priority %u stopped %s", loop->priority,
                loop->sender);
        finding(&obey, FINDING_OK, "it stopped, went on, and lost none of %" PRIu64 " frames",
                count);
    }
}

void test_loop(struct doctor_context *doctor, const json_t *sender, const json_t *receiver)
{
    struct loop_test loop = {doctor,
                             sender,
                             receiver,
                             json_get_text(sender, "name"),
                             json_get_text(receiver, "name"),
                             .priority = 0};
    const struct finding_topic xoff = {doctor, "xoff", loop.receiver};
    struct port_sample near = sample_port(doctor, loop.sender),
                       far = sample_port(doctor, loop.receiver);
    uint8_t lossless = 0;

    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        if (near.priorities[priority].lossless && far.priorities[priority].lossless)
            lossless |= (uint8_t)(1U << priority);
    if (lossless)
        loop.priority = (unsigned)__builtin_ctz(lossless);
    if (!test_arrival(&loop))
        return;
    if (!lossless) {
        finding(&xoff, FINDING_FAILED, "no priority is lossless both here and on %s", loop.sender);
        finding_fix(&xoff, "set lossless = yes in [priority 3], for both ports");
    } else if (can_pause(&xoff, receiver)) {
        test_pause(&loop);
    }
}
