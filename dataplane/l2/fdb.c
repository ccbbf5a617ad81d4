#include "dataplane/l2/fdb.h"

#include "dataplane/counters.h"
#include "dataplane/pages.h"
#include "lib/random.h"

/*
 * An entry holds the MAC in 48 bits, port + 1 in 9, and the ageing step when last seen in 7. 0 is
 * empty. The VLAN is not stored: it is added to the MAC's hash, so it can be recovered from the
 * bucket's index.
 */
#define MAC_SHIFT 16
#define PORT_SHIFT 7
#define PORT_MASK 0x1ff
#define STEP_MASK 0x7f

_Static_assert(FDB_BUCKETS >= VLAN_IDS, "each VLAN of one MAC needs a bucket of its own");

static uint64_t mac_number(const uint8_t *mac)
{
    return (uint64_t)load_be16(mac) << 32 | load_be32(mac + 2);
}

static uint64_t *bucket_of(const struct fdb *fdb, uint64_t number, unsigned vlan)
{
    return fdb->slots + (mix64(number) + vlan) % FDB_BUCKETS * FDB_BUCKET_SLOTS;
}

static unsigned port_of(uint64_t entry)
{
    return (unsigned)(entry >> PORT_SHIFT & PORT_MASK) - 1;
}

static unsigned idle_steps(const struct fdb *fdb, uint64_t entry)
{
    return (fdb->step - entry) & STEP_MASK;
}

static bool replace(uint64_t *slot, uint64_t was, uint64_t entry) /* NOLINT: the swap writes */
{
    return __atomic_compare_exchange_n(slot, &was, entry, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}

bool fdb_init(struct fdb *fdb, bool resident)
{
    fdb->slots = pages_map(FDB_SLOTS * sizeof(*fdb->slots), resident);
    return fdb->slots;
}

void fdb_release(struct fdb *fdb)
{
    pages_unmap(fdb->slots, FDB_SLOTS * sizeof(*fdb->slots));
}

int fdb_find(const struct fdb *fdb, const uint8_t *mac, unsigned vlan)
{
    uint64_t number = mac_number(mac);
    const uint64_t *bucket = bucket_of(fdb, number, vlan);

    for (unsigned i = 0; i < FDB_BUCKET_SLOTS; i++) {
        uint64_t entry = READ_ONCE(bucket[i]);

        if (entry >> MAC_SHIFT == number && entry)
            return (int)port_of(entry);
    }
    return -1;
}

enum fdb_learning fdb_learn(struct fdb *fdb, const uint8_t *mac, unsigned vlan, unsigned port)
{
    uint64_t number = mac_number(mac);
    uint64_t *bucket = bucket_of(fdb, number, vlan);
    uint64_t fresh = number << MAC_SHIFT | (uint64_t)(port + 1) << PORT_SHIFT |
                     (READ_ONCE(fdb->step) & STEP_MASK);

    /* A swap fails only if another thread has just written the slot, so few tries are needed. */
    for (unsigned tries = 0; tries < FDB_BUCKET_SLOTS; tries++) {
        uint64_t *slot = NULL;
        uint64_t was = 0;

        for (unsigned i = 0; i < FDB_BUCKET_SLOTS && !was; i++) {
            uint64_t entry = READ_ONCE(bucket[i]);

            if (entry && entry >> MAC_SHIFT == number) {
                slot = &bucket[i];
                was = entry;
            } else if (!entry && !slot) {
                slot = &bucket[i];
            }
        }
        if (!slot)
            return FDB_FULL;
        if (was == fresh)
            return FDB_LEARNT;
        if (replace(slot, was, fresh))
            return was && port_of(was) != port ? FDB_MOVED : FDB_LEARNT;
    }
    return FDB_FULL;
}

void fdb_age(struct fdb *fdb)
{
    STAT_ADD(fdb->step, 1);
    for (size_t slot = 0; slot < FDB_SLOTS; slot++) {
        uint64_t entry = READ_ONCE(fdb->slots[slot]);

        if (entry && idle_steps(fdb, entry) > FDB_AGEING_STEPS)
            /* Fails if a worker has just refreshed the entry. */
            replace(&fdb->slots[slot], entry, 0);
    }
}

void fdb_clear(struct fdb *fdb)
{
    for (size_t slot = 0; slot < FDB_SLOTS; slot++)
        if (READ_ONCE(fdb->slots[slot]))
            WRITE_ONCE(fdb->slots[slot], 0);
}

void fdb_forget_port(struct fdb *fdb, unsigned port)
{
    for (size_t slot = 0; slot < FDB_SLOTS; slot++) {
        uint64_t entry = READ_ONCE(fdb->slots[slot]);

        if (entry && port_of(entry) == port)
            replace(&fdb->slots[slot], entry, 0);
    }
}

bool fdb_read(const struct fdb *fdb, size_t slot, struct fdb_entry *entry)
{
    uint64_t word = READ_ONCE(fdb->slots[slot]);
    uint64_t number = word >> MAC_SHIFT;

    if (!word)
        return false;
    store_be16(entry->mac.bytes, (uint16_t)(number >> 32));
    store_be32(entry->mac.bytes + 2, (uint32_t)number);
    entry->vlan = (unsigned)((slot / FDB_BUCKET_SLOTS - mix64(number)) % FDB_BUCKETS);
    entry->port = port_of(word);
    entry->idle_steps = idle_steps(fdb, word);
    return true;
}
