/* `forecast load`: the CLI reads the file, with the user's rights, and sends the switch its text.
 */
#include <stdlib.h>

#include "lib/forecast/schedule.h"
#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"

static int forecast_load_run(const struct invocation *invocation, const struct command_call *call,
                             struct error *error)
{
    struct text text = {0};
    json_t *result = NULL;
    int status = schedule_read(call->arguments[0], &text, error);

    if (!status)
        status =
            client_call(&invocation->options, (const char *const[]){"forecast", "load", text.bytes},
                        3, NULL, &result, error);
    json_decref(result);
    free(text.bytes);
    return status;
}

CLI_HANDLER_REGISTER(COMMAND_FORECAST_LOAD, forecast_load_run);
