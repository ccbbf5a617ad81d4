/*
 * `record`: a flight recorder's samples, as the rows of the lab's CSV files. A port is two links,
 * the one that leaves the switch and the one that comes in, and each link and QP is a series of its
 * own.
 */
#include <errno.h>
#include <math.h>

#include "control/api/rows.h"
#include "control/inspect/keys.h"
#include "control/inspect/sessions.h"
#include "dataplane/inspect/recorder.h"
#include "dataplane/stats/switch_info.h"
#include "lib/config/pins.h"
#include "lib/text.h"
#include "lib/units.h"

#define ROWS_PER_REPLY 2048

/* A worker's samples, one after another. */
struct sample_cursor {
    uint64_t cursor;
    const uint64_t *current, *next; /* `next` is null at the end */
};

struct record_session {
    struct inspect_session session;
    struct flight_recorder_spec spec;
    struct ini_name qp_names[FLIGHT_RECORDER_QPS];
    unsigned series; /* two for each port that a switch can have, then the QPs */
    bool is_exporting;
    struct sample_cursor readers[MAX_WORKERS];
    tick_t origin, end, longest_gap;
    uint64_t samples;
};

static int take_qp(void *context, const char *item, struct error *error)
{
    struct record_session *record = context;
    struct frame_match choice = frame_filter_any().choice;
    struct pin pin = {0};
    uint64_t qp;

    if (record->spec.qp_count == FLIGHT_RECORDER_QPS)
        return error_set(error, EINVAL, "at most %d can be recorded", FLIGHT_RECORDER_QPS);
    if (!count_parse(item, &qp, error) && qp <= BTH_24_BITS)
        pin.qp = (uint32_t)qp;
    else if (pin_parse(item, &pin, error))
        return error_set(error, EINVAL,
                         "'%.100s' is not QP, SOURCE-DESTINATION or SOURCE-DESTINATION/QP", item);
    choice.kind = FRAMES_DATA;
    choice.source = (struct ip_prefix){pin.source, pin.source.version == 4 ? 32 : 128};
    choice.destination = (struct ip_prefix){pin.destination, choice.source.length};
    if (pin.qp != PIN_ANY_QP)
        choice.qp = (struct number_range){pin.qp, pin.qp};
    for (unsigned n = 0; n < record->spec.qp_count; n++)
        if (!strcmp(record->qp_names[n].text, item))
            return error_set(error, EINVAL, "%s is named twice", item);
    APPEND(&record->qp_names[record->spec.qp_count], "%s", item);
    record->spec.qps[record->spec.qp_count++] = choice;
    return 0;
}

static unsigned lowest_lossless(const struct sw *sw, const struct portset *ports)
{
    unsigned lossless = 0;

    FOR_EACH_PORT (port, ports, sw_port_count(sw))
        lossless |= sw_tables(sw)->profile->ports[port].lossless;
    return lossless ? (unsigned)__builtin_ctz(lossless) : 0;
}

static int begin(struct inspect_session *session, const struct command_call *call, tick_t now,
                 struct error *error)
{
    struct record_session *record = (struct record_session *)session;
    struct flight_recorder_spec *spec = &record->spec;
    struct record_keys keys = {0};
    struct flight_recorder *recorder;

    if (command_keys(call, &keys, error) ||
        keys_parse_ports(sw_config(session->sw), "port", keys.ports, &spec->ports, error) ||
        (keys.qps && keys_parse_list("qps", keys.qps, take_qp, record, error)))
        return -EINVAL;
    spec->priority = keys.priority == SETTING_AUTO ? lowest_lossless(session->sw, &spec->ports)
                                                   : (unsigned)keys.priority;
    spec->trigger = (enum record_trigger)keys.trigger;
    spec->threshold_bytes = keys.threshold_bytes;
    spec->interval = keys.interval;
    spec->before = keys.before;
    spec->after = keys.after;

    int result = flight_recorder_new(session->sw, spec, &recorder, error);
    if (result)
        return result;
    session->instrument = &recorder->instrument;
    session->ends_at = keys_end_time(now, keys.wait);
    return 0;
}

static const struct flight_recorder *recorder_of(const struct record_session *record)
{
    return (const struct flight_recorder *)record->session.instrument;
}

static bool has_triggered(const struct record_session *record)
{
    return READ_ONCE(recorder_of(record)->triggered_at) != TICK_NEVER;
}

static bool is_full(struct inspect_session *session)
{
    const struct record_session *record = (struct record_session *)session;

    if (has_triggered(record))
        session->ends_at = TICK_NEVER; /* the deadline only limits the wait for the trigger */
    return flight_recorder_is_done(recorder_of(record));
}

static void advance(struct record_session *record, unsigned worker)
{
    struct sample_cursor *reader = &record->readers[worker];

    reader->current = reader->next;
    reader->next = flight_recorder_sample(recorder_of(record), worker, &reader->cursor);
}

/* Leaves each worker at its first sample. A worker with no sample has a null `current`. */
static void rewind_all(struct record_session *record)
{
    for (unsigned worker = 0; worker < recorder_of(record)->worker_count; worker++) {
        record->readers[worker] = (struct sample_cursor){0};
        advance(record, worker);
        advance(record, worker);
    }
}

static void measure_time_range(struct record_session *record)
{
    record->origin = recorder_of(record)->triggered_at;
    rewind_all(record);
    for (unsigned worker = 0; worker < recorder_of(record)->worker_count; worker++) {
        const struct sample_cursor *reader = &record->readers[worker];

        for (; reader->next; advance(record, worker)) {
            record->origin = min_u64(record->origin, *reader->current);
            record->end = max_u64(record->end, *reader->next);
            record->longest_gap = max_u64(record->longest_gap, *reader->next - *reader->current);
            record->samples++;
        }
    }
    rewind_all(record);
}

static json_int_t ns_of(const struct record_session *record, tick_t at)
{
    return (json_int_t)(sub_floor(at, record->origin) / TICKS_PER_NS);
}

/* A counter's growth between two samples. After a `clear`, that is its current value. */
static json_int_t counter_delta(const uint64_t *previous, const uint64_t *current, unsigned reading)
{
    return (json_int_t)(current[reading] >= previous[reading] ? current[reading] - previous[reading]
                                                              : current[reading]);
}

static size_t port_offset(const struct record_session *record, unsigned port)
{
    const struct sw *sw = record->session.sw;
    size_t offset = 1;

    FOR_EACH_PORT (each, &recorder_of(record)->rings[sw_info_read(sw).owners[port]].ports,
                   sw_port_count(sw))
        offset += each < port ? PORT_READINGS : 0;
    return offset;
}

/* start_ns, end_ns, queue_bytes, peak_queue_bytes, paused_ns, wire_bytes, pauses, marks, drops */
static json_t *link_row(const struct record_session *record, const struct sample_cursor *reader,
                        size_t offset, bool is_egress)
{
    const uint64_t *previous = reader->current + offset, *current = reader->next + offset;
    json_int_t start = ns_of(record, *reader->current), end = ns_of(record, *reader->next);
    double ns = (double)max_u64(*reader->next - *reader->current, 1) / TICKS_PER_NS;
    json_int_t mean = llround((double)counter_delta(previous, current, READING_QUEUE_AREA) / ns);
    uint64_t peak = max_u64((uint64_t)mean,
                            max_u64(previous[READING_QUEUE_BYTES], current[READING_QUEUE_BYTES]));

    if (is_egress)
        return json_pack("[IIIIIIIII]", start, end, mean, (json_int_t)peak,
                         counter_delta(previous, current, READING_OBEYED_NS),
                         counter_delta(previous, current, READING_TX_BYTES),
                         counter_delta(previous, current, READING_XOFF_RECEIVED),
                         counter_delta(previous, current, READING_MARKS),
                         counter_delta(previous, current, READING_QUEUE_DROPS));
    return json_pack("[IIiiIIIiI]", start, end, 0, 0,
                     counter_delta(previous, current, READING_IMPOSED_NS),
                     counter_delta(previous, current, READING_RX_BYTES),
                     counter_delta(previous, current, READING_XOFF_SENT), 0,
                     counter_delta(previous, current, READING_INGRESS_DROPS));
}

/* Adds rows to `series`, and says whether that was the last of them. */
static bool export_link(struct record_session *record, json_t *series, json_t *rows)
{
    const struct sw *sw = record->session.sw;
    const struct config *config = sw_config(sw);
    unsigned port = record->series / 2, worker = sw_info_read(sw).owners[port];
    const struct sample_cursor *reader = &record->readers[worker];
    const struct port_profile *profile = &sw_tables(sw)->profile->ports[port];
    bool is_egress = record->series % 2 == 0;
    size_t offset = port_offset(record, port);
    struct ini_name name = {""};

    APPEND(&name, "%s>%s", is_egress ? config->name : config->ports[port].name,
           is_egress ? config->ports[port].name : config->name);
    put_text(series, "link", name.text);
    put_optional(series, "speed_bps", is_egress ? profile->speed_bps : profile->wire_bps);
    for (unsigned n = 0; n < ROWS_PER_REPLY && reader->next; n++, advance(record, worker))
        json_array_append_new(rows, link_row(record, reader, offset, is_egress));
    return !reader->next;
}

/* Advances each worker's cursor to `until`, and adds the QP's counter growth to `sums`. */
static void sum_qp(struct record_session *record, unsigned qp, tick_t until, json_int_t *sums)
{
    for (unsigned worker = 0; worker < recorder_of(record)->worker_count; worker++) {
        const struct sample_cursor *reader = &record->readers[worker];
        size_t offset = recorder_of(record)->rings[worker].sample_words -
                        (size_t)(record->spec.qp_count - qp) * QP_READINGS;

        for (; reader->next && *reader->next <= until; advance(record, worker))
            for (unsigned reading = 0; reading < QP_READINGS; reading++)
                sums[reading] +=
                    counter_delta(reader->current + offset, reader->next + offset, reading);
    }
}

/* start_ns, end_ns, rx_bytes, tx_bytes, marked_packets; at the first worker's times. */
static bool export_qp(struct record_session *record, json_t *series, json_t *rows)
{
    unsigned qp = record->series - 2 * MAX_PORTS;
    const struct sample_cursor *first = &record->readers[0];

    put_text(series, "qp", record->qp_names[qp].text);
    for (unsigned n = 0; n < ROWS_PER_REPLY && first->next; n++) {
        tick_t start = *first->current, end = *first->next;
        json_int_t sums[QP_READINGS] = {0};

        sum_qp(record, qp, end, sums);
        if (!first->next)
            sum_qp(record, qp, TICK_NEVER, sums);
        json_array_append_new(rows, json_pack("[IIIII]", ns_of(record, start), ns_of(record, end),
                                              sums[READING_QP_RX_BYTES], sums[READING_QP_TX_BYTES],
                                              sums[READING_QP_MARKED]));
    }
    return !first->next;
}

static json_t *summary_of(const struct record_session *record)
{
    json_t *summary = json_object();
    tick_t triggered_at = recorder_of(record)->triggered_at;

    put_text(summary, "switch", sw_config(record->session.sw)->name);
    put_count(summary, "priority", record->spec.priority);
    put_count(summary, "time_ns", session_wall_ns(&record->session, record->origin));
    put_time(summary, "trigger_ns", triggered_at - record->origin);
    put_time(summary, "duration_ns", sub_floor(record->end, record->origin));
    put_time(summary, "interval_ns", record->spec.interval);
    put_time(summary, "longest_gap_ns", record->longest_gap);
    put_count(summary, "samples", record->samples);
    return summary;
}

static enum collect_progress collect(struct inspect_session *session, bool is_quiescent,
                                     json_t *result)
{
    struct record_session *record = (struct record_session *)session;
    unsigned links = 2 * MAX_PORTS;

    put_flag(result, "triggered", has_triggered(record));
    if (!is_quiescent || !has_triggered(record))
        return is_quiescent ? PROGRESS_DONE : PROGRESS_WAITING;
    if (!record->is_exporting)
        measure_time_range(record);
    record->is_exporting = true;
    while (record->series < links && !portset_has(&record->spec.ports, record->series / 2))
        record->series++;
    if (record->series == links + record->spec.qp_count) {
        put(result, "summary", summary_of(record));
        return PROGRESS_DONE;
    }

    json_t *series = json_object(), *rows = json_array();
    if ((record->series < links ? export_link : export_qp)(record, series, rows)) {
        record->series++;
        rewind_all(record);
    }
    put(series, "rows", rows);
    put(result, "series", series);
    return PROGRESS_MORE;
}

static const struct inspect_session_ops record_session_ops = {sizeof(struct record_session), begin,
                                                              is_full, collect};

static int run_record(const struct command_context *context)
{
    return session_begin(context, &record_session_ops);
}
COMMAND_REGISTER(COMMAND_RECORD, COMMAND_CHANGES, run_record);
