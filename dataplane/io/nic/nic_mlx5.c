/* Checks a ConnectX's settings that belong to Linux, and gives the commands for those that differ.
 */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/io/eal/hardware.h"
#include "dataplane/io/netdev/ethtool.h"
#include "dataplane/io/nic/linux_settings.h"
#include "dataplane/io/nic/nic.h"

#define DELAY_DROP_RX_QUEUES 1 /* the bit of delay_drop that is not for hairpin queues */
#define DELAY_DROP_TIME (100 * TICKS_PER_MS) /* the longest that Linux sets */

static const char *name_of(const struct nic *nic)
{
    return *nic->kernel_name ? nic->kernel_name : "INTERFACE";
}

/* `dropless_rq` rearms delay_drop after a timeout. It is negative if the driver has no such flag.
 */
static int check_delay_drop(struct nic *nic, const struct devargs *devargs, int dropless_rq,
                            struct error *error)
{
    const struct device *device = &nic->ethdev.device;
    bool delays = devargs_number(devargs, "delay_drop", 0) & DELAY_DROP_RX_QUEUES;
    bool backpressure = nic->flow_ctrl.backpressure;

    nic->holds_peer &= dropless_rq > 0;
    if (backpressure && !delays)
        return error_set(
            error, ENOTSUP, "%s drops frames as soon as its ring is full; %sset pfc_send = frames",
            device->info.driver, dropless_rq < 0 ? "" : "add ',delay_drop=1' to the device, or ");
    if (dropless_rq < 0 && nic->flow_ctrl.lossless)
        device_notify(device,
                      "warning: no ConnectX mode is known to be lossless with this kernel's "
                      "driver, which lacks the dropless_rq of NVIDIA's (MLNX_OFED or DOCA); %s",
                      backpressure ? "a full ring drops, so the best is pfc_send = frames"
                                   : "test the card with 'rocesw doctor loop'");
    if (dropless_rq == 0 && delays)
        device_notify(device,
                      "warning: delay_drop stays off after its first timeout; run "
                      "'ethtool --set-priv-flags %s dropless_rq on'",
                      name_of(nic));
    return 0;
}

static void check_roce(const struct nic *nic, const char *address)
{
    int enabled = linux_devlink_flag(address, "enable_roce");

    if (enabled > 0)
        device_notify(&nic->ethdev.device, "warning: the NIC's own RoCE is on");
    if (enabled)
        hardware_warn_roce_enabled(&nic->ethdev.device, *address ? address : "ADDRESS");
}

/* The card trusts PCP until some DSCP has an entry. One that has none keeps its top three bits. */
static void check_dscps(const struct nic *nic, const struct linux_dcb *dcb)
{
    const uint8_t *ours = nic->ethdev.device.spec->dscp_priority;
    char pairs[DSCP_VALUES * sizeof(" 63:7")] = "";

    for (unsigned dscp = 0; ours && dscp < DSCP_VALUES; dscp++) {
        unsigned its = dcb->dscps >> dscp & 1 ? dcb->dscp_priority[dscp] : dscp / 8;
        bool matters = nic->flow_ctrl.lossless & (1U << its | 1U << ours[dscp]);

        if (matters && (its != ours[dscp] || !dcb->dscps))
            snprintf(pairs + strlen(pairs), sizeof(pairs) - strlen(pairs), " %u:%u", dscp,
                     ours[dscp]);
    }
    if (*pairs)
        device_notify(&nic->ethdev.device,
                      "warning: the NIC %s, so it pauses the wrong frames; run 'dcb app replace "
                      "dev %s dscp-prio%s'",
                      dcb->dscps ? "maps DSCP otherwise than the switch" : "does not trust DSCP",
                      name_of(nic), pairs);
}

static void check_pfc(struct nic *nic)
{
    const struct device *device = &nic->ethdev.device;
    char command[128];
    struct linux_dcb dcb;
    int status = linux_dcb_get(nic->kernel_name, &dcb);

    snprintf(command, sizeof(command), "dcb pfc set dev %s prio-pfc all:off", name_of(nic));
    FOR_EACH_BIT (priority, nic->flow_ctrl.lossless)
        sprintf(command + strlen(command), " %c:on", (char)('0' + priority));
    if (status < 0) {
        device_notify(device,
                      "warning: its PFC is set through Linux, and cannot be read (%s); run '%s', "
                      "and 'dcb app replace dev %s dscp-prio DSCP:PRIORITY' for each DSCP in use",
                      strerror(-status), command, name_of(nic));
        return;
    }
    if (dcb.pfc != nic->flow_ctrl.lossless)
        device_notify(device,
                      "warning: the NIC's PFC is not on just the lossless priorities; run '%s'",
                      command);
    nic->holds_peer &= !(nic->flow_ctrl.lossless & ~dcb.pfc);
    check_dscps(nic, &dcb);
}

int nic_check_mlx5(struct nic *nic, const struct devargs *devargs, struct error *error)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return error_set(error, errno, "cannot ask Linux about the NIC: %s", strerror(errno));

    int dropless_rq = ethtool_private_flag(fd, nic->kernel_name, "dropless_rq");
    struct ethtool_driver driver = ethtool_driver(fd, nic->kernel_name);
    close(fd);

    int status = check_delay_drop(nic, devargs, dropless_rq, error);
    if (status < 0)
        return status;
    check_roce(nic, devargs->pci ? devargs->name : driver.address);
    if (nic->flow_ctrl.nic_obeys)
        check_pfc(nic);
    nic->ethdev.device.info.ring_hold = nic->holds_peer ? DELAY_DROP_TIME : 0;
    return 0;
}
