#include "control/events/log.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "control/api/handler.h"
#include "dataplane/pages.h"
#include "dataplane/stats/switch_info.h"
#include "lib/config/codecs.h"
#include "lib/text.h"

#define MAX_DETAIL_BYTES 40000 /* room for a setting's longest value, old and new */

struct event_log_entry {
    struct event_header header;
    uint64_t wall_ns;
    uint64_t offset; /* of its details, in all bytes ever written to the `texts` ring */
    uint32_t bytes;
    uint64_t ports[2]; /* the hashes of the names of its port and its "from_port", or 0 */
};

struct event_log {
    const struct sw *sw;
    uint64_t epoch_ns;
    uint64_t evicted, newest; /* it holds the events from `evicted` + 1 to `newest` */
    uint64_t written;
    struct event_log_entry entries[EVENT_LOG_ENTRIES];
    char texts[EVENT_LOG_BYTES + MAX_DETAIL_BYTES]; /* a text runs past the end rather than wrap */
};

int event_log_create(const struct sw *sw, struct event_log **event_log, struct error *error)
{
    *event_log = pages_map(sizeof(**event_log), sw_info_read(sw).resident);
    if (!*event_log)
        return error_no_memory(error);
    (*event_log)->sw = sw;
    return 0;
}

void event_log_free(struct event_log *event_log)
{
    pages_unmap(event_log, sizeof(*event_log));
}

void event_log_set_epoch(struct event_log *event_log, uint64_t epoch_ns)
{
    event_log->epoch_ns = epoch_ns;
}

static const struct event_log_entry *entry_of(const struct event_log *event_log, uint64_t number)
{
    return &event_log->entries[number % EVENT_LOG_ENTRIES];
}

/* Ports are known by name, since another may take the index of one that is removed. */
static uint64_t hash_of_port(const char *name)
{
    return name ? text_hash(0, name) | 1 : 0;
}

/* Details that cannot be kept are left out, and the event still counts. */
void event_log_add(struct event_log *event_log, struct event_header header, json_t *details)
{
    assert(header.kind < EVENT_KINDS && header.event);
    if (event_log) {
        assert(header.port == NO_EVENT_PORT || header.port < sw_port_count(event_log->sw));

        const char *port =
            header.port == NO_EVENT_PORT ? NULL : sw_config(event_log->sw)->ports[header.port].name;
        json_t *text = json_pack("{ss*}", "port", port);

        json_object_update(text, details);

        size_t bytes = json_dumpb(text, event_log->texts + event_log->written % EVENT_LOG_BYTES,
                                  MAX_DETAIL_BYTES, JSON_COMPACT);
        struct event_log_entry entry = {
            header,
            event_log->epoch_ns + header.at / TICKS_PER_NS,
            event_log->written,
            bytes <= MAX_DETAIL_BYTES ? (uint32_t)bytes : 0,
            {hash_of_port(port),
             hash_of_port(json_string_value(json_object_get(details, "from_port")))}};

        json_decref(text);
        event_log->entries[++event_log->newest % EVENT_LOG_ENTRIES] = entry;
        event_log->written += entry.bytes;
        event_log->evicted =
            max_u64(event_log->evicted, sub_floor(event_log->newest, EVENT_LOG_ENTRIES));
        /* Evict the events whose details this entry or the next may overwrite. */
        while (entry_of(event_log, event_log->evicted + 1)->offset + EVENT_LOG_BYTES <
               event_log->written + MAX_DETAIL_BYTES)
            event_log->evicted++;
    }
    json_decref(details);
}

struct event_filter {
    uint64_t kinds;
    unsigned port_count; /* 0 for any port, or none */
    uint64_t ports[MAX_PORTS];
};

static int make_filter(const struct event_log *event_log, const struct event_query *query,
                       struct event_filter *filter, struct error *error)
{
    struct ini_name name;
    unsigned port;

    filter->kinds = query->kinds;
    filter->port_count = 0;
    if (!query->ports)
        return 0;
    for (const char *at = query->ports; filter->port_count < MAX_PORTS && list_next(&at, &name);) {
        if (config_find_port(sw_config(event_log->sw), name.text, &port, error))
            return -EINVAL;
        filter->ports[filter->port_count++] = hash_of_port(name.text);
    }
    return filter->port_count ? 0 : error_set(error, EINVAL, "port: the list is empty");
}

static bool filter_matches(const struct event_filter *filter, const struct event_log_entry *entry)
{
    bool has_port = !filter->port_count;

    for (unsigned i = 0; i < filter->port_count; i++)
        has_port |= filter->ports[i] == entry->ports[0] || filter->ports[i] == entry->ports[1];
    return has_port && filter->kinds >> entry->header.kind & 1;
}

/* The sequence number after which the reply starts. */
static uint64_t find_start(const struct event_log *event_log, const struct event_query *query,
                           const struct event_filter *filter, tick_t now)
{
    uint64_t start = event_log->newest;

    if (query->after != SETTING_AUTO)
        return min_u64(query->after, event_log->newest);
    if (query->follow && query->last == SETTING_AUTO && query->since == SETTING_AUTO)
        return start;
    for (uint64_t found = 0; start > event_log->evicted && found < query->last; start--) {
        if (sub_floor(now, entry_of(event_log, start)->header.at) > query->since)
            break;
        found += filter_matches(filter, entry_of(event_log, start));
    }
    return start;
}

static json_t *event_to_json(const struct event_log *event_log, uint64_t number)
{
    const struct event_log_entry *entry = entry_of(event_log, number);
    const struct event_header *header = &entry->header;
    json_t *event =
        json_pack("{sI sI ss ss}", "seq", (json_int_t)number, "time_ns", (json_int_t)entry->wall_ns,
                  "kind", event_kind_names[header->kind], "event", header->event);

    json_object_update_new(event, json_loadb(event_log->texts + entry->offset % EVENT_LOG_BYTES,
                                             entry->bytes, 0, NULL));
    return event;
}

int event_log_read(const struct event_log *event_log, const struct event_query *query, tick_t now,
                   json_t **result, struct error *error)
{
    struct event_filter filter;
    char run[sizeof(uint64_t) * 2 + 1];

    if (make_filter(event_log, query, &filter, error))
        return -EINVAL;

    uint64_t start = find_start(event_log, query, &filter, now);
    uint64_t cursor = max_u64(start, event_log->evicted), missed = cursor - start;
    json_t *events = json_array();
    bool failed = false;
    while (cursor < event_log->newest && json_array_size(events) < EVENT_LOG_PAGE)
        if (filter_matches(&filter, entry_of(event_log, ++cursor)))
            failed |= json_array_append_new(events, event_to_json(event_log, cursor)) != 0;

    snprintf(run, sizeof(run), "%016" PRIx64, sw_info_read(event_log->sw).identity);
    *result =
        json_pack("{so sI sI sb ss}", "events", events, "cursor", (json_int_t)cursor, "missed",
                  (json_int_t)missed, "more", cursor < event_log->newest, "run", run);
    if (*result && !failed)
        return 0;
    json_decref(*result);
    *result = NULL;
    return error_no_memory(error);
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    struct event_log **event_log = state;
    int result = event_log_create(loop->sw, event_log, error);

    if (result)
        return result;
    event_log_set_epoch(*event_log, loop->epoch_ns);
    event_log_add(
        *event_log, (struct event_header){now, EVENT_SWITCH, "started", NO_EVENT_PORT},
        json_pack("{ss ss}", "name", sw_config(loop->sw)->name, "version", ROCESW_VERSION));
    return 0;
}

static void stop_job(void *state)
{
    event_log_free(*(struct event_log **)state);
}

static tick_t poll_job(struct control_loop *loop, void *state, tick_t now)
{
    (void)now;
    event_log_set_epoch(*(struct event_log **)state, loop->epoch_ns);
    return TICK_NEVER;
}

static void clear_job(void *state, tick_t now)
{
    event_log_add(*(struct event_log **)state,
                  (struct event_header){now, EVENT_SWITCH, "cleared", NO_EVENT_PORT}, NULL);
}

static const struct control_job event_log_job = {
    .order = 100,
    .state_bytes = sizeof(struct event_log *),
    .start = start_job,
    .stop = stop_job,
    .poll = poll_job,
    .clear = clear_job,
};
CONTROL_JOB_REGISTER(event_log_job);

struct event_log *event_log_of(const struct control_loop *loop)
{
    return *(struct event_log **)control_loop_state(loop, &event_log_job);
}

static int read_events(const struct command_context *context)
{
    const struct command_call *call = context->call;
    struct event_query query;
    json_t *page = NULL;
    int result = event_query_parse(call->arguments, call->argument_count, &query, context->error);

    if (!result)
        result = event_log_read(event_log_of(context->loop), &query, context->now, &page,
                                context->error);
    if (!result && json_object_update_new(context->result, page))
        result = error_no_memory(context->error);
    return result;
}
COMMAND_REGISTER(COMMAND_EVENTS, COMMAND_READS, read_events);
