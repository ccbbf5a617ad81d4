#include "tests/unit/lib/test_config.h"

#include <glob.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "lib/random.h"
#include "lib/text.h"

/* What was read, as "[section]key=value|...", or the error. Lasts until the next call. */
static const char *read_sources(const struct ini_source *sources, size_t count)
{
    static struct setting_text out;
    struct ini ini = {0};
    struct error error;
    int result = 0;

    out.text[0] = '\0';
    for (size_t i = 0; i < count && !result; i++)
        result = ini_add(&ini, &sources[i], NULL, &error);
    if (result)
        APPEND(&out, "%s", error.text);
    for (size_t i = 0; i < ini.section_count && !result; i++) {
        APPEND(&out, "[%s]", ini.sections[i]->name);
        for (const struct ini_entry *entry = NULL; (entry = ini_next(ini.sections[i], entry));)
            APPEND(&out, "%s=%s|", entry->key, entry->value);
    }
    ini_free(&ini);
    return out.text;
}

static const char *read_text(const char *text)
{
    return read_sources(&(struct ini_source){.name = "f", .text = text}, 1);
}

static const char *read_path(const char *path)
{
    return read_sources(&(struct ini_source){.name = path}, 1);
}

static const char *read_bytes(const char *bytes, size_t length)
{
    struct test_file file = file_with(bytes, length);
    const char *read = read_path(file.path);

    close(file.descriptor);
    return read;
}

#define READ_BYTES(literal) read_bytes(literal, sizeof(literal) - 1)

static void test_ordinary_variations_read_the_same(void **state)
{
    static const char *const texts[] = {
        "[a b]\nk = v\nl = 2\n",
        "\ufeff[a b]\nk = v\nl = 2\n",
        "\ufeff; x = y\n[a b]\nk = v\nl = 2\n",
        "[a b]\r\nk = v\r\nl = 2",
        "[a b]\rk = v\rl = 2\r",
        "[a b]\r\nk = v\r\nl = 2\r\n\x1a",
        "[a b]\nK = v\n[A B]\nL = 2\n",
        "\n  [ a \t b ]  \n\t k\t=\tv \n\n    l=2\n",
        "[a\u00a0b]\nk\u00a0=\u00a0v\u200b\nl = 2\n",
        "[a b] ; note\nk = v ; note = 1\nl = 2# note\n",
        "[z]\n[a b] ; x=y\nk = v\nl = 2\n",
        "[a b]\n; c:\\\nk = v # d:\\\nl = 2\n",
        "[a b]\nk = \"v\" ; it's\nl = '2'\n",
        "[a\u2004b]\nk\u200a=\u205fv\u200f\nl\u00ad = 2\n",
        "[a b] ; \x81\nk =\xa0v\nl = 2\n",
        "[a b] ; caf\xe9\nk =\xa0v\nl = 2\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *read = read_text(texts[i]);

        assert_string_equal(read + (strncmp(read, "[z]", 3) == 0 ? 3 : 0), "[a b]k=v|l=2|");
    }
    assert_string_equal(READ_BYTES("\xff\xfe[\0a\0]\0\r\0\n\0k\0=\0\xb5\0"), "[a]k=\u00b5|");
    assert_string_equal(READ_BYTES("\xfe\xff\0[\0a\0]\0\n\0k\0=\0\xb5"), "[a]k=\u00b5|");
    assert_string_equal(READ_BYTES("[\0a\0]\0\n\0k\0=\0\xb5\0"), "[a]k=\u00b5|");
    assert_string_equal(READ_BYTES("\0[\0a\0]\0\n\0k\0=\0\xb5"), "[a]k=\u00b5|");
    assert_string_equal(READ_BYTES("[a]\nk=\x80\x80\x80\x80"), "[a]k=\u20ac\u20ac\u20ac\u20ac|");
    assert_string_equal(READ_BYTES(""), "");
}

static void test_values_and_sections_keep_their_text(void **state)
{
    assert_string_equal(read_text("[Port A]\nk = MiXed  case=1\n"), "[Port A]k=MiXed  case=1|");
    assert_string_equal(read_text("[a]\nk = \" a;b#c \"\nl = '\"\"'\nm = \"c:\\\"\nn =\n"),
                        "[a]k= a;b#c |l=\"\"|m=c:\\|n=|");
    assert_string_equal(read_text("[a]\nb:c = 1\nfd00::/8 = 2\n[a:b]\nc = 3\n"),
                        "[a]b:c=1|fd00::/8=2|[a:b]c=3|");
}

static void test_bad_lines_give_their_place_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"[a]\nk = 1\n[b]\n[A]\nK = 2\n", "f:5: [a] k: is set twice, on lines 2 and 5"},
        {"[a]\nk =\nk = 2\nbroken\n", "f:3: [a] k: is set twice"},
        {"\r\nk = 1\r\n[a]\r\n", "f:2: 'k' comes before any [section]"},
        {"[a]\nk = 1\\\n2\n", "f:2: a value cannot go on after \\"},
        {"[a]\nk = 1 \\", "f:2: a value cannot go on after \\"},
        {"[a]\nk = \"abc\" def\n", "f:2: only a comment may follow a closing \", not 'def'"},
        {"[a]\nk = \"abc\n", "f:2: the value has no closing \""},
        {"[a]\nk = \u201cabc\u201d\n", "f:2: \u201cabc\u201d is in curly quotes"},
        {"[a]\nk = \x93"
         "abc\x94\n",
         "f:2: \u201cabc\u201d is in curly quotes"},
        {"[a]\n[]\n", "f:2: the section has no name"},
        {"[a\n", "f:1: '[a' has no closing ]"},
        {"[a] k = 1\n", "f:1: only a comment may follow a section's ]"},
        {"[a]\n= 1\n", "f:2: the key has no name"},
        {"[a]\rk: 1 ; = 2\r", "f:2: 'k: 1 ; = 2' is neither KEY = VALUE nor [SECTION]"},
        {"[a]\nk = \x1b[1m\n", "f:2: the control character 0x1b"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_starts(read_text(cases[i][0]), cases[i][1]);
}

static void test_what_is_no_text_file_is_refused(void **state)
{
    struct test_file huge = file_with("", 0);

    assert_holds(READ_BYTES("[a]\nk = 1\0002\n"), ":2: a NUL byte");
    assert_holds(READ_BYTES("[a]\r\rk\0=\0"), ":3: a NUL byte");
    assert_holds(READ_BYTES("\xff\xfe\0\0[\0\0\0"), ":1: a NUL byte");
    assert_holds(READ_BYTES("\xff\xfe[\0a"), "cannot decode");
    assert_string_equal(read_path("/"), "/: Is a directory");
    assert_string_equal(read_path("/no/such.ini"), "/no/such.ini: No such file or directory");
    assert_int_equal(ftruncate(huge.descriptor, INI_MAX_FILE_BYTES + 1), 0);
    assert_holds(read_path(huge.path), "larger than 256 MiB");
    close(huge.descriptor);
}

/* In a child with its own mounts, where /proc is empty and so is /tmp before and after. */
static void test_text_is_read_without_proc(void **state)
{
    enum {
        NO_NAMESPACE = 77
    };
    pid_t child = fork();
    int status;

    if (!child) {
        if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
            mount("none", "/proc", "tmpfs", 0, NULL) || mount("none", P_tmpdir, "tmpfs", 0, NULL))
            _exit(NO_NAMESPACE);
        _exit(strcmp(read_text("[a]\nK = 'v'\n"), "[a]k=v|") != 0 ||
              glob(P_tmpdir "/*", 0, NULL, &(glob_t){0}) != GLOB_NOMATCH);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WEXITSTATUS(status) == NO_NAMESPACE)
        skip();
    assert_int_equal(status, 0);
}

/* Reads `before`, then `count` letters, then `after`. */
static const char *read_padded(const char *before, size_t count, const char *after)
{
    static char text[2 * INI_MAX_LINE_BYTES];
    char *padding = stpcpy(text, before);

    memset(padding, 'x', count);
    memcpy(padding + count, after, strlen(after) + 1);
    return read_text(text);
}

static void test_lengths_up_to_the_limits_are_read_whole(void **state)
{
    for (size_t length = 600; length < 1100; length++)
        assert_int_equal(strlen(read_padded("[a]\nk = ", length, "\nl = 1")),
                         length + strlen("[a]k=|l=1|"));
    assert_starts(read_padded("[a]\nk = ", INI_MAX_VALUE_BYTES, ""), "[a]k=xxx");
    assert_starts(read_padded("[a]\nk = ", INI_MAX_VALUE_BYTES + 1, ""),
                  "f:2: [a] k: the value is longer than 16384");
    assert_string_equal(read_padded("[a]\n;", INI_MAX_LINE_BYTES - 1, "\nk=1"), "[a]k=1|");
    assert_starts(read_padded("[a]\n;", INI_MAX_LINE_BYTES, ""), "f:2: the line is longer");
    assert_starts(read_padded("[a]\n", INI_MAX_NAME_BYTES, "=1"), "[a]xxx");
    assert_starts(read_padded("[a]\n", INI_MAX_NAME_BYTES + 1, "=1"), "f:2: the key is longer");
    assert_starts(read_padded("[", INI_MAX_NAME_BYTES + 1, "]"), "f:1: the section's name");
}

static void test_each_of_many_keys_has_its_line(void **state)
{
    enum {
        KEYS = 20000
    };
    struct ini ini = {0};
    struct error error;
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    for (int i = 0; i < KEYS; i++)
        fprintf(out, "%s\nk%d = %d\n", i % 100 ? "; note" : "[a]", i, i);
    fclose(out);
    assert_int_equal(ini_add(&ini, &(struct ini_source){"f", .text = text}, NULL, &error), 0);
    for (int i = 0; i < KEYS; i++) {
        char key[16];

        snprintf(key, sizeof(key), "K%d", i);
        const struct ini_entry *entry = ini_find(ini_section(&ini, "A"), key);
        assert_string_equal(entry->value, key + 1);
        assert_int_equal(entry->place.line, 2 * i + 2);
    }
    ini_free(&ini);
    free(text);
}

static void test_later_layers_override_and_remove(void **state)
{
    const struct ini_source sources[] = {
        {"one", .text = "[a]\nj = 1\nk = 1\nl = 1\nm = 1\n"},
        {"two", .text = "[b]\nk = 2\n[A]\nk = 2\nl =\n"},
        {.words = (const char *[]){"a", "m=", "n=3", "o="}, .word_count = 4},
    };

    assert_string_equal(read_sources(sources, 3), "[a]j=1|k=2|n=3|[b]k=2|");
}

static void test_words_split_anywhere(void **state)
{
    static const char *const cases[][2] = {
        {"a  b k=1 l=2", "[a b]k=1|l=2|"},
        {"a k = 1 l= 2 m =3", "[a]k=1|l=2|m=3|"},
        {"a k=1, 2 3 l= m=;#", "[a]k=1, 2 3|m=;#|"},
        {"a k=-x --y=1 net_pcap0,iface=e l=2", "[a]k=-x --y=1 net_pcap0,iface=e|l=2|"},
        {"a k='x y=1' l=\"2\"", "[a]k=x y=1|l=2|"},
        {"a ::/0=fd00::1 fd00::2 10.0.0.0/8=drop", "[a]::/0=fd00::1 fd00::2|10.0.0.0/8=drop|"},
        {"a k=1 K=2", "[a] K: is set twice"},
        {"a k", "'a k' is not SECTION KEY=VALUE..."},
        {"k=1", "'k=1' is not SECTION KEY=VALUE..."},
        {"", "'' is not SECTION KEY=VALUE..."},
        {"a k='1' x", "'x' is not KEY=VALUE"},
        {"a k='1", "the value has no closing '"},
        {"a k=1\n[b]", "the control character 0x0a"},
        {"a k=x;'\"", "[a] k: a value that needs quotes cannot hold both"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *copy = strdup(cases[i][0]);
        const char *words[16];
        struct ini_source split = {.words = words};

        for (char *rest = copy; rest;)
            words[split.word_count++] = strsep(&rest, " ");
        assert_starts(read_sources(&split, 1), cases[i][1]);
        assert_starts(read_sources(&(struct ini_source){.words = cases[i], .word_count = 1}, 1),
                      cases[i][1]);
        free(copy);
    }
}

static void random_text(struct random *random, const char *alphabet, char *text, size_t size)
{
    size_t length = random_below(random, size);

    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[random_below(random, strlen(alphabet))];
    text[length] = '\0';
}

static void test_any_quoted_value_reads_back(void **state)
{
    struct random random = {1};

    for (int i = 0; i < 5000; i++) {
        char value[7];
        char text[64];
        char expected[64];

        random_text(&random, "aB \t;#=\"'\\[]%", value, sizeof(value));
        const char *quote = ini_quote_for(value);
        if (!quote)
            continue;
        snprintf(text, sizeof(text), "[a]\nk = %s%s%s\nl = 1\n", quote, value, quote);
        snprintf(expected, sizeof(expected), "[a]k=%s|l=1|", value);
        assert_string_equal(read_text(text), expected);
    }
}

/* Whatever passes the strict check, iniparser takes too: every error has a line. */
static void test_noise_is_read_or_refused_with_a_line(void **state)
{
    struct random random = {2};

    for (int i = 0; i < 5000; i++) {
        char text[24] = "[a]\n";

        random_text(&random, "ab ===;#\"'\\[]:/\n\r\xc2\xa0", text + 4, sizeof(text) - 4);
        const char *read = read_text(text);
        assert_starts(read, *read == '[' ? "[a]" : "f:");
        read_sources(&(struct ini_source){.words = (const char *[]){text + 4}, .word_count = 1}, 1);
    }
}

static void test_settings_load_into_any_struct(void **state)
{
    const struct setting *settings = test_catalog()->policies[2]->settings;
    const struct ini_source source = {"f", .text = "[a]\nslots = 010\n[b]\ngpa = 1s\n"};
    struct flowlet_settings values = {0};
    struct ini ini = {0};
    struct error error;

    assert_int_equal(ini_add(&ini, &source, NULL, &error), 0);
    assert_int_equal(settings_load(settings, &ini, ini_section(&ini, "a"), &values, &error), 0);
    assert_int_equal(values.slots, 10);
    assert_int_equal(values.gap, 50 * TICKS_PER_US);
    assert_int_equal(settings_load(settings, &ini, ini_section(&ini, "b"), &values, &error),
                     -EINVAL);
    assert_string_equal(error.text, "f:4: unknown key 'gpa' in [b]; did you mean 'gap'?");
    ini_free(&ini);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ordinary_variations_read_the_same),
        cmocka_unit_test(test_values_and_sections_keep_their_text),
        cmocka_unit_test(test_bad_lines_give_their_place_and_cause),
        cmocka_unit_test(test_what_is_no_text_file_is_refused),
        cmocka_unit_test(test_text_is_read_without_proc),
        cmocka_unit_test(test_lengths_up_to_the_limits_are_read_whole),
        cmocka_unit_test(test_each_of_many_keys_has_its_line),
        cmocka_unit_test(test_later_layers_override_and_remove),
        cmocka_unit_test(test_words_split_anywhere),
        cmocka_unit_test(test_any_quoted_value_reads_back),
        cmocka_unit_test(test_noise_is_read_or_refused_with_a_line),
        cmocka_unit_test(test_settings_load_into_any_struct),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
