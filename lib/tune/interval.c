#include "lib/tune/interval.h"

#include <math.h>

#include "lib/util.h"

#define MIN_GAIN 0.5

/* Two-sided quantiles of Student's t. Between two rows, the one with fewer degrees applies. */
static const struct {
    unsigned degrees;
    double t[2];
} student[] = {
    {1, {12.71, 63.66}}, {2, {4.30, 9.92}},  {3, {3.18, 5.84}},  {4, {2.78, 4.60}},
    {5, {2.57, 4.03}},   {6, {2.45, 3.71}},  {7, {2.36, 3.50}},  {9, {2.26, 3.25}},
    {12, {2.18, 3.05}},  {20, {2.09, 2.85}}, {40, {2.02, 2.70}},
};

static double student_t(unsigned degrees, enum confidence confidence)
{
    size_t row = ARRAY_SIZE(student) - 1;

    while (student[row].degrees > degrees)
        row--;
    return student[row].t[confidence];
}

/* The sum of squares of the jackknife's pseudo-values, each of which stands for one repeat. */
static double jackknife_squares(const struct objective *objective,
                                const struct metrics_change *repeats, unsigned count,
                                const struct metrics_change *mean)
{
    double others = count - 1, sum = 0, squares = 0;

    for (unsigned i = 0; i < count; i++) {
        struct metrics_change without = *mean;

        change_blend(&without, &repeats[i], -1 / others);

        double value = others * (score_of(objective, mean) - score_of(objective, &without));
        sum += value;
        squares += value * value;
    }
    return fmax(squares - sum * sum / count, 0);
}

struct score_interval interval_of(const struct objective *objective,
                                  const struct metrics_change *repeats, unsigned count,
                                  struct score_noise noise, enum confidence confidence)
{
    struct metrics_change mean = {0};

    for (unsigned i = 0; i < count; i++)
        change_blend(&mean, &repeats[i], 1.0 / (i + 1));
    if (count > 1) {
        noise.squares += jackknife_squares(objective, repeats, count, &mean);
        noise.degrees += count - 1;
    }

    double score = score_of(objective, &mean);
    double margin = noise.degrees ? student_t(noise.degrees, confidence) *
                                        sqrt(noise.squares / noise.degrees / count)
                                  : NAN;
    return (struct score_interval){score, score - margin, score + margin, count, confidence};
}

bool interval_shows_gain(const struct score_interval *interval)
{
    return interval->score >= MIN_GAIN && (isnan(interval->low) || interval->low > 0);
}

struct score_interval interval_none(void)
{
    return (struct score_interval){.low = NAN, .high = NAN};
}

double confidence_share(enum confidence confidence)
{
    return confidence == CONFIDENCE_95 ? 0.95 : 0.99;
}
