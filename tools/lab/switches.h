/*
 * Builds each switch's configuration: what the lab derives from the fabric, overridden by the
 * scenario's sections. Of two sections, the one for fewer ports wins, then the one for fewer
 * switches, then the later. The caller owns the rules and each configuration, on one thread.
 */
#pragma once

#include "tools/lab/fabric/routes.h"
#include "tools/lab/scenario.h"

struct switch_rules {
    const struct ini *ini;
    const struct fabric *fabric;
    struct section_scope *scopes;
    struct rule *rules; /* one for each key, the weakest first */
    size_t rule_count;
    tick_t stall; /* of every switch; 0 unless the caller sets it */
};

/*
 * Collects the keys of the sections for switches. In a change, an empty value restores a key's
 * default. `ini` must outlive the rules. Release them whether or not this fails.
 */
int switch_rules_init(struct switch_rules *rules, const struct ini *ini,
                      const struct fabric *fabric, bool is_change, struct error *error);
void switch_rules_release(struct switch_rules *rules);

/* Hosts send IP packets of up to `packet_bytes`. */
int switch_config_build(const struct switch_rules *rules, uint32_t node,
                        const struct routes *routes, uint32_t packet_bytes, struct config **config,
                        struct error *error);

/* As a live `set` of these rules would. `config` gets null if they say nothing of this switch. */
int switch_config_change(const struct switch_rules *rules, uint32_t node, const struct config *base,
                         struct config **config, struct error *error);

/* Replaces every route with those that `routes` has for `node`. `config` gets null if it has none.
 */
int switch_config_reroute(const struct config *base, const struct routes *routes, uint32_t node,
                          struct config **config, struct error *error);
