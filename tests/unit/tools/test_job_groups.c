/* Jobs with parallel groups, on servers of several GPUs: who sends what, and when. */
#include "tests/rig/seeds.h"
#include "tests/unit/tools/traffic_rig.h"

#define US TICKS_PER_US
#define MB_TICKS (UINT64_C(1000000) * BYTE_TICKS)
#define GPUS 4

static struct network network;

/* Host N is GPU N % 4 of server N / 4, and each leaf has one GPU of every server. */
static void use_rails(void)
{
    for (uint32_t host = 0; host < HOSTS; host++)
        rig.hosts[host] =
            (struct traffic_host){host, host % GPUS, HOST_BPS, 1 + host / GPUS, HOST_BPS};
}

static PRINTF_LIKE(1, 2) const struct traffic_group *run_job(const char *format, ...)
{
    char keys[900], text[1000] = "";

    FORMAT_INTO(keys, format);
    text_append(text, sizeof(text), "[job a]\n%s\n", keys);
    load_scenario(text);
    free(network.log);
    network = (struct network){0};
    run_network(&network);
    return traffic_group(rig.traffic, 0);
}

static tick_t length_of(const struct traffic_group *job)
{
    return job->iterations[0].end - job->iterations[0].start;
}

static uint64_t bytes_between(uint32_t source, uint32_t destination)
{
    uint64_t bytes = 0;

    for (const struct carried *each = network.log; each < network.log + network.count; each++)
        if (each->transfer.source == source && each->transfer.destination == destination)
            bytes += each->transfer.bytes;
    return bytes;
}

static void ranks_count_by_tensor_then_data_then_pipeline(void **state)
{
    static const struct {
        const char *group;
        uint32_t ranks, next_of_3;
    } cases[] = {{"tensor", 2, 2},      {"expert", 2, 1},    {"data", 8, 5},
                 {"expert-data", 4, 7}, {"pipeline", 2, 19}, {"ALL", 32, 4}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const uint64_t ranks = cases[i].ranks, each = 32000 / ranks * (ranks - 1);
        const struct traffic_group *job = run_job(
            "tensor = 2\npipeline = 2\nexpert = 2\nphases = all_gather 32 KB %s", cases[i].group);

        assert_int_equal(job->parallel_count, 1);
        assert_int_equal(job->parallel->ranks, ranks);
        assert_int_equal(job->parallel->bytes, HOSTS * each);
        assert_int_equal(bytes_between(3, cases[i].next_of_3), each);
    }
}

static void each_channel_keeps_to_its_rail(void **state)
{
    use_rails();
    for (unsigned is_tree = 0; is_tree < 2; is_tree++) {
        const struct traffic_group *job =
            run_job("placement = random\nranks = 20\nphases = %s 800KB",
                    is_tree ? "tree_all_reduce" : "all_reduce");

        for (const struct carried *each = network.log; each < network.log + network.count; each++)
            assert_true(each->transfer.source / GPUS == each->transfer.destination / GPUS ||
                        each->transfer.source % GPUS == each->transfer.destination % GPUS);
        assert_int_equal(job->parallel->bytes, 2 * 19 * 800000);
        /* A ring crosses between servers on 5 of its 20 hops, and a tree on 4 of its 19 edges. */
        assert_int_equal(job->parallel->fabric_bytes,
                         is_tree ? 2 * 4 * 800000 : 2 * 19 * 800000 / 4);
    }
    run_job("ranks = 8\nphases = all_reduce 800KB");
    for (uint32_t gpu = 0; gpu < GPUS; gpu++)
        assert_int_equal(bytes_between(gpu, GPUS + gpu), 2 * 7 * 800000 / 8 / GPUS);
}

/* Follows which ranks' data each piece holds. With one chunk, each tree's root must hear from all.
 */
static void a_tree_brings_every_rank_s_data_to_every_rank(void **state)
{
    for (uint32_t ranks = 2; ranks <= HOSTS; ranks++) {
        const struct traffic_group *job =
            run_job("ranks = %u\nchunks = 1\nphases = tree_all_reduce 2KB", ranks);
        uint64_t *held = calloc(network.count, sizeof(*held));
        uint32_t senders_of_more = 0;

        for (uint32_t i = 0; i < network.count; i++) {
            const struct transfer *transfer = &network.log[i].transfer;

            held[i] = UINT64_C(1) << transfer->source;
            for (uint32_t before = 0; before < i; before++)
                if (network.log[before].transfer.destination == transfer->source &&
                    network.log[before].delivered <= transfer->start)
                    held[i] |= held[before];
        }
        for (uint32_t rank = 0; rank < ranks; rank++) {
            uint64_t known = UINT64_C(1) << rank, sent = 0;

            for (uint32_t i = 0; i < network.count; i++) {
                known |= network.log[i].transfer.destination == rank ? held[i] : 0;
                sent += network.log[i].transfer.source == rank;
            }
            assert_int_equal(known, (UINT64_C(1) << ranks) - 1);
            senders_of_more += sent > 4;
        }
        /* A leaf of one tree is an inner node of the other. */
        assert_int_equal(senders_of_more, 0);
        assert_int_equal(job->parallel->bytes, 2 * (ranks - 1) * 2000);
        free(held);
    }
}

static void an_overlapping_collective_hides_behind_computing(void **state)
{
    static const struct {
        const char *phases;
        tick_t length;
    } cases[] = {
        {"all_reduce 1MB, compute 100us", MB_TICKS + 100 * US},
        {"all_reduce 1MB overlap, compute 100us", 100 * US},
        {"all_reduce 1MB data overlap, wait, compute 100us", MB_TICKS + 100 * US},
        {"3 x (compute 10us, all_reduce 1MB overlap)", 10 * US + 3 * MB_TICKS},
        {"all_reduce 1MB overlap, compute 10us, all_reduce 1MB, compute 1us", 2 * MB_TICKS + US},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(
            length_of(run_job("ranks = 2\niterations = 2\nphases = %s", cases[i].phases)),
            cases[i].length);
}

static void a_pipeline_fills_and_drains(void **state)
{
    const tick_t send = 1000 * BYTE_TICKS;
    const struct traffic_group *job =
        run_job("ranks = 8\npipeline = 4\nphases = 6 x (receive, compute 10us, send 1KB), "
                "6*(receive_back, compute 20us, send_back 1KB)");

    assert_int_equal(length_of(job), (6 + 3) * 30 * US + 2 * 3 * send);
    assert_int_equal(bytes_between(1, 3), 6000);
    assert_int_equal(bytes_between(7, 5), 6000);
    assert_int_equal(job->parallel[0].bytes + job->parallel[1].bytes, 2 * 6 * 6000);
}

static void a_slow_rank_holds_up_only_its_own_groups(void **state)
{
    const struct traffic_group *job =
        run_job("ranks = 4\ntensor = 2\nslow_rank = 3\nslowdown = 1.5\nscale = 1/10\n"
                "phases = compute 1ms, all_gather 20KB tensor");

    assert_int_equal(network.log[0].transfer.start, 100 * US);
    assert_int_equal(network.log[3].transfer.source, 3);
    assert_int_equal(length_of(job), 150 * US + 1000 * BYTE_TICKS);
}

static void a_skewed_all_to_all_follows_zipf_s_law(void **state)
{
    uint64_t shares[4];

    run_job("ranks = 4\nskew = 1\nphases = all_to_all 25KB");
    for (uint32_t rank = 0; rank < 4; rank++) {
        shares[rank] = bytes_between((rank + 1) % 4, rank);
        assert_int_equal(bytes_between((rank + 2) % 4, rank), shares[rank]);
    }
    qsort(shares, 4, sizeof(shares[0]), compare_words);
    for (uint32_t place = 0; place < 4; place++)
        assert_in_range(shares[3 - place], 12000 / (place + 1), 12000 / (place + 1) + 1);
}

static void check_connections(void)
{
    uint32_t count = traffic_connection_count(rig.traffic);
    uint32_t *pair_of = calloc(count, sizeof(*pair_of));

    for (const struct carried *each = network.log; each < network.log + network.count; each++) {
        const struct transfer *transfer = &each->transfer;
        uint32_t pair = transfer->source * HOSTS + transfer->destination;

        if (hosts_share_server(rig.hosts, transfer->source, transfer->destination))
            continue;
        assert_in_range(transfer->connection, 0, count - 1);
        assert_true(!pair_of[transfer->connection] || pair_of[transfer->connection] == pair);
        pair_of[transfer->connection] = pair;
    }
    free(pair_of);
}

static void random_jobs_finish_and_never_beat_their_bound(void **state)
{
    use_rails();
    for (unsigned leaf = 0; leaf < LEAVES; leaf++)
        rig.uplink_bps[leaf] = 8 * HOST_BPS;
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct random random = {seed};
        char keys[900] = "";

        rig.spec.seed = seed;
        append_choices(keys, sizeof(keys), &random,
                       "{ranks = 32|ranks = 24|hosts = 1-3, 6-7, 9, 12-21}\ntensor = {1|2}\n"
                       "pipeline = {1|2}\nexpert = {1|2}\nqps = {1|2}\nchannels = {auto|auto|3}\n"
                       "chunks = {auto|3}\nskew = {0|1}\njitter = {0|50%}\nbarrier = {no|yes}\n"
                       "placement = {packed|spread|random}\niterations = 2\n"
                       "phases = receive, all_gather 9KB data, send 3KB");
        for (unsigned n = 0; n < 4; n++)
            append_choices(keys, sizeof(keys), &random,
                           ", {compute 3us|wait}, {all_reduce|tree_all_reduce|all_to_all|pipeline|"
                           "pipeline_back} {5|100KB} {all|tensor|pipeline|data|expert|expert_data}"
                           " {overlap|}");

        const struct traffic_group *job = run_job("%s", keys);
        check_connections();
        /* The test's network does not limit receivers, on which a skew's bound rests. */
        if (job->iteration_count != 2 ||
            (strstr(keys, "skew = 0") && job->communication + 1 < job->bound))
            fail_msg("seed %u:\n%s", (unsigned)seed, keys);
    }
}

static void bad_groups_are_refused_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"phases = all_reduce 1MB\ntensor = 3", "32 ranks are no multiple of tensor x pipeline"},
        {"phases = all_reduce 1MB tensor", "s.ini:2: [job a] phases: no phase sends anything"},
        {"phases = all_reduce 1MB dat", "a group may follow it"},
        {"phases = all_reduce 1MB\nslow_rank = 32",
         "s.ini:3: [job a] slow_rank: the ranks are 0 to 31"},
        {"phases = all_reduce 1MB\nworkload = w", "not both"},
        {"phases = receive 1MB", "receive takes no size"},
        {"pipeline = 2\nphases = send 1MB", "s.ini:3: [job a] phases: a send has no receive"},
        {"pipeline = 2\nphases = receive, all_reduce 1MB, send 1MB",
         "for ever in phase 1, receive"},
        {"pipeline = 2\nphases = receive_back, receive, send 1, send_back 1", "wait for ever"},
        {"pipeline = 2\nphases = receive, all_reduce 1 overlap, wait, send 1", "wait for ever"},
        {"phases = 2 x (all_reduce 1", "never closed"},
        {"phases = all_reduce 1)", "closes no bracket"},
        {"phases = (all_reduce 1)", "a count belongs before brackets"},
        {"phases = 2 x (2 x (all_reduce 1))", "within brackets"},
        {"phases = 1000000 x (all_reduce 1, wait)", "more than 1000000 phases"},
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
        RIG_TEST(ranks_count_by_tensor_then_data_then_pipeline),
        RIG_TEST(each_channel_keeps_to_its_rail),
        RIG_TEST(a_tree_brings_every_rank_s_data_to_every_rank),
        RIG_TEST(an_overlapping_collective_hides_behind_computing),
        RIG_TEST(a_pipeline_fills_and_drains),
        RIG_TEST(a_slow_rank_holds_up_only_its_own_groups),
        RIG_TEST(a_skewed_all_to_all_follows_zipf_s_law),
        RIG_TEST(random_jobs_finish_and_never_beat_their_bound),
        RIG_TEST(bad_groups_are_refused_with_their_line),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    free(network.log);
    return failures;
}
