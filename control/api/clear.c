/* `clear` and `clear macs`. */
#include "control/api/handler.h"
#include "dataplane/stats/fdb.h"

static int clear_counters(const struct command_context *context)
{
    return control_loop_clear_counters(context->loop, context->now, context->error);
}
COMMAND_REGISTER(COMMAND_CLEAR, COMMAND_CHANGES, clear_counters);

static int clear_macs(const struct command_context *context)
{
    sw_clear_fdb(context->loop->sw);
    return 0;
}
COMMAND_REGISTER(COMMAND_CLEAR_MACS, COMMAND_CHANGES, clear_macs);
