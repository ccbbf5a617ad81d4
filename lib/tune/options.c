#include "lib/tune/options.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/text.h"
#include "lib/tune/model/nics.h"

#define AT(field) offsetof(struct tune_options, field)
#define DCQCN_PREFIX "dcqcn_"
#define LIVE_MODEL_FRAMES 16384 /* so that the control thread is soon free again */

const char *const method_names[] = {"anneal", "grid", "random", NULL};
const char *const preset_names[] = {"balanced", "latency", "throughput", NULL};

const char *const objective_names[] = {"queue", "step", "tail", NULL};

/* clang-format off */
static const struct option {
    unsigned use;
    struct setting setting;
} option_table[] = {
    {OPTIONS_SCORE, {"objective", SETTING_CHOICE, AT(objective.kind), "queue", .choices = objective_names,
     .help = "Short queues at full throughput, jobs' step time, or in the lab flows' 99th percentile slowdown"}},
    {OPTIONS_SCORE, {"preset", SETTING_CHOICE, AT(preset), "balanced", .choices = preset_names,
     .help = "Gives the weights and the floor their defaults"}},
    {OPTIONS_SCORE, {"throughput_weight", SETTING_RATIO, AT(objective.throughput_weight), NULL, "0", "1000",
     .help = "Points for 1% more throughput"}},
    {OPTIONS_SCORE, {"delay_weight", SETTING_RATIO, AT(objective.delay_weight), NULL, "0", "1000",
     .help = "Points for 1% less delay"}},
    {OPTIONS_SCORE, {"pause_weight", SETTING_RATIO, AT(objective.pause_weight), NULL, "0", "1000",
     .help = "Points for being paused for 1% less of the time"}},
    {OPTIONS_SCORE, {"bystander_weight", SETTING_RATIO, AT(objective.bystander_weight), NULL, "0", "1000",
     .help = "Further points if those paused are QPs whose own queue is short"}},
    {OPTIONS_SCORE, {"floor", SETTING_PROBABILITY, AT(objective.floor),
     .help = "The share of the start's throughput to keep"}},
    {OPTIONS_SEARCH, {"queue_limit", SETTING_RATIO, AT(objective.queue_limit), NULL, "0", "1000",
     .help = "The longest mean queue, as a multiple of the start's; 0 for no limit; 1 with several scenarios"}},
    {OPTIONS_SEARCH, {"method", SETTING_CHOICE, AT(method), "anneal", .choices = method_names,
     .help = "How settings are chosen"}},
    {OPTIONS_SEARCH, {"trials", SETTING_COUNT, AT(trials), "60", "1", "10000",
     .help = "The most measurements, those of the start included"}},
    {OPTIONS_SEARCH, {"stop_early", SETTING_BOOL, AT(stop_early), "yes",
     .help = "End annealing once more trials are unlikely to gain"}},
    {OPTIONS_SEARCH, {"model", SETTING_BOOL, AT(model), "yes",
     .help = "Let the model guide annealing"}},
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
    {OPTIONS_LINK, {"buffer", SETTING_BYTES, AT(pool_bytes), "auto", "64KiB", "4GiB",
     .flags = SETTING_TAKES_AUTO,
     .help = "With speed: the shared pool; auto is that of a switch with a port for each QP"}},
    {OPTIONS_LINK, {"path_mtu", SETTING_BYTES, AT(path_mtu), "auto", "64", "9000",
     .flags = SETTING_TAKES_AUTO, .help = "With speed: the payload of a frame; auto is the NIC's"}},
    {OPTIONS_LINK, {"bytes", SETTING_BYTES, AT(transfer_bytes), "auto", "1", "1000TB",
     .flags = SETTING_TAKES_AUTO,
     .help = "Of each QP's transfer; auto predicts for 32MB, and also checks 8MB and 128MB"}},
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

static bool changes_nic(const struct tune_options *options)
{
    struct model_hosts named = nic_hosts(options->nic);

    for (const struct setting *setting = dcqcn_setting_table; setting->key; setting++)
        if (!setting_equal(setting, &named.dcqcn, &options->hosts.dcqcn))
            return true;
    return named.cnp_interval != options->hosts.cnp_interval;
}

static int check(const struct objective *objective, unsigned uses, struct error *error)
{
    if (objective->kind == OBJECTIVE_TAIL && uses & OPTIONS_LIVE)
        return error_set(
            error, EINVAL,
            "a switch cannot tell when a flow completes; objective=tail is for the lab");
    if (objective->kind == OBJECTIVE_QUEUE &&
        objective->throughput_weight + objective->delay_weight + objective->pause_weight +
                objective->bystander_weight <=
            0)
        return error_set(error, EINVAL, "at least one weight must be above 0");
    return 0;
}

int tune_options_parse(const char *const *words, size_t count, unsigned uses, unsigned workloads,
                       struct tune_options *options, struct error *error)
{
    struct setting settings[ARRAY_SIZE(option_table) + 1] = {0}, *next = settings;

    *options = (struct tune_options){.workloads = workloads, .model_frames = LIVE_MODEL_FRAMES};
    tune_options_visit(UINT32_MAX, list_setting, &next);
    if (settings_reset(settings, options, error) || read_words(words, count, uses, options, error))
        return -EINVAL;

    /* The objective, the preset and the NIC may come after a key that overrides them. */
    options->objective = objective_defaults(options->objective.kind, options->preset);
    options->objective.queue_limit = workloads > 1;
    options->hosts = nic_hosts(options->nic);
    if (read_words(words, count, uses, options, error))
        return -EINVAL;
    /* With pause_weight=0, bystanders' pauses count only if they are given a weight. */
    if (options->objective.pause_weight <= 0) {
        options->objective.bystander_weight = 0;
        read_words(words, count, uses, options, error);
    }
    APPEND(&options->nic_name, "%s%s", nic_names[options->nic],
           changes_nic(options) ? ", changed" : "");
    return check(&options->objective, uses, error);
}
