/* What eal_start decided, for the rest of dataplane/io. Constant until eal_stop. */
#pragma once

#include <stdbool.h>

/* The string that the user's --vdev gives for the device called `name`, or null. */
const char *eal_user_vdev(const char *name);

/* Whether frames must lie in the EAL's own memory, which NICs and vhost peers can reach. */
bool eal_needs_heap_frames(void);
