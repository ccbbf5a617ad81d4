#include "dataplane/policy.h"

static uint32_t mark(const struct policy_call *call, const struct departure *departure)
{
    (void)call;
    return departure->queue_bytes > departure->ramp->min_bytes ? UINT32_MAX : 0;
}

static const struct policy step = {
    .schema = {.kind = POLICY_MARKING, .name = "step", .help = "marks all above ecn_min"},
    .mark = mark,
};
POLICY_REGISTER(step);
