/*
 * INI files, read strictly and laid over one another. Sections and keys match in any case, and
 * each key remembers where it was set. Failures are a negative errno with "FILE:LINE: cause" in
 * `error`; after one, the `struct ini` is fit only for ini_free.
 *
 * A zeroed `struct ini` is empty. One thread changes it; copies may go to other threads.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

#define INI_MAX_FILE_BYTES (256 << 20)
#define INI_MAX_LINE_BYTES 65536
#define INI_MAX_VALUE_BYTES 16384
#define INI_MAX_NAME_BYTES 255 /* of a section or a key */
#define INI_MAX_SECTIONS 65536
#define INI_MAX_KEYS (1 << 21) /* in one section */

/* A section's header or a key that needs no parsing. lib/config/patch.h makes them. */
struct ini_item {
    const char *name;  /* of the section or the key */
    const char *value; /* without quotes; null for a section */
    uint32_t line;
    bool maybe_cut; /* as in struct ini_entry */
};

/*
 * One layer: {.name} is a file, {.name, .text} is text in memory, and {.words} is a `set`.
 * {.items} acts as a file if it has a name, and otherwise as a `set`.
 */
struct ini_source {
    const char *name; /* the path, or what stands for it in errors */
    const char *text;
    const char *const *words; /* SECTION KEY=VALUE..., split into words or not */
    size_t word_count;
    const struct ini_item *items;
    size_t item_count;
};

struct ini_place {
    uint64_t layer;
    uint32_t file; /* counts from 1 in `ini.files`; 0 for words */
    uint32_t line;
};

struct ini_entry {
    const struct ini_section *section;
    char *key;
    /* Null once an empty value has removed the key. "" if a file gave that with none to remove. */
    const char *value;
    struct ini_place place;
    bool maybe_cut; /* a comment began with no blank on either side, as in a;b */
};

/* Finds an item's position from its name. */
struct ini_index {
    uint32_t *slots; /* position + 1, or 0 */
    size_t size;
};

struct ini_section {
    char *name;                /* as first written, with one space between words */
    int kind;                  /* what ini_rules.name_section returned */
    struct ini_place place;    /* of its first header */
    struct ini_entry *entries; /* in order of first appearance */
    size_t entry_count;
    struct ini_index index;
    atomic_uint holders; /* copies share a section until one of them changes it */
};

struct ini {
    struct ini_section **sections; /* in order of first appearance */
    size_t section_count;
    struct ini_index index;
    char **files;
    uint32_t file_count;
    uint64_t layer_count;
    bool hide_places; /* leaves FILE:LINE out of errors */
};

struct ini_name {
    char text[INI_MAX_NAME_BYTES + 1];
};

/*
 * Optional checks of names as they are read. Each returns a negative errno, or may rewrite the
 * name so that two spellings count as one.
 */
struct ini_rules {
    int (*name_section)(const void *context, struct ini_name *name, struct error *error);
    int (*name_key)(const void *context, const struct ini_section *section, struct ini_name *key,
                    struct error *error);
    const void *context;
};

/* Lays `source` over what is there. It may set a key only once. `rules` may be null. */
int ini_add(struct ini *ini, const struct ini_source *source, const struct ini_rules *rules,
            struct error *error);

/* Takes time by the number of sections, not of keys. */
int ini_copy(struct ini *to, const struct ini *from, struct error *error);

/* Shares another's section, in the place of the section of that name or else after the last. */
int ini_share(struct ini *ini, struct ini_section *section, struct error *error);

/* The later sections move up. There need be none of that name. */
void ini_remove_section(struct ini *ini, const char *name);
void ini_free(struct ini *ini);

/* These give null for what is not set, and take null for a section or an entry. */
const struct ini_section *ini_section(const struct ini *ini, const char *name);
const struct ini_entry *ini_find(const struct ini_section *section, const char *key);
const struct ini_entry *ini_next(const struct ini_section *section, const struct ini_entry *after);
const struct ini_entry *ini_later(const struct ini_entry *a, const struct ini_entry *b);

/* Puts "FILE:LINE: " before the message, if the place is in a file. Returns -EINVAL. */
int ini_locate(const struct ini *ini, struct ini_place place, struct error *error);

/* Puts "FILE:LINE: [SECTION] KEY: " before the message, unless `entry` is null. Likewise. */
int ini_blame(const struct ini *ini, const struct ini_entry *entry, struct error *error);

/* Writes a message, then does as ini_blame. */
int ini_refuse(const struct ini *ini, const struct ini_entry *entry, struct error *error,
               const char *format, ...) PRINTF_LIKE(4, 5);

/* Refuses an entry that is `maybe_cut`. For text and lists, where what was cut may be data. */
int ini_check_whole(const struct ini_entry *entry, struct error *error);

/* The quote that `value` needs around it in a file: "", "\"" or "'". Null if none will do. */
const char *ini_quote_for(const char *value);
