#include "control/loop/background.h"

#include <stdlib.h>

#include "lib/config/change.h"

static void *run_work(void *argument)
{
    struct background *work = argument;

    work->run(work->argument);
    atomic_store(&work->is_done, true);
    return NULL;
}

void background_start(struct background *work, void (*run)(void *argument), void *argument,
                      bool on_thread)
{
    *work = (struct background){.run = run, .argument = argument};
    work->has_thread = on_thread && !pthread_create(&work->thread, NULL, run_work, work);
    if (!work->has_thread)
        run_work(work);
}

void background_finish(struct background *work)
{
    if (work->has_thread)
        pthread_join(work->thread, NULL);
    work->has_thread = false;
}

static void *run_detached(void *work)
{
    run_work(work);
    free(work);
    return NULL;
}

void background_free(void (*release)(void *table), void *table, size_t entries)
{
    struct background *work = entries > SMALL_TABLE_ENTRIES ? malloc(sizeof(*work)) : NULL;
    pthread_t thread;

    if (work)
        *work = (struct background){.run = release, .argument = table};
    if (work && !pthread_create(&thread, NULL, run_detached, work)) {
        pthread_detach(thread);
        return;
    }
    free(work);
    release(table);
}

static void release_config(void *config)
{
    config_free(config);
}

void background_free_config(void *config)
{
    if (config)
        background_free(release_config, config, config_table_entries(config));
}
