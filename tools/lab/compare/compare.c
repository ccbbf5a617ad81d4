#include "tools/lab/compare/compare.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/options/options.h"
#include "tools/lab/compare/comparison.h"
#include "tools/lab/report/exit_status.h"

static const char usage[] =
    "Usage: rocesw-lab compare DIR... [--json] [--out DIR | --out FILE.html]\n"
    "\n"
    "Prints the runs in those folders side by side, with their ratios to the first.\n"
    "\n";

enum option_id {
    OPTION_JSON,
    OPTION_OUT,
    OPTION_HELP,
};

static const struct option_spec option_specs[] = {
    [OPTION_JSON] = {"--json", .help = "print JSON, in bytes, nanoseconds and packets"},
    [OPTION_OUT] = {"--out", .value = "DIR",
                    .help =
                        "also write compare.html, with overlaid plots, and compare.json and .csv;\n"
                        "with FILE.html in place of DIR, only the page"},
    [OPTION_HELP] = {"--help", .letter = 'h'},
    {.name = ""},
};

struct compare_request {
    char **folders; /* with no slash at the end */
    size_t count;
    const char *out;
    bool json, help;
};

static int add_folder(struct compare_request *request, const char *word, struct error *error)
{
    size_t length = strlen(word);

    while (length > 1 && word[length - 1] == '/')
        length--;
    request->folders[request->count] = strndup(word, length);
    return request->folders[request->count++] ? 0 : error_no_memory(error);
}

static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct compare_request *request = context;

    request->json |= argument->id == OPTION_JSON;
    request->help |= argument->id == OPTION_HELP;
    if (argument->id == OPTION_OUT)
        request->out = argument->value;
    return argument->id == OPTION_OPERAND ? add_folder(request, argument->value, error) : 0;
}

static int read_request(const char *const *arguments, size_t count, struct compare_request *request,
                        struct error *error)
{
    static const struct option_syntax syntax = {option_specs, "compare", .exact = true,
                                                .refuses_empty_values = true};

    request->folders = calloc(count + 1, sizeof(*request->folders));
    if (!request->folders)
        return error_no_memory(error);

    int result = options_parse(&syntax, arguments, count, take_argument, request, error);
    if (!result && !request->count && !request->help)
        return error_set(error, EINVAL, "name the folders of the runs: rocesw-lab compare DIR...");
    return result;
}

/* The length of the path prefix that all folders share, which is left out of the runs' names. */
static size_t shared_length(const struct compare_request *request)
{
    const char *first = request->count ? request->folders[0] : "";
    size_t length = strlen(first);

    for (size_t i = 1; i < request->count; i++) {
        while (strncmp(first, request->folders[i], length))
            length--;
    }
    while (length && first[length - 1] != '/')
        length--;
    return length;
}

static int load_runs(const struct compare_request *request, struct comparison *comparison,
                     struct error *error)
{
    size_t shared = shared_length(request);
    int result = 0;

    comparison->for_plots = request->out;
    comparison->runs = calloc(request->count + 1, sizeof(*comparison->runs));
    if (!comparison->runs)
        return error_no_memory(error);
    for (size_t i = 0; i < request->count && !result; i++) {
        const char *folder = request->folders[i];
        struct compared_run run = {.name = folder + shared, .folder = folder + shared};

        result = comparison_add(comparison, &run, folder, error);
    }
    return result;
}

static int compare(const struct compare_request *request, struct error *error)
{
    struct comparison comparison = {0};
    int status = exit_status(load_runs(request, &comparison, error), error, EXIT_USAGE);

    if (!status && request->out)
        status =
            exit_status(comparison_write(&comparison, request->out, error), error, EXIT_FAILED);
    if (!status)
        status =
            exit_status(comparison_print(&comparison, request->json, error), error, EXIT_FAILED);
    comparison_free(&comparison);
    return status;
}

int compare_command(const char *const *arguments, size_t count)
{
    struct compare_request request = {0};
    struct error error;
    int status = exit_status(read_request(arguments, count, &request, &error), &error, EXIT_USAGE);

    if (!status && request.help) {
        fputs(usage, stdout);
        options_print(stdout, option_specs, 0);
    } else if (!status) {
        status = compare(&request, &error);
    }
    for (size_t i = 0; i < request.count; i++)
        free(request.folders[i]);
    free(request.folders);
    return status;
}
