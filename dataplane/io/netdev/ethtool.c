#include "dataplane/io/netdev/ethtool.h"

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "lib/util.h"

#define BPS_PER_MBPS UINT64_C(1000000)
#define FEATURE_BLOCKS 8 /* of 32; the kernel has 2 */

/*
 * Buffers are this many times too large: the kernel ignores their length, and its count may grow.
 */
#define GROWTH_ROOM 4

static int ethtool_ioctl(int fd, const char *name, void *command)
{
    struct ifreq request = {.ifr_data = command};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    return ioctl(fd, SIOCETHTOOL, &request) < 0 ? -errno : 0;
}

struct ethtool_driver ethtool_driver(int fd, const char *name)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ethtool_driver driver = {0};

    if (ethtool_ioctl(fd, name, &info) == 0) {
        memcpy(driver.name, info.driver, sizeof(driver.name) - 1);
        memcpy(driver.address, info.bus_info, sizeof(driver.address) - 1);
    }
    return driver;
}

bool ethtool_carrier(int fd, const char *name)
{
    struct ethtool_value carrier = {.cmd = ETHTOOL_GLINK};

    return ethtool_ioctl(fd, name, &carrier) < 0 || carrier.data;
}

bool ethtool_link_pause(int fd, const char *name)
{
    struct ethtool_pauseparam pause = {.cmd = ETHTOOL_GPAUSEPARAM};

    return ethtool_ioctl(fd, name, &pause) == 0 && (pause.rx_pause || pause.tx_pause);
}

uint32_t ethtool_rx_queues(int fd, const char *name)
{
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

    if (ethtool_ioctl(fd, name, &channels) < 0 || channels.rx_count + channels.combined_count == 0)
        return 1;
    return channels.rx_count + channels.combined_count;
}

/* Returns the names of a set, for the caller to free, or null. */
static struct ethtool_gstrings *read_names(int fd, const char *name, enum ethtool_stringset set)
{
    union {
        struct ethtool_sset_info head;
        char room[sizeof(struct ethtool_sset_info) + sizeof(uint32_t)];
    } size = {.head = {.cmd = ETHTOOL_GSSET_INFO, .sset_mask = UINT64_C(1) << set}};
    uint32_t count;

    if (ethtool_ioctl(fd, name, &size) < 0 || !size.head.sset_mask)
        return NULL;
    memcpy(&count, size.room + sizeof(size.head), sizeof(count));

    struct ethtool_gstrings *names =
        calloc(1, sizeof(*names) + (size_t)count * GROWTH_ROOM * ETH_GSTRING_LEN);
    if (!names)
        return NULL;
    *names = (struct ethtool_gstrings){.cmd = ETHTOOL_GSTRINGS, .string_set = set, .len = count};
    if (ethtool_ioctl(fd, name, names) == 0)
        return names;
    free(names);
    return NULL;
}

static const char *name_at(const struct ethtool_gstrings *names, size_t index)
{
    return (const char *)names->data + index * ETH_GSTRING_LEN;
}

/* Returns the place of `wanted` in its set, or -1. */
static int find_name(int fd, const char *name, enum ethtool_stringset set, const char *wanted)
{
    struct ethtool_gstrings *names = read_names(fd, name, set);
    int index = names ? (int)names->len - 1 : -1;

    while (index >= 0 && strncmp(name_at(names, (size_t)index), wanted, ETH_GSTRING_LEN) != 0)
        index--;
    free(names);
    return index;
}

/* Three masks of link modes follow the settings: ours supported, ours advertised, the peer's. */
union link_settings {
    struct ethtool_link_settings head;
    uint32_t words[sizeof(struct ethtool_link_settings) / sizeof(uint32_t) + 3 * (size_t)INT8_MAX];
};

/* The first call only learns the length of a mask, which the kernel gives negated. */
static bool read_link_settings(int fd, const char *name, union link_settings *settings)
{
    *settings = (union link_settings){.head.cmd = ETHTOOL_GLINKSETTINGS};
    if (ethtool_ioctl(fd, name, settings) < 0 || settings->head.link_mode_masks_nwords >= 0)
        return false;
    settings->head.link_mode_masks_nwords = (int8_t)-settings->head.link_mode_masks_nwords;
    return ethtool_ioctl(fd, name, settings) == 0;
}

uint64_t ethtool_speed_bps(int fd, const char *name)
{
    union link_settings settings;

    if (!read_link_settings(fd, name, &settings) || settings.head.speed == (uint32_t)SPEED_UNKNOWN)
        return 0;
    return settings.head.speed * BPS_PER_MBPS;
}

/* A link mode's name starts with its speed, as in "25000baseCR/Full", unless it has none. */
uint64_t ethtool_highest_speed_bps(int fd, const char *name)
{
    union link_settings settings;
    struct ethtool_gstrings *modes =
        read_link_settings(fd, name, &settings) ? read_names(fd, name, ETH_SS_LINK_MODES) : NULL;
    const uint32_t *supported = settings.words + sizeof(settings.head) / sizeof(uint32_t);
    uint64_t mbps = 0;

    for (size_t mode = 0; modes && mode < modes->len; mode++)
        if ((int)(mode / 32) < settings.head.link_mode_masks_nwords &&
            supported[mode / 32] >> mode % 32 & 1)
            mbps = max_u64(mbps, strtoull(name_at(modes, mode), NULL, 10));
    free(modes);
    return mbps * BPS_PER_MBPS;
}

/* These two are struct ethtool_gfeatures and struct ethtool_sfeatures, with room for blocks. */
struct feature_states {
    uint32_t cmd, size;
    struct ethtool_get_features_block blocks[FEATURE_BLOCKS];
};

struct feature_changes {
    uint32_t cmd, size;
    struct ethtool_set_features_block blocks[FEATURE_BLOCKS];
};

/* Returns the feature's bit, or -1. */
static int read_features(int fd, const char *name, const char *feature,
                         struct feature_states *states)
{
    int bit = find_name(fd, name, ETH_SS_FEATURES, feature);

    *states = (struct feature_states){.cmd = ETHTOOL_GFEATURES, .size = FEATURE_BLOCKS};
    return ethtool_ioctl(fd, name, states) == 0 && states->size <= FEATURE_BLOCKS ? bit : -1;
}

bool ethtool_feature(int fd, const char *name, const char *feature)
{
    struct feature_states states;
    int bit = read_features(fd, name, feature, &states);

    return bit >= 0 && states.blocks[bit / 32].active >> bit % 32 & 1;
}

void ethtool_set_feature(int fd, const char *name, const char *feature, bool on)
{
    struct feature_states states;
    int bit = read_features(fd, name, feature, &states);
    struct feature_changes changes = {.cmd = ETHTOOL_SFEATURES, .size = states.size};

    if (bit < 0)
        return;
    changes.blocks[bit / 32].valid = 1U << bit % 32;
    changes.blocks[bit / 32].requested = (uint32_t)on << bit % 32;
    ethtool_ioctl(fd, name, &changes);
}

int ethtool_private_flag(int fd, const char *name, const char *flag)
{
    struct ethtool_value flags = {.cmd = ETHTOOL_GPFLAGS};
    int bit = find_name(fd, name, ETH_SS_PRIV_FLAGS, flag);
    int status = bit < 0 || bit >= 32 ? -ENOENT : ethtool_ioctl(fd, name, &flags);

    return status < 0 ? status : (int)(flags.data >> bit & 1);
}

void ethtool_counters(int fd, const char *name,
                      void (*visit)(void *context, const char *counter, uint64_t value),
                      void *context)
{
    struct ethtool_gstrings *names = read_names(fd, name, ETH_SS_STATS);
    struct ethtool_stats *values =
        names ? calloc(1, sizeof(*values) + (size_t)names->len * GROWTH_ROOM * sizeof(uint64_t))
              : NULL;

    if (values) {
        *values = (struct ethtool_stats){.cmd = ETHTOOL_GSTATS, .n_stats = names->len};
        bool agree = ethtool_ioctl(fd, name, values) == 0 && values->n_stats == names->len;

        for (size_t i = 0; agree && i < names->len; i++) {
            char counter[ETH_GSTRING_LEN + 1] = "";

            memcpy(counter, name_at(names, i), ETH_GSTRING_LEN);
            visit(context, counter, values->data[i]);
        }
    }
    free(values);
    free(names);
}
