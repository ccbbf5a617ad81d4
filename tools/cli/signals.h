/* Signals and sleeping, for commands that run until they are stopped. */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"

tick_t clock_now(void);

/*
 * Starts or stops catching SIGINT, SIGTERM and SIGHUP, and with `screen` the terminal's signals.
 * They are blocked except during a sleep, so that none interrupts a request to a switch.
 */
void catch_signals(bool screen);
void release_signals(void);

enum wake_reason {
    WAKE_TIMEOUT,
    WAKE_STOP,
    WAKE_INPUT,
    WAKE_REDRAW,
    WAKE_SUSPEND,
};

/* `input` is a descriptor to watch, or -1. */
enum wake_reason sleep_or_input(tick_t until, int input);

/* False if a signal asked to stop. */
bool sleep_until(tick_t until);
