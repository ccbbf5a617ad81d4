/* What drivers do with PFC and RoCE, from the sources of DPDK 22.11 to 25.11. Not run on a NIC. */
#include <errno.h>
#include <string.h>

#include "dataplane/io/nic/nic.h"

static const struct nic_profile mlx5 = {
    .receives_pfc = NIC_PROBABLY_NOT,
    .pfc = NIC_PFC_BY_KERNEL,
    .is_mlx5 = true,
};

static const struct nic_profile ixgbe = {
    .sends_pfc = NIC_YES,
    .receives_pfc = NIC_PROBABLY_NOT,
    .vfs_stop_pfc = true,
    .dcb_queues = 128,
    .pfc_fails_on_x540 = true,
};

static const struct nic_profile ice = {
    .sends_pfc = NIC_YES,
    .receives_pfc = NIC_PROBABLY_NOT,
    .pfc_needs = "DPDK 25.11 or later",
    .pfc_water_in_bytes = true,
};

static const struct nic_profile igb = {
    .sends_pfc = NIC_YES,
    .receives_pfc = NIC_YES,
    .pfc = NIC_PFC_NONE,
    .link_water_too_high = true,
};

static const struct nic_profile em = {
    .sends_pfc = NIC_YES,
    .receives_pfc = NIC_YES,
    .pfc = NIC_PFC_NONE,
    .link_water_too_high = true,
    .second_tx_queue_fails = true,
    .loses_link_interrupts = true,
};

/* Its queues come in pairs, and the device would use the receive queue that nobody set up. */
static const struct nic_profile virtio = {
    .sends_pfc = NIC_YES,
    .receives_pfc = NIC_YES,
    .pfc = NIC_PFC_NONE,
    .second_tx_queue_fails = true,
};

static const struct nic_profile i40e = {NIC_NO, NIC_YES, .pfc = NIC_PFC_NONE};
static const struct nic_profile unknown;

static const struct nic_profile *profile_of(const char *driver)
{
    static const struct {
        const char *driver;
        const struct nic_profile *profile;
    } known[] = {
        {"mlx5_pci", &mlx5},   {"mlx5_auxiliary", &mlx5}, {"net_i40e", &i40e},
        {"net_ixgbe", &ixgbe}, {"net_ice", &ice},         {"net_e1000_igb", &igb},
        {"net_igc", &igb},     {"net_e1000_em", &em},     {"net_virtio", &virtio},
    };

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
                      "with 'rocesw doctor loop'",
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
    if (!nic->flow_ctrl.reads_frames || !nic->flow_ctrl.lossless)
        return 0;
    if (profile->receives_pfc == NIC_PROBABLY_NOT)
        device_notify(device,
                      "warning: %s probably keeps PFC frames from software, so the peer's pauses "
                      "go unheard; set pfc_obey = nic%s%s",
                      device->info.driver, profile->pfc_needs ? ", which needs " : "",
                      profile->pfc_needs ? profile->pfc_needs : "");
    if (profile->receives_pfc == NIC_UNKNOWN)
        device_notify(device,
                      "warning: whether %s passes the peer's PFC frames to software is not known; "
                      "test it with 'rocesw doctor loop'",
                      device->info.driver);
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

    nic->uses_dcb = nic->flow_ctrl.nic_obeys && profile->pfc == NIC_PFC_BY_ETHDEV;
    /* DCB sorts frames by their VLAN tags, and untagged ones fall in a class that is lossy. */
    nic->holds_peer = nic->flow_ctrl.backpressure && (!nic->uses_dcb || device->spec->tagged);
    if (check_pfc_send(nic, info->max_vfs > 0, error) < 0 || check_pfc_obey(nic, error) < 0)
        return -ENOTSUP;
    device_notify(device, "%s passes PFC frames from software: %s; to software: %s; UDP 4791: %s",
                  info->driver_name, support_names[profile->sends_pfc],
                  support_names[profile->receives_pfc],
                  profile->is_mlx5      ? "only with RoCE off"
                  : profile == &unknown ? support_names[NIC_UNKNOWN]
                                        : support_names[NIC_YES]);
    return profile->is_mlx5 ? nic_check_mlx5(nic, devargs, error) : 0;
}
