/*
 * One switch's side of tuning, whether the tuner runs on its control thread, on another machine or
 * in the lab. A trial is leased: the target rolls back to the last good setting on a lossless drop
 * or a storm, or when the tuner stops renewing the lease. The caller owns the target. For the
 * control thread, which passes in the time.
 */
#pragma once

#include "control/tune/override.h"
#include "control/tune/sampler.h"

/* Starts zeroed. */
struct tune_target {
    struct tune_sampler sampler;
    struct config_edits original; /* the watermarks as tuning began */
    struct config_edits tried;    /* from `original` to the trial */
    struct config_edits good;     /* from `original` to the last good setting */
    struct threshold_override override;
    enum lease_state state;
    uint64_t loss_count;
    tick_t watched_at; /* when QPs were last read for the trial, or 0 */
    bool is_baseline;  /* this trial runs the baseline, so drops cause no rollback */
};

/* Takes the present watermarks as the start. No trial may be active. Nothing changes on failure. */
int tune_target_begin(struct tune_target *target, const struct sampler_source *source, tick_t now,
                      const struct notifier *warnings, struct error *error);
void tune_target_release(struct tune_target *target);

/* The setting's groups are those of `names`, of which this switch may lack some. */
int tune_target_try(struct tune_target *target, const struct tune_sample *names,
                    const struct tune_setting *setting, tick_t until, struct error *error);

/* The trial becomes the last good setting. Fails if it has been rolled back. */
int tune_target_keep(struct tune_target *target, struct error *error);

/*
 * Revert goes back to the last good setting. Restore goes back to the start, which becomes the last
 * good setting.
 */
int tune_target_revert(struct tune_target *target, struct error *error);
int tune_target_restore(struct tune_target *target, struct error *error);

/* Ends the window, and renews the trial's lease. */
void tune_target_sample(struct tune_target *target, tick_t now, tick_t until,
                        struct tune_sample *sample);

/* Returns when to call it next. */
tick_t tune_target_poll(struct tune_target *target, tick_t now);

/* The last good setting as an INI file, to lay over the switch's own. From malloc, or null. */
char *tune_target_fragment(const struct tune_target *target);

/* Whether going to `next` would change anything that a tuner relies on or sets. */
bool tune_target_conflicts_with(const struct tune_target *target, const struct config *next);
