#include "dataplane/stats/switch_info.h"

#include "dataplane/state.h"

struct sw_info sw_info_read(const struct sw *sw)
{
    return (struct sw_info){sw->identity, sw->options.resident, sw->facts, sw->links, sw->owners};
}

const struct tables *sw_tables(const struct sw *sw)
{
    return sw->tables;
}

const struct kernel_routes *sw_kernel_routes(const struct sw *sw)
{
    return sw->kernel;
}

unsigned sw_port_count(const struct sw *sw)
{
    return sw->port_count;
}

unsigned sw_port_capacity(const struct sw *sw)
{
    return sw->port_capacity;
}

unsigned sw_worker_count(const struct sw *sw)
{
    return sw->worker_count;
}
