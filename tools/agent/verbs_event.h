/*
 * The events that the uprobes send to the agent. BPF code cannot include libibverbs' header, so it
 * copies the start of each struct as bytes, and verbs.c checks these sizes against the header.
 */
#pragma once

#include <linux/types.h>

#define VERBS_EVENT_RING_BYTES (8 << 20)
#define MAX_PROCESSES 16384

#define VERBS_QP_BYTES 64    /* of struct ibv_qp, to the end of `qp_type` */
#define VERBS_ATTR_BYTES 88  /* of struct ibv_qp_attr, to the end of `ah_attr` */
#define VERBS_DEVICE_NAME 24 /* the offset of `name` in struct ibv_device */
#define VERBS_NAME_BYTES 64

enum verbs_event_kind {
    VERBS_EVENT_MODIFY,
    VERBS_EVENT_DESTROY,      /* has only a process and a handle */
    VERBS_EVENT_PROCESS_GONE, /* has only a process, which has exited or called exec */
};

struct verbs_event {
    __u32 kind;
    __u32 process;
    __u64 handle; /* the address of the struct ibv_qp */
    __u32 mask;
    __u8 qp[VERBS_QP_BYTES];
    __u8 attr[VERBS_ATTR_BYTES];
    char device[VERBS_NAME_BYTES];
};
