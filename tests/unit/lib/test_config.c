/* Reading a configuration file: its values and defaults. */
#include "tests/unit/lib/test_config.h"

static void test_ports_alone_give_a_lossless_switch(void **state)
{
    struct config *config = parsed("[port a]\n[port b]\n");
    const struct port_config *port = &config->ports[1];

    assert_string_equal(config->socket, "/run/rocesw/rocesw.sock");
    assert_int_equal(config->worker_count, 1);
    assert_int_equal(config->worker_cpus[0], -1);
    assert_int_equal(config->buffer.size_bytes, SETTING_AUTO);
    assert_int_equal(config->watchdog.action, STORM_ALERT);
    assert_int_equal(config->watchdog.restoration, 400 * TICKS_PER_MS);
    assert_string_equal(config->policies[POLICY_PATH].schema->name, "proactive");
    assert_true(port->enabled && !port->blocked && !port->interface && !port->device);
    assert_int_equal(port->speed_bps, SETTING_AUTO);
    assert_int_equal(port->mtu, 4200);
    assert_int_equal(port->vlan, 1);
    for (unsigned i = 0; i < PRIORITIES; i++) {
        const struct priority_config *priority = &port->priorities[i];

        assert_int_equal(priority->lossless, i == 3 || i == 4);
        assert_int_equal(priority->strict, i >= 6);
        assert_int_equal(priority->weight, priority->lossless ? 15 : 14);
        assert_true(priority->alpha == (priority->lossless ? 0.125 : 8));
        assert_true(priority->ecn.enabled && priority->ecn.probability == 0.2);
        assert_int_equal(config->pcp_priority[i], i);
    }
    for (unsigned dscp = 0; dscp < DSCP_VALUES; dscp++)
        assert_int_equal(config->dscp_priority[dscp], dscp / 8);
    config_free(config);
}

static void test_a_leaf_in_loose_spelling(void **state)
{
    struct config *config =
        parsed("[Switch]\nname = leaf1\ncores = 2 - 4, 0 0 ; five workers\nidle = SLEEP\neal =\n"
               "[buffer]\nsize = 32 MiB;comment\ncell = 208\n"
               "[PORT  HOST1  Priority 03]\necn_max = 800KB\n"
               "[port Host1]\ninterface = veth1\nspeed = Unlimited\nmac = 02-00-00-00-01-01\n"
               "address = 10.0.1.1/24, fd00:1::1/64\npfc_send = tunnel\n"
               "[port Ethernet1/2]\ndevice = \"net_x0,a=b;c\"\nrx_queues = 5\n"
               "[priority 3]\necn_min = 50KB\n"
               "[paths]\npolicy = FlowLet\n[policy flowlet]\nGAP = 1ms\n"
               "[routes]\n10.0.2.0/24 = 10.1.0.2 10.1.1.2,\nFD00:2:0::/48 = Drop\n"
               "[neighbors]\nfd00::2 = 02:00:00:00:01:03\n10.9.1.2 = 02:00:00:00:01:02\n");
    const struct flowlet_settings *flowlet = config->policies[POLICY_PATH].settings;
    const struct port_config *ports = config->ports;

    assert_string_equal(config->socket, "/run/rocesw/leaf1.sock");
    assert_int_equal(config->worker_count, 5);
    assert_memory_equal(config->worker_cpus, ((int[]){2, 3, 4, 0, 0}), 5 * sizeof(int));
    assert_int_equal(config->idle, IDLE_SLEEP);
    assert_null(config->eal);
    assert_int_equal(config->buffer.size_bytes, 32 << 20);
    assert_int_equal(flowlet->gap, TICKS_PER_MS);
    assert_int_equal(flowlet->slots, 16);

    assert_string_equal(ports[0].name, "Host1");
    assert_int_equal(ports[0].speed_bps, SETTING_NONE);
    assert_int_equal(ports[0].pfc_send, PFC_SEND_TUNNEL);
    assert_string_equal(mac_text(&ports[0].l3.mac).text, "02:00:00:00:01:01");
    assert_string_equal(prefix_text(&ports[0].l3.addresses[1]).text, "fd00:1::1/64");
    assert_int_equal(ports[0].priorities[3].ecn.min_bytes, 50000);
    assert_int_equal(ports[0].priorities[3].ecn.max_bytes, 800000);
    assert_int_equal(ports[1].priorities[3].ecn.max_bytes, 400000);
    assert_string_equal(ports[1].device, "net_x0,a=b;c");
    assert_int_equal(ports[1].worker, 1);

    assert_int_equal(config->route_count, 2);
    assert_int_equal(config->routes[0].next_hop_count, 2);
    assert_string_equal(ip_text(&config->routes[0].next_hops[1]).text, "10.1.1.2");
    assert_int_equal(config->routes[1].next_hop_count, 0);
    assert_string_equal(ip_text(&config->neighbors[0].address).text, "10.9.1.2");
    config_free(config);
}

static void test_defaults_follow_lossless_on_each_port(void **state)
{
    struct config *config = parsed("[priority 3]\nwred = yes\n[priority 4]\nweight = 9\n[port a]\n"
                                   "[port a priority 3]\nlossless = no\n"
                                   "[port a priority 4]\nlossless = no\n[port b]\n");
    const struct priority_config *lossy = config->ports[0].priorities;

    assert_true(lossy[3].weight == 14 && lossy[3].alpha == 8 && lossy[3].wred.enabled);
    assert_int_equal(lossy[4].weight, 9);
    assert_false(config->ports[1].priorities[3].wred.enabled);
    config_free(config);
}

static void test_vlans(void **state)
{
    struct config *config = parsed("[port a]\ntrunk = 1, 63-64 4094\n[port b]\ntrunk = 2\n"
                                   "[port c]\nvlan = none\n[port d]\naddress = 10.0.0.0/31\n"
                                   "[vlan 7]\n[vlan 010]\naddress = 10.1.0.1/16 10.1.2.1/24\n");

    assert_int_equal(config->ports[0].vlan, SETTING_NONE);
    assert_int_equal(config->ports[0].trunk[0], UINT64_C(1) << 63 | 2);
    assert_int_equal(config->ports[0].trunk[1], 1);
    assert_int_equal(config->ports[0].trunk[63], UINT64_C(1) << 62);
    assert_int_equal(config->ports[1].vlan, 1);
    assert_int_equal(config->ports[2].vlan, SETTING_NONE);
    assert_int_equal(config->ports[3].vlan, SETTING_NONE);
    assert_int_equal(config->vlan_count, 1);
    assert_int_equal(config->vlans[0].id, 10);
    assert_int_equal(config->vlans[0].l3.mac.bytes[0] & 3, 2);
    config_free(config);
}

static void test_default_macs_depend_on_the_names_alone(void **state)
{
    struct config *one = parsed("[port a]\n[port b]\n");
    struct config *reordered = parsed("[port B]\n[port a]\n");
    struct config *other = parsed("[switch]\nname = other\n[port a]\n");
    const struct mac_address *mac = &one->ports[0].l3.mac;

    /* Peers keep these in their own files, so a release may not change them. */
    assert_string_equal(mac_text(mac).text, "02:37:d7:d8:59:d2");
    assert_memory_equal(&one->ports[1].l3.mac, &reordered->ports[0].l3.mac, sizeof(*mac));
    assert_memory_not_equal(mac, &one->ports[1].l3.mac, sizeof(*mac));
    assert_memory_not_equal(mac, &other->ports[0].l3.mac, sizeof(*mac));
    config_free(one);
    config_free(reordered);
    config_free(other);
}

static void test_sources_are_layered_and_checked_at_the_end(void **state)
{
    static const char text[] = "[port A]\ninterface =\ndevice = net_null0\n[priority 1]\ndscp = 5\n"
                               "[routes]\nfd00:0::/32 = drop\n10.0.0.0/8 =\n";
    struct test_file file = file_with(text, strlen(text));
    const struct ini_source sources[] = {
        {"first", .text = "[priority 3]\necn_min = 1MB\ndscp = 5, 6\n"},
        {"second", .text = "[port a]\ninterface = e\nmtu = 9000\n"
                           "[routes]\n10.0.0.0/8 = drop\nfd00::/32 = fd01::1\n"},
        {.name = file.path},
        {.words = (const char *[]){"priority 3 ecn_max=2MB"}, .word_count = 1},
    };
    struct config *config = NULL;
    struct error error;

    assert_int_equal(config_build(sources, 3, test_catalog(), &config, &error), -EINVAL);
    assert_starts(error.text, "first:2: [priority 3] ecn_min: ");
    assert_int_equal(config_build(sources, 4, test_catalog(), &config, &error), 0);
    assert_true(!config->ports[0].interface && config->ports[0].mtu == 9000);
    assert_memory_equal(config->dscp_priority + 4, ((uint8_t[]){0, 1, 3, 0}), 4);
    assert_int_equal(config->dscp_priority[24], 3);
    assert_int_equal(config->route_count, 1);
    assert_int_equal(config->routes[0].next_hop_count, 0);
    config_free(config);

    assert_int_equal(
        config_load((const char *[]){file.path, "/no/such"}, 2, test_catalog(), &config, &error),
        -ENOENT);
    close(file.descriptor);
}

static void test_a_default_policy_is_needed_only_if_chosen(void **state)
{
    const struct policy_schema *const *policies = test_catalog()->policies;
    const struct policy_catalog without = {policies, 3};
    const struct policy_catalog twice = {
        (const struct policy_schema *[]){policies[1],
                                         &(struct policy_schema){POLICY_PATH, .name = "red"}},
        2};
    struct config *config = NULL;
    struct error error;

    assert_int_equal(config_parse("f", "[port a]\n", &without, &config, &error), -EINVAL);
    assert_holds(error.text, "unknown policy 'proactive'; the known ones are flowlet");
    assert_int_equal(config_parse("f", "[port a]\n", &twice, &config, &error), -EINVAL);
    assert_holds(error.text, "two policies are named 'red'");
    assert_int_equal(
        config_parse("f", "[port a]\n[paths]\npolicy = flowlet\n", &without, &config, &error), 0);
    config_free(config);
}

static void test_blame_finds_the_nearest_place(void **state)
{
    static const char *const cases[][3] = {
        {"port A", "mtu", "f:2: 7"},
        {"port a", "ring", "f:1: 7"},
        {"port a priority 3", "headroom", "f:4: 7"},
        {"port a priority 4", "headroom", "f:1: 7"},
        {"port a", "speed", "7"},
        {"buffer", "size", "7"},
    };
    struct config *config = parsed("[port a]\nmtu = 9000\n[priority 3]\nheadroom = 1MB\n");
    struct error error;

    change(&config, "port a speed=1G");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(config_blame(config, cases[i][0], cases[i][1], &error, "%d", 7), -EINVAL);
        assert_string_equal(error.text, cases[i][2]);
    }
    config_free(config);
}

static void test_reference_lists_keys_and_policies(void **state)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    config_print_reference(test_catalog(), out);
    fclose(out);
    assert_holds(text, "| `speed` | speed, 100K to 1600G, or auto, or unlimited | auto | yes |");
    assert_holds(text, "| `flowlet` | `[paths]` | Gaps |");
    assert_holds(text, "| `gap` | time, 1us to 1s | 50us | yes | Silence \\| a gap |");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ports_alone_give_a_lossless_switch),
        cmocka_unit_test(test_a_leaf_in_loose_spelling),
        cmocka_unit_test(test_defaults_follow_lossless_on_each_port),
        cmocka_unit_test(test_vlans),
        cmocka_unit_test(test_default_macs_depend_on_the_names_alone),
        cmocka_unit_test(test_sources_are_layered_and_checked_at_the_end),
        cmocka_unit_test(test_a_default_policy_is_needed_only_if_chosen),
        cmocka_unit_test(test_blame_finds_the_nearest_place),
        cmocka_unit_test(test_reference_lists_keys_and_policies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
