#include "control/ports.h"

#include <stdlib.h>

#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/io/eal/sysfile.h"
#include "dataplane/stats/ports.h"
#include "dataplane/stats/switch_info.h"
#include "lib/units.h"

/*
 * Room for live changes that need more frames, such as more headroom, as a share of the buffer
 * profile's.
 */
#define SPARE_DIVISOR 4

/* Links are polled faster while a peer is awaited, since memif connects in several steps. */
#define DOWN_LINK_POLL (2 * TICKS_PER_MS)
#define UP_LINK_POLL (10 * TICKS_PER_MS)

/* The state of the job that follows the links. */
struct links {
    struct daemon *daemon;
    /* What each port was last planned for, even if there was no room for that. */
    struct port_device_info planned[MAX_PORTS];
};

static struct device_spec spec_of(const struct config *config, const struct port_config *port)
{
    struct device_spec spec = {
        .name = port->name,
        .interface = port->interface,
        .device = port->device,
        .mtu = (uint32_t)port->mtu,
        .ring_frames = (uint32_t)port->ring_frames,
        .rx_queues = (uint16_t)port->rx_queues,
        .xdp = port->driver == PORT_DRIVER_XDP,
        .kernel = port->kernel,
        .flow_ctrl.sends_frames = port->pfc_send == PFC_SEND_FRAMES,
        /* A peer that gets our pauses through the tunnel sends its own the same way. */
        .flow_ctrl.reads_frames =
            port->pfc_obey == PFC_OBEY_SOFTWARE && port->pfc_send != PFC_SEND_TUNNEL,
        .flow_ctrl.backpressure = port->pfc_send == PFC_SEND_BACKPRESSURE,
        .flow_ctrl.nic_obeys = port->pfc_obey == PFC_OBEY_NIC,
        .dscp_priority = port->trust == TRUST_DSCP ? config->dscp_priority : NULL,
    };

    for (size_t word = 0; word < ARRAY_SIZE(port->trunk); word++)
        spec.tagged |= port->trunk[word] != 0;
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        spec.flow_ctrl.lossless |= (uint8_t)(port->priorities[priority].lossless << priority);
    return spec;
}

int ports_check(const struct config *config, struct error *error)
{
    for (const struct port_config *port = config->ports; port < config->ports + config->port_count;
         port++) {
        struct device_spec spec = spec_of(config, port);
        struct error cause;
        const char *key;
        char section[128];

        snprintf(section, sizeof(section), "port %s", port->name);
        if (!port->interface && !port->device)
            return config_blame(config, section, "interface", error,
                                "port %s needs `interface` (a Linux interface) or `device` (a PCI "
                                "address or a DPDK device)",
                                port->name);
        if (device_check(&spec, &key, &cause))
            return config_blame(config, section, key, error, "port %s: %s", port->name, cause.text);
    }
    return 0;
}

static int open_devices(struct daemon *daemon, const struct config *config, struct error *error)
{
    struct device_spec specs[MAX_PORTS];

    for (unsigned port = 0; port < config->port_count; port++)
        specs[port] = spec_of(config, &config->ports[port]);

    int result = eal_start(specs, config->port_count, config->eal, &daemon->log, error);
    if (result)
        return result;
    daemon->eal_started = true;
    result = pollers_register_meta(error);
    for (unsigned port = 0; !result && port < config->port_count; port++)
        result = device_open(&specs[port], &daemon->log, &daemon->pollers.devices[port], error);
    return result;
}

/* `assumed_bps` is kept from the start, so that a change of `speed` leaves the pauses' times. */
static struct port_device_info facts_of(const struct device_info *info, uint64_t assumed_bps)
{
    return (struct port_device_info){.link_bps = info->link_bps,
                                     .ring_frames = info->ring_frames,
                                     .ring_holds_peer = !info->ring_overflows && !info->nic,
                                     .drops_pfc = info->drops_pfc,
                                     .assumed_bps = assumed_bps,
                                     .nominal_bps = info->nominal_bps};
}

int ports_open(struct daemon *daemon, const struct config *config, struct port_device_info *devices,
               uint64_t *descriptors, struct error *error)
{
    /*
     * Frames outside the buffer: each worker's burst with its copies, PFC frames, and cpu_tx
     * frames.
     */
    uint64_t outside = (uint64_t)config->worker_count * (2 * BURST + config->port_count) +
                       (uint64_t)CPU_TX_RESERVE_FRAMES * config->port_count;
    uint64_t data_room = 0;
    struct buffer_profile *profile;

    int result = open_devices(daemon, config, error);
    if (result)
        return result;
    for (unsigned port = 0; port < config->port_count; port++) {
        const struct device_info *info = device_info(daemon->pollers.devices[port]);

        devices[port] = facts_of(info, buffer_profile_assumed_bps(&config->ports[port]));
        outside += info->held_frames + (config->ports[port].rx_queues - 1) * info->ring_frames;
        data_room = max_u64(data_room, info->data_room);
    }
    result = buffer_profile_make(config, devices, &profile, error);
    if (result)
        return result;
    *descriptors = profile->descriptors + profile->descriptors / SPARE_DIVISOR;
    free(profile);

    result = eal_mempool_create((uint32_t)(*descriptors + outside), (uint32_t)data_room,
                                config->worker_count, &daemon->pollers.pool, error);
    if (result) {
        error_prefix(error, "[switch] stall, [buffer] size and the ports' wire speed, ring and mtu "
                            "ask for too much");
        return result;
    }

    const struct rte_mempool *pool = daemon->pollers.pool;
    daemon->frame_memory_bytes =
        (uint64_t)pool->size * (pool->header_size + pool->elt_size + pool->trailer_size);
    return 0;
}

/*
 * A ring that overflows loses frames before PFC can do anything, so log the stall that it covers.
 */
static void log_ring_capacity(const struct daemon *daemon, unsigned port)
{
    const struct port_config *given = &sw_config(daemon->sw)->ports[port];
    const struct device_info *info = device_info(daemon->pollers.devices[port]);
    pace_t pace = sw_tables(daemon->sw)->profile->ports[port].wire_pace;
    tick_t shortest = info->ring_frames * pace_ticks(pace, wire_bytes(0));
    tick_t longest =
        info->ring_frames * pace_ticks(pace, wire_bytes(mtu_frame_bytes((uint32_t)given->mtu)));

    if (info->ring_hold)
        notify(&daemon->log,
               "port %s (%s): its ring of %u frames holds the peer for %.0f ms, and then drops",
               given->name, info->driver, info->ring_frames,
               (double)info->ring_hold / TICKS_PER_MS);
    else if (info->ring_overflows)
        notify(&daemon->log,
               "port %s (%s): its ring of %u frames covers a stall of %.0f us with the shortest "
               "frames and %.0f us with the longest",
               given->name, info->driver, info->ring_frames, (double)shortest / TICKS_PER_US,
               (double)longest / TICKS_PER_US);
    else
        notify(&daemon->log, "port %s (%s): its ring of %u frames holds the peer through any stall",
               given->name, info->driver, info->ring_frames);
    if (info->ring_overflows && !info->ring_hold && given->pfc_send == PFC_SEND_BACKPRESSURE)
        notify(&daemon->log,
               "warning: port %s: %s loses frames when its ring is full, so pfc_send = "
               "backpressure is not lossless",
               given->name, info->driver);
}

static void check_numa_placement(const struct daemon *daemon, unsigned port)
{
    const struct config *config = sw_config(daemon->sw);
    const char *name = config->ports[port].name;
    int node = device_info(daemon->pollers.devices[port])->node;

    if (node < 0 || !device_info(daemon->pollers.devices[port])->nic)
        return;
    for (unsigned worker = 0; worker < config->worker_count; worker++) {
        int cpu = config->worker_cpus[worker];
        int its_node = cpu < 0 ? -1 : sysfile_cpu_node("", cpu);

        if (sw_rx_queue(config, worker, port) >= 0 && its_node >= 0 && its_node != node)
            notify(&daemon->log,
                   "warning: port %s is on NUMA node %d, and its worker's CPU %d on node %d; "
                   "choose cores from /sys/devices/system/node/node%d/cpulist",
                   name, node, cpu, its_node, node);
    }
    if (daemon->pollers.pool->socket_id != node)
        notify(&daemon->log,
               "warning: port %s is on NUMA node %d, and the frame buffers may not be; keep the "
               "NICs on one node, and reserve hugepages there",
               name, node);
}

static void log_warning(void *log, const char *text)
{
    notify(log, "warning: %s", text);
}

static void warn_of_link(struct daemon *daemon, unsigned port)
{
    if (device_info(daemon->pollers.devices[port])->link_bps)
        buffer_profile_warn_of_link(sw_tables(daemon->sw)->profile, sw_config(daemon->sw), port,
                                    &(struct notifier){log_warning, &daemon->log});
}

/* `cause` is why the switch refused a plan for `wanted`. */
static void warn_of_no_room(const struct daemon *daemon, unsigned port,
                            const struct port_device_info *wanted, const struct error *cause)
{
    const struct port_profile *profile = &sw_tables(daemon->sw)->profile->ports[port];
    const char *name = sw_config(daemon->sw)->ports[port].name;
    uint32_t ring_frames = sw_info_read(daemon->sw).devices[port].ring_frames;

    if (profile->headroom_bps < profile->wire_bps)
        notify(&daemon->log,
               "warning: port %s can drop lossless frames: its link runs at %s, and its headroom "
               "stays sized for %s. Restart the switch while the link is up. The new plan was "
               "refused: %s",
               name, speed_text(profile->wire_bps).text, speed_text(profile->headroom_bps).text,
               cause->text);
    if (ring_frames < wanted->ring_frames)
        notify(
            &daemon->log,
            "warning: port %s can drop lossless frames: the peer's rings hold %u frames, and its "
            "headroom stays sized for %u. Set ring = %u and restart the switch",
            name, wanted->ring_frames, ring_frames, wanted->ring_frames);
}

/*
 * Plans the buffer again if a link's speed or rings have changed; a memif peer chooses the rings.
 * Frame memory is fixed, so there may be no room for the new headroom. Pauses and the shaper then
 * follow the link all the same, and headroom stays as it was. Returns whether the plan was made.
 */
static bool plan_again(struct links *links, unsigned port)
{
    struct daemon *daemon = links->daemon;
    struct port_device_info *planned = &links->planned[port];
    const struct port_device_info now = sw_info_read(daemon->sw).devices[port];
    const struct port_device_info wanted =
        facts_of(device_info(daemon->pollers.devices[port]), now.assumed_bps);
    struct error cause, ignored;

    if (wanted.link_bps == planned->link_bps && wanted.ring_frames == planned->ring_frames &&
        wanted.nominal_bps == planned->nominal_bps &&
        wanted.ring_holds_peer == planned->ring_holds_peer)
        return false;
    if (sw_set_device(daemon->sw, port, &wanted, &cause)) {
        struct port_device_info fitting = wanted;

        fitting.ring_frames = (uint32_t)min_u64(wanted.ring_frames, now.ring_frames);
        fitting.headroom_bps = sw_tables(daemon->sw)->profile->ports[port].headroom_bps;
        if (sw_set_device(daemon->sw, port, &fitting, &ignored))
            return false; /* the next poll tries again */
        warn_of_no_room(daemon, port, &wanted, &cause);
    }
    *planned = wanted;
    return true;
}

/* A change may have made room for the headroom that a port lacks. */
static void reconfigure_job(void *state, const struct notifier *warnings)
{
    const struct links *links = state;
    struct sw *sw = links->daemon->sw;

    (void)warnings;
    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        const struct port_device_info *now = &sw_info_read(sw).devices[port];
        struct error ignored;

        if ((now->headroom_bps || now->ring_frames < links->planned[port].ring_frames) &&
            !sw_set_device(sw, port, &links->planned[port], &ignored))
            notify(&links->daemon->log, "port %s now has the headroom that its link needs",
                   sw_config(sw)->ports[port].name);
    }
}

static bool poll_link(const struct daemon *daemon, unsigned port)
{
    return device_poll_link(daemon->pollers.devices[port]) ||
           sw_config(daemon->sw)->ports[port].force_up;
}

static void tell_speed(const struct daemon *daemon, unsigned port)
{
    device_set_speed(daemon->pollers.devices[port],
                     port_bps(&sw_tables(daemon->sw)->profile->ports[port]));
}

static void log_link(const struct daemon *daemon, unsigned port, bool up)
{
    const char *name = sw_config(daemon->sw)->ports[port].name;
    uint64_t link_bps = device_info(daemon->pollers.devices[port])->link_bps;

    if (up && link_bps)
        notify(&daemon->log, "port %s is up at %s", name, speed_text(link_bps).text);
    else
        notify(&daemon->log, "port %s is %s", name, up ? "up" : "down");
}

static int start_port(struct links *links, unsigned port, struct error *error)
{
    struct daemon *daemon = links->daemon;
    int result = device_start(daemon->pollers.devices[port], daemon->pollers.pool, error);

    if (result)
        return result;

    bool up = poll_link(daemon, port);
    links->planned[port] = sw_info_read(daemon->sw).devices[port];
    if (up)
        plan_again(links, port);
    tell_speed(daemon, port);
    log_ring_capacity(daemon, port);
    check_numa_placement(daemon, port);
    if (!up || links->planned[port].link_bps)
        log_link(daemon, port, up);
    if (up)
        warn_of_link(daemon, port);
    return sw_set_link(daemon->sw, port, up, error);
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    struct links *links = state;
    int result = 0;

    (void)now;
    links->daemon = daemon_of(loop);
    for (unsigned port = 0; !result && port < sw_port_count(loop->sw); port++)
        result = start_port(links, port, error);
    return result;
}

void ports_close(struct daemon *daemon)
{
    for (unsigned port = MAX_PORTS; port-- > 0;)
        if (daemon->pollers.devices[port])
            device_close(daemon->pollers.devices[port]);
    if (daemon->pollers.pool)
        eal_mempool_free(daemon->pollers.pool);
    if (daemon->eal_started)
        eal_stop();
}

/* Tells the switch of links that came, went or changed. A link is planned before it is used. */
static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    struct links *links = state;
    struct sw *sw = loop->sw;
    bool all_up = true;

    for (unsigned port = 0; port < sw_port_count(sw); port++) {
        bool up = poll_link(links->daemon, port);
        uint64_t link_bps = links->planned[port].link_bps;
        bool has_new_speed =
            up && plan_again(links, port) && links->planned[port].link_bps != link_bps;
        struct error error;

        all_up &= up;
        tell_speed(links->daemon, port);
        /* If the switch cannot be told now, the next poll tries again. */
        if ((up != sw_info_read(sw).links[port] && !sw_set_link(sw, port, up, &error)) ||
            has_new_speed) {
            log_link(links->daemon, port, up);
            if (up)
                warn_of_link(links->daemon, port);
        }
    }
    return now + (all_up ? UP_LINK_POLL : DOWN_LINK_POLL);
}

struct device_stats ports_device_counters(const struct daemon *daemon, unsigned port)
{
    struct device_stats now, since_clear = {0};

    device_stats(daemon->pollers.devices[port], &now);
    device_stats_add_since(&since_clear, &now, &daemon->losses_at_clear[port]);
    return since_clear;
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
    struct frame_stats stats = frame_stats_begin(daemon->sw);

    for (unsigned port = 0; port < sw_port_count(daemon->sw); port++) {
        struct port_stats part = ports_read_stats(daemon, port);

        frame_stats_add_port(&stats, &part);
    }
    return stats;
}

static void clear_job(void *state, tick_t now)
{
    struct daemon *daemon = ((struct links *)state)->daemon;

    (void)now;
    for (unsigned port = 0; port < sw_port_count(daemon->sw); port++)
        device_stats(daemon->pollers.devices[port], &daemon->losses_at_clear[port]);
}

static const struct control_job links_job = {
    .order = 120,
    .state_bytes = sizeof(struct links),
    .start = start_job,
    .poll = poll_job,
    .clear = clear_job,
    .reconfigure = reconfigure_job,
};
CONTROL_JOB_REGISTER(links_job);
