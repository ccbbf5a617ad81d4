#include "tools/cli/client.h"

#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "tools/cli/fabric/fabric.h"
#include "tools/cli/fabric/sockets.h"
#include "tools/cli/handlers.h"
#include "tools/cli/help.h"
#include "tools/common/cell.h"
#include "tools/common/table.h"

int client_call(const struct client_options *options, const char *const *words, size_t count,
                const struct notifier *warnings, json_t **result, struct error *error)
{
    glob_t found = {0};
    const char *path;
    int status = sockets_choose_one(options, &found, &path, error);

    *result = NULL;
    if (!status)
        status = ipc_call(path, words, count, options->timeout_ms, warnings, result, error);
    globfree(&found);
    return status;
}

static void print_remark(const char *kind, const char *text)
{
    fprintf(stderr, "rocesw: %s", kind);
    print_escaped(stderr, text, strlen(text));
    fputc('\n', stderr);
}

static void print_warning(void *context, const char *text)
{
    (void)context;
    print_remark("warning: ", text);
}

const struct notifier client_warnings = {.say = print_warning};

int client_print_json(const json_t *result, struct error *error)
{
    bool failed = json_dumpf(result, stdout, 0);

    putchar('\n');
    return failed && !ferror(stdout) ? error_no_memory(error) : 0;
}

int client_flush(struct error *error)
{
    if (!fflush(stdout) && !ferror(stdout))
        return 0;

    int code = errno == EPIPE || errno == EINTR ? errno : EIO;
    error_set(error, code, "cannot write the output: %s", strerror(errno));
    __fpurge(stdout);
    clearerr(stdout);
    return -code;
}

int client_print(const struct client_options *options, enum command_id id, json_t *result,
                 struct error *error)
{
    if (!json_object_size(result))
        return 0;
    if (options->json)
        return client_print_json(result, error);
    return tables_print(result, options->all ? NULL : &commands[id].view, error);
}

int client_forward(const struct invocation *invocation, json_t **result, struct error *error)
{
    return client_call(&invocation->options, invocation->words, invocation->count, &client_warnings,
                       result, error);
}

static int run_on_one(const struct invocation *invocation, const struct command_call *call,
                      struct error *error)
{
    const struct cli_handler *handler = cli_handler_find(call->id);
    json_t *result;

    if (handler)
        return handler->run(invocation, call, error);

    int status = client_forward(invocation, &result, error);
    if (!status)
        status = client_print(&invocation->options, call->id, result, error);
    json_decref(result);
    return status;
}

static int run_command(const struct invocation *given, struct error *error)
{
    struct invocation invocation = *given;
    struct command_call call;
    glob_t found = {0};
    int status = command_match(invocation.words, invocation.count, &call, error);

    if (!status && call.id != COMMAND_IMPORT_SONIC) /* which needs no switch */
        status = sockets_expand(&invocation.options, &found, error);
    if (!status)
        status =
            (invocation.options.is_fabric ? fabric_run : run_on_one)(&invocation, &call, error);
    globfree(&found);
    return status;
}

int client_run(const struct invocation *invocation, struct error *error)
{
    const char *const *words = invocation->words;
    size_t count = invocation->count;
    int result = 0;

    if (invocation->options.version)
        puts("rocesw " ROCESW_VERSION);
    else if (count && (!strcasecmp(words[0], "help") || !strcmp(words[0], "?")))
        result = help_print(words + 1, count - 1, invocation->options.all, error);
    else if (invocation->options.help)
        result = help_print(words, count, invocation->options.all, error);
    else
        result = run_command(invocation, error);

    if ((fflush(stdout) || ferror(stdout)) && !result)
        result = error_set(error, EIO, "cannot write the output: %s", strerror(errno));
    clearerr(stdout);
    return result;
}

int client_report_error(int result, const struct error *error)
{
    if (!result)
        return 0;
    print_remark("", error->text);
    return result == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
}
