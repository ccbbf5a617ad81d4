/* Every setting of the switch. Ranges and defaults are written as in a file. */
#include "lib/config/schema.h"

#include "lib/config/codecs.h"
#include "lib/config/store.h"

#define LIVE SETTING_LIVE
#define AUTO SETTING_TAKES_AUTO

#define STORE(field) offsetof(struct store, field)
#define CONFIG(field) offsetof(struct store, config.field)
#define PORT(field) offsetof(struct port_config, field)
#define VLAN(field) offsetof(struct vlan_config, field)
#define PRIORITY(field) offsetof(struct priority_config, field)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

#define MAX_SIZE "4GiB"
#define MAX_AGEING "1000000s"

/* clang-format off */
static const struct setting switch_settings[] = {
    {"name", SETTING_CUSTOM, CONFIG(name), "rocesw", .codec = &name_codec,
     .help = "The switch's name: letters, digits, `-`, `_` and `.`"},
    {"socket", SETTING_TEXT, CONFIG(socket),
     .help = "The control socket; by default `/run/rocesw/NAME.sock`"},
    {"cores", SETTING_CUSTOM, STORE(config), "auto", .codec = &cores_codec,
     .help = "A CPU for each worker; workers share one that repeats. `auto` is one worker"},
    {"idle", SETTING_CHOICE, CONFIG(idle), "spin", CHOICES("spin", "sleep"),
     .help = "What an idle worker does; `sleep` frees its CPU on a small machine"},
    {"eal", SETTING_TEXT, CONFIG(eal),
     .help = "Extra arguments for DPDK's EAL"},
    {"stall", SETTING_TIME, CONFIG(stall), "500us", "0", "100ms",
     .help = "The longest gap in polling that headroom allows for"},
    {"hash_seed", SETTING_COUNT, CONFIG(hash_seed), "auto", .flags = AUTO,
     .help = "Seeds the ECMP hash; `auto` differs from switch to switch"},
    {"slow_path", SETTING_CHOICE, CONFIG(slow_path), "auto", CHOICES("auto", "yes", "no"),
     .help = "Gives routed interfaces taps, on which Linux answers ARP, ND and ping; `auto` does "
             "if it is allowed to, except on pcap files and null devices"},
    {"netns", SETTING_CUSTOM, CONFIG(netns), .codec = &netns_codec,
     .help = "The taps' network namespace, as `ip netns` names it; by default a private one"},
    {"neighbor_wait", SETTING_TIME, CONFIG(neighbor_wait), "1s", "1ms", "10s", .flags = LIVE,
     .help = "How long frames wait for their next hop's MAC"},
    {0},
};

static const struct setting buffer_settings[] = {
    {"size", SETTING_BYTES, CONFIG(buffer.size_bytes), "auto", "1KiB", MAX_SIZE, .flags = AUTO,
     .help = "The shared buffer, with reserved buffer and headroom included"},
    {"cell", SETTING_BYTES, CONFIG(buffer.cell_bytes), "256B", "64B", "4096B",
     .help = "A frame takes a whole number of cells"},
    {"descriptors", SETTING_COUNT, CONFIG(buffer.descriptors), "auto", "1", "67108864",
     .flags = AUTO,
     .help = "How many frames (mbufs) the buffer holds, whatever their size"},
    {"shared_headroom", SETTING_BYTES, CONFIG(buffer.shared_headroom_bytes), "0", "0", MAX_SIZE,
     .help = "One pool of headroom for all ports; 0 keeps headroom private"},
    {"policy", SETTING_CUSTOM, STORE(policy_names[POLICY_BUFFER]), "dynamic", .flags = LIVE,
     .codec = &name_codec,
     .help = "How the pool is shared"},
    {0},
};

static const struct setting ecn_settings[] = {
    {"policy", SETTING_CUSTOM, STORE(policy_names[POLICY_MARKING]), "red", .flags = LIVE,
     .codec = &name_codec,
     .help = "Which frames are marked"},
    {0},
};

static const struct setting paths_settings[] = {
    {"policy", SETTING_CUSTOM, STORE(policy_names[POLICY_PATH]), "proactive", .flags = LIVE,
     .codec = &name_codec,
     .help = "How a next hop is chosen"},
    {"dead_after", SETTING_TIME, CONFIG(paths.dead_after), "auto", "10us", "60s",
     .flags = LIVE | AUTO,
     .help = "A path is dead after this long with no answer; `auto` is 1 ms, 16 round trips and 100 "
             "times `stall`"},
    {0},
};

static const struct setting bridge_settings[] = {
    {"ageing", SETTING_TIME, CONFIG(bridge.ageing), "300s", "80ms", MAX_AGEING, .flags = LIVE,
     .help = "How long an idle address stays in the MAC table"},
    {0},
};

static const struct setting qps_settings[] = {
    {"capacity", SETTING_COUNT, CONFIG(qps.capacity), "65536", "1", "4194304",
     .help = "How many QPs each worker tracks"},
    {"ageing", SETTING_TIME, CONFIG(qps.ageing), "10s", "1ms", MAX_AGEING, .flags = LIVE,
     .help = "How long an idle QP stays in the table"},
    {0},
};

static const struct setting watchdog_settings[] = {
    {"action", SETTING_CHOICE, CONFIG(watchdog.action), "alert", .flags = LIVE,
     CHOICES("off", "alert", "drop", "forward"),
     .help = "What happens to a queue in a pause storm"},
    {"detection", SETTING_TIME, CONFIG(watchdog.detection), "200ms", "100ms", "5s", .flags = LIVE,
     .help = "How long a queue is stuck before that is a storm"},
    {"restoration", SETTING_TIME, CONFIG(watchdog.restoration), "auto", "100ms", "60s",
     .flags = LIVE | AUTO,
     .help = "How long without pause ends a storm; `auto` is twice `detection`"},
    {"poll", SETTING_TIME, CONFIG(watchdog.poll), "10ms", "1ms", "1s", .flags = LIVE,
     .help = "How often queues are checked; at most `detection`"},
    {0},
};

static const struct setting forecast_settings[] = {
    {"enabled", SETTING_BOOL, CONFIG(listener.enabled), "no",
     .help = "Listens for forecast datagrams; `rocesw forecast` works without this"},
    {"key_file", SETTING_TEXT, CONFIG(listener.key_file),
     .help = "Holds the secret that senders share; needed if `enabled`"},
    {"listen", SETTING_CUSTOM, CONFIG(listener.listen), "ports", .codec = &listen_codec,
     .help = "Addresses of the switch or of its machine; `ports` is all those of routed ports and "
             "VLANs"},
    {"port", SETTING_COUNT, CONFIG(listener.port), "4792", "1", "65535",
     .help = "The UDP port"},
    {"rate", SETTING_COUNT, CONFIG(listener.rate), "200000", "1", "10000000", .flags = LIVE,
     .help = "The most records taken in a second, from all senders together"},
    {"max_age", SETTING_TIME, CONFIG(listener.max_age), "10s", "1ms", "86400s", .flags = LIVE,
     .help = "How far a datagram's clock may be behind the switch's"},
    {"clock_skew", SETTING_TIME, CONFIG(listener.clock_skew), "1s", "0", "3600s",
     .help = "How far it may be ahead; for so long after its start the switch takes none"},
    {"take_turns", SETTING_BOOL, CONFIG(listener.take_turns), "yes", .flags = LIVE,
     .help = "Where announced jobs want more than the uplinks carry, pauses the hosts of those that have more left to send"},
    {"watermarks", SETTING_BOOL, CONFIG(listener.watermarks), "yes", .flags = LIVE,
     .help = "Lets forecasts change ECN marking: an incast's watermarks move, and other announced transfers are not marked"},
    {0},
};

static const struct setting port_settings[] = {
    {"interface", SETTING_CUSTOM, PORT(interface), .codec = &interface_codec,
     .help = "A Linux interface; give this or `device`. Setting one adds a port to a running switch"},
    {"wait", SETTING_BOOL, PORT(wait), "no", .flags = LIVE,
     .help = "Takes an `interface` that does not exist yet, and stays down until it does"},
    {"device", SETTING_TEXT, PORT(device),
     .help = "A PCI address, or any DPDK device string"},
    {"driver", SETTING_CHOICE, PORT(driver), "packet", CHOICES("packet", "xdp"),
     .help = "How an `interface` is read: by a packet socket, or by AF_XDP"},
    {"kernel", SETTING_TEXT, PORT(kernel),
     .help = "With `driver = xdp`, the management traffic that is left to the kernel"},
    {"enabled", SETTING_BOOL, PORT(enabled), "yes", .flags = LIVE,
     .help = "Whether the port carries frames"},
    {"force_up", SETTING_BOOL, PORT(force_up), "no", .flags = LIVE,
     .help = "Takes the link as up whatever the device says, for a driver that is wrong about it"},
    {"blocked", SETTING_BOOL, PORT(blocked), "no", .flags = LIVE,
     .help = "Holds the egress queues, for experiments"},
    {"drain", SETTING_BOOL, PORT(drain), "no", .flags = LIVE,
     .help = "Moves traffic to the other next hops, QPs in order"},
    {"fabric", SETTING_CHOICE, PORT(fabric), "auto", CHOICES("auto", "yes", "no"), .flags = LIVE,
     .help = "Whether it faces another switch, and so carries probes and markers; `auto` once a "
             "route has had a next hop on it"},
    {"speed", SETTING_SPEED, PORT(speed_bps), "auto", "100K", "1600G",
     .flags = LIVE | AUTO | SETTING_TAKES_UNLIMITED,
     .help = "The shaper's rate, at most 99.9 % of a physical link's. `auto` is that, else "
             "`wire_speed`, else 10G"},
    {"wire_speed", SETTING_SPEED, PORT(wire_speed_bps), "auto", "100K", "400T",
     .flags = LIVE | AUTO,
     .help = "What pause quanta and headroom follow; not below `speed`. `auto` is a physical "
             "link's speed, else the `speed` that the switch started with, else 10G"},
    {"mtu", SETTING_COUNT, PORT(mtu), "4200", "68", "9216", .flags = LIVE,
     .help = "The longest IP packet, in bytes"},
    {"mac", SETTING_CUSTOM, PORT(l3.mac), .flags = LIVE, .codec = &mac_codec,
     .help = "By default a local address made from the names of the switch and the port"},
    {"address", SETTING_CUSTOM, PORT(l3), "none", .flags = LIVE, .codec = &addresses_codec,
     .help = "Makes the port routed; with none it is bridged"},
    {"vlan", SETTING_COUNT, PORT(vlan), "1", "1", "4094", .flags = LIVE | SETTING_TAKES_NONE,
     .help = "The VLAN of untagged frames on a bridged port; by default none if `trunk` has 1"},
    {"trunk", SETTING_CUSTOM, PORT(trunk), "none", .flags = LIVE, .codec = &trunk_codec,
     .help = "The tagged VLANs of a bridged port"},
    {"trust", SETTING_CHOICE, PORT(trust), "dscp", .flags = LIVE, CHOICES("dscp", "pcp"),
     .help = "The field that gives a frame its priority"},
    {"default_priority", SETTING_COUNT, PORT(default_priority), "0", "0", "7", .flags = LIVE,
     .help = "The priority of a frame without that field"},
    {"pfc_send", SETTING_CHOICE, PORT(pfc_send), "frames",
     CHOICES("frames", "backpressure", "tunnel", "off"),
     .help = "How the port pauses its peer: with 802.1Qbb frames, by not reading, or with the "
             "same frames under EtherType 0x88b5"},
    {"pfc_obey", SETTING_CHOICE, PORT(pfc_obey), "software", CHOICES("software", "off", "nic"),
     .help = "Who obeys the peer's pauses: the switch, nobody, or the NIC with a transmit queue "
             "for each priority"},
    {"lldp", SETTING_CHOICE, PORT(lldp), "auto", CHOICES("auto", "yes", "no"), .flags = LIVE,
     .help = "Whether to advertise the port and its PFC, ETS and priorities; `auto` does on a "
             "physical NIC. The neighbour's are always read"},
    {"delay", SETTING_TIME, PORT(delay), "1us", "0", "100ms", .flags = LIVE,
     .help = "One way through the cable and the PHYs, for automatic headroom"},
    {"emulate_delay", SETTING_TIME, PORT(emulate_delay), "0", "0", "1s", .flags = LIVE,
     .help = "Delays every frame that the port sends, as a long cable would. Automatic headroom "
             "allows for as much each way"},
    {"emulate_jitter", SETTING_TIME, PORT(emulate_jitter), "0", "0", "1s", .flags = LIVE,
     .help = "Delays each frame by a random time more, up to this, and keeps their order"},
    {"emulate_loss", SETTING_PROBABILITY, PORT(emulate_loss), "0%", .flags = LIVE,
     .help = "The share of the port's frames that its cable loses, PFC frames included"},
    {"peer_response", SETTING_TIME, PORT(peer_response), "auto", "0", "100ms",
     .flags = LIVE | AUTO,
     .help = "How long the peer takes to obey a pause, for automatic headroom"},
    {"peer_headroom", SETTING_BYTES, PORT(peer_headroom_bytes), "auto", "0", MAX_SIZE,
     .flags = LIVE | AUTO,
     .help = "What the peer can still take after it sends XOFF, against which `doctor` checks the "
             "port's speed; `auto` is a ConnectX's default"},
    {"tx_backlog", SETTING_TIME, PORT(tx_backlog), "auto", "1us", "1s",
     .flags = LIVE | AUTO | SETTING_TAKES_UNLIMITED,
     .help = "The most sending time handed to the device at once; more gives throughput on a busy "
             "worker, and needs more headroom at the peer"},
    {"ring", SETTING_COUNT, PORT(ring_frames), "1024", "64", "16384",
     .flags = SETTING_POWER_OF_TWO,
     .help = "Frames in each of the device's rings. A NIC's transmit ring has 64, and its receive "
             "ring at most 256 under backpressure"},
    {"worker", SETTING_COUNT, PORT(worker), "auto", "0", "31", .flags = AUTO,
     .help = "The worker that owns the egress queues, from 0; `auto` is round-robin"},
    {"rx_queues", SETTING_COUNT, PORT(rx_queues), "1", "1", "32",
     .help = "Receive queues; at most the number of workers"},
    {0},
};

static const struct setting vlan_settings[] = {
    {"address", SETTING_CUSTOM, VLAN(l3), "none", .flags = LIVE, .codec = &addresses_codec,
     .help = "The switch's addresses on the VLAN"},
    {"mac", SETTING_CUSTOM, VLAN(l3.mac), .flags = LIVE, .codec = &mac_codec,
     .help = "By default a local address made from the switch's name and N"},
    {0},
};

/* A port may override all but the first two. Defaults that vary are in priorities.c. */
#define GLOBAL_PRIORITY_KEYS 2

static const struct setting priority_settings[] = {
    {"dscp", SETTING_CUSTOM, offsetof(struct priority_section, dscp), .flags = LIVE,
     .codec = &dscp_codec,
     .help = "Code points that move to this priority; the others stay at DSCP/8"},
    {"pcp", SETTING_CUSTOM, offsetof(struct priority_section, pcp), .flags = LIVE,
     .codec = &pcp_codec,
     .help = "Code points that move to this priority; the others stay at their own number"},
    {"lossless", SETTING_BOOL, PRIORITY(lossless), .flags = LIVE,
     .help = "Pauses the peer instead of dropping; by default yes for 3 and 4"},
    {"strict", SETTING_BOOL, PRIORITY(strict), .flags = LIVE,
     .help = "Is served before the weighted queues; by default yes for 6 and 7"},
    {"weight", SETTING_COUNT, PRIORITY(weight), NULL, "1", "255", .flags = LIVE,
     .help = "The DWRR weight; by default 15 if lossless, else 14"},
    {"reserved", SETTING_BYTES, PRIORITY(reserved_bytes), "2KiB", "0", MAX_SIZE, .flags = LIVE,
     .help = "Buffer reserved for each priority group (PG): one ingress port's priority"},
    {"alpha", SETTING_RATIO, PRIORITY(alpha), NULL, "1/256", "256", .flags = LIVE,
     .help = "A PG may use this times the free pool; by default 1/8 if lossless, "
             "else 8"},
    {"headroom", SETTING_BYTES, PRIORITY(headroom_bytes), "auto", "0", MAX_SIZE,
     .flags = LIVE | AUTO,
     .help = "A PG's buffer for what arrives after it sends XOFF"},
    {"xon", SETTING_BYTES, PRIORITY(xon_bytes), "0", "0", MAX_SIZE, .flags = LIVE,
     .help = "A PG sends XON at or below this much shared use, whatever the limit"},
    {"xon_offset", SETTING_BYTES, PRIORITY(xon_offset_bytes), "auto", "0", MAX_SIZE,
     .flags = LIVE | AUTO,
     .help = "A PG sends XON this far below its limit; `auto` is two full frames"},
    {"queue_alpha", SETTING_RATIO, PRIORITY(queue_alpha), "1", "1/256", "256", .flags = LIVE,
     .help = "A lossy egress queue may use this times the free pool"},
    {"ecn", SETTING_BOOL, PRIORITY(ecn.enabled), "yes", .flags = LIVE,
     .help = "Marks ECN-capable frames as they leave the queue"},
    {"ecn_min", SETTING_BYTES, PRIORITY(ecn.min_bytes), "100KB", "0", MAX_SIZE, .flags = LIVE,
     .help = "The queue length at which marking starts (Kmin)"},
    {"ecn_max", SETTING_BYTES, PRIORITY(ecn.max_bytes), "400KB", "0", MAX_SIZE, .flags = LIVE,
     .help = "The queue length above which every frame is marked (Kmax)"},
    {"ecn_probability", SETTING_PROBABILITY, PRIORITY(ecn.probability), "20%", .flags = LIVE,
     .help = "The share marked at `ecn_max` (Pmax)"},
    {"wred", SETTING_BOOL, PRIORITY(wred.enabled), "no", .flags = LIVE,
     .help = "Drops early at random; has no effect where the priority is lossless"},
    {"wred_min", SETTING_BYTES, PRIORITY(wred.min_bytes), "1MiB", "0", MAX_SIZE, .flags = LIVE,
     .help = "The queue length at which dropping starts"},
    {"wred_max", SETTING_BYTES, PRIORITY(wred.max_bytes), "2MiB", "0", MAX_SIZE, .flags = LIVE,
     .help = "The queue length above which every frame is dropped"},
    {"wred_probability", SETTING_PROBABILITY, PRIORITY(wred.probability), "5%", .flags = LIVE,
     .help = "The share dropped at `wred_max`"},
    {0},
};

const struct section_schema section_schemas[SECTION_KINDS] = {
    [SECTION_SWITCH] = {"switch", switch_settings, "The process and its workers."},
    [SECTION_BUFFER] = {"buffer", buffer_settings, "The shared buffer."},
    [SECTION_ECN] = {"ecn", ecn_settings, "Marking. Its thresholds are in `[priority N]`."},
    [SECTION_PATHS] = {"paths", paths_settings, "The choice among a route's next hops."},
    [SECTION_BRIDGE] = {"bridge", bridge_settings, "The learning bridge."},
    [SECTION_QPS] = {"qps", qps_settings, "The table of queue pairs."},
    [SECTION_WATCHDOG] = {"watchdog", watchdog_settings, "The PFC watchdog."},
    [SECTION_FORECAST] = {"forecast", forecast_settings, "Traffic forecasts."},
    [SECTION_PORT] = {"port NAME", port_settings,
        "One port. NAME has letters, digits, `-`, `_`, `.`, `/` and `:`. No two ports share an "
        "interface or a device."},
    [SECTION_VLAN] = {"vlan N", vlan_settings,
        "A routed interface on VLAN N, from 1 to 4094. Subnets of different ports and VLANs may "
        "not overlap."},
    [SECTION_PRIORITY] = {"priority N", priority_settings,
        "Priority N, from 0 to 7, on every port. A minimum may not be above its maximum."},
    [SECTION_PORT_PRIORITY] = {"port NAME priority N", priority_settings + GLOBAL_PRIORITY_KEYS,
        "Overrides `[priority N]` on one port. It takes the same keys, except `dscp` and `pcp`."},
    [SECTION_ROUTES] = {"routes", NULL,
        "Static routes, all live: `PREFIX = NEXT_HOP, ...` or `PREFIX = drop`. A prefix has no "
        "host bits and is not a connected subnet. Its next hops are of its family, distinct, and "
        "not the switch's own. One that is on no connected subnet is not used. A link-local one, "
        "`fe80::2%PORT` or `fe80::2%vlanN`, serves either family."},
    [SECTION_NEIGHBORS] = {"neighbors", NULL,
        "Static neighbours, all live: `ADDRESS = MAC`, both unicast. One that is on no connected "
        "subnet is not used. A link-local one is written as for a route."},
    [SECTION_PINS] = {"pins", NULL,
        "QPs pinned to a path, all live: `SOURCE-DESTINATION/QP = PORT`, or a next hop's address. "
        "Without `/QP` it holds for every QP from the one host to the other. At most 4096."},
    [SECTION_POLICY] = {"policy NAME", NULL,
        "A policy's own settings."},
};
/* clang-format on */

const enum section_kind policy_sections[POLICY_KINDS] = {
    [POLICY_BUFFER] = SECTION_BUFFER,
    [POLICY_MARKING] = SECTION_ECN,
    [POLICY_PATH] = SECTION_PATHS,
};
