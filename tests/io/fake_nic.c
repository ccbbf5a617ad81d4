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

static const struct quirks models[] = {
    {"i40e", "net_i40e", .counts_pfc = true, .swallows_sent_pfc = true, .passes_pfc_if_asked = true,
     .has_link_pause = true, .autoneg = FAKE_AUTONEG_ALWAYS},
    {"ixgbe", "net_ixgbe", .counts_pfc = true, .has_link_pause = true, .dcb = FAKE_IXGBE_DCB,
     .classes_at_probe = 8},
    {"x550", "net_ixgbe", .counts_pfc = true, .has_link_pause = true, .dcb = FAKE_IXGBE_DCB,
     .classes_at_probe = 4},
    {"ice", "net_ice", .passes_pfc_if_asked = true},
    {"ice25", "net_ice", .dcb = FAKE_ICE_DCB}, /* in DPDK 25.11 */
    {"igb", "net_e1000_igb", .passes_pfc_if_asked = true, .has_link_pause = true,
     .autoneg = FAKE_AUTONEG_OR_REFUSE, .rx_buffer_bytes = 34816},
    {"em", "net_e1000_em", .passes_pfc_if_asked = true, .has_link_pause = true,
     .autoneg = FAKE_AUTONEG_OR_REFUSE, .rx_buffer_bytes = 20480, .one_tx_queue = true,
     .loses_link_interrupts = true, .chains_past_4096 = true},
    {"mlx5", "mlx5_pci", .has_link_pause = true, .bifurcated = true},
    {"other", "net_other", .counts_pfc = true, .swallows_sent_pfc = true},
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

static int option(const char *devargs, const char *key, int otherwise)
{
    char pattern[32];

    snprintf(pattern, sizeof(pattern), ",%s=", key);

    const char *found = strstr(devargs, pattern);
    return found ? (int)strtol(found + strlen(pattern), NULL, 10) : otherwise;
}

static const struct quirks *model_of(const char *like)
{
    size_t length = strcspn(like, ",");

    for (size_t i = 0; i < ARRAY_SIZE(models); i++)
        if (strlen(models[i].like) == length && strncmp(like, models[i].like, length) == 0)
            return &models[i];
    abort();
}

int rte_dev_probe(const char *devargs)
{
    const char *like = strstr(devargs, ",like="), *wire = strstr(devargs, ",wire=");
    struct fake_nic *nic = &nics[nic_count];
    char name[RTE_DEV_NAME_MAX_LEN];

    if (strncmp(devargs, "net_nic", 7) != 0 || !like || !wire || nic_count == MAX_NICS)
        return REAL(rte_dev_probe)(devargs);
    *nic = (struct fake_nic){
        .quirks = model_of(like + strlen(",like=")),
        .wire = connect_wire(wire + strlen(",wire=")),
        .node = option(devargs, "node", SOCKET_ID_ANY),
        .vfs = option(devargs, "vfs", 0),
        .mbps = option(devargs, "mbps", 1000),
        .no_pause = option(devargs, "no_pause", 0),
        .keeps_pfc = option(devargs, "keeps_pfc", 0),
        .shared_queues = option(devargs, "shared_queues", 0),
        .delay_drop = option(devargs, "delay_drop", 0),
        .times_out = option(devargs, "times_out", 0),
        .dropless_rq = option(devargs, "dropless_rq", -1),
        .roce = option(devargs, "roce", 0),
        .kernel_pfc = option(devargs, "kernel_pfc", 0),
        .dscp26 = option(devargs, "dscp26", 3),
        .no_netlink = option(devargs, "no_netlink", 0),
        .kernel_mtu = FAKE_KERNEL_MTU,
    };
    nic->mbps_at_interrupt = nic->mbps;
    fake_flow_probe(nic);
    pthread_mutex_init(&nic->lock, NULL);

    snprintf(name, sizeof(name), HIDING_PREFIX "%.*s", (int)strcspn(devargs, ","), devargs);
    if (nic->wire < 0 || REAL(rte_dev_probe)(name) < 0 ||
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
    dev_info->if_index = nic->quirks->bifurcated ? FAKE_INDEX + port_id : 0;
    dev_info->dev_flags = &flags;
    dev_info->max_vfs = nic->vfs;
    dev_info->max_mtu = 9000;
    dev_info->max_rx_queues = dev_info->max_tx_queues = FAKE_QUEUES;
    if (nic->quirks->dcb == FAKE_IXGBE_DCB && nic->conf.txmode.mq_mode == RTE_ETH_MQ_TX_NONE)
        dev_info->max_tx_queues = FAKE_QUEUES / 2;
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
    struct rte_eth_dev_info info;

    nic->conf = *eth_conf;
    if (rte_eth_dev_info_get(port_id, &info) < 0 || nb_rx_queue > info.max_rx_queues ||
        nb_tx_queue > info.max_tx_queues ||
        (eth_conf->rxmode.mq_mode != RTE_ETH_MQ_RX_DCB &&
         eth_conf->rx_adv_conf.rss_conf.rss_hf & ~info.flow_type_rss_offloads))
        return -EINVAL;
    /* As before DPDK 22.11.6, mlx5 does not pass this on to Linux, whose MTU is the card's. */
    nic->mtu = (uint16_t)eth_conf->rxmode.mtu;
    nic->rx_queues = nb_rx_queue;
    nic->tx_queues = nb_tx_queue;
    return 0;
}

int rte_eth_dev_get_mtu(uint16_t port_id, uint16_t *mtu)
{
    OURS_OR(rte_eth_dev_get_mtu, port_id, mtu);
    *mtu = nic->mtu;
    return 0;
}

int rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu)
{
    OURS_OR(rte_eth_dev_set_mtu, port_id, mtu);
    pthread_mutex_lock(&nic->lock);
    nic->mtu = nic->kernel_mtu = mtu;
    return pthread_mutex_unlock(&nic->lock);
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
    if (nic->running)
        return -EBUSY;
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
    if (fake_flow_is_changed(nic))
        fputs("fake NIC: its flow control is left changed\n", stderr);
    if (nic->quirks->bifurcated && nic->kernel_mtu != FAKE_KERNEL_MTU)
        fputs("fake NIC: its interface's MTU is left changed\n", stderr);
    fprintf(stderr, "%s had at most %.0f bytes unsent\n", nic->quirks->like,
            nic->most_unsent_bytes);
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
    int mbps = nic->conf.intr_conf.lsc ? nic->mbps_at_interrupt : nic->mbps;
    *link = (struct rte_eth_link){.link_speed = (uint32_t)mbps, .link_status = mbps != 0};
    return pthread_mutex_unlock(&nic->lock);
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
    OURS_OR(rte_eth_stats_get, port_id, stats);
    pthread_mutex_lock(&nic->lock);
    *stats = (struct rte_eth_stats){.imissed = nic->missed};
    return pthread_mutex_unlock(&nic->lock);
}
