/* MAC and IP addresses as values. Parsers return 0, or -EINVAL with the cause in `error`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

struct mac_address {
    uint8_t bytes[6];
};

struct ip_address {
    uint8_t version;   /* 4 or 6 */
    uint8_t bytes[16]; /* network order; IPv4 uses the first four and the rest are zero */
};

/* An address with a prefix length. Host bits may be set, as in an interface's address. */
struct ip_prefix {
    struct ip_address address;
    uint8_t length;
};

/* Returned by value, so that `mac_text(&mac).text` can be an argument. */
struct address_text {
    char text[52];
};

int mac_parse(const char *text, struct mac_address *mac, struct error *error);
int ip_parse(const char *text, struct ip_address *address, struct error *error);
int prefix_parse(const char *text, struct ip_prefix *prefix, struct error *error);

struct address_text mac_text(const struct mac_address *mac);
struct address_text ip_text(const struct ip_address *address);
struct address_text prefix_text(const struct ip_prefix *prefix);

/* The address whose 4 or 16 bytes are at `bytes`. */
struct ip_address ip_from(unsigned version, const uint8_t *bytes);

/* In fe80::/10, so it means nothing without its link. */
bool ip_is_link_local(const struct ip_address *address);

/* Orders IPv4 before IPv6, then by value. */
int ip_compare(const struct ip_address *a, const struct ip_address *b);
bool prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address);
