/* Inside the rig: frame memory, and the peers at the far end of each cable. */
#pragma once

#include "tests/rig/rig.h"

struct sw_io wires_io(void);

struct rte_mbuf *wires_frame(const uint8_t *bytes, unsigned length, struct flow *flow);
struct rte_mbuf *wires_next_frame(struct flow *flow);

/* A frame of no flow. Its records and rig.observe get `psn`, whatever its bytes hold. */
struct rte_mbuf *wires_numbered_frame(const uint8_t *bytes, unsigned length, uint32_t psn);

/* Has the peers do what is due. Returns when one next will, or a frame next arrives. */
tick_t wires_step(void);

/* Takes frames that have arrived at a port, for one of its receive queues. */
unsigned wires_read(unsigned port, unsigned queue, struct rte_mbuf **frames, unsigned most);

void wires_release(void);
