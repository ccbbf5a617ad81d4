/* The `tune` commands that a switch runs. */
#include "control/api/handler.h"
#include "control/tune/lease.h"

/* The switch's tuning, with its time set to the command's. */
static struct tuning *tuning_for(const struct command_context *context)
{
    struct tuning *tuning = tuning_of(context->loop);

    tuning->now = context->now;
    return tuning;
}

static int start(const struct command_context *context)
{
    struct tuning *tuning = tuning_for(context);
    int result = tuning_start(tuning, context->call, context->warnings, context->error);

    tuning_log_state(tuning);
    return result;
}
COMMAND_REGISTER(COMMAND_TUNE_START, COMMAND_CHANGES, start);

static int stop(const struct command_context *context)
{
    struct tuning *tuning = tuning_for(context);
    int result = tuning_stop(tuning, "`tune stop`", context->error);

    tuning_log_state(tuning);
    return result;
}
COMMAND_REGISTER(COMMAND_TUNE_STOP, COMMAND_CHANGES, stop);

static int restore(const struct command_context *context)
{
    return tuning_restore(tuning_for(context), context->error);
}
COMMAND_REGISTER(COMMAND_TUNE_RESTORE, COMMAND_CHANGES, restore);

static int status(const struct command_context *context)
{
    struct tuning *tuning = tuning_for(context);

    tuning_log_state(tuning);
    return command_reply(context, "tune",
                         tuning_status(tuning, context->call->id == COMMAND_TUNE_HISTORY));
}
COMMAND_REGISTER(COMMAND_TUNE_STATUS, COMMAND_READS, status);
COMMAND_REGISTER(COMMAND_TUNE_HISTORY, COMMAND_READS, status);

static int lease(const struct command_context *context)
{
    json_t *body = NULL;
    int result =
        tuning_lease(tuning_for(context), context->call, context->warnings, &body, context->error);

    return result ? result : command_reply(context, "tune", body);
}
COMMAND_REGISTER(COMMAND_TUNE_LEASE, COMMAND_CHANGES, lease);
