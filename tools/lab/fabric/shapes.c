/* The [fabric] and [link A B] sections. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "tools/lab/fabric/build.h"
#include "tools/lab/fabric/selector.h"

#define USUAL_RAILS 8

enum shape {
    SHAPE_STAR,
    SHAPE_LEAF_SPINE,
    SHAPE_FAT_TREE,
    SHAPE_RAILS,
    SHAPE_FILE,
};

static const char *const shape_names[] = {"star", "leaf-spine", "fat-tree", "rails", NULL};

struct fabric_settings {
    unsigned shape;
    const char *topology;
    uint64_t hosts, leaves, spines, k, hosts_per_leaf, cables, servers, gpus_per_server;
    uint64_t speed_bps, uplink_bps, server_bps;
    tick_t delay, server_delay;
    bool ipv6, ideal;
    tick_t reconvergence;
};

#define FABRIC(field) offsetof(struct fabric_settings, field)
#define LINK(field) offsetof(struct fabric_link, field)

/* clang-format off */
const struct setting fabric_setting_table[] = {
    {"shape", SETTING_CHOICE, FABRIC(shape), "star", .choices = shape_names,
     .help = "The kind of fabric"},
    {"topology", SETTING_TEXT, FABRIC(topology),
     .help = "A topology file of ns-3, SimAI or htsim, in place of a shape"},
    {"hosts", SETTING_COUNT, FABRIC(hosts), "2", "2", "256",
     .help = "Star: the hosts on its one switch"},
    {"leaves", SETTING_COUNT, FABRIC(leaves), "2", "1", "256",
     .help = "Leaf-spine: the leaves"},
    {"spines", SETTING_COUNT, FABRIC(spines), "2", "1", "64",
     .help = "Leaf-spine and rails: the spines"},
    {"k", SETTING_COUNT, FABRIC(k), "4", "2", "56",
     .help = "Fat tree: the pods, each of k/2 leaves and k/2 spines, under k*k/4 cores; even"},
    {"hosts_per_leaf", SETTING_COUNT, FABRIC(hosts_per_leaf), "auto", "1", "255",
     .flags = SETTING_TAKES_AUTO,
     .help = "Not for a star; `auto` is as many as a leaf has uplinks"},
    {"cables", SETTING_COUNT, FABRIC(cables), "1", "1", "64",
     .help = "Not for a star: parallel cables between two switches"},
    {"servers", SETTING_COUNT, FABRIC(servers), "2", "1", "8192",
     .help = "Rails: the servers. Each leaf has the same GPU of `hosts_per_leaf` of them"},
    {"gpus_per_server", SETTING_COUNT, FABRIC(gpus_per_server), "auto", "1", "256",
     .flags = SETTING_TAKES_AUTO,
     .help = "So many hosts in a row share a server; `auto` is 8 on rails, and otherwise 1"},
    {"server_speed", SETTING_SPEED, FABRIC(server_bps), "2400G", "1G", FABRIC_MAX_SERVER_SPEED,
     .help = "At which a GPU sends to the others in its server"},
    {"server_delay", SETTING_TIME, FABRIC(server_delay), "50ns", "0", FABRIC_MAX_DELAY,
     .help = "From one GPU to another in its server"},
    {"speed", SETTING_SPEED, FABRIC(speed_bps), "100G", FABRIC_MIN_SPEED, FABRIC_MAX_SPEED,
     .help = "Of the hosts' links"},
    {"uplink_speed", SETTING_SPEED, FABRIC(uplink_bps), "auto", FABRIC_MIN_SPEED, FABRIC_MAX_SPEED,
     .flags = SETTING_TAKES_AUTO, .help = "Of the links between switches; `auto` is `speed`"},
    {"delay", SETTING_TIME, FABRIC(delay), "1us", "0", FABRIC_MAX_DELAY,
     .help = "Of each link, one way"},
    {"ideal", SETTING_BOOL, FABRIC(ideal), "no",
     .help = "The same hosts and capacity, with each tier's parallel links pooled into one"},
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

#define TREES (1U << SHAPE_LEAF_SPINE | 1U << SHAPE_FAT_TREE | 1U << SHAPE_RAILS)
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
        {"spines", 1U << SHAPE_LEAF_SPINE | 1U << SHAPE_RAILS},
        {"servers", 1U << SHAPE_RAILS},
        {"gpus_per_server", GENERATED},
        {"server_speed", GENERATED},
        {"server_delay", GENERATED},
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

static struct clos clos_of(const struct fabric_settings *settings, uint32_t gpus)
{
    const uint32_t half = (uint32_t)settings->k / 2;
    const struct clos_tier uplinks = {(uint32_t)settings->cables,
                                      settings->uplink_bps == SETTING_AUTO ? settings->speed_bps
                                                                           : settings->uplink_bps,
                                      settings->delay};
    struct clos clos = {.rails = 1,
                        .pods = 1,
                        .leaves = (uint32_t)settings->leaves,
                        .spines = (uint32_t)settings->spines,
                        .tiers = {{1, settings->speed_bps, settings->delay}, uplinks, uplinks}};

    if (settings->shape == SHAPE_FAT_TREE) {
        clos.pods = 2 * half;
        clos.leaves = clos.spines = clos.cores = half;
    }
    clos.hosts_per_leaf = settings->hosts_per_leaf == SETTING_AUTO
                              ? clos.spines * uplinks.cables
                              : (uint32_t)settings->hosts_per_leaf;
    if (settings->shape == SHAPE_STAR) {
        clos.leaves = 1;
        clos.spines = 0;
        clos.hosts_per_leaf = (uint32_t)settings->hosts;
    }
    clos.hosts = clos.pods * clos.leaves * clos.hosts_per_leaf;
    if (settings->shape == SHAPE_RAILS) {
        clos.rails = gpus;
        clos.hosts = (uint32_t)settings->servers * gpus;
        clos.leaves = (uint32_t)div_round_up(settings->servers, clos.hosts_per_leaf) * gpus;
    }
    return clos;
}

static int build_shape(struct fabric *fabric, const struct fabric_settings *settings,
                       struct error *error)
{
    const uint32_t gpus = settings->gpus_per_server != SETTING_AUTO
                              ? (uint32_t)settings->gpus_per_server
                          : settings->shape == SHAPE_RAILS ? USUAL_RAILS
                                                           : 1;
    const struct clos clos = clos_of(settings, gpus);

    if (clos.hosts % gpus)
        return error_set(error, EINVAL, "%u hosts do not make servers of %u GPUs", clos.hosts,
                         gpus);

    int result = clos_build(fabric, &clos, error);
    for (uint32_t host = 0; !result && gpus > 1 && host < clos.hosts; host++)
        fabric->nodes[host].server =
            (struct fabric_server){host / gpus + 1, settings->server_bps, settings->server_delay};
    return result;
}

/* A path in a file is relative to that file. */
static int read_named_topology(struct fabric *fabric, const struct ini *ini,
                               const struct ini_entry *entry, const struct notifier *warnings,
                               struct error *error)
{
    const char *file = entry->place.file ? ini->files[entry->place.file - 1] : "";
    const char *name = entry->value[0] == '/' ? file : basename(file);
    char path[PATH_MAX] = "";

    text_append(path, sizeof(path), "%.*s%s", (int)(name - file), file, entry->value);
    return topology_read(fabric, path, warnings, error);
}

static int make_shape(struct fabric *fabric, const struct ini *ini,
                      const struct fabric_settings *settings, const struct notifier *warnings,
                      struct error *error)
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
        return read_named_topology(fabric, ini, file, warnings, error);

    int result = build_shape(fabric, settings, error);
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
                const struct notifier *warnings, struct error *error)
{
    struct fabric_settings settings = {0};
    int result =
        settings_load(fabric_setting_table, ini, ini_section(ini, "fabric"), &settings, error);

    if (!result)
        result = topology_path ? topology_read(fabric, topology_path, warnings, error)
                               : make_shape(fabric, ini, &settings, warnings, error);
    for (unsigned level = 0; level < 2 * SELECTOR_LEVELS && !result; level++)
        result = adjust_links(fabric, ini, level, error);
    if (!result && settings.ideal && (result = fabric_make_ideal(fabric, error)) == -EINVAL)
        ini_blame(ini, ini_find(ini_section(ini, "fabric"), "ideal"), error);
    fabric->ipv6 = settings.ipv6;
    fabric->reconvergence = settings.reconvergence;
    return result;
}
