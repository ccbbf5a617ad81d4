#include "tests/rig/witness.h"

#include <stdlib.h>

#include "control/pfc_watchdog.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/qos/handoff.h"
#include "dataplane/qos/pfc.h"
#include "dataplane/stats/stats.h"
#include "tests/rig/frames.h"
#include "tests/rig/outages.h"
#include "tests/rig/overtaking.h"
#include "tests/rig/stuck_queues.h"

#define MOST_FAULTS 64

struct account {
    struct sw *sw;
    struct sw_io io;
    struct frame_stats frames;
    uint64_t (*drops)[2][DROP_REASONS]; /* by port, in and out */
    struct fault *faults[MOST_FAULTS];
    unsigned fault_count, withdrawn;
};

struct witness witness;

static struct account *accounts; /* by node */
static uint64_t forced_before;   /* the count of forced moves when this run began */

static uint32_t node_of(const void *station)
{
    return (uint32_t)((const struct station *)station - fabric.network->stations);
}

static struct account *account_of(const struct sw *sw)
{
    return &accounts[node_of(sw->options.io.context)];
}

static bool faces_host(const struct sw *sw, unsigned port)
{
    return fabric_node_at(fabric.network->fabric, fabric_port_end(sw, port) ^ 1)->role == ROLE_HOST;
}

static double now_us(void)
{
    return (double)fabric.network->switch_now / US;
}

/* The linker puts the first of these in the place of trace_fault, which is told of every hit. */
__typeof__(trace_fault) __wrap_trace_fault, __real_trace_fault;

void __wrap_trace_fault(const struct worker *worker, struct rte_mbuf *frame,
                        enum fault_action action)
{
    struct passport *passport = passport_of(frame);

    assert_non_null(passport);
    passport->hits |= (uint8_t)(1U << action);
    passport->was_held_back |= action == FAULT_REORDER;
    __real_trace_fault(worker, frame, action);
}

static void arrive(const struct worker *reader, unsigned port, struct rte_mbuf *frame)
{
    struct account *account = account_of(reader->sw);

    account->frames.received++;
    if (!(frame->ol_flags & FRAME_ABRIDGED))
        return;
    if (faces_host(account->sw, port))
        passport_issue(reader, port, frame);

    struct passport *passport = passport_of(frame);
    assert_in_range(passport->hops, 0, MOST_HOPS - 1);
    passport->visits[passport->hops].came_at = fabric.network->switch_now;
    passport->hits = 0;
    passport->length = frame->pkt_len;
    memcpy(passport->bytes, frame_data(frame), sizeof(passport->bytes));
}

/* Guarantee 3. A fault corrupts only what follows the BTH. */
static void check_bytes(struct passport *passport, const struct rte_mbuf *frame)
{
    unsigned bytes = frame->data_len;

    assert_int_equal(frame->pkt_len, passport->length);
    if (passport->hits >> FAULT_CORRUPT & 1) {
        unsigned kept = frame_headers(frame).l4 + UDP_BYTES + BTH_BYTES;

        witness.counts.corrupted +=
            memcmp(passport->bytes + kept, frame_data(frame) + kept, bytes - kept) != 0;
        memcpy(passport->bytes + kept, frame_data(frame) + kept, bytes - kept);
    }
    assert_only_permitted_changes(passport->bytes, bytes, frame_data(frame), bytes);
}

/* A frame may leave the intact fabric's shortest paths only by a route that a failure made. */
static void check_next_hop(struct passport *passport, const struct visit *visit)
{
    const struct fabric *shape = fabric.network->fabric;
    uint32_t host = passport->qp->destination;

    if (!outages_is_detour(visit->end, host))
        return;
    if (!outages_offered(visit->end, host, visit->came_at, fabric.network->switch_now))
        fail_msg("at %.3fus: %s sent a frame for %s to %s", now_us(),
                 fabric_node_at(shape, visit->end)->name.text, shape->nodes[host].name.text,
                 fabric_port_name(shape, visit->end).text);
    passport->took_detour = true;
}

static void offer_own(const struct sw *sw, unsigned port, struct rte_mbuf *frame)
{
    if (meta_of(frame)->group != CONTROL_GROUP) { /* an OAM frame must end at a switch */
        assert_false(faces_host(sw, port));
        return;
    }
    FOR_EACH_BIT (priority, pfc_wanted(&sw->workers[sw->owners[port]], port))
        witness.counts.pauses_both_ways +=
            !faces_host(sw, port) &&
            sw->ports[port].obeyed[priority].until > fabric.network->switch_now;
}

static void depart(const struct sw *sw, unsigned port, struct rte_mbuf *frame)
{
    struct passport *passport = passport_of(frame);
    struct visit *visit = &passport->visits[passport->hops++];
    visit->end = fabric_port_end(sw, port);
    visit->untracked = !frame_qp(frame);
    check_bytes(passport, frame);
    check_next_hop(passport, visit);
    if (faces_host(sw, port)) {
        witness.counts.delivered++;
        overtaking_judge(passport);
    }
}

static unsigned transmit(void *station, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    struct account *account = &accounts[node_of(station)];

    for (unsigned i = 0; i < count; i++) {
        bool is_own = !passport_of(frames[i]);

        if (is_own)
            offer_own(account->sw, port, frames[i]);
        if (!account->io.transmit(station, worker, port, &frames[i], 1)) {
            bool is_pfc = meta_of(frames[i])->group == CONTROL_GROUP;

            /* A refused PFC frame is freed, and counts as never made. */
            account->frames.generated -= is_pfc;
            account->frames.consumed -= is_pfc;
            witness.counts.refused++;
            return i;
        }
        account->frames.sent++;
        if (!is_own)
            depart(account->sw, port, frames[i]);
    }
    return count;
}

static struct rte_mbuf *allocate(void *station, unsigned length)
{
    struct account *account = &accounts[node_of(station)];

    account->frames.generated++;
    return account->io.allocate(station, length);
}

struct drop {
    unsigned port;
    bool leaving;
    enum drop_reason reason;
};

/* The counter that has grown since the last look; its reason is DROP_REASONS if none has. */
static struct drop latest_drop(const struct account *account)
{
    const struct sw *sw = account->sw;

    for (unsigned port = 0; port < sw->port_count; port++) {
        uint64_t counted[2][DROP_REASONS] = {0}, (*seen)[DROP_REASONS] = account->drops[port];

        memcpy(counted[1], sw->ports[port].counters.drops, sizeof(counted[1]));
        for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++)
            for (unsigned reason = 0; each->rxqs[port] && reason < DROP_REASONS; reason++)
                counted[0][reason] += each->rxqs[port]->counters.drops[reason];
        if (!memcmp(counted, seen, sizeof(counted)))
            continue;
        for (unsigned n = 0;; n++) {
            struct drop drop = {port, n % 2, n / 2};

            if (counted[drop.leaving][drop.reason] > seen[drop.leaving][drop.reason]) {
                seen[drop.leaving][drop.reason]++;
                return drop;
            }
        }
    }
    return (struct drop){.reason = DROP_REASONS};
}

static bool is_cut(uint32_t end)
{
    return fabric.network->cuts[end / 2];
}

/* Whether failures have left a switch no next hop for a frame; or, with `or_cut`, only cut ones. */
static bool has_no_next_hop(const struct sw *sw, const struct rte_mbuf *frame, bool or_cut)
{
    uint32_t host = fabric_destination(frame);
    tick_t now = fabric.network->switch_now;

    for (unsigned port = 0; port < sw->port_count; port++) {
        uint32_t end = fabric_port_end(sw, port);

        if (or_cut ? !outages_withdrew(end, host, now, now) : outages_keep(end, host, now))
            return false;
    }
    return true;
}

/* Whether the watchdog has taken a switch's queue, which the run itself had really stopped. */
static bool watchdog_acts(uint32_t end, unsigned priority, enum storm_action action)
{
    const struct fabric_node *node = fabric_node_at(fabric.network->fabric, end);

    if (node->role == ROLE_HOST ||
        sw_config(fabric_nth_switch(node->index))->watchdog.action != action)
        return false;

    const struct pfc_storm *storm =
        &lab_watchdog(fabric.lab, node->index)
             ->storms[fabric_end(fabric.network->fabric, end)->port][priority];
    return storm->active && stuck_with_cause(end, priority, storm->stuck_at);
}

/* Guarantee 1. A watchdog that forwards does not obey PFC. */
static bool has_cause(const struct sw *sw, struct drop drop, const struct rte_mbuf *frame)
{
    unsigned priority = fabric_priority(sw, frame);
    uint32_t end = fabric_port_end(sw, drop.port);

    switch (drop.reason) {
    case DROP_INGRESS_LIMIT:
    case DROP_QUEUE_LIMIT:
    case DROP_WRED:
        return !sw_config(sw)->ports[drop.port].priorities[priority].lossless;
    case DROP_LINK_DOWN:
        return drop.leaving ? is_cut(end) : has_no_next_hop(sw, frame, true);
    case DROP_NO_ROUTE:
    case DROP_DISCARD_ROUTE:
        return has_no_next_hop(sw, frame, false);
    case DROP_WATCHDOG:
        return watchdog_acts(end, priority, STORM_DROP);
    case DROP_HEADROOM:
        return watchdog_acts(end ^ 1, priority, STORM_FORWARD);
    case DROP_INJECTED:
        return passport_of(frame) && passport_of(frame)->hits >> FAULT_DROP & 1;
    default:
        return false;
    }
}

static void release(void *station, struct rte_mbuf *frame)
{
    struct account *account = &accounts[node_of(station)];
    const struct config *config = sw_config(account->sw);
    struct drop drop = latest_drop(account);

    if (drop.reason == DROP_REASONS) {
        if (passport_of(frame))
            fail_msg("at %.3fus: %s freed a host's frame uncounted", now_us(), config->name);
        account->frames.consumed++;
    } else {
        if (!has_cause(account->sw, drop, frame))
            fail_msg("at %.3fus: port %s of %s dropped a frame of priority %u as %s", now_us(),
                     config->ports[drop.port].name, config->name,
                     fabric_priority(account->sw, frame), drop_labels[drop.reason].name);
        account->frames.dropped++;
        witness.counts.drops[drop.reason] += passport_of(frame) != NULL;
    }
    account->io.free(station, frame);
}

void witness_open(void)
{
    const struct fabric *shape = fabric.network->fabric;

    witness.has_silenced = false;
    forced_before = witness.counts.forced_moves;
    fabric.on_receive = arrive;
    outages_open();
    stuck_queues_open();
    accounts = calloc(shape->node_count, sizeof(*accounts));
    for (uint32_t n = 0; n < shape->switch_count; n++) {
        struct sw *sw = fabric_nth_switch(n);

        *account_of(sw) = (struct account){
            sw, sw->options.io, .drops = calloc(sw->port_count, sizeof(*accounts->drops))};
        sw->options.io.transmit = transmit;
        sw->options.io.allocate = allocate;
        sw->options.io.free = release;
    }
}

void witness_close(void)
{
    for (uint32_t n = 0; accounts && n < fabric.network->fabric->switch_count; n++) {
        struct account *account = account_of(fabric_nth_switch(n));

        account->sw->options.io = account->io;
        while (account->fault_count)
            instrument_release(&account->faults[--account->fault_count]->instrument);
        free(account->drops);
    }
    overtaking_release();
    passports_release();
    stuck_queues_close();
    free(accounts);
    fabric.on_receive = NULL;
    accounts = NULL;
}

void witness_inject(struct sw *sw, const struct fault_spec *spec)
{
    struct account *account = account_of(sw);
    struct error error;

    if (account->fault_count == MOST_FAULTS)
        return;
    if (account->fault_count - account->withdrawn == MAX_FAULTS)
        witness_withdraw(sw);

    struct fault *fault = account->faults[account->fault_count++] = fault_new(sw, spec);
    assert_int_equal(sw_attach(sw, &fault->instrument, &error), 0);
    fabric_wake(sw);
}

bool witness_withdraw(struct sw *sw)
{
    struct account *account = account_of(sw);
    struct error error;

    if (account->withdrawn == account->fault_count)
        return false;
    assert_int_equal(sw_detach(sw, &account->faults[account->withdrawn++]->instrument, &error), 0);
    fabric_wake(sw);
    return true;
}

/* Guarantee 1 for what lies beyond a wire. */
static void audit_overruns(void)
{
    for (uint32_t end = 0; end < 2 * fabric.network->fabric->link_count; end++) {
        const struct wire_losses *losses = &fabric.network->losses[end];

        if (losses->ring_full + losses->host_buffer)
            fail_msg("by %.3fus: %u frames from %s found a full ring or host buffer at %s",
                     now_us(), (unsigned)(losses->ring_full + losses->host_buffer),
                     fabric_node_at(fabric.network->fabric, end)->name.text,
                     fabric_port_name(fabric.network->fabric, end).text);
    }
}

/* PFC and OAM frames that count as consumed, and are on their way to the worker that frees them. */
static uint64_t consumed_in_rings(const struct sw *sw)
{
    uint64_t frames = 0;

    for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++) {
        for (unsigned other = 0; each->handoffs && other < sw->worker_count; other++)
            frames += each->handoffs[other].tail - each->handoffs[other].head;
        frames -= handoff_pending(each);
    }
    return frames;
}

/* Guarantee 4. */
void witness_audit(void)
{
    audit_overruns();
    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        const struct sw *sw = fabric_nth_switch(n);
        struct frame_stats said = frame_stats_read(sw), seen = account_of(sw)->frames;

        assert_int_equal(said.received, seen.received);
        assert_int_equal(said.generated, seen.generated);
        assert_int_equal(said.sent, seen.sent);
        assert_int_equal(said.consumed, seen.consumed + consumed_in_rings(sw));
        assert_int_equal(said.dropped, seen.dropped);
        fabric_assert_balance(sw);
    }
    assert_int_equal(fabric_counters().forced_moves, witness.counts.forced_moves - forced_before);
}
