/*
 * Follows a switch's QPs for a tuner: the bytes of those with the least keys, by which a central
 * tuner tells how many switches they cross, and the steps of their hosts. It only reads the switch.
 * The sampler owns it. For the control thread, which passes in the time.
 */
#pragma once

#include "dataplane/stats/qps.h"
#include "lib/forecast/timeline.h"
#include "lib/tune/sample.h"

struct qp_watch;

/* Null if memory ran out. Free it with free(). */
struct qp_watch *qp_watch_new(void);

/* A QP that sends data. It is watched from now on, if its key is among the least. */
void qp_watch_offer(struct qp_watch *watch, struct qp_cursor at, const struct qp_view *qp);

/*
 * Reads the QPs. Steps are timed on the pairs of hosts in `forecasts`, which may be null, or if it
 * has none on those of the watched QPs. A step needs a call in each of its silences.
 */
void qp_watch_poll(struct qp_watch *watch, const struct sw *sw, const struct timeline *forecasts,
                   tick_t now);

/* Steps that began before `now` do not count. */
void qp_watch_begin_trial(struct qp_watch *watch, tick_t now);

/* Moves what it has counted since the last call to `sample`. */
void qp_watch_take(struct qp_watch *watch, struct tune_sample *sample);
