/* Replies to other leaves' OAM requests. Any worker sends them, under any path policy. */
#pragma once

#include "dataplane/paths/oam.h"

/* Answers a request that came in by `port`, with that port's counters and state. */
void oam_echo(struct worker *worker, unsigned port, struct oam_msg oam,
              const struct flow_hdr *request_hdr);
