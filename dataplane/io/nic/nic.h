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
    const char *pfc_needs;      /* what its own PFC needs, or null */
    uint16_t dcb_queues;        /* the queues that DCB needs each way, if more than one a class */
    bool pfc_fails_on_x540;     /* whose DCB map has 4 classes until the port starts */
    bool pfc_water_in_bytes;    /* and not KiB */
    bool link_water_too_high;   /* its own watermarks leave room for two frames of 1518 bytes */
    bool second_tx_queue_fails; /* whatever it advertises */
    bool loses_link_interrupts;
    bool is_mlx5;
};

struct nic {
    struct ethdev ethdev;
    const struct nic_profile *profile;
    struct device_flow_ctrl flow_ctrl;
    char kernel_name[IF_NAMESIZE]; /* of the Linux interface that shares the NIC, or empty */
    uint16_t kernel_mtu;           /* that interface's, to be put back; or 0 */
    bool uses_dcb;
    bool holds_peer;   /* a full receive ring is meant to make the NIC pause the peer */
    bool pause_is_off; /* although it was asked for: the link negotiated none */
    bool has_old_flow_control;
    struct rte_eth_fc_conf old_flow_control;
    struct device_stats at_start;
    bool has_callbacks;
    atomic_uint events; /* a bit for each enum rte_eth_event_type that has come */
    bool gone;
    tick_t next_link_poll;
    uint16_t tx_queue_of[PRIORITIES + 1];
    struct ring_cursor cursors[DEVICE_MAX_QUEUES];
};

/* nic_profile.c: finds the driver's profile, reports it, and refuses settings that cannot work. */
int nic_check_profile(struct nic *nic, const struct devargs *devargs,
                      const struct rte_eth_dev_info *info, struct error *error);

/* nic_mlx5.c: the same for what Linux sets on a ConnectX. */
int nic_check_mlx5(struct nic *nic, const struct devargs *devargs, struct error *error);

/* nic_queues.c: in this order, before ethdev_configure, before ethdev_run, and after it. */
void nic_choose_queues(struct nic *nic, const struct rte_eth_dev_info *info);
int nic_size_class_rings(struct nic *nic, struct rte_mempool *pool, struct error *error);
int nic_map_classes(struct nic *nic, struct error *error);

/* nic_flow.c: after ethdev_run. */
int nic_set_flow_control(struct nic *nic, struct error *error);
/* Reads back what a link that is up has negotiated. */
void nic_check_link_pause(struct nic *nic);
void nic_restore_flow_control(struct nic *nic);
/* Says that the NIC's own PFC cannot be set up, and returns `status`. */
int nic_no_pfc(const struct nic *nic, int status, struct error *error);

/* nic_counters.c: what xstats and ethtool count beyond the basic statistics. */
void nic_read_counters(const struct nic *nic, struct device_stats *stats);
