/* Comparing configurations, and saving one so that it loads back to the same. */
#include "dataplane/policy.h"
#include "lib/random.h"
#include "lib/text.h"
#include "tests/rig/seeds.h"
#include "tests/unit/lib/test_config.h"

#define PORTS                                                                                      \
    "[port a]\naddress = 10.0.0.1/24\n[port B]\naddress = 10.0.1.1/24, fd00::1/64\n[port c/1]\n"
#define SEEDS 60
#define CHANGES 60

static struct random dice;

static struct config *loaded(const char *text)
{
    struct config *config = NULL;
    struct error error;

    if (config_parse("f", text, policy_catalog(), &config, &error))
        fail_msg("%s in\n%s", error.text, text);
    return config;
}

static char *saved(const struct config *config)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    config_write(config, out);
    fclose(out);
    return text;
}

static void list_difference(void *list, const struct config_difference *difference)
{
    APPEND((struct setting_text *)list, "[%s] %s %s>%s\n", difference->section, difference->key,
           difference->before ? difference->before : "",
           difference->after ? difference->after : "");
}

static struct setting_text differences(const struct config *before, const struct config *after)
{
    struct setting_text list = {""};

    config_compare(before, after, list_difference, &list);
    return list;
}

static void assert_differences(const char *before_text, const char *after_text,
                               const char *expected)
{
    struct config *before = loaded(before_text), *after = loaded(after_text);

    assert_string_equal(differences(before, after).text, expected);
    assert_int_equal(config_reads_alike(before, after), !strcmp(before_text, after_text));
    config_free(before);
    config_free(after);
}

static void only_what_differs_in_force_is_a_change(void **state)
{
    assert_differences(PORTS, PORTS, "");
    assert_differences(PORTS "[routes]\n::/0 = fd00::2, fd00::3\n[pins]\n10.0.0.2-10.0.1.2 = b",
                       PORTS "[routes]\n::/0 = FD00:0::2 fd00::3\n[pins]\n10.0.0.2-10.0.1.2 = B\n"
                             "[priority 3]\necn_min = 0.1MB\n[port a priority 4]\nalpha = 0.125",
                       "");
    assert_differences(PORTS "[port a priority 3]\nheadroom = 1KB\n[watchdog]\nrestoration = 400ms",
                       PORTS "[priority 3]\nheadroom = 2KB\n[policy flowlet]\ngap = 1ms",
                       "[watchdog] restoration 400ms>auto\n[policy flowlet] gap 100us>1ms\n"
                       "[priority 3] headroom auto>2KB\n[port a priority 3] headroom 1KB>2KB\n");
    assert_differences(PORTS "[vlan 5]\naddress = 10.5.0.1/24\nmac = 02:00:00:00:00:05\n"
                             "[routes]\n10.8.0.0/16 = 10.0.0.2\n10.9.0.0/16 = drop",
                       PORTS "[routes]\n10.7.0.0/16 = drop\n10.8.0.0/16 = 10.0.0.2, 10.0.0.3",
                       "[vlan 5] address 10.5.0.1/24>\n[vlan 5] mac 02:00:00:00:00:05>\n"
                       "[routes] 10.8.0.0/16 10.0.0.2>10.0.0.2, 10.0.0.3\n"
                       "[routes] 10.9.0.0/16 drop>\n[routes] 10.7.0.0/16 >drop\n");
}

static void the_same_lists_in_another_order_do_not_read_alike(void **state)
{
    struct config *one = loaded(PORTS "[priority 1]\ndscp = 5");
    struct config *other = loaded(PORTS "[priority 2]\ndscp = 5");

    change(&one, "priority 2 dscp=5");
    change(&other, "priority 1 dscp=5");
    assert_false(config_reads_alike(one, other));
    config_free(one);
    config_free(other);
}

static void each_cause_of_a_restart_is_named_and_none_that_follows(void **state)
{
    struct config *running = loaded(PORTS "[port d]\n");
    struct config *next =
        loaded("[switch]\ncores = 0,1\n[port b]\n[port a]\nring = 64\nspeed = 1G\n"
               "[port new]\n[port d]\n");
    struct error error;

    assert_int_equal(config_check_restarts(running, next, NULL, &error), -EINVAL);
    assert_starts(error.text, "[switch] cores, [port a] ring: ");
    config_free(running);
    config_free(next);
}

#define PICK(...)                                                                                  \
    pick((const char *const[]){__VA_ARGS__}, ARRAY_SIZE(((const char *[]){__VA_ARGS__})))

static const char *pick(const char *const *choices, size_t count)
{
    return choices[random_below(&dice, count)];
}

static const char *any_value(const struct setting *setting)
{
    size_t choices = 0;

    if (random_below(&dice, 5) == 0)
        return PICK("", "", "auto", "none", "unlimited");
    while (setting->choices && setting->choices[choices])
        choices++;
    switch (setting->type) {
    case SETTING_BOOL:
        return PICK("yes", "OFF");
    case SETTING_CHOICE:
        return choices ? pick(setting->choices, choices) : "";
    case SETTING_COUNT:
        return PICK("1", "0x3", "007", "200");
    case SETTING_BYTES:
        return PICK("1", "70 KB", "0.3MiB", "1.5MB");
    case SETTING_SPEED:
        return PICK("2.5G", "100 Gbit/s");
    case SETTING_TIME:
        return PICK("12.5µs", "10ms", "150ms", "1s");
    case SETTING_CUSTOM:
        return PICK("1", "2, 5-7", "0-7", "26,46", "02:00:00:00:00:AA", "10.7.0.1/24 fd07::1/64",
                    "ecmp", "static", "flowlet");
    default:
        return PICK("1/3", "0.1", "12.5%");
    }
}

struct key_draw {
    struct error words;
    uint64_t seen;
    const char *part; /* of the section's name */
};

static void draw_key(void *context, const char *section, const struct setting *setting)
{
    struct key_draw *draw = context;

    if (strncmp(section, draw->part, strlen(draw->part)) != 0 || random_below(&dice, ++draw->seen))
        return;
    draw->words.text[0] = '\0';
    APPEND(&draw->words, "%s %s=%s", section, setting->key, any_value(setting));
}

/* The words of a `set`, which may well be refused. */
static struct error any_change(const struct config *config)
{
    struct key_draw draw = {.part = PICK("", "p", "priority", "priority 3", "port a priority 3",
                                         "policy", "paths", "buffer", "watchdog", "vlan", "none")};

    if (random_below(&dice, 3))
        config_visit_live_keys(config, draw_key, &draw);
    if (!draw.seen)
        APPEND(&draw.words, "%s",
               PICK("routes 10.9.0.0/16=10.0.0.2,10.0.1.2", "routes 10.9.0.0/16=",
                    "routes ::/0=drop", "neighbors FD00::2=02:00:00:00:00:02", "neighbors fd00::2=",
                    "pins 10.0.0.2-10.9.0.1/0x10=b", "pins 10.0.0.2-10.9.0.1=10.0.1.2",
                    "pins 10.0.0.2-10.9.0.1/16=", "vlan 7 address=10.7.0.1/24",
                    "vlan 7 address=", "vlan 7 mac=02:00:00:00:00:07", "port a drain=yes",
                    "port c/1 blocked=yes", "port c/1 trunk=1,7",
                    "port c/1 trunk=", "port B address=", "priority 3 lossless=no",
                    "port a priority 3 lossless=yes wred=yes", "priority 3 wred=yes",
                    "priority 1 dscp=26,1", "priority 5 dscp=24-31 pcp=3", "priority 2 pcp=3,4"));
    return draw.words;
}

static bool try_change(struct config **config, const char *words)
{
    struct config *base = *config;
    struct error error;

    if (config_change(base, &words, 1, true, config, &error))
        return false;
    config_free(base);
    return true;
}

static void assert_same(const struct config *a, const struct config *b, unsigned seed)
{
    char *one = dumped(a, true), *other = dumped(b, true);
    struct error error;

    if (strcmp(one, other) != 0 || config_check_restarts(a, b, NULL, &error) ||
        *differences(a, b).text)
        fail_msg("seed %u:\n%s\n%s\n%s", seed, differences(a, b).text, saved(a), saved(b));
    free(one);
    free(other);
}

/* Equal values are not enough: the two must also follow later changes alike. */
static void whatever_was_set_loads_back_and_goes_on_inheriting(void **state)
{
    unsigned taken = 0, count = (unsigned)seed_count(SEEDS);

    for (unsigned seed = 1; seed <= count; seed++) {
        struct config *running = loaded(PORTS "trunk =\n[priority 6]\ndscp = 46");

        dice.state = mix64(seed);
        for (unsigned i = 0; i < CHANGES; i++)
            taken += try_change(&running, any_change(running).text);

        char *text = saved(running);
        struct config *restarted = loaded(text);
        char *again = saved(restarted);
        assert_string_equal(text, again);
        assert_same(running, restarted, seed);
        for (unsigned i = 0; i < CHANGES / 2; i++) {
            struct error words = any_change(running);

            /* One file cannot say which priority had a code point before its present one. */
            if (!strstr(words.text, "cp="))
                assert_int_equal(try_change(&running, words.text),
                                 try_change(&restarted, words.text));
        }
        assert_same(running, restarted, seed);
        free(text);
        free(again);
        config_free(running);
        config_free(restarted);
    }
    assert_true(taken > count * CHANGES / 2);
}

static void awkward_text_loads_back(void **state)
{
    static const char *const texts[] = {
        "a;b",    "a #b",      " edge ", "\"quoted\"", "it's",    "'single'",
        "a\"b'c", "C:\\dir\\", "\\n",    "tab\there",  "[x] = y", "\u201ccurly\u201d",
        "é€😀",   "\xc2\x9b",  "\"\"",   "%s%n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        struct error file = {PORTS};

        APPEND(&file, "[switch]\neal = %s%s%s", ini_quote_for(texts[i]), texts[i],
               ini_quote_for(texts[i]));

        struct config *first = loaded(file.text);
        char *text = saved(first);
        struct config *second = loaded(text);
        assert_string_equal(second->eal, texts[i]);
        free(text);
        config_free(first);
        config_free(second);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_differs_in_force_is_a_change),
        cmocka_unit_test(the_same_lists_in_another_order_do_not_read_alike),
        cmocka_unit_test(each_cause_of_a_restart_is_named_and_none_that_follows),
        cmocka_unit_test(whatever_was_set_loads_back_and_goes_on_inheriting),
        cmocka_unit_test(awkward_text_loads_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
