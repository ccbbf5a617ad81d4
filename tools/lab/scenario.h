/*
 * The sections of a scenario. The scenario's file, each --config and each --set are layers of one
 * `struct ini`, which holds the lab's own sections beside those of the daemon.
 *
 * A section for switches or hosts may start with the nodes that it is for: [leaf priority 3]. The
 * caller owns the `struct ini`, on one thread.
 */
#pragma once

#include "lib/config/patch.h"
#include "lib/config/schema.h"
#include "tools/lab/fabric/selector.h"

/* The `kind` of a section is one of these, or else the daemon's enum section_kind. */
enum lab_section {
    LAB_RUN = SECTION_KINDS,
    LAB_FABRIC,
    LAB_LINK,
    LAB_EVENT,
    LAB_FORECASTER,
    LAB_IO,
    LAB_HOST_BUFFER,
    LAB_NIC,
    LAB_DCQCN,
    LAB_TRAFFIC, /* and jobs */
};

/* Each field is explained in scenario.c. */
struct run_settings {
    uint64_t seed;
    tick_t duration;
    tick_t patience;
    tick_t capture_from;
    uint64_t capture_frames;
};

struct event_settings {
    tick_t at;
    tick_t until;
    const char *fail;
    const char *set;
    const char *storm;
    uint64_t priority;
};

struct forecaster_settings {
    double size_error;
    double time_error;
    double loss;
    bool untimed;
};

extern const struct setting forecaster_setting_table[];
extern const struct setting host_buffer_setting_table[];
extern const struct setting run_setting_table[];
extern const struct setting event_setting_table[];

/* Lays a source over what is there, refusing unknown sections and keys. */
int scenario_add(struct ini *ini, const struct ini_source *source, struct error *error);

struct io_settings;
int scenario_read_io(const struct ini *ini, struct io_settings *io, struct error *error);

/* The nodes and ports that a section for switches or hosts applies to. */
struct section_scope {
    const struct ini_section *section;
    const char *bare_name; /* without the nodes */
    struct selector nodes;
    struct selector ports; /* of [port NAME] and [port NAME priority N] */
    unsigned priority;     /* of the latter */
};

static inline bool section_is_for_switches(const struct ini_section *section)
{
    return section->kind < SECTION_KINDS;
}

static inline bool section_is_for_ports(const struct ini_section *section)
{
    return section->kind == SECTION_PORT || section->kind == SECTION_PORT_PRIORITY;
}

/* Fails if the section names a node or a port that is not there. Leaves out the place. */
int scope_of(const struct fabric *fabric, const struct ini_section *section,
             struct section_scope *scope, struct error *error);

/* All that is set, as one file. From malloc, or null. */
char *scenario_text(const struct ini *ini);

/* Writes the reference tables of docs/lab.md. */
void scenario_print_reference(FILE *out);

/* Adds a layer that sets `[run] seed`. */
void scenario_patch_seed(struct config_patch *patch, uint64_t seed);
