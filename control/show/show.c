#include "control/show/show.h"

#include <errno.h>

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
    bool has_filter = command->keys && call->id != COMMAND_TOP; /* whose keys are the CLI's */

    if (has_filter && command_keys(call, &show.filter, context->error))
        return -EINVAL;

    const char *port = has_filter             ? show.filter.port
                       : call->argument_count ? call->arguments[0]
                                              : NULL;
    if (port && config_find_port(show.config, port, &show.first_port, context->error))
        return -EINVAL;
    show.has_port = port;
    if (port)
        show.end_port = show.first_port + 1;
    if (command->arguments == ARGUMENTS_OPTIONAL_PORT && call->id != COMMAND_WHY) {
        unsigned listed;

        READ_POSITION(&show, &listed);
        show_take_ports(&show, &listed);
        WRITE_POSITION(&show, &listed);
    }
    return command_reply(context, command->words[command_word_count(command) - 1], function(&show));
}
