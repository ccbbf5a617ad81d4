/*
 * A worker's table of the QPs that it receives. Only that worker changes it, except for `marks`,
 * which the owner of the QP's egress port counts. Control reads it with qp_table_read. Entries
 * never move, and are used from the start of their array, so memory follows the number of QPs.
 *
 * A QP's path state is the first of these whose condition holds:
 *
 *   FREE      key.rest == 0
 *   FENCED    path.fence != 0. Its frames pass through a fence, which paths/fence.h draws.
 *   EXPIRING  expiring. It is silent, but its frames may still be in a queue or in the fabric.
 *   NO_PATH   hop_id == 0. It is new, is bridged, or has had no next hop yet.
 *   CACHED    hop != NULL, and generation == worker->qp_generation. This is the fast path.
 *   STALE     otherwise. It has a path, `hop_id`, which is reviewed at its next frame.
 *
 *           first frame              placed, but must wait for a reservation's grant
 *    FREE ---------------> NO_PATH --------------------------------------------------+
 *     ^                       | placed                                               |
 *     |                       v                                                      v
 *     |        +---------- CACHED                                                  FENCED
 *     | may    | silent     |   ^                                                   ^  |
 *     | expire |     review |   | reviewed: it stays, or                            |  |
 *     |        |     is due |   | moves with no fence                               |  |
 *     |        v   silent   v   |    reviewed: it moves, or waits for a grant       |  |
 *     +--- EXPIRING <------ STALE --------------------------------------------------+  |
 *              |            ^   ^                      the fence is freed              |
 *              +------------+   +------------------------------------------------------+
 *                  frame
 *
 *   review is due  `review_in` runs out, and review_can_wait does not skip it; or paths_review_all
 *                  is called: for new tables, or when a path dies or the far leaf drains it.
 *   no fence       The old path is dead or withdrawn, or the policy is `unordered`.
 *   silent         qp_ageing_sweep finds that the QP has had no frame for `ageing`.
 *   may expire     Its frames have left our egress queue, and qp_may_expire agrees, which may need
 *                  a marker's echo (path.flushed).
 *
 * Rarer transitions are not drawn:
 *
 * - A silent NO_PATH QP is freed at once if it has no egress port. A bridged one becomes EXPIRING,
 *   and NO_PATH again at its next frame.
 * - A frame from a neighbour queue caches no hop, so it leaves its QP STALE rather than CACHED.
 * - A new QP that is kept on its hashed path (PATH_HASHED) is FENCED at once if it is to move.
 * - A QP that is silent while FENCED is EXPIRING afterwards.
 */
#pragma once

#include "dataplane/counters.h"
#include "dataplane/l3/fib.h"
#include "lib/net/headers.h"

#define QP_NO_EGRESS 0xffff
#define QP_SLOT_MASK 0x7fffffU /* of a word of the index */

/* An IPv4 QP is wholly in these two words. IPv6 addresses are hashed into the first. */
struct qp_key {
    uint64_t addresses;
    union {
        uint64_t rest; /* never 0 */
        struct {
            uint8_t number[3]; /* the destination QP, least byte first */
            uint8_t priority;
            uint16_t vlan;
            uint8_t ip_version;
        };
    };
};

#define QP_KEY_PRIORITY_SHIFT 24
#define QP_KEY_VERSION_SHIFT 48
#define QP_KEY_VLAN_SHIFT 32
#define QP_KEY_NOT_ROCE (UINT64_C(1) << 63) /* a `rest` that no entry has */
#define IPV6_PAIR_WORDS 4

/* Why a QP is on its path. */
enum path_reason {
    PATH_NO_CHOICE,
    PATH_PLACED,
    PATH_HASHED, /* the table was full, so it may have had frames on the hashed path */
    PATH_CONGESTED,
    PATH_BOOKED,
    PATH_PLANNED,
    PATH_PINNED,
    PATH_DRAINED,
    PATH_DEAD,
    PATH_WITHDRAWN,
    PATH_REASONS,
};

/* The path state of a routed QP. The diagram at the top of this file shows how it changes. */
struct qp_path {
    tick_t reviewed_at;
    tick_t moved_at;
    uint32_t review_interval; /* the QP's `review_in` as set at `reviewed_at` */
    uint32_t frames_left;     /* of its message at `reviewed_at`; 0 if the length is unknown */
    uint32_t moves;
    uint32_t marker; /* an echo with this number shows the path to be empty; or 0 */
    uint32_t flow_label;
    uint32_t port_bytes; /* that its ingress port had received at `reviewed_at`; wraps */
    uint16_t source_port;
    uint8_t dscp;
    uint8_t ingress;      /* the port of its first frame in this generation; bridged QPs too */
    uint8_t fence;        /* 1 + the index of its fence, or 0 */
    uint8_t reason;       /* enum path_reason */
    uint8_t failures;     /* moves given up in a row */
    bool flow_saved;      /* qp_save_flow has set the header fields above */
    bool only_cnps;       /* they are a CNP's, since it has had no other frame */
    bool was_booked;      /* it has followed a reservation */
    bool in_transit;      /* it arrives on a fabric port */
    bool flushed;         /* an ageing marker has been echoed */
    uint16_t left_egress; /* the port that it last moved from */
    uint8_t skips_left;   /* of its next reviews, those that may be skipped if nothing changes */
    bool is_booked;       /* it had a reservation at its last review */
};

struct qp {
    /* The first cache line is all that an IPv4 data frame touches. */
    _Alignas(CACHE_LINE) struct qp_key key; /* `rest` is 0 in a free entry */
    uint64_t frames;
    uint64_t bytes;
    tick_t last_seen;
    const struct hop *hop; /* null unless routed; valid only in `generation` */
    uint32_t generation;   /* or its complement, while that holds only for CNPs */
    uint32_t review_in;    /* frames until its path is reviewed */
    union {
        uint32_t
            /* Once `expiring`: its queue's `departures` when its last frame has left. */
            leaves_after;
        uint32_t next_free;
    };
    uint16_t egress;
    bool expiring;
    bool placing; /* waiting for the path policy, in this burst */

    uint64_t ipv6[IPV6_PAIR_WORDS]; /* source and destination */
    uint64_t marks;
    uint64_t cnps;
    uint64_t naks;
    uint32_t hop_id; /* its path, which outlives `hop`; 0 if it has none */
    uint32_t hash;

    uint32_t clears;      /* the counters belong to the time after this many clears */
    uint32_t left_hop_id; /* the path that it last moved from */
    struct qp_path path;
};

struct qp_table {
    uint32_t *index; /* open addressing: entry number + 1 under the top of its hash, or 0 */
    uint32_t index_mask;
    uint32_t capacity;
    struct qp *entries; /* after one that is always free, which an empty word of the index names */
    uint32_t touched;   /* the number of entries ever used */
    uint32_t live;
    uint32_t first_free; /* entry number + 1, or 0 */
};

/* An entry as control sees it. */
struct qp_view {
    struct ip_address source, destination;
    uint32_t number, vlan, priority;
    uint32_t ingress, egress, hop_id;
    uint32_t left_egress, left_hop_id; /* before its last move */
    uint32_t moves, reason;
    bool moving;
    uint64_t frames, bytes, marks, cnps, naks;
    tick_t last_seen;
};

bool qp_table_init(struct qp_table *qps, uint32_t capacity, bool resident);
void qp_table_release(struct qp_table *qps);

/* Adds a QP that qp_table_find did not find. Null if the table is full. */
struct qp *qp_table_add(struct qp_table *qps, struct qp_key key, const uint8_t *ipv6,
                        uint32_t hash);
void qp_table_remove(struct qp_table *qps, struct qp *qp);

/* Sets a view to the addresses, number, VLAN and priority of an entry whose key has `rest`. */
void qp_read_key(const struct qp *qp, uint64_t rest, struct qp_view *view);

/* For control: reads entry `n`, below `touched`. False if it is free. */
bool qp_table_read(const struct qp_table *qps, uint32_t n, uint32_t clears, struct qp_view *view);

static inline uint64_t folded_product(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Both addresses of an IP packet in one word: as they are for IPv4, hashed for IPv6. */
static ALWAYS_INLINE uint64_t address_pair(const uint8_t *ip, unsigned version)
{
    const uint8_t *pair = ip + IPV6_SOURCE;

    if (LIKELY(version == 4))
        return load64(ip + IPV4_SOURCE);
    return folded_product(load64(pair) ^ UINT64_C(0x243f6a8885a308d3),
                          load64(pair + 8) ^ UINT64_C(0x13198a2e03707344)) +
           folded_product(load64(pair + 16) ^ UINT64_C(0xa4093822299f31d0),
                          load64(pair + 24) ^ UINT64_C(0x082efa98ec4e6c89));
}

static inline uint64_t qp_key_rest(uint32_t number, unsigned priority, unsigned version,
                                   unsigned vlan)
{
    return number | priority << QP_KEY_PRIORITY_SHIFT | (uint64_t)version << QP_KEY_VERSION_SHIFT |
           (uint64_t)vlan << QP_KEY_VLAN_SHIFT;
}

/* Of a RoCE frame. */
static ALWAYS_INLINE struct qp_key qp_key_of(const uint8_t *data, const struct headers *headers,
                                             unsigned priority, unsigned vlan)
{
    uint32_t number = load_be32(data + headers->l4 + UDP_BYTES + BTH_QP_WORD) & BTH_24_BITS;

    return (struct qp_key){.addresses = address_pair(data + headers->l3, headers->ip_version),
                           .rest = qp_key_rest(number, priority, headers->ip_version, vlan)};
}

static inline unsigned qp_key_priority(struct qp_key key)
{
    return key.priority;
}

/* Places a QP in the index. Paths use a stronger hash, which is needed only once. */
static inline uint32_t qp_hash(struct qp_key key)
{
    return (uint32_t)__builtin_ia32_crc32di(__builtin_ia32_crc32di(0, key.addresses), key.rest);
}

/* `ipv6` points at the packet's two addresses, and is null for IPv4. */
static ALWAYS_INLINE bool qp_has_key(const struct qp *qp, struct qp_key key, const uint8_t *ipv6)
{
    return qp->key.addresses == key.addresses && qp->key.rest == key.rest &&
           (!ipv6 || !memcmp(qp->ipv6, ipv6, sizeof(qp->ipv6)));
}

static ALWAYS_INLINE struct qp *qp_table_find(const struct qp_table *qps, struct qp_key key,
                                              const uint8_t *ipv6, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        uint32_t word = qps->index[at & qps->index_mask];

        if (UNLIKELY(!word))
            return NULL;

        struct qp *qp = &qps->entries[(word & QP_SLOT_MASK) - 1];
        if (LIKELY((word ^ hash) <= QP_SLOT_MASK && qp_has_key(qp, key, ipv6)))
            return qp;
    }
}

/*
 * Returns the entry that qp_table_find will most likely find, or else an arbitrary one. It reads
 * only the index, so that the caller can prefetch the entry.
 */
static ALWAYS_INLINE struct qp *qp_table_guess(const struct qp_table *qps, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        uint32_t slot = qps->index[at & qps->index_mask] ^ (hash & ~QP_SLOT_MASK);

        if (LIKELY(slot <= QP_SLOT_MASK))
            return qps->entries - 1 + slot;
        if (slot == (hash & ~QP_SLOT_MASK))
            return qps->entries;
    }
}
