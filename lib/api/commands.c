#include "lib/api/commands.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "lib/api/events.h"
#include "lib/api/filters.h"
#include "lib/api/inspect.h"
#include "lib/api/watch.h"
#include "lib/text.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

const struct command commands[COMMAND_COUNT] = {
    [COMMAND_SHOW_SWITCH] = {{"show", "switch"},
                             .help = "name, version, uptime and frame totals",
                             .view.table = "switch",
                             .view.columns = KEYS("version", "uptime_ns", "ports", "workers",
                                                  "received_packets", "sent_packets",
                                                  "queued_packets", "dropped_packets")},
    [COMMAND_SHOW_PORTS] =
        {
            {"show", "ports"},
            .help = "links, addresses and frame counts",
            .arguments = ARGUMENTS_OPTIONAL_PORT,
            .view.table = "ports",
            .view.columns = KEYS("name", "link", "blocked", "drain", "speed_bps", "mtu", "vlan",
                                 "rx_packets", "tx_packets", "dropped_packets", "addresses"),
        },
    [COMMAND_SHOW_QUEUES] =
        {
            {"show", "queues"},
            .help = "egress queues: depth, marks and drops",
            .arguments = ARGUMENTS_OPTIONAL_PORT,
            .view.table = "queues",
            .view.columns =
                KEYS("port", "priority", "lossless", "paused", "queued_bytes", "peak_bytes",
                     "mean_bytes", "tx_packets", "marked_packets", "dropped_packets"),
            .view.activity =
                KEYS("paused", "queued_packets", "peak_bytes", "tx_packets", "dropped_packets"),
        },
    [COMMAND_SHOW_BUFFER] =
        {
            {"show", "buffer"},
            .help = "the shared buffer, and each ingress priority's use of it",
            .arguments = ARGUMENTS_OPTIONAL_PORT,
            .view.table = "groups",
            .view.columns = KEYS("port", "priority", "lossless", "shared_used_bytes",
                                 "shared_limit_bytes", "shared_peak_bytes", "headroom_bytes",
                                 "headroom_used_bytes", "headroom_peak_bytes", "dropped_packets"),
            .view.activity =
                KEYS("rx_packets", "reserved_used_bytes", "shared_used_bytes", "shared_peak_bytes",
                     "headroom_used_bytes", "headroom_peak_bytes", "dropped_packets"),
        },
    [COMMAND_SHOW_PFC] =
        {
            {"show", "pfc"},
            .help = "pause frames and paused time",
            .arguments = ARGUMENTS_OPTIONAL_PORT,
            .view.table = "pfc",
            .view.activity = KEYS("pausing", "paused", "tx_xoff", "tx_xon", "rx_xoff", "rx_xon",
                                  "tx_paused_ns", "rx_paused_ns"),
        },
    [COMMAND_SHOW_WATCHDOG] = {{"show", "watchdog"},
                               .help = "pause storms detected and restored",
                               .arguments = ARGUMENTS_OPTIONAL_PORT},
    [COMMAND_SHOW_DROPS] = {{"show", "drops"},
                            .help = "dropped frames, by reason",
                            .arguments = ARGUMENTS_OPTIONAL_PORT},
    [COMMAND_SHOW_WARNINGS] = {{"show", "warnings"},
                               .help = "signs of hosts that are set up wrong",
                               .arguments = ARGUMENTS_OPTIONAL_PORT},
    [COMMAND_SHOW_WORKERS] = {{"show", "workers"},
                              .help = "the workers and their load",
                              .view.table = "workers",
                              .view.columns =
                                  KEYS("worker", "cpu", "rx_packets", "busy_ns", "longest_gap_ns",
                                       "stalls", "qps", "untracked_packets", "moves",
                                       "forced_moves", "ports")},
    [COMMAND_SHOW_VLANS] = {{"show", "vlans"}, .help = "each VLAN's ports and addresses"},
    [COMMAND_SHOW_MACS] = {{"show", "macs"},
                           .help = "learned MAC addresses",
                           .arguments = ARGUMENTS_OPTIONS,
                           .keys = mac_filter_settings},
    [COMMAND_SHOW_ROUTES] = {{"show", "routes"},
                             .help = "routes and their next hops",
                             .arguments = ARGUMENTS_OPTIONS,
                             .keys = route_filter_settings},
    [COMMAND_SHOW_NEIGHBORS] = {{"show", "neighbors"}, .help = "neighbours and their MACs"},
    [COMMAND_SHOW_KERNEL] = {{"show", "kernel"}, .help = "the slow path: its namespace and taps"},
    [COMMAND_SHOW_LLDP] =
        {
            {"show", "lldp"},
            .help = "what each port advertises, and what its neighbours do",
            .arguments = ARGUMENTS_OPTIONAL_PORT,
            .view.table = "lldp",
            .view.columns =
                KEYS("port", "advertising", "lossless", "neighbor", "chassis", "neighbor_port",
                     "neighbor_lossless", "pfc_willing", "pfc_matches", "expires_ns"),
        },
    [COMMAND_SHOW_QPS] =
        {
            {"show", "qps"},
            .help = "queue pairs: their paths, frames, marks, CNPs and NAKs",
            .arguments = ARGUMENTS_OPTIONS,
            .keys = qp_filter_settings,
            .view.table = "qps",
            .view.columns = KEYS("source", "destination", "qp", "vlan", "priority", "port",
                                 "next_hop", "reason", "moves", "packets", "bytes",
                                 "marked_packets", "cnps", "naks", "idle_ns"),
        },
    [COMMAND_SHOW_PATHS] = {{"show", "paths"}, .help = "the paths that queue pairs can take"},
    [COMMAND_SHOW_FORECASTS] = {{"show", "forecasts"}, .help = "traffic that jobs have announced"},
    [COMMAND_SHOW_LISTENER] = {{"show", "listener"},
                               .help = "forecast datagrams taken and refused"},
    [COMMAND_SHOW_FAULTS] = {{"show", "faults"},
                             .help = "injected faults, and the frames each hit"},
    [COMMAND_SHOW_CONFIG] = {{"show", "config"}, .help = "the settings in force, as an INI file"},
    [COMMAND_SHOW_SETTINGS] = {{"show", "settings"}, .help = "the keys that `set` takes"},
    [COMMAND_SET] = {{"set"},
                     .help = "change settings, all of them or none",
                     .arguments = ARGUMENTS_SETTINGS},
    [COMMAND_CHECK] = {{"check"},
                       .help = "whether `set` would take these, with nothing changed",
                       .arguments = ARGUMENTS_SETTINGS},
    [COMMAND_REMOVE] = {{"remove"},
                        .help = "remove a port; `set port NAME interface=...` adds one",
                        .arguments = ARGUMENTS_PORT},
    [COMMAND_SAVE] = {{"save"},
                      .help = "write the settings in force to a file, atomically",
                      .arguments = ARGUMENTS_FILE},
    [COMMAND_RELOAD] = {{"reload"},
                        .help = "read the switch's files again, and apply what changed"},
    [COMMAND_CLEAR] = {{"clear"}, .help = "reset counters and peaks"},
    [COMMAND_CLEAR_MACS] = {{"clear", "macs"}, .help = "forget learned MAC addresses"},
    [COMMAND_BLOCK] = {{"block"},
                       .help = "stop a port's egress, so that its queues fill",
                       .arguments = ARGUMENTS_PORT},
    [COMMAND_UNBLOCK] = {{"unblock"},
                         .help = "let a blocked port send again",
                         .arguments = ARGUMENTS_PORT},
    [COMMAND_DRAIN] = {{"drain"},
                       .help = "move traffic off an uplink, without loss or reordering",
                       .arguments = ARGUMENTS_PORT},
    [COMMAND_UNDRAIN] = {{"undrain"},
                         .help = "use a drained uplink again",
                         .arguments = ARGUMENTS_PORT},
    [COMMAND_PIN] = {{"pin"},
                     .help = "tie a QP, or all from one host to another, to an uplink",
                     .arguments = ARGUMENTS_QPS_PORT},
    [COMMAND_UNPIN] = {{"unpin"}, .help = "undo a pin", .arguments = ARGUMENTS_QPS},
    [COMMAND_PAUSE] = {{"pause"},
                       .help = "pause a port's peer for a time; 0 lets it go",
                       .arguments = ARGUMENTS_PAUSE},
    [COMMAND_INJECT] = {{"inject"},
                        .help = "send test frames to a UDP port",
                        .arguments = ARGUMENTS_INJECT},
    [COMMAND_WHY] = {{"why"},
                     .help = "what makes a port pause its peer; or the root of every pause",
                     .arguments = ARGUMENTS_OPTIONAL_PORT},
    [COMMAND_EVENTS] = {{"events"},
                        .help = "follow pauses, storms, links, moves and tuning steps",
                        .arguments = ARGUMENTS_OPTIONS,
                        .keys = event_settings},
    [COMMAND_TOP] = {{"top"},
                     .help = "watch rates, queues, pauses and the busiest QPs",
                     .arguments = ARGUMENTS_OPTIONS,
                     .keys = top_settings},
    [COMMAND_METRICS] = {{"metrics"},
                         .cli_only = true,
                         .help = "the counters, as Prometheus text",
                         .arguments = ARGUMENTS_OPTIONS,
                         .keys = metrics_settings},
    [COMMAND_SOURCE] = {{"source"},
                        .cli_only = true,
                        .help = "run the commands in a file",
                        .arguments = ARGUMENTS_FILE},
    [COMMAND_IMPORT_SONIC] = {{"import", "sonic"},
                              .cli_only = true,
                              .help = "print a SONiC switch's QoS settings, for --config",
                              .arguments = ARGUMENTS_FILES},
    [COMMAND_CAPTURE] = {{"capture"},
                         .help = "write frames as pcapng, to a file or a pipe",
                         .arguments = ARGUMENTS_OPTIONS,
                         .keys = capture_settings},
    [COMMAND_TRACE] = {{"trace"},
                       .help = "every decision made for the next frames that match",
                       .arguments = ARGUMENTS_OPTIONS,
                       .keys = trace_settings},
    [COMMAND_RECORD] =
        {{"record"},
         .help = "sample queues, pauses and QPs by the microsecond, around a trigger",
         .arguments = ARGUMENTS_OPTIONS,
         .keys = record_settings},
    [COMMAND_COLLECT] = {{"collect"},
                         .help = "what the CLI sends to fetch a capture, trace or recording",
                         .arguments = ARGUMENTS_ID},
    [COMMAND_FAULT_DROP] = {{"fault", "drop"},
                            .help = "drop frames",
                            .arguments = ARGUMENTS_OPTIONS,
                            .keys = fault_settings},
    [COMMAND_FAULT_MARK] = {{"fault", "mark"},
                            .help = "mark frames as congested",
                            .arguments = ARGUMENTS_OPTIONS,
                            .keys = fault_settings},
    [COMMAND_FAULT_DELAY] = {{"fault", "delay"},
                             .help = "delay frames, in order",
                             .arguments = ARGUMENTS_OPTIONS,
                             .keys = delay_settings},
    [COMMAND_FAULT_REORDER] = {{"fault", "reorder"},
                               .help = "let later frames pass",
                               .arguments = ARGUMENTS_OPTIONS,
                               .keys = reorder_settings},
    [COMMAND_FAULT_CORRUPT] = {{"fault", "corrupt"},
                               .help = "flip a bit, so that the ICRC fails",
                               .arguments = ARGUMENTS_OPTIONS,
                               .keys = fault_settings},
    [COMMAND_FAULT_STORM] = {{"fault", "storm"},
                             .help = "send a port's peer a pause storm",
                             .arguments = ARGUMENTS_OPTIONS,
                             .keys = storm_settings},
    [COMMAND_FAULT_REMOVE] = {{"fault", "remove"},
                              .help = "end one injected fault, or all",
                              .arguments = ARGUMENTS_OPTIONAL_ID},
    [COMMAND_FORECAST_ADD] = {{"forecast", "add"},
                              .help = "announce a transfer",
                              .arguments = ARGUMENTS_TRANSFER},
    [COMMAND_FORECAST_LOAD] = {{"forecast", "load"},
                               .help = "announce a file's transfers, all of them or none",
                               .arguments = ARGUMENTS_SCHEDULE},
    [COMMAND_FORECAST_CANCEL] = {{"forecast", "cancel"},
                                 .help = "withdraw a job's transfers, or one of them",
                                 .arguments = ARGUMENTS_JOB},
    [COMMAND_DOCTOR] = {{"doctor"},
                        .cli_only = true,
                        .help = "check the machine, and the switch if one is running"},
    [COMMAND_DOCTOR_LOOP] = {{"doctor", "loop"},
                             .cli_only = true,
                             .help = "test RoCE and PFC on two ports cabled together",
                             .arguments = ARGUMENTS_TWO_PORTS},
    [COMMAND_DOCTOR_HOST] = {{"doctor", "host"},
                             .cli_only = true,
                             .help = "test RoCE and PFC against a host that is sending",
                             .arguments = ARGUMENTS_PORT},
    [COMMAND_TUNE_START] = {{"tune", "start"},
                            .help = "search for better watermarks; centrally, with several sockets",
                            .arguments = ARGUMENTS_OPTIONS},
    [COMMAND_TUNE_STATUS] = {{"tune", "status"},
                             .help = "the tuner's progress and its last good setting"},
    [COMMAND_TUNE_STOP] = {{"tune", "stop"}, .help = "end tuning, on the last good setting"},
    [COMMAND_TUNE_RESTORE] = {{"tune", "restore"},
                              .help = "go back to the watermarks from before tuning"},
    [COMMAND_TUNE_HISTORY] = {{"tune", "history"},
                              .help = "every trial",
                              .view.table = "history",
                              .view.columns =
                                  KEYS("trial", "round", "kind", "verdict", "score",
                                       "throughput_bps", "queue_bytes", "paused", "drops")},
    [COMMAND_TUNE_LEASE] = {{"tune", "lease"},
                            .help = "what a central tuner sends to each switch",
                            .arguments = ARGUMENTS_OPTIONS},
    [COMMAND_TUNE_WATCH] = {{"tune", "watch"},
                            .cli_only = true,
                            .help = "follow the search until it ends"},
    [COMMAND_TUNE_SAVE] = {{"tune", "save"},
                           .cli_only = true,
                           .help = "write the result as INI and for SONiC, and the history",
                           .arguments = ARGUMENTS_FOLDER},
    [COMMAND_TUNE_SUGGEST] = {{"tune", "suggest"},
                              .cli_only = true,
                              .help = "the model's watermarks, with no trials",
                              .arguments = ARGUMENTS_OPTIONS,
                              .view.table = "suggestions",
                              .view.columns =
                                  KEYS("group", "qps", "nic", "queue_now_bytes", "queue_bytes",
                                       "throughput_now_bps", "throughput_bps", "set")},
};

static const struct {
    const char *usage;
    size_t fewest, most;
} argument_forms[] = {
    [ARGUMENTS_NONE] = {"", 0, 0},
    [ARGUMENTS_OPTIONAL_PORT] = {" [PORT]", 0, 1},
    [ARGUMENTS_PORT] = {" PORT", 1, 1},
    [ARGUMENTS_TWO_PORTS] = {" PORT PORT", 2, 2},
    [ARGUMENTS_PAUSE] = {" PORT PRIORITY TIME", 3, 3},
    [ARGUMENTS_INJECT] = {" PORT PRIORITY UDP COUNT", 4, 4},
    [ARGUMENTS_OPTIONS] = {" [KEY=VALUE...]", 0, SIZE_MAX},
    [ARGUMENTS_FOLDER] = {" DIR", 1, 1},
    [ARGUMENTS_SETTINGS] = {" SECTION KEY=VALUE...", 2, SIZE_MAX},
    [ARGUMENTS_QPS] = {" SOURCE DESTINATION [QP]", 2, 3},
    [ARGUMENTS_QPS_PORT] = {" SOURCE DESTINATION [QP] PORT", 3, 4},
    [ARGUMENTS_TRANSFER] = {" KEY=VALUE...", 1, SIZE_MAX},
    [ARGUMENTS_SCHEDULE] = {" FILE", 1, 1},
    [ARGUMENTS_FILE] = {" FILE", 1, 1},
    [ARGUMENTS_FILES] = {" FILE...", 1, SIZE_MAX},
    [ARGUMENTS_ID] = {" ID [stop|forget]", 1, 2},
    [ARGUMENTS_OPTIONAL_ID] = {" [ID]", 0, 1},
    [ARGUMENTS_JOB] = {" JOB [ID]", 1, 2},
};

int command_keys(const struct command_call *call, void *values, struct error *error)
{
    const struct command *command = &commands[call->id];

    return settings_assign(command->keys, command->words[0], call->arguments, call->argument_count,
                           values, error);
}

size_t command_word_count(const struct command *command)
{
    size_t count = 0;

    while (command->words[count])
        count++;
    return count;
}

size_t command_words_matched(const struct command *command, const char *const *words, size_t count)
{
    size_t matched = 0;

    while (matched < count && command->words[matched] &&
           !strcasecmp(command->words[matched], words[matched]))
        matched++;
    return matched;
}

struct command_usage command_usage(const struct command *command)
{
    struct command_usage usage = {""};

    for (size_t i = 0; command->words[i]; i++)
        APPEND(&usage, "%s%s", i ? " " : "", command->words[i]);
    APPEND(&usage, "%s", argument_forms[command->arguments].usage);
    return usage;
}

/* The distinct words that may follow the first `depth` of `words`. */
static size_t next_words(const char *const *words, size_t depth, const char **next)
{
    size_t count = 0;

    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        const char *word = command->words[depth];

        if (word && command_words_matched(command, words, depth) == depth &&
            (!count || strcmp(next[count - 1], word)))
            next[count++] = word;
    }
    return count;
}

/*
 * Reports an unknown or missing word after the first `depth`, which begin a command. With
 * `optional`, those words are also a whole command.
 */
static int refuse_word(const char *const *words, size_t count, size_t depth, bool optional,
                       struct error *error)
{
    const char *choices[COMMAND_COUNT];
    size_t choice_count = next_words(words, depth, choices);
    char usage[512] = "";

    for (size_t i = 0; i < depth; i++)
        text_append(usage, sizeof(usage), "%s ", words[i]);
    for (size_t i = 0; i < choice_count; i++)
        text_append(usage, sizeof(usage), "%s%s", i ? " | " : optional ? "[" : "", choices[i]);
    text_append(usage, sizeof(usage), "%s", optional ? "]" : "");

    if (depth == count)
        return error_set(error, EINVAL, "incomplete command; usage: %s", usage);

    struct nearest_word nearest = {.word = words[depth]};
    for (size_t i = 0; i < choice_count; i++)
        nearest_offer(&nearest, choices[i]);

    const char *near = nearest.found;
    return error_set(error, EINVAL, "unknown %s '%.60s'%s%s%s; usage: %s",
                     depth ? "word" : "command", words[depth], near ? " (did you mean '" : "",
                     near ? near : "", near ? "'?)" : "", usage);
}

int command_match(const char *const *words, size_t count, struct command_call *call,
                  struct error *error)
{
    const struct command *found = NULL;
    const char *choices[COMMAND_COUNT];
    size_t depth = 0;

    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        size_t matched = command_words_matched(command, words, count);

        if (matched > depth) {
            depth = matched;
            found = NULL;
        }
        if (matched == depth && !command->words[matched])
            found = command;
    }
    if (!found)
        return refuse_word(words, count, depth, false, error);

    size_t given = count - depth, most = argument_forms[found->arguments].most;
    if (given > most && next_words(words, depth, choices))
        return refuse_word(words, count, depth, true, error);
    if (given > most)
        return error_set(error, EINVAL, "unexpected '%.60s'; usage: %s", words[depth + most],
                         command_usage(found).text);
    if (given < argument_forms[found->arguments].fewest)
        return error_set(error, EINVAL, "incomplete command; usage: %s", command_usage(found).text);

    *call = (struct command_call){(enum command_id)(found - commands), words + depth, given};
    return 0;
}
