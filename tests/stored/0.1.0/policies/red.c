/* RED's ramp on the instantaneous queue: the bytes that a frame leaves behind it. */
#include "dataplane/policy.h"

static uint32_t mark(const struct policy_call *call, const struct departure *departure)
{
    const struct ramp *ramp = departure->ramp;
    uint64_t behind = departure->queue_bytes;
    uint32_t chosen = 0;

    if (behind - departure->bytes > ramp->max_bytes)
        return UINT32_MAX;
    for (unsigned i = 0; i < departure->count && behind > ramp->min_bytes; i++) {
        behind -= departure->frames[i]->pkt_len;
        chosen |= (uint32_t)ramp_hits(ramp, behind, call->random) << i;
    }
    return chosen;
}

static const struct policy red = {
    .schema = {.kind = POLICY_MARKING,
               .name = "red",
               .help = "marks at dequeue, on a ramp from ecn_min to ecn_max"},
    .mark = mark,
};
POLICY_REGISTER(red);
