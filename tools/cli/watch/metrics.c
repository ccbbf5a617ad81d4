/* `rocesw metrics`: what `show` says, in Prometheus's text format, version 0.0.4. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/api/watch.h"
#include "tools/cli/client.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/handlers.h"
#include "tools/common/files.h"
#include "tools/common/json.h"

#define MOST_LABELS 3

/* A name that ends in _total is a counter. The suffix of `key` gives the unit to convert from. */
struct metric {
    const char *name, *key, *help;
    const char *equals; /* if set, the value is whether `key` holds this text; with no key, 1 */
};

#define METRICS(...) ((const struct metric[]){__VA_ARGS__, {0}})
#define METRIC(name, key, help) {name, key, help, NULL}

/* clang-format off */
static const struct family {
    enum command_id show;
    const char *part; /* the result's member that holds the rows, or null */
    const char *labels[MOST_LABELS + 1];
    const struct metric *metrics;
} families[] = {
    {COMMAND_SHOW_SWITCH, NULL, {"version"}, METRICS(
        METRIC("build_info", NULL, "Always 1, with the switch's version"))},
    {COMMAND_SHOW_SWITCH, NULL, {NULL}, METRICS(
        METRIC("uptime_seconds", "uptime_ns", "Time since the switch started"),
        METRIC("received_packets_total", "received_packets", "Frames read from ports"),
        METRIC("generated_packets_total", "generated_packets", "Frames that the switch made"),
        METRIC("sent_packets_total", "sent_packets", "Frames sent"),
        METRIC("consumed_packets_total", "consumed_packets", "Frames for the switch itself"),
        METRIC("dropped_packets_total", "dropped_packets", "Frames dropped"),
        METRIC("queued_packets", "queued_packets", "Frames in the switch"),
        METRIC("longest_control_turn_seconds", "longest_control_turn_ns",
               "The most CPU time of one turn of the control loop"),
        METRIC("lost_log_lines_total", "lost_log_lines", "Lines that the log has lost"),
        METRIC("free_frame_buffers", "free_frame_buffers", "Frame buffers not in use"))},
    {COMMAND_SHOW_PORTS, NULL, {"name"}, METRICS(
        {"port_up", "link", "Whether the port is enabled and has a link", "up"},
        METRIC("port_blocked", "blocked", "Whether the port is blocked"),
        METRIC("port_speed_bytes_per_second", "speed_bps", "The port's speed, unless unlimited"),
        METRIC("port_receive_packets_total", "rx_packets", "Frames received"),
        METRIC("port_receive_bytes_total", "rx_bytes", "Bytes received, without the FCS"),
        METRIC("port_transmit_packets_total", "tx_packets", "Frames sent"),
        METRIC("port_transmit_bytes_total", "tx_bytes", "Bytes sent, without the FCS"),
        METRIC("port_flooded_packets_total", "flooded_packets", "Frames received and flooded"),
        METRIC("port_dropped_packets_total", "dropped_packets", "Frames dropped, for any reason"))},
    {COMMAND_SHOW_DROPS, NULL, {"port", "reason"}, METRICS(
        METRIC("drops_total", "packets", "Frames dropped, for each reason that has any"))},
    {COMMAND_SHOW_QUEUES, NULL, {"port", "priority"}, METRICS(
        METRIC("queue_bytes", "queued_bytes", "The egress queue's length"),
        METRIC("queue_peak_bytes", "peak_bytes", "The egress queue's greatest length"),
        METRIC("queue_byte_seconds_total", "byte_seconds", "Its length over time, whose rate is the mean length"),
        METRIC("queue_ecn_min_bytes", "ecn_min_bytes", "The length at which marking begins"),
        METRIC("queue_ecn_max_bytes", "ecn_max_bytes", "The length above which all frames are marked"),
        METRIC("queue_transmit_packets_total", "tx_packets", "Frames sent"),
        METRIC("queue_transmit_bytes_total", "tx_bytes", "Bytes sent"),
        METRIC("queue_marked_packets_total", "marked_packets", "Frames marked CE"),
        METRIC("queue_dropped_packets_total", "dropped_packets", "Frames dropped at the queue"))},
    {COMMAND_SHOW_BUFFER, NULL, {NULL}, METRICS(
        METRIC("buffer_shared_bytes", "shared_bytes", "The shared pool's size"),
        METRIC("buffer_used_bytes", "used_bytes", "The shared pool's use"),
        METRIC("buffer_peak_bytes", "peak_bytes", "The shared pool's greatest use"))},
    {COMMAND_SHOW_BUFFER, "groups", {"port", "priority"}, METRICS(
        METRIC("group_shared_bytes", "shared_used_bytes", "What the ingress group holds of the pool"),
        METRIC("group_limit_bytes", "shared_limit_bytes", "What it may hold before it pauses or drops"),
        METRIC("group_headroom_used_bytes", "headroom_used_bytes", "What it holds in headroom"),
        METRIC("group_headroom_peak_bytes", "headroom_peak_bytes", "The most that it has held in headroom"),
        METRIC("group_dropped_packets_total", "dropped_packets", "Frames that it refused"))},
    {COMMAND_SHOW_PFC, NULL, {"port", "priority"}, METRICS(
        METRIC("pfc_pausing", "pausing", "Whether the switch has the peer paused"),
        METRIC("pfc_paused", "paused", "Whether the peer has the switch paused"),
        METRIC("pfc_xoff_sent_total", "tx_xoff", "Pauses sent, refreshes included"),
        METRIC("pfc_xoff_received_total", "rx_xoff", "Pauses received, refreshes included"),
        METRIC("pfc_pausing_seconds_total", "tx_paused_ns", "Time for which the peer was paused"),
        METRIC("pfc_paused_seconds_total", "rx_paused_ns", "Time for which the switch was paused"),
        METRIC("pfc_lapses_total", "tx_lapses", "Pauses that ran out because a worker stalled"))},
    {COMMAND_SHOW_WATCHDOG, NULL, {"port", "priority"}, METRICS(
        {"watchdog_stormed", "state", "Whether the queue is in a pause storm", "stormed"},
        METRIC("watchdog_storms_total", "detected", "Pause storms detected"))},
    {COMMAND_SHOW_WARNINGS, NULL, {"port", "priority", "warning"}, METRICS(
        METRIC("warning", NULL, "Always 1, for each sign of a host that is set up wrong"))},
    {COMMAND_SHOW_WORKERS, NULL, {"worker"}, METRICS(
        METRIC("worker_busy_seconds_total", "busy_ns", "Time in rounds that did something"),
        METRIC("worker_stalls_total", "stalls", "Gaps in polling longer than the stall setting"),
        METRIC("worker_qps", "qps", "Queue pairs in the worker's table"),
        METRIC("worker_untracked_packets_total", "untracked_packets", "RoCE frames that found that table full"),
        METRIC("worker_moves_total", "moves", "Queue pairs moved to another path in order"),
        METRIC("worker_forced_moves_total", "forced_moves", "Queue pairs that left a dead or withdrawn path"))},
};
/* clang-format on */

static bool ends_with(const char *text, const char *end)
{
    return text && strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static void print_label(FILE *out, const char *name, const json_t *value)
{
    /* Null is the flood queue. */
    const char *text = json_is_null(value) ? "flood" : json_string_value(value);

    fprintf(out, "%s=\"", name);
    if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    for (; text && *text; text++) {
        if (strchr("\\\"\n", *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
    }
    fputc('"', out);
}

static void print_series(FILE *out, const json_t *name, const struct family *family,
                         const struct metric *metric, const json_t *row)
{
    const json_t *value = metric->key ? json_object_get(row, metric->key) : json_true();

    if (metric->equals)
        value = json_boolean(!strcmp(json_get_text(row, metric->key), metric->equals));
    if (!json_is_number(value) && !json_is_boolean(value))
        return;
    fprintf(out, "rocesw_%s{", metric->name);
    print_label(out, "switch", name);
    for (const char *const *label = family->labels; *label; label++) {
        fputc(',', out);
        print_label(out, strcmp(*label, "name") ? *label : "port", json_object_get(row, *label));
    }
    if (json_is_boolean(value))
        fprintf(out, "} %d\n", json_is_true(value));
    else if (ends_with(metric->key, "_ns"))
        fprintf(out, "} %.9f\n", json_number_value(value) / 1e9);
    else if (ends_with(metric->key, "_bps"))
        fprintf(out, "} %.15g\n", json_number_value(value) / 8);
    else if (json_is_real(value))
        fprintf(out, "} %.15g\n", json_real_value(value));
    else
        fprintf(out, "} %" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
}

/* `shown` has the result of each of one switch's `show`, under its noun, and its "name". */
static void print_rows(FILE *out, const struct family *family, const struct metric *metric,
                       const json_t *shown)
{
    const json_t *name = json_object_get(shown, "name"), *row;
    const json_t *result = json_object_get(shown, commands[family->show].words[1]);
    const json_t *rows = family->part ? json_object_get(result, family->part) : result;
    size_t index;

    if (json_is_object(rows))
        print_series(out, name, family, metric, rows);
    json_array_foreach (rows, index, row)
        print_series(out, name, family, metric, row);
}

static int print_metrics(FILE *out, const void *switches)
{
    for (const struct family *family = families; family < families + ARRAY_SIZE(families);
         family++) {
        for (const struct metric *metric = family->metrics; metric->name; metric++) {
            fprintf(out, "# HELP rocesw_%s %s.\n# TYPE rocesw_%s %s\n", metric->name, metric->help,
                    metric->name, ends_with(metric->name, "_total") ? "counter" : "gauge");
            for (size_t n = 0; n < json_array_size(switches); n++)
                print_rows(out, family, metric, json_array_get(switches, n));
        }
    }
    return 0;
}

static int gather(const struct switch_set *set, size_t n, json_t *switches, struct error *error)
{
    json_t *shown = json_object();
    int result = shown ? 0 : error_no_memory(error);

    for (size_t i = 0; !result && i < ARRAY_SIZE(families); i++) {
        const char *const *words = commands[families[i].show].words;
        json_t *reply = NULL;

        if (json_object_get(shown, words[1]))
            continue;
        result = switches_call(set, n, words, 2, NULL, &reply, error);
        if (!result && json_object_update(shown, reply))
            result = error_no_memory(error);
        json_decref(reply);
    }
    json_object_set_new(shown, "name",
                        ipc_text(set->options->is_fabric
                                     ? set->each[n].name.text
                                     : json_get_text(json_object_get(shown, "switch"), "name")));
    if (!result && json_array_append(switches, shown))
        result = error_no_memory(error);
    json_decref(shown);
    return result;
}

static int replace_file(const char *path, const json_t *shown, struct error *error)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    struct stat file;

    if (!*name || strlen(path) >= sizeof(folder) || (!lstat(path, &file) && !S_ISREG(file.st_mode)))
        return error_set(error, EINVAL, "file: '%.200s' is not the name of an ordinary file", path);
    memcpy(folder, path, strlen(path) + 1);
    return files_write(dirname(folder), &(struct output_file){name, print_metrics, shown}, 1,
                       error);
}

static int metrics_run(const struct invocation *invocation, const struct command_call *call,
                       struct error *error)
{
    const struct client_options *options = &invocation->options;
    struct switch_outcomes outcomes = {0};
    struct switch_set set;
    struct metrics_keys keys = {0};
    int result = command_keys(call, &keys, error);
    const char *file = keys.file;

    if (!result && file && !*file)
        result = error_set(error, EINVAL, "file= needs a name");
    if (!result && options->json)
        result = error_set(error, EINVAL, "metrics are Prometheus text; `show` gives JSON");
    if (result)
        return result;

    json_t *shown = json_array();
    switches_find(&set, options);
    for (size_t n = 0; n < set.count; n++)
        outcomes_add(&outcomes, gather(&set, n, shown, error), error);
    if (outcomes.successes)
        result = file ? replace_file(file, shown, error) : print_metrics(stdout, shown);
    json_decref(shown);
    return result ? result : outcomes_result(&outcomes, error);
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_METRICS, metrics_run);
