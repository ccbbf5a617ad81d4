/*
 * Floods broadcast, multicast and unknown unicast frames. For the worker that received the frame.
 */
#pragma once

#include "dataplane/state.h"

/* Admits and enqueues a copy for each port of the frame's VLAN, under lossy limits. */
void flood_frame(struct worker *worker, struct rte_mbuf *frame);
