/* The UDP socket address of a forecast's sender or receiver, as a plain value. */
#pragma once

#include <netinet/in.h>

#include "lib/net/address.h"

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

union endpoint endpoint_of(const struct ip_address *address, uint16_t port);
struct ip_address endpoint_address(const union endpoint *endpoint);

/* ADDRESS, IPV4:PORT or [IPV6]:PORT, from `length` bytes of `text`. It never looks up a name. */
int endpoint_parse(const char *text, size_t length, union endpoint *endpoint, struct error *error);
