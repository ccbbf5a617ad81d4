/* Matching words to commands, and the errors for wrong ones. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

#include "lib/api/commands.h"

static struct command_call call;
static struct error error;

static int match(const char *line)
{
    static char copy[256];
    static const char *words[16];
    size_t count = 0;
    char *rest;

    memcpy(copy, line, strlen(line) + 1);
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        words[count++] = word;
    return command_match(words, count, &call, &error);
}

static void each_usage_line_matches_its_own_command(void **state)
{
    for (size_t id = 0; id < COMMAND_COUNT; id++) {
        assert_non_null(commands[id].help);
        assert_int_equal(match(command_usage(&commands[id]).text), 0);
        assert_int_equal(call.id, id);
    }
}

static void words_match_in_any_case_and_arguments_keep_theirs(void **state)
{
    assert_int_equal(match("SHOW Queues Host1"), 0);
    assert_int_equal(call.id, COMMAND_SHOW_QUEUES);
    assert_int_equal(call.argument_count, 1);
    assert_string_equal(call.arguments[0], "Host1");

    assert_int_equal(match("show queues"), 0);
    assert_int_equal(call.argument_count, 0);

    assert_int_equal(match("set priority 3 a=1 b=2"), 0);
    assert_int_equal(call.argument_count, 4);
    assert_string_equal(call.arguments[3], "b=2");
}

static void a_wrong_command_gets_its_usage_and_a_near_word(void **state)
{
    const char *cases[][2] = {
        {"", "incomplete command; usage: show | set | check | remove | save | reload"},
        {"show", "incomplete command; usage: show switch | ports | "},
        {"shwo ports", "unknown command 'shwo' (did you mean 'show'?)"},
        {"show prots", "unknown word 'prots' (did you mean 'ports'?); usage: show switch | "},
        {"show neighbours", "(did you mean 'neighbors'?)"},
        {"show CONF", "(did you mean 'config'?)"},
        {"show elephants", "unknown word 'elephants'; usage"},
        {"clear mac", "(did you mean 'macs'?); usage: clear [macs]"},
        {"clear macs now", "unexpected 'now'; usage: clear macs"},
        {"show ports a b", "unexpected 'b'; usage: show ports [PORT]"},
        {"show paths a", "unexpected 'a'; usage: show paths"},
        {"block", "incomplete command; usage: block PORT"},
        {"set a=1", "usage: set SECTION KEY=VALUE..."},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(match(cases[i][0]), -EINVAL);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("'%s' gave: %s", cases[i][0], error.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_usage_line_matches_its_own_command),
        cmocka_unit_test(words_match_in_any_case_and_arguments_keep_theirs),
        cmocka_unit_test(a_wrong_command_gets_its_usage_and_a_near_word),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
