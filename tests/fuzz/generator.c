#include "tests/fuzz/generator.h"

#include "tests/fuzz/seeds.h"
#include "tools/gen/config.h"
#include "tools/gen/options.h"
#include "tools/gen/schema.h"

static void make_config(const char *const *arguments, size_t count)
{
    struct gen_config *config = calloc(1, sizeof(*config));
    struct gen_options options = {0};
    struct error error = {""};

    assert_non_null(config);
    if (accepted(gen_options_parse(arguments, count, &options, &config->ini, &error), &error))
        accepted(gen_config_build(config, &error), &error);
    gen_config_release(config);
    free(config);
}

void read_generator_file(const char *text, size_t length)
{
    struct path_text path = scratch_file("input", text, length);

    make_config((const char *[]){"--config", path.text}, 2);
}

void read_generator_flags(const char *text, size_t length)
{
    size_t count;
    char **words = words_of(text, &count);

    make_config((const char *const *)words, count);
}

void seed_generator(void)
{
    seed_files('g', "conf/{gen/*,testbed/traffic}.ini");
    seed_text('o', "a\nb\nnet_null0\n--speed\n200M\n--bytes=10MB\n--dcqcn\n--json");
    seed_text('o', "--pcap\nout\n--qps\n16\n--set\nhost h1 nic path_mtu=1024");
    for (size_t i = 0; i < GEN_SECTIONS; i++) {
        teach(gen_sections[i].name);
        teach_settings(gen_sections[i].settings);
    }
}
