#include "dataplane/io/eal/frame_stack.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <rte_mbuf.h>
#include <rte_spinlock.h>

#include "dataplane/counters.h"
#include "dataplane/frame.h"

#define KEPT_FRAMES 256 /* that move between a worker's cache and the stack at once */
#define RETURN_FRAMES 64
#define RETURNED_FRAMES 1024

struct worker_cache {
    /* Only its worker writes these. */
    _Alignas(CACHE_LINE) unsigned count;
    void *objects[2 * KEPT_FRAMES];
    struct returning {
        unsigned count;
        void *objects[RETURN_FRAMES];
    } *returning; /* to each other worker */
    /* What the others have returned. */
    _Alignas(CACHE_LINE) rte_spinlock_t lock;
    unsigned returned_count;
    void *returned[RETURNED_FRAMES];
};

struct frame_stack {
    unsigned workers; /* that have a cache here */
    struct worker_cache *caches;
    void **objects;
    _Alignas(CACHE_LINE) rte_spinlock_t lock;
    unsigned count;
};

static _Thread_local unsigned this_worker = UINT_MAX;

void frame_stack_set_worker(unsigned index)
{
    this_worker = index;
}

unsigned frame_stack_cached_frames(unsigned workers)
{
    return workers * (2 * KEPT_FRAMES + RETURNED_FRAMES + workers * RETURN_FRAMES);
}

bool frame_stack_add_caches(struct rte_mempool *pool, unsigned workers)
{
    struct frame_stack *stack = pool->pool_data;

    stack->caches = aligned_alloc(CACHE_LINE, workers * sizeof(*stack->caches));
    if (!stack->caches)
        return false;
    memset(stack->caches, 0, workers * sizeof(*stack->caches));
    for (; stack->workers < workers; stack->workers++)
        if (!(stack->caches[stack->workers].returning = calloc(workers, sizeof(struct returning))))
            return false;
    return true;
}

bool frame_stack_resize(struct rte_mempool *pool, unsigned size)
{
    struct frame_stack *stack = pool->pool_data;
    void **larger = malloc(size * sizeof(*larger)), **old = stack->objects;

    if (!larger)
        return false;
    explicit_bzero(larger, size * sizeof(*larger)); /* so that no page faults under the lock */
    rte_spinlock_lock(&stack->lock);
    if (old)
        memcpy(larger, old, stack->count * sizeof(*old));
    stack->objects = larger;
    rte_spinlock_unlock(&stack->lock);
    free(old);
    return true;
}

static int stack_alloc(struct rte_mempool *pool)
{
    pool->pool_data = aligned_alloc(CACHE_LINE, sizeof(struct frame_stack));
    if (pool->pool_data)
        memset(pool->pool_data, 0, sizeof(struct frame_stack));
    if (pool->pool_data && frame_stack_resize(pool, pool->size))
        return 0;
    free(pool->pool_data);
    pool->pool_data = NULL;
    return -ENOMEM;
}

static void stack_free(struct rte_mempool *pool)
{
    struct frame_stack *stack = pool->pool_data;

    if (!stack)
        return;
    for (unsigned worker = 0; worker < stack->workers; worker++)
        free(stack->caches[worker].returning);
    free(stack->caches);
    free(stack->objects);
    free(stack);
}

static void push(struct frame_stack *stack, void *const *objects, unsigned count)
{
    rte_spinlock_lock(&stack->lock);
    memcpy(stack->objects + stack->count, objects, count * sizeof(*objects));
    WRITE_ONCE(stack->count, stack->count + count);
    rte_spinlock_unlock(&stack->lock);
}

/*
 * Takes from `least` to `most`, or none, and returns how many. The order is kept, since a cache
 * also hands out its last object first.
 */
static unsigned pop(struct frame_stack *stack, void **objects, unsigned least, unsigned most)
{
    rte_spinlock_lock(&stack->lock);

    unsigned count = stack->count < least ? 0 : (unsigned)min_u64(stack->count, most);
    WRITE_ONCE(stack->count, stack->count - count);
    memcpy(objects, stack->objects + stack->count, count * sizeof(*objects));
    rte_spinlock_unlock(&stack->lock);
    return count;
}

static NOINLINE void give_back(struct frame_stack *stack, struct worker_cache *to,
                               struct returning *returning)
{
    rte_spinlock_lock(&to->lock);

    bool has_room = to->returned_count + RETURN_FRAMES <= RETURNED_FRAMES;
    if (has_room) {
        memcpy(to->returned + to->returned_count, returning->objects, sizeof(returning->objects));
        WRITE_ONCE(to->returned_count, to->returned_count + RETURN_FRAMES);
    }
    rte_spinlock_unlock(&to->lock);
    if (!has_room)
        push(stack, returning->objects, RETURN_FRAMES);
    WRITE_ONCE(returning->count, 0);
}

/* The half that has waited longest goes to the stack. */
static NOINLINE void flush(struct frame_stack *stack, struct worker_cache *cache)
{
    push(stack, cache->objects, KEPT_FRAMES);
    memcpy(cache->objects, cache->objects + KEPT_FRAMES, KEPT_FRAMES * sizeof(*cache->objects));
    WRITE_ONCE(cache->count, KEPT_FRAMES);
}

static int stack_enqueue(struct rte_mempool *pool, void *const *objects, unsigned count)
{
    struct frame_stack *stack = pool->pool_data;
    const unsigned own = this_worker;

    if (own >= stack->workers) {
        push(stack, objects, count);
        return 0;
    }

    struct worker_cache *cache = &stack->caches[own];
    for (unsigned i = 0; i < count; i++) {
        const unsigned reader = meta_of(objects[i])->reader; /* any, if it was never received */

        if (reader == own || reader >= stack->workers) {
            cache->objects[cache->count] = objects[i];
            STAT_ADD(cache->count, 1);
            if (UNLIKELY(cache->count == 2 * KEPT_FRAMES))
                flush(stack, cache);
            continue;
        }

        struct returning *returning = &cache->returning[reader];
        returning->objects[returning->count] = objects[i];
        STAT_ADD(returning->count, 1);
        if (UNLIKELY(returning->count == RETURN_FRAMES))
            give_back(stack, &stack->caches[reader], returning);
    }
    return 0;
}

/* For a cache that has fewer than `needed`, which is at most KEPT_FRAMES. */
static NOINLINE void refill(struct frame_stack *stack, struct worker_cache *cache, unsigned needed)
{
    void **end = cache->objects + cache->count;

    rte_spinlock_lock(&cache->lock);

    unsigned taken = (unsigned)min_u64(cache->returned_count, KEPT_FRAMES - 1);
    WRITE_ONCE(cache->returned_count, cache->returned_count - taken);
    memcpy(end, cache->returned + cache->returned_count, taken * sizeof(*end));
    rte_spinlock_unlock(&cache->lock);
    for (unsigned i = taken; i-- > sub_floor(taken, RETURN_FRAMES);)
        frame_claim(end[i]);
    if (cache->count + taken < needed)
        taken += pop(stack, end + taken, 1, KEPT_FRAMES - cache->count - taken);
    WRITE_ONCE(cache->count, cache->count + taken);
}

static int stack_dequeue(struct rte_mempool *pool, void **objects, unsigned count)
{
    struct frame_stack *stack = pool->pool_data;

    if (this_worker >= stack->workers || count > KEPT_FRAMES)
        return pop(stack, objects, count, count) == count ? 0 : -ENOBUFS;

    struct worker_cache *cache = &stack->caches[this_worker];
    if (UNLIKELY(cache->count < count))
        refill(stack, cache, count);
    if (UNLIKELY(cache->count < count))
        return -ENOBUFS;
    WRITE_ONCE(cache->count, cache->count - count);
    memcpy(objects, cache->objects + cache->count, count * sizeof(*objects));
    return 0;
}

static unsigned stack_count(const struct rte_mempool *pool)
{
    const struct frame_stack *stack = pool->pool_data;
    unsigned count = READ_ONCE(stack->count);

    for (unsigned worker = 0; worker < stack->workers; worker++) {
        const struct worker_cache *cache = &stack->caches[worker];

        count += READ_ONCE(cache->count) + READ_ONCE(cache->returned_count);
        for (unsigned to = 0; to < stack->workers; to++)
            count += READ_ONCE(cache->returning[to].count);
    }
    return count;
}

struct population {
    rte_mempool_populate_obj_cb_t *add;
    void *argument;
};

static void add_mbuf(struct rte_mempool *pool, void *context, void *object, rte_iova_t iova)
{
    const struct population *population = context;

    population->add(pool, population->argument, object, iova);
    rte_pktmbuf_init(pool, NULL, object, 0);
}

/* A poller may take an object as soon as it has been added. */
static int stack_populate(struct rte_mempool *pool, unsigned most, void *start, rte_iova_t iova,
                          size_t bytes, rte_mempool_populate_obj_cb_t *add, void *argument)
{
    return rte_mempool_op_populate_default(pool, most, start, iova, bytes, add_mbuf,
                                           &(struct population){add, argument});
}

static const struct rte_mempool_ops frame_stack_ops = {
    .name = FRAME_STACK_OPS,
    .alloc = stack_alloc,
    .free = stack_free,
    .enqueue = stack_enqueue,
    .dequeue = stack_dequeue,
    .get_count = stack_count,
    .populate = stack_populate,
};
RTE_MEMPOOL_REGISTER_OPS(frame_stack_ops)
