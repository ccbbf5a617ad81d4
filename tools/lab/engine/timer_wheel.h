/*
 * The queue of future events: a hierarchical timing wheel. It is exact to the tick, gives events of
 * one time in the order in which they were added, and takes constant time whatever their number.
 *
 * Times are read as digits. An event waits at the level of the highest digit in which its time
 * differs from `now`, in the slot that this digit names, and moves down when `now` gets there.
 */
#pragma once

#include <stdbool.h>

#include "lib/tick.h"
#include "lib/util.h"

#define TIMER_WHEEL_DIGIT_BITS 10
#define TIMER_WHEEL_SLOTS (1U << TIMER_WHEEL_DIGIT_BITS)
#define TIMER_WHEEL_LEVELS ((64 + TIMER_WHEEL_DIGIT_BITS - 1) / TIMER_WHEEL_DIGIT_BITS)

struct timer_wheel_link {
    struct timer_wheel_link *next;
    struct timer_wheel_link *previous;
};

/* The caller owns an event's memory. The wheel does not read `kind` or `subject`. */
struct sim_event {
    struct timer_wheel_link link;
    tick_t at;
    uint32_t kind;
    uint32_t subject;
};

struct timer_wheel {
    tick_t now; /* no event may be added before this */
    /*
     * May be null. Called for most events shortly before they are popped. It must change nothing.
     */
    void (*prefetch)(const void *context, const struct sim_event *event);
    const void *context;
    uint64_t used_words[TIMER_WHEEL_LEVELS]; /* a bit for each word of `used` that is not zero */
    uint64_t used[TIMER_WHEEL_LEVELS][TIMER_WHEEL_SLOTS / 64];
    struct timer_wheel_link slots[TIMER_WHEEL_LEVELS * TIMER_WHEEL_SLOTS]; /* circular lists */
};

/* The wheel must not move in memory afterwards. */
void timer_wheel_init(struct timer_wheel *wheel);

/* A lower bound on the time of the earliest event, or TICK_NEVER if there is none. */
tick_t timer_wheel_lower_bound(const struct timer_wheel *wheel);

/* Refills the lowest level. False if no event is before `limit`. */
bool timer_wheel_cascade(struct timer_wheel *wheel, tick_t limit);

/* `event->at` is not before `now`. */
static inline void timer_wheel_add(struct timer_wheel *wheel, struct sim_event *event)
{
    unsigned top_bit = 63U - (unsigned)__builtin_clzll((event->at ^ wheel->now) | 1);
    unsigned level = top_bit / TIMER_WHEEL_DIGIT_BITS;
    unsigned digit = (event->at >> level * TIMER_WHEEL_DIGIT_BITS) % TIMER_WHEEL_SLOTS;
    struct timer_wheel_link *head = &wheel->slots[level * TIMER_WHEEL_SLOTS + digit];

    event->link = (struct timer_wheel_link){head, head->previous};
    head->previous->next = &event->link;
    head->previous = &event->link;
    wheel->used[level][digit / 64] |= UINT64_C(1) << digit % 64;
    wheel->used_words[level] |= UINT64_C(1) << digit / 64;
}

static inline void timer_wheel_clear_slot(struct timer_wheel *wheel, size_t slot)
{
    size_t level = slot / TIMER_WHEEL_SLOTS, word = slot % TIMER_WHEEL_SLOTS / 64;

    wheel->used[level][word] &= ~(UINT64_C(1) << slot % 64);
    wheel->used_words[level] &= ~((uint64_t)!wheel->used[level][word] << word);
}

/* The event must be in the wheel. */
static inline void timer_wheel_remove(struct timer_wheel *wheel, struct sim_event *event)
{
    struct timer_wheel_link link = event->link;

    link.previous->next = link.next;
    link.next->previous = link.previous;
    if (link.next == link.previous) /* only the head is left */
        timer_wheel_clear_slot(wheel, (size_t)(link.next - wheel->slots));
}

/* Reschedules an event. Its `at` must be TICK_NEVER whenever it is not in the wheel. */
static inline void timer_wheel_move(struct timer_wheel *wheel, struct sim_event *event, tick_t at)
{
    if (event->at == at)
        return;
    if (event->at != TICK_NEVER)
        timer_wheel_remove(wheel, event);
    event->at = at;
    if (at != TICK_NEVER)
        timer_wheel_add(wheel, event);
}

/* The first slot in use on a level that has one. */
static inline unsigned timer_wheel_first_digit(const struct timer_wheel *wheel, unsigned level)
{
    unsigned word = (unsigned)__builtin_ctzll(wheel->used_words[level]);

    return word * 64 + (unsigned)__builtin_ctzll(wheel->used[level][word]);
}

/* Takes the earliest event and moves `now` to it; or gives null, with `now` still before `limit`.
 */
static inline struct sim_event *timer_wheel_pop(struct timer_wheel *wheel, tick_t limit)
{
    if (!wheel->used_words[0] && !timer_wheel_cascade(wheel, limit))
        return NULL;

    struct sim_event *event =
        (struct sim_event *)wheel->slots[timer_wheel_first_digit(wheel, 0)].next;
    if (event->at >= limit)
        return NULL;
    timer_wheel_remove(wheel, event);
    wheel->now = event->at;
    return event;
}
