#include "lib/config/codecs.h"

#include <ctype.h>
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "lib/units.h"

#define SEPARATORS ", \t"

int name_check(const char *name, const char *others, struct error *error)
{
    if (strlen(name) > MAX_NAME_BYTES)
        return error_set(error, EINVAL, "the name '%.20s...' is longer than %d characters", name,
                         MAX_NAME_BYTES);
    for (const char *at = name; *at; at++) {
        if (!(isascii(*at) && isalnum((unsigned char)*at)) && !strchr(others, *at))
            return error_set(error, EINVAL,
                             "the name '%s' may hold only letters, digits and any of %s", name,
                             others);
    }
    return 0;
}

static int parse_name(const char *text, void *value, struct error *error)
{
    *(const char **)value = text;
    return name_check(text, "-_.", error);
}

static int parse_netns(const char *text, void *value, struct error *error)
{
    if (!text[strspn(text, ".")])
        return error_set(error, EINVAL, "'%.60s' cannot be the name of a namespace", text);
    return parse_name(text, value, error);
}

static int parse_interface(const char *text, void *value, struct error *error)
{
    if (strlen(text) >= IF_NAMESIZE || strpbrk(text, " \t/:;#\"'\\"))
        return error_set(error, EINVAL,
                         "'%.60s' is not the name of a Linux interface, which is one word of at "
                         "most %d characters; a PCI address goes in `device`",
                         text, IF_NAMESIZE - 1);
    *(const char **)value = text;
    return 0;
}

static void format_name(const void *value, struct setting_text *out)
{
    const char *name = *(const char *const *)value;

    APPEND(out, "%s", name ? name : "");
}

const struct setting_codec name_codec = {"name", false, parse_name, format_name};
const struct setting_codec netns_codec = {"name", false, parse_netns, format_name};
const struct setting_codec interface_codec = {"name", false, parse_interface, format_name};

bool list_next(const char **at, struct ini_name *item)
{
    const char *start = *at + strspn(*at, SEPARATORS);
    size_t length = strcspn(start, SEPARATORS);
    size_t kept = min_u64(length, INI_MAX_NAME_BYTES);

    memcpy(item->text, start, kept);
    item->text[kept] = '\0';
    *at = start + length;
    return length > 0;
}

static void append_item(struct setting_text *out, const char *item)
{
    APPEND(out, "%s%s", out->text[0] ? ", " : "", item);
}

static bool is_none(const char *text)
{
    return strcasecmp(text, "none") == 0;
}

struct list_range {
    unsigned long first;
    unsigned long last;
};

static bool scan_number(const char **at, unsigned long *number)
{
    char *end;

    *at = text_skip_blanks(*at);
    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtoul(*at, &end, 10);
    *at = end;
    return true;
}

/* Reads N or N-M from a list. Returns 1, 0 at the end, or a negative errno. */
static int range_next(const char **at, struct list_range allowed, struct list_range *range,
                      struct error *error)
{
    const char *start = *at + strspn(*at, SEPARATORS);

    *at = start;
    if (!*start)
        return 0;

    bool is_range = scan_number(at, &range->first);
    range->last = range->first;
    if (is_range && text_dash_bytes(text_skip_blanks(*at))) {
        *at = text_skip_blanks(*at);
        *at += text_dash_bytes(*at);
        is_range = scan_number(at, &range->last);
    }
    if (!is_range || !strchr(SEPARATORS, **at))
        return error_set(error, EINVAL, "'%.60s' is not a number, or a range such as 2-5", start);

    int length = (int)min_u64((uint64_t)(*at - start), 60);
    if (range->first > range->last)
        return error_set(error, EINVAL, "the range '%.*s' runs backwards", length, start);
    if (range->first < allowed.first || range->last > allowed.last)
        return error_set(error, EINVAL, "'%.*s' is out of range: it must be %lu to %lu", length,
                         start, allowed.first, allowed.last);
    return 1;
}

static void append_range(struct setting_text *out, struct list_range range)
{
    struct ini_name item = {""};

    APPEND(&item, "%lu", range.first);
    if (range.last > range.first)
        APPEND(&item, "-%lu", range.last);
    append_item(out, item.text);
}

static int parse_bits(const char *text, struct list_range allowed, uint64_t *bits,
                      struct error *error)
{
    struct list_range range = {0};
    int result;

    memset(bits, 0, (allowed.last / 64 + 1) * sizeof(*bits));
    if (is_none(text))
        return 0;
    while ((result = range_next(&text, allowed, &range, error)) > 0) {
        for (unsigned long bit = range.first; bit <= range.last; bit = (bit | 63) + 1)
            bits[bit / 64] |=
                UINT64_MAX << bit % 64 & UINT64_MAX >> sub_floor(bit | 63, range.last);
    }
    return result;
}

static void format_bits(const uint64_t *bits, unsigned count, struct setting_text *out)
{
    for (unsigned bit = 0, first = 0; bit <= count; bit++) {
        if (bit % 64 == 0 && bit < count && bits[bit / 64] == UINT64_MAX)
            bit += 63;
        if (bit < count && bits[bit / 64] >> bit % 64 & 1)
            continue;
        if (first < bit)
            append_range(out, (struct list_range){first, bit - 1});
        first = bit + 1;
    }
    if (!out->text[0])
        append_item(out, "none");
}

static int parse_trunk(const char *text, void *value, struct error *error)
{
    return parse_bits(text, (struct list_range){1, VLAN_IDS - 2}, value, error);
}

static int parse_dscp(const char *text, void *value, struct error *error)
{
    return parse_bits(text, (struct list_range){0, DSCP_VALUES - 1}, value, error);
}

static int parse_pcp(const char *text, void *value, struct error *error)
{
    return parse_bits(text, (struct list_range){0, PRIORITIES - 1}, value, error);
}

static void format_trunk(const void *value, struct setting_text *out)
{
    format_bits(value, VLAN_IDS, out);
}

static void format_code_points(const void *value, struct setting_text *out)
{
    format_bits(value, DSCP_VALUES, out);
}

const struct setting_codec trunk_codec = {"list, 1 to 4094, or none", true, parse_trunk,
                                          format_trunk};
const struct setting_codec dscp_codec = {"list, 0 to 63", true, parse_dscp, format_code_points};
const struct setting_codec pcp_codec = {"list, 0 to 7", true, parse_pcp, format_code_points};

static int parse_cores(const char *text, void *value, struct error *error)
{
    struct config *config = value;
    struct list_range range = {0};
    int result;

    memset(config->worker_cpus, 0, sizeof(config->worker_cpus));
    config->worker_count = 0;
    if (strcasecmp(text, "auto") == 0) {
        config->worker_cpus[config->worker_count++] = -1;
        return 0;
    }
    while ((result = range_next(&text, (struct list_range){0, MAX_CPU}, &range, error)) > 0) {
        for (unsigned long cpu = range.first; cpu <= range.last; cpu++) {
            if (config->worker_count == MAX_WORKERS)
                return error_set(error, EINVAL, "there are more than %d workers", MAX_WORKERS);
            config->worker_cpus[config->worker_count++] = (int)cpu;
        }
    }
    return result || config->worker_count ? result : error_set(error, EINVAL, "lists no CPU");
}

static void format_cores(const void *value, struct setting_text *out)
{
    const struct config *config = value;
    const int *cpus = config->worker_cpus;

    if (cpus[0] < 0) {
        append_item(out, "auto");
        return;
    }
    for (unsigned i = 0, first = 0; i < config->worker_count; i++) {
        if (i + 1 < config->worker_count && cpus[i + 1] == cpus[i] + 1)
            continue;
        append_range(out, (struct list_range){(unsigned)cpus[first], (unsigned)cpus[i]});
        first = i + 1;
    }
}

const struct setting_codec cores_codec = {"list, 0 to 1023, or auto", true, parse_cores,
                                          format_cores};

static int parse_mac(const char *text, void *value, struct error *error)
{
    struct mac_address *mac = value;

    if (mac_parse(text, mac, error))
        return -EINVAL;
    if (mac->bytes[0] & 1)
        return error_set(error, EINVAL, "%s is multicast, not a unicast address", text);
    if (memcmp(mac, &(struct mac_address){0}, sizeof(*mac)) == 0)
        return error_set(error, EINVAL, "%s is zero, not a unicast address", text);
    return 0;
}

static void format_mac(const void *value, struct setting_text *out)
{
    append_item(out, mac_text(value).text);
}

const struct setting_codec mac_codec = {"unicast MAC address", false, parse_mac, format_mac};

static int check_unicast(const struct ip_address *address, struct error *error)
{
    static const uint8_t zeros[15];
    const uint8_t *bytes = address->bytes;
    /* Not unspecified, loopback, multicast or reserved (RFC 1122 3.2.1.3, RFC 4291 2.4). */
    bool is_unicast =
        address->version == 4
            ? bytes[0] != 0 && bytes[0] != 127 && bytes[0] < 224
            : bytes[0] != 0xff && (memcmp(bytes, zeros, sizeof(zeros)) != 0 || bytes[15] > 1);

    return is_unicast ? 0
                      : error_set(error, EINVAL, "%s is not a unicast address that a link can have",
                                  ip_text(address).text);
}

int unicast_parse(const char *text, struct ip_address *address, struct error *error)
{
    return ip_parse(text, address, error) ? -EINVAL : check_unicast(address, error);
}

struct ip_prefix subnet_of(const struct ip_prefix *prefix)
{
    struct ip_prefix subnet = *prefix;

    for (unsigned i = prefix->length / 8U; i < sizeof(subnet.address.bytes); i++)
        subnet.address.bytes[i] &= (uint8_t)(0xff00 >> sub_floor(prefix->length, 8 * (size_t)i));
    return subnet;
}

static int parse_address(const char *text, struct ip_prefix *prefix, struct error *error)
{
    if (prefix_parse(text, prefix, error) || check_unicast(&prefix->address, error))
        return -EINVAL;
    if (!prefix->length)
        return error_set(error, EINVAL, "%s would put every address on one link", text);
    /* A /31 has two hosts and no broadcast address (RFC 3021). */
    if (prefix->address.version == 4 && prefix->length < 31) {
        uint32_t host_mask = UINT32_MAX >> prefix->length;
        uint32_t host = load_be32(prefix->address.bytes) & host_mask;

        if (!host || host == host_mask)
            return error_set(error, EINVAL, "%s is the subnet's %s address, not a unicast one",
                             text, host ? "broadcast" : "network");
    }
    return 0;
}

static int parse_addresses(const char *text, void *value, struct error *error)
{
    struct interface_config *l3 = value;
    struct ini_name item;

    l3->address_count = 0;
    if (is_none(text))
        return 0;
    while (list_next(&text, &item)) {
        if (l3->address_count == MAX_ADDRESSES)
            return error_set(error, EINVAL, "there are more than %d addresses", MAX_ADDRESSES);

        struct ip_prefix *added = &l3->addresses[l3->address_count++];
        if (parse_address(item.text, added, error))
            return -EINVAL;
        for (const struct ip_prefix *other = l3->addresses; other < added; other++) {
            if (ip_compare(&other->address, &added->address) == 0)
                return error_set(error, EINVAL, "%s is listed twice",
                                 ip_text(&added->address).text);
        }
    }
    return 0;
}

static void format_addresses(const void *value, struct setting_text *out)
{
    const struct interface_config *l3 = value;

    for (unsigned i = 0; i < l3->address_count; i++)
        append_item(out, prefix_text(&l3->addresses[i]).text);
    if (!l3->address_count)
        append_item(out, "none");
}

const struct setting_codec addresses_codec = {"list of ADDRESS/LENGTH, or none", true,
                                              parse_addresses, format_addresses};

static int add_listen(struct listen_list *list, const char *text, struct error *error)
{
    struct ip_address address;

    if (ip_parse(text, &address, error))
        return error_set(error, EINVAL, "'%.60s' is neither `ports` nor an address with no port",
                         text);
    if (list->count == MAX_ADDRESSES)
        return error_set(error, EINVAL, "there are more than %d addresses", MAX_ADDRESSES);
    for (unsigned i = 0; i < list->count; i++)
        if (ip_compare(&list->addresses[i], &address) == 0)
            return error_set(error, EINVAL, "%s is listed twice", ip_text(&address).text);
    list->addresses[list->count++] = address;
    return 0;
}

static int parse_listen(const char *text, void *value, struct error *error)
{
    struct listen_list *list = value;
    struct ini_name item;

    *list = (struct listen_list){0};
    while (list_next(&text, &item)) {
        if (strcasecmp(item.text, "ports") == 0)
            list->ports = true;
        else if (add_listen(list, item.text, error))
            return -EINVAL;
    }
    return list->ports || list->count ? 0 : error_set(error, EINVAL, "lists no address");
}

static void format_listen(const void *value, struct setting_text *out)
{
    const struct listen_list *list = value;

    if (list->ports)
        append_item(out, "ports");
    for (unsigned i = 0; i < list->count; i++)
        append_item(out, ip_text(&list->addresses[i]).text);
}

const struct setting_codec listen_codec = {"list of addresses, and ports", true, parse_listen,
                                           format_listen};

int zoned_parse(const char *text, struct ip_address *address, struct address_zone *zone,
                struct error *error)
{
    const char *percent = strchrnul(text, '%');
    struct ini_name bare = {""};

    APPEND(&bare, "%.*s", (int)(percent - text), text);
    *zone = (struct address_zone){""};
    if (unicast_parse(bare.text, address, error))
        return -EINVAL;
    if (!*percent)
        return 0;
    if (!ip_is_link_local(address) || !percent[1])
        return error_set(error, EINVAL,
                         "'%.100s' is not a link-local address and its port, such as fe80::2%%up1",
                         text);
    APPEND(zone, "%s", percent + 1);
    return name_check(percent + 1, "-_./:", error);
}

struct zoned_text zoned_text(const struct ip_address *address, const char *zone)
{
    struct zoned_text out = {""};

    APPEND(&out, "%s", ip_text(address).text);
    if (zone && *zone)
        APPEND(&out, "%%%s", zone);
    return out;
}

bool zone_find(const struct config *config, const char *zone, unsigned *port, unsigned *vlan)
{
    struct error ignored;
    uint64_t id = 0;

    *port = *vlan = 0;
    if (!config_find_port(config, zone, port, &ignored))
        return true;
    if (strncasecmp(zone, "vlan", strlen("vlan")) != 0 ||
        count_parse(zone + strlen("vlan"), &id, &ignored) || id > VLAN_IDS - 2)
        return false;
    *vlan = (unsigned)id;
    return id;
}
