/* What `show` answers. Each function returns the value of its noun, or null if memory ran out. */
#pragma once

#include "control/api/rows.h"
#include "control/api/server.h"
#include "control/ports.h"
#include "dataplane/stats/qps.h"
#include "dataplane/tables.h"

struct show_context {
    const struct daemon *daemon;
    const struct sw *sw;
    const struct tables *tables;
    const struct config *config;
    unsigned first_port; /* those that were asked for */
    unsigned end_port;
    tick_t now;
    struct reply_cursor *cursor;
};

json_t *show_switch(const struct show_context *show);
json_t *show_workers(const struct show_context *show);
json_t *show_config(const struct show_context *show);
json_t *show_settings(const struct show_context *show);

json_t *show_ports(const struct show_context *show);
json_t *show_queues(const struct show_context *show);
json_t *show_buffer(const struct show_context *show);
json_t *show_pfc(const struct show_context *show);
json_t *show_watchdog(const struct show_context *show);
json_t *show_drops(const struct show_context *show);
json_t *show_warnings(const struct show_context *show);

json_t *show_top(const struct show_context *show);

/* Parts of those, for `top` and `why`. */
const char *link_state(const struct show_context *show, unsigned port);
json_t *add_qp_row(const struct show_context *show, json_t *rows, const struct qp_view *qp);
json_t *group_row(const struct show_context *show, unsigned port, unsigned priority);
json_t *
busy_priority_rows(const struct show_context *show); /* each with its `queue`, `pfc` and `group` */

/* Goes on with a look at the QPs' rates. While it returns false, the cursor asks for more. */
bool show_update_rates(const struct show_context *show);

struct qp_ranking;
json_t *ranking_rows(const struct show_context *show, const struct qp_ranking *ranking);

json_t *show_macs(const struct show_context *show);
json_t *show_qps(const struct show_context *show);
json_t *show_paths(const struct show_context *show);
json_t *show_forecasts(const struct show_context *show);

json_t *show_routes(const struct show_context *show);
json_t *show_neighbors(const struct show_context *show);
json_t *show_kernel(const struct show_context *show);

/* The routes for this part of a reply. It moves the cursor past them. */
struct route_range {
    const struct route *first, *end;
};
struct route_range next_routes(const struct show_context *show);

/* Puts `port` and `vlan`, of which at least one is null. */
void put_interface(const struct show_context *show, json_t *row, unsigned interface);
