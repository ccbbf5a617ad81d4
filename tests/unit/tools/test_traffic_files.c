/* ns-3's text files: words, flows and size CDFs. */
#include <glob.h>
#include <unistd.h>

#include "tests/unit/tools/traffic_rig.h"
#include "tools/lab/traffic/cdf.h"
#include "tools/lab/traffic/tokens.h"

static int try_flows(const char *text)
{
    rig.spec.flows_path = write_file("f", text);
    return try_scenario("");
}

static void assert_next_flow(uint32_t source, uint32_t destination, uint8_t priority,
                             uint64_t bytes, tick_t start)
{
    struct transfer flow = take();

    assert_int_equal(flow.source, source);
    assert_int_equal(flow.destination, destination);
    assert_int_equal(flow.priority, priority);
    assert_int_equal(flow.bytes, bytes);
    assert_int_equal(flow.start, start);
    assert_int_equal(flow.connection, TRAFFIC_FRESH_QP);
}

static void every_spelling_of_a_flow_file_reads_the_same(void **state)
{
    static const char *const files[] = {
        "2\n0 1 3 1000 2.0\n5 4 4 70 2.000000609\n",
        "2\n0 1 3 100 1000 2.0\n5 4 4 100 70 2.000000609\n",
        "\ufeff2 \r\n\r\n0\t1\t3\t1000\t2\r\n  5 4  4 70 2.000000609",
        "; by hand\n2 ; flows\n0 1 3 1000.000 2.000 ;first\n5 4 4 70.0 2.000000609\n",
        "2\r5 4 4 70 2000000609e-9\r0 1 3 1e3 +2.\r",
        "# made by hand\n2 // flows\n0 1 3 1000.0 2.0 # first\n5 4 4 70 2.0000006089999998\n",
        "2\n0 1 3 1000 2.0\n5 4 4 70 2.000000609\n\nFirst line: flow #\nsrc dst 3 size start\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        assert_int_equal(try_flows(files[i]), 0);
        assert_int_equal(traffic_time_base(rig.traffic), 2 * TICKS_PER_S);
        assert_int_equal(traffic_transfer_count(rig.traffic), 2);
        assert_next_flow(0, 1, 3, 1000, 0);
        assert_next_flow(5, 4, 4, 70, 609 * TICKS_PER_NS);
        assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);
    }
}

static void starts_are_exact_and_ties_keep_their_order(void **state)
{
    assert_int_equal(try_flows("4\n0 1 3 7 1 999999.00000000001\n3 1 3 7 1 0\n2 1 3 7 1 1e-17\n"
                               "1 0 3 7 1 0.000\n"),
                     0);
    assert_int_equal(take().port, 7);
    assert_next_flow(2, 1, 3, 1, 0);
    assert_next_flow(1, 0, 3, 1, 0);
    assert_next_flow(0, 1, 3, 1, 999999 * TICKS_PER_S + 1);
}

static void node_ids_become_host_indexes(void **state)
{
    for (uint32_t i = 0; i < HOSTS; i++)
        rig.hosts[i].node = i + 8;
    assert_int_equal(try_flows("1\n8 39 3 5 2\n"), 0);
    assert_next_flow(0, 31, 3, 5, 0);
    assert_error(try_flows("1\n7 39 3 5 2\n"), "f:2: the source: node 7 is a switch");
}

static void files_and_patterns_share_one_time_base(void **state)
{
    write_file("late", "1\n2 3 3 20 2.005\n");
    rig.spec.flows_path = write_file("early", "1\n0 1 3 10 2.0015\n");
    load_scenario("[traffic a]\nfile = late\nstart = 1ms\n"
                  "[traffic b]\npattern = flow\nsender = 4\nreceiver = 5\nstart = 2ms\n");
    assert_int_equal(traffic_time_base(rig.traffic), 2001 * TICKS_PER_MS);
    assert_next_flow(0, 1, 3, 10, 500 * TICKS_PER_US);
    assert_next_flow(4, 5, 3, 1000000, 2 * TICKS_PER_MS);
    assert_next_flow(2, 3, 3, 20, 5 * TICKS_PER_MS);
    assert_string_equal(traffic_group(rig.traffic, 0)->name, "flows");
    assert_string_equal(traffic_group(rig.traffic, 2)->kind, "flow");
}

static void a_file_of_no_flows_is_finished(void **state)
{
    assert_int_equal(try_flows("0\n"), 0);
    assert_true(traffic_finished(rig.traffic));
    assert_false(traffic_pop(rig.traffic, TICK_NEVER, &(struct transfer){0}));
}

static void bad_flow_files_are_refused_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"", "f:1: the file is empty"},
        {"0 1 3 10 2\n", "f:1: expected the number of flows"},
        {"two\n", "f:1: the number of flows 'two' is not a plain number"},
        {"999999999\n0 1 3 10 2\n\n", "f:2: the file ends after 1 of the 999999999"},
        {"1\n\n0 1 3 10\n", "f:3: expected SRC DST PRIORITY [PORT] BYTES START"},
        {"1\n0,1,3,10,2\n", "not commas"},
        {"2\n0 1 3 100 10 2\n0 1 3 10 2\n", "f:3: expected SRC DST PRIORITY PORT BYTES START as"},
        {"2\n0 1 3 10 2\n0 1 3 100 10 2\n", "f:3: expected SRC DST PRIORITY BYTES START as"},
        {"1\n0 1 3 1000 2.0 9.5\n", "f:2: '2.0' looks like a time"},
        {"1\n0 1 3 65536 10 2\n", "f:2: the port '65536' is out of range"},
        {"1\n0 32 3 10 2\n", "f:2: the destination: node 32 is a switch"},
        {"1\n40 1 3 10 2\n", "f:2: the source: there is no node 40"},
        {"1\n4294967296 1 3 10 2\n", "there is no node 4294967296"},
        {"1\n-1 1 3 10 2\n", "f:2: the source '-1' is negative"},
        {"1\n1 1 3 10 2\n", "f:2: host 1 sends to itself"},
        {"1\n0 1 8 10 2\n", "f:2: the priority '8' is out of range"},
        {"1\n0 1 3 0 2\n", "f:2: the size '0' is out of range"},
        {"1\n0 1 3 64.000 2\n", "f:2: the size '64.000' is ambiguous: write 64000 or 64"},
        {"1\n0 1 3 1.5 2\n", "f:2: the size '1.5' is not a whole number"},
        {"1\n0 1 3 99999999999999999999 2\n", "is too large"},
        {"1\n0 1 3 10 2,5\n", "decimals with a point"},
        {"1\n0 1 3 10 2m\n", "f:2: the start '2m' is not a plain number"},
        {"1\n0 1 3 10 nan\n", "not a plain number"},
        {"1\n0 1 3 10 -2\n", "is negative"},
        {"1\n0 1 3 10 2000000\n", "it is in seconds"},
        {"1\n0 1 3 10 1e30\n", "f:2: the start '1e30' is too large"},
        {"1\n\n0 1\x01 3 10 2\n", "f:3: the control character"},
        {"\x1f\x8b\x08", "compressed"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_error(try_flows(cases[i][0]), cases[i][1]);
    rig.spec.flows_path = NULL;
    assert_error(try_scenario("[traffic]\nfile = gone\n"), "s.ini:2: [traffic] file: /tmp/");
}

static void a_line_holds_many_words_up_to_its_limit(void **state)
{
    char *text = calloc(TOKENS_MAX_LINE_BYTES + 2, 1);
    struct tokens tokens;

    assert_non_null(text);
    for (size_t i = 0; i < TOKENS_MAX_LINE_BYTES; i++)
        text[i] = i % 2 ? ' ' : '7';
    assert_int_equal(tokens_open(&tokens, write_file("t", text), &rig.error), 0);
    assert_int_equal(tokens_next(&tokens, &rig.error), 1);
    assert_int_equal(tokens.count, TOKENS_MAX_LINE_BYTES / 2);
    assert_int_equal(tokens_next(&tokens, &rig.error), 0);
    tokens_close(&tokens);

    text[TOKENS_MAX_LINE_BYTES] = '7';
    assert_int_equal(tokens_open(&tokens, write_file("t", text), &rig.error), 0);
    assert_error(tokens_next(&tokens, &rig.error), "t:1: the line is longer");
    tokens_close(&tokens);
    free(text);
}

static void a_cdf_is_linear_between_points_in_either_scale(void **state)
{
    static const char *const files[] = {
        "100 0\n100 25\n300 75\n1000 75\n2000 100\n",
        "100 .25\n300 0.75\n1e3 0.75\n2000 0.9999999999\n",
        "sep=,\nWeb search\n\nsize,cdf\n#50,0\n;50 0\n100,.25\n300,.75\n1000,.75\n2000,1\n",
        "size cdf\n100.000 .25\n300.000 0.75\n1000.000 0.75\n2000.000 1.000\n",
        "Number of bytes,Share\r\n100,0.25\r\n300, 0.75\r\n1000 ,0.75,\r\n,\r\n2000,1\r\n",
        "\"size\";\"%\"\n\"100\";\"25\"\n300; 75\n1000;75;\n2000;100 ; the end\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct cdf cdf;

        assert_int_equal(cdf_load(&cdf, write_file("c", files[i]), &rig.error), 0);
        assert_near(cdf_mean_bytes(&cdf), 25 + 100 + 375, 1e-9);
        assert_int_equal(cdf_bytes_at(&cdf, 0), 100);
        assert_int_equal(cdf_bytes_at(&cdf, 0.2), 100);
        assert_int_equal(cdf_bytes_at(&cdf, 0.5), 200);
        assert_int_equal(cdf_bytes_at(&cdf, 0.875), 1500);
        assert_int_equal(cdf_bytes_at(&cdf, 1 - 0x1p-53), 2000);
        cdf_free(&cdf);
    }
}

static void bad_cdfs_are_refused_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"\n", "c:1: the file has no point"},
        {"0 0\n10 1 1\n", "c:2: expected BYTES CUMULATIVE"},
        {"0 0\n10 50\n5 100\n", "c:3: the size falls from 10 to 5"},
        {"0 0\n10 50\n20 1\n", "c:3: the cumulative value falls from 50 to 1"},
        {"0 0\n10 97\n\n", "c:2: the last cumulative value is 97"},
        {"0 0\n10 0\n", "c:2: the last cumulative value is 0"},
        {"0 1\n", "c:1: the mean size is less than a byte"},
        {"1e13 1\n", "more than 1TiB"},
        {"size cdf\n", "c:1: the file has no point"},
        {"l00 0.5\n200 1\n", "c:1: the size 'l00' is not a plain number"},
        {"Size (KB),CDF\n1,1\n", "c:1: the heading says '(KB),CDF': give sizes in bytes"},
        {"packets cdf\n1 1\n", "c:1: the heading says 'packets'"},
        {"0 0\n1.000 50\n16.000 100\n", "c:3: the size '16.000' is ambiguous: write 16000 or 16"},
        {"0,0\n#N/A,0.5\n20,1\n", "c:2: the size '#N/A' is not a plain number"},
        {"0;0\n#REF!;0.5\n20;1\n", "c:2: the size '#REF!' is not a plain number"},
        {"0;0\n;0.5\n20;1\n", "c:2: expected BYTES CUMULATIVE"},
        {"10 0,5\n20 1\n", "c:1: the cumulative value '0,5' is not a plain number"},
        {"10;0,5\n20;1\n", "c:1: the cumulative value '0,5' is not a plain number"},
        {"10,0,5\n20,1\n", "c:1: expected BYTES CUMULATIVE"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        write_file("c", cases[i][0]);
        assert_error(try_scenario("[traffic]\npattern = poisson\nsizes = c\n"), cases[i][1]);
    }
}

/* Evenly spaced draws must average to the mean from which the rate of arrivals is set. */
static double checked_mean(const char *path)
{
    const unsigned draws = 400000;
    struct cdf cdf;
    double sum = 0;

    if (cdf_load(&cdf, path, &rig.error))
        fail_msg("%s", rig.error.text);
    for (unsigned i = 0; i < draws; i++)
        sum += (double)cdf_bytes_at(&cdf, (i + 0.5) / draws);

    double mean = cdf_mean_bytes(&cdf);
    cdf_free(&cdf);
    assert_near(sum / draws, mean, 0.01);
    return mean;
}

static void the_example_cdf_has_the_mean_that_it_states(void **state)
{
    assert_near(checked_mean(SOURCE_ROOT "conf/lab/sizes.cdf"), 40540, 1e-9);
}

static void every_ns3_workload_and_flow_file_loads(void **state)
{
    glob_t found;

    if (access(SHARED_NS3, F_OK))
        skip();
    assert_int_equal(glob(SHARED_NS3 "workloads/*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        checked_mean(found.gl_pathv[i]);
    globfree(&found);

    assert_int_equal(glob(SHARED_NS3 "*/*.flows", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct network network = {0};

        rig.spec.flows_path = found.gl_pathv[i];
        load_scenario("");
        assert_int_equal(traffic_time_base(rig.traffic), 2 * TICKS_PER_S);
        run_network(&network);
        free(network.log);
    }
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_spelling_of_a_flow_file_reads_the_same),
        RIG_TEST(starts_are_exact_and_ties_keep_their_order),
        RIG_TEST(node_ids_become_host_indexes),
        RIG_TEST(files_and_patterns_share_one_time_base),
        RIG_TEST(a_file_of_no_flows_is_finished),
        RIG_TEST(bad_flow_files_are_refused_with_their_line),
        RIG_TEST(a_line_holds_many_words_up_to_its_limit),
        RIG_TEST(a_cdf_is_linear_between_points_in_either_scale),
        RIG_TEST(bad_cdfs_are_refused_with_their_line),
        RIG_TEST(the_example_cdf_has_the_mean_that_it_states),
        RIG_TEST(every_ns3_workload_and_flow_file_loads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
