/* What a switch derives from forecasts alone: ranks' addresses, and first paths. */
#include "tests/unit/unit.h"

#include "lib/forecast/bursts.h"
#include "lib/forecast/first_paths.h"
#include "lib/forecast/ranks.h"
#include "lib/random.h"

#define MOST_LEAVES 24
#define MOST_UPLINKS 8

static struct ip_address host(unsigned leaf, unsigned number)
{
    return ip_from(4, (const uint8_t[]){10, 0, (uint8_t)leaf, (uint8_t)(2 + 4 * number)});
}

/* Fills in the first paths from one leaf's hosts, as that leaf guesses them. */
static void guess_at(unsigned leaf, const unsigned *peers, unsigned hosts, unsigned uplinks,
                     uint8_t *paths)
{
    static struct timeline timeline;
    struct timeline_transfer *each;
    struct known_host *known;
    struct error error;
    tick_t next = TICK_NEVER;

    timeline_init(&timeline);
    for (unsigned n = 0; n < hosts; n++) {
        const unsigned from = (n + 7 * leaf) % hosts; /* each hears them in another order */
        const struct forecast forecast = {.job = "job",
                                          .id = from,
                                          .source = host(from / uplinks, from % uplinks),
                                          .destination =
                                              host(peers[from] / uplinks, peers[from] % uplinks),
                                          .confidence = 100,
                                          .bytes = 1000000};

        assert_int_equal(timeline_apply(&timeline, &forecast, 1, 100000000000, &error), 0);
    }
    TAILQ_FOREACH (known, &timeline.hosts, link)
        known->local = known->address.bytes[2] == leaf;
    assert_true(bursts_find(timeline.jobs[0], 1, &next));
    TAILQ_FOREACH (each, &timeline.jobs[0]->open, in_job) {
        if (each->pair->ends[0]->local && !each->pair->first_path)
            first_paths_guess(&timeline, each, uplinks);
        if (each->pair->ends[0]->local)
            paths[each->id] = each->pair->first_path;
    }
    timeline_release(&timeline);
}

static void leaves_guess_paths_for_a_permutation_that_share_no_link(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct random random = {seed};
        const unsigned leaves = 2 + 2 * (unsigned)random_below(&random, MOST_LEAVES / 2),
                       uplinks = 2 + (unsigned)random_below(&random, MOST_UPLINKS - 1),
                       hosts = leaves * uplinks;
        unsigned peers[MOST_LEAVES * MOST_UPLINKS] = {0};
        uint8_t paths[MOST_LEAVES * MOST_UPLINKS] = {0};
        bool taken[2][MOST_LEAVES][1 + MOST_UPLINKS] = {0};

        for (unsigned n = 1; n < hosts; n++) { /* one cycle, so that none sends to itself */
            const unsigned other = (unsigned)random_below(&random, n);

            peers[n] = peers[other];
            peers[other] = n;
        }
        for (unsigned leaf = 0; leaf < leaves; leaf++)
            guess_at(leaf, peers, hosts, uplinks, paths);
        for (unsigned n = 0; n < hosts; n++) {
            const unsigned ends[2] = {n / uplinks, peers[n] / uplinks};

            for (unsigned end = 0; end < 2 && ends[0] != ends[1]; end++) {
                assert_in_range(paths[n], 1, uplinks);
                assert_false(taken[end][ends[end]][paths[n]]);
                taken[end][ends[end]][paths[n]] = true;
            }
        }
    }
}

static void a_rank_that_keeps_announcing_itself_outlasts_any_number_of_others(void **state)
{
    const struct ip_address own = host(1, 1), other = host(2, 2);
    struct ranks ranks = {0};
    struct error error;

    assert_null(ranks_find(&ranks, 1));
    for (uint64_t n = 0; n < 1000000; n++)
        assert_int_equal(
            ranks_set(&ranks, n % 1000 ? n + 1 : 1, n % 1000 ? &other : &own, 2 * n, &error), 0);
    assert_int_equal(ip_compare(ranks_find(&ranks, 1), &own), 0);
    assert_null(ranks_find(&ranks, 2));
    ranks_release(&ranks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_guess_paths_for_a_permutation_that_share_no_link),
        cmocka_unit_test(a_rank_that_keeps_announcing_itself_outlasts_any_number_of_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
