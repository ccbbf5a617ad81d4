/* Spares from ECN marking the backlog that reserved traffic leaves on a link that has room for it.
 */
#pragma once

#include "dataplane/policy.h"

/* For the port's owner, with a queue that is not short. Changes what the marking policy is shown.
 */
void spare_backlog(struct worker *worker, struct departure *departure);
