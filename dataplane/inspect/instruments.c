#include "dataplane/inspect/instruments.h"

#include <errno.h>

#include "dataplane/inspect/capture.h"
#include "dataplane/inspect/recorder.h"
#include "dataplane/inspect/trace.h"
#include "dataplane/state.h"

static const struct {
    unsigned most;
    const char *refusal; /* the error when the limit is reached */
} instrument_limits[INSTRUMENT_KINDS] = {
    [INSTRUMENT_CAPTURE_TAP] = {MAX_CAPTURE_TAPS, "4 captures are running, which is the most"},
    [INSTRUMENT_TRACER] = {1, "another trace is running"},
    [INSTRUMENT_FLIGHT_RECORDER] = {1, "another recording is running"},
    [INSTRUMENT_FAULT] = {MAX_FAULTS, "16 faults are active, which is the most"},
};

void instrument_release(struct instrument *instrument)
{
    assert(!instrument || instrument->users);
    if (instrument && --instrument->users == 0)
        instrument->destroy(instrument);
}

void instruments_hold(const struct instruments *instruments)
{
    for (unsigned kind = 0; kind < INSTRUMENT_KINDS; kind++)
        for (unsigned n = 0; n < instruments->counts[kind]; n++)
            instruments->each[kind][n]->users++;
}

void instruments_release(const struct instruments *instruments)
{
    for (unsigned kind = 0; kind < INSTRUMENT_KINDS; kind++)
        for (unsigned n = 0; n < instruments->counts[kind]; n++)
            instrument_release(instruments->each[kind][n]);
}

int instruments_add(struct instruments *instruments, struct instrument *instrument,
                    struct error *error)
{
    enum instrument_kind kind = instrument->kind;

    if (instruments->counts[kind] == instrument_limits[kind].most)
        return error_set(error, EBUSY, "%s", instrument_limits[kind].refusal);
    instruments->each[kind][instruments->counts[kind]++] = instrument;
    return 0;
}

void instruments_remove(struct instruments *instruments, const struct instrument *instrument)
{
    struct instrument **each = instruments->each[instrument->kind];
    uint8_t kept = 0;

    for (unsigned n = 0; n < instruments->counts[instrument->kind]; n++)
        if (each[n] != instrument)
            each[kept++] = each[n];
    instruments->counts[instrument->kind] = kept;
}

bool instruments_have(const struct instruments *instruments, const struct instrument *instrument)
{
    for (unsigned n = 0; n < instruments->counts[instrument->kind]; n++)
        if (instruments->each[instrument->kind][n] == instrument)
            return true;
    return false;
}

uint32_t instruments_receive(struct worker *worker, unsigned port, struct rte_mbuf *const *frames,
                             unsigned count)
{
    capture_received(worker, port, frames, count);
    flight_recorder_received(worker, frames, count);
    return trace_received(worker, port, frames, count);
}

/* Sent frames belong to the device, so records are staged first and committed for those it took. */
unsigned instruments_transmit(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                              unsigned count)
{
    struct capture_staged copies;
    struct trace_staged records;
    struct flight_recorder_staged readings;

    capture_sending(worker, port, frames, count, &copies);
    trace_sending(worker, frames, count, &records);
    flight_recorder_sending(worker, frames, count, &readings);

    unsigned sent = cable_transmit(worker, port, frames, count);
    capture_sent(worker, &copies, sent);
    trace_sent(worker, &records, sent);
    flight_recorder_sent(worker, &readings, sent);
    return sent;
}

void instruments_frame_end(const struct worker *worker, unsigned port, struct rte_mbuf *frame,
                           enum drop_reason reason)
{
    if (reason != DROP_NONE)
        capture_dropped(worker, port, frame, reason);
    trace_end(worker, port, frame, reason);
}
