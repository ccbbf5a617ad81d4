/* Maps large blocks of memory outside the EAL's heap, for frames. The caller owns each region. */
#pragma once

#include <stddef.h>

#include "lib/error.h"

struct memory_region {
    void *start;
    size_t bytes;
};

/* Refuses more than the machine and the process's control group can give without killing it. */
int memory_check(uint64_t bytes, struct error *error);

/* Maps at least `bytes`, on the largest pages to be had, and touches them so no poller faults. */
int memory_map(struct memory_region *memory, size_t bytes, struct error *error);
void memory_unmap(const struct memory_region *memory);
