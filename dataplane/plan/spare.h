/*
 * Spares from ECN marking the backlog that reserved traffic leaves on a link that has room for it,
 * and the frames of announced transfers.
 */
#pragma once

#include "dataplane/policy.h"

/*
 * For the port's owner, with a queue that is not short. Changes what the marking policy is shown,
 * and returns a bit for each frame that is not to be marked.
 */
uint32_t spare_backlog(struct worker *worker, struct departure *departure);
