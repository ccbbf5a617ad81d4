/* A modelled NIC's settings, as plain values: [nic] of rocesw-gen's files and of lab scenarios. */
#pragma once

#include "lib/config/setting.h"
#include "lib/tick.h"

enum nic_notify {
    NIC_NOTIFY_CNP,
    NIC_NOTIFY_ACK,
    NIC_NOTIFY_OFF,
};

/* Each field is explained in nic_setting_table. */
struct nic_settings {
    uint64_t path_mtu;
    uint64_t window_frames;
    uint64_t ack_interval;
    uint64_t ack_dscp;
    bool repeat_nak;
    bool any_order;
    tick_t nak_delay;
    tick_t ack_timeout;
    uint64_t retries;
    unsigned notify; /* enum nic_notify */
    tick_t cnp_interval;
    uint64_t cnp_dscp;
    bool obey_pfc;
    tick_t pfc_delay;
    bool check_icrc;
};

extern const struct setting nic_setting_table[];

/* Replaces each `auto` that depends on the link's speed. */
void nic_settings_resolve(struct nic_settings *settings, uint64_t speed_bps);
