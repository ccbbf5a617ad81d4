/*
 * A NIC for tests, with the quirks of real drivers. Distributions ship no headers for DPDK drivers,
 * so this is a library for LD_PRELOAD that answers the ethdev calls for devices named net_nic*:
 *
 *     net_nic0,like=MODEL,wire=PATH|loop[,OPTION=NUMBER]...
 *
 * The models are in fake_nic.c. The wire is a UNIX packet socket that a test listens on, or a cable
 * between two such NICs. A pause lasts until it is lifted, so that no test depends on timing.
 *
 *     node, vfs       its NUMA node, and whether it has virtual functions
 *     mbps            the link's speed: 1000 unless given, 0 for down, -1 for unknown
 *     no_pause        the peer negotiates no 802.3x pause
 *     keeps_pfc       it passes no PFC frame to software, as an E810 probably does
 *     shared_queues   its DCB map puts every class on transmit queue 0
 *
 * and for mlx5:
 *
 *     delay_drop      as the real argument
 *     times_out       a delayed drop happens after 100 ms, as it really does, and not never
 *     dropless_rq     NVIDIA's private flag; without the option, Linux has no such flag
 *     roce            its own RoCE is on
 *     kernel_pfc      Linux has set PFC on priorities 3 and 4, and trusts DSCP
 *     dscp26          the priority that Linux gives DSCP 26, if not 3
 *     no_netlink      Linux answers neither devlink nor dcb
 *
 * When it stops it writes a line that starts "fake NIC" for each setting that is left changed, and
 * one that gives the most bytes that a link of its speed would have had waiting.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include <rte_ethdev.h>

#include "lib/util.h"

#define FAKE_QUEUES 128
#define FAKE_CLASSES 8
#define FAKE_LINK FAKE_CLASSES /* in place of a class, for 802.3x */
#define FAKE_INTERFACE "fake-mlx5"
#define FAKE_INDEX 0x7fff0000 /* plus the port's number; such interfaces share the one name */
#define FAKE_ADDRESS "0000:ff:1f.7"
#define FAKE_KERNEL_PFC 0x18
#define FAKE_KERNEL_MTU 1500

enum fake_dcb {
    FAKE_NO_DCB, /* the mode is accepted and ignored */
    FAKE_IXGBE_DCB,
    FAKE_ICE_DCB,
};

/* Whether 802.3x pause is what the peer agrees to, and not what was set. */
enum fake_autoneg {
    FAKE_AUTONEG_IF_ASKED,
    FAKE_AUTONEG_ALWAYS,    /* it ignores autoneg = 0 */
    FAKE_AUTONEG_OR_REFUSE, /* it refuses autoneg = 0 */
};

struct quirks {
    const char *like, *driver;
    bool swallows_sent_pfc, passes_pfc_if_asked, has_link_pause, bifurcated;
    bool loses_link_interrupts;
    bool chains_past_4096;    /* its buffers are powers of two, so a longer frame takes several */
    bool counts_pfc;          /* under Intel's usual names */
    bool one_tx_queue;        /* whatever it advertises; the others send nothing */
    uint32_t rx_buffer_bytes; /* if its 802.3x watermarks are in bytes */
    enum fake_autoneg autoneg;
    enum fake_dcb dcb;
    uint8_t classes_at_probe;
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
    uint64_t full_since_ns;
    struct rte_mempool *pool;
};

struct fake_nic {
    const struct quirks *quirks;
    bool vfs, keeps_pfc, shared_queues, times_out, kernel_pfc, roce, no_netlink;
    int node, wire, dropless_rq, dscp26;
    uint16_t port;
    pthread_t thread;
    rte_eth_dev_cb_fn callback;
    void *callback_argument;

    pthread_mutex_t lock; /* of all below */
    bool running, cut, promiscuous, delay_drop, no_pause;
    int mbps, mbps_at_interrupt;
    uint16_t mtu, kernel_mtu;
    struct rte_eth_conf conf;
    struct rte_eth_fc_conf link_pause;
    enum rte_eth_fc_mode class_pause[FAKE_CLASSES];
    uint16_t rx_queues, tx_queues;
    struct fake_queue rx[FAKE_QUEUES], tx[FAKE_QUEUES];
    bool paused[FAKE_CLASSES + 1];
    uint64_t missed, overruns;
    double unsent_bytes, most_unsent_bytes;
    uint64_t unsent_at_ns;
    uint64_t pauses[2][2][FAKE_CLASSES + 1]; /* by sent, by XOFF, by class */
};

/* The next definition of a function that this library replaces. */
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

/* Declares `nic`, or hands the call for another kind of port on to DPDK. */
#define OURS_OR(function, ...)                                                                     \
    struct fake_nic *nic = fake_nic_of(port_id);                                                   \
    if (!nic)                                                                                      \
    return REAL(function)(__VA_ARGS__)

/* Null for a port that is not ours. */
struct fake_nic *fake_nic_of(uint16_t port);
struct fake_nic *fake_nic_in_kernel(void);

/* fake_nic_flow.c */
void fake_flow_probe(struct fake_nic *nic);
bool fake_flow_is_changed(const struct fake_nic *nic);
bool fake_uses_dcb(const struct fake_nic *nic);
enum rte_eth_fc_mode fake_pause_mode(const struct fake_nic *nic, unsigned tc);
unsigned fake_class_rx_queue(const struct fake_nic *nic, unsigned tc);
unsigned fake_class_of_tx_queue(const struct fake_nic *nic, unsigned queue);

void fake_wire_start(struct fake_nic *nic);
void fake_wire_stop(struct fake_nic *nic);
