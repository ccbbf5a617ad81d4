#include "lib/api/inspect.h"

#include <errno.h>
#include <strings.h>

#include "lib/api/commands.h"
#include "lib/config/codecs.h"
#include "lib/text.h"
#include "lib/units.h"

static int parse_range(const char *text, void *value, struct error *error)
{
    struct ini_name copy = {""};
    uint64_t first, last;

    if (!strcasecmp(text, "any")) {
        *(struct number_range *)value = (struct number_range){0, UINT32_MAX};
        return 0;
    }
    APPEND(&copy, "%s", text);

    char *dash = strchr(copy.text, '-');
    if (dash)
        *dash = '\0';
    if (strlen(text) >= sizeof(copy.text) || count_parse(copy.text, &first, error) ||
        count_parse(dash ? dash + 1 : copy.text, &last, error) || first > last ||
        last > BTH_24_BITS)
        return error_set(error, EINVAL,
                         "'%.60s' is not a number from 0 to %d, a range such as 10-19, or any",
                         text, BTH_24_BITS);
    *(struct number_range *)value = (struct number_range){(uint32_t)first, (uint32_t)last};
    return 0;
}

static void format_range(const void *value, struct setting_text *out)
{
    const struct number_range *range = value;

    if (number_range_is_any(*range))
        APPEND(out, "any");
    else if (range->first == range->last)
        APPEND(out, "%u", range->first);
    else
        APPEND(out, "%u-%u", range->first, range->last);
}

static int parse_hosts(const char *text, void *value, struct error *error)
{
    struct ip_prefix *prefix = value;

    *prefix = (struct ip_prefix){0};
    if (!strcasecmp(text, "any"))
        return 0;
    if (strchr(text, '/'))
        return prefix_parse(text, prefix, error);
    if (ip_parse(text, &prefix->address, error))
        return -EINVAL;
    prefix->length = prefix->address.version == 4 ? 32 : 128;
    return 0;
}

static void format_hosts(const void *value, struct setting_text *out)
{
    const struct ip_prefix *prefix = value;

    APPEND(out, "%s", prefix->address.version ? prefix_text(prefix).text : "any");
}

const struct setting_codec range_codec = {"number or range; any", false, parse_range, format_range};
const struct setting_codec hosts_codec = {"address or prefix; any", false, parse_hosts,
                                          format_hosts};

const char *fault_action_name(enum fault_action action)
{
    return commands[COMMAND_FAULT_DROP + action].words[1];
}

static const char *const kinds[] = {"all", "roce", "data", "ack", "cnp", NULL};
static const char *const directions[] = {"auto", "in", "out", "both", NULL};
static const char *const triggers[] = {"queue", "pause", "mark", "drop", "now", NULL};

/* clang-format off */
#define CHOICE(field) offsetof(struct frame_match, field)
#define CHOICE_KEYS(usual)                                                                         \
    {"frames", SETTING_CHOICE, CHOICE(kind), usual, .choices = kinds,                              \
     .help = "The kind of frame; ack includes NAKs"},                                              \
    {"source", SETTING_CUSTOM, CHOICE(source), "any", .codec = &hosts_codec,                       \
     .help = "The source IP address"},                                                             \
    {"destination", SETTING_CUSTOM, CHOICE(destination), "any", .codec = &hosts_codec,             \
     .help = "The destination IP address"},                                                        \
    {"qp", SETTING_CUSTOM, CHOICE(qp), "any", .codec = &range_codec,                               \
     .help = "The destination QP"},                                                                \
    {"psn", SETTING_CUSTOM, CHOICE(psn), "any", .codec = &range_codec,                             \
     .help = "The packet sequence number"}

#define FILTER_KEYS                                                                                \
    {"filter", SETTING_TEXT, AT(filter.text), .help = "A filter, as tcpdump takes it"},            \
    {"bpf", SETTING_TEXT, AT(filter.bpf), .help = "A compiled filter, as tcpdump -ddd prints it"}

#define AT(field) offsetof(struct capture_keys, field)
const struct setting capture_settings[] = {
    {"file", SETTING_TEXT, AT(file), .help = "Where to write; standard output if unset"},
    {"port", SETTING_TEXT, AT(filter.ports), .help = "Ports, with commas between; all if unset"},
    {"direction", SETTING_CHOICE, AT(direction), "auto", .choices = directions,
     .help = "Frames received, or sent; auto is both, or with drops neither"},
    {"drops", SETTING_TEXT, AT(drops), .help = "Frames dropped for these reasons, or for any"},
    FILTER_KEYS,
    CHOICE_KEYS("all"),
    {"count", SETTING_COUNT, AT(count), "unlimited", "1", .flags = SETTING_TAKES_UNLIMITED,
     .help = "End after so many frames"},
    {"duration", SETTING_TIME, AT(duration), "unlimited", "1ms", "86400s",
     .flags = SETTING_TAKES_UNLIMITED, .help = "End after so long"},
    {"snap", SETTING_BYTES, AT(snap_bytes), "9240", "14", "9240",
     .help = "Keep so much of each frame"},
    {"buffer", SETTING_BYTES, AT(buffer_bytes), "32MiB", "1MiB", "256MiB",
     .help = "Room for frames that wait to be written"},
    {0},
};
#undef AT

#define AT(field) offsetof(struct trace_keys, field)
const struct setting trace_settings[] = {
    {"count", SETTING_COUNT, AT(count), "1", "1", "10000", .help = "How many frames to follow"},
    {"port", SETTING_TEXT, AT(filter.ports), .help = "Ports that they come in by; any if unset"},
    FILTER_KEYS,
    CHOICE_KEYS("all"),
    {"duration", SETTING_TIME, AT(duration), "10s", "1ms", "86400s",
     .flags = SETTING_TAKES_UNLIMITED, .help = "Wait no longer than this"},
    {0},
};
#undef AT

#define AT(field) offsetof(struct record_keys, field)
const struct setting record_settings[] = {
    {"out", SETTING_TEXT, AT(out), .help = "The folder for the CSV files and the report; needed"},
    {"port", SETTING_TEXT, AT(ports), .help = "Ports, with commas between; all if unset"},
    {"priority", SETTING_COUNT, AT(priority), "auto", "0", "7", .flags = SETTING_TAKES_AUTO,
     .help = "Whose queues and pauses; auto is the lowest lossless one"},
    {"qps", SETTING_TEXT, AT(qps),
     .help = "Up to 16, each QP, SOURCE-DESTINATION or SOURCE-DESTINATION/QP"},
    {"trigger", SETTING_CHOICE, AT(trigger), "queue", .choices = triggers,
     .help = "What to wait for, on any of the ports"},
    {"threshold", SETTING_BYTES, AT(threshold_bytes), "32KB", "1", "4GiB",
     .help = "The queue that triggers"},
    {"interval", SETTING_TIME, AT(interval), "5us", "1us", "10ms", .help = "Between samples"},
    {"before", SETTING_TIME, AT(before), "1ms", "0", "60s", .help = "Kept from before the trigger"},
    {"after", SETTING_TIME, AT(after), "20ms", "1us", "60s", .help = "And from after it"},
    {"wait", SETTING_TIME, AT(wait), "unlimited", "1ms", "86400s", .flags = SETTING_TAKES_UNLIMITED,
     .help = "Fail if nothing has triggered by then"},
    {0},
};
#undef AT

#define AT(field) offsetof(struct fault_keys, field)
#define FAULT_KEYS                                                                                 \
    {"port", SETTING_TEXT, AT(ports), .help = "Ports that the frames leave by; any if unset"},     \
    {"from", SETTING_TEXT, AT(from), .help = "Ports that they came in by; any if unset"},          \
    {"priority", SETTING_CUSTOM, AT(priorities), "0-7", .codec = &pcp_codec,                       \
     .help = "Their priorities"},                                                                  \
    CHOICE_KEYS("roce"),                                                                           \
    {"every", SETTING_COUNT, AT(every), "1", "1", .help = "Hit only every Nth of them"},           \
    {"probability", SETTING_PROBABILITY, AT(probability), "100%",                                  \
     .help = "Hit each with this chance"},                                                         \
    {"seed", SETTING_COUNT, AT(seed), "1", .help = "Seeds that chance"},                           \
    {"count", SETTING_COUNT, AT(count), "unlimited", "1", .flags = SETTING_TAKES_UNLIMITED,        \
     .help = "End after so many hits"},                                                            \
    {"duration", SETTING_TIME, AT(duration), "unlimited", "1ms", "86400s",                         \
     .flags = SETTING_TAKES_UNLIMITED, .help = "End after so long"}

const struct setting fault_settings[] = {FAULT_KEYS, {0}};

const struct setting delay_settings[] = {
    {"time", SETTING_TIME, AT(time), "1ms", "1ns", "10s", .help = "How long a frame waits"},
    FAULT_KEYS,
    {0},
};

const struct setting reorder_settings[] = {
    {"distance", SETTING_COUNT, AT(distance), "1", "1", "1000000",
     .help = "So many later frames of its QP pass a frame"},
    {"time", SETTING_TIME, AT(time), "10ms", "1ns", "10s", .help = "It waits no longer for them"},
    FAULT_KEYS,
    {0},
};

const struct setting storm_settings[] = {
    {"port", SETTING_TEXT, AT(ports), .help = "Ports whose peers are paused; needed"},
    {"priority", SETTING_CUSTOM, AT(priorities), "3", .codec = &pcp_codec,
     .help = "The priorities to pause"},
    {"duration", SETTING_TIME, AT(duration), "10s", "1ms", "86400s",
     .flags = SETTING_TAKES_UNLIMITED, .help = "End after so long"},
    {0},
};
/* clang-format on */
