/*
 * The /rocesw commands of DPDK's telemetry socket, which exists if `eal` has --telemetry. DPDK
 * calls them on threads of its own, so they touch nothing of the switch: each asks the control
 * socket. Only the control thread opens and closes it.
 */
#pragma once

#include "lib/error.h"

struct daemon;

int dpdk_telemetry_open(struct daemon *daemon, struct error *error);
void dpdk_telemetry_close(struct daemon *daemon);
