#include "tools/cli/doctor/port_sample.h"

#include <string.h>

static struct priority_sample queue_of(const json_t *queues, unsigned priority)
{
    const json_t *row = json_array_get(queues, priority);

    return (struct priority_sample){.sent = count_in(row, "tx_packets"),
                                    .queued = count_in(row, "queued_packets"),
                                    .lossless = flag_in(row, "lossless")};
}

struct priority_sample sample_queue(struct doctor_context *doctor, const char *port,
                                    unsigned priority)
{
    json_t *queues = doctor_show(doctor, "queues", port);
    struct priority_sample reading = queue_of(queues, priority);

    json_decref(queues);
    return reading;
}

static uint64_t read_missed(struct doctor_context *doctor, const char *port)
{
    json_t *drops = doctor_show(doctor, "drops", port), *row;
    uint64_t missed = 0;
    size_t index;

    json_array_foreach (drops, index, row) {
        if (!strcmp(text_in(row, "reason"), "device_rx_full"))
            missed = count_in(row, "packets");
    }
    json_decref(drops);
    return missed;
}

struct port_sample sample_port(struct doctor_context *doctor, const char *port)
{
    json_t *ports = doctor_show(doctor, "ports", port),
           *queues = doctor_show(doctor, "queues", port);
    json_t *pfc = doctor_show(doctor, "pfc", port), *buffer = doctor_show(doctor, "buffer", port);
    const json_t *row = json_array_get(ports, 0);
    struct port_sample reading = {
        .at = doctor_now(),
        .received = count_in(row, "rx_packets"),
        .dropped = count_in(row, "dropped_packets"),
        .link_pauses_sent = count_in(row, "tx_global_pause_packets"),
        .link_pauses_received = count_in(row, "rx_global_pause_packets"),
    };

    reading.missed = read_missed(doctor, port);
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const json_t *group = json_array_get(json_object_get(buffer, "groups"), priority);
        const json_t *pauses = json_array_get(pfc, priority);
        struct priority_sample *each = &reading.priorities[priority];

        *each = queue_of(queues, priority);
        each->offered = count_in(group, "rx_packets");
        each->roce_samples = count_in(group, "roce_samples");
        each->xoffs_sent = count_in(pauses, "tx_xoff");
        each->xoffs_received = count_in(pauses, "rx_xoff");
        each->obeyed_ns = count_in(pauses, "rx_paused_ns");
    }
    json_decref(ports);
    json_decref(queues);
    json_decref(pfc);
    json_decref(buffer);
    return reading;
}

void fix_roce_not_delivered(const struct finding_topic *topic, const json_t *port)
{
    const char *device = text_in(port, "device");
    int length = (int)strcspn(device, ",");

    if (strcmp(text_in(port, "driver"), "mlx5_pci") == 0)
        finding_fix(topic,
                    "turn the NIC's RoCE off: stop the switch, and run 'devlink dev param set "
                    "pci/%.*s name enable_roce value false cmode driverinit' and 'devlink dev "
                    "reload pci/%.*s'",
                    length, device, length, device);
    else
        finding_fix(topic, "turn the NIC's own RoCE off (on most, devlink's enable_roce), and "
                           "remove any filter on UDP 4791");
}

void fix_pause_ignored(const struct finding_topic *topic, unsigned priority)
{
    if (doctor_port_has(topic->doctor, topic->subject, "pfc_obey", "off"))
        finding_fix(topic, "set pfc_obey = software or nic");
    else if (doctor_port_has(topic->doctor, topic->subject, "pfc_obey", "nic"))
        finding_fix(
            topic,
            "turn the NIC's PFC on; on mlx5, run 'dcb pfc set dev INTERFACE prio-pfc %u:on' "
            "and map the DSCP with 'dcb app add'",
            priority);
    else
        finding_fix(topic, "the NIC keeps PFC frames from software; set pfc_obey = nic");
}
