/*
 * The short way through ingress.c. Most of a burst at a routed port is alike: plain RoCE of one IP
 * version and DSCP, of QPs that know their next hop. What follows from that is worked out once. Any
 * frame with something to decide is left as it came, for the long way.
 */
#pragma once

#include "dataplane/rx/rx_burst.h"

#define EXPRESS_LEAST_FRAMES 4

struct express {
    struct frame_meta meta; /* what they share */
    /* Of the frames that it has routed. */
    uint32_t cells;
    uint64_t bytes;
    bool scattered; /* over several ports */
    struct sighting {
        struct qp_key key;
        union {               /* 0 for a frame that is not like the rest, and after the last */
            uint64_t hash;    /* at first, with bit 32 set */
            struct qp *guess; /* and then */
        };
        uint8_t *data;
    } sightings[BURST + 1];
};

/* Looks the burst over, and changes nothing. False if too little of it is alike. */
bool express_open(struct express *express, const struct arrival *arrival,
                  struct rte_mbuf *const *frames, unsigned count);

/* Counts and routes frames from `first` on. Returns the first that it left alone, or their count.
 */
unsigned express_route(struct express *express, struct worker *worker,
                       struct rte_mbuf *const *frames, unsigned first);
