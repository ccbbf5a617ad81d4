/*
 * A device behind DPDK's ethdev API. Drivers with quirks build on it and replace some ops. Only the
 * control thread calls these functions.
 */
#pragma once

#include <rte_ethdev.h>

#include "dataplane/io/driver.h"

#define NIC_SPARE_FRAMES 128 /* what drivers allocate ahead for a queue */

struct ethdev {
    struct device device;
    uint16_t port;
    struct rte_eth_conf conf; /* beyond the MTU and RSS */
    uint16_t rx_rings; /* the receive queues that DPDK has, which may be more than the port's */
    uint16_t tx_queues;
    uint16_t rx_descriptors;
    uint16_t tx_descriptors;
    unsigned interface_index; /* of its Linux interface, or 0 */
    bool ignores_mtu;         /* it advertises 1500 whatever it can carry, so ours is not set */
    bool hardware;
    bool attached;
    bool link_up;
    struct rte_device *created; /* a virtual device that closing must remove */
};

extern const struct device_ops ethdev_ops;

/* Finds or probes the device, checks it against the port's needs and fills in `info`. */
int ethdev_attach(struct ethdev *ethdev, const struct devargs *devargs, struct error *error);

/* The two halves of starting. Between them, a receive queue may be set up anew. */
int ethdev_configure(struct ethdev *ethdev, struct rte_mempool *pool, struct error *error);
int ethdev_run(struct ethdev *ethdev, struct error *error);
int ethdev_set_up_rx(const struct ethdev *ethdev, uint16_t queue, uint16_t descriptors,
                     struct rte_mempool *pool);

/* Removes a UNIX socket that nobody listens on, as one that a killed process left. */
void remove_stale_socket(const char *path);
