/* The learning bridge and its VLANs. */
#include "tests/rig/rig.h"

/* Sends a frame, and returns a bit for each port that it came out of. */
static unsigned ports_reached(struct frame_spec spec)
{
    size_t before[RIG_PORTS];
    unsigned reached = 0;

    for (unsigned port = 0; port < RIG_PORTS; port++)
        before[port] = rig.peers[port].record_count;
    rig_inject_frame(spec);
    for (unsigned port = 0; port < RIG_PORTS; port++)
        reached |= (unsigned)(rig.peers[port].record_count - before[port]) << port;
    return reached;
}

#define REACHED(...) ports_reached((struct frame_spec){__VA_ARGS__})

static unsigned last_tag(unsigned port)
{
    const uint8_t *frame = rig.peers[port].last;

    return l3_offset(frame) == 18 ? word_at(frame + 14) : 0;
}

static void addresses_are_learnt_moved_and_aged(void **state)
{
    uint8_t frame[100];

    rig_bridged(4, "[bridge]\nageing = 8s\n[switch]\ncores = 0,0");
    assert_int_equal(REACHED(.from = 0, .to = 1), 0xe);
    assert_int_equal(REACHED(.from = 1, .to = 0), 0x1);
    assert_int_equal(REACHED(.from = 0, .to = 1), 0x2);
    assert_int_equal(frame_stats_read(rig.sw).generated, 2);

    rig_inject_raw(
        3, frame,
        build_frame(frame, &(struct frame_spec){.from = 1, .length = 100, .bridged = true}));
    rig_run(7900 * MS);
    assert_int_equal(REACHED(.from = 0, .to = 1), 0x8);
    assert_int_equal(REACHED(.from = 3, .to = 1), 0);
    assert_int_equal(rig_drops(DROP_SAME_PORT), 1);
    rig_run(1200 * MS);
    assert_int_equal(REACHED(.from = 2, .to = 1), 0xb);
    assert_int_equal(REACHED(.from = 2, .to = 0), 0x1);
}

static void a_dead_port_s_addresses_are_forgotten(void **state)
{
    rig_bridged(3, " ");
    assert_int_equal(REACHED(.from = 1, .to = 0), 0x5);
    assert_int_equal(REACHED(.from = 0, .to = 1), 0x2);
    rig_link(1, false);
    rig_run(MS);
    assert_int_equal(REACHED(.from = 0, .to = 1), 0x4);
}

static void floods_are_limited_while_an_address_keeps_moving(void **state)
{
    uint8_t frame[100];
    unsigned length = build_frame(
        frame, &(struct frame_spec){.from = 0, .to = 9, .length = 100, .bridged = true});

    rig_bridged(3, " ");
    for (unsigned n = 0; n < 1000; n++) {
        rig_inject_raw(n % 2, frame, length);
        rig_run(500 * US);
    }
    assert_in_range(rig.peers[2].record_count, 16, 30);
    assert_int_equal(rig_drops(DROP_FLOOD_LIMIT), 1000 - rig.peers[2].record_count);
    assert_int_equal(REACHED(.from = 2, .to = 9), 0x3);
    rig_run(1100 * MS);
    for (unsigned n = 0; n < 20; n++)
        assert_int_equal(REACHED(.from = 1, .to = 9), 0x5);
}

static void vlans_are_kept_apart_and_tagged_on_trunks(void **state)
{
    rig_bridged(5, "[port p0]\nvlan = 10\n[port p1]\nvlan = 20\n[port p2]\nvlan = 20\ntrunk = 10\n"
                   "[port p3]\nvlan = none\ntrunk = 10, 20\n[port p4]\naddress = 10.9.0.1/24");
    assert_int_equal(REACHED(.from = 0, .to = 9, .dscp = LOSSLESS_DSCP), 0xc);
    assert_int_equal(last_tag(2), 3 << 13 | 10);
    assert_int_equal(REACHED(.from = 1, .to = 0), 0xc);
    assert_int_equal(last_tag(2), 0);
    assert_int_equal(last_tag(3), 20);

    assert_int_equal(REACHED(.from = 3, .to = 9, .tagged = true, .tag = 0xb000 | 10), 0x5);
    assert_int_equal(last_tag(0), 0);
    assert_int_equal(last_tag(2), 0xb000 | 10);
    assert_int_equal(REACHED(.from = 0, .to = 3, .tagged = true, .tag = 0x4000), 0x8);
    assert_int_equal(last_tag(3), 0x4000 | 10);

    assert_int_equal(REACHED(.from = 3, .to = 0), 0);
    assert_int_equal(REACHED(.from = 0, .to = 1, .tagged = true, .tag = 20), 0);
    assert_int_equal(REACHED(.from = 3, .to = 1, .tagged = true, .tag = 4095), 0);
    assert_int_equal(rig_drops(DROP_VLAN), 3);

    /* What was learnt on a port that has left the VLAN must not lead there. */
    rig_set("port p0 vlan=30");
    assert_int_equal(REACHED(.from = 3, .to = 0, .tagged = true, .tag = 10), 0x4);
    assert_int_equal(REACHED(.from = 0, .to = 3), 0);
    assert_int_equal(rig_drops(DROP_NO_PORT), 1);
}

static void vlan_interfaces_route_to_ports_and_to_each_other(void **state)
{
    uint8_t frame[104];

    rig_routed(3, "[port p0]\naddress=\nmac=\ntrunk = 10, 20\n[port p1]\naddress=\nvlan = 20\n"
                  "[vlan 10]\naddress = 10.0.0.1/24\nmac = 02:00:00:00:00:01\n"
                  "[vlan 20]\naddress = 10.0.1.1/24\nmac = 02:00:00:00:01:01");
    assert_int_equal(REACHED(.from = 0, .to = 1, .tagged = true, .tag = 10, .dscp = 32), 0x3);
    assert_int_equal(last_tag(0), 4 << 13 | 20);
    assert_int_equal(REACHED(.from = 1, .to = 0), 0x1);
    assert_int_equal(last_tag(0), 10);
    assert_memory_equal(rig.peers[0].last, "\2\0\0\0\0\2\2\0\0\0\0\1", 12);
    assert_int_equal(REACHED(.from = 2, .to = 1), 0x2);
    assert_int_equal(REACHED(.from = 0, .to = 2, .tagged = true, .tag = 10), 0x4);
    assert_int_equal(last_tag(2), 0);

    /* Another VLAN's router is just an unknown address. */
    build_frame(frame, &(struct frame_spec){.to = 2, .length = 104, .tagged = true, .tag = 20});
    rig_inject_raw(0, frame, 104);
    rig_run(10 * US);
    assert_memory_equal(rig.peers[1].last, frame, 12);
}

static void other_protocols_pass_and_link_local_ones_do_not(void **state)
{
    uint8_t frame[60] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2, 0, 0, 0, 0, 2, 0x08, 0x06, 1, 2, 3};

    rig_bridged(3, " ");
    rig_inject_raw(0, frame, 42);
    assert_memory_equal(rig.peers[2].last, frame, 42);
    assert_int_equal(REACHED(.from = 1, .to = 0, .udp_port = 53), 0x1);

    memcpy(frame, (uint8_t[]){1, 0x80, 0xc2, 0, 0, 0x0e}, 6);
    rig_inject_raw(0, frame, 60);
    assert_int_equal(frame_stats_read(rig.sw).consumed, 1);

    frame[0] = frame[6] = 3;
    rig_inject_raw(0, frame, 60);
    memset(frame + 6, 0, 6);
    rig_inject_raw(0, frame, 60);
    assert_int_equal(rig_drops(DROP_BAD_SOURCE), 2);
    assert_int_equal(frame_stats_read(rig.sw).sent, 3);
}

static void flooded_frames_are_lossy_and_never_cause_pfc(void **state)
{
    rig_bridged(3, "[buffer]\nsize = 1MB\n[port p1]\nblocked = yes");
    struct flow *flow = rig_simple_flow(0, 9, LOSSLESS_DSCP, 1000, 2000);

    rig_run(3 * MS);
    assert_int_equal(rig.peers[0].pfc_count, 0);
    assert_true(rig_all_drops() > 1000);
    assert_int_equal(rig_all_drops(), rig_drops(DROP_QUEUE_LIMIT) + rig_drops(DROP_FLOOD_LIMIT));
    assert_int_equal(rig_cells(0, 3).shared, 0);

    rig.memory = 1;
    rig_inject(flow, 1);
    assert_int_equal(rig_drops(DROP_NO_MEMORY), 1);
    rig.memory = 0;
}

static void the_mac_table_holds_sixteen_thousand_addresses(void **state)
{
    struct fdb *fdb;
    unsigned refused = 0, listed = 0;

    rig_bridged(2, " ");
    fdb = &rig.sw->fdb;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (unsigned n = 0; n < 16000; n++) {
            const uint8_t mac[6] = {2, 0, 0, 0, (uint8_t)(n / 4 >> 8), (uint8_t)(n / 4)};
            unsigned vlan = 1 + n % 4 * 1364;

            if (!pass)
                refused += fdb_learn(fdb, mac, vlan, n % 256) == FDB_FULL;
            else if (fdb_find(fdb, mac, vlan) >= 0)
                assert_int_equal(fdb_find(fdb, mac, vlan), n % 256);
            assert_int_equal(fdb_find(fdb, mac, 2), -1);
        }
    }
    for (size_t slot = 0; slot < FDB_SLOTS; slot++) {
        struct fdb_entry entry;

        if (fdb_read(fdb, slot, &entry)) {
            assert_int_equal(fdb_find(fdb, entry.mac.bytes, entry.vlan), entry.port);
            listed++;
        }
    }
    assert_in_range(refused, 0, 8);
    assert_int_equal(listed, 16000 - refused);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(addresses_are_learnt_moved_and_aged),
        RIG_TEST(a_dead_port_s_addresses_are_forgotten),
        RIG_TEST(floods_are_limited_while_an_address_keeps_moving),
        RIG_TEST(vlans_are_kept_apart_and_tagged_on_trunks),
        RIG_TEST(vlan_interfaces_route_to_ports_and_to_each_other),
        RIG_TEST(other_protocols_pass_and_link_local_ones_do_not),
        RIG_TEST(flooded_frames_are_lossy_and_never_cause_pfc),
        RIG_TEST(the_mac_table_holds_sixteen_thousand_addresses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
