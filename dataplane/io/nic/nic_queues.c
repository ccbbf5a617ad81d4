/* A NIC's queues: how many, how deep, and which one a frame takes. */
#include <errno.h>

#include "dataplane/io/nic/nic.h"

/*
 * Frames should wait in the switch, where they are counted and marked. Drivers learn of completion
 * 32 frames at a time, so no shorter ring keeps the wire busy.
 */
#define SHORT_RING_FRAMES 64

/* A NIC pauses its peer only once the receive ring is full, so a deeper one only adds delay. */
#define BACKPRESSURE_RING_FRAMES 256

static uint16_t class_rx_queue(const struct nic *nic, unsigned tc)
{
    return (uint16_t)(tc * (nic->ethdev.rx_rings / PRIORITIES));
}

/*
 * The switch needs each frame in one buffer, and every buffer has room for one. But a driver may
 * use less of it: em takes 4096 bytes of 5120. A frame that does not fit is too long, and is
 * dropped.
 */
static uint16_t receive_whole(struct device *device, uint16_t ring, struct rte_mbuf **frames,
                              uint16_t count)
{
    uint16_t received = rte_eth_rx_burst(((struct nic *)device)->ethdev.port, ring, frames, count);

    for (uint16_t i = 0; i < received; i++)
        rte_pktmbuf_linearize(frames[i]);
    return received;
}

/* With DCB each traffic class has a receive ring, and the port's queues share out the classes. */
static uint16_t receive_classes(struct device *device, uint16_t queue, struct rte_mbuf **frames,
                                uint16_t count)
{
    struct nic *nic = (struct nic *)device;
    uint16_t received = 0;

    /* Vector drivers need room for several frames, so the first to give any ends the call. */
    for (unsigned i = queue; i < PRIORITIES && !received; i += device->rx_queues) {
        uint32_t tc = ring_cursor_next(&nic->cursors[queue], queue, device->rx_queues, PRIORITIES);

        received = receive_whole(device, class_rx_queue(nic, tc), frames, count);
    }
    return received;
}

static uint16_t transmit_by_priority(struct device *device, unsigned priority,
                                     struct rte_mbuf **frames, uint16_t count)
{
    const struct nic *nic = (struct nic *)device;

    return rte_eth_tx_burst(nic->ethdev.port, nic->tx_queue_of[priority], frames, count);
}

/*
 * A class's queues start at places that the NIC fixes, so all must exist. The count is not the
 * advertised one, since ixgbe advertises half of its transmit queues until DCB is configured.
 */
static void configure_dcb(struct nic *nic)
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
    ethdev->rx_rings = ethdev->tx_queues = (uint16_t)max_u64(nic->profile->dcb_queues, PRIORITIES);
    ethdev->rx_descriptors = SHORT_RING_FRAMES; /* most of them are never used */
    rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->port, &ethdev->rx_descriptors, NULL);
    ethdev->device.ops.receive = receive_classes;
}

/* Data has one queue, or one for each priority if the NIC obeys PFC. Our pauses have the next. */
static void number_tx_queues(struct nic *nic, const struct rte_eth_dev_info *info)
{
    uint16_t data_queues = nic->flow_ctrl.nic_obeys ? PRIORITIES : 1;
    bool has_another = info->max_tx_queues > data_queues && !nic->profile->second_tx_queue_fails;

    nic->ethdev.tx_queues = data_queues + has_another;
    for (uint16_t priority = 0; priority < PRIORITIES; priority++)
        nic->tx_queue_of[priority] = priority % data_queues;
    nic->tx_queue_of[DEVICE_CONTROL] = nic->ethdev.tx_queues - 1;
}

void nic_choose_queues(struct nic *nic, const struct rte_eth_dev_info *info)
{
    struct ethdev *ethdev = &nic->ethdev;
    struct device_info *described = &ethdev->device.info;

    if (nic->holds_peer)
        ethdev->rx_descriptors = RTE_MIN(ethdev->rx_descriptors, BACKPRESSURE_RING_FRAMES);
    ethdev->tx_descriptors = SHORT_RING_FRAMES;
    rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->port, &ethdev->rx_descriptors,
                                     &ethdev->tx_descriptors);
    described->ring_frames = ethdev->rx_descriptors;
    described->tx_ring_frames = ethdev->tx_descriptors;
    ethdev->device.ops.receive = receive_whole;
    if (nic->uses_dcb)
        configure_dcb(nic);
    else
        number_tx_queues(nic, info);
    described->held_frames = ethdev->rx_rings * (ethdev->rx_descriptors + NIC_SPARE_FRAMES) +
                             RTE_MIN(ethdev->tx_queues, PRIORITIES + 1) * ethdev->tx_descriptors +
                             (nic->uses_dcb ? PRIORITIES * described->ring_frames : 0);
    ethdev->device.ops.transmit_by_priority = transmit_by_priority;
}

/* Drivers share the receive queues out evenly, which nic_map_classes confirms. */
int nic_size_class_rings(struct nic *nic, struct rte_mempool *pool, struct error *error)
{
    const struct ethdev *ethdev = &nic->ethdev;
    struct rte_eth_dcb_info dcb;
    int status = 0;

    if (nic->profile->pfc_fails_on_x540 && rte_eth_dev_get_dcb_info(ethdev->port, &dcb) == 0 &&
        dcb.nb_tcs == RTE_ETH_4_TCS)
        device_notify(&ethdev->device,
                      "warning: on an X540 or X550 the driver leaves each priority's PFC bit off, "
                      "so the NIC probably obeys no pause; test it with 'rocesw doctor loop'");
    for (unsigned tc = 0; status == 0 && tc < PRIORITIES; tc++)
        status = ethdev_set_up_rx(ethdev, class_rx_queue(nic, tc),
                                  (uint16_t)ethdev->device.info.ring_frames, pool);
    return status < 0 ? nic_no_pfc(nic, status, error) : 0;
}

/* Whether each priority has the class of its number, with queues of its own that exist. */
static bool is_usable(const struct nic *nic, const struct rte_eth_dcb_info *dcb)
{
    const struct rte_eth_dcb_tc_queue_mapping *map = &dcb->tc_queue;
    unsigned next_free = 0;

    for (unsigned tc = 0; tc < PRIORITIES; tc++) {
        if (dcb->prio_tc[tc] != tc || map->tc_rxq[0][tc].base != class_rx_queue(nic, tc) ||
            map->tc_txq[0][tc].base < next_free || !map->tc_txq[0][tc].nb_queue)
            return false;
        next_free = map->tc_txq[0][tc].base + map->tc_txq[0][tc].nb_queue;
    }
    return dcb->nb_tcs == PRIORITIES && next_free <= nic->ethdev.tx_queues;
}

/* ixgbe fills in its map only when the port starts. */
int nic_map_classes(struct nic *nic, struct error *error)
{
    struct rte_eth_dcb_info dcb;
    int status = rte_eth_dev_get_dcb_info(nic->ethdev.port, &dcb);

    if (status < 0)
        return nic_no_pfc(nic, status, error);
    if (!is_usable(nic, &dcb))
        return error_set(error, ENOTSUP,
                         "%s does not give each priority queues of its own, so a pause would stop "
                         "the wrong frames; set pfc_obey = software",
                         nic->ethdev.device.info.driver);
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        nic->tx_queue_of[priority] = dcb.tc_queue.tc_txq[0][priority].base;

    /* Our own pauses must not wait in a class that the peer can pause. */
    uint8_t lossy = (uint8_t)~nic->flow_ctrl.lossless;
    unsigned tc = lossy ? 31U - (unsigned)__builtin_clz(lossy) : PRIORITIES - 1;
    nic->tx_queue_of[DEVICE_CONTROL] =
        nic->tx_queue_of[tc] + (dcb.tc_queue.tc_txq[0][tc].nb_queue > 1);
    return 0;
}
