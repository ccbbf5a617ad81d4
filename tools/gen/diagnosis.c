/* Explains why a run could not finish. */
#include <inttypes.h>

#include "lib/text.h"
#include "tools/gen/run.h"

#define MOST_CAUSES 4

struct cause_list {
    struct error *out;
    unsigned count;
};

/* Starts the next cause, and returns whether there is room to spell it out. */
static bool next_cause(struct cause_list *causes)
{
    if (++causes->count <= MOST_CAUSES)
        APPEND(causes->out, "%s", causes->count == 1 ? ": " : "; ");
    return causes->count <= MOST_CAUSES;
}

static void explain_links(const struct gen_run *run, struct cause_list *causes)
{
    for (unsigned i = 0; i < run->config->host_count; i++) {
        const struct gen_host_config *host = &run->config->hosts[i];

        if (!atomic_load(&run->ports[i].link_up) && next_cause(causes))
            APPEND(causes->out, "the link of %s (%.120s) is down", host->name,
                   host->interface ? host->interface : host->device);
    }
}

static void explain_neighbors(const struct gen_run *run, struct cause_list *causes)
{
    uint64_t explained = 0;

    for (size_t i = 0; i < 2 * run->config->flow_count; i++) {
        const unsigned *ends = run->config->flows[i / 2].ends;
        unsigned from = ends[i % 2];
        const struct gen_host_config *host = &run->config->hosts[from];
        const struct ip_address *address;

        if (explained >> from & 1 || gen_run_next_hop(run, from, ends[1 - i % 2], &address))
            continue;
        explained |= UINT64_C(1) << from;
        if (next_cause(causes))
            APPEND(causes->out, "%s got no answer to %s for %s%s", host->name,
                   address->version == 4 ? "ARP" : "ND", ip_text(address).text,
                   address == &host->gateway ? " (gateway_mac avoids asking)" : "");
    }
}

static void explain_port(const struct gen_port *port, tick_t now, struct error *out)
{
    struct host_counters counters;

    host_read_counters(port->host, now, &counters);
    FOR_EACH_BIT (priority, host_paused(port->host, now))
        APPEND(out, ", %s is paused on priority %" PRIu64, port->config->name, priority);
    if (port->held_count)
        APPEND(out, ", the device of %s takes no frames", port->config->name);
    if (counters.bad_icrcs)
        APPEND(out, ", %s got bad ICRCs", port->config->name);
}

static void explain_flow(const struct gen_run *run, const struct gen_flow *flow, tick_t now,
                         struct error *out)
{
    const struct gen_port *sender = &run->ports[flow->config->ends[0]];
    const struct gen_port *receiver = &run->ports[flow->config->ends[1]];
    struct host_qp_counters counters = {0};

    gen_flow_add_counters(flow, &counters);
    APPEND(out, "%s to %s ", sender->config->name, receiver->config->name);
    if (flow->state == FLOW_WAITING) {
        APPEND(out, "had not started");
        return;
    }
    APPEND(out, "%s with %" PRIu64 " bytes delivered",
           gen_flow_has_failed_qp(flow)  ? "ran out of retries"
           : flow->state == FLOW_SENDING ? "was still sending"
                                         : "stopped",
           counters.delivered_bytes);
    if (counters.data_sent && !counters.data_received)
        APPEND(out, ", none of its frames arrived (check MTUs, VLANs, routes and MACs)");
    else if (counters.acks_sent && !counters.acks_received)
        APPEND(out, ", none of its ACKs arrived");
    explain_port(sender, now, out);
    explain_port(receiver, now, out);
}

void gen_run_diagnose(struct gen_run *run, tick_t now)
{
    struct cause_list causes = {.out = &run->diagnosis};

    explain_links(run, &causes);
    if (run->phase == RUN_ANNOUNCING)
        explain_neighbors(run, &causes);
    for (size_t i = 0; run->phase >= RUN_SENDING && i < run->config->flow_count; i++)
        if (run->flows[i].state != FLOW_DONE && next_cause(&causes))
            explain_flow(run, &run->flows[i], now, causes.out);
    if (causes.count > MOST_CAUSES)
        APPEND(causes.out, "; and %u more", causes.count - MOST_CAUSES);
    if (!causes.count)
        APPEND(causes.out, ": the timeout is shorter than the run");
}
