/* The path plan. */
#include "tests/unit/unit.h"

#include <string.h>

#include "lib/forecast/colouring.h"
#include "lib/random.h"

#define MOST_LEAVES 16
#define MOST_PLANES 16
#define LINK 100000

static struct colouring_edge edges[MOST_LEAVES * MOST_PLANES];
static uint32_t links[MOST_LEAVES * MOST_PLANES];
static uint8_t planes[MOST_LEAVES * MOST_PLANES];

static struct colouring_problem fabric(size_t leaves, size_t plane_count)
{
    for (size_t i = 0; i < leaves * plane_count; i++)
        links[i] = LINK;
    return (struct colouring_problem){edges, 0, links, leaves, plane_count};
}

static void add(struct colouring_problem *problem, struct colouring_edge edge)
{
    edges[problem->edge_count++] = edge;
}

static uint64_t solve(const struct colouring_problem *problem)
{
    struct colouring_outcome outcome;

    assert_true(colouring_solve(problem, planes, &outcome));
    return outcome.overload;
}

/* Every uplink and every downlink is needed: a permutation of the leaves for each plane, mixed. */
static struct colouring_problem full_load(struct random *random)
{
    size_t leaves = 2 + random_below(random, MOST_LEAVES - 1);
    struct colouring_problem problem = fabric(leaves, 1 + random_below(random, MOST_PLANES));

    for (size_t plane = 0; plane < problem.plane_count; plane++) {
        struct colouring_edge *first = edges + problem.edge_count;

        for (uint32_t leaf = 0; leaf < leaves; leaf++) {
            struct colouring_edge *other = first + random_below(random, leaf + 1);

            add(&problem, (struct colouring_edge){.leaves = {leaf, leaf}, .mbps = {LINK}});
            first[leaf].leaves[1] = other->leaves[1];
            other->leaves[1] = leaf;
        }
    }
    for (size_t i = 1; i < problem.edge_count; i++) {
        struct colouring_edge *other = &edges[random_below(random, i + 1)], held = *other;

        *other = edges[i];
        edges[i] = held;
    }
    return problem;
}

static void streams_that_can_each_have_their_links_get_them_and_always_the_same(void **state)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct colouring_problem problem = full_load(&(struct random){seed});
        bool taken[2][MOST_LEAVES][MOST_PLANES] = {0};
        uint8_t first[sizeof(planes)];

        assert_int_equal(solve(&problem), 0);
        for (size_t n = 0; n < 2 * problem.edge_count; n++) {
            assert_in_range(planes[n / 2], 0, problem.plane_count - 1);

            bool *link = &taken[n % 2][edges[n / 2].leaves[n % 2]][planes[n / 2]];
            assert_false(*link);
            *link = true;
        }
        memcpy(first, planes, sizeof(first));
        solve(&problem);
        assert_memory_equal(first, planes, problem.edge_count);
    }
}

static void a_job_s_patterns_share_a_link_but_two_jobs_do_not(void **state)
{
    struct colouring_problem problem = fabric(2, 1);

    add(&problem, (struct colouring_edge){1, {0, 1}, {LINK, 0}});
    add(&problem, (struct colouring_edge){1, {0, 1}, {0, LINK}});
    assert_int_equal(solve(&problem), 0);
    edges[1].job = 2;
    assert_int_not_equal(solve(&problem), 0);
}

static void slow_and_missing_links_count(void **state)
{
    struct colouring_problem problem = fabric(3, 2);

    links[1 * 2 + 0] = LINK / 4;
    links[2 * 2 + 0] = links[2 * 2 + 1] = 0;
    add(&problem, (struct colouring_edge){1, {0, 1}, {LINK / 4}});
    add(&problem, (struct colouring_edge){1, {0, 1}, {LINK}});
    add(&problem, (struct colouring_edge){1, {0, 2}, {LINK}});
    assert_int_equal(solve(&problem), 0);
    assert_memory_equal(planes, ((uint8_t[]){0, 1, NO_PLANE}), 3);
}

static void what_cannot_fit_is_spread_evenly(void **state)
{
    struct colouring_problem problem = fabric(2, 4);
    unsigned counts[4] = {0};

    for (unsigned i = 0; i < 12; i++)
        add(&problem, (struct colouring_edge){1, {0, 1}, {LINK}});
    assert_int_not_equal(solve(&problem), 0);
    for (unsigned i = 0; i < 12; i++)
        counts[planes[i] % 4]++;
    assert_memory_equal(counts, ((unsigned[]){3, 3, 3, 3}), sizeof(counts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_that_can_each_have_their_links_get_them_and_always_the_same),
        cmocka_unit_test(a_job_s_patterns_share_a_link_but_two_jobs_do_not),
        cmocka_unit_test(slow_and_missing_links_count),
        cmocka_unit_test(what_cannot_fit_is_spread_evenly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
