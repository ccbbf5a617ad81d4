/*
 * A physical NIC behind ethdev, and its hardware flow control. For the nic*.c files only, on the
 * control thread. DPDK's interrupt thread writes only `events`.
 */
#pragma once

#include <net/if.h>

#include <rte_ethdev.h>

#include "dataplane/io/ethdev.h"

enum nic_support {
    NIC_UNKNOWN,
    NIC_YES,
    NIC_NO,
    NIC_PROBABLY_NOT,
};

/* How a driver makes its NIC obey PFC. */
enum nic_pfc {
    NIC_PFC_BY_ETHDEV, /* DCB and rte_eth_dev_priority_flow_ctrl_set, if it has them */
    NIC_PFC_BY_KERNEL,
    NIC_PFC_NONE,
};

/* What is known of a driver, from its source and its guide. */
struct nic_profile {
    enum nic_support sends_pfc; /* frames of EtherType 0x8808, from and to software */
    enum nic_support receives_pfc;
    bool vfs_stop_pfc; /* it sends none while virtual functions exist */
    enum nic_pfc pfc;
    bool does_roce; /* the NIC takes UDP 4791 for itself unless told not to */
    bool needs_delay_drop;
};

struct nic {
    struct ethdev ethdev;
    const struct nic_profile *profile;
    struct device_flow_ctrl flow_ctrl;
    char kernel_name[IF_NAMESIZE]; /* of the Linux interface that shares the NIC, or empty */
    bool uses_dcb;
    bool drops_when_held; /* even with flow control on */
    bool has_old_flow_control;
    struct rte_eth_fc_conf old_flow_control;
    struct device_stats at_start;
    bool has_callbacks;
    atomic_uint events; /* a bit for each enum rte_eth_event_type that has come */
    bool gone;
    uint16_t tx_queue_of[PRIORITIES + 1];
    uint16_t rx_queue_of[PRIORITIES]; /* with DCB, of each class */
    struct ring_cursor cursors[DEVICE_MAX_QUEUES];
};

/* nic_profile.c: finds the driver's profile, reports it, and refuses settings that cannot work. */
int nic_check_profile(struct nic *nic, const struct devargs *devargs,
                      const struct rte_eth_dev_info *info, struct error *error);

/* nic_flow.c: in this order, around ethdev_configure and rte_eth_dev_start. */
void nic_choose_queues(struct nic *nic, const struct rte_eth_dev_info *info);
int nic_map_queues(struct nic *nic, struct rte_mempool *pool, struct error *error);
int nic_set_flow_control(struct nic *nic, struct error *error);
void nic_restore_flow_control(struct nic *nic);

/* nic_counters.c: what xstats and ethtool count beyond the basic statistics. */
void nic_read_counters(const struct nic *nic, struct device_stats *stats);
