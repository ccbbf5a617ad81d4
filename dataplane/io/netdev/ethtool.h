/*
 * Ethtool ioctls on a Linux interface. `fd` is any socket in its namespace. They need no DPDK and
 * keep no state.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both are empty if the driver does not report them. */
struct ethtool_driver {
    char name[32];
    char address[32]; /* on its bus */
};

struct ethtool_driver ethtool_driver(int fd, const char *name);

/* True also if the driver cannot say. */
bool ethtool_carrier(int fd, const char *name);

/* The link's speed, or 0 if it is down or its driver cannot say. */
uint64_t ethtool_speed_bps(int fd, const char *name);

/* The highest speed at which the link may come up, or 0 if its driver does not say. */
uint64_t ethtool_highest_speed_bps(int fd, const char *name);

/* Whether the NIC is set to send or obey 802.3x pauses. */
bool ethtool_link_pause(int fd, const char *name);

/* The receive queues in use: at least 1. */
uint32_t ethtool_rx_queues(int fd, const char *name);

/* Features have the kernel's names, such as "rx-gro". One that it does not know is off. */
bool ethtool_feature(int fd, const char *name, const char *feature);
void ethtool_set_feature(int fd, const char *name, const char *feature, bool on);

/* A driver's private flag: 1, 0, or a negative errno. */
int ethtool_private_flag(int fd, const char *name, const char *flag);

/* Calls `visit` for each counter that `ethtool -S` shows. */
void ethtool_counters(int fd, const char *name,
                      void (*visit)(void *context, const char *counter, uint64_t value),
                      void *context);
