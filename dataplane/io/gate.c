#include "dataplane/io/gate.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dataplane/io/eal/eal.h"

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* Runs a memory barrier on every thread of the process. */
static void fence_all_threads(void)
{
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
        (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
         membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)))
        return;
    /* A sandbox may forbid the call. Stores leave a CPU in far less time than this. */
    for (tick_t end = eal_now() + 10 * TICKS_PER_MS; eal_now() < end;)
        eal_sleep(TICKS_PER_MS);
}

void gate_close_all(struct gate *gates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        atomic_store(&gates[i].open, false);
    fence_all_threads();
    for (size_t i = 0; i < count; i++)
        while (atomic_load(&gates[i].occupied))
            eal_sleep(20 * TICKS_PER_US);
}
