/*
 * Loads the plug-in as NCCL does, and replays a training job's events in real time, with a process
 * for each GPU. It prints each transfer as a line of JSON. Server S finds its NICs under
 * $SYSFS_PATH/S, and cuda.h says where its GPUs are.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util.h"
#include "tools/nccl/abi.h"
#include "tools/nccl/events.h"
#include "tools/nccl/replay/cuda.h"

#define GPUS 8
#define MAX_SERVERS 16
#define CHANNELS_A_NIC 2
#define COMMUNICATOR 0x5eed
#define SLICE_BYTES (1 << 20)
#define MS UINT64_C(1000000)
#define STEP_NS (400 * MS)
#define COLLECTIVE_NS (10 * MS)
#define QUEUED_NS (20 * MS) /* by which the CPU runs ahead of the GPU */
#define BENCHMARK_ROUNDS 500000

static const char usage[] = "usage: rocesw-nccl-replay PLUG-IN VERSION SERVERS STEPS\n"
                            "       rocesw-nccl-replay PLUG-IN VERSION    times the calls\n";

/* An all-reduce. Under PXN, the GPU before the NIC's own is the one that sends. */
static const struct collective {
    uint64_t start_ns, bytes;
    bool is_tree, uses_pxn;
} collectives[] = {
    {200 * MS, 50000000, false, false},
    {240 * MS, 50000000, false, false},
    {280 * MS, 12000000, true, false},
    {330 * MS, 80000000, false, true},
};

struct rank {
    int version, servers, server, gpu;
    void *context;
    int wanted_events;
    const struct nccl_profiler_calls *calls;
    uint64_t call_count, sent_bytes;
};

static struct rank load(const char *path, struct rank rank)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const int ranks = rank.servers * GPUS, own = rank.server * GPUS + rank.gpu;
    char name[32];

    snprintf(name, sizeof(name), "ncclProfiler_v%d", rank.version);

    const void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol) {
        fprintf(stderr, "rocesw-nccl-replay: %s\n", dlerror());
        exit(EXIT_FAILURE);
    }

    const struct nccl_profiler_v1 *v1 = symbol;
    const struct nccl_profiler_v4 *v4 = symbol;
    const struct nccl_profiler_v5 *v5 = symbol;
    if (rank.version < 4    ? v1->init(&rank.context, &rank.wanted_events)
        : rank.version == 4 ? v4->init(&rank.context, &rank.wanted_events, NULL, COMMUNICATOR,
                                       rank.servers, ranks, own, NULL)
                            : v5->init(&rank.context, COMMUNICATOR, &rank.wanted_events, NULL,
                                       rank.servers, ranks, own, NULL))
        exit(EXIT_FAILURE);
    rank.calls = &v1->calls;
    return rank;
}

static void *start(struct rank *rank, unsigned type, void *parent, int gpu, struct nccl_proxy_op op)
{
    struct nccl_event_v1 v1 = {(uint8_t)type, parent, rank->server * GPUS + gpu, .op = op};
    struct nccl_event_v5 v5 = {type, parent, v1.rank, .op = op};
    void *handle = NULL;

    if (!(rank->wanted_events & (int)type))
        return NULL;
    if (type == NCCL_EVENT_COLLECTIVE && rank->version < 4)
        v1.task.communicator = COMMUNICATOR;
    rank->calls->start_event(rank->context, &handle, rank->version < 5 ? (void *)&v1 : &v5);
    rank->call_count++;
    return handle;
}

static void stop(struct rank *rank, void *handle)
{
    if (handle)
        rank->calls->stop_event(handle);
    rank->call_count += handle != NULL;
}

static void record(struct rank *rank, void *handle, int state, uint64_t bytes)
{
    if (handle)
        rank->calls->record_state(handle, state, &(struct nccl_state_arguments){bytes});
    rank->call_count += handle != NULL;
}

static void *queue_collective(struct rank *rank)
{
    void *group = start(rank, NCCL_EVENT_GROUP, NULL, rank->gpu, (struct nccl_proxy_op){0});
    void *task =
        group ? start(rank, NCCL_EVENT_COLLECTIVE, group, rank->gpu, (struct nccl_proxy_op){0})
              : NULL;

    stop(rank, task);
    stop(rank, group);
    return task;
}

static void send_slices(struct rank *rank, void *op, uint64_t bytes)
{
    for (uint64_t sent = 0; sent < bytes; sent += SLICE_BYTES) {
        const uint64_t slice = min_u64(bytes - sent, SLICE_BYTES);
        void *step = start(rank, NCCL_EVENT_PROXY_STEP, op, rank->gpu, (struct nccl_proxy_op){0});

        if (rank->version < 4) {
            record(rank, op, NCCL_OP_POSTED, rank->sent_bytes);
            record(rank, op, NCCL_OP_TRANSMITTED, rank->sent_bytes);
        }
        rank->sent_bytes += slice;
        record(rank, step, NCCL_STEP_SENDING, slice);
        stop(rank, step);
        if (rank->version < 4)
            record(rank, op, NCCL_OP_DONE, rank->sent_bytes);
    }
}

/* What this NIC's channel sends to another server. The second of two binary trees is the first's
 * mirror. */
static uint64_t channel_bytes(const struct rank *rank, const struct collective *collective,
                              int channel, int server)
{
    const uint64_t share = collective->bytes / GPUS / CHANNELS_A_NIC,
                   ranks = (uint64_t)rank->servers * GPUS;
    const int from = channel ? rank->servers - rank->server : rank->server + 1,
              to = channel ? rank->servers - server : server + 1;

    if (collective->is_tree)
        return from / 2 == to || to / 2 == from ? share : 0;
    return server == (rank->server + 1) % rank->servers ? 2 * share * (ranks - 1) / ranks : 0;
}

static void sleep_until(uint64_t ns)
{
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){(time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS))}, NULL);
}

/* `tasks` has the handle that each GPU of the server was given for the collective. */
static void run_proxy(struct rank *rank, const struct collective *collective, void *const *tasks,
                      int step)
{
    const int sender = (rank->gpu + GPUS - collective->uses_pxn) % GPUS;
    const uint64_t began_ns = monotonic_ns();
    void *ops[MAX_SERVERS * CHANNELS_A_NIC * 2];
    size_t count = 0;

    for (int server = 0; server < rank->servers; server++) {
        struct nccl_proxy_op op = {.peer = server * GPUS + rank->gpu};
        uint64_t total = 0;

        for (int channel = 0; channel < CHANNELS_A_NIC; channel++) {
            const uint64_t bytes = channel_bytes(rank, collective, channel, server);

            for (op.is_send = 0; bytes && op.is_send < 2; op.is_send++)
                ops[count++] = start(rank, NCCL_EVENT_PROXY_OP, tasks[sender], sender, op);
            if (bytes)
                send_slices(rank, ops[count - 1], bytes);
            total += bytes;
        }
        if (total)
            printf("{\"step\": %d, \"server\": %d, \"peer\": %d, \"nic\": %d, \"bytes\": %" PRIu64
                   ", \"start_ns\": %" PRIu64 "}\n",
                   step, rank->server, server, rank->gpu, total, began_ns);
    }
    sleep_until(began_ns + COLLECTIVE_NS);
    while (count)
        stop(rank, ops[--count]);
}

static void run_rank(const char *path, struct rank rank, int steps, uint64_t began_ns, void **tasks)
{
    char text[PATH_MAX];

    snprintf(text, sizeof(text), "%s/%d", getenv("SYSFS_PATH") ? getenv("SYSFS_PATH") : "",
             rank.server);
    setenv("SYSFS_PATH", text, 1);
    replay_choose_gpu(rank.gpu);
    rank = load(path, rank);
    for (int step = 0; step < steps; step++) {
        for (size_t i = 0; i < ARRAY_SIZE(collectives); i++) {
            const uint64_t start_ns = began_ns + (uint64_t)step * STEP_NS + collectives[i].start_ns;

            sleep_until(start_ns - QUEUED_NS);
            tasks[rank.gpu] = queue_collective(&rank);
            sleep_until(start_ns);
            run_proxy(&rank, &collectives[i], tasks, step);
        }
    }
    rank.calls->finalize(rank.context);
}

static int replay(const char *path, struct rank rank, int steps)
{
    void **tasks = mmap(NULL, sizeof(void *) * MAX_SERVERS * GPUS, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const uint64_t began_ns = monotonic_ns();
    int status, failed = tasks == MAP_FAILED;

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int n = 0; n < rank.servers * GPUS && !failed; n++) {
        const pid_t child = fork();

        failed = child < 0;
        rank.server = n / GPUS;
        rank.gpu = n % GPUS;
        if (!child) {
            run_rank(path, rank, steps, began_ns, tasks + n - rank.gpu);
            return EXIT_SUCCESS;
        }
    }
    while (wait(&status) > 0)
        failed |= status;
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Operations of one slice, so that the calls that read the clock are as many as they can be. */
static int time_calls(const char *path, struct rank rank)
{
    rank = load(path, rank);

    const uint64_t began_ns = monotonic_ns();
    for (unsigned n = 0; n < BENCHMARK_ROUNDS; n++) {
        void *op = start(&rank, NCCL_EVENT_PROXY_OP, queue_collective(&rank), 0,
                         (struct nccl_proxy_op){.peer = GPUS, .is_send = 1});

        send_slices(&rank, op, SLICE_BYTES);
        stop(&rank, op);
    }

    const uint64_t ended_ns = monotonic_ns();
    uint64_t now_ns = 0;
    for (unsigned n = 0; n < BENCHMARK_ROUNDS; n++)
        now_ns = monotonic_ns();
    rank.calls->finalize(rank.context);
    if (rank.call_count)
        printf("{\"calls\": %" PRIu64 ", \"call_ns\": %.1f, \"clock_gettime_ns\": %.1f}\n",
               rank.call_count, (double)(ended_ns - began_ns) / (double)rank.call_count,
               (double)(now_ns - ended_ns) / BENCHMARK_ROUNDS);
    return rank.call_count ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    const struct rank rank = {.version = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0,
                              .servers = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 2};

    if ((argc != 3 && argc != 5) || rank.servers < 2 || rank.servers > MAX_SERVERS) {
        fputs(usage, stderr);
        return 2;
    }
    return argc == 3 ? time_calls(argv[1], rank)
                     : replay(argv[1], rank, (int)strtol(argv[4], NULL, 10));
}
