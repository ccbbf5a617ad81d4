/* Writes what a config's senders would send to a pcap file, in virtual time and with no device. */
#pragma once

#include "tools/gen/config.h"

struct pcap_output_stats {
    uint64_t frames;
    uint64_t bytes;
    uint32_t longest_frame_bytes;
    bool cut_short; /* the traffic had an end, but `pcap_frames` came first */
};

int pcap_output_write(const struct gen_config *config, struct pcap_output_stats *stats,
                      struct error *error);
