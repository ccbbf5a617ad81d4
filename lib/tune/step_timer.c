#include "lib/tune/step_timer.h"

#include "lib/util.h"

#define MIN_STEP_BYTES 65536
#define TOLERANCE_DIVISOR 20 /* steps may differ by this part of their bytes */
#define CYCLES_TO_LEARN 2
#define SILENCE_RATIO 3 /* within which two silences are alike */

/* The nth latest end of a burst. */
static const struct burst_end *end_before(const struct step_timer *timer, unsigned n)
{
    return &timer->ends[(timer->count - 1 - n) % STEP_TIMER_BURSTS];
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/*
 * Whether nearly all the remembered silence has a like one `bytes` before it. Short silences count
 * for little, since a slow or paused QP has them in the middle of a transfer.
 */
static bool recurs_after(const struct step_timer *timer, unsigned known, unsigned bursts,
                         uint64_t bytes)
{
    uint64_t tolerance = bytes / max_u64(TOLERANCE_DIVISOR, 8 * (uint64_t)bursts),
             oldest = end_before(timer, known - 1)->bytes;
    tick_t checked = 0, matched = 0;

    if (end_before(timer, 0)->bytes - oldest + tolerance < CYCLES_TO_LEARN * bytes)
        return false;
    for (unsigned n = 0, first = 1; end_before(timer, n)->bytes + tolerance >= oldest + bytes;
         n++) {
        const struct burst_end *end = end_before(timer, n);
        tick_t silence = 0;

        while (first < known && end_before(timer, first)->bytes + bytes > end->bytes + tolerance)
            first++;
        for (unsigned i = first;
             i < known && end_before(timer, i)->bytes + bytes + tolerance >= end->bytes; i++)
            silence = max_u64(silence, end_before(timer, i)->silence);
        checked += end->silence;
        if (silence <= SILENCE_RATIO * end->silence && end->silence <= SILENCE_RATIO * silence)
            matched += end->silence;
    }
    return matched >= checked - checked / 5;
}

/* 0 if the silences do not recur. */
static uint64_t shortest_cycle_bytes(const struct step_timer *timer)
{
    unsigned known = (unsigned)min_u64(timer->count, STEP_TIMER_BURSTS);

    for (unsigned bursts = 1; bursts < known; bursts++) {
        uint64_t bytes = end_before(timer, 0)->bytes - end_before(timer, bursts)->bytes;

        if (bytes >= MIN_STEP_BYTES && recurs_after(timer, known, bursts, bytes))
            return bytes;
    }
    return 0;
}

/* Equal bursts, such as buckets of gradients, pass for steps until a longer cycle has shown. */
static void end_burst(struct step_timer *timer)
{
    const struct burst_end end = timer->latest;
    uint64_t due = timer->began.bytes + timer->step_bytes;

    timer->ends[timer->count++ % STEP_TIMER_BURSTS] = end;

    uint64_t cycle = shortest_cycle_bytes(timer);
    if (cycle && distance(cycle, timer->step_bytes) > cycle / 4) {
        timer->step_bytes = cycle;
        timer->began = timer->ended = end;
    } else if (distance(end.bytes, due) < distance(timer->ended.bytes, due)) {
        timer->ended = end;
    }
}

bool step_timer_add(struct step_timer *timer, const struct pair_reading *reading,
                    struct timed_step *step)
{
    if (reading->bytes <= timer->latest.bytes) {
        timer->latest.silence = sub_floor(reading->now, timer->latest.at);
        return false;
    }
    if (timer->latest.bytes && timer->latest.silence >= reading->min_silence) {
        end_burst(timer);
        timer->latest.began_at = timer->latest.at + timer->latest.silence;
    }
    timer->latest = (struct burst_end){reading->bytes, timer->latest.began_at, reading->last_at, 0};

    uint64_t due = timer->began.bytes + timer->step_bytes;
    uint64_t tolerance = timer->step_bytes / TOLERANCE_DIVISOR;
    /* A later silence may yet be nearer, until the bytes have passed the step's end. */
    if (!timer->step_bytes || reading->bytes <= due + tolerance)
        return false;
    if (distance(timer->ended.bytes, due) > tolerance) {
        timer->step_bytes = timer->count = 0; /* the job has changed */
        return false;
    }
    *step = (struct timed_step){timer->ended.at - timer->began.at, timer->began.began_at};
    timer->began = timer->ended;
    return true;
}
