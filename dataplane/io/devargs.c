#include "dataplane/io/devargs.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <rte_pci.h>

#define ROOM_FOR_DEFAULTS_BYTES 128

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Copies the fields that are not empty, each without the spaces around it. */
static void copy_trimmed(char *to, const char *from)
{
    const char *start = to;

    while (*from) {
        from += strspn(from, ", \t");
        size_t length = strcspn(from, ",");
        size_t kept = length;

        while (kept && isspace((unsigned char)from[kept - 1]))
            kept--;
        if (kept && to != start)
            *to++ = ',';
        to = mempcpy(to, from, kept);
        from += length;
    }
    *to = '\0';
}

static void find_bus(struct devargs *devargs, const char *name)
{
    static const char *const buses[] = {"vdev:", "pci:", "auxiliary:", "vmbus:"};
    struct rte_pci_addr address;

    for (size_t i = 0; i < ARRAY_SIZE(buses); i++) {
        const char *rest = after_prefix(name, buses[i]);

        if (rest) {
            devargs->hardware = i > 0;
            name = rest;
            break;
        }
    }
    snprintf(devargs->name, sizeof(devargs->name), "%s", name);
    if (rte_pci_addr_parse(name, &address) == 0) {
        rte_pci_device_name(&address, devargs->name, sizeof(devargs->name));
        devargs->hardware = devargs->pci = true;
    }
}

int devargs_parse(struct devargs *devargs, const char *text, struct error *error)
{
    char name[DEVARGS_NAME_BYTES] = "";

    memset(devargs, 0, sizeof(*devargs));
    if (strlen(text) > DEVARGS_BYTES - ROOM_FOR_DEFAULTS_BYTES)
        return error_set(error, E2BIG, "a device string holds at most %d characters",
                         DEVARGS_BYTES - ROOM_FOR_DEFAULTS_BYTES);
    copy_trimmed(devargs->text, text);

    size_t length = strcspn(devargs->text, ",");
    if (length == 0 || length >= sizeof(name))
        return error_set(error, EINVAL, "a device's name has 1 to %zu characters",
                         sizeof(name) - 1);
    memcpy(name, devargs->text, length);
    find_bus(devargs, name);
    return 0;
}

bool devargs_is(const struct devargs *devargs, const char *driver)
{
    static const char *const prefixes[] = {"net_", "eth_", ""};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        const char *rest = after_prefix(devargs->name, prefixes[i]);

        if (rest && after_prefix(rest, driver))
            return true;
    }
    return false;
}

/* Steps to the argument after the field at `at`. */
static const char *next_argument(const char *at)
{
    at = strchr(at, ',');
    return at ? at + 1 : NULL;
}

static const char *value_of(const char *argument, const char *key)
{
    const char *rest = after_prefix(argument, key);

    return rest && *rest == '=' ? rest + 1 : NULL;
}

bool devargs_get(const struct devargs *devargs, const char *key, unsigned index,
                 char value[DEVARGS_BYTES])
{
    for (const char *at = next_argument(devargs->text); at; at = next_argument(at)) {
        const char *found = value_of(at, key);

        if (found && index-- == 0) {
            snprintf(value, DEVARGS_BYTES, "%.*s", (int)strcspn(found, ","), found);
            return true;
        }
    }
    return false;
}

bool devargs_has(const struct devargs *devargs, const char *key)
{
    char value[DEVARGS_BYTES];

    return devargs_get(devargs, key, 0, value);
}

uint64_t devargs_number(const struct devargs *devargs, const char *key, uint64_t otherwise)
{
    char value[DEVARGS_BYTES];

    return devargs_get(devargs, key, 0, value)
               ? strtoull(value, NULL, strncasecmp(value, "0x", 2) ? 10 : 16)
               : otherwise;
}

void devargs_override(struct devargs *devargs, const char *key, uint32_t value)
{
    size_t used = strlen(devargs->text);

    snprintf(devargs->text + used, sizeof(devargs->text) - used, ",%s=%u", key, value);
    assert(strlen(devargs->text) + 1 < sizeof(devargs->text)); /* see ROOM_FOR_DEFAULTS_BYTES */
}

void devargs_default(struct devargs *devargs, const char *key, uint32_t value)
{
    if (!devargs_has(devargs, key))
        devargs_override(devargs, key, value);
}

int devargs_check_keys(const struct devargs *devargs, const char *const *keys, struct error *error)
{
    for (const char *at = next_argument(devargs->text); at; at = next_argument(at)) {
        const char *const *key = keys;
        char known[256] = "";

        for (; *key && !value_of(at, *key); key++) {
            size_t used = strlen(known);

            snprintf(known + used, sizeof(known) - used, " %s=", *key);
        }
        if (!*key)
            return error_set(error, EINVAL, "%s does not take '%.*s'; it takes%s", devargs->name,
                             (int)strcspn(at, ","), at, known);
    }
    return 0;
}
