#include "tests/unit/unit.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "lib/random.h"
#include "lib/units.h"

typedef int whole_parser(const char *text, uint64_t *value, struct error *error);

static void test_whole_quantities_in_every_spelling(void **state)
{
    static const struct {
        whole_parser *parse;
        const char *text;
        uint64_t value;
    } cases[] = {
        {count_parse, "010", 10},
        {count_parse, "08", 8},
        {count_parse, " +42 ", 42},
        {count_parse, "0x2A", 42},
        {count_parse, "4294967297", 4294967297},
        {count_parse, "18446744073709551615", UINT64_MAX},
        {bytes_parse, "010", 10},
        {bytes_parse, "256B", 256},
        {bytes_parse, "64KB", 64000},
        {bytes_parse, "64 kib", 65536},
        {bytes_parse, "1.5MB", 1500000},
        {bytes_parse, ".5\tKiB", 512},
        {bytes_parse, "1.1KiB", 1126},
        {bytes_parse, "1.9KiB", 1946},
        {bytes_parse, "4GIB", 4294967296},
        {bytes_parse, "1e6", 1000000},
        {speed_parse, "100G", 100000000000},
        {speed_parse, "100Gbps", 100000000000},
        {speed_parse, "100GBPS", 100000000000},
        {speed_parse, "100Gb/s", 100000000000},
        {speed_parse, "100 Gbit/s", 100000000000},
        {speed_parse, "2.5g", 2500000000},
        {speed_parse, "500M", 500000000},
        {speed_parse, "9600bps", 9600},
        {time_parse, "0", 0},
        {time_parse, "0.01ns", 1},
        {time_parse, "1.5us", 1500 * TICKS_PER_NS},
        {time_parse, "2\u00b5s", 2 * TICKS_PER_US},
        {time_parse, "2 \u03bcs", 2 * TICKS_PER_US},
        {time_parse, "200MS", 200 * TICKS_PER_MS},
        {time_parse, "0.1000000000000000000000000s", 100 * TICKS_PER_MS},
        {time_parse, "5min", 300 * TICKS_PER_S},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error error;
        uint64_t value = 7;

        if (cases[i].parse(cases[i].text, &value, &error))
            fail_msg("%s", error.text);
        assert_int_equal(value, cases[i].value);
    }
}

static void assert_refused(int result, const struct error *error, const char *text,
                           const char *cause)
{
    if (result != -EINVAL || !strstr(error->text, cause) || !strstr(error->text, text))
        fail_msg("'%s' gave %d, \"%s\", and not \"%s\"", text, result, error->text, cause);
}

static void test_bad_whole_quantities_name_the_cause(void **state)
{
    static const struct {
        whole_parser *parse;
        const char *text;
        const char *cause;
    } cases[] = {
        {count_parse, "", "not a whole number"},
        {count_parse, "abc", "not a whole number"},
        {count_parse, "1.5", "not a whole number"},
        {count_parse, "64KB", "not a whole number"},
        {count_parse, "1 2", "not a whole number"},
        {count_parse, "0x", "not a whole number"},
        {count_parse, "-1", "negative"},
        {count_parse, "1,000", "ambiguous"},
        {count_parse, "18446744073709551616", "too large"},
        {count_parse, "0x10000000000000000", "too large"},
        {bytes_parse, "1,5MB", "ambiguous"},
        {bytes_parse, "32M", "MB (powers of 1000) or MiB"},
        {bytes_parse, "1.500", "whole number of bytes"},
        {bytes_parse, "1.2.3KB", "not a size"},
        {bytes_parse, "KB", "not a size"},
        {bytes_parse, "1KB and a very long tail after it", "not a size"},
        {bytes_parse, "-.5KB", "negative"},
        {bytes_parse, "16777216TiB", "too large"},
        {bytes_parse, "1e99999999999999999999", "too large"},
        {speed_parse, "100", "needs a unit"},
        {speed_parse, "100GB/s", "bytes per second"},
        {speed_parse, "100MBps", "bytes per second"},
        {speed_parse, "100Gi", "not a speed"},
        {time_parse, "200", "needs a unit"},
        {time_parse, "5m", "not a time"},
        {time_parse, "0.001ns", "too small"},
        {time_parse, "200000000s", "too large"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error error = {""};
        uint64_t value = 7;

        assert_refused(cases[i].parse(cases[i].text, &value, &error), &error, cases[i].text,
                       cases[i].cause);
        assert_int_equal(value, 7);
    }
}

static void test_ratios_and_probabilities(void **state)
{
    static const char *const eighths[] = {"1/8",   "1 / 8",  "0.125",  ".125",
                                          "12.5%", "12.5 %", "1.25e-1"};
    static const char *const bad[][2] = {
        {"20", "write 20%"},    {"101%", "more than 100%"}, {"3/2", "more than 100%"},
        {"0,2", "ambiguous"},   {"1/0", "divides by zero"}, {"1/-8", "not a ratio"},
        {"nan", "not a ratio"}, {"inf", "not a ratio"},     {"1/8%", "not a ratio"},
        {"-5%", "negative"},    {"1e999", "too large"},     {"1e-999", "too small"},
    };
    struct error error = {""};
    double value;

    for (size_t i = 0; i < ARRAY_SIZE(eighths); i++) {
        value = 0;
        assert_int_equal(probability_parse(eighths[i], &value, &error), 0);
        assert_true(value == 0.125);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_refused(probability_parse(bad[i][0], &value, &error), &error, bad[i][0], bad[i][1]);
    assert_int_equal(ratio_parse("20", &value, &error), 0);
    assert_true(value == 20);
}

static void test_booleans_are_read_whole(void **state)
{
    static const char *const words[] = {"no", "Yes", "OFF", "on", "false", " true ", "0", "1"};
    static const char *const bad[] = {"foo", "yesterday", "nope", "", "2"};
    struct error error = {""};
    bool value;

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        value = i % 2 == 0;
        assert_int_equal(bool_parse(words[i], &value, &error), 0);
        assert_int_equal(value, i % 2);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_refused(bool_parse(bad[i], &value, &error), &error, bad[i], "neither yes nor no");
}

static void test_formats_read_naturally(void **state)
{
    assert_string_equal(bytes_text(400000).text, "400KB");
    assert_string_equal(bytes_text(32 << 20).text, "32MiB");
    assert_string_equal(bytes_text(4201).text, "4201B");
    assert_string_equal(speed_text(2500000000).text, "2.5G");
    assert_string_equal(time_text(300 * TICKS_PER_S).text, "300s");
    assert_string_equal(time_text(1).text, "0.01ns");
    assert_string_equal(time_text(0).text, "0");
    assert_string_equal(ratio_text(0.125).text, "1/8");
    assert_string_equal(ratio_text(1).text, "1");
    assert_string_equal(ratio_text(0.003).text, "0.003");
    assert_string_equal(percent_text(0.07).text, "7%");
    assert_string_equal(percent_text(1).text, "100%");
    assert_string_equal(percent_text(0).text, "0%");
}

static void assert_reads_back(whole_parser *parse, struct unit_text text, uint64_t value)
{
    struct error error;
    uint64_t read = ~value;

    if (parse(text.text, &read, &error) || read != value)
        fail_msg("%s does not read back as %ju", text.text, (uintmax_t)value);
}

static void test_every_value_reads_back(void **state)
{
    static const uint64_t factors[] = {1, 10, 1000, 1024, 100000, 1 << 20, 1000000000};
    struct random random = {1};

    for (int i = 0; i < 5000; i++) {
        uint64_t shift = random_below(&random, 64);
        uint64_t value = random_u64(&random) >> shift;
        double ratio = ldexp((double)value, -(int)random_below(&random, 90));
        struct error error;
        double read = -1;

        value *= factors[random_below(&random, ARRAY_SIZE(factors))];
        assert_reads_back(count_parse, count_text(value), value);
        assert_reads_back(bytes_parse, bytes_text(value), value);
        assert_reads_back(speed_parse, speed_text(value), value);
        assert_reads_back(time_parse, time_text(value), value);
        assert_int_equal(ratio_parse(ratio_text(ratio).text, &read, &error), 0);
        assert_true(read == ratio);
        assert_int_equal(ratio_parse(percent_text(ratio).text, &read, &error), 0);
        assert_true(read == ratio);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_whole_quantities_in_every_spelling),
        cmocka_unit_test(test_bad_whole_quantities_name_the_cause),
        cmocka_unit_test(test_ratios_and_probabilities),
        cmocka_unit_test(test_booleans_are_read_whole),
        cmocka_unit_test(test_formats_read_naturally),
        cmocka_unit_test(test_every_value_reads_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
