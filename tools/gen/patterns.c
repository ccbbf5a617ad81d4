/* Traffic patterns: which host sends to which. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/text.h"
#include "tools/gen/config.h"

struct host_set {
    unsigned count;
    unsigned members[GEN_MAX_HOSTS];
    uint64_t mask;
};

static void join(struct host_set *set, unsigned host)
{
    if (!(set->mask >> host & 1))
        set->members[set->count++] = host;
    set->mask |= UINT64_C(1) << host;
}

/* Adds the hosts from `first` up to `end`, but for those in `except`. */
static void join_range(struct host_set *set, unsigned first, unsigned end, uint64_t except)
{
    for (unsigned host = first; host < end; host++)
        if (!(except >> host & 1))
            join(set, host);
}

static int join_named(const struct gen_config *config, const char *name, struct host_set *set,
                      struct error *error)
{
    struct nearest_word nearest = {.word = name};

    if (!strcasecmp(name, "all")) {
        join_range(set, 0, config->host_count, 0);
        return 0;
    }
    for (unsigned host = 0; host < config->host_count; host++) {
        if (!strcasecmp(name, config->hosts[host].name)) {
            join(set, host);
            return 0;
        }
        nearest_offer(&nearest, config->hosts[host].name);
    }
    error_set(error, EINVAL, "there is no host '%.64s'", name);
    nearest_suggest(&nearest, error);
    return -EINVAL;
}

static int read_host_set(const struct gen_config *config, const char *list, struct host_set *set,
                         struct error *error)
{
    struct ini_name name;
    int result = 0;

    while (list && !result && list_next(&list, &name))
        result = join_named(config, name.text, set, error);
    return result;
}

/* Chooses the senders or receivers that the user left out. */
static void complete_host_sets(const struct gen_config *config, enum gen_pattern pattern,
                               struct host_set *senders, struct host_set *receivers)
{
    unsigned count = config->host_count;

    if (pattern == PATTERN_PERMUTATION) {
        if (!senders->count && !receivers->count)
            join_range(senders, 0, count, 0);
        if (!senders->count)
            *senders = *receivers;
        if (!receivers->count)
            *receivers = *senders;
        return;
    }
    if (!receivers->count && pattern == PATTERN_INCAST)
        join_range(receivers, count - 1, count, 0);
    if (!receivers->count && !senders->count)
        join_range(senders, 0, count / 2, 0);
    if (!receivers->count)
        join_range(receivers, 0, count, senders->mask);
    if (!senders->count)
        join_range(senders, 0, count, receivers->mask);
}

static int check_reach(const struct gen_host_config *from, const struct gen_host_config *to,
                       struct error *error)
{
    const struct ip_address *ask;

    if (from == to)
        return error_set(error, EINVAL, "host %s would send to itself", from->name);
    if (from->spec.address.version != to->spec.address.version)
        return error_set(error, EINVAL, "hosts %s and %s differ in IP version", from->name,
                         to->name);
    if (!gen_config_next_hop(from, to, &ask) && !ask->version)
        return error_set(error, EINVAL,
                         "host %s (%s) needs a gateway or a gateway_mac to reach host %s (%s)",
                         from->name, prefix_text(&from->address).text, to->name,
                         ip_text(&to->spec.address).text);
    return 0;
}

static int add_flow(struct gen_config *config, const struct gen_traffic_config *traffic,
                    unsigned from, unsigned to, struct error *error)
{
    const struct ip_address *ask;

    if (config->run.pcap && !gen_config_next_hop(&config->hosts[from], &config->hosts[to], &ask) &&
        config->hosts[from].spec.address.version == config->hosts[to].spec.address.version)
        return error_set(error, EINVAL,
                         "host %s needs a gateway_mac to reach host %s, since a file cannot ask",
                         config->hosts[from].name, config->hosts[to].name);
    if (check_reach(&config->hosts[from], &config->hosts[to], error) ||
        (!config->run.pcap && check_reach(&config->hosts[to], &config->hosts[from], error)))
        return -EINVAL;
    config->qp_count += traffic->qps;
    if (config->qp_count > GEN_MAX_QPS)
        return error_set(error, E2BIG, "the flows have more than %d QPs in all", GEN_MAX_QPS);
    config->flows[config->flow_count++] = (struct gen_flow_config){traffic, {from, to}};
    return 0;
}

/* Shuffles until no host is paired with itself, which takes about three tries. */
static void shuffle(struct random *random, const struct host_set *senders,
                    struct host_set *receivers)
{
    for (bool clash = true; clash;) {
        clash = false;
        for (unsigned i = receivers->count - 1; i > 0; i--) {
            unsigned other = (unsigned)random_below(random, i + 1);
            unsigned member = receivers->members[other];

            receivers->members[other] = receivers->members[i];
            receivers->members[i] = member;
        }
        for (unsigned i = 0; receivers->count > 1 && i < receivers->count; i++)
            clash |= senders->members[i] == receivers->members[i];
    }
}

static int pair_up(struct gen_config *config, const struct gen_traffic_config *traffic,
                   const struct host_set *senders, const struct host_set *receivers,
                   struct error *error)
{
    int result = 0;

    for (unsigned i = 0; i < senders->count && !result; i++) {
        unsigned from = senders->members[i];

        if (traffic->pattern != PATTERN_INCAST) {
            result =
                add_flow(config, traffic, from, receivers->members[i % receivers->count], error);
            continue;
        }
        for (unsigned j = 0; j < receivers->count && !result; j++)
            if (from != receivers->members[j] || senders->count * receivers->count == 1)
                result = add_flow(config, traffic, from, receivers->members[j], error);
    }
    return result;
}

int gen_config_add_flows(struct gen_config *config, const struct gen_traffic_config *traffic,
                         struct error *error)
{
    struct host_set senders = {0};
    struct host_set receivers = {0};

    if (read_host_set(config, traffic->senders, &senders, error) ||
        read_host_set(config, traffic->receivers, &receivers, error))
        return -EINVAL;
    if (traffic->pattern == PATTERN_NONE)
        return 0;
    complete_host_sets(config, traffic->pattern, &senders, &receivers);
    if (!senders.count || !receivers.count)
        return error_set(error, EINVAL, "no host is left to %s; traffic needs two hosts or more",
                         senders.count ? "receive" : "send");
    if (traffic->pattern == PATTERN_PERMUTATION) {
        if (senders.count != receivers.count)
            return error_set(error, EINVAL, "a permutation needs as many senders as receivers");
        shuffle(&config->random, &senders, &receivers);
    }

    struct gen_flow_config *flows =
        reallocarray(config->flows, config->flow_count + (size_t)senders.count * receivers.count,
                     sizeof(*flows));
    if (!flows)
        return error_no_memory(error);
    config->flows = flows;
    return pair_up(config, traffic, &senders, &receivers, error);
}
