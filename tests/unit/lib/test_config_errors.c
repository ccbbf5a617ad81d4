/* Bad files: each is refused with its line and its cause. */
#include "tests/unit/lib/test_config.h"

struct refusal {
    const char *text; /* is laid over an empty [port a] */
    unsigned line;
    const char *cause;
};

static void assert_refusals(const struct refusal *refusals, size_t count)
{
    for (const struct refusal *refusal = refusals; refusal < refusals + count; refusal++) {
        const struct ini_source sources[] = {{"base", .text = "[port a]\n"},
                                             {"f", .text = refusal->text}};
        struct config *config = NULL;
        struct error error;
        char place[16];

        if (config_build(sources, 2, test_catalog(), &config, &error) != -EINVAL)
            fail_msg("not refused: %s", refusal->text);
        assert_null(config);
        snprintf(place, sizeof(place), "f:%u: ", refusal->line);
        assert_starts(error.text, place);
        assert_holds(error.text, refusal->cause);
    }
}

#define ASSERT_REFUSALS(refusals) assert_refusals(refusals, ARRAY_SIZE(refusals))

static void test_unknown_names_get_a_near_one(void **state)
{
    static const struct refusal refusals[] = {
        {"[bufer]", 1, "unknown section [bufer]; did you mean [buffer]?"},
        {"[neighbours]", 1, "did you mean [neighbors]?"},
        {"[priority3]", 1, "did you mean [priority N]?"},
        {"[port a b]", 1, "did you mean [port NAME] or [port NAME priority N]?"},
        {"[zzz]", 1, "the sections are [switch], [buffer]"},
        {"[priority 8]", 1, "a priority is a number from 0 to 7"},
        {"[vlan 4095]", 1, "a VLAN is a number from 1 to 4094"},
        {"[port a*]", 1, "may hold only letters"},
        {"[port host]\n[port hots priority 3]", 2, "no [port hots]; did you mean 'host'?"},
        {"[priority 3]\necn_mim = 1", 2, "did you mean 'ecn_min'?"},
        {"[priority 3]\necn_prob = 1", 2, "did you mean 'ecn_probability'?"},
        {"[bridge]\naging = 1s", 2, "did you mean 'ageing'?"},
        {"[qps]\nzzz = 1", 2, "its keys are capacity, ageing"},
        {"[switch]\nmtu = 9000", 2, "'mtu' belongs in [port NAME], not in [switch]"},
        {"[routes]\nmtu = 9000", 2, "'mtu' belongs in [port NAME]"},
        {"[port a priority 3]\ndscp = 1", 2, "'dscp' belongs in [priority N], not"},
        {"[paths]\ngap = 1us", 2, "belongs in [policy flowlet]"},
        {"[paths]\npolicy = best", 2, "the known ones are flowlet, proactive"},
        {"[paths]\npolicy = red", 2, "'red' is a policy for [ecn]"},
        {"[policy best]", 1, "the known ones are dynamic, red, flowlet, proactive"},
        {"[policy red]\nzzz = 1", 2, "which has no keys"},
        {"[policy flowlet]\ngap = 2s", 2, "it must be 1us to 1s"},
    };

    ASSERT_REFUSALS(refusals);
}

static void test_watchdog_takes_only_sound_actions_and_times(void **state)
{
    static const struct refusal refusals[] = {
        {"[watchdog]\naction = reset", 2, "it must be off, alert, drop or forward"},
        {"[watchdog]\ndetection = 99ms", 2, "it must be 100ms to 5s"},
        {"[watchdog]\ndetection = 5001ms", 2, "out of range"},
        {"[watchdog]\ndetection = 400", 2, "needs a unit"},
        {"[watchdog]\ndetection = 4OOms", 2, "not a time"},
        {"[watchdog]\nrestoration = 99ms", 2, "it must be 100ms to 60s, or auto"},
        {"[watchdog]\nrestoration = 61s", 2, "out of range"},
        {"[watchdog]\npoll = 300ms\ndetection = 250ms", 3, "poll (300ms) is above detection"},
    };

    ASSERT_REFUSALS(refusals);
}

static void test_bad_switch_and_priority_values(void **state)
{
    static const struct refusal refusals[] = {
        {"[switch]\nname = a/b", 2, "may hold only letters"},
        {"[switch]\nsocket = /tmp/a#b", 2, "ambiguous"},
        {"[switch]\nsocket = /123456789/123456789/123456789/123456789/123456789/123456789"
         "/123456789/123456789/123456789/123456789/1234567",
         2, "the path has 108 bytes"},
        {"[switch]\ncores = 5-2", 2, "runs backwards"},
        {"[switch]\ncores = 0-32", 2, "more than 32 workers"},
        {"[switch]\ncores = -1", 2, "not a number"},
        {"[switch]\ncores = ,", 2, "lists no CPU"},
        {"[switch]\nhash_seed = 18446744073709551615", 2, "too large"},
        {"[buffer]\nsize = 5GiB", 2, "out of range"},
        {"[forecast]\nenabled = yes", 2, "needs a key_file"},
        {"[forecast]\nlisten = 10.0.0.1:4792", 2, "an address with no port"},
        {"[forecast]\nlisten = ::1, ports, 0::1", 2, "::1 is listed twice"},
        {"[priority 3]\nalpha = 1/512", 2, "it must be 1/256 to 256"},
        {"[priority 3]\necn_probability = 20", 2, "write 20%"},
        {"[priority 3]\nlossless = foo", 2, "neither yes nor no"},
        {"[priority 3]\necn_min =", 2, "has no value"},
        {"[priority 3]\ndscp = 60-64", 2, "it must be 0 to 63"},
        {"[priority 3]\ndscp = 1-9\n[priority 1]\ndscp = 9", 4, "9 is also listed in [priority 3]"},
        {"[priority 1]\npcp = 2\n[priority 3]\npcp = 2", 4, "2 is also listed in [priority 1]"},
        {"[priority 3]\nxon = 1\n[priority 03]\nxon = 1", 4, "twice, on lines 2 and 4"},
        {"[priority 3]\necn_max = 1MB\necn_min = 2MB", 3, "ecn_min (2MB) is above ecn_max (1MB)"},
        {"[priority 0]\nwred_max = 1KB", 2, "wred_min (1MiB) is above wred_max (1KB)"},
        {"[port a priority 3]\necn_max = 150KB\n[priority 3]\necn_min = 200KB", 4,
         "on port a priority 3"},
    };

    ASSERT_REFUSALS(refusals);
}

static void test_bad_ports(void **state)
{
    static const struct refusal refusals[] = {
        {"[port a]\ndevice = d\ninterface = e", 3, "not both"},
        {"[port a]\ninterface = 0000:3b:00.0", 2, "goes in `device`"},
        {"[port b]\ninterface = e\n[port a]\ninterface = e", 4, "a and b cannot share"},
        {"[port a]\ndevice = 0000:3B:00.0\n[port b]\ndevice = 3b:00.0,x=1", 4, "cannot share"},
        {"[port a]\nspeed = 0", 2, "100K to 1600G, or auto, or unlimited"},
        {"[port a]\nwire_speed = 1G\nspeed = 10G", 3, "wire_speed (1G) is below speed (10G)"},
        {"[port a]\nmtu = 4294971496", 2, "out of range"},
        {"[port a]\nring = 1000", 2, "not a power of two"},
        {"[port a]\nmac = 01:00:5e:00:00:01", 2, "multicast"},
        {"[port a]\nmac = 00:00:00:00:00:00", 2, "zero"},
        {"[port a]\npfc_obey = hardware", 2, "nic"},
        {"[port a]\nworker = 1", 2, "gives 1 worker, counted from 0"},
        {"[port a]\nrx_queues = 3\n[switch]\ncores = 0,0", 2, "gives 2 workers"},
        {"[port a]\nvlan = 0", 2, "1 to 4094, or none"},
        {"[port a]\ntrunk = 10;20", 2, "ambiguous"},
        {"[port a]\nvlan = 5\ntrunk = 1-9", 3, "VLAN 5 cannot be both"},
        {"[port a]\naddress = 10.0.0.1/24\nvlan = 1", 3, "takes no vlan"},
        {"[port a]\ntrunk = 2\naddress = 10.0.0.1/24", 3, "takes no trunk"},
    };

    ASSERT_REFUSALS(refusals);
}

#define ROUTED "[port a]\naddress = 10.0.0.1/24\n"

static void test_bad_addresses_routes_and_neighbors(void **state)
{
    static const struct refusal refusals[] = {
        {"[port a]\naddress = 10.0.0.1", 2, "prefix length"},
        {"[port a]\naddress = 224.0.0.1/24", 2, "not a unicast"},
        {"[port a]\naddress = ff02::1/64", 2, "not a unicast"},
        {"[port a]\naddress = ::1/128", 2, "not a unicast"},
        {"[port a]\naddress = 10.0.0.255/24", 2, "broadcast"},
        {"[port a]\naddress = 10.0.0.0/24", 2, "network"},
        {"[port a]\naddress = 10.0.0.1/24 10.0.0.1/25", 2, "listed twice"},
        {ROUTED "[port b]\naddress = 10.0.0.2/24", 4, "overlaps"},
        {"[vlan 2]\naddress = 10.0.0.1/8 10.0.0.2/24\n[port a]\naddress = 10.9.0.1/24", 4,
         "10.9.0.0/24 of [port a] overlaps 10.0.0.0/8 of [vlan 2]"},
        {"[routes]\n10.0.3.5/23 = drop", 2, "the prefix is 10.0.2.0/23"},
        {"[routes]\ndefault = 10.0.0.2", 2, "0.0.0.0/0"},
        {"[routes]\nfd00::/16 = drop\nFD00:0::0/16 = drop", 3, "twice, on lines 2 and 3"},
        {"[routes]\n::/0 = 10.0.0.2", 2, "not IPv6"},
        {"[routes]\n::/0 = fd00::2, FD00::02", 2, "listed twice"},
        {"[routes]\n::/0 = fd00::2;fd00::3", 2, "ambiguous"},
        {"[routes]\n::/0 = fd00::2, drop", 2, "'drop' is not an IPv4 or IPv6 address"},
        {"[routes]\n::/0 =", 2, "needs next hops, or drop"},
        {ROUTED "[routes]\n0.0.0.0/0 = 10.0.0.1", 4, "own address"},
        {ROUTED "[routes]\n10.0.0.0/24 = drop", 4, "connected subnet of [port a]"},
        {ROUTED "[neighbors]\n10.0.0.1 = 02:00:00:00:00:01", 4, "own address"},
        {"[neighbors]\n10.0.0.2 = ff:ff:ff:ff:ff:ff", 2, "multicast"},
        {"[neighbors]\n224.0.0.2 = 02:00:00:00:00:01", 2, "not a unicast"},
    };

    ASSERT_REFUSALS(refusals);
}

static void test_a_switch_needs_a_port(void **state)
{
    struct config *config;
    struct error error;

    assert_int_equal(config_parse("f", "", test_catalog(), &config, &error), -EINVAL);
    assert_starts(error.text, "f:1: there is no [port NAME]");
}

/* `start`, then items numbered from 1, load up to `limit` and are refused one past it. */
static void assert_limit(const char *start, const char *before, const char *after, unsigned limit)
{
    struct config *config;
    struct error error;
    char cause[32];
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    fputs(start, out);
    for (unsigned i = 1; i <= limit + 1; i++) {
        if (i > limit && fflush(out) == 0)
            config_free(parsed(text));
        fprintf(out, "%s%x:%x%s", before, i >> 16, i & 0xffff, after);
    }
    fclose(out);
    assert_int_equal(config_parse("f", text, test_catalog(), &config, &error), -EINVAL);
    snprintf(cause, sizeof(cause), "more than %u", limit);
    assert_holds(error.text, cause);
    free(text);
}

static void test_limits_are_reached_and_not_passed(void **state)
{
    assert_limit("", "[port p", "]\n", MAX_PORTS);
    assert_limit("[port a]\naddress =", " fd00::", "/64", MAX_ADDRESSES);
    assert_limit("[port a]\n[routes]\n::/0 =", " fd00:1111:2222:3333::", ",", MAX_NEXT_HOPS);
    assert_limit("[port a]\n[neighbors]\n", "fd00::", "=02:00:00:00:00:01\n", MAX_NEIGHBORS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unknown_names_get_a_near_one),
        cmocka_unit_test(test_watchdog_takes_only_sound_actions_and_times),
        cmocka_unit_test(test_bad_switch_and_priority_values),
        cmocka_unit_test(test_bad_ports),
        cmocka_unit_test(test_bad_addresses_routes_and_neighbors),
        cmocka_unit_test(test_a_switch_needs_a_port),
        cmocka_unit_test(test_limits_are_reached_and_not_passed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
