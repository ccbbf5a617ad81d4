#include "tools/nccl/replay/cuda.h"

#include <stdio.h>

static int chosen;

void replay_choose_gpu(int ordinal)
{
    chosen = ordinal;
}

int cuCtxGetDevice(int *ordinal)
{
    *ordinal = chosen;
    return 0;
}

int cuDeviceGetPCIBusId(char *id, int size, int ordinal)
{
    return snprintf(id, (size_t)size, "0000:%dA:00.0", ordinal) >= size;
}
