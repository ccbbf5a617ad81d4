#include "tools/cli/doctor/port_sample.h"

#include <string.h>

static struct priority_sample queue_of(const json_t *queues, unsigned priority)
{
    const json_t *row = json_array_get(queues, priority);

    return (struct priority_sample){.sent = json_get_count(row, "tx_packets"),
                                    .queued = json_get_count(row, "queued_packets"),
                                    .lossless = json_get_bool(row, "lossless")};
}

struct priority_sample sample_queue(struct doctor_context *doctor, const char *port,
                                    unsigned priority)
{
    json_t *queues = doctor_show(doctor, "queues", port);
    struct priority_sample sample = queue_of(queues, priority);

    json_decref(queues);
    return sample;
}

static uint64_t read_missed(struct doctor_context *doctor, const char *port)
{
    json_t *drops = doctor_show(doctor, "drops", port), *row;
    uint64_t missed = 0;
    size_t index;

    json_array_foreach (drops, index, row) {
        if (!strcmp(json_get_text(row, "reason"), "device_rx_full"))
            missed = json_get_count(row, "packets");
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
    struct port_sample sample = {
        .at = clock_now(),
        .received = json_get_count(row, "rx_packets"),
        .dropped = json_get_count(row, "dropped_packets"),
        .link_pauses_sent = json_get_count(row, "tx_global_pause_packets"),
        .link_pauses_received = json_get_count(row, "rx_global_pause_packets"),
    };

    sample.missed = read_missed(doctor, port);
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        const json_t *group = json_array_get(json_object_get(buffer, "groups"), priority);
        const json_t *pauses = json_array_get(pfc, priority);
        struct priority_sample *each = &sample.priorities[priority];

        *each = queue_of(queues, priority);
        each->offered = json_get_count(group, "rx_packets");
        each->roce_samples = json_get_count(group, "roce_samples");
        each->xoffs_sent = json_get_count(pauses, "tx_xoff");
        each->lapses = json_get_count(pauses, "tx_lapses");
        each->xoffs_received = json_get_count(pauses, "rx_xoff");
        each->obeyed_ns = json_get_count(pauses, "rx_paused_ns");
    }
    json_decref(ports);
    json_decref(queues);
    json_decref(pfc);
    json_decref(buffer);
    return sample;
}

bool port_is_mlx5(const json_t *port)
{
    return json_get_bool(port, "nic") && !strncmp(json_get_text(port, "driver"), "mlx5", 4);
}

void fix_roce_not_delivered(const struct finding_topic *topic, const json_t *port)
{
    const char *device = json_get_text(port, "device");
    int length = (int)strcspn(device, ",");

    if (strcmp(json_get_text(port, "driver"), "mlx5_pci") == 0)
        finding_fix(topic,
                    "turn the NIC's RoCE off: stop the switch, and run 'devlink dev param set "
                    "pci/%.*s name enable_roce value false cmode driverinit' and 'devlink dev "
                    "reload pci/%.*s'",
                    length, device, length, device);
    else
        finding_fix(topic, "turn the NIC's own RoCE off (on most, devlink's enable_roce), and "
                           "remove any filter on UDP 4791");
}

bool can_pause(const struct finding_topic *topic, const json_t *port)
{
    if (doctor_port_has(topic->doctor, topic->subject, "pfc_send", "off")) {
        finding(topic, FINDING_FAILED, "it has pfc_send = off");
        finding_fix(topic, "set pfc_send = frames or backpressure");
    } else if (doctor_port_has(topic->doctor, topic->subject, "pfc_send", "frames") &&
               json_get_bool(port, "drops_pfc")) {
        finding(topic, FINDING_FAILED, "its Linux driver drops our pauses");
        finding_fix(topic, FIX_DROPPED_PFC);
    } else if (doctor_port_has(topic->doctor, topic->subject, "pfc_send", "backpressure") &&
               port_is_mlx5(port) && !port_ring_hold(port)) {
        finding(topic, FINDING_FAILED,
                "after one long pause, this NIC drops whenever its ring is full");
        finding_fix(topic, "run 'ethtool --set-priv-flags INTERFACE dropless_rq on', which needs "
                           "NVIDIA's driver (MLNX_OFED or DOCA), and restart the switch; with "
                           "Debian's driver no mode is known to be lossless, and the best is "
                           "pfc_send = frames");
    } else {
        return true;
    }
    return false;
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
