/* `show` for the forwarding tables: VLANs, MACs and QPs. */
#include <stdlib.h>

#include "control/events/qp_moves.h"
#include "control/show/qp_rates.h"
#include "control/show/qp_snapshot.h"
#include "dataplane/l2/mac.h"
#include "dataplane/stats/fdb.h"
#include "dataplane/stats/qps.h"

#define QPS_PER_PART 500       /* a millisecond or two of work */
#define ENTRIES_PER_PART 32768 /* of which most may be free */

static const char *port_name(const struct show_context *show, unsigned port)
{
    return port < show->config->port_count ? show->config->ports[port].name : NULL;
}

/* Adds a row if the VLAN has a port or an address. Returns how many ports it lists. */
static size_t add_vlan(const struct show_context *show, json_t *rows, unsigned vlan)
{
    const struct interface_config *l3 = interface_config(show->config, interface_of(0, vlan));
    json_t *untagged = json_array(), *tagged = json_array();

    FOR_EACH_SHOWN_PORT (port, show)
        if (carries_vlan(&show->config->ports[port], vlan))
            json_array_append_new(show->config->ports[port].vlan == vlan ? untagged : tagged,
                                  ipc_text(port_name(show, port)));

    size_t members = json_array_size(untagged) + json_array_size(tagged);
    json_t *row = members || l3 ? add_row(rows) : NULL;
    put_count(row, "vlan", vlan);
    put_flag(row, "up", interface_is_up(show->tables, interface_of(0, vlan)));
    put(row, "untagged", untagged);
    put(row, "tagged", tagged);
    put(row, "addresses", l3 ? address_list(l3) : json_array());
    put_text(row, "mac",
             l3 ? mac_text(&fib_interface(show->tables->fib, interface_of(0, vlan))->mac).text
                : NULL);
    return members;
}

static json_t *show_vlans(const struct show_context *show)
{
    json_t *rows = json_array();
    unsigned listed;

    READ_POSITION(show, &listed);
    for (size_t work = 0; listed < VLAN_IDS - 2 && work < ROWS_PER_PART;)
        work += 1 + add_vlan(show, rows, ++listed);
    show->cursor->more = listed < VLAN_IDS - 2;
    WRITE_POSITION(show, &listed);
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_VLANS, show_vlans);

static int compare_macs(const void *a, const void *b)
{
    const struct fdb_entry *x = a, *y = b;

    return x->vlan != y->vlan ? (int)x->vlan - (int)y->vlan
                              : memcmp(&x->mac, &y->mac, sizeof(x->mac));
}

static bool wants_mac(const struct show_context *show, const struct fdb_entry *entry)
{
    const struct mac_address *mac = &show->filter.mac;

    return show_wants_port(show, entry->port) && number_range_has(show->filter.vlan, entry->vlan) &&
           (!mac_word(mac) || mac_word(mac) == mac_word(&entry->mac));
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
        for (size_t i = 0, count = sw_read_fdb(show->sw, entries); i < count; i++)
            if (wants_mac(show, &entries[i]))
                entries[at.count++] = entries[i];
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

static bool wants_qp(const struct show_context *show, const struct qp_view *qp)
{
    const struct show_filter *filter = &show->filter;

    return (show_wants_port(show, qp->ingress) || show_wants_port(show, qp->egress)) &&
           hosts_have(&filter->source, &qp->source) &&
           hosts_have(&filter->destination, &qp->destination) &&
           number_range_has(filter->qp, qp->number) &&
           number_range_has(filter->priority, qp->priority) &&
           number_range_has(filter->vlan, qp->vlan);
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
        if (!qp_stats_read(show->sw, at, &found[count].qp) || !wants_qp(show, &found[count].qp))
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
