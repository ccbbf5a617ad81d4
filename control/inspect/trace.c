/* `trace`: a tracer's records, in the order in which their frames arrived. */
#include <errno.h>

#include "control/api/rows.h"
#include "control/inspect/keys.h"
#include "control/inspect/sessions.h"
#include "control/inspect/trace_text.h"
#include "dataplane/switch.h"

#define RECORDS_PER_REPLY 128

struct trace_session {
    struct inspect_session session;
    uint32_t ended, reported; /* counts of records, from the first */
};

static int begin(struct inspect_session *session, const struct command_call *call, tick_t now,
                 struct error *error)
{
    struct trace_keys keys = {0};
    struct frame_filter filter;
    int result = command_keys(call, &keys, error);

    if (!result)
        result = keys_parse_filter(sw_config(session->sw), &keys.filter, &filter, error);
    if (result)
        return result;

    struct tracer *tracer = tracer_new(&filter, (uint32_t)keys.count);
    if (!tracer)
        return error_no_memory(error);
    session->instrument = &tracer->instrument;
    session->ends_at = keys_end_time(now, keys.duration);
    return 0;
}

static bool is_full(struct inspect_session *session)
{
    struct trace_session *trace = (struct trace_session *)session;
    const struct tracer *tracer = (struct tracer *)session->instrument;

    while (trace->ended < tracer->capacity &&
           trace_record_has_ended(&tracer->records[trace->ended]))
        trace->ended++;
    return trace->ended == tracer->capacity;
}

static json_t *address_of(const struct trace_record *record, bool source)
{
    if (!record->headers.ip_version)
        return json_null();

    struct ip_address address = frame_address(record->bytes, &record->headers, source);
    return json_string(ip_text(&address).text);
}

static json_t *number_if(bool known, uint64_t number)
{
    return known ? json_integer((json_int_t)number) : json_null();
}

static void put_headers(json_t *row, const struct trace_record *record)
{
    const struct headers *headers = &record->headers;
    bool roce = headers->roce;

    put_count(row, "length_bytes", record->length);
    put(row, "source", address_of(record, true));
    put(row, "destination", address_of(record, false));
    put(row, "ttl",
        number_if(
            headers->ip_version,
            record->bytes[headers->l3 + (headers->ip_version == 4 ? IPV4_TTL : IPV6_HOP_LIMIT)]));
    put(row, "opcode", number_if(roce, roce ? bth_opcode(record->bytes, headers) : 0));
    put(row, "qp", number_if(roce, roce ? bth_field(record->bytes, headers, BTH_QP_WORD) : 0));
    put(row, "psn", number_if(roce, roce ? bth_field(record->bytes, headers, BTH_PSN_WORD) : 0));
}

static void put_trace_record(json_t *row, const struct inspect_session *session,
                             const struct trace_record *record)
{
    static const char *const ends[] = {[TRACE_OPEN] = "waiting",
                                       [TRACE_SENT] = "sent",
                                       [TRACE_DROPPED] = "dropped",
                                       [TRACE_CONSUMED] = "consumed"};
    const struct config *config = sw_config(session->sw);
    bool sent = record->end == TRACE_SENT;

    put_count(row, "time_ns", session_wall_ns(session, record->received_at));
    put_text(row, "ingress", config->ports[record->ingress].name);
    put_headers(row, record);
    put(row, "priority", number_if(record->class.known, record->class.priority));
    put_text(row, "end", ends[record->end]);
    put_text(row, "port", sent ? config->ports[record->exit.port].name : NULL);
    put_flag(row, "marked", sent && (record->exit.marked || record->faults >> FAULT_MARK & 1));
    put_text(row, "reason",
             record->end == TRACE_DROPPED ? drop_labels[record->exit.reason].name : NULL);
    put(row, "steps", trace_text_steps(config, record));
}

static enum collect_progress collect(struct inspect_session *session, bool is_quiescent,
                                     json_t *result)
{
    struct trace_session *trace = (struct trace_session *)session;
    const struct tracer *tracer = (struct tracer *)session->instrument;
    bool is_over = is_full(session) || is_quiescent;
    uint32_t ready = is_quiescent ? tracer_begun(tracer) : trace->ended;
    json_t *rows = json_array();

    for (unsigned n = 0; n < RECORDS_PER_REPLY && trace->reported < ready; n++) {
        json_t *row = add_row(rows);

        put_count(row, "frame", trace->reported + 1);
        put_trace_record(row, session, &tracer->records[trace->reported++]);
    }
    put(result, "frames", rows);
    return trace->reported < ready ? PROGRESS_MORE : is_over ? PROGRESS_DONE : PROGRESS_WAITING;
}

static const struct inspect_session_ops trace_session_ops = {sizeof(struct trace_session), begin,
                                                             is_full, collect};

static int run_trace(const struct command_context *context)
{
    return session_begin(context, &trace_session_ops);
}
COMMAND_REGISTER(COMMAND_TRACE, COMMAND_CHANGES, run_trace);
