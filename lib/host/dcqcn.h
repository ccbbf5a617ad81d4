/*
 * DCQCN's reaction point: the rate of one QP. Its timers are not events. Each call first works out
 * what they would have done since the last, so `now` must never go back. The caller owns the state,
 * on one thread.
 */
#pragma once

#include "lib/config/setting.h"
#include "lib/tick.h"

/* Each field is explained in dcqcn_setting_table. */
struct dcqcn_settings {
    bool enabled;
    double gain;
    double first_alpha;
    double first_rate;
    tick_t alpha_interval;
    tick_t decrease_interval;
    bool clamp_target;
    uint64_t min_bps;
    tick_t increase_interval;
    uint64_t increase_bytes;
    uint64_t recovery_steps;
    uint64_t additive_steps;
    uint64_t additive_bps;
    uint64_t hyper_bps;
};

extern const struct setting dcqcn_setting_table[];

/* Replaces each `auto` with what suits a link of that speed. The calls below need this done. */
void dcqcn_settings_resolve(struct dcqcn_settings *settings, uint64_t speed_bps);

struct dcqcn {
    pace_t pace; /* of rate_bps */
    tick_t cut_at;
    tick_t increase_at;
    uint64_t bytes_left; /* until the byte counter's next step, or 0 while it is not running */
    uint64_t rate_bps;
    uint64_t target_bps;
    uint64_t max_bps;
    double alpha; /* as of the alpha timer's tick before `alpha_at` */
    tick_t alpha_at;
    tick_t started_at;   /* the first notification, or TICK_NEVER */
    uint64_t time_steps; /* since the last cut */
    uint64_t byte_steps;
    bool notified; /* since that tick */
};

void dcqcn_init(struct dcqcn *dcqcn, uint64_t max_bps);
void dcqcn_notify(struct dcqcn *dcqcn, const struct dcqcn_settings *settings, tick_t now);
void dcqcn_run_timers(struct dcqcn *dcqcn, const struct dcqcn_settings *settings, tick_t now);
void dcqcn_count_bytes(struct dcqcn *dcqcn, const struct dcqcn_settings *settings, uint32_t bytes);

/* Accounts for a frame of `bytes` on the wire, and returns how long it lasts at the QP's rate. */
static inline tick_t dcqcn_send(struct dcqcn *dcqcn, const struct dcqcn_settings *settings,
                                uint32_t bytes, tick_t now)
{
    if (now >= dcqcn->cut_at || now >= dcqcn->increase_at)
        dcqcn_run_timers(dcqcn, settings, now);
    if (dcqcn->bytes_left)
        dcqcn_count_bytes(dcqcn, settings, bytes);
    return pace_ticks(dcqcn->pace, bytes);
}
