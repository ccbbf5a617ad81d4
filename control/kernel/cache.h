/*
 * A cache of the kernel's links, addresses, next hops, routes and neighbours, built from netlink
 * messages. The caller passes in the messages and the time, and the cache makes no system call.
 * `struct netlink` owns it. For the control thread.
 */
#pragma once

#include <linux/netlink.h>

#include "dataplane/tables.h"

/* Marks the routes and neighbours that we put into the kernel: 'R'. */
#define RTPROT_ROCESW 82

/* How long a neighbour that the kernel has dropped stays in use while it is resolved again. */
#define NEIGHBOR_GRACE (3 * TICKS_PER_S)

/* In the order in which they are dumped. */
enum kernel_cache_table {
    KERNEL_LINKS,
    KERNEL_ADDRESSES,
    KERNEL_NEXTHOPS,
    KERNEL_ROUTES,
    KERNEL_NEIGHBORS,
    KERNEL_TABLES,
};

/* It has no padding, so that it can be compared as bytes. */
struct kernel_path {
    struct ip_address gateway;
    uint8_t extra_weight;
    bool dead;
    bool encapsulated;
    uint32_t index; /* of its link; in a group, the next hop's id */
};

/* What the kernel may have, and the switch does not follow. */
enum kernel_feature {
    KERNEL_SUPPORTED,
    KERNEL_OTHER_TABLE,
    KERNEL_BY_SOURCE,
    KERNEL_BY_TOS,
    KERNEL_ENCAPSULATION,
    KERNEL_FEATURES,
};

enum link_stacking {
    STACKED_NOT,
    STACKED_MACVLAN,
    STACKED_OTHER, /* such as a VLAN device */
};

/* One entry of any table. Its key is `prefix` and `number`. */
struct kernel_entry {
    struct ip_prefix prefix; /* zero for a link or a next hop */
    uint32_t number;         /* a route's metric, a next hop's id, or else the link's index */
    uint32_t seen_epoch;     /* the table's epoch when the kernel last reported it */
    uint32_t dumped;         /* and when a dump last did */
    struct kernel_entry *previous, *next; /* in its table, by key */
    bool is_static;
    bool has_duplicates; /* the kernel has other routes with this key, behind this one */
    bool group;
    uint8_t type;        /* RTN_, of a route or a next hop */
    uint32_t state;      /* a link's IFF_ flags, or a neighbour's NUD_ */
    uint32_t nexthop;    /* the id of a route's, or 0 */
    tick_t grace_until;  /* not 0 for a neighbour that the kernel has lost */
    uint32_t mtu;        /* a link's, or the one by which a route forwards; or 0 */
    uint32_t lower;      /* the index of the link that a link is stacked on, or 0 */
    uint8_t stacking;    /* enum link_stacking */
    bool is_enslaved;    /* a link, to a bridge, a bond or a VRF */
    uint8_t unsupported; /* enum kernel_feature */
    struct mac_address mac;
    uint16_t path_count;
    struct kernel_path paths[];
};

/* A place in a table, which stays valid as the table changes. Zero is the start. */
struct kernel_cursor {
    struct ip_prefix prefix;
    uint32_t number;
};

/* The removal of the entries that a dump lacked. */
struct kernel_sweep {
    bool is_running;
    enum kernel_cache_table table;
    uint32_t oldest_kept; /* epoch */
    struct kernel_cursor at;
};

/* A zeroed cache is empty. The caller clears the flags. */
struct kernel_cache {
    void *trees[KERNEL_TABLES];
    size_t counts[KERNEL_TABLES];
    uint32_t epochs[KERNEL_TABLES];
    bool dump_interrupted[KERNEL_TABLES]; /* the current dump may skip entries, or give lost ones */
    bool changed;
    bool neighbors_changed;
    bool needs_resync; /* the kernel may have changed with no notification: dump it again */
    bool lost_static;  /* an entry that we may have installed was removed */
    bool full;         /* a route was ignored, past MAX_ROUTES of the kernel's */
    size_t static_route_count;
    struct ip_prefix unsupported[KERNEL_FEATURES]; /* the first route seen with each, or zero */
    struct kernel_sweep sweep;
};

void kernel_cache_release(struct kernel_cache *cache);

/* Takes a notification, or a message of a dump. Others are ignored. */
void kernel_cache_update(struct kernel_cache *cache, const struct nlmsghdr *message, bool dumped,
                         tick_t now);

/* Notifications were lost. */
void kernel_cache_overrun(struct kernel_cache *cache);

/* The most entries that one call looks at, to sweep or to export. About a millisecond of work. */
#define KERNEL_SLICE_ENTRIES 2000

/*
 * The end of a complete dump starts a sweep of the entries that it lacked. Until then they stay in
 * use. Call kernel_cache_sweep until it returns false, before the next dump.
 */
void kernel_cache_begin_dump(struct kernel_cache *cache, enum kernel_cache_table table);
void kernel_cache_end_dump(struct kernel_cache *cache, enum kernel_cache_table table);
bool kernel_cache_sweep(struct kernel_cache *cache, tick_t now);

/* `prefix` may be null, for zero. A neighbour's has length 0. */
struct kernel_entry *kernel_cache_find(const struct kernel_cache *cache,
                                       enum kernel_cache_table table,
                                       const struct ip_prefix *prefix, uint32_t number);
bool kernel_cache_has_address(const struct kernel_cache *cache, const struct ip_address *address);
bool kernel_cache_link_is_up(const struct kernel_cache *cache, uint32_t index);

/* The first entry at or after the cursor, or null. */
struct kernel_entry *kernel_cache_seek(const struct kernel_cache *cache,
                                       enum kernel_cache_table table,
                                       const struct kernel_cursor *cursor);

/* The place of an entry; or, for null, the start. */
static inline struct kernel_cursor kernel_cursor_at(const struct kernel_entry *entry)
{
    return entry ? (struct kernel_cursor){entry->prefix, entry->number} : (struct kernel_cursor){0};
}

/* Frees the entry. */
void kernel_cache_remove(struct kernel_cache *cache, enum kernel_cache_table table,
                         struct kernel_entry *entry);

/* An entry with room for its paths. */
union kernel_entry_buffer {
    struct kernel_entry entry;
    char bytes[sizeof(struct kernel_entry) + MAX_NEXT_HOPS * sizeof(struct kernel_path)];
};

/* Reads a message, and returns its table; or KERNEL_TABLES if it is of no use to us. */
enum kernel_cache_table kernel_entry_parse(const struct nlmsghdr *message,
                                           union kernel_entry_buffer *buffer, bool *deleted);

struct cache_export;

/*
 * Starts to gather the routes and neighbours for the switch's FIB. Null if memory ran out.
 * `indexes` has, for each interface, its tap's link, or 0. Until the export ends, the cache may
 * take no message, so that it gives a state that the kernel has had.
 */
struct cache_export *kernel_export_begin(const struct kernel_cache *cache,
                                         const uint32_t indexes[INTERFACES]);

/* Does a slice, and returns whether there is more. `tables` says which interfaces are up. */
bool kernel_export_continue(struct cache_export *export, const struct tables *tables);

/* Frees the export. Returns what it has gathered, or null if it is unfinished or memory ran out. */
struct kernel_routes *kernel_export_end(struct cache_export *export);
