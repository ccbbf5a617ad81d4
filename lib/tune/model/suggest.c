#include "lib/tune/model/suggest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RAMP_LEVELS 14
#define STEP_LEVELS 11
#define ALPHAS 4
#define NEIGHBORS 10
#define NEIGHBOR_RADIUS 0.06
#define MAX_CANDIDATES (ALPHAS * (RAMP_LEVELS + STEP_LEVELS) + 2 * NEIGHBORS + 2)

#define USUAL_TRANSFER_BYTES UINT64_C(32000000)
#define SIZES 3
#define SEEDS 8
#define FRAMES_EACH 400000     /* the most in one prediction */
#define FRAMES_IN_ALL 60000000 /* then only the candidates that are checked whole can win */
#define NOISE_MARGIN 0.7       /* of one run's deviation: two standard errors */
#define FLOOR_MARGIN 0.01      /* for the model's own error */

struct candidate {
    struct watermarks marks;
    float at[PARAMS];
    struct tune_metrics means[SIZES];
    double squared_bps[SIZES]; /* the mean square of its throughput */
    unsigned predictions;      /* each size in turn, and then the same with the next seed */
    double score;              /* by those so far */
};

/* The candidates for one link, of which only the leader gets further predictions. */
struct rating {
    const struct search_space *space;
    struct objective objective;
    struct model_link links[SIZES];
    unsigned sizes;
    struct tune_metrics start[SIZES];
    struct candidate candidates[MAX_CANDIDATES];
    unsigned count;
    uint64_t frames;
};

/* An incast's step, and its slowest flow, take as long as its throughput makes them. */
static struct objective for_an_incast(struct objective objective)
{
    objective.throughput_weight += objective.kind != OBJECTIVE_QUEUE;
    objective.kind = OBJECTIVE_QUEUE;
    return objective;
}

static void predict_next(struct rating *rating, struct candidate *candidate)
{
    unsigned size = candidate->predictions % rating->sizes;
    unsigned seed = candidate->predictions++ / rating->sizes;
    const struct model_link *link = &rating->links[size];
    struct tune_metrics measure = model_predict(link, &candidate->marks, seed);

    metrics_blend(&candidate->means[size], &measure, 1.0 / (seed + 1));
    candidate->squared_bps[size] +=
        (measure.throughput_bps * measure.throughput_bps - candidate->squared_bps[size]) /
        (seed + 1);
    rating->frames +=
        min_u64(link->transfer_bytes / link->frame_bytes * link->qps, link->max_frames);
}

static void rescore(const struct rating *rating, struct candidate *candidate)
{
    struct metrics_change change = metrics_change_between(
        &rating->objective, (unsigned)min_u64(candidate->predictions, rating->sizes), rating->start,
        candidate->means, model_base_ns(&rating->links[0]));

    candidate->score = score_of(&rating->objective, &change);
}

static void add_point(struct rating *rating, const float at[PARAMS])
{
    struct candidate *added = &rating->candidates[rating->count];

    *added = (struct candidate){.marks = space_watermarks(&rating->space->groups[0], at)};
    for (const struct candidate *other = rating->candidates; other < added; other++)
        if (watermarks_equal(&other->marks, &added->marks))
            return;
    memcpy(added->at, at, sizeof(added->at));
    predict_next(rating, added);
    rescore(rating, added);
    rating->count++;
}

static void add_shapes(struct rating *rating, float alpha)
{
    /* The latest step does not mark at all. Of equals the first wins, so that comes first. */
    for (unsigned i = STEP_LEVELS; i--;)
        add_point(rating,
                  space_shape(rating->space, SHAPE_STEP, i / (STEP_LEVELS - 1.0), alpha).at[0]);
    for (unsigned i = RAMP_LEVELS; i--;)
        add_point(rating,
                  space_shape(rating->space, SHAPE_RAMP, i / (RAMP_LEVELS - 1.0), alpha).at[0]);
}

/* A few pauses can clip the peaks of DCQCN's swings, so the least alphas join the start's. */
static void add_points(struct rating *rating)
{
    const struct space_group *lead = &rating->space->groups[0];

    for (unsigned i = 0; i + 1 < ALPHAS; i++)
        if (ldexp(lead->least_alpha, (int)i) < lead->start.alpha)
            add_shapes(rating, space_alpha_at(ldexp(lead->least_alpha, (int)i)));
    add_shapes(rating, space_alpha_at(lead->start.alpha));
}

static struct search_point point_of(const struct search_space *space, const float at[PARAMS])
{
    struct search_point point = {0};

    memcpy(point.at[0], at, sizeof(point.at[0]));
    space_tie(space, &point);
    return point;
}

/* The best of those with at least so many predictions, as the first has. Of equals, the first. */
static struct candidate *leader_of(struct rating *rating, unsigned predictions)
{
    struct candidate *leader = rating->candidates;

    for (struct candidate *each = leader; each < rating->candidates + rating->count; each++)
        if (each->predictions >= predictions && each->score > leader->score)
            leader = each;
    return leader;
}

/* The best of those whose alpha is nearest to this. */
static const struct candidate *leader_with_alpha(const struct rating *rating, double alpha)
{
    const struct candidate *leader = rating->candidates;

    for (const struct candidate *each = leader; each < rating->candidates + rating->count; each++) {
        double nearer =
            fabs(log(leader->marks.alpha / alpha)) - fabs(log(each->marks.alpha / alpha));

        if (nearer > 0 || (nearer == 0 && each->score > leader->score))
            leader = each;
    }
    return leader;
}

static void add_neighbors(struct rating *rating, const struct candidate *center,
                          struct random *random)
{
    for (unsigned i = 0; i < NEIGHBORS; i++) {
        struct search_point point = point_of(rating->space, center->at);

        space_step(rating->space, random, &(struct search_step){.radius = NEIGHBOR_RADIUS}, &point);
        point.at[0][PARAM_ALPHA] = center->at[PARAM_ALPHA];
        add_point(rating, point.at[0]);
    }
}

void suggest_points(const struct search_space *space, const struct objective *objective,
                    struct search_point points[SUGGESTIONS])
{
    const struct space_group *lead = &space->groups[0];
    struct rating rating = {space, for_an_incast(*objective), {lead->link}, .sizes = 1};
    struct random random = {0};

    rating.start[0] = model_predict(&lead->link, &lead->start, 0);
    add_points(&rating);
    add_neighbors(&rating, leader_with_alpha(&rating, lead->least_alpha), &random);
    add_neighbors(&rating, leader_with_alpha(&rating, lead->start.alpha), &random);

    const struct candidate *best = leader_of(&rating, 1);
    double other_alpha =
        best->marks.alpha < 2 * lead->least_alpha ? lead->start.alpha : lead->least_alpha;
    points[0] = point_of(space, best->at);
    points[1] = point_of(space, leader_with_alpha(&rating, other_alpha)->at);
}

static struct candidate *add_whole(struct rating *rating, struct watermarks marks)
{
    struct candidate *added = &rating->candidates[rating->count++];

    *added = (struct candidate){.marks = marks};
    while (added->predictions < SEEDS * rating->sizes)
        predict_next(rating, added);
    return added;
}

/* Adds the group's own watermarks and SONiC's. The floor is set by whichever carries more. */
static void add_references(struct rating *rating)
{
    struct watermarks marks = rating->space->groups[0].start;
    struct candidate *own = add_whole(rating, marks);

    marks.ecn_min_bytes = sonic_watermarks.ecn_min_bytes;
    marks.ecn_max_bytes = sonic_watermarks.ecn_max_bytes;
    marks.ecn_probability = sonic_watermarks.ecn_probability;

    struct candidate *sonic =
        watermarks_equal(&marks, &own->marks) ? own : add_whole(rating, marks);
    for (unsigned i = 0; i < rating->sizes; i++) {
        rating->start[i] = own->means[i];
        rating->start[i].throughput_bps =
            fmax(own->means[i].throughput_bps, sonic->means[i].throughput_bps);
    }
    rescore(rating, own);
    rescore(rating, sonic);
    /* Where runs differ, a change must keep the floor against more than their mean. */
    for (unsigned i = 0; i < rating->sizes; i++) {
        double mean = sonic->means[i].throughput_bps;

        rating->start[i].throughput_bps +=
            NOISE_MARGIN * sqrt(fmax(sonic->squared_bps[i] - mean * mean, 0));
    }
}

/* Gives the leader one more prediction, until one leads with all of them. */
static const struct candidate *settle(struct rating *rating)
{
    unsigned whole = SEEDS * rating->sizes;

    for (struct candidate *leader;
         (leader = leader_of(rating, 0))->predictions < whole && rating->frames < FRAMES_IN_ALL;) {
        predict_next(rating, leader);
        rescore(rating, leader);
    }
    return leader_of(rating, whole);
}

static struct watermarks suggest_for(const struct search_space *space,
                                     const struct tune_options *options)
{
    static const uint64_t usual_bytes[SIZES] = {USUAL_TRANSFER_BYTES / 4, USUAL_TRANSFER_BYTES,
                                                USUAL_TRANSFER_BYTES * 4};
    bool any_size = options->transfer_bytes == SETTING_AUTO;
    struct rating rating = {space, for_an_incast(options->objective),
                            .sizes = any_size ? SIZES : 1};
    struct random random = {0};

    if (rating.objective.floor > 0 && rating.objective.floor < 1)
        rating.objective.floor += fmin(FLOOR_MARGIN, (1 - rating.objective.floor) * 2 / 3);
    for (unsigned i = 0; i < rating.sizes; i++) {
        rating.links[i] = space->groups[0].link;
        rating.links[i].transfer_bytes = any_size ? usual_bytes[i] : options->transfer_bytes;
    }
    add_references(&rating);
    add_points(&rating);
    add_neighbors(&rating, settle(&rating), &random);
    return settle(&rating)->marks;
}

/* With seeds that took no part in the choice. */
static struct tune_metrics predict_afresh(const struct model_link *link,
                                          const struct watermarks *marks)
{
    struct tune_metrics each[SEEDS];

    for (unsigned i = 0; i < ARRAY_SIZE(each); i++)
        each[i] = model_predict(link, marks, SEEDS + i);
    return metrics_mean(each, ARRAY_SIZE(each));
}

json_t *suggestion_to_json(const struct tune_group *group, const struct model_link *given,
                           const struct tune_options *options)
{
    struct model_link link = *given;
    struct search_space space;

    link.max_frames = FRAMES_EACH;
    link.transfer_bytes =
        options->transfer_bytes == SETTING_AUTO ? USUAL_TRANSFER_BYTES : options->transfer_bytes;
    space_of_link(&space, &link, &group->start);
    if (group->fragile)
        space.groups[0].least_alpha = group->start.alpha;

    struct watermarks marks = suggest_for(&space, options);
    struct tune_metrics now = predict_afresh(&link, &group->start);
    struct tune_metrics then = predict_afresh(&link, &marks);
    double payload_share = fmax(1 - MODEL_HEADER_BYTES / (double)link.frame_bytes, 0);
    return json_pack("{ss si ss sI sI sI sI sI sI sf ss so}", "group", group->name.text, "qps",
                     link.qps, "nic", options->nic_name.text, "transfer_bytes",
                     (json_int_t)link.transfer_bytes, "queue_now_bytes", llround(now.queue_bytes),
                     "throughput_now_bps", llround(now.throughput_bps), "queue_bytes",
                     llround(then.queue_bytes), "throughput_bps", llround(then.throughput_bps),
                     "goodput_bps", llround(payload_share * then.throughput_bps), "paused",
                     round(then.paused * 1e4) / 1e4, "set", watermarks_words(&marks).text,
                     "watermarks", watermarks_to_json(&marks, json_object()));
}
