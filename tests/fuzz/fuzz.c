#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <ftw.h>

#include "lib/text.h"
#include "tests/fuzz/seeds.h"

#define MOST_PIECES 64
#define MOST_WORDS 64

FILE *discard;

static struct path_text scratch;

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);
__typeof__(text_load) __real_text_load, __wrap_text_load;

static struct bytes copy_of(const uint8_t *at, size_t length, size_t zeros)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): no byte of an empty one is read */
    uint8_t *copy = calloc(length + zeros, 1);

    assert_non_null(copy);
    return (struct bytes){memcpy(copy, at, length), length};
}

void for_each_piece(struct bytes input, void (*take)(uint8_t how, struct bytes piece))
{
    const uint8_t *at = input.at, *end = at + input.length;

    for (unsigned n = 0; n < MOST_PIECES && at < end; n++) {
        const uint8_t *cut = memmem(at + 1, (size_t)(end - at - 1), PIECE_END, strlen(PIECE_END));
        struct bytes piece = copy_of(at + 1, (size_t)((cut ? cut : end) - at - 1), 0);

        take(*at, piece);
        free(piece.at);
        at = cut ? cut + strlen(PIECE_END) : end;
    }
}

char **words_of(const char *text, size_t *count)
{
    static char *words[MOST_WORDS + 1];

    for (char **word = words; *word; word++) {
        free(*word);
        *word = NULL;
    }
    for (*count = 0; *text && *count < MOST_WORDS;) {
        size_t length = strcspn(text, "\n");

        words[(*count)++] = strndup(text, length);
        text += length + (text[length] != '\0');
    }
    return words;
}

struct path_text scratch_path(const char *name)
{
    struct path_text path = scratch;

    APPEND(&path, "/%s", name);
    return path;
}

struct path_text scratch_file(const char *name, const void *bytes, size_t length)
{
    struct path_text path = scratch_path(name);

    remove(path.text); /* a file that is cut short instead may be flushed to its disk */

    FILE *file = fopen(path.text, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
    return path;
}

/* An input can name files, and must not reach the machine's. */
int __wrap_text_load(const char *path, size_t max_bytes, struct text *text, struct error *error)
{
    size_t length = strlen(scratch.text);

    if (!strncmp(path, scratch.text, length) && path[length] == '/' && !strstr(path + length, ".."))
        return __real_text_load(path, max_bytes, text, error);
    *text = (struct text){0};
    return error_set(error, EACCES, "%.700s: %s", path, strerror(EACCES));
}

bool accepted(int result, struct error *error)
{
    if (result) {
        assert_true(result < 0);
        assert_in_range(strlen(error->text), 1, sizeof(error->text) - 1);
    }
    error->text[0] = '\0';
    return !result;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* libFuzzer leaves arguments that start with two dashes to its target. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *temporary = getenv("TMPDIR");

    setenv("CMOCKA_TEST_ABORT", "1", 1);
    discard = fopen("/dev/null", "we");
    APPEND(&scratch, "%s/rocesw-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(scratch.text));
    atexit(remove_scratch);
    if (*count == 3 && !strcmp((*arguments)[1], "--seeds")) {
        seeds_write((*arguments)[2]);
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    for (const struct reader *reader = readers; length && reader->letter; reader++) {
        if (reader->letter != (char)data[0])
            continue;

        struct bytes input = copy_of(data + 1, length - 1, reader->text != NULL);
        if (reader->text)
            reader->text((const char *)input.at, input.length);
        else
            reader->bytes(input);
        free(input.at);
    }
    return 0;
}
