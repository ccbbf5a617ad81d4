#include "dataplane/io/eal/eal_arguments.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dataplane/io/devargs.h"
#include "dataplane/io/eal/hardware.h"

/* Without hugepages the EAL's memory is fixed at the start. It usually holds no frames. */
#define HEAP_MIB 64
#define HEAP_WITH_FRAMES_MIB 1024

struct eal_builder {
    struct eal_arguments *result;
    struct eal_argv user;
    const struct device_spec *specs;
    unsigned spec_count;
    bool hardware;
    bool pci; /* without an allowed PCI device, the EAL would probe them all */
    bool hugepages;
};

PRINTF_LIKE(2, 3) static void add(struct eal_argv *words, const char *format, ...)
{
    char **items = reallocarray(words->items, words->count + 2, sizeof(*items));
    va_list arguments;

    if (!items) {
        words->failed = true;
        return;
    }
    words->items = items;
    va_start(arguments, format);
    if (vasprintf(&items[words->count], format, arguments) < 0)
        words->failed = true;
    else
        words->count++;
    va_end(arguments);
    items[words->count] = NULL;
}

static void free_words(struct eal_argv *words)
{
    for (unsigned i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct eal_argv){0};
}

/* Splits at spaces outside quotes, as a shell would, but expands nothing. */
static int split(struct eal_argv *words, const char *text, struct error *error)
{
    while (*(text += strspn(text, " \t\r\n\f\v"))) {
        char word[DEVARGS_BYTES];
        size_t length = 0;
        char quote = 0;

        for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (length == sizeof(word))
                return error_set(error, E2BIG, "eal: an argument is over %zu characters", length);
            if (*text == quote)
                quote = 0;
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                word[length++] = *text;
        }
        if (quote)
            return error_set(error, EINVAL, "eal: a %c is not closed", quote);
        add(words, "%.*s", (int)length, word);
    }
    return words->failed ? error_no_memory(error) : 0;
}

/* Whether `word` is the option, alone or with its value attached: -m512, --vdev=net_null0. */
static bool is_option(const char *word, const char *option)
{
    size_t length = strlen(option);

    return strncmp(word, option, length) == 0 &&
           (option[1] != '-' || word[length] == '\0' || word[length] == '=');
}

static bool given(const struct eal_builder *builder, const char *option)
{
    for (unsigned i = 0; i < builder->user.count; i++)
        if (is_option(builder->user.items[i], option))
            return true;
    return false;
}

/* If word `*at` is `option`, returns its value and leaves `*at` on the word that holds it. */
static const char *take_value(const struct eal_argv *words, unsigned *at, const char *option)
{
    if (!is_option(words->items[*at], option))
        return NULL;

    const char *attached = words->items[*at] + strlen(option);
    if (*attached)
        return attached + (*attached == '=');
    return *at + 1 < words->count ? words->items[++*at] : NULL;
}

static bool same_device(const char *one, const char *other)
{
    struct devargs first, second;
    struct error ignored;

    return one && other && devargs_parse(&first, one, &ignored) == 0 &&
           devargs_parse(&second, other, &ignored) == 0 && strcmp(first.name, second.name) == 0;
}

static bool user_allows(const struct eal_builder *builder, const char *device)
{
    for (unsigned i = 0; i < builder->user.count; i++)
        if (same_device(take_value(&builder->user, &i, "-a"), device) ||
            same_device(take_value(&builder->user, &i, "--allow"), device))
            return true;
    return false;
}

static bool port_names(const struct eal_builder *builder, const char *device)
{
    for (unsigned i = 0; i < builder->spec_count; i++)
        if (!builder->specs[i].interface && same_device(builder->specs[i].device, device))
            return true;
    return false;
}

static int add_device(struct eal_builder *builder, const char *device, struct error *error)
{
    struct devargs devargs;
    int status = devargs_parse(&devargs, device, error);

    if (status < 0)
        return status;
    if (devargs_is(&devargs, "virtio_user")) {
        /* It passes our memory to its peer as at most eight files. */
        builder->result->heap_frames = true;
        add(&builder->result->line, "--single-file-segments");
    }
    if (!devargs.hardware)
        return 0;

    if (devargs.pci && given(builder, "--no-pci"))
        return error_set(error, EINVAL, "%s is a PCI device, but eal has --no-pci", devargs.name);
    if (devargs.pci && (status = hardware_check_pci(&devargs, error)) < 0)
        return status;
    if (!given(builder, "--no-huge") && !hardware_has_hugepages())
        return error_set(error, ENOMEM,
                         "%s needs hugepages and none are free: run '%s' to begin with; a 100G "
                         "port takes about 1G for each receive queue",
                         devargs.name, hardware_hugepage_command(0).text);
    builder->hardware = true;
    builder->pci |= devargs.pci;
    if (!user_allows(builder, device))
        add(&builder->result->line, "--allow=%s", devargs.text);
    return 0;
}

static void add_memory(struct eal_builder *builder)
{
    struct eal_arguments *result = builder->result;
    bool in_files = given(builder, "--huge-dir") || given(builder, "--huge-unlink");
    bool asked = in_files || given(builder, "--socket-mem");
    bool shared = given(builder, "--proc-type");

    result->heap_frames |= builder->hardware || asked || shared;
    builder->hugepages = !given(builder, "--no-huge") &&
                         (asked || (result->heap_frames && hardware_has_hugepages()));
    if (!builder->hugepages) {
        add(&result->line, "--no-huge");
        if (!given(builder, "--iova-mode"))
            add(&result->line, "--iova-mode=va");
        if (!given(builder, "-m"))
            add(&result->line, "-m%d", result->heap_frames ? HEAP_WITH_FRAMES_MIB : HEAP_MIB);
    }
    if (shared)
        return;
    add(&result->line, "--no-shconf");
    if (builder->hugepages && !given(builder, "--huge-unlink"))
        add(&result->line,
            in_files || given(builder, "--legacy-mem") ? "--huge-unlink" : "--in-memory");
}

/* One lcore, the caller, on all of its CPUs. The EAL's own threads then inherit those. */
static void add_cores(struct eal_builder *builder, const cpu_set_t *cpus)
{
    char list[CPU_SETSIZE * sizeof("1023,")] = "";
    size_t used = 0;

    if (given(builder, "-l") || given(builder, "-c") || given(builder, "--lcores"))
        return;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            used += (size_t)snprintf(list + used, sizeof(list) - used, used ? ",%d" : "%d", cpu);
    if (!given(builder, "--main-lcore"))
        add(&builder->result->line, "--lcores=0@(%s)", list);
}

static void add_defaults(struct eal_builder *builder)
{
    struct eal_argv *line = &builder->result->line;

    if (!builder->pci)
        add(line, "--no-pci");
    if (!given(builder, "--file-prefix"))
        add(line, "--file-prefix=rocesw-%d", getpid());
    if (!given(builder, "--telemetry"))
        add(line, "--no-telemetry");
    builder->result->verbose = given(builder, "--log-level");
    if (!builder->result->verbose)
        add(line, "--log-level=error");
}

static void add_users(struct eal_builder *builder)
{
    const struct eal_argv *user = &builder->user;
    struct eal_arguments *result = builder->result;

    for (unsigned i = 0; i < user->count; i++) {
        const char *word = user->items[i];
        /* Only allowed devices are probed, and the EAL refuses to have both lists. */
        const char *block = is_option(word, "-b") ? "-b" : "--block";
        bool blocks = is_option(word, block);
        const char *value = take_value(user, &i, blocks ? block : "--vdev");

        if (value && blocks)
            continue;
        if (value && port_names(builder, value))
            add(&result->port_vdevs, "%s", value);
        else if (value)
            add(&result->line, "--vdev=%s", value);
        else if (builder->hugepages || !is_option(word, "--in-memory"))
            add(&result->line, "%s", word); /* --no-huge leaves no files either */
    }
}

static int build(struct eal_builder *builder, const cpu_set_t *cpus, struct error *error)
{
    struct eal_arguments *result = builder->result;

    if (given(builder, "-h") || given(builder, "--help"))
        return error_set(error, EINVAL, "eal: for help, run 'dpdk-testpmd --help'");
    add(&result->line, "EAL");
    builder->hardware = builder->pci = given(builder, "-a") || given(builder, "--allow");
    for (unsigned i = 0; i < builder->spec_count; i++) {
        const struct device_spec *spec = &builder->specs[i];
        int status =
            spec->interface || !spec->device ? 0 : add_device(builder, spec->device, error);

        if (status < 0) {
            error_prefix(error, "port %s", spec->name);
            return status;
        }
    }
    add_memory(builder);
    add_cores(builder, cpus);
    add_defaults(builder);
    add_users(builder);
    return result->line.failed || result->port_vdevs.failed ? error_no_memory(error) : 0;
}

int eal_arguments_build(struct eal_arguments *arguments, const struct device_spec *specs,
                        unsigned count, const char *extra, const cpu_set_t *cpus,
                        struct error *error)
{
    struct eal_builder builder = {.result = arguments, .specs = specs, .spec_count = count};

    *arguments = (struct eal_arguments){0};
    int status = split(&builder.user, extra ? extra : "", error);
    if (status == 0)
        status = build(&builder, cpus, error);
    free_words(&builder.user);
    return status;
}

void eal_arguments_free(struct eal_arguments *arguments)
{
    free_words(&arguments->line);
    free_words(&arguments->port_vdevs);
}
