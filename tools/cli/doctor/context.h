/*
 * The state of one `rocesw doctor` run, shared by its checks. It knows the switch only by `show`.
 * The first failed call to the switch is stored in `status`, and later calls return null at once,
 * so a check need only test `status` before it draws a conclusion.
 */
#pragma once

#include "lib/tick.h"
#include "lib/units.h"
#include "tools/cli/options.h"
#include "tools/cli/signals.h"
#include "tools/common/json.h"

#define FIX_DROPPED_PFC "give the NIC to DPDK, or set pfc_send = tunnel if the peer is rocesw"

enum finding_level {
    FINDING_OK,
    FINDING_SKIPPED,
    FINDING_WARNING,
    FINDING_FAILED,
    FINDING_LEVELS,
};

struct doctor_context {
    const struct client_options *options;
    const char *root; /* the folder that holds /sys and /proc; "" for this machine */
    json_t *findings;
    unsigned counts[FINDING_LEVELS];
    int status;
    struct error *error;
    json_t *ports, *workers, *config; /* as shown at the start; null with no switch */
    json_t *buffer;                   /* likewise, but not for the link tests */
};

/* What a finding is about: a check's name, and a port, a worker or "machine". */
struct finding_topic {
    struct doctor_context *doctor;
    const char *check;
    const char *subject;
};

void finding(const struct finding_topic *topic, enum finding_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Adds the suggested fix to the last finding. */
void finding_fix(const struct finding_topic *topic, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds a figure to the last finding, for --json. */
void finding_count(const struct finding_topic *topic, const char *key, uint64_t count);

/* The value of `show NOUN [PORT]`, which the caller frees. `port` may be null. */
json_t *doctor_show(struct doctor_context *doctor, const char *noun, const char *port);

/* Runs a command on the switch. The line is split at spaces, with no quoting. */
void doctor_command(struct doctor_context *doctor, const char *format, ...) PRINTF_LIKE(2, 3);

/* A setting's text, or "". `name` is null for a section that has none. */
const char *doctor_setting(const struct doctor_context *doctor, const char *section,
                           const char *name, const char *key);
bool doctor_port_has(const struct doctor_context *doctor, const char *port, const char *key,
                     const char *value);

/* The longest polling gap of the workers that read a port, which is a row of `ports`. */
tick_t port_longest_gap(const struct doctor_context *doctor, const json_t *port);

/* How long a ring that overflows first holds the peer when full. Mostly 0. */
tick_t port_ring_hold(const json_t *port);

/* Rounded up, so that it can be given as a setting. */
struct unit_text rough_time(tick_t ticks);

void doctor_sleep(tick_t ticks);

/* The checks, which work with no switch too. */
void check_hugepages(struct doctor_context *doctor);
void check_iommu(struct doctor_context *doctor);
void check_firmware(struct doctor_context *doctor);
void check_cores(struct doctor_context *doctor);
void check_veths(struct doctor_context *doctor);
void check_stalls(struct doctor_context *doctor);

/* The checks that need a switch. */
void check_lossless_speeds(struct doctor_context *doctor);
void check_losses(struct doctor_context *doctor);

/* The link tests. Each port is a row of `ports`. */
void test_loop(struct doctor_context *doctor, const json_t *sender, const json_t *receiver);
void test_host(struct doctor_context *doctor, const json_t *port);
