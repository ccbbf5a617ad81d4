#include "tools/lab/traffic/setup.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/lab/traffic/array.h"

int setup_locate_error(const struct source_setup *setup, const char *key, struct error *error)
{
    const struct ini_entry *entry = key ? ini_find(setup->section, key) : NULL;

    if (entry) {
        ini_blame(setup->spec->ini, entry, error);
    } else if (setup->section) {
        error_prefix(error, "[%s]", setup->section->name);
        ini_locate(setup->spec->ini, setup->section->place, error);
    }
    return -EINVAL;
}

int setup_refuse(const struct source_setup *setup, const char *key, struct error *error,
                 const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    va_end(arguments);
    return setup_locate_error(setup, key, error);
}

const char *setup_value(const struct source_setup *setup, const char *key)
{
    const struct ini_entry *entry = ini_find(setup->section, key);

    return entry && *entry->value ? entry->value : NULL;
}

int setup_require(const struct source_setup *setup, const char *key, struct error *error)
{
    return setup_value(setup, key) ? 0 : setup_refuse(setup, NULL, error, "needs `%s`", key);
}

int setup_path(const struct source_setup *setup, const char *key, char **path, struct error *error)
{
    if (setup_require(setup, key, error))
        return -EINVAL;

    const struct ini_entry *entry = ini_find(setup->section, key);
    bool is_relative = entry->place.file && entry->value[0] != '/';
    const char *file = is_relative ? setup->spec->ini->files[entry->place.file - 1] : "";
    const char *slash = strrchr(file, '/');
    if (asprintf(path, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, entry->value) >= 0)
        return 0;
    *path = NULL;
    return error_no_memory(error);
}

int setup_find_host(const struct source_setup *setup, uint64_t node, uint32_t *host,
                    struct error *error)
{
    if (node >= setup->spec->node_count)
        return error_set(error, EINVAL, "there is no node %" PRIu64 ": the ids are 0 to %" PRIu32,
                         node, setup->spec->node_count - 1);
    if (setup->host_of_node[node] == NOT_A_HOST)
        return error_set(error, EINVAL, "node %" PRIu64 " is a switch, not a host", node);
    *host = setup->host_of_node[node];
    return 0;
}

static int append_host(struct host_list *list, uint32_t host, struct error *error)
{
    if (!array_make_room(&list->hosts, list->count, sizeof(host)))
        return error_no_memory(error);
    list->hosts[list->count++] = host;
    return 0;
}

/* Adds N or N-M. */
static int append_range(const struct source_setup *setup, const char *item, bool *listed,
                        struct host_list *list, struct error *error)
{
    struct ini_name first_text;
    const char *dash = item;
    uint64_t first = 0;
    uint64_t last = 0;
    int result = 0;

    while (*dash && !text_dash_bytes(dash))
        dash++;
    snprintf(first_text.text, sizeof(first_text.text), "%.*s", (int)(dash - item), item);
    if (count_parse(first_text.text, &first, error) ||
        count_parse(*dash ? dash + text_dash_bytes(dash) : item, &last, error))
        return error_set(error, EINVAL, "'%.60s' is not a node id, or a range such as 0-15", item);
    if (first > last)
        return error_set(error, EINVAL, "the range '%.60s' runs backwards", item);
    for (uint64_t node = first; node <= last && !result; node++) {
        uint32_t host = 0;

        if (setup_find_host(setup, node, &host, error))
            return -EINVAL;
        if (listed[host])
            return error_set(error, EINVAL, "host %" PRIu64 " is listed twice", node);
        listed[host] = true;
        result = append_host(list, host, error);
    }
    return result;
}

static int append_listed(const struct source_setup *setup, const char *text, struct host_list *list,
                         struct error *error)
{
    bool *listed = calloc(setup->spec->host_count, sizeof(*listed));
    struct ini_name item;
    int result = 0;

    if (!listed)
        return error_no_memory(error);
    while (!result && list_next(&text, &item))
        result = append_range(setup, item.text, listed, list, error);
    free(listed);
    return result || list->count ? result : error_set(error, EINVAL, "lists no host");
}

int setup_hosts(const struct source_setup *setup, const char *key, struct host_list *list,
                struct error *error)
{
    const char *text = setup_value(setup, key);
    int result = 0;

    *list = (struct host_list){0};
    if (text && strcasecmp(text, "all") != 0) {
        result = append_listed(setup, text, list, error);
        return result == -EINVAL ? setup_locate_error(setup, key, error) : result;
    }
    for (uint32_t host = 0; host < setup->spec->host_count && !result; host++)
        result = append_host(list, host, error);
    return result;
}

uint32_t host_list_draw(struct host_list *list, uint32_t index, struct random *random)
{
    uint32_t other = index + (uint32_t)random_below(random, list->count - index);
    uint32_t host = list->hosts[other];

    list->hosts[other] = list->hosts[index];
    list->hosts[index] = host;
    return host;
}
