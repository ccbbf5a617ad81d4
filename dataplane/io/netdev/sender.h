/*
 * Sends a port's frames on a Linux interface, through packet sockets, however the port is read. One
 * polling thread transmits, and the control thread makes the other calls.
 *
 * AF_XDP's transmit ring is not used. It consumes a frame that the interface refuses, and what has
 * been put into it cannot be paused.
 */
#pragma once

#include "dataplane/io/driver.h"
#include "dataplane/io/netdev/link.h"

struct linux_sender {
    _Alignas(CACHE_LINE) struct device *device; /* null until it is opened */
    int data_fd, pfc_fd;
    bool pfc_skips_qdisc;
    bool is_tap;
    uint64_t speed_bps; /* that the send buffer is sized for */
};

/* Close it even after a failure. */
int sender_open(struct linux_sender *sender, struct device *device, const struct linux_link *link,
                struct error *error);
void sender_close(struct linux_sender *sender);

/* As device_set_speed and device_tx_burst_by_priority. */
void sender_set_speed(struct linux_sender *sender, uint64_t speed_bps);
uint16_t sender_transmit(struct linux_sender *sender, unsigned priority, struct rte_mbuf **frames,
                         uint16_t count);
