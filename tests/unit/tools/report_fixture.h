/* A temporary folder for each test, which is also its working directory. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/text.h"
#include "tests/unit/unit.h"

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

static inline int enter_folder(void **state)
{
    *state = strdup("/tmp/rocesw-report-XXXXXX");
    return !*state || !mkdtemp(*state) || chdir(*state);
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *walk)
{
    return remove(path);
}

static inline int leave_folder(void **state)
{
    int result = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return result;
}

/* Lasts until the next call. */
static inline const char *file_text(const char *path)
{
    static struct text text;
    struct error error;

    free(text.bytes);
    if (text_load(path, 1 << 26, &text, &error))
        fail_msg("%s", error.text);
    return text.bytes;
}

static inline void put_file(const char *path, const char *text)
{
    FILE *out = fopen(path, "w");

    assert_non_null(out);
    fputs(text, out);
    assert_int_equal(fclose(out), 0);
}

static inline void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in: %.2000s", part, text);
}
