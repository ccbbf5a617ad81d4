/* What the witness knows of each frame that a host has sent, and of its QP. */
#pragma once

#include "tests/rig/fabric.h"

#define MOST_HOPS 24
#define MOST_READERS 4

/* A QP's frames that enter by one receive queue. Its CNPs may take another. */
struct stream {
    uint64_t entered;
    uint64_t newest; /* the highest serial that has left the fabric, and its way */
    uint32_t ends[MOST_HOPS];
};

/* One direction and one priority of a connection. */
struct followed_qp {
    struct qp_key key;
    uint32_t source, destination; /* nodes */
    uint16_t source_port;         /* of its frames other than CNPs */
    tick_t deadlocked_at;         /* when a frame of it was last found waiting for a deadlock */
    struct path_loss *losses;     /* for overtaking.c */
    struct stream streams[MOST_READERS];
};

/* One frame's stay in one switch. */
struct visit {
    uint32_t end; /* that it left by */
    tick_t came_at;
    bool untracked; /* the switch's QP table had no room for it */
};

/* Stays with a frame's memory, in a field that neither the lab nor a switch uses. */
struct passport {
    struct passport *next;
    struct followed_qp *qp;
    struct stream *stream;
    uint64_t serial;
    bool was_held_back; /* by a reorder fault */
    bool took_detour;
    uint8_t hits; /* a bit for each fault_action that has hit it at its present switch */
    uint32_t length;
    uint8_t bytes[HOST_HEADER_BYTES]; /* as it came to its present switch */
    unsigned hops;
    struct visit visits[MOST_HOPS];
};

/* Null for a frame that a switch made. */
static inline struct passport *passport_of(const struct rte_mbuf *frame)
{
    return frame->ol_flags & FRAME_ABRIDGED ? (struct passport *)frame->pool : NULL;
}

/* Gives a frame that enters the fabric a passport, with the next serial of its stream. */
void passport_issue(const struct worker *reader, unsigned port, struct rte_mbuf *frame);

/* The QP of a switch's table entry. Null if no host has sent a frame of it. */
struct followed_qp *followed_qp_find(struct qp_key key);

/* For `for (unsigned n = 0; (qp = followed_qp_nth(n)); n++)`. */
struct followed_qp *followed_qp_nth(unsigned n);

/* Frees every passport and QP, but not the QPs' `losses`. */
void passports_release(void);
