#include "control/ports/links.h"

#include "control/ports/devices.h"
#include "dataplane/io/eal/sysfile.h"
#include "dataplane/stats/switch_info.h"
#include "lib/units.h"

/* Links are polled faster while a peer is awaited, since memif connects in several steps. */
#define DOWN_LINK_POLL (2 * TICKS_PER_MS)
#define UP_LINK_POLL (10 * TICKS_PER_MS)

/* The state of the job that follows the links. */
struct links {
    struct daemon *daemon;
    /* What each port was last planned for, even if there was no room for that. */
    struct port_device_info planned[MAX_PORTS];
};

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
        port_facts_of(device_info(daemon->pollers.devices[port]), now.assumed_bps);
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

        if (links->daemon->pollers.devices[port] != no_device &&
            (now->headroom_bps || now->ring_frames < links->planned[port].ring_frames) &&
            !sw_set_device(sw, port, &links->planned[port], &ignored))
            notify(&links->daemon->log, "port %s now has the headroom that its link needs",
                   sw_config(sw)->ports[port].name);
    }
}

static bool poll_link(const struct daemon *daemon, unsigned port)
{
    struct device *device = daemon->pollers.devices[port];

    return device_poll_link(device) ||
           (device != no_device && sw_config(daemon->sw)->ports[port].force_up);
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

static void describe_device(const struct daemon *daemon, unsigned port)
{
    tell_speed(daemon, port);
    log_ring_capacity(daemon, port);
    check_numa_placement(daemon, port);
}

static int start_port(struct links *links, unsigned port, struct error *error)
{
    struct daemon *daemon = links->daemon;
    bool up = poll_link(daemon, port);

    links->planned[port] = sw_info_read(daemon->sw).devices[port];
    if (up)
        plan_again(links, port);
    if (daemon->pollers.devices[port] != no_device)
        describe_device(daemon, port);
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

        all_up &= up || links->daemon->pollers.devices[port] == no_device;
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

static const struct control_job links_job = {
    .order = 120,
    .state_bytes = sizeof(struct links),
    .start = start_job,
    .poll = poll_job,
    .reconfigure = reconfigure_job,
};
CONTROL_JOB_REGISTER(links_job);

void links_take_device(struct control_loop *loop, unsigned port)
{
    struct links *links = control_loop_state(loop, &links_job);

    links->planned[port] = (struct port_device_info){0};
    plan_again(links, port);
    describe_device(links->daemon, port);
    control_loop_wake(loop, CONTROL_TIMER_PERIODIC, 0);
}
