/*
 * Runs a switch's control loop on the lab's clock, as the control thread does in roceswd. The run
 * owns its controllers, on its one thread.
 */
#pragma once

#include "control/loop/loop.h"
#include "tools/lab/engine/network.h"

struct lab;

/* Starts zeroed, and may not move once it has started. */
struct switch_controller {
    struct control_loop loop;
    struct network *network;
    uint32_t node;
    struct notifier notifier;
    struct controller_timer {
        struct switch_controller *controller;
        struct timer timer;
    } timers[CONTROL_TIMERS];
};

/*
 * `notifier` gets the loop's log, with the switch's name and the time. Stop the controller before
 * the network is released, whether or not this fails.
 */
int switch_controller_start(struct switch_controller *controller, struct network *network,
                            uint32_t node, const struct notifier *notifier, struct error *error);
void switch_controller_stop(struct switch_controller *controller);

/* The control loop of one of a run's switches. */
struct control_loop *lab_control_loop(struct lab *lab, uint32_t switch_index);
