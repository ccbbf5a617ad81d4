#include "lib/tune/options.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"

#define AT(field) offsetof(struct tune_options, field)
#define DCQCN_PREFIX "dcqcn_"

const char *const method_names[] = {"anneal", "grid", "random", NULL};
const char *const preset_names[] = {"balanced", "latency", "throughput", NULL};

enum nic_model {
    NIC_DEFAULT,
    NIC_CONNECTX,
};

static const char *const nic_names[] = {"default", "connectx", NULL};

/* As in conf/lab/connectx.ini. */
static const char *const connectx_words[] = {
    "cnp_interval=4us",
    "dcqcn_gain=5/1024",
    "dcqcn_alpha_interval=1us",
    "dcqcn_decrease_interval=4us",
    "dcqcn_clamp_target=no",
    "dcqcn_min_rate=1M",
    "dcqcn_increase_interval=300us",
    "dcqcn_increase_bytes=2097088",
    "dcqcn_additive_increase=5M",
    "dcqcn_hyper_increase=50M",
};

/* clang-format off */
static const struct option {
    unsigned use;
    struct setting setting;
} option_table[] = {
    {OPTIONS_SCORE, {"preset", SETTING_CHOICE, AT(preset), "balanced", .choices = preset_names,
     .help = "Gives the four keys below their defaults"}},
    {OPTIONS_SCORE, {"throughput_weight", SETTING_RATIO, AT(objective.throughput_weight), NULL, "0", "1000",
     .help = "Points for 1% more throughput"}},
    {OPTIONS_SCORE, {"delay_weight", SETTING_RATIO, AT(objective.delay_weight), NULL, "0", "1000",
     .help = "Points for 1% less delay"}},
    {OPTIONS_SCORE, {"pause_weight", SETTING_RATIO, AT(objective.pause_weight), NULL, "0", "1000",
     .help = "Points for being paused for 1% less of the time"}},
    {OPTIONS_SCORE, {"floor", SETTING_PROBABILITY, AT(objective.floor),
     .help = "The share of the start's throughput to keep"}},
    {OPTIONS_SEARCH, {"method", SETTING_CHOICE, AT(method), "anneal", .choices = method_names,
     .help = "How settings are chosen"}},
    {OPTIONS_SEARCH, {"trials", SETTING_COUNT, AT(trials), "60", "1", "10000",
     .help = "All measurements, those of the start included"}},
    {OPTIONS_SEARCH, {"model", SETTING_BOOL, AT(model), "yes",
     .help = "Let the fluid model guide annealing"}},
    {OPTIONS_SEARCH, {"compression", SETTING_BOOL, AT(compression), "yes",
     .help = "Search only groups that congest, together at first, and prune"}},
    {OPTIONS_LIVE, {"seed", SETTING_COUNT, AT(seed), "1",
     .help = "Seeds the search"}},
    {OPTIONS_LIVE, {"continuous", SETTING_BOOL, AT(continuous), "no",
     .help = "Rest after the search, and tune again when the traffic changes"}},
    {OPTIONS_LIVE, {"window", SETTING_TIME, AT(window), "auto", "100us", "60s",
     .flags = SETTING_TAKES_AUTO,
     .help = "The length of a record; auto is 5MB on the slowest busy port, and at least 20ms"}},
    {OPTIONS_LIVE, {"patience", SETTING_TIME, AT(patience), "10s", "1ms", "3600s",
     .help = "The longest silence that a trial waits through"}},
    {OPTIONS_HOSTS, {"nic", SETTING_CHOICE, AT(nic), "default", .choices = nic_names,
     .help = "The hosts' NIC, for the model; gives cnp_interval and the dcqcn_ keys their defaults"}},
    {OPTIONS_HOSTS, {"cnp_interval", SETTING_TIME, AT(hosts.cnp_interval), "auto", "0", "10s",
     .flags = SETTING_TAKES_AUTO, .help = "The hosts' least time between CNPs, for the model"}},
    {OPTIONS_LINK, {"qps", SETTING_COUNT, AT(qps), "auto", "1", "1000000",
     .flags = SETTING_TAKES_AUTO, .help = "The fan-in; auto is what the switch sees now"}},
    {OPTIONS_LINK, {"speed", SETTING_SPEED, AT(speed_bps), "auto", "100K", "1600G",
     .flags = SETTING_TAKES_AUTO, .help = "Ask about a port of this speed, and not a switch"}},
    {OPTIONS_LINK, {"delay", SETTING_TIME, AT(delay), "1us", "0", "100ms",
     .help = "With speed: of a cable, one way"}},
    {OPTIONS_LINK, {"buffer", SETTING_BYTES, AT(pool_bytes), "16MiB", "64KiB", "4GiB",
     .help = "With speed: the shared pool"}},
};
/* clang-format on */

void tune_options_visit(unsigned uses, void (*visit)(void *context, const struct setting *setting),
                        void *context)
{
    for (size_t i = 0; i < ARRAY_SIZE(option_table); i++)
        if (option_table[i].use & uses)
            visit(context, &option_table[i].setting);
}

static void list_setting(void *context, const struct setting *setting)
{
    struct setting **next = context;

    *(*next)++ = *setting;
}

static int read_words(const char *const *words, size_t count, unsigned uses,
                      struct tune_options *options, struct error *error)
{
    struct setting settings[ARRAY_SIZE(option_table) + 1] = {0}, *next = settings;
    int result = 0;

    tune_options_visit(uses, list_setting, &next);
    for (size_t i = 0; i < count && !result; i++) {
        if (uses & OPTIONS_HOSTS && !strncasecmp(words[i], DCQCN_PREFIX, strlen(DCQCN_PREFIX)))
            result = assignment_parse(dcqcn_setting_table, words[i] + strlen(DCQCN_PREFIX),
                                      &options->hosts.dcqcn, error);
        else
            result = assignment_parse(settings, words[i], options, error);
    }
    return result ? -EINVAL : 0;
}

int tune_options_parse(const char *const *words, size_t count, unsigned uses,
                       struct tune_options *options, struct error *error)
{
    struct setting settings[ARRAY_SIZE(option_table) + 1] = {0}, *next = settings;

    *options = (struct tune_options){.hosts = fluid_default_hosts()};
    tune_options_visit(UINT32_MAX, list_setting, &next);
    if (settings_reset(settings, options, error) || read_words(words, count, uses, options, error))
        return -EINVAL;

    /* The preset and the NIC may come after a key that overrides them. */
    const struct objective *objective = &options->objective;
    options->objective = presets[options->preset];
    if (options->nic == NIC_CONNECTX &&
        read_words(connectx_words, ARRAY_SIZE(connectx_words), uses, options, error))
        return -EINVAL;
    if (read_words(words, count, uses, options, error))
        return -EINVAL;
    if (objective->throughput_weight + objective->delay_weight + objective->pause_weight <= 0)
        return error_set(error, EINVAL, "at least one weight must be above 0");
    return 0;
}
