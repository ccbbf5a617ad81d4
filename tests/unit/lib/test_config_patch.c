/* The typed setter, against the same changes in files and in words. */
#include "tests/unit/lib/test_config.h"

#include <inttypes.h>
#include <math.h>

#include "lib/config/patch.h"
#include "lib/config/schema.h"
#include "lib/random.h"
#include "lib/text.h"

static const char leaf[] = "[port a]\naddress = 10.0.1.1/24\n[port b]\n"
                           "[priority 3]\necn_min = 1MB\necn_max = 2MB\n";

/* What `save` would write, from malloc. */
static char *saved(const struct config *config)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    config_write(config, out);
    fclose(out);
    return text;
}

static void assert_same_text(char *a, char *b)
{
    assert_string_equal(a, b);
    free(a);
    free(b);
}

/* Releases the patch. */
static void assert_build_fails(struct config_patch *patch, const char *message)
{
    struct config *config = NULL;
    struct error error;

    assert_int_equal(config_patch_build(patch, test_catalog(), &config, &error), -EINVAL);
    assert_starts(error.text, message);
    config_patch_release(patch);
}

static void test_every_type_is_saved_as_a_user_would_write_it(void **state)
{
    struct config_patch patch = {.catalog = test_catalog()};
    struct interface_config l3 = {{{2, 0, 0, 0, 0, 1}}, .address_count = 1};
    struct config *config = NULL;
    struct ip_address peer;
    struct error error;

    assert_int_equal(prefix_parse("10.0.1.1/24", l3.addresses, &error), 0);
    assert_int_equal(ip_parse("10.0.1.2", &peer, &error), 0);
    config_patch_layer(&patch, "empty");
    config_patch_layer(&patch, NULL);
    config_patch_section(&patch, "switch");
    config_patch_set(&patch, "name", VALUE_NAME("leaf1"));
    config_patch_set(&patch, "eal", VALUE_TEXT("--a; b=1"));
    config_patch_set(&patch, "idle", VALUE_CHOICE(IDLE_SLEEP));
    config_patch_section(&patch, "port a");
    config_patch_set(&patch, "address", VALUE_ADDRESSES(l3));
    config_patch_set(&patch, "mac", VALUE_MAC(l3.mac));
    config_patch_set(&patch, "speed", VALUE_SPEED(SETTING_NONE));
    config_patch_set(&patch, "mtu", VALUE_COUNT(9000));
    config_patch_set(&patch, "drain", VALUE_BOOL(true));
    config_patch_section(&patch, section_text(SECTION_PORT_PRIORITY, "a", 3).text);
    config_patch_set(&patch, "headroom", VALUE_BYTES(SETTING_AUTO));
    config_patch_set(&patch, "alpha", VALUE_RATIO(0.25));
    config_patch_set(&patch, "ecn_probability", VALUE_PROBABILITY(0.07));
    config_patch_neighbor(&patch, &peer, &(struct mac_address){{2, 0, 0, 0, 0, 2}});
    config_patch_section(&patch, "policy flowlet");
    config_patch_set(&patch, "gap", VALUE_TIME(1500 * TICKS_PER_US));
    assert_int_equal(config_patch_build(&patch, test_catalog(), &config, &error), 0);
    config_patch_release(&patch);

    assert_string_equal(config->eal, "--a; b=1");
    assert_same_text(saved(config),
                     strdup("; The settings of leaf1. Keys that are not here have their defaults.\n"
                            "\n[switch]\nname = leaf1\neal = \"--a; b=1\"\nidle = sleep\n"
                            "\n[port a]\naddress = 10.0.1.1/24\nmac = 02:00:00:00:00:01\n"
                            "speed = unlimited\nmtu = 9000\ndrain = yes\n"
                            "\n[port a priority 3]\nheadroom = auto\nalpha = 1/4\n"
                            "ecn_probability = 7%\n"
                            "\n[neighbors]\n10.0.1.2 = 02:00:00:00:00:02\n"
                            "\n[policy flowlet]\ngap = 1.5ms\n"));
    config_free(config);
}

static void test_bad_values_are_refused_with_their_origin(void **state)
{
    const struct {
        const char *section, *key;
        struct setting_value value;
        const char *message;
    } cases[] = {
        {"port a", "mtu", VALUE_COUNT(1), "here:2: [port a] mtu: '1' is out of range"},
        {"port a", "mut", VALUE_COUNT(1), "here:2: unknown key 'mut' in [port a]; did you mean"},
        {"prot a", "mtu", VALUE_COUNT(1), "here:1: unknown section [prot a]"},
        {"port a", "trust", VALUE_CHOICE(2), "here:2: [port a] trust: '2' is not a choice"},
        {"port a", "device", VALUE_TEXT("x\n[b]"), "here:2: the control character 0x0a"},
        {"priority 3", "alpha", VALUE_RATIO(-1), "here:2: [priority 3] alpha: '-1' is negative"},
        {"priority 3", "alpha", VALUE_RATIO(NAN), "here:2: [priority 3] alpha: 'nan' is not a"},
        {"priority 3", "ecn_min", VALUE_BYTES(500000),
         "here:2: [priority 3] ecn_min: ecn_min (500KB) is above ecn_max (400KB)"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct config_patch patch = {0};

        config_patch_layer(&patch, "here");
        config_patch_section(&patch, cases[i].section);
        config_patch_set(&patch, cases[i].key, cases[i].value);
        assert_build_fails(&patch, cases[i].message);
    }
}

static void test_a_copied_key_keeps_its_line_and_its_ambiguity(void **state)
{
    const struct ini_source file = {"user.ini", .text = "[ports]\n\n\ntrunk = 1;2\n"};
    struct config_patch patch = {0};
    struct ini ini = {0};
    struct error error;

    assert_int_equal(ini_add(&ini, &file, NULL, &error), 0);
    config_patch_layer(&patch, file.name);
    config_patch_section(&patch, "port a");
    config_patch_copy(&patch, ini_find(ini.sections[0], "trunk"));
    ini_free(&ini);
    assert_build_fails(&patch, "user.ini:4: [port a] trunk: the ; or # after '1' is ambiguous");
}

union number {
    bool flag;
    unsigned choice;
    uint64_t whole;
    double real;
};

/* Draws a value, in or out of range, and writes it without the library's formatters. */
static union number draw(struct random *random, const struct setting *setting,
                         struct setting_text *words)
{
    static const char *const units[] = {[SETTING_COUNT] = "",
                                        [SETTING_BYTES] = "B",
                                        [SETTING_SPEED] = "bps",
                                        [SETTING_TIME] = "ns"};
    uint64_t whole = 1 + random_below(random, UINT64_C(1) << random_below(random, 40));
    union number value = {0};

    if (setting->type == SETTING_BOOL) {
        value.flag = whole % 2;
        APPEND(words, "%s", value.flag ? "on" : "off");
    } else if (setting->type == SETTING_CHOICE) {
        while (setting->choices[value.choice + 1] && random_below(random, 2))
            value.choice++;
        APPEND(words, "%s", setting->choices[value.choice]);
    } else if (setting->type == SETTING_RATIO || setting->type == SETTING_PROBABILITY) {
        value.real = ldexp(random_unit(random), 2 - (int)random_below(random, 12));
        APPEND(words, "%.17g", value.real);
    } else if ((setting->flags & SETTING_TAKES_AUTO) && whole % 4 == 0) {
        value.whole = SETTING_AUTO;
        APPEND(words, "auto");
    } else {
        value.whole = setting->type == SETTING_TIME ? whole * TICKS_PER_NS : whole;
        APPEND(words, "%" PRIu64 "%s", whole, units[setting->type]);
    }
    return value;
}

/* Draws a change of up to three keys of one section, as a patch and as the words of a `set`. */
static void draw_change(struct random *random, struct config_patch *patch,
                        struct setting_text *words)
{
    static const enum section_kind kinds[] = {SECTION_SWITCH,   SECTION_QPS,
                                              SECTION_WATCHDOG, SECTION_PORT,
                                              SECTION_PRIORITY, SECTION_PORT_PRIORITY};
    enum section_kind kind = kinds[random_below(random, ARRAY_SIZE(kinds))];
    const struct setting *settings = section_schemas[kind].settings;
    struct ini_name section =
        section_text(kind, random_below(random, 2) ? "a" : "b", (unsigned)random_below(random, 8));
    size_t count = 0;

    while (settings[count].key)
        count++;
    config_patch_layer(patch, NULL);
    config_patch_section(patch, section.text);
    APPEND(words, "%s", section.text);
    for (uint64_t keys = 1 + random_below(random, 3); keys; keys--) {
        const struct setting *setting = &settings[random_below(random, count)];

        APPEND(words, " %s=", setting->key);
        if (setting->type == SETTING_TEXT || setting->codec || !random_below(random, 8)) {
            config_patch_restore(patch, setting->key, NULL);
            continue;
        }
        union number value = draw(random, setting, words);
        config_patch_set(patch, setting->key, (struct setting_value){setting->type, NULL, &value});
    }
}

/* A refusal quotes the value, which the two ways spell differently. Cuts it and what follows. */
static const char *before_quote(struct error *error)
{
    error->text[strcspn(error->text, "'")] = '\0';
    return error->text;
}

static void test_a_typed_change_equals_the_same_change_in_words(void **state)
{
    struct config *typed = parsed(leaf), *worded = parsed(leaf);
    struct random random = {12};
    unsigned accepted = 0, refused = 0;

    while (accepted + refused < 1500) {
        struct config *next_typed = NULL, *next_worded = NULL;
        struct error typed_error, worded_error;
        struct config_patch patch = {0};
        struct setting_text words = {""};

        draw_change(&random, &patch, &words);

        int result = config_patch_apply(&patch, typed, &next_typed, &typed_error);
        config_patch_release(&patch);
        if (result != config_change(worded, &(const char *){words.text}, 1, true, &next_worded,
                                    &worded_error))
            fail_msg("only one way refuses %s", words.text);
        if (result) {
            assert_string_equal(before_quote(&typed_error), before_quote(&worded_error));
            refused++;
            continue;
        }
        config_free(typed);
        config_free(worded);
        typed = next_typed;
        worded = next_worded;
        assert_same_text(dumped(typed, true), dumped(worded, true));
        assert_same_text(dumped(typed, false), dumped(worded, false));
        accepted++;
    }
    assert_true(accepted > 300 && refused > 300);

    char *text = saved(typed);
    struct config *loaded = parsed(text);
    assert_same_text(dumped(loaded, true), dumped(worded, true));
    free(text);
    config_free(loaded);
    config_free(typed);
    config_free(worded);
}

static void test_typed_routes_survive_a_copy_of_their_layer(void **state)
{
    const struct ip_address hops[] = {{4, {10, 0, 1, 2}}, {4, {10, 0, 1, 3}}};
    struct config *base = parsed(leaf), *typed, *worded;
    const char *words = "routes 10.8.0.0/16=10.0.1.2,10.0.1.3 10.9.0.0/16=drop";
    struct config_patch patch = {0}, copy = {0};
    struct error cause;

    config_patch_layer(&patch, NULL);
    config_patch_section(&patch, "routes");
    config_patch_route(&patch, &(struct route_config){{{4, {10, 8}}, 16}, 2, hops, NULL});
    config_patch_route(&patch, &(struct route_config){.prefix = {{4, {10, 9}}, 16}});
    config_patch_source(&copy, &patch.layers[0]);
    config_patch_release(&patch);
    assert_int_equal(config_patch_apply(&copy, base, &typed, &cause), 0);
    assert_int_equal(config_change(base, &words, 1, true, &worded, &cause), 0);
    assert_int_equal(typed->route_count, 2);
    assert_same_text(dumped(typed, true), dumped(worded, true));
    config_patch_release(&copy);
    config_free(base);
    config_free(typed);
    config_free(worded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_type_is_saved_as_a_user_would_write_it),
        cmocka_unit_test(test_bad_values_are_refused_with_their_origin),
        cmocka_unit_test(test_a_copied_key_keeps_its_line_and_its_ambiguity),
        cmocka_unit_test(test_a_typed_change_equals_the_same_change_in_words),
        cmocka_unit_test(test_typed_routes_survive_a_copy_of_their_layer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
