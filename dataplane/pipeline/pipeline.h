/*
 * The one pipeline that every frame takes. Each stage takes the whole burst, and calls no other
 * stage. pipeline.c has their order, and the points at which forecasts and instruments attach.
 */
#pragma once

#include "dataplane/pipeline/rx_burst.h"

void pipeline_receive(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                      unsigned count);

/*
 * Sends on a frame that has waited, and is charged. It enters at the routing stage, or with a `hop`
 * at the rewrite. Returns its verdict.
 */
enum verdict pipeline_resume(struct worker *worker, struct rte_mbuf *frame, enum rx_source source,
                             const struct hop *hop);
