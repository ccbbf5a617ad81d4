/*
 * Follows each frame through the switches of the test's fabric, and fails the test at the first
 * that breaks a guarantee. It takes no host's word, and checks the switches' counters against its
 * own. Every exception must have a cause that befell that very frame, its QP or its queue.
 */
#pragma once

#include "dataplane/inspect/faults.h"
#include "tests/rig/fabric.h"

/* What it has seen, of hosts' frames. */
struct witness_counts {
    uint64_t delivered;
    uint64_t drops[DROP_REASONS];
    uint64_t overtaken_by_fault, overtaken_by_force;
    uint64_t overtaken_with_no_entry; /* its port failed while the switch had no entry for its QP */
    uint64_t overtaken_with_no_answer; /* its QP aged out, since markers could not be answered */
    uint64_t corrupted;
    uint64_t refused; /* by a full transmit ring */
    uint64_t forced_moves, deadlocks;
    uint64_t pauses_both_ways; /* PFC frames sent to a switch that was pausing that priority */
};

struct witness {
    /* For the test to set, once it has blocked a port, or begun to lose hellos and pings. */
    bool has_silenced;
    struct witness_counts counts;
};

extern struct witness witness;

/* After fabric_open, and before fabric_close. */
void witness_open(void);
void witness_close(void);

/* Faults that the witness does not know of excuse nothing. */
void witness_inject(struct sw *sw, const struct fault_spec *spec);

/* Detaches the oldest of its faults. False if it has none. */
bool witness_withdraw(struct sw *sw);

/* Fails unless each switch's counters say what the witness saw. */
void witness_audit(void);
