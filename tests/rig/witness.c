#include "tests/rig/witness.h"

#include <stdlib.h>

#include "control/pfc_watchdog.h"
#include "dataplane/stats/stats.h"
#include "tests/rig/frames.h"

#define MOST_HOPS 24
#define MOST_FAULTS 64
#define STREAM_SLOTS 16384

/* One frame's stay in one switch. */
struct visit {
    uint32_t end; /* that it left by */
    tick_t came_at;
    uint64_t forced_moves; /* of that switch, by then */
};

/* Stays with a frame's memory, in a field that neither the lab nor a switch uses. */
struct passport {
    struct passport *next;
    struct stream *stream;
    uint64_t serial;
    bool was_held_back;
    uint64_t hits[FAULT_ACTIONS]; /* these three as it came to its present switch */
    uint32_t length;
    uint8_t bytes[HOST_HEADER_BYTES];
    unsigned hops;
    struct visit visits[MOST_HOPS];
};

/* A QP's frames of one priority that come by one receive queue. Its CNPs may take another. */
struct stream {
    uint64_t key;
    uint64_t entered;
    uint64_t newest; /* the highest serial that has left the fabric, and its way */
    uint32_t ends[MOST_HOPS];
};

struct account {
    struct sw *sw;
    struct sw_io io;
    struct frame_stats frames;
    uint64_t (*drops)[2][DROP_REASONS]; /* by port, in and out */
    struct return_of_link {
        uint32_t generation;
        tick_t at;
    } *returns; /* by port: its first frame since the link last came up */
    struct fault *faults[MOST_FAULTS];
    unsigned fault_count, withdrawn;
};

struct witness witness;

static struct account *accounts; /* by node */
static struct passport *passports;
static struct stream *streams[STREAM_SLOTS];
static unsigned stream_count;

static uint32_t node_of(const void *station)
{
    return (uint32_t)((const struct station *)station - fabric.network->stations);
}

static struct account *account_of(const struct sw *sw)
{
    return &accounts[node_of(sw->options.io.context)];
}

static uint32_t end_of(const struct sw *sw, unsigned port)
{
    return ((const struct station *)sw->options.io.context)->ends[port];
}

static bool faces_host(const struct sw *sw, unsigned port)
{
    return fabric_node_at(fabric.network->fabric, end_of(sw, port) ^ 1)->role == ROLE_HOST;
}

/* Null for a frame that a switch made. */
static struct passport *passport_of(const struct rte_mbuf *frame)
{
    return frame->ol_flags & FRAME_ABRIDGED ? (struct passport *)frame->pool : NULL;
}

static unsigned priority_of(const struct sw *sw, const struct rte_mbuf *frame)
{
    return sw_config(sw)->dscp_priority[frame_headers(frame).traffic_class >> 2];
}

static double now_us(void)
{
    return (double)fabric.network->switch_now / US;
}

static uint64_t hits_of(const struct account *account, enum fault_action action)
{
    uint64_t hits = 0;

    for (unsigned n = 0; n < account->fault_count; n++)
        if (account->faults[n]->spec.action == action)
            hits += fault_totals(account->faults[n]).hit;
    return hits;
}

static struct worker_counters counters_of(const struct sw *sw)
{
    struct worker_counters sum = {0};

    for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++) {
        sum.forced_moves += each->counters.forced_moves;
        sum.untracked_frames += each->counters.untracked_frames;
    }
    return sum;
}

static struct stream *stream_of(const struct worker *reader, const struct rte_mbuf *frame)
{
    const struct headers headers = frame_headers(frame);
    const uint8_t *data = frame_data(frame);
    uint64_t key = mix64(address_pair(data + headers.l3, headers.ip_version)) +
                   qp_key_rest(bth_field(data, &headers, BTH_QP_WORD),
                               priority_of(reader->sw, frame), headers.ip_version, reader->index);
    uint64_t slot = mix64(key);

    while (streams[slot % STREAM_SLOTS] && streams[slot % STREAM_SLOTS]->key != key)
        slot++;

    struct stream **stream = &streams[slot % STREAM_SLOTS];
    if (!*stream) {
        assert_in_range(++stream_count, 0, STREAM_SLOTS - 1);
        *stream = calloc(1, sizeof(**stream));
        (*stream)->key = key;
    }
    return *stream;
}

static void enter_fabric(const struct worker *reader, struct rte_mbuf *frame)
{
    struct passport *passport = passport_of(frame);

    if (!passport) {
        passport = malloc(sizeof(*passport));
        passport->next = passports;
        passports = passport;
        frame->pool = (struct rte_mempool *)passport;
    }
    passport->stream = stream_of(reader, frame);
    passport->serial = ++passport->stream->entered;
    passport->was_held_back = false;
    passport->hops = 0;
}

static void arrive(const struct worker *reader, unsigned port, struct rte_mbuf *frame)
{
    struct account *account = account_of(reader->sw);

    account->frames.received++;
    if (!(frame->ol_flags & FRAME_ABRIDGED))
        return;
    if (faces_host(account->sw, port))
        enter_fabric(reader, frame);

    struct passport *passport = passport_of(frame);
    assert_in_range(passport->hops, 0, MOST_HOPS - 1);
    passport->visits[passport->hops].came_at = fabric.network->switch_now;
    passport->visits[passport->hops].forced_moves = counters_of(account->sw).forced_moves;
    passport->hits[FAULT_REORDER] = hits_of(account, FAULT_REORDER);
    passport->hits[FAULT_CORRUPT] = hits_of(account, FAULT_CORRUPT);
    passport->length = frame->pkt_len;
    memcpy(passport->bytes, frame_data(frame), sizeof(passport->bytes));
}

/* Guarantee 3. A fault corrupts only what follows the BTH. */
static void check_bytes(const struct account *account, const struct passport *passport,
                        const struct rte_mbuf *frame)
{
    unsigned bytes = frame->data_len;

    assert_int_equal(frame->pkt_len, passport->length);
    if (hits_of(account, FAULT_CORRUPT) != passport->hits[FAULT_CORRUPT]) {
        bytes = frame_headers(frame).l4 + UDP_BYTES + BTH_BYTES;
        witness.counts.corrupted += memcmp(passport->bytes + bytes, frame_data(frame) + bytes,
                                           frame->data_len - bytes) != 0;
    }
    assert_only_permitted_changes(passport->bytes, bytes, frame_data(frame), bytes);
}

/*
 * Whether a switch has forced a move since an overtaken frame came to it: the one at which the two
 * ways parted, or a later one, where a marker may then have passed the frame. A switch cannot count
 * the move of a QP for which its table had no room.
 */
static bool is_forced(const struct passport *passport, unsigned fork)
{
    for (const struct visit *visit = &passport->visits[fork];
         visit < &passport->visits[passport->hops - 1]; visit++) {
        struct worker_counters counters =
            counters_of(accounts[fabric_end(fabric.network->fabric, visit->end)->node].sw);

        if (counters.forced_moves > visit->forced_moves ||
            (counters.untracked_frames && fabric.network->switch_now >= witness.failures_from))
            return true;
    }
    return false;
}

static bool has_outlasted_ageing(const struct visit *fork)
{
    return witness.ages_blindly &&
           fabric.network->switch_now - fork->came_at > sw_config(fabric_nth_switch(0))->qps.ageing;
}

/* Guarantee 2. */
static void leave_fabric(const struct passport *passport, const struct rte_mbuf *frame)
{
    const struct fabric *shape = fabric.network->fabric;
    struct stream *stream = passport->stream;
    unsigned hop = 0;

    witness.counts.delivered++;
    if (passport->serial > stream->newest) {
        stream->newest = passport->serial;
        for (; hop < passport->hops; hop++)
            stream->ends[hop] = passport->visits[hop].end;
        return;
    }
    assert_int_not_equal(passport->serial, stream->newest);
    while (hop + 1 < passport->hops && passport->visits[hop].end == stream->ends[hop])
        hop++;

    const struct headers headers = frame_headers(frame);
    uint32_t end = passport->visits[hop].end;
    if (passport->was_held_back)
        witness.counts.overtaken_by_fault++;
    else if (end != stream->ends[hop] && is_forced(passport, hop))
        witness.counts.overtaken_by_force++;
    else if (end != stream->ends[hop] && has_outlasted_ageing(&passport->visits[hop]))
        witness.counts.overtaken_by_age++;
    else
        fail_msg("at %.3fus: frame %u of QP %u went from %s to %s, and frame %u passed it by %s",
                 now_us(), (unsigned)passport->serial,
                 bth_field(frame_data(frame), &headers, BTH_QP_WORD),
                 fabric_node_at(shape, end)->name.text, fabric_port_name(shape, end).text,
                 (unsigned)stream->newest, fabric_port_name(shape, stream->ends[hop]).text);
}

static void depart(const struct account *account, unsigned port, struct rte_mbuf *frame)
{
    struct passport *passport = passport_of(frame);

    if (!passport) { /* a signal must end at a switch */
        assert_true(meta_of(frame)->group == CONTROL_GROUP || !faces_host(account->sw, port));
        return;
    }
    check_bytes(account, passport, frame);
    passport->was_held_back |= hits_of(account, FAULT_REORDER) != passport->hits[FAULT_REORDER];
    passport->visits[passport->hops++].end = end_of(account->sw, port);
    if (faces_host(account->sw, port))
        leave_fabric(passport, frame);
}

static unsigned transmit(void *station, unsigned worker, unsigned port, struct rte_mbuf **frames,
                         unsigned count)
{
    struct account *account = &accounts[node_of(station)];
    uint32_t generation = account->sw->tables->ports[port].up_generation;

    if (generation > 1 && generation != account->returns[port].generation)
        account->returns[port] = (struct return_of_link){generation, fabric.network->switch_now};
    account->frames.sent += count;
    for (unsigned i = 0; i < count; i++)
        depart(account, port, frames[i]);
    return account->io.transmit(station, worker, port, frames, count);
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

/* A frame that is dropped as it comes may have been meant for any port. */
static bool meets_dead_link(const struct sw *sw, struct drop drop)
{
    for (unsigned port = 0; port < sw->port_count; port++)
        if ((port == drop.port || !drop.leaving) && fabric.network->cuts[end_of(sw, port) / 2])
            return true;
    return false;
}

/* A pause ends with its link, and the peer sends until it hears the next. */
static bool has_just_returned(const struct account *account, unsigned port)
{
    const struct wire *wire = &fabric.network->wires[end_of(account->sw, port)];
    uint64_t longest =
        wire_bytes(mtu_frame_bytes((uint32_t)sw_config(account->sw)->ports[port].mtu));

    return account->returns[port].generation &&
           fabric.network->switch_now <= account->returns[port].at +
                                             2 * (wire->delay + fabric.network->poll_gap) +
                                             pace_ticks(wire->pace, 3 * longest);
}

/* Null for a host. */
static const struct pfc_storm *storm_at(uint32_t end, unsigned priority)
{
    const struct fabric_node *node = fabric_node_at(fabric.network->fabric, end);
    unsigned port = fabric_end(fabric.network->fabric, end)->port;

    return node->role == ROLE_HOST ? NULL
                                   : &lab_watchdog(fabric.lab, node->index)->storms[port][priority];
}

/* Guarantee 1. All switches have the same watchdog, and one that forwards does not obey PFC. */
static bool has_cause(const struct account *account, struct drop drop, unsigned priority)
{
    const struct sw *sw = account->sw;
    const struct pfc_storm *own = storm_at(end_of(sw, drop.port), priority);
    const struct pfc_storm *peers = storm_at(end_of(sw, drop.port) ^ 1, priority);
    tick_t now = fabric.network->switch_now;

    switch (drop.reason) {
    case DROP_INGRESS_LIMIT:
    case DROP_QUEUE_LIMIT:
    case DROP_WRED:
        return !sw_config(sw)->ports[drop.port].priorities[priority].lossless;
    case DROP_LINK_DOWN:
        return meets_dead_link(sw, drop);
    case DROP_NO_ROUTE:
    case DROP_DISCARD_ROUTE:
        return now >= witness.failures_from && now <= witness.failures_until;
    case DROP_WATCHDOG:
        return sw_config(sw)->watchdog.action == STORM_DROP && own->active;
    case DROP_HEADROOM:
        return has_just_returned(account, drop.port) ||
               (sw_config(sw)->watchdog.action == STORM_FORWARD && peers && peers->active);
    case DROP_INJECTED:
        return account->drops[drop.port][1][DROP_INJECTED] <= hits_of(account, FAULT_DROP);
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
        unsigned priority = priority_of(account->sw, frame);

        if (!has_cause(account, drop, priority))
            fail_msg("at %.3fus: port %s of %s dropped a frame of priority %u as %s", now_us(),
                     config->ports[drop.port].name, config->name, priority,
                     drop_labels[drop.reason].name);
        account->frames.dropped++;
        witness.counts.drops[drop.reason] += passport_of(frame) != NULL;
    }
    account->io.free(station, frame);
}

void witness_open(void)
{
    const struct fabric *shape = fabric.network->fabric;

    witness.failures_from = TICK_NEVER;
    witness.failures_until = 0;
    fabric.on_receive = arrive;
    witness.ages_blindly = false;
    accounts = calloc(shape->node_count, sizeof(*accounts));
    for (uint32_t n = 0; n < shape->switch_count; n++) {
        struct sw *sw = fabric_nth_switch(n);

        *account_of(sw) = (struct account){
            sw, sw->options.io, .drops = calloc(sw->port_count, sizeof(*accounts->drops)),
            .returns = calloc(sw->port_count, sizeof(*accounts->returns))};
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
        free(account->returns);
    }
    for (struct passport *next; passports; passports = next) {
        next = passports->next;
        free(passports);
    }
    for (unsigned slot = 0; slot < STREAM_SLOTS; slot++)
        free(streams[slot]);
    memset(streams, 0, sizeof(streams));
    stream_count = 0;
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

/* Guarantee 4. */
uint64_t witness_audit(void)
{
    uint64_t held = 0;

    for (uint32_t n = 0; n < fabric.network->fabric->switch_count; n++) {
        const struct sw *sw = fabric_nth_switch(n);
        struct frame_stats said = frame_stats_read(sw), seen = account_of(sw)->frames;

        assert_int_equal(said.received, seen.received);
        assert_int_equal(said.generated, seen.generated);
        assert_int_equal(said.sent, seen.sent);
        assert_int_equal(said.consumed, seen.consumed);
        assert_int_equal(said.dropped, seen.dropped);
        fabric_assert_balance(sw);
        held += said.queued;
    }
    return held;
}
