/* Dynamic thresholds (Choudhury and Hahne), as in SONiC: limits shrink as the pool fills. */
#include "dataplane/policy.h"

static struct share share(const struct policy_call *call, const struct claimant *claimant)
{
    (void)call;
    return (struct share){.alpha = claimant->alpha};
}

static const struct policy dynamic = {
    .schema = {.kind = POLICY_BUFFER,
               .name = "dynamic",
               .help = "each group or queue may use alpha x the free pool"},
    .share = share,
};
POLICY_REGISTER(dynamic);
