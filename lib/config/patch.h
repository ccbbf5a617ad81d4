/*
 * The typed setter: settings that a program chooses, in place of INI text or the words of a `set`.
 *
 * A patch is a list of layers, and each layer acts as one file or one `set`. Applying the patch
 * runs the same name, range and whole-configuration checks, with the same messages. A configuration
 * keeps every value as `save` writes it, so a typed value is stored in its one exact spelling.
 *
 * A zeroed patch is empty. It copies what it is given, and belongs to one thread. Running out of
 * memory is reported once, when the patch is applied.
 */
#pragma once

#include "lib/config/codecs.h"

struct config_patch {
    struct ini_source *layers;
    size_t count;
    const struct policy_catalog *catalog; /* set it before a typed value in [policy NAME] */
    const struct setting *settings;       /* of the current section */
    uint32_t line;                        /* that the next section or key gets */
    bool failed;                          /* memory ran out */
};

/* A value and its type. `at` points to the C type that enum setting_type or the codec names. */
struct setting_value {
    enum setting_type type;
    const struct setting_codec *codec;
    const void *at;
};

#define VALUE_OF(type, codec, c_type, value)                                                       \
    ((struct setting_value){type, codec, (c_type[]){value}})

/* The whole numbers may be SETTING_AUTO or SETTING_NONE, where the setting takes that. */
#define VALUE_BOOL(flag) VALUE_OF(SETTING_BOOL, NULL, bool, flag)
#define VALUE_COUNT(count) VALUE_OF(SETTING_COUNT, NULL, uint64_t, count)
#define VALUE_BYTES(bytes) VALUE_OF(SETTING_BYTES, NULL, uint64_t, bytes)
#define VALUE_SPEED(bps) VALUE_OF(SETTING_SPEED, NULL, uint64_t, bps)
#define VALUE_TIME(ticks) VALUE_OF(SETTING_TIME, NULL, tick_t, ticks)
#define VALUE_RATIO(ratio) VALUE_OF(SETTING_RATIO, NULL, double, ratio)
#define VALUE_PROBABILITY(ratio) VALUE_OF(SETTING_PROBABILITY, NULL, double, ratio)
#define VALUE_CHOICE(index) VALUE_OF(SETTING_CHOICE, NULL, unsigned, index)
#define VALUE_TEXT(text) VALUE_OF(SETTING_TEXT, NULL, const char *, text)
#define VALUE_NAME(name) VALUE_OF(SETTING_CUSTOM, &name_codec, const char *, name)
#define VALUE_MAC(mac) VALUE_OF(SETTING_CUSTOM, &mac_codec, struct mac_address, mac)
#define VALUE_ADDRESSES(l3) VALUE_OF(SETTING_CUSTOM, &addresses_codec, struct interface_config, l3)

/* The value of `setting` in a section's struct. */
static inline struct setting_value setting_value_in(const struct setting *setting,
                                                    const void *values)
{
    return (struct setting_value){setting->type, setting->codec,
                                  (const char *)values + setting->offset};
}

/*
 * Starts a layer, which may set each key once. With an `origin` it acts as a file of that name, and
 * its sections and keys take one line each. With null it acts as a `set`, and errors give no place.
 * `origin` must outlive the patch.
 */
void config_patch_layer(struct config_patch *patch, const char *origin);

/* Adds a source as a whole layer. Its items or words are copied, but not its name or text. */
void config_patch_source(struct config_patch *patch, const struct ini_source *source);

/* Starts a section of the current layer. section_text gives the name of an instance. */
void config_patch_section(struct config_patch *patch, const char *section);

/* Starts a section that is no switch's, such as the lab's [run], and whose keys are `settings`. */
void config_patch_own_section(struct config_patch *patch, const char *section,
                              const struct setting *settings);

/* Sets a key of the current section. The value's type must be the setting's. */
void config_patch_set(struct config_patch *patch, const char *key, struct setting_value value);

/* Sets a key to a value from config_written. Null removes the key, so that its default applies. */
void config_patch_restore(struct config_patch *patch, const char *key, const char *written);

/* Sets a key as a user wrote it elsewhere, and on that line. */
void config_patch_copy(struct config_patch *patch, const struct ini_entry *entry);

/* Starts [neighbors], and adds one. */
void config_patch_neighbor(struct config_patch *patch, const struct ip_address *address,
                           const struct mac_address *mac);

/* Sets a route in the current section, which must be [routes]. */
void config_patch_route(struct config_patch *patch, const struct route_config *route);

/* As config_build, from the patch's layers. */
int config_patch_build(const struct config_patch *patch, const struct policy_catalog *catalog,
                       struct config **config, struct error *error);

/* As config_change_all: a live change of `base`, of which only the result is checked. */
int config_patch_apply(const struct config_patch *patch, const struct config *base,
                       struct config **config, struct error *error);

/* As config_change_settings. */
int config_patch_apply_settings(const struct config_patch *patch, const struct config *base,
                                struct config **config, struct error *error);

void config_patch_remove_layer(struct config_patch *patch, size_t index);

/* Leaves the patch empty. */
void config_patch_release(struct config_patch *patch);
