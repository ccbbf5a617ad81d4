#include "tools/cli/client.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/text.h"
#include "tools/cli/handlers.h"
#include "tools/cli/help.h"
#include "tools/common/cell.h"
#include "tools/common/table.h"

static const char *variable(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value && *value ? value : fallback;
}

static int find_only_socket(const char *folder, char found[PATH_MAX], struct error *error)
{
    static const char advice[] = "name one with --socket PATH or $ROCESW_SOCKET";
    struct dirent **entries = NULL;
    int entry_count = scandir(folder, &entries, NULL, alphasort), socket_count = 0;
    char names[512] = "";

    if (entry_count < 0 && errno != ENOENT)
        return error_set(error, EIO, "cannot look for sockets in %s: %s; %s", folder,
                         strerror(errno), advice);
    for (int i = 0; i < entry_count; i++) {
        char path[PATH_MAX];
        struct stat file;

        snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        if (!stat(path, &file) && S_ISSOCK(file.st_mode)) {
            memcpy(found, path, sizeof(path));
            text_append(names, sizeof(names), "%s%s", socket_count++ ? ", " : "",
                        entries[i]->d_name);
        }
        free(entries[i]);
    }
    free(entries);

    if (!socket_count)
        return error_set(error, ENOENT, "no switch has a socket in %s; %s", folder, advice);
    if (socket_count > 1)
        return error_set(error, EINVAL, "%s has several sockets (%s); %s", folder, names, advice);
    return 0;
}

int client_call(const struct client_options *options, const char *const *words, size_t count,
                const struct notifier *warnings, json_t **result, struct error *error)
{
    const char *path = options->socket ? options->socket : variable("ROCESW_SOCKET", NULL);
    char found[PATH_MAX];

    *result = NULL;
    if (!path) {
        int status = find_only_socket(variable("ROCESW_SOCKET_DIR", SOCKET_FOLDER), found, error);

        if (status)
            return status;
        path = found;
    }
    return ipc_call(path, words, count, options->timeout_ms, warnings, result, error);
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

static int run_command(const struct invocation *invocation, struct error *error)
{
    struct command_call call;
    json_t *result;
    int status = command_match(invocation->words, invocation->count, &call, error);

    if (status)
        return status;

    const struct cli_handler *handler = cli_handler_find(call.id);
    if (handler)
        return handler->run(invocation, &call, error);
    status = client_forward(invocation, &result, error);
    if (!status)
        status = client_print(&invocation->options, call.id, result, error);
    json_decref(result);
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
