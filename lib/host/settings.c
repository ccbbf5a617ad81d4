/* The declarations of the [nic] and [dcqcn] settings, and what `auto` means in them. */
#include "lib/host/settings.h"

#include "lib/host/host.h"
#include "lib/util.h"

#define NIC(field) offsetof(struct nic_settings, field)
#define DCQCN(field) offsetof(struct dcqcn_settings, field)

static const char *const notify_choices[] = {"cnp", "ack", "off", NULL};

const struct setting nic_setting_table[] = {
    {"path_mtu", SETTING_BYTES, NIC(path_mtu), "4096", "64", "9000",
     .help = "Payload of a full frame"},
    {"window", SETTING_COUNT, NIC(window_frames), "unlimited", "1", "4000000",
     .flags = SETTING_TAKES_UNLIMITED, .help = "Most unacknowledged frames of a QP"},
    {"ack_interval", SETTING_COUNT, NIC(ack_interval), "8", "1", "65536",
     .help = "Ask for an ACK once in this many frames, and at the end of each message"},
    {"ack_dscp", SETTING_COUNT, NIC(ack_dscp), "auto", "0", "63", .flags = SETTING_TAKES_AUTO,
     .help = "DSCP, and so priority, of ACKs and NAKs; auto is that of the data"},
    {"repeat_nak", SETTING_BOOL, NIC(repeat_nak), "yes",
     .help = "NAK again when a retransmission also starts with a gap, rather than wait for the "
             "sender's timeout"},
    {"any_order", SETTING_BOOL, NIC(any_order), "no",
     .help = "Take data frames in any order, and ask again only for those that stay missing"},
    {"nak_delay", SETTING_TIME, NIC(nak_delay), "auto", "0s", "10s", .flags = SETTING_TAKES_AUTO,
     .help =
         "With any_order: how long a gap lasts before it is taken for a loss; auto is 20ms at 1G"},
    {"ack_timeout", SETTING_TIME, NIC(ack_timeout), "500ms", "1us", "3600s",
     .help = "Retransmit after this long without an ACK; time spent paused does not count"},
    {"retries", SETTING_COUNT, NIC(retries), "7", "0", "60",
     .help = "Timeouts in a row that a QP survives"},
    {"notify", SETTING_CHOICE, NIC(notify), "cnp", .choices = notify_choices,
     .help = "How a receiver reports CE marks: by a CNP, by the BECN bit of an ACK, or not at all"},
    {"cnp_interval", SETTING_TIME, NIC(cnp_interval), "auto", "0s", "10s",
     .flags = SETTING_TAKES_AUTO,
     .help = "Least time between two notifications for a QP; auto is 400us at 1G"},
    {"cnp_dscp", SETTING_COUNT, NIC(cnp_dscp), "48", "0", "63", .help = "DSCP of CNPs"},
    {"obey_pfc", SETTING_BOOL, NIC(obey_pfc), "yes",
     .help = "Stop a priority when PFC says so; pauses are counted either way"},
    {"pfc_delay", SETTING_TIME, NIC(pfc_delay), "0s", "0s", "10s",
     .help = "Act on each PFC frame this long after it arrives"},
    {"check_icrc", SETTING_BOOL, NIC(check_icrc), "yes",
     .help = "Count and discard received frames whose ICRC is wrong"},
    {0},
};

const struct setting dcqcn_setting_table[] = {
    {"enabled", SETTING_BOOL, DCQCN(enabled), "yes",
     .help = "Slow down when notified of congestion"},
    {"gain", SETTING_RATIO, DCQCN(gain), "1/64", "0", "1",
     .help = "g: the weight of the latest interval in alpha"},
    {"first_alpha", SETTING_RATIO, DCQCN(first_alpha), "1", "0", "1",
     .help = "Alpha at a QP's first notification, which starts its timers"},
    {"first_rate", SETTING_RATIO, DCQCN(first_rate), "1", "0", "1",
     .help = "Share of its rate that a QP keeps at its first notification"},
    {"alpha_interval", SETTING_TIME, DCQCN(alpha_interval), "auto", "1ns", "10s",
     .flags = SETTING_TAKES_AUTO,
     .help = "Period at which alpha becomes (1 - g) alpha, plus g if notified; auto is 1ms at 1G"},
    {"decrease_interval", SETTING_TIME, DCQCN(decrease_interval), "auto", "0s", "10s",
     .flags = SETTING_TAKES_AUTO,
     .help = "Period at which a notified QP loses alpha/2 of its rate; 0s cuts at each "
             "notification; auto is 1ms at 1G"},
    {"clamp_target", SETTING_BOOL, DCQCN(clamp_target), "yes",
     .help = "Set the target to the rate at every cut, not only at the first after an increase"},
    {"min_rate", SETTING_SPEED, DCQCN(min_bps), "auto", "100K", "10000G",
     .flags = SETTING_TAKES_AUTO, .help = "Floor of a QP's rate; auto is 1/200 of the speed"},
    {"increase_interval", SETTING_TIME, DCQCN(increase_interval), "auto", "100ns", "10s",
     .flags = SETTING_TAKES_AUTO,
     .help = "Period of the steps, counted from the last cut, that take the rate halfway to the "
             "target; auto is 3ms at 1G"},
    {"increase_bytes", SETTING_BYTES, DCQCN(increase_bytes), "none", .flags = SETTING_TAKES_NONE,
     .help = "Also take a step after this many bytes on the wire"},
    {"recovery_steps", SETTING_COUNT, DCQCN(recovery_steps), "1", "0", "1000",
     .help = "Steps after a cut that leave the target alone"},
    {"additive_steps", SETTING_COUNT, DCQCN(additive_steps), "1", "0", "1000000",
     .help = "Steps after those that raise the target by additive_increase"},
    {"additive_increase", SETTING_SPEED, DCQCN(additive_bps), "auto", "1K", "10000G",
     .flags = SETTING_TAKES_AUTO,
     .help = "What an additive step adds to the target; auto is 1/100 of the speed"},
    {"hyper_increase", SETTING_SPEED, DCQCN(hyper_bps), "auto", "1K", "10000G",
     .flags = SETTING_TAKES_AUTO,
     .help = "What each later step adds to the target; auto is 1/100 of the speed"},
    {0},
};

static void resolve(uint64_t *value, uint64_t automatic)
{
    if (*value == SETTING_AUTO)
        *value = automatic;
}

/*
 * ECN thresholds are in bytes, so the control loop keeps its shape at any speed if its timers
 * last a fixed number of byte times.
 */
static tick_t scaled(uint64_t us_at_1g, uint64_t speed_bps)
{
    return us_at_1g * TICKS_PER_US * UINT64_C(1000000000) / speed_bps;
}

void nic_settings_resolve(struct nic_settings *settings, uint64_t speed_bps)
{
    resolve(&settings->cnp_interval, scaled(400, speed_bps));
    resolve(&settings->nak_delay, scaled(20000, speed_bps));
}

/*
 * These defaults assume a clamped target. Without the clamp the target stays high through a run of
 * cuts, each QP jumps back towards it, and sixteen QPs build a queue of many megabytes.
 */
void dcqcn_settings_resolve(struct dcqcn_settings *settings, uint64_t speed_bps)
{
    resolve(&settings->alpha_interval, scaled(1000, speed_bps));
    resolve(&settings->decrease_interval, scaled(1000, speed_bps));
    resolve(&settings->increase_interval, scaled(3000, speed_bps));
    resolve(&settings->min_bps, max_u64(speed_bps / 200, HOST_MIN_BPS));
    resolve(&settings->additive_bps, speed_bps / 100);
    resolve(&settings->hyper_bps, speed_bps / 100);
}
