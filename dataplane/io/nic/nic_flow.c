/* A NIC's own flow control: 802.3x pause, or PFC with a transmit queue for each priority. */
#include <errno.h>
#include <string.h>

#include "dataplane/io/nic/nic.h"

/*
 * A paused queue's frames should wait in the switch, where they are counted and marked. Drivers
 * learn of completion 32 frames at a time, so no shorter ring keeps the wire busy.
 */
#define SHORT_RING_FRAMES 64

/* With DCB each class has an eighth of the NIC's buffer: 48 KiB on an X550. */
#define CLASS_HIGH_WATER_KIB 24
#define CLASS_LOW_WATER_KIB 12

/* A class's queues start at places that the NIC fixes, so all must exist. */
static void configure_dcb(struct nic *nic, const struct rte_eth_dev_info *info)
{
    struct ethdev *ethdev = &nic->ethdev;
    struct rte_eth_conf *conf = &ethdev->conf;

    conf->rxmode.mq_mode = RTE_ETH_MQ_RX_DCB;
    conf->txmode.mq_mode = RTE_ETH_MQ_TX_DCB;
    conf->dcb_capability_en = RTE_ETH_DCB_PG_SUPPORT | RTE_ETH_DCB_PFC_SUPPORT;
    conf->rx_adv_conf.dcb_rx_conf.nb_tcs = conf->tx_adv_conf.dcb_tx_conf.nb_tcs = RTE_ETH_8_TCS;
    for (uint8_t priority = 0; priority < PRIORITIES; priority++) {
        conf->rx_adv_conf.dcb_rx_conf.dcb_tc[priority] = priority;
        conf->tx_adv_conf.dcb_tx_conf.dcb_tc[priority] = priority;
    }
    ethdev->rx_rings = info->max_rx_queues;
    ethdev->tx_queues = info->max_tx_queues;
    ethdev->rx_descriptors = SHORT_RING_FRAMES;
}

void nic_choose_queues(struct nic *nic, const struct rte_eth_dev_info *info)
{
    struct ethdev *ethdev = &nic->ethdev;
    struct device_info *described = &ethdev->device.info;

    if (!nic->flow_ctrl.nic_obeys)
        return;
    nic->uses_dcb = nic->profile->pfc == NIC_PFC_BY_ETHDEV;
    ethdev->tx_queues = PRIORITIES;
    ethdev->tx_descriptors = SHORT_RING_FRAMES;
    if (nic->uses_dcb)
        configure_dcb(nic, info);
    rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->port, &ethdev->rx_descriptors,
                                     &ethdev->tx_descriptors);
    described->held_frames = ethdev->rx_rings * (ethdev->rx_descriptors + NIC_SPARE_FRAMES) +
                             PRIORITIES * ethdev->tx_descriptors +
                             (nic->uses_dcb ? PRIORITIES * described->ring_frames : 0);
}

static int no_pfc(const struct nic *nic, int status, struct error *error)
{
    return error_set(error, -status,
                     "%s cannot set up priority flow control (%s); set pfc_obey = software",
                     nic->ethdev.device.info.driver, strerror(-status));
}

/* Finds each class's first queues, and gives those that receive their full size. */
static int map_classes(struct nic *nic, struct rte_mempool *pool, struct error *error)
{
    struct ethdev *ethdev = &nic->ethdev;
    struct rte_eth_dcb_info dcb;
    int status = rte_eth_dev_get_dcb_info(ethdev->port, &dcb);

    if (status == 0 && dcb.nb_tcs != PRIORITIES)
        status = -ENOTSUP;
    for (unsigned priority = 0; status == 0 && priority < PRIORITIES; priority++) {
        unsigned tc = dcb.prio_tc[priority] % PRIORITIES;

        nic->tx_queue_of[priority] = dcb.tc_queue.tc_txq[0][tc].base;
        nic->rx_queue_of[priority] = dcb.tc_queue.tc_rxq[0][tc].base;
        status = nic->tx_queue_of[priority] >= ethdev->tx_queues
                     ? -ERANGE
                     : ethdev_set_up_rx(ethdev, nic->rx_queue_of[priority],
                                        (uint16_t)ethdev->device.info.ring_frames, pool);
    }
    return status < 0 ? no_pfc(nic, status, error) : 0;
}

int nic_map_queues(struct nic *nic, struct rte_mempool *pool, struct error *error)
{
    uint8_t lossy = (uint8_t)~nic->flow_ctrl.lossless;

    if (!nic->flow_ctrl.nic_obeys)
        return 0;
    for (uint16_t priority = 0; priority < PRIORITIES; priority++)
        nic->tx_queue_of[priority] = priority;

    int status = nic->uses_dcb ? map_classes(nic, pool, error) : 0;
    /* Our own pauses must not wait in a queue that the peer can pause. */
    nic->tx_queue_of[DEVICE_CONTROL] =
        nic->tx_queue_of[lossy ? 31 - __builtin_clz(lossy) : PRIORITIES - 1];
    return status;
}

static int set_priority_pause(const struct nic *nic, struct error *error)
{
    enum rte_eth_fc_mode mode = nic->flow_ctrl.backpressure ? RTE_ETH_FC_FULL : RTE_ETH_FC_RX_PAUSE;

    FOR_EACH_BIT (priority, nic->flow_ctrl.lossless) {
        struct rte_eth_pfc_conf conf = {
            .fc = {.mode = mode,
                   .high_water = CLASS_HIGH_WATER_KIB,
                   .low_water = CLASS_LOW_WATER_KIB,
                   .pause_time = UINT16_MAX,
                   .send_xon = 1},
            .priority = (uint8_t)priority,
        };
        int status = rte_eth_dev_priority_flow_ctrl_set(nic->ethdev.port, &conf);

        if (status < 0)
            return no_pfc(nic, status, error);
    }
    if (nic->flow_ctrl.backpressure)
        device_notify(&nic->ethdev.device,
                      "warning: the NIC takes a frame's priority from its VLAN tag, so it pauses "
                      "no sender of untagged frames");
    return 0;
}

/* Forces the setting where the driver lets us. igb, em and igc insist on negotiating it. */
static int force_link_pause(const struct nic *nic, struct rte_eth_fc_conf conf)
{
    conf.autoneg = 0;
    int status = rte_eth_dev_flow_ctrl_set(nic->ethdev.port, &conf);

    if (status != -ENOTSUP || !nic->old_flow_control.autoneg)
        return status;
    conf.autoneg = nic->old_flow_control.autoneg;
    return rte_eth_dev_flow_ctrl_set(nic->ethdev.port, &conf);
}

/* Keeps the driver's own watermarks. Link-level pause is off unless it is what holds the peer. */
static int set_link_pause(struct nic *nic, struct error *error)
{
    const struct device_flow_ctrl *flow_ctrl = &nic->flow_ctrl;
    const struct device *device = &nic->ethdev.device;
    int status = rte_eth_dev_flow_ctrl_get(nic->ethdev.port, &nic->old_flow_control);
    struct rte_eth_fc_conf conf = nic->old_flow_control;

    conf.mode = !flow_ctrl->backpressure  ? RTE_ETH_FC_NONE
                : flow_ctrl->reads_frames ? RTE_ETH_FC_FULL
                                          : RTE_ETH_FC_TX_PAUSE;
    conf.mac_ctrl_frame_fwd = 1;
    conf.send_xon = 1;
    if (status == 0)
        status = force_link_pause(nic, conf);
    nic->has_old_flow_control = status == 0;
    if (status < 0 && flow_ctrl->backpressure)
        return error_set(error, -status,
                         "%s cannot turn on link-level pause (%s), so backpressure would lose "
                         "frames; set pfc_send = frames",
                         device->info.driver, strerror(-status));
    if (status < 0 && status != -ENOTSUP && flow_ctrl->reads_frames)
        device_notify(device, "warning: %s refuses to pass PFC frames to software (%s)",
                      device->info.driver, strerror(-status));
    return 0;
}

int nic_set_flow_control(struct nic *nic, struct error *error)
{
    int status = 0;

    if (nic->uses_dcb)
        status = set_priority_pause(nic, error);
    else if (!nic->flow_ctrl.nic_obeys) /* a link has one kind of pause, and Linux has set PFC */
        status = set_link_pause(nic, error);
    if (nic->flow_ctrl.backpressure && !nic->drops_when_held)
        nic->ethdev.device.info.ring_overflows = false;
    return status;
}

/* On mlx5 the setting is the kernel's, and would outlive us. */
void nic_restore_flow_control(struct nic *nic)
{
    if (nic->has_old_flow_control)
        rte_eth_dev_flow_ctrl_set(nic->ethdev.port, &nic->old_flow_control);
}
