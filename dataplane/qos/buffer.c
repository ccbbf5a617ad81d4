#include "dataplane/qos/buffer.h"

/* What all other workers have yet to publish is at most so small a part of the free pool. */
#define UNPUBLISHED_DIVISOR 32

/* A priority group with its limits, looked up once for a burst. */
struct pg_account {
    unsigned port;
    unsigned index;
    bool lossless;
    struct rxq *rxq;
    struct priority_group *group;
    const struct port_profile *port_profile;
    const struct pg_profile *profile;
    uint32_t others[RESOURCES]; /* shared use by the port's other receive queues */
    struct share share;
};

static ALWAYS_INLINE struct pg_account open_account(struct worker *worker, unsigned port,
                                                    unsigned index)
{
    const struct sw *sw = worker->sw;
    struct pg_account account = {.port = port, .index = index, .rxq = worker->rxqs[port]};

    account.group = &account.rxq->groups[index];
    account.port_profile = &worker->tables->profile->ports[port];
    account.profile = &account.port_profile->groups[index];
    account.lossless = account.port_profile->lossless >> index & 1;
    if (worker->handoffs && worker->tables->config->ports[port].rx_queues > 1) {
        for (unsigned other = 0; other < sw->worker_count; other++) {
            const struct rxq *rxq = sw->workers[other].rxqs[port];

            for (int r = 0; rxq && rxq != account.rxq && r < RESOURCES; r++)
                account.others[r] += READ_ONCE(rxq->groups[index].held[r].shared);
        }
    }
    account.share = buffer_share(
        worker, &(struct claimant){
                    .port = port,
                    .group = index,
                    .alpha = account.profile->alpha,
                    .used_cells = account.group->held[CELLS].shared + account.others[CELLS],
                });
    return account;
}

static ALWAYS_INLINE void update_peaks(struct worker *worker, const struct pg_account *account)
{
    struct priority_group *group = account->group;

    STAT_MAX(group->shared_peak_cells, group->held[CELLS].shared + account->others[CELLS]);
    for (int r = 0; r < RESOURCES; r++)
        STAT_MAX(worker->shared_peak[r], worker->use.shared[r] + worker->others_shared[r]);
}

/*
 * Charges the reserved buffer and then the shared pool, or nothing. Several frames are charged
 * together only if all fit under the dynamic threshold as it will be after the last.
 */
static ALWAYS_INLINE bool charge_shared(struct worker *worker, const struct pg_account *account,
                                        charge_t charge)
{
    bool several = charge_part(charge, DESCRIPTORS) > 1;
    struct occupancy *held = account->group->held;
    uint32_t reserved[RESOURCES], shared[RESOURCES];

#pragma GCC unroll 2
    for (int r = 0; r < RESOURCES; r++) {
        uint32_t need = charge_part(charge, r);
        uint32_t free = buffer_free(worker, r);

        reserved[r] =
            (uint32_t)min_u64(need, sub_floor(account->profile->reserved, held[r].reserved));
        shared[r] = need - reserved[r];
        if (shared[r] && (shared[r] > free ||
                          (uint64_t)held[r].shared + account->others[r] + shared[r] >
                              share_limit(account->share, several ? free - shared[r] : free)))
            return false;
    }
#pragma GCC unroll 2
    for (int r = 0; r < RESOURCES; r++) {
        STAT_ADD(held[r].reserved, reserved[r]);
        STAT_ADD(held[r].shared, shared[r]);
        STAT_ADD(worker->use.shared[r], shared[r]);
    }
    update_peaks(worker, account);
    return true;
}

/* Headroom for rings and stalls is used first. Only the rest counts in the chip's headroom. */
static void count_chip_headroom(struct worker *worker, unsigned port, struct priority_group *group)
{
    uint32_t software = worker->tables->profile->ports[port].software_headroom[CELLS];
    uint32_t cells = (uint32_t)sub_floor(group->held[CELLS].headroom, software);

    STAT_ADD(worker->use.headroom_cells, cells - group->chip_headroom_cells);
    group->chip_headroom_cells = cells;
    STAT_MAX(group->headroom_peak_cells, group->held[CELLS].headroom);
    STAT_MAX(worker->headroom_peak_cells,
             worker->use.headroom_cells + worker->others_headroom_cells);
}

static bool fits_headroom(const struct port_profile *profile, unsigned priority,
                          const struct priority_group *group, charge_t charge)
{
    for (int r = 0; r < RESOURCES; r++)
        if (group->held[r].headroom + charge_part(charge, r) >
            profile->groups[priority].headroom + profile->software_headroom[r])
            return false;
    return true;
}

static bool charge_headroom(struct worker *worker, const struct pg_account *account,
                            charge_t charge)
{
    const uint32_t *software = account->port_profile->software_headroom;
    uint32_t pool = worker->tables->profile->shared_headroom_cells;
    struct priority_group *group = account->group;

    if (!fits_headroom(account->port_profile, account->index, group, charge))
        return false;

    uint64_t of_chip =
        sub_floor(group->held[CELLS].headroom + charge_part(charge, CELLS), software[CELLS]);
    if (pool && of_chip > group->chip_headroom_cells &&
        of_chip - group->chip_headroom_cells + worker->use.headroom_cells +
                worker->others_headroom_cells >
            pool)
        return false;
    for (int r = 0; r < RESOURCES; r++)
        STAT_ADD(group->held[r].headroom, charge_part(charge, r));
    count_chip_headroom(worker, account->port, group);
    return true;
}

bool buffer_has_headroom_for_burst(const struct worker *worker, unsigned port, unsigned priority)
{
    const struct buffer_profile *profile = worker->tables->profile;
    uint32_t longest = mtu_frame_bytes((uint32_t)worker->tables->config->ports[port].mtu);
    charge_t burst = BURST * charge_of(cells_of(profile, longest), 1);
    const struct priority_group *group = &worker->rxqs[port]->groups[priority];

    /* An empty headroom always says yes, or a small one would stop its port for ever. */
    return !group->held[CELLS].headroom ||
           fits_headroom(&profile->ports[port], priority, group, burst);
}

static void set_pausing(struct worker *worker, unsigned port, uint8_t priorities)
{
    WRITE_ONCE(worker->rxqs[port]->pausing, priorities);
    if (priorities)
        portset_add(&worker->pausing, port);
    else
        portset_remove(&worker->pausing, port);
    if (worker->sw->owners[port] == worker->index)
        worker_wake(worker, port);
    worker->wants_poll = true;
    worker->progress++;
}

/* pfc.c may renew XOFF because of this. */
static void record_headroom_use(struct worker *worker, const struct pg_account *account)
{
    struct rxq *rxq = account->rxq;

    if (account->port_profile->wire_known || rxq->headroom_at == worker->now)
        return;
    WRITE_ONCE(rxq->headroom_before, rxq->headroom_at);
    WRITE_ONCE(rxq->headroom_at, worker->now);
    if (worker->sw->owners[account->port] == worker->index)
        worker_wake(worker, account->port);
}

static bool admit_one(struct worker *worker, const struct pg_account *account,
                      struct rte_mbuf *frame)
{
    charge_t charge = charge_of(meta_of(frame)->cells, 1);
    struct rxq *rxq = account->rxq;
    enum drop_reason reason = account->index == FLOOD_GROUP ? DROP_FLOOD_LIMIT : DROP_INGRESS_LIMIT;

    if (charge_shared(worker, account, charge))
        return true;
    if (account->lossless) {
        if (!(rxq->pausing >> account->index & 1))
            set_pausing(worker, account->port, (uint8_t)(rxq->pausing | 1U << account->index));
        record_headroom_use(worker, account);
        if (charge_headroom(worker, account, charge))
            return true;
        reason = DROP_HEADROOM;
        worker->freed = true; /* check for XON now: the group may hold no frame to release */
    }
    STAT_ADD(rxq->counters.groups[account->index].dropped, 1);
    STAT_ADD(rxq->counters.drops[reason], 1);
    worker_drop(worker, account->port, frame, reason);
    return false;
}

static charge_t charge_for(struct rte_mbuf *const *frames, unsigned count)
{
    uint32_t cells = 0;

    for (unsigned i = 0; i < count; i++)
        cells += meta_of(frames[i])->cells;
    return charge_of(cells, count);
}

/* Admits all or none of the first frames that have at least `least_cells`. Returns how many. */
static unsigned admit_to_headroom(struct worker *worker, const struct pg_account *account,
                                  struct rte_mbuf *const *frames, size_t count,
                                  uint32_t least_cells)
{
    uint32_t cells = 0;
    size_t taken = 0;

    for (; taken < count && meta_of(frames[taken])->cells >= least_cells; taken++)
        cells += meta_of(frames[taken])->cells;
    return taken && charge_headroom(worker, account, charge_of(cells, (uint32_t)taken))
               ? (unsigned)taken
               : 0;
}

/*
 * Admits one group's frames that do not all fit in its share, with the result of admit_one for each
 * but in fewer steps. Halves are tried in the share. Once a frame has gone to headroom, so must the
 * later ones that are no smaller. Writes the admitted frames to `kept`, which may be `frames`, and
 * returns their number.
 */
static unsigned admit_in_parts(struct worker *worker, const struct pg_account *account,
                               struct rte_mbuf **frames, unsigned count, struct rte_mbuf **kept)
{
    struct rte_mbuf **first = kept;

    for (unsigned done = 0, part = count / 2; done < count;) {
        uint32_t headroom = account->group->held[DESCRIPTORS].headroom;
        unsigned taken = (unsigned)min_u64(part, count - done);

        if (taken > 1 && !charge_shared(worker, account, charge_for(frames + done, taken))) {
            part = taken / 2;
            continue;
        }
        if (taken <= 1) {
            uint16_t cells = meta_of(frames[done])->cells;

            if (admit_one(worker, account, frames[done++]))
                *kept++ = frames[done - 1];
            taken = account->group->held[DESCRIPTORS].headroom > headroom
                        ? admit_to_headroom(worker, account, frames + done, count - done, cells)
                        : 0;
        }
        if (kept != frames + done)
            memmove(kept, frames + done, taken * sizeof(*kept));
        kept += taken;
        done += taken;
    }
    return (unsigned)(kept - first);
}

/* For the groups whose frames do not all fit in their share. Sorts the admitted frames again. */
static NOINLINE void admit_over_limit(struct worker *worker, unsigned port, unsigned groups,
                                      struct rte_mbuf **frames, unsigned count,
                                      struct frame_runs *runs)
{
    const unsigned offered = count;

    FOR_EACH_BIT (group, groups) {
        const struct pg_account account = open_account(worker, port, (unsigned)group);
        struct rte_mbuf *own[BURST];
        unsigned own_count = 0, others = 0;

        if (runs->count == 1) {
            count = admit_in_parts(worker, &account, frames, count, frames);
            break;
        }
        for (unsigned i = 0; i < count; i++) {
            if (meta_of(frames[i])->group == group)
                own[own_count++] = frames[i];
            else
                frames[others++] = frames[i];
        }
        count = others + admit_in_parts(worker, &account, own, own_count, frames + others);
    }
    if (count != offered || runs->count > 1)
        runs_sort(runs, frames, count, NULL);
}

void buffer_admit(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count,
                  struct frame_runs *runs)
{
    const struct buffer_profile *profile = worker->tables->profile;
    charge_t charges[PRIORITIES] = {0};
    unsigned groups = 0, over_limit = 0;

    runs_sort(runs, frames, count,
              &(struct charge_rule){profile->cell_inverse, profile->ports[port].lossless});
    for (const struct frame_run *run = runs->each; run < runs->each + runs->count; run++) {
        unsigned group = meta_of(run->frames[0])->group;

        DEBUG_ASSERT(group < PRIORITIES && meta_of(run->frames[0])->ingress == port);
        charges[group] += charge_of(run->cells, run->count);
        groups |= 1U << group;
    }
    FOR_EACH_BIT (group, groups) {
        const struct pg_account account = open_account(worker, port, (unsigned)group);

        STAT_ADD(account.rxq->counters.groups[group].frames,
                 charge_part(charges[group], DESCRIPTORS));
        if (UNLIKELY(!charge_shared(worker, &account, charges[group])))
            over_limit |= 1U << group;
    }
    if (UNLIKELY(over_limit))
        admit_over_limit(worker, port, over_limit, frames, count, runs);
}

bool buffer_admit_frame(struct worker *worker, struct rte_mbuf *frame, unsigned group)
{
    struct frame_meta *meta = meta_of(frame);
    const struct pg_account account = open_account(worker, meta->ingress, group);

    meta->cells = cells_of(worker->tables->profile, frame->pkt_len);
    meta->group = (uint8_t)group;
    meta->lossless = account.lossless;
    STAT_ADD(account.rxq->counters.groups[group].frames, 1);
    return admit_one(worker, &account, frame);
}

static ALWAYS_INLINE void release_own(struct worker *worker, unsigned port, unsigned index,
                                      charge_t charge)
{
    struct priority_group *group = &worker->rxqs[port]->groups[index];
    bool had_headroom = group->held[CELLS].headroom;

#pragma GCC unroll 2
    for (int r = 0; r < RESOURCES; r++) {
        struct occupancy *held = &group->held[r];
        uint32_t left = charge_part(charge, r);
        uint32_t headroom = (uint32_t)min_u64(left, held->headroom);
        uint32_t shared = (uint32_t)min_u64(left - headroom, held->shared);

        DEBUG_ASSERT(left - headroom - shared <= held->reserved && shared <= worker->use.shared[r]);
        WRITE_ONCE(held->headroom, held->headroom - headroom);
        WRITE_ONCE(held->shared, held->shared - shared);
        WRITE_ONCE(held->reserved, held->reserved - (left - headroom - shared));
        WRITE_ONCE(worker->use.shared[r], worker->use.shared[r] - shared);
    }
    if (had_headroom)
        count_chip_headroom(worker, port, group);
    worker->freed = true;
}

void buffer_release(struct worker *worker, uint32_t pg_id, charge_t charge)
{
    unsigned reader = pg_id & 0xff, port = pg_id >> 8 & 0xff, index = pg_id >> 16 & 0xff;

    if (LIKELY(reader == worker->index)) {
        release_own(worker, port, index, charge);
        return;
    }

    struct handoff *from = &worker->sw->workers[reader].handoffs[worker->index];
    STAT_ADD(from->returned[port].groups[index], charge);
    __atomic_store_n(&from->returns, from->returns + 1, __ATOMIC_RELEASE);
}

static void collect_releases(struct worker *worker, struct handoff *to)
{
    uint64_t returns = __atomic_load_n(&to->returns, __ATOMIC_ACQUIRE);

    if (returns == to->collected_returns)
        return;
    to->collected_returns = returns;
    worker->progress++;
    for (unsigned port = 0; port < worker->port_count; port++) {
        for (unsigned index = 0; worker->rxqs[port] && index < GROUPS; index++) {
            charge_t total = READ_ONCE(to->returned[port].groups[index]);
            charge_t *collected = &to->collected[port].groups[index];

            if (total != *collected)
                release_own(worker, port, index, total - *collected);
            *collected = total;
        }
    }
}

void buffer_publish(struct worker *worker)
{
    const struct pool_use *use = &worker->use;
    struct pool_use *published = &worker->published_use;
    bool is_outdated = use->headroom_cells != published->headroom_cells;

    for (int r = 0; r < RESOURCES; r++) {
        uint64_t error = max_u64(use->shared[r], published->shared[r]) -
                         min_u64(use->shared[r], published->shared[r]);

        is_outdated |=
            (error && !use->shared[r]) ||
            error * UNPUBLISHED_DIVISOR * (worker->sw->worker_count - 1) > buffer_free(worker, r);
    }
    if (!is_outdated)
        return;
    for (int r = 0; r < RESOURCES; r++)
        WRITE_ONCE(published->shared[r], use->shared[r]);
    WRITE_ONCE(published->headroom_cells, use->headroom_cells);
    worker->progress++;
}

void buffer_sync(struct worker *worker, bool collects)
{
    const struct sw *sw = worker->sw;
    struct pool_use others = {0};

    for (unsigned other = 0; other < sw->worker_count; other++) {
        const struct pool_use *use = &sw->workers[other].published_use;

        if (other == worker->index)
            continue;
        if (collects)
            collect_releases(worker, &worker->handoffs[other]);
        else /* for the next poll */
            __builtin_prefetch(&worker->handoffs[other].returns);
        for (int r = 0; r < RESOURCES; r++)
            others.shared[r] += READ_ONCE(use->shared[r]);
        others.headroom_cells += READ_ONCE(use->headroom_cells);
    }
    /* Another reader of a paused port may have released less than it publishes. */
    worker->freed |= collects && !portset_is_empty(&worker->pausing);
    for (int r = 0; r < RESOURCES; r++)
        worker->others_shared[r] = others.shared[r];
    worker->others_headroom_cells = others.headroom_cells;
}

/* Moves a group's use of headroom, beyond `kept`, to the shared pool. That may overdraw the pool.
 */
static void move_headroom_to_pool(struct worker *worker, unsigned port, unsigned index,
                                  const uint32_t kept[RESOURCES])
{
    struct priority_group *group = &worker->rxqs[port]->groups[index];

    for (int r = 0; r < RESOURCES; r++) {
        struct occupancy *held = &group->held[r];
        uint32_t moved = (uint32_t)sub_floor(held->headroom, kept[r]);

        STAT_ADD(held->shared, moved);
        STAT_ADD(worker->use.shared[r], moved);
        WRITE_ONCE(held->headroom, held->headroom - moved);
    }
    count_chip_headroom(worker, port, group);
}

void buffer_link_up(struct worker *worker, unsigned port)
{
    const uint32_t *software = worker->tables->profile->ports[port].software_headroom;

    FOR_EACH_BIT (priority, worker->rxqs[port]->pausing) {
        uint32_t frames = worker->rxqs[port]->groups[priority].held[DESCRIPTORS].headroom;

        /* Cells are a model, but descriptors are real memory. */
        if (sub_floor(frames, software[DESCRIPTORS]) <= buffer_free(worker, DESCRIPTORS))
            move_headroom_to_pool(worker, port, (unsigned)priority, software);
    }
}

/* SONiC's rule: headroom is free again, and use is at most max(xon, limit - xon_offset). */
static bool has_drained(const struct worker *worker, const struct pg_account *account)
{
    for (int r = 0; r < RESOURCES; r++) {
        const struct occupancy *held = &account->group->held[r];
        uint32_t free = buffer_free(worker, r);
        uint64_t used = (uint64_t)held->shared + account->others[r];
        uint64_t limit = min_u64(share_limit(account->share, free), used + free);

        if (held->headroom ||
            used > max_u64(account->profile->xon, sub_floor(limit, account->profile->xon_offset)))
            return false;
    }
    return true;
}

void buffer_resume(struct worker *worker)
{
    worker->freed = false;
    FOR_EACH_PORT (port, &worker->pausing, worker->port_count) {
        const struct rxq *rxq = worker->rxqs[port];
        uint8_t lossless = worker->tables->profile->ports[port].lossless;
        uint8_t pausing = rxq->pausing;

        FOR_EACH_BIT (priority, rxq->pausing) {
            if (lossless >> priority & 1 && rxq->groups[priority].held[CELLS].headroom)
                continue;

            struct pg_account account = open_account(worker, port, (unsigned)priority);
            if (!account.lossless)
                move_headroom_to_pool(worker, port, (unsigned)priority, (uint32_t[RESOURCES]){0});
            if (!account.lossless || has_drained(worker, &account))
                pausing &= (uint8_t)~(1U << priority);
        }
        if (pausing != rxq->pausing)
            set_pausing(worker, port, pausing);
    }
}
