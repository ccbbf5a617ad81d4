/* Changes to a configuration, and writing it back. */
#include "tests/unit/lib/test_config.h"

#include "lib/random.h"
#include "lib/text.h"

static const char leaf[] = "[switch]\ncores = 0,1\n"
                           "[port a]\naddress = 10.0.1.1/24\n[port host]\nworker = 1\n"
                           "[priority 3]\necn_min = 1MB\necn_max = 2MB\n"
                           "[port a priority 3]\necn_max = 8MB\n"
                           "[routes]\n10.0.2.0/24 = 10.0.1.2\n";

static void assert_ramp(const struct config *config, unsigned port, uint64_t min, uint64_t max)
{
    assert_int_equal(config->ports[port].priorities[3].ecn.min_bytes, min);
    assert_int_equal(config->ports[port].priorities[3].ecn.max_bytes, max);
}

static void test_thresholds_move_together_and_overrides_stay(void **state)
{
    const char *words[] = {"priority", "3", "ecn_min=3MB", "ecn_max=4MB"};
    struct config *base = parsed(leaf);
    struct config *config = NULL;
    struct error error;

    assert_int_equal(config_change(base, words, 3, true, &config, &error), -EINVAL);
    assert_string_equal(error.text, "[priority 3] ecn_min: ecn_min (3MB) is above ecn_max (2MB)");
    assert_null(config);
    assert_int_equal(config_change(base, words, 4, true, &config, &error), 0);
    assert_ramp(base, 1, 1000000, 2000000);
    assert_ptr_equal(config->routes, base->routes);
    config_free(base);

    assert_ramp(config, 0, 3000000, 8000000);
    assert_ramp(config, 1, 3000000, 4000000);
    change(&config, "priority 3 ecn_max=2MB ecn_min=1MB");
    assert_ramp(config, 1, 1000000, 2000000);
    change(&config, "port A priority 3 ecn_max=");
    assert_ramp(config, 0, 1000000, 2000000);
    change(&config, "priority 3 ecn_min= ecn_max=");
    assert_ramp(config, 0, 100000, 400000);
    config_free(config);
}

static void test_routes_and_code_points_come_and_go(void **state)
{
    struct config *config = parsed(leaf);

    change(&config, "routes fd00:0::/32=fd01::1, fd01::2 10.0.2.0/24=");
    assert_int_equal(config->route_count, 1);
    assert_int_equal(config->routes[0].next_hop_count, 2);
    change(&config, "routes FD00::/32=");
    assert_int_equal(config->route_count, 0);

    change(&config, "priority 5 dscp=9");
    change(&config, "priority 2 dscp=9");
    assert_int_equal(config->dscp_priority[9], 2);
    change(&config, "priority 2 dscp=");
    assert_int_equal(config->dscp_priority[9], 5);

    change(&config, "vlan 5 address=10.5.0.1/24");
    assert_int_equal(config->vlan_count, 1);
    change(&config, "vlan 5 address=");
    assert_int_equal(config->vlan_count, 0);
    config_free(config);
}

static void test_refusals_name_no_file_and_change_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"priority 3 ecn_max=", "[priority 3] ecn_min: ecn_min (1MB) is above ecn_max (400KB)"},
        {"priority 3 xon=1KB ecn_mn=", "unknown key 'ecn_mn' in [priority 3]; did you mean"},
        {"port a address=10.0.2.1/24", "[port a] address: 10.0.2.0/24 is both a route and"},
        {"port a address=10.0.1.2/24", "[port a] address: the next hop 10.0.1.2 of"},
        {"switch cores=", "[port host] worker: port host has worker = 1, but"},
        {"watchdog action=reset", "[watchdog] action: 'reset' is not a choice"},
        {"watchdog detection=1ms", "[watchdog] detection: '1ms' is out of range"},
        {"port hots priority 3 xon=0", "there is no [port hots]; did you mean 'host'?"},
    };
    struct config *base = parsed(leaf);
    char *before = dumped(base, true);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct config *config = NULL;
        struct error error;

        assert_int_equal(config_change(base, cases[i], 1, false, &config, &error), -EINVAL);
        assert_starts(error.text, cases[i][1]);
    }

    char *after = dumped(base, true);
    assert_string_equal(before, after);
    free(before);
    free(after);
    config_free(base);
}

static void test_only_a_real_change_needs_a_restart(void **state)
{
    static const char *const fixed[] = {
        "port a speed=1G ring=64", "port a worker=1", "switch cores=1,0",       "switch eal=-v",
        "buffer size=1MiB",        "qps capacity=5",  "policy flowlet slots=1",
    };
    struct config *base = parsed(leaf);
    struct config *config = NULL;
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++) {
        assert_int_equal(config_change(base, &fixed[i], 1, true, &config, &error), -EINVAL);
        assert_holds(error.text, "needs a restart");
        assert_int_equal(config_change(base, &fixed[i], 1, false, &config, &error), 0);
        config_free(config);
    }
    change(&base, "port host mtu=04200 worker=auto");
    change(&base, "switch cores=0-1 socket=/run/rocesw/rocesw.sock");
    change(&base, "paths policy=flowlet");
    change(&base, "policy flowlet gap=1ms");
    config_free(base);
}

static void note_live_key(void *context, const char *section, const struct setting *setting)
{
    fprintf(context, "<%s %s>", section, setting->key);
}

static void test_completion_offers_the_live_keys(void **state)
{
    struct config *config = parsed(leaf);
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    config_visit_live_keys(config, note_live_key, out);
    fclose(out);
    assert_holds(text, "<port host priority 7 ecn_min>");
    assert_holds(text, "<policy flowlet gap>");
    assert_null(strstr(text, "ring>"));
    assert_null(strstr(text, "port a priority 3 dscp"));
    free(text);
    config_free(config);
}

static void assert_same_text(const char *a, const char *b)
{
    assert_true(a && b ? strcmp(a, b) == 0 : a == b);
}

/* Bytes from the field `first` up to the field `end`. Padding is zero: all comes from calloc. */
#define ASSERT_SAME_FIELDS(a, b, first, end)                                                       \
    assert_memory_equal(&(a)->first, &(b)->first,                                                  \
                        (const char *)&(a)->end - (const char *)&(a)->first)

/* Compares the structs themselves, so that what config_visit leaves out is noticed. */
static void assert_same(const struct config *a, const struct config *b)
{
    assert_same_text(a->name, b->name);
    assert_same_text(a->socket, b->socket);
    assert_same_text(a->eal, b->eal);
    ASSERT_SAME_FIELDS(a, b, worker_count, eal);
    ASSERT_SAME_FIELDS(a, b, stall, policies);
    ASSERT_SAME_FIELDS(a, b, dscp_priority, ports);
    assert_ptr_equal(a->policies[POLICY_PATH].schema, b->policies[POLICY_PATH].schema);
    assert_memory_equal(a->policies[POLICY_PATH].settings, b->policies[POLICY_PATH].settings,
                        a->policies[POLICY_PATH].schema->settings_size);
    for (unsigned i = 0; i < a->port_count; i++) {
        assert_same_text(a->ports[i].name, b->ports[i].name);
        assert_same_text(a->ports[i].interface, b->ports[i].interface);
        assert_same_text(a->ports[i].device, b->ports[i].device);
        ASSERT_SAME_FIELDS(&a->ports[i], &b->ports[i], enabled, priorities[PRIORITIES]);
    }
    assert_int_equal(a->vlan_count, b->vlan_count);
    assert_memory_equal(a->vlans, b->vlans, a->vlan_count * sizeof(*a->vlans));
    assert_int_equal(a->neighbor_count, b->neighbor_count);
    assert_memory_equal(a->neighbors, b->neighbors, a->neighbor_count * sizeof(*a->neighbors));
    assert_int_equal(a->route_count, b->route_count);
    for (size_t i = 0; i < a->route_count; i++) {
        ASSERT_SAME_FIELDS(&a->routes[i], &b->routes[i], prefix, next_hops);
        assert_memory_equal(a->routes[i].next_hops, b->routes[i].next_hops,
                            a->routes[i].next_hop_count * sizeof(struct ip_address));
    }
}

/* Appends one of the parts of `choices`, which have | between them. */
static void append_any(struct ini_name *words, const char *choices, struct random *random)
{
    size_t count = 1;

    for (const char *at = choices; *at; at++)
        count += *at == '|';
    for (uint64_t skip = random_below(random, count); skip > 0; skip--)
        choices += strcspn(choices, "|") + 1;
    APPEND(words, "%.*s", (int)strcspn(choices, "|"), choices);
}

static struct ini_name random_change(struct random *random)
{
    static const char ports[] = "port a |port HOST |port c ";
    static const char priorities[] =
        "priority 0 |priority 3 |port a priority 3 |port c priority 0 ";
    static const char *const menus[][3] = {
        {"switch ", "name=|socket=|eal=", "|x.y|-a; b|' x '|a\"b#|c:\\"},
        {"switch |buffer |qps ", "cores=|hash_seed=|size=|capacity=", "|auto|3 1-2,2|2000|0x801"},
        {"watchdog |policy flowlet ", "detection=|restoration=|gap=", "|auto|123.45678ms|1s"},
        {"paths ", "policy=", "|FLOWLET"},
        {ports, "interface=|device=", "|e0|e1|net_x,a=b;c"},
        {ports, "speed=|wire_speed=", "|auto|unlimited|2.5G|123456789bps"},
        {ports, "vlan=|trunk=|worker=|rx_queues=", "|none|1|2|1-3,70"},
        {"port a |port c |vlan 2 |vlan 3 ",
         "address=|mac=", "|none|10.3.0.1/24|fd00::1/64 10.4.0.1/31|0200.0000.0001"},
        {priorities, "lossless=|strict=|wred=|ecn=", "|yes|no"},
        {priorities, "alpha=|ecn_probability=|weight=", "|1/3|7%|0.1|15"},
        {priorities, "ecn_min=|ecn_max=|headroom=", "|auto|0|1.1MiB|3MB"},
        {"priority 0 |priority 3 |priority 5 ", "dscp=|pcp=", "|none|0-7|3|24 63"},
        {"routes ", "0.0.0.0/0=|10.8.0.0/13=|FD00:1::/32=", "|drop|10.3.0.2 10.3.0.3|fd00::2"},
        {"neighbors ", "10.3.0.2=|fd00::02=", "|02-00-00-00-00-0A"},
    };
    const char *const *menu = menus[random_below(random, ARRAY_SIZE(menus))];
    struct ini_name words = {""};

    for (size_t i = 0; i < 3; i++)
        append_any(&words, menu[i], random);
    return words;
}

static void test_what_is_visited_loads_back(void **state)
{
    enum {
        STEPS = 1000
    };
    struct random random = {1};
    struct config *config = parsed(leaf);
    unsigned accepted = 0;

    for (int i = 0; i < STEPS; i++) {
        struct ini_name words = random_change(&random);
        struct config *next = NULL;
        struct error error;

        if (config_change(config, &(const char *){words.text}, 1, false, &next, &error))
            continue;
        config_free(config);
        config = next;

        char *text = dumped(config, accepted++ % 2);
        struct config *loaded = parsed(text);
        assert_same(config, loaded);
        config_free(loaded);
        free(text);
    }
    assert_in_range(accepted, STEPS / 2, STEPS - 1);
    config_free(config);
}

static void test_the_longest_trunk_loads_back(void **state)
{
    struct setting_text words = {"port a trunk="};
    struct config *config = parsed("[port a]\n");

    for (unsigned vlan = 1; vlan < VLAN_IDS - 2; vlan += 3)
        APPEND(&words, "%u-%u,", vlan, vlan + 1);
    change(&config, words.text);

    char *text = dumped(config, true);
    struct config *loaded = parsed(text);
    assert_same(config, loaded);
    config_free(loaded);
    config_free(config);
    free(text);
}

static void test_saving_keeps_auto(void **state)
{
    struct config *config = parsed(leaf);
    char *text = dumped(config, true);

    assert_holds(text, "restoration = auto\n");
    assert_holds(text, "worker = auto\n");
    free(text);
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_thresholds_move_together_and_overrides_stay),
        cmocka_unit_test(test_routes_and_code_points_come_and_go),
        cmocka_unit_test(test_refusals_name_no_file_and_change_nothing),
        cmocka_unit_test(test_only_a_real_change_needs_a_restart),
        cmocka_unit_test(test_completion_offers_the_live_keys),
        cmocka_unit_test(test_what_is_visited_loads_back),
        cmocka_unit_test(test_the_longest_trunk_loads_back),
        cmocka_unit_test(test_saving_keeps_auto),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
