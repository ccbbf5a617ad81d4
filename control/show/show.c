#include "control/show/show.h"

#include "dataplane/stats/switch_info.h"

#define PORTS_PER_PART 4 /* a few milliseconds, if each trunks every VLAN */

void show_take_ports(struct show_context *show, unsigned *listed)
{
    unsigned end = show->end_port;

    show->first_port += *listed;
    show->end_port = (unsigned)min_u64(end, show->first_port + PORTS_PER_PART);
    show->cursor->more = show->end_port < end;
    *listed += PORTS_PER_PART;
}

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
    if (command->arguments == ARGUMENTS_OPTIONAL_PORT) {
        unsigned listed;

        READ_POSITION(&show, &listed);
        show_take_ports(&show, &listed);
        WRITE_POSITION(&show, &listed);
    }
    return command_reply(context, command->words[command_word_count(command) - 1], function(&show));
}
