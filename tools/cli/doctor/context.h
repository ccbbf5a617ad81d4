/*
 * One run of the doctor, shared by its checks. All that it knows of a switch comes from `show`.
 * The first call to the switch that fails is kept, and after it every call gives null at once, so
 * a check need only look at `status` before it draws a conclusion.
 */
#pragma once

#include "lib/tick.h"
#include "tools/cli/options.h"

enum finding_level {
    FINDING_OK,
    FINDING_SKIPPED,
    FINDING_WARNING,
    FINDING_FAILED,
    FINDING_LEVELS,
};

struct doctor_context {
    const struct client_options *options;
    const char *root; /* what /sys and /proc are under: "" for this machine */
    json_t *findings;
    unsigned counts[FINDING_LEVELS];
    int status;
    struct error *error;
    json_t *ports, *workers, *config; /* as shown at the start; null with no switch */
};

/* What a finding is about: a check's name, and a port, a worker or "machine". */
struct finding_topic {
    struct doctor_context *doctor;
    const char *check;
    const char *subject;
};

void finding(const struct finding_topic *topic, enum finding_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Gives the last finding its fix. */
void finding_fix(const struct finding_topic *topic, const char *format, ...) PRINTF_LIKE(2, 3);

/* The value of `show NOUN [PORT]`, which the caller frees. `port` may be null. */
json_t *doctor_show(struct doctor_context *doctor, const char *noun, const char *port);

/* Runs a command. No word of it has a space. */
void doctor_command(struct doctor_context *doctor, const char *format, ...) PRINTF_LIKE(2, 3);

/* A setting's text, or "". `name` is null for a section that has none. */
const char *doctor_setting(const struct doctor_context *doctor, const char *section,
                           const char *name, const char *key);
bool doctor_port_has(const struct doctor_context *doctor, const char *port, const char *key,
                     const char *value);

tick_t doctor_now(void);
void doctor_sleep(tick_t ticks);

static inline uint64_t count_in(const json_t *row, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(row, key));
}

static inline bool flag_in(const json_t *row, const char *key)
{
    return json_is_true(json_object_get(row, key));
}

static inline const char *text_in(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));

    return text ? text : "";
}

/* The checks, which work with no switch too. */
void check_hugepages(struct doctor_context *doctor);
void check_iommu(struct doctor_context *doctor);
void check_cores(struct doctor_context *doctor);
void check_veths(struct doctor_context *doctor);
void check_stalls(struct doctor_context *doctor);
void check_losses(struct doctor_context *doctor);

/* The tests, given rows of `ports`. */
void test_loop(struct doctor_context *doctor, const json_t *sender, const json_t *receiver);
void test_host(struct doctor_context *doctor, const json_t *port);
