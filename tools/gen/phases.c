/* The phases of a run: wait for links, announce the hosts, send, and drain what is in flight. */
#include <errno.h>

#include "lib/units.h"
#include "tools/gen/run.h"

#define ADVANCE_TICKS TICKS_PER_MS
#define RESOLVE_RETRY_TICKS (100 * TICKS_PER_MS)
#define ANNOUNCE_WAIT_TICKS                                                                        \
    (250 * TICKS_PER_MS) /* the longest wait for other hosts' announcements */
#define LAST_FRAMES_TICKS (10 * TICKS_PER_MS)
#define INTERRUPT_GRACE_TICKS TICKS_PER_S

static void enter(struct gen_run *run, enum gen_run_phase phase, tick_t now)
{
    run->phase = phase;
    run->phase_at = now;
    run->ended_at = now;
}

static void stop_flows(struct gen_run *run, tick_t now)
{
    for (size_t i = 0; run->phase == RUN_SENDING && i < run->config->flow_count; i++) {
        gen_flow_update_state(&run->flows[i], now);
        gen_flow_stop(&run->flows[i], now);
    }
}

/* The caller has written `diagnosis`. */
static void fail(struct gen_run *run, tick_t now)
{
    stop_flows(run, now);
    run->outcome = RUN_FAILED;
    enter(run, RUN_OVER, now);
}

const struct mac_address *gen_run_next_hop(const struct gen_run *run, unsigned from, unsigned to,
                                           const struct ip_address **ask)
{
    const struct mac_address *given =
        gen_config_next_hop(&run->config->hosts[from], &run->config->hosts[to], ask);

    return given ? given : host_neighbor(run->ports[from].host, *ask);
}

static void await_links(struct gen_run *run, tick_t now)
{
    for (unsigned i = 0; i < run->config->host_count; i++) {
        if (!atomic_load(&run->ports[i].link_up)) {
            run->phase_at = now;
            return;
        }
    }
    if (now - run->phase_at < run->config->run.settle)
        return;
    for (unsigned i = 0; i < run->config->host_count; i++)
        host_announce(run->ports[i].host);
    enter(run, RUN_ANNOUNCING, now);
}

/*
 * Returns how many next hops are unknown, or a negative errno. With `ask`, sends ARP or ND for
 * each.
 */
static int resolve(struct gen_run *run, bool ask)
{
    uint64_t asked[GEN_MAX_HOSTS] = {0}; /* a bit per peer; the host's own bit is its gateway */
    int unknown = 0;

    for (size_t i = 0; i < 2 * run->config->flow_count; i++) {
        unsigned from = run->config->flows[i / 2].ends[i % 2];
        unsigned to = run->config->flows[i / 2].ends[1 - i % 2];
        const struct ip_address *address;

        if (gen_run_next_hop(run, from, to, &address))
            continue;

        uint64_t bit = UINT64_C(1) << (address == &run->config->hosts[from].gateway ? from : to);
        unknown++;
        if (ask && !(asked[from] & bit) &&
            host_resolve(run->ports[from].host, address, &run->diagnosis))
            return -ENOMEM;
        asked[from] |= bit;
    }
    return unknown;
}

/* Once every host has received every announcement, a bridge knows all MACs and floods no data. */
static bool all_announcements_arrived(const struct gen_run *run, tick_t now)
{
    const struct gen_config *config = run->config;

    for (unsigned i = 0; i < config->host_count; i++) {
        struct host_counters counters;
        uint64_t neighbors = 0;

        for (unsigned other = 0; other < config->host_count; other++)
            neighbors += other != i && gen_config_on_link(&config->hosts[i], &config->hosts[other]);
        host_read_counters(run->ports[i].host, now, &counters);
        if (counters.discovery_received < neighbors)
            return false;
    }
    return true;
}

static int connect_flows(struct gen_run *run)
{
    int result = 0;

    for (size_t i = 0; i < run->config->flow_count && !result; i++) {
        const unsigned *ends = run->config->flows[i].ends;
        const struct ip_address *unused;
        struct host *hosts[2] = {run->ports[ends[0]].host, run->ports[ends[1]].host};
        const struct mac_address *hops[2] = {gen_run_next_hop(run, ends[0], ends[1], &unused),
                                             gen_run_next_hop(run, ends[1], ends[0], &unused)};

        result = gen_flow_connect(&run->flows[i], hosts, hops, &run->random, &run->diagnosis);
    }
    return result;
}

static void await_neighbors(struct gen_run *run, tick_t now)
{
    bool ask = now >= run->resolve_at;
    int unknown = resolve(run, ask);

    if (ask)
        run->resolve_at = now + RESOLVE_RETRY_TICKS;
    if (unknown > 0) {
        if (now - run->phase_at > run->config->run.connect_timeout)
            run->give_up_at = now;
    } else if (unknown == 0 && now - run->phase_at < ANNOUNCE_WAIT_TICKS &&
               !all_announcements_arrived(run, now)) {
        return;
    } else if (unknown < 0 || connect_flows(run)) {
        fail(run, now);
    } else {
        notify(run->notifier, "started: %u host%s, %zu flow%s", run->config->host_count,
               run->config->host_count == 1 ? "" : "s", run->config->flow_count,
               run->config->flow_count == 1 ? "" : "s");
        enter(run, RUN_SENDING, now);
    }
}

/*
 * Extends the ACK timeouts of senders that cannot get an ACK: the device at either end takes no
 * frames, or the receiver's ACKs are paused. A host sees only its own pauses.
 */
static void extend_ack_timeouts(struct gen_run *run, tick_t now)
{
    uint64_t held = 0;

    for (size_t i = 0; i < run->config->flow_count; i++) {
        const struct gen_flow_config *flow = &run->config->flows[i];
        const struct gen_port *sender = &run->ports[flow->ends[0]];
        const struct gen_port *receiver = &run->ports[flow->ends[1]];
        uint64_t dscp = receiver->config->spec.nic.ack_dscp;
        unsigned priority =
            run->config->dscp_priority[dscp == SETTING_AUTO ? flow->traffic->dscp : dscp];

        if (run->flows[i].state == FLOW_SENDING &&
            (sender->held_count || receiver->held_count ||
             host_paused(receiver->host, now) >> priority & 1))
            held |= UINT64_C(1) << flow->ends[0];
    }
    FOR_EACH_BIT (sender, held)
        host_discount_stall(run->ports[sender].host,
                            min_u64(now - run->advanced_at, 2 * ADVANCE_TICKS));
}

/* When the flow is next to start or stop. */
static tick_t flow_event_at(const struct gen_run *run, const struct gen_flow *flow)
{
    const struct gen_traffic_config *traffic = flow->config->traffic;

    if (flow->state == FLOW_WAITING)
        return run->started_at + traffic->start;
    if (flow->state == FLOW_SENDING && traffic->duration)
        return flow->started_at + traffic->duration;
    return TICK_NEVER;
}

/* Sections that send nothing still keep the hosts answering for their duration. */
static bool is_only_answering(const struct gen_run *run, tick_t now)
{
    for (const struct gen_traffic_config *traffic = run->config->traffic;
         traffic < run->config->traffic + run->config->traffic_count; traffic++)
        if (traffic->pattern == PATTERN_NONE &&
            now < run->started_at + traffic->start + traffic->duration)
            return run->outcome != RUN_INTERRUPTED;
    return false;
}

/* When the section's next step begins, or TICK_NEVER while a flow has not completed the last. */
static tick_t next_step_at(const struct gen_run *run, const struct gen_traffic_config *traffic)
{
    tick_t completed_at = 0;

    for (const struct gen_flow *flow = run->flows; flow < run->flows + run->config->flow_count;
         flow++) {
        if (flow->config->traffic != traffic)
            continue;
        if (flow->state != FLOW_SENDING || gen_flow_is_busy(flow))
            return TICK_NEVER;
        completed_at = max_u64(completed_at, flow->completed_at);
    }
    return completed_at + traffic->compute;
}

static int send_due_steps(struct gen_run *run, tick_t now)
{
    int result = 0;

    for (const struct gen_traffic_config *traffic = run->config->traffic;
         traffic < run->config->traffic + run->config->traffic_count; traffic++) {
        if (!traffic->compute || now < next_step_at(run, traffic))
            continue;
        for (size_t i = 0; i < run->config->flow_count && !result; i++)
            if (run->flows[i].config->traffic == traffic)
                result = gen_flow_send_step(&run->flows[i], now, &run->diagnosis);
    }
    return result;
}

static tick_t advance_flows(struct gen_run *run, tick_t now)
{
    tick_t next = TICK_NEVER;

    run->started_at = min_u64(run->started_at, now);
    extend_ack_timeouts(run, now);

    bool over = !is_only_answering(run, now);
    for (struct gen_flow *flow = run->flows; flow < run->flows + run->config->flow_count; flow++) {
        gen_flow_update_state(flow, now);
        gen_flow_close_if_drained(flow, false);
        if (now >= flow_event_at(run, flow)) {
            if (flow->state != FLOW_WAITING) {
                gen_flow_stop(flow, now);
            } else if (gen_flow_start(flow, now, &run->diagnosis)) {
                fail(run, now);
                return now;
            }
        }
        next = min_u64(next, flow_event_at(run, flow));
        over &= flow->state >= FLOW_STOPPED;
    }
    if (send_due_steps(run, now))
        fail(run, now);
    else if (over)
        enter(run, RUN_DRAINING, now);
    return next;
}

static void conclude(struct gen_run *run, tick_t now)
{
    for (size_t i = 0; i < run->config->flow_count; i++) {
        if (run->flows[i].state == FLOW_FAILED) {
            error_set(&run->diagnosis, EIO, "not every flow finished");
            gen_run_diagnose(run, now);
            run->outcome = RUN_FAILED;
            break;
        }
    }
    enter(run, RUN_OVER, now);
}

/* Whether the sender is paused or its device is full, so that missing frames are not yet lost. */
static bool is_held_up(const struct gen_run *run, const struct gen_flow *flow, tick_t now)
{
    const struct gen_port *sender = &run->ports[flow->config->ends[0]];
    unsigned priority = run->config->dscp_priority[flow->config->traffic->dscp];

    return flow->state == FLOW_STOPPED &&
           (sender->held_count || host_paused(sender->host, now) >> priority & 1);
}

/*
 * Ends the run soon if every frame has arrived, and otherwise once none has arrived for `linger`.
 */
static void drain(struct gen_run *run, tick_t now)
{
    uint64_t sent = 0;
    uint64_t arrivals = 0;

    for (unsigned i = 0; i < run->config->host_count; i++) {
        struct host_counters counters;
        const struct host_qp_counters *qps = &counters.qps;

        host_read_counters(run->ports[i].host, now, &counters);
        sent += qps->data_sent + qps->acks_sent + qps->naks_sent + qps->cnps_sent;
        arrivals +=
            qps->data_received + qps->acks_received + qps->naks_received + qps->cnps_received;
    }
    if (arrivals != run->arrivals)
        run->arrival_at = now;
    run->arrivals = arrivals;
    for (size_t i = 0; i < run->config->flow_count; i++) {
        gen_flow_close_if_drained(&run->flows[i], false);
        if (is_held_up(run, &run->flows[i], now))
            run->arrival_at = now;
    }

    tick_t quiet = now - max_u64(run->arrival_at, run->phase_at);
    if (quiet < (sent == arrivals ? LAST_FRAMES_TICKS : run->config->run.linger))
        return;
    for (size_t i = 0; i < run->config->flow_count; i++)
        gen_flow_close_if_drained(&run->flows[i], true);
    conclude(run, now);
}

static void interrupt(struct gen_run *run, tick_t now)
{
    run->outcome = RUN_INTERRUPTED;
    run->give_up_at =
        min_u64(run->give_up_at, run->phase < RUN_SENDING ? now : now + INTERRUPT_GRACE_TICKS);
    stop_flows(run, now);
}

static void give_up(struct gen_run *run, tick_t now)
{
    tick_t rounded = (now - run->opened_at) / TICKS_PER_MS * TICKS_PER_MS;
    bool all_over = run->phase == RUN_DRAINING;

    for (size_t i = 0; i < run->config->flow_count; i++)
        all_over &= gen_flow_is_over(&run->flows[i]);
    if (all_over || run->outcome == RUN_INTERRUPTED) {
        conclude(run, now);
        return;
    }
    error_set(&run->diagnosis, ETIMEDOUT, "timed out after %s", time_text(rounded).text);
    gen_run_diagnose(run, now);
    fail(run, now);
}

tick_t gen_run_advance(struct gen_run *run, tick_t now)
{
    tick_t next = now + ADVANCE_TICKS;

    if (run->outcome == RUN_COMPLETE && atomic_load(&run->interrupted))
        interrupt(run, now);
    if (run->phase == RUN_LINKING) {
        await_links(run, now);
        if (run->phase == RUN_LINKING &&
            run->phase_at - run->opened_at > run->config->run.connect_timeout)
            run->give_up_at = now;
    } else if (run->phase == RUN_ANNOUNCING) {
        await_neighbors(run, now);
    } else if (run->phase == RUN_SENDING) {
        next = min_u64(next, advance_flows(run, now));
    } else {
        drain(run, now);
    }
    if (run->phase != RUN_OVER && now >= run->give_up_at)
        give_up(run, now);
    run->advanced_at = now;
    return next;
}
