#include "dataplane/rx/express.h"

#include <smmintrin.h>

#include "dataplane/l3/route.h"
#include "dataplane/paths/oam.h"
#include "dataplane/qp/qp_track.h"

typedef long long block_t __attribute__((vector_size(16), aligned(1), may_alias));

#define UDP_PORT_OF(ip_bytes) (ETH_BYTES + (ip_bytes) + UDP_DESTINATION)

/* The bits in which frames are alike: MAC, type, version, DSCP, fragment, protocol and port. */
/* clang-format off */
static const uint8_t alike_ipv4[3 * sizeof(block_t)] = {
    [ETH_DESTINATION] = 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
    [ETH_TYPE] = 0xff, 0xff, 0xff, 0xfc,
    [ETH_BYTES + IPV4_FRAGMENT] = 0x3f, 0xff,
    [ETH_BYTES + IPV4_PROTOCOL] = 0xff,
    [UDP_PORT_OF(IPV4_BYTES)] = 0xff, 0xff,
};
static const uint8_t alike_ipv6[4 * sizeof(block_t)] = {
    [ETH_DESTINATION] = 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
    [ETH_TYPE] = 0xff, 0xff, 0xff, 0xc0,
    [ETH_BYTES + IPV6_NEXT_HEADER] = 0xff,
    [UDP_PORT_OF(IPV6_BYTES)] = 0xff, 0xff,
};
/* clang-format on */

/* The three blocks of a frame that hold those bits. */
struct likeness {
    block_t blocks[3];
};

static ALWAYS_INLINE struct likeness likeness_of(const uint8_t *data, unsigned version)
{
    const block_t *blocks = (const block_t *)data;

    return (struct likeness){{blocks[0], blocks[1], blocks[version == 4 ? 2 : 3]}};
}

static ALWAYS_INLINE bool is_like(const uint8_t *data, const struct likeness *model,
                                  unsigned version)
{
    struct likeness own = likeness_of(data, version);
    struct likeness mask = likeness_of(version == 4 ? alike_ipv4 : alike_ipv6, version);
    block_t difference = ((own.blocks[0] ^ model->blocks[0]) & mask.blocks[0]) |
                         ((own.blocks[1] ^ model->blocks[1]) & mask.blocks[1]) |
                         ((own.blocks[2] ^ model->blocks[2]) & mask.blocks[2]);

    return _mm_testz_si128(difference, difference);
}

/* As plain_lengths_agree, for a frame with no padding. */
static ALWAYS_INLINE bool lengths_are_exact(const uint8_t *ip, uint32_t length, unsigned version)
{
    unsigned header = version == 4 ? IPV4_BYTES : IPV6_BYTES;
    uint16_t udp_bytes = (uint16_t)(length - ETH_BYTES - header);

    return load_be16(ip + header + UDP_LENGTH) == udp_bytes &&
           (version == 4 ? load_be16(ip + IPV4_LENGTH) == (uint16_t)(length - ETH_BYTES)
                         : load_be16(ip + IPV6_LENGTH) == udp_bytes);
}

/* Starts to fetch each frame's place in the index, and returns how many are not like the first. */
static ALWAYS_INLINE unsigned sight(struct express *express, const struct qp_table *table,
                                    struct rte_mbuf *const *frames, unsigned count,
                                    uint32_t longest, unsigned version)
{
    const uint8_t *first = express->sightings[0].data;
    const struct headers usual = plain_headers(first, version);
    const struct likeness model = likeness_of(first, version);
    const struct qp_table qps = *table;
    const uint32_t least = plain_least_bytes(version);
    const unsigned priority = express->meta.priority;
    unsigned unlike = 0;

    for (struct sighting *each = express->sightings; each < express->sightings + count; each++) {
        const struct rte_mbuf *frame = *frames++;
        const uint8_t *data = each->data;

        if (UNLIKELY(frame->data_len < least) || UNLIKELY(frame->pkt_len > longest) ||
            UNLIKELY(!is_like(data, &model, version)) ||
            UNLIKELY(!lengths_are_exact(data + ETH_BYTES, frame->pkt_len, version)) ||
            UNLIKELY(version == 4 && !ipv4_checksum_holds(data + ETH_BYTES, IPV4_BYTES))) {
            each->hash = 0;
            unlike++;
            continue;
        }

        struct qp_lookup probe = qp_lookup_of(data, &usual, priority, 0);
        each->key = probe.key;
        each->hash = probe.hash | UINT64_C(1) << 32;
        __builtin_prefetch(&qps.index[probe.hash & qps.index_mask]);
    }
    return unlike;
}

static ALWAYS_INLINE bool open_as(struct express *express, const struct arrival *arrival,
                                  struct rte_mbuf *const *frames, unsigned count, unsigned version)
{
    const struct tables *tables = arrival->tables;
    const struct qp_table qps = arrival->worker->qps;
    unsigned dscp = plain_headers(express->sightings[0].data, version).traffic_class >> DSCP_SHIFT;
    uint8_t priority = tables->config->dscp_priority[dscp];
    uint32_t longest = (uint32_t)tables->config->ports[arrival->port].mtu + ETH_BYTES;

    express->cells = 0;
    express->bytes = 0;
    express->scattered = false;
    express->sightings[count].guess = NULL;
    express->meta = (struct frame_meta){
        .lossless = tables->profile->ports[arrival->port].lossless >> priority & 1,
        .reader = (uint8_t)arrival->worker->index,
        .ingress = (uint8_t)arrival->port,
        .group = priority,
        .priority = priority,
        .l3 = ETH_BYTES,
        .ip_version = (uint8_t)version,
    };
    if (sight(express, &qps, frames, count, longest, version) > count / 2)
        return false;
    for (struct sighting *each = express->sightings; each < express->sightings + count; each++)
        if (LIKELY(each->hash))
            __builtin_prefetch(each->guess = qp_table_guess(&qps, (uint32_t)each->hash), 1);
    return true;
}

static ALWAYS_INLINE bool open_any(struct express *express, const struct arrival *arrival,
                                   struct rte_mbuf *const *frames, unsigned count)
{
    const struct port_config *port = &arrival->tables->config->ports[arrival->port];
    const struct rte_mbuf *first = frames[0];
    const uint8_t *data = frame_data(first);

    if (!port->l3.address_count || port->trust != TRUST_DSCP || !port->enabled ||
        arrival->tables->ports[arrival->port].storm_drop)
        return false;
#pragma GCC unroll 4
    for (unsigned i = 0; i < count; i++)
        __builtin_prefetch(express->sightings[i].data = frame_data(frames[i]), 1);
    if (LIKELY(is_plain_roce(data, first->data_len, first->pkt_len, 4)))
        return same_mac(data, &port->l3.mac) && open_as(express, arrival, frames, count, 4);
    return is_plain_roce(data, first->data_len, first->pkt_len, 6) &&
           same_mac(data, &port->l3.mac) && open_as(express, arrival, frames, count, 6);
}

/* False if the frame must take the long way after all. It is out of line to spare the registers. */
static __attribute__((noinline)) bool find_again(const struct worker *worker, struct sighting *each,
                                                 unsigned version)
{
    const uint8_t *ipv6 = version == 6 ? each->data + ETH_BYTES + IPV6_SOURCE : NULL;

    return (each->guess = qp_table_find(&worker->qps, each->key, ipv6, qp_hash(each->key)));
}

static ALWAYS_INLINE unsigned route_as(struct express *express, struct worker *worker,
                                       struct rte_mbuf *const *frames, unsigned first,
                                       unsigned version)
{
    const struct frame_meta meta = express->meta;
    const uint64_t cell_inverse = worker->tables->profile->cell_inverse;
    const uint32_t generation = worker->qp_generation;
    const tick_t now = worker->now;
    struct sighting *each = &express->sightings[first];
    uint32_t cells = 0, bytes = 0;
    uint16_t any_egress = 0, every_egress = UINT16_MAX;

    for (frames += first; each->guess; each++) {
        uint8_t *data = each->data, *ip = data + ETH_BYTES;
        const uint8_t *bth = ip + (version == 4 ? IPV4_BYTES : IPV6_BYTES) + UDP_BYTES;

        if (UNLIKELY(!qp_has_key(each->guess, each->key, version == 6 ? ip + IPV6_SOURCE : NULL)) &&
            !find_again(worker, each, version))
            break;

        struct rte_mbuf *frame = *frames++;
        struct qp *qp = each->guess;
        const struct hop *hop = qp->hop;
        uint32_t length = frame->pkt_len;
        if (UNLIKELY(qp->generation != generation || !hop || qp->review_in == 1 || hop->vlan ||
                     length - ETH_BYTES > hop->mtu || *route_ttl(ip, version) <= 1))
            break;
        if (UNLIKELY(bth_may_be_feedback(bth))) {
            if (bth[BTH_OPCODE] == OPCODE_MARKER)
                break;
            qp_track_feedback(worker, qp, bth);
        }

        uint16_t port = hop->port, own_cells = cells_by_inverse(cell_inverse, length);
        qp->review_in--;
        WRITE_ONCE(qp->last_seen, now);
        qp_track_count(qp, length);
        route_rewrite(data, ip, version, hop);
        frame_set_qp(frame, qp);
        memcpy(&meta_of(frame)->egress, &meta.egress,
               sizeof(meta) - offsetof(struct frame_meta, egress));
        meta_of(frame)->egress = port;
        meta_of(frame)->cells = own_cells;
        cells += own_cells;
        bytes += length;
        any_egress |= port;
        every_egress &= port;
    }
    express->cells += cells;
    express->bytes += bytes;
    express->scattered |= any_egress != every_egress;
    return (unsigned)(each - express->sightings);
}

static ALWAYS_INLINE unsigned route_any(struct express *express, struct worker *worker,
                                        struct rte_mbuf *const *frames, unsigned first)
{
    return express->meta.ip_version == 4 ? route_as(express, worker, frames, first, 4)
                                         : route_as(express, worker, frames, first, 6);
}

/* The same code once more, for CPUs that have these instructions. */
#define MODERN __attribute__((target("avx2,bmi,bmi2,movbe")))

static bool cpu_is_modern(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

static MODERN bool open_modern(struct express *express, const struct arrival *arrival,
                               struct rte_mbuf *const *frames, unsigned count)
{
    return open_any(express, arrival, frames, count);
}

static MODERN unsigned route_modern(struct express *express, struct worker *worker,
                                    struct rte_mbuf *const *frames, unsigned first)
{
    return route_any(express, worker, frames, first);
}

bool express_open(struct express *express, const struct arrival *arrival,
                  struct rte_mbuf *const *frames, unsigned count)
{
    return LIKELY(cpu_is_modern()) ? open_modern(express, arrival, frames, count)
                                   : open_any(express, arrival, frames, count);
}

unsigned express_route(struct express *express, struct worker *worker,
                       struct rte_mbuf *const *frames, unsigned first)
{
    return LIKELY(cpu_is_modern()) ? route_modern(express, worker, frames, first)
                                   : route_any(express, worker, frames, first);
}
