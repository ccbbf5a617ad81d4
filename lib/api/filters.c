#include "lib/api/filters.h"

#include "lib/config/codecs.h"

#define AT(field) offsetof(struct show_filter, field)

/* clang-format off */
const struct setting qp_filter_settings[] = {
    {"port", SETTING_TEXT, AT(port), .help = "A port that they come in or leave by"},
    {"source", SETTING_CUSTOM, AT(source), "any", .codec = &hosts_codec,
     .help = "The source IP address"},
    {"destination", SETTING_CUSTOM, AT(destination), "any", .codec = &hosts_codec,
     .help = "The destination IP address"},
    {"qp", SETTING_CUSTOM, AT(qp), "any", .codec = &range_codec, .help = "The destination QP"},
    {"priority", SETTING_CUSTOM, AT(priority), "any", .codec = &range_codec,
     .help = "Their priority"},
    {"vlan", SETTING_CUSTOM, AT(vlan), "any", .codec = &range_codec, .help = "Their VLAN"},
    {0},
};

const struct setting route_filter_settings[] = {
    {"port", SETTING_TEXT, AT(port), .help = "A port that they lead through"},
    {"destination", SETTING_CUSTOM, AT(destination), "any", .codec = &hosts_codec,
     .help = "Only the route that this address takes"},
    {"within", SETTING_CUSTOM, AT(within), "any", .codec = &hosts_codec,
     .help = "A prefix that holds theirs"},
    {0},
};

const struct setting mac_filter_settings[] = {
    {"port", SETTING_TEXT, AT(port), .help = "The port that they were learned on"},
    {"vlan", SETTING_CUSTOM, AT(vlan), "any", .codec = &range_codec, .help = "Their VLAN"},
    {"mac", SETTING_CUSTOM, AT(mac), .codec = &mac_codec, .help = "One address"},
    {0},
};
/* clang-format on */
