/* Opens, connects and closes QPs, and allocates their numbers. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "lib/host/internal.h"

/* 0 and 1 are for management, and the last number is for multicast. */
#define LOWEST_QP_NUMBER 2
#define HIGHEST_QP_NUMBER (BTH_24_BITS - 1)

/* Doubles the QP table. Numbers with distinct low bits stay distinct, so none collide. */
static int grow_slots(struct host *host, struct error *error)
{
    uint32_t mask = 2 * host->slot_mask + 1;
    struct host_qp **slots = calloc((size_t)mask + 1, sizeof(struct host_qp *));

    if (!slots)
        return error_no_memory(error);
    for (uint32_t i = 0; i <= host->slot_mask; i++)
        if (host->slots[i])
            slots[host->slots[i]->number & mask] = host->slots[i];
    free(host->slots);
    host->slots = slots;
    host->slot_mask = mask;
    return 0;
}

/* Half the slots are free, so on average this looks at two at most. */
static uint32_t take_number(struct host *host)
{
    for (;;) {
        uint32_t number = host->next_qp_number++ & BTH_24_BITS;

        if (number >= LOWEST_QP_NUMBER && number <= HIGHEST_QP_NUMBER &&
            !host->slots[number & host->slot_mask])
            return number;
    }
}

int host_qp_open(struct host *host, void *owner, struct host_qp **qp, struct error *error)
{
    if (host->qp_count == HOST_MAX_QPS)
        return error_set(error, ENOSPC, "a host holds at most %u QPs at once", HOST_MAX_QPS);
    if (host->qp_count > host->slot_mask / 2) {
        int result = grow_slots(host, error);

        if (result)
            return result;
    }

    struct host_qp *made = malloc(sizeof(*made));
    if (!made)
        return error_no_memory(error);
    *made = (struct host_qp){
        .host = host,
        .number = take_number(host),
        .requester.heap_index = NOT_IN_HEAP,
        .owner = owner,
    };
    STAILQ_INIT(&made->requester.requests);
    dcqcn_init(&made->dcqcn, host->spec.speed_bps);
    host->slots[made->number & host->slot_mask] = made;
    host->qp_count++;
    *qp = made;
    return 0;
}

void host_qp_close(struct host_qp *qp)
{
    if (!qp)
        return;

    struct host *host = qp->host;
    assert(host_find_qp(host, qp->number) == qp);
    host_qp_stop(qp);
    responder_release(qp);
    host->txqs[qp->priority].qp_count -= qp->connected;
    host->slots[qp->number & host->slot_mask] = NULL;
    host->qp_count--;
    free(qp);
}

static int check_path(const struct host_qp *qp, const struct host_path *path, struct error *error)
{
    const struct ip_address *address = &qp->host->spec.address;

    if (qp->connected)
        return error_set(error, EISCONN, "QP %u is already connected", qp->number);
    if (path->peer.version != address->version)
        return error_set(error, EAFNOSUPPORT, "%s cannot reach %s: their IP versions differ",
                         ip_text(address).text, ip_text(&path->peer).text);
    if (path->dscp >= DSCP_VALUES)
        return error_set(error, EINVAL, "DSCP %u is above %u", path->dscp, DSCP_VALUES - 1);
    if (path->max_bps && path->max_bps < HOST_MIN_BPS)
        return error_set(error, EINVAL, "a QP's rate must be at least 100 kb/s");
    return 0;
}

static void set_classes(struct host_qp *qp, const struct host_path *path)
{
    const struct host *host = qp->host;
    uint64_t ack_dscp = host->spec.nic.ack_dscp;
    uint8_t ecn = path->ecn ? ECN_ECT0 : 0;

    if (ack_dscp == SETTING_AUTO)
        ack_dscp = path->dscp;
    qp->traffic_class = (uint8_t)(path->dscp << DSCP_SHIFT | ecn);
    qp->priority = host->dscp_priority[path->dscp];
    qp->ack_traffic_class = (uint8_t)(ack_dscp << DSCP_SHIFT | ecn);
    qp->ack_priority = host->dscp_priority[ack_dscp];
}

int host_qp_connect(struct host_qp *qp, const struct host_path *path, struct error *error)
{
    struct host *host = qp->host;
    struct requester *requester = &qp->requester;
    int result = check_path(qp, path, error);

    if (!result)
        result = arbiter_reserve(&host->txqs[host->dscp_priority[path->dscp]], error);
    if (result)
        return result;
    qp->connected = true;
    qp->fixed_rate = path->fixed_rate;
    set_classes(qp, path);
    roce_template_init(&qp->template, &host->spec, path, qp->number);
    if (path->max_bps)
        dcqcn_init(&qp->dcqcn, min_u64(path->max_bps, host->spec.speed_bps));
    requester->acked = requester->next = requester->sent = requester->end = requester->asked =
        path->send_psn;
    qp->responder.expected_psn = qp->responder.latest_psn = path->receive_psn & BTH_24_BITS;
    return 0;
}

static int connect_to(struct host_qp *qp, const struct host_qp *peer, struct host_path path,
                      struct error *error)
{
    path.peer = peer->host->spec.address;
    path.peer_qp_number = peer->number;
    return host_qp_connect(qp, &path, error);
}

int host_qp_pair(struct host *const hosts[2], const struct host_path *path,
                 const struct mac_address *return_hop, void *owner, struct host_qp *qps[2],
                 struct error *error)
{
    struct host_path back = *path;

    back.next_hop = *return_hop;
    back.send_psn = path->receive_psn;
    back.receive_psn = path->send_psn;
    qps[0] = qps[1] = NULL;

    int result = host_qp_open(hosts[0], owner, &qps[0], error);
    if (qps[0])
        result = host_qp_open(hosts[1], owner, &qps[1], error);
    if (qps[0] && qps[1]) {
        result = connect_to(qps[0], qps[1], *path, error);
        if (!result)
            result = connect_to(qps[1], qps[0], back, error);
    }
    if (result) {
        host_qp_close(qps[0]);
        host_qp_close(qps[1]);
        qps[0] = qps[1] = NULL;
    }
    return result;
}

void *host_qp_owner(const struct host_qp *qp)
{
    return qp->owner;
}

uint32_t host_qp_number(const struct host_qp *qp)
{
    return qp->number;
}

uint16_t host_qp_source_port(const struct host_qp *qp)
{
    return qp->template.source_port;
}

enum host_qp_state host_qp_state(const struct host_qp *qp)
{
    if (qp->requester.failed)
        return HOST_QP_FAILED;
    if (qp->requester.stopped)
        return HOST_QP_STOPPED;
    return qp->requester.acked == qp->requester.end ? HOST_QP_IDLE : HOST_QP_BUSY;
}

const struct host_qp_counters *host_qp_counters(const struct host_qp *qp)
{
    return &qp->counters;
}

uint64_t host_qp_rate_bps(struct host_qp *qp, tick_t now)
{
    dcqcn_run_timers(&qp->dcqcn, &qp->host->spec.dcqcn, now);
    return qp->dcqcn.rate_bps;
}
