/*
 * Reads configuration files on a thread of their own, so that neither a million routes nor a file
 * system that hangs holds up control. One thread owns a loader.
 */
#pragma once

#include "lib/config/config.h"

struct config_loader;

/* It copies the paths. */
int config_loader_start(char *const *paths, size_t count, struct config_loader **loader,
                        struct error *error);

bool config_loader_is_done(const struct config_loader *loader);

/* Frees a loader that is done, and returns its result, as config_load does. */
int config_loader_finish(struct config_loader *loader, struct config **config, struct error *error);

/* Discards the loader, done or not, without waiting for its thread. */
void config_loader_abandon(struct config_loader *loader);
