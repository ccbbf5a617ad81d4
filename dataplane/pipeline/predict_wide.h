/* Header prediction for eight frames at once, with AVX2, and for untagged IPv4 alone. */
#pragma once

#include "dataplane/pipeline/rx_burst.h"

#define WIDE_FRAMES 8

/*
 * Fills the burst's rx_frames from their `mbuf` and `data`, eight at a time, for as long as all
 * eight have RX_KIND_USUAL and no padding. Returns how many it has filled. The CPU must have AVX2.
 */
size_t predict_wide(struct rx_burst *burst);
