/* A pcap file of one cable, both ways. Capturing changes nothing in the run. */
#pragma once

#include "dataplane/frame.h"
#include "lib/error.h"
#include "lib/tick.h"

struct link_capture;

/* Keeps at most `max_frames`, from the time `from` on. */
int link_capture_open(const char *path, tick_t from, uint64_t max_frames,
                      struct link_capture **capture, struct error *error);

/*
 * An abridged frame gets a payload of zeros and a matching ICRC. Frames are written in the order of
 * `at`. The caller promises that no later call has an `at` before `settled_at`.
 */
void link_capture_frame(struct link_capture *capture, const struct rte_mbuf *frame, tick_t at,
                        tick_t settled_at);

/* Writes the buffered frames, and fails if any write has failed. */
int link_capture_flush(struct link_capture *capture, struct error *error);

void link_capture_close(struct link_capture *capture);
