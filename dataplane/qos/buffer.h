/*
 * Shared-buffer accounting. The worker that read a frame charges it to its ingress priority group:
 * first to the reserved buffer, then to the shared pool, then, if it is lossless, to headroom.
 * Charges are released in the opposite order. Cells and descriptors are counted alike.
 */
#pragma once

#include "dataplane/qos/runs.h"
#include "dataplane/state.h"

/*
 * The admission stage: charges frames from one port, drops those that do not fit, and sorts the
 * others into `runs`. It may reorder `frames`, but not those of one priority.
 */
void buffer_admit(struct worker *worker, unsigned port, struct rte_mbuf **frames, unsigned count,
                  struct frame_runs *runs);

/* Charges a frame that is to be flooded or to wait. False if it is dropped. */
bool buffer_admit_frame(struct worker *worker, struct rte_mbuf *frame, unsigned group);

/* Whether a lossless group's own headroom could take a burst of the longest frames. */
bool buffer_has_headroom_for_burst(const struct worker *worker, unsigned port, unsigned priority);

/* Releases a charge. Any worker may call it. */
void buffer_release(struct worker *worker, uint32_t pg_id, charge_t charge);

static inline void buffer_release_frame(struct worker *worker, struct rte_mbuf *frame)
{
    buffer_release(worker, pg_id_of(meta_of(frame)), charge_of(meta_of(frame)->cells, 1));
}

/*
 * Shows the other workers this one's use of the pool, if that has moved far or is none. Each write
 * costs every reader a cache miss.
 */
void buffer_publish(struct worker *worker);

/* Reads the other workers' use of the pool, and perhaps collects the charges that they have
 * released. */
void buffer_sync(struct worker *worker, bool collects);

/* A pause ends with its link, so a full group needs its headroom once more when the link returns.
 */
void buffer_link_up(struct worker *worker, unsigned port);

/* Asks for XON for the priority groups that have drained enough. */
void buffer_resume(struct worker *worker);

static inline uint32_t buffer_free(const struct worker *worker, enum resource resource)
{
    return (uint32_t)sub_floor(worker->tables->profile->shared[resource],
                               (uint64_t)worker->others_shared[resource] +
                                   worker->use.shared[resource]);
}

static inline uint64_t share_limit(struct share share, uint32_t free)
{
    return share.base_cells + (share.alpha * free >> ALPHA_SHIFT);
}

/* Asks the buffer policy, having filled in `free_cells`. */
static inline struct share buffer_share(struct worker *worker, struct claimant *claimant)
{
    struct policy_call call = policy_call_for(worker, POLICY_BUFFER);

    claimant->free_cells = buffer_free(worker, CELLS);
    return tables_policy(worker->tables, POLICY_BUFFER)->share(&call, claimant);
}
