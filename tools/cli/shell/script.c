/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */
#include "tools/cli/shell/script.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/api/commands.h"
#include "lib/text.h"
#include "tools/cli/client.h"

#define MAX_DEPTH 16
#define MAX_FILE_BYTES (16 << 20)

volatile sig_atomic_t script_interrupted;

static int report(const struct shell_script *script, int result, struct error *error)
{
    if (result && script->file)
        error_prefix(error, "%s:%lu", script->file, script->line);
    else if (result && script->line)
        error_prefix(error, "line %lu", script->line);
    return client_report_error(result, error);
}

static void end_files(struct shell_script *script)
{
    for (; script && script->file; script = script->outer)
        script->finished = true;
}

static void note_status(struct shell_script *script, int status, int *first_status)
{
    *first_status = *first_status ? *first_status : status;
    script->finished |= status && script->options->stop_on_error;
}

static int check_nesting(struct shell_script *inner, struct error *error)
{
    struct stat file;
    unsigned depth = 1;

    if (stat(inner->file, &file))
        return 0; /* text_read reports the cause */
    inner->device = file.st_dev;
    inner->inode = file.st_ino;
    for (const struct shell_script *outer = inner->outer; outer->file;
         outer = outer->outer, depth++)
        if (outer->device == inner->device && outer->inode == inner->inode)
            return error_set(error, EINVAL, "%s is already running", inner->file);
    return depth > MAX_DEPTH ? error_set(error, EINVAL, "files nest at most %d deep", MAX_DEPTH)
                             : 0;
}

static int load_file(struct shell_script *script, struct text *text, struct error *error)
{
    if (check_nesting(script, error)) {
        end_files(script->outer);
        return -EINVAL;
    }
    return text_read(script->file, (struct text_limits){MAX_FILE_BYTES, IPC_MAX_LINE_BYTES}, text,
                     error)
               ? -EINVAL
               : 0;
}

static void run_lines(struct shell_script *script, char *lines, int *first_status)
{
    while (lines && !script->finished && !script_interrupted) {
        script->line++;
        note_status(script, script_run_line(script, strsep(&lines, "\n")), first_status);
    }
}

static int run_file(struct shell_script *outer, const struct client_options *options,
                    const char *path)
{
    struct shell_script script = {options, tok_init(BLANKS), .outer = outer, .file = path};
    struct text text = {0};
    struct error error;
    int result = script.tokenizer ? load_file(&script, &text, &error) : error_no_memory(&error);
    int first_status = report(outer, result, &error);

    if (!result)
        run_lines(&script, text.bytes, &first_status);
    free(text.bytes);
    if (script.tokenizer)
        tok_end(script.tokenizer);
    return first_status;
}

int script_run_command(struct shell_script *script, const struct invocation *invocation)
{
    struct command_call call;
    struct error error;

    if (!invocation->options.help && !invocation->options.version &&
        !command_match(invocation->words, invocation->count, &call, &error) &&
        call.id == COMMAND_SOURCE)
        return run_file(script, &invocation->options, call.arguments[0]);

    int result = client_run(invocation, &error);
    if (result == -EINTR)
        end_files(script);
    return report(script, result, &error);
}

int script_run_line(struct shell_script *script, const char *line)
{
    struct invocation invocation;
    struct error error;
    int result = line_split(script->tokenizer, line, script->options, &invocation, &error);

    for (size_t i = 0; !result && i < invocation.count; i++)
        result = text_check_quote(invocation.words[i], &error);
    if (result || (!invocation.count && !invocation.options.help && !invocation.options.version))
        return report(script, result, &error);
    script->finished = invocation.count == 1 && (!strcasecmp(invocation.words[0], "exit") ||
                                                 !strcasecmp(invocation.words[0], "quit"));
    return script->finished ? 0 : script_run_command(script, &invocation);
}
/* NOLINTEND(misc-no-recursion) */

/* Returns 1 with a line, less its newline, or 0 at the end. A part of a line is never run. */
static int read_line(char *line, struct error *error)
{
    size_t length = 0;
    int byte;

    while ((byte = getchar()) != EOF && byte != '\n') {
        if (!byte)
            return error_set(error, EINVAL,
                             "the input has a zero byte: if it is UTF-16, run it with `source`");
        if (length == IPC_MAX_LINE_BYTES - 1)
            return error_set(error, EINVAL, "a line has at most %d bytes", IPC_MAX_LINE_BYTES);
        line[length++] = (char)byte;
    }
    line[length] = '\0';
    if (ferror(stdin))
        return error_set(error, EIO, "cannot read commands: %s", strerror(errno));
    return length || byte != EOF;
}

/*
 * As read_line, but normalizes the text as for a file. Lines that end in CR alone are returned
 * together, separated by \n.
 */
static int read_text(struct text *text, struct error *error)
{
    static char line[IPC_MAX_LINE_BYTES];
    int result = read_line(line, error);

    if (result <= 0)
        return result;
    *text = (struct text){strdup(line), strlen(line)};
    result = text->bytes ? text_normalize(text, error) : error_no_memory(error);
    if (result)
        return result;
    if (text->length && text->bytes[text->length - 1] == '\n')
        text->bytes[--text->length] = '\0';
    return 1;
}

int script_run_piped(struct shell_script *script)
{
    int first_status = 0;

    while (!script->finished) {
        struct text text = {0};
        struct error error;
        int result = read_text(&text, &error);

        if (result > 0) {
            run_lines(script, text.bytes, &first_status);
        } else {
            script->line++;
            script->finished = true;
            note_status(script, report(script, result, &error), &first_status);
        }
        free(text.bytes);
    }
    return first_status;
}
