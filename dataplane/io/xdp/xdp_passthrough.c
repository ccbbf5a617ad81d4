#include "dataplane/io/xdp/xdp_passthrough.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/units.h"

#define SEPARATORS ", \t"
#define WORD_BYTES 48

/* Fixed here, so that a file means the same on every machine, whatever its /etc/services. */
static const struct {
    const char *name;
    struct xdp_service service;
} names[] = {
    {"ssh", {IPPROTO_TCP, 22}},
    {"dns", {IPPROTO_UDP, 53}},
    {"dns", {IPPROTO_TCP, 53}},
    {"dhcp", {IPPROTO_UDP, 68}},
    {"dhcp", {IPPROTO_UDP, 546}},
    {"http", {IPPROTO_TCP, 80}},
    {"https", {IPPROTO_TCP, 443}},
    {"ntp", {IPPROTO_UDP, 123}},
    {"bgp", {IPPROTO_TCP, 179}},
    {"ping", {IPPROTO_ICMP, ICMP4_ECHO}},
    {"ping", {IPPROTO_ICMP, ICMP4_ECHO_REPLY}},
    {"ping", {IPPROTO_ICMPV6, ICMP6_ECHO}},
    {"ping", {IPPROTO_ICMPV6, ICMP6_ECHO_RESPONSE}},
    {"ra", {IPPROTO_ICMPV6, ICMP6_ROUTER_ADVERTISEMENT}},
};

static int add(struct xdp_passthrough *passthrough, struct xdp_service service, struct error *error)
{
    for (unsigned i = 0; i < passthrough->count; i++)
        if (memcmp(&passthrough->services[i], &service, sizeof(service)) == 0)
            return 0;
    if (passthrough->count == XDP_MAX_SERVICES)
        return error_set(error, EINVAL, "kernel names at most %d ports", XDP_MAX_SERVICES);
    passthrough->services[passthrough->count++] = service;
    return 0;
}

static int add_port(struct xdp_passthrough *passthrough, uint16_t protocol, const char *word,
                    struct error *error)
{
    uint64_t port;

    if (count_parse(strchr(word, '/') + 1, &port, error) < 0 || port < 1 || port > UINT16_MAX)
        return error_set(error, EINVAL, "kernel: '%s' needs a port from 1 to %d after its slash",
                         word, UINT16_MAX);
    return add(passthrough, (struct xdp_service){protocol, (uint16_t)port}, error);
}

static int add_word(struct xdp_passthrough *passthrough, const char *word, struct error *error)
{
    bool known = false;

    if (strncasecmp(word, "tcp/", 4) == 0)
        return add_port(passthrough, IPPROTO_TCP, word, error);
    if (strncasecmp(word, "udp/", 4) == 0)
        return add_port(passthrough, IPPROTO_UDP, word, error);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcasecmp(word, names[i].name) != 0)
            continue;
        known = true;
        if (add(passthrough, names[i].service, error) < 0)
            return -EINVAL;
    }
    return known ? 0
                 : error_set(error, EINVAL,
                             "kernel takes tcp/PORT, udp/PORT, ssh, ping, dns, dhcp, ntp, bgp, "
                             "http, https and ra, not '%s'",
                             word);
}

int xdp_passthrough_parse(struct xdp_passthrough *passthrough, const char *text,
                          struct error *error)
{
    passthrough->count = 0;
    while (text && *(text += strspn(text, SEPARATORS))) {
        size_t length = strcspn(text, SEPARATORS);
        char word[WORD_BYTES];

        if (length >= sizeof(word))
            return error_set(error, EINVAL, "kernel: '%.20s...' is too long", text);
        snprintf(word, sizeof(word), "%.*s", (int)length, text);
        if (add_word(passthrough, word, error) < 0)
            return -EINVAL;
        text += length;
    }
    return 0;
}
