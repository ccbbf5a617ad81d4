/* Parses a port's `kernel` setting, the management traffic that XDP leaves to Linux. Stateless. */
#pragma once

#include "dataplane/io/xdp/xdp_filter.h"
#include "lib/error.h"

struct xdp_passthrough {
    unsigned count;
    struct xdp_service services[XDP_MAX_SERVICES];
};

/* Reads a list such as "ssh, tcp/179, udp/123". Null text is an empty list. */
int xdp_passthrough_parse(struct xdp_passthrough *passthrough, const char *text,
                          struct error *error);
