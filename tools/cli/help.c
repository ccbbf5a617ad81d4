/* tools/scripts/manual.py parses `--help --all` by its indents to make the manual page. */
#include "tools/cli/help.h"

#include <stdio.h>

#include "lib/config/ini.h"
#include "lib/text.h"
#include "tools/cli/command_keys.h"
#include "tools/cli/options.h"

#define USAGE_WIDTH 24
#define ENTRY "  %-*s  %s\n"

const struct shell_word shell_words[] = {
    {"help", "help [COMMAND]", "list the commands, or a command's keys"},
    {"exit", "exit", "leave the shell, or a file of commands"},
    {0},
};

static void print_options(void)
{
    puts("\nOptions, before or after the command:");
    options_print(stdout, cli_options, USAGE_WIDTH);
    puts("\nExit status: 0, 1 for a failure, 2 for wrong usage or a refused value.");
}

static void print_key(void *context, const struct setting *setting)
{
    static struct setting_text takes;

    (void)context;
    setting_describe(setting, &takes);
    if (setting->fallback && *setting->fallback)
        APPEND(&takes, "; by default %s", setting->fallback);
    printf("    %-22s  %s (%s)\n", setting->key, setting->help, takes.text);
}

int help_print(const char *const *words, size_t count, bool all, struct error *error)
{
    struct command_call call;
    size_t printed = 0;

    if (!count)
        puts("usage: rocesw [--socket PATH] [--json] COMMAND\n"
             "With no command, a shell; it also reads commands from a pipe.\n\nCommands:");
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        const struct command *command = &commands[id];
        size_t matched = command_words_matched(command, words, count);

        if (matched != count && (command->words[matched] || !command->arguments))
            continue;
        printf(ENTRY, USAGE_WIDTH, command_usage(command).text, command->help);
        printed++;
        if (id == COMMAND_FORECAST_LOAD && count > 1) /* a line of its file has the same keys */
            command_keys_visit(COMMAND_FORECAST_ADD, print_key, NULL);
        if (all || count >= command_word_count(command))
            command_keys_visit(id, print_key, NULL);
    }
    if (!count) {
        for (const struct shell_word *word = shell_words; word->word; word++)
            printf(ENTRY, USAGE_WIDTH, word->usage, word->help);
        print_options();
    }
    /* If no command matched, command_match explains what is wrong with the words. */
    return printed ? 0 : command_match(words, count, &call, error);
}
