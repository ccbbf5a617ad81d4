/*
 * Work that would hold the control thread too long, on a thread of its own. If no thread can be
 * made, the caller does the work itself. For the control thread.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A table of up to so many entries is built or freed in about a millisecond, and needs no thread.
 */
#define SMALL_TABLE_ENTRIES 2000

/* May not move between background_start and background_finish. Starts zeroed. */
struct background {
    void (*run)(void *argument);
    void *argument;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_done;
};

/* Without `on_thread`, the work is done when this returns. */
void background_start(struct background *work, void (*run)(void *argument), void *argument,
                      bool on_thread);

static inline bool background_is_done(const struct background *work)
{
    return atomic_load(&work->is_done);
}

/* Waits for the work, if it is not done. */
void background_finish(struct background *work);

/* Has `release` free a table, on a thread that nothing waits for unless the table is small. */
void background_free(void (*release)(void *table), void *table, size_t entries);

/* Likewise, for a `struct config` or null. */
void background_free_config(void *config);
