#include "tools/agent/verbs.h"

#include <errno.h>

#include <infiniband/verbs.h>

#include "lib/config/codecs.h"
#include "lib/forecast/datagram.h"
#include "lib/forecast/gid.h"
#include "lib/text.h"

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

_Static_assert(offsetof(struct ibv_qp, context) == 0 && offsetof(struct ibv_context, device) == 0 &&
                   offsetof(struct ibv_device, name) == VERBS_DEVICE_NAME,
               "the probes' way to the device's name");
_Static_assert(END_OF(struct ibv_qp, qp_type) == VERBS_QP_BYTES &&
                   END_OF(struct ibv_qp_attr, ah_attr) == VERBS_ATTR_BYTES,
               "what the probes copy");

static struct ibv_qp_attr attributes_of(const struct verbs_event *event)
{
    struct ibv_qp_attr attr = {0};

    memcpy(&attr, event->attr, sizeof(event->attr));
    return attr;
}

bool verbs_disconnects(const struct verbs_event *event)
{
    enum ibv_qp_state state = attributes_of(event).qp_state;

    return event->mask & IBV_QP_STATE && (state == IBV_QPS_RESET || state == IBV_QPS_ERR);
}

int verbs_connects(const struct verbs_event *event, struct forecast_qp *qp, struct error *error)
{
    const uint32_t needed = IBV_QP_AV | IBV_QP_DEST_QPN;
    const struct ibv_qp_attr attr = attributes_of(event);
    char device[VERBS_NAME_BYTES + 1] = "";

    if ((event->mask & needed) != needed || !attr.ah_attr.is_global)
        return 0;
    memcpy(device, event->device, sizeof(event->device));
    if (device[0] == '.' || name_check(device, "-_.:", error))
        return error_set(error, EINVAL, "its device's name is not a name");

    *qp = (struct forecast_qp){
        .peer = datagram_address(attr.ah_attr.grh.dgid.raw),
        .local_qp = load32(event->qp + offsetof(struct ibv_qp, qp_num)),
        .peer_qp = attr.dest_qp_num,
        .dscp = attr.ah_attr.grh.traffic_class >> DSCP_SHIFT,
    };

    int result =
        gid_read(device, attr.ah_attr.port_num, attr.ah_attr.grh.sgid_index, &qp->local, error);
    if (result == 1 && !ip_compare(&qp->local, &qp->peer))
        return 0; /* such as NCCL's QPs for flushing, whose frames never leave the NIC */
    return result == 1 && forecast_qp_check(qp, error) ? -EINVAL : result;
}
