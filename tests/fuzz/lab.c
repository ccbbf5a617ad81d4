/* Scenarios and the files that they name, into a short run; a run's results; a sweep's words. */
#include "tools/lab/lab.h"
#include "lib/host/dcqcn.h"
#include "lib/host/settings.h"
#include "lib/text.h"
#include "tests/fuzz/seeds.h"
#include "tools/lab/compare/comparison.h"
#include "tools/lab/fabric/build.h"
#include "tools/lab/scenario.h"
#include "tools/lab/sweep/grid.h"
#include "tools/lab/traffic/source.h"

/* A larger fabric is read but not built, which would take seconds. */
#define MOST_LINKS 16
#define EVENTS 300

#define STAR "[fabric]\nhosts = 4\n"
#define FLOW "[traffic]\npattern = flow\nsender = 0\nreceiver = 1\nbytes = 2KB\n"

static bool is_small(const struct lab_request *request)
{
    struct fabric fabric = {0};
    struct error error = {""};
    struct ini ini = {0};
    bool small =
        accepted(scenario_add(&ini, request->sources, &error), &error) &&
        accepted(fabric_load(&fabric, &ini, request->topology_path, &request->notifier, &error),
                 &error) &&
        fabric.link_count <= MOST_LINKS;

    fabric_release(&fabric);
    ini_free(&ini);
    return small;
}

static void run(struct ini_source scenario, const char *topology_path, const char *flows_path)
{
    const struct lab_request request = {&scenario, 1, topology_path, flows_path, {0}};
    struct error error = {""};
    struct results results;
    struct lab *lab = NULL;

    if (!is_small(&request) || !accepted(lab_open(&request, &lab, &error), &error))
        return;
    if (accepted(lab_advance(lab, TICKS_PER_MS, EVENTS, &error), &error))
        accepted(lab_finish(lab, &results, &error), &error);
    lab_close(lab);
}

/* Its paths are relative to the folder of the input. */
static struct ini_source scenario_of(const char *text)
{
    static struct path_text path;

    path = scratch_path("scenario");
    return (struct ini_source){.name = path.text, .text = text};
}

static void read_scenario(const char *text, size_t length)
{
    static const char sizes[] = "100 0\n1000 50\n100000 100\n", flows[] = "1\n0 1 3 1000 2\n";
    static bool written;

    if (!written) {
        scratch_file("sizes.cdf", sizes, strlen(sizes));
        scratch_file("flows", flows, strlen(flows));
    }
    written = true;
    run((struct ini_source){.name = scratch_file("input", text, length).text}, NULL, NULL);
}

static void read_topology(const char *text, size_t length)
{
    run(scenario_of(FLOW), scratch_file("input", text, length).text, NULL);
}

static void read_flows(const char *text, size_t length)
{
    run(scenario_of(STAR), NULL, scratch_file("input", text, length).text);
}

static void read_sizes(const char *text, size_t length)
{
    scratch_file("input", text, length);
    run(scenario_of(STAR "[traffic]\npattern = poisson\nsizes = input\nload = 1%\nduration = 5us"),
        NULL, NULL);
}

static void read_recording(const char *text, size_t length)
{
    scratch_file("input", text, length);
    run(scenario_of(STAR "[forecast]\nenabled = yes\n[traffic]\npattern = recording\nfile = input"),
        NULL, NULL);
}

static void read_workload(const char *text, size_t length)
{
    scratch_file("input", text, length);
    run(scenario_of("[fabric]\nhosts = 8\ngpus_per_server = 2\n[forecast]\nenabled = yes\n"
                    "[job]\nworkload = input"),
        NULL, NULL);
}

static void read_ideal_topology(const char *text, size_t length)
{
    run(scenario_of(FLOW "[fabric]\nideal = yes"), scratch_file("input", text, length).text, NULL);
}

/* The summary, and then each sheet, with a form feed between them. */
static void read_results(const char *text, size_t length)
{
    const struct path_text folder = scratch_path(".");
    const struct compared_run compared = {.name = "run", .folder = "run"};
    struct comparison comparison = {calloc(2, sizeof(compared)), .for_plots = true};
    struct error error = {""};

    for (int sheet = -1; sheet < SHEETS; sheet++) {
        const char *cut = memchr(text, '\f', length);
        size_t taken = cut ? (size_t)(cut - text) : length;

        scratch_file(sheet < 0 ? SUMMARY_FILE : sheet_schemas[sheet].file, text, taken);
        text += taken + (cut != NULL);
        length -= taken + (cut != NULL);
    }
    if (accepted(comparison_add(&comparison, &compared, folder.text, &error), &error)) {
        assert_int_equal(comparison_add(&comparison, &compared, folder.text, &error), 0);

        json_t *json = comparison_json(&comparison);

        json_decref(comparison_tables(json));
        compare_page_write(discard, &comparison, json);
        json_decref(json);
    }
    comparison_free(&comparison);
}

/* --seeds, and then --vary and --with in turn. */
static void read_grid(const char *text, size_t length)
{
    struct error error = {""};
    struct grid grid = {0};
    size_t count;
    char **words = words_of(text, &count);
    bool good = count && accepted(grid_seeds(&grid, words[0], &error), &error);

    for (size_t i = 1; good && i < count; i++)
        good = accepted(grid_vary(&grid, words[i], i % 2 == 0, &error), &error);
    if (good) {
        json_decref(grid_name(&grid, grid_combinations(&grid) - 1));
        json_decref(grid_set_words(&grid, grid_combinations(&grid) - 1));
    }
    grid_free(&grid);
}

const struct reader readers[] = {
    {'s', .text = read_scenario},       {'t', .text = read_topology},
    {'f', .text = read_flows},          {'c', .text = read_sizes},
    {'r', .text = read_recording},      {'o', .text = read_results},
    {'g', .text = read_grid},           {'w', .text = read_workload},
    {'i', .text = read_ideal_topology}, {0},
};

static void seed_results(void)
{
    struct setting_text text = {"{\"flows\":2,\"completed\":2,\"drops\":0,\"reordered\":0,"
                                "\"pauses\":1,\"duration_ns\":5000,\"outcome\":\"finished\"}"};

    for (const struct sheet_schema *form = sheet_schemas; form < sheet_schemas + SHEETS; form++) {
        APPEND(&text, "\f%s", form->name_column ? form->name_column : "other");
        for (const char *const *column = form->columns; *column; column++)
            APPEND(&text, ",%s", *column);
        APPEND(&text, "\n\"a,b\"");
        for (size_t n = 0; form->columns[n]; n++)
            APPEND(&text, ",%zu.5", n);
    }
    seed_text('o', text.text);
    for (const struct compared_metric *measure = compared_metrics; measure->key; measure++)
        teach(measure->key);
}

void target_seeds(void)
{
    const struct setting *const tables[] = {
        run_setting_table,       event_setting_table,       forecaster_setting_table,
        fabric_setting_table,    link_setting_table,        nic_setting_table,
        dcqcn_setting_table,     flow_source.settings,      incast_source.settings,
        poisson_source.settings, recording_source.settings, permutation_source.settings,
        job_source.settings,     file_source.settings,
    };

    seed_files('s', "conf/lab/{storm,victim,collision,incast,tune-incast2}.ini");
    seed_text('s', STAR "[job a]\nranks = 4\niterations = 2\nchunks = 2\n"
                        "phases = compute 1us, all_reduce 4KB, all_to_all 1KB\n"
                        "[forecast]\nenabled = yes\n[forecaster]\nloss = 10%\n");
    seed_text('s', STAR "[traffic a]\npattern = poisson\nsizes = sizes.cdf\nload = 50%\n"
                        "duration = 10us\n[traffic b]\npattern = file\nfile = flows\n");
    seed_text('s', "[fabric]\nshape = leaf-spine\nleaves = 2\nspines = 2\nhosts_per_leaf = 1\n" FLOW
                   "[link leaf0 spine1]\nspeed = 10G\n[leaf port spine0 priority 3]\nalpha = 2\n"
                   "[host0 nic]\npath_mtu = 256\n[event a]\nat = 1us\nfail = leaf0 spine0\n"
                   "[event b]\nat = 0\nset = leaf priority 3 ecn=no\n");
    seed_text('t', "4 2 3\n2 3\n0 2 100Gbps 1000ns 0\n1 3 25Gbps 0.001ms 0.0\n2 3 1G 1us 1e-3\n");
    seed_text('f', "2\r\n0 1 3 1000 2.0 # first\r\n2 3 4 70 2.000000609\r\nnotes\n");
    seed_text('f', "1\n0 1 3 100 1e3 2\n");
    seed_text('s', "[fabric]\nshape = rails\nservers = 2\ngpus_per_server = 2\nideal = yes\n"
                   "[nic]\nany_order = yes\n[job]\npipeline = 2\nskew = 1\nphases = 2 x (receive, "
                   "send 1KB), tree_all_reduce 1KB data overlap, wait, all_to_all 1KB\n");
    for (const char *reader = "ti"; *reader; reader++) {
        seed_text(*reader, "5 2 1 2 5 A100\n2 3 4\n0 2 300GB/s 25000ps 0\n1 2 2400Gbps 1e-8 0\n"
                           "0 3 1Gib/s 1us 0\n1 4 1000000000 1us 0\n3 4 1Gbps 1us 0\n3 4 1G 0 0\n");
        seed_text(*reader,
                  "Nodes 2\nTiers 3\nPodsize 1\nTier 0\nDownlink_speed_Gbps 1\nRadix_Down 1\n"
                  "Radix_Up 2\nTier 1\nDownlink_speed_Gbps 1\nRadix_Down 1\nRadix_Up 2\n"
                  "Switch_Latency_ns 5\nTier 2\nDownlink_speed_Gbps 2\nRadix_Down 4\nBundle 2\n");
    }
    seed_text(
        'f',
        "Nodes 4\nConnections 3\nTriggers 2\n0->1 id 1 msg start 0.5 size 9 send_done_trigger 1\n"
        "0->1 id 1 msg 2 trigger 1 size 9 recv_done_trigger 2\n2->3 trigger 2 size 1 prio 1\n"
        "trigger id 1 multishot\ntrigger id 2 barrier count 1\n");
    seed_text('w',
              "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 pp: 2 ga: 2 checkpoints: 1 0 "
              "checkpoint_initiates: 1 1 pp_comm 9\n2\n"
              "a -1 5 ALLREDUCE 99 5 ALLTOALL_EP 99 5 ALLGATHER 99 1\n"
              "a -1 5 BROADCAST 9 5 NONE 0 5 REDUCESCATTER_DP_EP 99 1\n");
    seed_files('c', "conf/lab/*.cdf");
    seed_files('r', "conf/lab/*.jsonl");
    seed_text('r', "{\"event\":\"transfer\",\"at_ns\":5,\"job\":\"a\",\"id\":1,\"source\":\"::1\","
                   "\"destination\":\"::2\",\"bytes\":9}\n"
                   "{\"event\":\"withdraw\",\"at_ns\":6,\"job\":\"a\",\"id\":1,\"revision\":2}\n");
    seed_text('g', "3,8,10-12\npriority 3 ecn_min=1KB,2KB dscp=[1,2],3\nfabric hosts=2,3");
    seed_results();
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        teach_settings(tables[i]);
    teach("\n[run]\n \n[nic]\n \n[dcqcn]\n all_gather reduce_scatter leaf spine core host all");
    teach("oneshot failure Queue_Up Oversubscribed Downlink_Latency_ns send_back receive_back "
          "tensor expert expert_data");
}
