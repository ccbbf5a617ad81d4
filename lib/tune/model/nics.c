#include "lib/tune/model/nics.h"

#include "lib/host/settings.h"

#define MBPS UINT64_C(1000000)

const char *const nic_names[] = {"default", "connectx", "ns3", NULL};

/* As in conf/lab/connectx.ini and conf/lab/ns3.ini. */
struct model_hosts nic_hosts(enum nic_model nic)
{
    struct model_hosts hosts;
    struct dcqcn_settings *dcqcn = &hosts.dcqcn;
    struct nic_settings defaults;
    struct error unused;

    settings_reset(dcqcn_setting_table, dcqcn, &unused);
    settings_reset(nic_setting_table, &defaults, &unused);
    hosts.cnp_interval = defaults.cnp_interval;
    hosts.ack_interval = defaults.ack_interval;
    if (nic == NIC_DEFAULT)
        return hosts;

    dcqcn->alpha_interval = TICKS_PER_US;
    dcqcn->decrease_interval = 4 * TICKS_PER_US;
    dcqcn->increase_interval = 300 * TICKS_PER_US;
    dcqcn->clamp_target = false;
    if (nic == NIC_CONNECTX) {
        hosts.cnp_interval = 4 * TICKS_PER_US;
        dcqcn->gain = 5.0 / 1024;
        dcqcn->min_bps = MBPS;
        dcqcn->increase_bytes = UINT64_C(32767) * 64;
        dcqcn->additive_bps = 5 * MBPS;
        dcqcn->hyper_bps = 50 * MBPS;
    } else {
        hosts.cnp_interval = 0;
        hosts.ack_interval = 1;
        dcqcn->gain = 1.0 / 256;
        dcqcn->min_bps = 100 * MBPS;
        dcqcn->additive_bps = 40 * MBPS;
        dcqcn->hyper_bps = 100 * MBPS;
    }
    return hosts;
}
