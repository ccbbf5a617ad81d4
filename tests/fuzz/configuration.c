/* A switch's files and `set`, the generator's files and flags, and device strings. */
#include "dataplane/io/devargs.h"
#include "dataplane/io/eal/eal_arguments.h"
#include "dataplane/policy.h"
#include "dataplane/qos/buffer_profile.h"
#include "lib/config/schema.h"
#include "lib/text.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/seeds.h"

static const char running_text[] =
    "[switch]\ncores = 0-1\n[port a]\nspeed = 10G\naddress = 10.0.0.1/24, fd00::1/64\n"
    "[port b]\nspeed = 1G\ntrunk = 5\n[port a priority 3]\necn_max = 1MB\n"
    "[vlan 5]\naddress = 10.0.5.1/24\n[neighbors]\n10.0.0.2 = 02:00:00:00:00:02\n"
    "[routes]\n10.1.0.0/16 = 10.0.0.2, 10.0.5.2\n";

static const struct config *running(void)
{
    static struct config *config;
    struct error error;

    if (!config && config_parse("running", running_text, policy_catalog(), &config, &error))
        fail_msg("%s", error.text);
    return config;
}

static void refuse_difference(void *context, const struct config_difference *difference)
{
    fail_msg("[%s] %s was %s, and loads back as %s", difference->section, difference->key,
             difference->before, difference->after);
}

static void check_saved(const struct config *config)
{
    struct config *loaded = NULL;
    struct text saved = {0};
    struct error error;
    FILE *out = open_memstream(&saved.bytes, &saved.length);

    config_write(config, out);
    assert_int_equal(fclose(out), 0);
    if (config_parse("saved", saved.bytes, policy_catalog(), &loaded, &error) ||
        config_check_live(config, loaded, &error))
        fail_msg("%s, from:\n%s", error.text, saved.bytes);
    config_compare(config, loaded, refuse_difference, NULL);
    config_free(loaded);
    free(saved.bytes);
}

/* Takes over `config`. */
static void use(struct config *config)
{
    struct error error = {""};
    struct buffer_profile *plan = NULL;

    check_saved(config);
    if (accepted(buffer_profile_make(config, NULL, &plan, &error), &error)) {
        buffer_profile_warn(plan, config, &(struct notifier){0});
        free(plan);
    }
    accepted(config_check_restarts(running(), config, &(struct notifier){0}, &error), &error);
    config_free(config);
}

static void read_file(const char *text, size_t length)
{
    const struct path_text path = scratch_file("input", text, length);
    struct config *config = NULL;
    struct error error = {""};

    if (accepted(config_load(&(const char *){path.text}, 1, policy_catalog(), &config, &error),
                 &error))
        use(config);
}

static void read_set(const char *text, size_t length)
{
    struct config *config = NULL;
    struct error error = {""};
    size_t count;
    const char *const *words = (const char *const *)words_of(text, &count);

    if (accepted(config_change(running(), words, count, true, &config, &error), &error))
        use(config);
}

/* The first line is a port's `device`, and the second is `eal`. Nothing is opened. */
static void read_device(const char *text, size_t length)
{
    struct error error = {""};
    struct eal_arguments arguments = {0};
    struct devargs devargs;
    cpu_set_t cpus;
    size_t count;
    char **words = words_of(text, &count);

    if (!count || !accepted(devargs_parse(&devargs, words[0], &error), &error))
        return;
    devargs_default(&devargs, "rsize", devargs_number(&devargs, "id", 0));
    devargs_override(&devargs, "id", devargs_is(&devargs, "memif"));
    accepted(devargs_check_keys(&devargs, (const char *[]){"id", "rsize", NULL}, &error), &error);
    if (devargs.hardware) /* the machine would be asked about it */
        return;

    CPU_ZERO(&cpus);
    CPU_SET(0, &cpus);
    accepted(eal_arguments_build(&arguments, &(struct device_spec){.device = words[0]}, 1, words[1],
                                 &cpus, &error),
             &error);
    eal_arguments_free(&arguments);
}

const struct reader readers[] = {
    {'f', .text = read_file},           {'s', .text = read_set},
    {'g', .text = read_generator_file}, {'o', .text = read_generator_flags},
    {'d', .text = read_device},         {0},
};

void target_seeds(void)
{
    const struct policy_catalog *catalog = policy_catalog();

    seed_files('f', "conf/{*,nics/*,testbed/two-leaves/leaf1}.ini");
    seed_text('f', running_text);
    seed('f', "\xff\xfe[\0p\0o\0r\0t\0 \0a\0]\0\r\0\n\0", 22);
    seed_text('f',
              "[port a]\n[forecast]\nenabled = yes\nlisten = 10.0.0.1, ::1\nkey_file = 'a;b'\n");
    seed_text('s', "priority 3 ecn_min=50KB ecn_max=200KB dscp=24-31,40");
    seed_text('s', "port\nb\npriority\n3\nalpha=1/8\nheadroom=");
    seed_text('s', "routes\n10.2.0.0/16=\"10.0.0.2, 10.0.0.3\"");
    seed_text('s', "pins 10.0.5.2-10.1.0.2/0x11=a");
    seed_text('s', "policy proactive margin=10%");
    seed_text('d', "net_memif0,role=server, id=3\n--vdev net_memif0,id=3 -m 64 --log-level '*:8'");
    seed_text('d', "3b:00.1,key=[a,b]");
    seed_generator();
    for (const struct section_schema *each = section_schemas;
         each < section_schemas + SECTION_KINDS; each++) {
        teach(each->pattern);
        teach_settings(each->settings);
    }
    for (size_t i = 0; i < catalog->count; i++) {
        teach(catalog->policies[i]->name);
        teach_settings(catalog->policies[i]->settings);
    }
    teach("\xef\xbb\xbf \xc2\xa0 \xe2\x80\x9c \xe2\x80\x8b \r\n");
}
