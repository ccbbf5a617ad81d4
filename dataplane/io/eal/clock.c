#include "dataplane/io/eal/clock.h"

#include <sys/prctl.h>
#include <time.h>

#include <rte_cycles.h>

#include "dataplane/io/eal/eal.h"

#define RATE_SHIFT 32
#define CALIBRATION_TICKS (20 * TICKS_PER_MS)
#define SAMPLE_TRIES 16
#define TIMER_SLACK_NS 1000

struct clock_sample {
    uint64_t cycles;
    tick_t ticks;
};

static struct clock_sample origin;
static uint64_t ticks_per_cycle; /* with RATE_SHIFT fractional bits */

/* Reads both clocks at one moment: the quickest of several tries was not interrupted. */
static struct clock_sample take_sample(void)
{
    struct clock_sample best = {0};
    uint64_t best_span = UINT64_MAX;

    for (unsigned i = 0; i < SAMPLE_TRIES; i++) {
        struct timespec time;
        uint64_t before = rte_rdtsc_precise();

        clock_gettime(CLOCK_MONOTONIC_RAW, &time);
        uint64_t span = rte_rdtsc_precise() - before;
        if (span >= best_span)
            continue;
        best_span = span;
        best.cycles = before + span / 2;
        best.ticks = (tick_t)time.tv_sec * TICKS_PER_S + (tick_t)time.tv_nsec * TICKS_PER_NS;
    }
    return best;
}

void clock_calibration_begin(void)
{
    origin = take_sample();
}

void clock_calibration_end(void)
{
    struct clock_sample end = take_sample();

    while (end.ticks - origin.ticks < CALIBRATION_TICKS) {
        eal_sleep(TICKS_PER_MS);
        end = take_sample();
    }
    unsigned __int128 ticks = end.ticks - origin.ticks;
    ticks_per_cycle = (uint64_t)((ticks << RATE_SHIFT) / (end.cycles - origin.cycles));
}

tick_t eal_now(void)
{
    /* A thread that moves to another CPU may find its TSC slightly behind. */
    static _Thread_local tick_t latest;
    unsigned __int128 cycles = rte_rdtsc() - origin.cycles;

    latest = max_u64(latest, (tick_t)((cycles * ticks_per_cycle) >> RATE_SHIFT));
    return latest;
}

void eal_sleep(tick_t ticks)
{
    static _Thread_local bool slack_set;
    struct timespec time = {
        .tv_sec = (time_t)(ticks / TICKS_PER_S),
        .tv_nsec = (long)(ticks % TICKS_PER_S / TICKS_PER_NS),
    };

    if (!slack_set) {
        prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
        slack_set = true;
    }
    nanosleep(&time, NULL);
}
