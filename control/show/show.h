/*
 * The commands that only read a running switch: `show`, `top` and `why`. A context lasts for one
 * part of a reply. For the control thread.
 */
#pragma once

#include "control/api/handler.h"
#include "control/api/rows.h"
#include "control/ports/stats.h"
#include "dataplane/stats/qps.h"
#include "dataplane/tables.h"
#include "lib/api/filters.h"

struct show_context {
    const struct daemon *daemon;
    const struct control_loop *loop;
    const struct sw *sw;
    const struct tables *tables;
    const struct config *config;
    unsigned first_port; /* those that were asked for; in `show`, this part's share of them */
    unsigned end_port;
    bool has_port;             /* the command names one */
    struct show_filter filter; /* of a command that has those keys */
    tick_t now;
    struct reply_cursor *cursor;
};

/* The first port from `port` on that is not vacant, or else `end_port`. */
static inline unsigned show_next_port(const struct show_context *show, unsigned port)
{
    while (port < show->end_port && show->config->ports[port].is_vacant)
        port++;
    return port;
}

#define FOR_EACH_SHOWN_PORT(port, show)                                                            \
    for (unsigned port = show_next_port(show, (show)->first_port); (port) < (show)->end_port;      \
         (port) = show_next_port(show, (port) + 1))

/* Returns the value of the command's noun, or null if memory ran out. */
typedef json_t *show_function(const struct show_context *show);

/* Replies with {noun: value}, for the port that the command names or else for all. */
int show_run(const struct command_context *context, show_function *function);

#define SHOW_REGISTER(id, function)                                                                \
    static int run_##function(const struct command_context *context)                               \
    {                                                                                              \
        return show_run(context, function);                                                        \
    }                                                                                              \
    COMMAND_REGISTER(id, COMMAND_READS, run_##function)

/* Copy a value of any type from and to the cursor, where it starts zeroed. */
#define READ_POSITION(show, at) memcpy(at, (show)->cursor->position, POSITION_BYTES(at))
#define WRITE_POSITION(show, at) memcpy((show)->cursor->position, at, POSITION_BYTES(at))
#define POSITION_BYTES(at)                                                                         \
    sizeof(char[sizeof(*(at)) <= sizeof(((struct reply_cursor *)0)->position) ? (int)sizeof(*(at)) \
                                                                              : -1])

/* About a millisecond of work. */
#define ROWS_PER_PART 1000

/* Where a listing stands in an array that its cursor holds. */
struct snapshot_position {
    size_t next, count;
};

/* Narrows the ports to those of this part, which follow the first `listed`, and adds to that. */
void show_take_ports(struct show_context *show, unsigned *listed);

/* Whether a row about this port, which may be none, passes the filter. */
static inline bool show_wants_port(const struct show_context *show, unsigned port)
{
    return !show->has_port || port == show->first_port;
}

/* What several commands share. */
json_t *address_list(const struct interface_config *l3);
json_t *show_ports(const struct show_context *show);
json_t *show_drops(const struct show_context *show);
const char *link_state(const struct show_context *show, unsigned port);
json_t *add_qp_row(const struct show_context *show, json_t *rows, const struct qp_view *qp);
json_t *pg_row(const struct show_context *show, unsigned port, unsigned priority);
/* Each row has a `queue`, a `pfc` and a `group`. */
json_t *busy_priority_rows(const struct show_context *show);

/* Continues an update of the QPs' rates. While it returns false, the cursor asks for more. */
bool show_update_rates(const struct show_context *show);

struct qp_ranking;
json_t *ranking_rows(const struct show_context *show, const struct qp_ranking *ranking);

/* The routes for this part of a reply. It moves the cursor past them. */
struct route_range {
    const struct route *first, *end;
};
struct route_range next_routes(const struct show_context *show);

/* Puts `port` and `vlan`, of which at least one is null. */
void put_interface(const struct show_context *show, json_t *row, unsigned interface);
