/* Frames into a switch, its LLDP agent and a host; and the kernel's netlink messages. */
#include "control/lldp/agent.h"
#include "dataplane/cpu/cpu_tx.h"
#include "dataplane/cpu/punt.h"
#include "dataplane/policy.h"
#include "tests/fuzz/bursts.h"
#include "tests/fuzz/commands.h"
#include "tests/fuzz/host.h"
#include "tests/fuzz/netlink.h"

#define HOW_OWN 0x20     /* it comes from the kernel, by a tap */
#define HOW_IN_VLAN 0x40 /* that of a VLAN */
#define HOW_WAITS 0x80   /* time passes after it */

/* p0 to p2 are routed, with p2's neighbour unknown, and the rest are bridged. */
#define PORTS 3
#define SEED_BURST 4 /* frames */
static const char switch_settings[] =
    "[switch]\ncores = 0-1\n"
    "[port p1]\npfc_send = tunnel\nmtu = 200\nfabric = no\n"
    "[port p2]\nfabric = no\n"
    "[port p3]\nspeed = 10G\nvlan = 5\n"
    "[port p4]\nspeed = 10G\ntrunk = 5-6\ntrust = pcp\n"
    "[port p5]\nspeed = 10G\nvlan = 6\ntrunk = 5\n"
    "[vlan 5]\naddress = 10.0.3.1/24, fd00:3::1/64\nmac = 02:00:00:00:03:01\n"
    "[priority 3]\necn_min = 100B\necn_max = 300B\n"
    "[neighbors]\n10.0.2.2 =\nfd00:2::2 =\n10.0.3.2 = 02:00:00:00:03:02\n"
    "[routes]\n10.0.8.0/21 = 10.0.1.2, 10.0.2.2\nfd00:8::/29 = fd00:1::2\n";

static struct lldp *agent;
static tick_t agent_now;

static void read_punt(void *context, const struct msg *msg)
{
    assert_in_range(msg->port, 0, rig.sw->port_count - 1);
    assert_in_range(msg->kind, 0, PUNT_CLASSES - 1);
    assert_in_range(msg->length, 1, MSG_MAX_BYTES);
}

static void switch_takes(uint8_t how, struct bytes frame)
{
    unsigned way_out = (how & HOW_PORT) % rig.sw->port_count;
    struct portset everywhere = {0};

    for (unsigned port = 0; port < rig.sw->port_count; port++)
        portset_add(&everywhere, port);
    if (!(how & HOW_OWN))
        burst_add(how, frame);
    else if (frame.length >= 6 && !memcmp(frame.at, "\x01\x80\xc2\0\0\x01", 6))
        return; /* the rig would judge it as the switch's own PFC */
    else if (how & HOW_IN_VLAN)
        cpu_tx_send_in_vlan(rig.sw, 5, &everywhere, frame.at, frame.length);
    else
        cpu_tx_send(rig.sw, way_out, 0, frame.at, frame.length);
    if (how & HOW_WAITS)
        rig_run(10 * US);
    punt_collect(rig.sw, read_punt, NULL);
}

/* The rig checks the books at every step, and each frame that leaves. */
static void read_switch(struct bytes input)
{
    rig_with_slow_path(PORTS, "%s", switch_settings);
    for_each_piece(input, switch_takes);
    burst_hand_in(0);
    rig_learn(1 << 2);
    rig_teardown(NULL);
}

static void command(const char *lines)
{
    struct error error;
    size_t count;
    const char *const *words = (const char *const *)words_of(lines, &count);

    if (obey(words, count, &error))
        fail_msg("%s", error.text);
}

/* Instruments read frames too, and so does control when it tells what they saw. */
static void read_watched_switch(struct bytes input)
{
    rig_with_slow_path(PORTS, "%s", switch_settings);
    command("trace\ncount=64");
    command("capture\nbuffer=1MiB\ndirection=both");
    command("fault\ncorrupt\nevery=2");
    command("fault\nmark");
    for_each_piece(input, switch_takes);
    burst_hand_in(0);
    command("collect\n1");
    command("collect\n2");
    obey_no_more();
}

static void check_own_lldp(void *context, unsigned port, const uint8_t *frame, uint32_t length)
{
    struct lldp_message message;

    assert_true(lldp_decode(frame, length, &message));
}

static const struct config *agent_config(void)
{
    static struct config *config;
    struct error error;

    if (!config &&
        config_parse("agent", "[port a]\nlldp = yes\n", policy_catalog(), &config, &error))
        fail_msg("%s", error.text);
    return config;
}

static void agent_takes(uint8_t how, struct bytes frame)
{
    uint8_t again[LLDP_FRAME_BYTES];
    struct lldp_message message;

    if (lldp_decode(frame.at, frame.length, &message))
        check_own_lldp(NULL, 0, again, lldp_encode(again, &message));
    lldp_receive(agent, 0, frame.at, frame.length, agent_now);
    agent_now += how * TICKS_PER_S;
    lldp_poll(agent, agent_config(), agent_now);

    json_t *rows = lldp_rows(agent, agent_config(), 0, 1, agent_now);
    assert_in_range(json_array_size(rows), 1, LLDP_MAX_NEIGHBORS);
    assert_int_equal(json_dumpf(rows, discard, 0), 0);
    json_decref(rows);
}

static void read_lldp(struct bytes input)
{
    const struct lldp_sender sender = {check_own_lldp, NULL};
    struct error error;

    agent_now = 0;
    assert_int_equal(lldp_create(1, &sender, NULL, &agent, &error), 0);
    lldp_set_link(agent, 0, true, true);
    for_each_piece(input, agent_takes);
    lldp_free(agent);
}

const struct reader readers[] = {
    {'s', .bytes = read_switch}, {'w', .bytes = read_watched_switch}, {'l', .bytes = read_lldp},
    {'h', .bytes = read_host},   {'n', .bytes = read_netlink},        {0},
};

static void seed_data(bool ipv6)
{
    static const unsigned destinations[] = {1, 2, 3, 8, 99};
    struct frame_spec spec = {.dscp = LOSSLESS_DSCP, .ecn = ECT0, .qp = 5, .ipv6 = ipv6};

    for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
        spec.to = destinations[i];
        seed_text('s', "");
        for (unsigned n = 0; n <= SEED_BURST; n++)
            seed_frame(n % SEED_BURST ? HOW_HELD : HOW_WAITS, spec);
    }
    seed_text('w', "");
    seed_frame(0, spec);
    seed_frame(0, (struct frame_spec){.from = 3, .to = 4, .bridged = true, .ipv6 = ipv6});
    seed_text('s', "");
    seed_frame(0, (struct frame_spec){.from = 3, .to = 4, .bridged = true, .ipv6 = ipv6});
    seed_frame(0, (struct frame_spec){4, 3, .bridged = true, .tagged = true, .tag = 5});
    seed_frame(HOW_OWN | HOW_IN_VLAN, (struct frame_spec){.to = 3, .bridged = true});
    seed_text('s', "");
    seed_frame(0, (struct frame_spec){.from = 3, .to = 0, .ttl = 1, .ipv6 = ipv6});
    seed_frame(0, (struct frame_spec){.to = 1, .udp_port = 3784, .ipv6 = ipv6});
}

void target_seeds(void)
{
    const struct lldp_message message = {
        .source = {{2}},
        .chassis = lldp_text_of(LLDP_CHASSIS_MAC, "\2\0\0\0\0\1", 6),
        .port = lldp_text_of(LLDP_PORT_NAME, "eth0", 4),
        .name = lldp_text_of(0, "peer", 4),
        .ttl_s = 120,
        .pfc = {true, false, 8, 0x08},
        .ets = {true, .class_percent = {100}, .class_algorithm = {DCBX_ETS}},
        .recommended_ets.present = true,
        .application_count = 2,
        .applications = {{3, DCBX_DSCP, 26}, {3, DCBX_UDP, 4791}},
    };
    uint8_t frame[LLDP_FRAME_BYTES];

    seed_data(false);
    seed_data(true);
    seed_text('s', "");
    seed_piece(1, frame, build_pfc(frame, 1, 0x08, 100));
    seed_frame(HOW_WAITS, (struct frame_spec){.to = 1, .dscp = LOSSLESS_DSCP});
    for (const char *msg = "sl"; *msg; msg++) {
        seed_text(*msg, "");
        seed_piece(1, frame, lldp_encode(frame, &message));
    }
    seed_host('h');
    seed_host('s');
    seed_host('w');
    seed_netlink();
    teach("\x08\x06 \x86\xdd \x88\x08 \x88\xb5 \x88\xcc \x88\xa8 \x12\xb7 \xbb\x26 \x01\x80\xc2"
          " \xff\xff\xff\xff\xff\xff \x33\x33 \xff\x02 \xfe\x80");
}
