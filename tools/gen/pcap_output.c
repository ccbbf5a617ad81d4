#include "tools/gen/pcap_output.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <stdlib.h>

#include "tools/gen/flow.h"
#include "tools/gen/port.h"

/* Nothing is acknowledged in a pcap file, so the ACK timeout is set beyond its end: a year. */
#define ENDLESS (31536000 * TICKS_PER_S)

struct pcap_output {
    const struct gen_config *config;
    struct host *hosts[GEN_MAX_HOSTS];
    struct gen_flow *flows;
    pcap_dumper_t *dumper;
};

static int create_hosts(struct pcap_output *output, struct error *error)
{
    int result = 0;

    for (unsigned i = 0; i < output->config->host_count && !result; i++) {
        struct host_spec spec = output->config->hosts[i].spec;

        spec.wire_bps = 0;
        spec.catch_up = 0;
        spec.nic.window_frames = 0;
        spec.nic.ack_timeout = ENDLESS;
        result = host_create(&spec, &output->hosts[i], error);
    }
    return result;
}

/* The config has every sender's next hop. Receivers send nothing, so theirs is not needed. */
static int connect_flows(struct pcap_output *output, struct error *error)
{
    const struct gen_config *config = output->config;
    struct random random = config->random;
    int result = 0;

    for (size_t i = 0; i < config->flow_count && !result; i++) {
        const unsigned *ends = config->flows[i].ends;
        const struct ip_address *unused;
        struct host *hosts[2] = {output->hosts[ends[0]], output->hosts[ends[1]]};
        const struct mac_address *hop =
            gen_config_next_hop(&config->hosts[ends[0]], &config->hosts[ends[1]], &unused);
        const struct mac_address *hops[2] = {hop, hop};

        output->flows[i].config = &config->flows[i];
        result = gen_flow_connect(&output->flows[i], hosts, hops, &random, error);
    }
    return result;
}

/* Starts and stops the flows that are due, and sets `*next` to when another is. */
static int advance_flows(struct pcap_output *output, tick_t now, tick_t *next, struct error *error)
{
    *next = TICK_NEVER;
    for (struct gen_flow *flow = output->flows; flow < output->flows + output->config->flow_count;
         flow++) {
        const struct gen_traffic_config *traffic = flow->config->traffic;
        tick_t stop_at = traffic->duration ? traffic->start + traffic->duration : TICK_NEVER;

        if (flow->state == FLOW_WAITING && now >= traffic->start &&
            gen_flow_start(flow, now, error))
            return -EINVAL;
        if (now >= stop_at)
            gen_flow_stop(flow, now);
        else
            *next = min_u64(*next, flow->state == FLOW_WAITING ? traffic->start : stop_at);
    }
    return 0;
}

static struct host *next_sender(const struct pcap_output *output)
{
    struct host *first = output->hosts[0];

    for (unsigned i = 1; i < output->config->host_count; i++)
        if (host_deadline(output->hosts[i]) < host_deadline(first))
            first = output->hosts[i];
    return first;
}

static bool has_an_end(const struct gen_config *config)
{
    for (unsigned i = 0; i < config->traffic_count; i++)
        if (!config->traffic[i].bytes && !config->traffic[i].duration)
            return false;
    return true;
}

static int record(struct pcap_output *output, struct pcap_output_stats *stats, struct error *error)
{
    uint8_t frame[GEN_PORT_MAX_FRAME_BYTES];
    tick_t now = 0, advance_at = 0;

    while (!ferror(pcap_dump_file(output->dumper))) {
        struct host *host = next_sender(output);

        now = max_u64(now, min_u64(host_deadline(host), advance_at));
        if (now >= ENDLESS)
            break;
        if (now >= advance_at) {
            if (advance_flows(output, now, &advance_at, error))
                return -EINVAL;
            continue;
        }

        uint32_t length = host_transmit(host, frame, now);
        struct timeval at = {(time_t)(now / TICKS_PER_S), (long)(now % TICKS_PER_S / TICKS_PER_US)};
        if (!length)
            continue;
        if (stats->frames == output->config->run.pcap_frames) {
            stats->cut_short = has_an_end(output->config);
            break;
        }
        pcap_dump((u_char *)output->dumper, &(struct pcap_pkthdr){at, length, length}, frame);
        stats->frames++;
        stats->bytes += length;
        stats->longest_frame_bytes = (uint32_t)max_u64(stats->longest_frame_bytes, length);
    }
    if (ferror(pcap_dump_file(output->dumper)) || pcap_dump_flush(output->dumper))
        return error_set(error, EIO, "cannot write %s: %s", output->config->run.pcap,
                         strerror(errno));
    return 0;
}

/* Times are in microseconds, since Pktgen reads no other kind of file. */
int pcap_output_write(const struct gen_config *config, struct pcap_output_stats *stats,
                      struct error *error)
{
    struct pcap_output output = {config,
                                 .flows = calloc(config->flow_count + 1, sizeof(struct gen_flow))};
    pcap_t *pcap = pcap_open_dead(DLT_EN10MB, GEN_PORT_MAX_FRAME_BYTES);
    int result = output.flows && pcap ? create_hosts(&output, error) : error_no_memory(error);

    *stats = (struct pcap_output_stats){0};
    if (!result)
        result = connect_flows(&output, error);
    if (!result && !(output.dumper = pcap_dump_open(pcap, config->run.pcap)))
        result = error_set(error, EIO, "cannot write %s", pcap_geterr(pcap));
    if (!result)
        result = record(&output, stats, error);

    if (output.dumper)
        pcap_dump_close(output.dumper);
    if (pcap)
        pcap_close(pcap);
    for (size_t i = 0; output.flows && i < config->flow_count; i++)
        gen_flow_release(&output.flows[i]);
    free(output.flows);
    for (unsigned i = 0; i < config->host_count; i++)
        host_free(output.hosts[i]);
    return result;
}
