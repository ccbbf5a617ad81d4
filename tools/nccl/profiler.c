/*
 * The calls that NCCL makes. Each only writes to the ring of events, and none fails.
 *
 * Contexts and handles are numbers and not pointers. Under PXN, NCCL passes them to the process
 * whose NIC sends, and they must mean the same there.
 */
#include "lib/random.h"
#include "tools/nccl/abi.h"
#include "tools/nccl/forecaster.h"

#define NAME "rocesw"
#define NO_EVENT (UINT64_C(1) << 63) /* a handle that is not null, and is no ticket */
#define IS_STEP (UINT64_C(1) << 62)  /* beside its operation's ticket */
#define EVENTS_V1                                                                                  \
    (NCCL_EVENT_GROUP | NCCL_EVENT_COLLECTIVE | NCCL_EVENT_POINT_TO_POINT | NCCL_EVENT_PROXY_OP)

static struct forecaster forecaster = {.lock = PTHREAD_MUTEX_INITIALIZER};
static _Atomic uint64_t tasks;

static void *as_handle(uint64_t number)
{
    return (void *)number; /* NOLINT(performance-no-int-to-ptr): it is never followed */
}

static uint64_t communicator_id(uint64_t hash)
{
    return (mix64(hash) | NO_EVENT) & ~NUMBER_MASK;
}

static uint64_t id_in(uint64_t communicator, uint64_t number)
{
    return (communicator & ~NUMBER_MASK) | (number & NUMBER_MASK);
}

static int init(void **context, int *wanted_events, int events, uint64_t hash)
{
    *context = as_handle(communicator_id(hash));
    *wanted_events = forecaster_open(&forecaster) ? events : 0;
    return NCCL_SUCCESS;
}

static int init_v1(void **context, int *wanted_events)
{
    return init(context, wanted_events, EVENTS_V1, 0);
}

static int init_v4(void **context, int *wanted_events, const char *name, uint64_t communicator,
                   int servers, int ranks, int rank, void *logger)
{
    (void)name, (void)servers, (void)ranks, (void)rank, (void)logger;
    return init(context, wanted_events, EVENTS_V1 | NCCL_EVENT_PROXY_STEP, communicator);
}

static int init_v5(void **context, uint64_t communicator, int *wanted_events, const char *name,
                   int servers, int ranks, int rank, void *logger)
{
    return init_v4(context, wanted_events, name, communicator, servers, ranks, rank, logger);
}

static int finalize(void *context)
{
    (void)context;
    forecaster_close(&forecaster);
    return NCCL_SUCCESS;
}

static uint64_t start_task(uint64_t communicator, int rank)
{
    const uint64_t id = id_in(communicator, (uint64_t)rank);
    _Atomic uint64_t *told = &forecaster.told_ranks[mix64(id) % TOLD_RANKS];

    if (RELAXED_LOAD(*told) != id) {
        RELAXED_STORE(*told, id);
        events_add(&forecaster.events, 0, id, 0);
    }
    return id_in(communicator, tasks++);
}

static int start(void **handle, uint64_t type, uint64_t communicator, void *parent, int rank,
                 const struct nccl_proxy_op *op)
{
    const uint64_t task = (uintptr_t)parent;

    if (type == NCCL_EVENT_PROXY_STEP)
        *handle = parent ? as_handle(task | IS_STEP) : NULL;
    else if (type == NCCL_EVENT_COLLECTIVE || type == NCCL_EVENT_POINT_TO_POINT)
        *handle = as_handle(start_task(communicator, rank));
    else if (type != NCCL_EVENT_PROXY_OP)
        *handle = as_handle(NO_EVENT); /* NCCL 2.23 reports nothing in a group with no handle */
    else if (op->is_send && task & NO_EVENT)
        *handle = as_handle(events_add(&forecaster.events, task, id_in(task, (uint64_t)rank),
                                       id_in(task, (uint64_t)op->peer)));
    else
        *handle = NULL;
    return NCCL_SUCCESS;
}

static int start_v1(void *context, void **handle, void *argument)
{
    const struct nccl_event_v1 *event = argument;

    (void)context;
    return start(handle, event->type, communicator_id(event->task.communicator), event->parent,
                 event->rank, &event->op);
}

static int start_v4(void *context, void **handle, void *argument)
{
    const struct nccl_event_v1 *event = argument;

    return start(handle, event->type, (uintptr_t)context, event->parent, event->rank, &event->op);
}

static int start_v5(void *context, void **handle, void *argument)
{
    const struct nccl_event_v5 *event = argument;

    return start(handle, event->type, (uintptr_t)context, event->parent, event->rank, &event->op);
}

static int stop(void *handle)
{
    struct event *op = events_find(&forecaster.events, (uintptr_t)handle);

    if (op)
        atomic_store_explicit(&op->ended_ns, monotonic_ns(), memory_order_release);
    return NCCL_SUCCESS;
}

static void note_sending(struct event *op, uint64_t bytes_in_all)
{
    if (!RELAXED_LOAD(op->began_ns))
        RELAXED_STORE(op->began_ns, monotonic_ns());
    RELAXED_STORE(op->bytes, bytes_in_all);
}

static int record_v1(void *handle, int state, struct nccl_state_arguments *arguments)
{
    struct event *op = events_find(&forecaster.events, (uintptr_t)handle);

    if (!op || !arguments)
        return NCCL_SUCCESS;
    if (state == NCCL_OP_POSTED && !RELAXED_LOAD(op->began_ns))
        RELAXED_STORE(op->earlier_bytes, arguments->bytes);
    if (state == NCCL_OP_TRANSMITTED || state == NCCL_OP_DONE)
        note_sending(op, arguments->bytes - RELAXED_LOAD(op->earlier_bytes));
    return NCCL_SUCCESS;
}

static int record_v4(void *handle, int state, struct nccl_state_arguments *arguments)
{
    struct event *op = state == NCCL_STEP_SENDING
                           ? events_find(&forecaster.events, (uintptr_t)handle ^ IS_STEP)
                           : NULL;

    if (op && arguments)
        note_sending(op, RELAXED_LOAD(op->bytes) + arguments->bytes);
    return NCCL_SUCCESS;
}

const struct nccl_profiler_v1 ncclProfiler_v1 = {
    NAME, init_v1, {start_v1, stop, record_v1, finalize}};
const struct nccl_profiler_v1 ncclProfiler_v2 = {
    NAME, init_v1, {start_v1, stop, record_v1, finalize}};
const struct nccl_profiler_v1 ncclProfiler_v3 = {
    NAME, init_v1, {start_v1, stop, record_v1, finalize}};
const struct nccl_profiler_v4 ncclProfiler_v4 = {
    NAME, init_v4, {start_v4, stop, record_v4, finalize}};
const struct nccl_profiler_v5 ncclProfiler_v5 = {
    NAME, init_v5, {start_v5, stop, record_v4, finalize}};
