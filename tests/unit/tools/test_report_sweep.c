/* A sweep's combinations, and its driver with a stand-in for the run. */
#include <errno.h>
#include <signal.h>

#include "tests/unit/tools/report_fixture.h"
#include "tools/lab/report/report.h"
#include "tools/lab/report/report_data.h"
#include "tools/lab/sweep/grid.h"
#include "tools/lab/sweep/sweep.h"

static struct error error;

static void assert_json(json_t *value, const char *expected)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    assert_string_equal(text, expected);
    free(text);
    json_decref(value);
}

static void test_keys_step_together_and_options_multiply(void **state)
{
    struct grid grid = {0};

    assert_int_equal(grid_vary(&grid, "priority 3 min=1, 2 max=10,20 p=5%", false, &error), 0);
    assert_int_equal(grid_vary(&grid, "priority 4 min=7,8", true, &error), 0);
    assert_int_equal(grid_vary(&grid, "a dscp=[24, 26],[],x=y", false, &error), 0);
    assert_int_equal(grid_combinations(&grid), 6);
    assert_json(grid_set_words(&grid, 3), "[\"--set\",\"priority 3 min=2 max=20 p=5%\",\"--set\","
                                          "\"priority 4 min=8\",\"--set\",\"a dscp=24, 26\"]");
    assert_json(grid_name(&grid, 1),
                "\"priority 3 min=1 max=10 p=5% priority 4 min=7 dscp=default\"");

    json_t *words = grid_set_words(&grid, 2);
    assert_string_equal(json_string_value(json_array_get(words, 5)), "a dscp=\"x=y\"");
    json_decref(words);
    grid_free(&grid);
}

static void test_bad_lists_are_refused(void **state)
{
    const char *const cases[][2] = {
        {"k=1,2", "is not SECTION KEY=VALUE"},
        {"a k=", "k: a value is missing"},
        {"a k=1,,2", "k: a value is missing"},
        {"a k=[1,2", "must end with ]"},
        {"a k=[1]2,3", "must end with ]"},
        {"a j=1,2 k=1,2,3", "k: 3 values, where the keys that step with it have 2"},
        {"FIRST Key=3,4", "varied twice"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct grid grid = {0};

        assert_int_equal(grid_vary(&grid, "first key=1,2", false, &error), 0);
        assert_int_equal(grid_vary(&grid, cases[i][0], false, &error), -EINVAL);
        assert_has(error.text, cases[i][1]);
        grid_free(&grid);
    }
}

static void test_seeds(void **state)
{
    const char *const refused[] = {"0", "3-2", "1,1", "x", "1,", "-4", "1-99999999999999"};
    struct grid grid = {0};

    assert_int_equal(grid_seeds(&grid, "3", &error), 0);
    assert_int_equal(grid.seed_count, 3);
    assert_memory_equal(grid.seeds, ((uint64_t[]){1, 2, 3}), 3 * sizeof(uint64_t));
    assert_int_equal(grid_seeds(&grid, "9, 0-1", &error), 0);
    assert_int_equal(grid.seed_count, 3);
    assert_memory_equal(grid.seeds, ((uint64_t[]){9, 0, 1}), 3 * sizeof(uint64_t));
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_int_equal(grid_seeds(&grid, refused[i], &error), -EINVAL);
    grid_free(&grid);
}

/* The words are: --set 'a k=VALUE' --seed N --out DIR */
static int check(const char *const *words, size_t count, struct error *cause)
{
    return strstr(words[1], "bad") ? error_set(cause, EINVAL, "it is bad") : 0;
}

/* Pauses are the value times the seed. With a file named `crash`, the value 20 crashes. */
static int run(const char *const *words, size_t count)
{
    uint64_t value = strtoul(words[1] + strlen("a k="), NULL, 10);
    uint64_t seed = strtoul(words[3], NULL, 10);

    if (value == 20 && !access("crash", F_OK))
        raise(SIGKILL);
    return count != 6 ||
           report_write(&(struct results){.seed = seed, .totals.pauses = value * seed}, words[5],
                        &error);
}

static int sweep(const char *vary)
{
    const char *words[] = {"--vary", vary, "--seeds=3", "--jobs", "4", "--out", "out"};

    return sweep_command(words, ARRAY_SIZE(words), &(struct sweep_hooks){check, run});
}

static void test_seeds_are_averaged_and_compared_with_the_first(void **state)
{
    assert_int_equal(sweep("a k=10,20"), 0);

    json_t *json = json_load_file("out/compare.json", 0, NULL);
    json_t *second = json_array_get(json_object_get(json, "means"), 1);
    assert_int_equal(json_array_size(json_object_get(json, "runs")), 6);
    assert_true(json_get_number(second, "pauses") == 40);
    assert_true(json_get_number(json_object_get(second, "least"), "pauses") == 20);
    assert_true(json_get_number(json_object_get(second, "most"), "pauses") == 60);
    assert_true(json_get_number(json_object_get(second, "ratios"), "pauses") == 2);
    assert_true(json_is_null(json_object_get(json_object_get(second, "ratios"), "drops")));
    assert_has(file_text("out/compare.csv"), "\nk=20,20,2_k=20_seed=3,3,finished,");
    json_decref(json);
}

static void test_one_bad_combination_runs_none(void **state)
{
    assert_int_equal(sweep("a k=10,20,bad"), EXIT_USAGE);
    assert_int_equal(access("out", F_OK), -1);
}

static void test_a_crash_spares_the_rest_and_leaves_no_earlier_result(void **state)
{
    assert_int_equal(sweep("a k=10,20,30"), 0);
    put_file("crash", "");
    assert_int_equal(sweep("a k=10,20,30"), EXIT_FAILED);
    assert_has(file_text("out/compare.csv"), "3_k=30_seed=3");
    assert_null(strstr(file_text("out/compare.csv"), "k=20"));
    assert_int_equal(access("out/2_k=20_seed=1/summary.json", F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keys_step_together_and_options_multiply),
        cmocka_unit_test(test_bad_lists_are_refused),
        cmocka_unit_test(test_seeds),
        IN_FOLDER(test_seeds_are_averaged_and_compared_with_the_first),
        IN_FOLDER(test_one_bad_combination_runs_none),
        IN_FOLDER(test_a_crash_spares_the_rest_and_leaves_no_earlier_result),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
