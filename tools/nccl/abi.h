/*
 * What the plug-in uses of NCCL's profiler interface, versions 1 (NCCL 2.23) to 5 (2.28). Later
 * releases of NCCL still load version 5. Each struct ends at the last field that is read, and
 * `unused_` fields only keep the offsets.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define NCCL_SUCCESS 0

/* An event's type is also its bit in the mask of wanted events. */
enum nccl_event_type {
    NCCL_EVENT_GROUP = 1,
    NCCL_EVENT_COLLECTIVE = 2,
    NCCL_EVENT_POINT_TO_POINT = 4,
    NCCL_EVENT_PROXY_OP = 8,
    NCCL_EVENT_PROXY_STEP = 16,
};

enum nccl_event_state {
    /* To version 3, these have a count of bytes that runs on from earlier operations. */
    NCCL_OP_POSTED = 0,
    NCCL_OP_TRANSMITTED = 2,
    NCCL_OP_DONE = 3,
    NCCL_STEP_SENDING = 9, /* from version 4 with the step's bytes */
};

/* All that one channel of a collective sends to one peer, or receives from it. */
struct nccl_proxy_op {
    pid_t unused_process;
    uint8_t unused_channel;
    int peer;
    int unused_steps;
    int unused_chunk_bytes;
    int is_send;
};

/* Versions 1 to 4. */
struct nccl_event_v1 {
    uint8_t type;
    void *parent;
    int rank;
    union {
        struct {
            const char *unused_name;
            uint64_t communicator;
        } task; /* a collective, a send or a receive, to version 3 */
        struct nccl_proxy_op op;
    };
};

struct nccl_event_v5 {
    uint64_t type;
    void *parent;
    int rank;
    union {
        void *unused_alignment;
        struct nccl_proxy_op op;
    };
};

struct nccl_state_arguments {
    size_t bytes;
};

struct nccl_profiler_calls {
    int (*start_event)(void *context, void **handle, void *event);
    int (*stop_event)(void *handle);
    int (*record_state)(void *handle, int state, struct nccl_state_arguments *arguments);
    int (*finalize)(void *context);
};

/* Versions 1 to 3. */
struct nccl_profiler_v1 {
    const char *name;
    int (*init)(void **context, int *wanted_events);
    struct nccl_profiler_calls calls;
};

struct nccl_profiler_v4 {
    const char *name;
    int (*init)(void **context, int *wanted_events, const char *name, uint64_t communicator,
                int servers, int ranks, int rank, void *logger);
    struct nccl_profiler_calls calls;
};

struct nccl_profiler_v5 {
    const char *name;
    int (*init)(void **context, uint64_t communicator, int *wanted_events, const char *name,
                int servers, int ranks, int rank, void *logger);
    struct nccl_profiler_calls calls;
};
