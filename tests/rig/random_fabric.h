/* Draws a fabric from the current seed, with its traffic, failures, live changes and faults. */
#pragma once

#include "tests/rig/witness.h"

#define MOST_SOURCES 5

struct script {
    char text[4096];
};

struct random_fabric {
    struct random dice;
    struct script scenario;
    struct {
        char text[16384];
    } steps;
    unsigned span_us; /* in which traffic starts and things happen */
    unsigned leaves, spines, hosts;
    bool has_cores;
    unsigned priorities[MOST_SOURCES + 1]; /* of the lossless traffic t1, t2 and so on */
    unsigned shaping;                      /* the slowest port's wire speed over its speed */
    unsigned congested;                    /* the priority that is congested both ways, or 0 */
    tick_t reconvergence, last_event;
    bool injects;
    bool may_silence; /* a path, by blocking a port or by losing hellos and pings */
    const char *policies;
};

extern struct random_fabric drawn;

/* Opens the fabric and its witness. */
void random_fabric_open(void);

/* May change a switch or a port, or add or withdraw a fault. */
void random_fabric_step(void);

/* Withdraws the switch's faults, and unblocks its ports. */
void random_fabric_mend(struct sw *sw);
