#include "dataplane/inspect/faults.h"

#include "dataplane/inspect/trace.h"
#include "dataplane/pages.h"
#include "dataplane/paths/oam.h"
#include "dataplane/qos/ecn.h"
#include "dataplane/qos/queue.h"

struct fault_spec fault_spec_of(enum fault_action action)
{
    const struct frame_filter any = frame_filter_any();
    struct fault_spec spec = {.action = action,
                              .ports = any.ports,
                              .from = any.ports,
                              .from_any = true,
                              .priorities = UINT8_MAX,
                              .choice = any.choice,
                              .probability = 1,
                              .every = 1,
                              .distance = 1};

    spec.choice.kind = FRAMES_ROCE;
    return spec;
}

static size_t fault_bytes(unsigned workers)
{
    return sizeof(struct fault) + workers * sizeof(struct fault_worker);
}

static void destroy(struct instrument *instrument)
{
    pages_unmap(instrument, fault_bytes(((struct fault *)instrument)->worker_count));
}

struct fault *fault_new(const struct sw *sw, const struct fault_spec *spec)
{
    struct fault *fault = pages_map(fault_bytes(sw->worker_count), true);

    if (!fault)
        return NULL;
    *fault = (struct fault){{INSTRUMENT_FAULT, 1, destroy}, *spec, sw->worker_count, 0};
    for (unsigned worker = 0; worker < sw->worker_count; worker++)
        fault->workers[worker].random.state = mix64(spec->seed + worker * GOLDEN_RATIO_64);
    return fault;
}

struct fault_counters fault_totals(const struct fault *fault)
{
    struct fault_counters totals = {0};

    for (unsigned worker = 0; worker < fault->worker_count; worker++)
        counters_add(&totals, &fault->workers[worker].counters, sizeof(totals));
    return totals;
}

uint64_t fault_waiting(const struct fault *fault)
{
    uint64_t waiting = 0;

    for (unsigned worker = 0; worker < fault->worker_count; worker++)
        waiting += READ_ONCE(fault->workers[worker].waiting);
    return waiting;
}

static bool has_reached_count(const struct fault *fault)
{
    return fault->spec.count && READ_ONCE(fault->spent) >= fault->spec.count;
}

bool fault_is_spent(const struct fault *fault)
{
    return has_reached_count(fault) && !fault_waiting(fault);
}

static unsigned fault_count(const struct instruments *instruments)
{
    return instruments->counts[INSTRUMENT_FAULT];
}

static struct fault *nth_fault(const struct instruments *instruments, unsigned n)
{
    return (struct fault *)instruments->each[INSTRUMENT_FAULT][n];
}

static uint8_t storm_at(const struct fault *fault, unsigned port)
{
    const struct fault_spec *spec = &fault->spec;

    return spec->action == FAULT_STORM && portset_has(&spec->ports, port) ? spec->priorities : 0;
}

uint8_t faults_storms(const struct instruments *instruments, unsigned port)
{
    uint8_t priorities = 0;

    for (unsigned n = 0; n < fault_count(instruments); n++)
        priorities |= storm_at(nth_fault(instruments, n), port);
    return priorities;
}

void faults_count_storm(const struct worker *worker, unsigned port)
{
    const struct instruments *instruments = &worker->tables->instruments;

    for (unsigned n = 0; n < fault_count(instruments); n++)
        if (storm_at(nth_fault(instruments, n), port))
            STAT_ADD(nth_fault(instruments, n)->workers[worker->index].counters.hit, 1);
}

void faults_clear_counters(const struct worker *worker)
{
    const struct instruments *instruments = &worker->tables->instruments;

    for (unsigned n = 0; n < fault_count(instruments); n++)
        counters_clear(&nth_fault(instruments, n)->workers[worker->index].counters,
                       sizeof(struct fault_counters));
}

/* The arguments for checking one frame against one fault. */
struct fault_check {
    struct worker *worker;
    struct fault *fault;
    struct fault_worker *state;
    struct rte_mbuf *frame;
    const struct headers *headers;
};

static bool is_marker(const struct fault_check *check)
{
    return check->headers->roce && may_be_oam(frame_data(check->frame), check->headers);
}

/* Whether the frame is in the fault's scope, ignoring the PSN range. */
static bool is_in_scope(const struct fault_check *check)
{
    const struct fault_spec *spec = &check->fault->spec;
    const struct frame_meta *meta = meta_of(check->frame);
    struct frame_match choice = spec->choice;

    choice.psn = (struct number_range){0, UINT32_MAX};
    if (is_marker(check) && spec->action == FAULT_DELAY && choice.kind != FRAMES_ALL)
        choice.kind = FRAMES_ROCE; /* a marker must not overtake delayed frames */
    return spec->action != FAULT_STORM && portset_has(&spec->ports, meta->egress) &&
           spec->priorities >> meta->priority & 1 &&
           (spec->from_any ||
            (meta->group < CPU_TX_GROUP && portset_has(&spec->from, meta->ingress))) &&
           filter_match_headers(&choice, frame_data(check->frame), check->headers);
}

static bool can_hit(const struct fault_check *check)
{
    switch (check->fault->spec.action) {
    case FAULT_MARK:
        return ecn_capable(check->frame) && ecn_bits(check->frame) != ECN_CE;
    case FAULT_REORDER:
        return check->state->waiting < REORDER_FRAMES;
    default:
        return true;
    }
}

static bool hits(const struct fault_check *check)
{
    struct fault *fault = check->fault;
    const struct fault_spec *spec = &fault->spec;
    struct fault_worker *state = check->state;

    if (has_reached_count(fault) || (is_marker(check) && spec->choice.kind != FRAMES_ALL) ||
        !filter_match_headers(&spec->choice, frame_data(check->frame), check->headers))
        return false;
    STAT_ADD(state->counters.matched, 1);
    if (++state->match_count % spec->every || random_unit(&state->random) >= spec->probability ||
        !can_hit(check) ||
        (spec->count && __atomic_fetch_add(&fault->spent, 1, __ATOMIC_RELAXED) >= spec->count))
        return false;
    STAT_ADD(state->counters.hit, 1);
    trace_fault(check->worker, check->frame, spec->action);
    return true;
}

/* Flips one bit after the headers, so that the frame reaches its QP and fails the ICRC check. */
static void corrupt(const struct fault_check *check)
{
    const struct headers *headers = check->headers;
    uint64_t end = check->frame->data_len, first = headers->l3;

    if (headers->ip_version) {
        end = min_u64(end, (uint64_t)headers->l3 + headers->ip_bytes);
        first =
            headers->l4 + (headers->has_ports ? UDP_BYTES : 0) + (headers->roce ? BTH_BYTES : 0);
    }
    first = min_u64(first, end - 1);

    uint64_t bit = random_below(&check->state->random, (end - first) * 8);
    frame_data(check->frame)[first + bit / 8] ^= (uint8_t)(1U << bit % 8);
}

static void count_waiting(struct worker *worker, struct fault_worker *state, int change)
{
    STAT_ADD(state->waiting, (uint32_t)change);
    STAT_ADD(worker->faulted_frames, (uint32_t)change);
}

/* A delayed frame keeps its time in the field for transmit offloads, which is otherwise 0. */
static void delay(const struct fault_check *check, tick_t time)
{
    struct fault_worker *state = check->state;
    struct rte_mbuf *frame = check->frame;

    frame->tx_offload = check->worker->now + time;
    meta_of(frame)->next = NULL;
    *(state->head ? &meta_of(state->tail)->next : &state->head) = frame;
    state->tail = frame;
    count_waiting(check->worker, state, 1);
}

static struct qp_key flow_of(const struct fault_check *check)
{
    const struct headers *headers = check->headers;
    const uint8_t *data = frame_data(check->frame);

    return (struct qp_key){
        .addresses = headers->ip_version ? address_pair(data + headers->l3, headers->ip_version)
                                         : load64(data),
        .rest = qp_key_rest(headers->roce ? bth_field(data, headers, BTH_QP_WORD) : 0,
                            meta_of(check->frame)->priority, headers->ip_version, 0)};
}

static void hold_back(const struct fault_check *check)
{
    const struct fault_spec *spec = &check->fault->spec;

    check->state->reordered[check->state->waiting] = (struct reordered_frame){
        check->frame, flow_of(check), spec->distance, check->worker->now + spec->time};
    count_waiting(check->worker, check->state, 1);
}

/* Counts this frame as overtaking the held frames of its flow. True if any of those is now due. */
static bool overtake(const struct fault_check *check)
{
    const struct qp_key flow = flow_of(check);
    bool any = false;

    for (unsigned i = 0; i < check->state->waiting && !is_marker(check); i++) {
        struct reordered_frame *each = &check->state->reordered[i];

        if (each->flow.addresses == flow.addresses && each->flow.rest == flow.rest &&
            each->passes_left && !--each->passes_left) {
            each->due = 0;
            any = true;
        }
    }
    return any;
}

/* Applies one fault to a frame. False if the fault dropped the frame or is holding it. */
static bool apply_fault(const struct fault_check *check, bool *frees_others)
{
    const struct fault_spec *spec = &check->fault->spec;

    if (!is_in_scope(check))
        return true;

    bool hit = hits(check);
    if (spec->action == FAULT_DELAY && (hit || check->state->head)) {
        delay(check, hit ? spec->time : 0); /* a delay keeps order, so the rest wait behind */
        return false;
    }
    if (!hit) {
        *frees_others |= spec->action == FAULT_REORDER && overtake(check);
        return true;
    }
    if (spec->action == FAULT_DROP)
        queue_drop(check->worker, check->frame, DROP_INJECTED);
    else if (spec->action == FAULT_REORDER)
        hold_back(check);
    else if (spec->action == FAULT_MARK)
        ecn_force(check->frame);
    else
        corrupt(check);
    return spec->action == FAULT_MARK || spec->action == FAULT_CORRUPT;
}

/* Applies the faults from index `first` on, then enqueues. True if a held frame has become due. */
static bool pass_from(struct worker *worker, const struct instruments *instruments, unsigned first,
                      struct rte_mbuf *frame)
{
    bool frees_others = false;

    for (unsigned n = first; n < fault_count(instruments); n++) {
        const struct headers headers = frame_headers(frame);
        struct fault *fault = nth_fault(instruments, n);

        if (!apply_fault(&(struct fault_check){worker, fault, &fault->workers[worker->index], frame,
                                               &headers},
                         &frees_others))
            return frees_others;
    }
    trace_queueing(worker, frame);
    queue_add_frame(worker, frame);
    return frees_others;
}

/* Removes the first held frame that is due at `by`, or returns null and lowers `next`. */
static struct rte_mbuf *take_due(struct worker *worker, struct fault_worker *state, tick_t by,
                                 tick_t *next)
{
    struct rte_mbuf *frame = state->head;

    if (frame && frame->tx_offload > by) {
        *next = min_u64(*next, frame->tx_offload);
        return NULL;
    }
    if (frame) {
        state->head = meta_of(frame)->next;
        frame->tx_offload = 0;
    }
    for (unsigned i = 0; !frame && i < state->waiting; i++) {
        struct reordered_frame *each = &state->reordered[i];

        if (each->due > by) {
            *next = min_u64(*next, each->due);
            continue;
        }
        frame = each->frame;
        memmove(each, each + 1, (state->waiting - i - 1) * sizeof(*each));
    }
    if (frame)
        count_waiting(worker, state, -1);
    return frame;
}

/* A released frame passes only later faults, so one pass in fault order is enough. */
tick_t faults_serve(struct worker *worker)
{
    const struct instruments *instruments = &worker->tables->instruments;
    unsigned budget = RELEASES_PER_POLL;
    tick_t next = TICK_NEVER;

    for (unsigned n = 0; worker->faulted_frames && n < fault_count(instruments); n++) {
        struct fault_worker *state = &nth_fault(instruments, n)->workers[worker->index];

        for (struct rte_mbuf *frame; (frame = take_due(worker, state, worker->now, &next));) {
            pass_from(worker, instruments, n + 1, frame);
            worker->progress++;
            if (!--budget)
                return worker->now;
        }
    }
    return next;
}

void faults_pass(struct worker *worker, struct rte_mbuf *frame)
{
    if (pass_from(worker, &worker->tables->instruments, 0, frame))
        faults_serve(worker);
}

void faults_retire(struct worker *worker, const struct instruments *old)
{
    const struct instruments *instruments = &worker->tables->instruments;
    tick_t unused = 0;

    /* In reverse order, since the frames in later faults are the older ones. */
    for (unsigned n = fault_count(old); worker->faulted_frames && n-- > 0;) {
        struct fault *fault = nth_fault(old, n);
        unsigned passed = 0; /* the remaining faults that its frames have passed */

        if (instruments_have(instruments, &fault->instrument))
            continue;
        for (unsigned earlier = 0; earlier < n; earlier++)
            passed += instruments_have(instruments, &nth_fault(old, earlier)->instrument);
        for (struct rte_mbuf *frame;
             (frame = take_due(worker, &fault->workers[worker->index], TICK_NEVER, &unused));)
            pass_from(worker, instruments, passed, frame);
    }
}

void faults_release(struct worker *worker)
{
    tick_t unused = 0;

    for (unsigned n = 0; worker->faulted_frames; n++) {
        struct fault_worker *state =
            &nth_fault(&worker->tables->instruments, n)->workers[worker->index];

        for (struct rte_mbuf *frame; (frame = take_due(worker, state, TICK_NEVER, &unused));)
            worker_free(worker, frame);
    }
}
