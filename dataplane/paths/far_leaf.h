/*
 * What a worker knows of the other leaves, and of each path to them. It finds a host's leaf by
 * asking, and then keeps probing every path there. Control may PEEK at the figures.
 */
#pragma once

#include "dataplane/paths/oam.h"

#define MAX_LEAVES 256
#define PROBE_WINDOW 32 /* a probe is lost if it has no echo when so many more have been sent */
#define HOST_SETS 2048
#define HOST_WAYS 4
#define SHARE_ONE 65536 /* loads and losses are fractions of this */

struct far_path {
    uint32_t hop_id;
    bool measured;
    bool dead;
    bool pausing;  /* the far leaf has it paused, as last heard */
    bool drained;  /* at the far leaf */
    uint32_t load; /* of its last link, by everyone */
    uint32_t loss;
    uint64_t last_link_bps;
    tick_t delay;        /* past our own queue, and over the best that the leaf has had */
    tick_t overdue_from; /* when a probe that is still awaited left our queue */

    /* From here on, only its worker reads. */
    tick_t pausing_at;   /* when the leaf was last heard to pause it, or 0 */
    uint32_t sent;       /* probes, and so the next one's number */
    uint32_t unechoed;   /* a bit for each in the window */
    uint32_t unanswered; /* rounds since a probe was last echoed */
    uint32_t silent;     /* rounds since anything was */
    uint32_t run;        /* probes since `run_from`, with none found lost */
    tick_t run_from;
    tick_t flushed_at; /* frames sent before this have left it, as far as probes can tell */
    tick_t probed_at;
    tick_t silent_from;
    tick_t heard_at;
    struct oam_msg last; /* the echo before */
};

struct far_leaf {
    uint64_t id;              /* 0 in a free entry */
    struct flow_hdr flow_hdr; /* of a QP that went there */
    uint8_t host_version;     /* its destination again, for leaf_host */
    uint64_t host_words[2];
    tick_t used_at;
    tick_t changed_at; /* when a QP was last placed towards it, or a queue grew */
    tick_t probed_at;
    tick_t probe_at;
    tick_t interval;           /* the least between two rounds of probes */
    tick_t repeats_paid_until; /* of QPs' last markers */
    tick_t heard_at;
    tick_t round_trip;  /* the shortest */
    tick_t least_delay; /* one way, with the clocks' difference in it */
    uint32_t crowd;     /* how many probe it for each probe of ours */
    bool in_transit;    /* that QP came from the fabric, so echoes must retrace to find us */
    uint32_t path_count;
    struct far_path paths[MAX_NEXT_HOPS];
};

struct far_host {
    uint64_t key;
    uint64_t leaf_id;
    tick_t ask_at;
    tick_t used_at;
    uint16_t leaf;
    uint8_t tries;
    uint8_t dscp;
    uint8_t priority;
    bool in_transit;
};

struct far_leaves {
    uint32_t count; /* entries ever used */
    uint32_t turn;
    bool sought;       /* one has ever been */
    tick_t paid_until; /* signals so far have had their share of the links up to then */
    struct far_host hosts[HOST_SETS][HOST_WAYS];
    struct far_leaf leaves[MAX_LEAVES];
};

/*
 * The leaf of the envelope's destination. If none is known it may ask, returns null, and says in
 * `hopeless` whether it has asked often enough to think that there is none.
 */
struct far_leaf *far_leaves_find(struct worker *worker, const struct route *route,
                                 const struct flow_hdr *flow_hdr, bool in_transit, bool *hopeless);

/* A host's leaf if it is known, or null. Control may call this too. */
const struct far_leaf *far_leaves_lookup(const struct far_leaves *leaves,
                                         const struct ip_address *host);

/* The leaf last found for a host of the same /24 or /64, or null. Order must not rest on this. */
const struct far_leaf *far_leaves_guess(const struct far_leaves *leaves,
                                        const struct ip_address *host);

/* Keeps a leaf's paths fresh, in this QP's class. It `stirs` if it is new or starts a message. */
void far_leaves_use(struct worker *worker, struct far_leaf *leaf, const struct flow_hdr *flow_hdr,
                    bool in_transit, bool stirs);

/* One of its hosts, for control. While that changes, it may be a mixture of two. */
struct ip_address leaf_host(const struct far_leaf *leaf);

/* Null if `leaf` is, or the path has not been probed. */
const struct far_path *leaf_path(const struct far_leaf *leaf, uint32_t hop_id);

/* The path's delay, or more if a probe is overdue by more. */
tick_t leaf_delay(const struct far_leaf *leaf, const struct far_path *path, tick_t now);

/* Whether every live path to every leaf has been flushed since then. */
bool far_leaves_flushed(const struct far_leaves *leaves, tick_t since);

/* How long a path may be silent before it is dead. */
tick_t leaf_dead_interval(const struct config *config, const struct far_leaf *leaf);

void far_leaves_rx_echo(struct worker *worker, const struct oam_msg *echo,
                        const struct flow_hdr *flow_hdr);

/* Probes the leaf whose turn it is, and sets `probes_at`. */
void far_leaves_probe(struct worker *worker);

static inline uint16_t any_source_port(uint64_t draw)
{
    return (uint16_t)(0xc000 | (draw >> 50));
}
