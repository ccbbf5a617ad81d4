#include "control/kernel/cache.h"

#include <net/if.h>

#include <linux/if.h>
#include <search.h>
#include <stdlib.h>

static int compare_entries(const void *a, const void *b)
{
    const struct kernel_entry *x = a, *y = b;
    int order = memcmp(&x->prefix, &y->prefix, sizeof(x->prefix));

    return order ? order : (x->number > y->number) - (x->number < y->number);
}

static int compare_addresses(const void *address, const void *entry)
{
    return memcmp(address, &((const struct kernel_entry *)entry)->prefix.address,
                  sizeof(struct ip_address));
}

struct kernel_entry *kernel_cache_find(const struct kernel_cache *cache,
                                       enum kernel_cache_table table,
                                       const struct ip_prefix *prefix, uint32_t number)
{
    struct kernel_entry key = {.number = number};

    if (prefix)
        key.prefix = *prefix;

    struct kernel_entry **found = tfind(&key, &cache->trees[table], compare_entries);

    return found ? *found : NULL;
}

/* A search that finds nothing, and notes the entries on either side of its key as it descends. */
struct gap_search {
    struct kernel_entry *key;
    struct kernel_entry **before, **from;
};

static int note_gap(const void *argument, const void *node)
{
    const struct gap_search *search = argument;
    bool is_after = compare_entries(search->key, node) > 0;

    *(is_after ? search->before : search->from) = (struct kernel_entry *)node;
    return is_after ? 1 : -1;
}

struct kernel_entry *kernel_cache_seek(const struct kernel_cache *cache,
                                       enum kernel_cache_table table,
                                       const struct kernel_cursor *cursor)
{
    struct kernel_entry key = {.prefix = cursor->prefix, .number = cursor->number};
    struct kernel_entry *before = NULL, *from = NULL;

    tfind(&(struct gap_search){&key, &before, &from}, &cache->trees[table], note_gap);
    return from;
}

bool kernel_cache_has_address(const struct kernel_cache *cache, const struct ip_address *address)
{
    return tfind(address, &cache->trees[KERNEL_ADDRESSES], compare_addresses);
}

bool kernel_cache_link_is_up(const struct kernel_cache *cache, uint32_t index)
{
    const struct kernel_entry *link = kernel_cache_find(cache, KERNEL_LINKS, NULL, index);

    return link && link->state & IFF_UP;
}

void kernel_cache_release(struct kernel_cache *cache)
{
    for (enum kernel_cache_table table = 0; table < KERNEL_TABLES; table++)
        tdestroy(cache->trees[table], free);
    *cache = (struct kernel_cache){0};
}

/* Static entries come from the configuration, so the switch has them already. */
static void mark_changed(struct kernel_cache *cache, enum kernel_cache_table table,
                         const struct kernel_entry *entry)
{
    cache->changed |= !entry->is_static;
    cache->neighbors_changed |= !entry->is_static && table == KERNEL_NEIGHBORS;
}

void kernel_cache_remove(struct kernel_cache *cache, enum kernel_cache_table table,
                         struct kernel_entry *entry)
{
    mark_changed(cache, table, entry);
    cache->lost_static |= entry->is_static || table == KERNEL_ADDRESSES;
    cache->static_route_count -= entry->is_static && table == KERNEL_ROUTES;
    cache->counts[table]--;
    if (entry->previous)
        entry->previous->next = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    tdelete(entry, &cache->trees[table], compare_entries);
    free(entry);
}

static struct kernel_entry *insert_entry(struct kernel_cache *cache, enum kernel_cache_table table,
                                         const struct kernel_entry *entry)
{
    size_t bytes = sizeof(*entry) + entry->path_count * sizeof(entry->paths[0]);
    bool route = table == KERNEL_ROUTES;

    if (route && !entry->is_static &&
        cache->counts[table] - cache->static_route_count >= MAX_ROUTES) {
        cache->full = true;
        return NULL;
    }

    struct kernel_entry *copy = malloc(bytes);
    if (copy) {
        memcpy(copy, entry, bytes);
        copy->previous = copy->next = NULL;
        tfind(&(struct gap_search){copy, &copy->previous, &copy->next}, &cache->trees[table],
              note_gap);
    }
    if (!copy || !tsearch(copy, &cache->trees[table], compare_entries)) {
        free(copy);
        cache->needs_resync = true;
        return NULL;
    }
    if (copy->previous)
        copy->previous->next = copy;
    if (copy->next)
        copy->next->previous = copy;
    mark_changed(cache, table, entry);
    cache->static_route_count += entry->is_static && route;
    cache->counts[table]++;
    return copy;
}

/* Whether the two would forward alike. */
static bool same_content(enum kernel_cache_table table, const struct kernel_entry *a,
                         const struct kernel_entry *b)
{
    return a->is_static == b->is_static && a->type == b->type && a->group == b->group &&
           a->nexthop == b->nexthop && (table != KERNEL_LINKS || a->state == b->state) &&
           a->mtu == b->mtu && a->lower == b->lower && a->is_enslaved == b->is_enslaved &&
           !memcmp(&a->mac, &b->mac, sizeof(a->mac)) && a->path_count == b->path_count &&
           !memcmp(a->paths, b->paths, a->path_count * sizeof(a->paths[0]));
}

/* False for a dynamic neighbour, which stays in use for NEIGHBOR_GRACE. */
static bool expires_now(enum kernel_cache_table table, struct kernel_entry *entry, tick_t now)
{
    if (table != KERNEL_NEIGHBORS || entry->is_static)
        return true;
    if (!entry->grace_until)
        entry->grace_until = now + NEIGHBOR_GRACE;
    return false;
}

static void handle_deletion(struct kernel_cache *cache, enum kernel_cache_table table,
                            struct kernel_entry *known, const struct kernel_entry *received,
                            tick_t now)
{
    /* It may be one path of several, or one of several routes with this key. */
    bool partial = table == KERNEL_ROUTES && !same_content(table, known, received);

    cache->needs_resync |= partial || known->has_duplicates;
    if (!partial && !known->has_duplicates && expires_now(table, known, now))
        kernel_cache_remove(cache, table, known);
}

/* Of several routes with one key, the kernel uses the first, and only a dump gives their order. */
static bool is_shadowed(struct kernel_cache *cache, struct kernel_entry *known,
                        const struct nlmsghdr *message, bool dumped)
{
    if (dumped ? known->dumped != cache->epochs[KERNEL_ROUTES]
               : message->nlmsg_flags & NLM_F_REPLACE && !known->has_duplicates)
        return false;
    known->has_duplicates = true;
    known->seen_epoch = cache->epochs[KERNEL_ROUTES];
    cache->needs_resync |= !dumped;
    return true;
}

/*
 * Linux queues a dump's datagram after it has released its locks. So a change to an entry can be
 * notified first, and the dump then gives the entry as it was before.
 */
static bool has_overtaken_dump(const struct kernel_cache *cache, enum kernel_cache_table table,
                               const struct kernel_entry *known)
{
    return known->seen_epoch == cache->epochs[table] && known->dumped != known->seen_epoch;
}

/*
 * A change to a link, an IPv4 address or a next hop can remove or restore IPv4 routes with no
 * notification.
 */
static bool has_silent_effects(enum kernel_cache_table table, const struct kernel_entry *received,
                               bool deleted)
{
    return table == KERNEL_LINKS || (table == KERNEL_NEXTHOPS && deleted) ||
           (table == KERNEL_ADDRESSES && received->prefix.address.version == 4);
}

/* Linux has just dropped them. When the carrier is back, another device may have their address. */
static void end_neighbors_grace(struct kernel_cache *cache, uint32_t link)
{
    struct kernel_entry *next =
        kernel_cache_seek(cache, KERNEL_NEIGHBORS, &(struct kernel_cursor){0});

    for (struct kernel_entry *entry; (entry = next);) {
        next = entry->next;
        if (entry->number == link && entry->grace_until)
            kernel_cache_remove(cache, KERNEL_NEIGHBORS, entry);
    }
}

/* Each dump finds an entry's duplicates anew. */
static void mark_dumped(struct kernel_entry *known)
{
    if (known->dumped != known->seen_epoch)
        known->has_duplicates = false;
    known->dumped = known->seen_epoch;
}

void kernel_cache_update(struct kernel_cache *cache, const struct nlmsghdr *message, bool dumped,
                         tick_t now)
{
    union kernel_entry_buffer buffer;
    const struct kernel_entry *received = &buffer.entry;
    bool deleted;
    enum kernel_cache_table table = kernel_entry_parse(message, &buffer, &deleted);

    if (received->unsupported && !deleted &&
        !cache->unsupported[received->unsupported].address.version)
        cache->unsupported[received->unsupported] = received->prefix;
    if (table == KERNEL_TABLES)
        return;

    struct kernel_entry *known =
        kernel_cache_find(cache, table, &received->prefix, received->number);
    bool same = known && same_content(table, known, received);
    bool lost = deleted || (table == KERNEL_NEIGHBORS && !received->state);
    cache->dump_interrupted[table] |=
        deleted || (lost && known && !dumped) || message->nlmsg_flags & NLM_F_DUMP_INTR;
    cache->needs_resync |=
        !dumped && (deleted || !same) && has_silent_effects(table, received, deleted);
    if (dumped && known && has_overtaken_dump(cache, table, known)) {
        /* The dump may also be the newer of the two, which only another can show. */
        cache->needs_resync |= !same;
        mark_dumped(known);
        return;
    }
    if (lost) {
        if (known)
            handle_deletion(cache, table, known, received, now);
        return;
    }
    if (table == KERNEL_LINKS && known && known->state & ~received->state & IFF_LOWER_UP)
        end_neighbors_grace(cache, known->number);
    if (known && !same) {
        if (table == KERNEL_ROUTES && is_shadowed(cache, known, message, dumped))
            return;
        kernel_cache_remove(cache, table, known);
    }
    if (!same)
        known = insert_entry(cache, table, received);
    if (!known)
        return;
    known->state = received->state;
    known->grace_until = 0;
    known->seen_epoch = cache->epochs[table];
    if (dumped)
        mark_dumped(known);
}

void kernel_cache_overrun(struct kernel_cache *cache)
{
    cache->needs_resync = true;
    memset(cache->dump_interrupted, true, sizeof(cache->dump_interrupted));
}

void kernel_cache_begin_dump(struct kernel_cache *cache, enum kernel_cache_table table)
{
    cache->epochs[table]++;
    cache->dump_interrupted[table] = false;
}

/*
 * A deletion during a dump can make the dump skip entries. In that case, only the entries that two
 * dumps have missed are removed.
 */
void kernel_cache_end_dump(struct kernel_cache *cache, enum kernel_cache_table table)
{
    cache->needs_resync |= cache->dump_interrupted[table];
    cache->sweep = (struct kernel_sweep){
        .is_running = true,
        .table = table,
        .oldest_kept = cache->epochs[table] - cache->dump_interrupted[table],
    };
}

bool kernel_cache_sweep(struct kernel_cache *cache, tick_t now)
{
    struct kernel_sweep *sweep = &cache->sweep;
    struct kernel_entry *entry =
        sweep->is_running ? kernel_cache_seek(cache, sweep->table, &sweep->at) : NULL;

    for (unsigned n = 0; entry && n < KERNEL_SLICE_ENTRIES; n++) {
        struct kernel_entry *next = entry->next;

        if (entry->seen_epoch < sweep->oldest_kept && expires_now(sweep->table, entry, now))
            kernel_cache_remove(cache, sweep->table, entry);
        entry = next;
    }
    sweep->at = kernel_cursor_at(entry);
    sweep->is_running = entry;
    return sweep->is_running;
}
