/*
 * Far leaves, and the probed state of each path to them. A host's far leaf is the last rocesw
 * before that host. A worker finds it by sending a hello, and from then on probes every path to it.
 *
 * Each worker has its own table, and only that worker writes it. Control may read the metrics with
 * READ_ONCE, and call the functions that take const tables.
 */
#pragma once

#include "dataplane/paths/oam.h"
#include "dataplane/portset.h"

#define MAX_LEAVES 256
#define PROBE_WINDOW 32 /* a probe counts as lost if unechoed after this many later probes */
#define HOST_SETS 2048
#define HOST_WAYS 4
#define SHARE_ONE 65536 /* loads and losses are fractions of this */

struct far_path {
    uint32_t hop_id;
    bool measured;
    bool dead;
    bool pausing;  /* the far leaf is sending XOFF on this path */
    bool drained;  /* at the far leaf, or on the way */
    uint32_t load; /* of the last link, from all senders */
    uint32_t loss;
    uint64_t last_link_bps;
    tick_t delay;        /* queueing delay beyond our own egress queue */
    tick_t overdue_from; /* when the awaited probe left our queue, or 0 */

    /* Only the owning worker reads the fields below. */
    tick_t pausing_at;   /* when an echo last reported XOFF, or 0 */
    uint32_t sent;       /* the next probe's sequence number */
    uint32_t unechoed;   /* a bit for each probe in the window; bit 0 is the newest */
    uint32_t unanswered; /* rounds since a probe was last echoed */
    uint32_t silent;     /* pings sent since the last echo of any kind */
    uint32_t drain_run;  /* echoes in a row whose requests passed a drain between the leaves */
    uint32_t run;        /* probes sent since `run_from`, none of them lost */
    tick_t run_from;
    tick_t flushed_at; /* probes show that frames sent before this have left the path */
    tick_t probed_at;
    tick_t listed_at; /* 1 + the time of the last round in which its route had it, or 0 */
    uint32_t doubts;  /* probes that must still come through before a loss is forgiven */
    tick_t silent_from;
    tick_t heard_at;
    struct oam_msg last; /* the previous probe echo */
};

struct far_leaf {
    uint64_t id;              /* 0 in a free entry */
    struct flow_hdr flow_hdr; /* of the latest QP to this leaf; probes copy it */
    uint8_t host_version;     /* flow_hdr.destination again, for leaf_host */
    uint64_t host_words[2];
    tick_t used_at;
    tick_t changed_at; /* when a QP or message last started, or a queue grew */
    tick_t probed_at;
    tick_t probe_at;
    tick_t interval;         /* the least time between two probe rounds */
    tick_t marker_tokens_at; /* token bucket for repeated ageing markers */
    tick_t heard_at;
    tick_t round_trip;      /* the shortest */
    tick_t least_delay;     /* one way, including the clock offset */
    uint32_t probe_sources; /* OAM requests that it gets from all sources, per probe of ours */
    bool in_transit;        /* we are a transit switch for that QP, so echoes must retrace */
    uint8_t to_flush;       /* priorities in which untracked frames may still be in flight */
    tick_t flush_from;      /* from then on, probes go in the first of those; 0 if never asked */
    tick_t flushed_at[PRIORITIES]; /* frames sent before this have left every path */
    uint32_t path_count;
    struct far_path paths[MAX_NEXT_HOPS];
};

/* An entry of the set-associative cache from host address to far leaf. */
struct far_host {
    uint64_t key;
    uint64_t leaf_id;
    tick_t hello_at;
    tick_t used_at;
    uint16_t leaf;
    uint8_t tries;
    uint8_t dscp;
    uint8_t priority;
    bool in_transit;
    /* For untracked.c. */
    uint8_t untracked; /* priorities whose untracked frames to it may be in flight */
    tick_t untracked_at;
    struct portset untracked_hops; /* by their place in `hop_ids` */
};

struct far_leaves {
    uint32_t count; /* entries ever used */
    uint32_t next_leaf;
    tick_t tokens_at; /* token bucket that limits hellos and probes */
    /* For the budget of frames: the last round, the worker's `progress` then, and the next. */
    tick_t round_at;
    uint64_t round_progress;
    tick_t frames_allow_at;
    uint64_t frames_owed;
    uint8_t flush_dscps[PRIORITIES]; /* of the last untracked frame */
    uint32_t hop_ids[MAX_PORTS];
    struct far_host hosts[HOST_SETS][HOST_WAYS];
    struct far_leaf leaves[MAX_LEAVES];
};

static inline tick_t next_round_at(const struct far_leaves *leaves)
{
    return max_u64(leaves->tokens_at, leaves->frames_allow_at);
}

/*
 * Returns the far leaf of flow_hdr->destination. If that is unknown, sends a hello when one is due
 * and returns null. Sets `no_leaf` once so many hellos have gone unanswered that there seems to be
 * none.
 */
struct far_leaf *far_leaves_find(struct worker *worker, const struct route *route,
                                 const struct flow_hdr *flow_hdr, bool in_transit, bool *no_leaf);

/* A host's entry. With `create` it may displace another; without, it may be null. */
struct far_host *far_leaves_host(struct far_leaves *leaves, const struct ip_address *address,
                                 bool create);

/* A host's leaf if it is known, or null. Control may call this too. */
const struct far_leaf *far_leaves_lookup(const struct far_leaves *leaves,
                                         const struct ip_address *host);

/* Returns the leaf last found in the host's /24 or /64, or null. Too unsure to base a move on. */
const struct far_leaf *far_leaves_guess(const struct far_leaves *leaves,
                                        const struct ip_address *host);

/* Keeps probing this leaf, in the QP's priority. `urgent` restores the full probe rate. */
void far_leaves_use(struct worker *worker, struct far_leaf *leaf, const struct flow_hdr *flow_hdr,
                    bool in_transit, bool urgent);

/* For control: a host on the leaf. A concurrent update may give a mixture of two addresses. */
struct ip_address leaf_host(const struct far_leaf *leaf);

/* Returns the leaf's path by this next hop. Null if `leaf` is null, or the path is not probed. */
const struct far_path *leaf_path(const struct far_leaf *leaf, uint32_t hop_id);

/* Returns the path's queueing delay, or the time by which a probe is overdue if that is longer. */
tick_t leaf_delay(const struct far_leaf *leaf, const struct far_path *path, tick_t now);

/* Has probes from `from` on show that earlier frames of these priorities have left every path. */
static inline void leaf_ask_flush(struct far_leaf *leaf, uint8_t priorities, tick_t from)
{
    leaf->to_flush |= priorities;
    leaf->flush_from = max_u64(leaf->flush_from, from);
}

/* How long a path may be silent before it is dead. */
tick_t leaf_dead_interval(const struct config *config, const struct far_leaf *leaf);

void far_leaves_rx_echo(struct worker *worker, const struct oam_msg *echo,
                        const struct flow_hdr *flow_hdr);

/* Probes the next leaf that is due, in round-robin order, and sets worker->probes_at. */
void far_leaves_probe(struct worker *worker);

static inline uint16_t any_source_port(uint64_t draw)
{
    return (uint16_t)(0xc000 | (draw >> 50));
}
