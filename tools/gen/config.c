#include "tools/gen/config.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "lib/text.h"
#include "tools/gen/schema.h"

#define DEFAULT_DURATION TICKS_PER_S
#define SPARE_TIME (10 * TICKS_PER_S)
#define LONGEST_RUN_S 31536000.0

static bool is_set(const struct mac_address *mac)
{
    return memcmp(mac, &(struct mac_address){{0}}, sizeof(*mac)) != 0;
}

bool gen_config_on_link(const struct gen_host_config *from, const struct gen_host_config *to)
{
    return prefix_contains(&from->address, &to->address.address);
}

const struct mac_address *gen_config_next_hop(const struct gen_host_config *from,
                                              const struct gen_host_config *to,
                                              const struct ip_address **ask)
{
    if (gen_config_on_link(from, to)) {
        *ask = &to->address.address;
        return from->ask_peers ? NULL : &to->spec.mac;
    }
    *ask = &from->gateway;
    return is_set(&from->gateway_mac) ? &from->gateway_mac : NULL;
}

/* Reads the defaults, then the section for all, then `own`, which may be null. */
static int load(const struct gen_config *config, enum gen_section kind,
                const struct ini_section *own, void *values, struct error *error)
{
    const struct gen_section_schema *schema = &gen_sections[kind];
    int result = settings_load(schema->settings, &config->ini,
                               ini_section(&config->ini, schema->name), values, error);

    return result ? result : settings_read(schema->settings, &config->ini, own, values, error);
}

static int load_host_part(const struct gen_config *config, enum gen_section kind,
                          const struct ini_section *host, void *values, struct error *error)
{
    struct ini_name name = {""};

    APPEND(&name, "%s %s", host->name, gen_sections[kind].name);
    return load(config, kind, ini_section(&config->ini, name.text), values, error);
}

/* The NAME of [host NAME] or [traffic NAME], and what follows it. */
static const char *name_in(const struct ini_section *section)
{
    return strchr(section->name, ' ') + 1;
}

static int locate_in_section(const struct gen_config *config, const struct ini_section *section,
                             struct error *error)
{
    if (!section)
        return -EINVAL;
    error_prefix(error, "[%s]", section->name);
    return ini_locate(&config->ini, section->place, error);
}

static void fill_in_host(struct gen_config *config, struct gen_host_config *host)
{
    uint8_t number = (uint8_t)(host - config->hosts + 1);

    if (!is_set(&host->spec.mac))
        host->spec.mac = (struct mac_address){{0x02, 0x67, 0x65, 0x6e, 0, number}};
    if (!host->address.address.version)
        host->address = host->ipv6 ? (struct ip_prefix){{6, {0xfd, [15] = number}}, 64}
                                   : (struct ip_prefix){{4, {10, 0, 0, number}}, 24};
    host->spec.address = host->address.address;
    host->spec.vlan = (uint16_t)host->vlan;
    host->spec.catch_up = config->run.catch_up;
    host->spec.dscp_priority = config->dscp_priority;
    host->spec.first_qp_number = 0x100 + (uint32_t)random_below(&config->random, 0x10000);
}

static bool same_text(const char *a, const char *b)
{
    return a && b && !strcmp(a, b);
}

static int check_host(const struct gen_config *config, const struct gen_host_config *host,
                      struct error *error)
{
    if (!config->run.pcap && !host->interface == !host->device)
        return error_set(error, EINVAL, "a host needs an interface or a device, and not both");
    if (host->gateway.version && host->gateway.version != host->spec.address.version)
        return error_set(error, EINVAL, "the gateway %s and the address %s differ in IP version",
                         ip_text(&host->gateway).text, prefix_text(&host->address).text);
    for (const struct gen_host_config *other = config->hosts; other < host; other++) {
        const char *shared = NULL;

        if (same_text(host->interface, other->interface) || same_text(host->device, other->device))
            shared = "port";
        else if (!ip_compare(&host->spec.address, &other->spec.address) &&
                 host->vlan == other->vlan)
            shared = "address";
        else if (!memcmp(&host->spec.mac, &other->spec.mac, sizeof(host->spec.mac)))
            shared = "MAC";
        if (shared)
            return error_set(error, EINVAL, "host %s has the same %s", other->name, shared);
    }
    return 0;
}

static int add_host(struct gen_config *config, const struct ini_section *section,
                    struct error *error)
{
    if (config->host_count == GEN_MAX_HOSTS) {
        error_set(error, E2BIG, "there are more than %d hosts", GEN_MAX_HOSTS);
        return locate_in_section(config, section, error);
    }

    struct gen_host_config *host = &config->hosts[config->host_count++];
    host->name = name_in(section);
    if (load(config, GEN_HOSTS, section, host, error) ||
        load_host_part(config, GEN_NIC, section, &host->spec.nic, error) ||
        load_host_part(config, GEN_DCQCN, section, &host->spec.dcqcn, error))
        return -EINVAL;
    host->ask_peers &= !config->run.pcap;
    fill_in_host(config, host);
    return check_host(config, host, error) ? locate_in_section(config, section, error) : 0;
}

static int check_host_part(const struct gen_config *config, const struct ini_section *section,
                           struct error *error)
{
    struct ini_name host = {""};

    APPEND(&host, "%.*s", (int)(strrchr(section->name, ' ') - section->name), section->name);
    if (ini_section(&config->ini, host.text))
        return 0;
    error_set(error, EINVAL, "there is no [%s]", host.text);
    return locate_in_section(config, section, error);
}

static int add_hosts(struct gen_config *config, struct error *error)
{
    const struct ini_section *shared = ini_section(&config->ini, gen_sections[GEN_HOSTS].name);
    int result = 0;

    for (const struct ini_entry *entry = NULL; (entry = ini_next(shared, entry));)
        if (gen_key_is_unique(entry->key))
            return ini_refuse(&config->ini, entry, error, "hosts cannot share it; use [host NAME]");
    for (size_t i = 0; i < config->ini.section_count && !result; i++) {
        const struct ini_section *section = config->ini.sections[i];

        if (section->kind == GEN_KIND_HOST)
            result = add_host(config, section, error);
        else if (section->kind == GEN_KIND_HOST_PART)
            result = check_host_part(config, section, error);
    }
    if (!result && !config->host_count)
        return error_set(error, EINVAL,
                         "there are no hosts: name their ports, or give a file with [host NAME] "
                         "sections; --help shows how");
    return result;
}

static int check_traffic(struct gen_config *config, const struct gen_traffic_config *traffic,
                         struct error *error)
{
    if (traffic->rate_bps && traffic->rate_bps / traffic->qps < HOST_MIN_BPS)
        return error_set(error, EINVAL, "the rate leaves each QP less than 100K");
    if (traffic->bytes / traffic->qps / traffic->message_bytes >= HOST_MAX_REPEATS)
        return error_set(error, EINVAL, "that many bytes need larger messages");
    if (traffic->compute && (!traffic->bytes || config->run.pcap))
        return error_set(error, EINVAL,
                         "compute needs the bytes of a step, and ports rather than pcap");
    if (traffic->priority == SETTING_AUTO)
        return 0;
    for (const struct gen_traffic_config *other = config->traffic; other < traffic; other++)
        if (other->dscp == traffic->dscp && other->priority != SETTING_AUTO &&
            other->priority != traffic->priority)
            return error_set(error, EINVAL, "[traffic %s] gives the same DSCP another priority",
                             other->name);
    config->dscp_priority[traffic->dscp] = (uint8_t)traffic->priority;
    return 0;
}

/* `own` is a [traffic NAME], or null if [traffic] stands alone. */
static int add_traffic(struct gen_config *config, const struct ini_section *own,
                       struct error *error)
{
    if (config->traffic_count == GEN_MAX_TRAFFIC) {
        error_set(error, E2BIG, "there are more than %d [traffic NAME] sections", GEN_MAX_TRAFFIC);
        return locate_in_section(config, own, error);
    }

    struct gen_traffic_config *traffic = &config->traffic[config->traffic_count++];
    if (load(config, GEN_TRAFFIC, own, traffic, error))
        return -EINVAL;
    traffic->name = own ? name_in(own) : gen_pattern_names[traffic->pattern];
    if (traffic->duration == SETTING_AUTO)
        traffic->duration = (traffic->bytes && !traffic->compute) || config->run.pcap
                                ? SETTING_NONE
                                : DEFAULT_DURATION;
    if (check_traffic(config, traffic, error) || gen_config_add_flows(config, traffic, error))
        return locate_in_section(config, own ? own : ini_section(&config->ini, "traffic"), error);
    return 0;
}

static int add_all_traffic(struct gen_config *config, struct error *error)
{
    int result = 0;

    for (unsigned dscp = 0; dscp < DSCP_VALUES; dscp++)
        config->dscp_priority[dscp] = (uint8_t)(dscp / 8);
    for (size_t i = 0; i < config->ini.section_count && !result; i++)
        if (config->ini.sections[i]->kind == GEN_KIND_TRAFFIC)
            result = add_traffic(config, config->ini.sections[i], error);
    return result || config->traffic_count ? result : add_traffic(config, NULL, error);
}

/* How long a flow would take alone, headers included. */
static double seconds_needed(const struct gen_config *config, const struct gen_flow_config *flow)
{
    const struct gen_traffic_config *traffic = flow->traffic;
    const struct host_spec *sender = &config->hosts[flow->ends[0]].spec;
    uint64_t payload = min_u64(sender->nic.path_mtu, traffic->message_bytes);
    uint64_t overhead = wire_bytes(host_max_frame_bytes(sender)) - sender->nic.path_mtu;
    uint64_t bps = min_u64(sender->speed_bps, config->hosts[flow->ends[1]].spec.speed_bps);

    if (traffic->rate_bps)
        bps = min_u64(bps, traffic->rate_bps);
    return 8 * (double)traffic->bytes * (1 + (double)overhead / (double)payload) / (double)bps;
}

static tick_t automatic_timeout(const struct gen_config *config)
{
    tick_t last_end = 0;
    double seconds = 0;

    for (unsigned i = 0; i < config->traffic_count; i++)
        last_end = max_u64(last_end, config->traffic[i].start + config->traffic[i].duration);
    for (size_t i = 0; i < config->flow_count; i++)
        if (!config->flows[i].traffic->duration)
            seconds += 10 * seconds_needed(config, &config->flows[i]);
    if (seconds > LONGEST_RUN_S)
        seconds = LONGEST_RUN_S;
    return config->run.connect_timeout + config->run.settle + last_end +
           (tick_t)(seconds * (double)TICKS_PER_S) + config->run.linger + SPARE_TIME;
}

/* With --pcap no port is needed, so the user may have named no host. Adds two in that case. */
static int add_default_hosts(struct gen_config *config, struct error *error)
{
    static const struct ini_item hosts[] = {{"host h1", .line = 1}, {"host h2", .line = 2}};
    static const struct ini_source pair = {
        .name = "the defaults", .items = hosts, .item_count = ARRAY_SIZE(hosts)};

    for (size_t i = 0; i < config->ini.section_count; i++)
        if (config->ini.sections[i]->kind == GEN_KIND_HOST)
            return 0;
    return ini_add(&config->ini, &pair, &gen_ini_rules, error);
}

int gen_config_build(struct gen_config *config, struct error *error)
{
    int result = load(config, GEN_RUN, NULL, &config->run, error);

    config->random.state = config->run.seed;
    if (!result && config->run.pcap)
        result = add_default_hosts(config, error);
    if (!result)
        result = add_hosts(config, error);
    if (!result)
        result = add_all_traffic(config, error);
    if (!result && config->run.timeout == SETTING_AUTO)
        config->run.timeout = automatic_timeout(config);
    return result;
}

void gen_config_release(struct gen_config *config)
{
    free(config->flows);
    ini_free(&config->ini);
}
