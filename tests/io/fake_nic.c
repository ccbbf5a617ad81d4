/* The fake NIC's driver. Each NIC has one of DPDK's null devices, to give it a port number. */
#include "tests/io/fake_nic.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <rte_dev.h>

#define HIDING_PREFIX "net_null_"
#define MAX_NICS 4
#define MIN_DESCRIPTORS 64
#define MAX_DESCRIPTORS 4096

/* Declares `nic`, or hands the call for another kind of port on to DPDK. */
#define OURS_OR(function, ...)                                                                     \
    struct fake_nic *nic = fake_nic_of(port_id);                                                   \
    if (!nic)                                                                                      \
    return REAL(function)(__VA_ARGS__)

static const struct quirks models[] = {
    {"i40e", "net_i40e", .swallows_sent_pfc = true, .passes_pfc_if_asked = true,
     .has_link_pause = true},
    {"ixgbe", "net_ixgbe", .has_link_pause = true, .has_dcb = true},
    {"ice", "net_ice", .passes_pfc_if_asked = true},
    {"igb", "net_e1000_igb", .passes_pfc_if_asked = true, .has_link_pause = true,
     .insists_on_autoneg = true},
    {"mlx5", "mlx5_pci", .has_link_pause = true, .bifurcated = true},
    {"other", "net_other", .swallows_sent_pfc = true},
};

static struct fake_nic nics[MAX_NICS];
static unsigned nic_count;

struct fake_nic *fake_nic_of(uint16_t port)
{
    for (unsigned i = 0; i < nic_count; i++)
        if (nics[i].port == port)
            return &nics[i];
    return NULL;
}

struct fake_nic *fake_nic_in_kernel(void)
{
    for (unsigned i = 0; i < nic_count; i++)
        if (nics[i].quirks->bifurcated)
            return &nics[i];
    abort();
}

static int connect_wire(const char *wire)
{
    static int loop[2] = {-1, -1};
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%.*s", (int)strcspn(wire, ","), wire);
    if (strcmp(address.sun_path, "loop") == 0) {
        if (loop[1] >= 0)
            return loop[1];
        return socketpair(AF_UNIX, SOCK_SEQPACKET, 0, loop) == 0 ? loop[0] : -1;
    }

    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 ? fd : -1;
}

int rte_dev_probe(const char *devargs)
{
    const char *like = strstr(devargs, ",like="), *wire = strstr(devargs, ",wire=");
    const char *node = strstr(devargs, ",node=");
    struct fake_nic *nic = &nics[nic_count];
    char name[RTE_DEV_NAME_MAX_LEN];

    if (strncmp(devargs, "net_nic", 7) != 0 || !like || !wire || nic_count == MAX_NICS)
        return REAL(rte_dev_probe)(devargs);
    for (size_t i = 0; i < ARRAY_SIZE(models); i++)
        if (strncmp(like + strlen(",like="), models[i].like, strlen(models[i].like)) == 0)
            nic->quirks = &models[i];
    nic->vfs = strstr(devargs, ",vfs=1");
    nic->delay_drop = strstr(devargs, ",delay_drop=1");
    nic->dropless_rq = strstr(devargs, ",dropless_rq=1");
    nic->kernel_pfc = strstr(devargs, ",kernel_pfc=1");
    nic->roce = strstr(devargs, ",roce=1");
    nic->node = node ? (int)strtol(node + strlen(",node="), NULL, 10) : SOCKET_ID_ANY;
    nic->wire = connect_wire(wire + strlen(",wire="));
    nic->link_pause = (struct rte_eth_fc_conf){.high_water = 128, .low_water = 64, .autoneg = 1};
    pthread_mutex_init(&nic->lock, NULL);

    snprintf(name, sizeof(name), HIDING_PREFIX "%.*s", (int)strcspn(devargs, ","), devargs);
    if (!nic->quirks || nic->wire < 0 || REAL(rte_dev_probe)(name) < 0 ||
        rte_eth_dev_get_port_by_name(name, &nic->port) < 0)
        return -ENODEV;
    nic_count++;
    return 0;
}

const char *rte_dev_name(const struct rte_device *dev)
{
    const char *name = REAL(rte_dev_name)(dev);

    return strstr(name, HIDING_PREFIX "net_nic") == name ? name + strlen(HIDING_PREFIX) : name;
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
    static const uint32_t flags = RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_INTR_RMV;
    const struct fake_nic *nic = fake_nic_of(port_id);
    int status = REAL(rte_eth_dev_info_get)(port_id, dev_info);

    if (status < 0 || !nic)
        return status;
    dev_info->driver_name = nic->quirks->driver;
    dev_info->if_index = nic->quirks->bifurcated ? INT32_MAX : 0;
    dev_info->dev_flags = &flags;
    dev_info->max_vfs = nic->vfs;
    dev_info->max_mtu = 9000;
    dev_info->max_rx_queues = dev_info->max_tx_queues = FAKE_QUEUES;
    dev_info->flow_type_rss_offloads = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP;
    dev_info->speed_capa = RTE_ETH_LINK_SPEED_1G | RTE_ETH_LINK_SPEED_10G;
    dev_info->default_rxconf.rx_drop_en = 1;
    dev_info->rx_desc_lim = dev_info->tx_desc_lim = (struct rte_eth_desc_lim){
        .nb_min = MIN_DESCRIPTORS, .nb_max = MAX_DESCRIPTORS, .nb_align = 32};
    return 0;
}

int rte_eth_dev_socket_id(uint16_t port_id)
{
    OURS_OR(rte_eth_dev_socket_id, port_id);
    return nic->node;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                          const struct rte_eth_conf *eth_conf)
{
    OURS_OR(rte_eth_dev_configure, port_id, nb_rx_queue, nb_tx_queue, eth_conf);
    bool dcb = eth_conf->rxmode.mq_mode == RTE_ETH_MQ_RX_DCB;

    if (nb_rx_queue > FAKE_QUEUES || nb_tx_queue > FAKE_QUEUES || (dcb && !nic->quirks->has_dcb) ||
        (!dcb && eth_conf->rx_adv_conf.rss_conf.rss_hf &
                     ~(RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP)))
        return -EINVAL;
    nic->conf = *eth_conf;
    nic->rx_queues = nb_rx_queue;
    nic->tx_queues = nb_tx_queue;
    return 0;
}

static int set_up(struct fake_nic *nic, struct fake_queue *queue, uint16_t size, unsigned node)
{
    *queue = (struct fake_queue){.nic = nic, .size = size};
    return size < MIN_DESCRIPTORS || size > MAX_DESCRIPTORS || (int)node != nic->node ? -EINVAL : 0;
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned int socket_id, const struct rte_eth_rxconf *rx_conf,
                           struct rte_mempool *mb_pool)
{
    OURS_OR(rte_eth_rx_queue_setup, port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf, mb_pool);
    if (rx_queue_id >= nic->rx_queues || set_up(nic, &nic->rx[rx_queue_id], nb_rx_desc, socket_id))
        return -EINVAL;
    nic->rx[rx_queue_id].pool = mb_pool;
    nic->rx[rx_queue_id].drop_enabled = !rx_conf || rx_conf->rx_drop_en;
    return 0;
}

int rte_eth_tx_queue_setup(uint16_t port_id, uint16_t tx_queue_id, uint16_t nb_tx_desc,
                           unsigned int socket_id, const struct rte_eth_txconf *tx_conf)
{
    OURS_OR(rte_eth_tx_queue_setup, port_id, tx_queue_id, nb_tx_desc, socket_id, tx_conf);
    return tx_queue_id < nic->tx_queues ? set_up(nic, &nic->tx[tx_queue_id], nb_tx_desc, socket_id)
                                        : -EINVAL;
}

int rte_eth_dev_callback_register(uint16_t port_id, enum rte_eth_event_type event,
                                  rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
    OURS_OR(rte_eth_dev_callback_register, port_id, event, cb_fn, cb_arg);
    nic->callback = cb_fn;
    nic->callback_argument = cb_arg;
    return 0;
}

int rte_eth_dev_start(uint16_t port_id)
{
    OURS_OR(rte_eth_dev_start, port_id);
    for (unsigned i = 0; i < FAKE_QUEUES; i++)
        if ((i < nic->rx_queues && !nic->rx[i].size) || (i < nic->tx_queues && !nic->tx[i].size))
            return -EINVAL;
    fake_wire_start(nic);
    return 0;
}

int rte_eth_dev_stop(uint16_t port_id)
{
    OURS_OR(rte_eth_dev_stop, port_id);
    fake_wire_stop(nic);
    if (nic->link_pause.mode != RTE_ETH_FC_NONE || !nic->link_pause.autoneg)
        fputs("fake NIC: its flow control is left changed\n", stderr);
    return 0;
}

int rte_eth_promiscuous_enable(uint16_t port_id)
{
    OURS_OR(rte_eth_promiscuous_enable, port_id);
    pthread_mutex_lock(&nic->lock);
    nic->promiscuous = true;
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_link_get_nowait(uint16_t port_id, struct rte_eth_link *link)
{
    OURS_OR(rte_eth_link_get_nowait, port_id, link);
    pthread_mutex_lock(&nic->lock);
    *link = (struct rte_eth_link){.link_speed = RTE_ETH_SPEED_NUM_1G, .link_status = !nic->cut};
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
    OURS_OR(rte_eth_stats_get, port_id, stats);
    pthread_mutex_lock(&nic->lock);
    *stats = (struct rte_eth_stats){.imissed = nic->missed};
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_dev_flow_ctrl_get(uint16_t port_id, struct rte_eth_fc_conf *fc_conf)
{
    OURS_OR(rte_eth_dev_flow_ctrl_get, port_id, fc_conf);
    *fc_conf = nic->link_pause;
    return nic->quirks->has_link_pause ? 0 : -ENOTSUP;
}

int rte_eth_dev_flow_ctrl_set(uint16_t port_id, struct rte_eth_fc_conf *fc_conf)
{
    OURS_OR(rte_eth_dev_flow_ctrl_set, port_id, fc_conf);
    if (!nic->quirks->has_link_pause || (nic->quirks->insists_on_autoneg && !fc_conf->autoneg))
        return -ENOTSUP;
    pthread_mutex_lock(&nic->lock);
    nic->link_pause = *fc_conf;
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_dev_priority_flow_ctrl_set(uint16_t port_id, struct rte_eth_pfc_conf *pfc_conf)
{
    OURS_OR(rte_eth_dev_priority_flow_ctrl_set, port_id, pfc_conf);
    if (!(nic->conf.dcb_capability_en & RTE_ETH_DCB_PFC_SUPPORT))
        return -ENOTSUP;
    if (pfc_conf->fc.high_water <= pfc_conf->fc.low_water)
        return -EINVAL;
    pthread_mutex_lock(&nic->lock);
    nic->class_pause[pfc_conf->priority] = pfc_conf->fc.mode;
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_dev_get_dcb_info(uint16_t port_id, struct rte_eth_dcb_info *dcb_info)
{
    OURS_OR(rte_eth_dev_get_dcb_info, port_id, dcb_info);
    *dcb_info = (struct rte_eth_dcb_info){.nb_tcs = nic->conf.rx_adv_conf.dcb_rx_conf.nb_tcs};
    for (uint8_t tc = 0; tc < FAKE_CLASSES; tc++) {
        dcb_info->prio_tc[tc] = nic->conf.rx_adv_conf.dcb_rx_conf.dcb_tc[tc];
        dcb_info->tc_queue.tc_rxq[0][tc].base = tc * FAKE_CLASS_QUEUES;
        dcb_info->tc_queue.tc_txq[0][tc].base = tc * FAKE_CLASS_QUEUES;
    }
    return 0;
}
