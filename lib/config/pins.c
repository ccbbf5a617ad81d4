#include "lib/config/pins.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/config/store.h"
#include "lib/text.h"

static int parse_qp(const char *text, uint32_t *qp, struct error *error)
{
    char *end;
    unsigned long number = strtoul(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

    if (*text < '0' || *text > '9' || *end || number > BTH_24_BITS)
        return error_set(error, EINVAL, "a QP is a number from 0 to %d, not '%.60s'", BTH_24_BITS,
                         text);
    *qp = (uint32_t)number;
    return 0;
}

int pin_parse(const char *key, struct pin *pin, struct error *error)
{
    struct ini_name source = {""};
    size_t length = 0;

    for (const char *at = key; *at && length + 1 < sizeof(source.text); at++)
        if (*at != ' ' && *at != '\t')
            source.text[length++] = *at;

    char *destination = strchr(source.text, '-');
    if (!destination)
        return error_set(error, EINVAL,
                         "a pin is SOURCE-DESTINATION or SOURCE-DESTINATION/QP, not '%.100s'", key);
    *destination++ = '\0';

    char *qp = strchr(destination, '/');
    if (qp)
        *qp++ = '\0';
    *pin = (struct pin){.qp = PIN_ANY_QP};
    if (unicast_parse(source.text, &pin->source, error) ||
        unicast_parse(destination, &pin->destination, error))
        return -EINVAL;
    if (pin->source.version != pin->destination.version)
        return error_set(error, EINVAL, "%s and %s are not of one IP version", source.text,
                         destination);
    return qp ? parse_qp(qp, &pin->qp, error) : 0;
}

struct ini_name pin_key(const struct pin *pin)
{
    struct ini_name key = {""};

    APPEND(&key, "%s-%s", ip_text(&pin->source).text, ip_text(&pin->destination).text);
    if (pin->qp != PIN_ANY_QP)
        APPEND(&key, "/%u", pin->qp);
    return key;
}

static int compare_pins(const void *a, const void *b)
{
    const struct pin *x = a, *y = b;
    int order = ip_compare(&x->source, &y->source);

    if (!order)
        order = ip_compare(&x->destination, &y->destination);
    return order ? order : (x->qp > y->qp) - (x->qp < y->qp);
}

const struct pin *pin_find(const struct config *config, const struct ip_address *source,
                           const struct ip_address *destination, uint32_t qp)
{
    struct pin key = {*source, *destination, .qp = qp};

    if (!config->pin_count)
        return NULL;

    const struct pin *own =
        bsearch(&key, config->pins, config->pin_count, sizeof(key), compare_pins);
    key.qp = PIN_ANY_QP;
    return own ? own : bsearch(&key, config->pins, config->pin_count, sizeof(key), compare_pins);
}

static int parse_egress(const struct store *store, const char *text, struct pin *pin,
                        struct error *error)
{
    for (pin->port = 0; pin->port < store->config.port_count; pin->port++)
        if (!store->ports[pin->port].is_vacant && !strcasecmp(store->ports[pin->port].name, text))
            return 0;
    if (!unicast_parse(text, &pin->next_hop, error))
        return 0;
    store_no_such_port(store, text, error);
    APPEND(error, " (a pin takes a port, or a next hop's address)");
    return -EINVAL;
}

int resolve_pins(struct store *store, struct error *error)
{
    const struct ini_section *section = ini_section(&store->ini, "pins");
    struct config *config = &store->config;

    if (!section)
        return 0;
    config->pins = store->pins = calloc(section->entry_count + 1, sizeof(*store->pins));
    if (!store->pins)
        return error_no_memory(error);
    if (store_shares_kind(store, SECTION_PINS) && config_same_ports(config, &store->base->config)) {
        config->pin_count = store->base->config.pin_count;
        memcpy(store->pins, store->base->pins, config->pin_count * sizeof(*store->pins));
        return 0;
    }
    for (const struct ini_entry *entry = NULL; (entry = ini_next(section, entry));) {
        struct pin *pin = &store->pins[config->pin_count];

        if (config->pin_count++ == MAX_PINS)
            return ini_refuse(&store->ini, entry, error, "there are more than %d pins", MAX_PINS);
        if (pin_parse(entry->key, pin, error) || parse_egress(store, entry->value, pin, error))
            return ini_blame(&store->ini, entry, error);
    }
    qsort(store->pins, config->pin_count, sizeof(*store->pins), compare_pins);
    return 0;
}
