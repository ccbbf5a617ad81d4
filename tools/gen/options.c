#include "tools/gen/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/options/options.h"
#include "lib/text.h"
#include "tools/gen/schema.h"

#define HELP_INDENT 6
#define HELP_COLUMNS 100

enum option_id {
    OPTION_CONFIG,
    OPTION_SET,
    OPTION_JSON,
    OPTION_CHECK,
    OPTION_HELP,
    OPTION_VERSION,
};

/* An option for each setting follows these. --help and --version ignore a value. */
static const struct option_spec fixed_options[] = {
    [OPTION_CONFIG] = {"--config", 'c', "FILE",
                       .help = "read an INI file; later ones, then flags, override"},
    [OPTION_SET] = {"--set", .value = "'SECTION KEY=VALUE'",
                    .help = "set any key: --set 'host h1 address=10.0.1.2/24'"},
    [OPTION_JSON] = {"--json", 'j', .help = "report as JSON, in bytes, nanoseconds and packets"},
    [OPTION_CHECK] = {"--check", .help = "check the settings and list the flows; open no port"},
    [OPTION_HELP] = {"--help", 'h', .is_bool = true},
    [OPTION_VERSION] = {"--version", 'V', .is_bool = true},
    {.name = ""},
};

/* The command line is parsed once for each stage, so later stages override whatever the order. */
enum stage {
    STAGE_ACTIONS,
    STAGE_PORTS,
    STAGE_FILES,
    STAGE_SETTINGS,
    STAGES,
};

struct argument_reader {
    enum stage stage;
    unsigned port_count;
    struct gen_options *options;
    struct ini *ini;
};

static struct option_list list_options(void)
{
    struct option_list list = {0};

    for (const struct option_spec *spec = fixed_options; *spec->name; spec++)
        option_list_add(&list, *spec);
    for (size_t i = 0; i < GEN_SECTIONS; i++) {
        for (const struct setting *setting = gen_sections[i].settings; setting->key; setting++) {
            struct option_spec spec = option_for_setting(gen_sections[i].flag_prefix, setting);

            spec.is_bool = setting->type == SETTING_BOOL;
            spec.context = gen_sections[i].name;
            option_list_add(&list, spec);
        }
    }
    return list;
}

static int set_key(struct ini *ini, const char *section, const char *key, const char *value,
                   struct error *error)
{
    if (strchr(value, '"') && strchr(value, '\''))
        return error_set(error, EINVAL, "a value cannot hold both kinds of quote");

    struct text utf8 = {strdup(value), strlen(value)};
    int result = utf8.bytes ? text_normalize(&utf8, error) : error_no_memory(error);
    const struct ini_item items[] = {{.name = section}, {key, utf8.bytes, .line = 1}};

    if (!result)
        result = ini_add(ini, &(struct ini_source){.items = items, .item_count = ARRAY_SIZE(items)},
                         &gen_ini_rules, error);
    free(utf8.bytes);
    return result;
}

static int add_port(struct argument_reader *reader, const char *port, struct error *error)
{
    bool is_device = strpbrk(port, ",:") || !strncmp(port, "net_", 4);
    struct ini_name section = {""};

    APPEND(&section, "host h%u", ++reader->port_count);
    return set_key(reader->ini, section.text, is_device ? "device" : "interface", port, error);
}

static int take_argument(void *context, const struct argument *argument, struct error *error)
{
    struct argument_reader *reader = context;
    struct gen_options *options = reader->options;
    const struct option_spec *spec = argument->spec;
    const struct ini_source file = {.name = argument->value};
    const struct ini_source words = {.words = &argument->value, .word_count = 1};

    options->json |= argument->id == OPTION_JSON;
    options->check |= argument->id == OPTION_CHECK;
    options->help |= argument->id == OPTION_HELP;
    options->version |= argument->id == OPTION_VERSION;
    if (reader->stage == STAGE_PORTS && argument->id == OPTION_OPERAND)
        return add_port(reader, argument->value, error);
    if (reader->stage == STAGE_FILES && argument->id == OPTION_CONFIG)
        return ini_add(reader->ini, &file, &gen_ini_rules, error);
    if (reader->stage == STAGE_SETTINGS && argument->id == OPTION_SET)
        return ini_add(reader->ini, &words, &gen_ini_rules, error);
    if (reader->stage == STAGE_SETTINGS && spec && spec->setting)
        return set_key(reader->ini, spec->context, spec->setting->key, argument->value, error);
    return 0;
}

int gen_options_parse(const char *const *arguments, size_t count, struct gen_options *options,
                      struct ini *ini, struct error *error)
{
    struct option_list list = list_options();
    const struct option_syntax syntax = {list.specs, .exact = true};
    int result = list.failed ? error_no_memory(error) : 0;
    bool only_prints = false;

    for (enum stage stage = 0; stage < STAGES && !result && !only_prints; stage++) {
        struct argument_reader reader = {stage, .options = options, .ini = ini};

        result = options_parse(&syntax, arguments, count, take_argument, &reader, error);
        only_prints = options->help || options->version;
    }
    free(list.specs);
    return only_prints ? 0 : result;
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
            fprintf(out, "  %s (%s)\n", option_for_setting(section->flag_prefix, setting).name,
                    takes.text);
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
          "\n",
          out);
    options_print(out, fixed_options, 0);
    fputs("\n"
          "Each flag below sets a key of its section: --path-mtu is path_mtu in [nic], and\n"
          "--dcqcn-gain is gain in [dcqcn], where --dcqcn is enabled.\n",
          out);
    for (size_t i = 0; i < GEN_SECTIONS; i++)
        print_section_help(out, &gen_sections[i]);
    fputs("\nThe exit status is 0, 1 if the run failed, or 2 for wrong usage or a bad file.\n",
          out);
}
