/* The link sampler, axes and CSV. */
#include <errno.h>
#include <math.h>

#include "lib/random.h"
#include "tests/unit/tools/report_fixture.h"
#include "tools/common/axis.h"
#include "tools/common/escape.h"
#include "tools/common/sheet.h"
#include "tools/lab/report/link_sampler.h"

#define CHANGE_AT (1024 * TICKS_PER_US)

/* Half used throughout. It holds 1000 bytes until CHANGE_AT, and is paused from then on. */
static void read_link(void *readings, size_t link, tick_t at, struct link_sample *reading)
{
    ++*(size_t *)readings;
    reading->speed_bps = 8000000000;
    reading->bytes = at / TICKS_PER_NS / 2;
    reading->queue_area = 1000 * (double)min_u64(at, CHANGE_AT);
    reading->paused = sub_floor(at, CHANGE_AT);
    reading->peak_bytes = at == 3 * TICKS_PER_US ? 9000 : 0;
}

static void test_merged_bins_keep_means_and_peaks(void **state)
{
    size_t readings = 0;
    struct link_sampler *sampler = link_sampler_new(1, read_link, &readings);
    struct results results = {.end = 5003 * TICKS_PER_US};
    struct link_result link = {0};

    while (link_sampler_due(sampler) <= results.end)
        link_sampler_take(sampler);
    link_sampler_finish(sampler, &results, &link);
    assert_int_equal(results.bin_width, 16 * TICKS_PER_US);
    assert_int_equal(results.bin_count, 313);
    for (size_t i = 0; i < results.bin_count; i++) {
        bool early = i * results.bin_width < CHANGE_AT;

        assert_float_equal(link.bins[i].use, 0.5, 1e-6);
        assert_float_equal(link.bins[i].queue_bytes, 1000 * early, 1e-3);
        assert_float_equal(link.bins[i].paused, !early, 1e-6);
        assert_float_equal(link.bins[i].peak_bytes, (i ? 1000 * early : 9000), 1e-3);
    }
    link_sampler_free(sampler);
}

static void test_any_length_of_run_takes_few_readings(void **state)
{
    const tick_t ends[] = {0, 1, TICKS_PER_US, 512 * TICKS_PER_US, 3600 * TICKS_PER_S};

    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        size_t readings = 0;
        struct link_sampler *sampler = link_sampler_new(1, read_link, &readings);
        struct results results = {.end = ends[i]};
        struct link_result link = {0};

        link_sampler_finish(sampler, &results, &link);
        assert_in_range(readings, 0, 7000);
        assert_in_range(results.bin_count, results.end != 0, 512);
        assert_in_range(results.bin_count * results.bin_width - results.end, 0,
                        results.bin_width - 1);
        link_sampler_free(sampler);
    }
}

static void assert_ticks(struct axis_spec spec, double least, double most, const char *expected)
{
    struct axis axis = axis_make(&spec, least, most);
    char text[512] = "";

    text_append(text, sizeof(text), "%s:", axis.title);
    for (size_t i = 0; i < axis.tick_count; i++)
        text_append(text, sizeof(text), "%s%s", i ? ", " : " ", axis.ticks[i].text);
    assert_string_equal(text, expected);
}

static void test_ticks_are_round(void **state)
{
    assert_ticks((struct axis_spec){"T", UNIT_NS, .tight = true}, 0, 2.6e6,
                 "T (ms): 0, 0.5, 1, 1.5, 2, 2.5");
    assert_ticks((struct axis_spec){"Q", .unit = UNIT_BYTES}, 9, 400e3,
                 "Q (KiB): 0, 50, 100, 150, 200, 250, 300, 350, 400");
    assert_ticks((struct axis_spec){"S", UNIT_BYTES, .log = true}, 120, 2e5,
                 "S (log scale): 100 B, 1 KB, 10 KB, 100 KB, 1 MB");
    assert_ticks((struct axis_spec){"S", .log = true}, 1, 27, "S (log scale): 1, 2, 5, 10, 20, 50");
    assert_ticks((struct axis_spec){"S", .log = true}, 8.1, 9.4,
                 "S: 8, 8.2, 8.4, 8.6, 8.8, 9, 9.2, 9.4");
    assert_ticks((struct axis_spec){"I", UNIT_WHOLE, .tight = true}, 1, 3, "I: 1, 2, 3");
    assert_ticks((struct axis_spec){"U", .unit = UNIT_SHARE}, 0, 0.3,
                 "U (%): 0, 20, 40, 60, 80, 100");
}

static double any_value(struct random *random)
{
    const double odd[] = {0, 1, -5, 1e-300, 1e300, NAN, INFINITY, 1000};

    return random_below(random, 4) ? pow(10, 20 * random_unit(random) - 4)
                                   : odd[random_below(random, ARRAY_SIZE(odd))];
}

static void test_an_axis_holds_any_data(void **state)
{
    struct random random = {1};

    for (int i = 0; i < 20000; i++) {
        struct axis_spec spec = {"", random_below(&random, UNIT_BPS + 1), i & 1, i & 2};
        double least = any_value(&random), most = i % 5 ? any_value(&random) : least;
        struct axis axis = axis_make(&spec, least, most);

        assert_true(axis.low < axis.high && isfinite(axis.high));
        assert_true(isfinite(axis_place(&axis, most)));
        if (least >= 1 && least <= most && most < 1e20 && spec.unit != UNIT_SHARE)
            assert_true(axis.low <= least * 1.000001 && most <= axis.high * 1.000001);
        for (size_t tick = 1; tick < axis.tick_count; tick++)
            assert_string_not_equal(axis.ticks[tick - 1].text, axis.ticks[tick].text);
    }
}

static const struct sheet_schema form = {"a.csv", "name", {"x", "y"}};

static void test_names_come_back_from_csv_and_are_no_formulas(void **state)
{
    const char *const names[] = {"=1+1", "-a", "@b", " +c", "'=d", "a,\"b\"\nc", "it's", "é", ""};
    struct sheet written = {.schema = &form}, read = {.schema = &form};
    FILE *out = fopen("a.csv", "w");
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        SHEET_ADD(&written, names[i], 123456789012345, i ? 0.25 : NAN);
    sheet_write(out, &written);
    fclose(out);
    assert_has(file_text("a.csv"),
               "name,x,y\n'=1+1,123456789012345,\n'-a,123456789012345,0.25\n'@b");
    assert_int_equal(sheet_read(&read, "a.csv", &error), 0);
    assert_int_equal(read.row_count, ARRAY_SIZE(names));
    for (size_t i = 0; i < read.row_count; i++)
        assert_string_equal(read.names[i], names[i]);
    assert_true(isnan(read.rows[0][1]));
    sheet_free(&written);
    sheet_free(&read);
}

static void test_csv_as_a_spreadsheet_saves_it(void **state)
{
    struct sheet sheet = {.schema = &form};
    struct error error;

    put_file("a.csv", "\xef\xbb\xbfY, note, x ,Name\r\n\"2\",,1E+3,a\r\n\r\n");
    assert_int_equal(sheet_read(&sheet, "a.csv", &error), 0);
    assert_int_equal(sheet.row_count, 1);
    assert_true(sheet.rows[0][0] == 1000 && sheet.rows[0][1] == 2);
    sheet_free(&sheet);
}

static void test_damaged_csv_is_refused_with_its_line(void **state)
{
    const char *const cases[][2] = {
        {"", "a.csv:1: there is no column 'name'"},
        {"name,x\n", "a.csv:1: there is no column 'y'"},
        {"name,x,y\n\"a\nb\",1,2\n\nc,1", "a.csv:5: 2 fields, under 3 headings"},
        {"name,x,y\na,1,2x\n", "a.csv:2: y: '2x' is not a number in range"},
        {"name,x,y\na,nan,2\n", "a.csv:2: x: 'nan' is not a number in range"},
        {"name,x,y\n\"a,1,2\n", "a.csv:2: a quote is not closed"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct sheet sheet = {.schema = &form};
        struct error error;

        put_file("a.csv", cases[i][0]);
        assert_int_equal(sheet_read(&sheet, "a.csv", &error), -EINVAL);
        assert_string_equal(error.text, cases[i][1]);
        sheet_free(&sheet);
    }
}

static void test_a_command_is_quoted_for_the_shell(void **state)
{
    json_t *words = json_pack("[ssss]", "a/b.ini", "x y=$z", "it's", "");
    char *text = command_text(words);

    assert_string_equal(text, "rocesw-lab run a/b.ini 'x y=$z' 'it'\\''s' '' --out DIR");
    free(text);
    json_decref(words);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_merged_bins_keep_means_and_peaks),
        cmocka_unit_test(test_any_length_of_run_takes_few_readings),
        cmocka_unit_test(test_ticks_are_round),
        cmocka_unit_test(test_an_axis_holds_any_data),
        IN_FOLDER(test_names_come_back_from_csv_and_are_no_formulas),
        IN_FOLDER(test_csv_as_a_spreadsheet_saves_it),
        IN_FOLDER(test_damaged_csv_is_refused_with_its_line),
        cmocka_unit_test(test_a_command_is_quoted_for_the_shell),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
