#include "lib/tune/journal.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util.h"

struct tune_trial *journal_add(struct journal *journal, const struct tune_trial *trial)
{
    if (journal->count == JOURNAL_MAX_TRIALS) {
        journal->count /= 2;
        memmove(journal->trials, journal->trials + journal->count, journal->count * sizeof(*trial));
    }
    if (journal->count == journal->capacity) {
        size_t capacity = min_u64(2 * journal->capacity + 64, JOURNAL_MAX_TRIALS);
        struct tune_trial *trials = reallocarray(journal->trials, capacity, sizeof(*trials));

        if (!trials)
            return NULL;
        journal->trials = trials;
        journal->capacity = capacity;
    }

    struct tune_trial *added = &journal->trials[journal->count++];
    *added = *trial;
    added->number = ++journal->total;
    return added;
}

struct tune_trial *journal_find(const struct journal *journal, uint64_t number)
{
    uint64_t age = journal->total - number;

    return age < journal->count ? &journal->trials[journal->count - 1 - age] : NULL;
}

void journal_release(struct journal *journal)
{
    free(journal->trials);
    *journal = (struct journal){0};
}
