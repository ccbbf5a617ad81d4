/* htsim's fat-tree files: three counts, and then each tier's radixes, speed and latencies. */
#include <errno.h>
#include <inttypes.h>

#include "lib/config/config.h"
#include "tools/lab/fabric/build.h"
#include "tools/lab/traffic/tokens.h"

#define GIGABIT UINT64_C(1000000000)
#define MAX_GBPS 1600
#define MAX_LATENCY_NS 50000000

enum key {
    KEY_NODES, /* of the whole file, from here */
    KEY_TIERS,
    KEY_POD_SIZE,
    KEY_TIER,
    KEY_SPEED, /* of a tier, from here */
    KEY_RADIX_DOWN,
    KEY_RADIX_UP,
    KEY_BUNDLE,
    KEY_LINK_LATENCY,
    KEY_SWITCH_LATENCY,
    KEY_OVERSUBSCRIBED, /* follows from the radixes */
    KEY_QUEUE_UP,
    KEY_QUEUE_DOWN,
    KEYS,
};

static const char *const key_names[KEYS] = {
    "Nodes",
    "Tiers",
    "Podsize",
    "Tier",
    "Downlink_speed_Gbps",
    "Radix_Down",
    "Radix_Up",
    "Bundle",
    "Downlink_Latency_ns",
    "Switch_Latency_ns",
    "Oversubscribed",
    "Queue_Up",
    "Queue_Down",
};

static const uint64_t key_ranges[KEYS][2] = {
    {2, FABRIC_MAX_HOSTS}, {2, CLOS_TIERS},     {1, FABRIC_MAX_HOSTS}, {0, CLOS_TIERS - 1},
    {1, MAX_GBPS},         {1, MAX_PORTS},      {1, MAX_PORTS},        {1, MAX_PORTS},
    {0, MAX_LATENCY_NS},   {0, MAX_LATENCY_NS}, {1, MAX_PORTS},        {0, UINT64_MAX},
    {0, UINT64_MAX},
};

/* By tier and key. Those of the whole file are in tier 0. */
struct htsim_file {
    struct tokens *tokens;
    uint64_t values[CLOS_TIERS][KEYS];
    uint32_t lines[CLOS_TIERS][KEYS]; /* 0 if not given */
};

bool htsim_begins_with(const char *word)
{
    return word_index(word, key_names, KEYS) < KEY_TIER;
}

static int read_line(struct htsim_file *file, struct error *error)
{
    const struct tokens *tokens = file->tokens;
    const size_t key = word_index(tokens->words[0], key_names, KEYS);
    const uint64_t tier = key > KEY_TIER ? file->values[0][KEY_TIER] : 0;

    if (key == KEYS)
        return tokens_refuse(tokens, error, "'%.60s' is not a key of htsim's topologies",
                             tokens->words[0]);
    if (key > KEY_TIER && !file->lines[0][KEY_TIER])
        return tokens_refuse(tokens, error, "%s belongs after a Tier line", key_names[key]);
    if (key != KEY_TIER && file->lines[tier][key])
        return tokens_refuse(tokens, error, "%s is already on line %u", key_names[key],
                             file->lines[tier][key]);
    if (key >= KEY_QUEUE_UP)
        tokens_warn(tokens, "%s is ignored, since [buffer] sizes the queues", key_names[key]);
    file->lines[tier][key] = tokens->line;
    if (tokens_expect(tokens, 2, "KEY NUMBER", error))
        return -EINVAL;
    return tokens_whole(tokens, 1, key_names[key], key_ranges[key][0], key_ranges[key][1],
                        &file->values[tier][key], error);
}

static int check_complete(struct htsim_file *file, struct error *error)
{
    const uint64_t tiers = file->values[0][KEY_TIERS];

    for (enum key key = 0; key < KEY_TIER; key++)
        if (!file->lines[0][key])
            return tokens_refuse(file->tokens, error, "the file has no %s", key_names[key]);
    for (uint64_t tier = 0; tier < tiers; tier++)
        for (enum key key = KEY_SPEED; key < KEY_RADIX_UP + (tier + 1 < tiers); key++)
            if (!file->lines[tier][key])
                return tokens_refuse(file->tokens, error, "tier %" PRIu64 " has no %s", tier,
                                     key_names[key]);
    return 0;
}

/* Refuses a key's value, at its line, unless it `holds`. */
static int require(struct htsim_file *file, bool holds, unsigned tier, enum key key,
                   const char *what, uint64_t number, struct error *error)
{
    if (holds)
        return 0;
    file->tokens->line = file->lines[tier][key];
    return tokens_refuse(file->tokens, error, "%s must be %s, which is %" PRIu64, key_names[key],
                         what, number);
}

/* A switch's latency is shared between the link that a frame comes by and the one it leaves by. */
static struct clos_tier tier_of(const struct htsim_file *file, unsigned tier)
{
    const uint64_t *own = file->values[tier];
    uint64_t switches_ns =
        own[KEY_SWITCH_LATENCY] + (tier ? file->values[tier - 1][KEY_SWITCH_LATENCY] : 0);

    return (struct clos_tier){(uint32_t)max_u64(own[KEY_BUNDLE], 1), own[KEY_SPEED] * GIGABIT,
                              own[KEY_LINK_LATENCY] * TICKS_PER_NS +
                                  switches_ns * TICKS_PER_NS / 2};
}

static int shape_of(struct htsim_file *file, struct clos *clos, struct error *error)
{
    const uint64_t *leaf = file->values[0], *spine = file->values[1], *core = file->values[2];
    const uint64_t hosts = leaf[KEY_NODES], pod = leaf[KEY_POD_SIZE];
    const bool has_cores = leaf[KEY_TIERS] == CLOS_TIERS;

    *clos = (struct clos){.hosts = (uint32_t)hosts,
                          .hosts_per_leaf = (uint32_t)leaf[KEY_RADIX_DOWN],
                          .rails = 1,
                          .tiers = {tier_of(file, 0), tier_of(file, 1), tier_of(file, 2)}};

    const uint64_t bundles[] = {clos->tiers[0].cables, clos->tiers[1].cables,
                                clos->tiers[2].cables};
    if (!pod || !clos->hosts_per_leaf)
        return -EINVAL; /* check_complete has refused it */
    clos->pods = (uint32_t)(hosts / pod);
    clos->leaves = (uint32_t)(pod / clos->hosts_per_leaf);
    clos->spines = (uint32_t)(leaf[KEY_RADIX_UP] / bundles[1]);
    clos->cores = has_cores ? (uint32_t)(spine[KEY_RADIX_UP] / bundles[2]) : 0;
    if (require(file, has_cores ? hosts % pod == 0 : hosts == pod, 0, KEY_POD_SIZE,
                has_cores ? "a divisor of Nodes" : "Nodes on two tiers", hosts, error) ||
        require(file, bundles[0] == 1, 0, KEY_BUNDLE, "a host's number of links", 1, error) ||
        require(file, pod % clos->hosts_per_leaf == 0, 0, KEY_RADIX_DOWN, "a divisor of Podsize",
                pod, error) ||
        require(file, leaf[KEY_RADIX_UP] % bundles[1] == 0, 0, KEY_RADIX_UP,
                "a multiple of tier 1's Bundle", bundles[1], error) ||
        require(file, spine[KEY_RADIX_DOWN] == clos->leaves * bundles[1], 1, KEY_RADIX_DOWN,
                "a pod's leaves times Bundle", clos->leaves * bundles[1], error) ||
        require(file, !has_cores || spine[KEY_RADIX_UP] % bundles[2] == 0, 1, KEY_RADIX_UP,
                "a multiple of tier 2's Bundle", bundles[2], error) ||
        require(file, !has_cores || core[KEY_RADIX_DOWN] == clos->pods * bundles[2], 2,
                KEY_RADIX_DOWN, "the pods times Bundle", clos->pods * bundles[2], error))
        return -EINVAL;
    return 0;
}

int htsim_read(struct fabric *fabric, struct tokens *tokens, struct error *error)
{
    struct htsim_file file = {.tokens = tokens};
    struct clos clos;
    int result;

    do
        result = read_line(&file, error);
    while (!result && (result = tokens_next(tokens, error)) > 0);
    if (result)
        return result;
    if (check_complete(&file, error) || shape_of(&file, &clos, error))
        return -EINVAL;
    tokens->line = file.lines[0][KEY_NODES];
    result = clos_build(fabric, &clos, error);
    return result == -EINVAL ? tokens_locate(tokens, error) : result;
}
