/* The command line of `rocesw-lab tune`. */
#pragma once

#include "lib/tune/options.h"
#include "tools/lab/options.h"

#define MAX_FRESH_RUNS 32

struct tune_arguments {
    struct run_options runs[TUNE_MAX_WORKLOADS]; /* one for each scenario, and alike but for that */
    struct tune_options options;
    uint64_t jobs, fresh_runs, fresh_seed; /* the last two may be SETTING_AUTO */
    const char **words;                    /* private */
};

/* `words` must outlive `arguments`, which starts zeroed. Release it whether or not this fails. */
int tune_arguments_parse(const char *const *words, size_t count, struct tune_arguments *arguments,
                         struct error *error);
void tune_arguments_release(struct tune_arguments *arguments);

void print_tune_help(void);
