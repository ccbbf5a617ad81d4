#include "tools/lab/engine/timer_wheel.h"

#include <string.h>

void timer_wheel_init(struct timer_wheel *wheel)
{
    memset(wheel, 0, offsetof(struct timer_wheel, slots));
    for (size_t i = 0; i < ARRAY_SIZE(wheel->slots); i++)
        wheel->slots[i] = (struct timer_wheel_link){&wheel->slots[i], &wheel->slots[i]};
}

/* The lowest level in use, or TIMER_WHEEL_LEVELS. */
static unsigned first_level(const struct timer_wheel *wheel)
{
    unsigned level = 0;

    while (level < TIMER_WHEEL_LEVELS && !wheel->used_words[level])
        level++;
    return level;
}

tick_t timer_wheel_lower_bound(const struct timer_wheel *wheel)
{
    unsigned level = first_level(wheel), shift = level * TIMER_WHEEL_DIGIT_BITS;

    if (level == TIMER_WHEEL_LEVELS)
        return TICK_NEVER;

    tick_t higher_digits = wheel->now >> shift & ~(tick_t)(TIMER_WHEEL_SLOTS - 1);
    return (higher_digits + timer_wheel_first_digit(wheel, level)) << shift;
}

/* Moves the events of a level's first slot, which `now` has reached, to the levels below. */
static void cascade_slot(struct timer_wheel *wheel, unsigned level)
{
    size_t slot = level * TIMER_WHEEL_SLOTS + timer_wheel_first_digit(wheel, level);
    struct timer_wheel_link *head = &wheel->slots[slot];
    struct timer_wheel_link *each = head->next;

    *head = (struct timer_wheel_link){head, head};
    timer_wheel_clear_slot(wheel, slot);
    while (each != head) {
        struct timer_wheel_link *next = each->next;

        if (level == 1 && wheel->prefetch)
            wheel->prefetch(wheel->context, (struct sim_event *)each);
        timer_wheel_add(wheel, (struct sim_event *)each);
        each = next;
    }
}

bool timer_wheel_cascade(struct timer_wheel *wheel, tick_t limit)
{
    while (!wheel->used_words[0]) {
        tick_t bound = timer_wheel_lower_bound(wheel);

        if (bound >= limit)
            return false;
        wheel->now = bound;
        cascade_slot(wheel, first_level(wheel));
    }
    return true;
}
