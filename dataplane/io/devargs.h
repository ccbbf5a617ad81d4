/*
 * Parses DPDK device strings, NAME[,KEY=VALUE]..., so that they can be checked and added to. The
 * caller owns the struct.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

#define DEVARGS_BYTES 4096
#define DEVARGS_NAME_BYTES 64

struct devargs {
    char name[DEVARGS_NAME_BYTES]; /* as DPDK knows the device: a PCI address has its domain */
    bool hardware;                 /* on PCI or another physical bus */
    bool pci;
    char text[DEVARGS_BYTES]; /* the whole string, without spaces around its commas */
};

int devargs_parse(struct devargs *devargs, const char *text, struct error *error);

/* Whether this is a virtual device of `driver`, such as "memif". */
bool devargs_is(const struct devargs *devargs, const char *driver);

/* Copies the value of the `index`th argument called `key`. Returns false if there is none. */
bool devargs_get(const struct devargs *devargs, const char *key, unsigned index,
                 char value[DEVARGS_BYTES]);
bool devargs_has(const struct devargs *devargs, const char *key);
uint64_t devargs_number(const struct devargs *devargs, const char *key, uint64_t otherwise);

/* Adds the argument at the end, for a driver that keeps the last value of a key. */
void devargs_override(struct devargs *devargs, const char *key, uint32_t value);

/* Adds the argument unless the user gave it. */
void devargs_default(struct devargs *devargs, const char *key, uint32_t value);

/* Refuses an argument that is not in `keys`, which ends with null. */
int devargs_check_keys(const struct devargs *devargs, const char *const *keys, struct error *error);
