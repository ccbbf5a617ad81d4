#include "tools/cli/signals.h"

#include <poll.h>
#include <signal.h>
#include <time.h>

#include "lib/util.h"

#define STOP_SIGNALS 3

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP};
static struct sigaction before[ARRAY_SIZE(signals)];
static size_t caught;
static sigset_t mask_before;
static volatile sig_atomic_t stopped, resized, suspended;

tick_t clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (tick_t)now.tv_sec * TICKS_PER_S + (tick_t)now.tv_nsec * TICKS_PER_NS;
}

static void on_signal(int number)
{
    if (number == SIGWINCH)
        resized = 1;
    else if (number == SIGTSTP)
        suspended = 1;
    else
        stopped = 1;
}

void catch_signals(bool screen)
{
    sigset_t held;

    stopped = resized = suspended = 0;
    caught = screen ? ARRAY_SIZE(signals) : STOP_SIGNALS;
    sigemptyset(&held);
    for (size_t i = 0; i < caught; i++)
        sigaddset(&held, signals[i]);
    sigprocmask(SIG_BLOCK, &held, &mask_before);
    for (size_t i = 0; i < caught; i++) {
        sigaction(signals[i], NULL, &before[i]);
        if (before[i].sa_handler != SIG_IGN) /* as under nohup */
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

void release_signals(void)
{
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
    for (size_t i = 0; i < caught; i++)
        sigaction(signals[i], &before[i], NULL);
}

enum wake_reason sleep_or_input(tick_t until, int input)
{
    tick_t ticks = stopped ? 0 : sub_floor(until, clock_now());
    struct timespec wait = {(time_t)(ticks / TICKS_PER_S),
                            (long)(ticks % TICKS_PER_S / TICKS_PER_NS)};
    sigset_t none;

    sigemptyset(&none);
    resized = suspended = 0;

    int ready = ppoll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, &wait, &none);
    if (stopped)
        return WAKE_STOP;
    if (suspended || resized)
        return suspended ? WAKE_SUSPEND : WAKE_REDRAW;
    return ready > 0 ? WAKE_INPUT : WAKE_TIMEOUT;
}

bool sleep_until(tick_t until)
{
    return sleep_or_input(until, -1) != WAKE_STOP;
}
