#include "dataplane/qp/qp_table.h"

#include "dataplane/pages.h"

_Static_assert(sizeof(struct qp) == 3 * (size_t)CACHE_LINE, "a QP is three cache lines");

static size_t index_bytes(const struct qp_table *qps)
{
    return ((size_t)qps->index_mask + 1) * sizeof(*qps->index);
}

static size_t entry_bytes(const struct qp_table *qps)
{
    return ((size_t)qps->capacity + 1) * sizeof(*qps->entries);
}

bool qp_table_init(struct qp_table *qps, uint32_t capacity, bool resident)
{
    uint32_t slots = 2;

    while (slots < 2 * capacity) /* at most half full, so probes stay short and always end */
        slots *= 2;
    *qps = (struct qp_table){.capacity = capacity, .index_mask = slots - 1};
    qps->index = pages_map(index_bytes(qps), resident);

    struct qp *entries = pages_map(entry_bytes(qps), resident);
    qps->entries = entries ? entries + 1 : NULL;
    return qps->index && qps->entries;
}

void qp_table_release(struct qp_table *qps)
{
    pages_unmap(qps->index, index_bytes(qps));
    if (qps->entries)
        pages_unmap(qps->entries - 1, entry_bytes(qps));
}

struct qp *qp_table_add(struct qp_table *qps, struct qp_key key, const uint8_t *ipv6, uint32_t hash)
{
    uint32_t slot = qps->first_free;

    if (slot) {
        qps->first_free = qps->entries[slot - 1].next_free;
    } else if (qps->touched < qps->capacity) {
        STAT_ADD(qps->touched, 1);
        slot = qps->touched;
    } else {
        DEBUG_ASSERT(qps->live == qps->capacity);
        return NULL;
    }

    struct qp *qp = &qps->entries[slot - 1];
    assert(key.rest && !qp->key.rest && qps->live < qps->touched);
    DEBUG_ASSERT(!qp_table_find(qps, key, ipv6, hash));
    qp->hash = hash;
    qp->generation = 0; /* older than any tables, so its first frame sets up the rest */
    qp->expiring = false;
    qp->placing = false;
    qp->path.marker = qp->path.failures = 0;
    qp->path.flow_saved = qp->path.was_booked = false;
    WRITE_ONCE(qp->path.moves, 0);
    WRITE_ONCE(qp->path.reason, PATH_NO_CHOICE);
    WRITE_ONCE(qp->clears, 0);
    WRITE_ONCE(qp->hop_id, 0);
    WRITE_ONCE(qp->egress, QP_NO_EGRESS);
    for (size_t i = 0; ipv6 && i < IPV6_PAIR_WORDS; i++)
        WRITE_ONCE(qp->ipv6[i], load64(ipv6 + i * sizeof(uint64_t)));
    WRITE_ONCE(qp->key.addresses, key.addresses);
    __atomic_store_n(&qp->key.rest, key.rest, __ATOMIC_RELEASE);

    while (qps->index[hash & qps->index_mask])
        hash++;
    qps->index[hash & qps->index_mask] = (qp->hash & ~QP_SLOT_MASK) | slot;
    STAT_ADD(qps->live, 1);
    return qp;
}

void qp_table_remove(struct qp_table *qps, struct qp *qp)
{
    uint32_t mask = qps->index_mask;
    uint32_t slot = (uint32_t)(qp - qps->entries) + 1;
    uint32_t hole = qp->hash & mask;

    assert(slot <= qps->touched && qp->key.rest && qps->live);
    assert(!qp->path.fence); /* that points to the entry */
    while ((qps->index[hole] & QP_SLOT_MASK) != slot)
        hole = (hole + 1) & mask;

    /* Entries that probed past the hole move back into it, so that no tombstone is left. */
    for (uint32_t at = (hole + 1) & mask; qps->index[at]; at = (at + 1) & mask) {
        uint32_t home = qps->entries[(qps->index[at] & QP_SLOT_MASK) - 1].hash;

        if (((at - home) & mask) >= ((at - hole) & mask)) {
            qps->index[hole] = qps->index[at];
            hole = at;
        }
    }
    qps->index[hole] = 0;

    WRITE_ONCE(qp->key.rest, 0);
    qp->next_free = qps->first_free;
    qps->first_free = slot;
    WRITE_ONCE(qps->live, qps->live - 1);
}

void qp_read_key(const struct qp *qp, uint64_t rest, struct qp_view *view)
{
    uint8_t version = rest >> QP_KEY_VERSION_SHIFT & 0xf;
    uint64_t pair[IPV6_PAIR_WORDS] = {READ_ONCE(qp->key.addresses)};
    size_t address_bytes = version == 6 ? 16 : 4;

    *view = (struct qp_view){
        .source.version = version,
        .destination.version = version,
        .number = rest & BTH_24_BITS,
        .priority = (uint32_t)(rest >> QP_KEY_PRIORITY_SHIFT) % PRIORITIES,
        .vlan = (uint16_t)(rest >> QP_KEY_VLAN_SHIFT),
    };
    for (size_t i = 0; version == 6 && i < IPV6_PAIR_WORDS; i++)
        pair[i] = READ_ONCE(qp->ipv6[i]);
    memcpy(view->source.bytes, pair, address_bytes);
    memcpy(view->destination.bytes, (uint8_t *)pair + address_bytes, address_bytes);
}

bool qp_table_read(const struct qp_table *qps, uint32_t n, uint32_t clears, struct qp_view *view)
{
    const struct qp *qp = &qps->entries[n];
    uint64_t rest = __atomic_load_n(&qp->key.rest, __ATOMIC_ACQUIRE);

    if (!rest)
        return false;
    qp_read_key(qp, rest, view);
    view->moves = __atomic_load_n(&qp->path.moves, __ATOMIC_ACQUIRE);
    view->left_hop_id = READ_ONCE(qp->left_hop_id);
    view->left_egress = READ_ONCE(qp->path.left_egress);
    view->ingress = READ_ONCE(qp->path.ingress);
    view->egress = READ_ONCE(qp->egress);
    view->hop_id = READ_ONCE(qp->hop_id);
    view->last_seen = READ_ONCE(qp->last_seen);
    view->reason = READ_ONCE(qp->path.reason);
    view->moving = READ_ONCE(qp->path.fence);
    if (READ_ONCE(qp->clears) == clears) {
        view->frames = READ_ONCE(qp->frames);
        view->bytes = READ_ONCE(qp->bytes);
        view->marks = READ_ONCE(qp->marks);
        view->cnps = READ_ONCE(qp->cnps);
        view->naks = READ_ONCE(qp->naks);
    }
    return READ_ONCE(qp->key.rest) == rest; /* false if the entry was reused during the read */
}
