/*
 * A NIC for tests, with the quirks of real drivers. Distributions ship no headers for DPDK drivers,
 * so this is a library for LD_PRELOAD that answers the ethdev calls for devices named net_nic*:
 *
 *     net_nic0,like=i40e|ixgbe|ice|igb|mlx5|other,wire=PATH|loop[,node=N][,OPTION=1]...
 *
 * The wire is a UNIX packet socket that a test listens on, or a cable between two such NICs. The
 * options are `vfs`, and for mlx5 `delay_drop`, `dropless_rq`, `kernel_pfc` and `roce`.
 * A pause lasts until it is lifted, so that no test depends on timing.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include <rte_ethdev.h>

#include "lib/util.h"

#define FAKE_QUEUES 128
#define FAKE_CLASSES 8
#define FAKE_LINK FAKE_CLASSES /* in place of a class, for 802.3x */
#define FAKE_CLASS_QUEUES (FAKE_QUEUES / FAKE_CLASSES)
#define FAKE_INTERFACE "fake-mlx5"

struct quirks {
    const char *like, *driver;
    bool swallows_sent_pfc, passes_pfc_if_asked, has_link_pause, has_dcb, bifurcated;
    bool insists_on_autoneg;
};

struct fake_frame {
    struct fake_frame *next;
    size_t bytes;
    uint8_t data[];
};

struct fake_queue {
    struct fake_nic *nic;
    struct fake_frame *head, *tail;
    unsigned count, size;
    bool drop_enabled;
    int pausing; /* 1 more than the class that it has paused, or 0 */
    struct rte_mempool *pool;
};

struct fake_nic {
    const struct quirks *quirks;
    bool vfs, delay_drop, dropless_rq, kernel_pfc, roce;
    int node, wire;
    uint16_t port;
    pthread_t thread;
    rte_eth_dev_cb_fn callback;
    void *callback_argument;

    pthread_mutex_t lock; /* of all below */
    bool running, cut, promiscuous;
    struct rte_eth_conf conf;
    struct rte_eth_fc_conf link_pause;
    enum rte_eth_fc_mode class_pause[FAKE_CLASSES];
    uint16_t rx_queues, tx_queues;
    struct fake_queue rx[FAKE_QUEUES], tx[FAKE_QUEUES];
    bool paused[FAKE_CLASSES + 1];
    uint64_t missed, overruns;
    uint64_t pauses[2][2][FAKE_CLASSES + 1]; /* by sent, by XOFF, by class */
};

/* The next definition of a function that this library replaces. */
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

/* Null for a port that is not ours. */
struct fake_nic *fake_nic_of(uint16_t port);
struct fake_nic *fake_nic_in_kernel(void);

void fake_wire_start(struct fake_nic *nic);
void fake_wire_stop(struct fake_nic *nic);
