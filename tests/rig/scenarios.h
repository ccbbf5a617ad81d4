/* Pieces of scenarios for fabric_open, and the checks that tests of paths share. */
#pragma once

#include "dataplane/stats/stats.h"
#include "tests/rig/fabric.h"

/* Hosts 0-3 are on leaf0, 4-7 on leaf1, and so on. */
#define LEAVES(leaves, spines)                                                                     \
    "[fabric]\nshape = leaf-spine\nhosts_per_leaf = 4\nleaves = " #leaves "\nspines = " #spines "\n"
#define FLOW(from, to, bytes, start)                                                               \
    "[traffic f" #from "]\npattern = flow\nsender = " #from "\nreceiver = " #to "\nbytes = " bytes \
    "\nstart = " start "\n"
#define NO_BOOKING "[policy proactive]\nbook = none\n"

static inline struct qp_view only_qp(const char *leaf)
{
    struct qp_view views[2];

    assert_int_equal(fabric_qps(fabric_switch(leaf), views, 2), 1);
    return views[0];
}

static inline const char *port_of(const char *leaf, struct qp_view qp)
{
    return sw_config(fabric_switch(leaf))->ports[qp.egress].name;
}

static inline uint64_t sent_by(const char *name, const char *port)
{
    const struct sw *sw = fabric_switch(name);

    return port_stats_read(sw, fabric_port(sw, port)).out.queues[3].bytes;
}

static inline double worst_slowdown(void)
{
    double worst = 0;

    for (size_t i = 0; i < fabric.results.flow_count; i++) {
        const struct flow_result *flow = &fabric.results.flows[i];

        if ((double)flow->duration > worst * (double)flow->ideal)
            worst = (double)flow->duration / (double)flow->ideal;
    }
    return worst;
}

static inline void end_whole(void)
{
    fabric_run_out();
    assert_int_equal(fabric_drops(), 0);
    assert_int_equal(fabric.results.totals.reordered + fabric.results.totals.retransmitted, 0);
    assert_int_equal(fabric_counters().forced_moves, 0);
}

static inline void pin(const char *leaf, unsigned from, unsigned to, const char *port)
{
    fabric_set("%s pins 10.0.%u.%u-10.0.%u.%u=%s", leaf, from / 4, from % 4 * 4 + 2, to / 4,
               to % 4 * 4 + 2, port);
}
