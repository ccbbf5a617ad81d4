/* Between the INI store and the readers of files and of words. Others use ini.h. */
#pragma once

#include "lib/config/ini.h"

/* A source while it is being added. */
struct ini_layer {
    struct ini *ini;
    const struct ini_rules *rules;
    struct ini_place place;
    struct ini_section *section; /* where keys go; null before the first header */
};

/* These two leave the place out of their errors. */
int ini_layer_enter(struct ini_layer *layer, const char *section, struct error *error);
int ini_layer_set(struct ini_layer *layer, const char *key, const char *value, bool maybe_cut,
                  struct error *error);

/* Enters a section or sets a key, and puts the item's place before an error. */
int ini_layer_add(struct ini_layer *layer, const struct ini_item *item, struct error *error);

int ini_read_file(struct ini_layer *layer, const struct ini_source *source, struct error *error);
int ini_read_words(struct ini_layer *layer, const struct ini_source *source, struct error *error);
