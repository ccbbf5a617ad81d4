#include "tools/agent/qp_table.h"

#include <stdio.h>
#include <string.h>

#include "tools/agent/verbs.h"

#define QPS_PER_DATAGRAM 28

static void send_qps(struct agent_qp_table *table, const struct agent_qp *entries, size_t count)
{
    struct rocesw_qp qps[QPS_PER_DATAGRAM];
    struct address_text texts[QPS_PER_DATAGRAM][2];

    for (size_t i = 0; i < count; i++) {
        const struct forecast_qp *qp = &entries[i].qp;

        texts[i][0] = ip_text(&qp->local);
        texts[i][1] = ip_text(&qp->peer);
        qps[i] = (struct rocesw_qp){
            .size = sizeof(qps[i]),
            .flags = qp->closed ? ROCESW_QP_CLOSED : 0,
            .dscp = qp->dscp,
            .local = texts[i][0].text,
            .peer = texts[i][1].text,
            .local_qp = qp->local_qp,
            .peer_qp = qp->peer_qp,
        };
    }

    int result = rocesw_announce_qps(table->client, count ? qps : NULL, count);
    if (result && result != table->last_failure)
        fprintf(stderr, "rocesw-agent: warning: cannot send to a switch: %s\n", strerror(-result));
    table->last_failure = result;
}

static void report(struct agent_qp_table *table, const struct agent_qp *entry)
{
    const struct forecast_qp *qp = &entry->qp;

    send_qps(table, entry, 1);
    if (!table->quiet)
        printf("%s process=%u local=%s local_qp=0x%x peer=%s peer_qp=0x%x dscp=%u\n",
               qp->closed ? "closed" : "connected", entry->process, ip_text(&qp->local).text,
               qp->local_qp, ip_text(&qp->peer).text, qp->peer_qp, qp->dscp);
}

/* Closes the QP that the event names, or every QP of a process that has exited. */
static void close_qps(struct agent_qp_table *table, const struct verbs_event *event)
{
    for (size_t i = table->count; i-- > 0;) {
        struct agent_qp *entry = &table->entries[i];

        if (entry->process == event->process &&
            (event->kind == VERBS_EVENT_PROCESS_GONE || entry->handle == event->handle)) {
            entry->qp.closed = true;
            report(table, entry);
            *entry = table->entries[--table->count];
        }
    }
}

static void warn(struct agent_qp_table *table, const struct verbs_event *event, const char *text)
{
    if (!table->reported_failure)
        fprintf(stderr, "rocesw-agent: warning: a QP of process %u: %s\n", event->process, text);
    table->reported_failure = true;
}

void agent_qp_table_update(void *argument, const struct verbs_event *event)
{
    struct agent_qp_table *table = argument;
    struct agent_qp entry = {.process = event->process, .handle = event->handle};
    struct error error;

    if (event->kind != VERBS_EVENT_MODIFY || verbs_disconnects(event)) {
        close_qps(table, event);
        return;
    }

    int connects = verbs_connects(event, &entry.qp, &error);
    if (connects < 0)
        warn(table, event, error.text);
    if (connects <= 0)
        return;
    close_qps(table, event); /* replaces an earlier attempt to connect this QP */
    report(table, &entry);
    if (table->count < AGENT_MAX_QPS)
        table->entries[table->count++] = entry;
    else
        warn(table, event, "the agent holds as many as it can, so this one is told only once");
}

/* By Boyer and Moore's vote, so with no majority it is any of them. */
const struct ip_address *agent_qp_table_address(void *argument, pid_t process)
{
    const struct agent_qp_table *table = argument;
    const struct ip_address *leading = NULL;
    size_t lead = 0;

    for (const struct agent_qp *each = table->entries; each < table->entries + table->count;
         each++) {
        if (each->process != (uint32_t)process)
            continue;
        if (!lead)
            leading = &each->qp.local;
        lead = ip_compare(leading, &each->qp.local) ? lead - 1 : lead + 1;
    }
    return leading;
}

void agent_qp_table_resend(struct agent_qp_table *table)
{
    /*
     * Sends even with no QP, so that the kernel has each switch's MAC when the first QP connects.
     */
    if (!table->turn && !table->count)
        send_qps(table, NULL, 0);
    for (size_t at = (size_t)table->turn * QPS_PER_DATAGRAM; at < table->count;
         at += (size_t)AGENT_RESEND_PERIOD * QPS_PER_DATAGRAM)
        send_qps(table, table->entries + at, min_u64(table->count - at, QPS_PER_DATAGRAM));
    table->turn = (table->turn + 1) % AGENT_RESEND_PERIOD;
    table->reported_failure &= table->turn != 0;
}
