/*
 * A switch that is driven as the daemon drives it: its workers poll rings in rounds, and now and
 * then do not run. Each port is a NIC, which goes on receiving and sending meanwhile.
 */
#pragma once

#include "tools/lab/engine/network.h"

/* `station` has its switch. Release it whether or not this fails. */
int polled_init(struct station *station, struct error *error);
void polled_release(struct station *station);

/* Puts frames in a port's transmit ring, and returns how many fit. */
unsigned polled_transmit(struct station *station, unsigned port, struct rte_mbuf **frames,
                         unsigned count);

/* Takes the switch up to `limit`, and returns when it is next due. */
tick_t polled_advance(struct station *station, tick_t limit);
