#include "lib/tune/model/agreement.h"

#include <math.h>

#include "lib/text.h"
#include "lib/tune/model/nics.h"

#define MODELLED_FRAMES 300000
#define THROUGHPUT_RATIO 1.3
#define QUEUE_RATIO 2.5
#define SHORT_QUEUE_FRAMES 16 /* added to both queues */

static bool is_near(const struct model_link *link, const struct tune_metrics *predicted,
                    const struct tune_metrics *measured)
{
    double slack = SHORT_QUEUE_FRAMES * (double)link->frame_bytes;

    return fabs(log(predicted->throughput_bps / (measured->throughput_bps + 1))) <
               log(THROUGHPUT_RATIO) &&
           fabs(log((predicted->queue_bytes + slack) / (measured->queue_bytes + slack))) <
               log(QUEUE_RATIO);
}

bool model_agrees(const struct tune_group *group, const struct tune_record *record,
                  const struct model_hosts *hosts, const char *nic, struct error *warning)
{
    struct model_link link = group_link(group, record, hosts, MODELLED_FRAMES);
    struct tune_metrics predicted = model_predict(&link, &group->start, 0);
    struct tune_record busiest = *record;

    busiest.bytes = record->busiest_bytes;

    struct tune_metrics measured = record_metrics(&busiest);
    if (!busiest.bytes || is_near(&link, &predicted, &measured))
        return true;

    warning->text[0] = '\0';
    APPEND(warning,
           "%s carries %.3g Gb/s with a queue of %.0f KB, where the model expects %.3g Gb/s and "
           "%.0f KB (NIC: %s); ",
           group->name.text, measured.throughput_bps / 1e9, measured.queue_bytes / 1e3,
           predicted.throughput_bps / 1e9, predicted.queue_bytes / 1e3, nic);
    for (enum nic_model other = 0; other < NICS; other++) {
        link.hosts = nic_hosts(other);
        predicted = model_predict(&link, &group->start, 0);
        if (is_near(&link, &predicted, &measured)) {
            APPEND(warning, "nic=%s would fit", nic_names[other]);
            return false;
        }
    }
    APPEND(warning, "the traffic is no plain incast, or the NICs are of another kind");
    return false;
}
