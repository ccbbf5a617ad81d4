/* Stands in for CUDA's driver in a replay. GPU N is at 0000:NA:00.0. */
#pragma once

void replay_choose_gpu(int ordinal);
int cuCtxGetDevice(int *ordinal);
int cuDeviceGetPCIBusId(char *id, int size, int ordinal);
