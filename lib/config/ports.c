/* Resolves [port NAME] and [vlan N]. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/schema.h"
#include "lib/config/store.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/units.h"

#define MAC_MULTICAST 0x01
#define MAC_LOCAL 0x02

/* Peers keep these addresses in their own files, so the derivation must never change. */
static void derive_mac(const struct store *store, const struct ini_section *section,
                       struct mac_address *mac)
{
    uint64_t hash = text_hash(mix64(text_hash(0, store->config.name)), section->name);

    if (ini_find(section, "mac"))
        return;
    for (size_t i = 0; i < sizeof(mac->bytes); i++)
        mac->bytes[i] = (uint8_t)(hash >> 8 * i);
    mac->bytes[0] = (uint8_t)((mac->bytes[0] & ~MAC_MULTICAST) | MAC_LOCAL);
}

static const struct ini_entry *later_key(const struct ini_section *section, const char *key,
                                         const char *other_key)
{
    return ini_later(ini_find(section, key), ini_find(section, other_key));
}

static bool is_tagged(const struct port_config *port, uint64_t vlan)
{
    return port->trunk[vlan / 64] >> vlan % 64 & 1;
}

static int resolve_membership(const struct ini *ini, const struct ini_section *section,
                              struct port_config *port, struct error *error)
{
    static const uint64_t no_trunk[ARRAY_SIZE(port->trunk)];
    bool is_routed = port->l3.address_count > 0;

    if (!ini_find(section, "vlan") && (is_routed || is_tagged(port, port->vlan)))
        port->vlan = SETTING_NONE;
    if (is_routed &&
        (port->vlan != SETTING_NONE || memcmp(port->trunk, no_trunk, sizeof(no_trunk)) != 0)) {
        const char *key = port->vlan != SETTING_NONE ? "vlan" : "trunk";

        return ini_refuse(ini, later_key(section, "address", key), error,
                          "a port with an address is routed and takes no %s; to route a VLAN, "
                          "put the address in [vlan N]",
                          key);
    }
    if (is_tagged(port, port->vlan))
        return ini_refuse(ini, later_key(section, "vlan", "trunk"), error,
                          "VLAN %" PRIu64 " cannot be both untagged (vlan) and tagged (trunk)",
                          port->vlan);
    return 0;
}

static int check_workers(const struct store *store, const struct ini_section *section,
                         const struct port_config *port, struct error *error)
{
    const struct ini_entry *cores = store_entry(store, "switch", "cores");
    unsigned workers = store->config.worker_count;
    bool lacks_worker = port->worker != SETTING_AUTO && port->worker >= workers;

    if (!lacks_worker && port->rx_queues <= workers)
        return 0;

    const struct ini_entry *entry = ini_find(section, lacks_worker ? "worker" : "rx_queues");
    /* Within one file the port's line is the more useful one, wherever [switch] stands. */
    bool cores_came_later = cores && cores->place.layer > entry->place.layer;
    return ini_refuse(&store->ini, cores_came_later ? cores : entry, error,
                      "port %s has %s = %s, but [switch] cores gives %u worker%s%s", port->name,
                      entry->key, entry->value, workers, workers == 1 ? "" : "s",
                      lacks_worker ? ", counted from 0" : "");
}

/* DPDK knows a device by what comes before its arguments, and a PCI domain of 0 is optional. */
static bool same_device(const char *a, const char *b)
{
    static const char domain[] = "0000:";

    a += strncmp(a, domain, strlen(domain)) == 0 ? strlen(domain) : 0;
    b += strncmp(b, domain, strlen(domain)) == 0 ? strlen(domain) : 0;

    size_t length = strcspn(a, ",");
    /* In the form bus=vdev,name=..., the name is among the arguments. */
    if (memchr(a, '=', length))
        return strcmp(a, b) == 0;
    return length == strcspn(b, ",") && strncasecmp(a, b, length) == 0;
}

static int check_attachment(const struct store *store, const struct ini_section *section,
                            const struct port_config *port, struct error *error)
{
    const char *key = port->device ? "device" : "interface";

    if (port->interface && port->device)
        return ini_refuse(&store->ini, later_key(section, "interface", "device"), error,
                          "a port has an interface or a device, not both");
    for (const struct port_config *other = store->ports;
         other < store->ports + store->config.port_count; other++) {
        if ((port->device && other->device && same_device(port->device, other->device)) ||
            (port->interface && other->interface &&
             strcmp(port->interface, other->interface) == 0)) {
            struct ini_name other_section = section_text(SECTION_PORT, other->name, 0);

            return ini_refuse(
                &store->ini,
                ini_later(ini_find(section, key), store_entry(store, other_section.text, key)),
                error, "ports %s and %s cannot share one %s", other->name, port->name, key);
        }
    }
    return 0;
}

static int resolve_port(const struct store *store, const struct ini_section *section,
                        struct port_config *port, struct error *error)
{
    const struct ini *ini = &store->ini;

    port->name = section->name + strlen("port ");
    if (settings_read(section_schemas[SECTION_PORT].settings, ini, section, port, error))
        return -EINVAL;
    if (port->speed_bps != SETTING_AUTO && port->wire_speed_bps < port->speed_bps)
        return ini_refuse(ini, later_key(section, "speed", "wire_speed"), error,
                          "wire_speed (%s) is below speed (%s)",
                          speed_text(port->wire_speed_bps).text, speed_text(port->speed_bps).text);
    derive_mac(store, section, &port->l3.mac);
    if (check_attachment(store, section, port, error) ||
        resolve_membership(ini, section, port, error) || check_workers(store, section, port, error))
        return -EINVAL;
    return resolve_port_priorities(store, port, error);
}

int store_no_such_port(const struct store *store, const char *name, struct error *error)
{
    struct nearest_word nearest = {.word = name};

    error_set(error, EINVAL, "there is no [port %s]", name);
    for (unsigned i = 0; i < store->config.port_count; i++)
        if (!store->ports[i].is_vacant)
            nearest_offer(&nearest, store->ports[i].name);
    nearest_suggest(&nearest, error);
    return -EINVAL;
}

static int check_overrides_have_ports(const struct store *store, struct error *error)
{
    for (size_t i = 0; i < store->ini.section_count; i++) {
        const struct ini_section *section = store->ini.sections[i];
        struct section_id id;

        if (section->kind != SECTION_PORT_PRIORITY || section_parse(section->name, &id, error) ||
            ini_section(&store->ini, section_text(SECTION_PORT, id.name.text, 0).text))
            continue;
        store_no_such_port(store, id.name.text, error);
        return ini_locate(&store->ini, section->place, error);
    }
    return 0;
}

static size_t count_sections(const struct ini *ini, enum section_kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < ini->section_count; i++)
        count += ini->sections[i]->kind == (int)kind;
    return count;
}

static int too_many(const struct ini *ini, const struct ini_section *section, const char *what,
                    int limit, struct error *error)
{
    error_set(error, EINVAL, "[%s] makes more than %d %s", section->name, limit, what);
    return ini_locate(ini, section->place, error);
}

void store_remove_detached_ports(struct store *store)
{
    const struct config *base = &store->base->config;

    for (const struct port_config *port = base->ports;
         !store_shares_kind(store, SECTION_PORT) && port < base->ports + base->port_count; port++) {
        struct ini_name section = section_text(SECTION_PORT, port->name, 0);

        if ((!port->interface && !port->device) || store_entry(store, section.text, "interface") ||
            store_entry(store, section.text, "device"))
            continue;
        ini_remove_section(&store->ini, section.text);
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            ini_remove_section(&store->ini,
                               section_text(SECTION_PORT_PRIORITY, port->name, priority).text);
        store->removes_ports = true;
    }
}

/* The rest is kept for the frames that are still in the switch. */
static void vacate(struct port_config *port, const struct port_config *was)
{
    *port = *was;
    snprintf(port->vacant_name, sizeof(port->vacant_name), "%s", was->name);
    port->name = port->vacant_name;
    port->is_vacant = true;
    port->interface = port->device = port->kernel = NULL;
    port->enabled = port->force_up = port->blocked = port->drain = false;
    port->fabric = FABRIC_NO;
    port->l3.address_count = 0;
    port->vlan = SETTING_NONE;
    memset(port->trunk, 0, sizeof(port->trunk));
    port->emulate_delay = port->emulate_jitter = 0;
    port->emulate_loss = 0;
    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        port->priorities[priority].lossless = false;
        port->priorities[priority].reserved_bytes = 0;
    }
}

/* A new port takes an index that is vacant already and has the same workers, or else the next. */
static unsigned choose_index(const struct store *store, const struct port_config *port)
{
    const struct config *running = store->running;
    const struct port_config *kept = running ? port_named(running, port->name, 0) : NULL;

    if (kept)
        return (unsigned)(kept - running->ports);
    for (unsigned i = 0; running && i < running->port_count; i++) {
        const struct port_config *was = &running->ports[i];

        if (was->is_vacant && store->ports[i].is_vacant && was->rx_queues == port->rx_queues &&
            (port->worker == SETTING_AUTO || port->worker == was->worker))
            return i;
    }
    return store->config.port_count;
}

static int add_port(struct store *store, const struct ini_section *section,
                    const struct port_config *defaults, struct error *error)
{
    struct config *config = &store->config;
    struct port_config port = *defaults;

    if (resolve_port(store, section, &port, error))
        return -EINVAL;

    unsigned index = choose_index(store, &port);
    if (index == MAX_PORTS)
        return too_many(&store->ini, section, "ports", MAX_PORTS, error);
    if (port.worker == SETTING_AUTO)
        port.worker = (index < config->port_count ? store->ports[index].worker : index) %
                      config->worker_count;
    store->ports[index] = port;
    config->port_count += index == config->port_count;
    return 0;
}

int resolve_ports(struct store *store, struct error *error)
{
    const struct ini *ini = &store->ini;
    struct config *config = &store->config;
    struct port_config defaults = {0};
    size_t count = count_sections(ini, SECTION_PORT);
    unsigned kept = store->running ? store->running->port_count : 0;

    config->ports = store->ports =
        calloc(min_u64(kept + count + 1, MAX_PORTS), sizeof(*store->ports));
    if (!store->ports)
        return error_no_memory(error);
    if (settings_reset(section_schemas[SECTION_PORT].settings, &defaults, error))
        return -EINVAL;
    for (; config->port_count < kept; config->port_count++)
        vacate(&store->ports[config->port_count], &store->running->ports[config->port_count]);
    for (size_t i = 0; i < ini->section_count; i++) {
        if (ini->sections[i]->kind == SECTION_PORT &&
            add_port(store, ini->sections[i], &defaults, error))
            return -EINVAL;
    }
    if (check_overrides_have_ports(store, error))
        return -EINVAL;
    if (count)
        return 0;
    error_set(error, EINVAL, "there is no [port NAME] section, and a switch needs at least one");
    return ini_locate(ini, (struct ini_place){.file = ini->file_count, .line = 1}, error);
}

int resolve_vlans(struct store *store, struct error *error)
{
    const struct ini *ini = &store->ini;
    struct config *config = &store->config;
    size_t count = min_u64(count_sections(ini, SECTION_VLAN), MAX_ROUTED_VLANS);

    config->vlans = store->vlans = calloc(max_u64(count, 1), sizeof(*store->vlans));
    if (!store->vlans)
        return error_no_memory(error);
    for (size_t i = 0; i < ini->section_count; i++) {
        const struct ini_section *section = ini->sections[i];
        struct vlan_config vlan = {0};
        struct section_id id;

        if (section->kind != SECTION_VLAN)
            continue;
        if (section_parse(section->name, &id, error) ||
            settings_load(section_schemas[SECTION_VLAN].settings, ini, section, &vlan, error))
            return -EINVAL;
        if (!vlan.l3.address_count)
            continue;
        if (config->vlan_count == MAX_ROUTED_VLANS)
            return too_many(ini, section, "routed VLANs", MAX_ROUTED_VLANS, error);
        vlan.id = (uint16_t)id.number;
        derive_mac(store, section, &vlan.l3.mac);
        store->vlans[config->vlan_count++] = vlan;
    }
    return 0;
}
