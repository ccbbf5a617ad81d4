/*
 * Guarantee 2. A frame may be overtaken only if a reorder fault hit that frame, or if a switch on
 * its way lost the use of the very port that the frame took, for that frame's QP, after it came.
 */
#pragma once

#include "tests/rig/passport.h"

/* For a frame that leaves the fabric. Fails if it was overtaken with no such cause. */
void overtaking_judge(const struct passport *passport);

/* Before passports_release. */
void overtaking_release(void);
