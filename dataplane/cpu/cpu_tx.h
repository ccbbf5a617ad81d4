/*
 * Frames that the switch originates, from control to the ports. They wait in their priority's queue
 * like any other, but are charged to a small reserve of their egress port, so a full buffer does
 * not drop them and they never cause XOFF. Control writes a msg_ring for each worker, which that
 * worker reads.
 */
#pragma once

#include "dataplane/cpu/msg_ring.h"
#include "dataplane/portset.h"
#include "dataplane/switch.h"

/* Frames in each port's reserve. Only strict priorities may use the second half. */
#define CPU_TX_RESERVE_FRAMES 64

/*
 * For control: sends an untagged frame out of a port. If `vlan` is not 0, the frame is tagged as
 * the port carries that VLAN. False if the frame is malformed, or the ring to the port's worker is
 * full.
 */
bool cpu_tx_send(struct sw *sw, unsigned port, unsigned vlan, const uint8_t *frame,
                 uint32_t length);

/* For control: sends a frame to its FDB port, or floods it in the VLAN, but only within `ports`. */
bool cpu_tx_send_in_vlan(struct sw *sw, unsigned vlan, const struct portset *ports,
                         const uint8_t *frame, uint32_t length);

/* For a worker: queues a burst of what control has sent. */
void cpu_tx_poll(struct worker *worker);
