#include "tests/rig/seeds.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/text.h"
#include "tests/unit/unit.h"

uint64_t current_seed;

static char advice[512];

static uint64_t number_from(const char *variable, uint64_t usual)
{
    const char *given = getenv(variable);
    char *end = NULL;
    uint64_t number = given ? strtoull(given, &end, 10) : usual;

    if (given && (*end || !number || number > UINT32_MAX))
        fail_msg("%s must be a number from 1 to %u, not '%s'", variable, UINT32_MAX, given);
    return number;
}

uint64_t seed_count(uint64_t usual)
{
    return number_from("ROCESW_SEEDS", usual);
}

static void tell_and_die(int number)
{
    if (write(STDERR_FILENO, advice, strlen(advice)) < 0)
        _exit(1);
    signal(number, SIG_DFL);
    raise(number);
}

bool next_seed(uint64_t usual)
{
    uint64_t first = number_from("ROCESW_FIRST_SEED", 1);

    if (!current_seed) {
        signal(SIGABRT, tell_and_die);
        signal(SIGTERM, tell_and_die);
    }
    current_seed = current_seed ? current_seed + 1 : first;
    advice[0] = '\0';
    if (current_seed == first + seed_count(usual))
        current_seed = 0;
    else
        snprintf(advice, sizeof(advice),
                 "seed %" PRIu64 " failed; to repeat it: ROCESW_FIRST_SEED=%" PRIu64
                 " ROCESW_SEEDS=1 %s\n",
                 current_seed, current_seed, program_invocation_name);
    return current_seed;
}

bool tell_failed_seed(void)
{
    bool failed = current_seed;

    print_error("%s", advice);
    advice[0] = '\0';
    current_seed = 0;
    return failed;
}

void append_choices(char *text, size_t size, struct random *random, const char *pattern)
{
    for (const char *open; (open = strchr(pattern, '{')); pattern = strchr(open, '}') + 1) {
        const char *choice = open + 1;
        uint64_t count = 1;

        for (const char *at = choice; *at != '}'; at++)
            count += *at == '|';
        for (uint64_t skipped = random_below(random, count); skipped; skipped--)
            choice = strchr(choice, '|') + 1;
        text_append(text, size, "%.*s%.*s", (int)(open - pattern), pattern,
                    (int)strcspn(choice, "|}"), choice);
    }
    text_append(text, size, "%s", pattern);
    assert_true(strlen(text) + 1 < size);
}
