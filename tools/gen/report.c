#include "tools/gen/report.h"
#include "tools/common/json.h"

static const char *const outcome_names[] = {
    [RUN_COMPLETE] = "complete",
    [RUN_INTERRUPTED] = "interrupted",
    [RUN_FAILED] = "failed",
};

static void put(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

static void put_ns(json_t *object, const char *key, tick_t ticks)
{
    json_object_set_new(object, key,
                        ticks == TICK_NEVER ? json_null()
                                            : json_integer((json_int_t)(ticks / TICKS_PER_NS)));
}

static void put_qp_counters(json_t *object, const struct host_qp_counters *counters)
{
#define PUT(name) put(object, #name, counters->name);
    HOST_QP_COUNTERS(PUT)
#undef PUT
}

static void put_goodput(json_t *object, uint64_t bytes, tick_t ticks)
{
    put(object, "goodput_bps",
        ticks ? (uint64_t)((unsigned __int128)bytes * 8 * TICKS_PER_S / ticks) : 0);
    put_ns(object, "elapsed_ns", ticks);
}

static json_t *describe_host(const struct gen_host_config *host)
{
    return json_pack("{ss ss ss}", "name", host->name, "address", ip_text(&host->spec.address).text,
                     "mac", mac_text(&host->spec.mac).text);
}

static json_t *describe_flow(const struct gen_config *config, const struct gen_flow_config *flow)
{
    return json_pack("{ss ss ss sI}", "traffic", flow->traffic->name, "from",
                     config->hosts[flow->ends[0]].name, "to", config->hosts[flow->ends[1]].name,
                     "qps", (json_int_t)flow->traffic->qps);
}

json_t *gen_report_config(const struct gen_config *config)
{
    json_t *hosts = json_array();
    json_t *flows = json_array();

    for (unsigned i = 0; i < config->host_count; i++)
        json_array_append_new(hosts, describe_host(&config->hosts[i]));
    for (size_t i = 0; i < config->flow_count; i++)
        json_array_append_new(flows, describe_flow(config, &config->flows[i]));
    return json_pack("{so so}", "flows", flows, "hosts", hosts);
}

static const char *state_name(const struct gen_flow *flow)
{
    if (flow->completed)
        return "completed";
    if (!flow->started_at)
        return "unstarted";
    if (flow->state == FLOW_FAILED)
        return "failed";
    return flow->state == FLOW_DONE ? "stopped" : "unfinished";
}

static void add_flow_results(const struct gen_run *run, const struct gen_flow *flow, json_t *row)
{
    struct host_qp_counters counters = {0};
    tick_t elapsed = flow->measured_at - flow->started_at;

    gen_flow_add_counters(flow, &counters);
    json_object_set_new(row, "state", json_string(state_name(flow)));
    put_ns(row, "start_ns", flow->started_at ? flow->started_at - run->started_at : TICK_NEVER);
    put_ns(row, "completion_ns", flow->completed ? elapsed : TICK_NEVER);
    put_goodput(row, flow->measured_bytes, elapsed);

    /* What an unfinished flow misses may be waiting in a queue, so it is not called lost. */
    uint64_t missing = sub_floor(counters.data_sent, counters.data_received);
    put(row, "lost", gen_flow_is_over(flow) ? missing : 0);
    put(row, "in_flight", gen_flow_is_over(flow) ? 0 : missing);
    put_qp_counters(row, &counters);
}

static void add_pauses(const struct host_counters *counters, json_t *row)
{
    json_t *priorities = json_array();
    uint64_t pauses = 0;
    tick_t paused = 0;

    for (unsigned i = 0; i < PRIORITIES; i++) {
        const struct host_pause_counters *priority = &counters->priorities[i];
        json_t *entry = json_object();

        put(entry, "priority", i);
        put(entry, "pauses", priority->pauses);
        put(entry, "resumes", priority->resumes);
        put_ns(entry, "paused_ns", priority->paused);
        json_array_append_new(priorities, entry);
        pauses += priority->pauses;
        paused += priority->paused;
    }
    put(row, "pauses", pauses);
    put_ns(row, "paused_ns", paused);
    json_object_set_new(row, "priorities", priorities);
}

static void add_host_results(const struct gen_run *run, const struct gen_port *port, json_t *row)
{
    struct host_counters counters;
    struct device_stats losses = {0};

    host_read_counters(port->host, run->ended_at, &counters);
    counters.tx_packets -= port->held_count;
    counters.tx_bytes -= gen_port_held_bytes(port);
#define PUT(name) put(row, #name, counters.name);
    HOST_PORT_COUNTERS(PUT)
#undef PUT
    put_qp_counters(row, &counters.qps);
    device_stats(port->device, &losses);
    put(row, "unsent", port->held_count);
    put(row, "rx_missed", losses.rx_missed);
    put(row, "rx_errors", losses.rx_errors);
    put(row, "tx_errors", losses.tx_errors);
    put(row, "device_losses", losses.rx_missed + losses.rx_errors + losses.tx_errors);
    add_pauses(&counters, row);
}

static void add_up(json_t *total, json_t *rows, const char *key)
{
    uint64_t sum = 0;
    json_t *row;
    size_t index;

    json_array_foreach (rows, index, row)
        sum += json_get_count(row, key);
    put(total, key, sum);
}

static void add_timing(const struct gen_run *run, json_t *total)
{
    tick_t first_start = TICK_NEVER;
    tick_t last_end = 0;
    tick_t slowest = 0;
    uint64_t bytes = 0;
    uint64_t completed = 0;
    double completion_sum = 0;

    for (const struct gen_flow *flow = run->flows; flow < run->flows + run->config->flow_count;
         flow++) {
        tick_t completion = flow->completed ? flow->measured_at - flow->started_at : 0;

        if (!flow->started_at)
            continue;
        first_start = min_u64(first_start, flow->started_at);
        last_end = max_u64(last_end, flow->measured_at);
        bytes += flow->measured_bytes;
        completed += flow->completed;
        completion_sum += (double)completion;
        slowest = max_u64(slowest, completion);
    }
    put(total, "flows", run->config->flow_count);
    put(total, "completed", completed);
    put_goodput(total, bytes, sub_floor(last_end, first_start));
    put_ns(total, "mean_completion_ns",
           completed ? (tick_t)(completion_sum / (double)completed) : TICK_NEVER);
    put_ns(total, "max_completion_ns", completed ? slowest : TICK_NEVER);
}

static json_t *total_of(const struct gen_run *run, json_t *flows, json_t *hosts)
{
    json_t *total = json_object();
    const char *key;
    json_t *value;

    add_timing(run, total);
    add_up(total, flows, "lost");
    add_up(total, flows, "in_flight");
    json_object_foreach (json_array_get(hosts, 0), key, value) {
        if (json_is_integer(value))
            add_up(total, hosts, key);
    }
    put_ns(total, "longest_stall_ns", run->longest_stall);
    return total;
}

json_t *gen_report_run(const struct gen_run *run)
{
    json_t *described = gen_report_config(run->config);
    json_t *flows = json_object_get(described, "flows");
    json_t *hosts = json_object_get(described, "hosts");

    for (size_t i = 0; i < run->config->flow_count; i++)
        add_flow_results(run, &run->flows[i], json_array_get(flows, i));
    for (unsigned i = 0; i < run->config->host_count; i++)
        add_host_results(run, &run->ports[i], json_array_get(hosts, i));

    json_t *diagnosis = run->outcome == RUN_FAILED ? json_string(run->diagnosis.text) : NULL;
    json_t *report =
        json_pack("{ss so? sI so sO sO}", "status", outcome_names[run->outcome], "error", diagnosis,
                  "seed", (json_int_t)run->config->run.seed, "total", total_of(run, flows, hosts),
                  "flows", flows, "hosts", hosts);
    json_decref(described);
    return report;
}

static json_t *pick_columns(json_t *rows, const char *const *keys)
{
    json_t *picked = json_array();
    json_t *row;
    size_t index;

    json_array_foreach (rows, index, row)
        json_array_append_new(picked, json_pick(row, keys));
    return picked;
}

json_t *gen_report_brief(json_t *report)
{
    static const char *const flow_keys[] = {
        "from",          "to",   "state",     "delivered_bytes", "goodput_bps",
        "completion_ns", "lost", "reordered", "retransmitted",   NULL};
    static const char *const host_keys[] = {
        "name",   "tx_packets", "rx_packets", "marks",         "cnps_received",
        "pauses", "paused_ns",  "bad_icrcs",  "device_losses", NULL};
    static const char *const total_keys[] = {
        "goodput_bps", "delivered_bytes", "elapsed_ns", "data_sent",        "lost",
        "in_flight",   "reordered",       "naks_sent",  "retransmitted",    "timeouts",
        "marks",       "cnps_sent",       "pauses",     "longest_stall_ns", NULL};

    return json_pack("{so so so}", "flows",
                     pick_columns(json_object_get(report, "flows"), flow_keys), "hosts",
                     pick_columns(json_object_get(report, "hosts"), host_keys), "total",
                     json_pick(json_object_get(report, "total"), total_keys));
}
