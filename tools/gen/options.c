#include "tools/gen/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/gen/schema.h"

#define HELP_INDENT 6
#define HELP_COLUMNS 100

/* The command line is read once for each, so that its order does not matter between them. */
enum stage {
    STAGE_ACTIONS,
    STAGE_PORTS,
    STAGE_FILES,
    STAGE_SETTINGS,
    STAGES,
};

struct argument_reader {
    char **next;
    enum stage stage;
    unsigned port_count;
    struct gen_options *options;
    struct ini *ini;
};

/* "--path-mtu", "--dcqcn-gain"; and plain "--dcqcn" for that section's `enabled`. */
static struct ini_name flag_of(const struct gen_section_schema *section, const char *key)
{
    struct ini_name flag = {""};

    if (!strcmp(key, "enabled"))
        key = "";
    APPEND(&flag, "--%s%s%s", section->flag_prefix, *section->flag_prefix && *key ? "-" : "", key);
    for (char *at = flag.text; (at = strchr(at, '_'));)
        *at = '-';
    return flag;
}

static int set_key(struct ini *ini, const char *section, const char *key, const char *value,
                   struct error *error)
{
    char quote = strchr(value, '"') ? '\'' : '"';
    char *command;

    if (strchr(value, quote))
        return error_set(error, EINVAL, "a value cannot hold both kinds of quote");
    if (asprintf(&command, "%s %s=%c%s%c", section, key, quote, value, quote) < 0)
        return error_no_memory(error);

    const char *words[] = {command};
    int result =
        ini_add(ini, &(struct ini_source){.words = words, .word_count = 1}, &gen_ini_rules, error);
    free(command);
    return result;
}

static int add_port(struct argument_reader *reader, const char *port, struct error *error)
{
    bool is_device = strpbrk(port, ",:") || !strncmp(port, "net_", 4);
    struct ini_name section = {""};

    APPEND(&section, "host h%u", ++reader->port_count);
    return set_key(reader->ini, section.text, is_device ? "device" : "interface", port, error);
}

/* The value is after '=' or in the next argument. */
static int take_value(struct argument_reader *reader, const char *flag, const char **value,
                      struct error *error)
{
    if (!*value && *reader->next && strncmp(*reader->next, "--", 2))
        *value = *reader->next++;
    if (*value)
        return 0;
    error_set(error, EINVAL, "%s needs a value; write %s=VALUE if it starts with --", flag, flag);
    return -EINVAL;
}

static int read_setting(struct argument_reader *reader, const struct gen_section_schema *section,
                        const struct setting *setting, const char *flag, const char *value,
                        struct error *error)
{
    bool unused;

    /* A yes-or-no flag may stand alone, for yes. */
    if (setting->type == SETTING_BOOL && !value &&
        (!*reader->next || bool_parse(*reader->next, &unused, error)))
        value = "yes";
    if (take_value(reader, flag, &value, error))
        return -EINVAL;
    if (reader->stage != STAGE_SETTINGS)
        return 0;
    return set_key(reader->ini, section->name, setting->key, value, error);
}

static int read_setting_flag(struct argument_reader *reader, const char *flag, const char *value,
                             struct error *error)
{
    struct nearest_word nearest = {.word = flag};
    struct ini_name names[2]; /* the nearest so far, and the next to try */

    for (const struct gen_section_schema *section = gen_sections;
         section < gen_sections + GEN_SECTIONS; section++) {
        for (const struct setting *setting = section->settings; setting->key; setting++) {
            struct ini_name *candidate = &names[nearest.found == names[0].text];

            *candidate = flag_of(section, setting->key);
            if (!strcmp(candidate->text, flag))
                return read_setting(reader, section, setting, flag, value, error);
            nearest_offer(&nearest, candidate->text);
        }
    }
    error_set(error, EINVAL, "unknown option '%.60s'", flag);
    if (!nearest_suggest(&nearest, error))
        APPEND(error, "; --help lists them");
    return -EINVAL;
}

static bool *action_of(struct gen_options *options, const char *flag)
{
    if (!strcmp(flag, "--json") || !strcmp(flag, "-j"))
        return &options->json;
    if (!strcmp(flag, "--help") || !strcmp(flag, "-h"))
        return &options->help;
    if (!strcmp(flag, "--version") || !strcmp(flag, "-V"))
        return &options->version;
    return strcmp(flag, "--check") ? NULL : &options->check;
}

static int read_flag(struct argument_reader *reader, const char *argument, struct error *error)
{
    const char *equals = strchr(argument, '=');
    const char *value = equals ? equals + 1 : NULL;
    struct ini_name flag = {""};

    APPEND(&flag, "%.*s", (int)strcspn(argument, "="), argument);

    bool *action = action_of(reader->options, flag.text);
    if (action) {
        *action = true;
        return value ? error_set(error, EINVAL, "%s takes no value", flag.text) : 0;
    }

    bool is_file = !strcmp(flag.text, "--config") || !strcmp(flag.text, "-c");
    if (!is_file && strcmp(flag.text, "--set"))
        return read_setting_flag(reader, flag.text, value, error);
    if (take_value(reader, flag.text, &value, error))
        return -EINVAL;
    if (reader->stage != (is_file ? STAGE_FILES : STAGE_SETTINGS))
        return 0;

    struct ini_source file = {.name = value};
    struct ini_source words = {.words = &value, .word_count = 1};
    return ini_add(reader->ini, is_file ? &file : &words, &gen_ini_rules, error);
}

int gen_options_parse(char **arguments, struct gen_options *options, struct ini *ini,
                      struct error *error)
{
    int result = 0;

    for (enum stage stage = 0; stage < STAGES && !result; stage++) {
        struct argument_reader reader = {arguments, stage, .options = options, .ini = ini};

        while (*reader.next && !result) {
            const char *argument = *reader.next++;

            if (argument[0] == '-')
                result = read_flag(&reader, argument, error);
            else if (stage == STAGE_PORTS)
                result = add_port(&reader, argument, error);
        }
        if (options->help || options->version)
            return 0;
    }
    return result;
}

static void print_wrapped(FILE *out, const char *text)
{
    while (*text) {
        size_t length = strnlen(text, HELP_COLUMNS - HELP_INDENT);

        while (length > 1 && text[length] && text[length] != ' ')
            length--;
        fprintf(out, "%*s%.*s\n", HELP_INDENT, "", (int)length, text);
        text = text_skip_blanks(text + length);
    }
}

static void print_section_help(FILE *out, const struct gen_section_schema *section)
{
    fprintf(out, "\n[%s]: %s\n", section->name, section->help);
    for (const struct setting *setting = section->settings; setting->key; setting++) {
        struct setting_text takes;

        setting_describe(setting, &takes);
        if (setting->fallback)
            APPEND(&takes, "; default %s", setting->fallback);
        if (gen_key_is_unique(setting->key))
            fprintf(out, "  %s, in [host NAME] only (%s)\n", setting->key, takes.text);
        else
            fprintf(out, "  %s (%s)\n", flag_of(section, setting->key).text, takes.text);
        print_wrapped(out, setting->help);
    }
}

void gen_print_help(FILE *out)
{
    fputs("Usage: rocesw-gen [OPTION]... [PORT]...\n"
          "\n"
          "Runs a RoCEv2 host on each PORT, sends traffic between them, and reports what arrived.\n"
          "A PORT is a Linux interface, a PCI address or a DPDK device string. The hosts are h1,\n"
          "h2 and so on; by default the others all send to the last for one second.\n"
          "\n"
          "  rocesw-gen veth1 veth2 veth3 --speed 200M --bytes 10MB\n"
          "  rocesw-gen --config hosts.ini --pattern permutation --duration 3s --json\n"
          "  rocesw-gen --pcap writes.pcap --qps 16 --path-mtu 1024\n"
          "\n"
          "  -c, --config FILE              read an INI file; later ones, then flags, override\n"
          "      --set 'SECTION KEY=VALUE'  set any key: --set 'host h1 address=10.0.1.2/24'\n"
          "  -j, --json                     report as JSON, in bytes, nanoseconds and packets\n"
          "      --check                    check the settings and list the flows; open no port\n"
          "  -h, --help\n"
          "  -V, --version\n"
          "\n"
          "Each flag below sets a key of its section: --path-mtu is path_mtu in [nic], and\n"
          "--dcqcn-gain is gain in [dcqcn], where --dcqcn is enabled.\n",
          out);
    for (size_t i = 0; i < GEN_SECTIONS; i++)
        print_section_help(out, &gen_sections[i]);
    fputs("\nThe exit status is 0, 1 if the run failed, or 2 for wrong usage or a bad file.\n",
          out);
}
