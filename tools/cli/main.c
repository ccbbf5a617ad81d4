/* rocesw: the command line of a running switch. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "tools/cli/client.h"
#include "tools/cli/shell/complete.h"
#include "tools/cli/shell/script.h"
#include "tools/cli/shell/shell.h"

int main(int argc, char **argv)
{
    struct invocation invocation = {.options.timeout_ms = DEFAULT_TIMEOUT_S * 1000};
    const struct client_options *options = &invocation.options;
    struct error error;

    /* Characters only: numbers keep their decimal point. */
    setlocale(LC_CTYPE, "");

    /* Line buffering keeps apart the messages of several processes on one terminal. */
    setvbuf(stderr, NULL, _IOLBF, 0);

    if (argc == 4 && !strcmp(argv[1], "--complete"))
        return complete_for_bash(options, argv[2], argv[3]);

    int result = invocation_parse((const char *const *)argv + 1, argc ? (size_t)argc - 1 : 0,
                                  &invocation, &error);
    if (result)
        return client_report_error(result, &error);
    if (!invocation.count && !options->help && !options->version)
        return shell_run(options);
    return script_run_command(&(struct shell_script){.options = options}, &invocation);
}
