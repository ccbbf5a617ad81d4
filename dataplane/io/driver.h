/*
 * The interface between device.c and each kind of device, which embeds `struct device` as its first
 * member. device.c owns the memory. Polling threads call only `receive` and the two `transmit` ops;
 * the control thread calls the rest.
 */
#pragma once

#include <stdatomic.h>

#include "dataplane/io/devargs.h"
#include "dataplane/io/device.h"
#include "dataplane/io/refusal.h"

/* Beyond the MTU: the Ethernet header and one VLAN tag. */
#define FRAME_OVERHEAD_BYTES 18

struct device_ops {
    uint16_t (*receive)(struct device *, uint16_t queue, struct rte_mbuf **, uint16_t count);
    uint16_t (*transmit)(struct device *, struct rte_mbuf **, uint16_t count);
    int (*start)(struct device *, struct rte_mempool *, struct error *);
    bool (*poll_link)(struct device *);
    void (*stats)(struct device *, struct device_stats *); /* adds its own */
    void (*close)(struct device *);                        /* also after a failed open */
    /* Null unless the device has a transmit queue for each priority, or one for PFC frames. */
    uint16_t (*transmit_by_priority)(struct device *, unsigned priority, struct rte_mbuf **,
                                     uint16_t count);
    void (*set_speed)(struct device *, uint64_t speed_bps); /* may be null */
    bool (*is_gone)(const struct device *);                 /* may be null */
};

struct device {
    struct device_ops ops;
    struct device_info info;
    char name[128];
    char identity[DEVARGS_NAME_BYTES]; /* the interface's or the DPDK device's name */
    struct notifier notifier;
    const struct device_spec *spec; /* only while it is being opened */
    uint32_t mtu;
    uint16_t rx_queues;
    struct device *next;
    _Atomic uint64_t tx_errors;
    struct refusals refusals;
};

struct device_driver {
    size_t device_bytes;
    /* Sets `ops` first, then corrects `info`, which starts as what was asked for. */
    int (*open)(struct device *, struct devargs *, struct error *);
};

extern const struct device_driver memif_driver, nic_driver, af_packet_driver, vdev_driver,
    xdp_driver;

/* Whether vdev_driver is the one for this device. */
bool vdev_is_supported(const struct devargs *devargs);

/* The NUMA node that most open NICs are on, or -1. */
int devices_node(void);

/* Tells the user something about this port. */
void device_notify(const struct device *device, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds to a counter that has one writer. */
static inline void device_stat_inc(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* A receive queue's round-robin position among the device rings that it serves. */
struct ring_cursor {
    _Alignas(CACHE_LINE) uint32_t at;
};

/* Goes on where the last call stopped, so that one busy queue starves no other. */
static inline uint32_t ring_cursor_next(struct ring_cursor *cursor, uint32_t first, uint32_t step,
                                        uint32_t count)
{
    uint32_t at = cursor->at < first || cursor->at >= count ? first : cursor->at;

    cursor->at = at + step;
    return at;
}

/* Gives up on a frame that can never be sent, so that it does not block those behind it. */
static inline void device_discard(struct device *device, struct rte_mbuf *frame)
{
    rte_pktmbuf_free(frame);
    device_stat_inc(&device->tx_errors);
}
