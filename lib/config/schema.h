/* The sections of a switch's configuration, and the keys of each. The tables are constant. */
#pragma once

#include "lib/config/config.h"

enum section_kind {
    /* One of each, with offsets into struct store. */
    SECTION_SWITCH,
    SECTION_BUFFER,
    SECTION_ECN,
    SECTION_PATHS,
    SECTION_BRIDGE,
    SECTION_QPS,
    SECTION_WATCHDOG,
    SECTION_FORECAST,

    SECTION_PORT,
    SECTION_VLAN,
    SECTION_PRIORITY,
    SECTION_PORT_PRIORITY,
    SECTION_ROUTES,
    SECTION_NEIGHBORS,
    SECTION_PINS,
    SECTION_POLICY,
    SECTION_KINDS,
};

#define SINGLE_SECTIONS SECTION_PORT

struct section_schema {
    const char *pattern; /* NAME stands for a name and N for a number */
    const struct setting *settings;
    const char *help;
};

extern const struct section_schema section_schemas[SECTION_KINDS];

/* The section whose `policy` chooses each kind. */
extern const enum section_kind policy_sections[POLICY_KINDS];

struct section_id {
    enum section_kind kind;
    struct ini_name name;
    unsigned number;
};

/* `text` has no brackets. */
int section_parse(const char *text, struct section_id *id, struct error *error);

/* The one spelling of a section. `name` and `number` count only if its pattern has them. */
struct ini_name section_text(enum section_kind kind, const char *name, unsigned number);

/* Null if there is none. */
const struct policy_schema *catalog_find(const struct policy_catalog *catalog, const char *name);

/* Fails with "unknown policy" and the known ones of `kind`, or of any kind if POLICY_KINDS. */
int catalog_unknown(const struct policy_catalog *catalog, enum policy_kind kind, const char *name,
                    struct error *error);

/* Refuses unknown sections and keys, and gives numbers and addresses one spelling. */
struct ini_rules schema_rules(const struct policy_catalog *catalog);
