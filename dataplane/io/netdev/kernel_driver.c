#include "dataplane/io/netdev/kernel_driver.h"

#include <string.h>

#include "dataplane/io/eal/hardware.h"
#include "dataplane/io/netdev/ethtool.h"

/* Each installs a filter for EtherType 0x8808, so that a VF cannot pause the link. */
static bool drops_pfc(const char *driver)
{
    return strcmp(driver, "ice") == 0 || strcmp(driver, "i40e") == 0;
}

void kernel_driver_check(struct device *device, int fd)
{
    const struct device_flow_ctrl *flow_ctrl = &device->spec->flow_ctrl;
    const char *name = device->identity;
    struct ethtool_driver driver = ethtool_driver(fd, name);

    if (strcmp(driver.name, "mlx5_core") == 0)
        hardware_warn_roce_enabled(device, driver.address);
    device->info.drops_pfc = flow_ctrl->sends_frames && drops_pfc(driver.name);
    if (!flow_ctrl->lossless)
        return;
    if (device->info.drops_pfc)
        device_notify(device,
                      "warning: Linux's %s driver drops the PFC frames that software sends; give "
                      "the NIC to DPDK, as 'device = %s', or set pfc_send = tunnel if the peer is "
                      "rocesw",
                      driver.name, driver.address);
    if (flow_ctrl->reads_frames && ethtool_link_pause(fd, name))
        device_notify(device,
                      "warning: %s has 802.3x flow control on, which pauses every priority and may "
                      "keep PFC frames from the switch; run 'ethtool -A %s autoneg off rx off tx "
                      "off', and test the NIC with 'rocesw doctor loop'",
                      name, name);
}
