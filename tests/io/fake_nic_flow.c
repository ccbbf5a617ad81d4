/* The fake NIC's flow control: 802.3x pause, DCB and PFC. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "tests/io/fake_nic.h"

#define IXGBE_CLASS_KIB 48

static const uint16_t ixgbe_tx_bases[FAKE_CLASSES + 1] = {0, 32, 64, 80, 96, 104, 112, 120, 128};

static struct rte_eth_fc_conf link_pause_at_probe(const struct fake_nic *nic)
{
    uint32_t buffer = nic->quirks->rx_buffer_bytes;
    uint32_t high = buffer ? buffer - 2 * RTE_ETHER_MAX_LEN : 128;

    return (struct rte_eth_fc_conf){
        .high_water = high, .low_water = buffer ? high - 1500 : 64, .autoneg = 1};
}

void fake_flow_probe(struct fake_nic *nic)
{
    nic->link_pause = link_pause_at_probe(nic);
}

bool fake_flow_is_changed(const struct fake_nic *nic)
{
    return nic->link_pause.mode != RTE_ETH_FC_NONE || !nic->link_pause.autoneg ||
           nic->link_pause.high_water != link_pause_at_probe(nic).high_water;
}

bool fake_uses_dcb(const struct fake_nic *nic)
{
    return nic->quirks->dcb && nic->conf.rxmode.mq_mode == RTE_ETH_MQ_RX_DCB;
}

enum rte_eth_fc_mode fake_pause_mode(const struct fake_nic *nic, unsigned tc)
{
    bool negotiates = nic->link_pause.autoneg || nic->quirks->autoneg == FAKE_AUTONEG_ALWAYS;

    if (tc == FAKE_LINK)
        return negotiates && nic->no_pause ? RTE_ETH_FC_NONE : nic->link_pause.mode;
    if (nic->kernel_pfc)
        return FAKE_KERNEL_PFC >> tc & 1 ? RTE_ETH_FC_FULL : RTE_ETH_FC_NONE;
    return nic->class_pause[tc];
}

unsigned fake_class_rx_queue(const struct fake_nic *nic, unsigned tc)
{
    return tc * (nic->quirks->dcb == FAKE_IXGBE_DCB ? FAKE_QUEUES : nic->rx_queues) / FAKE_CLASSES;
}

/* Also of the class after the last. */
static unsigned class_tx_queue(const struct fake_nic *nic, unsigned tc)
{
    return nic->quirks->dcb == FAKE_IXGBE_DCB ? ixgbe_tx_bases[tc] : fake_class_rx_queue(nic, tc);
}

unsigned fake_class_of_tx_queue(const struct fake_nic *nic, unsigned queue)
{
    unsigned tc = FAKE_CLASSES - 1;

    while (class_tx_queue(nic, tc) > queue)
        tc--;
    return tc;
}

int rte_eth_dev_flow_ctrl_get(uint16_t port_id, struct rte_eth_fc_conf *fc_conf)
{
    OURS_OR(rte_eth_dev_flow_ctrl_get, port_id, fc_conf);
    pthread_mutex_lock(&nic->lock);
    *fc_conf = nic->link_pause;
    fc_conf->mode = fake_pause_mode(nic, FAKE_LINK);
    pthread_mutex_unlock(&nic->lock);
    return nic->quirks->has_link_pause ? 0 : -ENOTSUP;
}

int rte_eth_dev_flow_ctrl_set(uint16_t port_id, struct rte_eth_fc_conf *fc_conf)
{
    OURS_OR(rte_eth_dev_flow_ctrl_set, port_id, fc_conf);
    const struct quirks *quirks = nic->quirks;

    if (!quirks->has_link_pause || (quirks->autoneg == FAKE_AUTONEG_OR_REFUSE && !fc_conf->autoneg))
        return -ENOTSUP;
    /* A frame may arrive while ours delays the pause, and the peer may have started another. */
    if (fc_conf->mode & RTE_ETH_FC_TX_PAUSE && quirks->rx_buffer_bytes &&
        fc_conf->high_water + 2U * nic->mtu > quirks->rx_buffer_bytes)
        fputs("fake NIC: it would overflow after its pause\n", stderr);
    pthread_mutex_lock(&nic->lock);
    nic->link_pause = *fc_conf;
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_dev_priority_flow_ctrl_set(uint16_t port_id, struct rte_eth_pfc_conf *pfc_conf)
{
    OURS_OR(rte_eth_dev_priority_flow_ctrl_set, port_id, pfc_conf);
    const struct rte_eth_fc_conf *conf = &pfc_conf->fc;
    bool is_ixgbe = nic->quirks->dcb == FAKE_IXGBE_DCB;

    if (!fake_uses_dcb(nic))
        return -ENOTSUP;
    if (is_ixgbe && (conf->high_water <= conf->low_water || conf->high_water >= IXGBE_CLASS_KIB))
        return -EINVAL;
    if (!is_ixgbe && conf->low_water < nic->mtu)
        fputs("fake NIC: its PFC watermarks, in bytes, are under one frame\n", stderr);
    pthread_mutex_lock(&nic->lock);
    /* Where it negotiates, as on copper, ixgbe puts the link's 802.3x mode in place of this one. */
    nic->class_pause[pfc_conf->priority] =
        is_ixgbe && nic->link_pause.autoneg ? fake_pause_mode(nic, FAKE_LINK) : conf->mode;
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_dev_get_dcb_info(uint16_t port_id, struct rte_eth_dcb_info *dcb_info)
{
    OURS_OR(rte_eth_dev_get_dcb_info, port_id, dcb_info);
    struct rte_eth_dcb_tc_queue_mapping *map = &dcb_info->tc_queue;

    *dcb_info = (struct rte_eth_dcb_info){.nb_tcs = nic->quirks->classes_at_probe};
    if (!nic->quirks->dcb)
        return -ENOTSUP;
    if (nic->quirks->dcb == FAKE_IXGBE_DCB && !nic->running)
        return 0; /* with every priority in class 0, on queue 0 */
    dcb_info->nb_tcs = nic->conf.rx_adv_conf.dcb_rx_conf.nb_tcs;
    for (uint8_t tc = 0; tc < FAKE_CLASSES; tc++) {
        dcb_info->prio_tc[tc] = nic->conf.rx_adv_conf.dcb_rx_conf.dcb_tc[tc];
        map->tc_rxq[0][tc].base = (uint16_t)fake_class_rx_queue(nic, tc);
        map->tc_rxq[0][tc].nb_queue = (uint16_t)fake_class_rx_queue(nic, 1);
        map->tc_txq[0][tc].base = nic->shared_queues ? 0 : (uint16_t)class_tx_queue(nic, tc);
        map->tc_txq[0][tc].nb_queue =
            (uint16_t)(class_tx_queue(nic, tc + 1U) - class_tx_queue(nic, tc));
    }
    return 0;
}
