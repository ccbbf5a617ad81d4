/* Resolves [priority N], the maps from code points to priorities, and each port's overrides. */
#include <errno.h>
#include <string.h>

#include "lib/config/schema.h"
#include "lib/config/store.h"
#include "lib/units.h"

/* Where the keys of one priority come from. Either section may be null. */
struct origin {
    const struct ini *ini;
    const struct ini_section *global;
    const struct ini_section *port;
};

static const struct ini_section *global_section(const struct store *store, unsigned priority)
{
    return ini_section(&store->ini, section_text(SECTION_PRIORITY, NULL, priority).text);
}

static const struct ini_entry *in_force(const struct origin *origin, const char *key)
{
    const struct ini_entry *entry = ini_find(origin->port, key);

    return entry ? entry : ini_find(origin->global, key);
}

static int check_ramp(const struct origin *origin, const struct ramp *ramp, const char *min_key,
                      const char *max_key, struct error *error)
{
    if (ramp->min_bytes <= ramp->max_bytes)
        return 0;
    return ini_refuse(origin->ini, ini_later(in_force(origin, min_key), in_force(origin, max_key)),
                      error, "%s (%s) is above %s (%s)%s%s", min_key,
                      bytes_text(ramp->min_bytes).text, max_key, bytes_text(ramp->max_bytes).text,
                      origin->port ? " on " : "", origin->port ? origin->port->name : "");
}

/* Fills in the defaults that follow `lossless`, and checks the result. */
static int finish(const struct origin *origin, struct priority_config *priority,
                  struct error *error)
{
    if (!in_force(origin, "weight"))
        priority->weight = priority->lossless ? 15 : 14;
    if (!in_force(origin, "alpha"))
        priority->alpha = priority->lossless ? 1.0 / 8 : 8;
    if (check_ramp(origin, &priority->ecn, "ecn_min", "ecn_max", error))
        return -EINVAL;
    return check_ramp(origin, &priority->wred, "wred_min", "wred_max", error);
}

/* DSCP or PCP. */
struct code_points {
    const char *key;
    unsigned count;
    uint8_t *priority_of;
    uint64_t *listed[PRIORITIES];
    const struct ini_entry *entries[PRIORITIES];
};

/* Of the priorities that list a code point, the one in the latest layer takes it. */
static int place_code_point(const struct ini *ini, const struct code_points *points, unsigned point,
                            struct error *error)
{
    const struct ini_entry *winner = NULL;
    const struct ini_entry *rival = NULL;

    points->priority_of[point] = (uint8_t)(point * PRIORITIES / points->count);
    for (uint8_t priority = 0; priority < PRIORITIES; priority++) {
        const struct ini_entry *entry = points->entries[priority];

        if (!entry || !(*points->listed[priority] >> point & 1))
            continue;
        if (ini_later(winner, entry) == entry) {
            rival = winner;
            winner = entry;
            points->priority_of[point] = priority;
        } else {
            rival = ini_later(rival, entry);
        }
    }
    if (rival && rival->place.layer == winner->place.layer)
        return ini_refuse(ini, winner, error, "%u is also listed in [%s]", point,
                          rival->section->name);
    return 0;
}

/* Fills the map, then rewrites each priority's list to hold all of its code points. */
static int map_code_points(const struct store *store, struct code_points *points,
                           struct error *error)
{
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        points->entries[priority] = ini_find(global_section(store, priority), points->key);
    for (unsigned point = 0; point < points->count; point++) {
        if (place_code_point(&store->ini, points, point, error))
            return -EINVAL;
        for (unsigned priority = 0; priority < PRIORITIES; priority++)
            *points->listed[priority] &= ~(UINT64_C(1) << point);
        *points->listed[points->priority_of[point]] |= UINT64_C(1) << point;
    }
    return 0;
}

/* Such a section's one spelling ends with the priority's digit. */
static uint8_t find_overridden(const struct ini *ini)
{
    uint8_t overridden = 0;

    for (size_t i = 0; i < ini->section_count; i++) {
        const char *name = ini->sections[i]->name;

        if (ini->sections[i]->kind == SECTION_PORT_PRIORITY)
            overridden |= (uint8_t)(1U << (name[strlen(name) - 1] - '0'));
    }
    return overridden;
}

int resolve_priorities(struct store *store, struct error *error)
{
    const struct setting *settings = section_schemas[SECTION_PRIORITY].settings;
    struct code_points dscp = {"dscp", DSCP_VALUES, .priority_of = store->config.dscp_priority};
    struct code_points pcp = {"pcp", PRIORITIES, .priority_of = store->config.pcp_priority};

    store->overridden = find_overridden(&store->ini);
    for (unsigned i = 0; i < PRIORITIES; i++) {
        struct origin origin = {.ini = &store->ini, .global = global_section(store, i)};
        struct priority_section *section = &store->priorities[i];

        section->priority.lossless = i == 3 || i == 4;
        section->priority.strict = i == 6 || i == 7;
        if (settings_load(settings, origin.ini, origin.global, section, error) ||
            finish(&origin, &section->priority, error))
            return -EINVAL;
        dscp.listed[i] = &section->dscp;
        pcp.listed[i] = &section->pcp;
    }
    return map_code_points(store, &dscp, error) ? -EINVAL : map_code_points(store, &pcp, error);
}

int resolve_port_priorities(const struct store *store, struct port_config *port,
                            struct error *error)
{
    const struct setting *settings = section_schemas[SECTION_PORT_PRIORITY].settings;

    for (unsigned i = 0; i < PRIORITIES; i++) {
        const struct ini_section *overrides =
            store->overridden >> i & 1
                ? ini_section(&store->ini, section_text(SECTION_PORT_PRIORITY, port->name, i).text)
                : NULL;
        struct priority_config *priority = &port->priorities[i];

        *priority = store->priorities[i].priority;
        if (overrides) {
            struct origin origin = {&store->ini, global_section(store, i), overrides};

            if (settings_read(settings, origin.ini, overrides, priority, error) ||
                finish(&origin, priority, error))
                return -EINVAL;
        }
        if (priority->lossless)
            priority->wred.enabled = false;
    }
    return 0;
}
