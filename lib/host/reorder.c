#include "lib/host/reorder.h"

#include <stdlib.h>

#define FIRST_CAPACITY 32

static struct reorder_window *grown(struct reorder_window *old, uint32_t distance)
{
    uint32_t capacity = FIRST_CAPACITY;

    while (capacity <= distance)
        capacity *= 2;

    struct reorder_window *window =
        calloc(1, sizeof(*window) + capacity * sizeof(window->frames[0]));
    if (!window)
        return NULL;
    window->capacity = capacity;
    if (!old)
        return window;
    window->count = old->count;
    window->missing = old->missing;
    for (uint32_t i = 0; i < old->capacity; i++)
        window->frames[i] = *reorder_at(old, i);
    free(old);
    return window;
}

bool reorder_add(struct reorder_window **window, uint32_t distance, struct early_frame frame)
{
    struct reorder_window *own = *window;

    if (distance >= REORDER_MAX_FRAMES)
        return false;
    if ((!own || distance >= own->capacity) && !(own = grown(own, distance)))
        return false;
    *window = own;
    frame.is_present = true;
    own->frames[(own->head + distance) & (own->capacity - 1)] = frame;
    if (!own->count++ || distance < own->missing)
        own->missing = distance;
    return true;
}

void reorder_advance(struct reorder_window *window)
{
    struct early_frame *first = &window->frames[window->head];

    window->count -= first->is_present;
    first->is_present = false;
    window->head = (window->head + 1) & (window->capacity - 1);
    window->missing -= window->missing > 0;
    while (window->count && !reorder_at(window, window->missing)->is_present)
        window->missing++;
}
