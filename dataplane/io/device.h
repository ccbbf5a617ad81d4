/*
 * Opens and drives DPDK devices, and works around their drivers' quirks. For roceswd and
 * rocesw-gen. One control thread owns the devices and makes every call but the bursts, though one
 * other thread at a time may open, start or close a device that is not in use. Each receive
 * queue, and the transmit side, is polled by one thread that eal_thread_start made.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <rte_mbuf.h>

#include "lib/error.h"
#include "lib/net/wire.h"
#include "lib/tick.h"

#define DEVICE_MAX_QUEUES 64
#define DEVICE_CONTROL PRIORITIES /* in place of a priority, for a PFC frame */

/* What a port asks of a NIC's flow control. With nothing, the NIC only passes frames on. */
struct device_flow_ctrl {
    uint8_t lossless;  /* a mask of priorities */
    bool sends_frames; /* software sends frames of EtherType 0x8808 */
    bool reads_frames; /* and obeys those that come */
    bool backpressure; /* a full receive ring is to hold the peer */
    bool nic_obeys;    /* the NIC obeys PFC, with a transmit queue for each priority */
};

struct device_spec {
    const char *name;      /* the port's, for messages */
    const char *interface; /* a Linux interface, or null */
    const char *device;    /* else a PCI address or a DPDK device string */
    uint32_t mtu;
    uint32_t ring_frames;
    uint16_t rx_queues;
    bool xdp;           /* `interface` is read through AF_XDP */
    const char *kernel; /* with that, the management traffic that is left to Linux, or null */
    bool tagged;        /* VLAN tags are expected */
    struct device_flow_ctrl flow_ctrl;
    const uint8_t *dscp_priority; /* the switch's map, or null if the port does not trust DSCP */
};

struct device_info {
    const char *driver;
    bool nic;             /* a physical one, which DPDK drives */
    uint64_t link_bps;    /* a physical link's speed (its highest, until it has been up), else 0 */
    uint64_t nominal_bps; /* what a virtual interface reports in its place, or 0 */
    bool drops_pfc;       /* its driver is known to drop the PFC frames that software sends */
    uint32_t ring_frames; /* what each ring really holds */
    bool ring_overflows;  /* a full receive ring loses frames rather than holding the peer */
    tick_t ring_hold;     /* if it overflows, for how long a full ring holds the peer first, or 0 */
    uint32_t tx_ring_frames; /* of a NIC's transmit queue, else 0 */
    uint32_t data_room;      /* the bytes that a buffer needs after its headroom */
    uint32_t held_frames;    /* the most buffers that the driver keeps for itself */
    int node;                /* a NIC's NUMA node, or -1 */
    uint32_t mtu;            /* that it was opened with */
    uint32_t max_mtu;        /* that it could be opened with, or 0 if there is no known limit */
};

struct device_pause_stats {
    uint64_t xoff[PRIORITIES], xon[PRIORITIES];
    uint64_t link; /* 802.3x frames */
};

/* Frames that the device itself lost since it was opened, and the pauses that a NIC counted. */
struct device_stats {
    uint64_t rx_missed; /* its receive ring was full */
    uint64_t rx_errors;
    uint64_t tx_errors; /* taken by device_tx_burst, and then not sent */
    struct device_pause_stats rx, tx;
};

/* Adds to each counter of `total` what it has grown by from `before` to `now`. */
void device_stats_add_since(struct device_stats *total, const struct device_stats *now,
                            const struct device_stats *before);

struct device;

/* Checks what needs no device. On failure, `key` is the port's setting that is at fault. */
int device_check(const struct device_spec *spec, const char **key, struct error *error);

/* Whether the device is a Linux interface that does not exist now. */
bool device_is_missing(const struct device_spec *spec);

/* For the thread that opens and closes devices. */
bool device_is_open(const struct device_spec *spec);

/* Stands in for a device that is not there: it has no link, and takes and gives no frame. */
extern struct device *const no_device;

/*
 * Finds or creates the device, so that its needs are known before frame memory is made. Errors and
 * remarks start with "port NAME: ". The notifier's context must outlive the device.
 */
int device_open(const struct device_spec *spec, const struct notifier *notifier,
                struct device **device, struct error *error);
const struct device_info *device_info(const struct device *device);

/* Sets up the queues. A memif client whose server is not there yet starts with its link down. */
int device_start(struct device *device, struct rte_mempool *pool, struct error *error);

/*
 * Returns the link's state. Call it every few milliseconds: memif peers connect, leave and
 * reconnect only inside it. When a link comes up, `link_bps` and `ring_frames` may change.
 */
bool device_poll_link(struct device *device);

/* Whether its Linux interface has been deleted, renamed or moved. It then only remains to close it.
 */
bool device_is_gone(const struct device *device);
void device_stats(struct device *device, struct device_stats *stats);

/* Gives the rate at which the port sends, by which a Linux interface sizes its send buffer. */
void device_set_speed(struct device *device, uint64_t speed_bps);

/* Stops the device and undoes what was done to its interface. Nobody may be polling it. */
void device_close(struct device *device);

/*
 * Neither blocks. A received frame that is over the MTU may come as a chain of buffers. Frames that
 * are not taken stay the caller's, unchanged; one that can never be sent is taken and counted.
 */
uint16_t device_rx_burst(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                         uint16_t count);
uint16_t device_tx_burst(struct device *device, struct rte_mbuf **frames, uint16_t count);

/* As device_tx_burst, on the queue of a priority or of DEVICE_CONTROL, if the device has such. */
uint16_t device_tx_burst_by_priority(struct device *device, unsigned priority,
                                     struct rte_mbuf **frames, uint16_t count);
