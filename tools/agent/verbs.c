#include "tools/agent/verbs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include <infiniband/verbs.h>

#include "lib/config/codecs.h"
#include "lib/forecast/datagram.h"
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

/* Reads the GID's entry from a sysfs folder of its port. Like libibverbs, it obeys $SYSFS_PATH. */
static int read_entry(const char *device, const struct ibv_ah_attr *path, const char *folder,
                      struct text *text, struct error *error)
{
    const char *sysfs = secure_getenv("SYSFS_PATH");
    char file[PATH_MAX];

    snprintf(file, sizeof(file), "%s/class/infiniband/%s/ports/%u/%s/%u", sysfs ? sysfs : "/sys",
             device, path->port_num, folder, path->grh.sgid_index);

    int result = text_load(file, 1 << 20, text, error);
    if (!result)
        text->bytes[strcspn(text->bytes, "\n")] = '\0';
    return result;
}

/* Looks up the local address by its GID index. Returns 1 for RoCEv2, else 0 or a negative errno. */
static int find_local(const char *device, const struct ibv_ah_attr *path, struct ip_address *local,
                      struct error *error)
{
    struct text type = {0}, gid = {0};
    int result = read_entry(device, path, "gid_attrs/types", &type, error);

    if (!result && !strcmp(type.bytes, "RoCE v2")) {
        result = read_entry(device, path, "gids", &gid, error);
        if (!result)
            result = ip_parse(gid.bytes, local, error);
        if (!result) {
            *local = datagram_address(local->bytes);
            result = 1;
        }
    }
    free(type.bytes);
    free(gid.bytes);
    return result;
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

    int result = find_local(device, &attr.ah_attr, &qp->local, error);
    return result == 1 && forecast_qp_check(qp, error) ? -EINVAL : result;
}
