/* A NIC's own flow control: 802.3x pause, or PFC. */
#include <errno.h>
#include <string.h>

#include "dataplane/io/nic/nic.h"

/* With DCB each class has an eighth of the NIC's buffer: 48 KiB on an X550. */
#define CLASS_HIGH_WATER_KIB 24
#define CLASS_LOW_WATER_KIB 12

#define LINK_WATER_STEP_BYTES 16 /* of the e1000 family's registers */

int nic_no_pfc(const struct nic *nic, int status, struct error *error)
{
    const char *needs = nic->profile->pfc_needs;

    return error_set(error, -status,
                     "%s cannot set up priority flow control (%s)%s%s; set pfc_obey = software",
                     nic->ethdev.device.info.driver, strerror(-status),
                     needs ? ", which needs " : "", needs ? needs : "");
}

static int set_priority_pause(const struct nic *nic, struct error *error)
{
    enum rte_eth_fc_mode mode = nic->flow_ctrl.backpressure ? RTE_ETH_FC_FULL : RTE_ETH_FC_RX_PAUSE;
    uint32_t units_per_kib = nic->profile->pfc_water_in_bytes ? 1024 : 1;

    FOR_EACH_BIT (priority, nic->flow_ctrl.lossless) {
        struct rte_eth_pfc_conf conf = {
            .fc = {.mode = mode,
                   .high_water = CLASS_HIGH_WATER_KIB * units_per_kib,
                   .low_water = CLASS_LOW_WATER_KIB * units_per_kib,
                   .pause_time = UINT16_MAX,
                   .send_xon = 1},
            .priority = (uint8_t)priority,
        };
        int status = rte_eth_dev_priority_flow_ctrl_set(nic->ethdev.port, &conf);

        if (status < 0)
            return nic_no_pfc(nic, status, error);
    }
    if (nic->flow_ctrl.backpressure)
        device_notify(&nic->ethdev.device,
                      "warning: the NIC takes a frame's priority from its VLAN tag, so it pauses "
                      "no sender of untagged frames");
    return 0;
}

/* Forces the setting where the driver lets us. igb, em and igc insist on negotiating it. */
static int force_link_pause(const struct nic *nic, struct rte_eth_fc_conf conf)
{
    conf.autoneg = 0;
    int status = rte_eth_dev_flow_ctrl_set(nic->ethdev.port, &conf);

    if (status != -ENOTSUP || !nic->old_flow_control.autoneg)
        return status;
    conf.autoneg = nic->old_flow_control.autoneg;
    return rte_eth_dev_flow_ctrl_set(nic->ethdev.port, &conf);
}

/* A link has one kind of pause, and 802.3x is off unless it is what holds the peer. */
static bool sends_link_pause(const struct nic *nic)
{
    return nic->flow_ctrl.backpressure && !nic->flow_ctrl.nic_obeys;
}

static int set_link_pause(struct nic *nic, struct error *error)
{
    const struct device_flow_ctrl *flow_ctrl = &nic->flow_ctrl;
    const struct device *device = &nic->ethdev.device;
    int status = rte_eth_dev_flow_ctrl_get(nic->ethdev.port, &nic->old_flow_control);
    struct rte_eth_fc_conf conf = nic->old_flow_control;

    conf.mode = !sends_link_pause(nic)    ? RTE_ETH_FC_NONE
                : flow_ctrl->reads_frames ? RTE_ETH_FC_FULL
                                          : RTE_ETH_FC_TX_PAUSE;
    conf.mac_ctrl_frame_fwd = 1;
    conf.send_xon = 1;
    if (nic->profile->link_water_too_high) {
        conf.high_water = RTE_ALIGN_FLOOR(conf.high_water / 2, LINK_WATER_STEP_BYTES);
        conf.low_water = RTE_ALIGN_FLOOR(conf.low_water / 2, LINK_WATER_STEP_BYTES);
    }
    if (status == 0)
        status = force_link_pause(nic, conf);
    nic->has_old_flow_control = status == 0;
    if (status < 0 && sends_link_pause(nic))
        return error_set(error, -status,
                         "%s cannot turn on link-level pause (%s), so backpressure would lose "
                         "frames; set pfc_send = frames",
                         device->info.driver, strerror(-status));
    if (status < 0 && status != -ENOTSUP && flow_ctrl->reads_frames)
        device_notify(device, "warning: %s refuses to pass PFC frames to software (%s)",
                      device->info.driver, strerror(-status));
    return 0;
}

static void describe_ring(struct nic *nic)
{
    struct device_info *info = &nic->ethdev.device.info;

    info->ring_overflows = !nic->holds_peer || nic->pause_is_off || info->ring_hold;
}

int nic_set_flow_control(struct nic *nic, struct error *error)
{
    bool linux_has_set_pfc = nic->flow_ctrl.nic_obeys && !nic->uses_dcb;
    /* Also before PFC, which ixgbe would otherwise replace by the negotiated 802.3x mode. */
    int status = linux_has_set_pfc ? 0 : set_link_pause(nic, error);

    if (status == 0 && nic->uses_dcb)
        status = set_priority_pause(nic, error);
    describe_ring(nic);
    return status;
}

/* i40e and the e1000 family only advertise the setting, and use what the peer agrees to. */
void nic_check_link_pause(struct nic *nic)
{
    struct rte_eth_fc_conf conf;

    if (!sends_link_pause(nic) || nic->profile->is_mlx5 ||
        rte_eth_dev_flow_ctrl_get(nic->ethdev.port, &conf) < 0)
        return;

    bool is_off = conf.mode != RTE_ETH_FC_FULL && conf.mode != RTE_ETH_FC_TX_PAUSE;
    if (is_off == nic->pause_is_off)
        return;
    nic->pause_is_off = is_off;
    describe_ring(nic);
    device_notify(&nic->ethdev.device, "%s",
                  is_off ? "warning: the link negotiated no 802.3x pause, so backpressure loses "
                           "frames; on the peer, run 'ethtool -A INTERFACE rx on tx on'"
                         : "the link has now negotiated 802.3x pause");
}

/* On mlx5 the setting is the kernel's, and would outlive us. */
void nic_restore_flow_control(struct nic *nic)
{
    if (nic->has_old_flow_control)
        rte_eth_dev_flow_ctrl_set(nic->ethdev.port, &nic->old_flow_control);
}
