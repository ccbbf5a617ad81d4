/* `show` for the forwarding tables: MACs and QPs. */
#include <stdlib.h>

#include "control/events/qp_moves.h"
#include "control/show/qp_rates.h"
#include "control/show/qp_snapshot.h"
#include "dataplane/stats/fdb.h"
#include "dataplane/stats/qps.h"

#define QPS_PER_PART 500       /* a millisecond or two of work */
#define ENTRIES_PER_PART 32768 /* of which most may be free */

static const char *port_name(const struct show_context *show, unsigned port)
{
    return port < show->config->port_count ? show->config->ports[port].name : NULL;
}

static int compare_macs(const void *a, const void *b)
{
    const struct fdb_entry *x = a, *y = b;

    return x->vlan != y->vlan ? (int)x->vlan - (int)y->vlan
                              : memcmp(&x->mac, &y->mac, sizeof(x->mac));
}

/* The cursor holds the addresses as they were at the first part. */
static json_t *show_macs(const struct show_context *show)
{
    struct fdb_entry *entries = show->cursor->held;
    struct snapshot_position at;

    READ_POSITION(show, &at);
    if (!entries) {
        entries = calloc(FDB_SLOTS, sizeof(*entries));
        if (!entries)
            return NULL;
        reply_cursor_hold(show->cursor, entries, free);
        at.count = sw_read_fdb(show->sw, entries);
        qsort(entries, at.count, sizeof(*entries), compare_macs);
    }

    json_t *rows = json_array();
    for (size_t end = min_u64(at.count, at.next + ROWS_PER_PART); at.next < end; at.next++) {
        const struct fdb_entry *entry = &entries[at.next];
        json_t *row = add_row(rows);

        put_count(row, "vlan", entry->vlan);
        put_text(row, "mac", mac_text(&entry->mac).text);
        put_text(row, "port", port_name(show, entry->port));
        put_time(row, "idle_ns",
                 entry->idle_steps * (show->config->bridge.ageing / FDB_AGEING_STEPS));
    }
    show->cursor->more = at.next < at.count;
    WRITE_POSITION(show, &at);
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_MACS, show_macs);

static int compare_qps(const void *a, const void *b)
{
    const struct qp_view *x = a, *y = b;
    int order = ip_compare(&x->source, &y->source);

    if (!order)
        order = ip_compare(&x->destination, &y->destination);
    if (!order)
        order = (int)x->number - (int)y->number;
    return order ? order
                 : (int)(x->vlan * PRIORITIES + x->priority) -
                       (int)(y->vlan * PRIORITIES + y->priority);
}

json_t *add_qp_row(const struct show_context *show, json_t *rows, const struct qp_view *qp)
{
    json_t *row = add_row(rows);

    put_text(row, "source", ip_text(&qp->source).text);
    put_text(row, "destination", ip_text(&qp->destination).text);
    put_count(row, "qp", qp->number);
    put_optional(row, "vlan", qp->vlan);
    put_count(row, "priority", qp->priority);
    put_text(row, "ingress", port_name(show, qp->ingress));
    put_text(row, "port", port_name(show, qp->egress));
    return row;
}

/* Entries never move, so a QP that is there throughout is in exactly one part. */
static size_t next_qps(const struct show_context *show, struct qp_snapshot *found)
{
    struct qp_cursor at;
    size_t count = 0;

    READ_POSITION(show, &at);
    for (unsigned step = 0;
         step < ENTRIES_PER_PART && count < QPS_PER_PART && qp_cursor_find(show->sw, &at);
         step++, at.entry++) {
        if (!qp_stats_read(show->sw, at, &found[count].qp))
            continue;
        found[count].worker = at.worker;
        qp_snapshot_find_route(show->tables->fib, &found[count++]);
    }
    show->cursor->more = qp_cursor_find(show->sw, &at);
    WRITE_POSITION(show, &at);
    return count;
}

static json_t *show_qps(const struct show_context *show)
{
    struct qp_snapshot *found = calloc(QPS_PER_PART, sizeof(*found));

    if (!found)
        return NULL;

    size_t count = next_qps(show, found);
    qsort(found, count, sizeof(*found), compare_qps);

    json_t *rows = json_array();
    for (const struct qp_snapshot *each = found; each < found + count; each++) {
        const struct qp_view *qp = &each->qp;
        json_t *row = add_qp_row(show, rows, qp);

        put_text(row, "next_hop", each->hop ? ip_text(&each->hop->address).text : NULL);
        put_text(row, "reason", path_reason_names[qp->reason]);
        put_count(row, "moves", qp->moves);
        put_flag(row, "moving", qp->moving);
        put_count(row, "packets", qp->frames);
        put_count(row, "bytes", qp->bytes);
        put_count(row, "marked_packets", qp->marks);
        put_count(row, "cnps", qp->cnps);
        put_count(row, "naks", qp->naks);
        put_time(row, "idle_ns", sub_floor(show->now, qp->last_seen));
        put_count(row, "worker", each->worker);
    }
    free(found);
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_QPS, show_qps);
