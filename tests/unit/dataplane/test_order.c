/* Guarantee 2 in whole fabrics, with QPs moved as often as they can be, under seeded faults. */
#include "lib/text.h"
#include "tests/rig/fabric.h"
#include "tests/rig/seeds.h"

#define DEFAULT_SEEDS 60
#define STEPS 150

static uint64_t below(uint64_t bound)
{
    return random_below(&fabric.random, bound);
}

static const char *one_of(struct random *random, size_t count, const char *const *choices)
{
    return choices[random_below(random, count)];
}

#define ONE_OF(random, ...)                                                                        \
    one_of(random, ARRAY_SIZE(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__})

/* Traffic comes in rounds, so that entries age. Storms outlast the ageing. */
static void open_random_fabric(uint64_t seed)
{
    struct random random = {mix64(seed)};
    struct ini_name parts[2] = {{""}, {""}};

    APPEND(&parts[0], "%s\n",
           ONE_OF(&random, "shape = leaf-spine\nspines = 4",
                  "shape = leaf-spine\nleaves = 3\nspines = 3",
                  "shape = leaf-spine\ncables = 2\nhosts_per_leaf = 4",
                  "shape = fat-tree\nhosts_per_leaf = 1"));
    APPEND(&parts[0], "ipv6 = %s\n", ONE_OF(&random, "no", "yes"));
    APPEND(&parts[0], "[link leaf0 spine0]\nspeed = %s\n", ONE_OF(&random, "1G", "4G", "10G"));
    APPEND(&parts[0], "delay = %s\n", ONE_OF(&random, "1us", "30us"));
    APPEND(&parts[0], "[qps]\nageing = 1ms\ncapacity = %s\n",
           ONE_OF(&random, "3", "12", "1000", "1000"));
    APPEND(&parts[0], "%s\n",
           ONE_OF(&random, "", "[switch]\ncores = 0-2\n[port all]\nrx_queues = 2"));
    for (unsigned n = 0; n < 2; n++) {
        unsigned at = (unsigned)random_below(&random, 2000);

        APPEND(&parts[1], "[event s%u]\nstorm = host%u\n", n, (unsigned)random_below(&random, 8));
        APPEND(&parts[1], "at = %uus\nuntil = %uus\n", at,
               at + 1 + (unsigned)random_below(&random, 4000));
    }
    if (random_below(&random, 4))
        APPEND(&parts[1], "[io]\npolled = yes\ngap = %uus\ngap_interval = 40us\n",
               (unsigned)random_below(&random, 40));
    fabric_open(
        "[run]\nseed = %u\npatience = 1s\n[fabric]\nspeed = 10G\n%s%s"
        "[paths]\npolicy = restless\n[priority 3]\nalpha = 1/256\necn = no\n"
        "[nic]\npath_mtu = 1024\nack_timeout = 200ms\n"
        "[traffic short]\npattern = poisson\nbytes = 9KB\nload = 5%%\nduration = 5ms\n"
        "[traffic long]\npattern = permutation\nbytes = 500KB\nrepeats = 2\ninterval = 2ms\n"
        "[job rounds]\nranks = 8\niterations = 3\nphases = all_to_all 100KB, compute 1.3ms\n",
        (unsigned)seed, parts[0].text, parts[1].text);
    fabric.random = random;
    fabric.loss = 0.15 * random_unit(&fabric.random);
    fabric.lateness = 0.1 * random_unit(&fabric.random);
    fabric.doubling = 0.1 * random_unit(&fabric.random);
    fabric.latest = below(2) ? 30 * US : 900 * US;
}

static bool carries_qps(const struct sw *sw, const struct route_config *route,
                        const struct ip_address *gateway)
{
    const struct route *built = fib_route(sw->tables->fib, &route->prefix);
    uint32_t id = 0;

    for (unsigned i = 0; i < built->member_count; i++)
        if (!ip_compare(&built->members[i].hop->address, gateway))
            id = built->members[i].hop->id;
    for (const struct worker *each = sw->workers; each < sw->workers + sw->worker_count; each++) {
        if (each->overflow_until)
            return true;
        for (uint32_t n = 0; n < each->qps.touched; n++)
            if (each->qps.entries[n].key.rest && each->qps.entries[n].hop_id == id)
                return true;
    }
    return false;
}

/* A route as the fabric gave it, while it is short of one next hop. */
static struct {
    struct sw *sw;
    struct setting_text words;
} narrowed;

static void change_a_route(bool forces)
{
    struct sw *sw = fabric_any_switch();
    const struct route_config *route = &sw_config(sw)->routes[below(sw_config(sw)->route_count)];
    uint64_t gone = below(route->next_hop_count);
    struct setting_text words = {""};

    if (narrowed.sw) {
        fabric_set_one(narrowed.sw, narrowed.words.text);
        narrowed.sw = NULL;
        return;
    }
    if (route->next_hop_count < 2 || (!forces && carries_qps(sw, route, &route->next_hops[gone])))
        return;
    APPEND(&words, "routes %s=", prefix_text(&route->prefix).text);
    narrowed.words = words;
    narrowed.sw = sw;
    for (unsigned i = 0, kept = 0; i < route->next_hop_count; i++) {
        APPEND(&narrowed.words, "%s%s", i ? "," : "", ip_text(&route->next_hops[i]).text);
        if (i != gone)
            APPEND(&words, "%s%s", kept++ ? "," : "", ip_text(&route->next_hops[i]).text);
    }
    fabric_set_one(sw, words.text);
}

static void meddle(bool forces)
{
    struct sw *sw = fabric_any_switch();
    const char *port = sw_config(sw)->ports[below(sw->port_count)].name;
    struct setting_text words = {""};
    struct qp_view qp;

    switch (below(6)) {
    case 0:
        APPEND(&words, "port %s drain=%s", port, ONE_OF(&fabric.random, "yes", "no", "no"));
        break;
    case 1:
        APPEND(&words, "paths policy=%s",
               ONE_OF(&fabric.random, "restless", "restless", "proactive", "ecmp"));
        break;
    case 2:
        if (fabric_qps(sw, &qp, 1))
            APPEND(&words, "pins %s-%s=%s", ip_text(&qp.source).text, ip_text(&qp.destination).text,
                   below(3) ? port : "");
        break;
    default:
        change_a_route(forces);
    }
    if (words.text[0])
        fabric_set_one(sw, words.text);
}

static struct {
    uint64_t evictions, core_requests;
} planned;

static void count_requests(struct rte_mbuf *frame, const struct oam_msg *oam,
                           const struct flow_hdr *flow_hdr)
{
    planned.evictions += oam->kind == OAM_RESERVATION && !oam->echo && oam->preempts;
    planned.core_requests += oam->for_core;
}

static void moves_keep_order_and_leave_no_qp_stuck(void **state)
{
    uint64_t seeds = seed_count(DEFAULT_SEEDS);
    struct worker_counters sum = {0};
    uint64_t pauses = 0;

    while (next_seed(DEFAULT_SEEDS)) {
        /* Only a path that is withdrawn, or loses so many pings as to seem dead, may cost order. */
        bool forces = current_seed % 4 == 0;

        open_random_fabric(current_seed);
        fabric.kinds = forces ? UINT32_MAX : ~(1U << OAM_PING);
        fabric.mangling = forces ? 0.05 : 0;
        fabric.on_signal = count_requests;
        narrowed.sw = NULL;
        for (unsigned step = 0; step < STEPS && !lab_is_over(fabric.lab); step++) {
            meddle(forces);
            fabric_run(below(80 * US));
        }
        fabric_run_out();

        struct worker_counters counted = fabric_counters();
        assert_int_equal(fabric_drops(), 0);
        if (!forces) {
            assert_int_equal(counted.forced_moves, 0);
            assert_int_equal(fabric.results.totals.reordered, 0);
            assert_int_equal(fabric.results.totals.retransmitted, 0);
        }
        counters_add(&sum, &counted, sizeof(sum));
        pauses += fabric.results.totals.pauses;
    }
    if (seeds < DEFAULT_SEEDS)
        return;
    fabric_assert_all_burst_sizes();
    /* The faults were met. */
    assert_true(sum.moves > 100 * seeds && sum.moves_given_up && sum.forced_moves &&
                sum.untracked_frames && sum.qps_aged && pauses);
    assert_true(planned.evictions > seeds && planned.core_requests > seeds);
}

static int say_seed(void **state)
{
    tell_failed_seed();
    return fabric_close(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(moves_keep_order_and_leave_no_qp_stuck, say_seed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
