#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/lab/compare/comparison.h"
#include "tools/lab/report/report.h"
#include "tools/lab/sweep/args.h"

static const char usage[] =
    "Usage: rocesw-lab compare DIR... [--json] [--out DIR | --out FILE.html]\n"
    "\n"
    "Prints the runs in those folders side by side, with their ratios to the first.\n"
    "\n"
    "      --json           print JSON, in bytes, nanoseconds and packets\n"
    "      --out DIR        also write compare.html, with overlaid plots, and compare.json and "
    ".csv\n"
    "      --out FILE.html  or only the page\n"
    "  -h, --help\n";

struct compare_request {
    char **folders; /* with no slash at the end */
    size_t count;
    const char *out;
    bool json, help;
};

static int add_folder(struct compare_request *request, const char *word, struct error *error)
{
    size_t length = strlen(word);

    if (word[0] == '-')
        return error_set(error, EINVAL, "unknown option '%.60s'; compare --help lists them", word);
    while (length > 1 && word[length - 1] == '/')
        length--;
    request->folders[request->count] = strndup(word, length);
    return request->folders[request->count++] ? 0 : error_no_memory(error);
}

static int read_request(const char *const *arguments, size_t count, struct compare_request *request,
                        struct error *error)
{
    struct arg_reader words = {arguments, arguments + count, .error = error};

    request->folders = calloc(count + 1, sizeof(*request->folders));
    if (!request->folders)
        return error_no_memory(error);
    while (words.next < words.end && !words.result) {
        if (!args_take_flag(&words, "--help", "-h", &request->help) &&
            !args_take_flag(&words, "--json", NULL, &request->json) &&
            !args_take_option(&words, "--out", &request->out))
            words.result = add_folder(request, *words.next++, error);
    }
    if (!words.result && !request->count && !request->help)
        return error_set(error, EINVAL, "name the folders of the runs: rocesw-lab compare DIR...");
    return words.result;
}

/* The length of the parent folders that all share, which names can do without. */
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

    if (!status && request.help)
        fputs(usage, stdout);
    else if (!status)
        status = compare(&request, &error);
    for (size_t i = 0; i < request.count; i++)
        free(request.folders[i]);
    free(request.folders);
    return status;
}
