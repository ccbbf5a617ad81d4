/* The faults that an operator has injected: those that are active, and the latest that were. */
#pragma once

#define MAX_LISTED_FAULTS 64 /* by `show faults` */
