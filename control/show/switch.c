/* `show` for the switch as a whole. */
#include <inttypes.h>

#include "control/loop/background.h"
#include "control/show/show.h"
#include "dataplane/stats/switch_info.h"
#include "dataplane/stats/workers.h"
#include "lib/config/change.h"
#include "lib/config/parts.h"
#include "lib/stderr_queue.h"

static json_t *show_switch(const struct show_context *show)
{
    struct frame_stats frames = ports_read_frame_stats(show->daemon);
    struct frame_memory_stats memory = frame_memory_read(&show->daemon->frame_memory);
    json_t *row = json_object();

    put_text(row, "name", show->config->name);
    put(row, "id", json_sprintf("%016" PRIx64, sw_info_read(show->sw).identity));
    put_text(row, "version", ROCESW_VERSION);
    put_time(row, "uptime_ns", show->now - show->daemon->started_at);
    put_count(row, "ports", config_count_ports(show->config));
    put_count(row, "workers", sw_worker_count(show->sw));
    put_count(row, "frame_memory_bytes", memory.bytes);
    put_count(row, "frame_buffers", memory.buffers);
    put_count(row, "free_frame_buffers", memory.free_buffers);
    put_count(row, "carried_packets", frames.carried);
    put_count(row, "received_packets", frames.received);
    put_count(row, "generated_packets", frames.generated);
    put_count(row, "sent_packets", frames.sent);
    put_count(row, "queued_packets", frames.queued);
    put_count(row, "consumed_packets", frames.consumed);
    put_count(row, "dropped_packets", frames.dropped);
    put_time(row, "longest_control_turn_ns", show->daemon->longest_turn);
    put_count(row, "lost_log_lines", stderr_queue_lost_lines());
    return row;
}
SHOW_REGISTER(COMMAND_SHOW_SWITCH, show_switch);

static void describe_worker(const struct show_context *show, unsigned index, json_t *row)
{
    const struct poller *poller = &show->daemon->pollers.each[index];
    struct worker_stats stats = worker_stats_read(show->sw, index);
    int cpu = show->config->worker_cpus[index];
    json_t *ports = json_array();

    FOR_EACH_SHOWN_PORT (port, show)
        if (sw_info_read(show->sw).owners[port] == index)
            json_array_append_new(ports, ipc_text(show->config->ports[port].name));
    put_count(row, "worker", index);
    put(row, "cpu", cpu < 0 ? json_null() : json_integer(cpu));
    put(row, "ports", ports);
    put_count(row, "rx_packets", stats.received_frames);
    put_count(row, "handed_over_packets", stats.counters.handed_over);
    put_time(row, "busy_ns", READ_ONCE(poller->busy));
    put_time(row, "longest_gap_ns", READ_ONCE(poller->longest_gap));
    put_count(row, "stalls", READ_ONCE(poller->stalls));
    put_count(row, "qps", stats.qps);
    put_count(row, "qps_created", stats.counters.qps_created);
    put_count(row, "qps_aged", stats.counters.qps_aged);
    put_count(row, "untracked_packets", stats.counters.untracked_frames);
    put_count(row, "moves", stats.counters.moves);
    put_count(row, "moves_given_up", stats.counters.moves_given_up);
    put_count(row, "forced_moves", stats.counters.forced_moves);
    put_count(row, "signal_packets", stats.counters.oam_sent);
    put_count(row, "signal_bytes", stats.counters.oam_bytes);
}

static json_t *show_workers(const struct show_context *show)
{
    json_t *rows = json_array();

    for (unsigned index = 0; index < sw_worker_count(show->sw); index++)
        describe_worker(show, index, add_row(rows));
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_WORKERS, show_workers);

/* The configuration as it was at the reply's first part. */
static const struct config *held_config(const struct show_context *show)
{
    if (!show->cursor->held)
        reply_cursor_hold(show->cursor, config_hold(show->config), background_free_config);
    return show->cursor->held;
}

static void add_value(void *sections, const char *section, const char *key, const char *value,
                      bool is_default)
{
    (void)is_default;
    if (!json_object_get(sections, section))
        put(sections, section, json_object());
    put_text(json_object_get(sections, section), key, value);
}

static json_t *show_config(const struct show_context *show)
{
    json_t *sections = json_object();
    struct config_cursor at;

    READ_POSITION(show, &at);
    show->cursor->more = config_visit_part(held_config(show), &at, add_value, sections);
    WRITE_POSITION(show, &at);
    return sections;
}
SHOW_REGISTER(COMMAND_SHOW_CONFIG, show_config);

static void add_setting(void *rows, const char *section, const struct setting *setting)
{
    json_t *row = add_row(rows);
    json_t *choices = json_array();

    for (const char *const *choice = setting->choices; choice && *choice; choice++)
        json_array_append_new(choices, json_string(*choice));
    if (setting->type == SETTING_BOOL) {
        json_array_append_new(choices, json_string("yes"));
        json_array_append_new(choices, json_string("no"));
    }
    put_text(row, "section", section);
    put_text(row, "key", setting->key);
    put_text(row, "help", setting->help);
    put(row, "choices", choices);
}

static json_t *show_settings(const struct show_context *show)
{
    json_t *rows = json_array();
    struct config_cursor at;

    READ_POSITION(show, &at);
    show->cursor->more = config_visit_live_keys_part(held_config(show), &at, add_setting, rows);
    WRITE_POSITION(show, &at);
    return rows;
}
SHOW_REGISTER(COMMAND_SHOW_SETTINGS, show_settings);
