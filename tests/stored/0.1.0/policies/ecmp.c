/* ECMP: a QP's path follows from its addresses and its number. */
#include "dataplane/policy.h"

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    /* Each placement arrives with its hashed choice made, or the path that its QP has. */
    (void)call;
    (void)placements;
    (void)count;
}

static const struct policy ecmp = {
    .schema = {.kind = POLICY_PATH,
               .name = "ecmp",
               .help = "a hash of the addresses and the destination QP"},
    .place = place,
};
POLICY_REGISTER(ecmp);
