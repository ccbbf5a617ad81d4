#include "dataplane/io/eal/frame_stack.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <rte_mbuf.h>
#include <rte_spinlock.h>

struct frame_stack {
    rte_spinlock_t lock;
    unsigned count;
    void **objects;
};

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
    pool->pool_data = calloc(1, sizeof(struct frame_stack));
    if (pool->pool_data && frame_stack_resize(pool, pool->size))
        return 0;
    free(pool->pool_data);
    pool->pool_data = NULL;
    return -ENOMEM;
}

static void stack_free(struct rte_mempool *pool)
{
    struct frame_stack *stack = pool->pool_data;

    if (stack)
        free(stack->objects);
    free(stack);
}

static int stack_enqueue(struct rte_mempool *pool, void *const *objects, unsigned count)
{
    struct frame_stack *stack = pool->pool_data;

    rte_spinlock_lock(&stack->lock);
    memcpy(stack->objects + stack->count, objects, count * sizeof(*objects));
    __atomic_store_n(&stack->count, stack->count + count, __ATOMIC_RELAXED);
    rte_spinlock_unlock(&stack->lock);
    return 0;
}

/* The order is kept, since a thread's cache also hands out its last object first. */
static int stack_dequeue(struct rte_mempool *pool, void **objects, unsigned count)
{
    struct frame_stack *stack = pool->pool_data;

    rte_spinlock_lock(&stack->lock);

    bool has_enough = stack->count >= count;
    if (has_enough) {
        __atomic_store_n(&stack->count, stack->count - count, __ATOMIC_RELAXED);
        memcpy(objects, stack->objects + stack->count, count * sizeof(*objects));
    }
    rte_spinlock_unlock(&stack->lock);
    return has_enough ? 0 : -ENOBUFS;
}

static unsigned stack_count(const struct rte_mempool *pool)
{
    return __atomic_load_n(&((struct frame_stack *)pool->pool_data)->count, __ATOMIC_RELAXED);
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
