/* How sure a score is, from its setting's repeats. The functions keep no state. */
#pragma once

#include "lib/tune/score.h"

enum confidence {
    CONFIDENCE_95,
    CONFIDENCE_99,
};

struct score_interval {
    double score;     /* of the repeats' mean */
    double low, high; /* NAN if nothing tells the noise */
    unsigned repeats;
    enum confidence confidence;
};

/* What other trials have shown of the variance of one trial's score. Starts zeroed. */
struct score_noise {
    double squares;
    unsigned degrees; /* of freedom */
};

/* Student's interval, with the jackknife's variance pooled with `noise`. `count` is at least 1. */
struct score_interval interval_of(const struct objective *objective,
                                  const struct metrics_change *repeats, unsigned count,
                                  struct score_noise noise, enum confidence confidence);

/* Whether it is worth a change: large enough, and above 0 as far as its noise is known. */
bool interval_shows_gain(const struct score_interval *interval);

/* The score of a setting that is not compared with anything: the start's. */
struct score_interval interval_none(void);

double confidence_share(enum confidence confidence);
