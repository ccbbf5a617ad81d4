/* The fake NIC's counters, under the names of Intel's xstats and of mlx5's kernel driver. */
#include <dlfcn.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "tests/io/fake_nic.h"

#define MAX_COUNTERS 64
#define SINCE_BOOT 1000 /* the kernel's counters did not start with the switch */

struct counters {
    unsigned count;
    char names[MAX_COUNTERS][ETH_GSTRING_LEN];
    uint64_t values[MAX_COUNTERS];
};

static const char *const directions[] = {"rx", "tx"};

PRINTF_LIKE(3, 4) static void add(struct counters *list, uint64_t value, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(list->names[list->count], ETH_GSTRING_LEN, format, arguments);
    va_end(arguments);
    list->values[list->count++] = value;
}

static struct counters read_xstats(struct fake_nic *nic)
{
    struct counters list = {0};

    pthread_mutex_lock(&nic->lock);
    add(&list, nic->missed, nic->quirks->bifurcated ? "rx_out_of_buffer" : "rx_missed_errors");
    if (nic->quirks->bifurcated)
        add(&list, nic->overruns, "rx_phy_discard_packets");
    for (unsigned kind = 0; kind < 4 && !nic->quirks->bifurcated; kind++) {
        const uint64_t *pauses = nic->pauses[kind / 2][kind % 2];
        const char *what = kind % 2 ? "xoff" : "xon";

        add(&list, pauses[FAKE_LINK], "%s_%s_packets", directions[kind / 2], what);
        for (unsigned i = 0; i < FAKE_CLASSES; i++) {
            if (nic->quirks->dcb == FAKE_ICE_DCB)
                add(&list, pauses[i], "priority_%s_%s_tc%u", what, directions[kind / 2], i);
            else if (nic->quirks->counts_pfc)
                add(&list, pauses[i], "%s_priority%u_%s_packets", directions[kind / 2], i, what);
        }
    }
    pthread_mutex_unlock(&nic->lock);
    return list;
}

int rte_eth_xstats_get_names(uint16_t port_id, struct rte_eth_xstat_name *xstats_names,
                             unsigned int size)
{
    if (!fake_nic_of(port_id))
        return REAL(rte_eth_xstats_get_names)(port_id, xstats_names, size);

    struct counters list = read_xstats(fake_nic_of(port_id));
    for (unsigned i = 0; i < list.count && i < size; i++)
        memcpy(xstats_names[i].name, list.names[i], ETH_GSTRING_LEN);
    return (int)list.count;
}

int rte_eth_xstats_get(uint16_t port_id, struct rte_eth_xstat *xstats, unsigned int n)
{
    if (!fake_nic_of(port_id))
        return REAL(rte_eth_xstats_get)(port_id, xstats, n);

    struct counters list = read_xstats(fake_nic_of(port_id));
    for (unsigned i = 0; i < list.count && i < n; i++)
        xstats[i] = (struct rte_eth_xstat){i, list.values[i]};
    return (int)list.count;
}

static struct counters read_set(struct fake_nic *nic, uint32_t set)
{
    struct counters list = {0};

    if (set == ETH_SS_PRIV_FLAGS) {
        add(&list, 0, "rx_striding_rq");
        if (nic->dropless_rq >= 0)
            add(&list, 0, "dropless_rq");
    }
    pthread_mutex_lock(&nic->lock);
    for (unsigned sent = 0; sent < 2 && set == ETH_SS_STATS; sent++) {
        const uint64_t *xon = nic->pauses[sent][false], *xoff = nic->pauses[sent][true];

        add(&list, SINCE_BOOT + xon[FAKE_LINK] + xoff[FAKE_LINK], "%s_global_pause",
            directions[sent]);
        for (unsigned i = 0; i < FAKE_CLASSES; i++) {
            add(&list, SINCE_BOOT + xon[i] + xoff[i], "%s_prio%u_pause", directions[sent], i);
            add(&list, 77 * xoff[i], "%s_prio%u_pause_duration", directions[sent], i);
        }
    }
    pthread_mutex_unlock(&nic->lock);
    return list;
}

static int answer_ethtool(struct fake_nic *nic, void *command)
{
    struct ethtool_sset_info *size = command;
    struct ethtool_gstrings *names = command;
    struct counters list;

    switch (*(uint32_t *)command) {
    case ETHTOOL_GSSET_INFO:
        list = read_set(nic, (uint32_t)__builtin_ctzll(size->sset_mask));
        memcpy(size + 1, &list.count, sizeof(list.count));
        return 0;
    case ETHTOOL_GSTRINGS:
        list = read_set(nic, names->string_set);
        memcpy(names + 1, list.names, (size_t)list.count * ETH_GSTRING_LEN);
        return 0;
    case ETHTOOL_GSTATS:
        list = read_set(nic, ETH_SS_STATS);
        memcpy((struct ethtool_stats *)command + 1, list.values, list.count * sizeof(uint64_t));
        return 0;
    case ETHTOOL_GDRVINFO:
        memcpy(((struct ethtool_drvinfo *)command)->bus_info, FAKE_ADDRESS, sizeof(FAKE_ADDRESS));
        return 0;
    case ETHTOOL_GPFLAGS:
        ((struct ethtool_value *)command)->data = nic->dropless_rq > 0 ? 2 : 1;
        return 0;
    default:
        return -1;
    }
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    struct ifreq *argument = va_arg(arguments, struct ifreq *);
    va_end(arguments);
    if (request == SIOCETHTOOL && strcmp(argument->ifr_name, FAKE_INTERFACE) == 0)
        return answer_ethtool(fake_nic_in_kernel(), argument->ifr_data);
    return REAL(ioctl)(fd, request, argument);
}

char *if_indextoname(unsigned int ifindex, char ifname[IF_NAMESIZE])
{
    if (ifindex < FAKE_INDEX)
        return REAL(if_indextoname)(ifindex, ifname);
    return memcpy(ifname, FAKE_INTERFACE, sizeof(FAKE_INTERFACE));
}
