#include "tools/gen/schema.h"

#include <errno.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/text.h"
#include "tools/gen/config.h"

#define RUN(field) offsetof(struct gen_run_config, field)
#define HOST(field) offsetof(struct gen_host_config, field)
#define TRAFFIC(field) offsetof(struct gen_traffic_config, field)

static int parse_address(const char *text, void *value, struct error *error)
{
    struct ip_prefix *prefix = value;
    int result = prefix_parse(text, prefix, error);

    return result ? result : unicast_parse(ip_text(&prefix->address).text, &prefix->address, error);
}

static void format_address(const void *value, struct setting_text *out)
{
    APPEND(out, "%s", prefix_text(value).text);
}

static int parse_gateway(const char *text, void *value, struct error *error)
{
    return unicast_parse(text, value, error);
}

static void format_gateway(const void *value, struct setting_text *out)
{
    APPEND(out, "%s", ip_text(value).text);
}

static const struct setting_codec address_codec = {"address/length", false, parse_address,
                                                   format_address};
static const struct setting_codec gateway_codec = {"address", false, parse_gateway, format_gateway};

static const char *const idle_choices[] = {"spin", "sleep", NULL};
const char *const gen_pattern_names[] = {"incast", "permutation", "constant", "none", NULL};
static const char *const verb_choices[] = {"write", "send", NULL};

static const struct setting run_settings[] = {
    {"cpu", SETTING_COUNT, RUN(cpu), "auto", "0", "1023", .flags = SETTING_TAKES_AUTO,
     .help = "CPU of the polling thread; auto lets it run on any"},
    {"idle", SETTING_CHOICE, RUN(idle), "spin", .choices = idle_choices,
     .help = "What that thread does with no frames; sleep shares a small machine"},
    {"eal", SETTING_TEXT, RUN(eal), .help = "Extra arguments for DPDK's EAL"},
    {"seed", SETTING_COUNT, RUN(seed), "1", "0", "9007199254740991",
     .help = "Chooses the permutation, QP numbers and first PSNs"},
    {"timeout", SETTING_TIME, RUN(timeout), "auto", "1ms", "31536000s", .flags = SETTING_TAKES_AUTO,
     .help = "Fail if the whole run takes longer; auto allows connect_timeout, the duration or "
             "ten times what the bytes need, and 10s more"},
    {"connect_timeout", SETTING_TIME, RUN(connect_timeout), "10s", "1ms", "86400s",
     .help = "Fail if links are down, or addresses are unresolved, for this long at the start"},
    {"settle", SETTING_TIME, RUN(settle), "50ms", "0s", "3600s",
     .help = "Wait between the last link coming up and the hosts announcing themselves"},
    {"linger", SETTING_TIME, RUN(linger), "250ms", "0s", "3600s",
     .help = "At the end, missing frames count as lost once none has arrived for this long"},
    {"catch_up", SETTING_TIME, RUN(catch_up), "1ms", "0s", "1s",
     .help = "Most sending time that a backlogged host makes up for when the thread runs late"},
    {"pcap", SETTING_TEXT, RUN(pcap),
     .help = "Open no port, and write the senders' frames to this file; - is standard output"},
    {"pcap_frames", SETTING_COUNT, RUN(pcap_frames), "1024", "1", "8000000",
     .help = "Most frames in that file"},
    {0},
};

static const struct setting traffic_settings[] = {
    {"pattern", SETTING_CHOICE, TRAFFIC(pattern), "incast", .choices = gen_pattern_names,
     .help = "incast: each sender to each receiver; permutation: each to a different one, at "
             "random; constant: in pairs, at a rate that DCQCN leaves alone; none: only answer"},
    {"senders", SETTING_TEXT, TRAFFIC(senders),
     .help = "Names of hosts, or all; by default the others in an incast, all in a permutation, "
             "and the first half in pairs"},
    {"receivers", SETTING_TEXT, TRAFFIC(receivers),
     .help = "Likewise; by default the last host, all, and the others"},
    {"bytes", SETTING_BYTES, TRAFFIC(bytes), "unlimited", "1", "1000TB",
     .flags = SETTING_TAKES_UNLIMITED, .help = "Payload of each flow, shared among its QPs"},
    {"duration", SETTING_TIME, TRAFFIC(duration), "auto", "1us", "2592000s",
     .flags = SETTING_TAKES_AUTO,
     .help = "Stop sending after this long; auto is 1s, or no limit with bytes or pcap"},
    {"start", SETTING_TIME, TRAFFIC(start), "0s", "0s", "86400s",
     .help = "Wait this long before sending"},
    {"compute", SETTING_TIME, TRAFFIC(compute), "none", "1us", "3600s", .flags = SETTING_TAKES_NONE,
     .help = "Send bytes again and again, as a job does: this long after all flows of the section "
             "complete"},
    {"rate", SETTING_SPEED, TRAFFIC(rate_bps), "unlimited", "100K", "10000G",
     .flags = SETTING_TAKES_UNLIMITED,
     .help = "Top rate of each flow on the wire, shared among its QPs"},
    {"qps", SETTING_COUNT, TRAFFIC(qps), "1", "1", "65536", .help = "QPs of each flow"},
    {"message", SETTING_BYTES, TRAFFIC(message_bytes), "64KiB", "1", "2GiB",
     .help = "Size of each message"},
    {"verb", SETTING_CHOICE, TRAFFIC(verb), "write", .choices = verb_choices,
     .help = "The RDMA operation"},
    {"dscp", SETTING_COUNT, TRAFFIC(dscp), "26", "0", "63", .help = "DSCP of the data"},
    {"priority", SETTING_COUNT, TRAFFIC(priority), "auto", "0", "7", .flags = SETTING_TAKES_AUTO,
     .help = "The PFC priority, and PCP, of that DSCP; auto is DSCP / 8"},
    {"ecn", SETTING_BOOL, TRAFFIC(ecn), "yes", .help = "Send ECN-capable frames"},
    {0},
};

static const struct setting host_settings[] = {
    {"interface", SETTING_CUSTOM, HOST(interface), .codec = &interface_codec,
     .help = "A Linux interface; give this or device"},
    {"device", SETTING_TEXT, HOST(device), .help = "A PCI address, or any DPDK device string"},
    {"mac", SETTING_CUSTOM, HOST(spec.mac), .codec = &mac_codec,
     .help = "By default the Nth host has 02:67:65:6e:00:N"},
    {"address", SETTING_CUSTOM, HOST(address), .codec = &address_codec,
     .help = "By default the Nth host has 10.0.0.N/24"},
    {"ipv6", SETTING_BOOL, HOST(ipv6), "no", .help = "Make that default fd00::N/64"},
    {"gateway", SETTING_CUSTOM, HOST(gateway), .codec = &gateway_codec,
     .help = "The router to other subnets, whose MAC is asked for by ARP or ND"},
    {"gateway_mac", SETTING_CUSTOM, HOST(gateway_mac), .codec = &mac_codec,
     .help = "That router's MAC, so that nothing is asked"},
    {"ask_peers", SETTING_BOOL, HOST(ask_peers), "no",
     .help = "Ask for the MACs of peers on the same subnet, though the generator knows them"},
    {"vlan", SETTING_COUNT, HOST(vlan), "none", "1", "4094", .flags = SETTING_TAKES_NONE,
     .help = "Send and expect this VLAN's tag"},
    {"speed", SETTING_SPEED, HOST(spec.speed_bps), "1G", "100K", "10000G", .help = "The line rate"},
    {"wire_speed", SETTING_SPEED, HOST(spec.wire_bps), "auto", "100K", "10000G",
     .flags = SETTING_TAKES_AUTO,
     .help = "The speed that times pause quanta; auto is a physical NIC's link speed, else speed"},
    {"ring", SETTING_COUNT, HOST(ring_frames), "1024", "64", "16384", .flags = SETTING_POWER_OF_TWO,
     .help = "Frames in each of the device's rings"},
    {0},
};

const struct gen_section_schema gen_sections[GEN_SECTIONS] = {
    [GEN_RUN] = {"run", "", "the run as a whole", run_settings},
    [GEN_TRAFFIC] = {"traffic", "", "what is sent; or the defaults of each [traffic NAME]",
                     traffic_settings},
    [GEN_HOSTS] = {"hosts", "", "every host; [host NAME] is for one", host_settings},
    [GEN_NIC] = {"nic", "", "every NIC; [host NAME nic] is for one", nic_setting_table},
    [GEN_DCQCN] = {"dcqcn", "dcqcn", "congestion control; [host NAME dcqcn] is for one host",
                   dcqcn_setting_table},
};

bool gen_key_is_unique(const char *key)
{
    return !strcasecmp(key, "interface") || !strcasecmp(key, "device") || !strcasecmp(key, "mac") ||
           !strcasecmp(key, "address");
}

static int kind_of_named(const char *first, const char *rest)
{
    if (!strcasecmp(first, "traffic") && !*rest)
        return GEN_KIND_TRAFFIC;
    if (strcasecmp(first, "host"))
        return -EINVAL;
    if (!*rest)
        return GEN_KIND_HOST;
    return !strcasecmp(rest, " nic") || !strcasecmp(rest, " dcqcn") ? GEN_KIND_HOST_PART : -EINVAL;
}

static int name_section(const void *context, struct ini_name *name, struct error *error)
{
    const char *rest = name->text;
    struct ini_name first;
    struct ini_name second;

    (void)context;
    for (size_t i = 0; i < GEN_SECTIONS; i++)
        if (!strcasecmp(name->text, gen_sections[i].name))
            return GEN_KIND_SHARED;

    bool is_named = !strchr(rest, ',') && list_next(&rest, &first) && list_next(&rest, &second);
    int kind = is_named ? kind_of_named(first.text, rest) : -EINVAL;
    if (kind < 0)
        return error_set(error, EINVAL,
                         "unknown section [%.80s]; the sections are [run], [traffic], [traffic "
                         "NAME], [hosts], [nic], [dcqcn], [host NAME], [host NAME nic] and [host "
                         "NAME dcqcn]",
                         name->text);
    if (kind == GEN_KIND_HOST && !strcasecmp(second.text, "all"))
        return error_set(error, EINVAL, "no host can be called 'all'; [hosts] is for every host");
    return name_check(second.text, "-_.", error) ? -EINVAL : kind;
}

const struct ini_rules gen_ini_rules = {.name_section = name_section};
