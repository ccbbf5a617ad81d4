#include "control/show/show.h"

#include "dataplane/stats/switch_info.h"

int show_run(const struct command_context *context, show_function *function)
{
    const struct command_call *call = context->call;
    const struct command *command = &commands[call->id];
    const struct sw *sw = context->loop->sw;
    struct show_context show = {
        .daemon = daemon_of(context->loop),
        .loop = context->loop,
        .sw = sw,
        .tables = sw_tables(sw),
        .config = sw_config(sw),
        .end_port = sw_port_count(sw),
        .now = context->now,
        .cursor = &context->reply->cursor,
    };

    if (call->argument_count) {
        int result =
            config_find_port(show.config, call->arguments[0], &show.first_port, context->error);

        if (result)
            return result;
        show.end_port = show.first_port + 1;
    }
    return command_reply(context, command->words[command_word_count(command) - 1], function(&show));
}
