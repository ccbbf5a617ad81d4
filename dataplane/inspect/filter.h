/*
 * Filters that select frames for an instrument. Control builds one, and workers then only read it.
 */
#pragma once

#include "dataplane/frame.h"
#include "dataplane/portset.h"
#include "lib/api/inspect.h"

#define FILTER_MAX_INSTRUCTIONS 512

struct bpf_insn;

struct frame_filter {
    struct portset ports;
    struct frame_match choice;
    struct bpf_insn *program; /* or null; from malloc */
};

/* Returns a filter that matches every frame at every port. */
struct frame_filter frame_filter_any(void);

/* Loads BPF as `tcpdump -ddd` prints it, with commas or newlines. Rejects backward jumps. */
int frame_filter_load(struct frame_filter *filter, const char *text, struct error *error);

/* These two need a RoCE frame. */
static inline uint32_t bth_field(const uint8_t *data, const struct headers *headers, unsigned word)
{
    return load_be32(data + headers->l4 + UDP_BYTES + word) & BTH_24_BITS;
}

static inline unsigned bth_opcode(const uint8_t *data, const struct headers *headers)
{
    return data[headers->l4 + UDP_BYTES + BTH_OPCODE];
}

/* Needs an IP frame. */
struct ip_address frame_address(const uint8_t *data, const struct headers *headers, bool source);

bool filter_match_headers(const struct frame_match *choice, const uint8_t *data,
                          const struct headers *headers);
bool frame_filter_matches(const struct frame_filter *filter, unsigned port,
                          const struct rte_mbuf *frame);
