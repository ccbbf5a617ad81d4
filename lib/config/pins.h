/*
 * [pins]: QPs, or all traffic between two hosts, that the operator has tied to an egress port or a
 * next hop. The configuration owns the pins, and any thread may read them.
 */
#pragma once

#include "lib/config/config.h"

/* Parses a pin's key, "SOURCE-DESTINATION[/QP]". It leaves the port and the next hop unset. */
int pin_parse(const char *key, struct pin *pin, struct error *error);
struct ini_name pin_key(const struct pin *pin);

/* The QP's own pin, else that of its two hosts, else null. */
const struct pin *pin_find(const struct config *config, const struct ip_address *source,
                           const struct ip_address *destination, uint32_t qp);
