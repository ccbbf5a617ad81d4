#include "control/config/loader.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "dataplane/policy.h"

struct config_loader {
    pthread_t thread;
    /* Set by the first of thread and owner to finish; the second frees it. */
    atomic_bool one_side_done;
    int result;
    struct config *config;
    struct error error;
    size_t count;
    char *paths[];
};

static void release(struct config_loader *loader)
{
    for (size_t i = 0; i < loader->count; i++)
        free(loader->paths[i]);
    config_free(loader->config);
    free(loader);
}

/*
 * Refuses all but regular files and /dev/null: a pipe was emptied at start-up, and opening it again
 * would wait for a writer.
 */
static int check_kind(const char *path, struct error *error)
{
    struct stat file, null;

    if (stat(path, &file) || S_ISREG(file.st_mode) ||
        (S_ISCHR(file.st_mode) && !stat("/dev/null", &null) && file.st_rdev == null.st_rdev))
        return 0;
    return error_set(error, EINVAL, "%s: it is not a regular file, so it cannot be read again",
                     path);
}

static void *load(void *argument)
{
    struct config_loader *loader = argument;

    for (size_t i = 0; i < loader->count && !loader->result; i++)
        loader->result = check_kind(loader->paths[i], &loader->error);
    if (!loader->result)
        loader->result = config_load((const char *const *)loader->paths, loader->count,
                                     policy_catalog(), &loader->config, &loader->error);
    if (atomic_exchange(&loader->one_side_done, true))
        release(loader);
    return NULL;
}

int config_loader_start(char *const *paths, size_t count, struct config_loader **loader,
                        struct error *error)
{
    struct config_loader *made = calloc(1, sizeof(*made) + count * sizeof(char *));

    if (!made)
        return error_no_memory(error);
    while (made->count < count && (made->paths[made->count] = strdup(paths[made->count])))
        made->count++;

    int code = made->count < count ? ENOMEM : pthread_create(&made->thread, NULL, load, made);
    if (code) {
        release(made);
        return error_set(error, code, "cannot begin to read the files: %s", strerror(code));
    }
    *loader = made;
    return 0;
}

bool config_loader_is_done(const struct config_loader *loader)
{
    return atomic_load(&loader->one_side_done);
}

int config_loader_finish(struct config_loader *loader, struct config **config, struct error *error)
{
    pthread_join(loader->thread, NULL);

    int result = loader->result;
    *config = loader->config;
    *error = loader->error;
    loader->config = NULL;
    release(loader);
    return result;
}

void config_loader_abandon(struct config_loader *loader)
{
    pthread_detach(loader->thread);
    if (atomic_exchange(&loader->one_side_done, true))
        release(loader);
}
