/* ECMP: a QP's path follows from its addresses and its number. */
#include "dataplane/policy.h"

static void place(const struct policy_call *call, struct placement *placements, unsigned count)
{
    /* `hop` is preset to the QP's present path, or else to the hashed choice. */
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
