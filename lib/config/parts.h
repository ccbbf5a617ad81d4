/*
 * Lists a configuration a part at a time, each of about a millisecond's work. Every call of one
 * listing takes the same configuration and cursor, and returns whether another part follows.
 */
#pragma once

#include "lib/config/config.h"

/* Starts zeroed. */
struct config_cursor {
    uint32_t next; /* a section, or an entry of a table */
    uint32_t entry;
    uint8_t kind;
    bool has_header;
};

/* As config_visit. */
bool config_visit_part(const struct config *config, struct config_cursor *cursor,
                       void (*visit)(void *context, const char *section, const char *key,
                                     const char *value, bool is_default),
                       void *context);

/* As config_visit_live_keys. */
bool config_visit_live_keys_part(const struct config *config, struct config_cursor *cursor,
                                 void (*visit)(void *context, const char *section,
                                               const struct setting *setting),
                                 void *context);

/* As config_write. A part is whole lines, and ends with the line that passes this many bytes. */
#define CONFIG_PART_BYTES 32768
bool config_write_part(const struct config *config, struct config_cursor *cursor, FILE *out);
