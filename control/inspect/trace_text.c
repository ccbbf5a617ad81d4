#include "control/inspect/trace_text.h"

#include <inttypes.h>

#include "control/api/rows.h"
#include "control/events/qp_moves.h"
#include "lib/text.h"
#include "lib/units.h"

struct trace_text {
    const struct config *config;
    const struct trace_record *record;
    json_t *steps;
    char text[512]; /* of the current step */
};

static void end_step(struct trace_text *out, const char *step, tick_t at)
{
    json_t *row = add_row(out->steps);

    put_text(row, "step", step);
    put_time(row, "after_ns", sub_floor(at, out->record->received_at));
    put_text(row, "text", out->text);
    *out->text = '\0';
}

static const char *port_name(const struct trace_text *out, unsigned port)
{
    return port < out->config->port_count ? out->config->ports[port].name : "no port";
}

static struct address_text mac_at(const uint8_t *bytes)
{
    struct mac_address mac;

    memcpy(mac.bytes, bytes, sizeof(mac.bytes));
    return mac_text(&mac);
}

static void describe_receive(struct trace_text *out)
{
    static const char *const ecn_names[] = {"not ECT", "ECT(1)", "ECT(0)", "CE"};
    const struct trace_record *record = out->record;
    const struct headers *headers = &record->headers;

    APPEND(out, "%u bytes on %s, by worker %u", record->length, port_name(out, record->ingress),
           record->reader);
    if (record->length >= ETH_BYTES)
        APPEND(out, "; %s > %s", mac_at(record->bytes + sizeof(struct mac_address)).text,
               mac_at(record->bytes).text);
    if (headers->tag)
        APPEND(out, ", VLAN %u, PCP %u", headers->tag & VLAN_ID_MASK,
               headers->tag >> VLAN_PCP_SHIFT);
    if (headers->ip_version)
        APPEND(out, ", DSCP %u, %s", headers->traffic_class >> 2,
               ecn_names[headers->traffic_class & ECN_MASK]);
    else if (record->length >= ETH_BYTES)
        APPEND(out, ", EtherType 0x%04x", headers->type);
    end_step(out, "receive", record->received_at);
}

static void describe_class(struct trace_text *out, const struct trace_class *class)
{
    APPEND(out, "priority %u, %s, from %s", class->priority, class->lossless ? "lossless" : "lossy",
           class->by_dscp ? "its DSCP" : "its PCP or the port's default");
    end_step(out, "classify", out->record->received_at);
}

static void describe_route(struct trace_text *out, const struct trace_way *way)
{
    APPEND(out, "%s", way->prefix.address.version ? prefix_text(&way->prefix).text : "routed");
    if (way->next_hop.version)
        APPEND(out, " via %s", ip_text(&way->next_hop).text);
    if (way->egress < MAX_PORTS)
        APPEND(out, " on %s", port_name(out, way->egress));
    if (way->choices > 1 && way->tracked)
        APPEND(out, "; its QP's path of %u: %s", way->choices, path_reason_names[way->reason]);
    else if (way->choices > 1)
        APPEND(out, "; one of %u, by hash", way->choices);
    if (way->held)
        APPEND(out, "; held for the next hop's MAC");
    if (way->fenced)
        APPEND(out, "; held while its QP moves");
    end_step(out, "route", way->at);
}

static void describe_bridging(struct trace_text *out, const struct trace_way *way)
{
    if (way->flooded)
        APPEND(out, "flooded in VLAN %u, and so lossy: its destination is unknown, or a group",
               way->vlan);
    else
        APPEND(out, "its destination is on %s, in VLAN %u", port_name(out, way->egress), way->vlan);
    end_step(out, "bridge", way->at);
}

static void describe_charge(struct trace_text *out, const struct trace_buffer *buffer)
{
    static const char *const places[] = {[CHARGED_RESERVED] = "its group's reservation",
                                         [CHARGED_SHARED] = "the shared pool",
                                         [CHARGED_HEADROOM] = "headroom"};

    if (buffer->charge)
        APPEND(out, "charged to %s", places[buffer->charge]);
    else
        APPEND(out, "not admitted");
    APPEND(out, "; its group held %" PRIu64 " bytes of the pool, with a limit of %" PRIu64,
           buffer->held_bytes, buffer->limit_bytes);
    if (buffer->was_pausing || buffer->pausing)
        APPEND(out, buffer->was_pausing ? "; the peer is paused" : "; this pauses the peer");
    end_step(out, "buffer", out->record->way.at);
}

static void describe_faults(struct trace_text *out, const struct trace_record *record)
{
    FOR_EACH_BIT (action, record->faults) {
        APPEND(out, "hit by `fault %s`", fault_action_name((enum fault_action)action));
        end_step(out, "fault", record->way.at);
    }
}

static void describe_queue(struct trace_text *out, const struct trace_queue *queue)
{
    APPEND(out, "behind %" PRIu64 " bytes", queue->ahead_bytes);
    if (queue->owner != out->record->reader)
        APPEND(out, "; handed to worker %u", queue->owner);
    if (queue->paused)
        APPEND(out, "; the peer has paused this queue");
    if (queue->blocked)
        APPEND(out, "; the port is blocked");
    end_step(out, "queue", queue->at);
}

static void describe_marking(struct trace_text *out, const struct trace_exit *exit)
{
    if (out->record->faults >> FAULT_MARK & 1)
        APPEND(out, "the fault has marked it CE");
    else if (out->record->queue.was_marked)
        APPEND(out, "it had CE already");
    else if (!exit->ramp.enabled)
        APPEND(out, "not marked: this queue has no ECN");
    else if (!exit->capable)
        APPEND(out, "not marked: it is not ECN-capable");
    else
        APPEND(out, "%s, with %" PRIu64 " bytes behind it; the ramp is %s to %s, up to %s",
               exit->marked ? "marked CE" : "not marked", exit->queue_bytes,
               bytes_text(exit->ramp.min_bytes).text, bytes_text(exit->ramp.max_bytes).text,
               percent_text(exit->ramp.probability).text);
    end_step(out, "ecn", exit->at);
}

static void describe_end(struct trace_text *out, const struct trace_exit *exit)
{
    switch (out->record->end) {
    case TRACE_SENT:
        describe_marking(out, exit);
        APPEND(out, "on %s", port_name(out, exit->port));
        end_step(out, "send", exit->at);
        break;
    case TRACE_DROPPED:
        APPEND(out, "%s, counted on %s: %s", drop_labels[exit->reason].name,
               port_name(out, exit->port), drop_labels[exit->reason].meaning);
        end_step(out, "drop", exit->at);
        break;
    case TRACE_CONSUMED:
        APPEND(out, "it is for the switch itself");
        end_step(out, "consume", exit->at);
        break;
    default:
        APPEND(out, "it was still in the switch when the trace ended");
        end_step(out, "wait", max_u64(out->record->way.at, out->record->queue.at));
    }
}

static bool was_refused(const struct trace_record *record)
{
    unsigned reason = record->exit.reason;

    return record->end == TRACE_DROPPED &&
           (reason == DROP_HEADROOM || reason == DROP_INGRESS_LIMIT || reason == DROP_FLOOD_LIMIT);
}

json_t *trace_text_steps(const struct config *config, const struct trace_record *record)
{
    struct trace_text out = {config, record, json_array(), ""};

    describe_receive(&out);
    if (record->class.known)
        describe_class(&out, &record->class);
    if (record->way.routed)
        describe_route(&out, &record->way);
    if (record->way.flooded ||
        (record->way.known && !record->way.routed && record->way.egress < MAX_PORTS))
        describe_bridging(&out, &record->way);
    if (record->buffer.charge || was_refused(record))
        describe_charge(&out, &record->buffer);
    describe_faults(&out, record);
    if (record->queue.known)
        describe_queue(&out, &record->queue);
    describe_end(&out, &record->exit);
    return out.steps;
}
