/* The NICs that the model knows by name, as plain values. */
#pragma once

#include "lib/tune/model/incast.h"

enum nic_model {
    NIC_DEFAULT,
    NIC_CONNECTX,
    NIC_NS3,
    NICS,
};

extern const char *const nic_names[];

struct model_hosts nic_hosts(enum nic_model nic);
