#include "control/ports/stats.h"

#include "dataplane/stats/switch_info.h"

struct device_stats ports_device_counters(const struct daemon *daemon, unsigned port)
{
    struct device_stats now, since_clear = daemon->losses[port].of_earlier_devices;

    device_stats(daemon->pollers.devices[port], &now);
    device_stats_add_since(&since_clear, &now, &daemon->losses[port].at_clear);
    return since_clear;
}

void ports_keep_device_counters(struct daemon *daemon, unsigned port)
{
    daemon->losses[port].of_earlier_devices = ports_device_counters(daemon, port);
    daemon->losses[port].at_clear = (struct device_stats){0};
}

void ports_restart_device_counters(struct daemon *daemon, unsigned port)
{
    device_stats_add_since(&daemon->removed_ports_losses, &daemon->losses[port].of_earlier_devices,
                           &(struct device_stats){0});
    daemon->losses[port].of_earlier_devices = (struct device_stats){0};
}

/* A NIC may count a frame that software counts too, so take the larger count and not the sum. */
static void merge_nic_pauses(struct port_stats *stats, const struct device_stats *nic)
{
    stats->in.pauses = max_u64(stats->in.pauses, nic->rx.link);
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        struct queue_counters *ours = &stats->out.queues[priority];

        ours->xoff_received = max_u64(ours->xoff_received, nic->rx.xoff[priority]);
        ours->xon_received = max_u64(ours->xon_received, nic->rx.xon[priority]);
        ours->xoff_sent = max_u64(ours->xoff_sent, nic->tx.xoff[priority]);
        ours->xon_sent = max_u64(ours->xon_sent, nic->tx.xon[priority]);
    }
}

struct port_stats ports_read_stats(const struct daemon *daemon, unsigned port)
{
    struct device_stats losses = ports_device_counters(daemon, port);
    struct port_stats stats = port_stats_read(daemon->sw, port);
    uint64_t *drops = stats.drops;

    merge_nic_pauses(&stats, &losses);
    drops[DROP_DEVICE_RX_FULL] = losses.rx_missed;
    drops[DROP_DEVICE_RX_ERROR] = losses.rx_errors;
    drops[DROP_DEVICE_TX_ERROR] = losses.tx_errors;

    uint64_t on_arrival = drops[DROP_DEVICE_RX_FULL] + drops[DROP_DEVICE_RX_ERROR];
    stats.in.frames += on_arrival;
    stats.sent_frames = sub_floor(stats.sent_frames, drops[DROP_DEVICE_TX_ERROR]);
    stats.dropped += on_arrival + drops[DROP_DEVICE_TX_ERROR];
    return stats;
}

struct frame_stats ports_read_frame_stats(const struct daemon *daemon)
{
    const struct device_stats *removed = &daemon->removed_ports_losses;
    struct frame_stats stats = frame_stats_begin(daemon->sw);

    stats.received += removed->rx_missed + removed->rx_errors;
    stats.dropped += removed->rx_missed + removed->rx_errors + removed->tx_errors;
    stats.sent -= removed->tx_errors;
    for (unsigned port = 0; port < sw_port_count(daemon->sw); port++) {
        struct port_stats part = ports_read_stats(daemon, port);

        frame_stats_add_port(&stats, &part);
    }
    return stats;
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    (void)error;
    *(struct daemon **)state = daemon_of(loop);
    return 0;
}

static void clear_job(void *state, tick_t now)
{
    struct daemon *daemon = *(struct daemon **)state;

    (void)now;
    daemon->removed_ports_losses = (struct device_stats){0};
    for (unsigned port = 0; port < sw_port_count(daemon->sw); port++) {
        daemon->losses[port].of_earlier_devices = (struct device_stats){0};
        device_stats(daemon->pollers.devices[port], &daemon->losses[port].at_clear);
    }
}

static const struct control_job device_counters_job = {
    .order = 125,
    .state_bytes = sizeof(struct daemon *),
    .start = start_job,
    .clear = clear_job,
};
CONTROL_JOB_REGISTER(device_counters_job);
