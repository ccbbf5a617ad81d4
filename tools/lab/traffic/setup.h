/* Helpers with which a traffic source reads its section: hosts, paths and errors. */
#pragma once

#include "lib/random.h"
#include "tools/lab/traffic/traffic.h"

#define NOT_A_HOST UINT32_MAX

struct source_setup {
    const struct traffic_spec *spec;
    const struct ini_section *section; /* null for --flows */
    uint32_t *host_of_node;            /* or NOT_A_HOST */
    const char **job_of_host;          /* the name of the job that holds each host, or null */
};

/* Indexes into traffic_spec.hosts, none twice. The owner frees `hosts`. */
struct host_list {
    uint32_t *hosts;
    uint32_t count;
};

/* Sets an error, located at `key`, or at the section if that is not set. Returns -EINVAL. */
int setup_refuse(const struct source_setup *setup, const char *key, struct error *error,
                 const char *format, ...) PRINTF_LIKE(4, 5);

/* Puts that location before the message in `error`. Returns -EINVAL. */
int setup_locate_error(const struct source_setup *setup, const char *key, struct error *error);

/* The value of `key`, or null if it is unset or blank. */
const char *setup_value(const struct source_setup *setup, const char *key);

/* Refuses a section that lacks `key`. */
int setup_require(const struct source_setup *setup, const char *key, struct error *error);

/* The path that `key` gives, as seen from the working directory. The caller frees it. */
int setup_path(const struct source_setup *setup, const char *key, char **path, struct error *error);

/* Refuses a node that is a switch or does not exist. The caller adds the error's location. */
int setup_find_host(const struct source_setup *setup, uint64_t node, uint32_t *host,
                    struct error *error);

/* Reads `key` as node ids and ranges of them, in their order. `all`, or no value, is every host. */
int setup_hosts(const struct source_setup *setup, const char *key, struct host_list *list,
                struct error *error);

/* Swaps a random host from `index` onwards into `index`, and returns it: one step of a shuffle. */
uint32_t host_list_draw(struct host_list *list, uint32_t index, struct random *random);
