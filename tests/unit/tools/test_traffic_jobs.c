/* Training jobs: their steps, dependencies, placement and bound. */
#include "lib/random.h"
#include "tests/unit/tools/traffic_rig.h"

#define LATENCY TICKS_PER_US
#define KB_TICKS (1000 * BYTE_TICKS)

static const struct traffic_group *job(uint32_t index)
{
    return traffic_group(rig.traffic, index);
}

static void load_job(const char *keys)
{
    char text[300] = "";

    text_append(text, sizeof(text), "[job a]\n%s\n", keys);
    load_scenario(text);
}

static void run_evenly(void)
{
    struct network network = {0};

    for (unsigned host = 0; host < HOSTS; host++)
        network.latency[host] = LATENCY;
    run_network(&network);
    free(network.log);
}

static void collectives_take_what_arithmetic_gives(void **state)
{
    /* In kilobytes sent one after the other, and latencies that nothing hides; one is the ACK's. */
    static const struct {
        const char *keys;
        unsigned transfers, kilobytes, latencies, bound_kilobytes;
    } cases[] = {
        {"phases = all_reduce 400KB", 24, 600, 7, 600},
        {"phases = All-Gather 400KB", 12, 300, 4, 300},
        {"phases = ReduceScatter 400 KB,", 12, 300, 4, 300},
        {"phases = all to all 400KB", 12, 300, 2, 300},
        {"phases = pipeline 400KB", 3, 1200, 4, 400},
        {"phases = pipeline_back 400KB\nchunks = 4", 12, 600, 4, 400},
        {"phases = all_reduce 400KB\nchunks = 2", 48, 600, 2, 600},
        {"phases = all_reduce 400KB\nqps = 4", 96, 600, 2, 600},
        {"phases = all_gather 400KB, all_to_all 400KB", 24, 600, 6, 600},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char keys[200] = "ranks = 4\n";

        text_append(keys, sizeof(keys), "%s", cases[i].keys);
        load_job(keys);
        run_evenly();
        assert_int_equal(traffic_transfer_count(rig.traffic), cases[i].transfers);
        assert_int_equal(job(0)->communication,
                         cases[i].kilobytes * KB_TICKS + cases[i].latencies * LATENCY);
        assert_int_equal(job(0)->bound, cases[i].bound_kilobytes * KB_TICKS);
    }
}

static void a_rank_passes_on_only_what_it_has_received(void **state)
{
    struct transfer first[3];

    load_job("hosts = 9, 2, 20\nphases = all_reduce 3KB");
    for (unsigned i = 0; i < 3; i++)
        first[i] = take();
    assert_int_equal(first[0].source, 9);
    assert_int_equal(first[0].destination, 2);
    assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);

    traffic_delivered(rig.traffic, &first[0], 500);
    struct transfer second = take();
    assert_int_equal(second.start, 500);
    assert_int_equal(second.source, 2);
    assert_int_equal(second.destination, 20);
    assert_int_equal(second.connection, first[1].connection);
    traffic_completed(rig.traffic, &first[0], 600);
    assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);
}

static void iterations_are_recorded(void **state)
{
    const tick_t communication = 2 * KB_TICKS + 3 * LATENCY;
    const tick_t length = 30 * TICKS_PER_US + communication;
    tick_t mean = 0;
    tick_t bound = 0;

    load_scenario("[job a]\nranks = 2\niterations = 3\nstart = 1ms\n"
                  "phases = compute 10us, all_reduce 2KB, compute 20us\n"
                  "[job b]\nranks = 2\nphases = all_reduce 4KB\n");
    assert_false(traffic_job_means(rig.traffic, &mean, &bound));
    run_evenly();
    assert_int_equal(job(0)->iteration_count, 3);
    for (unsigned i = 0; i < 3; i++) {
        assert_int_equal(job(0)->iterations[i].start, TICKS_PER_MS + i * length);
        assert_int_equal(job(0)->iterations[i].end, TICKS_PER_MS + (i + 1) * length);
        assert_int_equal(job(0)->iterations[i].communication, communication);
    }
    assert_true(traffic_job_means(rig.traffic, &mean, &bound));
    assert_int_equal(mean, communication + KB_TICKS);
    assert_int_equal(bound, 3 * KB_TICKS);
}

static void jitter_staggers_ranks_unless_there_is_a_barrier(void **state)
{
    tick_t last = 0;

    load_job("jitter = 10%\nphases = compute 1ms, all_reduce 1MB");
    assert_in_range(take().start, 900 * TICKS_PER_US, 930 * TICKS_PER_US);
    for (unsigned rank = 1; rank < HOSTS; rank++)
        last = take().start;
    assert_in_range(last, 1070 * TICKS_PER_US, 1100 * TICKS_PER_US);

    load_job("jitter = 10%\nbarrier = yes\nphases = compute 1ms, all_reduce 1MB");
    for (unsigned rank = 0; rank < HOSTS; rank++)
        assert_int_equal(take().start, last);
}

static struct traffic_wire_bytes with_overhead(const void *context, uint64_t payload_bytes,
                                               uint64_t message_bytes)
{
    return (struct traffic_wire_bytes){payload_bytes * 11 / 10, payload_bytes / 20};
}

static void the_bound_counts_uplinks_slow_hosts_headers_and_acks(void **state)
{
    /* Eight hosts send 24 x 1KB each over uplinks as fast as four. */
    load_job("phases = all_to_all 32KB");
    assert_int_equal(job(0)->bound, 48 * KB_TICKS);
    load_job("phases = all_gather 32KB");
    assert_int_equal(job(0)->bound, 31 * KB_TICKS);
    load_job("phases = all_gather 32KB\nplacement = spread");
    assert_int_equal(job(0)->bound, 62 * KB_TICKS);

    rig.spec.wire_bytes = with_overhead;
    load_job("phases = all_gather 32KB");
    assert_int_equal(job(0)->bound, 31 * 1150 * BYTE_TICKS);

    /* The end of a pipeline only receives, on its own link or on its leaf's. */
    rig.hosts[1].speed_bps /= 2;
    load_job("hosts = 0-1\nphases = pipeline 1KB");
    assert_int_equal(job(0)->bound, 2 * 1100 * BYTE_TICKS);
    rig.uplink_bps[1] = HOST_BPS / 4;
    load_job("hosts = 0, 8\nphases = pipeline 1KB");
    assert_int_equal(job(0)->bound, 4 * 1100 * BYTE_TICKS);
}

static void assert_ranks(uint32_t index, const char *expected)
{
    char text[200] = "";

    for (uint32_t rank = 0; rank < job(index)->rank_count; rank++)
        text_append(text, sizeof(text), "%s%u", rank ? " " : "", job(index)->rank_hosts[rank]);
    assert_string_equal(text, expected);
}

#define SENDS "phases = all_reduce 1MB\n"

static void jobs_keep_off_each_others_hosts_unless_asked(void **state)
{
    uint64_t used = 0;

    load_scenario("[job rest]\n" SENDS "[job packed]\nranks = 3\n" SENDS
                  "[job spread]\nranks = 5\nplacement = spread\n" SENDS
                  "[job random]\nranks = 9\nplacement = random\n" SENDS
                  "[job among]\nhosts = 7, 6, 5, 4\nranks = 2\n" SENDS
                  "[job exact]\nhosts = 6, 1\n" SENDS
                  "[job guest]\nranks = 2\nshare_hosts = yes\n" SENDS);
    assert_ranks(1, "0 2 3");
    assert_ranks(2, "4 8 16 24 9");
    assert_ranks(4, "7 5");
    assert_ranks(5, "6 1");
    assert_ranks(6, "0 1");
    for (uint32_t index = 0; index < 6; index++) {
        for (uint32_t rank = 0; rank < job(index)->rank_count; rank++)
            used += UINT64_C(1) << job(index)->rank_hosts[rank];
    }
    assert_int_equal(used, 0xffffffff);
}

static void packing_follows_leaves_and_not_node_ids(void **state)
{
    for (uint32_t host = 0; host < HOSTS; host++)
        rig.hosts[host].leaf = host % LEAVES;
    load_job("ranks = 3\n" SENDS);
    assert_ranks(0, "0 4 8");
}

static void append_random_job(char *text, size_t size, unsigned index, struct random *random)
{
    static const char *const phases[] = {"all_reduce", "all_gather", "reduce_scatter",
                                         "all_to_all", "pipeline",   "pipeline_back"};

    text_append(text, size, "[job j%u]\nplacement = random\niterations = 2\njitter = 50%%\n",
                index);
    text_append(text, size, "ranks = %u\n", 2 + (unsigned)random_below(random, 6));
    text_append(text, size, "qps = %u\n", 1 + (unsigned)random_below(random, 3));
    text_append(text, size, "chunks = %u\n", 1 + (unsigned)random_below(random, 3));
    text_append(text, size, "barrier = %u\nphases = ", (unsigned)random_below(random, 2));
    for (uint64_t left = 1 + random_below(random, 3); left; left--) {
        text_append(text, size, "compute %uus, ", (unsigned)random_below(random, 20));
        text_append(text, size, "%s ", phases[random_below(random, ARRAY_SIZE(phases))]);
        text_append(text, size, "%u, ", 1 + (unsigned)random_below(random, 100000));
    }
    text_append(text, size, "\n");
}

/* Each connection joins one pair of hosts, and a pair has no more connections than the job's QPs.
 */
static void check_connections(const struct network *network)
{
    uint32_t count = traffic_connection_count(rig.traffic);
    uint32_t *pair_of = calloc(count, sizeof(*pair_of));
    uint32_t connections[HOSTS * HOSTS] = {0};

    assert_non_null(pair_of);
    for (uint32_t i = 0; i < network->count; i++) {
        const struct transfer *transfer = &network->log[i].transfer;
        uint32_t pair = transfer->source * HOSTS + transfer->destination;

        assert_in_range(transfer->connection, 0, count - 1);
        if (!pair_of[transfer->connection]) {
            pair_of[transfer->connection] = pair;
            assert_in_range(++connections[pair], 1, 3);
        }
        assert_int_equal(pair_of[transfer->connection], pair);
    }
    free(pair_of);
}

static void random_jobs_finish_and_never_beat_their_bound(void **state)
{
    for (unsigned leaf = 0; leaf < LEAVES; leaf++)
        rig.uplink_bps[leaf] = 8 * HOST_BPS; /* the test's network limits only hosts */
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random random = {seed};
        struct network network = {0};
        char text[1000] = "";

        for (unsigned index = 0; index < 3; index++)
            append_random_job(text, sizeof(text), index, &random);
        for (unsigned host = 0; host < HOSTS; host++)
            network.latency[host] = random_below(&random, seed % 2 ? 5 * LATENCY : 1);
        rig.spec.seed = seed;
        load_scenario(text);
        run_network(&network);
        check_connections(&network);
        free(network.log);
        for (unsigned i = 0; i < 3 * 2; i++) {
            const struct traffic_iteration *iteration = &job(i / 2)->iterations[i % 2];

            if (iteration->communication < job(i / 2)->bound ||
                iteration->communication > iteration->end - iteration->start)
                fail_msg("seed %u:\n%s", (unsigned)seed, text);
        }
    }
}

static void bad_jobs_are_refused_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"ranks = 2", "s.ini:1: [job a]: needs `phases`"},
        {"phases = compute 1ms", "s.ini:2: [job a] phases: no phase sends anything"},
        {"phases = broadcast 1MB", "'broadcast 1MB' does not begin with a phase: compute, all_"},
        {"phases = all_reduce", "all_reduce needs a size"},
        {"phases = compute 5, pipeline 1", "needs a unit"},
        {"phases = all_reduce 0", "out of range"},
        {"phases = all_reduce -1MB", "is negative"},
        {"phases = all_reduce 1,5MB", "'5MB' does not begin with a phase"},
        {"phases = compute 1ms all_reduce 1MB", "is not a time"},
        {"phases = compute 1h, pipeline 1\niterations = 1000", "more than 30 days"},
        {SENDS "chunks = 4096\niterations = 1000", "the limit is"},
        {SENDS "ranks = 33", "s.ini:3: [job a] ranks: 33 ranks need a host each, and 32 are free"},
        {SENDS "hosts = 4", "2 ranks need a host each, and 1 is free"},
        {SENDS "hosts = 0-3\n[job b]\nhosts = 3-6\n" SENDS, "s.ini:5: [job b] hosts: 4 ranks"},
        {SENDS "[job b]\n" SENDS, "job 'a' has others"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[200] = "";

        text_append(text, sizeof(text), "[job a]\n%s\n", cases[i][0]);
        assert_error(try_scenario(text), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(collectives_take_what_arithmetic_gives),
        RIG_TEST(a_rank_passes_on_only_what_it_has_received),
        RIG_TEST(iterations_are_recorded),
        RIG_TEST(jitter_staggers_ranks_unless_there_is_a_barrier),
        RIG_TEST(the_bound_counts_uplinks_slow_hosts_headers_and_acks),
        RIG_TEST(jobs_keep_off_each_others_hosts_unless_asked),
        RIG_TEST(packing_follows_leaves_and_not_node_ids),
        RIG_TEST(random_jobs_finish_and_never_beat_their_bound),
        RIG_TEST(bad_jobs_are_refused_with_their_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
