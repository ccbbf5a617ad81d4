#include "lib/tune/search/space.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tune/sonic.h"

#define MIN_ALPHA (1.0 / 256) /* the least that a switch takes */
#define MAX_ALPHA 1.0
#define MIN_PROBABILITY 0.01
#define MIN_SPAN_FRAMES 4
#define MAX_XON_FRAMES 16
#define WIDEST_SPAN_BYTES 8e6 /* or so many round trips, if that is more */
#define WIDEST_SPAN_TRIPS 16
#define WIDEST_RAMP_LATENESS                                                                       \
    0.57 /* a ramp gets later by its span up to here, then by its probability */
#define STEP_PROBABILITY_AT 0.15F /* 2 % */
#define HEADROOM_MARGIN 2         /* over the most that was ever used */
#define EDGE 0.1 /* a draw reaches this far past each end, since the best often lies on one */

/*
 * Headroom above the need may be there for a slow peer. It is given up only where that frees
 * buffer, and where pauses have shown how much is used.
 */
static void bound_headroom(struct space_group *to, const struct tune_group *group,
                           const struct tune_record *record)
{
    uint64_t start = group->start.headroom_bytes;
    uint64_t safe =
        max_u64(group->needed_headroom_bytes, HEADROOM_MARGIN * record->headroom_peak_bytes);

    to->most_headroom_bytes = start < group->needed_headroom_bytes ? SETTING_AUTO : start;
    to->least_headroom_bytes = to->most_headroom_bytes;
    if (to->most_headroom_bytes != SETTING_AUTO && group->fixed_size && record->pauses)
        to->least_headroom_bytes = min_u64(start, safe);
}

static int by_weight(const void *left, const void *right)
{
    const struct space_group *a = left, *b = right;

    if (a->weight != b->weight)
        return a->weight < b->weight ? 1 : -1;
    return a->index < b->index ? -1 : 1;
}

void space_init(struct search_space *space, const struct tune_sample *first_sample,
                const struct tune_options *options)
{
    const bool compressed = options->compression;
    unsigned congested_priorities = 0;
    double area = 0;

    for (unsigned i = 0; options->workloads > 1 && i < first_sample->count; i++)
        if (record_is_congested(&first_sample->records[i], &first_sample->groups[i]))
            congested_priorities |= 1U << first_sample->groups[i].priority;
    space->compressed = compressed;
    space->alike = options->workloads > 1;
    space->count = 0;
    for (unsigned i = 0; i < first_sample->count; i++) {
        const struct tune_group *group = &first_sample->groups[i];
        const struct tune_record *record = &first_sample->records[i];

        if (compressed && !record_is_congested(record, group) &&
            !(congested_priorities && congested_priorities >> group->priority & 1))
            continue;

        struct space_group *added = &space->groups[space->count++];
        *added = (struct space_group){
            .index = i,
            .weight = record->area + 1,
            .link = group_link(group, record, &options->hosts, options->model_frames),
            .start = group->start,
            .least_alpha = group->fragile ? group->start.alpha : MIN_ALPHA,
        };
        bound_headroom(added, group, record);
        area += added->weight;
    }
    /* A group with no queue of its own still matters, by the pauses that it sends. */
    for (unsigned i = 0; i < space->count; i++)
        space->groups[i].weight = (space->groups[i].weight / area + 1.0 / space->count) / 2;
    qsort(space->groups, space->count, sizeof(space->groups[0]), by_weight);
    for (unsigned i = 1; space->alike && i < space->count; i++)
        space->groups[0].least_alpha =
            fmax(space->groups[0].least_alpha, space->groups[i].least_alpha);
}

void space_of_link(struct search_space *space, const struct model_link *link,
                   const struct watermarks *start)
{
    space->compressed = true;
    space->alike = false;
    space->count = 1;
    space->groups[0] = (struct space_group){.weight = 1,
                                            .link = *link,
                                            .start = *start,
                                            .least_alpha = MIN_ALPHA,
                                            .least_headroom_bytes = start->headroom_bytes,
                                            .most_headroom_bytes = start->headroom_bytes};
}

static double between(double low, double high, double at)
{
    return low * pow(fmax(high, low) / low, at);
}

/* Rounds to two digits, which is finer than a trial can tell and reads well in a file. */
static uint64_t rounded(double value)
{
    uint64_t unit = 1;

    while (value >= 100 * (double)unit)
        unit *= 10;
    return (uint64_t)llround(value / (double)unit) * unit;
}

float space_alpha_at(double alpha)
{
    return (float)fmin(fmax(log(alpha / MIN_ALPHA) / log(MAX_ALPHA / MIN_ALPHA), 0), 1);
}

struct watermarks space_watermarks(const struct space_group *group, const float at[PARAMS])
{
    const struct model_link *link = &group->link;
    double frame = (double)link->frame_bytes;
    double trip_bytes = (double)bytes_in(4 * link->delay, link->speed_bps);
    double widest =
        fmin((double)link->pool_bytes / 2, fmax(WIDEST_SPAN_BYTES, WIDEST_SPAN_TRIPS * trip_bytes));
    double alpha = between(MIN_ALPHA, MAX_ALPHA, at[PARAM_ALPHA]);
    double min_bytes = between(frame, widest, at[PARAM_MIN]);
    struct watermarks marks = group->start;

    marks.alpha = fmax(sonic_alpha(alpha), exp2(ceil(log2(group->least_alpha))));
    marks.ecn &= at[PARAM_MIN] < 1 && min_bytes < model_longest_queue_bytes(link, marks.alpha);
    if (marks.ecn) {
        marks.ecn_min_bytes = rounded(min_bytes);
        marks.ecn_max_bytes = rounded((double)marks.ecn_min_bytes +
                                      between(MIN_SPAN_FRAMES * frame, widest, at[PARAM_SPAN]));
        marks.ecn_probability =
            sonic_probability(between(MIN_PROBABILITY, 1, at[PARAM_PROBABILITY]));
    }
    if (at[PARAM_XON_OFFSET] > 0)
        marks.xon_offset_bytes =
            rounded(between(frame, MAX_XON_FRAMES * frame, at[PARAM_XON_OFFSET]));
    marks.headroom_bytes = group->most_headroom_bytes;
    if (group->least_headroom_bytes < group->most_headroom_bytes)
        marks.headroom_bytes -=
            (uint64_t)(at[PARAM_HEADROOM] *
                       (double)(group->most_headroom_bytes - group->least_headroom_bytes));
    return marks;
}

void space_setting(const struct search_space *space, const struct search_point *point,
                   struct tune_setting *setting)
{
    memset(setting, 0, sizeof(*setting));
    for (unsigned i = 0; i < space->count; i++) {
        const struct space_group *group = &space->groups[i];
        unsigned source = space->alike ? 0 : i;

        setting->changed |= UINT64_C(1) << group->index;
        setting->groups[group->index] = space_watermarks(&space->groups[source], point->at[source]);
        if (space->alike)
            setting->groups[group->index].headroom_bytes = group->most_headroom_bytes;
    }
}

void space_tie(const struct search_space *space, struct search_point *point)
{
    for (unsigned i = 1; i < space->count; i++)
        memcpy(point->at[i], point->at[0], sizeof(point->at[0]));
}

static float clamped(double at)
{
    return (float)fmin(fmax(at, 0), 1);
}

struct search_point space_shape(const struct search_space *space, enum marking_shape shape,
                                double lateness, float alpha_at)
{
    struct search_point point = {0};

    if (shape == SHAPE_RAMP) {
        point.at[0][PARAM_SPAN] = clamped(lateness / WIDEST_RAMP_LATENESS);
        point.at[0][PARAM_PROBABILITY] = clamped((1 - lateness) / (1 - WIDEST_RAMP_LATENESS));
    } else {
        point.at[0][PARAM_MIN] = point.at[0][PARAM_SPAN] = clamped(lateness);
        point.at[0][PARAM_PROBABILITY] = STEP_PROBABILITY_AT;
    }
    point.at[0][PARAM_ALPHA] = alpha_at;
    space_tie(space, &point);
    return point;
}

void space_draw(const struct search_space *space, struct random *random, struct search_point *point)
{
    memset(point, 0, sizeof(*point));
    for (unsigned i = 0; i < (space->compressed ? 1 : space->count); i++)
        for (unsigned param = 0; param < (space->compressed ? MAIN_PARAMS : PARAMS); param++)
            point->at[i][param] = clamped((1 + 2 * EDGE) * random_unit(random) - EDGE);
    if (space->compressed)
        space_tie(space, point);
}

double random_normal(struct random *random)
{
    double radius = sqrt(-2 * log(1 - random_unit(random)));

    return radius * cos(2 * M_PI * random_unit(random));
}

void space_step(const struct search_space *space, struct random *random,
                const struct search_step *step_size, struct search_point *point)
{
    unsigned first = step_size->one_group ? (unsigned)random_below(random, space->count) : 0;
    unsigned end = step_size->one_group ? first + 1 : space->count;

    for (unsigned param = 0; param < (step_size->all_params ? PARAMS : MAIN_PARAMS); param++) {
        /* Some parameters stay, so that a step can follow a ridge or a boundary. */
        bool moves = random_unit(random) < (param < MAIN_PARAMS ? 0.7 : 0.1);
        double step = step_size->radius * random_normal(random);

        for (unsigned i = first; moves && i < end; i++) {
            point->at[i][param] = clamped(point->at[i][param] + step);
            if (!space->compressed)
                step = step_size->radius * random_normal(random);
        }
    }
}

void space_exclude(struct search_space *space, const struct tune_setting *harmful)
{
    for (struct space_group *group = space->groups; group < space->groups + space->count; group++) {
        double alpha = harmful->groups[group->index].alpha;

        /* Raise the least alpha halfway back to the start's, on the logarithmic scale. */
        if (alpha < group->start.alpha)
            group->least_alpha =
                fmax(group->least_alpha,
                     fmin(exp2(ceil(log2(alpha * group->start.alpha) / 2)), group->start.alpha));
        group->least_headroom_bytes = group->most_headroom_bytes;
    }
}
