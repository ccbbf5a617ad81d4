#include "tests/fuzz/seeds.h"

#include <glob.h>

#include "lib/text.h"

#define SEED_FILE_BYTES 2048

static const char *destination;
static FILE *latest, *dictionary;

static FILE *create(const char *name)
{
    struct path_text path = {""};

    APPEND(&path, "%s/%s", destination, name);

    FILE *file = fopen(path.text, "we");
    assert_non_null(file);
    return file;
}

void seed(char letter, const void *bytes, size_t length)
{
    static unsigned count;
    char name[32];

    if (latest)
        assert_int_equal(fclose(latest), 0);
    snprintf(name, sizeof(name), "corpus/seed-%03u", count++);
    latest = create(name);
    fputc(letter, latest);
    fwrite(bytes, 1, length, latest);
}

void seed_text(char letter, const char *text)
{
    seed(letter, text, strlen(text));
}

void seed_files(char letter, const char *pattern)
{
    glob_t found;

    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        FILE *file = fopen(*path, "re");
        char line[SEED_FILE_BYTES];

        assert_non_null(file);
        seed_text(letter, "");
        while (ftell(latest) < SEED_FILE_BYTES && fgets(line, sizeof(line), file))
            if (line[0] != ';')
                fputs(line, latest);
        fclose(file);
    }
    globfree(&found);
}

void seed_piece(uint8_t how, const void *bytes, size_t length)
{
    fputc(how, latest);
    fwrite(bytes, 1, length, latest);
    fputs(PIECE_END, latest);
}

void teach(const char *words)
{
    while (words && *(words += strspn(words, " "))) {
        fputc('"', dictionary);
        for (; *words && *words != ' '; words++)
            fprintf(dictionary, "\\x%02x", (uint8_t)*words);
        fputs("\"\n", dictionary);
    }
}

void teach_settings(const struct setting *settings)
{
    for (const struct setting *setting = settings; setting && setting->key; setting++) {
        const char *values[] = {"", setting->fallback, setting->min, setting->max};

        for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
            struct path_text line = {""};

            APPEND(&line, "\n%s=%s", setting->key, values[i] ? values[i] : "");
            if (values[i])
                teach(line.text);
        }
        for (const char *const *choice = setting->choices; choice && *choice; choice++)
            teach(*choice);
    }
}

void seeds_write(const char *folder)
{
    destination = folder;
    dictionary = create("dictionary");
    teach(PIECE_END " auto none unlimited KiB GB ms us ns Gbps 1e308 1e-320 4294967296"
                    " 9223372036854775807 18446744073709551615");
    target_seeds();
    assert_int_equal(fclose(latest), 0);
    assert_int_equal(fclose(dictionary), 0);
}
