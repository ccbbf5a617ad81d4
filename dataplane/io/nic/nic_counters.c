/* The pause and drop counters that drivers keep under names of their own. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/io/netdev/ethtool.h"
#include "dataplane/io/nic/nic.h"

#define AT(field) offsetof(struct device_stats, field)

/* A '#' stands for a priority. rx_out_of_buffer is not here, since mlx5 gives it as `imissed`. */
static const struct {
    const char *name;
    size_t offset;
} counters[] = {
    /* Intel's xstats */
    {"rx_priority#_xoff_packets", AT(rx.xoff)},
    {"rx_priority#_xon_packets", AT(rx.xon)},
    {"tx_priority#_xoff_packets", AT(tx.xoff)},
    {"tx_priority#_xon_packets", AT(tx.xon)},
    {"rx_xoff_packets", AT(rx.link)},
    {"rx_xon_packets", AT(rx.link)},
    {"tx_xoff_packets", AT(tx.link)},
    {"tx_xon_packets", AT(tx.link)},
    /* ice's, from DPDK 25.11. Each priority has the class of its number. */
    {"priority_xoff_rx_tc#", AT(rx.xoff)},
    {"priority_xon_rx_tc#", AT(rx.xon)},
    {"priority_xoff_tx_tc#", AT(tx.xoff)},
    {"priority_xon_tx_tc#", AT(tx.xon)},
    /* mlx5's xstats */
    {"rx_phy_discard_packets", AT(rx_missed)},
    {"tx_phy_discard_packets", AT(tx_errors)},
    /* mlx5's, through ethtool. They do not tell XON from XOFF. */
    {"rx_prio#_pause", AT(rx.xoff)},
    {"tx_prio#_pause", AT(tx.xoff)},
    {"rx_global_pause", AT(rx.link)},
    {"tx_global_pause", AT(tx.link)},
};

/* Returns the priority in `name`, 0 if the pattern has none, or -1 if they differ. */
static int match(const char *pattern, const char *name)
{
    int priority = 0;

    for (; *pattern; pattern++, name++) {
        if (*pattern == '#' && *name >= '0' && *name < '0' + PRIORITIES)
            priority = *name - '0';
        else if (*pattern != *name)
            return -1;
    }
    return *name ? -1 : priority;
}

static void add_counter(void *stats, const char *name, uint64_t value)
{
    for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
        int priority = match(counters[i].name, name);

        if (priority >= 0)
            ((uint64_t *)((char *)stats + counters[i].offset))[priority] += value;
    }
}

static void add_xstats(uint16_t port, struct device_stats *stats)
{
    int count = rte_eth_xstats_get_names(port, NULL, 0);

    if (count <= 0)
        return;

    struct rte_eth_xstat_name *names = calloc((size_t)count, sizeof(*names));
    struct rte_eth_xstat *values = calloc((size_t)count, sizeof(*values));
    if (names && values && rte_eth_xstats_get_names(port, names, (unsigned)count) == count &&
        rte_eth_xstats_get(port, values, (unsigned)count) == count)
        for (int i = 0; i < count; i++)
            if (values[i].id < (uint64_t)count)
                add_counter(stats, names[values[i].id].name, values[i].value);
    free(names);
    free(values);
}

void nic_read_counters(const struct nic *nic, struct device_stats *stats)
{
    int fd = *nic->kernel_name ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

    *stats = (struct device_stats){0};
    add_xstats(nic->ethdev.port, stats);
    if (fd >= 0) {
        ethtool_counters(fd, nic->kernel_name, add_counter, stats);
        close(fd);
    }
}
