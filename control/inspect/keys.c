#include "control/inspect/keys.h"

#include <errno.h>

#include "lib/text.h"

#define BLANKS " \t"

int keys_parse_list(const char *key, const char *list,
                    int (*take)(void *context, const char *item, struct error *error),
                    void *context, struct error *error)
{
    bool has_more;
    int result;

    do {
        list += strspn(list, BLANKS);

        size_t length = strcspn(list, "," BLANKS);
        struct ini_name item = {""};

        APPEND(&item, "%.*s", (int)length, list);
        result = length && length < sizeof(item.text)
                     ? take(context, item.text, error)
                     : error_set(error, EINVAL, "an item is empty or too long");
        list += length + strspn(list + length, BLANKS);
        has_more = *list;
        list += *list == ',';
    } while (!result && has_more);
    if (result)
        error_prefix(error, "%s", key);
    return result;
}

struct port_reader {
    const struct config *config;
    struct portset *ports;
};

static int take_port(void *context, const char *name, struct error *error)
{
    const struct port_reader *reader = context;
    unsigned port;
    int result = config_find_port(reader->config, name, &port, error);

    if (!result)
        portset_add(reader->ports, port);
    return result;
}

int keys_parse_ports(const struct config *config, const char *key, const char *list,
                     struct portset *ports, struct error *error)
{
    *ports = (struct portset){0};
    if (list)
        return keys_parse_list(key, list, take_port, &(struct port_reader){config, ports}, error);
    for (unsigned port = 0; port < config->port_count; port++)
        if (config_has_port(config, port))
            portset_add(ports, port);
    return 0;
}

int keys_parse_filter(const struct config *config, const struct filter_keys *keys,
                      struct frame_filter *filter, struct error *error)
{
    *filter = (struct frame_filter){.choice = keys->choice};
    if (keys->text && !keys->bpf)
        return error_set(
            error, EINVAL,
            "the switch compiles no filter: `rocesw` does that itself, and sends bpf=");

    int result = keys_parse_ports(config, "port", keys->ports, &filter->ports, error);
    return result || !keys->bpf ? result : frame_filter_load(filter, keys->bpf, error);
}
