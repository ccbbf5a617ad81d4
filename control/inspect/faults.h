/*
 * The list of injected faults: those that are active, and the latest that have ended. The control
 * loop owns it. For the control thread.
 */
#pragma once

#define MAX_LISTED_FAULTS 64 /* by `show faults` */
