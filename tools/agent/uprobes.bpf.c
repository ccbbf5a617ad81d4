/*
 * BPF programs that run on entry to libibverbs' functions. There is no uretprobe: it would report
 * later, and would have to change the application's stack.
 */
#include <stddef.h>

#include <asm/ptrace.h>
#include <linux/bpf.h>

#define typeof __typeof__ /* which libbpf uses, and strict C11 lacks */
#include <bpf/bpf_helpers.h>

#include "tools/agent/verbs_event.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, VERBS_EVENT_RING_BYTES);
} events SEC(".maps");

/* The processes that have had a QP, so that the exit of any other does not wake the agent. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_PROCESSES);
    __type(key, __u32);
    __type(value, __u32);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} lost SEC(".maps");

static __always_inline void count_loss(void)
{
    const __u32 first = 0;
    __u64 *count = bpf_map_lookup_elem(&lost, &first);

    if (count)
        __sync_fetch_and_add(count, 1);
}

static __always_inline struct verbs_event *reserve_event(enum verbs_event_kind kind, __u64 handle)
{
    struct verbs_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

    if (!event) {
        count_loss();
        return NULL;
    }
    event->kind = kind;
    event->process = bpf_get_current_pid_tgid() >> 32;
    event->handle = handle;
    return event;
}

static __always_inline long copy(void *to, __u32 size, __u64 from)
{
    return bpf_probe_read_user(to, size, (const void *)from); // NOLINT(performance-no-int-to-ptr)
}

int modify_qp(const struct pt_regs *call);
int destroy_qp(const struct pt_regs *call);
int process_gone(const void *unused);

/* ibv_modify_qp(qp, attr, mask), by the x86-64 calling convention. */
SEC("uprobe")
int modify_qp(const struct pt_regs *call)
{
    struct verbs_event *event = reserve_event(VERBS_EVENT_MODIFY, call->rdi);
    __u64 context, device;

    if (!event)
        return 0;
    event->mask = (__u32)call->rdx;
    if (copy(event->qp, sizeof(event->qp), call->rdi) ||
        copy(event->attr, sizeof(event->attr), call->rsi) ||
        copy(&context, sizeof(context), call->rdi) || copy(&device, sizeof(device), context) ||
        copy(event->device, sizeof(event->device), device + VERBS_DEVICE_NAME) ||
        bpf_map_update_elem(&processes, &(__u32){event->process}, &(__u32){0}, BPF_ANY)) {
        count_loss();
        bpf_ringbuf_discard(event, 0);
        return 0;
    }
    bpf_ringbuf_submit(event, 0);
    return 0;
}

SEC("uprobe")
int destroy_qp(const struct pt_regs *call)
{
    struct verbs_event *event = reserve_event(VERBS_EVENT_DESTROY, call->rdi);

    if (event)
        bpf_ringbuf_submit(event, 0);
    return 0;
}

/* At the exit of any thread, and after an exec. */
SEC("raw_tracepoint")
int process_gone(const void *unused)
{
    __u64 ids = bpf_get_current_pid_tgid();
    __u32 process = ids >> 32;

    (void)unused;
    if ((__u32)ids != process || bpf_map_delete_elem(&processes, &process))
        return 0;

    struct verbs_event *event = reserve_event(VERBS_EVENT_PROCESS_GONE, 0);
    if (event)
        bpf_ringbuf_submit(event, 0);
    return 0;
}

/* The kernel offers bpf_probe_read_user only to programs that declare a GPL-compatible licence. */
char probes_license[] SEC("license") = "Dual BSD/GPL";
