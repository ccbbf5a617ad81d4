/* The QP lookup, for a frame outside the pipeline's QP stage. */
#pragma once

#include "dataplane/state.h"

/* Finds or makes the QP of a frame that has waited, and was counted when it came. */
void qp_track_again(struct worker *worker, struct rte_mbuf *frame);
