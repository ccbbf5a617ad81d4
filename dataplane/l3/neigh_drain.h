/* Takes frames out of the neighbour queues, and back into the pipeline. For their own worker. */
#pragma once

#include "dataplane/state.h"

/* Routes frames whose neighbour is resolved, drops those that have timed out, and sets `due`. */
void neigh_queues_drain(struct worker *worker);
