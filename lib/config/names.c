/* The names of sections, keys and policies: which exist, and what a wrong one may have meant. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/config/pins.h"
#include "lib/config/schema.h"
#include "lib/text.h"
#include "lib/units.h"

/* Copies the next word and moves past it. False at the end. */
static bool word_next(const char **at, struct ini_name *word)
{
    const char *start = text_skip_blanks(*at);
    size_t length = strcspn(start, " \t");

    word->text[0] = '\0';
    APPEND(word, "%.*s", (int)min_u64(length, INI_MAX_NAME_BYTES), start);
    *at = start + length;
    return length > 0;
}

static bool matches(const char *pattern, const char *text, struct ini_name *name,
                    struct ini_name *number)
{
    struct ini_name wanted;
    struct ini_name word;

    name->text[0] = number->text[0] = '\0';
    while (word_next(&pattern, &wanted)) {
        if (!word_next(&text, &word))
            return false;
        if (strcmp(wanted.text, "NAME") == 0)
            *name = word;
        else if (strcmp(wanted.text, "N") == 0)
            *number = word;
        else if (strcasecmp(wanted.text, word.text) != 0)
            return false;
    }
    return !word_next(&text, &word);
}

struct ini_name section_text(enum section_kind kind, const char *name, unsigned number)
{
    struct ini_name out;
    char digits[sizeof("4294967295")] = "", *first_digit = digits + sizeof(digits) - 1;
    size_t length = 0;

    /* A change calls this for each priority of each port, and printf would be most of its time. */
    do
        *--first_digit = (char)('0' + number % 10);
    while (number /= 10);
    for (const char *at = section_schemas[kind].pattern; *at; at++) {
        const char *text = at;
        size_t bytes = 1;

        if (*at == 'N') {
            bool is_name = strncmp(at, "NAME", strlen("NAME")) == 0;

            text = is_name ? name : first_digit;
            bytes = strlen(text);
            at += is_name ? strlen("AME") : 0;
        }
        bytes = min_u64(bytes, INI_MAX_NAME_BYTES - length);
        memcpy(out.text + length, text, bytes);
        length += bytes;
    }
    out.text[length] = '\0';
    return out;
}

static int unknown_section(const char *text, struct error *error)
{
    struct ini_name first_words[SECTION_KINDS];
    struct ini_name first;
    struct nearest_word nearest = {.word = first.text};
    const char *joint = "";

    error_set(error, EINVAL, "unknown section [%.80s]", text);
    word_next(&text, &first);
    for (size_t i = 0; i < SECTION_KINDS; i++) {
        const char *pattern = section_schemas[i].pattern;

        word_next(&pattern, &first_words[i]);
        nearest_offer(&nearest, first_words[i].text);
    }
    APPEND(error, "; %s ", nearest.found ? "did you mean" : "the sections are");
    for (size_t i = 0; i < SECTION_KINDS; i++) {
        if (!nearest.found || strcmp(nearest.found, first_words[i].text) == 0) {
            APPEND(error, "%s[%s]", joint, section_schemas[i].pattern);
            joint = nearest.found ? " or " : ", ";
        }
    }
    APPEND(error, "%s", nearest.found ? "?" : "");
    return -EINVAL;
}

static int parse_number(const char *text, struct section_id *id, struct error *error)
{
    bool is_vlan = id->kind == SECTION_VLAN;
    unsigned min = is_vlan ? 1 : 0;
    unsigned max = is_vlan ? VLAN_IDS - 2 : PRIORITIES - 1;
    uint64_t number;

    if (count_parse(text, &number, error) || number < min || number > max)
        return error_set(error, EINVAL, "a %s is a number from %u to %u, not '%.60s'",
                         is_vlan ? "VLAN" : "priority", min, max, text);
    id->number = (unsigned)number;
    return 0;
}

int section_parse(const char *text, struct section_id *id, struct error *error)
{
    struct ini_name number;

    id->number = 0;
    for (id->kind = 0; id->kind < SECTION_KINDS; id->kind++) {
        const char *pattern = section_schemas[id->kind].pattern;

        if (strncasecmp(pattern, text_skip_blanks(text), 2) != 0 ||
            !matches(pattern, text, &id->name, &number))
            continue;
        if (number.text[0] && parse_number(number.text, id, error))
            return -EINVAL;
        return name_check(id->name.text, "-_./:", error);
    }
    return unknown_section(text, error);
}

const struct policy_schema *catalog_find(const struct policy_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (strcasecmp(catalog->policies[i]->name, name) == 0)
            return catalog->policies[i];
    }
    return NULL;
}

int catalog_unknown(const struct policy_catalog *catalog, enum policy_kind kind, const char *name,
                    struct error *error)
{
    const struct policy_schema *other = catalog_find(catalog, name);
    size_t listed = 0;

    if (other)
        error_set(error, EINVAL, "'%s' is a policy for [%s]", name,
                  section_schemas[policy_sections[other->kind]].pattern);
    else
        error_set(error, EINVAL, "unknown policy '%.60s'", name);
    for (size_t i = 0; i < catalog->count; i++) {
        if (kind == POLICY_KINDS || catalog->policies[i]->kind == kind)
            APPEND(error, "%s%s", listed++ ? ", " : "; the known ones are ",
                   catalog->policies[i]->name);
    }
    return -EINVAL;
}

static int name_section(const void *catalog, struct ini_name *name, struct error *error)
{
    struct section_id id;

    if (section_parse(name->text, &id, error))
        return -EINVAL;
    if (id.kind == SECTION_POLICY && !catalog_find(catalog, id.name.text))
        return catalog_unknown(catalog, POLICY_KINDS, id.name.text, error);
    *name = section_text(id.kind, id.name.text, id.number);
    return (int)id.kind;
}

/* Fails if `key` belongs to any section, and says to which. */
static int check_misplaced(const struct policy_catalog *catalog, const struct ini_section *section,
                           const char *key, struct error *error)
{
    struct error homes = {""};

    for (size_t i = 0; i < SECTION_KINDS; i++) {
        if (i != SECTION_PORT_PRIORITY || section->kind == SECTION_PORT) {
            if (setting_find(section_schemas[i].settings, key))
                APPEND(&homes, " or [%s]", section_schemas[i].pattern);
        }
    }
    for (size_t i = 0; i < catalog->count; i++) {
        if (setting_find(catalog->policies[i]->settings, key))
            APPEND(&homes, " or [policy %s]", catalog->policies[i]->name);
    }
    if (!homes.text[0])
        return 0;
    return error_set(error, EINVAL, "the key '%s' belongs in %s, not in [%s]", key,
                     homes.text + strlen(" or "), section->name);
}

static int name_route(struct ini_name *key, struct error *error)
{
    struct ip_prefix prefix;

    if (strcasecmp(key->text, "default") == 0)
        return error_set(error, EINVAL, "write the default route as 0.0.0.0/0 or ::/0");
    if (prefix_parse(key->text, &prefix, error))
        return -EINVAL;

    struct ip_prefix subnet = subnet_of(&prefix);
    if (ip_compare(&subnet.address, &prefix.address) != 0)
        return error_set(error, EINVAL, "%s has host bits set: the prefix is %s", key->text,
                         prefix_text(&subnet).text);
    snprintf(key->text, sizeof(key->text), "%s", prefix_text(&prefix).text);
    return 0;
}

static int name_neighbor(struct ini_name *key, struct error *error)
{
    struct ip_address address;
    struct address_zone zone;

    if (zoned_parse(key->text, &address, &zone, error))
        return -EINVAL;
    snprintf(key->text, sizeof(key->text), "%s", zoned_text(&address, zone.text).text);
    return 0;
}

static int name_pin(struct ini_name *key, struct error *error)
{
    struct pin pin;

    if (pin_parse(key->text, &pin, error))
        return -EINVAL;
    *key = pin_key(&pin);
    return 0;
}

static int name_setting(const struct policy_catalog *catalog, const struct ini_section *section,
                        struct ini_name *key, struct error *error)
{
    const struct setting *settings = section_schemas[section->kind].settings;

    if (section->kind == SECTION_POLICY)
        settings = catalog_find(catalog, section->name + strlen("policy "))->settings;

    const struct setting *setting = setting_find(settings, key->text);
    if (!setting)
        return setting_unknown(settings, section->name, key->text, error);
    snprintf(key->text, sizeof(key->text), "%s", setting->key);
    return 0;
}

static int name_key(const void *catalog, const struct ini_section *section, struct ini_name *key,
                    struct error *error)
{
    int result;

    if (section->kind == SECTION_ROUTES)
        result = name_route(key, error);
    else if (section->kind == SECTION_NEIGHBORS)
        result = name_neighbor(key, error);
    else if (section->kind == SECTION_PINS)
        result = name_pin(key, error);
    else
        result = name_setting(catalog, section, key, error);
    if (result)
        check_misplaced(catalog, section, key->text, error);
    return result;
}

struct ini_rules schema_rules(const struct policy_catalog *catalog)
{
    return (struct ini_rules){name_section, name_key, catalog};
}
