/*
 * The forwarding database (FDB), which maps a MAC and VLAN to a port. Every worker learns into it,
 * and control ages it. An entry is one word, written by compare-and-swap, and only when an address
 * is new, has moved, or is first seen in an ageing step: most frames only read.
 */
#pragma once

#include "lib/net/address.h"

#define FDB_BUCKETS 8192
#define FDB_BUCKET_SLOTS 8
#define FDB_SLOTS ((size_t)FDB_BUCKETS * FDB_BUCKET_SLOTS)
#define FDB_AGEING_STEPS 8 /* in one ageing time */

struct fdb {
    uint64_t *slots;
    uint64_t step;
};

struct fdb_entry {
    struct mac_address mac;
    unsigned vlan;
    unsigned port;
    unsigned idle_steps;
};

bool fdb_init(struct fdb *fdb, bool resident);
void fdb_release(struct fdb *fdb);

/* Returns the MAC's port, or -1 if it is unknown. */
int fdb_find(const struct fdb *fdb, const uint8_t *mac, unsigned vlan);

enum fdb_learning {
    FDB_LEARNT,
    FDB_MOVED, /* from another port */
    FDB_FULL,  /* frames to this address will be flooded */
};

enum fdb_learning fdb_learn(struct fdb *fdb, const uint8_t *mac, unsigned vlan, unsigned port);

/* For the workers that read the port, once they no longer learn on it. */
void fdb_forget_port(struct fdb *fdb, unsigned port);

/* The rest are for control. */
void fdb_age(struct fdb *fdb);
void fdb_clear(struct fdb *fdb);
bool fdb_read(const struct fdb *fdb, size_t slot, struct fdb_entry *entry);
