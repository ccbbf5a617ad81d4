/*
 * Parsers and formatters of the switch's own types of value: names, addresses, and lists with
 * commas or blanks between. They keep no state.
 */
#pragma once

#include "lib/config/config.h"

#define MAX_NAME_BYTES 63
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

/* The prefix with its host bits cleared. */
struct ip_prefix subnet_of(const struct ip_prefix *prefix);
