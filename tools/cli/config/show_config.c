#include "tools/cli/config/show_config.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lib/config/ini.h"
#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/common/cell.h"

/* config_visit() gives a value as in a file, so it may have its quotes already. */
static bool is_quoted(const char *text)
{
    return (*text == '"' || *text == '\'') && strchr(text + 1, *text) == text + strlen(text) - 1;
}

/* Escapes control characters but the tab, which a file may hold: the INI reader has no escapes. */
static void print_text(FILE *out, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\t");

        print_escaped(out, text, length);
        text += length;
        if (*text)
            fputc(*text++, out);
    }
}

static int print_setting(FILE *out, const char *section, const char *key, json_t *value,
                         struct error *error)
{
    char *made = json_is_string(value) ? NULL : cell_text("", value);
    const char *text = json_is_string(value) ? json_string_value(value) : made;

    if (!text)
        return error_no_memory(error);

    const char *quote = is_quoted(text) ? "" : ini_quote_for(text);
    if (quote) {
        print_text(out, key);
        fprintf(out, " =%s%s", *text ? " " : "", quote);
        print_text(out, text);
        fprintf(out, "%s\n", quote);
    }
    free(made);
    if (!quote)
        return error_set(error, EILSEQ, "[%s] %s needs quotes and holds both kinds; use --json",
                         section, key);
    return 0;
}

static int print_sections(FILE *out, json_t *config, struct error *error)
{
    const char *section, *key, *gap = "";
    json_t *settings, *value;

    json_object_foreach (config, section, settings) {
        fprintf(out, "%s[", gap);
        print_text(out, section);
        fputs("]\n", out);
        gap = "\n";
        json_object_foreach (settings, key, value) {
            int result = json_is_null(value) ? 0 : print_setting(out, section, key, value, error);

            if (result)
                return result;
        }
    }
    return 0;
}

int ini_print(const char *title, json_t *config, struct error *error)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return error_no_memory(error);
    if (title) {
        fputs("; ", out);
        print_text(out, title);
        fputc('\n', out);
    }

    int result = print_sections(out, config, error);
    if (fclose(out) && !result)
        result = error_no_memory(error);
    if (!result)
        fwrite(text, 1, length, stdout);
    free(text);
    return result;
}

static int show_config_run(const struct invocation *invocation, const struct command_call *call,
                           struct error *error)
{
    json_t *result;
    int status = client_forward(invocation, &result, error);
    json_t *config = json_object_get(result, "config");

    if (!status && !invocation->options.json && json_is_object(config))
        status = ini_print(NULL, config, error);
    else if (!status)
        status = client_print(&invocation->options, call->id, result, error);
    json_decref(result);
    return status;
}

CLI_HANDLER_REGISTER(COMMAND_SHOW_CONFIG, show_config_run);
