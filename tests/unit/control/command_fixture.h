/* Runs commands, as roceswd does, on a control loop over the rig's switch. */
#pragma once

#include "tests/rig/rig.h"

#include <stdio.h>

#include "control/api/handler.h"

#define EPOCH_NS UINT64_C(1700000000000000000)
#define MAX_WORDS 16

static struct control_loop rig_loop;
static json_t *kept; /* every reply */
static json_t *last_warnings;
static struct error error;

static inline int teardown(void **state)
{
    control_loop_stop(&rig_loop);
    json_decref(kept);
    json_decref(last_warnings);
    kept = last_warnings = NULL;
    return rig_teardown(state);
}

static inline void start_loop(struct control_loop_options options)
{
    assert_int_equal(control_loop_start(&rig_loop, rig.sw, &options, rig.now, &error), 0);
}

/* Starts the loop unless the test has. The workers then take up what the command has changed. */
static inline int try(const char *line, json_t **result)
{
    const char *words[MAX_WORDS];
    char copy[512], *rest = copy;
    struct command_call call;
    size_t count = 0;

    snprintf(copy, sizeof(copy), "%s", line);
    while (rest)
        words[count++] = strsep(&rest, " ");
    assert_int_equal(command_match(words, count, &call, &error), 0);
    if (!rig_loop.sw)
        start_loop((struct control_loop_options){0});
    rig_loop.epoch_ns = EPOCH_NS;
    kept = kept ? kept : json_array();

    json_decref(last_warnings);
    last_warnings = json_array();

    struct server_reply reply = {.warnings = last_warnings};
    int status = command_run(&rig_loop, &call, rig.now, &reply);
    assert_false(reply.deferred);
    reply_cursor_release(&reply.cursor);
    error = reply.error;
    *result = reply.result;
    if (!status)
        json_array_append_new(kept, *result);
    for (unsigned worker = 0; worker < rig.sw->worker_count; worker++)
        rig.due[worker] = rig.now;
    rig_run(0);
    return status;
}

static inline json_t *run(const char *line)
{
    json_t *result = NULL;

    if (try(line, &result))
        fail_msg("%s: %s", line, error.text);
    return result;
}

static inline void refused(const char *line, int code, const char *cause)
{
    json_t *result;

    assert_int_equal(try(line, &result), -code);
    if (!strstr(error.text, cause))
        fail_msg("%s: %s", line, error.text);
}
