/*
 * RoCEv2's invariant CRC. Each call takes a whole frame whose `headers` have `roce` set. It keeps
 * no state.
 */
#pragma once

#include "lib/net/headers.h"

/* Fills in the last four bytes of the IP packet. */
void icrc_write(uint8_t *frame, const struct headers *headers);

bool icrc_is_valid(const uint8_t *frame, const struct headers *headers);
