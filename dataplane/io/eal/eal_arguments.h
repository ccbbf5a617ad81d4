/*
 * Builds the EAL's command line from the user's arguments and our defaults. eal.c owns the result.
 */
#pragma once

#include <sched.h>

#include "dataplane/io/device.h"

struct eal_argv {
    char **items; /* ends with null */
    unsigned count;
    bool failed; /* memory ran out */
};

struct eal_arguments {
    struct eal_argv line;
    struct eal_argv
        port_vdevs;   /* the user's --vdev strings that ports name, left for device_open */
    bool verbose;     /* the user set a log level */
    bool heap_frames; /* a device reaches only frames that lie in the EAL's own memory */
};

/* Free the result even after a failure. `cpus` is where the EAL's threads may run. */
int eal_arguments_build(struct eal_arguments *arguments, const struct device_spec *specs,
                        unsigned count, const char *extra, const cpu_set_t *cpus,
                        struct error *error);
void eal_arguments_free(struct eal_arguments *arguments);
