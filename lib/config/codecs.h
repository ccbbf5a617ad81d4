/*
 * Parsers and formatters of the switch's own types of value: names, addresses, and lists with
 * commas or blanks between. They keep no state.
 */
#pragma once

#include "lib/config/config.h"

#define MAX_CPU 1023

extern const struct setting_codec name_codec; /* const char * */
extern const struct setting_codec netns_codec;
extern const struct setting_codec interface_codec; /* const char *, or null */
extern const struct setting_codec cores_codec;     /* the workers of a struct config */
extern const struct setting_codec mac_codec;       /* struct mac_address, unicast */
extern const struct setting_codec addresses_codec; /* those of a struct interface_config */
extern const struct setting_codec listen_codec;    /* struct listen_list */
extern const struct setting_codec trunk_codec;     /* a bit for each VLAN */
extern const struct setting_codec dscp_codec;      /* uint64_t, a bit for each code point */
extern const struct setting_codec pcp_codec;       /* likewise */

/* Takes letters, digits and the characters of `others`. */
int name_check(const char *name, const char *others, struct error *error);

/* Copies the next item of a list and moves past it. False at the end. */
bool list_next(const char **at, struct ini_name *item);

/* As ip_parse, for an address that one host can have. */
int unicast_parse(const char *text, struct ip_address *address, struct error *error);

/* As unicast_parse, but a link-local address may be followed by %ZONE. */
int zoned_parse(const char *text, struct ip_address *address, struct address_zone *zone,
                struct error *error);

struct zoned_text {
    char text[sizeof(struct address_text) + sizeof(struct address_zone)];
};

/* `zone` may be null or empty. */
struct zoned_text zoned_text(const struct ip_address *address, const char *zone);

static inline const char *next_hop_zone(const struct route_config *route, unsigned n)
{
    return route->zones ? route->zones[n].text : "";
}

/* Finds the port that a zone names, or else its VLAN, which is otherwise 0. False if neither. */
bool zone_find(const struct config *config, const char *zone, unsigned *port, unsigned *vlan);

/* The prefix with its host bits cleared. */
struct ip_prefix subnet_of(const struct ip_prefix *prefix);
