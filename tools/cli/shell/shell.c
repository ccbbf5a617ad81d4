#include "tools/cli/shell/shell.h"

#include <errno.h>
#include <histedit.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/shell/complete.h"
#include "tools/cli/shell/script.h"
#include "tools/common/cell.h"

#define HISTORY_LINES 1000
#define HISTORY_FILE ".rocesw_history"

/* The number of leading bytes, in whole characters, that all candidates share with `first`. */
static size_t shared_length(json_t *candidates, const char *first)
{
    size_t length = strlen(first);
    const char *word;
    json_t *help;

    json_object_foreach (candidates, word, help) {
        while (strncmp(first, word, length) || (first[length] & 0xc0) == 0x80)
            length--;
    }
    return length;
}

static void list_candidates(json_t *candidates)
{
    const char *word;
    json_t *help;

    putchar('\n');
    json_object_foreach (candidates, word, help) {
        int gap = json_string_length(help) ? (int)sub_floor(20, strlen(word)) + 2 : 0;

        fputs("  ", stdout);
        print_escaped(stdout, word, strlen(word));
        printf("%*s", gap, "");
        print_escaped(stdout, json_string_value(help), json_string_length(help));
        putchar('\n');
    }
    fflush(stdout);
}

/* Extends the word before the cursor as far as the candidates agree, or else lists them. */
static unsigned char apply_candidates(EditLine *editor, json_t *candidates, const char *typed,
                                      const char *partial)
{
    const char *first = json_object_iter_key(json_object_iter(candidates));
    if (!first)
        return CC_REFRESH_BEEP;

    size_t length = shared_length(candidates, first);
    bool is_only = json_object_size(candidates) == 1;

    if (!is_only && length <= strlen(partial)) {
        list_candidates(candidates);
        return CC_REDISPLAY;
    }

    char *word = word_escaped(first, length);
    if (!word)
        return CC_ERROR;
    el_deletestr(editor, (int)mbstowcs(NULL, typed, 0));
    el_insertstr(editor, word);
    if (is_only && candidate_is_whole(first))
        el_insertstr(editor, " ");
    free(word);
    return CC_REFRESH;
}

static unsigned char complete_word(EditLine *editor, int key)
{
    const LineInfo *line = el_line(editor);
    char *before = strndup(line->buffer, (size_t)(line->cursor - line->buffer));
    const char *typed = before ? before + line_scan(before).word : "";
    char *partial = word_unquoted(typed);
    unsigned char outcome = CC_ERROR;
    struct shell_script *shell;

    (void)key;
    el_get(editor, EL_CLIENTDATA, &shell);
    if (before && partial) {
        json_t *candidates = complete(shell->options, before, false);

        outcome = apply_candidates(editor, candidates, typed, partial);
        json_decref(candidates);
    }
    free(partial);
    free(before);
    return outcome;
}

static const char *prompt(EditLine *editor)
{
    (void)editor;
    return "rocesw> ";
}

/* Ctrl-C ends the current line, command or script file, and not the shell. */
static void interrupt(int signal_number)
{
    (void)signal_number;
    script_interrupted = 1;
}

static void edit_lines(struct shell_script *shell, EditLine *editor, History *past)
{
    const char *home = getenv("HOME");
    char history_path[PATH_MAX] = "";
    HistEvent event;

    if (home && *home)
        snprintf(history_path, sizeof(history_path), "%s/" HISTORY_FILE, home);
    history(past, &event, H_SETSIZE, HISTORY_LINES);
    history(past, &event, H_SETUNIQUE, 1);
    history(past, &event, H_LOAD, history_path);

    while (!shell->finished) {
        int length;
        const char *line = el_gets(editor, &length);

        if (!line) {
            shell->finished = length >= 0 || errno != EINTR;
            putchar('\n');
        } else if (line[strspn(line, BLANKS)]) {
            history(past, &event, H_ENTER, line);
            history(past, &event, H_SAVE, history_path);
            script_interrupted = 0;
            script_run_line(shell, line);
        }
    }
}

static int run_interactive(struct shell_script *shell)
{
    EditLine *editor = el_init("rocesw", stdin, stdout, stderr);
    History *past = history_init();
    struct error error;
    int result = editor && past ? 0 : error_no_memory(&error);

    if (editor && past) {
        sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt}, NULL);
        el_set(editor, EL_CLIENTDATA, shell);
        el_set(editor, EL_PROMPT, prompt);
        el_set(editor, EL_EDITOR, "emacs");
        el_set(editor, EL_SIGNAL, 1);
        el_set(editor, EL_HIST, history, past);
        /* The narrow form of this call leaks its copies of the two strings. */
        el_wset(editor, EL_ADDFN, L"complete", L"Complete the word", complete_word);
        el_set(editor, EL_BIND, "^I", "complete", NULL);
        el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
        el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
        el_source(editor, NULL);
        puts("Tab completes, `help` lists the commands, and Ctrl-D leaves.");
        edit_lines(shell, editor, past);
    }
    if (editor)
        el_end(editor);
    if (past)
        history_end(past);
    return client_report_error(result, &error);
}

int shell_run(const struct client_options *options)
{
    struct shell_script shell = {.options = options, .tokenizer = tok_init(BLANKS)};
    struct error error;

    if (!shell.tokenizer)
        return client_report_error(error_no_memory(&error), &error);

    int status = isatty(STDIN_FILENO) ? run_interactive(&shell) : script_run_piped(&shell);
    tok_end(shell.tokenizer);
    return status;
}
