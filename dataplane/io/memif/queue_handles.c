#define ALLOW_EXPERIMENTAL_API

#include "dataplane/io/memif/queue_handles.h"

#include <dlfcn.h>

#include <rte_interrupts.h>

#include "lib/util.h"

static _Thread_local struct queue_handles *watched;

static void replace(const struct rte_intr_handle *old, struct rte_intr_handle *with)
{
    for (size_t i = 0; watched && i < ARRAY_SIZE(watched->each); i++) {
        if (watched->each[i] == old) {
            watched->each[i] = with;
            return;
        }
    }
}

struct rte_intr_handle *rte_intr_instance_alloc(uint32_t flags)
{
    __typeof__(rte_intr_instance_alloc) *real = dlsym(RTLD_NEXT, __func__);
    struct rte_intr_handle *handle = real(flags);

    replace(NULL, handle);
    return handle;
}

void rte_intr_instance_free(struct rte_intr_handle *intr_handle)
{
    __typeof__(rte_intr_instance_free) *real = dlsym(RTLD_NEXT, __func__);

    replace(intr_handle, NULL);
    real(intr_handle);
}

void queue_handles_watch(struct queue_handles *handles)
{
    watched = handles;
}

void queue_handles_release(struct queue_handles *handles)
{
    for (size_t i = 0; i < ARRAY_SIZE(handles->each); i++)
        if (handles->each[i])
            rte_intr_instance_free(handles->each[i]);
    *handles = (struct queue_handles){0};
}
