/*
 * Preloaded into roceswd, it makes each interface answer as a 100G NIC's Linux driver does:
 * FAKE_DRIVER names the driver, FAKE_PAUSE turns 802.3x on, and with no carrier there is no speed.
 */
#include <net/if.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

static void describe_link(int fd, struct ifreq request, struct ethtool_link_settings *settings)
{
    const unsigned mode = ETHTOOL_LINK_MODE_100000baseCR4_Full_BIT;
    struct ethtool_value carrier = {.cmd = ETHTOOL_GLINK};

    request.ifr_data = (void *)&carrier;
    if (syscall(SYS_ioctl, fd, SIOCETHTOOL, &request) == 0 && !carrier.data)
        settings->speed = (uint32_t)SPEED_UNKNOWN;
    if (settings->link_mode_masks_nwords > 0)
        settings->link_mode_masks[mode / 32] |= 1U << mode % 32;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    struct ifreq *interface = va_arg(arguments, struct ifreq *);
    va_end(arguments);

    int result = (int)syscall(SYS_ioctl, fd, request, interface);
    if (request != SIOCETHTOOL)
        return result;

    void *data = interface->ifr_data;
    struct ethtool_drvinfo *info = data;
    switch (*(uint32_t *)data) {
    case ETHTOOL_GDRVINFO:
        snprintf(info->driver, sizeof(info->driver), "%s", getenv("FAKE_DRIVER"));
        snprintf(info->bus_info, sizeof(info->bus_info), "0000:3b:00.0");
        break;
    case ETHTOOL_GPAUSEPARAM:
        ((struct ethtool_pauseparam *)data)->rx_pause = getenv("FAKE_PAUSE") != NULL;
        return 0;
    case ETHTOOL_GLINKSETTINGS:
        describe_link(fd, *interface, data);
        break;
    default:
        break;
    }
    return result;
}
