/*
 * The switch's own frames, from control to the ports. They wait in their priority's queue like any
 * other, but are charged to a small reserve of the port that they leave by, so a full buffer does
 * not refuse them and they never cause a pause.
 */
#pragma once

#include "dataplane/cpu/msg_ring.h"
#include "dataplane/portset.h"
#include "dataplane/switch.h"

/* Frames in each port's reserve. Only strict priorities may use the second half. */
#define CPU_TX_RESERVE_FRAMES 64

/*
 * For control: sends an untagged frame out of a port, whatever its VLANs, or tagged as the port
 * carries `vlan` if that is not 0. False if the frame is malformed or the port's worker lags.
 */
bool cpu_tx_send(struct sw *sw, unsigned port, unsigned vlan, const uint8_t *frame,
                 uint32_t length);

/* For control: the same to each port that the bridge would send it to, of those in `ports`. */
bool cpu_tx_send_in_vlan(struct sw *sw, unsigned vlan, const struct portset *ports,
                         const uint8_t *frame, uint32_t length);

/* For a worker: queues a burst of what control has sent. */
void cpu_tx_poll(struct worker *worker);
