/* Tests a port against a host that is sending RoCE through the switch. */
#include <inttypes.h>

#include "tools/cli/doctor/port_sample.h"

#define WATCH_TIME (300 * TICKS_PER_MS)
#define GRACE_TIME (50 * TICKS_PER_MS) /* for frames that were in flight when the pause began */
#define PAUSED_TIME (100 * TICKS_PER_MS)
#define PAUSE_TIME "2s" /* bounds the pause if the doctor is killed */
#define UNREAD_TIME (250 * TICKS_PER_MS)
#define MLX5_UNREAD_TIME (MLX5_LONGEST_HOLD / 2)
#define FEWEST_FRAMES 30 /* in WATCH_TIME; with fewer, silence proves nothing */
#define LEAK_DIVISOR 4   /* frames that a host's queues or ours held may still come */
#define ATTEMPTS 3

#define START_TRAFFIC "keep the host sending, as with 'ib_write_bw --tclass 106 -D 30'"

struct host_test {
    struct doctor_context *doctor;
    const json_t *row;
    const char *name;
    unsigned priority;
    double frames_per_tick;
};

/* Finds the priority that carries the most RoCE. Returns whether a pause can be tested on it. */
static bool test_arrival(struct host_test *port)
{
    struct doctor_context *doctor = port->doctor;
    const struct finding_topic topic = {doctor, "roce", port->name};
    struct port_sample before = sample_port(doctor, port->name);
    uint64_t most = 0;

    doctor_command(doctor, "pause %s 0 0", port->name); /* so that each QP is sampled again */
    doctor_sleep(WATCH_TIME);

    struct port_sample after = sample_port(doctor, port->name);
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const struct priority_sample *was = &before.priorities[priority];
        uint64_t frames = sub_floor(after.priorities[priority].offered, was->offered);

        if (after.priorities[priority].roce_samples > was->roce_samples && frames >= most) {
            most = max_u64(frames, 1);
            port->priority = priority;
        }
    }
    port->frames_per_tick = (double)most / (double)(after.at - before.at);

    if (!most) {
        finding(&topic, FINDING_FAILED,
                "no RoCE data was among the %" PRIu64 " frames that arrived",
                sub_floor(after.received, before.received));
        if (port_is_mlx5(port->row))
            fix_roce_not_delivered(&topic, port->row);
        else
            finding_fix(&topic, START_TRAFFIC "; if it is, turn this NIC's own RoCE off");
    } else if (!after.priorities[port->priority].lossless) {
        finding(&topic, FINDING_FAILED, "UDP 4791 arrives on priority %u, which is lossy",
                port->priority);
        finding_fix(&topic, "set the host's traffic class (106 is DSCP 26 with ECT), or make the "
                            "priority lossless");
    } else {
        finding(&topic, FINDING_OK, "UDP 4791 arrives on priority %u", port->priority);
        if (most >= FEWEST_FRAMES)
            return true;

        const struct finding_topic xoff = {doctor, "xoff", port->name};
        finding(&xoff, FINDING_SKIPPED, "too few frames are forwarded to tell");
        finding_fix(&xoff, START_TRAFFIC "; 'rocesw show drops' says if its frames are dropped");
    }
    return false;
}

struct pause_samples {
    /* `early` and `late` are taken during the pause. */
    struct port_sample start, early, late, after;
};

static struct pause_samples pause_host(const struct host_test *port)
{
    struct pause_samples samples = {.start = sample_port(port->doctor, port->name)};

    doctor_command(port->doctor, "pause %s %u " PAUSE_TIME, port->name, port->priority);
    doctor_sleep(GRACE_TIME);
    samples.early = sample_port(port->doctor, port->name);
    doctor_sleep(PAUSED_TIME);
    samples.late = sample_port(port->doctor, port->name);
    doctor_command(port->doctor, "pause %s %u 0", port->name, port->priority);
    doctor_sleep(WATCH_TIME);
    samples.after = sample_port(port->doctor, port->name);
    return samples;
}

static uint64_t offered_between(const struct host_test *port, const struct port_sample *first,
                                const struct port_sample *second)
{
    return sub_floor(second->priorities[port->priority].offered,
                     first->priorities[port->priority].offered);
}

/* The pause worked only if the host resumes afterwards: it may have finished sending anyway. */
static void judge_silence(const struct host_test *port, const struct pause_samples *samples)
{
    const struct finding_topic topic = {port->doctor, "xoff", port->name};

    if (offered_between(port, &samples->late, &samples->after)) {
        finding(&topic, FINDING_OK, "a pause of priority %u stopped the host, which then went on",
                port->priority);
    } else {
        finding(&topic, FINDING_SKIPPED, "the host sent nothing after the pause either");
        finding_fix(&topic, START_TRAFFIC);
    }
}

static void blame_host(const struct host_test *port, uint64_t leaked)
{
    const struct finding_topic topic = {port->doctor, "xoff", port->name};
    const char *other_mode =
        doctor_port_has(port->doctor, port->name, "pfc_send", "tunnel") ? "frames" : "backpressure";

    finding(&topic, FINDING_FAILED,
            "the host sent %" PRIu64 " frames through a pause of priority %u", leaked,
            port->priority);
    finding_fix(&topic,
                "if the host counts the pauses ('ethtool -S'), turn its PFC on for priority %u and "
                "make it trust DSCP%s; if not, they are lost on the way: set pfc_send = %s",
                port->priority,
                json_get_bool(port->row, "wire_speed_known")
                    ? ""
                    : ", and check that wire_speed is its link's speed",
                other_mode);
}

/* Reports what kept our own pause from being in force, if anything but a lapse did. */
static bool report_own_fault(const struct host_test *port, const struct pause_samples *samples)
{
    const struct finding_topic topic = {port->doctor, "xoff", port->name};
    uint64_t link_bps = json_get_count(port->row, "link_speed_bps");
    uint64_t wire_bps = json_get_count(port->row, "wire_speed_bps");

    if (samples->early.priorities[port->priority].xoffs_sent ==
        samples->start.priorities[port->priority].xoffs_sent) {
        finding(&topic, FINDING_FAILED, "the switch could not send its pause");
        finding_fix(&topic, "the device takes no frame; check its link, and 802.3x pauses from the "
                            "host");
    } else if (link_bps > wire_bps) {
        finding(&topic, FINDING_FAILED, "our pauses are timed for %s, and end early at %s",
                speed_text(wire_bps).text, speed_text(link_bps).text);
        finding_fix(&topic, "run 'rocesw set port %s wire_speed=auto'", port->name);
    } else {
        return false;
    }
    return true;
}

/* The host is blamed only if it sent through two pauses that were in force all the time. */
static void test_frames(const struct host_test *port)
{
    const struct finding_topic topic = {port->doctor, "xoff", port->name};
    unsigned ignored = 0;
    uint64_t lapses = 0;

    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct pause_samples samples = pause_host(port);
        double usual = port->frames_per_tick * (double)(samples.late.at - samples.early.at);
        uint64_t leaked = offered_between(port, &samples.early, &samples.late);
        uint64_t lapsed = sub_floor(samples.after.priorities[port->priority].lapses,
                                    samples.start.priorities[port->priority].lapses);

        if ((double)leaked <= usual / LEAK_DIVISOR) {
            judge_silence(port, &samples);
            return;
        }
        if (report_own_fault(port, &samples))
            return;
        lapses += lapsed;
        if (!lapsed && ++ignored == 2) {
            blame_host(port, leaked);
            return;
        }
    }
    finding(&topic, FINDING_WARNING,
            "the host sent on, but our own pause lapsed %" PRIu64 " times, so it was free to",
            lapses);
    finding_fix(&topic, "mend the stalls that 'rocesw doctor' reports, and run this again");
}

/* The switch ends this pause itself, so a doctor that is slow cannot make it longer. */
static struct pause_samples stop_reading(const struct host_test *port, tick_t time)
{
    struct pause_samples samples = {.start = sample_port(port->doctor, port->name)};

    doctor_command(port->doctor, "pause %s %u %s", port->name, port->priority,
                   time_text(time).text);
    doctor_sleep(time * 3 / 4);
    samples.late = sample_port(port->doctor, port->name);
    doctor_sleep(WATCH_TIME);
    samples.after = sample_port(port->doctor, port->name);
    return samples;
}

/* Whether a stall may have kept the port unread for longer than its NIC holds the peer. */
static bool may_have_outlasted_hold(const struct host_test *port, tick_t time)
{
    struct doctor_context *doctor = port->doctor;

    json_decref(doctor->workers);
    doctor->workers = doctor_show(doctor, "workers", NULL);
    return port_ring_hold(port->row) &&
           time + port_longest_gap(doctor, port->row) > port_ring_hold(port->row);
}

static void judge_overflow(const struct host_test *port, uint64_t lost, bool nic_paused,
                           tick_t time)
{
    const struct finding_topic topic = {port->doctor, "xoff", port->name};

    finding(&topic, FINDING_FAILED, "%" PRIu64 " frames were lost while the port was not read",
            lost);
    if (!nic_paused)
        finding_fix(&topic, "a full ring makes this device send no pause; set pfc_send = frames, "
                            "or turn on the NIC's own PFC");
    else if (may_have_outlasted_hold(port, time))
        finding_fix(&topic,
                    "the NIC holds the host for only %s, which a stall may have passed; mend the "
                    "stalls that 'rocesw doctor' reports, clear, and run this again",
                    time_text(port_ring_hold(port->row)).text);
    else
        finding_fix(&topic, "the host ignores the NIC's pauses; turn on its PFC, or for link-level "
                            "pause run 'ethtool -A INTERFACE rx on' there");
}

/* Under backpressure the port is not read, so the test is whether its receive ring overflows. */
static void test_backpressure(const struct host_test *port)
{
    const struct finding_topic topic = {port->doctor, "xoff", port->name};
    tick_t time = port_is_mlx5(port->row) ? MLX5_UNREAD_TIME : UNREAD_TIME;
    struct pause_samples samples = stop_reading(port, time);
    const struct port_sample *start = &samples.start, *after = &samples.after;
    bool nic_paused =
        after->link_pauses_sent > start->link_pauses_sent ||
        after->priorities[port->priority].xoffs_sent > start->priorities[port->priority].xoffs_sent;

    if (after->missed > start->missed) {
        judge_overflow(port, after->missed - start->missed, nic_paused, time);
    } else if (nic_paused ||
               !(json_get_bool(port->row, "nic") || json_get_bool(port->row, "ring_overflows"))) {
        judge_silence(port, &samples);
    } else {
        finding(&topic, FINDING_SKIPPED, "the host did not fill the ring");
        finding_fix(&topic, "send faster, or with more QPs");
    }
}

/*
 * The switch cannot make a host send pauses, so this judges those received since the last `clear`.
 */
static void check_obeying(const struct host_test *port)
{
    const struct finding_topic topic = {port->doctor, "obey", port->name};
    struct port_sample now = sample_port(port->doctor, port->name);
    bool any = false;

    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const struct priority_sample *each = &now.priorities[priority];

        if (!each->xoffs_received)
            continue;
        any = true;
        if (!each->lossless) {
            finding(&topic, FINDING_WARNING, "the host pauses priority %u, which is lossy here",
                    priority);
            finding_fix(&topic, "give the host and the switch the same lossless priorities");
        } else if (doctor_port_has(port->doctor, port->name, "pfc_obey", "nic")) {
            finding(&topic, FINDING_SKIPPED,
                    "the NIC counted %" PRIu64
                    " pauses of priority %u, and does not say if it obeyed",
                    each->xoffs_received, priority);
            finding_fix(&topic, "test the NIC with 'rocesw doctor loop'");
        } else {
            finding(&topic, each->obeyed_ns ? FINDING_OK : FINDING_FAILED,
                    "the host's pauses of priority %u were %s (%" PRIu64 " so far)", priority,
                    each->obeyed_ns ? "obeyed" : "not obeyed", each->xoffs_received);
            if (!each->obeyed_ns)
                fix_pause_ignored(&topic, priority);
        }
    }
    if (!any) {
        finding(&topic, FINDING_SKIPPED, "no PFC frame has come from the host");
        finding_fix(&topic, "send the host more than it can take and run this again, or test the "
                            "port with 'rocesw doctor loop'");
    }
}

void test_host(struct doctor_context *doctor, const json_t *port)
{
    struct host_test subject = {.doctor = doctor, .row = port, .name = json_get_text(port, "name")};
    const struct finding_topic xoff = {doctor, "xoff", subject.name};
    bool sends = test_arrival(&subject);

    if (can_pause(&xoff, port) && sends) {
        if (doctor_port_has(doctor, subject.name, "pfc_send", "backpressure"))
            test_backpressure(&subject);
        else
            test_frames(&subject);
    }
    check_obeying(&subject);
}
