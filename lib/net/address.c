#include "lib/net/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int hex_digit(char digit)
{
    return isdigit((unsigned char)digit) ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10;
}

int mac_parse(const char *text, struct mac_address *mac, struct error *error)
{
    /* The usual spellings: colons, hyphens, and a switch's dotted groups. */
    static const char *const shapes[] = {"xx:xx:xx:xx:xx:xx", "xx-xx-xx-xx-xx-xx",
                                         "xxxx.xxxx.xxxx"};

    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        struct mac_address parsed = {0};
        const char *shape = shapes[i];
        const char *at = text;

        for (unsigned digits = 0; *shape; shape++, at++) {
            if (*shape == 'x' ? !isxdigit((unsigned char)*at) : *at != *shape)
                break;
            if (*shape == 'x') {
                parsed.bytes[digits / 2] |= (uint8_t)(hex_digit(*at) << (digits % 2 ? 0 : 4));
                digits++;
            }
        }
        if (!*shape && !*at) {
            *mac = parsed;
            return 0;
        }
    }
    return error_set(error, EINVAL, "'%.60s' is not a MAC address such as 02:00:00:00:01:01", text);
}

int ip_parse(const char *text, struct ip_address *address, struct error *error)
{
    struct ip_address parsed = {.version = strchr(text, ':') ? 6 : 4};

    if (inet_pton(parsed.version == 6 ? AF_INET6 : AF_INET, text, parsed.bytes) != 1)
        return error_set(error, EINVAL, "'%.60s' is not an IPv4 or IPv6 address", text);
    *address = parsed;
    return 0;
}

int prefix_parse(const char *text, struct ip_prefix *prefix, struct error *error)
{
    const char *slash = strchr(text, '/');
    struct address_text host = {0};
    struct ip_address address;

    if (!slash || (size_t)(slash - text) >= sizeof(host.text))
        return error_set(error, EINVAL,
                         "'%.60s' is not an address with a prefix length, such as 10.0.1.0/24",
                         text);
    memcpy(host.text, text, (size_t)(slash - text));
    int result = ip_parse(host.text, &address, error);
    if (result)
        return result;

    char *end;
    unsigned long longest = address.version == 4 ? 32 : 128;
    unsigned long length = strtoul(slash + 1, &end, 10);
    if (!isdigit((unsigned char)slash[1]) || *end || length > longest)
        return error_set(error, EINVAL, "the prefix length in '%.60s' must be from 0 to %lu", text,
                         longest);
    *prefix = (struct ip_prefix){address, (uint8_t)length};
    return 0;
}

struct address_text mac_text(const struct mac_address *mac)
{
    const uint8_t *b = mac->bytes;
    struct address_text out;

    snprintf(out.text, sizeof(out.text), "%02x:%02x:%02x:%02x:%02x:%02x", b[0], b[1], b[2], b[3],
             b[4], b[5]);
    return out;
}

struct address_text ip_text(const struct ip_address *address)
{
    struct address_text out;

    inet_ntop(address->version == 6 ? AF_INET6 : AF_INET, address->bytes, out.text,
              sizeof(out.text));
    return out;
}

struct address_text prefix_text(const struct ip_prefix *prefix)
{
    struct address_text out = ip_text(&prefix->address);
    size_t used = strlen(out.text);

    snprintf(out.text + used, sizeof(out.text) - used, "/%u", prefix->length);
    return out;
}

int ip_compare(const struct ip_address *a, const struct ip_address *b)
{
    return memcmp(a, b, sizeof(*a));
}

bool prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
    unsigned whole = prefix->length / 8U;
    unsigned bits = prefix->length % 8U;

    if (prefix->address.version != address->version ||
        memcmp(prefix->address.bytes, address->bytes, whole) != 0)
        return false;
    return !bits || !((prefix->address.bytes[whole] ^ address->bytes[whole]) >> (8 - bits));
}

struct ip_address ip_from(unsigned version, const uint8_t *bytes)
{
    struct ip_address address = {.version = (uint8_t)version};

    if (version == 4)
        memcpy(address.bytes, bytes, 4);
    else
        memcpy(address.bytes, bytes, sizeof(address.bytes));
    return address;
}

bool ip_is_link_local(const struct ip_address *address)
{
    return address->version == 6 && address->bytes[0] == 0xfe && address->bytes[1] >> 6 == 2;
}
