#include "tools/agent/uprobes.h"

#include <errno.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "tools/agent/symbols.h"

extern const char probes_object[], probes_object_end[];

static int fail(int code, const char *what, struct error *error)
{
    return error_set(error, code, "cannot %s: %s; %s", what, strerror(code),
                     code == EPERM || code == EACCES
                         ? "it takes root"
                         : "it needs Linux 5.8 with CONFIG_UPROBE_EVENTS and CONFIG_BPF_EVENTS");
}

static int on_event(void *argument, void *event, size_t size)
{
    struct uprobes *uprobes = argument;

    if (size >= sizeof(struct verbs_event))
        uprobes->take(uprobes->context, event);
    return 0;
}

static int add_link(struct uprobes *uprobes, struct bpf_link *link, struct error *error)
{
    if (!link)
        return fail(errno, "attach a probe", error);
    uprobes->links[uprobes->link_count++] = link;
    return 0;
}

static struct bpf_program *program(const struct uprobes *uprobes, const char *name)
{
    return bpf_object__find_program_by_name(uprobes->object, name);
}

static int watch_function(struct uprobes *uprobes, const char *library, const char *function,
                          const char *probe, struct error *error)
{
    size_t offset;
    int result = symbol_offset(library, function, &offset, error);

    if (result)
        return result;
    return add_link(uprobes,
                    bpf_program__attach_uprobe(program(uprobes, probe), false, -1, library, offset),
                    error);
}

int uprobes_open(struct uprobes *uprobes, const char *const *libraries, unsigned count,
                 struct error *error)
{
    static const char *const endings[] = {"sched_process_exit", "sched_process_exec"};
    int result = 0;

    libbpf_set_print(NULL);
    uprobes->object = bpf_object__open_mem(
        probes_object, (size_t)((uintptr_t)probes_object_end - (uintptr_t)probes_object), NULL);
    if (!uprobes->object || bpf_object__load(uprobes->object))
        return fail(errno, "load the probes", error);
    uprobes->ring = ring_buffer__new(bpf_object__find_map_fd_by_name(uprobes->object, "events"),
                                     on_event, uprobes, NULL);
    if (!uprobes->ring)
        return fail(errno, "map the probes' ring", error);

    /* Attaches the teardown probes first, so that no QP is seen to connect and not to close. */
    for (size_t i = 0; i < ARRAY_SIZE(endings) && !result; i++)
        result = add_link(
            uprobes,
            bpf_program__attach_raw_tracepoint(program(uprobes, "process_gone"), endings[i]),
            error);
    for (unsigned i = 0; i < count && !result; i++) {
        result = watch_function(uprobes, libraries[i], "ibv_destroy_qp", "destroy_qp", error);
        if (!result)
            result = watch_function(uprobes, libraries[i], "ibv_modify_qp", "modify_qp", error);
    }
    return result;
}

void uprobes_close(struct uprobes *uprobes)
{
    while (uprobes->link_count)
        bpf_link__destroy(uprobes->links[--uprobes->link_count]);
    ring_buffer__free(uprobes->ring);
    bpf_object__close(uprobes->object);
}

int uprobes_poll(struct uprobes *uprobes, int timeout_ms, struct error *error)
{
    int result = ring_buffer__poll(uprobes->ring, timeout_ms);

    return result < 0 && result != -EINTR
               ? error_set(error, -result, "cannot read the probes' ring: %s", strerror(-result))
               : 0;
}

uint64_t uprobes_lost(const struct uprobes *uprobes)
{
    const uint32_t first = 0;
    uint64_t count = 0;

    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(uprobes->object, "lost"), &first, &count);
    return count;
}
