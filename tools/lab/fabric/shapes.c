/* The [fabric] and [link A B] sections. Hosts are numbered first, then leaves, spines and cores. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "tools/lab/fabric/build.h"
#include "tools/lab/fabric/selector.h"

enum shape {
    SHAPE_STAR,
    SHAPE_LEAF_SPINE,
    SHAPE_FAT_TREE,
    SHAPE_FILE,
};

static const char *const shape_names[] = {"star", "leaf-spine", "fat-tree", NULL};

struct fabric_settings {
    unsigned shape;
    const char *topology;
    uint64_t hosts, leaves, spines, k, hosts_per_leaf, cables;
    uint64_t speed_bps, uplink_bps;
    tick_t delay;
    bool ipv6;
    tick_t reconvergence;
};

#define FABRIC(field) offsetof(struct fabric_settings, field)
#define LINK(field) offsetof(struct fabric_link, field)

/* clang-format off */
const struct setting fabric_setting_table[] = {
    {"shape", SETTING_CHOICE, FABRIC(shape), "star", .choices = shape_names,
     .help = "The kind of fabric"},
    {"topology", SETTING_TEXT, FABRIC(topology),
     .help = "An ns-3 topology file, in place of a shape"},
    {"hosts", SETTING_COUNT, FABRIC(hosts), "2", "2", "256",
     .help = "Star: the hosts on its one switch"},
    {"leaves", SETTING_COUNT, FABRIC(leaves), "2", "1", "256",
     .help = "Leaf-spine: the leaves"},
    {"spines", SETTING_COUNT, FABRIC(spines), "2", "1", "64",
     .help = "Leaf-spine: the spines"},
    {"k", SETTING_COUNT, FABRIC(k), "4", "2", "56",
     .help = "Fat tree: the pods, each of k/2 leaves and k/2 spines, under k*k/4 cores; even"},
    {"hosts_per_leaf", SETTING_COUNT, FABRIC(hosts_per_leaf), "auto", "1", "255",
     .flags = SETTING_TAKES_AUTO,
     .help = "Leaf-spine and fat tree; `auto` is as many as a leaf has uplinks"},
    {"cables", SETTING_COUNT, FABRIC(cables), "1", "1", "64",
     .help = "Leaf-spine and fat tree: parallel cables between two switches"},
    {"speed", SETTING_SPEED, FABRIC(speed_bps), "100G", FABRIC_MIN_SPEED, FABRIC_MAX_SPEED,
     .help = "Of the hosts' links"},
    {"uplink_speed", SETTING_SPEED, FABRIC(uplink_bps), "auto", FABRIC_MIN_SPEED, FABRIC_MAX_SPEED,
     .flags = SETTING_TAKES_AUTO, .help = "Of the links between switches; `auto` is `speed`"},
    {"delay", SETTING_TIME, FABRIC(delay), "1us", "0", FABRIC_MAX_DELAY,
     .help = "Of each link, one way"},
    {"ipv6", SETTING_BOOL, FABRIC(ipv6), "no",
     .help = "Address the fabric with IPv6 rather than IPv4"},
    {"reconvergence", SETTING_TIME, FABRIC(reconvergence), "100us", "0", "3600s",
     .help = "How long after a link fails or returns the routes of all switches follow"},
    {0},
};

const struct setting link_setting_table[] = {
    {"speed", SETTING_SPEED, LINK(speed_bps), NULL, FABRIC_MIN_SPEED, FABRIC_MAX_SPEED,
     .help = "In each direction"},
    {"delay", SETTING_TIME, LINK(delay), NULL, "0", FABRIC_MAX_DELAY,
     .help = "One way"},
    {"error_rate", SETTING_PROBABILITY, LINK(error_rate),
     .help = "The share of frames that are lost, at random and unnoticed by the switches"},
    {"capture", SETTING_BOOL, LINK(capture),
     .help = "Write its frames to `A-B.pcap` among the results"},
    {0},
};
/* clang-format on */

#define TREES (1U << SHAPE_LEAF_SPINE | 1U << SHAPE_FAT_TREE)
#define GENERATED (1U << SHAPE_STAR | TREES)

/* A key that the shape would ignore is refused, unless it was meant for an earlier file's shape. */
static int check_keys_suit(const struct ini *ini, const struct ini_section *section,
                           enum shape shape, const struct ini_entry *chooser, struct error *error)
{
    static const struct {
        const char *key;
        unsigned shapes;
    } uses[] = {
        {"shape", GENERATED},
        {"topology", 1U << SHAPE_FILE},
        {"hosts", 1U << SHAPE_STAR},
        {"leaves", 1U << SHAPE_LEAF_SPINE},
        {"spines", 1U << SHAPE_LEAF_SPINE},
        {"k", 1U << SHAPE_FAT_TREE},
        {"hosts_per_leaf", TREES},
        {"cables", TREES},
        {"uplink_speed", TREES},
        {"speed", GENERATED},
        {"delay", GENERATED},
    };

    for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
        const struct ini_entry *entry = ini_find(section, uses[i].key);

        if (!entry || uses[i].shapes >> shape & 1 ||
            (chooser && entry->place.layer < chooser->place.layer))
            continue;
        if (shape == SHAPE_FILE)
            return ini_refuse(ini, entry, error,
                              "does not apply to a topology file, whose links [link A B] changes");
        return ini_refuse(ini, entry, error, "does not apply to shape = %s", shape_names[shape]);
    }
    return 0;
}

/*
 * Every shape is a set of pods. Each leaf links to all spines of its pod, and spine n of every pod
 * links to the nth set of cores.
 */
struct tree {
    uint32_t pods, leaves, spines; /* of a pod */
    uint32_t hosts;                /* of a leaf */
    uint32_t cores;                /* of a spine */
};

static struct tree tree_of(const struct fabric_settings *settings)
{
    uint32_t half = (uint32_t)settings->k / 2;
    struct tree tree = {.pods = 2 * half, .leaves = half, .spines = half, .cores = half};

    if (settings->shape == SHAPE_STAR)
        return (struct tree){.pods = 1, .leaves = 1, .hosts = (uint32_t)settings->hosts};
    if (settings->shape == SHAPE_LEAF_SPINE)
        tree = (struct tree){
            .pods = 1, .leaves = (uint32_t)settings->leaves, .spines = (uint32_t)settings->spines};
    tree.hosts =
        (uint32_t)(settings->hosts_per_leaf == SETTING_AUTO ? tree.spines * settings->cables
                                                            : settings->hosts_per_leaf);
    return tree;
}

/* Joins a switch to `count` switches above it, from `first`. */
static int join_upward(struct fabric *fabric, const struct fabric_settings *settings, uint32_t node,
                       uint32_t first, uint32_t count, struct error *error)
{
    struct fabric_link link = {
        .ends = {{.node = node}},
        .speed_bps =
            settings->uplink_bps == SETTING_AUTO ? settings->speed_bps : settings->uplink_bps,
        .delay = settings->delay,
    };
    int result = 0;

    for (uint32_t i = 0; i < count * settings->cables && !result; i++) {
        link.ends[1].node = first + i / (uint32_t)settings->cables;
        result = fabric_join(fabric, &link, error);
    }
    return result;
}

static int build_tree(struct fabric *fabric, const struct fabric_settings *settings,
                      struct error *error)
{
    struct tree tree = tree_of(settings);
    uint32_t leaves = tree.pods * tree.leaves, spines = tree.pods * tree.spines;
    uint32_t hosts = leaves * tree.hosts;
    uint32_t first_spine = hosts + leaves, first_core = first_spine + spines;
    int result = fabric_allocate(
        fabric, hosts, leaves + spines + tree.spines * tree.cores,
        hosts + settings->cables * (leaves * tree.spines + spines * tree.cores), error);

    for (uint32_t node = hosts; !result && node < fabric->node_count; node++)
        fabric->nodes[node].role = ROLE_LEAF;
    for (uint32_t host = 0; host < hosts && !result; host++) {
        const struct fabric_link link = {
            .ends = {{.node = host}, {.node = hosts + host / tree.hosts}},
            .speed_bps = settings->speed_bps,
            .delay = settings->delay,
        };

        result = fabric_join(fabric, &link, error);
    }
    for (uint32_t leaf = 0; leaf < leaves && !result; leaf++)
        result = join_upward(fabric, settings, hosts + leaf,
                             first_spine + leaf / tree.leaves * tree.spines, tree.spines, error);
    for (uint32_t spine = 0; spine < spines && !result; spine++)
        result = join_upward(fabric, settings, first_spine + spine,
                             first_core + spine % tree.spines * tree.cores, tree.cores, error);
    return result ? result : fabric_finish(fabric, false, error);
}

/* A path in a file is relative to that file. */
static int read_named_topology(struct fabric *fabric, const struct ini *ini,
                               const struct ini_entry *entry, struct error *error)
{
    const char *file = entry->place.file ? ini->files[entry->place.file - 1] : "";
    const char *name = entry->value[0] == '/' ? file : basename(file);
    char path[PATH_MAX] = "";

    text_append(path, sizeof(path), "%.*s%s", (int)(name - file), file, entry->value);
    return topology_read(fabric, path, error);
}

static int make_shape(struct fabric *fabric, const struct ini *ini,
                      const struct fabric_settings *settings, struct error *error)
{
    const struct ini_section *section = ini_section(ini, "fabric");
    const struct ini_entry *file = ini_find(section, "topology");
    const struct ini_entry *chooser = ini_later(ini_find(section, "shape"), file);
    enum shape shape = file && chooser == file ? SHAPE_FILE : settings->shape;

    if (!section)
        return error_set(error, EINVAL,
                         "there is no fabric: give --topology FILE, or a [fabric] section");
    if (check_keys_suit(ini, section, shape, chooser, error))
        return -EINVAL;
    if (shape == SHAPE_FAT_TREE && settings->k % 2)
        return ini_refuse(ini, ini_find(section, "k"), error, "must be even");
    if (file && shape == SHAPE_FILE)
        return read_named_topology(fabric, ini, file, error);

    int result = build_tree(fabric, settings, error);
    return result == -EINVAL ? ini_locate(ini, section->place, error) : result;
}

/* Applies the [link A B] sections whose two selectors' levels add up to `level`. */
static int adjust_links(struct fabric *fabric, const struct ini *ini, unsigned level,
                        struct error *error)
{
    for (size_t i = 0; i < ini->section_count; i++) {
        const struct ini_section *section = ini->sections[i];
        struct selector pair[2];
        struct ini_name word;
        const char *ends = first_word(section->name, &word);

        if (strcasecmp(word.text, "link"))
            continue;
        if (link_selector_parse(fabric, ends, pair, error))
            return ini_locate(ini, section->place, error);
        if (pair[0].level + pair[1].level != level)
            continue;
        for (uint32_t link = 0; link < fabric->link_count; link++)
            if (selects_link(fabric, pair, link) &&
                settings_read(link_setting_table, ini, section, &fabric->links[link], error))
                return -EINVAL;
    }
    return 0;
}

int fabric_load(struct fabric *fabric, const struct ini *ini, const char *topology_path,
                struct error *error)
{
    struct fabric_settings settings = {0};
    int result =
        settings_load(fabric_setting_table, ini, ini_section(ini, "fabric"), &settings, error);

    if (!result)
        result = topology_path ? topology_read(fabric, topology_path, error)
                               : make_shape(fabric, ini, &settings, error);
    fabric->ipv6 = settings.ipv6;
    fabric->reconvergence = settings.reconvergence;
    for (unsigned level = 0; level < 2 * SELECTOR_LEVELS && !result; level++)
        result = adjust_links(fabric, ini, level, error);
    return result;
}
