/* What control has told a switch, and what the switch was made with. For the control thread. */
#pragma once

#include "dataplane/switch.h"
#include "dataplane/tables.h"

/* The arrays are indexed by port, and last as long as the switch. */
struct sw_info {
    uint64_t identity; /* in OAM frames; it differs from run to run, and is never 0 */
    bool resident;     /* as in struct sw_options */
    const struct port_device_info *devices;
    const bool *links;     /* as last given to sw_set_link */
    const uint8_t *owners; /* the worker that transmits */
};

struct sw_info sw_info_read(const struct sw *sw);

/* The newest tables. Any change to the switch may free them. */
const struct tables *sw_tables(const struct sw *sw);

/* As last given to the switch, or null. */
const struct kernel_routes *sw_kernel_routes(const struct sw *sw);

/* The indexes in use, with the vacant ones; and the most that there can ever be. */
unsigned sw_port_count(const struct sw *sw);
unsigned sw_port_capacity(const struct sw *sw);

unsigned sw_worker_count(const struct sw *sw);
