/* The commands that are declared, against the handlers that roceswd is linked with. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "control/api/handler.h"

static void each_command_has_a_handler_unless_only_the_cli_runs_it(void **state)
{
    for (enum command_id id = 0; id < COMMAND_COUNT; id++)
        if (commands[id].cli_only != !command_handler_find(id))
            fail_msg("`%s` %s", command_usage(&commands[id]).text,
                     commands[id].cli_only ? "has a handler, but is cli_only" : "has no handler");
}

static void a_command_of_the_cli_is_refused(void **state)
{
    struct server_reply reply = {0};

    assert_int_equal(command_run(NULL, &(struct command_call){.id = COMMAND_DOCTOR}, 0, &reply),
                     -ENOSYS);
    assert_null(reply.result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_command_has_a_handler_unless_only_the_cli_runs_it),
        cmocka_unit_test(a_command_of_the_cli_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
