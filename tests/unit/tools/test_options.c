/* The command-line parser that the programs share. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "lib/options/options.h"
#include "lib/text.h"

static const struct option_spec specs[] = {
    {"--config", 'c', "FILE", .help = "first line\nsecond line"},
    {"--check", .help = "only check"},
    {"--json", .letter = 'j'},
    {"--all", .letter = 'a'},
    {"--ecn", .is_bool = true},
    {.name = ""},
};

static const struct option_syntax gnu = {.specs = specs};
static const struct option_syntax exact = {specs, .exact = true};

struct example {
    const char *line, *outcome;
};

/* Writes an option as NAME(VALUE), and an operand as <WORD>. The operand "stop" ends the parse. */
static int describe(void *context, const struct argument *argument, struct error *error)
{
    struct error *seen = context;

    if (!argument->spec) {
        assert_int_equal(argument->id, OPTION_OPERAND);
        APPEND(seen, "<%s>", argument->value);
        return strcmp(argument->value, "stop") ? 0 : 7;
    }
    assert_ptr_equal(argument->spec, &specs[argument->id]);
    APPEND(seen, "%s(%s)", argument->spec->name + 2, argument->value ? argument->value : "");
    return 0;
}

/* The outcome is what was seen, or the error. */
static void expect(const struct option_syntax *syntax, const struct example *examples, int result)
{
    for (; examples->line; examples++) {
        char *line = strdup(examples->line), *rest = line;
        struct error seen = {""}, error = {""};
        const char *words[16];
        size_t count = 0;

        while (rest)
            words[count++] = strsep(&rest, " ");

        int status = options_parse(syntax, words, count, describe, &seen, &error);
        assert_string_equal(status < 0 ? error.text : seen.text, examples->outcome);
        assert_int_equal(status, result);
        free(line);
    }
}

static void both_syntaxes_take_the_plain_forms(void **state)
{
    static const struct example examples[] = {
        {"a --config x b --check", "<a>config(x)<b>check()"},
        {"--config=x=y -c z -j -j", "config(x=y)config(z)json()json()"},
        {"--config=--json --config -j --config=", "config(--json)config(-j)config()"},
        {"--ecn off --ecn a --ecn=maybe --ecn", "ecn(off)ecn(yes)<a>ecn(maybe)ecn(yes)"},
        {0},
    };

    expect(&gnu, examples, 0);
    expect(&exact, examples, 0);
}

static void both_syntaxes_name_what_is_wrong(void **state)
{
    static const struct example examples[] = {
        {"a --config", "--config needs a value"},
        {"-c", "--config needs a value"},
        {"--check=1", "--check takes no value"},
        {"--jsno=1", "unknown option '--jsno'; did you mean '--json'?"},
        {"--frobnicate", "unknown option '--frobnicate'; --help lists them"},
        {"-xj", "unknown option '-xj'; --help lists them"},
        {0},
    };

    expect(&gnu, examples, -EINVAL);
    expect(&exact, examples, -EINVAL);
}

static void gnu_syntax_takes_abbreviations_clusters_and_the_end_of_options(void **state)
{
    expect(&gnu,
           (const struct example[]){{"--co x --ch", "config(x)check()"},
                                    {"-jacx -ac y", "json()all()config(x)all()config(y)"},
                                    {"--config --json -c=x", "config(--json)config(=x)"},
                                    {"- a -- --json -- b", "<-><a><--json><--><b>"},
                                    {"-j --", "json()"},
                                    {0}},
           0);
    expect(&gnu,
           (const struct example[]){
               {"--c", "option '--c' is ambiguous: it could be --config or --check"}, {0}},
           -EINVAL);
}

static void exact_syntax_takes_only_whole_names(void **state)
{
    expect(&exact, (const struct example[]){{"-c=x -c=", "config(x)config()"}, {0}}, 0);
    expect(&exact,
           (const struct example[]){
               {"--conf x", "unknown option '--conf'; did you mean '--config'?"},
               {"-ja", "unknown option '-ja'; --help lists them"},
               {"-- a", "unknown option '--'; --help lists them"},
               {"-j=1", "--json takes no value"},
               {"-c --json", "--config needs a value; write --config=VALUE if it starts with --"},
               {0}},
           -EINVAL);
}

static void a_subcommand_can_refuse_empty_values_and_pass_options_on(void **state)
{
    expect(&(struct option_syntax){specs, "compare", .exact = true, .refuses_empty_values = true},
           (const struct example[]){{"--config=", "--config needs a value"},
                                    {"-x", "unknown option '-x'; compare --help lists them"},
                                    {0}},
           -EINVAL);
    expect(
        &(struct option_syntax){specs, .exact = true, .passes_unknown = true},
        (const struct example[]){{"--set x -j --ch -- -a", "<--set><x>json()<--ch><-->all()"}, {0}},
        0);
}

static void a_parse_that_ended_early_leaves_nothing_to_the_next(void **state)
{
    expect(&gnu, (const struct example[]){{"-j stop --bogus", "json()<stop>"}, {0}}, 7);
    expect(&gnu,
           (const struct example[]){{"-xja", "unknown option '-xja'; --help lists them"}, {0}},
           -EINVAL);
    expect(&gnu, (const struct example[]){{"--check", "check()"}, {0}}, 0);
}

static int copy_spelling(void *context, const struct argument *argument, struct error *error)
{
    for (size_t i = 0; i < argument->word_count; i++)
        APPEND((struct error *)context, "%s%s", i ? " " : "|", argument->words[i]);
    return 0;
}

static void an_argument_keeps_its_spelling(void **state)
{
    const char *words[] = {"--config", "x", "a", "--config=y", "--ecn", "no", "-j"};
    struct error seen = {""}, error;

    assert_int_equal(options_parse(&exact, words, ARRAY_SIZE(words), copy_spelling, &seen, &error),
                     0);
    assert_string_equal(seen.text, "|--config x|a|--config=y|--ecn no|-j");
}

static void help_lines_up_in_columns(void **state)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    assert_int_equal(options_print(out, specs, 0), strlen("-c, --config FILE"));
    fclose(out);
    assert_string_equal(text, "  -c, --config FILE  first line\n"
                              "                     second line\n"
                              "      --check        only check\n"
                              "  -j, --json\n"
                              "  -a, --all\n"
                              "      --ecn\n");
    free(text);
}

static void options_are_named_after_settings(void **state)
{
    static const struct setting mtu = {.key = "path_mtu"}, enabled = {.key = "enabled"};
    struct option_list list = {0};

    option_list_add(&list, option_for_setting("", &mtu));
    option_list_add(&list, option_for_setting("dcqcn", &mtu));
    option_list_add(&list, option_for_setting("dcqcn", &enabled));
    assert_string_equal(list.specs[0].name, "--path-mtu");
    assert_string_equal(list.specs[1].name, "--dcqcn-path-mtu");
    assert_string_equal(list.specs[2].name, "--dcqcn");
    assert_string_equal(list.specs[3].name, "");
    assert_ptr_equal(list.specs[0].setting, &mtu);
    free(list.specs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_syntaxes_take_the_plain_forms),
        cmocka_unit_test(both_syntaxes_name_what_is_wrong),
        cmocka_unit_test(gnu_syntax_takes_abbreviations_clusters_and_the_end_of_options),
        cmocka_unit_test(exact_syntax_takes_only_whole_names),
        cmocka_unit_test(a_subcommand_can_refuse_empty_values_and_pass_options_on),
        cmocka_unit_test(a_parse_that_ended_early_leaves_nothing_to_the_next),
        cmocka_unit_test(an_argument_keeps_its_spelling),
        cmocka_unit_test(help_lines_up_in_columns),
        cmocka_unit_test(options_are_named_after_settings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
