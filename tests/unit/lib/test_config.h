/* What the tests of the configuration share: a catalog, files, and checks of refusals. */
#pragma once

#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/config/config.h"

struct flowlet_settings {
    tick_t gap;
    uint64_t slots;
};

static inline const struct policy_catalog *test_catalog(void)
{
    static const struct setting flowlet_settings[] = {
        {"gap", SETTING_TIME, offsetof(struct flowlet_settings, gap), "50us", "1us", "1s",
         .flags = SETTING_LIVE, .help = "Silence | a gap"},
        {"slots", SETTING_COUNT, offsetof(struct flowlet_settings, slots), "16", .help = "Slots"},
        {0},
    };
    static const struct policy_schema schemas[] = {
        {POLICY_BUFFER, "dynamic", .help = "Alpha times free"},
        {POLICY_MARKING, "red", .help = "A ramp"},
        {POLICY_PATH, "flowlet", "Gaps", flowlet_settings, sizeof(struct flowlet_settings)},
        {POLICY_PATH, "proactive", .help = "Probes"},
    };
    static const struct policy_schema *const policies[] = {&schemas[0], &schemas[1], &schemas[2],
                                                           &schemas[3]};
    static const struct policy_catalog catalog = {policies, ARRAY_SIZE(policies)};

    return &catalog;
}

static inline void assert_starts(const char *text, const char *start)
{
    if (strncmp(text, start, strlen(start)) != 0)
        fail_msg("\"%s\" does not start with \"%s\"", text, start);
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not hold \"%s\"", text, part);
}

/* A file in memory, which lasts until `descriptor` is closed. */
struct test_file {
    int descriptor;
    char path[32];
};

static inline struct test_file file_with(const void *bytes, size_t length)
{
    struct test_file file = {.descriptor = memfd_create("test", MFD_CLOEXEC)};

    assert_int_equal(write(file.descriptor, bytes, length), length);
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.descriptor);
    return file;
}

static inline struct config *parsed(const char *text)
{
    struct config *config = NULL;
    struct error error;

    if (config_parse("f", text, test_catalog(), &config, &error))
        fail_msg("%s", error.text);
    return config;
}

/* Replaces `*config` by a live change of it. */
static inline void change(struct config **config, const char *words)
{
    struct config *base = *config;
    struct error error;

    if (config_change(base, &words, 1, true, config, &error))
        fail_msg("%s", error.text);
    config_free(base);
}

struct dump {
    FILE *out;
    bool with_defaults;
};

static inline void dump_key(void *context, const char *section, const char *key, const char *value,
                            bool is_default)
{
    const struct dump *dump = context;

    /* Repeated sections merge, and this way a port with only defaults keeps its header. */
    fprintf(dump->out, "[%s]\n", section);
    if (dump->with_defaults || !is_default)
        fprintf(dump->out, "%s = %s\n", key, value);
}

/* The configuration as a file, from malloc. */
static inline char *dumped(const struct config *config, bool with_defaults)
{
    char *text;
    size_t length;
    struct dump dump = {open_memstream(&text, &length), with_defaults};

    config_visit(config, dump_key, &dump);
    fclose(dump.out);
    return text;
}
