#include "control/tune/qp_watch.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/stats/forecast.h"
#include "dataplane/stats/switch_info.h"
#include "lib/random.h"
#include "lib/tune/step_timer.h"

/* A key is a hash of the hosts above a hash of the QP, so the QPs of a pair are watched together.
 */
#define PAIR_BITS 32
#define QP_BITS 21

#define PAIR_SLOTS 512                   /* a pair whose slot is in use is not timed */
#define PAIR_LIFETIME (60 * TICKS_PER_S) /* of silence, after which its slot is free */
#define MIN_SILENCE TICKS_PER_MS
#define SILENCE_BYTES (2 << 20) /* at the link's speed; a slow QP's frames are nearer than that */

struct followed_qp {
    uint64_t key;
    struct qp_cursor at;
    uint64_t bytes;        /* at the latest reading */
    uint64_t window_bytes; /* since the last sample */
    bool is_new;           /* its pair has not counted `bytes` yet */
};

struct timed_pair {
    uint64_t key;
    struct pair_reading reading;
    struct step_timer timer;
};

struct qp_watch {
    unsigned count;
    struct followed_qp qps[TUNE_WATCHED_QPS]; /* by key */
    tick_t trial_at;
    uint64_t timed_pairs, steps;
    tick_t step_time;
    struct timed_pair pairs[PAIR_SLOTS];
};

struct qp_watch *qp_watch_new(void)
{
    return calloc(1, sizeof(struct qp_watch));
}

static uint64_t key_of(const struct qp_view *qp)
{
    uint64_t pair = mix64(mix64(address_key(&qp->source)) + address_key(&qp->destination));

    return pair >> (64 - PAIR_BITS) << QP_BITS | mix64(qp->number) >> (64 - QP_BITS);
}

void qp_watch_offer(struct qp_watch *watch, struct qp_cursor at, const struct qp_view *qp)
{
    uint64_t key = key_of(qp);
    unsigned place = watch->count;

    while (place && watch->qps[place - 1].key > key)
        place--;
    if (place == TUNE_WATCHED_QPS || (place && watch->qps[place - 1].key == key))
        return;
    watch->count += watch->count < TUNE_WATCHED_QPS;
    memmove(&watch->qps[place + 1], &watch->qps[place],
            (watch->count - 1 - place) * sizeof(watch->qps[0]));
    watch->qps[place] = (struct followed_qp){key, at, qp->bytes, .is_new = true};
}

/* Null if another pair has its slot. */
static struct timed_pair *find_pair(struct qp_watch *watch, uint64_t key, uint64_t speed_bps,
                                    tick_t now)
{
    struct timed_pair *pair = &watch->pairs[key % PAIR_SLOTS];

    if (pair->key == key)
        return pair;
    if (pair->key && sub_floor(now, pair->reading.last_at) < PAIR_LIFETIME)
        return NULL;
    *pair = (struct timed_pair){.key = key};
    pair->reading.min_silence =
        max_u64(MIN_SILENCE, speed_bps ? pace_ticks(pace_of(speed_bps), SILENCE_BYTES) : 0);
    return pair;
}

/* False if it has no pair that this switch counts. */
static bool read_forecast_pairs(struct qp_watch *watch, const struct sw *sw,
                                const struct timeline *forecasts, tick_t now)
{
    const struct host_pair *hosts;
    unsigned count = 0;

    TAILQ_FOREACH (hosts, &forecasts->pairs, link) {
        if (!hosts->counter)
            continue;

        struct timed_pair *pair =
            find_pair(watch, hosts->key, hosts->ends[0]->mbps * 1000000ULL, now);
        if (pair) {
            struct pair_counter counted = pair_counter_read(sw, hosts->counter - 1);

            pair->reading.bytes = counted.bytes;
            pair->reading.last_at = counted.last_at;
            pair->reading.now = now;
        }
        if (++count == TUNE_WATCHED_QPS)
            break;
    }
    return count;
}

/* False once the QP has gone. */
static bool read_qp(struct qp_watch *watch, const struct sw *sw, struct followed_qp *followed,
                    bool times_steps, tick_t now)
{
    struct qp_view qp;

    if (!qp_stats_read(sw, followed->at, &qp) || key_of(&qp) != followed->key)
        return false;

    uint64_t gained = sub_floor(qp.bytes, followed->bytes);
    struct timed_pair *pair =
        times_steps && qp.egress < sw_port_count(sw)
            ? find_pair(watch, followed->key >> QP_BITS,
                        sw_tables(sw)->profile->ports[qp.egress].speed_bps, now)
            : NULL;
    if (pair) {
        pair->reading.bytes += followed->is_new ? qp.bytes : gained;
        pair->reading.last_at = max_u64(pair->reading.last_at, qp.last_seen);
        pair->reading.now = now;
    }
    followed->window_bytes += gained;
    followed->bytes = qp.bytes;
    followed->is_new = false;
    return true;
}

void qp_watch_poll(struct qp_watch *watch, const struct sw *sw, const struct timeline *forecasts,
                   tick_t now)
{
    bool is_forecast = forecasts && read_forecast_pairs(watch, sw, forecasts, now);
    unsigned kept = 0;

    for (unsigned i = 0; i < watch->count; i++)
        if (read_qp(watch, sw, &watch->qps[i], !is_forecast, now))
            watch->qps[kept++] = watch->qps[i];
    watch->count = kept;
    watch->timed_pairs = 0;
    for (struct timed_pair *pair = watch->pairs; pair < watch->pairs + PAIR_SLOTS; pair++) {
        struct timed_step step;

        if (!pair->key || pair->reading.now != now)
            continue;
        if (step_timer_add(&pair->timer, &pair->reading, &step) &&
            step.began_at >= watch->trial_at) {
            watch->steps++;
            watch->step_time += step.duration;
        }
        watch->timed_pairs += pair->timer.step_bytes != 0;
    }
}

void qp_watch_begin_trial(struct qp_watch *watch, tick_t now)
{
    watch->trial_at = now;
    watch->steps = watch->step_time = 0;
}

void qp_watch_take(struct qp_watch *watch, struct tune_sample *sample)
{
    sample->watched_count = watch->count;
    for (unsigned i = 0; i < watch->count; i++) {
        struct followed_qp *qp = &watch->qps[i];

        sample->watched[i] = (struct watched_qp){qp->key, qp->window_bytes, qp->window_bytes};
        qp->window_bytes = 0;
    }
    sample->timed_pairs = watch->timed_pairs;
    sample->steps = watch->steps;
    sample->step_time = watch->step_time;
    watch->steps = watch->step_time = 0;
}
