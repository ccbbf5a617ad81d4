/* Generated traffic: single flows, incasts, permutations and Poisson arrivals. */
#include <math.h>

#include "lib/random.h"
#include "tests/unit/tools/traffic_rig.h"

#define BIT(host) (UINT64_C(1) << (host))

static void only_traffic_and_job_sections_are_ours(void **state)
{
    assert_true(traffic_owns_section("traffic"));
    assert_true(traffic_owns_section("Job big"));
    assert_false(traffic_owns_section("jobs"));
    assert_false(traffic_owns_section("port traffic"));
    assert_error(try_scenario("[fabric]\nleaves = 4\n"), "there is no traffic");
}

static void a_flow_shares_its_bytes_among_qps(void **state)
{
    load_scenario("[traffic one]\npattern = Flow\nsender = 3\nreceiver = 9\nbytes = 11\nqps = 3\n"
                  "priority = 4\nstart = 5us\n");
    for (unsigned i = 0; i < 3; i++) {
        struct transfer flow = take();

        assert_int_equal(flow.source, 3);
        assert_int_equal(flow.destination, 9);
        assert_int_equal(flow.priority, 4);
        assert_int_equal(flow.bytes, i < 2 ? 4 : 3);
        assert_int_equal(flow.start, 5 * TICKS_PER_US);
        assert_false(traffic_finished(rig.traffic));
        finish(&flow, TICKS_PER_MS);
        assert_near(traffic_progress(rig.traffic), fmin(1, 4.0 * (i + 1) / 11), 1e-9);
    }
    assert_true(traffic_finished(rig.traffic));
}

static void an_incast_is_everyone_to_the_last_host_at_each_interval(void **state)
{
    load_scenario("[traffic]\npattern = incast\nrepeats = 3\ninterval = 1ms\n");
    for (unsigned i = 0; i < 3 * (HOSTS - 1); i++) {
        struct transfer flow = take();

        assert_int_equal(flow.source, i % (HOSTS - 1));
        assert_int_equal(flow.destination, HOSTS - 1);
        assert_int_equal(flow.start, i / (HOSTS - 1) * TICKS_PER_MS);
    }
    assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);
}

static void with_no_interval_a_round_waits_for_the_one_before(void **state)
{
    load_scenario("[traffic]\npattern = incast\nsenders = 0-1\nrepeats = 2\n");

    struct transfer first = take();
    struct transfer second = take();
    finish(&second, 100);
    assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);
    finish(&first, 250);
    assert_int_equal(take().start, 250);
}

static void an_incast_draws_its_hosts_for_each_round(void **state)
{
    uint64_t all_senders = 0;
    uint64_t all_receivers = 0;

    load_scenario("[traffic]\npattern = incast\nsenders = 0-5\nreceiver = 4-7\nfan_in = 5\n"
                  "repeats = 100\ninterval = 1us\n");
    for (unsigned round = 0; round < 100; round++) {
        uint64_t senders = 0;
        uint64_t receivers = 0;

        for (unsigned i = 0; i < 5; i++) {
            struct transfer flow = take();

            senders |= BIT(flow.source);
            receivers |= BIT(flow.destination);
        }
        assert_int_equal(__builtin_popcountll(senders), 5);
        assert_int_equal(__builtin_popcountll(receivers), 1);
        all_senders |= senders;
        all_receivers |= receivers;
    }
    assert_int_equal(all_senders, 0x3f);
    assert_int_equal(all_receivers, 0xf0);
}

static void a_permutation_uses_each_host_once(void **state)
{
    static const struct {
        const char *keys;
        uint64_t senders;
        uint64_t receivers;
    } cases[] = {
        {"", 0xffffffff, 0xffffffff},
        {"receivers = 0 1", 3, 3},
        {"senders = 0-3\nreceivers = 2-5", 0xf, 0x3c},
        {"across_leaves = yes", 0xffffffff, 0xffffffff},
        {"across_leaves = yes\nsenders = 0-11, 16-19", 0xf0fff, 0xf0fff}, /* only just possible */
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[200] = "";

        text_append(text, sizeof(text),
                    "[traffic]\npattern = permutation\nrepeats = 200\ninterval = 1us\n%s\n",
                    cases[i].keys);
        load_scenario(text);
        for (unsigned round = 0; round < 200; round++) {
            uint64_t senders = 0;
            uint64_t receivers = 0;

            while (traffic_next_time(rig.traffic) == round * TICKS_PER_US) {
                struct transfer flow = take();

                senders += BIT(flow.source);
                receivers += BIT(flow.destination);
                if (strstr(text, "across"))
                    assert_int_not_equal(flow.source / 8, flow.destination / 8);
            }
            assert_int_equal(senders, cases[i].senders);
            assert_int_equal(receivers, cases[i].receivers);
        }
    }
}

static void poisson_arrivals_offer_the_load_with_exponential_gaps(void **state)
{
    double sent[HOSTS] = {0};
    double received[HOSTS] = {0};
    double total = 0;
    double squared_gaps = 0;
    tick_t last = TICKS_PER_MS;

    rig.hosts[0].speed_bps = HOST_BPS / 4;
    write_file("c", "1000 0\n3000 90\n21000 100\n"); /* the mean is 3000 */
    load_scenario("[traffic]\npattern = poisson\nsizes = c\nload = 40%\nduration = 10ms\n"
                  "start = 1ms\n");

    double count = (double)traffic_transfer_count(rig.traffic);
    for (uint64_t i = 0; i < traffic_transfer_count(rig.traffic); i++) {
        struct transfer flow = take();

        assert_in_range(flow.start, last, 11 * TICKS_PER_MS - 1);
        squared_gaps += pow((double)(flow.start - last), 2);
        last = flow.start;
        sent[flow.source] += (double)flow.bytes;
        received[flow.destination] += (double)flow.bytes;
        total += (double)flow.bytes;
    }
    assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);
    assert_near(total / count, 3000, 0.01);
    assert_near(total, 31.25 * 50e6, 0.01);
    assert_near(squared_gaps / count, 2 * pow(10 * TICKS_PER_MS / count, 2), 0.02);
    for (unsigned host = 0; host < HOSTS; host++) {
        assert_near(sent[host], host ? 50e6 : 12.5e6, 0.08);
        assert_near(received[host], total / HOSTS, 0.08);
    }
}

static void poisson_arrivals_keep_to_their_hosts(void **state)
{
    uint64_t senders = 0;
    uint64_t receivers = 0;

    load_scenario("[traffic]\npattern = poisson\nbytes = 10KB\nsenders = 0, 8\n"
                  "receivers = 1, 9, 16\nacross_leaves = yes\n");
    while (traffic_next_time(rig.traffic) != TICK_NEVER) {
        struct transfer flow = take();

        assert_int_equal(flow.bytes, 10000);
        assert_int_not_equal(flow.source / 8, flow.destination / 8);
        senders |= BIT(flow.source);
        receivers |= BIT(flow.destination);
    }
    assert_int_equal(senders, BIT(0) | BIT(8));
    assert_int_equal(receivers, BIT(1) | BIT(9) | BIT(16));
}

/* A digest of the transfers of the last section. */
static uint64_t digest(const char *before, const char *section, uint64_t seed)
{
    struct network network = {0};
    char text[300] = "";
    uint64_t hash = 0;

    text_append(text, sizeof(text), "%s%s", before, section);
    rig.spec.seed = seed;
    load_scenario(text);
    run_network(&network);
    for (uint32_t i = 0; i < network.count; i++) {
        const struct transfer *flow = &network.log[i].transfer;
        uint64_t fields[] = {flow->start, flow->bytes, flow->source, flow->destination};

        if (flow->group + 1 != traffic_group_count(rig.traffic))
            continue;
        for (size_t field = 0; field < ARRAY_SIZE(fields); field++)
            hash = mix64(hash + fields[field] + 1);
    }
    free(network.log);
    return hash;
}

static void draws_follow_the_seed_and_not_other_sections(void **state)
{
    static const char other[] = "[traffic x]\npattern = permutation\nstart = 1s\n";
    static const char *const sections[] = {
        "[traffic a]\npattern = poisson\nbytes = 1MB\n",
        "[traffic a]\npattern = permutation\n",
        "[traffic a]\npattern = incast\nfan_in = 8\n",
        "[job a]\nranks = 4\nplacement = random\nphases = all_reduce 1KB\n",
        "[job a]\nranks = 4\njitter = 10%\nphases = compute 1ms, all_reduce 1KB\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        assert_int_equal(digest("", sections[i], 7), digest(other, sections[i], 7));
        assert_int_not_equal(digest("", sections[i], 7), digest("", sections[i], 8));
    }
}

static void bad_sections_are_refused_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"bytes = 1", "s.ini:1: [traffic a]: needs a `pattern`: file, flow, incast"},
        {"pattern = burst", "s.ini:2: [traffic a] pattern: 'burst' is not one of file"},
        {"pattern = file", "needs `file`"},
        {"pattern = incast\nsender = 1", "s.ini:3: unknown key 'sender'"},
        {"pattern = flow\nsender = 1", "s.ini:1: [traffic a]: needs `receiver`"},
        {"pattern = flow\nsender = 1\nreceiver = 1",
         "s.ini:4: [traffic a] receiver: the host would"},
        {"pattern = flow\nsender = 1-2\nreceiver = 4", "one host at each end"},
        {"pattern = incast\nsenders = 30-32", "s.ini:3: [traffic a] senders: node 32 is a switch"},
        {"pattern = incast\nsenders = 99", "there is no node 99"},
        {"pattern = incast\nsenders = 0-3, 2", "host 2 is listed twice"},
        {"pattern = incast\nsenders = 3-1", "runs backwards"},
        {"pattern = incast\nsenders = h1", "'h1' is not a node id"},
        {"pattern = incast\nsenders = ,", "lists no host"},
        {"pattern = incast\nsenders = 31", "no host but the receiver"},
        {"pattern = incast\nfan_in = 32", "only 31 senders"},
        {"pattern = incast\nreceiver = all\nfan_in = 32", "only 31 senders"},
        {"pattern = incast\nbytes = 2\nqps = 3", "more QPs than bytes"},
        {"pattern = incast\nrepeats = 1000000000", "the limit is 1000000000"},
        {"pattern = incast\nrepeats = 100\ninterval = 24h", "more than 30 days"},
        {"pattern = permutation\nsenders = 1", "would send to itself"},
        {"pattern = permutation\nsenders = 1\nreceivers = 2-3", "as many as its 1 senders, not 2"},
        {"pattern = permutation\nsenders = 0-14\nacross_leaves = yes", "more than half"},
        {"pattern = poisson", "either `sizes` or `bytes`"},
        {"pattern = poisson\nbytes = 1\nsizes = c", "not both"},
        {"pattern = poisson\nsizes = gone", "s.ini:3: [traffic a] sizes: /tmp/"},
        {"pattern = poisson\nbytes = 1\nload = 50", "write 50%"},
        {"pattern = poisson\nbytes = 1\nload = 0", "out of range"},
        {"pattern = poisson\nbytes = 1\nduration = 1s", "the limit is"},
        {"pattern = poisson\nbytes = 1\nreceivers = 5", "sender 5 has no receiver but itself"},
        {"pattern = poisson\nbytes = 1\nreceivers = 8-9\nacross_leaves = on", "on another leaf"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[200] = "";

        text_append(text, sizeof(text), "[traffic a]\n%s\n", cases[i][0]);
        assert_error(try_scenario(text), cases[i][1]);
    }
    assert_error(try_scenario("[traffic a,b]\npattern = incast\n"), "may hold only");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_traffic_and_job_sections_are_ours),
        RIG_TEST(a_flow_shares_its_bytes_among_qps),
        RIG_TEST(an_incast_is_everyone_to_the_last_host_at_each_interval),
        RIG_TEST(with_no_interval_a_round_waits_for_the_one_before),
        RIG_TEST(an_incast_draws_its_hosts_for_each_round),
        RIG_TEST(a_permutation_uses_each_host_once),
        RIG_TEST(poisson_arrivals_offer_the_load_with_exponential_gaps),
        RIG_TEST(poisson_arrivals_keep_to_their_hosts),
        RIG_TEST(draws_follow_the_seed_and_not_other_sections),
        RIG_TEST(bad_sections_are_refused_with_their_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
