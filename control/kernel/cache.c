#include "control/kernel/cache.h"

#include <net/if.h>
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

static void remove_entry(struct kernel_cache *cache, enum kernel_cache_table table,
                         struct kernel_entry *entry)
{
    mark_changed(cache, table, entry);
    cache->lost_static |= entry->is_static || table == KERNEL_ADDRESSES;
    cache->static_route_count -= entry->is_static && table == KERNEL_ROUTES;
    cache->counts[table]--;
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
    if (!copy || !tsearch(memcpy(copy, entry, bytes), &cache->trees[table], compare_entries)) {
        free(copy);
        cache->needs_resync = true;
        return NULL;
    }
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
        remove_entry(cache, table, known);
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
 * A change to a link, an IPv4 address or a next hop can remove or restore IPv4 routes with no
 * notification.
 */
static bool has_silent_effects(enum kernel_cache_table table, const struct kernel_entry *received,
                               bool deleted)
{
    return table == KERNEL_LINKS || (table == KERNEL_NEXTHOPS && deleted) ||
           (table == KERNEL_ADDRESSES && received->prefix.address.version == 4);
}

void kernel_cache_update(struct kernel_cache *cache, const struct nlmsghdr *message, bool dumped,
                         tick_t now)
{
    union kernel_entry_buffer buffer;
    const struct kernel_entry *received = &buffer.entry;
    bool deleted;
    enum kernel_cache_table table = kernel_entry_parse(message, &buffer, &deleted);

    if (table == KERNEL_TABLES)
        return;

    struct kernel_entry *known =
        kernel_cache_find(cache, table, &received->prefix, received->number);
    bool same = known && same_content(table, known, received);
    cache->dump_interrupted[table] |= deleted || message->nlmsg_flags & NLM_F_DUMP_INTR;
    cache->needs_resync |=
        !dumped && (deleted || !same) && has_silent_effects(table, received, deleted);
    if (deleted || (table == KERNEL_NEIGHBORS && !received->state)) {
        if (known)
            handle_deletion(cache, table, known, received, now);
        return;
    }
    if (known && !same) {
        if (table == KERNEL_ROUTES && is_shadowed(cache, known, message, dumped))
            return;
        remove_entry(cache, table, known);
    }
    if (!same)
        known = insert_entry(cache, table, received);
    if (!known)
        return;
    known->state = received->state;
    known->grace_until = 0;
    known->seen_epoch = cache->epochs[table];
    if (dumped && known->dumped != known->seen_epoch) {
        known->dumped = known->seen_epoch;
        known->has_duplicates = false;
    }
}

void kernel_cache_overrun(struct kernel_cache *cache)
{
    cache->needs_resync = true;
    memset(cache->dump_interrupted, true, sizeof(cache->dump_interrupted));
}

struct cache_walk {
    void (*visit)(void *context, struct kernel_entry *entry);
    void *context;
};

static void visit_node(const void *node, VISIT when, void *argument)
{
    const struct cache_walk *walk = argument;

    if (when == postorder || when == leaf)
        walk->visit(walk->context, *(struct kernel_entry *const *)node);
}

void kernel_cache_walk(const struct kernel_cache *cache, enum kernel_cache_table table,
                       void (*visit)(void *context, struct kernel_entry *entry), void *context)
{
    twalk_r(cache->trees[table], visit_node, &(struct cache_walk){visit, context});
}

struct cache_purge {
    bool (*should_remove)(void *context, struct kernel_entry *entry);
    void *context;
    struct kernel_entry **removed;
    size_t count;
};

static void select_for_removal(void *argument, struct kernel_entry *entry)
{
    struct cache_purge *purge = argument;

    if (purge->should_remove(purge->context, entry))
        purge->removed[purge->count++] = entry;
}

void kernel_cache_purge(struct kernel_cache *cache, enum kernel_cache_table table,
                        bool (*should_remove)(void *context, struct kernel_entry *entry),
                        void *context)
{
    struct cache_purge purge = {should_remove, context,
                                calloc(cache->counts[table] + 1, sizeof(void *)), 0};

    if (!purge.removed) {
        cache->needs_resync = true;
        return;
    }
    kernel_cache_walk(cache, table, select_for_removal, &purge);
    for (size_t i = 0; i < purge.count; i++)
        remove_entry(cache, table, purge.removed[i]);
    free(purge.removed);
}

void kernel_cache_begin_dump(struct kernel_cache *cache, enum kernel_cache_table table)
{
    cache->epochs[table]++;
    cache->dump_interrupted[table] = false;
}

struct cache_sweep {
    enum kernel_cache_table table;
    uint32_t oldest_kept;
    tick_t now;
};

static bool was_missed(void *argument, struct kernel_entry *entry)
{
    const struct cache_sweep *sweep = argument;

    return entry->seen_epoch < sweep->oldest_kept && expires_now(sweep->table, entry, sweep->now);
}

/*
 * A deletion during a dump can make the dump skip entries. In that case, only the entries that two
 * dumps have missed are removed.
 */
void kernel_cache_end_dump(struct kernel_cache *cache, enum kernel_cache_table table, tick_t now)
{
    struct cache_sweep sweep = {table, cache->epochs[table] - cache->dump_interrupted[table], now};

    cache->needs_resync |= cache->dump_interrupted[table];
    kernel_cache_purge(cache, table, was_missed, &sweep);
}
