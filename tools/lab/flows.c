#include "tools/lab/flows.h"

#include <stdlib.h>

#include "tools/lab/hosts.h"

#define USUAL_DSCP_OFFSET 2 /* 26 for priority 3 */

struct lab_flow {
    STAILQ_ENTRY(lab_flow) link;
    struct transfer transfer;
    size_t result;
    uint64_t undelivered, uncompleted; /* messages not yet delivered, and not yet completed */
};

tick_t flows_next_time(const struct flows *flows)
{
    return min_u64(traffic_next_time(flows->traffic), server_links_next_time(&flows->servers));
}

bool flows_are_over(const struct flows *flows)
{
    return !flows->moving && flows_next_time(flows) == TICK_NEVER;
}

static void follow_traffic(struct flows *flows)
{
    timer_set(flows->network, &flows->timer, flows_next_time(flows));
    if (flows->forecast_timer &&
        traffic_next_forecast_time(flows->traffic) <= network_now(flows->network))
        timer_set(flows->network, flows->forecast_timer, 0);
    flows->network->halted |= flows_are_over(flows);
}

static void close_connection(struct lab_connection *connection)
{
    for (struct lab_flow *flow = STAILQ_FIRST(&connection->posted), *next; flow; flow = next) {
        next = STAILQ_NEXT(flow, link);
        free(flow);
    }
    host_qp_close(connection->qps[0]);
    host_qp_close(connection->qps[1]);
    LIST_REMOVE(connection, link);
    free(connection);
}

static void on_received(struct host_qp *qp, uint64_t bytes, tick_t now)
{
    struct lab_connection *connection = host_qp_owner(qp);
    struct lab_flow *flow = connection->arriving;

    (void)bytes;
    if (--flow->undelivered)
        return;
    connection->arriving = STAILQ_NEXT(flow, link);
    traffic_delivered(connection->flows->traffic, &flow->transfer, now);
    follow_traffic(connection->flows);
}

static void on_completed(struct host_qp *qp, uint64_t cookie, tick_t now)
{
    struct lab_connection *connection = host_qp_owner(qp);
    struct flows *flows = connection->flows;
    struct lab_flow *flow = STAILQ_FIRST(&connection->posted);
    struct flow_result *result = &flows->results[cookie];

    if (--flow->uncompleted)
        return;
    result->duration = now - result->start;
    result->delivered_bytes = result->bytes;
    connection->completed_bytes += result->bytes;
    STAILQ_REMOVE_HEAD(&connection->posted, link);
    if (flow->transfer.connection == TRAFFIC_FRESH_QP)
        close_connection(connection);
    flows->moving--;
    traffic_completed(flows->traffic, &flow->transfer, now);
    free(flow);
    follow_traffic(flows);
}

static void on_failed(struct host_qp *qp, tick_t now)
{
    struct lab_connection *connection = host_qp_owner(qp);
    struct flows *flows = connection->flows;

    (void)now;
    for (struct lab_flow *flow = STAILQ_FIRST(&connection->posted); flow;
         flow = STAILQ_NEXT(flow, link)) {
        flows->moving--;
        flows->failed++;
    }
    follow_traffic(flows);
}

const struct host_callbacks flow_callbacks = {on_completed, on_received, on_failed};

/* A code point that the host's switch gives this priority, if there is one. */
static uint8_t dscp_for(const struct host *host, unsigned priority)
{
    unsigned usual = priority * (DSCP_VALUES / PRIORITIES) + USUAL_DSCP_OFFSET;

    for (unsigned step = 0; step < DSCP_VALUES; step++)
        if (host_spec(host)->dscp_priority[(usual + step) % DSCP_VALUES] == priority)
            return (usual + step) % DSCP_VALUES;
    return (uint8_t)usual;
}

static int open_connection(struct flows *flows, const uint32_t nodes[2], unsigned priority,
                           struct lab_connection **connection, struct error *error)
{
    const struct station *from = &flows->network->stations[nodes[0]];
    const struct station *to = &flows->network->stations[nodes[1]];
    const struct host_path path = {.next_hop = fabric_mac(from->ends[0] ^ 1),
                                   .dscp = dscp_for(from->host, priority),
                                   .ecn = true};
    const struct mac_address return_hop = fabric_mac(to->ends[0] ^ 1);
    struct lab_connection *made = calloc(1, sizeof(*made));

    if (!made)
        return error_no_memory(error);
    made->flows = flows;
    STAILQ_INIT(&made->posted);
    LIST_INSERT_HEAD(&flows->connections, made, link);
    *connection = made;
    return host_qp_pair((struct host *[]){from->host, to->host}, &path, &return_hop, made,
                        made->qps, error);
}

static int post(struct lab_connection *connection, const struct host_spec *spec,
                const struct transfer *transfer, struct error *error)
{
    struct flows *flows = connection->flows;
    const struct message_split split =
        split_transfer(spec, transfer->bytes, transfer->message_bytes);
    const tick_t now = network_now(flows->network);
    struct lab_flow *flow = malloc(sizeof(*flow));

    if (!flow)
        return error_no_memory(error);
    *flow = (struct lab_flow){.transfer = *transfer,
                              .result = flows->count - 1,
                              .undelivered = split.full_count + 1,
                              .uncompleted = split.full_count + 1};
    STAILQ_INSERT_TAIL(&connection->posted, flow, link);
    if (!connection->arriving)
        connection->arriving = flow;
    if (host_qp_state(connection->qps[0]) == HOST_QP_FAILED) {
        flows->failed++;
        return 0;
    }
    flows->moving++;

    const struct host_message full = {HOST_WRITE, split.full_bytes, split.full_count - 1,
                                      flow->result};
    const struct host_message last = {HOST_WRITE, split.last_bytes, 0, flow->result};
    int result = split.full_count ? host_qp_post(connection->qps[0], &full, now, error) : 0;
    return result ? result : host_qp_post(connection->qps[0], &last, now, error);
}

/* As ns-3 reckons it: the base round trip, and the bytes on the wire at the bottleneck's speed. */
static tick_t ideal_time(const struct flows *flows, const struct host_spec *spec,
                         const uint32_t nodes[2], const struct transfer *transfer)
{
    struct path_quality path = routes_quality(flows->routes, nodes[0], nodes[1]);
    unsigned __int128 bits =
        (unsigned __int128)8 *
        transfer_wire_bytes(spec, transfer->bytes, transfer->message_bytes).data;

    return path.round_trip + (tick_t)(bits * TICKS_PER_S / path.speed_bps);
}

static bool make_room(struct flows *flows)
{
    size_t capacity = 2 * flows->capacity + 64;
    struct flow_result *results;

    if (flows->count < flows->capacity)
        return true;
    if (!(results = reallocarray(flows->results, capacity, sizeof(*results))))
        return false;
    flows->results = results;
    flows->capacity = capacity;
    return true;
}

static int start(struct flows *flows, const struct transfer *transfer, struct error *error)
{
    const struct fabric *fabric = flows->network->fabric;
    const uint32_t nodes[] = {fabric->hosts[transfer->source],
                              fabric->hosts[transfer->destination]};
    const struct host_spec *spec = host_spec(flows->network->stations[nodes[0]].host);
    struct lab_connection *fresh = NULL;
    struct lab_connection **connection = transfer->connection == TRAFFIC_FRESH_QP
                                             ? &fresh
                                             : &flows->persistent[transfer->connection];

    if (server_links_carry(&flows->servers, transfer))
        return server_links_post(&flows->servers, transfer, network_now(flows->network), error);
    if (!make_room(flows))
        return error_no_memory(error);

    int result =
        *connection ? 0 : open_connection(flows, nodes, transfer->priority, connection, error);
    if (result)
        return result;
    flows->results[flows->count++] = (struct flow_result){
        .source = nodes[0],
        .destination = nodes[1],
        .source_port = host_qp_source_port((*connection)->qps[0]),
        .destination_port = transfer->port,
        .group = transfer->group,
        .bytes = transfer->bytes,
        .start = transfer->start,
        .duration = TICK_NEVER,
        .ideal = ideal_time(flows, spec, nodes, transfer),
    };
    network_wake(flows->network, nodes[0]);
    return post(*connection, spec, transfer, error);
}

static void start_due(void *context)
{
    struct flows *flows = context;
    struct transfer transfer;
    struct error error;
    const tick_t now = network_now(flows->network);

    while (server_links_next_time(&flows->servers) <= now) {
        transfer = server_links_take(&flows->servers);
        traffic_delivered(flows->traffic, &transfer, now);
        traffic_completed(flows->traffic, &transfer, now);
    }
    while (traffic_pop(flows->traffic, now, &transfer))
        if (network_check(flows->network, start(flows, &transfer, &error), &error))
            return;
    follow_traffic(flows);
}

int flows_init(struct flows *flows, struct network *network, const struct routes *routes,
               struct traffic *traffic, struct error *error)
{
    *flows = (struct flows){.network = network, .routes = routes, .traffic = traffic};
    flows->persistent = calloc(traffic_connection_count(traffic) + 1, sizeof(*flows->persistent));
    if (!flows->persistent || server_links_init(&flows->servers, network->fabric, error))
        return error_no_memory(error);
    timer_init(&flows->timer, start_due, flows);
    flows->timer.ignores_switches = true;
    follow_traffic(flows);
    return 0;
}

void flows_release(struct flows *flows)
{
    for (struct lab_connection *each = LIST_FIRST(&flows->connections), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        close_connection(each);
    }
    server_links_release(&flows->servers);
    free(flows->persistent);
    free(flows->results);
}

void flows_update_delivered(struct flows *flows)
{
    for (struct lab_connection *each = LIST_FIRST(&flows->connections); each;
         each = LIST_NEXT(each, link)) {
        uint64_t left = host_qp_counters(each->qps[1])->delivered_bytes - each->completed_bytes;

        for (struct lab_flow *flow = STAILQ_FIRST(&each->posted); flow;
             flow = STAILQ_NEXT(flow, link)) {
            struct flow_result *result = &flows->results[flow->result];

            result->delivered_bytes = min_u64(left, result->bytes);
            left -= result->delivered_bytes;
        }
    }
}

const struct flow_result *connection_oldest(const struct lab_connection *connection)
{
    const struct lab_flow *flow = STAILQ_FIRST(&connection->posted);

    return flow ? &connection->flows->results[flow->result] : NULL;
}
