/* A run's files, from results whose figures can be worked out by hand. */
#include <errno.h>
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/unit/tools/report_fixture.h"
#include "tools/lab/report/report.h"
#include "tools/lab/report/report_data.h"

#define US TICKS_PER_US
#define FILES 11

static struct error error;

static json_t *write_and_load(const struct results *results)
{
    if (report_write(results, "out", &error))
        fail_msg("%s", error.text);

    json_t *summary = json_load_file("out/summary.json", 0, NULL);
    assert_non_null(summary);
    return summary;
}

static void assert_number(const json_t *object, const char *key, double expected)
{
    if (json_get_number(object, key) != expected)
        fail_msg("%s is %g, not %g", key, json_get_number(object, key), expected);
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    size_t count = glob(pattern, GLOB_BRACE, NULL, &found) ? 0 : found.gl_pathc;

    globfree(&found);
    return count;
}

static void test_slowdowns_and_their_percentiles(void **state)
{
    struct flow_result flows[200];

    /* Slowdowns of 1 to 200 in a shuffled order; the odd ones are the small flows. */
    for (unsigned i = 0; i < ARRAY_SIZE(flows); i++) {
        unsigned slowdown = i * 77 % 200 + 1;

        flows[i] = (struct flow_result){.group = slowdown % 2,
                                        .bytes = slowdown % 2 ? 1000 : 4096,
                                        .start = 50 * US,
                                        .duration = slowdown * US,
                                        .ideal = US};
    }

    json_t *summary = write_and_load(&(struct results){.flows = flows,
                                                       .flow_count = ARRAY_SIZE(flows),
                                                       .groups = (const char *[]){"even", "odd"},
                                                       .group_count = 2});
    assert_number(summary, "mean_slowdown", 100.5);
    assert_number(summary, "median_slowdown", 100);
    assert_number(summary, "p99_slowdown", 198);
    assert_number(summary, "max_slowdown", 200);
    assert_number(summary, "end_ns", 250000);
    assert_number(summary, "goodput_bps", 509600 * 8 * 5000.0);
    assert_number(json_array_get(json_object_get(summary, "traffic"), 1), "p99_slowdown", 197);
    assert_null(json_object_get(summary, "communication_ns"));
    assert_has(file_text("out/slowdown_by_size.csv"),
               "\n512,1024,1000,100,100,99,197\n4096,8192,4096,100,101,100,198\n");
    assert_has(file_text("out/slowdown_cdf.csv"), "\n0.995,199\n");
    json_decref(summary);
}

static void test_fct_lists_finished_flows_as_they_ended(void **state)
{
    const struct flow_result flows[] = {
        {1, 2, 10000, 100, 0, 5000, 0, 0, 9 * US + 50, 3 * US},
        {3, 4, 10001, 101, 0, 7000, 2000, US, TICK_NEVER, 4 * US},
        {5, 6, 10002, 102, 0, 3000, 0, 2 * US, US, 2 * US},
    };
    json_t *summary = write_and_load(&(struct results){
        .flows = flows, .flow_count = 3, .epoch = 2 * TICKS_PER_S, .end = 20 * US});

    assert_string_equal(file_text("out/fct.txt"), "5 6 10002 102 3000 2000002000 1000 2000\n"
                                                  "1 2 10000 100 5000 2000000000 9001 3000\n");
    assert_has(file_text("out/unfinished.csv"), "\n,3,4,10001,101,7000,1000,2000\n");
    assert_number(summary, "flows", 3);
    assert_number(summary, "completed", 2);
    assert_number(summary, "median_slowdown", 1); /* not a half */
    assert_number(summary, "goodput_bps", 4e9);
    json_decref(summary);
}

static void test_jobs_are_averaged_over_all_iterations(void **state)
{
    const struct iteration_result iterations[] = {
        {0, 9 * US, 2 * US, US}, {9 * US, 9 * US, 4 * US, US}, {0, 30 * US, 12 * US, 7 * US}};
    const struct job_result jobs[] = {{"a", iterations, .iteration_count = 2},
                                      {"b", iterations + 2, .iteration_count = 1},
                                      {.name = "c"}};
    json_t *summary = write_and_load(&(struct results){.jobs = jobs, .job_count = 3});
    json_t *listed = json_object_get(summary, "jobs");

    assert_number(summary, "communication_ns", 6000);
    assert_number(summary, "bound_ns", 3000);
    assert_number(json_array_get(listed, 0), "communication_ns", 3000);
    assert_true(json_is_null(json_object_get(json_array_get(listed, 2), "communication_ns")));
    assert_has(file_text("out/iterations.csv"), "\na,2,9000,9000,4000,1000\nb,1,0,");
    assert_has(file_text("out/report.html"), "<svg id=\"communication\"");
    json_decref(summary);
}

static void test_a_paused_link_is_noted_among_fuller_ones(void **state)
{
    const struct link_bin full[] = {{100, 150, 0, 1}, {300, 400, 0, 1}};
    const struct link_bin paused[] = {{0, 0, 1, 0}, {0, 0, 0.5F, 0}};
    struct link_result links[100];

    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        links[i] = (struct link_result){"full", .use = 1, .mean_queue_bytes = i * 7 % 100,
                                        .peak_queue_bytes = i, .bins = full};
    links[50] = (struct link_result){"paused", .paused = US, .bins = paused};

    json_t *summary = write_and_load(&(struct results){
        .links = links, .link_count = 100, .bin_width = 2 * US, .bin_count = 2, .end = 3 * US});
    assert_number(summary, "mean_queue_bytes", 99);
    assert_number(summary, "peak_queue_bytes", 99);
    assert_string_equal(
        json_get_text(json_array_get(json_object_get(summary, "busiest_links"), 1), "name"),
        "paused");
    assert_has(file_text("out/link_series.csv"), "\npaused,2000,3000,0,0,0.5,0\n");
    assert_has(file_text("out/fabric_series.csv"), "\n0,2000,100,150,9900,1\n");
    json_decref(summary);
}

static void test_an_empty_run_has_every_file_and_says_so(void **state)
{
    json_t *summary = write_and_load(&(struct results){.seed = UINT64_MAX});

    assert_int_equal(count_files("out/*"), FILES);
    assert_number(summary, "drops", 0);
    assert_string_equal(json_get_text(summary, "seed"), "18446744073709551615");
    assert_true(json_is_null(json_object_get(summary, "mean_slowdown")));
    assert_has(file_text("out/report.html"), "No flow finished.");
    assert_null(strstr(file_text("out/report.html"), "<svg"));
    json_decref(summary);
}

static void test_users_text_stays_text(void **state)
{
    const char *text = "=<i>\"caf\xe9\"&\n[x]";
    const struct link_result link = {text, .use = 1, .mean_queue_bytes = 1,
                                     .bins = &(struct link_bin){1, 1, 1, 1}};
    json_t *summary = write_and_load(&(struct results){
        .title = text,
        .arguments = &text,
        .argument_count = 1,
        .configuration = "<i>",
        .diagnosis = text,
        .links = &link,
        .link_count = 1,
        .bin_count = 1,
        .jobs = &(struct job_result){text, &(struct iteration_result){0, US, US, US},
                                     .iteration_count = 1},
        .job_count = 1});

    assert_string_equal(json_get_text(summary, "title"), "=<i>\"café\"&\n[x]");
    assert_null(strstr(file_text("out/report.html"), "<i>"));
    assert_has(file_text("out/report.html"), "<h1>=&#60;i&#62;&#34;café&#34;&#38;");
    assert_has(file_text("out/links.csv"), "\n\"'=<i>\"\"café\"\"&\n[x]\",");
    assert_null(strstr(file_text("out/run-config.ini"), "\n[x]"));
    json_decref(summary);
}

static void test_a_failed_write_leaves_the_earlier_run(void **state)
{
    struct rlimit before;

    json_decref(write_and_load(&(struct results){.title = "first"}));
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});

    int result = report_write(&(struct results){.title = "second", .seed = 2}, "out", &error);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(result, -EFBIG);
    assert_string_equal(error.text, "cannot write out/report.html: File too large");
    assert_has(file_text("out/summary.json"), "first");
    assert_has(file_text("out/run-config.ini"), "seed 0");
    assert_int_equal(count_files("out/{*,.[!.]*}"), FILES);
}

static void test_the_folder_is_made_or_refused_before_the_run(void **state)
{
    assert_int_equal(report_prepare("a//b/c/", &error), 0);
    assert_int_equal(rmdir("a/b/c"), 0);
    put_file("file", "");
    assert_int_equal(report_prepare("file/x", &error), -ENOTDIR);
    assert_string_equal(error.text, "file is a file, not a folder");
    assert_int_equal(mkdir("a/fct.txt", 0777), 0);
    assert_int_equal(report_prepare("a", &error), -EISDIR);
    assert_int_equal(report_prepare("", &error), -EINVAL);
}

static void test_earlier_captures_go_and_other_files_stay(void **state)
{
    json_decref(write_and_load(
        &(struct results){.links = &(struct link_result){.name = "h0>leaf0"}, .link_count = 1}));
    put_file("out/h0-leaf0.pcap", "");
    put_file("out/my-own.pcap", "");
    assert_int_equal(report_prepare("out", &error), 0);
    assert_int_equal(count_files("out/*.pcap"), 1);
    assert_int_equal(report_remove("out", &error), 0);
    assert_int_equal(count_files("out/*"), 1);
    assert_int_equal(access("out/my-own.pcap", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_slowdowns_and_their_percentiles),
        IN_FOLDER(test_fct_lists_finished_flows_as_they_ended),
        IN_FOLDER(test_jobs_are_averaged_over_all_iterations),
        IN_FOLDER(test_a_paused_link_is_noted_among_fuller_ones),
        IN_FOLDER(test_an_empty_run_has_every_file_and_says_so),
        IN_FOLDER(test_users_text_stays_text),
        IN_FOLDER(test_a_failed_write_leaves_the_earlier_run),
        IN_FOLDER(test_the_folder_is_made_or_refused_before_the_run),
        IN_FOLDER(test_earlier_captures_go_and_other_files_stay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
