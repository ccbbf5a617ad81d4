/* What drivers do with PFC and RoCE, from the sources of DPDK 22.11 to 25.11. Not run on a NIC. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/io/eal/hardware.h"
#include "dataplane/io/netdev/ethtool.h"
#include "dataplane/io/nic/nic.h"

#define DELAY_DROP_RX_QUEUES 1 /* the bit of mlx5's delay_drop that is not for hairpin queues */

static const struct nic_profile mlx5 = {
    .receives_pfc = NIC_PROBABLY_NOT,
    .pfc = NIC_PFC_BY_KERNEL,
    .does_roce = true,
    .needs_delay_drop = true,
};

static const struct nic_profile i40e = {NIC_NO, NIC_YES, .pfc = NIC_PFC_NONE};
static const struct nic_profile ixgbe = {NIC_YES, NIC_PROBABLY_NOT, .vfs_stop_pfc = true};
static const struct nic_profile ice = {NIC_YES, NIC_UNKNOWN, .pfc = NIC_PFC_BY_ETHDEV};
static const struct nic_profile igb = {NIC_YES, NIC_YES, .pfc = NIC_PFC_NONE};
static const struct nic_profile unknown;

static const struct nic_profile *profile_of(const char *driver)
{
    static const struct {
        const char *driver;
        const struct nic_profile *profile;
    } known[] = {{"mlx5_pci", &mlx5},    {"mlx5_auxiliary", &mlx5}, {"net_i40e", &i40e},
                 {"net_ixgbe", &ixgbe},  {"net_ice", &ice},         {"net_e1000_igb", &igb},
                 {"net_e1000_em", &igb}, {"net_igc", &igb}};

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (strcmp(driver, known[i].driver) == 0)
            return known[i].profile;
    return &unknown;
}

static int check_pfc_send(const struct nic *nic, bool has_vfs, struct error *error)
{
    const struct device *device = &nic->ethdev.device;
    bool vfs_stop_it = has_vfs && nic->profile->vfs_stop_pfc;

    if (!nic->flow_ctrl.sends_frames || !nic->flow_ctrl.lossless)
        return 0;
    if (nic->profile->sends_pfc == NIC_NO || vfs_stop_it)
        return error_set(error, ENOTSUP,
                         "%s drops the PFC frames that software sends%s; set pfc_send = "
                         "backpressure, or tunnel if the peer is rocesw",
                         device->info.driver, vfs_stop_it ? " while the NIC has VFs" : "");
    if (nic->profile->sends_pfc == NIC_UNKNOWN)
        device_notify(device,
                      "warning: whether %s sends PFC frames from software is not known; test it "
                      "with 'rocesw doctor loop', and if not, set pfc_send = backpressure",
                      device->info.driver);
    return 0;
}

static int check_pfc_obey(const struct nic *nic, struct error *error)
{
    const struct device *device = &nic->ethdev.device;
    const struct nic_profile *profile = nic->profile;

    if (nic->flow_ctrl.nic_obeys && profile->pfc == NIC_PFC_NONE)
        return error_set(error, ENOTSUP,
                         "%s cannot set up priority flow control, but passes PFC frames on; set "
                         "pfc_obey = software",
                         device->info.driver);
    if (nic->flow_ctrl.reads_frames && profile->receives_pfc == NIC_PROBABLY_NOT)
        device_notify(device,
                      "warning: %s probably keeps PFC frames from software, so the peer's pauses "
                      "go unheard; set pfc_obey = nic",
                      device->info.driver);
    return 0;
}

/* The kernel driver owns PFC, so all that we can do is to give the commands. */
static void warn_kernel_pfc(const struct nic *nic)
{
    char priorities[PRIORITIES * sizeof(" 0:on")] = "";
    const char *name = *nic->kernel_name ? nic->kernel_name : "INTERFACE";

    FOR_EACH_BIT (priority, nic->flow_ctrl.lossless)
        sprintf(priorities + strlen(priorities), " %c:on", (char)('0' + priority));
    device_notify(&nic->ethdev.device,
                  "its PFC is set through Linux: run 'dcb pfc set dev %s prio-pfc all:off%s', and "
                  "'dcb app add dev %s dscp-prio DSCP:PRIORITY' for each DSCP in use",
                  name, priorities, name);
}

static bool rearms_delay_drop(const struct nic *nic)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool rearms = fd >= 0 && ethtool_private_flag(fd, nic->kernel_name, "dropless_rq") == 1;

    if (fd >= 0)
        close(fd);
    return rearms;
}

static int check_delay_drop(struct nic *nic, const struct devargs *devargs, struct error *error)
{
    const struct device *device = &nic->ethdev.device;

    if (!(devargs_number(devargs, "delay_drop", 0) & DELAY_DROP_RX_QUEUES)) {
        error_set(error, ENOTSUP,
                  "%s drops frames as soon as its ring is full; add ',delay_drop=1' to the device",
                  device->info.driver);
        if (nic->flow_ctrl.backpressure)
            return -ENOTSUP;
        device_notify(device, "%s", error->text);
    } else if (!rearms_delay_drop(nic)) {
        nic->drops_when_held = true;
        device_notify(device,
                      "warning: delay_drop lapses after 100 ms and stays off; run "
                      "'ethtool --set-priv-flags %s dropless_rq on'",
                      *nic->kernel_name ? nic->kernel_name : "INTERFACE");
    }
    return 0;
}

int nic_check_profile(struct nic *nic, const struct devargs *devargs,
                      const struct rte_eth_dev_info *info, struct error *error)
{
    static const char *const support_names[] = {[NIC_UNKNOWN] = "not known",
                                                [NIC_YES] = "yes",
                                                [NIC_NO] = "no",
                                                [NIC_PROBABLY_NOT] = "probably not"};
    const struct device *device = &nic->ethdev.device;
    const struct nic_profile *profile = nic->profile = profile_of(info->driver_name);

    if (check_pfc_send(nic, info->max_vfs > 0, error) < 0 || check_pfc_obey(nic, error) < 0 ||
        (profile->needs_delay_drop && check_delay_drop(nic, devargs, error) < 0))
        return -ENOTSUP;
    device_notify(device, "%s passes PFC frames from software: %s; to software: %s; UDP 4791: %s",
                  info->driver_name, support_names[profile->sends_pfc],
                  support_names[profile->receives_pfc],
                  profile->does_roce    ? "only with RoCE off"
                  : profile == &unknown ? support_names[NIC_UNKNOWN]
                                        : support_names[NIC_YES]);
    if (profile->does_roce)
        hardware_warn_roce_enabled(device, devargs->pci ? devargs->name : "ADDRESS");
    if (profile->pfc == NIC_PFC_BY_KERNEL && nic->flow_ctrl.nic_obeys)
        warn_kernel_pfc(nic);
    return 0;
}
