/*
 * Stands for a rank of an NCCL job: it connects a QP to a peer and one to itself, as NCCL does for
 * flushing, loads the plug-in, and begins collectives for two seconds.
 *
 * usage: nccl_rank PLUG-IN GID-INDEX PEER-GID
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#include "tools/nccl/abi.h"

static int connect_qp(struct ibv_context *device, int gid_index, union ibv_gid peer)
{
    struct ibv_cq *cq = ibv_create_cq(device, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr made = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(ibv_alloc_pd(device), &made);
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    struct ibv_qp_attr ready = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = 77,
        .ah_attr = {.grh = {.dgid = peer, .sgid_index = (uint8_t)gid_index, .hop_limit = 64},
                    .is_global = 1,
                    .port_num = 1}};

    return !qp ||
           ibv_modify_qp(qp, &initial,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ||
           ibv_modify_qp(qp, &ready,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

int main(int argc, char **argv)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *device = devices && *devices ? ibv_open_device(*devices) : NULL;
    const struct nccl_profiler_v5 *profiler =
        argc == 4 ? dlsym(dlopen(argv[1], RTLD_NOW), "ncclProfiler_v5") : NULL;
    union ibv_gid own, peer;
    void *context, *handle;
    int wanted;

    if (!device || !profiler)
        return 1;

    const int gid_index = (int)strtol(argv[2], NULL, 10);
    if (ibv_query_gid(device, 1, gid_index, &own) || inet_pton(AF_INET6, argv[3], peer.raw) != 1 ||
        connect_qp(device, gid_index, peer) || connect_qp(device, gid_index, own))
        return 2;
    profiler->init(&context, 1, &wanted, NULL, 2, 2, 0, NULL);
    for (unsigned n = 0; n < 100; n++, usleep(20000))
        profiler->calls.start_event(context, &handle,
                                    &(struct nccl_event_v5){.type = NCCL_EVENT_COLLECTIVE});
    return profiler->calls.finalize(context);
}
